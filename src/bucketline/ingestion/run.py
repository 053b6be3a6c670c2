"""One run of ingest: finish what others began, choose files, load them, and report."""

import logging
import math
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bucketline.cluster.batches import in_batches
from bucketline.core import progress, watch
from bucketline.core.errors import (
    BucketlineError,
    BucketNotFound,
    DiskError,
    NotFound,
    PermissionDenied,
    Unavailable,
    Unpublished,
)
from bucketline.core.results import counted
from bucketline.core.retry import rounds
from bucketline.destinations.base import CommitConflict, Destination, Staged
from bucketline.extract.extractor import announce
from bucketline.ingestion import questions
from bucketline.ingestion.cleanup import tidy, tidying_of
from bucketline.ingestion.locations import Places
from bucketline.ingestion.moves import MOST_ROUNDS, source_moves
from bucketline.ingestion.options import IngestOptions
from bucketline.ingestion.planner import LoadPlanner
from bucketline.ingestion.results import FileResult, IngestResult
from bucketline.ingestion.selection import Choice
from bucketline.ingestion.stats import RunStats
from bucketline.ledger import entries
from bucketline.ledger.causes import recordable
from bucketline.ledger.entries import Claim, FailedFile, LoadedFile, Moved
from bucketline.sources.listing import Omitted, SourceFiles
from bucketline.storage.store import ObjectInfo, checksum_of

if TYPE_CHECKING:
    from bucketline.cluster.workers import Workers

RECORDED_FAILURES = 1000
FILES_PER_ENTRY = 50_000
FRUITLESS_ATTEMPTS = 30
SECOND_LOOKS = 2
"""How often the source is listed again for files that were replaced or removed while the run was reading."""

log = logging.getLogger(__name__)


class _SourceChanged(Exception):
    pass


