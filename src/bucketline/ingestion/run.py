"""One run of ingest. `Run.load_new_files` is the main path."""

import logging
import math
from contextlib import closing
from typing import TYPE_CHECKING, Any

from bucketline.core import progress
from bucketline.core.errors import BucketlineError, Unavailable
from bucketline.core.results import Failure
from bucketline.core.retry import rounds
from bucketline.destinations.base import CommitConflict
from bucketline.extract.reader import Reader
from bucketline.extract.results import FileResult
from bucketline.ingestion.cleanup import Cleanup
from bucketline.ingestion.committer import Committer
from bucketline.ingestion.expectations import overdue_feed, remember_schedule
from bucketline.ingestion.failures import Failures, SourceChanged
from bucketline.ingestion.feed import FeedState, mapping_digest
from bucketline.ingestion.locations import Ends
from bucketline.ingestion.options import CleanupOptions, IngestOptions, PlanOptions
from bucketline.ingestion.planner import LoadPlanner, Planner
from bucketline.ingestion.results import IngestResult
from bucketline.ingestion.selection import Selection
from bucketline.ingestion.stats import RunStats
from bucketline.ingestion.stream_planner import StreamPlanner
from bucketline.sources.base import BaseSource
from bucketline.sources.stream import Stream

if TYPE_CHECKING:
    from bucketline.cluster.workers import Workers
    from bucketline.ingestion.distributed import Distributor

FRUITLESS_ATTEMPTS = 30

log = logging.getLogger(__name__)


class Run:
    def __init__(self, options: IngestOptions, ends: Ends, reader: Reader, workers: "Workers | None") -> None:
        self.source: BaseSource[Any] = ends.source
        self.destination = ends.destination
        ledger = self.destination.ledger
        plan_options = options.narrowed(PlanOptions)
        self._is_baseline = options.baseline or options.accept_gap
        self._expected_every = options.expect_every
        self._reader = reader
        self._distributor = _distributor(options, ends, workers) if workers else None
        self._failures = Failures(self.source, ledger)
        self._stats = RunStats(options.table or self.destination.table, self._failures)
        self._feed = FeedState(plan_options, mapping_digest(options), self.source, ledger, options.hash_key_id)
        self.planner = _planner(plan_options, ends, self._feed, self._failures)
        self.cleanup = Cleanup(options.narrowed(CleanupOptions), ends, self._stats, workers)
        self.committer = Committer(self.destination, self._feed, self.cleanup.task, self._failures, self._stats)
        self._fewest_pending = math.inf

    def load_new_files(self) -> Selection:
        source, planner, destination = self.source, self.planner, self.destination
        selection = planner.select(source.poll())
        self._fewest_pending = min(self._fewest_pending, selection.backlog)
        if self._is_baseline:
            self.committer.mark_as_loaded(list(map(planner.describe, selection.pending)))
        elif self._distributor:
            self._load_on_workers(selection, self._distributor)
        elif selection.pending:
            with progress.tracking("Loading", items=len(selection.pending), size=selection.size or None) as advance:
                for plan in planner.loads(selection.take_pending()):
                    self._reader.known_columns.start_from(destination.ledger.state.columns)
                    with destination.begin(plan) as load:
                        with source.extract(plan.files, self._reader, load.file_writer, advance) as files:
                            for file in files:
                                load.add(file)
                        outcome = self.committer.commit(load.finish())
                    planner.review(plan, outcome)
                    self.cleanup.remove_sources(fresh=outcome.load)
                    source.acknowledge(planner.loaded_among(plan.files))
        self._failures.look_again_if_needed()
        return selection

    def _load_on_workers(self, selection: Selection, distributor: "Distributor") -> None:
        """The same, except that workers extract and write several loads ahead of the one that is committed."""
        plans = self.planner.loads(selection.pending, at_least=distributor.slots)
        with (
            progress.tracking("Loading", items=len(selection.pending), size=selection.size) as advance,
            closing(distributor.stage(plans, advance, self.planner.minimum)) as loads,
        ):
            for plan, staged in loads:
                outcome = self.committer.commit(staged)
                self.planner.review(plan, outcome, may_retry=False)
                self.cleanup.remove_sources(fresh=outcome.load)
                self.source.acknowledge(self.planner.loaded_among(plan.files))
                if outcome.ends_run:
                    break

    def complete(self) -> IngestResult:
        try:
            selection = self._attempt_until_settled()
            if not self.committer.refusal:
                self._feed.end_sync()
            self.committer.report_unpublished()
            self._failures.record(selection.backing_off)
            remember_schedule(self._expected_every, self.source, self.destination.ledger)
            self.destination.ledger.checkpoint()
            if self.committer.refusal:
                raise self.committer.refusal
            self.source.settle(self.destination.ledger.state, selection.unfinished)
        except BucketlineError as error:
            error.partial = self._stats.result(Selection(), self.destination.take_usage())
            raise
        return self._result(selection)

    def rehearse(self) -> IngestResult:
        self.planner.follow_moves()
        selection = self.planner.select(self.source.poll())
        result, location = self._result(selection), self.source.location
        files = [FileResult(location=location(info), generation=info.generation) for info in selection.pending]
        return result.model_copy(update={"files": files + result.files, "dry_run": True})

    def _result(self, selection: Selection) -> IngestResult:
        result = self._stats.result(selection, self.destination.take_usage())
        late = overdue_feed(self._expected_every, self.source, selection, self.destination.ledger.state)
        result.overdue = Failure.of(late) if late else None
        return result

    def _attempt_until_settled(self) -> Selection:
        """Runs that share a backlog overtake each other often, so attempts that leave less to do are not counted."""
        attempts = rounds(FRUITLESS_ATTEMPTS)
        ledger = self.destination.ledger
        while next(attempts, None) is not None:
            pending = self._fewest_pending
            try:
                self._finish_earlier_runs()
                return Selection() if self._feed.is_sealed else self.load_new_files()
            except CommitConflict:
                log.info("The ledger changed while these files were being read. Looking again.")
            except SourceChanged:
                ledger.catch_up()
            if self._fewest_pending < pending:
                attempts = rounds(FRUITLESS_ATTEMPTS)
        raise Unavailable(f"Each time that this run had read its files, {ledger.name} had changed. Try again.")

    def _finish_earlier_runs(self) -> None:
        self.planner.follow_moves()
        self.committer.recover(trusted=self.source.selects if self._is_baseline else None)
        self.destination.sweep()
        self.cleanup.remove_sources()


def _planner(options: PlanOptions, ends: Ends, feed: FeedState, failures: Failures) -> Planner[Any]:
    if isinstance(ends.source, Stream):
        return StreamPlanner(options, ends.source, ends.destination, feed, failures)
    return LoadPlanner(options, ends.source, ends.destination, feed, failures)


def _distributor(options: IngestOptions, ends: Ends, workers: "Workers") -> "Distributor":
    from bucketline.ingestion.distributed import Distributor  # It needs Dask.

    folder = ends.source.files_folder
    assert folder, "A stream is refused a cluster."
    return Distributor(
        workers, options, folder.store, folder.key, ends.destination, send_secrets=options.send_credentials
    )
