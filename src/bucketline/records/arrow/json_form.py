"""The lossless JSON text of every Arrow type. docs/reference/binary-formats.md has the table of forms."""

import json
from binascii import b2a_base64
from collections.abc import Callable
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from bucketline.records.arrow import time_text
from bucketline.records.arrow.text_columns import text_bytes, text_scalar

_ESCAPED = b'\\"' + bytes(range(0x20))  # The backslash is first, so that no escape is escaped again.
_UNESCAPED = bytes(byte for byte in range(256) if byte not in _ESCAPED)
_NOT_FINITE = {"nan": '"NaN"', "-nan": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}


def json_text(column: pa.Array) -> pa.Array:
    """Each value as one line of JSON, and `null` for a null. Takes a chunked array too."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    text = _form(column)
    return pc.coalesce(text, text_scalar("null")) if text.null_count else text


def _form(column: pa.Array) -> pa.Array:
    """Like json_text, but a null may stay a null."""
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.string())
    if isinstance(column.type, pa.BaseExtensionType):
        return _extension(column)
    for applies, form in _FORMS:
        if applies(column.type):
            return form(column)
    raise TypeError(f"Arrow's type {column.type} has no JSON form.")


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*(text_scalar(part) if isinstance(part, str) else part for part in (*parts, "")))


def _quoted(text: pa.Array) -> pa.Array:
    return _joined('"', text, '"')


def _raw_text(text: pa.Array) -> bytes:
    """All values of a string array, end to end."""
    return bytes(text_bytes(text))


def _cast(column: pa.Array) -> pa.Array:
    return column.cast(pa.string())


def _string(column: pa.Array) -> pa.Array:
    text = _cast(column)
    present = _raw_text(text).translate(None, _UNESCAPED)
    for byte in _ESCAPED if present else b"":
        if byte in present:
            text = pc.replace_substring(text, chr(byte), json.dumps(chr(byte))[1:-1])
    return _quoted(text)


def _float(column: pa.Array) -> pa.Array:
    text = _cast(column)
    # Arrow prints 1.0 as 1, which a reader would take for an integer.
    whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    if whole.true_count:
        text = pc.if_else(whole, _joined(text, ".0"), text)
    if b"n" in _raw_text(text):
        for printed, form in _NOT_FINITE.items():
            text = pc.if_else(pc.equal(text, printed), form, text)
    return text


def _decimal(column: pa.Array) -> pa.Array:
    text = _cast(column)
    if b"E" not in _raw_text(text):
        return text
    return pa.array([None if value is None else f"{value:f}" for value in column.to_pylist()], pa.string())


def _binary(column: pa.Array) -> pa.Array:
    values = [None if value is None else b2a_base64(value, newline=False) for value in column.to_pylist()]
    return _quoted(pa.array(values, pa.string()))


def _interval(column: pa.Array) -> pa.Array:
    form = '{{"months":{},"days":{},"nanoseconds":{}}}'
    return pa.array([value and form.format(*value) for value in column.to_pylist()], pa.string())


def _enclosed(lists: pa.Array, items: pa.Array, opening: str, closing: str) -> pa.Array:
    """Group `items`, the texts of the flattened `lists`, as those lists do."""
    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
    grouped = pa.ListArray.from_arrays(offsets, items, mask=lists.is_null())
    return _joined(opening, pc.binary_join(grouped, ","), closing)


def _list(column: pa.Array) -> pa.Array:
    return _enclosed(column, json_text(column.flatten()), "[", "]")


def map_entries(column: pa.Array) -> pa.Array:
    """A map array as lists of structs with `key` and `value`."""
    entries = pa.StructArray.from_arrays(column.values.flatten(), ["key", "value"])
    return pa.Array.from_buffers(
        pa.list_(entries.type), len(column), column.buffers()[:2], offset=column.offset, children=[entries]
    )


def _map(column: pa.Array) -> pa.Array:
    entries = map_entries(column)
    if not _is_text(column.type.key_type):
        return _list(entries)
    keys, values = entries.flatten().flatten()
    return _enclosed(entries, _joined(json_text(keys), ":", json_text(values)), "{", "}")


def _struct(column: pa.Array) -> pa.Array:
    parts: list[pa.Array | str] = []
    for field, values in zip(column.type, column.flatten(), strict=True):
        parts += [
            ("," if parts else "{") + json.dumps(field.name, ensure_ascii=False) + ":",
            json_text(values),
        ]
    text = _joined(*parts, "}") if parts else pa.repeat("{}", len(column))
    return pc.if_else(column.is_valid(), text, "null") if column.null_count else text


def _dictionary(column: pa.Array) -> pa.Array:
    if len(column.dictionary) <= len(column):
        return _form(column.dictionary).take(column.indices)
    return _form(column.dictionary_decode())


def _union(column: pa.Array) -> pa.Array:
    values = (value.value for value in column)
    texts = [None if value is None else json_text(pa.repeat(value, 1))[0].as_py() for value in values]
    return pa.array(texts, pa.string())


def _extension(column: pa.Array) -> pa.Array:
    match column.type.extension_name:
        case "arrow.json":
            text = _cast(column.storage)
            raw = _raw_text(text)
            # In valid JSON a line break can only be white space between tokens.
            return pc.replace_substring_regex(text, r"[\r\n]\s*", "") if b"\n" in raw or b"\r" in raw else text
        case "arrow.uuid":
            values = column.storage.to_pylist()
            return pa.array([value and f'"{UUID(bytes=value)}"' for value in values], pa.string())
        case "arrow.bool8":
            return _cast(column.storage.cast(pa.bool_()))
    return _form(column.storage)


def _any_of(*names: str) -> Callable[[pa.DataType], bool]:
    tests = [getattr(pa.types, f"is_{name}") for name in names]
    return lambda kind: any(test(kind) for test in tests)


_is_text = _any_of("string", "large_string", "string_view")

_FORMS: list[tuple[Callable[[pa.DataType], bool], Callable[[pa.Array], pa.Array]]] = [
    (_any_of("integer", "boolean"), _cast),
    (_is_text, _string),
    (pa.types.is_floating, _float),
    (pa.types.is_decimal, _decimal),
    (_any_of("timestamp", "date", "time", "duration"), lambda column: _quoted(time_text.iso_text(column))),
    (pa.types.is_struct, _struct),
    (pa.types.is_map, _map),
    (_any_of("list", "large_list", "fixed_size_list", "list_view", "large_list_view"), _list),
    (_any_of("binary", "large_binary", "fixed_size_binary", "binary_view"), _binary),
    (pa.types.is_dictionary, _dictionary),
    (pa.types.is_interval, _interval),
    (pa.types.is_union, _union),
    (pa.types.is_run_end_encoded, lambda column: _form(pc.run_end_decode(column))),
]
