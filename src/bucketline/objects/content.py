"""An object's content as its reader expects it: `Content-Encoding: gzip` is a way of storing, not part of the data."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import BinaryIO, cast

from bucketline.core.errors import BadData
from bucketline.core.retry import rereading
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import Store, checksum_of
from bucketline.storage.streams import Checksum

_GZIP_MAGIC = b"\x1f\x8b"

Chunks = Generator[bytes, None, None]


class ChunkReader:
    """Chunks as the stream that a store writes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._chunk, self._start = b"", 0

    def read(self, size: int, /) -> bytes:
        if self._start >= len(self._chunk):
            self._chunk, self._start = next(self._chunks, b""), 0
        self._start += size
        return self._chunk[self._start - size : self._start]


def content_of(store: Store, info: ObjectInfo, *, file_name: str = "") -> Chunks:
    """Verified once it has ended. A file whose name promises gzip gets gzip."""
    if info.content_encoding != "gzip":
        return stored(store, info)
    if file_name.lower().endswith((".gz", ".tgz")):
        with closing(_decoded(store, info)) as inside:
            if not next(inside, b"").startswith(_GZIP_MAGIC):
                return _encoded(store, info)
    return _decoded(store, info)


def is_saved_as(store: Store, info: ObjectInfo, folder: Store, file: ObjectInfo) -> bool:
    """Whether `file` holds what saving the object there would write."""
    if info.content_encoding != "gzip":
        return info.size == file.size and checksum_of(store, info) == checksum_of(folder, file)

    def measure() -> tuple[int, str]:
        size, checksum = 0, Checksum()
        for chunk in content_of(store, info, file_name=file.key):
            size += len(chunk)
            checksum.update(chunk)
        return size, str(checksum)

    return rereading(measure) == (file.size, checksum_of(folder, file))


def stored(store: Store, info: ObjectInfo) -> Chunks:
    with store.open(info) as download:
        yield from download.chunks()


def _decoded(store: Store, info: ObjectInfo) -> Chunks:
    from bucketline.formats.compression.gzip import gunzip

    with store.open(info) as download:
        if download.transcoded:
            yield from download.chunks()
            return
        try:
            yield from gunzip(cast("BinaryIO", download))
        except BadData:
            download.verify()  # Damage on the way is worth another try; damage at rest is not.
            raise BadData(
                f"{store.url(info.key)} has Content-Encoding: gzip but is not whole gzip data. "
                "Upload it again, or clear its encoding."
            ) from None
        download.verify()


def _encoded(store: Store, info: ObjectInfo) -> Chunks:
    from zlib_ng import zlib_ng

    with store.open(info) as download:
        if not download.transcoded:
            yield from download.chunks()
            return
        packer = zlib_ng.compressobj(wbits=31)  # GCS strips the layer from an object whose type is also gzip.
        yield from map(packer.compress, download.chunks())
        yield packer.flush()
