"""Simulated devices, for testing without a GPU.

A simulated device has memory of its own and runs its streams on other threads. Work starts after a
random delay, and fresh and freed memory holds NaN, so a missing copy or wait gives a wrong answer.
`"sim:0"` to `"sim:63"` are always present.

No function here blocks. `calls` and `fail_nth` raise `InvalidArgumentError` for a device that is
not simulated, or an unknown kind of call or failure.
"""

from ._ferry import calls, fail_nth, new_device

__all__ = ["calls", "fail_nth", "new_device"]
