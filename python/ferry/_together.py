"""What acquire returns."""

from contextlib import ExitStack
from types import TracebackType

from ._ferry import Access


class Together:
    """Ends several accesses at the end of one with block."""

    def __init__(self, accesses: list[Access]) -> None:
        self._accesses = accesses

    def __enter__(self) -> list[Access]:
        return self._accesses

    def __exit__(
        self,
        kind: type[BaseException] | None,
        value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # The others end even if one raises.
        with ExitStack() as ends:
            for access in self._accesses:
                ends.callback(access.__exit__, kind, value, traceback)
