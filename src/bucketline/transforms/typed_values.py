"""Turns the values found at a path into a field of its declared type."""

import json
from collections.abc import Sequence
from datetime import date
from decimal import Decimal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from bucketline.records.arrow import json_columns
from bucketline.records.arrow.column_types import (
    AS_FOUND,
    STRING,
    arrow_type,
    as_json,
    blanked,
    declare,
    is_json,
    is_text,
    json_values,
)
from bucketline.records.type_names import SIZED_DECIMAL
from bucketline.transforms.dates import Dates, Datetimes
from bucketline.transforms.numbers import Decimals, Floats, Integers
from bucketline.transforms.options import FieldOptions, FieldSpec
from bucketline.transforms.value_reader import Cells, ValueReader

_TRUE = ["true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero"]
_FALSE = ["false", "f", "no", "n", "0", "falsch", "faux", "falso"]


class _Strings(ValueReader):
    def read(self, cells: Cells) -> pa.Array:
        return cells.texts


class _Booleans(ValueReader):
    def read(self, cells: Cells) -> pa.Array:
        position = pc.index_in(pc.ascii_lower(cells.texts), pa.array(_TRUE + _FALSE))
        values = pc.less(position, len(_TRUE))
        cells.refuse_lost(values, "is not a boolean, such as true, false, yes, no, 1 or 0.")
        return values


class _JsonTexts(ValueReader):
    def read(self, cells: Cells) -> pa.Array:
        values = pa.array([text and _compact(text) for text in cells.texts.to_pylist()], STRING)
        cells.refuse_lost(values, "is not JSON. Use the type string.")
        return as_json(blanked(values, pc.equal(values, "null")))


def _compact(text: str) -> str | None:
    try:
        return msgspec.json.format(text, indent=-1)
    except (msgspec.DecodeError, RecursionError):
        return None


def value_reader(kind: str, mark: str | None = None, order: str | None = None, zone: str | None = None) -> ValueReader:
    if size := SIZED_DECIMAL.fullmatch(kind):
        return Decimals(mark, (int(size[1]), int(size[2])))
    if numbers := {"integer": Integers, "number": Floats, "decimal": Decimals}.get(kind):
        return numbers(mark)
    if kind in ("date", "datetime"):
        return Dates(order) if kind == "date" else Datetimes(order, zone)
    return {"string": _Strings, "boolean": _Booleans, "json": _JsonTexts}[kind]()


def default_text(spec: FieldSpec) -> str:
    """The default in the one spelling that needs no convention. Raises ValueError if it does not fit."""
    default = spec.default
    if isinstance(default, str | Decimal | date):
        text = default.isoformat() if isinstance(default, date) else str(default)
    else:
        text = json.dumps(default, ensure_ascii=False, separators=(",", ":"))
    if spec.type is None:
        return json.dumps(text, ensure_ascii=False) if isinstance(default, str | date) else text
    mark = spec.decimal_mark if isinstance(default, str) else None
    reader = value_reader(spec.type, mark or ("point" if "," not in text else None), spec.date_order)
    cells = Cells(pa.array([text], STRING), [1])
    value = reader.read(cells)
    if cells.reasons:
        raise ValueError(f"The default of {spec.label()}, {cells.reasons[0]}")
    if reader.problem() or value.null_count:
        raise ValueError(f"The default of {spec.label()} is unclear. Write it like 1234.5 or 2026-03-04")
    texts = json_values(value)
    return str((texts if spec.type == "json" else json_columns.plain_text(texts))[0].as_py())


def cells_of(column: pa.Array, rows: Sequence[int], nulls: Sequence[str] | None) -> Cells:
    """Any column's values as text. Lists and objects are refused.

    Blanks, and the words in `nulls`, become nulls. If it is None, the text stays as it is.
    """
    if is_text(column.type):
        cells = Cells(column.cast(STRING), rows)
    else:
        texts = json_values(column)
        kinds = json_columns.kinds(texts)
        if "object" in kinds:
            texts = _element_text(texts)
            kinds = json_columns.kinds(texts)
        cells = Cells(json_columns.plain_text(texts), rows)
        if "number" in kinds:
            cells.literal = pc.invert(pc.starts_with(texts, '"')).fill_null(False)
        if kinds & {"object", "list"}:
            cells.refuse(
                pc.match_substring_regex(texts, r"^[{\[]"),
                "is a list or an object. Use the type json, or a path that leads to one value.",
            )
    if nulls is not None:
        texts = pc.utf8_trim_whitespace(cells.texts)
        cells.texts = blanked(texts, pc.is_in(texts, pa.array(["", *nulls])) if nulls else pc.equal(texts, ""))
    return cells


def _element_text(texts: pa.Array) -> pa.Array:
    """An XML element that has attributes is an object, but its value is still its text."""
    found = json_columns.objects(texts)
    is_element = [bool(keys) and all(key[:1] == "@" or key == "#text" for key in keys) for keys in found.dicts]
    return pc.if_else(pa.array(is_element), found.member("#text"), texts)


class TypedField:
    """One field of one file."""

    def __init__(self, spec: FieldSpec, options: FieldOptions) -> None:
        self._spec = spec
        self._nulls = options.null_values
        self._default = None if spec.default is None else default_text(spec)
        self.reader = value_reader(
            spec.type or "string",
            spec.decimal_mark or options.decimal_mark,
            spec.date_order or options.date_order,
            options.timezone,
        )

    def read(self, column: pa.Array, rows: Sequence[int]) -> tuple[pa.Field, pa.Array, dict[int, str]]:
        """The field, its values, and the reason against each position whose value does not fit."""
        name, kind = self._spec.name, self._spec.type
        reasons: dict[int, str]
        if kind is None or (kind == "json" and not is_text(column.type)):
            values, reasons = self._as_found(column), {}
            declared = kind or (AS_FOUND if is_json(values.type) else None)
        else:
            (values, reasons), declared = self._typed(column, rows, kind), kind
        if self._spec.required:
            for index in pc.indices_nonzero(_missing(values)).to_pylist():
                reasons.setdefault(index, "a value is required.")
        return declare(name, values.type, declared) if declared else pa.field(name, values.type), values, reasons

    def _typed(self, column: pa.Array, rows: Sequence[int], kind: str) -> tuple[pa.Array, dict[int, str]]:
        ready = kind in ("integer", "number", "boolean", "date") and column.type == arrow_type(kind)
        if ready and not (self._default and column.null_count):
            return column, {}
        cells = cells_of(column, rows, None if kind == "string" else self._nulls)
        if self._default is not None:
            missing = _missing(cells.texts)
            cells.texts = pc.if_else(missing, self._default, cells.texts)
            cells.literal = missing if cells.literal is None else pc.or_(missing, cells.literal)
        return self.reader.read(cells), cells.reasons

    def _as_found(self, column: pa.Array) -> pa.Array:
        if self._default is None:
            return as_json(json_values(column)) if self._spec.type else column
        if is_text(column.type) and isinstance(self._spec.default, str):
            return pc.if_else(_missing(column), self._spec.default, column.cast(STRING))
        return as_json(pc.if_else(_missing(column), self._default, json_values(column)))


def _missing(values: pa.Array) -> pa.Array:
    if is_text(values.type):
        return pc.equal(pc.utf8_trim_whitespace(values.cast(STRING)), "").fill_null(True)
    if is_json(values.type):
        return pc.match_substring_regex(values.storage, r'^(" *"|null)$').fill_null(True)
    return values.is_null()
