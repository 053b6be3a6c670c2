"""Reading a load's files and checking every value against the table, before any lock is taken."""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from bucketline.core.errors import BadData
from bucketline.destinations.buffers import BadRows, UntypedBuffer
from bucketline.destinations.load import Load, LoadPlan, Staged
from bucketline.destinations.tables.casting import fit
from bucketline.destinations.tables.columns import Column, Place
from bucketline.destinations.tables.dialect import Dialect
from bucketline.destinations.tables.evolution import Evolution
from bucketline.destinations.tables.naming import SOURCE_FILE
from bucketline.destinations.tables.options import DatabaseOptions
from bucketline.destinations.tables.ordering import unordered
from bucketline.destinations.tables.presence import keyless, missing
from bucketline.destinations.tables.repeats import places_of_lists
from bucketline.destinations.tables.rules import require_shared_column
from bucketline.formats.base import Findings
from bucketline.ledger.entries import LoadedFile
from bucketline.records.arrow import json_columns
from bucketline.records.arrow.column_types import STRING, as_json, declare, is_json, storable, whole
from bucketline.records.arrow.nested import as_text, normal
from bucketline.records.arrow.sparse_columns import dense, is_sparse, rows_of, runs_of, sparse, taken, with_runs
from bucketline.records.bad_rows import refuse, report
from bucketline.records.batch import Batch, JsonBatch, Origin, RejectedRow, TableBatch
from bucketline.records.quoting import shown
from bucketline.records.schema import MAX_COLUMNS, ColumnInference, table_records
from bucketline.records.spool import Spool

SENT = {b"bucketline.sent": b""}
"""The metadata of a field whose values are in the wire type that their column had when they were read."""

_SOURCE_FIELD = declare(SOURCE_FILE, STRING, "string")


@dataclass
class Part:
    """A file's place among the batches of its load."""

    location: str
    fields: dict[str, str] = field(default_factory=dict)
    """The file's own name for each column's key."""
    batches: int = 0
    widens: set[str] = field(default_factory=set)
    """The keys of the columns that are too narrow for it."""
    lists: dict[str, set[Place]] = field(default_factory=dict)
    """By key, where its XML elements repeat within that column."""
    restores: bool = False
    """It was loaded before, and is read again only to put back what older files of the load overwrite."""
    behind: str | None = None
    """A more recent file that cannot be read again, so that this one may only add rows."""


@dataclass
class StagedRows(Staged):
    rows: "TableLoad" = field(init=False)


class TableLoad(Load["TableFile", StagedRows]):
    """In its batches a column is named by its key."""

    def __init__(
        self, plan: LoadPlan, options: DatabaseOptions, dialect: Dialect, columns: list[Column], loaded: Container[str]
    ) -> None:
        """`loaded` holds the locations that the ledger has."""
        super().__init__(plan, StagedRows())
        self.staged.rows = self
        self._loaded = loaded
        self.options = options
        self.dialect = dialect
        self.columns = columns
        self.existing = {column.name: column for column in columns}
        self.names = dialect.column_names(self.existing)
        self.keys = [self.names.key(name) for name in options.primary_key]
        self.order = self.names.key(options.order_by) if options.order_by else None
        self.required = {*self.keys, self.order, *(column.name for column in columns if not column.nullable)}
        self.text = dialect.new_type("TEXT")
        # Once a table has the column, every write fills it, or a later replace_file would miss those rows.
        self.marks_rows = options.write == "replace_file" or SOURCE_FILE in self.existing
        self.parts: list[Part] = []
        # The table's columns are the types that earlier loads chose, so the ledger keeps none.
        self.rows = UntypedBuffer(options.infer_types, {})
        self.bad_rows = Spool()
        self.evolution = self.new_evolution()

    def new_evolution(self) -> Evolution:
        return Evolution(self.dialect, self.existing, {*self.keys, *filter(None, [self.order])})

    def file_writer(self, origin: Origin) -> "TableFile":
        write, location = self.options.write, origin.location
        replaces = write == "replace" or (write == "replace_file" and location in self._loaded)
        return TableFile(self, origin, restores=location in self.plan.rereads, replaces=replaces)

    def finish(self) -> StagedRows:
        behind = self.plan.behind([part.location for part in self.parts])
        for part in self.parts:
            part.behind = behind.get(part.location)
        return self.staged

    def join(self, file: "TableFile") -> None:
        self.parts.append(file.part)
        self.rows.absorb(file.rows)
        self.evolution.merge(file.evolution)
        for batch in file.bad_rows.drain():
            self.bad_rows.add(batch)

    def new_columns(self) -> dict[str, Column]:
        """By key, in the order and the spelling in which they were first seen."""
        fields: dict[str, str] = {}
        for part in self.parts:
            fields |= {key: name for key, name in part.fields.items() if key not in fields}
        seen, evolution = self.rows.inference.columns(), self.evolution
        return {
            key: evolution.new_column(key, self.names.new_name(name), seen.get(key) or ColumnInference())
            for key, name in fields.items()
            if evolution.is_new(key)
        }

    def corrected(self, loaded: Mapping[str, LoadedFile]) -> set[str]:
        """Those of its files whose earlier version may have rows in the table."""
        # The ledger counts no records for a file that `--baseline` marked, though the table may have its rows.
        return {
            part.location
            for part in self.parts
            if (earlier := loaded.get(part.location)) and not earlier.empty and (part.batches or earlier.records)
        }

    def close(self) -> None:
        self.rows.close()
        self.bad_rows.close()


