"""An object that is written piece by piece, before its size is known."""

from collections.abc import Callable
from typing import Protocol

from bucketline.core.scratch import MemoryBudget, Scratch
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.streams import Readable


class Unfinished(Protocol):
    """Nobody sees it before `finish`. It must be closed, which drops it unless it has been finished."""

    def write(self, data: bytes | memoryview) -> int: ...

    def tell(self) -> int: ...

    def flush(self) -> None: ...

    def finish(self) -> ObjectInfo: ...

    def close(self) -> None: ...


class SentWhole(Scratch):
    """For a store that may have to be sent an object more than once."""

    def __init__(self, budget: MemoryBudget, put: Callable[[Readable], ObjectInfo]) -> None:
        super().__init__(budget)
        self._put = put

    def finish(self) -> ObjectInfo:
        self.seek(0)
        return self._put(self)
