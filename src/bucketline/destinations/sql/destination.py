"""Loads as rows of a table: rows, bad rows and ledger entries in one transaction.

Checking the options must not cost the time that Arrow and a driver take to load, so those are imported when used.
"""

import logging
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bucketline.core.errors import BadData, PermissionDenied, UsageError
from bucketline.core.options import Options
from bucketline.core.results import counted
from bucketline.destinations.base import CommitConflict, Footprint, LoadRefused
from bucketline.destinations.load import LoadPlan
from bucketline.destinations.sql.table_log import TableLog, table_named
from bucketline.destinations.sql.url import DatabaseUrl
from bucketline.destinations.tables.destination import DatabaseDestination
from bucketline.destinations.tables.naming import SOURCE_FILE
from bucketline.destinations.tables.options import DatabaseOptions
from bucketline.destinations.tables.refusals import Refused
from bucketline.destinations.tables.rules import require_export, rows_of_files
from bucketline.ledger.entries import Claim, Commit, Forget, Moved
from bucketline.storage.connection import Place
from bucketline.storage.locations import resolve

if TYPE_CHECKING:
    from bucketline.destinations.tables.load import StagedRows, TableLoad

log = logging.getLogger(__name__)


class SqlDestination(DatabaseDestination[DatabaseOptions]):
    options = DatabaseOptions

    @classmethod
    def anchored(cls, place: Place, base: Path | None) -> Place:
        return str(url) if (url := DatabaseUrl.parse(str(place), base)).is_file else place

    @classmethod
    def check(cls, options: DatabaseOptions) -> None:
        if not options.table:
            raise ValueError("table: Name the table in the database")

    def __init__(self, place: Place, options: DatabaseOptions, settings: Options, beside: Place | None) -> None:
        super().__init__(place, options, settings, beside)
        self._url = DatabaseUrl.parse(str(place))
        self.name = f"The table {options.table}"
        self.arguments = [str(self._url), "--table", str(options.table)]
        self.home = self._url.address if self._url.is_file else None
        if self.home and os.path.isdir(self.home):
            raise UsageError(f"{self.home} is a folder, and a database's file is needed here.")

    def footprints(self) -> list[Footprint]:
        file = resolve(Path(self.home), self._options).as_literal() if self.home else None
        return [Footprint("database", file, file)] if file else []

    def open(self) -> None:
        self._log = TableLog(self._url, str(self._options.table))
        self._database, self._table = self._log.database, self._log.table
        bad_rows = self._options.bad_rows
        self._bad_rows = None if bad_rows is None else table_named(self._database, str(bad_rows))
        self._check_bad_rows_table()
        self.ledger = self._log.ledger()
        self.ledger.open()

    def is_in_use(self) -> bool:
        with self._database.reading():
            return self._database.exists(self._table)

    def begin(self, plan: LoadPlan) -> AbstractContextManager["TableLoad"]:
        from bucketline.destinations.tables.load import TableLoad

        with self._database.reading():
            columns = self._database.columns(self._table)
        if not columns:
            self._check_missing_table()
        return closing(TableLoad(plan, self._options, self._database, columns, self.ledger.state.files))

    def commit(self, staged: "StagedRows", claim: Claim, conflicts: Callable[[], bool]) -> bool:
        from bucketline.destinations.sql.writing import TableWriter
        from bucketline.destinations.tables.widening import CannotWiden

        if self._options.write == "replace":
            require_export(staged.files)
            claim.replaces = True
        with self._database.writing(self._table):
            self._log.create()
            self.ledger.catch_up()
            # Another run, or a person, may have changed the columns that the values were checked against.
            if conflicts() or self._database.columns(self._table) != staged.rows.columns:
                raise CommitConflict
            log.debug("Writing %s to %s.", counted(len(staged.files), "file"), self._url)
            try:
                writer = TableWriter(staged.rows, self._database, self._table, self._bad_rows)
                writer.write(self.ledger.state.files)
            except (Refused, CannotWiden) as refusal:
                raise LoadRefused(str(refusal)) from None
            # From here the ledger in memory is ahead of the database, so a fault ends the run.
            self.ledger.append(claim)
            self.ledger.append(Commit(claim.load))
        writer.columns.note_widenings()
        return True

    def delete_rows(self, files: list[str], forget: Forget, *, dry_run: bool) -> int:
        from bucketline.destinations.sql.deleting import among

        database = self._database
        with database.reading() if dry_run else database.writing(self._table):
            self.ledger.catch_up()
            counts = self._rows_by_file(list(self.ledger.state.files) if forget.location is None else files)
            if not dry_run:
                if counts:
                    try:
                        database.delete(self._table, f"{SOURCE_FILE} {among(database, counts)}")
                        database.check_constraints()
                    except Refused as refusal:
                        raise BadData(f"{self.name} keeps the rows: {refusal}.") from None
                self.ledger.append(forget)
        return sum(counts.values())

    def _rows_by_file(self, files: list[str]) -> dict[str, int]:
        from bucketline.destinations.sql.deleting import rows_by_file

        database, known = self._database, self.ledger.state.files
        if not (columns := [column.name for column in database.columns(self._table)]):
            return {}
        origin = SOURCE_FILE if SOURCE_FILE in columns else "CAST(NULL AS TEXT)"
        return rows_of_files(self.name, rows_by_file(database, self._table, origin), files, known)

    def record_move(self, moved: Moved) -> None:
        from bucketline.destinations.sql.statements import rename_files

        with self._database.writing(self._table):
            super().record_move(moved)
            rename_files(self._database, self._table, SOURCE_FILE, moved)
            if self._bad_rows:
                rename_files(self._database, self._bad_rows, "file", moved)

    def _sign_of_earlier_loads(self, is_of_source: Callable[[str], bool]) -> str | None:
        with suppress(PermissionDenied):  # Appending needs no right to read the table.
            return self._sign_in_rows(is_of_source)
        return None

    def _sign_in_rows(self, is_of_source: Callable[[str], bool]) -> str | None:
        database, name = self._database, self.name
        with database.reading():
            columns, table = [column.name for column in database.columns(self._table)], database.sql_name(self._table)
            if not (columns and database.query(f"SELECT 1 FROM {table} LIMIT 1")):
                return None
            marked = database.query(f"SELECT DISTINCT {SOURCE_FILE} FROM {table}") if SOURCE_FILE in columns else []
        if file := next((each for (each,) in marked if is_of_source(str(each))), None):
            return f"{name} has rows from {file}"
        for other in self._log.ledgers_of_missing_tables():
            if any(map(is_of_source, other.state.files)):
                return f"{name} has rows, and may be {other.state.destination} under a new name"
        return None

    def _check_bad_rows_table(self) -> None:
        if not self._bad_rows:
            return
        database, bad_rows, table = self._database, self._bad_rows, self._table
        is_loaded = bad_rows.schema.lower() == table.schema.lower() and (
            database.identity(bad_rows) == database.identity(table)
        )
        with database.reading():
            columns = database.columns(bad_rows)
        self._require_fit_for_bad_rows(columns, database, is_loaded=is_loaded)
