"""What one load does to a table: first to its columns, and then in one transaction to its rows."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import pyarrow as pa
from google.cloud.bigquery import Table

from bucketline.destinations.base import CommitConflict, LoadRefused
from bucketline.destinations.bigquery import schema
from bucketline.destinations.bigquery.altering import altered_schema
from bucketline.destinations.bigquery.dataset import Dataset, InvalidUpload, quote
from bucketline.destinations.bigquery.head import Head
from bucketline.destinations.bigquery.layout import layout_of_new_table
from bucketline.destinations.bigquery.load import BigQueryLoad
from bucketline.destinations.bigquery.log import is_exactly
from bucketline.destinations.bigquery.merging import Merger
from bucketline.destinations.bigquery.origins import Origins
from bucketline.destinations.bigquery.relisting import relisted_schema, settled_table, with_room
from bucketline.destinations.bigquery.rows import StagingTable
from bucketline.destinations.bigquery.script import Script
from bucketline.destinations.tables.columns import Column
from bucketline.destinations.tables.naming import SOURCE_FILE
from bucketline.destinations.tables.refusals import UNTRACEABLE
from bucketline.destinations.tables.rules import untraceable
from bucketline.destinations.tables.wire import LoadColumns, bad_row_columns, bad_row_tables
from bucketline.ledger.entries import LoadedFile
from bucketline.records.schema import MAX_COLUMNS


class TableWriter:
    def __init__(self, load: BigQueryLoad, dataset: Dataset, head: Head) -> None:
        self._load = load
        self._dataset = dataset
        self._head = head
        self._name = str(load.options.table)
        self._origins = load.origins()
        self.columns = LoadColumns(load)
        self._relisted = {change.old: change.new for change in self.columns.add_lists()}
        self._merger: Merger | None = None
        self._table: Table | None = None

    def require_traceable(self, loaded: Mapping[str, LoadedFile]) -> None:
        """`loaded` is what the ledger holds from before this load."""
        load = self._load
        if load.table and load.options.write == "replace_file" and (corrected := load.corrected(loaded)):
            counts = Origins(self._dataset, load.table, SOURCE_FILE).counts()
            if untraceable(corrected, counts.keys(), loaded):
                raise LoadRefused(UNTRACEABLE)

    def prepare_columns(self) -> None:
        """Raises CommitConflict if another run, or a person, has changed those that the values were checked against."""
        load, columns, dataset = self._load, self.columns, self._dataset
        added = [with_room(schema.field_for(column, self._origins.get(key))) for key, column in columns.new.items()]
        if len(load.columns) + len(added) > MAX_COLUMNS:
            raise LoadRefused(f"it would have more than {MAX_COLUMNS:,} columns. Choose some fields with --field")
        for _ in self._head.tries():
            self._table = table = settled_table(dataset, self._head, self._name)
            if self._has_the_columns(table):
                return
            if table and set(schema.columns_of(table)) == set(self._widened_columns()):
                dataset.update(table, schema=relisted_schema(table, self._relisted.values()))
            elif schema.columns_of(table) != load.columns:
                raise CommitConflict
            elif table:
                dataset.update(table, schema=altered_schema(table, added, columns.changes.values()))
            else:
                layout = layout_of_new_table(load, columns.new)
                clusters = layout["clustering_fields"] or ()  # BigQuery does not cluster by collated text.
                fields = [schema.uncollated(field) if field.name in clusters else field for field in added]
                dataset.create(self._name, fields, **layout)

    def add_to(self, script: Script) -> None:
        """Upload the rows, and add the statements. Raises LoadRefused if BigQuery rejects one, as for its size."""
        try:
            self._add_to(script)
        except InvalidUpload as refusal:
            raise LoadRefused(str(refusal).rstrip(".")) from None

    def _add_to(self, script: Script) -> None:
        load, table, write = self._load, self._table, self._load.options.write
        replaced = None if write == "replace" else [part.location for part in load.parts]
        if table and write in ("replace", "replace_file"):
            Origins(self._dataset, table, SOURCE_FILE).delete(script, replaced)
        if table and any(part.batches for part in load.parts):
            staging = StagingTable(load, self.columns, table)
            staging.upload(script)
            if load.keys:
                self._merger = Merger(load, staging, self._dataset, table)
                self._merger.add_to(script)
            else:
                script.statements.append(staging.insert(self._dataset.sql_name(self._name)))
        if load.options.bad_rows:
            self._add_bad_rows(script, str(load.options.bad_rows), replaced)

    def check(self) -> None:
        """Raises CommitConflict or LoadRefused if the table, as it is now, is not fit for the statements."""
        if not self._has_the_columns(self._dataset.table(self._name)):
            raise CommitConflict
        if self._merger:
            self._merger.check()

    def _has_the_columns(self, table: Table | None) -> bool:
        wanted = {self._relisted.get(column, column) for column in self._widened_columns()}
        return set(schema.columns_of(table)) == wanted

    def _widened_columns(self) -> Iterable[Column]:
        """As they are before any gains lists."""
        columns = self.columns
        return (self._load.existing | columns.new | {key: each.new for key, each in columns.changes.items()}).values()

    def _add_bad_rows(self, script: Script, name: str, replaced: list[str] | None) -> None:
        dataset, load = self._dataset, self._load
        owner, columns = dataset.identity(self._name), bad_row_columns(load.dialect)
        for _ in self._head.tries():
            if table := dataset.table(name):
                break
            dataset.create(name, [schema.field_for(column) for column in columns])
        assert table
        if load.options.write in ("replace", "replace_file"):
            Origins(dataset, table, "file").delete(script, replaced, is_exactly("table_name", script.value(owner)))
        chunks: Iterator[pa.Table] = bad_row_tables(load, owner)
        if (first := next(chunks, None)) is not None:
            names, staged = ", ".join(quote(column.name) for column in columns), script.stage(chain([first], chunks))
            script.statements.append(f"INSERT INTO {dataset.sql_name(name)} ({names}) SELECT {names} FROM {staged}")
