"""The statements of one load, all within its transaction."""

from collections.abc import Iterator, Mapping
from itertools import groupby, islice

import pyarrow as pa

from bucketline.destinations.sql.altering import add_columns, create_table, relist_columns, widen_columns
from bucketline.destinations.sql.database import Database, TableName, quote
from bucketline.destinations.sql.deleting import among, rows_by_file
from bucketline.destinations.sql.merging import Merger
from bucketline.destinations.sql.statements import definition
from bucketline.destinations.tables.load import Part, TableLoad
from bucketline.destinations.tables.naming import SOURCE_FILE
from bucketline.destinations.tables.refusals import UNTRACEABLE, Refused
from bucketline.destinations.tables.rules import untraceable
from bucketline.destinations.tables.wire import LoadColumns, bad_row_columns, bad_row_tables
from bucketline.ledger.entries import LoadedFile
from bucketline.records.batch import Batch


class TableWriter:
    def __init__(self, load: TableLoad, database: Database, table: TableName, bad_rows: TableName | None) -> None:
        self._load = load
        self._database = database
        self._table = table
        self._bad_rows = bad_rows
        self.columns = LoadColumns(load)

    def write(self, loaded: Mapping[str, LoadedFile]) -> None:
        """`loaded` is what the ledger holds from before this load."""
        self._prepare_columns()
        if self._bad_rows:
            self._database.create_shared(self._bad_rows, definition(bad_row_columns(self._database)))
        if self._load.options.write == "replace":
            self._delete_everything()
        elif self._load.options.write == "replace_file":
            self._delete_earlier_versions(loaded)
        batches = self._load.rows.drain()
        merger = Merger(self._load, self._database, self._table, self.columns.written)
        for _, group in groupby((part for part in self._load.parts if part.batches), _treatment):
            self._write_parts(list(group), batches, merger)
        merger.finish()
        self._add_bad_rows()
        self._database.check_constraints()

    def _prepare_columns(self) -> None:
        relisted = self.columns.add_lists()
        database, new, keys = self._database, self.columns.new, self._load.keys
        if self.columns.changes:
            widen_columns(database, self._table, list(self.columns.changes.values()))
        if self._load.columns:
            add_columns(database, self._table, list(new.values()))
        elif new:
            primary_key = [new[key].name for key in keys] if new.keys() >= set(keys) else []
            create_table(database, self._table, list(new.values()), primary_key)
        if relisted:
            relist_columns(database, self._table, relisted)

    def _write_parts(self, parts: list[Part], batches: Iterator[Batch], merger: Merger) -> None:
        """Neighbours that write the same columns share their statements."""
        runs = [(keys, sum(part.batches for part in run)) for keys, run in groupby(parts, self._keys_written)]
        shapes = list(map(list, dict.fromkeys(tuple(keys) for keys, _ in runs)))
        # Each merge may scan the table. A mixed one needs at most a step for each shape and one more, in each shape.
        if self._load.keys and len(runs) > len(shapes) * (len(shapes) + 1):
            keys = [key for key in self.columns.written if any(key in shape for shape in shapes)]
            numbered = [(shapes.index(own), count) for own, count in runs]
            merger.merge_mixed(keys, shapes, self._numbered_chunks(batches, keys, numbered), parts[0])
            return
        for keys, count in runs:
            chunks = self.columns.chunks(islice(batches, count), keys)
            if self._load.keys:
                merger.merge(keys, chunks, parts[0])
                continue
            for chunk in chunks:
                self._database.append(self._table, [self.columns.written[key] for key in keys], chunk)

    def _numbered_chunks(
        self, batches: Iterator[Batch], keys: list[str], runs: list[tuple[int, int]]
    ) -> Iterator[pa.Table]:
        """`runs` holds a shape and a number of batches for each. Every row gets the numbers of its run and shape."""
        numbers: list[pa.Array] = []

        def noted() -> Iterator[Batch]:
            for number, (_, count) in enumerate(runs):
                for batch in islice(batches, count):
                    numbers.append(pa.repeat(number, len(batch)))
                    yield batch

        shapes = pa.array([shape for shape, _ in runs], pa.int64())
        for chunk in self.columns.chunks(noted(), keys):
            run = pa.concat_arrays(numbers)
            numbers.clear()
            yield chunk.append_column("_run", run).append_column("_shape", shapes.take(run))

    def _keys_written(self, part: Part) -> list[str]:
        """A column that a file lacks keeps its value in a merge, and otherwise gets its default."""
        if self._load.keys:
            return [key for key in self.columns.written if key in part.fields]
        # Where a null comes to the same, files with different fields can share a statement.
        return [key for key, column in self.columns.written.items() if key in part.fields or not column.has_default]

    def _delete_everything(self) -> None:
        # Unlike TRUNCATE or DROP, this keeps views and grants, and lets readers see the old rows until the commit.
        if self._load.columns:
            self._database.delete(self._table, "1 = 1")  # In SQLite, `true` could name a column.
        self._delete_bad_rows("true")

    def _delete_earlier_versions(self, loaded: Mapping[str, LoadedFile]) -> None:
        among_them = among(self._database, [part.location for part in self._load.parts])
        if self._load.columns:
            marker = (self._load.existing | self.columns.new).get(self._load.names.key(SOURCE_FILE))
            origin = quote(marker.name) if marker else "CAST(NULL AS TEXT)"
            self._require_traceable(loaded, origin)
            self._database.delete(self._table, f"{origin} {among_them}")
        self._delete_bad_rows(f"file {among_them}")

    def _require_traceable(self, loaded: Mapping[str, LoadedFile], origin: str) -> None:
        corrected = self._load.corrected(loaded)
        if corrected and untraceable(corrected, rows_by_file(self._database, self._table, origin).keys(), loaded):
            raise Refused(UNTRACEABLE)

    def _delete_bad_rows(self, condition: str) -> None:
        if self._bad_rows:
            table = self._database.sql_name(self._bad_rows)
            self._database.execute(f"DELETE FROM {table} WHERE table_name = $1 AND {condition}", self._full_name())

    def _add_bad_rows(self) -> None:
        if self._bad_rows:
            for rows in bad_row_tables(self._load, self._full_name()):
                self._database.append(self._bad_rows, bad_row_columns(self._database), rows)

    def _full_name(self) -> str:
        assert self._bad_rows
        name = self._database.identity(self._table)
        return name if self._table.schema == self._bad_rows.schema else f"{self._table.schema}.{name}"


def _treatment(part: Part) -> tuple[bool, str | None]:
    """Equal for files that can be merged together."""
    return part.restores, part.behind and part.location
