"""A load's rows in a staging table, whose columns are named by position, and the query that types them."""

from collections.abc import Iterator, Mapping
from itertools import groupby, islice

import pyarrow as pa
import pyarrow.compute as pc
from google.cloud.bigquery import SchemaField, Table

from bucketline.destinations.base import LoadRefused
from bucketline.destinations.bigquery import schema, values
from bucketline.destinations.bigquery.dataset import quote
from bucketline.destinations.bigquery.load import BigQueryLoad
from bucketline.destinations.bigquery.script import Script
from bucketline.destinations.tables.load import Part
from bucketline.destinations.tables.wire import LoadColumns
from bucketline.records.arrow.column_types import whole
from bucketline.records.partitions.options import UNITS

MOST_PARTITIONS = 4000
"""That one job may write to."""


class StagingTable:
    """Besides its values a row has its `place` in the load, and its `shape`: which of the columns its file has."""

    def __init__(self, load: BigQueryLoad, columns: LoadColumns, table: Table) -> None:
        """`table` is the one that is loaded, and has all the columns by now."""
        self._load = load
        self._columns = columns
        self._table = table
        self._name = ""
        self._parts = [part for part in load.parts if part.batches]
        by_name = {field.name: field for field in table.schema}
        self.fields: Mapping[str, SchemaField] = {key: by_name[each.name] for key, each in columns.written.items()}
        self.aliases = {key: f"c{position}" for position, key in enumerate(self.fields)}
        self.shapes: list[Part] = list({_shape(part): part for part in self._parts}.values())
        """For each shape, by number, a file that has it."""
        self._partitions: set[str] = set()

    def upload(self, script: Script) -> None:
        self._name = script.stage(self._chunks())

    def typed(self) -> str:
        read = (f"{values.read(self.aliases[key], field)} AS {self.aliases[key]}" for key, field in self.fields.items())
        return f"(SELECT place, shape, {', '.join(read)} FROM {self._name})"

    def having(self, key: str) -> tuple[int, ...]:
        """The shapes that have this column."""
        return tuple(number for number, part in enumerate(self.shapes) if key in part.fields)

    def insert(self, target: str) -> str:
        """A column that a file lacks gets its default."""
        selected = [
            f"IF({among(self.having(key))}, {self.aliases[key]}, {default})"
            if (default := field.default_value_expression)
            else self.aliases[key]
            for key, field in self.fields.items()
        ]
        return f"INSERT INTO {target} ({self.names()}) SELECT {', '.join(selected)} FROM {self.typed()}"

    def names(self) -> str:
        return ", ".join(quote(field.name) for field in self.fields.values())

    def _chunks(self) -> Iterator[pa.Table]:
        numbers = {_shape(part): number for number, part in enumerate(self.shapes)}
        batches, place = self._load.rows.drain(), 0
        for shape, parts in groupby(self._parts, _shape):
            for chunk in self._columns.chunks(islice(batches, sum(part.batches for part in parts)), [*self.fields]):
                staged = {self.aliases[key]: self._staged(whole(chunk[key]), each) for key, each in self.fields.items()}
                places, place = pa.arange(place, place + len(chunk)), place + len(chunk)
                yield pa.table({"place": places, "shape": pa.repeat(numbers[shape], len(chunk)), **staged})

    def _staged(self, column: pa.Array, field: SchemaField) -> pa.Array:
        texts, partitioning = values.staged(column, field), self._table.time_partitioning
        if partitioning and partitioning.field == field.name:
            width = min(UNITS[partitioning.type_.lower()][1], 10 if schema.type_of(field) == schema.DATE else 13)
            self._partitions.update(pc.unique(pc.utf8_slice_codeunits(texts, 0, width)).to_pylist())
            if len(self._partitions) > MOST_PARTITIONS:
                raise LoadRefused(
                    f"it has rows for more than {MOST_PARTITIONS:,} partitions, which is BigQuery's limit for one job. "
                    "Split the file, or load it into a new table with a longer unit in --partition-by"
                )
        return texts


def among(shapes: tuple[int, ...]) -> str:
    return f"shape IN ({', '.join(map(str, shapes))})" if shapes else "FALSE"


def _shape(part: Part) -> tuple[frozenset[str], bool, str | None]:
    return frozenset(part.fields), part.restores, part.behind and part.location
