"""The first step of a load: its files' records become objects beside the ledger, where no consumer looks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING

from bucketline.core.errors import BadData, InvalidRequest
from bucketline.core.pools import CORES, read_ahead
from bucketline.destinations.buffers import BadRows, WaitingBatches
from bucketline.destinations.files.earlier_outputs import fields_of, undated
from bucketline.destinations.files.folders import Folders
from bucketline.destinations.files.options import FilesOptions
from bucketline.destinations.files.partitions import LoadPartitions
from bucketline.destinations.files.rolling_writer import Layout, RollingWriter, Uploads
from bucketline.destinations.files.staging_area import staging
from bucketline.destinations.load import Load, LoadPlan, Staged
from bucketline.destinations.tables.rules import require_shared_column
from bucketline.formats.base import Findings
from bucketline.records.bad_rows import refuse
from bucketline.records.batch import Batch, JsonBatch, Origin, RejectedRow, TableBatch
from bucketline.records.partitions.partitioner import Partitioner
from bucketline.storage.object_info import ObjectInfo
from bucketline.transforms.field_spec import FieldSpec
from bucketline.transforms.options import LINEAGE

if TYPE_CHECKING:
    from bucketline.records.schema import SchemaInference

SHARED_BYTES = 4 << 20
"""A file whose records take more memory than this gets objects of its own."""
READ_AHEAD_BYTES = 28 << 20


@dataclass
class StagedObjects(Staged):
    infos: list[ObjectInfo] = field(default_factory=list)
    """The staged object of each output."""
    folder_schema: bytes | None = None
    """That of its objects, in a format that has one."""
    ledger_schema: bytes | None = None
    """The ledger's when the load was read."""
    refusal: str | None = None
    """Why its files cannot be written together."""


@dataclass(frozen=True)
class Stager:
    """All that staging needs. It holds no ledger, so a cluster's worker can be given it."""

    options: FilesOptions
    folders: Folders
    kept_types: Mapping[str, str]
    refused_folders: Mapping[str, str]
    """The store's message for each `undated` folder in which it has refused a name."""
    replaced_columns: Set[str]
    """Under replace, fields of the objects that are there, in lower case."""
    mapping: Sequence[FieldSpec]

    def new_load(self, plan: LoadPlan, staged: StagedObjects, uploads: Uploads) -> "FilesLoad":
        return FilesLoad(plan, staged, self, uploads)

    @contextmanager
    def __call__(self, plan: LoadPlan) -> Iterator["FilesLoad"]:
        staged, load = StagedObjects(kept_types=dict(self.kept_types)), None
        with staging(self.folders.state, staged.load, lambda: bool(load and load.is_finished)) as uploads:
            yield (load := self.new_load(plan, staged, uploads))


class FilesLoad(Load["LoadFile", StagedObjects]):
    def __init__(self, plan: LoadPlan, staged: StagedObjects, stager: Stager, uploads: Uploads) -> None:
        super().__init__(plan, staged)
        self.options = options = stager.options
        self.is_finished = False
        self._uploads = uploads
        self.replaced_columns, self.mapping = stager.replaced_columns, stager.mapping
        self._refused_folders = stager.refused_folders
        folders = stager.folders
        self._layout = Layout(
            folders.dest, options.output_format, options.object_size, options.batch_size, options.object_prefix
        )
        self._partitioner = Partitioner(options.partition_by, empty_is_null=self._layout.writer.needs_schema)
        self._legal_partitions: set[str] = set()
        self.partitions = LoadPartitions(self._require_legal) if self._partitioner.reads_values else None
        self.streaming: set[LoadFile] = set()
        self._own: list[RollingWriter] = []
        self._shared = self.new_outputs()
        self._waiting = WaitingBatches()
        self._waiting_files: list[tuple[str, int]] = []
        """Each with the number of its batches."""
        self.inference: SchemaInference | None = None
        self._bad_rows = None
        if folders.bad_rows:
            layout = Layout(folders.bad_rows, "jsonl", options.object_size, holds_bad_rows=True)
            self._bad_rows = RollingWriter(layout, uploads, staged.time)

    def file_writer(self, origin: Origin) -> "LoadFile":
        return LoadFile(self, origin)

    def new_outputs(self) -> RollingWriter:
        origins_of = self.partitions.origins if self.partitions else lambda rows: ()
        return RollingWriter(self._layout, self._uploads, self.staged.time, origins_of)

    def new_inference(self) -> "SchemaInference":
        from bucketline.records.schema import SchemaInference  # Plain text never needs it, and it is slow to import.

        return SchemaInference(True, self.staged.kept_types)

    def split(
        self, batch: Batch, origin: str, reject: Callable[[RejectedRow], None] | None
    ) -> Iterator[tuple[str, Batch]]:
        """With `partitions`, the records stay together, and must wait."""
        if self.partitions:
            batch, folders = self._partitioner.folders(batch, self.staged.time, reject)
            yield from [("", self.partitions.keyed(batch, folders, origin))] if folders else []
            return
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

    def write(self, outputs: RollingWriter, partition: str, batch: Batch, origin: str | None) -> None:
        outputs.write(partition, batch, origin)

    def join(self, file: "LoadFile") -> None:
        if file.outputs:
            self._own.append(file.outputs)
        for partition, batch in file.held:
            self._shared.write(partition, batch, file.location)
        file.add_types()
        if file.waiting:
            self._waiting.absorb(file.waiting)
            self._waiting_files.append((file.location, file.waiting_count))
        for batch in file.bad_rows.drain():
            assert self._bad_rows
            self._bad_rows.write("", batch)

    def finish(self) -> StagedObjects:
        self._write_waiting()
        positions = {file.location: position for position, file in enumerate(self.staged.files)}
        for outputs in filter(None, [*self._own, self._shared, self._bad_rows]):
            outputs.close()
        for outputs in filter(None, [*self._own, self._shared, self._bad_rows]):
            for future in outputs.sealed:
                future.result().output.files = _ranges(positions[origin] for origin in future.result().origins)
                self.staged.outputs.append(future.result().output)
                self.staged.infos.append(future.result().info)
        self.is_finished = True
        return self.staged

    def _write_waiting(self) -> None:
        if self.inference:
            plan = self.inference.plan()
            self.staged.types = plan.choices
            self._write_converted(plan.with_inferred_types)
        elif self.partitions:
            self._write_converted(lambda batch: batch)

    def _write_converted(self, convert: Callable[[Batch], Batch]) -> None:
        def converted() -> Iterator[tuple[str, Batch, str | None]]:
            batches = self._waiting.drain()
            if self.partitions:
                yield from ((*each, None) for each in self.partitions.by_folder(map(convert, batches)))
                return
            for origin, count in self._waiting_files:
                for batch in islice(batches, count):
                    for partition, part in self.split(batch, origin, None):
                        yield partition, convert(part), origin

        with closing(self._waiting), read_ahead(converted()) as parts:
            for partition, part, origin in parts:
                self.write(self._shared, partition, part, origin)


