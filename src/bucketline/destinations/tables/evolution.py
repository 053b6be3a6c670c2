"""The columns that a load adds to a table, and those that it widens."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from bucketline.destinations.tables.casting import fit
from bucketline.destinations.tables.columns import Column, ColumnType, Holding, standard_type
from bucketline.destinations.tables.dialect import Dialect
from bucketline.destinations.tables.widening import CannotWiden, Widening
from bucketline.records.arrow import json_columns, nested
from bucketline.records.arrow.column_types import (
    STRING,
    as_json,
    decimal_type,
    is_json,
    is_list,
    is_text,
    json_values,
    storable,
)
from bucketline.records.arrow.numbers import is_number
from bucketline.records.quoting import shown
from bucketline.records.schema import ColumnInference

_ARROW_TYPES = {
    "text": STRING,
    "integer": pa.int64(),
    "float": pa.float64(),
    "affinity": pa.decimal128(38, 9),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}


@dataclass(frozen=True)
class Change:
    old: Column
    new: Column

    def __str__(self) -> str:
        old, new = (f"{each.type.sql}{' lists' if each.inferred == 'lists' else ''}" for each in (self.old, self.new))
        return f"Widened the column {shown(self.old.name)} from {old} to {new}."


class Evolution:
    """What values have shown that the table's columns must become, by key. One for each file; merge those of a load."""

    def __init__(self, dialect: Dialect, existing: Mapping[str, Column], single: Container[str]) -> None:
        """The columns in `single` identify or order rows, and so never hold lists."""
        self._dialect = dialect
        self._existing = existing
        self._single = single
        self._needs: dict[str, Widening] = {}
        self._listed: set[str] = set()
        self._kinds: dict[str, set[str]] = defaultdict(set)
        self._item_kinds: dict[str, set[str]] = defaultdict(set)
        self._traits: set[tuple[str, str]] = set()
        """What the values of each new column have shown, beyond what schema inference notes."""

    def is_new(self, key: str) -> bool:
        """A column that has held nothing is as good as new."""
        return key not in self._existing or self._existing[key].awaits_type

    def check(self, key: str, values: pa.Array) -> tuple[pa.Array | None, list[int]]:
        """As `fit`, for an existing column. Gives no values if they must wait for the column to widen."""
        column, dialect = self._existing[key], self._dialect
        if column.inferred == "objects" and _has_lists_of_objects(values):
            self._listed.add(key)
        sent, misfits = fit(for_column(values, column), column.type, dialect.round_trip)
        kept = arrow_type(column)
        if kept is None or not (misfits or column.type.kind == "affinity" or _is_nested(values)):
            return sent, misfits
        need = Widening(kept, is_item=key in self._single)
        hopeless = need.check(nested.normal(values))
        if not need.is_needed():
            return (None if column.type.kind == "affinity" else sent), sorted({*misfits, *hopeless})
        if is_number(kept) and dialect.any_number and not _is_nested(values):
            hopeless = sorted({*hopeless, *fit(values, dialect.any_number, dialect.round_trip)[1]})
        self._add(key, need)
        return None, hopeless

    def observe_new(self, key: str, values: pa.Array) -> None:
        dialect, kind = self._dialect, storable(values.type)
        if kind == STRING or is_json(kind):
            self._traits.add((key, "text" if is_text(values.type) else "json"))
            if is_text(values.type) or pc.not_equal(json_values(values), '""').true_count:
                self._traits.add((key, "filled"))
            if is_json(kind):
                self._observe_json(key, values)
        elif not pa.types.is_nested(kind):
            natural = dialect.new_type(standard_type(kind))
            if fit(values, natural, dialect.round_trip)[1]:
                self._traits.add((key, "beyond its type"))

    def _observe_json(self, key: str, values: pa.Array) -> None:
        texts, widest = json_values(values), self._dialect.any_number
        kinds = json_columns.kinds(texts)
        if widest and kinds == {"number"} and fit(values, widest, self._dialect.round_trip)[1]:
            self._traits.add((key, "too long for any number"))
        self._kinds[key] |= kinds
        if "list" in kinds:
            first_items = pc.struct_field(pc.extract_regex(texts, r"^\[\s*(?P<opening>[^\]\s])"), 0)
            self._item_kinds[key] |= json_columns.kinds(first_items)

    def merge(self, other: "Evolution") -> None:
        self._traits |= other._traits
        self._listed |= other._listed
        for key in other._kinds:
            self._kinds[key] |= other._kinds[key]
            self._item_kinds[key] |= other._item_kinds[key]
        for key, need in other._needs.items():
            self._add(key, need)

    def new_column(self, key: str, name: str, seen: ColumnInference) -> Column:
        kind = seen.choose()
        standard, old = standard_type(kind), self._existing.get(key)
        # An XML element reads as empty text in a file that never gives it children.
        if old and old.inferred == "blanks" and standard != "JSON":
            is_blank = pa.types.is_null(kind) or (kind == STRING and (key, "filled") not in self._traits)
            return old if is_blank else replace(old, inferred="values")
        # Text is not JSON, and PostgreSQL cannot compare JSON as a key must be.
        not_json = standard == "JSON" and (key in self._single or (key, "text") in self._traits)
        if not_json or (key, "beyond its type") in self._traits:
            return Column(name, self._dialect.new_type("TEXT"))
        chosen = self._dialect.new_type(standard)
        if seen.json and is_number(kind) and (key, "too long for any number") not in self._traits:
            chosen = self._number_type(kind)
        return Column(name, chosen, inferred=None if seen.declared else self._holding(key, kind, chosen))

    def widened(self) -> dict[str, Change]:
        """Raises CannotWiden."""
        columns = {key: self._wider(self._existing[key], need) for key, need in self._needs.items()}
        columns |= {key: replace(self._existing[key], inferred="lists") for key in self._listed}
        return {key: Change(self._existing[key], new) for key, new in columns.items() if new != self._existing[key]}

    def _holding(self, key: str, kind: pa.DataType, chosen: ColumnType) -> Holding | None:
        """None for JSON of mixed kinds, and text that stands in for another type, which hold anything already."""
        kinds = self._kinds[key]
        if pa.types.is_null(kind):
            return "nulls"
        if kinds == {"string"} and (key, "filled") not in self._traits:
            return "blanks"
        if is_list(kind) or ("list" in kinds and kinds - {"list"} in (set(), self._item_kinds[key])):
            return "lists"
        if pa.types.is_struct(kind) or kinds == {"object"}:
            return "objects"
        return None if chosen.kind == "json" or (chosen.kind == "text" and kind != STRING) else "values"

    def _add(self, key: str, need: Widening) -> None:
        if self._needs.setdefault(key, need) is not need:
            self._needs[key].merge(need)

    def _wider(self, column: Column, need: Widening) -> Column:
        if need.becomes_list:
            return replace(column, type=self._dialect.new_type("JSON"), inferred="lists")
        if is_number(need.kept) and self._dialect.any_number:
            return replace(column, type=self._dialect.any_number)
        try:
            return replace(column, type=self._dialect.new_type(standard_type(need.needed_type())))
        except CannotWiden as cause:
            raise CannotWiden(f"the column {shown(column.name)} cannot widen, since {cause}") from None

    def _number_type(self, kind: pa.DataType) -> ColumnType:
        special = self._dialect.any_number if pa.types.is_decimal(kind) else None
        return special or self._dialect.new_type(standard_type(kind))


