"""A location made ready for use: its store, and its full key there."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bucketline.core.errors import InvalidRequest, NotFound, PermissionDenied, UsageError
from bucketline.storage.connection import (
    Access,
    AccessOptions,
    Connection,
    Location,
    checked_bucket,
    scheme_of,
    split_url,
)
from bucketline.storage.local.store import FolderStore
from bucketline.storage.paths import checked_key
from bucketline.storage.patterns import Pattern, has_wildcards
from bucketline.storage.store import ObjectInfo, Store, find, objects_under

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
        return self.store.bucket is None

    @property
    def is_folder(self) -> bool:
        return self.key == "" or self.key.endswith("/")

    @property
    def is_pattern(self) -> bool:
        return has_wildcards(self.key[len(self.root) :])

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


def resolve(
    place: str | Path | Location, options: AccessOptions, *, beside: str | Path | Location | None = None
) -> Address:
    """Raises UsageError. A Location that names no bucket takes the bucket of `beside`."""
    try:
        if isinstance(place, Location):
            address = _resolve_location(place, options, beside)
            return address.as_literal() if place.literal else address
        if isinstance(place, Path):
            return _local(os.path.join(".", place) if place.name == "-" else str(place))
        if options.connection is not None:
            return _in_connection(options.connection, place, options)
        if scheme_of(place):
            bucket, key = split_url(place)
            return Address(open_bucket(bucket, options), key)
        return _local(place)
    except ValueError as mistake:
        raise UsageError(str(mistake)) from None


def _resolve_location(place: Location, options: AccessOptions, beside: str | Path | Location | None) -> Address:
    if place.bucket is not None:
        return Address(open_bucket(checked_bucket(place.bucket), options), place.key)
    if connection := place.connection or options.connection:
        return _in_connection(connection, place.key, options)
    other = None if beside is None else resolve(beside, options)
    if other is not None and other.connection is not None:
        return _in_connection(other.connection, place.key, options)
    if other is None or other.is_local:
        raise ValueError(f"The location {place.key!r} has no bucket. Give it a bucket or a connection.")
    return Address(other.store, place.key)


def _local(path: str) -> Address:
    if path == "-":
        raise ValueError("Only get and put take - for a pipe, and write reads one. For a file of that name, write ./-")
    key = os.path.abspath(os.path.expanduser(path))
    if path.endswith("/") or os.path.isdir(key):
        key = os.path.join(key, "")
    here = os.path.join(os.getcwd(), "")
    return Address(FolderStore(), key, root=here if key.startswith(here) else "")


def _in_connection(connection: Connection, given: str, options: AccessOptions) -> Address:
    (bucket, prefix), key = connection.root(), full_key(connection, given)
    if bucket is None:
        return Address(FolderStore(), _local(key).key, prefix, connection)
    address = Address(open_bucket(bucket, options, connection), key, prefix, connection)
    if prefix and given.lstrip("/").startswith(prefix) and not options.queues_writes():
        _refuse_ambiguous(address, replace(address, key=prefix + key))
    return address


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


def full_key(connection: Connection, key: str) -> str:
    """`key` with the connection's prefix. Raises ValueError if it would leave that prefix."""
    bucket, prefix = connection.root()
    home = prefix if bucket is None else f"gs://{bucket}/{prefix}"
    outside = ValueError(f"{key} is outside its connection, {home}. Use a key within it.")
    if scheme_of(key) == "gs":
        named_bucket, key = split_url(key)
        if named_bucket != bucket or not key.startswith(prefix):
            raise outside
    elif not (prefix and key.startswith(prefix)):
        checked_key(key)
    if not key.startswith(prefix):
        key = prefix + key.lstrip("/").removeprefix(prefix)
    if prefix and f"{posixpath.normpath('./' + key[len(prefix) :])}/".startswith("../"):
        raise outside
    return key


def open_bucket(bucket: str, options: Access, connection: Connection | None = None) -> Store:
    from bucketline.storage.gcs.store import GcsStore  # Google's client is slow to import.

    settings = {name: getattr(options, name) for name in Access.model_fields}
    if connection is not None:
        own = connection.model_fields_set & settings.keys()
        settings |= {name: value for name in own if (value := getattr(connection, name)) is not None}
    access = Access.model_construct(**settings)
    whole = {"credentials": access.whole_credentials(), "impersonate": None, "timeout": None}
    return GcsStore(bucket, access.model_copy(update=whole))
