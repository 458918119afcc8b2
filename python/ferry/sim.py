"""A discrete, asynchronous, fallible device made of host memory, for tests without a GPU.

"sim:0" to "sim:63" are always present. Work starts after a random delay, and fresh and freed memory
holds NaN, so a missing copy or wait gives a wrong answer.
"""

from ._ferry import calls, fail_nth, new_device

__all__ = ["calls", "fail_nth", "new_device"]
