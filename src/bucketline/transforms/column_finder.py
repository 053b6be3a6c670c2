"""Finds the values at a path, in tables and in JSON records alike."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from bucketline.records.arrow import json_columns
from bucketline.records.arrow.column_types import STRING, as_json, json_values, whole
from bucketline.records.batch import Batch, JsonBatch
from bucketline.records.paths import Steps, fold, format_path, match_name, parse_path, quote
from bucketline.transforms.base import MOST_COLUMNS_NOTED, FileContext

_MOST_NAMES_KEPT = 2000
_MOST_NAMES_SHOWN = 12


class _ByFold:
    """Names by their folded form. A record may have a million, so only those that share one are put in a list."""

    def __init__(self, names: Sequence[str]) -> None:
        self._first: dict[str, str] = {}
        self._later: dict[str, list[str]] = {}
        for name in names:
            if (folded := fold(name)) in self._first:
                self._later.setdefault(folded, []).append(name)
            else:
                self._first[name if name == folded else folded] = name

    def __contains__(self, folded: str) -> bool:
        return folded in self._first

    def similar(self, name: str) -> list[str]:
        folded = fold(name)
        return [self._first[folded], *self._later.get(folded, ())] if folded in self._first else []


class _Objects:
    """JSON objects, taken apart once for all the paths that pass through them."""

    def __init__(self, found: json_columns.Objects) -> None:
        self._found = found
        self.names = found.keys
        self.by_fold = _ByFold(self.names)

    def member(self, key: str) -> pa.Array:
        similar = self.by_fold.similar(key) or [key]
        if len(similar) == 1:
            return self._found.member(similar[0])
        for name in similar:
            self._found.require_one_value(name)
        return json_columns.column_of(
            b"null" if (held := match_name(key, members)) is None else members[held] for members in self._found.dicts
        )


class Records:
    """A batch, with the work that its paths share."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._objects: dict[Steps, _Objects] = {}
        if isinstance(batch, JsonBatch):
            self._objects[()] = top = _Objects(json_columns.records(batch.lines))
            self.names, self.by_fold = top.names, top.by_fold
        else:
            self.names = batch.table.column_names
            self.by_fold = _ByFold(self.names)

    def column(self, key: str) -> pa.Array:
        if isinstance(self.batch, JsonBatch):
            return as_json(self._objects[()].member(key))
        return whole(self.batch.table[match_name(key, self.by_fold.similar(key))])

    def objects(self, place: Steps, texts: pa.Array) -> _Objects:
        if place not in self._objects:
            self._objects[place] = _Objects(json_columns.objects(texts))
        return self._objects[place]

    def whole_records(self) -> pa.Array:
        return json_columns.column_of(line.strip() for line in bytes(self.batch.to_ndjson()).split(b"\n")[:-1])


