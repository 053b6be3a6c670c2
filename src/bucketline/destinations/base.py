"""What a run needs from the place that its loads land in."""

import uuid
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Protocol, TypeVar

from bucketline.core import progress
from bucketline.destinations.buffers import BadRows
from bucketline.extract.extractor import ExtractedFile, FileWriter
from bucketline.ingestion.results import FileResult
from bucketline.ledger.entries import Claim, LoadedFile, Moved
from bucketline.ledger.ledger import Ledger
from bucketline.storage.store import ObjectInfo


class CountedFile(FileWriter, Protocol):
    records: int
    bad_rows: BadRows


FileT = TypeVar("FileT", bound=CountedFile)


@dataclass
class Staged:
    """A load that has been read, and that nobody can see yet."""

    load: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    kept_types: dict[str, str] = field(default_factory=dict)
    """The ledger's column types when the load was read."""
    types: dict[str, str] = field(default_factory=dict)
    files: list[LoadedFile] = field(default_factory=list)
    results: list[FileResult] = field(default_factory=list)
    """Of every file, the failed ones too."""

    def gather(self, outcomes: Iterable[ExtractedFile[FileT]], join: Callable[[FileT], None]) -> None:
        """Note each file's outcome, and pass those that were read whole to `join`."""
        for taken in outcomes:
            if not (file := taken.writer):
                self.results.append(taken.result())
                continue
            join(file)
            info, records, bad_rows = taken.info, file.records, file.bad_rows.count
            self.results.append(taken.result(records=records, bad_rows=bad_rows or None))
            self.files.append(
                LoadedFile(taken.location, info.generation, info.size, taken.crc32c, info.created, records, bad_rows)
            )

    def contradicts(self, kept_types: Mapping[str, str], *, every_column: bool = False) -> bool:
        """Whether a type that was chosen since this load was read differs from its own.

        With `every_column`, so does the type of a column for which this load chose none.
        """
        return any(
            self.types.get(column, None if every_column else kind) != kind
            for column, kind in kept_types.items() - self.kept_types.items()
        )


class Destination(Protocol):
    ledger: Ledger
    home: str | None
    """The ledger's path, if it is on a local disk."""
    arguments: list[str]
    """What names the ledger on a command line, for advice."""

    def open(self) -> None:
        """Read the ledger, and refuse a run that it does not suit. Changes nothing."""

    def own_move(self) -> Moved | None:
        """What the ledger has yet to learn, if the destination is no longer where it says."""

    def record_move(self, moved: Moved) -> None:
        """Raises CommitConflict if the ledger has grown meanwhile."""

    def finish(self, claim: Claim, *, trusting: bool = False) -> bool:
        """Finish a load that another run claimed. True if it was this run that committed it.

        Raises Unpublished, unless all that is wrong is that outputs have gone and the run is `trusting`.
        """

    def sweep(self) -> None:
        """Remove what runs began long ago and never claimed."""

    def stage(self, files: list[ObjectInfo], advance: progress.Advance) -> Generator[Staged, None, None]:
        """Group `files` into loads and read them, in order."""

    def land(self, staged: Staged, claim: Claim, overtaken: Callable[[], bool]) -> bool:
        """Record `claim` and make its records visible. True if it was this run that committed it.

        Raises CommitConflict, with nothing changed, if `overtaken()` holds of the ledger at the moment of claiming.
        Raises Unpublished if the claim is recorded and cannot be finished.
        """

    def close(self) -> None: ...


class CommitConflict(Exception):
    """Another run has made this run's choice of files out of date."""
