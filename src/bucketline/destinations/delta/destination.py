"""Loads as commits to a Delta table in a folder."""

import dataclasses
import uuid
from collections.abc import Callable, Iterator, Set
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bucketline.core.errors import DiskError, NotFound, PermissionDenied, StateError, Unavailable, UsageError
from bucketline.core.options import Options
from bucketline.core.retry import rounds
from bucketline.delta import features
from bucketline.delta.log import TableLog
from bucketline.delta.schema import TableSchema
from bucketline.delta.snapshot import require_library
from bucketline.destinations import advice
from bucketline.destinations.base import CommitConflict, Destination, Footprint, LoadRefused
from bucketline.destinations.delta.claims import Claims
from bucketline.destinations.delta.commits import schema_actions
from bucketline.destinations.delta.editor import Target, editing
from bucketline.destinations.delta.load import DeltaLoad, StagedTable, TableStager
from bucketline.destinations.delta.origins import has_rows, rename_origins, require_usable_column
from bucketline.destinations.delta.partitions import levels_of
from bucketline.destinations.delta.preparing import prepare, without_files
from bucketline.destinations.delta.restores import Restores
from bucketline.destinations.delta.statistics import without_bounds
from bucketline.destinations.delta.unclaimed import commit_unclaimed
from bucketline.destinations.delta.writer import Edits, data_layout
from bucketline.destinations.files.destination import FilesDestination
from bucketline.destinations.files.folders import Folders
from bucketline.destinations.files.options import FilesOptions, FolderOptions
from bucketline.destinations.files.staging_area import staging_folder
from bucketline.destinations.load import LoadPlan
from bucketline.destinations.tables.naming import SOURCE_FILE
from bucketline.destinations.tables.rules import require_export
from bucketline.ledger.entries import (
    Claim,
    Commit,
    Deletion,
    DeletionEnd,
    Forget,
    Moved,
    TableChange,
    TableHead,
    Undone,
)
from bucketline.storage.connection import Place

if TYPE_CHECKING:
    from bucketline.cluster.workers import Workers

DELETE_ATTEMPTS = 20


