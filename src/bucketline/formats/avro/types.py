"""Avro schemas as Arrow types.

fastavro decodes only the stored form of each value. Its own logical types would pass through Python's
datetime, which drops nanoseconds and stops at the year 9999, and its unions do not say which branch they took.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bucketline.formats import limits
from bucketline.formats.options import ParsingOptions
from bucketline.records.arrow.column_types import as_json, decimal_type
from bucketline.records.arrow.json_form import json_text

Build = Callable[[list[Any]], pa.Array]

_PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
_TIMES = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    **{("long", f"timestamp-{name}"): pa.timestamp(unit, "UTC") for name, unit in _UNITS.items()},
    **{("long", f"local-timestamp-{name}"): pa.timestamp(unit) for name, unit in _UNITS.items()},
}
_DURATION = pa.struct([(name, pa.uint32()) for name in ("months", "days", "milliseconds")])


@dataclass
class AvroType:
    stored: Any  # The schema for fastavro.
    build: Build  # Turns what fastavro decoded, and None, into an array.
    weightless: bool = False  # Stored in no bytes, as a null is.


class Translator:
    """Translates one file's schema."""

    def __init__(self, options: ParsingOptions) -> None:
        self._options = options
        self.recursive = False
        self.weightless_items = False
        self._named: dict[str, AvroType] = {}
        self._open: list[str] = []
        self._made = 0
        self._depth = 0

    def translate(self, schema: Any, namespace: str = "", level: int = 0) -> AvroType:
        limits.check_depth(level, self._options, "The schema")
        if isinstance(schema, list):
            return self._union([self.translate(branch, namespace, level) for branch in schema])
        if isinstance(schema, str):
            schema = {"type": schema}
        match kind := schema["type"]:
            case list() | dict():
                return self.translate(kind, namespace, level)
            case "array":
                items = self.translate(schema["items"], namespace, level + 1)
                self.weightless_items |= items.weightless
                return AvroType({"type": "array", "items": items.stored}, _lists(items.build))
            case "map":
                values = self.translate(schema["values"], namespace, level + 1)
                return AvroType({"type": "map", "values": values.stored}, _maps(values.build))
            case "record" | "error" | "enum" | "fixed":
                return self._define(schema, namespace, level)
        if kind in _PRIMITIVES:
            return AvroType(kind, _scalars(schema, _PRIMITIVES[kind]), weightless=kind == "null")
        return self._refer(f"{namespace}.{kind}" if f"{namespace}.{kind}" in self._named else kind)

    def _new_name(self) -> str:
        self._made += 1
        return f"type{self._made}"

    def _define(self, schema: dict[str, Any], namespace: str, level: int) -> AvroType:
        name = schema["name"]
        if "." not in name:
            name = f"{schema.get('namespace', namespace) or ''}.{name}".lstrip(".")
        stored = {"type": schema["type"], "name": self._new_name()}
        named = self._named[name] = AvroType(stored["name"], pa.array)
        if schema["type"] == "fixed":
            stored["size"] = schema["size"]
            named.build = _scalars(schema, pa.binary(schema["size"]))
        elif schema["type"] == "enum":
            symbols = pa.array(schema["symbols"], pa.string())
            named.stored = "int"
            named.build = lambda values: symbols.take(pa.array(values, pa.int32()))
            return named
        else:
            self._open.append(name)
            inner = name.rpartition(".")[0]
            fields = {each["name"]: self.translate(each["type"], inner, level + 1) for each in schema["fields"]}
            if len(fields) < len(schema["fields"]):
                raise ValueError(f"the record {name} repeats a field name")
            self._open.pop()
            stored["fields"] = [{"name": key, "type": field.stored} for key, field in fields.items()]
            named.build = _records({key: field.build for key, field in fields.items()})
            named.weightless = all(field.weightless for field in fields.values())
        return AvroType(stored, named.build, named.weightless)

    def _refer(self, name: str) -> AvroType:
        named = self._named[name]
        if name not in self._open:
            return named
        self.recursive = True

        # An Arrow type cannot contain itself, so from here down the value is JSON text.
        def build(values: list[Any]) -> pa.Array:
            if all(value is None for value in values):
                return pa.nulls(len(values), pa.json_())
            self._depth += 1
            limits.check_depth(self._depth + 1, self._options, f"A record of the type {name}")
            column = named.build(values)
            self._depth -= 1
            return _first_as_json([column])

        return AvroType(named.stored, build)

    def _union(self, branches: list[AvroType]) -> AvroType:
        filled = {str(index): branch for index, branch in enumerate(branches) if branch.stored != "null"}
        stored = [branch.stored for branch in branches]
        if len(filled) <= 1:
            return AvroType(stored, [*filled.values(), *branches][0].build)
        # A record of one field is stored just as that field is, and its key tells the branch.
        for key, branch in filled.items():
            fields = [{"name": key, "type": branch.stored}]
            stored[int(key)] = {"type": "record", "name": self._new_name(), "fields": fields}

        def build(values: list[Any]) -> pa.Array:
            taken = (each.build([value and value.get(key) for value in values]) for key, each in filled.items())
            return _first_as_json([*taken])

        return AvroType(stored, build)


