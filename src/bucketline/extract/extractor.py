"""Reading many files at once, each to its verified end, so that a bad one fails alone."""

import io
import logging
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, Protocol, TypeVar

from bucketline.core import progress
from bucketline.core.errors import (
    AuthenticationFailed,
    BadData,
    BucketlineError,
    ChecksumMismatch,
    LimitExceeded,
    Stopped,
    Unavailable,
    UsageError,
)
from bucketline.core.pools import CORES, Pool, read_ahead
from bucketline.core.results import Failure
from bucketline.core.retry import READS
from bucketline.core.scratch import MemoryBudget
from bucketline.extract.prefetch import TINY_BYTES, Prefetcher
from bucketline.extract.reader import Parse, Readable, Reader
from bucketline.extract.results import FileResult, offsets_of
from bucketline.formats.base import Findings
from bucketline.ledger.entries import Span
from bucketline.records.batch import Batch, Origin, RejectedRow
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import Store, read_bytes
from bucketline.storage.streams import Checksum, Download

ALWAYS_PREFETCHED_BYTES = 512 << 10
PREFETCHED_BYTES = 4 << 20
"""Remote files up to this size are fetched whole ahead of their turn, as far as PREFETCH_BUDGET goes."""
PREFETCH_BUDGET = 24 << 20
FETCHERS = 64
DOWNLOAD_AHEAD_BYTES = 8 << 20
PARSERS = min(CORES, 3)
OUTAGE_FILES = 8
"""This many unavailable files in a row are an outage, not bad files."""

log = logging.getLogger(__name__)


class FileWriter(Protocol):
    """Takes in the records of one attempt at one file."""

    on_bad_row: Callable[[RejectedRow], None] | None
    """Sets a bad row aside. If it is None, the first one fails the file."""

    def write(self, batches: Iterator[Batch], findings: Findings) -> None:
        """`findings` fill as the batches are drawn. Raising BadData fails the file; any other error ends the run."""

    def discard(self) -> None:
        """The file has failed, so nothing that was written may go further."""


WriterT = TypeVar("WriterT", bound=FileWriter)


@dataclass
class ExtractedFile(Generic[WriterT]):
    info: ObjectInfo
    location: str
    writer: WriterT | None = None
    """Holds the file's records, unless there is an error."""
    error: BucketlineError | None = None
    crc32c: str = ""
    notes: list[str] = field(default_factory=list)
    span: Span | None = None
    columns: Collection[str] = ()
    new_columns: list[str] = field(default_factory=list)
    """The ids of those that no earlier file had."""

    def fail(self, error: BucketlineError) -> None:
        """For a fault that shows only once the file has been read."""
        if self.writer:
            self.writer.discard()
        self.writer, self.error = None, error

    def result(self, **counts: int | None) -> FileResult:
        fields = {
            "location": self.location,
            "generation": self.info.generation,
            "error": self.error and Failure.of(self.error),
            "notes": self.notes or None,
            **offsets_of(self.span if self.writer else None),
            **counts,
        }
        # A model keeps the set of the names that it was given, which takes 500 bytes more from the fifth on.
        return FileResult.model_validate({name: value for name, value in fields.items() if value is not None})


class _FileFailed(Exception):
    """Tells a fault of the file from a fault of whatever receives it."""

    def __init__(self, error: BucketlineError) -> None:
        self.error = error

    def about(self, location: str) -> BucketlineError:
        """A store's errors name the object. A parser does not know where its bytes are from."""
        is_about_content = isinstance(self.error, BadData | LimitExceeded | UsageError)
        return type(self.error)(f"{location}: {self.error}") if is_about_content else self.error


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except (Stopped, AuthenticationFailed, OSError, MemoryError):
        raise
    except BucketlineError as error:
        raise _FileFailed(error) from error
    except Exception as error:  # One file that trips a parser must not hold up all the others for good.
        log.debug("The traceback:", exc_info=True)
        raise _FileFailed(BadData(f"It could not be parsed ({type(error).__name__}); --debug shows where.")) from error


@contextmanager
def extract(
    store: Store,
    folder: str,
    files: Iterable[ObjectInfo],
    reader: Reader,
    writer_for: Callable[[Origin], WriterT],
    advance: progress.Advance = progress.ignore,
) -> Iterator[Iterator[ExtractedFile[WriterT]]]:
    """The outcome of each file, in the order of `files`. A parser sees the part of a name below `folder`."""
    extractor = _Extractor(store, folder, reader, writer_for, advance)
    with (
        Pool(2 if store.is_local else FETCHERS, backlog=0) as fetchers,
        Pool(PARSERS, backlog=8) as parsers,
        closing(Prefetcher(store, fetchers, extractor.prefetch).in_order(files)) as fetched,
    ):
        outcomes = parsers.in_order(extractor.extract, fetched, is_quick=lambda each: each[0].size <= TINY_BYTES)
        yield (_with_columns_judged(file, reader) for file in _unless_outage(outcomes))


