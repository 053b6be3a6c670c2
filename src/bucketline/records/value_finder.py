"""Finds the one value at a path in each record, without decoding the others and, for JSON, without Arrow."""

from collections.abc import Collection, Mapping

import msgspec
from msgspec import Raw

from bucketline.records.batch import TableBatch
from bucketline.records.paths import Steps, match_name, parse_path

MISSING = b""

_object = msgspec.json.Decoder(dict[str, Raw]).decode
_array = msgspec.json.Decoder(list[Raw]).decode


def members(record: bytes | Raw) -> Mapping[str, Raw]:
    """The fields of an object. Any other value has none."""
    try:
        return _object(record)
    except msgspec.DecodeError:
        return {}


def _descend(value: Raw, steps: Steps) -> bytes:
    for step in steps:
        if isinstance(step, int):
            try:
                value = _array(value)[step]
            except (msgspec.DecodeError, IndexError):
                return MISSING
        elif step in (fields := members(value)):
            value = fields[str(step)]
        elif (name := match_name(str(step), fields)) is not None:
            value = fields[name]
        else:
            return MISSING
    return bytes(value)


class ValueFinder:
    """Finds a field's JSON text. A name that is ambiguous raises BadData."""

    def __init__(self, field: str, *, exactly: bool = False) -> None:
        """With `exactly`, only a top-level field of that very name counts."""
        self.field = field
        first, *rest = parse_path(field) or [field]
        self._first, self._rest = str(first), tuple(rest)
        # A header such as `address.city` is one name, and needs no quotes.
        self._readings: dict[str, Steps] = {} if exactly else {field: (), self._first: self._rest}

    def _start(self, names: Collection[str]) -> tuple[str | None, Steps]:
        """The top-level name, and the steps that lead on from it."""
        for wanted, rest in self._readings.items():
            if (name := match_name(wanted, names)) is not None:
                return name, rest
        return None, ()

    def in_record(self, fields: Mapping[str, Raw]) -> bytes:
        """`MISSING` if the record lacks the field."""
        if (value := fields.get(self.field)) is not None:
            return bytes(value)
        if self._rest and self._first in fields and (found := _descend(fields[self._first], self._rest)):
            return found
        name, rest = self._start(fields)
        return MISSING if name is None else _descend(fields[name], rest)

    def in_table(self, batch: TableBatch) -> list[bytes] | None:
        """None if the table lacks the column."""
        from bucketline.records.arrow.json_form import json_text  # JSON records never need Arrow.

        names = batch.table.column_names
        name, rest = (self.field, ()) if self.field in names else self._start(names)
        if name is None:
            return None
        values: list[bytes] = json_text(batch.table[name]).cast("binary").to_pylist()
        return [_descend(Raw(value), rest) for value in values] if rest else values
