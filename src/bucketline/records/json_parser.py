"""Parses JSON records straight into columns, where their types are known and nothing is in doubt.

Arrow's parser refuses bad syntax, a new or repeated key, a value of another kind, and a fraction or an overflow in an
integer. It lets pass bytes that are not UTF-8, records that span or share a line, a float that rounds and a string in
a decimal, and it does not tell how a number was spelled. Those are looked for here.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from bucketline.records.arrow import json_columns
from bucketline.records.arrow.column_types import BLANK, STRING
from bucketline.records.arrow.numbers import FLOAT_DIGITS, Numbers, short_floats, whole_digits
from bucketline.records.arrow.text_columns import holds_text, one_value
from bucketline.records.json_fractions import FractionTexts, Place, is_fraction

_MOST_BYTES = 4 << 20
MOST_CELLS = 2 << 20

# Each starts with a fixed character, which makes the search ten times as fast. A match inside a string costs only time.
_END = r"[\s,\]}]"
_NEGATIVE = f"-[0-9]+{_END}"
_NEGATIVE_EXPONENTS = (f"e{_NEGATIVE}", f"E{_NEGATIVE}")
_SHARED_LINE = r"\}[ \t]*[^\s,\]}]"


@dataclass(frozen=True)
class Parsed:
    parser: "JsonParser"
    table: pa.Table
    numbers: dict[Place, Numbers]


class JsonParser:
    """Safe from several threads. Raises ValueError for types that it cannot vouch for."""

    def __init__(self, types: dict[str, pa.DataType]) -> None:
        """Arrow's null type stands where only nulls are expected, and BLANK where only empty text is."""
        self.types = types
        record = pa.struct(types)
        self.places = dict(_places(record, ()))
        self.depth = max(map(len, self.places))
        self._schema = pa.schema(_as_parsed(record))
        self._fractions = {place: kind for place, kind in self.places.items() if is_fraction(kind)}
        self._texts = FractionTexts(record)
        self._accepted = {place: Numbers() for place in self._fractions}

    def parse(self, text: bytes, count: int) -> Parsed | None:
        """`count` lines of one object each. None if any is something else, or needs other types."""
        if len(text) > _MOST_BYTES or not text.startswith(b"{") or _is_sparse(text, len(self.places)):
            return None
        try:
            one_value(text).view(STRING).validate(full=True)
            table = read_table(text, self._schema, "error")
            # With as many records as lines, one can span lines only if two others share one.
            if len(table) != count or (_finds(text, _SHARED_LINE) and not _are_whole(text, count)):
                return None
            numbers = self._short_floats(text, table) or self._spelled_fractions(text)
        except ValueError:
            return None
        for place, kind in self.places.items():
            if kind == pa.int64():
                numbers.setdefault(place, Numbers()).observe_integers(_values_at(table, place))
            elif kind == BLANK and holds_text(_values_at(table, place)):
                return None
        fit = all(found.fit(self.places[place]) for place, found in numbers.items())
        return Parsed(self, table, numbers) if fit else None

    def note_spellings(self, parsed: Parsed) -> None:
        """Its records have been accepted. Once a column of floats has had two spellings, more decide nothing."""
        for place, numbers in self._accepted.items():
            numbers.merge(parsed.numbers[place])

    def _short_floats(self, text: bytes, table: pa.Table) -> dict[Place, Numbers] | None:
        """From their values, which tell all about numbers of up to 15 digits. None if there may be others."""
        if not self._fractions or any(
            kind != pa.float64() or len(self._accepted[place].spelled_places) < 2
            for place, kind in self._fractions.items()
        ):
            return None
        floats = {place: _values_at(table, place) for place in self._fractions}
        digits = {place: whole_digits(values) for place, values in floats.items()}
        room = FLOAT_DIGITS - max(digits.values())
        if room < 0 or _may_have_more_places(text, room):
            return None
        return {place: short_floats(floats[place], digits[place], self._accepted[place].places) for place in floats}

    def _spelled_fractions(self, text: bytes) -> dict[Place, Numbers]:
        numbers = {place: Numbers() for place in self._fractions}
        for place, texts in self._texts.at(numbers, text) if numbers else ():
            if self._fractions[place] != pa.float64() and "string" in json_columns.kinds(texts):
                raise ValueError("A string stands for a decimal")
            numbers[place].observe(texts)
        return numbers


def read_table(text: bytes, schema: pa.Schema, other_keys: str) -> pa.Table:
    table = pyarrow.json.read_json(
        pa.BufferReader(text),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(schema, unexpected_field_behavior=other_keys),
    )
    table.validate()  # Arrow can miscount the items in lists of nulls.
    return table


def _is_sparse(text: bytes, width: int) -> bool:
    """Whether Arrow, which gives each object a cell for every member that it could have, would need too many."""
    return len(text) // len("{},") * width > 2 * MOST_CELLS and text.count(b"{") * width > MOST_CELLS


def _finds(text: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(one_value(text), pattern).true_count)


def _may_have_more_places(text: bytes, places: int) -> bool:
    """A number like 12e3 has none. Text is full of the letter e, so that is searched for last."""
    if _finds(text, rf"\.(?:[0-9]{{{places + 1},}}|[0-9]+[eE][-+]?[0-9]+){_END}"):
        return True
    return _finds(text, _NEGATIVE) and any(_finds(text, each) for each in _NEGATIVE_EXPONENTS)


def _are_whole(text: bytes, count: int) -> bool:
    """Within a record, no object follows another without a comma."""
    return text.count(b"}\n{") + text.count(b"}\r\n{") == count - 1


def _places(kind: pa.DataType, place: Place) -> Iterator[tuple[Place, pa.DataType]]:
    if pa.types.is_struct(kind) and kind.num_fields:
        for field in kind:
            yield from _places(field.type, (*place, field.name))
    elif pa.types.is_list(kind):
        yield from _places(kind.value_type, (*place, None))
    elif kind in (STRING, BLANK, pa.int64(), pa.bool_(), pa.null()) or is_fraction(kind):
        yield place, kind
    else:
        raise ValueError(f"Arrow does not parse {kind} exactly")


def _as_parsed(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _as_parsed(field.type) for field in kind})
    if pa.types.is_list(kind):
        return pa.list_(_as_parsed(kind.value_type))
    return STRING if kind == BLANK else kind


def _values_at(table: pa.Table, place: Place) -> pa.ChunkedArray:
    values = table[place[0]]
    for step in place[1:]:
        values = pc.list_flatten(values) if step is None else values.flatten()[values.type.get_field_index(step)]
    return values
