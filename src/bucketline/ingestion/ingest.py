"""The ingest call: one run, or one after another under `watch`."""

import logging

from bucketline.cluster.connect import workers_for
from bucketline.core import watch
from bucketline.core.operation import bounded, operation
from bucketline.extract.reader import Reader
from bucketline.ingestion.locations import ends_of
from bucketline.ingestion.options import IngestOptions
from bucketline.ingestion.results import IngestResult
from bucketline.ingestion.run import Run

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
    source, destination, _ = ends = ends_of(options)
    with workers_for(options, needed=not (options.dry_run or options.baseline)) as workers, Reader(options) as reader:
        destination.open()
        if destination.ledger.state.last:
            destination.check_contents()
        else:
            destination.refuse_empty_ledger(source.selects, is_baseline=options.baseline)
        if workers:
            destination.use_workers(workers)
        run = Run(options, ends, reader, workers)
        return run.rehearse() if options.dry_run else run.complete()
