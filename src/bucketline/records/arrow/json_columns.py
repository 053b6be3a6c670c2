"""Takes JSON values apart a column at a time, leaving each value's text as it was.

A column of JSON is a string array: each item is one value's text, or null for a missing value or a JSON null.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from bucketline.records.arrow.column_types import STRING, blanked, sliced
from bucketline.records.arrow.sparse_columns import dense, sparse
from bucketline.records.arrow.text_columns import one_value, text_scalar
from bucketline.records.json_text import pieces
from bucketline.records.quoting import shown
from bucketline.records.repeated_keys import RepeatedKey

# A record that is not an object, such as an item of `[1, 2]`, counts as an object with this one key.
BARE_VALUE = "value"

_FIRST_FEW = 100
_MOST_UNIFORM_KEYS = 500
_MANY_KEYS = 100
_WIDE_OBJECT = 10_000
_RARE_ONE_IN = 100
_LONG_LIST = 1 << 20
_LISTS_AT_ONCE = 1 << 16
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")

_ENCODER = msgspec.json.Encoder()
_OBJECTS = msgspec.json.Decoder(list[dict[str, Raw]])
_ITEMS = msgspec.json.Decoder(list[Raw])
_LISTS = msgspec.json.Decoder(list[list[Raw] | None])
_STRINGS = msgspec.json.Decoder(list[str | None])


def column_of(values: Iterable[bytes | Raw]) -> pa.Array:
    return _split(b"\n".join(values))


def column_of_raw(values: Sequence[Raw | None]) -> pa.Array:
    """Faster, for values that msgspec gave."""
    return _split(_ENCODER.encode_lines(values)[:-1])


def _split(lines: bytes) -> pa.Array:
    if not lines:
        return pa.nulls(0, STRING)
    texts = pc.split_pattern(one_value(lines), "\n").values.view(STRING)
    return blanked(texts, pc.equal(texts, text_scalar("null")))


def as_objects(lines: list[bytes]) -> list[bytes]:
    wrapped = b'{"%s":%%s}' % BARE_VALUE.encode()
    return [line if line[0] == 0x7B or line.lstrip()[0] == 0x7B else wrapped % line.strip() for line in lines]


class Objects:
    """A run of JSON objects. `keys` has every key that any of them has, in the order first seen."""

    def __init__(self, array: bytes, start: bytes) -> None:
        """`array` is a JSON array of the objects, and `start` one of the first few."""
        self._array = array
        self._uniform: list[Any] | None = None
        # Most records have the keys of the first few, and decode twice as fast into a class of those.
        with suppress(ValueError, msgspec.ValidationError):
            self._known = _keys_of(_OBJECTS.decode(start), most=_MOST_UNIFORM_KEYS)
            self._uniform = _decoder(tuple(self._known)).decode(array)
        if self._uniform is None:
            self._known = _keys_of(self.dicts)
        self.keys = list(self._known)

    def __len__(self) -> int:
        return len(self._uniform or self.dicts)

    @cached_property
    def dicts(self) -> list[dict[str, Raw]]:
        return _OBJECTS.decode(self._array)

    @cached_property
    def _holders(self) -> dict[str, list[int]]:
        """By key, the positions of the objects that have it, apart from the wide ones."""
        holders: dict[str, list[int]] = defaultdict(list)
        for position, members in enumerate(self.dicts):
            for key in members if len(members) <= _WIDE_OBJECT else ():
                holders[key].append(position)
        return holders

    @cached_property
    def _wide(self) -> list[int]:
        """The positions of the objects with so many keys that a list for each would take too much memory."""
        return [position for position, members in enumerate(self.dicts) if len(members) > _WIDE_OBJECT]

    @cached_property
    def _repeated(self) -> set[str]:
        """The keys that one object has twice, with different values. Decoding keeps only the last."""
        # A member that was dropped takes its colon with it, and only an escape can add one.
        kept = _ENCODER.encode(self.dicts if self._uniform is None else self._uniform)
        if kept.count(b":") == self._array.count(b":") and not _ESCAPED_COLON.search(self._array):
            return set()
        repeated: set[str] = set()
        for pairs in json.loads(self._array, object_pairs_hook=tuple, parse_int=str.encode, parse_float=str.encode):
            last = dict(pairs)
            repeated.update(key for key, value in pairs if last[key] != value)
        return repeated

    def require_one_value(self, key: str) -> None:
        if key in self._repeated:
            raise RepeatedKey(
                f"An object has the key {shown(key)} twice, with different values, and a column holds only one. "
                "Correct the file, or choose other fields with --field; --field record=.:json keeps each record whole."
            )

    def rare(self, key: str) -> list[int] | None:
        """The positions of the objects that have `key`, if they are few. Work on it need not touch the others."""
        if self._uniform is not None or len(self.keys) < _MANY_KEYS or len(self.dicts) <= _RARE_ONE_IN:
            return None
        positions = self._holders[key]
        if self._wide:
            positions = sorted([*positions, *(position for position in self._wide if key in self.dicts[position])])
        return positions if len(positions) * _RARE_ONE_IN < len(self.dicts) else None

    def present(self, key: str) -> pa.Array:
        """Like `member`, but for a rare key only the values that are there."""
        self.require_one_value(key)
        if positions := self.rare(key):
            return column_of([self.dicts[position][key] for position in positions])
        return self.member(key)

    def member(self, key: str) -> pa.Array:
        self.require_one_value(key)
        if key not in self._known:
            return pa.nulls(len(self), STRING)
        if positions := self.rare(key):
            return dense(sparse(self.present(key), positions, len(self)))
        if self._uniform is None:
            return column_of([members.get(key, b"null") for members in self.dicts])
        return column_of_raw(list(map(attrgetter(f"member{self.keys.index(key)}"), self._uniform)))


def _keys_of(dicts: list[dict[str, Raw]], most: float = math.inf) -> Collection[str]:
    """In the order first seen. Raises ValueError for more than `most`."""
    keys = dicts[0] if len(dicts) == 1 else dict.fromkeys(chain.from_iterable(dicts))
    if len(keys) > most:
        raise ValueError("Too many keys")
    return keys


@lru_cache(64)
def _decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    names = {f"member{position}": key for position, key in enumerate(keys)}
    fields = [(name, Raw, Raw(b"null")) for name in names]
    record = msgspec.defstruct("Record", fields, rename=names, forbid_unknown_fields=True, omit_defaults=True, gc=False)
    return msgspec.json.Decoder(list[record])  # type: ignore[valid-type]


def records(lines: list[bytes]) -> Objects:
    lines = as_objects(lines)
    return Objects(*(b"[%s]" % b",".join(some) for some in (lines, lines[:_FIRST_FEW])))


def objects(texts: pa.Array) -> Objects:
    """A value that is not an object counts as an empty one."""
    texts = pc.if_else(pc.starts_with(texts, "{").fill_null(False), texts, "{}")
    return Objects(_as_array(texts), _as_array(texts[:_FIRST_FEW]))


def has_more_keys(texts: pa.Array, most: int) -> bool:
    """As `is_wider`, for the longest of a column."""
    sizes = pc.binary_length(texts)
    if (pc.max(sizes).as_py() or 0) <= _LONG_LIST:
        return False
    return is_wider(texts.view(pa.binary())[pc.index(sizes, pc.max(sizes)).as_py()].as_py(), most)


class _Key(str):
    """A type of our own, for which msgspec calls back."""


def is_wider(text: bytes, most: int) -> bool:
    """Whether a very long object has more keys than that. No more of them are decoded."""
    keys: set[str] = set()

    def counted(_: type, key: str) -> _Key:
        keys.add(key)
        if len(keys) > most:
            raise ValueError("Too many keys")
        return _Key(key)

    if len(text) > _LONG_LIST:
        with suppress(msgspec.ValidationError):
            msgspec.json.decode(text, type=dict[_Key, Raw], dec_hook=counted)
    return len(keys) > most


def items(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The items of all lists end to end, and the offset at which each list starts."""
    columns, counts = [pa.nulls(0, STRING)], list[int]()
    # A Python object for each item takes thirty times the memory of a short one, so only some are made at a time.
    if (pc.max(pc.binary_length(texts)).as_py() or 0) > _LONG_LIST:
        for text in texts.view(pa.binary()).to_pylist():
            parts = [column_of_raw(_ITEMS.decode(part)) for part in pieces((text or b"[]").rstrip(), _LONG_LIST)]
            columns += parts
            counts.append(sum(map(len, parts)))
    else:
        for start in range(0, len(texts), _LISTS_AT_ONCE):
            lists = [found or () for found in _LISTS.decode(_as_array(texts[start : start + _LISTS_AT_ONCE]))]
            columns.append(column_of_raw(list(chain.from_iterable(lists))))
            counts += map(len, lists)
    return pa.concat_arrays(columns), pa.array(accumulate(counts, initial=0), pa.int32())


def plain_text(texts: pa.Array) -> pa.Array:
    """A JSON string's content, and any other value's JSON text."""
    quoted = pc.starts_with(texts, '"')
    if not quoted.true_count:
        return texts
    strings = blanked(texts, pc.invert(quoted))
    if pc.match_substring(strings, "\\").true_count:
        contents = pa.array(_STRINGS.decode(_as_array(strings)), STRING)
    else:
        contents = sliced(strings, 1, -1)
    return pc.if_else(quoted, contents, texts) if quoted.false_count else contents


def kinds(texts: pa.Array) -> set[str]:
    """Which of object, list, string, boolean and number the column holds."""
    openings = pc.unique(pc.binary_slice(texts.view(pa.binary()), 0, 1)).drop_null().to_pylist()
    return {_KINDS.get(opening, "number") for opening in openings}


_KINDS = {b"{": "object", b"[": "list", b'"': "string", b"t": "boolean", b"f": "boolean"}


def _as_array(texts: pa.Array) -> bytes:
    everything = pa.ListArray.from_arrays([0, len(texts)], texts.fill_null("null"))
    return b"[%s]" % pc.binary_join(everything, ",")[0].as_buffer()
