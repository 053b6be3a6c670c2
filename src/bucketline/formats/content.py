"""The bytes of one layer of a file, with a look at how they start."""

import io
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, BinaryIO

from bucketline.core import deadline

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

CHUNK = 1 << 20
HEAD = 64 << 10
CTRL_Z = b"\x1a"
"""Old tools end a text file with one, or fill its last block with them."""
PADDING = b" \t\r\n\0\x1a"
"""What editors and transfers may leave after the end of a file."""

Chunks = Generator[bytes, None, None]


class Content(io.RawIOBase):
    """A stream over `chunks`. Once they have failed, every read fails the same way, and never looks like an end."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._failure: Exception | None = None
        self.size = 0
        start = []
        while self.size < HEAD and (chunk := self._next()):
            start.append(chunk)
        self._unread = memoryview(b"".join(start))
        self.head = bytes(self._unread[:HEAD])

    def _next(self) -> bytes:
        if self._failure is not None:
            raise self._failure
        deadline.check()
        try:
            chunk = next(self._chunks, b"")
        except Exception as failure:
            self._failure = failure
            raise
        self.size += len(chunk)
        return chunk

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if not self._unread:
            self._unread = memoryview(self._next())
        target = memoryview(buffer).cast("B")
        count = min(len(target), len(self._unread))
        target[:count] = self._unread[:count]
        self._unread = self._unread[count:]
        return count

    def buffered(self) -> BinaryIO:
        return io.BufferedReader(self)

    def drain(self, at_most: float = float("inf")) -> None:
        """Read on to the end, which is where checksums and signatures are verified."""
        stop = self.size + at_most
        while self.size < stop and self._next():
            pass
