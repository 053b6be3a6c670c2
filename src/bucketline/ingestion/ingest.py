"""The ingest call: one run, or one after another under `watch` or `schedule`."""

import logging
from contextlib import closing, suppress
from typing import Any

from bucketline.cluster.connect import workers_for
from bucketline.core import events, kept, watch
from bucketline.core.errors import BucketlineError, StateError, UsageError
from bucketline.core.health import ACCESS_FAULTS
from bucketline.core.operation import bounded, operation
from bucketline.destinations.base import Destination
from bucketline.extract.reader import Reader
from bucketline.ingestion.kept_destinations import KeptDestinations, kept_destinations
from bucketline.ingestion.locations import Ends, ends_of, open_destination
from bucketline.ingestion.options import IngestOptions
from bucketline.ingestion.results import IngestResult
from bucketline.ingestion.run import Run
from bucketline.sources.base import Omitted
from bucketline.sources.listing import ListingSource
from bucketline.storage.locations import Address
from bucketline.storage.probe import refuse_missing_buckets

log = logging.getLogger(__name__)


@operation(IngestOptions)
def ingest(options: IngestOptions) -> IngestResult:
    """Load the files of `source` that `dest` does not have yet, each exactly once.

    A bad file does not raise: the result names it, and `raise_for_failure()` turns that into an error.
    """
    if options.notifications and (keeper := kept.current.get()):  # A node of a pipeline that repeats.
        settings = options.model_copy(update={"intent": None})
        return keeper.get(options.notifications, settings, lambda: _Rounds(options)).run_with(options)
    with closing(_Rounds(_without_zone_of_schedule(options))) as rounds:
        return watch.serve(options, rounds.run, start=rounds.start, wait=rounds.wait) or rounds.total


def _without_zone_of_schedule(options: IngestOptions) -> IngestOptions:
    """It must change neither values nor the mapping that the ledger notes. Asks if it may be meant for values too."""
    if not options.zone_is_for_schedule:
        return options
    if names := [field.name for field in options.fields if field.kind == "datetime"]:
        zone, times = options.timezone, str(options.schedule).strip()
        raise UsageError(
            f"--timezone may be meant for the schedule, or for the values of {names[0]} that name no zone, which it "
            f"would turn into UTC. For the schedule alone, pass --schedule 'CRON_TZ={zone} {times}' and drop "
            f"--timezone. For both, pass that and keep --timezone. For the values alone, pass --schedule "
            f"'CRON_TZ=UTC {times}' and keep --timezone."
        )
    return options.model_copy(update={"timezone": None})


class _Rounds:
    """The runs of one call. They share the source, and the destination for as long as nothing goes wrong."""

    def __init__(self, options: IngestOptions) -> None:
        self._options = options
        self._ends = ends_of(options)
        self._kept = KeptDestinations() if options.notifications else kept_destinations(self._ends.destination)
        self._has_run = False
        self.total = IngestResult()
        self.wait, self.close = self._ends.source.wait, self._ends.source.close
        if not options.repeats:
            self._ends.source.open()

    def start(self) -> None:
        """For a service. It waits for servers that are away, so it is left until the health check answers."""
        refuse_missing_buckets(_addresses(self._ends))
        self._ends.source.open()

    def run_with(self, options: IngestOptions) -> IngestResult:
        """They differ from the first in no more than their intent."""
        self._options = options
        return self.run()

    def run(self) -> IngestResult:
        if not self._options.repeats:
            return self._run()
        with events.labelled(run_id=events.new_run_id()):
            try:
                with bounded(self._options.round_limit()):
                    result = self._run()
            except BucketlineError as error:
                self._add(error.partial)
                raise
            self._add(result)
        return result

    def _add(self, result: IngestResult | None) -> None:
        if result and result.bytes_billed is not None:
            self.total.bytes_billed = (self.total.bytes_billed or 0) + result.bytes_billed
        if result and result.files:
            log.info("%s", result.summary(), extra=events.fields(**result.log_fields()))
            self.total.loaded += result.loaded
            self.total.failed += result.failed
            self.total.records += result.records

    def _run(self) -> IngestResult:
        options = self._options
        if earlier := self._kept.take(options):
            self._ends = self._ends._replace(destination=earlier)
        if self._has_run or earlier:
            for address in _addresses(self._ends):
                address.store.renew()
        self._has_run = True
        if earlier and (result := self._wait_for_first_file(earlier)):
            self._kept.put(options, earlier)
            return result
        needs_workers = not (options.dry_run or options.baseline)
        with workers_for(options, needed=needs_workers) as workers, Reader(options) as reader:
            destination = self._open_destination(earlier)
            if workers:
                destination.use_workers(workers)
            self._ends = self._ends._replace(destination=destination)
            run = Run(options, self._ends, reader, workers)
            result = run.rehearse() if options.dry_run else run.complete()
        # After a fault, what it holds in memory may be ahead of what is stored, or be a refusal that has ended.
        has_met_fault = result.untidied or any(file.error and file.error.code in ACCESS_FAULTS for file in result.files)
        if not has_met_fault:
            self._kept.put(options, destination)
        return result

    def _wait_for_first_file(self, destination: Destination[Any, Any]) -> IngestResult | None:
        """An empty ledger is opened and checked anew before it is used, which a round without files can spare."""
        source, options, ledger = self._ends.source, self._options, destination.ledger
        if ledger.state.last or options.dry_run or not isinstance(source, ListingSource):
            return None
        omitted = Omitted()
        if any(source.data_files(source.poll(), omitted)) or omitted.unusable or ledger.has_news():
            return None
        return IngestResult(table=options.table or destination.table, left_out=omitted.not_data or None)

    def _open_destination(self, destination: Destination[Any, Any] | None) -> Destination[Any, Any]:
        """Catching up with a ledger costs only its new entries, and opening one costs all its files."""
        if destination and destination.ledger.state.last:
            with suppress(StateError):  # It may have been removed or restored on purpose, which opening it will tell.
                destination.ledger.catch_up()
                destination.ledger.concurrent_events.clear()
                return destination
        options = self._options
        loads = not (options.baseline or options.accept_gap)
        destination = open_destination(options.dest, options, options.source, loads=loads)
        if destination.ledger.state.last:
            destination.check_contents()
        else:
            destination.refuse_empty_ledger(self._ends.source.selects, is_baseline=options.baseline)
        return destination


def _addresses(ends: Ends) -> list[Address]:
    written = [each.place for each in ends.destination.footprints()]
    return [each for each in (ends.source.files_folder, *written, ends.archive) if each]
