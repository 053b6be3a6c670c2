"""What a run needs from the place that its loads land in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from bucketline.core.errors import BadData, UsageError
from bucketline.core.options import Options
from bucketline.destinations.load import Load, LoadPlan, StagedT
from bucketline.destinations.options import LoadOptions, Write
from bucketline.ledger.entries import Claim, Commit, Forget, LoadedFile, Moved, Undone, Void
from bucketline.ledger.ledger import Ledger
from bucketline.storage.connection import Place
from bucketline.storage.locations import Address

if TYPE_CHECKING:
    from bucketline.cluster.workers import Workers

OptionsT = TypeVar("OptionsT", bound=LoadOptions)

Begin = Callable[[LoadPlan], AbstractContextManager[Load[Any, StagedT]]]


class CommitConflict(Exception):
    """Another run has made this run's choice of files out of date."""


class LoadRefused(BadData):
    """The destination will not take something in a load, and has taken none of it."""

    def __init__(self, cause: str, by_file: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.by_file = by_file or {}
        """The cause for each location, if the destination can tell which files it objects to."""


class Footprint(NamedTuple):
    """Somewhere in a store that a destination writes to, and that its source must therefore not match."""

    role: str
    place: Address
    sample: Address


@dataclass
class Usage:
    """What has been asked of a service that bills by the job."""

    job_ids: list[str] = field(default_factory=list)
    bytes_billed: int = 0


class Destination(ABC, Generic[OptionsT, StagedT]):
    """Making one touches nothing, so that a pipeline can be checked. `open` comes before all the rest."""

    options: ClassVar[type[LoadOptions]] = LoadOptions
    """Those of ingest's options that it takes."""
    settings: ClassVar[type[Options]] = Options
    """Options of its own, which users give in `dest_options`."""
    writes: ClassVar[tuple[Write, ...]] = ("append",)
    is_folder: ClassVar[bool] = False
    """Whether it is a location in a store. If not, `bad_rows` is a name within it."""
    is_shareable: ClassVar[bool] = False
    """Whether a cluster's workers can stage its loads."""

    ledger: Ledger
    name: str
    """As a message calls it, such as `The table orders`."""
    arguments: list[str]
    """The words that name it on a command line, for advice."""
    table: str | None = None
    """The table that results name, unless an option does."""
    home: str | None = None
    """The ledger's path, if it is on a local disk."""

    @classmethod
    def anchored(cls, place: Place, base: Path | None) -> Place:
        """`place` with any relative path in it starting at `base`. Raises ValueError if it is malformed."""
        return place

    @classmethod
    def check(cls, options: OptionsT) -> None:
        """Raises ValueError if an option that it needs is missing."""

    def __init__(self, place: Place, options: OptionsT, settings: Options, beside: Place | None) -> None:
        """`beside` is the source, whose bucket a Location without one is in."""
        self._options = options

    def footprints(self) -> list[Footprint]:
        return []

    def open(self) -> None:
        """Read the ledger. Changes nothing."""
        self.ledger.open()

    @abstractmethod
    def begin(self, plan: LoadPlan) -> AbstractContextManager[Load[Any, StagedT]]:
        """Nothing that a load does matters unless it is committed."""

    @abstractmethod
    def commit(self, staged: StagedT, claim: Claim, conflicts: Callable[[], bool]) -> bool:
        """Record `claim` and make its records visible. True if it was this run that committed it.

        Raises CommitConflict if `conflicts()` holds of the ledger at the moment of claiming, or LoadRefused, both with
        nothing changed. Raises Unpublished if the claim is recorded and cannot be finished.
        """

    def recover(self, claim: Claim, *, trusting: bool = False) -> bool:
        """Commit a load that has been claimed. True if it was this run that did.

        Raises Unpublished, unless all that is wrong is that outputs have gone and the run is `trusting`.
        """
        return self.ledger.append(Commit(claim.load), unless=lambda: claim.load not in self.ledger.state.uncommitted)

    def give_up(self, claim: Claim) -> None:
        """Close a claim that `reset` will not wait for."""
        self.ledger.append(Void(claim.load), unless=lambda: claim.load not in self.ledger.state.uncommitted)

    def take_usage(self) -> Usage | None:
        """Since it was last asked."""
        return None

    def sweep(self) -> None:
        """Remove what runs began long ago and never claimed."""

    def is_in_use(self) -> bool:
        """Whether it holds anything."""
        return False

    def is_undeclared_table(self) -> bool:
        """Whether it was opened as a plain folder, and is a Delta table."""
        return False

    def refuse_empty_ledger(self, is_of_source: Callable[[str], bool], *, is_baseline: bool) -> None:
        """Raise UsageError if it seems to hold loads that its ledger, which is empty, does not know of."""

    def check_contents(self) -> None:
        """Raise StateError or UsageError if what its ledger has recorded is no longer there."""

    def check_reload(self, is_reloaded: Callable[[LoadedFile], bool] = lambda _: False) -> None:
        """Raise UsageError if it has been dropped, unless the run reloads or supersedes each file that it held."""

    def undone(self) -> Undone | None:
        """If it has been dropped or restored to an earlier version, the event that brings its ledger back with it."""
        return None

    def outputs_of(self, claim: Claim, position: int) -> list[str]:
        """Where the rows of one of a claim's files went, for `status`."""
        return [self.ledger.state.destination]

    def delete_rows(self, files: list[str], forget: Forget, *, dry_run: bool) -> int:
        """Delete the rows whose `_source_file` is among `files`, and record `forget`, in one commit. Counts the rows.

        Raises UsageError, with nothing changed, if it cannot tell which rows those are.
        """
        raise UsageError(
            f"{self.name} cannot delete the rows of a file. Remove them yourself, and leave --delete-rows out."
        )

    def own_move(self) -> Moved | None:
        """What the ledger has yet to learn, if the destination is no longer where it says."""
        return None

    def record_move(self, moved: Moved) -> None:
        """Raises CommitConflict if the ledger has grown meanwhile."""
        seen = self.ledger.state.last
        if not self.ledger.append(moved, unless=lambda: self.ledger.state.last != seen):
            raise CommitConflict

    # A destination that `is_shareable` also has these.

    def use_workers(self, workers: "Workers") -> None:
        """They are there for work that would otherwise pass bytes through this machine."""

    def begin_elsewhere(self) -> Begin[StagedT]:
        """`begin` as the ledger stands now, in a form that can be pickled for a worker."""
        raise NotImplementedError

    def is_stale(self, staged: StagedT) -> bool:
        """Whether loads that were committed since this one was staged mean that it must be read again."""
        return staged.contradicts(self.ledger.state.types)

    def discard(self, load: str) -> None:
        """Remove what was staged for a load that will not happen."""