def arrow_type(column: Column) -> pa.DataType | None:
    """That of the values in a column of single values that may widen."""
    kind = column.type
    if column.inferred != "values":
        return None
    if kind.kind == "decimal" and kind.size is not None and kind.scale is not None:
        return decimal_type(kind.size + kind.scale, kind.scale)
    if kind.kind == "timestamp":
        return pa.timestamp("us", "UTC" if kind.zoned or kind.sql.upper().endswith("WITH TIME ZONE") else None)
    return _ARROW_TYPES.get(kind.kind)


def for_column(values: pa.Array, column: Column) -> pa.Array:
    """In a column of lists, one value is a list of one. A cell that starts with [ is taken to spell a list."""
    if column.inferred == "objects":
        return nested.without_empty_elements(values)
    if column.inferred != "lists":
        return values
    values = nested.without_blanks(values)
    texts = json_values(values)
    if is_text(values.type):
        return pc.if_else(pc.starts_with(values, "["), values, nested.listed(texts))
    return as_json(nested.listed(texts))


def _is_nested(values: pa.Array) -> bool:
    if is_json(values.type):
        return bool(json_columns.kinds(json_values(values)) & {"list", "object"})
    return bool(pa.types.is_nested(values.type))


def _has_lists_of_objects(values: pa.Array) -> bool:
    if is_json(values.type):
        return bool(pc.match_substring_regex(values.storage, r"^\s*\[\s*\{").true_count)
    return is_list(values.type) and pa.types.is_struct(values.type.value_type)
