"""Arrow text built from bytes. `pa.array` and `pa.scalar` would import pandas wherever it is installed."""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain

import pyarrow as pa


def text_array(values: Sequence[str]) -> pa.Array:
    joined = "".join(values)
    sizes = map(len, values if joined.isascii() else map(str.encode, values))
    offsets = array("i", accumulate(sizes, initial=0))
    return pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), pa.py_buffer(joined.encode()))


@lru_cache(256)
def text_scalar(value: str) -> pa.Scalar:
    """For compute functions, which are also slow to convert a `str`: each time, they search for optional modules."""
    return text_array([value])[0]


def text_table(names: list[str], rows: list[list[str]]) -> pa.Table:
    cells, height = text_array([*chain.from_iterable(zip(*rows, strict=True))]), len(rows)
    return pa.Table.from_arrays([cells.slice(start, height) for start in range(0, len(cells), height)], names)


def one_value(data: bytes) -> pa.Array:
    """`data` as a binary array of length one, without a copy, for Arrow's kernels to search."""
    return pa.Array.from_buffers(pa.binary(), 1, [None, pa.py_buffer(array("i", [0, len(data)])), pa.py_buffer(data)])


def holds_text(column: pa.ChunkedArray) -> bool:
    return any(text_bytes(chunk).size for chunk in column.chunks)


def text_bytes(column: pa.Array) -> pa.Buffer:
    """All values of a string array, end to end, without a copy."""
    _, offsets, data = column.buffers()
    bounds = memoryview(offsets).cast("B")[4 * column.offset : 4 * (column.offset + len(column) + 1)].cast("i")
    return data[bounds[0] : bounds[-1]] if data else pa.py_buffer(b"")