class DeltaDestination(Destination[FolderOptions, StagedTable]):
    """Its ledger, its staging and its bad rows are those of a plain folder."""

    options = FolderOptions
    writes = ("append", "replace_file", "replace", "merge")
    is_folder = True
    is_shareable = True

    @classmethod
    def check(cls, options: FolderOptions) -> None:
        if options.object_prefix:
            raise ValueError("object_prefix: A Delta table names its own files. Leave it out")

    def __init__(self, place: Place, options: FolderOptions, settings: Options, beside: Place | None) -> None:
        super().__init__(place, options, settings, beside)
        self._plain = plain = FilesDestination(
            place, options.model_copy(update={"output_format": "parquet"}), settings, beside
        )
        self._folders = Folders.of(place, options, beside)
        self._url = self._folders.dest.url
        self._log = TableLog(self._folders.dest)
        self._claims = Claims(plain.ledger, self._log, self._folders.state)
        self._restores = Restores(plain.ledger, self._log, self._has_rows)
        self._may_stream = True
        self.ledger, self.arguments, self.home = plain.ledger, plain.arguments, plain.home
        self.name, self.table = f"The Delta table {self._url}", self._url

    def footprints(self) -> list[Footprint]:
        return self._plain.footprints()

    def is_in_use(self) -> bool:
        return self._plain.is_in_use()

    def own_move(self) -> Moved | None:
        return self._plain.own_move()

    def discard(self, load: str) -> None:
        self._plain.discard(load)

    def use_workers(self, workers: "Workers") -> None:
        self._claims.workers = workers
        self._plain.use_workers(workers)

    def sweep(self) -> None:
        if self.ledger.state.deletion:
            self._claims.settle()
        if self.ledger.state.table:  # A watch checks the contents only once, and may then go long without a load.
            self._refuse_loss(self._claims.look(by_listing=True))
        self._plain.sweep()

    def check_contents(self) -> None:
        state, head = self.ledger.state, self._checked_head()
        if not state.table and any(file.records for file in state.files.values()):
            raise UsageError(
                f"{self._url} holds the plain objects of earlier loads, whose rows a Delta table would lack. "
                "Load the table into a new folder."
            )
        self._refuse_loss(self._head_within_ledger(head))

    def undone(self) -> Undone | None:
        return loss.undone if (loss := self._restores.loss(self._head_within_ledger(self._claims.look()))) else None

    def _head_within_ledger(self, head: TableHead | None) -> TableHead | None:
        """`head`, or a later one if the ledger had to catch up. Refuses a ledger that is older than its table."""
        state = self.ledger.state
        marker = head.markers.get(state.table.app_id, 0) if head and state.table else 0
        if marker > state.last:
            self.ledger.catch_up()
            head = self._claims.look()
        if marker > state.last:
            raise StateError(
                f"{self.name} has the load of entry {marker}, and {self.ledger.name} ends at entry {state.last}, so "
                "files would load twice. Restore the whole ledger; or delete it, and run once with --baseline."
            )
        return head

    def refuse_empty_ledger(self, is_of_source: Callable[[str], bool], *, is_baseline: bool) -> None:
        """Only rows that are appended would be doubled."""
        head = self._checked_head()
        if self._options.write not in (None, "append"):
            return
        self._plain.refuse_empty_ledger(is_of_source, is_baseline=True)  # The markers tell more than names of files.
        if head and head.markers and not is_baseline:
            self.ledger.catch_up()  # The marker may be from a first run that has only just committed.
            if not self.ledger.state.last:
                evidence = f"{self.name} has the commits of earlier loads"
                raise advice.no_ledger(evidence, self.ledger.name, self.arguments, takes_state=True)

    def begin(self, plan: LoadPlan) -> AbstractContextManager[DeltaLoad]:
        return self._stager()(plan)

    def begin_elsewhere(self) -> TableStager:
        stager = self._stager()
        return dataclasses.replace(stager, loaded=set(stager.loaded))

    def _stager(self) -> TableStager:
        options, schema = self._options, TableSchema.of(self._checked_head())
        levels = levels_of(self._url, schema, options.partition_by)
        loaded = self.ledger.state.files if options.write == "replace_file" else ()
        basis = options.narrowed(FilesOptions), options.fields, self._folders, schema, levels
        return TableStager(*basis, loaded, self._may_stream, options.lineage)

    def is_stale(self, staged: StagedTable) -> bool:
        self._may_stream &= not staged.mistyped
        return staged.mistyped or TableSchema.of(self._claims.head) not in (staged.basis, staged.evolved)

    def commit(self, staged: StagedTable, claim: Claim, conflicts: Callable[[], bool]) -> bool:
        with self._discarding(claim.load):
            self._claims.settle()
            self._refuse_loss(head := self._checked_head())
            if conflicts() or self.is_stale(staged):
                raise CommitConflict
            edits, claim.table = self._prepare(staged, head)
            claim.outputs = [*edits.outputs, *staged.outputs]
            claim.replaces = self._options.write == "replace" and claim.table is not None
            self._claims.record(claim, conflicts)
        if not claim.table or self._claims.apply(claim, edits):
            self._plain.publish(_bad_rows_of(claim), staged, trusting=False)
            if super().recover(claim):
                return True
        if Commit(claim.load) not in self.ledger.concurrent_events:
            raise CommitConflict
        return False

    def recover(self, claim: Claim, *, trusting: bool = False) -> bool:
        if claim.table and not self._claims.apply(claim):
            return False
        self._plain.publish(_bad_rows_of(claim), None, trusting=trusting)
        return super().recover(claim)

    def give_up(self, claim: Claim) -> None:
        """A load that the table has, or will take, stands. Only its bad rows are given up."""
        with suppress(PermissionDenied, DiskError):
            if claim.table and self._claims.apply(claim):
                super().recover(claim)
        super().give_up(claim)

    def delete_rows(self, files: list[str], forget: Forget, *, dry_run: bool) -> int:
        for _ in rounds(DELETE_ATTEMPTS):
            with suppress(CommitConflict):
                return self._delete_rows(files, forget, dry_run=dry_run)
        raise Unavailable(f"Each time that the rows had been found, {self._url} had changed. Try again.")

    def record_move(self, moved: Moved) -> None:
        """The rows learn of it first, since that can be repeated."""
        self._claims.settle()
        head, has_moved = self._checked_head(), any(moved.path(name) != name for name in self.ledger.state.files)
        if has_moved and head and SOURCE_FILE in TableSchema.of(head).metadata and features.is_changeable(head):
            target = self._target(load := uuid.uuid4().hex, head, TableSchema.of(head))
            with self._discarding(load), editing(target) as editor:
                rename_origins(editor, moved.path)
                edits = editor.finish()
                change = TableChange("rename", head, edits.actions)
                if edits.actions and not commit_unclaimed(self._log, change, edits, target.staging):
                    raise CommitConflict
            self.discard(load)
        super().record_move(moved)

    def _checked_head(self) -> TableHead | None:
        require_library()
        if head := self._claims.look():
            features.require_writable(self._url, head)
            if self._options.write not in (None, "append"):
                features.require_changeable(self._url, head)
        schema = TableSchema.of(head)
        levels_of(self._url, schema, self._options.partition_by)
        require_usable_column(self._url, schema)
        return head

    def _refuse_loss(self, head: TableHead | None) -> None:
        """No change may follow a loss that the ledger does not know of, since its marker would hide it."""
        if loss := self._restores.loss(head):
            raise loss.refusal(self.name, self.arguments)

    def _has_rows(self, head: TableHead, locations: Set[str]) -> bool:
        with editing(self._target(uuid.uuid4().hex, head, TableSchema.of(head))) as editor:
            return has_rows(editor, locations)

    def _target(self, load: str, head: TableHead | None, schema: TableSchema) -> Target:
        keys = {name.lower() for name in (*self._options.primary_key, SOURCE_FILE)}
        layout, staging = data_layout(self._folders.dest, self._options), staging_folder(self._folders.state, load)
        return Target(layout, staging, head, schema, [name for name in schema.metadata if name.lower() in keys])

    def _prepare(self, staged: StagedTable, head: TableHead | None) -> tuple[Edits, TableChange | None]:
        write, target = self._options.write or "append", self._target(staged.load, head, staged.evolved)
        if staged.refusal:
            raise LoadRefused(staged.refusal)
        if write == "replace":
            require_export(staged.files)
        if head and target.retyped and not features.is_changeable(head):
            raise LoadRefused("a column would have to widen, and the table's properties forbid rewriting its files")
        # The ledger counts no records for a file that `--baseline` marked, though the table may have its rows.
        pairs = ((file, self.ledger.state.files.get(file.location)) for file in staged.files)
        corrected = [new.location for new, old in pairs if old and not old.empty and (new.records or old.records)]
        work = partial(prepare, target, staged, write, corrected)
        reads_rows = write in ("merge", "replace_file") or target.retyped
        edits = workers.run(work) if (workers := self._claims.workers) and reads_rows else work()
        actions = [*schema_actions(head, staged.evolved), *without_bounds(edits.actions)]
        return edits, TableChange(write, head, actions, retypes=bool(target.retyped)) if actions else None

    def _delete_rows(self, files: list[str], forget: Forget, *, dry_run: bool) -> int:
        ledger, others = self.ledger, self.ledger.concurrent_events
        others.clear()
        if not dry_run:
            self._claims.settle()
        if head := self._checked_head():
            features.require_changeable(self._url, head)
        if forget.location:
            self._refuse_loss(head)

        def others_loaded() -> bool:
            return any(isinstance(event, Claim) for event in others)

        target = self._target(load := uuid.uuid4().hex, head, TableSchema.of(head))
        with self._discarding(load):
            count, edits = without_files(target, files, forget, ledger.state, dry_run=dry_run)
            if dry_run or (not edits.actions and ledger.append(forget, unless=others_loaded)):
                return count
            deletion = Deletion(load, forget, edits.outputs, TableChange("delete", head, without_bounds(edits.actions)))
            self._claims.record(deletion, others_loaded)
        if not self._claims.apply(deletion, edits) and DeletionEnd(load, is_done=True) not in others:
            raise CommitConflict
        self.discard(load)
        return count

    @contextmanager
    def _discarding(self, load: str) -> Iterator[None]:
        """Around work on a change that is not recorded yet."""
        try:
            yield
        except (CommitConflict, LoadRefused):
            self.discard(load)
            raise
        except NotFound:
            if self._claims.head == self._claims.look():
                raise
            self.discard(load)  # Another writer has dropped a data file, and vacuumed it.
            raise CommitConflict from None


def _bad_rows_of(claim: Claim) -> Claim:
    """They are published last, since a load can be called off until the table has it."""
    return replace(claim, outputs=[output for output in claim.outputs if output.holds_bad_rows], replaces=False)