class Run:
    def __init__(
        self, options: IngestOptions, places: Places, destination: Destination, workers: "Workers | None"
    ) -> None:
        self._workers = workers
        self._options = options
        self._places = places
        self._source = SourceFiles(places.source, options)
        self._destination = destination
        self._ledger = destination.ledger
        self._state = self._ledger.state
        self._tally = RunStats(options.table)
        self._second_looks = SECOND_LOOKS
        self._fewest_pending = math.inf
        self._tried_tidying: set[str] = set()
        self._unpublished: dict[str, Unpublished] = {}
        """By load."""
        self._refusal: BucketlineError | None = None
        """Why the destination will not take a load. It ends the run, though only once the ledger has a note of it."""
        self._lookalikes: dict[str, str] = {}
        self._turn = LoadPlanner(options, self._source, self._ledger)
        self._feed = self._turn.feed

    def complete(self) -> IngestResult:
        if self._options.dry_run:
            self._follow(self._destination.own_move())
            choice = self._choose()
            files = [
                FileResult(location=self._source.location(info), generation=info.generation) for info in choice.pending
            ]
            result = self._tally.result(choice)
            return result.model_copy(update={"files": files + result.files, "dry_run": True})
        try:
            choice = self._attempt_until_settled()
            self._close_books(choice)
            if self._refusal:
                raise self._refusal
        except BucketlineError as error:
            error.partial = self._tally.result(Choice())
            raise
        return self._tally.result(choice)

    def _attempt_until_settled(self) -> Choice:
        """Runs that share a backlog overtake each other often, so attempts that leave less to do are not counted."""
        attempts = rounds(FRUITLESS_ATTEMPTS)
        while next(attempts, None) is not None:
            pending = self._fewest_pending
            try:
                return self._attempt()
            except CommitConflict:
                log.info("The ledger changed while these files were being read. Looking again.")
            except _SourceChanged:
                self._ledger.catch_up()
            if self._fewest_pending < pending:
                attempts = rounds(FRUITLESS_ATTEMPTS)
        raise Unavailable(f"Each time that this run had read its files, {self._ledger.name} had changed. Try again.")

    def _attempt(self) -> Choice:
        self._recover()
        choice = self._choose()
        self._fewest_pending = min(self._fewest_pending, len(choice.pending))
        self._record(entries.Repeat, choice.repeats)
        self._record(entries.PassedOver, choice.passed_again + self._described(choice.newly_passed))
        if self._options.baseline:
            self._mark_as_loaded(choice)
        elif choice.pending:
            self._load(choice.pending)
        return choice

    def _recover(self) -> None:
        self._follow(self._destination.own_move())
        if self._places.source.is_local and (self._state.uncommitted or self._state.untidied):
            with suppress(NotFound):  # Unfinished work names its sources, so it must know where they are now.
                self._follow_source(list(self._source.list(Omitted())))
        for claim in list(self._state.uncommitted.values()):
            if claim.load not in self._unpublished:
                trusting = self._options.baseline and any(self._source.selects(each.location) for each in claim.files)
                if self._commits(claim, partial(self._destination.finish, claim, trusting=trusting)):
                    log.info("Finished a load of %s that another run began.", counted(len(claim.files), "file"))
                    self._tally.count(claim)
        self._destination.sweep()
        self._tidy()

    def _choose(self) -> Choice:
        may_be_gone = bool(self._tried_tidying) or self._second_looks < SECOND_LOOKS
        choice = self._turn.choose(may_be_gone=may_be_gone)
        for _ in range(MOST_ROUNDS):
            if not (self._places.source.is_local and self._follow_source(choice.unloaded())):
                break
            choice = self._turn.choose(may_be_gone=may_be_gone)
        self._turn.ask_about(choice)
        self._turn.hold_back(choice, self._tally.failed)
        self._note_failures(FileResult.failed(name, 0, error) for name, error in choice.omitted.unusable.items())
        if doubles := list(self._turn.would_double(choice, self._lookalikes, self._destination.arguments)):
            self._note_failures(doubles)
            self._turn.hold_back(choice, self._tally.failed)
        return choice

    def _follow_source(self, files: list[ObjectInfo]) -> bool:
        found = source_moves(self._state, self._source.folder, files, self._destination.home)
        self._lookalikes = found.lookalikes
        return self._follow(found.moved)

    def _follow(self, moved: Moved | None) -> bool:
        if moved is None:
            return False
        old, new = next(iter(moved.paths.items()), (self._state.destination, moved.destination))
        log.info("What the ledger has as %s is now at %s.", old, new)
        (self._state.move if self._options.dry_run else self._destination.record_move)(moved)
        return True

    def _record(self, event: Callable[[list[LoadedFile]], entries.Event], files: list[LoadedFile]) -> None:
        for start in range(0, len(files), FILES_PER_ENTRY):
            some = files[start : start + FILES_PER_ENTRY]
            self._ledger.append(
                event(some), unless=partial(self._turn.others_touched, {each.location for each in some})
            )

    def _described(self, files: list[ObjectInfo]) -> list[LoadedFile]:
        """Files that are passed over. A local one is known again by its checksum, whatever is done to its times."""
        described = []
        for info in files:
            with suppress(NotFound, DiskError):
                described.append(self._describe(info, with_checksum=self._places.source.is_local))
        return described

    def _describe(self, info: ObjectInfo, *, with_checksum: bool = True) -> LoadedFile:
        checksum = checksum_of(self._source.store, info) if with_checksum else ""
        return LoadedFile(self._source.location(info), info.generation, info.size, checksum, info.created, records=0)

    def _load(self, files: list[ObjectInfo]) -> None:
        earlier = self._state.feeds.get(self._feed.source)
        if earlier and earlier.mapping not in ("", self._feed.mapping):
            log.warning("The mapping has changed. Files loaded earlier keep the old one; `reset` loads them again.")
        changed = False
        with (
            progress.tracking("Loading", items=len(files), size=sum(info.size for info in files)) as advance,
            closing(self._destination.stage(files, advance)) as loads,
        ):
            for staged in loads:
                failures = self._not_taken_by_others([file for file in staged.results if file.error])
                gone = [file for file in failures if file.error and file.error.code == NotFound.code]
                if gone and self._second_looks:
                    changed, failures = True, [file for file in failures if file not in gone]
                self._note_failures(failures)
                if staged.files:
                    self._land(staged)
                if self._refusal and staged.load in self._unpublished:
                    return
        if changed:
            self._second_looks -= 1
            raise _SourceChanged

    def _not_taken_by_others(self, failures: list[FileResult]) -> list[FileResult]:
        """A file that another run has loaded and tidied away has not failed."""
        if not any(file.error and file.error.code == NotFound.code for file in failures):
            return failures
        self._ledger.catch_up()
        claims = (event for event in self._ledger.concurrent_events if isinstance(event, Claim))
        taken = {file.location for claim in claims if claim.after for file in claim.files}
        return [file for file in failures if file.location not in taken]

    def _land(self, staged: Staged) -> None:
        after = tidying_of(self._options, self._places)
        claim = Claim(staged.load, staged.time, self._feed, staged.files, [], staged.types, after)
        overtaken = partial(self._turn.is_overtaken, staged)
        if self._commits(claim, partial(self._destination.land, staged, claim, overtaken)):
            self._tally.count(claim, staged.results)
            for file in staged.results:
                if not file.error:
                    announce(file)
        self._tidy(fresh=claim.load)
        self._ledger.checkpoint()

    def _commits(self, claim: Claim, finish: Callable[[], bool]) -> bool:
        try:
            return finish()
        except Unpublished as error:
            self._unpublished[claim.load] = error
        except (PermissionDenied, BucketNotFound, DiskError) as refusal:
            if claim.load not in self._state.uncommitted:
                raise
            file, self._refusal = claim.files[0].location, refusal
            self._unpublished[claim.load] = questions.refused_load(file, str(refusal), self._destination.arguments)
        return False

    def _mark_as_loaded(self, choice: Choice) -> None:
        self._tally.baselined = self._tally.baselined or 0
        feed = replace(self._feed, mapping="")
        for files in in_batches(choice.pending, FILES_PER_ENTRY, 1 << 62):
            staged = Staged(kept_types=self._state.types, files=list(map(self._describe, files)))
            claim = Claim(staged.load, staged.time, feed, staged.files, [], {}, baseline=True)
            self._destination.land(staged, claim, partial(self._turn.is_overtaken, staged))
            self._tally.count(claim)
        # With no file to mark, the ledger must still show that it has been begun on purpose.
        self._ledger.append(entries.Forget(None), unless=lambda: bool(self._state.last))

    def _note_failures(self, files: Iterable[FileResult]) -> None:
        for file in files:
            if (version := (file.location, file.generation)) not in self._tally.failed:
                announce(file)
            self._tally.failed[version] = file
            if rests := watch.backoff.get():
                rests.failed(version)

    def _tidy(self, fresh: str | None = None) -> None:
        for load, claim in list(self._state.untidied.items()):
            if load not in self._tried_tidying:
                self._tried_tidying.add(load)
                for file in tidy(self._ledger, claim, self._places, self._options, self._workers, fresh=load == fresh):
                    announce(file)
                    self._tally.untidied.append(file)

    def _close_books(self, choice: Choice) -> None:
        if not self._refusal:
            self._turn.end_sync()
        self._note_unpublished()
        source, state = self._feed.source, self._state
        backing_off = set(map(self._source.location, choice.backing_off))
        failures = [file for file in state.failures.get(source, []) if file.location in backing_off] + [
            FailedFile(file.location, file.generation, file.error.code, file.error.message)
            for file in self._tally.failed.values()
            if file.error
        ]
        failures = list(map(recordable, failures[:RECORDED_FAILURES]))
        # The same files failing for the same kind of reason, run after run, must not grow the ledger.
        self._ledger.append(
            entries.Failures(source, failures),
            unless=lambda: _kinds(failures) == _kinds(state.failures.get(source, [])),
        )
        self._ledger.checkpoint()

    def _note_unpublished(self) -> None:
        if self._unpublished:
            self._ledger.catch_up()  # The run that claimed such a load may have finished it by now.
        for load, error in self._unpublished.items():
            for file in self._state.uncommitted[load].files if load in self._state.uncommitted else ():
                cause = Unpublished(f"{file.location}: {error}")
                self._note_failures([FileResult.failed(file.location, file.generation, cause)])


def _kinds(failures: list[FailedFile]) -> set[tuple[str, int, str]]:
    return {(file.location, file.generation, file.code) for file in failures}
