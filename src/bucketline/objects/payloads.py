"""What put can upload, in a form that can be offered under one name after another."""

import base64
import io
import os
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol

from bucketline.core.errors import BucketlineError, NotFound, UsageError
from bucketline.core.exact_json import exact_json
from bucketline.objects import pipes
from bucketline.objects.content_types import UNKNOWN
from bucketline.objects.options import PutOptions
from bucketline.storage.locations import local_address
from bucketline.storage.store import checksum_of
from bucketline.storage.streams import CHUNK_BYTES, Checksum, Readable, start_of

REPLAYABLE_BYTES = 20 << 20
"""An upload reads this much, its first part and a look past it, before GCS can say that the name is taken."""


class Payload(Protocol):
    content_type: str
    """For a name whose extension says nothing."""
    known_size: int | None
    """The size, if it can be told without reading."""

    def open(self) -> AbstractContextManager[Readable]:
        """The content from its start."""

    def size(self) -> int: ...

    def checksum(self) -> str: ...


class Held:
    def __init__(self, data: bytes, content_type: str = UNKNOWN) -> None:
        self._data = data
        self.known_size: int | None = len(data)
        self.content_type = content_type

    def open(self) -> AbstractContextManager[Readable]:
        return io.BytesIO(self._data)

    def size(self) -> int:
        return len(self._data)

    def checksum(self) -> str:
        return str(Checksum(self._data))


class File:
    """One version of a file: the upload fails if it is written to meanwhile."""

    content_type = UNKNOWN

    def __init__(self, path: Path) -> None:
        file = local_address(str(path.resolve()))
        self._store, self._info = file.store, file.store.stat(file.key)
        self.known_size: int | None = self._info.size

    def open(self) -> AbstractContextManager[Readable]:
        return self._store.open(self._info)

    def size(self) -> int:
        return self._info.size

    def checksum(self) -> str:
        return checksum_of(self._store, self._info)


class Stream:
    """A stream of any length. One that cannot seek starts over only while all that was read is still held."""

    content_type = UNKNOWN

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._start = start_of(stream)
        self.known_size = _rest_of_file(stream, self._start)
        self._held: list[bytes] = []
        self._replay: deque[bytes] = deque()
        self._size = 0
        self._checksum = Checksum()
        self._ended = False

    def open(self) -> AbstractContextManager[Readable]:
        if self._start is not None:
            self._stream.seek(self._start)
            self._size, self._checksum, self._ended = 0, Checksum(), False
        elif self._size > REPLAYABLE_BYTES:
            raise BucketlineError(
                "The upload had to start over, but the stream cannot be read twice. Nothing was stored; send it again."
            )
        self._replay = deque(self._held)
        return nullcontext(self)

    def read(self, size: int, /) -> bytes:
        if self._replay:
            piece = self._replay.popleft()
            if len(piece) > size:
                self._replay.appendleft(piece[size:])
            return piece[:size]
        piece = b"" if self._ended else self._fetch(size)
        self._ended = not piece
        self._size += len(piece)
        self._checksum.update(piece)
        if self._start is not None or self._size > REPLAYABLE_BYTES:
            self._held.clear()
        elif piece:
            self._held.append(piece)
        return piece

    def _fetch(self, size: int) -> bytes:
        is_pipe = isinstance(self._stream, io.FileIO) and self._start is None
        piece = pipes.read_up_to(self._stream, size) if is_pipe else self._stream.read(size)
        if not isinstance(piece, bytes | bytearray):
            raise UsageError("data: The stream does not give bytes. Open it in binary mode, or pass its text.")
        return bytes(piece)

    def size(self) -> int:
        while self.read(CHUNK_BYTES):
            pass
        return self._size

    def checksum(self) -> str:
        self.size()
        return str(self._checksum)


def _rest_of_file(stream: Any, start: int | None) -> int | None:
    """For a plain file, such as the standard input of `put - DEST < FILE`."""
    if start is None or not isinstance(stream, io.FileIO):
        return None
    return max(os.fstat(stream.fileno()).st_size - start, 0) or None


@contextmanager
def payload_of(options: PutOptions) -> Iterator[Payload]:
    path = options.file
    with ExitStack() as opened:
        if options.base64 is not None:
            yield Held(_decoded(options.base64))
        elif path is None:
            yield _from_data(options.data)
        elif path.is_file():
            yield File(path)
        elif path.is_dir():
            raise UsageError(f"{path} is a folder, and put uploads one file. Use cp for a folder.")
        elif path.exists():  # Such as a shell's <(command).
            yield Stream(opened.enter_context(pipes.unless_stopped(lambda: io.FileIO(path))))
        else:
            raise NotFound(f"{path} does not exist. Check the path.")


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), altchars=b"-_", validate=True)
    except ValueError:
        raise UsageError("base64: This is not base64. Pass plain text as data.") from None


def _from_data(data: object) -> Payload:
    if isinstance(data, bytes | bytearray | memoryview):
        return Held(bytes(data))
    if hasattr(data, "read"):
        return Stream(data)
    try:
        if isinstance(data, str):
            return Held(data.encode(), "text/plain; charset=utf-8")
        if isinstance(data, Mapping | list):
            return Held(exact_json(data), "application/json")
    except ValueError as mistake:
        raise UsageError(f"data: It cannot be stored as text ({mistake}). Pass bytes.") from None
    remedy = "Pass a path as file." if isinstance(data, Path) else "Pass bytes, text, a stream, a mapping or a list."
    raise UsageError(f"data: A {type(data).__name__} is not content. {remedy}")
