"""The columns that a load writes, and its rows in the form in which a database is sent them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby

import msgspec
import pyarrow as pa

from bucketline.destinations.tables.casting import fit
from bucketline.destinations.tables.columns import Column, Place
from bucketline.destinations.tables.dialect import Dialect
from bucketline.destinations.tables.evolution import Change, arrow_type, for_column
from bucketline.destinations.tables.load import SENT, TableLoad
from bucketline.destinations.tables.refusals import Refused
from bucketline.destinations.tables.repeats import with_lists
from bucketline.records.arrow.column_types import JSON, STRING, as_json, json_values, nulls, whole
from bucketline.records.arrow.conversion import convert
from bucketline.records.arrow.sparse_columns import dense, is_sparse, runs_of, with_runs
from bucketline.records.batch import Batch, JsonBatch, TableBatch
from bucketline.records.quoting import shown

CHUNK_BYTES = 16 << 20
BAD_ROW_COLUMNS = {
    "table_name": "TEXT", "file": "TEXT", "generation": "BIGINT", "row": "BIGINT", "reason": "TEXT", "raw": "TEXT",
}  # fmt: skip


class LoadColumns:
    """By key: the `new` ones, the `changes` to others, and all that are `written`. Raises CannotWiden."""

    def __init__(self, load: TableLoad) -> None:
        self._load = load
        new = load.new_columns()
        self.new = {key: column for key, column in new.items() if key not in load.existing}
        self._widened = load.evolution.widened()
        self.changes = self._widened | {
            key: Change(old, typed)
            for key, old in load.existing.items()
            if key in new and (typed := replace(old, type=new[key].type, inferred=new[key].inferred)) != old
        }
        columns = load.existing | self.new | {key: change.new for key, change in self.changes.items()}
        seen = {key for part in load.parts for key in part.fields}
        self.written = {key: column for key, column in columns.items() if key in seen}
        self._relisted: dict[str, list[tuple[str, set[Place]]]] = {}
        """By key, each file that makes lists of more places in it."""

    def add_lists(self) -> list[Change]:
        """Give the columns the places at which the load's XML elements repeat. Returns those that existed and gain."""
        for key, column in self.written.items():
            if column.inferred not in ("objects", "lists"):
                continue
            for part in self._load.parts:
                if gained := part.lists.get(key, set()) - self.written[key].lists:
                    self.written[key] = replace(column, lists=self.written[key].lists | gained)
                    self._relisted.setdefault(key, []).append((part.location, gained))
        self.new = {key: self.written[key] for key in self.new}
        self._relisted = {key: gains for key, gains in self._relisted.items() if key not in self.new}
        before = self._load.existing | {key: change.new for key, change in self.changes.items()}
        return [Change(before[key], self.written[key]) for key in self._relisted]

    def note_widenings(self) -> None:
        """Once the load is committed."""
        for key, change in self._widened.items():
            self._load.staged.note(next(part.location for part in self._load.parts if key in part.widens), str(change))
        for key, gains in self._relisted.items():
            for location, places in gains:
                for name in sorted(".".join([self.written[key].name, *place]) for place in places):
                    self._load.staged.note(location, f"Widened {shown(name)} to a list in every row that has it.")

    def chunks(self, batches: Iterator[Batch], keys: list[str]) -> Iterator[pa.Table]:
        """Few and large, since a statement costs more than a small file's rows."""
        held: list[pa.Table] = []
        size = 0
        for batch in chain(batches, [None]):
            if batch is not None:
                assert isinstance(batch, TableBatch)
                held.append(batch.table)
                size += batch.nbytes + 8 * len(batch) * max(
                    len(keys) - sum(not is_sparse(each) for each in batch.table.schema), 0
                )
            if held and (batch is None or size >= CHUNK_BYTES):
                alike = groupby(held, lambda table: [(each, each.metadata) for each in table.schema])
                parts = [self._for_the_wire(pa.concat_tables(tables), keys) for _, tables in alike]
                yield from _joined(parts)
                held, size = [], 0

    def _for_the_wire(self, table: pa.Table, keys: list[str]) -> pa.Table:
        present, arrays = set(table.column_names), []
        for key in keys:
            column, is_sent = self.written[key], key in present and table.field(key).metadata == SENT
            if key not in present:
                arrays.append(nulls(len(table), column.type.wire))
            elif is_sent and key not in self.changes and not column.lists:
                arrays.append(table[key])
            else:
                given = table[key].chunks if is_sparse(table[key]) else [whole(table[key])]
                arrays.append(
                    pa.chunked_array([with_runs(each, self._sent(key, runs_of(each), is_sent)) for each in given])
                )
        return pa.Table.from_arrays(arrays, keys)

    def _sent(self, key: str, values: pa.Array, is_sent: bool) -> pa.Array:
        column = self.written[key]
        if not is_sent:
            values = self._fitted(values, column)
        elif change := self.changes.get(key):
            kind = arrow_type(change.old) or JSON
            values = as_json(values) if kind == JSON else convert(values, kind)
            if kind == STRING:  # It fitted as one text, so it must not be taken to spell a list.
                values = as_json(json_values(values))
            values = self._fitted(values, column)
        return with_lists(values, column.lists) if column.lists else values

    def _fitted(self, values: pa.Array, column: Column) -> pa.Array:
        sent, misfits = fit(for_column(values, column), column.type, self._load.dialect.round_trip)
        if misfits:
            raise Refused(f"the column {shown(column.name)} cannot hold all its values as {column.type.sql}")
        return sent


def _joined(tables: list[pa.Table]) -> Iterator[pa.Table]:
    """As one, unless they have sparse columns, which are filled in for a few rows at a time."""
    for has_sparse, alike in groupby(tables, lambda table: any(map(is_sparse, table.schema))):
        if not has_sparse:
            yield pa.concat_tables(alike).combine_chunks()
            continue
        for table in alike:
            for rows in table.to_batches(max(CHUNK_BYTES // 8 // table.num_columns, 1)):
                yield pa.Table.from_arrays(list(map(dense, rows.columns)), table.column_names)


def bad_row_columns(dialect: Dialect) -> list[Column]:
    return [Column(name, dialect.new_type(kind)) for name, kind in BAD_ROW_COLUMNS.items()]


def bad_row_tables(load: TableLoad, table_name: str) -> Iterator[pa.Table]:
    schema = pa.schema({column.name: column.type.wire for column in bad_row_columns(load.dialect)})
    for batch in load.bad_rows:
        assert isinstance(batch, JsonBatch)
        rows = [{**msgspec.json.decode(line), "table_name": table_name} for line in batch.lines]
        for row in () if load.text.holds_nul else rows:
            row.update({name: row[name].replace("\0", "\\u0000") for name in ("reason", "raw")})
        yield pa.Table.from_pylist(rows, schema)