def _first_as_json(alternatives: list[pa.Array]) -> pa.Array:
    texts = [pc.if_else(column.is_valid(), json_text(column), None) for column in alternatives]
    return as_json(pc.coalesce(*texts))


def _null_mask(values: list[Any]) -> pa.Array | None:
    return pa.array([value is None for value in values], pa.bool_()) if None in values else None


def _offsets(filled: list[Any]) -> pa.Array:
    return pa.array([*accumulate(map(len, filled), initial=0)], pa.int32())


def _records(fields: dict[str, Build]) -> Build:
    absent = dict.fromkeys(fields)

    def build(values: list[Any]) -> pa.Array:
        if not fields:
            return _first_as_json([pa.array(values, pa.struct([]))])  # Parquet has no struct without fields.
        mask = _null_mask(values)
        filled = values if mask is None else [value or absent for value in values]
        children = [field([*map(itemgetter(name), filled)]) for name, field in fields.items()]
        return pa.StructArray.from_arrays(children, [*fields], mask=mask)

    return build


def _lists(items: Build) -> Build:
    def build(values: list[Any]) -> pa.Array:
        filled = [value or () for value in values]
        return pa.ListArray.from_arrays(_offsets(filled), items([*chain(*filled)]), mask=_null_mask(values))

    return build


def _maps(items: Build) -> Build:
    def build(values: list[Any]) -> pa.Array:
        filled = [value or {} for value in values]
        keys = pa.array([*chain(*filled)], pa.string())
        entries = items([*chain(*map(dict.values, filled))])
        return pa.MapArray.from_arrays(_offsets(filled), keys, entries, mask=_null_mask(values))

    return build


def _scalars(schema: dict[str, Any], stored: pa.DataType) -> Build:
    """As the specification asks, a logical type that is unknown or invalid is ignored."""
    logical = (schema["type"], str(schema.get("logicalType")))
    match logical:
        case ("bytes" | "fixed", "decimal"):
            precision, scale = schema.get("precision"), schema.get("scale", 0)
            if isinstance(precision, int) and isinstance(scale, int) and 0 <= scale <= precision > 0:
                return lambda values: _decimals(values, precision, scale)
        case ("fixed", "uuid") if schema["size"] == 16:
            return lambda values: pa.ExtensionArray.from_storage(pa.uuid(), pa.array(values, stored))
        case ("fixed", "duration") if schema["size"] == 12:
            return lambda values: pa.array([each and struct.unpack("<3I", each) for each in values], _DURATION)
    kind = _TIMES.get(logical, stored)
    return lambda values: pa.array(values, stored).view(kind)


def _decimals(values: list[bytes | None], precision: int, scale: int) -> pa.Array:
    numbers = [None if value is None else Decimal(f"{int.from_bytes(value, signed=True)}E-{scale}") for value in values]
    if precision <= 76:
        return pa.array(numbers, decimal_type(precision, scale))
    # Wider than Arrow's decimals; BigQuery's BIGNUMERIC is one.
    texts = [None if number is None else f"{number:f}" for number in numbers]
    return as_json(pa.array(texts, pa.string()))
