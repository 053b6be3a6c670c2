"""The first step of a load: its files' records become Parquet objects beside the ledger, in the table's types."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import pyarrow as pa

from bucketline.core.errors import BadData
from bucketline.core.pools import read_ahead
from bucketline.delta.schema import TableSchema
from bucketline.destinations.buffers import BadRows, WaitingBatches
from bucketline.destinations.delta.matching import MergeRule, Part
from bucketline.destinations.delta.partitions import spec_of
from bucketline.destinations.delta.rows import UPSTREAM_FILE, Columns, FileCheck
from bucketline.destinations.delta.types import read_type, require_legal_names, table_type, with_remedy
from bucketline.destinations.delta.writer import DataWriter, Edits, as_stored, data_layout
from bucketline.destinations.files.folders import Folders
from bucketline.destinations.files.load import READ_AHEAD_BYTES, SHARED_BYTES, StagedObjects
from bucketline.destinations.files.options import FilesOptions
from bucketline.destinations.files.rolling_writer import Layout, RollingWriter, Uploads
from bucketline.destinations.files.staging_area import staging
from bucketline.destinations.load import Load, LoadPlan
from bucketline.destinations.tables.naming import SOURCE_FILE
from bucketline.destinations.tables.rules import require_shared_column
from bucketline.destinations.tables.schema import SchemaPlan
from bucketline.destinations.tables.widening import CannotWiden
from bucketline.formats.base import Findings
from bucketline.records.arrow import nested
from bucketline.records.arrow.column_types import STRING, is_json
from bucketline.records.arrow.conversion import convert
from bucketline.records.arrow.text_columns import text_scalar
from bucketline.records.bad_rows import refuse
from bucketline.records.batch import Batch, Origin, RejectedRow, TableBatch
from bucketline.records.json_shapes import short_runs
from bucketline.records.partitions.options import Level
from bucketline.transforms.field_spec import FieldSpec

_CELL_FORMATS = ("csv", "xlsx", "xml")


@dataclass
class StagedTable(StagedObjects):
    """Its `outputs` are the bad rows. The table's own files are known only once the commit is prepared."""

    basis: TableSchema = field(default_factory=TableSchema)
    """The table's columns when the load was read."""
    evolved: TableSchema = field(default_factory=TableSchema)
    """Those that it has with the load."""
    rows: Edits = field(default_factory=Edits)
    """New data files or, under merge, the rows that are to be merged."""
    size: int = 0
    """Of those rows, in memory."""
    rule: MergeRule | None = None
    mistyped: bool = False
    """A large file was written as text, and another file then gave one of its columns another type."""


@dataclass(frozen=True)
class TableStager:
    """All that staging needs. It holds no ledger, so a cluster's worker can be given it."""

    options: FilesOptions
    mapping: Sequence[FieldSpec]
    folders: Folders
    schema: TableSchema
    levels: list[Level]
    loaded: Collection[str]
    """The locations whose rows a file replaces."""
    may_stream: bool
    """Whether a large file of text may be written as it is read."""
    has_lineage: bool

    @contextmanager
    def __call__(self, plan: LoadPlan) -> Iterator["DeltaLoad"]:
        staged, load = StagedTable(basis=self.schema, evolved=self.schema), None
        with staging(self.folders.state, staged.load, lambda: bool(load and load.is_finished)) as uploads:
            yield (load := DeltaLoad(plan, staged, self, uploads))


