"""What a journal stores. Changing a stored form here needs a new FORMAT and a migration."""

from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec

from bucketline.core.errors import StateError
from bucketline.ingestion.attribution import Start
from bucketline.pipeline.config.statuses import NodeStatus, RunStatus

FORMAT = 1


class Event(msgspec.Struct, tag_field="type", tag=str.lower, omit_defaults=True):
    pass


class Begin(Event):
    started: datetime
    params: dict[str, Any]
    """Those that were set for the run. The others are worked out again from the file."""
    withheld: list[str] = []
    """Params that were set to what may be secrets, and so must be given again."""
    fingerprints: dict[str, str] = {}
    """Of those that must not change: some of the withheld ones, and some that came from the environment."""


class Join(Event):
    """Another process has taken the run up, perhaps while the first still works on it."""


class End(Event):
    status: RunStatus


class Fact(Event):
    step: str
    """A node's id, and for an item of `for_each` a digest of the item."""


class Claiming(Fact):
    """An ingest is about to claim its first load."""

    time: datetime
    start: Start


class Removing(Fact):
    """One object is about to be deleted or moved, and this is the generation that is meant."""

    location: str
    generation: int
    size: int
    checksum: str | None = None


class Planned(Fact):
    """A copy, move or delete has found so much to do."""

    count: int
    size: int


class Queued(Fact):
    """Its writes were left in an outbox."""

    time: datetime


class Looped(Fact):
    """Every item of a `for_each` is finished."""

    items: list[str]


class Done(Fact):
    kind: str
    status: NodeStatus
    finished: datetime
    result: Any = None
    left_out: list[str] = []
    """The keys of the result that hold data or a signed URL."""
    metadata: dict[str, Any] = {}
    error: dict[str, str] | None = None
    summary: str | None = None
    locations: list[str] = []
    records: int | None = None
    retries: int = 0
    duration_ms: int = 0
    looked: datetime | None = None
    """Its sources were read no earlier than this."""
    sources: list[str] = []
    targets: list[str] = []
    left_files: bool = False
    """Its sources may hold files that it did not load, and that its result does not name."""
    digest: str | None = None
    """Of all that a put or write was given."""


class Entry(msgspec.Struct):
    version: int
    run: str
    first: int
    """The number of the run's first entry."""
    events: list[Begin | Join | End | Claiming | Removing | Planned | Queued | Looped | Done]

    @property
    def end(self) -> End | None:
        return next((event for event in self.events if isinstance(event, End)), None)


class Damaged(StateError):
    """The journal cannot say what is finished."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(
            f"The journal at {name} is damaged ({cause}), so what its run has done is unknown. "
            "Restore it, or give that run up with `bucketline run --abandon` and the pipeline's file."
        )


class _Versioned(msgspec.Struct):
    version: int


def decode(data: bytes, name: str) -> Entry:
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).version) > FORMAT:
            raise StateError(
                f"The journal at {name} has format {version}, and this reads {FORMAT}. Upgrade bucketline."
            )
        return msgspec.json.Decoder(Entry, float_hook=Decimal).decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as damage:
        raise Damaged(name, str(damage)) from None
