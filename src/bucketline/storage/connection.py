"""How users name a place and the way to reach it."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from bucketline.core.options import NO_FLAG, Flag, Options, base_folder
from bucketline.storage.access import Access
from bucketline.storage.paths import checked_path
from bucketline.storage.reference import DEFAULT_SCHEME, LOCAL_SCHEME, url_in
from bucketline.storage.registry import STORES, store_class

DISCOVERY_LIMIT = 10_000

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")


def scheme_of(text: str) -> str | None:
    match = _SCHEME.match(text)
    return match[1].lower() if match else None


def is_plain_loopback(url: str) -> bool:
    return re.match(r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/|$)", url) is not None


def is_store_url(text: str) -> bool:
    return (scheme := scheme_of(text)) is not None and scheme in STORES


class Url(NamedTuple):
    """A place in a store that has not been opened. The key is data, so nothing in it is decoded."""

    scheme: str
    bucket: str | None
    """None for a local path."""
    key: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """`scheme://bucket/key`. Raises ValueError."""
        if (scheme := scheme_of(text)) is None or scheme not in STORES:
            forms = ", ".join(f"{name}://bucket/key" for name in STORES.names())
            raise ValueError(f"{scheme}:// is not supported here. Write {forms} or a local path.")
        bucket, _, key = text[len(f"{scheme}://") :].partition("/")
        return cls.in_bucket(bucket, key, scheme)

    @classmethod
    def in_bucket(cls, bucket: str, key: str = "", scheme: str = DEFAULT_SCHEME) -> Self:
        """Raises ValueError."""
        store_class(scheme).check_bucket(bucket)
        return cls(scheme, bucket, key)

    @classmethod
    def local(cls, path: str) -> Self:
        return cls(LOCAL_SCHEME, None, path)

    def at(self, key: str) -> Self:
        return self._replace(key=key)

    def __str__(self) -> str:
        return url_in(self.scheme, self.bucket, self.key)


def _role_names(value: object) -> object:
    given = [value] if isinstance(value, str) else value
    if not (isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)):
        return value
    names = [name.strip() for each in given for name in each.split(",")]
    if not all(re.fullmatch(r"[\w.-]+", name) for name in names):
        raise ValueError("A role is a name of letters, digits, _, - and dots, such as eu")
    return names


Roles = Annotated[
    tuple[str, ...], BeforeValidator(_role_names, json_schema_input_type=list[str] | str), Flag(metavar="A,B")
]


class Connection(Access):
    """A bucket or local folder, an optional prefix that no key can leave, and the way to reach it."""

    url: str | None = Field(default=None, kw_only=False, description="gs://bucket/prefix/ or a local folder.")
    bucket: str | None = Field(default=None, description="The bucket, in place of url.")
    prefix: str = Field(default="", description="The folder that keys are relative to, with bucket.")
    discovery_limit: int = Field(
        default=DISCOVERY_LIMIT, ge=1, description="The most objects that get and list look at."
    )
    description: str | None = Field(default=None, description="What the connection is for.")
    roles: Roles = Field(
        default=(), description="Ingest, copy and move with it only on a cluster's workers that have these roles."
    )

    if TYPE_CHECKING:  # It takes more forms than its fields hold.

        def __init__(self, url: str | None = None, **settings: Any) -> None: ...

    @field_validator("url")
    @classmethod
    def _absolute(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url is None or scheme_of(url):
            return url
        return os.path.abspath(os.path.join(base_folder(info) or "", os.path.expanduser(checked_path(url))))

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if (self.url is None) == (self.bucket is None):
            raise ValueError("Give a connection either url or bucket")
        self.root()
        return self

    def root(self) -> Url:
        """The folder that every key is in."""
        if self.url is None:
            base = Url.in_bucket(self.bucket or "")
        elif scheme_of(self.url):
            base = Url.parse(self.url)
        else:
            return Url.local(os.path.join(os.path.normpath(os.path.join(self.url, self.prefix.strip("/"))), ""))
        return base.at("".join(f"{part}/" for part in (base.key.strip("/"), self.prefix.strip("/")) if part))

    def at(self, key: str = "") -> "Location":
        """A key, folder or pattern in this connection, to pass wherever a location is taken."""
        return Location(connection=self, key=key)


class Location(Options):
    """A key in a connection or a bucket. With neither, it is in the bucket of the call's other location."""

    connection: Connection | None = Field(default=None, description="The connection that the key is in.")
    bucket: str | None = Field(default=None, description="The bucket, in place of a connection.")
    key: str = Field(default="", description="An object's name, a folder ending in /, or a pattern.")
    literal: bool = Field(default=False, description="Take * and ? in the key as part of the name.")

    @model_validator(mode="after")
    def _names_one_bucket(self) -> Self:
        if self.bucket is not None and self.connection is not None:
            raise ValueError("Give a location a connection or a bucket, not both")
        return self


def anchored_place(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, dict):
        return Location.model_validate(value, context=info.context)
    if value == "":
        raise ValueError("The location is empty. Write gs://bucket/key or a local path")
    if not isinstance(value, str | Path | Location):
        raise ValueError("Write gs://bucket/key or a local path")
    is_key = isinstance(value, str) and (info.data or {}).get("connection") is not None
    if not (isinstance(value, Location) or is_key or scheme_of(str(value))):
        checked_path(str(value))
    if (base := base_folder(info)) and isinstance(value, str) and not scheme_of(value):
        return os.path.join(base, os.path.expanduser(value))
    return value


Place = Annotated[str | Path | Location, BeforeValidator(anchored_place), Flag(metavar="LOCATION")]
"""`gs://bucket/key`, a local path, a Location, or a key in the call's `connection`."""


class AccessOptions(Access):
    """The base of every operation's options. A connection's own settings win over these, except `timeout`."""

    connection: Annotated[Connection | None, NO_FLAG] = Field(
        default=None, description="The connection that plain keys are in."
    )

    def places(self) -> list[str | Path | Location]:
        """The locations given as the call's positional arguments."""
        values = [getattr(self, name) for name in self.positionals()]
        flat = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
        return [item for item in flat if isinstance(item, str | Path | Location)]

    def connections(self) -> list[Connection]:
        found = [place.connection for place in self.places() if isinstance(place, Location)]
        return [connection for connection in (*found, self.connection) if connection is not None]

    def queues_writes(self) -> bool:
        """Whether writes go through an outbox, so that the call must get on without the server."""
        return "outbox" in type(self).model_fields

    def time_limit(self) -> float | None:
        if self.timeout is not None:
            return self.timeout
        return min((each.timeout for each in self.connections() if each.timeout is not None), default=None)