def write_file(
    info: ObjectInfo, origin: Origin, parse: Parse, reader: Reader, writer_for: Callable[[Origin], WriterT]
) -> ExtractedFile[WriterT]:
    """The outcome of a file whose records are at hand."""
    file: ExtractedFile[WriterT] = ExtractedFile(info, origin.location)
    try:
        _write(file, writer_for(origin), partial(reader.read_parsed, parse, origin=origin), lambda: None)
    except _FileFailed as failed:
        file.error = failed.about(file.location)
    return _with_columns_judged(file, reader)


def _with_columns_judged(file: ExtractedFile[WriterT], reader: Reader) -> ExtractedFile[WriterT]:
    try:
        file.new_columns = [] if file.error else reader.known_columns.admit(file.columns, file.notes)
    except BadData as error:
        file.fail(BadData(f"{file.location}: {error}"))
    return file


def _unless_outage(outcomes: Iterator[ExtractedFile[WriterT]]) -> Iterator[ExtractedFile[WriterT]]:
    unavailable = 0
    for file in outcomes:
        unavailable = unavailable + 1 if isinstance(file.error, Unavailable) else 0
        if file.error and unavailable == OUTAGE_FILES:
            raise file.error
        yield file


@dataclass
class _Chunks:
    """A stream for a reader that takes pieces of any size."""

    chunks: Iterator[bytes]

    def read(self, size: int, /) -> bytes:
        return next(self.chunks, b"")


def _charge(info: ObjectInfo) -> int:
    return info.size if info.size > ALWAYS_PREFETCHED_BYTES else 0


@dataclass
class _Extractor(Generic[WriterT]):
    store: Store
    folder: str
    reader: Reader
    writer_for: Callable[[Origin], WriterT]
    advance: progress.Advance
    budget: MemoryBudget = field(default_factory=lambda: MemoryBudget(PREFETCH_BUDGET))

    def prefetch(self, info: ObjectInfo, opened: Download | None) -> tuple[ObjectInfo, bytes | BucketlineError | None]:
        largest = ALWAYS_PREFETCHED_BYTES if self.store.is_local else PREFETCHED_BYTES
        if info.size > largest or not self.budget.take(_charge(info)):
            return info, None
        try:
            with _blaming_the_file():
                return info, read_bytes(self.store, info, opened)
        except _FileFailed as failed:
            return info, failed.error

    def extract(self, fetched: tuple[ObjectInfo, bytes | BucketlineError | None]) -> ExtractedFile[WriterT]:
        info, content = fetched
        file: ExtractedFile[WriterT] = ExtractedFile(info, self.store.url(info.key))
        try:
            if isinstance(content, BucketlineError):
                raise _FileFailed(content)
            if content is None:
                self._stream(file)
            else:
                file.crc32c = info.crc32c or str(Checksum(content))
                self._parse(file, io.BytesIO(content), lambda: None)
                self.advance(size=info.size)
        except _FileFailed as failed:
            file.error = failed.about(file.location)
        if content is not None:
            self.budget.give_back(_charge(info))
        self.advance(items=1)
        return file

    def _stream(self, file: ExtractedFile[WriterT]) -> None:
        for attempts_left in reversed(range(READS)):
            try:
                with _blaming_the_file():
                    download = self.store.open(file.info)
                with download:
                    self._parse_download(file, download)
                return
            except _FileFailed as failed:
                if not (attempts_left and isinstance(failed.error, ChecksumMismatch)):
                    raise

    def _parse_download(self, file: ExtractedFile[WriterT], download: Download) -> None:
        reported = 0

        def report() -> None:
            nonlocal reported
            self.advance(size=download.position - reported)
            reported = download.position

        ahead = 0 if self.store.is_local else DOWNLOAD_AHEAD_BYTES  # The kernel reads a file ahead by itself.
        try:
            with read_ahead(download.chunks(), lambda chunk: ahead // len(chunk)) as chunks:
                self._parse(file, _Chunks(chunks), report)
        except _FileFailed:
            with _blaming_the_file():  # Damage on the way looks like bad data until the checksum tells.
                download.verify()
            raise
        download.verify()
        file.crc32c = file.info.crc32c or str(download.checksum)

    def _parse(self, file: ExtractedFile[WriterT], stream: Readable, report: Callable[[], None]) -> None:
        origin = Origin(file.location, file.info.generation, implied_row=file.info.implied_row)
        name = file.info.key.removeprefix(self.folder)
        _write(file, self.writer_for(origin), partial(self.reader.read, stream, name, origin=origin), report)


def _write(
    file: ExtractedFile[WriterT], writer: WriterT, read: Callable[..., Iterator[Batch]], report: Callable[[], None]
) -> None:
    findings = Findings()

    def batches() -> Generator[Batch, None, None]:
        with _blaming_the_file():
            for batch in read(findings=findings, on_bad_row=writer.on_bad_row):
                report()
                yield batch

    try:
        with closing(batches()) as parsed:
            writer.write(parsed, findings)
    except (_FileFailed, BadData) as failed:
        writer.discard()
        raise failed if isinstance(failed, _FileFailed) else _FileFailed(failed) from None
    file.writer, file.notes, file.columns = writer, findings.notes, findings.columns
