"""Arrow tables as NDJSON."""

import msgspec
import pyarrow as pa

from bucketline.records.arrow.text_columns import text_array, text_bytes

# Below this many cells, Python objects are quicker than calls into Arrow's kernels.
_FEW_CELLS = 1000
# Arrow's strings end at 2 GB, and an escape can make six bytes of one.
_LARGEST_PIECE = 128 << 20
_STRING = pa.string()


def encode(table: pa.Table) -> bytes | memoryview:
    """One JSON object for each row, each followed by a newline."""
    if not table.num_rows or not table.num_columns:
        return b"{}\n" * int(table.num_rows)
    if table.num_rows * table.num_columns <= _FEW_CELLS and all(kind == _STRING for kind in table.schema.types):
        return msgspec.json.Encoder().encode_lines(table.to_pylist())
    keys = [msgspec.json.encode(name).decode() for name in table.column_names]
    half = table.num_rows // 2
    if half and table.nbytes + table.num_rows * sum(map(len, keys)) > _LARGEST_PIECE:
        return b"".join([encode(table.slice(0, half)), encode(table.slice(half))])
    pieces = [_encode_batch(batch, keys) for batch in table.to_batches() if batch.num_rows]
    return pieces[0] if len(pieces) == 1 else b"".join(pieces)


def _encode_batch(batch: pa.RecordBatch, keys: list[str]) -> memoryview:
    """Join each row's values with the text between them. The joined array's own buffer is the NDJSON."""
    import pyarrow.compute as pc

    values, between, opening = [], [], "{"
    for key, column in zip(keys, batch.columns, strict=True):
        if column.type == _STRING and not column.null_count and not _needs_escapes(column):
            quote = '"'
            values.append(column)
        else:
            from bucketline.records.arrow.json_form import json_text

            quote = ""
            values.append(json_text(column))
        between.append(f"{opening}{key}:{quote}")
        opening = quote + ","
    *literals, ending, separator = text_array([*between, opening[:-1] + "}\n", ""])
    parts = [part for pair in zip(literals, values, strict=True) for part in pair]
    return memoryview(text_bytes(pc.binary_join_element_wise(*parts, ending, separator))).cast("B")


def _needs_escapes(column: pa.Array) -> bool:
    import pyarrow.compute as pc

    text = text_bytes(column)
    if not text.size:
        return False
    copy = text.to_pybytes()
    if b'"' in copy or b"\\" in copy:
        return True
    return bool(pc.min(pa.Array.from_buffers(pa.uint8(), text.size, [None, text])).as_py() < ord(" "))
