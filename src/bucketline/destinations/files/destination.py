"""Loads as objects in a folder or bucket, which are staged beside the ledger and then moved to their names."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from bucketline.core.errors import BucketNotFound, DiskError, PermissionDenied, Unavailable, Unpublished, UsageError
from bucketline.core.options import Options
from bucketline.core.retry import rounds
from bucketline.destinations import advice
from bucketline.destinations.base import CommitConflict, Footprint, LoadRefused
from bucketline.destinations.files.earlier_outputs import find_output, outputs_in, sample_columns, undated
from bucketline.destinations.files.folders import Folders
from bucketline.destinations.files.load import FilesLoad, StagedObjects, Stager
from bucketline.destinations.files.moves import destination_move
from bucketline.destinations.files.options import FilesOptions, FolderOptions
from bucketline.destinations.files.publishing import Outcome, Publication, publish_all
from bucketline.destinations.files.replacing import delete_replaced
from bucketline.destinations.files.staging_area import remove_staging, staging_folder, sweep
from bucketline.destinations.load import LoadPlan
from bucketline.destinations.options import Write
from bucketline.destinations.staged import StagedDestination
from bucketline.destinations.tables.rules import require_export
from bucketline.formats.registry import writer_named
from bucketline.ledger.entries import Claim, Event, Forget, Moved, Output, Purged, Void
from bucketline.ledger.ledger import Ledger
from bucketline.ledger.locations import address_of
from bucketline.ledger.store_log import StoreLog
from bucketline.storage.connection import Place
from bucketline.storage.locations import STATE_FOLDER, Address
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import objects_under

if TYPE_CHECKING:
    from bucketline.cluster.workers import Workers


class FilesDestination(StagedDestination[FolderOptions, StagedObjects]):
    options = FolderOptions
    writes: ClassVar[tuple[Write, ...]] = ("append", "replace")
    is_folder = True
    is_shareable = True

    def __init__(self, place: Place, options: FolderOptions, settings: Options, beside: Place | None) -> None:
        super().__init__(place, options, settings, beside)
        self._folders = Folders.of(place, options, beside)
        self._dest, self._state = self._folders.dest, self._folders.state
        self._refused_folders: dict[str, str] = {}
        self._found_schema: tuple[int, bytes | None] | None = None
        self._was_empty: bool | None = None
        self._workers: Workers | None = None
        self.ledger = Ledger(StoreLog(self._state), self._dest.url)
        self.name = self._dest.url
        self.arguments = [self._dest.url, *(["--state", self._state.url] if options.state else [])]
        self.home = self._state.key if self._state.is_local else None

    def footprints(self) -> list[Footprint]:
        return self._folders.footprints(self._options)

    def begin(self, plan: LoadPlan) -> AbstractContextManager[FilesLoad]:
        return self.begin_elsewhere()(plan)

    def begin_elsewhere(self) -> Stager:
        options, state = self._options, self.ledger.state
        replaces = options.write == "replace"
        columns = sample_columns(self._dest, options.object_prefix) if replaces else set()
        refused, mapping = dict(self._refused_folders), options.fields if replaces else []
        basis = options.narrowed(FilesOptions), self._folders, dict(state.types), refused, columns, mapping
        if not writer_named(options.output_format).needs_schema:
            return Stager(*basis)
        from bucketline.destinations.files.schema_load import SchemaStager

        if replaces:  # No earlier object stays, so none binds its types.
            return SchemaStager(*basis, is_transformed=options.has_user_code)
        return SchemaStager(*basis, state.schema, state.schema or self._schema_of_objects(), options.has_user_code)

    def _schema_of_objects(self) -> bytes | None:
        """For a folder that an earlier release filled, or whose ledger has been reset."""
        from bucketline.destinations.files.parquet_objects import schemas_of
        from bucketline.destinations.files.schema import common_schema

        if not self._found_schema or self._found_schema[0] != self.ledger.state.last:
            found = [
                info for info in outputs_in(self._dest, self._options.object_prefix) if info.key.endswith(".parquet")
            ]
            schemas = schemas_of(self._dest.store, sorted(found, key=lambda info: info.created))
            self._found_schema = self.ledger.state.last, common_schema(schemas, self._dest.url)
        return self._found_schema[1]

    def commit(self, staged: StagedObjects, claim: Claim, conflicts: Callable[[], bool]) -> bool:
        claim.replaces = self._options.write == "replace"
        if staged.folder_schema != staged.ledger_schema:
            claim.schema = staged.folder_schema
        try:
            if staged.refusal:
                raise LoadRefused(staged.refusal)
            if claim.replaces:
                require_export(staged.files)
        except LoadRefused:
            self.discard(claim.load)
            raise
        return super().commit(staged, claim, lambda: conflicts() or self.is_stale(staged))

    def outputs_of(self, claim: Claim, position: int) -> list[str]:
        return claim.outputs_with(position)

    def delete_rows(self, files: list[str], forget: Forget, *, dry_run: bool) -> int:
        from bucketline.destinations.files.purging import TRIES, count_rows, plan_purge

        ledger, named = self.ledger, set(files)

        def matters(event: Event) -> bool:
            if not isinstance(event, Claim):
                return isinstance(event, Moved)
            return event.replaces or not forget.location or any(file.location in named for file in event.files)

        for _ in rounds(TRIES):
            ledger.concurrent_events.clear()
            for claim in [] if dry_run else list(filter(matters, ledger.state.uncommitted.values())):
                self.recover(claim)
            forget.purge, loaded = plan_purge(ledger, files if forget.location else list(ledger.state.files))
            count = count_rows(forget.purge, self._dest, loaded)
            if dry_run:
                return count
            if ledger.append(forget, unless=lambda: any(map(matters, ledger.concurrent_events))):
                self._finish_purges()
                return count
        raise Unavailable(f"Each time that the rows had been found, {ledger.name} had changed. Try again.")

    def _finish_purges(self) -> None:
        for number, purge in list(self.ledger.state.purges.items()):
            from bucketline.destinations.files.purging import carry_out

            carry_out(purge, self._dest)
            self.ledger.append(Purged(number))

    def use_workers(self, workers: "Workers") -> None:
        self._workers = workers

    def is_stale(self, staged: StagedObjects) -> bool:
        state = self.ledger.state
        if staged.folder_schema and self._options.write != "replace":
            return state.schema not in (staged.ledger_schema, staged.folder_schema)
        return staged.contradicts(state.types)

    def discard(self, load: str) -> None:
        remove_staging(staging_folder(self._state, load))

    def sweep(self) -> None:
        self._finish_purges()
        if self._options.state or not self._is_new():
            sweep(self._state, self.ledger)

    def own_move(self) -> Moved | None:
        return destination_move(self.ledger, self._dest, self._state)

    def is_in_use(self) -> bool:
        return any(self._dest.store.list(self._dest.key, delimiter="/"))

    def _is_new(self) -> bool:
        """One listing that shows nothing spares a first load each of the closer looks."""
        if self.ledger.state.last:
            return False
        if self._was_empty is None:
            try:
                self._was_empty = not self.is_in_use()
            except (PermissionDenied, UsageError, DiskError):
                self._was_empty = False
        return self._was_empty

    def is_undeclared_table(self) -> bool:
        state = self.ledger.state
        if self._is_new():
            return False
        if state.deletion or any(file.records for file in state.files.values()):
            return bool(state.table)
        with suppress(PermissionDenied, UsageError, DiskError):  # With --state, an identity need only create here.
            return any(self._dest.store.list(self._dest.key + "_delta_log/", delimiter="/"))
        return False

    def refuse_empty_ledger(self, is_of_source: Callable[[str], bool], *, is_baseline: bool) -> None:
        if self._is_new():
            return
        usual = self._dest.child(STATE_FOLDER)
        other = Ledger(StoreLog(usual), self._dest.url)
        if usual.url != self._state.url:
            with suppress(PermissionDenied, UsageError):  # This identity never kept it, or only workers have one.
                other.open()
        if any(map(is_of_source, other.state.files)):
            raise UsageError(
                f"The ledger at {usual.url} has files of this source, which an empty --state would load again. "
                f"Drop --state, or first copy the ledger: bucketline cp {usual.url} {self._state.url}"
            )
        if other.state.last or is_baseline:
            return
        if output := find_output(self._dest, self._options.object_prefix):
            self.ledger.catch_up()  # It may be from a first run that has only just claimed it.
            if not self.ledger.state.last:
                evidence = f"{self._dest.url} holds outputs such as {output.key[len(self._dest.key) :]}"
                raise advice.no_ledger(evidence, self.ledger.name, self.arguments, takes_state=True)

    def publish(self, claim: Claim, staged: StagedObjects | None, *, trusting: bool) -> None:
        folder = staging_folder(self._state, claim.load)
        infos = staged.infos if staged else list(objects_under(folder.store, folder.key))
        try:
            outputs = self._move_outputs(claim, infos)
        except (BucketNotFound, PermissionDenied, DiskError):
            if not self._redirect_bad_rows(claim, infos):
                raise
            outputs = self._move_outputs(claim, infos)
        if any(each.refusal for each in outputs) and self._redirect_bad_rows(claim, infos):
            outputs = self._move_outputs(claim, infos)
        if unpublished := [
            each for each in outputs if each.state == "staged" or (each.state == "missing" and not trusting)
        ]:
            self.ledger.catch_up()
            if claim.load in self.ledger.state.uncommitted:
                self._void_if_untouched(claim, outputs)
                raise self._unpublished(claim, unpublished)
            return
        if claim.replaces:
            delete_replaced(claim, self.ledger, self._dest, self._state)
        if self._state.is_local:
            self.discard(claim.load)

    def _void_if_untouched(self, claim: Claim, outputs: list[Outcome]) -> None:
        """Its files are then read again, and only those fail whose records need a refused name."""
        refusals = {undated(each.location): each.refusal for each in outputs if each.refusal}
        of_records = {undated(output.location) for output in claim.outputs if not output.holds_bad_rows}
        if any(each.state != "staged" for each in outputs) or not refusals.keys() <= of_records:
            return
        self._refused_folders.update(refusals)
        if self.ledger.append(Void(claim.load), unless=lambda: claim.load not in self.ledger.state.uncommitted):
            self.discard(claim.load)
        raise CommitConflict

    def _unpublished(self, claim: Claim, outputs: list[Outcome]) -> Unpublished:
        file = claim.files[0].location
        if refusal := next((each.refusal for each in outputs if each.refusal), None):
            return advice.refused_load(file, refusal, self.arguments)
        return advice.missing_output(file, outputs[0].location, self.arguments)

    def _redirect_bad_rows(self, claim: Claim, staged: list[ObjectInfo]) -> bool:
        """A mistyped folder for bad rows would block the ledger for ever, so a later run's takes its place."""
        names = {info.key.rpartition("/")[2] for info in staged}
        astray = [(each, new) for each in claim.outputs if each.staged_as in names and (new := self._redirected(each))]
        for output, new in astray:
            output.location = new.url
        return bool(astray)

    def _redirected(self, output: Output) -> Address | None:
        if not (output.holds_bad_rows and (folder := self._folders.bad_rows)) or output.location.startswith(folder.url):
            return None
        return folder.child(output.location.removeprefix(undated(output.location)))

    def _move_outputs(self, claim: Claim, staged: list[ObjectInfo]) -> list[Outcome]:
        by_name = {info.key.rpartition("/")[2]: info for info in staged}
        outputs = [
            Publication(
                by_name.get(each.staged_as),
                address_of(each.location, [self._folders.bad_rows, self._dest], self._options),
                each.size,
                elsewhere=tuple(filter(None, [self._redirected(each)])),
            )
            for each in claim.outputs
        ]
        store = self._state.store
        work = partial(publish_all, store, outputs)
        # Between two identities the bytes pass through whoever moves them.
        is_direct = all(store.shares_identity(each.target.store) for each in outputs)
        outcomes = self._workers.run(work) if self._workers and not is_direct else work()
        for output, outcome in zip(claim.outputs, outcomes, strict=True):
            output.location = outcome.location
        return outcomes
