"""The first step of a load: its files' records become objects beside the ledger, where no consumer looks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from bucketline.core import deadline, progress
from bucketline.core.errors import BadData, BucketlineError, InvalidRequest
from bucketline.core.pools import read_ahead
from bucketline.destinations.base import Staged
from bucketline.destinations.buffers import BadRows, UntypedBuffer
from bucketline.destinations.files.rolling_writer import (
    Layout,
    RollingWriter,
    StagedOutput,
    Uploads,
    undated,
    uploading,
)
from bucketline.destinations.files.staging_area import CLEAN_UP_SECONDS, remove_staging, staging_folder
from bucketline.extract.extractor import extract
from bucketline.extract.reader import Reader
from bucketline.formats.base import Findings
from bucketline.formats.registry import writer_named
from bucketline.ingestion.locations import Places
from bucketline.ingestion.options import IngestOptions
from bucketline.records.bad_rows import refuse
from bucketline.records.batch import BadRow, Batch, JsonBatch, Origin, TableBatch
from bucketline.records.partitions.partitioner import Partitioner
from bucketline.storage.gcs.names import check_name
from bucketline.storage.store import ObjectInfo

SHARED_BYTES = 4 << 20
"""A file whose records take more memory than this gets objects of its own."""
READ_AHEAD_BYTES = 28 << 20


@dataclass
class StagedObjects(Staged):
    outputs: list[StagedOutput] = field(default_factory=list)


def stage(
    options: IngestOptions,
    places: Places,
    kept_types: Mapping[str, str],
    refused_folders: Mapping[str, str],
    files: list[ObjectInfo],
    reader: Reader,
    advance: progress.Advance = progress.ignore,
) -> StagedObjects:
    """Needs nothing of the ledger, and has no effect that matters unless it is claimed afterwards.

    `refused_folders` holds the store's message for each `undated` folder in which it has refused a name.
    """
    assert places.state
    staged = StagedObjects(kept_types=dict(kept_types))
    folder = staging_folder(places.state, staged.load)
    try:
        with uploading(folder) as uploads:
            load = _Load(options, places, uploads, staged, refused_folders)
            with extract(places.source.store, files, reader, lambda origin: _File(load, origin), advance) as outcomes:
                staged.gather(outcomes, load.join)
            load.finish()
    except BaseException:
        # A courtesy only: whatever stays is swept a day later.
        with suppress(BucketlineError), deadline.within(CLEAN_UP_SECONDS, detached=True):
            remove_staging(folder)
        raise
    return staged


class _Load:
    def __init__(
        self,
        options: IngestOptions,
        places: Places,
        uploads: Uploads,
        staged: StagedObjects,
        refused_folders: Mapping[str, str],
    ) -> None:
        assert places.dest
        self.options = options
        self.staged = staged
        self._uploads = uploads
        self._refused_folders = refused_folders
        self._layout = Layout(
            places.dest, options.output_format, options.object_size, options.batch_size, options.object_prefix
        )
        self._partitioner = Partitioner(options.partition_by)
        self._legal_partitions: set[str] = set()
        self.streaming: set[_File] = set()
        self._own: list[RollingWriter] = []
        self._shared = self.new_outputs()
        self._untyped: UntypedBuffer | None = None
        self._bad_rows = None
        if places.bad_rows:
            layout = Layout(places.bad_rows, "jsonl", options.object_size, holds_bad_rows=True)
            self._bad_rows = RollingWriter(layout, uploads, staged.time)

    def new_outputs(self) -> RollingWriter:
        return RollingWriter(self._layout, self._uploads, self.staged.time)

    def new_untyped(self) -> UntypedBuffer:
        return UntypedBuffer(self.options.infer_types, self.staged.kept_types)

    def split(self, batch: Batch, reject: Callable[[BadRow], None] | None) -> Iterator[tuple[str, Batch]]:
        for partition, part in self._partitioner.split(batch, self.staged.time, reject):
            if partition not in self._legal_partitions:
                self._require_legal(partition)
                self._legal_partitions.add(partition)
            yield partition, part

    def _require_legal(self, partition: str) -> None:
        """Before the claim, a name that cannot be published fails only the file that needs it."""
        try:
            check_name(key := self._layout.key(partition, self.staged.time))
        except InvalidRequest as illegal:
            raise BadData(str(illegal)) from None
        if refusal := self._refused_folders.get(undated(self._layout.folder.store.url(key))):
            raise BadData(f"The destination refuses the name that its records need: {refusal}")

    def write(self, outputs: RollingWriter, partition: str, batch: Batch) -> None:
        if partition and self._layout.writer.needs_schema and isinstance(batch, TableBatch):
            batch = TableBatch(self._partitioner.for_parquet(partition, batch.table), batch.rows)
        outputs.write(partition, batch)

    def join(self, file: "_File") -> None:
        """Take in a file that has been read whole."""
        if file.outputs:
            self._own.append(file.outputs)
        for partition, batch in file.held:
            self._shared.write(partition, batch)
        if file.untyped:
            self._untyped = self._untyped or self.new_untyped()
            self._untyped.absorb(file.untyped)
        for batch in file.bad_rows.drain():
            assert self._bad_rows
            self._bad_rows.write("", batch)

    def finish(self) -> None:
        if self._untyped:
            self._write_untyped(self._untyped)
        for outputs in filter(None, [*self._own, self._shared, self._bad_rows]):
            outputs.close()
        for outputs in filter(None, [*self._own, self._shared, self._bad_rows]):
            self.staged.outputs += [future.result() for future in outputs.sealed]

    def _write_untyped(self, untyped: UntypedBuffer) -> None:
        plan = untyped.inference.plan()
        self.staged.types = plan.choices
        convert = plan.convert if self._layout.writer.needs_schema else plan.with_inferred_types

        def converted() -> Iterator[tuple[str, Batch]]:
            for batch in untyped.drain():
                for partition, part in self.split(batch, None):
                    yield partition, convert(part)

        with read_ahead(converted()) as parts:
            for partition, part in parts:
                self.write(self._shared, partition, part)


class _File:
    """One file's records, kept apart from all others until it has been read to its end."""

    def __init__(self, load: _Load, origin: Origin) -> None:
        self._load = load
        self._to_parquet = writer_named(load.options.output_format).needs_schema
        self.bad_rows = BadRows(origin, load.options.max_bad_rows)
        self.on_bad_row: Callable[[BadRow], None] | None = self.bad_rows.add if load.options.bad_rows else None
        self.records = 0
        self.held: list[tuple[str, Batch]] = []
        self.outputs: RollingWriter | None = None
        self.untyped: UntypedBuffer | None = None

    def receive(self, batches: Iterator[Batch], findings: Findings) -> None:
        self._take_all(batches)
        self.bad_rows.require_few(self.records)

    def _take_all(self, batches: Iterator[Batch]) -> None:
        first, size = [], 0
        for batch in batches:
            first.append(batch)
            if (size := size + batch.nbytes) > SHARED_BYTES:
                break
        else:
            for batch in first:
                self._take(batch)
            return
        self.outputs = self._load.new_outputs()
        self._load.streaming.add(self)
        with read_ahead(batches, self._depth) as rest:
            while first:
                self._take(first.pop(0))
            for batch in rest:
                self._take(batch)
        self._load.streaming.remove(self)
        self.outputs.close()

    def discard(self) -> None:
        self._load.streaming.discard(self)
        self.bad_rows.close()
        if self.untyped:
            self.untyped.close()
        if self.outputs:
            self.outputs.discard()

    def _depth(self, batch: Batch) -> int:
        """Parquet is encoded a row group at a time. With no other file to parse meanwhile, parse more of this one."""
        return READ_AHEAD_BYTES // max(batch.nbytes, 1) if self._to_parquet and len(self._load.streaming) == 1 else 1

    def _take(self, batch: Batch) -> None:
        waits = self._needs_plan(batch)
        if waits:
            self.untyped = self.untyped or self._load.new_untyped()
            batch = self.untyped.inference.observe(batch, self.on_bad_row or refuse)
        for partition, part in self._load.split(batch, self.on_bad_row):
            self.records += len(part)
            if waits and self.untyped:
                self.untyped.add(part)
            elif self.outputs:
                self._load.write(self.outputs, partition, part)
            else:
                self.held.append((partition, _as_lines(part)))

    def _needs_plan(self, batch: Batch) -> bool:
        if not isinstance(batch, TableBatch):
            return self._to_parquet
        if self._load.options.infer_types:
            return True
        # A large file of plain text columns has nothing to decide, so it need not wait on the scratch disk.
        return self._to_parquet and not (self.outputs and _is_plain_text(batch))


def _is_plain_text(batch: TableBatch) -> bool:
    schema = batch.table.schema
    return not schema.metadata and all(str(column.type) == "string" and not column.metadata for column in schema)


def _as_lines(batch: Batch) -> JsonBatch:
    """Encoded now, so that a value which cannot be written fails its own file and not the shared output."""
    if isinstance(batch, JsonBatch):
        return batch
    return JsonBatch(bytes(batch.to_ndjson()).split(b"\n")[:-1], batch.rows)
