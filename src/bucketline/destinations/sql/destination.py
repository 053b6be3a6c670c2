"""Landing loads in a table: rows, bad rows and ledger entries in one transaction."""

import logging
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

from bucketline.cluster.batches import in_batches
from bucketline.core import progress
from bucketline.core.errors import BadData, PermissionDenied, StateError, UsageError
from bucketline.core.results import counted
from bucketline.destinations.base import CommitConflict, Staged
from bucketline.destinations.files.lost_ledger import no_ledger
from bucketline.destinations.sql.database import Refused
from bucketline.destinations.sql.load import SOURCE_FILE, TableFile, TableLoad
from bucketline.destinations.sql.merging import TooLate
from bucketline.destinations.sql.statements import rename_files
from bucketline.destinations.sql.table_log import TableLog, table_named
from bucketline.destinations.sql.writing import BAD_ROW_COLUMNS, TableWriter
from bucketline.extract.extractor import ExtractedFile, extract
from bucketline.extract.reader import Reader
from bucketline.ingestion.late_files import LateFiles
from bucketline.ingestion.locations import Places, refuse_local_match
from bucketline.ingestion.options import IngestOptions
from bucketline.ingestion.results import FileResult
from bucketline.ingestion.selection import loaded_from
from bucketline.ingestion.write_rule import check_write
from bucketline.ledger.entries import Claim, Commit, LoadedFile, Moved
from bucketline.records.batch import Origin
from bucketline.sources.listing import SourceFiles
from bucketline.storage.store import ObjectInfo

log = logging.getLogger(__name__)


@dataclass
class StagedRows(Staged):
    rows: TableLoad | None = None
    refusal: Refused | None = None
    """Why the database would not take the load."""