class LoadFile:
    """One file's records, kept apart from all others until it has been read to its end."""

    def __init__(self, load: FilesLoad, origin: Origin) -> None:
        self._load = load
        self.location = origin.location
        self.bad_rows = BadRows(origin, load.options.max_bad_rows)
        self.on_bad_row: Callable[[RejectedRow], None] | None = self.bad_rows.add if load.options.bad_rows else None
        self.records = 0
        self.held: list[tuple[str, Batch]] = []
        self.outputs: RollingWriter | None = None
        self.waiting: WaitingBatches | None = None
        self.waiting_count = 0
        self._inference: SchemaInference | None = None
        self._fields: set[str] = set()

    def write(self, batches: Iterator[Batch], findings: Findings) -> None:
        self._take_all(batches)
        self.bad_rows.require_few(self.records + findings.filtered)
        if columns := self._load.replaced_columns:
            require_shared_column(columns, self._fields, findings.header, str.lower, self._load.mapping)

    def add_types(self) -> None:
        """To those of its load."""
        if self._inference:
            self._load.inference = self._load.inference or self._load.new_inference()
            self._load.inference.merge(self._inference)

    def wait(self, batch: Batch) -> None:
        self.waiting = self.waiting or WaitingBatches()
        self.waiting.add(batch)
        self.waiting_count += 1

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
        if self.waiting:
            self.waiting.close()
        if self.outputs:
            self.outputs.discard()

    def _depth(self, batch: Batch) -> int:
        """Once each core has a file, more threads only wait for each other."""
        return int(len(self._load.streaming) < max(CORES, 2))

    def _take(self, batch: Batch) -> None:
        if waits := self._load.options.infer_types and isinstance(batch, TableBatch):
            self._inference = self._inference or self._load.new_inference()
            batch = self._inference.observe(batch, self.on_bad_row or refuse)
        for partition, part in self._split(batch):
            if waits:
                self.wait(part)
            elif self._load.partitions:
                self.wait(part if self.outputs and _is_plain_text(part) else _as_lines(part))
            elif self.outputs:
                self._load.write(self.outputs, partition, part, self.location)
            else:
                self.held.append((partition, _as_lines(part)))

    def _split(self, batch: Batch) -> Iterator[tuple[str, Batch]]:
        if self._load.replaced_columns and self._fields.isdisjoint(self._load.replaced_columns - set(LINEAGE)):
            self._fields.update(map(str.lower, _field_names(batch)))
        for partition, part in self._load.split(batch, self.location, self.on_bad_row):
            self.records += len(part)
            yield partition, part


def _field_names(batch: Batch) -> Iterable[str]:
    return (
        batch.table.column_names if isinstance(batch, TableBatch) else chain.from_iterable(map(fields_of, batch.lines))
    )


def _is_plain_text(batch: Batch) -> bool:
    """Which can always be written."""
    return isinstance(batch, TableBatch) and all(kind == "string" for kind in batch.table.schema.types)


def _ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    runs = (list(run) for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]))
    return [(run[0][1], run[-1][1] + 1) for run in runs]


def _as_lines(batch: Batch) -> JsonBatch:
    """Encoded now, so that a value which cannot be written fails its own file and not the shared output."""
    if isinstance(batch, JsonBatch):
        return batch
    return JsonBatch(bytes(batch.to_ndjson()).split(b"\n")[:-1], batch.rows)