class DeltaLoad(Load["_File", StagedTable]):
    def __init__(self, plan: LoadPlan, staged: StagedTable, stager: TableStager, uploads: Uploads) -> None:
        super().__init__(plan, staged)
        self.stager = stager
        self.columns = Columns(stager.options, stager.schema, stager.levels, staged.time, stager.has_lineage)
        self.is_finished = False
        self._uploads = uploads
        self._evolution = self.columns.evolution()
        self._parts: list[tuple[Part, int]] = []
        """Each file, with the number of its batches that wait."""
        self._waiting = WaitingBatches()
        self._streamed: list[tuple[DataWriter, Part]] = []
        self._wideners: dict[str, str] = {}
        """By column, the first file that needs it wider."""
        self._first_upstream: str | None = None
        """The first file whose records came with a `_source_file`."""
        self._bad_rows = None
        if folder := stager.folders.bad_rows:
            layout = Layout(folder, "jsonl", stager.options.object_size, holds_bad_rows=True)
            self._bad_rows = RollingWriter(layout, uploads, staged.time)

    def file_writer(self, origin: Origin) -> "_File":
        return _File(self, origin)

    def new_writer(self, schema: TableSchema) -> DataWriter:
        keys = map(self.columns.known, self.stager.options.primary_key)
        return DataWriter(
            data_layout(self.stager.folders.dest, self.stager.options), self._uploads, schema, {SOURCE_FILE, *keys}
        )

    def join(self, file: "_File") -> None:
        part = Part(file.location, frozenset([*file.check.fields, SOURCE_FILE]), file.location in self.plan.rereads)
        self._parts.append((part, file.batches))
        if file.check.fields.get(UPSTREAM_FILE, "").lower() == SOURCE_FILE:
            self._first_upstream = self._first_upstream or file.location
        self._wideners = dict.fromkeys(file.widens, file.location) | self._wideners
        self._evolution.merge(file.check.evolution)
        if file.writer:
            self._streamed.append((file.writer, part))
        self._waiting.absorb(file.waiting)
        for batch in file.bad_rows.drain():
            assert self._bad_rows
            self._bad_rows.write("", batch)

    def finish(self) -> StagedTable:
        staged = self.staged
        try:
            if any(file.records for file in staged.files):
                self._write(self._evolution.plan())
        except BadData as refusal:
            staged.refusal = with_remedy(refusal)
        finally:
            self._waiting.close()
        if self._bad_rows:
            self._bad_rows.close()
            for future in self._bad_rows.sealed:
                staged.outputs.append(future.result().output)
                staged.infos.append(future.result().info)
        self.is_finished = True
        return staged

    def _write(self, plan: SchemaPlan) -> None:
        staged, options = self.staged, self.stager.options
        staged.evolved = schema = self._schema(plan)
        for change in plan.widened:
            require_legal_names(change)
            staged.note(self._wideners.get(change.name, staged.files[0].location), str(change))
        if self._first_upstream and UPSTREAM_FILE not in staged.basis.metadata:
            staged.note(self._first_upstream, f"The records' own {SOURCE_FILE} is kept in the column {UPSTREAM_FILE}.")
        for writer, part in self._streamed:
            staged.rows.extend(writer.finish())
            staged.mistyped |= any(schema.arrow.field(name).type != STRING for name in part.columns)
        merges = options.write == "merge"
        writer = self.new_writer(TableSchema() if merges else schema)
        with read_ahead(self._converted(plan, numbered=merges)) as tables:
            for rows in tables:
                staged.size += rows.nbytes
                writer.write(rows)
        staged.rows.extend(writer.finish())
        if merges:
            behind, known = self.plan.behind([part.location for part, _ in self._parts]), self.columns.known
            parts = [replace(part, behind=behind.get(part.location)) for part, _ in self._parts]
            staged.rule = MergeRule(
                list(map(known, options.primary_key)), options.order_by and known(options.order_by), parts
            )

    def _schema(self, plan: SchemaPlan) -> TableSchema:
        basis, known = self.staged.basis, self.columns.known
        partitions = {known(level.name): spec_of(level) for level in self.stager.levels}
        single = {*partitions, *map(known, self.stager.options.primary_key)}
        columns = []
        for column in plan.schema:
            if column.name not in basis.metadata or column.type != basis.arrow.field(column.name).type:
                kind = STRING if column.name in single and is_json(column.type) else table_type(column.type)
                column = pa.field(column.name, kind, metadata=None if column.name in partitions else column.metadata)
            columns.append(column)
        columns.sort(key=lambda column: column.name == SOURCE_FILE and SOURCE_FILE not in basis.metadata)
        return basis.evolved(pa.schema(columns), partitions)

    def _converted(self, plan: SchemaPlan, *, numbered: bool) -> Iterator[pa.Table]:
        schema, batches = self.staged.evolved, self._waiting.drain()
        plan = SchemaPlan(pa.schema(each.with_type(read_type(each.type)) for each in plan.schema), self.columns.kept)
        for number, (part, count) in enumerate(self._parts):
            for batch in chain.from_iterable(map(short_runs, islice(batches, count))):
                table = plan.convert(batch).table
                arrays = [_in_type(table[column.name], column.type) for column in schema.arrow]
                rows = _with_origin(pa.Table.from_arrays(arrays, schema=schema.stored), part.location)
                yield rows.append_column("", pa.repeat(number, len(rows))) if numbered else rows


