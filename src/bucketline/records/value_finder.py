"""Finds the one value at a path in each record, without decoding the others and, for JSON, without Arrow."""

from collections.abc import Collection, Mapping

import msgspec
from msgspec import Raw

from bucketline.records.batch import TableBatch
from bucketline.records.paths import Steps, fold, parse_path

MISSING = b""

_object = msgspec.json.Decoder(dict[str, Raw]).decode
_array = msgspec.json.Decoder(list[Raw]).decode


def members(record: bytes | Raw) -> Mapping[str, Raw]:
    """The fields of an object. Any other value has none."""
    try:
        return _object(record)
    except msgspec.DecodeError:
        return {}


def descend(value: Raw | None, steps: Steps) -> Raw | None:
    for step in steps:
        if value is None:
            break
        try:
            value = _array(value)[step] if isinstance(step, int) else members(value).get(str(step))
        except (msgspec.DecodeError, IndexError):
            return None
    return value


class ValueFinder:
    """Finds a field's JSON text by its exact name, by its path, or but for letter case and spaces."""

    def __init__(self, field: str, *, loosely: bool = True) -> None:
        self.field = field
        first, *rest = parse_path(field) or [field]
        self._first, self._rest = str(first), tuple(rest)
        self._folded = fold(self._first) if loosely else None

    def _top_name(self, names: Collection[str]) -> str | None:
        if self._first in names:
            return self._first
        return next((name for name in names if fold(name) == self._folded), None) if self._folded else None

    def in_record(self, fields: Mapping[str, Raw]) -> bytes:
        """Empty if the record lacks the field."""
        value = fields.get(self.field)
        if value is None and (name := self._top_name(fields)) is not None:
            value = descend(fields[name], self._rest)
        return MISSING if value is None else bytes(value)

    def in_table(self, batch: TableBatch) -> list[bytes] | None:
        from bucketline.records.arrow.json_form import json_text  # JSON records never need Arrow.

        names = batch.table.column_names
        name, rest = (self.field, ()) if self.field in names else (self._top_name(names), self._rest)
        if name is None:
            return None
        values: list[bytes] = json_text(batch.table[name]).cast("binary").to_pylist()
        return [bytes(descend(Raw(value), rest) or MISSING) for value in values] if rest else values
