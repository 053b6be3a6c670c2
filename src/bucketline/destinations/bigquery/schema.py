"""A table's fields as columns, and back."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
from google.cloud.bigquery import SchemaField, Table

from bucketline.destinations.tables.columns import Column, ColumnType
from bucketline.destinations.tables.marks import holding_of, mark, read_mark

STRING = ColumnType("STRING", "text")
JSON_TEXT = ColumnType("STRING", "json")
"""BigQuery's JSON type reorders keys, drops repeated ones and respells numbers, so new columns hold JSON as text."""
INT64 = ColumnType("INT64", "integer", pa.int64())
BOOL = ColumnType("BOOL", "boolean", pa.bool_())
NUMERIC = ColumnType("NUMERIC", "decimal", size=29, scale=9)
BIGNUMERIC = ColumnType("BIGNUMERIC", "decimal", size=38, scale=38)
DATE = ColumnType("DATE", "date")
DATETIME = ColumnType("DATETIME", "timestamp", scale=6, zoned=False)
TIMESTAMP = ColumnType("TIMESTAMP", "timestamp", scale=6, zoned=True)
ORIGIN_LENGTH = 150
"""As much of a field's name as always fits in a description."""

_STANDARD = {
    "TEXT": STRING,
    "UUID": STRING,
    "JSON": JSON_TEXT,
    "BIGINT": INT64,
    "DOUBLE PRECISION": ColumnType("FLOAT64", "float", pa.float64()),
    "BOOLEAN": BOOL,
    "BLOB": ColumnType("BYTES", "binary", pa.binary()),
    "DATE": DATE,
    "TIME": ColumnType("TIME", "time", scale=6),
    "TIMESTAMP": DATETIME,
    "TIMESTAMP WITH TIME ZONE": TIMESTAMP,
}
_TYPES = {kind.sql: kind for kind in (*_STANDARD.values(), NUMERIC, BIGNUMERIC, STRING)}
_ALIASES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
_HOLDS_JSON = "JSON text"
_FROM_FIELD = "From the field "
_LOST_IN_A_SWAP = ("defaultValueExpression", "dataPolicies", "dataPolicyList", "dataGovernanceTagsInfo")


def new_type(standard: str) -> ColumnType:
    """BigQuery's form of one of the types that `standard_type` names."""
    if not (digits := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", standard)):
        return _STANDARD[standard]
    before, after = int(digits[1]) - int(digits[2]), int(digits[2])
    holding = (kind for kind in (NUMERIC, BIGNUMERIC) if before <= (kind.size or 0) and after <= (kind.scale or 0))
    return next(holding, STRING)


def is_struct(field: SchemaField) -> bool:
    return field.field_type in ("RECORD", "STRUCT")


def amended(field: SchemaField, **properties: Any) -> SchemaField:
    return SchemaField.from_api_repr(field.to_api_repr() | properties)


def item_of(field: SchemaField) -> SchemaField:
    return amended(field, mode="NULLABLE")


def uncollated(field: SchemaField) -> SchemaField:
    """Text takes the dataset's default collation, unless it is given the empty one."""
    return amended(field, collation="") if field.field_type == "STRING" else field


def is_collated(field: SchemaField) -> bool:
    return bool(field.to_api_repr().get("collation"))


def without_collation(value: str, field: SchemaField) -> str:
    """Many functions refuse collated text."""
    return f"COLLATE({value}, '')" if is_collated(field) else value


def type_of(field: SchemaField) -> ColumnType:
    name = _ALIASES.get(field.field_type, field.field_type)
    if field.mode == "REPEATED":
        return ColumnType(f"ARRAY<{type_of(item_of(field)).sql}>", "nested")
    if is_struct(field):
        members = ", ".join(f"`{each.name}` {type_of(each).sql}" for each in field.fields)
        return ColumnType(f"STRUCT<{members}>", "nested")
    kind = _TYPES.get(name) or ColumnType(name, "nested" if name == "JSON" else "other")
    if kind.kind == "decimal" and field.precision:
        return replace(kind, size=field.precision - (field.scale or 0), scale=field.scale or 0)
    if field.max_length:
        return replace(kind, size=field.max_length)
    return JSON_TEXT if kind == STRING and _HOLDS_JSON in _notes(field) else kind


def column_of(field: SchemaField) -> Column:
    kind = type_of(field)
    marks = (read_mark(note, kind.sql) for note in _notes(field) if holding_of(note, kind.sql))
    has_default = field.default_value_expression is not None
    return Column(field.name, kind, field.mode != "REQUIRED", has_default, *next(marks, (None, frozenset())))


def columns_of(table: Table | None) -> list[Column]:
    if table is None:
        return []
    fixed, columns = {name.lower() for name in _unswappable(table)}, map(column_of, table.schema)
    return [replace(each, inferred=None, lists=frozenset()) if each.name.lower() in fixed else each for each in columns]


def _unswappable(table: Table) -> Iterator[str]:
    """The columns that BigQuery does not rename, and those whose default or masking would stay with the old column."""
    if (partitioning := table.time_partitioning or table.range_partitioning) and partitioning.field:
        yield partitioning.field
    yield from table.clustering_fields or ()
    constraints = table.to_api_repr().get("tableConstraints") or {}
    yield from constraints.get("primaryKey", {}).get("columns", ())
    for key in constraints.get("foreignKeys", ()):
        yield from (each["referencingColumn"] for each in key["columnReferences"])
    yield from (field.name for field in table.schema if any(map(field.to_api_repr().get, _LOST_IN_A_SWAP)))


def field_for(column: Column, origin: str | None = None) -> SchemaField:
    """Its description keeps what the type does not say. `origin` is the name of the field that it is made for."""
    notes = []
    if origin and origin != column.name:
        notes.append(_FROM_FIELD + json.dumps(origin[:ORIGIN_LENGTH], ensure_ascii=False))
    if column.type == JSON_TEXT:
        notes.append(_HOLDS_JSON)
    if column.inferred:
        notes.append(mark(column.type.sql, column.inferred, column.lists))
    return SchemaField(column.name, column.type.sql, description="\n".join(notes))


def with_mark(field: SchemaField, column: Column) -> SchemaField:
    """With the mark of `column` in place of its own. The rest of its description stays."""
    assert column.inferred
    new = mark(column.type.sql, column.inferred, column.lists)
    notes = (new if holding_of(note, column.type.sql) else note for note in _notes(field))
    return amended(field, description="\n".join(notes))


def origin_of(field: SchemaField) -> str | None:
    """The start of the name of the field that a column was made for, if bucketline is known to have made it."""
    for note in _notes(field):
        if re.fullmatch(rf'{_FROM_FIELD}"([^"\\]|\\["\\bfnrt]|\\u[0-9a-f]{{4}})*"', note):
            return str(json.loads(note.removeprefix(_FROM_FIELD), strict=False))
    return field.name[:ORIGIN_LENGTH] if column_of(field).inferred else None


def _notes(field: SchemaField) -> list[str]:
    return str(field.description or "").split("\n")