class TableDestination:
    def __init__(self, options: IngestOptions, places: Places) -> None:
        assert options.table
        check_write(options, places)
        self._options = options
        self._source = SourceFiles(places.source, options)
        self._store = places.source.store
        self._coming: set[str] = set()
        self._log = TableLog(str(options.dest), options.table)
        self._database, self._table = self._log.database, self._log.table
        if self._database.url.is_file:
            refuse_local_match(places.source, self._database.url.address, "database", options.exclude)
            if os.path.isdir(self._database.url.address):
                raise UsageError(f"{self._database.url.address} is a folder, and a database's file is needed here.")
        self._bad_rows = None if options.bad_rows is None else table_named(self._database, str(options.bad_rows))
        self._check_bad_rows_table()
        self._reader = Reader(options)
        self.ledger = self._log.ledger()
        self.home = self._log.path
        self.arguments = [str(self._database.url), "--table", options.table]

    def open(self) -> None:
        self.ledger.open()
        if not self.ledger.state.last:
            self._refuse_empty_ledger()
        elif any(file.records for file in self.ledger.state.files.values()):
            with self._database.reading():
                if not self._database.columns(self._table):
                    log.warning(
                        "The table %s is gone, and its files still count as loaded. `reset --all` forgets them.",
                        self._options.table,
                    )

    def close(self) -> None:
        self._reader.close()

    def own_move(self) -> Moved | None:
        """The ledger does not say where its database is."""
        return None

    def record_move(self, moved: Moved) -> None:
        seen = self.ledger.state.last
        with self._database.writing(self._table):
            self.ledger.catch_up()
            if self.ledger.state.last != seen:
                raise CommitConflict
            rename_files(self._database, self._table, SOURCE_FILE, moved)
            if self._bad_rows:
                rename_files(self._database, self._bad_rows, "file", moved)
            self.ledger.append(moved)

    def finish(self, claim: Claim, *, trusting: bool = False) -> bool:
        raise StateError(f"{self.ledger.name} has a claim without its commit. Restore it from a backup.")

    def sweep(self) -> None:
        """A transaction leaves nothing behind."""

    def stage(self, files: list[ObjectInfo], advance: progress.Advance) -> Generator[Staged, None, None]:
        self._coming = set(map(self._source.location, files))
        if self._options.write == "replace":
            yield from self._stage(files, advance)
            return
        for load in in_batches(files, self._options.load_files, self._options.load_size):
            yield from self._stage(load, advance)

    def land(self, staged: Staged, claim: Claim, overtaken: Callable[[], bool]) -> bool:
        rows = staged.rows if isinstance(staged, StagedRows) else None
        written = False
        try:
            with self._database.writing(self._table):
                self._log.create()
                self.ledger.catch_up()
                # Another run, or a person, may have changed the columns that the values were checked against.
                if overtaken() or (rows and self._database.columns(self._table) != rows.columns):
                    raise CommitConflict
                if rows:
                    log.debug("Writing %s to %s.", counted(len(rows.parts), "file"), self._database.url)
                    TableWriter(rows, self._table, self._bad_rows).write(self.ledger.state.files)
                written = True  # From here the ledger in memory is ahead of the database, so a fault ends the run.
                self.ledger.append(claim)
                self.ledger.append(Commit(claim.load))
        except Refused as refusal:
            if written or not isinstance(staged, StagedRows):
                raise
            staged.refusal = refusal
        return written

    def _stage(self, files: list[ObjectInfo], advance: progress.Advance) -> Iterator[Staged]:
        with self._database.reading():
            columns = self._database.columns(self._table)
        with closing(TableLoad(self._options, self._database, columns)) as rows:
            staged = StagedRows(rows=rows)
            self._read(files, staged, rows, advance)
            if self._options.write == "replace" and len(staged.files) < len(files):
                log.warning("The table %s stays as it was: replace needs every file to load.", self._options.table)
                staged.files = []
            elif self._options.write == "replace" and (cause := _emptied_by_mistake(staged.files)):
                staged.refusal = Refused(f"{cause}, so replace would empty the table")
            if not staged.refusal:
                yield staged
        if staged.refusal:
            read = {file.location for file in staged.files}
            yield from self._isolate([info for info in files if self._store.url(info.key) in read], staged.refusal)

    def _read(self, files: list[ObjectInfo], staged: Staged, rows: TableLoad, advance: progress.Advance) -> None:
        state, write = self.ledger.state, self._options.write
        late = LateFiles(files, self._coming, self._source, self._options, state)

        def writer(origin: Origin) -> TableFile:
            replaces = write == "replace" or (write == "replace_file" and origin.location in state.files)
            return TableFile(rows, origin, restores=origin.location in late.rereads, replaces=replaces)

        def own(outcomes: Iterator[ExtractedFile[TableFile]]) -> Iterator[ExtractedFile[TableFile]]:
            for taken in outcomes:
                if not (merged := late.rereads.get(taken.location)):
                    yield taken
                elif taken.writer and (taken.info.size, taken.crc32c) == (merged.size, merged.crc32c):
                    rows.join(taken.writer)
                elif taken.writer:
                    taken.writer.discard()

        with extract(self._store, late.files, self._reader, writer, advance) as outcomes:
            staged.gather(own(outcomes), rows.join)
        late.restrict(rows.parts)

    def _refuse_empty_ledger(self) -> None:
        """Rows that are appended would be doubled. Any table may have rows, so it takes a sign that they are ours."""
        if self._options.baseline or self._options.write not in (None, "append"):
            return
        with suppress(PermissionDenied):  # Appending needs no right to read the table.
            if evidence := self._sign_of_earlier_loads():
                self.ledger.catch_up()
                if not self.ledger.state.last:
                    raise no_ledger(evidence, self.ledger.name, self.arguments, takes_state=False)

    def _sign_of_earlier_loads(self) -> str | None:
        database, name = self._database, f"The table {self._options.table}"
        with database.reading():
            columns, table = [column.name for column in database.columns(self._table)], database.sql_name(self._table)
            if not (columns and database.query(f"SELECT 1 FROM {table} LIMIT 1")):
                return None
            marked = database.query(f"SELECT DISTINCT {SOURCE_FILE} FROM {table}") if SOURCE_FILE in columns else []
        if file := next((each for (each,) in marked if self._source.selects(str(each))), None):
            return f"{name} has rows from {file}"
        for other in self._log.ledgers_of_missing_tables():
            if loaded_from(self._source, other.state):
                return f"{name} has rows, and may be {other.state.destination} under a new name"
        return None

    def _isolate(self, files: list[ObjectInfo], refusal: Refused) -> Iterator[Staged]:
        """The database does not say which file it objects to, so halves are tried until one is left."""
        if isinstance(refusal, TooLate):
            causes = ((info, refusal.causes.get(self._source.location(info))) for info in files)
            yield Staged(results=[self._failure(info, cause) for info, cause in causes if cause])
            if rest := [info for info in files if self._source.location(info) not in refusal.causes]:
                yield from self._stage(rest, progress.ignore)
            return
        if len(files) > 1 and self._options.write != "replace":
            half = len(files) // 2
            yield from self._stage(files[:half], progress.ignore)
            yield from self._stage(files[half:], progress.ignore)
            return
        subject = "it" if len(files) == 1 else "the files of this run"
        cause = f"The table {self._options.table} cannot take {subject}: {refusal}."
        yield Staged(results=[self._failure(info, f"{self._source.location(info)}: {cause}") for info in files])

    def _failure(self, info: ObjectInfo, message: str) -> FileResult:
        return FileResult.failed(self._source.location(info), info.generation, BadData(message))

    def _check_bad_rows_table(self) -> None:
        if not self._bad_rows:
            return
        database, bad_rows, table = self._database, self._bad_rows, self._table
        if (bad_rows.schema.lower(), database.identity(bad_rows)) == (table.schema.lower(), database.identity(table)):
            raise UsageError("Bad rows would be mixed with the records. Give them a table of their own.")
        with database.reading():
            found = {column.name: column.type for column in database.columns(bad_rows)}
        if found and any(found.get(name) != database.new_type(kind) for name, kind in BAD_ROW_COLUMNS.items()):
            raise UsageError(f"The table {self._options.bad_rows} exists, and is not one for bad rows. Name another.")


def _emptied_by_mistake(files: list[LoadedFile]) -> str | None:
    """An export that has no rows on purpose still has a header, or brackets."""
    if any(file.records for file in files):
        return None
    return None if any(file.size for file in files) else "the export has 0 bytes"
