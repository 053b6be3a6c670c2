"""What bucketline needs from a place that keeps objects."""

import base64
import io
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, Protocol

import google_crc32c
import msgspec

from bucketline.core import deadline
from bucketline.core.errors import AlreadyExists, BucketlineError, NotFound
from bucketline.core.retry import rereading

ABSENT = 0
"""As `if_generation`: the name must be free."""

WRITE_ID = "bucketline-write-id"
"""The metadata key by which a write recognises itself after a lost reply."""

CHUNK_BYTES = 1 << 20


class Attributes(msgspec.Struct, frozen=True, kw_only=True, rename="camel", gc=False):
    """What a writer can set on an object. A folder store keeps none of it."""

    content_type: str | None = None
    content_encoding: str | None = None
    content_disposition: str | None = None
    content_language: str | None = None
    cache_control: str | None = None
    custom_time: datetime | None = None
    storage_class: str | None = None
    kms_key_name: str | None = None
    metadata: dict[str, str] | None = None


class ObjectInfo(Attributes, frozen=True, kw_only=True, rename="camel", gc=False):
    """One generation of an object. Generations are compared for equality only: they need not grow."""

    key: str = msgspec.field(name="name")
    size: int = 0  # A server that builds its JSON from protocol buffers leaves out a zero.
    generation: int
    created: datetime = msgspec.field(name="timeCreated")
    """When the content was written. Unlike `updated`, a metadata edit leaves it alone."""
    updated: datetime | None = None
    crc32c: str | None = None
    """Base64, as GCS gives it. A listing omits it under a customer-managed key, and a folder store knows it only for
    what it has just written: compare through `checksum_of`."""
    etag: str | None = None

    @property
    def write_id(self) -> str | None:
        return (self.metadata or {}).get(WRITE_ID)

    @property
    def is_placeholder(self) -> bool:
        return self.size == 0 and self.key.endswith("/")


class Checksum:
    """A running crc32c."""

    def __init__(self, data: bytes = b"") -> None:
        self._value: int = google_crc32c.value(data)

    def update(self, data: bytes) -> None:
        self._value = google_crc32c.extend(self._value, data)

    def __str__(self) -> str:
        return base64.b64encode(self._value.to_bytes(4, "big")).decode()


class Download(io.RawIOBase):
    """The stored bytes of one generation. They are verified only when `read` has returned b""."""

    transcoded = False
    """The server removed `Content-Encoding: gzip` although asked not to, so these are not the stored bytes."""

    def __init__(self, info: ObjectInfo) -> None:
        self.info = info
        self.checksum = Checksum()
        self.position = 0
        self._failure: BucketlineError | None = None

    def _fetch(self, limit: int) -> bytes:
        """Between 1 and `limit` more bytes, or b"" after verifying that all have come."""
        raise NotImplementedError

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(self.chunks())
        deadline.check()
        if self._failure:  # A parser may swallow an error, but must not then see a clean end.
            raise self._failure
        try:
            data = self._fetch(size) if size else b""
        except BucketlineError as failure:
            self._failure = failure
            raise
        self._count(data)
        return data

    def _count(self, data: bytes) -> None:
        self.checksum.update(data)
        self.position += len(data)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def chunks(self) -> Iterator[bytes]:
        return iter(lambda: self.read(CHUNK_BYTES), b"")

    def verify(self) -> None:
        """Read whatever is left, so that a damaged transfer raises."""
        for _ in self.chunks():
            pass


class Readable(Protocol):
    """A binary file or stream. It is read from where it stands, and rewound to there only if it can be."""

    def read(self, size: int, /) -> bytes: ...


def start_of(stream: Any) -> int | None:
    """Where a stream stands, if it can be rewound to there."""
    return stream.tell() if hasattr(stream, "seekable") and stream.seekable() else None


class CannotMove(Exception):
    """The store cannot do this move atomically. Nothing was changed."""


class HalfMoved(AlreadyExists):
    """A move was refused and its source stays, yet the name holds the very copy that the move would make."""


class Store(Protocol):
    """Every write and delete is conditional, so nothing is replaced that the caller has not seen.

    PreconditionFailed and NotFound rest on evidence: the name was seen to be so or, to an identity that may not look,
    the server said so in words. A refusal without that evidence is PermissionDenied, with the server's message.
    """

    namespace: str
    """Equal for two stores in which equal keys are the same object."""

    @property
    def bucket(self) -> str | None:
        """None for a local folder."""

    def url(self, key: str) -> str:
        """The location as a user writes it."""

    def stat(self, key: str) -> ObjectInfo:
        """The live generation, or NotFound."""

    def list(self, prefix: str, *, delimiter: str | None = None, start: str = "") -> Iterator[ObjectInfo | str]:
        """Objects from `start` on, in name order, as they are fetched. This is not a snapshot.

        With a delimiter, deeper names are folded into their common prefixes, which come as strings.
        """

    def open(self, info: ObjectInfo) -> Download:
        """Read this generation and no other. NotFound, now or while reading, if it has gone."""

    def put(
        self,
        key: str,
        data: bytes | Readable,
        *,
        if_generation: int = ABSENT,
        attributes: Attributes | None = None,
        write_id: str | None = None,
        unique: bool = False,
    ) -> ObjectInfo:
        """Publish all of `data`, or nothing.

        A name that does not hold `if_generation` raises PreconditionFailed (AlreadyExists for ABSENT).
        A retry that meets its own write id, size and checksum succeeds. `unique` says that nobody else can have
        chosen this name, so that size and checksum are enough. An identity that cannot read back then takes the
        server's word that the name is taken, and gets generation 0.
        """

    def delete(self, key: str, *, if_generation: int) -> None:
        """Delete the live object if it is this generation. Otherwise NotFound or PreconditionFailed."""

    def move(self, source: ObjectInfo, key: str, *, if_generation: int = ABSENT) -> ObjectInfo:
        """Rename atomically, or raise CannotMove.

        NotFound means that the source is no longer this generation. PreconditionFailed is about `key`.
        """


def find(store: Store, key: str) -> ObjectInfo | None:
    try:
        return store.stat(key)
    except NotFound:
        return None


def objects_under(store: Store, prefix: str, *, start: str = "", shallow: bool = False) -> Iterator[ObjectInfo]:
    """`shallow` leaves out those in deeper folders."""
    listing = store.list(prefix, delimiter="/" if shallow else None, start=start)
    return (item for item in listing if isinstance(item, ObjectInfo))


def read_bytes(store: Store, info: ObjectInfo) -> bytes:
    def read() -> bytes:
        with store.open(info) as download:
            return download.read()

    return rereading(read)


def checksum_of(store: Store, info: ObjectInfo) -> str:
    """The object's crc32c, which costs a lookup if its listing had none, and for a local file a read."""
    if info.crc32c is not None:
        return info.crc32c
    live = find(store, info.key) if store.bucket else None
    if live and live.generation == info.generation and live.crc32c is not None:
        return live.crc32c
    with store.open(info) as download:
        download.verify()
        return str(download.checksum)


def holds(store: Store, info: ObjectInfo, size: int, checksum: Callable[[], str]) -> bool:
    return info.size == size and checksum_of(store, info) == checksum()
