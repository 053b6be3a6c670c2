"""Room for an object between being written and being uploaded."""

import threading
from bisect import bisect_right
from tempfile import SpooledTemporaryFile

SMALL_BYTES = 1 << 20
"""This much of every object may stay in memory, so that many small ones hold no open files."""
_PIECE_BYTES = 1 << 20
"""No more than an upload reads at once, or reading would copy."""


class MemoryBudget:
    """An amount of memory that threads share. Whoever finds none left does without."""

    def __init__(self, size: int) -> None:
        self._left = size
        self._lock = threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            granted = size <= self._left
            self._left -= size * granted
            return granted

    def give_back(self, size: int) -> None:
        with self._lock:
            self._left += size


class Scratch:
    """Written once, then read as often as an upload must start over.

    Its start is kept in memory as the pieces that were written, which are read back without a copy. Whatever
    the allowance has no room for goes to the scratch disk.
    """

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self._pieces: list[bytes] = []
        self._starts: list[int] = []
        self._held = 0
        self._rest = SpooledTemporaryFile(SMALL_BYTES)  # noqa: SIM115
        self._position = 0

    def write(self, data: bytes | memoryview) -> int:
        if self._position > self._held or not self._budget.take(len(data)):
            self._rest.write(data)
        else:
            for start in range(0, len(data), _PIECE_BYTES):
                self._pieces.append(bytes(data[start : start + _PIECE_BYTES]))
                self._starts.append(self._held + start)
            self._held += len(data)
        self._position += len(data)
        return len(data)

    def read(self, size: int, /) -> bytes:
        if self._position < self._held:
            index = bisect_right(self._starts, self._position) - 1
            offset = self._position - self._starts[index]
            data = self._pieces[index][offset : offset + size]
        else:
            data = self._rest.read(size)
        self._position += len(data)
        return data

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self._position = position
        self._rest.seek(max(position - self._held, 0))

    def flush(self) -> None:
        pass

    def close(self) -> None:
        self._budget.give_back(self._held)
        self._pieces, self._held = [], 0
        self._rest.close()
