"""A load for BigQuery: the checks of any table, with BigQuery's types and names, and the layout of a new table."""

from collections.abc import Container, Iterable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from google.cloud.bigquery import Table

from bucketline.destinations.base import LoadRefused
from bucketline.destinations.bigquery import schema, values
from bucketline.destinations.bigquery.naming import LONGEST_NAME, LegalNames
from bucketline.destinations.bigquery.options import BigQueryOptions
from bucketline.destinations.load import LoadPlan
from bucketline.destinations.tables.casting import fit
from bucketline.destinations.tables.columns import Column, ColumnType
from bucketline.destinations.tables.evolution import Evolution
from bucketline.destinations.tables.load import TableLoad
from bucketline.destinations.tables.naming import ColumnNames
from bucketline.records.arrow.column_types import is_json
from bucketline.records.arrow.nested import as_text
from bucketline.records.paths import parse_path
from bucketline.records.quoting import shown
from bucketline.records.schema import ColumnInference

TIMES = (schema.DATE, schema.TIMESTAMP, schema.DATETIME)


class BigQueryDialect:
    any_number = None

    def __init__(self, table: Table | None) -> None:
        self._fields = {schema.type_of(field): field for field in (table.schema if table else ())}

    def column_names(self, existing: Iterable[str]) -> ColumnNames:
        return LegalNames(existing, LONGEST_NAME)

    def new_type(self, standard: str) -> ColumnType:
        return schema.new_type(standard)

    def round_trip(self, kind: ColumnType, texts: list[str]) -> list[str | None]:
        """Worked out here, since asking would be billed. BigQuery respells geographies, intervals and ranges."""
        return values.unchanged(texts, self._fields[kind]) if kind.kind == "nested" else [None] * len(texts)


def partition_field(options: BigQueryOptions) -> str | None:
    """None also stands for the time of the load."""
    level = options.partition()
    return ".".join(map(str, parse_path(level.field))) if level and level.field else None


class BigQueryLoad(TableLoad):
    options: BigQueryOptions

    def __init__(self, plan: LoadPlan, options: BigQueryOptions, table: Table | None, loaded: Container[str]) -> None:
        self.table = table
        super().__init__(plan, options, BigQueryDialect(table), schema.columns_of(table), loaded)
        self.marks_rows |= table is None

    def new_evolution(self) -> Evolution:
        return _Evolution(self)

    def origins(self) -> dict[str, str]:
        """By key, the field that each column is for. Raises LoadRefused if another's name has been mapped to it."""
        owners = {field.name: schema.origin_of(field) for field in (self.table.schema if self.table else ())}
        chosen, clashes = {spec.name for spec in self.options.fields}, {}
        for part in self.parts:
            for key, name in part.fields.items():
                owner = owners.setdefault(key, name)
                if (
                    owner
                    and name not in chosen
                    and name[: schema.ORIGIN_LENGTH].lower() != owner[: schema.ORIGIN_LENGTH].lower()
                ):
                    clashes[part.location] = (
                        f"The fields {shown(owner)} and {shown(name)} would share a column. Rename this one with "
                        f"--field, to {shown(self.names.new_name(name))} if they are meant to."
                    )
        if clashes:
            raise LoadRefused("some fields would share a column", clashes)
        return {key: owner for key, owner in owners.items() if owner}


class _Evolution(Evolution):
    """The columns that lay a new table out never widen, and text to partition by is read as the times it spells."""

    def __init__(self, load: BigQueryLoad) -> None:
        options, key = load.options, load.names.key
        partition, level = partition_field(options), options.partition()
        self._partition = key(partition) if partition else None
        self._layout = {*map(key, options.cluster_by), *filter(None, [self._partition])}
        super().__init__(load.dialect, load.existing, {*load.keys, *filter(None, [load.order]), *self._layout})
        self._infers_types = options.infer_types
        self._times = {*TIMES} - {schema.DATE} if level and level.unit == "hour" else {*TIMES}
        self._beyond_numeric: set[str] = set()

    def observe_new(self, key: str, values: pa.Array) -> None:
        super().observe_new(key, values)
        if key == self._partition:
            self._times = {kind for kind in self._times if not fit(values, kind, self._dialect.round_trip)[1]}
        may_be_decimal = self._infers_types or is_json(values.type) or pa.types.is_decimal(values.type)
        if may_be_decimal and pc.match_substring_regex(as_text(values), "[0-9]{30}|[0-9][eE]").true_count:
            self._beyond_numeric.add(key)

    def merge(self, other: Evolution) -> None:
        assert isinstance(other, _Evolution)
        super().merge(other)
        self._times &= other._times
        self._beyond_numeric |= other._beyond_numeric

    def new_column(self, key: str, name: str, seen: ColumnInference) -> Column:
        column = super().new_column(key, name, seen)
        # An inferred decimal has 38 digits whatever its values, and BIGNUMERIC costs twice what NUMERIC does.
        is_inferred_decimal = column.type == schema.BIGNUMERIC and column.inferred
        if is_inferred_decimal and seen.choose().scale <= 9 and key not in self._beyond_numeric:
            column = replace(column, type=schema.NUMERIC)
        if key == self._partition and column.type == schema.STRING and not column.awaits_type:
            column = replace(column, type=next((kind for kind in TIMES if kind in self._times), column.type))
        return replace(column, inferred=None) if key in self._layout else column
