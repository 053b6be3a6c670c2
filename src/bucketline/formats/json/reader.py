"""JSON documents: a root array, root objects, or the array that a record path names."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from bucketline.formats.base import InputFile
from bucketline.formats.content import CHUNK, HEAD
from bucketline.formats.json.cursor import Cursor
from bucketline.formats.json.record_path import at_path, plain_path
from bucketline.records.batch import Batch, JsonBatch

_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*\{")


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
    path = plain_path(source.options.record_path or "")
    if path:
        source.findings.dialect["record_path"] = path
    roots = 0
    while start := cursor.peek():
        roots += 1
        if start not in b"[{":
            raise cursor.fault("expected an array or an object" if roots == 1 else "more follows its end")
        if path:
            yield from at_path(cursor, path, path)
        elif start == b"[":
            yield from cursor.items()
        else:
            suggested = _suggest_path(cursor.ahead()) if roots == 1 else None
            if suggested:
                source.findings.dialect["suggested_record_path"] = suggested
            yield [cursor.value(f"Name the array that holds the records with --record-path {suggested or 'PATH'}.")]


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
