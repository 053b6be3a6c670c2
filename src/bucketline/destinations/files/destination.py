"""Landing loads in a folder or bucket: claim, publish, commit. Any run can finish what another began."""

from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from bucketline.cluster.batches import in_batches
from bucketline.core import progress
from bucketline.core.errors import BucketNotFound, DiskError, PermissionDenied, Unpublished, UsageError
from bucketline.destinations.base import CommitConflict, Staged
from bucketline.destinations.files.load import StagedObjects, stage
from bucketline.destinations.files.lost_ledger import find_output, no_ledger
from bucketline.destinations.files.publishing import Outcome, Publication, publish_all
from bucketline.destinations.files.rolling_writer import undated
from bucketline.destinations.files.staging_area import remove_staging, staging_folder, sweep
from bucketline.extract.reader import Reader
from bucketline.ingestion import questions
from bucketline.ingestion.locations import Places
from bucketline.ingestion.moves import destination_move
from bucketline.ingestion.options import IngestOptions
from bucketline.ingestion.selection import loaded_from
from bucketline.ledger.entries import Claim, Commit, Moved, Output, Void
from bucketline.ledger.ledger import Ledger
from bucketline.ledger.store_log import StoreLog
from bucketline.sources.listing import SourceFiles
from bucketline.storage.locations import STATE_FOLDER, Address
from bucketline.storage.store import ObjectInfo, objects_under
from bucketline.storage.transfer import one_identity

if TYPE_CHECKING:
    from bucketline.cluster.workers import Workers


