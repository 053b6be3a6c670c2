"""What bucketline needs from a place that keeps objects."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from bucketline.core.errors import AlreadyExists, BucketlineError, DiskError, NotFound
from bucketline.core.retry import rereading
from bucketline.core.scratch import MemoryBudget
from bucketline.storage.access import Access
from bucketline.storage.names import check_recordable
from bucketline.storage.object_info import Attributes, ObjectInfo
from bucketline.storage.reference import StoreRef, url_in
from bucketline.storage.streams import Download, Readable
from bucketline.storage.unfinished import SentWhole, Unfinished

ABSENT = 0
"""As `if_generation`: the name must be free."""


class CannotMove(Exception):
    """The store cannot do this move atomically. Nothing was changed."""


class MovesRefused(CannotMove):
    """If a copy to the same name then works, it was the method that the server refused, and it is not asked again."""


class KeyRefused(BucketlineError):
    """The refusal is about the KMS key that a write names."""


class HalfMoved(AlreadyExists):
    """A move was refused and its source stays, yet the name holds the very copy that the move would make."""


def may_be_move_of(copy: ObjectInfo, source: ObjectInfo) -> bool:
    """A move cannot leave a write id. It keeps the source's metadata, and renews the time."""
    return copy.metadata == source.metadata and copy.created >= source.created


class PartlyListed(DiskError):
    """Ends a listing that has given everything else."""

    def __init__(self, message: str, unreadable: dict[str, DiskError] | None = None) -> None:
        super().__init__(message)
        self.unreadable = unreadable or {}
        """By key: the folders and files that could not be looked at."""


class SignedUrl(NamedTuple):
    url: str
    expires_at: datetime


