"""gzip, with any number of members."""

from typing import BinaryIO

from zlib_ng import gzip_ng, zlib_ng

from bucketline.core.errors import BadData
from bucketline.formats.content import CHUNK, Chunks


def gunzip(stream: BinaryIO) -> Chunks:
    try:
        with gzip_ng.GzipNGFile(fileobj=stream, mode="rb") as file:
            yield from iter(lambda: file.read(CHUNK), b"")
    except EOFError:
        raise BadData(
            "The gzip data is cut short, or has stray bytes at its end. Upload the whole file again."
        ) from None
    except (gzip_ng.BadGzipFile, zlib_ng.error) as fault:
        raise BadData(f"The gzip data is damaged ({fault}). Upload the file again.") from None
