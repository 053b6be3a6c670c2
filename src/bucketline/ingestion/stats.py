"""Adding up what a run has done."""

from collections.abc import Iterable

from bucketline.core import events
from bucketline.destinations.base import Usage
from bucketline.extract.results import FileResult, offsets_of
from bucketline.ingestion.failures import Failures
from bucketline.ingestion.results import IngestResult, ObjectResult, PartitionResult
from bucketline.ingestion.selection import Selection
from bucketline.ledger.entries import Claim
from bucketline.storage.connection import Url, scheme_of


class RunStats:
    def __init__(self, table: str | None, failures: Failures) -> None:
        self._table = table
        self._failed = failures.files
        self.untidied: list[FileResult] = []
        self.baselined: int | None = None
        self._loaded: list[FileResult] = []
        self._objects: list[ObjectResult] = []
        self._bad_row_objects: list[ObjectResult] = []

    def count(self, claim: Claim, results: Iterable[FileResult] | None = None) -> None:
        """Add a load that this run committed. Only a run that read its files has their `results`."""
        if claim.baseline:
            self.baselined = (self.baselined or 0) + len(claim.files)
            return
        if results is None:
            results = (
                FileResult(
                    location=file.location,
                    generation=file.generation,
                    records=file.records,
                    bad_rows=file.bad_rows or None,
                    **offsets_of(file.span),
                )
                for file in claim.files
            )
        self._loaded += [file.compact() for file in results if not file.error]
        for file in claim.files:
            events.emit(events.FileLoaded(file.location, file.records, file.bad_rows))
        events.emit(events.LoadCommitted(claim.load, len(claim.files), sum(file.records for file in claim.files)))
        for output in claim.outputs:
            key = Url.parse(output.location).key if scheme_of(output.location) else output.location
            listed = self._bad_row_objects if output.holds_bad_rows else self._objects
            listed.append(ObjectResult(object_key=key, records=output.records, size_bytes=output.size))

    def result(self, selection: Selection, usage: Usage | None = None) -> IngestResult:
        return IngestResult(
            loaded=len(self._loaded),
            failed=len(self._failed),
            passed_over=len(selection.passed_over),
            records=sum(file.records or 0 for file in self._loaded),
            files=[*self._loaded, *self._failed.values()],
            objects=self._objects,
            table=self._table,
            bad_rows=sum(file.bad_rows or 0 for file in self._loaded) or None,
            bad_row_objects=self._bad_row_objects or None,
            waiting=len(selection.unfinished) + len(selection.backing_off) or None,
            left_out=selection.omitted.not_data or None,
            baselined=self.baselined,
            untidied=self.untidied or None,
            partitions=None if selection.partitions is None else list(map(PartitionResult.of, selection.partitions)),
            tombstones=sum(file.tombstones or 0 for file in self._loaded) or None,
            job_ids=usage.job_ids if usage else None,
            bytes_billed=usage.bytes_billed if usage else None,
        )
