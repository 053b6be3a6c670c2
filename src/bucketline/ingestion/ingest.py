"""The ingest call: one run, or one after another under `watch`."""

import logging
from contextlib import closing
from typing import TYPE_CHECKING

from bucketline.cluster.connect import refuse_unshared, workers_for
from bucketline.core import watch
from bucketline.core.operation import bounded, operation
from bucketline.destinations.base import Destination
from bucketline.destinations.files.destination import ObjectDestination
from bucketline.ingestion.locations import Places
from bucketline.ingestion.options import IngestOptions
from bucketline.ingestion.results import IngestResult
from bucketline.ingestion.run import Run

if TYPE_CHECKING:
    from bucketline.cluster.workers import Workers

log = logging.getLogger(__name__)


@operation(IngestOptions)
def ingest(options: IngestOptions) -> IngestResult:
    """Load the files of `source` that `dest` does not have yet, each exactly once.

    A bad file does not raise: the result names it, and `raise_for_failure()` turns that into an error.
    """
    if options.watch is None:
        return _run_once(options)
    total = IngestResult()

    def one_round() -> None:
        with bounded(options.round_limit()):
            result = _run_once(options)
        if result.files:
            log.info("%s", result.summary())
        total.loaded += result.loaded
        total.records += result.records

    watch.every(options.watch, one_round)
    return total


def _run_once(options: IngestOptions) -> IngestResult:
    places = Places.of(options, to_objects=options.table is None)
    refuse_unshared(options, places.source, places.dest, places.state, places.bad_rows, places.archive)
    with (
        workers_for(options, needed=not (options.dry_run or options.baseline)) as workers,
        closing(_destination(options, places, workers)) as destination,
    ):
        destination.open()
        return Run(options, places, destination, workers).complete()


def _destination(options: IngestOptions, places: Places, workers: "Workers | None") -> Destination:
    if options.table is None:
        return ObjectDestination(options, places, workers)
    from bucketline.destinations.sql.destination import TableDestination  # Only a database needs Arrow and a driver.

    return TableDestination(options, places)
