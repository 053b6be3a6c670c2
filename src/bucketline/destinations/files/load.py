"""The first step of a load: its files' records become objects beside the ledger, where no consumer looks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from bucketline.core import deadline
from bucketline.core.errors import BadData, BucketlineError, InvalidRequest
from bucketline.core.pools import read_ahead
from bucketline.destinations.buffers import BadRows, UntypedBuffer
from bucketline.destinations.files.folders import Folders
from bucketline.destinations.files.options import FilesOptions
from bucketline.destinations.files.rolling_writer import (
    Layout,
    RollingWriter,
    Uploads,
    undated,
    uploading,
)
from bucketline.destinations.files.staging_area import CLEAN_UP_SECONDS, remove_staging, staging_folder
from bucketline.destinations.load import Load, LoadPlan, Staged
from bucketline.formats.base import Findings
from bucketline.formats.registry import writer_named
from bucketline.records.bad_rows import refuse
from bucketline.records.batch import BadRow, Batch, JsonBatch, Origin, TableBatch
from bucketline.records.partitions.partitioner import Partitioner
from bucketline.storage.object_info import ObjectInfo

SHARED_BYTES = 4 << 20
"""A file whose records take more memory than this gets objects of its own."""
READ_AHEAD_BYTES = 28 << 20


@dataclass
class StagedObjects(Staged):
    infos: list[ObjectInfo] = field(default_factory=list)
    """The staged object of each output."""


@dataclass(frozen=True)
class Stager:
    """All that staging needs. It holds no ledger, so a cluster's worker can be given it."""

    options: FilesOptions
    folders: Folders
    kept_types: Mapping[str, str]
    refused_folders: Mapping[str, str]
    """The store's message for each `undated` folder in which it has refused a name."""

    @contextmanager
    def __call__(self, plan: LoadPlan) -> Iterator["FilesLoad"]:
        staged, load = StagedObjects(kept_types=dict(self.kept_types)), None
        folder = staging_folder(self.folders.state, staged.load)
        try:
            with uploading(folder) as uploads:
                yield (load := FilesLoad(plan, staged, self, uploads))
        except BaseException:
            # A courtesy only: whatever stays is swept a day later. A finished load may have been claimed.
            with suppress(BucketlineError), deadline.within(CLEAN_UP_SECONDS, detached=True):
                if not (load and load.is_finished):
                    remove_staging(folder)
            raise


class FilesLoad(Load["_File", StagedObjects]):
    def __init__(self, plan: LoadPlan, staged: StagedObjects, stager: Stager, uploads: Uploads) -> None:
        super().__init__(plan, staged)
        self.options = options = stager.options
        self.is_finished = False
        self._uploads = uploads
        self._refused_folders = stager.refused_folders
        folders = stager.folders
        self._layout = Layout(
            folders.dest, options.output_format, options.object_size, options.batch_size, options.object_prefix
        )
        self._partitioner = Partitioner(options.partition_by)
        self._legal_partitions: set[str] = set()
        self.streaming: set[_File] = set()
        self._own: list[RollingWriter] = []
        self._shared = self.new_outputs()
        self._untyped: UntypedBuffer | None = None
        self._bad_rows = None
        if folders.bad_rows:
            layout = Layout(folders.bad_rows, "jsonl", options.object_size, holds_bad_rows=True)
            self._bad_rows = RollingWriter(layout, uploads, staged.time)

    def file_writer(self, origin: Origin) -> "_File":
        return _File(self, origin)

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
            self._layout.folder.store.check_name(key := self._layout.key(partition, self.staged.time))
        except InvalidRequest as illegal:
            raise BadData(str(illegal)) from None
        if refusal := self._refused_folders.get(undated(self._layout.folder.store.url(key))):
            raise BadData(f"The destination refuses the name that its records need: {refusal}")

    def write(self, outputs: RollingWriter, partition: str, batch: Batch) -> None:
        if partition and self._layout.writer.needs_schema and isinstance(batch, TableBatch):
            batch = TableBatch(self._partitioner.for_parquet(partition, batch.table), batch.rows)
        outputs.write(partition, batch)

    def join(self, file: "_File") -> None:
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

    def finish(self) -> StagedObjects:
        if self._untyped:
            self._write_untyped(self._untyped)
        for outputs in filter(None, [*self._own, self._shared, self._bad_rows]):
            outputs.close()
        for outputs in filter(None, [*self._own, self._shared, self._bad_rows]):
            for future in outputs.sealed:
                self.staged.outputs.append(future.result().output)
                self.staged.infos.append(future.result().info)
        self.is_finished = True
        return self.staged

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

    def __init__(self, load: FilesLoad, origin: Origin) -> None:
        self._load = load
        self._needs_schema = writer_named(load.options.output_format).needs_schema
        self.bad_rows = BadRows(origin, load.options.max_bad_rows)
        self.on_bad_row: Callable[[BadRow], None] | None = self.bad_rows.add if load.options.bad_rows else None
        self.records = 0
        self.held: list[tuple[str, Batch]] = []
        self.outputs: RollingWriter | None = None
        self.untyped: UntypedBuffer | None = None

    def write(self, batches: Iterator[Batch], findings: Findings) -> None:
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
        return READ_AHEAD_BYTES // max(batch.nbytes, 1) if self._needs_schema and len(self._load.streaming) == 1 else 1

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
            return self._needs_schema
        if self._load.options.infer_types:
            return True
        # A large file of plain text columns has nothing to decide, so it need not wait on the scratch disk.
        return self._needs_schema and not (self.outputs and _is_plain_text(batch))


def _is_plain_text(batch: TableBatch) -> bool:
    schema = batch.table.schema
    return not schema.metadata and all(str(column.type) == "string" and not column.metadata for column in schema)


def _as_lines(batch: Batch) -> JsonBatch:
    """Encoded now, so that a value which cannot be written fails its own file and not the shared output."""
    if isinstance(batch, JsonBatch):
        return batch
    return JsonBatch(bytes(batch.to_ndjson()).split(b"\n")[:-1], batch.rows)
