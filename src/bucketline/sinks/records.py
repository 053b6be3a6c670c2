"""Records as JSON lines: checked where they come as text, and encoded without a changed value where they do not."""

import codecs
from collections import deque
from collections.abc import Callable

import msgspec

from bucketline.core.errors import BadData
from bucketline.core.exact_json import exact_json
from bucketline.formats.json.syntax import explain, validate
from bucketline.records.batch import JsonBatch

Reject = Callable[[int, str], None]
"""Takes a record's number and what is wrong with it."""


def fault_in(line: bytes) -> str | None:
    try:
        line.decode()
        validate(line)
    except UnicodeDecodeError as error:
        return f"not UTF-8 at byte {error.start + 1}."
    except msgspec.DecodeError as error:
        cause, position = explain(error, line)
        return f"not valid JSON at byte {position + 1}: {cause}."
    except RecursionError:
        return "nested too deeply."
    return None


def checked_lines(block: bytes, lines: list[bytes], first: int, reject: Reject) -> JsonBatch:
    """The JSON among `lines`, which `block` was split into. A blank line is no record."""
    try:
        if not block.isascii():
            block.decode()
        deque(map(validate, lines), maxlen=0)
        return JsonBatch(lines, range(first, first + len(lines)))
    except (ValueError, RecursionError):
        pass
    kept, rows = [], []
    for number, line in enumerate(lines, first):
        if not (record := line.removeprefix(codecs.BOM_UTF8)).strip():
            continue
        if fault := fault_in(record):
            reject(number, fault)
        else:
            kept.append(record)
            rows.append(number)
    return JsonBatch(kept, rows)


def json_line(record: object) -> bytes:
    """Text and bytes are taken for JSON already. Raises BadData."""
    if isinstance(record, str | bytes | bytearray | memoryview):
        line = as_bytes(record).removesuffix(b"\n")
        if fault := fault_in(line):
            raise BadData(f"The record is {fault} Pass a dict, or JSON as text or bytes.")
        return msgspec.json.format(line, indent=-1) if b"\n" in line else line
    try:
        return exact_json(record)
    except ValueError as mistake:
        raise BadData(f"The record has no JSON form: {mistake}. Convert that value first.") from None


def as_bytes(content: str | bytes | bytearray | memoryview) -> bytes:
    try:
        return content.encode() if isinstance(content, str) else bytes(content)
    except UnicodeEncodeError:
        raise BadData("The text holds half of a surrogate pair, which UTF-8 cannot store. Pass bytes.") from None
