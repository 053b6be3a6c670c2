"""Selects, renames and types the fields of each record."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from bucketline.core import deadline
from bucketline.core.errors import BadData
from bucketline.records.bad_rows import report
from bucketline.records.batch import BadRow, Batch, TableBatch
from bucketline.records.spool import Spool
from bucketline.transforms.base import FileContext
from bucketline.transforms.column_finder import ColumnFinder, Records
from bucketline.transforms.numbers import share_evidence
from bucketline.transforms.options import FieldOptions, FieldSpec
from bucketline.transforms.typed_field import TypedField


@dataclass
class _Field:
    spec: FieldSpec
    finder: ColumnFinder
    typed: TypedField

    def read(self, records: Records) -> tuple[pa.Field, pa.Array, dict[int, str]]:
        deadline.check()
        found, lost = self.finder.find(records)
        described, values, misfits = self.typed.read(found, records.batch.rows)
        label = self.spec.label()
        return described, values, {index: f"Field {label}: {why}" for index, why in (misfits | lost).items()}

    def problem(self) -> str | None:
        problem = self.finder.problem() or self.typed.reader.problem()
        return problem and f"Field {self.spec.label()}: {problem}"


@dataclass(frozen=True)
class FieldMapping:
    options: FieldOptions

    def apply(self, batches: Iterator[Batch], file: FileContext) -> Iterator[Batch]:
        return _FileMapper(self.options, file.reject).mapped(batches)


class _FileMapper:
    """Holds what one file has shown of its paths, dates and numbers."""

    def __init__(self, options: FieldOptions, reject: Callable[[BadRow], None]) -> None:
        self._fields = [_Field(spec, ColumnFinder(spec), TypedField(spec, options)) for spec in options.fields]
        share_evidence(field.typed.reader for field in self._fields)
        self._reject = reject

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
        return next(filter(None, map(_Field.problem, self._fields)), None)

    def _map(self, batch: Batch) -> tuple[TableBatch, dict[int, str]]:
        records = Records(batch)
        # Integers come last, since the other numbers are evidence for them.
        ordered = sorted(self._fields, key=lambda field: field.spec.type == "integer")
        read = {field.spec.name: field.read(records) for field in ordered}
        schema, columns, misfits = zip(*(read[field.spec.name] for field in self._fields), strict=True)
        reasons = {index: reason for found in reversed(misfits) for index, reason in found.items()}
        return TableBatch(pa.Table.from_arrays(columns, schema=pa.schema(schema)), batch.rows), reasons

    def _good_rows(self, batch: Batch, mapped: TableBatch, reasons: dict[int, str]) -> Sequence[Batch]:
        if reasons:
            mapped = mapped.take(report(batch, reasons, self._reject))
        return [mapped] if len(mapped) else []
