"""What the readers of typed formats share: walking nested Arrow arrays, and cutting tables into batches."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from bucketline.formats import limits
from bucketline.formats.options import ParsingOptions
from bucketline.records.batch import TableBatch

_LARGEST_BATCH = 8 << 20


def nesting(kind: pa.DataType) -> int:
    return max((1 + nesting(kind.field(index).type) for index in range(kind.num_fields)), default=0)


def _children(column: pa.Array) -> list[pa.Array]:
    if pa.types.is_struct(column.type):
        return [column.field(index) for index in range(column.type.num_fields)]
    return [column.values] if column.type.num_fields else []


def leaves(column: pa.Array) -> Iterator[pa.Array]:
    """The flat arrays inside an unsliced array, depth first."""
    if not column.type.num_fields:
        yield column
    for child in _children(column):
        yield from leaves(child)


def with_leaves(column: pa.Array, replacements: Iterator[pa.Array]) -> pa.Array:
    """`column` with each of its leaves replaced by an array of the same length."""
    kind = column.type
    if not kind.num_fields:
        return next(replacements)
    children = [with_leaves(child, replacements) for child in _children(column)]
    fields = [kind.field(index).with_type(child.type) for index, child in enumerate(children)]
    if pa.types.is_struct(kind):
        return pa.StructArray.from_arrays(children, fields=fields, mask=column.is_null())
    if pa.types.is_map(kind):
        return pa.MapArray.from_arrays(column.offsets, *children[0].flatten(), mask=column.is_null())
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(children[0], kind.list_size, mask=column.is_null())
    return type(column).from_arrays(column.offsets, children[0], mask=column.is_null())


def table_batches(tables: Iterable[pa.Table], options: ParsingOptions) -> Iterator[TableBatch]:
    """Number the rows from 1, and halve any table that is too large for a batch."""
    first = 1
    for table in tables:
        waiting = [table]
        while waiting:
            part = waiting.pop()
            if len(part) > 1 and part.nbytes > min(_LARGEST_BATCH, options.max_record_size):
                waiting += [part.slice(len(part) // 2), part.slice(0, len(part) // 2)]
                continue
            if len(part) == 1:
                limits.check_record_size(part.nbytes, options, f"Row {first}")
            yield TableBatch(part, range(first, first + len(part)))
            first += len(part)
