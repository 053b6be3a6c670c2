"""Rewriting a table's data files, one at a time and a slice at a time."""

import tempfile
import uuid
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bucketline.core import deadline
from bucketline.core.errors import StateError
from bucketline.core.pools import Pool
from bucketline.delta.log import TableLog
from bucketline.delta.schema import TableSchema
from bucketline.delta.snapshot import DataFile, download, key_of, live_files
from bucketline.destinations.delta.writer import DataWriter, Edits, as_stored, removal
from bucketline.destinations.files.rolling_writer import Layout, uploading
from bucketline.destinations.tables.widening import CannotWiden, widened_values
from bucketline.ledger.entries import TableHead
from bucketline.records.quoting import shown
from bucketline.storage.locations import Address

SLICE_BYTES = 4 << 20
SLICE_ROWS = 1 << 14
OWN_FILE_ROWS = 100_000
"""A file of this many rows is rewritten by itself, which keeps its range of values as narrow as it was."""

_FETCHERS = 4


@dataclass(frozen=True)
class Target:
    """A version of a table, and how files are written for the next. A cluster's worker can be given it."""

    layout: Layout
    staging: Address
    head: TableHead | None
    schema: TableSchema
    """That of the next version."""
    needed: Collection[str]
    """The columns whose statistics are always recorded."""

    @cached_property
    def retyped(self) -> list[str]:
        """The columns that widen, so that every file that has one must be rewritten."""
        return self.schema.retyped(TableSchema.of(self.head))


@dataclass
class Copy:
    """A data file on the scratch disk."""

    file: DataFile
    path: Path


class Editor:
    def __init__(self, target: Target, writer: DataWriter, scratch: Path) -> None:
        self.target = target
        self.writer = writer
        self._scratch = scratch
        self._old = TableSchema.of(target.head)
        self._removals = Edits()

    def files(self, statistics: Sequence[str] = ()) -> list[DataFile]:
        """Oldest first, with statistics for these columns."""
        if not (head := self.target.head):
            return []
        known = [name for name in statistics if name in self._old.metadata and name not in self._old.partitions]
        return live_files(TableLog(self.target.layout.folder), head, known)

    def copies(self, files: Iterable[DataFile]) -> Generator[Copy, None, None]:
        """Each lasts until the next is drawn."""
        table = self.target.layout.folder

        def fetch(file: DataFile) -> Copy:
            return Copy(file, self.fetch(table, str(key_of(table, file.path))))

        with Pool(_FETCHERS) as pool:
            for copy in pool.in_order(fetch, files):
                yield copy
                copy.path.unlink()

    def fetch(self, folder: Address, key: str) -> Path:
        download(folder.store, folder.store.stat(key), path := self._scratch / uuid.uuid4().hex)
        return path

    def rows(self, copy: Copy, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """In the next version's types, and with the columns that its partition stands for."""
        names = self.target.schema.stored.names if columns is None else columns
        try:
            for stored in slices(copy.path, [name for name in names if name not in self._old.partitions]):
                arrays = [self._column(name, stored, copy.file) for name in names]
                yield pa.Table.from_arrays(arrays, schema=pa.schema(map(self.target.schema.stored.field, names)))
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
            raise StateError(
                f"The data file {copy.file.path} of {self.target.layout.folder.url} is damaged, or is not what the "
                f"table's log says ({type(error).__name__}). Restore it from a backup."
            ) from error

    def is_outdated(self, copy: Copy) -> bool:
        retyped = {name.lower() for name in self.target.retyped}
        return bool(retyped) and any(name.lower() in retyped for name in pq.read_schema(copy.path).names)

    def rewrite_outdated(self) -> None:
        for copy in self.copies(self.files() if self.target.retyped else ()):
            if self.is_outdated(copy):
                self.rewrite(copy)

    def rewrite(self, copy: Copy, change: Callable[[pa.Table], pa.Table] = lambda rows: rows) -> None:
        cut = self.writer.cut if (copy.file.records or 0) >= OWN_FILE_ROWS else lambda: None
        self.remove(copy.file)
        cut()
        for rows in self.rows(copy):
            self.writer.write(change(rows))
        cut()

    def remove(self, file: DataFile) -> None:
        self._removals.actions.append(removal(file, self._old.partitions))

    def finish(self) -> Edits:
        edits = self.writer.finish()
        edits.extend(self._removals)
        return edits

    def _column(self, name: str, stored: pa.Table, file: DataFile) -> pa.Array:
        if name in self._old.partitions:
            values = pa.repeat(pa.scalar(file.partition.get(name), self._old.stored.field(name).type), len(stored))
        elif name in stored.column_names and name in self._old.metadata:
            values = stored[name].combine_chunks().cast(self._old.stored.field(name).type)
        else:
            return pa.nulls(len(stored), self.target.schema.stored.field(name).type)
        if name not in self.target.retyped:
            return values.cast(self.target.schema.stored.field(name).type)
        try:
            return as_stored(
                widened_values(values.cast(self._old.arrow.field(name).type), self.target.schema.arrow.field(name).type)
            )
        except CannotWiden as cause:
            raise CannotWiden(f"the column {shown(name)} cannot widen, since {cause}") from None


@contextmanager
def editing(target: Target) -> Iterator[Editor]:
    """New files wait on the scratch disk, as the old ones do."""
    with tempfile.TemporaryDirectory(prefix="bucketline-") as scratch, uploading(target.staging, memory=0) as uploads:
        yield Editor(target, DataWriter(target.layout, uploads, target.schema, target.needed), Path(scratch))


def slices(path: Path, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """The rows of a Parquet file, with those of `columns` that it has, in whatever letter case."""
    with pq.ParquetFile(path, coerce_int96_timestamp_unit="us", buffer_size=1 << 20, pre_buffer=False) as file:
        footer, names = file.metadata, file.schema_arrow.names
        spelling = {name.lower(): name for name in (names if columns is None else columns)}
        size = sum(footer.row_group(place).total_byte_size for place in range(footer.num_row_groups))
        rows = min(SLICE_ROWS, 1 + SLICE_BYTES * footer.num_rows // max(size, 1))
        wanted = [name for name in names if name.lower() in spelling]
        # Each of Arrow's threads would keep a heap of its own.
        for batch in file.iter_batches(rows, columns=wanted, use_threads=False):
            deadline.check()
            table = pa.Table.from_batches([batch])
            respelled = [spelling.get(name.lower(), name) for name in table.column_names]
            yield table if respelled == table.column_names else table.rename_columns(respelled)
