"""Writes one JSON value a line, plain or in gzip."""

from typing import IO

from zlib_ng import gzip_ng

from bucketline.records.batch import Batch


class LineEncoder:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, batch: Batch) -> int:
        return self._file.write(batch.to_ndjson())

    def close(self) -> None:
        pass


class GzipLineEncoder(LineEncoder):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(gzip_ng.GzipNGFile(fileobj=file, mode="wb", compresslevel=4))

    def close(self) -> None:
        self._file.close()
