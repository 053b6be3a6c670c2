"""A location made ready for use: its store, and its full key there."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bucketline.core.errors import InvalidRequest, NotFound, PermissionDenied, UsageError
from bucketline.storage.access import Access
from bucketline.storage.connection import (
    AccessOptions,
    Connection,
    Location,
    Url,
    is_store_url,
    scheme_of,
)
from bucketline.storage.local.store import FolderStore
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.paths import checked_key
from bucketline.storage.patterns import Pattern, has_wildcards
from bucketline.storage.registry import open_store
from bucketline.storage.store import Store, find, objects_under

STATE_FOLDER = "_bucketline/"


def is_state(key: str) -> bool:
    return f"/{STATE_FOLDER}" in f"/{key}"


@dataclass(frozen=True)
class Address:
    store: Store
    key: str
    root: str = ""
    """The start of `key` that the user did not type. It is never read as a pattern."""
    connection: Connection | None = None

    @property
    def url(self) -> str:
        return self.store.url(self.key)

    @property
    def is_local(self) -> bool:
        """Whether keys are paths on this machine's disk."""
        return self.store.is_local

    @property
    def is_folder(self) -> bool:
        return self.key == "" or self.key.endswith("/")

    @property
    def is_pattern(self) -> bool:
        return has_wildcards(self.key[len(self.root) :])

    @property
    def folder(self) -> str:
        """The key of the deepest folder that holds everything that this selects."""
        prefix = self.pattern().prefix
        return prefix[: prefix.rfind("/") + 1]

    def as_literal(self) -> "Address":
        """With * and ? as part of the name."""
        return replace(self, root=self.key)

    def as_folder(self) -> "Address":
        return self if self.is_folder else replace(self, key=self.key + "/")

    def as_target_folder(self) -> "Address":
        """The folder to write into, which need not exist yet."""
        if self.is_local and os.path.isfile(path := self.key.rstrip("/")):
            raise UsageError(f"{path} is a file, and the destination must be a folder. Check the arguments' order.")
        return self.as_folder()

    def child(self, relative: str) -> "Address":
        """The object called `relative` in this folder. A name that would leave a local folder is refused."""
        if self.is_local and {"", ".", ".."} & set(relative.removesuffix("/").split("/")):
            raise InvalidRequest(f"{relative!r} cannot be a file's name under {self.url}. Choose another name.")
        key = self.as_folder().key + relative
        return replace(self, key=key, root=key)

    def pattern(self) -> Pattern:
        """The names that this address selects as a source: itself, its folder's tree, or its matches."""
        return Pattern(self.key[len(self.root) :] + ("**" if self.is_folder else ""), root=self.root)

    def candidates(self) -> Iterator[ObjectInfo]:
        """Every object that must be looked at to find the pattern's matches."""
        pattern = self.pattern()
        return objects_under(self.store, pattern.prefix, shallow=pattern.is_shallow)

    def files(self) -> Iterator[ObjectInfo]:
        """The files that this source selects, in name order. Only a missing exact key is an error."""
        if not (self.is_folder or self.is_pattern):
            return iter([self.stat()])
        matches = self.pattern().matches
        return (
            info
            for info in self.candidates()
            if matches(info.key) and not info.is_placeholder and not is_state(info.key)
        )

    def stat(self) -> ObjectInfo:
        if found := find(self.store, self.key):
            return found
        raise NotFound(f"{self.url} does not exist. Check the name; a folder's name ends in /.")

    def shares_namespace(self, other: "Address") -> bool:
        """Whether equal keys in the two are the same object, whatever credentials reach them."""
        return self.store.namespace == other.store.namespace


def locate(
    place: str | Path | Location, usual: Connection | None = None, *, beside: str | Path | Location | None = None
) -> tuple[Url, Connection | None]:
    """Where a place is, and the connection that it is in, without opening or looking at anything.

    Plain keys are in `usual`. A Location that names no bucket takes that of `beside`. Raises ValueError.
    """
    if isinstance(place, Path):
        return Url.local(os.path.join(".", place) if place.name == "-" else str(place)), None
    if isinstance(place, str):
        if usual is not None:
            return _in_connection(usual, place), usual
        return Url.parse(place) if scheme_of(place) else Url.local(place), None
    if place.bucket is not None:
        return Url.in_bucket(place.bucket, place.key), None
    if connection := place.connection or usual:
        return _in_connection(connection, place.key), connection
    other, connection = (None, None) if beside is None else locate(beside)
    if connection is not None:
        return _in_connection(connection, place.key), connection
    if other is None or other.bucket is None:
        raise ValueError(f"The location {place.key!r} has no bucket. Give it a bucket or a connection.")
    return other.at(place.key), None


def _in_connection(connection: Connection, key: str) -> Url:
    """`key` with the connection's prefix. Raises ValueError if it would leave that prefix."""
    home = connection.root()
    prefix = home.key
    outside = ValueError(f"{key} is outside its connection, {home}. Use a key within it.")
    if is_store_url(key):
        named = Url.parse(key)
        if named.at(prefix) != home or not (key := named.key).startswith(prefix):
            raise outside
    elif not (prefix and key.startswith(prefix)):
        checked_key(key)
    if not key.startswith(prefix):
        key = prefix + key.lstrip("/").removeprefix(prefix)
    if prefix and f"{posixpath.normpath('./' + key[len(prefix) :])}/".startswith("../"):
        raise outside
    return home.at(key)


def bucket_of(options: AccessOptions) -> str | None:
    """The first bucket that a call names, for the result's envelope."""
    for place in options.places():
        with suppress(ValueError, UsageError):
            connection = place.connection if isinstance(place, Location) else None
            if bucket := (connection.root() if connection else locate(place)[0]).bucket:
                return bucket
    return options.connection.root().bucket if options.connection else None


def resolve(
    place: str | Path | Location, options: AccessOptions, *, beside: str | Path | Location | None = None
) -> Address:
    """Locate a place and open its store. Raises UsageError."""
    try:
        url, connection = locate(place, options.connection, beside=beside)
    except ValueError as mistake:
        raise UsageError(str(mistake)) from None
    if url.bucket is None:
        address = local_address(url.key)
    else:
        address = Address(open_store(url.scheme, url.bucket, _access(options, connection)), url.key)
    if connection is not None:
        prefix = connection.root().key
        address = replace(address, root=prefix, connection=connection)
        given = place.key if isinstance(place, Location) else str(place)
        if prefix and given.lstrip("/").startswith(prefix) and not (address.is_local or options.queues_writes()):
            _refuse_ambiguous(address, replace(address, key=prefix + address.key))
    return address.as_literal() if isinstance(place, Location) and place.literal else address


def local_address(path: str) -> Address:
    if path == "-":
        raise UsageError("Only get and put take - for a pipe, and write reads one. For a file of that name, write ./-")
    key = os.path.abspath(os.path.expanduser(path))
    if path.endswith("/") or os.path.isdir(key):
        key = os.path.join(key, "")
    here = os.path.join(os.getcwd(), "")
    return Address(FolderStore(), key, root=here if key.startswith(here) else "")


def _refuse_ambiguous(as_full_name: Address, as_relative: Address) -> None:
    """A key that starts with its connection's prefix is a full name, as in results, unless it may be relative too."""
    try:
        if as_relative.is_folder or as_relative.is_pattern:
            found = next(as_relative.candidates(), None)
        else:  # Some commands take a name without its slash for a folder.
            found = find(as_relative.store, as_relative.key) or next(as_relative.as_folder().candidates(), None)
    except PermissionDenied:
        return
    if found:
        raise UsageError(
            f"The key {as_full_name.key} is ambiguous in its connection. "
            f"Write {as_full_name.url} or {as_relative.url}, whichever you mean."
        )


def _access(options: Access, connection: Connection | None) -> Access:
    settings = {name: getattr(options, name) for name in Access.model_fields}
    if connection is not None:
        own = connection.model_fields_set & settings.keys()
        settings |= {name: value for name in own if (value := getattr(connection, name)) is not None}
    access = Access.model_construct(**settings)
    return access.model_copy(update={"credentials": access.whole_credentials(), "impersonate": None, "timeout": None})
