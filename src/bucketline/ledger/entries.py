"""What the ledger stores. Changing a stored form here needs a new FORMAT_VERSION and a migration."""

from datetime import datetime
from typing import Any, Literal, TypeVar

import msgspec

from bucketline.core.errors import StateError

T = TypeVar("T")

FORMAT_VERSION = 2
"""Format 2 only adds events and fields. The default of each such field is what format 1 meant by its absence."""

FILES_PER_ENTRY = 10_000


class MessageId(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Tells a stream's message from another that is later written at the same offset."""

    offset: int
    epoch: int | None
    """That of the leader that wrote it."""
    timestamp: int


class Span(msgspec.Struct, gc=False):
    """Makes a file a segment of a stream's partition. Its generation is then its first offset."""

    url: str
    """The partition at the address that it was read from."""
    identity: str | None
    """The partition at any address. A stream that is deleted and made again has another."""
    end: int
    """The offset that the next segment starts at."""
    follows: int
    """The entry that recorded the position that it starts at, or 0. It can be claimed only while that one stands."""
    tombstones: int = 0
    last: MessageId | None = None
    """The last message that was read before `end`."""


class LoadedFile(msgspec.Struct, array_like=True, gc=False):
    """An array rather than an object, because a checkpoint holds one for every file ever loaded."""

    location: str
    generation: int
    size: int
    crc32c: str
    written: datetime
    records: int
    bad_rows: int = 0
    entry: int = 0
    """The number of the entry that claimed it."""
    sync: str | None = None
    tidied: bool = False
    """Its claim asked for it to be moved or deleted, so the same bytes under its name are a new delivery."""
    empty: bool = False
    """It was read, and had no rows."""
    span: Span | None = None


class FailedFile(msgspec.Struct, frozen=True):
    location: str
    generation: int
    code: str
    message: str
    """Holds nothing of the file's content."""


class Output(msgspec.Struct):
    staged_as: str
    """Its name in the load's staging folder."""
    location: str
    records: int
    size: int
    holds_bad_rows: bool = False
    crc32c: str | None = None
    files: list[tuple[int, int]] = []
    """Whose rows it holds, as ranges of positions among its claim's files. If there are none, it may be any."""


class Tidying(msgspec.Struct):
    action: Literal["delete", "move"]
    source_folder: str
    archive_folder: str | None = None


class Feed(msgspec.Struct):
    """How a source is being loaded."""

    source: str
    mode: str
    pick: str
    mapping: str
    """A digest of the options that shape records."""
    sync: str | None = None
    include: list[str] = []
    exclude: list[str] = []
    records_passed_over: bool = False
    """Whether the files that were passed over for its loads are in the ledger."""
    hash_key_id: str | None = None
    """Stands for the key of its hashed fields."""


class TableHead(msgspec.Struct, frozen=True):
    """A version of a Delta table, apart from its files. `protocol` and `metadata` are as its log has them."""

    version: int = -1
    generation: int = 0
    """That of the version's entry in the log."""
    protocol: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    markers: dict[str, int] = {}
    """The transaction markers that ledgers have left, by application id."""
    checkpoint: int = 0
    checkpoint_size: int = 0


class TableChange(msgspec.Struct):
    """A commit to a Delta table, complete enough for any run to make it."""

    operation: str
    base: TableHead | None
    """The version that it was prepared for, unless it makes the table."""
    actions: list[dict[str, Any]]
    retypes: bool = False
    app_id: str = ""
    entry: int = 0
    """The number of the entry that records it. With `app_id`, it is the commit's transaction marker."""
    undone_at: int = 0
    """That of the ledger's `TableRecord` when it was recorded."""


class TableRecord(msgspec.Struct):
    """What a ledger remembers of its Delta table."""

    app_id: str
    head: TableHead | None
    undone_at: int = 0
    """The entry of the latest `Undone`. A commit with a lower marker that turns up after it has been put back."""


class Purge(msgspec.Struct):
    """Rows that are to leave a folder's objects."""

    origins: list[str]
    """What those rows have as their file."""
    objects: list[str]
    """Their names within the destination."""


class Event(msgspec.Struct, tag_field="type", tag=str.lower):
    pass


class Claim(Event):
    """From this entry on, the load will happen."""

    load: str
    time: datetime
    feed: Feed
    files: list[LoadedFile]
    outputs: list[Output]
    types: dict[str, str]
    after: Tidying | None = None
    baseline: bool = False
    """The files were only marked as loaded."""
    replaces: bool = False
    """The rows of all earlier loads go before it is committed."""
    schema: bytes | None = None
    """The columns of a folder's objects from now on, in Arrow's IPC form."""
    intent: str | None = None
    """The write id of the work that it belongs to, such as a node in one run of a pipeline."""
    table: TableChange | None = None
    new_columns: list[str] = []
    """Digests of the names of its files' columns that no earlier file had."""

    def outputs_with(self, position: int) -> list[str]:
        """The locations of those that hold records of the file at this position."""
        return [
            output.location
            for output in self.outputs
            if not output.holds_bad_rows
            and (not output.files or any(start <= position < stop for start, stop in output.files))
        ]


class Commit(Event):
    """The load's outputs are published."""

    load: str


class Void(Event):
    """The load will not happen after all, so its files are as they were before its claim."""

    load: str


class Tidied(Event):
    """The load's sources have been moved or deleted."""

    load: str


class Bar(Event):
    """These loads may never be claimed, so their staging can be removed."""

    loads: list[str]


class Seal(Event):
    """No more loads may be claimed under this intent."""

    intent: str


class Repeat(Event):
    """New generations that hold what was already loaded under their names."""

    files: list[LoadedFile]


class PassedOver(Event):
    """Files that were seen, and not loaded because another was more recent."""

    files: list[LoadedFile]


class Start(Event):
    """Partitions of a stream that were seen for the first time, each with the offset that its first load starts at."""

    feed: Feed
    files: list[LoadedFile]


class Moved(Event):
    """Local folders, which end in /, or single files have other paths now."""

    paths: dict[str, str]
    destination: str | None = None

    def path(self, old: str) -> str:
        if old in self.paths:
            return self.paths[old]
        end = len(old)
        while (end := old.rfind("/", 0, end)) >= 0:
            if (new := self.paths.get(folder := old[: end + 1])) is not None:
                return old if new.startswith(folder) and old.startswith(new) else new + old[end + 1 :]
        return old


class Failures(Event):
    """The files of a source that failed when last tried."""

    source: str
    files: list[FailedFile]


class SyncEnd(Event):
    source: str
    sync: str
    intent: str


class Expectation(Event):
    """How many seconds may pass between a source's deliveries. 0 is any number."""

    source: str
    every: float


class Forget(Event):
    location: str | None
    """None stands for every file."""
    others: list[str] = []
    """More files that are forgotten with it."""
    purge: Purge | None = None
    """From this entry on, that will happen."""


class Purged(Event):
    entry: int
    """The one that asked for it."""


class Deletion(Event):
    """Rows are about to leave a Delta table. Once they have, their files are forgotten."""

    load: str
    forget: Forget
    outputs: list[Output]
    table: TableChange


class DeletionEnd(Event):
    load: str
    is_done: bool


class Undone(Event):
    """A table has gone back to an earlier version, or to none, and these files are again as they were then."""

    head: TableHead
    locations: list[str]
    files: list[LoadedFile]
    """The versions that were loaded then. The other locations had none."""
    last_replace: int


class Entry(msgspec.Struct):
    version: int
    destination: str
    run: str
    time: datetime
    event: (
        Claim
        | Commit
        | Void
        | Tidied
        | Bar
        | Seal
        | Repeat
        | PassedOver
        | Start
        | Moved
        | Failures
        | SyncEnd
        | Expectation
        | Forget
        | Purged
        | Deletion
        | DeletionEnd
        | Undone
    )


class _Versioned(msgspec.Struct):
    version: int


def decode(data: bytes, kind: type[T], name: str) -> T:
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).version) > FORMAT_VERSION:
            raise StateError(f"{name} has format {version}, and this bucketline reads {FORMAT_VERSION}. Upgrade it.")
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as damage:
        raise StateError(f"{name} is damaged ({damage}). Restore it from a backup.") from None
