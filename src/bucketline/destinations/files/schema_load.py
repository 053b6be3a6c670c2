"""A load in a format such as Parquet, all of whose objects get the folder's one schema."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from bucketline.core.errors import BadData
from bucketline.core.pools import read_ahead
from bucketline.destinations.files.early_types import EarlyTypes, as_read
from bucketline.destinations.files.load import READ_AHEAD_BYTES, FilesLoad, LoadFile, StagedObjects, Stager
from bucketline.destinations.files.parquet_objects import batches_of
from bucketline.destinations.files.rolling_writer import RollingWriter, Uploads
from bucketline.destinations.files.schema import FolderSchema
from bucketline.destinations.files.schema_drafts import Draft, Drafts
from bucketline.destinations.load import LoadPlan
from bucketline.records.bad_rows import refuse
from bucketline.records.batch import Batch, JsonBatch, Origin, TableBatch
from bucketline.records.json_shapes import short_runs
from bucketline.records.quoting import shown
from bucketline.records.schema import Plan
from bucketline.storage.transfer import discard


@dataclass(frozen=True)
class SchemaStager(Stager):
    ledger_schema: bytes | None = None
    schema: bytes | None = None
    """The ledger's, or else that of the objects that are there."""
    is_transformed: bool = False
    """A query or a function follows the mapping."""

    def new_load(self, plan: LoadPlan, staged: StagedObjects, uploads: Uploads) -> "SchemaLoad":
        staged.ledger_schema = self.ledger_schema
        return SchemaLoad(plan, staged, self, uploads)


class SchemaLoad(FilesLoad):
    def __init__(self, plan: LoadPlan, staged: StagedObjects, stager: SchemaStager, uploads: Uploads) -> None:
        super().__init__(plan, staged, stager, uploads)
        self.schema = FolderSchema(stager.schema, stager.options.infer_types)
        self.is_transformed = stager.is_transformed
        self.early_texts: dict[str, set[str]] = {}
        """By file, the columns of text that were written early in an inferred type."""
        self.evolution = self.schema.evolution()
        self._drafts = Drafts()

    def file_writer(self, origin: Origin) -> "_SchemaFile":
        return _SchemaFile(self, origin)

    def write(self, outputs: RollingWriter, partition: str, batch: Batch, origin: str | None) -> None:
        assert isinstance(batch, TableBatch)
        outputs.write(partition, TableBatch(self._stored(partition, batch.table), batch.rows), origin)

    def join(self, file: LoadFile) -> None:
        assert isinstance(file, _SchemaFile)
        if file.draft and file.waiting:
            self._drafts.add(file.draft, file.waiting)
            file.waiting = None
        super().join(file)

    def finish(self) -> StagedObjects:
        with closing(self._drafts):
            return super().finish()

    def _write_waiting(self) -> None:
        if not (written := [file for file in self.staged.files if file.records]):
            return
        try:
            plan, self.staged.folder_schema, valueless = self.schema.plan(self.evolution)
        except BadData as refusal:
            self.staged.refusal = str(refusal)
            return
        if valueless:
            names = ", ".join(map(shown, valueless[:5])) + (", ..." if len(valueless) > 5 else "")
            self.staged.note(written[0].location, f"A field gets its column with its first value. Only nulls: {names}.")
        self._write_converted(plan.convert)
        for outputs in self._own:
            self._rewrite_unlike(outputs, plan)
        self._own += self._drafts.standing(plan.schema)
        again = ((origin, plan.convert(batch)) for origin, batch in self._drafts.withdraw_others(plan.schema))
        with read_ahead(again) as converted:
            for origin, batch in converted:
                self.write(self._shared, "", batch, origin)

    def _rewrite_unlike(self, outputs: RollingWriter, plan: Plan) -> None:
        """A large file was written as it was read, and others may have brought more columns or other types since."""
        sealed, outputs.sealed, store = outputs.sealed, [], self._uploads.staging.store
        for future in sealed:
            staged = future.result()
            if staged.schema == self._stored(staged.partition, pa.Table.from_batches([], plan.schema)).schema:
                outputs.sealed.append(future)
                continue
            [origin] = staged.origins
            for batch in batches_of(store, staged.info):
                self.write(outputs, staged.partition, plan.convert(as_read(batch, self.early_texts[origin])), origin)
            discard(store, staged.info)
        outputs.close()  # Or every file of the load would hold a row group in memory.

    def _stored(self, partition: str, table: pa.Table) -> pa.Table:
        return self._partitioner.for_parquet(partition, table) if partition else table


class _SchemaFile(LoadFile):
    _load: SchemaLoad

    def __init__(self, load: SchemaLoad, origin: Origin) -> None:
        super().__init__(load, origin)
        self.evolution = load.schema.evolution()
        self._early = EarlyTypes(load.schema, self.evolution, is_transformed=load.is_transformed)
        self.draft: Draft | None = None
        self._json = load.schema.json_evolution(self.evolution)
        self._drafted: pa.Schema | None = None
        """That of the last parsed batch. While it stays the same, so does the plan."""

    def discard(self) -> None:
        self._drop_draft()
        super().discard()

    def add_types(self) -> None:
        self._load.evolution.merge(self.evolution)
        if self.outputs:
            self._load.early_texts[self.location] = self._early.texts or set()

    def _take_all(self, batches: Iterator[Batch]) -> None:
        super()._take_all(batches)
        self._load.schema.require_same_types(self.evolution)
        if self.draft:
            self.draft.outputs.close()

    def _depth(self, batch: Batch) -> int:
        """Parquet is encoded a row group at a time. With no other file to parse meanwhile, parse more of this one."""
        size = batch.nbytes * (2 if isinstance(batch, JsonBatch) else 1)  # It may come with its columns.
        return max(READ_AHEAD_BYTES // max(size, 1), 1) if len(self._load.streaming) == 1 else super()._depth(batch)

    def _take(self, batch: Batch) -> None:
        if (parsed := self._json.observe_parsed(batch)) is not None:
            self._keep(batch, parsed)
            return
        batch = self._load.schema.observe(self._json, batch, self.on_bad_row or refuse)
        for part in short_runs(batch):
            self._keep(part, None)

    def _keep(self, batch: Batch, parsed: pa.Table | None) -> None:
        load = self._load
        if len(batch) and (self.draft or (self.outputs and not self.records and not load.options.partition_by)):
            self._add_to_draft(batch, parsed)
        # A large file need not wait on the scratch disk, if its objects can be read back.
        is_early = self.outputs and load.options.output_format == "parquet" and not load.partitions
        plan = self._early.plan(batch) if is_early else None
        for partition, part in self._split(batch):
            if plan and self.outputs:
                load.write(self.outputs, partition, plan.convert(part), self.location)
            else:
                self.wait(part)

    def _add_to_draft(self, batch: Batch, parsed: pa.Table | None) -> None:
        if parsed is None or self._drafted is None or parsed.schema != self._drafted:
            plan = self._load.schema.plan_so_far(self.evolution) if isinstance(batch, JsonBatch) else None
            if not plan or (self.draft and self.draft.plan.schema != plan.schema):
                self._drop_draft()
                return
            self.draft = self.draft or Draft(self.location, plan, self._load.new_outputs())
        assert self.draft
        self._drafted = None if parsed is None else parsed.schema
        self.draft.write(batch if parsed is None else TableBatch(parsed, batch.rows))

    def _drop_draft(self) -> None:
        if self.draft:
            self.draft.outputs.discard()
        self.draft = None
