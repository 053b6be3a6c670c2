"""Writes tables as one Parquet file, a row group at a time."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bucketline.core import deadline
from bucketline.records.batch import Batch, TableBatch

_ROW_GROUP_BYTES = 32 << 20
_ROW_GROUP_ROWS = 1 << 20
_ENOUGH_ROWS = 1 << 16
"""With so many, half the bytes make a group. Nothing else is written while one is encoded, so shorter is sooner."""
# A column that outgrows this has mostly distinct values, and hashing more of them is wasted work.
_DICTIONARY_BYTES = 256 << 10
_SAMPLE_ROWS = 2048
_DISTINCT_SHARE = 0.95
_TABLES_PER_MERGE = 64
_MOST_MERGED_CELLS = 4 << 20
_CHUNK_BYTES = 200
_HUGE_ROW_BYTES = 1 << 20
"""Arrow copies such rows several times over, so they are not gathered into larger groups."""


class ParquetEncoder:
    """`close` writes the footer and leaves `sink` open. An encoder that is dropped writes nothing more."""

    def __init__(self, sink: IO[bytes]) -> None:
        self._sink = _Sink(sink)
        self._writer: pq.ParquetWriter = None
        self._merged: list[pa.Table] = []
        self._recent: list[pa.Table] = []
        self._bytes = 0
        self._rows = 0
        self.metadata: pq.FileMetaData = None
        """The footer, once it is closed."""

    def write(self, batch: Batch) -> int:
        assert isinstance(batch, TableBatch)
        table = batch.table
        self._writer = self._writer or pq.ParquetWriter(
            self._sink,
            table.schema,
            compression="snappy",
            use_dictionary=_repeating_columns(table),
            dictionary_pagesize_limit=_DICTIONARY_BYTES,
        )
        self._recent.append(table)
        self._bytes += table.get_total_buffer_size() + _CHUNK_BYTES * sum(each.num_chunks - 1 for each in table.columns)
        self._rows += table.num_rows
        size = batch.nbytes
        most_bytes = _ROW_GROUP_BYTES // 2 if self._rows >= _ENOUGH_ROWS else _ROW_GROUP_BYTES
        if self._bytes >= most_bytes or self._rows >= _ROW_GROUP_ROWS or size > len(batch) * _HUGE_ROW_BYTES:
            self._flush()
        elif len(self._recent) == _TABLES_PER_MERGE:
            # Each tiny table costs far more memory than its values do.
            recent = pa.concat_tables(self._recent)
            # Merging a large one would give its absent columns, which share their nulls, memory of their own.
            self._merged.append(
                recent.combine_chunks() if len(recent) * recent.num_columns < _MOST_MERGED_CELLS else recent
            )
            self._recent = []
        return size

    def close(self) -> None:
        if self._writer:
            self._flush()
            self._writer.close()
            self.metadata = self._writer.writer.metadata

    def __del__(self) -> None:
        self._sink.target = None

    def _flush(self) -> None:
        deadline.check()
        if self._rows:
            self._writer.write_table(pa.concat_tables(self._merged + self._recent), self._rows)
        self._merged, self._recent, self._bytes, self._rows = [], [], 0, 0


def _repeating_columns(table: pa.Table) -> list[str] | bool:
    """Those that gain by a dictionary. For one of ids, it costs a third more time and makes the file larger."""
    if len(table) < _SAMPLE_ROWS:
        return True
    sample = zip(table.column_names, table[:_SAMPLE_ROWS].columns, strict=True)
    leaves = {path: values for name, column in sample for path, values in _leaves(name, column)}
    if not all(_is_flat(values.type) for values in leaves.values()):
        return True
    return [path for path, values in leaves.items() if len(values.unique()) <= _DISTINCT_SHARE * len(values)]


def _leaves(path: str, values: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """Each with its path, as Parquet spells it."""
    if pa.types.is_struct(values.type):
        for field, member in zip(values.type, values.flatten(), strict=True):
            yield from _leaves(f"{path}.{field.name}", member)
    elif pa.types.is_list(values.type):
        yield from _leaves(f"{path}.list.element", pc.list_flatten(values))
    else:
        yield path, values


def _is_flat(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_primitive(kind) or pa.types.is_decimal128(kind))


class _Sink:
    """Arrow finishes a file when its writer is collected; a footer would make half a file look whole."""

    closed = False

    def __init__(self, target: IO[bytes]) -> None:
        self.target: IO[bytes] | None = target

    def write(self, data: bytes) -> None:
        if self.target is not None:
            self.target.write(data)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass
