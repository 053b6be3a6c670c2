"""JSON documents: a root array, root objects, or the array that a record path names."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from bucketline.core.errors import BadData
from bucketline.formats.base import InputFile
from bucketline.formats.content import CHUNK, HEAD
from bucketline.formats.json.cursor import Cursor
from bucketline.records.batch import Batch, JsonBatch

_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*\{")
_MOST_KEYS_SHOWN = 12


def parse(source: InputFile) -> Iterator[Batch]:
    records: list[bytes] = []
    row, size = 1, 0
    for run in _runs(source):
        joined = b"".join(run)
        records += map(_on_one_line, run) if b"\n" in joined or b"\r" in joined else run
        size += len(joined)
        if size >= CHUNK // 2:
            yield JsonBatch(records, range(row, row + len(records)))
            records, row, size = [], row + len(records), 0
    if records:
        yield JsonBatch(records, range(row, row + len(records)))


def _on_one_line(record: bytes) -> bytes:
    return msgspec.json.format(record, indent=-1) if b"\n" in record or b"\r" in record else record


def _runs(source: InputFile) -> Iterator[list[bytes]]:
    """The records of each root value. There can be several, as jq writes them."""
    cursor = Cursor(source)
    path = _plain(source.options.record_path or "")
    if path:
        source.findings.dialect["record_path"] = path
    roots = 0
    while start := cursor.peek():
        roots += 1
        if start not in b"[{":
            raise cursor.fault("expected an array or an object" if roots == 1 else "more follows its end")
        if path:
            yield from _at_path(cursor, path, path)
        elif start == b"[":
            yield from cursor.items()
        else:
            suggested = _suggest_path(cursor.ahead()) if roots == 1 else None
            if suggested:
                source.findings.dialect["suggested_record_path"] = suggested
            yield [cursor.value(f"Name the array that holds the records with --record-path {suggested or 'PATH'}.")]


def _plain(path: str) -> str:
    """`$.data.items[*]` and `/data/items` as `data.items` and `data/items`."""
    return re.sub(r"^\$(?:\.|$|(?=\[))|^[./]|\[\*?\]$", "", path)


def _at_path(cursor: Cursor, rest: str, path: str) -> Iterator[list[bytes]]:
    """Take a whole value, and give the records that `rest` leads to inside it."""
    start = cursor.peek()
    if start == b"[":
        if rest:
            raise BadData(f"--record-path {path} meets an array before {rest!r}. End the path at that array.")
        yield from cursor.items()
    elif start == b"{":
        yield from _in_object(cursor, rest, path) if rest else [[cursor.value()]]
    elif cursor.value() != b"null" or rest:
        raise BadData(f"--record-path {path} leads to a single value. Name an array of records.")


def _in_object(cursor: Cursor, rest: str, path: str) -> Iterator[list[bytes]]:
    found = False
    keys: list[str] = []
    for key in _keys(cursor):
        # Matching the start of the path, rather than splitting it, lets a key hold dots.
        if rest == key or rest.startswith((f"{key}.", f"{key}/")):
            found = True
            yield from _at_path(cursor, rest[len(key) + 1 :], path)
            continue
        if len(keys) < _MOST_KEYS_SHOWN:
            keys.append(key)
        if cursor.peek() == b"[":
            for _ in cursor.items():
                pass
        else:
            cursor.value()
    if not found:
        raise BadData(
            f"--record-path {path} is not in the file: where {rest!r} should be, the keys are "
            f"{', '.join(keys) or 'none'}. `bucketline inspect` suggests a path."
        )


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


def _suggest_path(start: bytes) -> str | None:
    """The outermost array of objects that takes up most of the start of a document."""
    if not _ARRAY_OF_OBJECTS.search(start, 0, HEAD):
        return None
    import ijson

    weights: Counter[str] = Counter()
    array, objects = None, False
    with suppress(ijson.JSONError, ValueError):
        for prefix, event, _ in ijson.parse(start[:HEAD]):
            if array is None:
                array, objects = prefix if event == "start_array" else None, False
            elif event == "end_array" and prefix == array:
                array = None
            elif objects := objects or event == "start_map":
                weights[array] += 1
    return weights.most_common(1)[0][0] if weights else None
