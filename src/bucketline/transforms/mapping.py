"""Selects, renames and types the fields of each record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from bucketline.core import deadline
from bucketline.core.errors import BadData
from bucketline.records.bad_rows import report
from bucketline.records.batch import Batch, RejectedRow, TableBatch
from bucketline.records.quoting import withholding
from bucketline.records.spool import Spool
from bucketline.records.type_names import TYPES
from bucketline.transforms.base import FileContext
from bucketline.transforms.column_finder import Records
from bucketline.transforms.field_finder import FieldFinder
from bucketline.transforms.field_spec import FieldSpec
from bucketline.transforms.field_use import FieldUse
from bucketline.transforms.numbers import share_evidence
from bucketline.transforms.options import FieldOptions
from bucketline.transforms.other_fields import OtherFields
from bucketline.transforms.typed_field import TypedField


class _Field:
    def __init__(self, spec: FieldSpec, options: FieldOptions, use: FieldUse) -> None:
        self.spec = spec
        self.typed = TypedField(spec, options)
        self._subject = f"Field {spec.label()}"
        remedy = (
            "If its name differs between files, write the field as NAME=PATH|OTHER_PATH. "
            "If a file may lack it, add :optional or :default=VALUE."
        )
        if spec.path in TYPES and not spec.type:
            remedy = f"If {spec.path} is its type, write :{spec.path}. {remedy}"
        self._finder = FieldFinder(spec.paths(), use, self._subject, None if spec.may_be_absent else remedy)

    def read(self, records: Records) -> tuple[pa.Field, pa.Array, dict[int, str]]:
        deadline.check()
        found, lost = self._finder.find(records)
        with withholding(self.spec.hash):
            described, values, misfits = self.typed.read(found, records.batch)
        return described, values, {index: f"{self._subject}: {why}" for index, why in (misfits | lost).items()}

    def problem(self) -> str | None:
        with withholding(self.spec.hash):
            doubt = self.typed.reader.problem()
        return self._finder.problem() or (doubt and f"{self._subject}: {doubt}")


def _drop_remedy(path: str) -> str:
    # With :optional, a list of names would match nothing, and every one of them would load.
    if {",", "|"} & set(path):
        return "Give each field a --drop of its own, with :optional if a file may lack it."
    return f"If a file may lack it, write {path}:optional in --drop."


@dataclass(frozen=True)
class FieldMapping:
    options: FieldOptions

    def apply(self, batches: Iterator[Batch], file: FileContext) -> Iterator[Batch]:
        return _FileMapper(self.options, file).mapped(batches)


class _FileMapper:
    """Holds what one file has shown of its paths, dates and numbers."""

    def __init__(self, options: FieldOptions, file: FileContext) -> None:
        self._use = use = options.field_use()
        self._fields = [_Field(spec, options, use) for spec in options.fields]
        share_evidence(field.typed.reader for field in self._fields)
        # A drop that finds nothing may be misspelt, or its column renamed, and the values would then load.
        self._drops = [
            FieldFinder([path], use, "Nothing to drop", _drop_remedy(path))
            for path, may_be_absent in use.dropped.items()
            if use.would_load(path) and not may_be_absent
        ]
        self._others = OtherFields(use)
        self._file = file

    def mapped(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Batches wait while a later row could still change how they are read."""
        with Spool() as waiting:
            for batch in batches:
                mapped, reasons = self._map(batch)
                if self._problem():
                    waiting.add(batch)
                    continue
                for earlier in waiting:
                    yield from self._good_rows(earlier, *self._map(earlier))
                waiting.close()
                yield from self._good_rows(batch, mapped, reasons)
            if problem := self._problem():
                raise BadData(problem)

    def _problem(self) -> str | None:
        problems = [*map(_Field.problem, self._fields), *map(FieldFinder.problem, self._drops)]
        return next(filter(None, problems), None)

    @withholding(False)
    def _map(self, batch: Batch) -> tuple[Batch, dict[int, str]]:
        records = Records(batch)
        self._file.note_columns(records.names)
        for drop in self._drops:
            if not drop.is_found:
                drop.find(records)
        # Integers come last, since the other numbers are evidence for them.
        ordered = sorted(self._fields, key=lambda field: field.spec.type == "integer")
        read = {}
        for field in ordered:
            read[field.spec.name] = field.read(records)
        del records  # Passing on the other fields takes the batch apart again.
        if not self._fields:
            return self._others.of(batch), {}
        schema, columns, misfits = zip(*(read[field.spec.name] for field in self._fields), strict=True)
        reasons = {index: reason for found in reversed(misfits) for index, reason in found.items()}
        mapped = TableBatch(pa.Table.from_arrays(columns, schema=pa.schema(schema)), batch.rows)
        return self._others.beside(mapped, batch) if self._use.keeps_others else mapped, reasons

    def _good_rows(self, batch: Batch, mapped: Batch, reasons: dict[int, str]) -> Sequence[Batch]:
        if reasons:
            mapped = mapped.take(report(batch, reasons, self._reject))
        return [mapped] if len(mapped) else []

    def _reject(self, bad: RejectedRow) -> None:
        self._file.reject(replace(bad, raw=self._others.visible(bad.raw)))
