"""Loads as rows of a table in BigQuery: a staging table, then one transaction for the rows and the ledger.

Checking the options must not cost the time that Google's client takes to load, so the rest is imported when used.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING, cast

from bucketline.core.errors import UsageError
from bucketline.core.options import Options
from bucketline.core.results import counted
from bucketline.destinations.base import CommitConflict, LoadRefused, Usage
from bucketline.destinations.bigquery.options import BigQueryOptions, DatasetName, require_client
from bucketline.destinations.load import LoadPlan
from bucketline.destinations.tables.destination import DatabaseDestination
from bucketline.destinations.tables.naming import SOURCE_FILE
from bucketline.destinations.tables.refusals import Refused
from bucketline.destinations.tables.rules import require_export, rows_of_files
from bucketline.ledger.entries import Claim, Commit, Event, Forget, Moved
from bucketline.ledger.ledger import Ledger
from bucketline.storage.connection import Place

if TYPE_CHECKING:
    from bucketline.destinations.bigquery.load import BigQueryLoad
    from bucketline.destinations.bigquery.origins import Origins
    from bucketline.destinations.bigquery.script import Script
    from bucketline.destinations.tables.load import StagedRows

log = logging.getLogger(__name__)


class BigQueryDestination(DatabaseDestination[BigQueryOptions]):
    options = BigQueryOptions

    @classmethod
    def anchored(cls, place: Place, base: Path | None) -> Place:
        return str(DatasetName.parse(str(place)))

    @classmethod
    def check(cls, options: BigQueryOptions) -> None:
        options.check()

    def __init__(self, place: Place, options: BigQueryOptions, settings: Options, beside: Place | None) -> None:
        super().__init__(place, options, settings, beside)
        self._place, self._table = DatasetName.parse(str(place)), str(options.table)
        self.name = f"The table {self._table}"
        self.arguments = [str(self._place), "--table", self._table]

    def open(self) -> None:
        require_client()
        from bucketline.destinations.bigquery.dataset import Dataset
        from bucketline.destinations.bigquery.log import BigQueryLog

        self._dataset = Dataset(self._place, self._options)
        self._check_tables()
        self._log = BigQueryLog(self._dataset, self._table)
        self.ledger = Ledger(self._log, f"the table {self._log.key}")
        self.ledger.open()

    def take_usage(self) -> Usage:
        usage, self._dataset.usage = self._dataset.usage, Usage()
        return usage

    def is_in_use(self) -> bool:
        return self._dataset.table(self._table) is not None

    def begin(self, plan: LoadPlan) -> AbstractContextManager["BigQueryLoad"]:
        from bucketline.destinations.bigquery.load import BigQueryLoad
        from bucketline.destinations.bigquery.relisting import settled_table

        try:
            table = settled_table(self._dataset, self._log.head, self._table)
        except Refused:  # That was another run's widening, and is undone.
            raise CommitConflict from None
        if not table:
            self._check_missing_table()
        return closing(BigQueryLoad(plan, self._options, table, self.ledger.state.files))

    def commit(self, staged: "StagedRows", claim: Claim, conflicts: Callable[[], bool]) -> bool:
        from bucketline.destinations.bigquery.script import Script
        from bucketline.destinations.bigquery.writing import TableWriter
        from bucketline.destinations.tables.widening import CannotWiden

        if self._options.write == "replace":
            require_export(staged.files)
            claim.replaces = True

        def check() -> None:
            if conflicts():
                raise CommitConflict
            writer.check()

        with closing(Script(self._dataset)) as script:
            try:
                writer = TableWriter(cast("BigQueryLoad", staged.rows), self._dataset, self._log.head)
                self._log.prepare()
                self.ledger.catch_up()
                if conflicts():
                    raise CommitConflict
                writer.require_traceable(self.ledger.state.files)
                writer.prepare_columns()
                writer.add_to(script)
            except (Refused, CannotWiden) as refusal:
                raise LoadRefused(str(refusal)) from None
            log.debug("Writing %s to %s.", counted(len(staged.files), "file"), self._place)
            self._record([claim, Commit(claim.load)], "commit a load", script, check)
        writer.columns.note_widenings()
        return True

    def delete_rows(self, files: list[str], forget: Forget, *, dry_run: bool) -> int:
        from bucketline.destinations.bigquery.script import Script

        counts: dict[str, int] = {}

        def plan() -> None:
            nonlocal counts
            known, origins = self.ledger.state.files, self._origins(self._table, SOURCE_FILE)
            named = list(known) if forget.location is None else files
            counts = rows_of_files(self.name, origins.counts(), named, known) if origins else {}
            script.statements.clear()
            if origins and counts and not dry_run:
                origins.delete(script, counts)

        with closing(Script(self._dataset)) as script:
            if dry_run:
                plan()
            else:
                self._record([forget], "delete rows", script, plan)
        return sum(counts.values())

    def record_move(self, moved: Moved) -> None:
        from bucketline.destinations.bigquery.script import Script

        seen = self.ledger.state.last

        def check() -> None:
            if self.ledger.state.last != seen:
                raise CommitConflict

        with closing(Script(self._dataset)) as script:
            for table, column in ((self._table, SOURCE_FILE), (self._options.bad_rows, "file")):
                if table and (origins := self._origins(str(table), column)):
                    origins.rename(script, moved)
            self._record([moved], "rename files", script, check)

    def _sign_of_earlier_loads(self, is_of_source: Callable[[str], bool]) -> str | None:
        origins = self._origins(self._table, SOURCE_FILE)
        files = self._log.ask_once("find the rows of files", origins.counting()) if origins and origins.exists else []
        file = next(filter(is_of_source, files), None)
        return file and f"{self.name} has rows from {file}"

    def _record(self, events: list[Event], purpose: str, script: "Script", check: Callable[[], None]) -> None:
        """Run a script in the transaction that records events. What `check` finds holds until that commits."""

        def write(entries: Mapping[int, bytes]) -> None:
            if token := self._log.token_for(min(entries)):
                check()
                self._log.commit(token, purpose, script, entries)

        self.ledger.catch_up()  # That is free, and a transaction with a stale token is not.
        self.ledger.append_through(write, events)

    def _origins(self, name: str, column: str) -> "Origins | None":
        from bucketline.destinations.bigquery.origins import Origins

        table = self._dataset.table(name)
        return table and Origins(self._dataset, table, column)

    def _check_tables(self) -> None:
        from bucketline.destinations.bigquery import schema
        from bucketline.destinations.bigquery.layout import check_layout
        from bucketline.destinations.bigquery.load import BigQueryDialect

        dataset, bad_rows = self._dataset, self._options.bad_rows
        if table := dataset.table(self._table):
            if table.table_type != "TABLE":
                raise UsageError(
                    f"{self._table} in {self._place} is no ordinary table, and takes no rows. Name another."
                )
            check_layout(table, self._options)
        if bad_rows is not None:
            columns = schema.columns_of(dataset.table(str(bad_rows)))
            is_loaded = dataset.identity(str(bad_rows)) == dataset.identity(self._table)
            self._require_fit_for_bad_rows(columns, BigQueryDialect(None), is_loaded=is_loaded)
