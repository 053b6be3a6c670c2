"""Turns the values found at a path into a field of its declared type, with its default."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from bucketline.records.arrow.column_types import (
    AS_FOUND,
    STRING,
    arrow_type,
    as_json,
    declare,
    is_json,
    is_text,
    json_values,
)
from bucketline.transforms.options import FieldOptions, FieldSpec
from bucketline.transforms.typed_values import cells_of, value_reader


class TypedField:
    """One field of one file."""

    def __init__(self, spec: FieldSpec, options: FieldOptions) -> None:
        self._spec = spec
        self._nulls = options.null_values
        self._default = None if spec.default is None else spec.default_text()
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