class ColumnFinder:
    """Follows one path through one file, and remembers how far it got."""

    def __init__(self, text: str) -> None:
        self.steps = parse_path(text)
        self.path = format_path(self.steps)
        self._text = text
        self._reached = 0
        self._names: dict[str, None] | None = None

    @property
    def is_found(self) -> bool:
        return self._reached >= len(self.steps)

    @property
    def is_missing(self) -> bool:
        """Whether the path has matched nothing where it could have."""
        return self._names is not None

    def is_column_of(self, records: Records) -> bool:
        return fold(self._text) in records.by_fold or (len(self.steps) == 1 and self.starts_in(records))

    def starts_in(self, records: Records) -> bool:
        first = self.steps[0] if self.steps else None
        return not isinstance(first, str) or fold(first) in records.by_fold or fold(self._text) in records.by_fold

    def find(self, records: Records) -> tuple[pa.Array, dict[int, str]]:
        """The values, and the reason against each position where the path does not lead to one value."""
        steps = self.steps
        if not steps or not isinstance(steps[0], str):
            self._reach(1)
            found, reasons = self._in_json(records, records.whole_records(), 0)
            return as_json(found), reasons
        # A header such as `address.city` is one column, and needs no quotes.
        flat = records.column(self._text) if steps != (self._text,) and fold(self._text) in records.by_fold else None
        if flat is not None:
            self._reach(len(steps))
            if not isinstance(records.batch, JsonBatch) or fold(steps[0]) not in records.by_fold:
                return flat, {}
        if fold(steps[0]) not in records.by_fold:
            self._miss(0, records.names)
            return pa.nulls(len(records.batch)), {}
        self._reach(1)
        values, reasons = self._in_column(records, records.column(steps[0]), 1)
        if flat is not None:
            is_path_exact = self._text not in records.names and steps[0] in records.names
            first, second = (values, flat) if is_path_exact else (flat, values)
            values = as_json(pc.coalesce(first.storage, second.storage))
        return values, reasons

    def hint(self) -> str:
        """A sentence to append, if a name is much like the one that is missing."""
        if not self._names:
            return ""
        folded = {fold(name): name for name in self._names}
        close = get_close_matches(fold(str(self.steps[self._reached])), folded, n=1)
        return f" Did you mean {format_path([*self.steps[: self._reached], folded[close[0]]])}?" if close else ""

    def neighbours(self) -> str:
        """A sentence that lists the names which stand where the missing one should."""
        names, place = list(self._names or ()), self.steps[: self._reached]
        listed = ", ".join(map(quote, names[:_MOST_NAMES_SHOWN])) + ", ..." * (len(names) > _MOST_NAMES_SHOWN)
        return f"{format_path(place) + ' has' if place else 'The records have'} {listed or 'no fields'}."

    def _reach(self, depth: int) -> None:
        if depth > self._reached:
            self._reached, self._names = depth, None

    def _miss(self, depth: int, names: Sequence[str]) -> None:
        if depth == self._reached:
            self._names = self._names or {}
            if len(self._names) < _MOST_NAMES_KEPT:
                self._names |= dict.fromkeys(names[:MOST_COLUMNS_NOTED])

    def _in_column(self, records: Records, column: pa.Array, depth: int) -> tuple[pa.Array, dict[int, str]]:
        if depth == len(self.steps):
            return column, {}
        step = self.steps[depth]
        if not (isinstance(step, str) and pa.types.is_struct(column.type)):
            found, reasons = self._in_json(records, json_values(column), depth)
            return as_json(found), reasons
        names = [field.name for field in column.type]
        if (name := match_name(step, names)) is None:
            self._miss(depth, names)
            return pa.nulls(len(column)), {}
        self._reach(depth + 1)
        member = pc.struct_field(column, [names.index(name)])
        return self._in_column(records, whole(member), depth + 1)

    def _in_json(self, records: Records, texts: pa.Array, depth: int) -> tuple[pa.Array, dict[int, str]]:
        if depth == len(self.steps) or texts.null_count == len(texts):
            return texts, {}
        step = self.steps[depth]
        if not isinstance(step, str):
            self._reach(depth + 1)
            return self._in_lists(records, texts, depth)
        objects = records.objects(self.steps[:depth], texts)
        values, lists = objects.member(step), pc.starts_with(texts, "[")
        if step == "#text":
            values = pc.if_else(pc.match_substring_regex(texts, r"^[{\[]"), values, texts)
        if step == "#text" or fold(step) in objects.by_fold or lists.true_count:
            self._reach(depth + 1)
        elif pc.not_equal(texts, '""').true_count:
            self._miss(depth, objects.names)
        values, reasons = self._in_json(records, values, depth + 1)
        place = format_path(self.steps[:depth])
        for index in pc.indices_nonzero(pc.and_(lists, pc.not_equal(texts, "[]"))).to_pylist():
            reasons[index] = f"{place} is a list. Write {place}[0] for its first item, or {place}[*] for all."
        return values, reasons

    def _in_lists(self, records: Records, texts: pa.Array, depth: int) -> tuple[pa.Array, dict[int, str]]:
        # XML cannot tell a list of one from a single child, so a single value is a list of one.
        listed = pc.if_else(pc.starts_with(texts, "["), texts, pc.binary_join_element_wise("[", texts, "]", ""))
        items, offsets = json_columns.items(listed)
        step = self.steps[depth]
        if isinstance(step, int):
            spans = (
                range(start, end)[step:][:1] if -step <= end - start else ()
                for start, end in pairwise(offsets.to_pylist())
            )
            chosen = pa.array([span[0] if span else None for span in spans], pa.int32())
            return self._in_json(records, items.take(chosen), depth + 1)
        values, reasons = self._in_json(records, items, depth + 1)
        lists = pa.ListArray.from_arrays(offsets, values.cast(STRING).fill_null("null"), mask=texts.is_null())
        owners = pc.list_parent_indices(lists)
        joined = pc.binary_join_element_wise("[", pc.binary_join(lists, ","), "]", "")
        return joined, {owners[index].as_py(): reason for index, reason in reasons.items()}


class ColumnNames:
    """Notes the records' columns where there is no mapping to do it, and changes nothing."""

    def apply(self, batches: Iterator[Batch], file: FileContext) -> Iterator[Batch]:
        for batch in batches:
            file.note_columns(Records(batch).names)
            yield batch
