"""Streams the records that `--record-path` names out of a JSON document."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache

import msgspec

from bucketline.core.errors import BadData
from bucketline.formats.json.cursor import Cursor
from bucketline.records.batch import JsonBatch
from bucketline.records.paths import fold, match_name
from bucketline.records.spool import Spool

_MOST_KEYS_SHOWN = 12


class _DeadEnd(BadData):
    """The path leads to no records in a value. The value has been taken whole, so reading can go on."""


def plain_path(path: str) -> str:
    """`$.data.items[*]` and `/data/items` as `data.items` and `data/items`."""
    return re.sub(r"^\$(?:\.|$|(?=\[))|^[./]|\[\*?\]$", "", path)


def at_path(cursor: Cursor, rest: str, path: str) -> Iterator[list[bytes]]:
    """Take a whole value, and give the records that `rest` leads to inside it."""
    start = cursor.peek()
    if start == b"[":
        if rest:
            _skip(cursor)
            raise _DeadEnd(f"--record-path {path} meets an array before {rest!r}. End the path at that array.")
        yield from cursor.items()
    elif start == b"{":
        yield from _in_object(cursor, rest, path) if rest else [[cursor.value()]]
    elif cursor.value() != b"null" or rest:
        raise _DeadEnd(f"--record-path {path} leads to a single value. Name an array of records.")


def _in_object(cursor: Cursor, rest: str, path: str) -> Iterator[list[bytes]]:
    found, dead_end = False, None
    keys: list[str] = []
    # An exact key further on would win, so what a similar one leads to waits for the object's end.
    similar: dict[str, _Waiting] = {}
    exact, folded = _cuts(rest)
    with ExitStack() as scratch:
        for key in _keys(cursor):
            if key in exact:
                found = True
                try:
                    yield from at_path(cursor, exact[key], path)
                except _DeadEnd as error:
                    dead_end = error
            elif not found and (wanted := folded.get(fold(key))) is not None:
                if key not in similar:
                    similar[key] = _Waiting(wanted, scratch.enter_context(Spool()))
                similar[key].take(at_path(cursor, exact[wanted], path))
            else:
                if len(keys) < _MOST_KEYS_SHOWN:
                    keys.append(key)
                _skip(cursor)
        if dead_end:
            raise dead_end
        if found:
            return
        if not similar:
            raise _DeadEnd(
                f"--record-path {path} is not in the file: where {rest!r} should be, the keys are "
                f"{', '.join(keys) or 'none'}. `bucketline inspect` suggests a path."
            )
        yield from _chosen(similar).runs()


@lru_cache(32)
def _cuts(path: str) -> tuple[dict[str, str], dict[str, str]]:
    """Each key that the path may start with, with what is then left; and those keys by their folded form.

    Trying every cut, rather than splitting the path, lets a key hold dots.
    """
    exact = {path[: cut.start()]: path[cut.end() :] for cut in re.finditer(r"[./]|\Z", path)}
    return exact, {fold(key): key for key in exact}


class _Waiting:
    """What one key led to, records or a dead end, until it is known whether that key is the one."""

    def __init__(self, wanted: str, spool: Spool) -> None:
        self.wanted = wanted
        self._spool = spool
        self._dead_end: _DeadEnd | None = None

    def take(self, runs: Iterator[list[bytes]]) -> None:
        try:
            for run in runs:
                self._spool.add(JsonBatch(run, range(len(run))))
        except _DeadEnd as error:
            self._dead_end = error

    def runs(self) -> Iterator[list[bytes]]:
        if self._dead_end:
            raise self._dead_end
        return (batch.lines for batch in self._spool if isinstance(batch, JsonBatch))


def _chosen(similar: dict[str, _Waiting]) -> _Waiting:
    """A key that holds more of the path comes first, as a column `a.b` does before the `b` in `a`."""
    wanted = max((each.wanted for each in similar.values()), key=len)
    try:
        return similar[match_name(wanted, similar) or wanted]
    except BadData as ambiguous:
        raise _DeadEnd(str(ambiguous)) from None


def _skip(cursor: Cursor) -> None:
    if cursor.peek() == b"[":
        for _ in cursor.items():
            pass
    else:
        cursor.value()


def _keys(cursor: Cursor) -> Iterator[str]:
    """Take an object. After each key, the caller takes its value."""
    cursor.expect(b"{")
    if cursor.peek() == b"}":
        cursor.expect(b"}")
        return
    while True:
        if cursor.peek() != b'"':
            cursor.expect(b'"')
        key = msgspec.json.decode(cursor.value())
        cursor.expect(b":")
        yield key
        if cursor.expect(b",}") == b"}":
            return