class ObjectDestination:
    def __init__(self, options: IngestOptions, places: Places, workers: "Workers | None" = None) -> None:
        assert places.dest and places.state
        self._options = options
        self._places = places
        self._dest, self._state = places.dest, places.state
        self._reader = Reader(options)
        self.ledger = Ledger(StoreLog(places.state), places.dest.url)
        self.home = places.state.key if places.state.is_local else None
        self.arguments = [places.dest.url, *(["--state", places.state.url] if options.state else [])]
        self._refused_folders: dict[str, str] = {}
        self._workers = workers
        self._spreader = None
        if workers:
            from bucketline.ingestion.distributed import Spreader  # It needs Dask.

            self._spreader = Spreader(workers, options, places, self.ledger, self._refused_folders)

    def open(self) -> None:
        self.ledger.open()
        if not self.ledger.state.last:
            self._refuse_empty_ledger()

    def close(self) -> None:
        self._reader.close()

    def own_move(self) -> Moved | None:
        return destination_move(self.ledger, self._dest, self._state)

    def record_move(self, moved: Moved) -> None:
        seen = self.ledger.state.last
        if not self.ledger.append(moved, unless=lambda: self.ledger.state.last != seen):
            raise CommitConflict

    def finish(self, claim: Claim, *, trusting: bool = False) -> bool:
        folder = staging_folder(self._state, claim.load)
        return self._finish(claim, list(objects_under(folder.store, folder.key)), trusting)

    def sweep(self) -> None:
        sweep(self._state, self.ledger)

    def stage(self, files: list[ObjectInfo], advance: progress.Advance) -> Generator[Staged, None, None]:
        if self._spreader:
            yield from self._spreader.stage(files, advance)
            return
        for load in in_batches(files, self._options.load_files, self._options.load_size):
            types = self.ledger.state.types
            yield stage(self._options, self._places, types, self._refused_folders, load, self._reader, advance)

    def land(self, staged: Staged, claim: Claim, overtaken: Callable[[], bool]) -> bool:
        outputs = staged.outputs if isinstance(staged, StagedObjects) else []
        claim.outputs = [each.output for each in outputs]
        # If this raises, the claim may have landed all the same, so the staging must stay.
        if not self.ledger.append(claim, unless=lambda: claim.load in self.ledger.state.barred or overtaken()):
            remove_staging(staging_folder(self._state, claim.load))
            raise CommitConflict
        return self._finish(claim, [each.info for each in outputs], trusting=False)

    def _refuse_empty_ledger(self) -> None:
        usual = self._dest.child(STATE_FOLDER)
        other = Ledger(StoreLog(usual), self._dest.url)
        if usual.url != self._state.url:
            with suppress(PermissionDenied, UsageError):  # This identity never kept it, or only workers have one.
                other.open()
        if loaded_from(SourceFiles(self._places.source, self._options), other.state):
            raise UsageError(
                f"The ledger at {usual.url} has files of this source, which an empty --state would load again. "
                f"Drop --state, or first copy the ledger: bucketline cp {usual.url} {self._state.url}"
            )
        if other.state.last or self._options.baseline:
            return
        if output := find_output(self._dest, self._options.object_prefix):
            self.ledger.catch_up()  # It may be from a first run that has only just claimed it.
            if not self.ledger.state.last:
                evidence = f"{self._dest.url} holds outputs such as {output.key[len(self._dest.key) :]}"
                raise no_ledger(evidence, self.ledger.name, self.arguments, takes_state=True)

    def _finish(self, claim: Claim, staged: list[ObjectInfo], trusting: bool) -> bool:
        try:
            outputs = self._publish(claim, staged)
        except (BucketNotFound, PermissionDenied, DiskError):
            if not self._redirect_bad_rows(claim, staged):
                raise
            outputs = self._publish(claim, staged)
        if any(each.refusal for each in outputs) and self._redirect_bad_rows(claim, staged):
            outputs = self._publish(claim, staged)
        if unpublished := [
            each for each in outputs if each.state == "staged" or (each.state == "missing" and not trusting)
        ]:
            self.ledger.catch_up()
            if claim.load in self.ledger.state.uncommitted:
                self._void_if_untouched(claim, outputs)
                raise self._unpublished(claim, unpublished)
            return False
        if self._state.is_local:
            remove_staging(staging_folder(self._state, claim.load))
        return self.ledger.append(Commit(claim.load), unless=lambda: claim.load not in self.ledger.state.uncommitted)

    def _void_if_untouched(self, claim: Claim, outputs: list[Outcome]) -> None:
        """Its files are then read again, and only those fail whose records need a refused name."""
        refusals = {undated(each.location): each.refusal for each in outputs if each.refusal}
        of_records = {undated(output.location) for output in claim.outputs if not output.holds_bad_rows}
        if any(each.state != "staged" for each in outputs) or not refusals.keys() <= of_records:
            return
        self._refused_folders.update(refusals)
        if self.ledger.append(Void(claim.load), unless=lambda: claim.load not in self.ledger.state.uncommitted):
            remove_staging(staging_folder(self._state, claim.load))
        raise CommitConflict

    def _unpublished(self, claim: Claim, outputs: list[Outcome]) -> Unpublished:
        file = claim.files[0].location
        if refusal := next((each.refusal for each in outputs if each.refusal), None):
            return questions.refused_load(file, refusal, self.arguments)
        return questions.missing_output(file, outputs[0].location, self.arguments)

    def _redirect_bad_rows(self, claim: Claim, staged: list[ObjectInfo]) -> bool:
        """A mistyped folder for bad rows would block the ledger for ever, so a later run's takes its place."""
        names = {info.key.rpartition("/")[2] for info in staged}
        astray = [(each, new) for each in claim.outputs if each.staged_as in names and (new := self._redirected(each))]
        for output, new in astray:
            output.location = new.url
        return bool(astray)

    def _redirected(self, output: Output) -> Address | None:
        if not (output.holds_bad_rows and (folder := self._places.bad_rows)) or output.location.startswith(folder.url):
            return None
        return folder.child(output.location.removeprefix(undated(output.location)))

    def _publish(self, claim: Claim, staged: list[ObjectInfo]) -> list[Outcome]:
        by_name = {info.key.rpartition("/")[2]: info for info in staged}
        outputs = [
            Publication(
                by_name.get(each.staged_as),
                self._places.lookup(each.location, self._options),
                each.size,
                elsewhere=tuple(filter(None, [self._redirected(each)])),
            )
            for each in claim.outputs
        ]
        store = self._state.store
        work = partial(publish_all, store, outputs)
        # Between two identities the bytes pass through whoever moves them.
        is_direct = all(one_identity(store, each.target.store) for each in outputs)
        outcomes = self._workers.run(work) if self._workers and not is_direct else work()
        for output, outcome in zip(claim.outputs, outcomes, strict=True):
            output.location = outcome.location
        return outcomes
