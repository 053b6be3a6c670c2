"""Reading the records of every match, with no state."""

import io
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO

import msgspec

from bucketline.core.errors import BucketlineError, DiskError, LimitExceeded
from bucketline.core.operation import bounded, operation
from bucketline.core.results import Result
from bucketline.extract.extractor import extract
from bucketline.extract.reader import Reader
from bucketline.extract.results import FileResult, announce
from bucketline.formats.base import Findings
from bucketline.ingestion.options import ReadOptions
from bucketline.ingestion.results import files_failure, left_out_note
from bucketline.records.batch import BadRow, Batch
from bucketline.sources.base import Omitted, Source
from bucketline.sources.registry import open_source
from bucketline.storage.object_info import ObjectInfo

COLLECTED_BYTES = 64 << 20

_decode = msgspec.json.Decoder(float_hook=Decimal).decode

log = logging.getLogger(__name__)


class ReadResult(Result):
    count: int
    files: list[FileResult]
    left_out: int | None = None
    """Names that are not data, such as hidden and temporary ones."""
    records: list[Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        # Records are data: their nulls stay, and their numbers keep their digits.
        rest = Result.to_dict(self.model_copy(update={"records": None}))
        return rest if self.records is None else {"records": self.records, **rest}

    def failure(self) -> BucketlineError | None:
        return files_failure(self.files, "could not be read")


class _Held:
    """A file's records as NDJSON, held back until the file has proved whole."""

    on_bad_row: Callable[[BadRow], None] | None = None

    def __init__(self, limit: int | None = None) -> None:
        self.lines = SpooledTemporaryFile(4 << 20)  # noqa: SIM115
        self.count = 0
        self._limit = limit

    def write(self, batches: Iterator[Batch], findings: Findings) -> None:
        for batch in batches:
            self.lines.write(batch.to_ndjson())
            self.count += len(batch)
            _check_size(self.lines.tell(), self._limit)
        self.lines.seek(0)

    def discard(self) -> None:
        self.lines.close()


def _check_size(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise LimitExceeded(
            f"The records take more than {limit >> 20} MB, too much for one result. "
            "Stream them with `read` and no --json, or use `ingest`."
        )


def _finished_files(source: Source, omitted: Omitted) -> Iterable[ObjectInfo]:
    """With no later run to leave it for, a file that is still being written is one that cannot be read."""
    if not source.store.changes_in_place:
        return source.data_files(source.poll(), omitted)
    files = list(source.data_files(source.poll(), omitted))
    for key in sorted(busy := source.store.being_written(info.key for info in files)):
        omitted.unusable[key] = DiskError(f"{key} is still open for writing. Read it once it is closed.")
    return [info for info in files if info.key not in busy]


def _note_left_out(omitted: Omitted) -> None:
    if omitted.not_data:
        log.info("%s", left_out_note(omitted.not_data))


def copy_records(options: ReadOptions, output: BinaryIO, limit: int | None = None) -> ReadResult:
    """Write NDJSON. A bad file contributes nothing, and the others are still read."""
    source, omitted = open_source(options.source, options, options), Omitted()
    files = []
    with (
        Reader(options, offers_bad_rows=False) as reader,
        extract(source.store, _finished_files(source, omitted), reader, lambda _: _Held(limit)) as outcomes,
    ):
        for file in outcomes:
            if held := file.writer:
                with held.lines:
                    shutil.copyfileobj(held.lines, output)
                _check_size(output.tell() if limit else 0, limit)
            files.append(file.result(records=held.count if held else None))
            announce(files[-1])
    for location, error in omitted.unusable.items():
        files.append(FileResult.failed(location, 0, error))
        announce(files[-1])
    _note_left_out(omitted)
    return ReadResult(count=sum(file.records or 0 for file in files), files=files, left_out=omitted.not_data or None)


@operation(ReadOptions)
def collect(options: ReadOptions) -> ReadResult:
    """Read the records of every match into one result."""
    lines = io.BytesIO()
    result = copy_records(options, lines, COLLECTED_BYTES)
    result.records = [_decode(line) for line in lines.getvalue().splitlines()]
    return result


@operation(ReadOptions)
def read(options: ReadOptions) -> Iterator[Any]:
    """Iterate over the records of every match, in name order. A number with a fraction is a Decimal.

    A bad file raises before any of its records is given. `timeout` applies to each file.
    """
    source, omitted = open_source(options.source, options, options), Omitted()
    files = list(_finished_files(source, omitted))
    _note_left_out(omitted)

    def records() -> Iterator[Any]:
        with Reader(options, offers_bad_rows=False) as reader:
            for info in files:
                with (
                    bounded(options.time_limit()),
                    extract(source.store, [info], reader, lambda _: _Held()) as outcomes,
                ):
                    file = next(outcomes)
                if file.error:
                    raise file.error
                assert file.writer
                announce(file.result())
                with file.writer.lines as lines:
                    yield from map(_decode, lines)
        for error in omitted.unusable.values():
            raise error

    return records()