class _File:
    """One file's records, kept apart from all others until it has been read to its end."""

    def __init__(self, load: DeltaLoad, origin: Origin) -> None:
        options = load.stager.options
        self._load = load
        self.location = origin.location
        self.check = FileCheck(load.columns)
        self.bad_rows = BadRows(origin, options.max_bad_rows)
        self.on_bad_row: Callable[[RejectedRow], None] | None = self.bad_rows.add if options.bad_rows else None
        if origin.location in load.plan.rereads:  # Its bad rows were set aside when it loaded.
            self.on_bad_row = lambda bad: None
        self.records = self.batches = 0
        self.waiting = WaitingBatches()
        self.writer: DataWriter | None = None
        self.widens: list[str] = []

    def write(self, batches: Iterator[Batch], findings: Findings) -> None:
        first, size = [], 0
        for batch in batches:
            first.append(batch)
            if (size := size + batch.nbytes) > SHARED_BYTES:
                break
        is_large = size > SHARED_BYTES
        while first:
            self._take(first.pop(0), findings, is_large)
        if is_large:
            with read_ahead(batches, self._depth) as rest:
                for batch in rest:
                    self._take(batch, findings, is_large)
        self._require_sound(findings)
        if self.writer:
            self.writer.cut()

    def discard(self) -> None:
        self.waiting.close()
        self.bad_rows.close()
        if self.writer:
            self.writer.discard()

    def _depth(self, batch: Batch) -> int:
        """Parquet is encoded a row group at a time. With no other file to parse meanwhile, parse more of this one."""
        return READ_AHEAD_BYTES // max(batch.nbytes, 1) if len(self._load.plan.files) == 1 else 1

    def _take(self, batch: Batch, findings: Findings, is_large: bool) -> None:
        batch = self.check.checked(batch, self.on_bad_row or refuse, has_cells=findings.format in _CELL_FORMATS)
        self.records += len(batch)
        if is_large and isinstance(batch, TableBatch) and (schema := self._schema_for_text(batch.table)):
            self.writer = self.writer or self._load.new_writer(schema)
            self.writer.write(_with_origin(batch.table, self.location))
        elif len(batch):
            self.waiting.add(batch)
            self.batches += 1

    def _schema_for_text(self, table: pa.Table) -> TableSchema | None:
        """Text for columns of text has nothing to decide, so it need not wait on the scratch disk."""
        stager, columns = self._load.stager, self._load.columns
        if not stager.may_stream or stager.levels or stager.options.infer_types or stager.options.write == "merge":
            return None
        kept = (each.type for each in columns.kept if each.name in self.check.fields)
        if {*table.schema.types, *kept} != {STRING}:
            return None
        return TableSchema(stager.schema.fields, [])

    def _require_sound(self, findings: Findings) -> None:
        stager, fields = self._load.stager, self.check.fields.keys()
        if self.records or self.bad_rows.count:
            self.check.require_fields(has_cells=findings.format in _CELL_FORMATS)
        self.bad_rows.require_few(self.records + findings.filtered)
        try:
            self.widens = [change.name for change in self.check.evolution.widened()]
        except CannotWiden as cause:
            raise BadData(f"The table cannot take it: {with_remedy(cause)}.") from None
        # Rows that a query has taken out show that the file is an export, though they leave no field behind.
        if (stager.options.write == "replace" or self.location in stager.loaded) and (fields or not findings.filtered):
            require_shared_column(
                stager.schema.metadata.keys(), fields, findings.header, self._load.columns.known, stager.mapping
            )


def _in_type(values: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    return as_stored(values if values.type == kind else convert(nested.normal(values), kind))


def _with_origin(rows: pa.Table, location: str) -> pa.Table:
    if (place := rows.schema.get_field_index(SOURCE_FILE)) < 0:
        return rows.append_column(SOURCE_FILE, pa.repeat(text_scalar(location), len(rows)))
    return rows.set_column(place, SOURCE_FILE, rows[place].fill_null(text_scalar(location)))