class Store(ABC):
    """One bucket. A new kind of store sets `scheme` and writes the five abstract methods; the rest is optional.

    Every write and delete is conditional, so nothing is replaced that the caller has not seen. PreconditionFailed
    and NotFound rest on evidence: the name was seen to be so or, to an identity that may not look, the server said
    so in words. A refusal without that evidence is PermissionDenied, with the server's message, and a fault that may
    pass is Unavailable. Any number of threads call one store.
    """

    scheme: ClassVar[str]
    """The start of its URLs, and its name in the entry point group `bucketline.stores`."""

    keeps_attributes: ClassVar[bool] = True
    """`put` keeps attributes and the write id, and `stat` and `list` give them back."""
    can_encrypt: ClassVar[bool] = False
    """It encrypts an object with the KMS key that its attributes name."""
    changes_in_place: ClassVar[bool] = False
    """Other programs' objects can be seen half written, and can get a new generation with the same bytes."""
    is_shared: ClassVar[bool] = True
    """Other machines, such as a cluster's workers, reach the same objects."""
    is_local: ClassVar[bool] = False
    """Keys are paths on this machine's disk."""

    can_move = False
    """It has `move`. Otherwise an object is copied and then deleted."""
    can_copy: ClassVar[bool] = False
    """It has `copy`. Otherwise the bytes pass through this process."""
    can_edit: ClassVar[bool] = False
    """It has `edit_metadata`."""
    reports_progress: ClassVar[bool] = False
    """`put` and `copy` tell `core.progress` how much is sent. Otherwise progress follows what they have read."""
    can_sign: ClassVar[bool] = False
    """It has `sign`."""
    compose_limit: ClassVar[int] = 0
    """How many parts `compose` takes, if it has it: two or more. Otherwise the bytes pass through this process."""

    def __init__(self, bucket: str, access: Access) -> None:
        """It is called often, and while the server is down, so it makes no request."""
        self.bucket: str | None = bucket
        self.access = access

    @abstractmethod
    def stat(self, key: str) -> ObjectInfo:
        """The live generation, or NotFound."""

    @abstractmethod
    def list(self, prefix: str, *, delimiter: str | None = None, start: str = "") -> Iterator[ObjectInfo | str]:
        """Objects from `start` on, in name order, as they are fetched. This is not a snapshot.

        With a delimiter, deeper names are folded into their common prefixes, which come as strings.
        """

    @abstractmethod
    def open(self, info: ObjectInfo) -> Download:
        """Read this generation and no other. NotFound, now or while reading, if it has gone."""

    def open_early(self, info: ObjectInfo) -> Download | None:
        """As `open` for a tiny object, with its request sent already. None if that cannot be done without waiting."""
        return None

    @abstractmethod
    def put(
        self,
        key: str,
        data: bytes | Readable,
        *,
        if_generation: int = ABSENT,
        attributes: Attributes | None = None,
        write_id: str | None = None,
        unique: bool = False,
    ) -> ObjectInfo:
        """Publish all of `data`, or nothing.

        A name that does not hold `if_generation` raises PreconditionFailed (AlreadyExists for ABSENT).
        A request that the store repeats succeeds if it meets its own write id, size and checksum.
        `unique` says that nobody else can have chosen this name, so that a holder with this size and checksum counts
        as written. An identity that cannot read back then takes the server's word that the name is taken, and gets
        generation 0.
        """

    @abstractmethod
    def delete(self, key: str, *, if_generation: int) -> None:
        """Delete the live object if it is this generation. Otherwise NotFound or PreconditionFailed."""

    # Names

    @classmethod
    def check_bucket(cls, name: str) -> None:
        """Raise ValueError for a name that no bucket can have. Names are shown and kept, so none holds a password."""
        if not re.fullmatch(r"\w[\w.-]*(:[0-9]+)?", name, re.ASCII):
            raise ValueError(f"Write {cls.scheme}://bucket/key, with a bucket of letters, digits, '-', '_' and '.'.")

    def check_name(self, key: str) -> None:
        """Raise InvalidRequest for a name that a new object may not have."""
        check_recordable(key)

    def canonical(self, key: str) -> str:
        """The one spelling of a key or folder that has several, as through links."""
        return key

    def url(self, key: str) -> str:
        """The location as a user writes it."""
        return url_in(self.scheme, self.bucket, key)

    # Identity

    def reference(self) -> StoreRef:
        """What opens this store again in another process. It is written to disk, so it holds no secret.

        A store that signs in adds `credentials`, from `Credentials.reference`.
        """
        return StoreRef(scheme=self.scheme, bucket=self.bucket, endpoint=self.access.endpoint)

    @cached_property
    def namespace(self) -> str:
        """Equal for two stores in which equal keys are the same object."""
        return self.reference().namespace

    def shares_identity(self, other: "Store") -> bool:
        """Whether one request can reach both, as `move` and `copy` need."""
        return self.namespace == other.namespace and self.reference() == other.reference()

    def renew(self) -> None:
        """Called between the rounds of a watch, for a store whose key file may have been replaced meanwhile."""
        return

    def credentials_to_send(self) -> dict[str, Any] | None:
        """The fields of Credentials, secrets included, for a cluster's workers under --send-credentials."""
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self), self.reference())

    # Optional capabilities

    def create(self, key: str, attributes: Attributes, budget: MemoryBudget) -> Unfinished:
        """As `put` with `unique`, for bytes that are still being made. They may take memory from `budget`."""
        return SentWhole(budget, lambda data: self.put(key, data, attributes=attributes, unique=True))

    def move(self, source: ObjectInfo, key: str, *, if_generation: int = ABSENT) -> ObjectInfo:
        """Rename atomically, or raise CannotMove.

        NotFound means that the source is no longer this generation. PreconditionFailed is about `key`.
        """
        raise CannotMove

    def copy(
        self,
        origin: "Store",
        source: ObjectInfo,
        key: str,
        *,
        if_generation: int,
        attributes: Attributes,
        write_id: str | None = None,
    ) -> ObjectInfo:
        """Copy on the server, from a store that shares its identity, as `put` writes. The copy has `attributes`."""
        raise NotImplementedError

    def compose(
        self,
        sources: Sequence[ObjectInfo],
        key: str,
        *,
        if_generation: int,
        attributes: Attributes,
        write_id: str | None = None,
    ) -> ObjectInfo:
        """Concatenate these generations on the server, as `put` writes. NotFound if one has gone."""
        raise NotImplementedError

    def edit_metadata(self, seen: ObjectInfo, changes: Mapping[str, str | None]) -> ObjectInfo:
        """Set custom metadata, or with None remove a key. PreconditionFailed if the object has changed in any way."""
        raise NotImplementedError

    def sign(self, key: str, method: str, lifetime: timedelta, *, create_only: bool = False) -> SignedUrl:
        """A URL with which anyone can make one kind of request for the object."""
        raise NotImplementedError

    def is_taken(self, key: str) -> bool:
        """Whether the name is in use. Some stores can tell that to an identity that may only create."""
        return find(self, key) is not None

    def access_problem(self, prefix: str, needs: Set[str]) -> str | None:
        """What keeps this identity from `needs` (get, list, create, delete), with the remedy. It changes nothing."""
        return None

    def being_written(self, keys: Iterable[str]) -> Set[str]:
        """Those that another program has not finished, in a store that changes in place."""
        return set()

    def remove_leftovers(self, folder: str) -> None:
        """Remove what no listing shows of an emptied folder, such as the pieces of a killed `put`."""
        return


def _unpickled(kind: Callable[..., Store], reference: StoreRef) -> Store:
    return kind(reference.bucket, reference.access())


def find(store: Store, key: str) -> ObjectInfo | None:
    try:
        return store.stat(key)
    except NotFound:
        return None


def objects_under(store: Store, prefix: str, *, start: str = "", shallow: bool = False) -> Iterator[ObjectInfo]:
    """`shallow` leaves out those in deeper folders."""
    listing = store.list(prefix, delimiter="/" if shallow else None, start=start)
    return (item for item in listing if isinstance(item, ObjectInfo))


def read_bytes(store: Store, info: ObjectInfo, opened: Download | None = None) -> bytes:
    """The first attempt reads `opened`, if there is one."""

    def read() -> bytes:
        with opened if opened and not opened.closed else store.open(info) as download:
            return download.read()

    return rereading(read)


def checksum_of(store: Store, info: ObjectInfo) -> str:
    """The object's crc32c, which costs a lookup if its listing had none, and a read if the store keeps none."""
    if info.crc32c is not None:
        return info.crc32c
    live = find(store, info.key) if store.keeps_attributes else None
    if live and live.generation == info.generation and live.crc32c is not None:
        return live.crc32c
    with store.open(info) as download:
        download.verify()
        return str(download.checksum)


def holds(store: Store, info: ObjectInfo, size: int, checksum: Callable[[], str]) -> bool:
    return info.size == size and checksum_of(store, info) == checksum()