class TableFile:
    """One file's rows, kept apart from all others until it has been read to its end."""

    def __init__(self, load: TableLoad, origin: Origin, *, restores: bool, replaces: bool) -> None:
        """`replaces` says that rows are deleted to make way for it."""
        self._load = load
        self._replaces = replaces
        self.part = Part(origin.location, restores=restores)
        self.rows = UntypedBuffer(load.options.infer_types, {})
        self.bad_rows = BadRows(origin, load.options.max_bad_rows)
        self.on_bad_row: Callable[[RejectedRow], None] | None = self.bad_rows.add if load.options.bad_rows else None
        if restores:  # Its bad rows were set aside when it loaded.
            self.on_bad_row = lambda bad: None
        self.records = 0
        self.evolution = load.new_evolution()

    def write(self, batches: Iterator[Batch], findings: Findings) -> None:
        for batch in batches:
            self._take(batch, is_xml=findings.format == "xml")
        # Under --bad-rows, a mistyped key would otherwise set every row aside and count the file as loaded.
        for key, name in zip(self._load.keys, self._load.options.primary_key, strict=True):
            if self.bad_rows.count and key not in self.part.fields:
                raise BadData(f"None of its rows has the field {shown(name)}. Check --primary-key.")
        if self.bad_rows.count and self._load.order and self._load.order not in self.part.fields:
            raise BadData(f"None of its rows has the field {shown(self._load.order)}. Check --order-by.")
        self.part.widens = set(self.evolution.widened())
        self.bad_rows.require_few(self.records + findings.filtered)
        if self._replaces:
            load = self._load
            fields = self.part.fields.keys()
            require_shared_column(load.existing.keys(), fields, findings.header, load.names.key, load.options.fields)

    def discard(self) -> None:
        self.rows.close()
        self.bad_rows.close()

    def _take(self, batch: Batch, *, is_xml: bool) -> None:
        keyed = self._keyed(batch)
        while True:  # Rows that are set aside must not widen a column.
            evolution, reasons = self._load.new_evolution(), dict[int, str]()
            checked = TableBatch(self._fitted(keyed, evolution, reasons), batch.rows)
            if not reasons:
                break
            good = report(batch, reasons, self.on_bad_row or refuse)
            batch, rows = batch.take(good), pa.array(good, pa.int64())
            keyed = _with_columns(keyed.schema, [taken(whole(column), rows) for column in keyed.columns])
        self.evolution.merge(evolution)
        for key in keyed.column_names if is_xml else ():
            self.part.lists.setdefault(key, set()).update(places_of_lists(normal(runs_of(whole(keyed[key])))))
        self._infer(checked, list(filter(evolution.is_new, keyed.column_names)))
        if len(checked):
            self.rows.add(checked)
            self.part.batches += 1
            self.records += len(checked)

    def _infer(self, checked: TableBatch, keys: list[str]) -> None:
        table, inference = checked.table, self.rows.inference
        if full := [key for key in keys if not is_sparse(table[key])]:
            inference.observe(TableBatch(table.select(full), checked.rows), refuse)
        for key in keys:
            if is_sparse(table[key]):
                values = runs_of(whole(table[key]))
                inference.observe(TableBatch(pa.table({key: values}), range(len(values))), refuse)

    def _keyed(self, batch: Batch) -> pa.Table:
        if not isinstance(batch, TableBatch):
            table = _json_table(batch, lambda name: self._load.names.key(name) in self._load.required)
        elif any(map(is_sparse, (table := batch.table).schema)):  # A function may give runs of any kind.
            table = _with_columns(table.schema, [dense(whole(column)) for column in table.columns])
        if self._load.marks_rows:
            if not any(name.lower() == SOURCE_FILE for name in table.column_names):
                table = table.append_column(_SOURCE_FIELD, pa.repeat(self.part.location, len(batch)))
            elif self._load.options.write == "replace_file" and not self._load.options.lineage:
                raise BadData(f"It has a field {SOURCE_FILE}, which replace_file needs. Rename it with --field.")
        fields = [each.with_name(self._key(each.name)) for each in table.schema]
        return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))

    def _key(self, name: str) -> str:
        key = self._load.names.key(name)
        if (rival := self.part.fields.setdefault(key, name)) != name:
            raise BadData(f"The fields {shown(rival)} and {shown(name)} would share a column. Rename one with --field.")
        return key

    def _fitted(self, table: pa.Table, evolution: Evolution, reasons: dict[int, str]) -> pa.Table:
        load, fields, arrays = self._load, [], []
        for each, given in zip(table.schema, map(whole, table.columns), strict=True):
            values = runs_of(given)
            sent, misfits, column = None, list[int](), Column(self.part.fields[each.name], load.text)
            if evolution.is_new(each.name):
                evolution.observe_new(each.name, values)
            else:
                column = load.existing[each.name]
                sent, misfits = evolution.check(each.name, values)
            if sent is None and column.type == load.text and not load.text.holds_nul and _is_spelled(values):
                misfits += fit(values, load.text, load.dialect.round_trip)[1]
            _blame(column, given, misfits, reasons)
            if each.name == load.order:
                reasons.update(unordered(values, column.name) | reasons)
            arrays.append(given if sent is None else with_runs(given, sent))
            fields.append((each if sent is None else each.with_metadata(SENT)).with_type(arrays[-1].type))
        fitted = pa.Table.from_arrays(arrays, schema=pa.schema(fields))
        self._check_present(fitted, reasons)
        return fitted

    def _check_present(self, table: pa.Table, reasons: dict[int, str]) -> None:
        load, present = self._load, set(table.column_names)
        for key, name in zip(load.keys, load.options.primary_key, strict=True):
            reasons.update(keyless(table, key, name) | reasons)
        if load.order and load.order not in present:
            reasons.update(unordered(pa.nulls(len(table)), load.order) | reasons)
        for column in load.columns:
            # A merge may only be updating the other columns.
            if column.nullable or (column.name not in present and (column.has_default or load.keys)):
                continue
            for index in missing(table, column.name):
                reasons.setdefault(index, f"Column {shown(column.name)} is NOT NULL, and has no value. Give it one.")


