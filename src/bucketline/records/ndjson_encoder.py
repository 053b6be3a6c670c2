"""Arrow tables as NDJSON."""

from functools import lru_cache

import msgspec
import pyarrow as pa

from bucketline.records.arrow.number_arrays import packed, viewed
from bucketline.records.arrow.text_columns import text_array, text_bytes, text_scalar

# Below this many cells, Python objects are quicker than calls into Arrow's kernels.
_FEW_CELLS = 1000
# Arrow's strings end at 2 GB, and an escape can make six bytes of one.
_LARGEST_PIECE = 128 << 20
# For one `_order`, which is kept.
_MOST_CELLS = 1 << 16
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
    pieces = [piece for batch in table.to_batches() if batch.num_rows for piece in _encode_batch(batch, keys)]
    return pieces[0] if len(pieces) == 1 else b"".join(pieces)


def _encode_batch(batch: pa.RecordBatch, keys: list[str]) -> list[memoryview]:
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
    literals = text_array([*between, opening[:-1] + "}\n"])
    step = max(_MOST_CELLS // len(values), 1)
    starts = range(0, batch.num_rows, step)
    return [_interleaved(literals, [column.slice(start, step) for column in values]) for start in starts]


def _interleaved(literals: pa.Array, columns: list[pa.Array]) -> memoryview:
    """Each row's values between the literals. Taking them in turn is nearly twice as quick as Arrow's own join."""
    import pyarrow.compute as pc

    rows = len(columns[0])
    stride = 1 << (rows - 1).bit_length()  # Padded to this, many batches share one order.
    padding = pa.repeat(text_scalar(""), stride - rows)
    pieces = pa.concat_arrays([literals, *(part for column in columns for part in (column, padding))])
    order = _order(len(columns), stride)[: rows * (2 * len(columns) + 1)]
    return memoryview(text_bytes(pc.take(pieces, order, boundscheck=False))).cast("B")


@lru_cache(8)
def _order(width: int, stride: int) -> pa.Array:
    """Where each piece of `stride` rows is, among the literals and the columns that follow them at that stride."""
    import pyarrow.compute as pc

    places = range(2 * width + 1)
    order = packed("i", (width + 1 + at // 2 * stride if at % 2 else at // 2 for at in places), pa.int32())
    shift = packed("i", (at % 2 for at in places), pa.int32())
    for _ in range(stride.bit_length() - 1):  # The next rows take the same literals, and values further down.
        order = pa.concat_arrays([order, pc.add(order, shift)])
        shift = pa.concat_arrays([pc.add(shift, shift)] * 2)
    return order


def _needs_escapes(column: pa.Array) -> bool:
    import pyarrow.compute as pc

    text = text_bytes(column)
    if not text.size:
        return False
    copy = text.to_pybytes()
    if b'"' in copy or b"\\" in copy:
        return True
    return bool(pc.min(viewed(text, pa.uint8())).as_py() < ord(" "))