def _is_spelled(values: pa.Array) -> bool:
    kind = storable(values.type)
    return kind == STRING or is_json(kind)


def _blame(column: Column, values: pa.Array, misfits: list[int], reasons: dict[int, str]) -> None:
    texts = as_text(runs_of(values).take(misfits)).to_pylist() if misfits else []
    for index, text in zip(rows_of(values, misfits), texts, strict=True):
        reasons.setdefault(
            index,
            f"Column {shown(column.name)} is {column.type.sql}, which cannot hold {shown(text)} unchanged. "
            "Correct the value, set such rows aside with --bad-rows, or change the column's type.",
        )


def _with_columns(schema: pa.Schema, columns: list[pa.Array]) -> pa.Table:
    fields = [each.with_type(column.type) for each, column in zip(schema, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _json_table(batch: JsonBatch, is_required: Callable[[str], bool]) -> pa.Table:
    """A key that few records have makes a sparse column, unless every row has to be checked for it."""
    records = table_records(batch)
    if len(records.keys) > MAX_COLUMNS:
        raise BadData(f"Its records have more than {MAX_COLUMNS:,} different fields. Choose some with --field.")

    def column(key: str) -> pa.Array:
        if is_required(key) or not (positions := records.rare(key)):
            return as_json(records.member(key))
        return sparse(as_json(records.present(key)), positions, len(batch))

    # Records such as {} still count as rows.
    return pa.table({key: column(key) for key in records.keys or [json_columns.BARE_VALUE]})
