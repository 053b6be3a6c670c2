"""How users name a place and the way to reach it."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from bucketline.core.errors import UsageError
from bucketline.core.options import COMMON, NO_FLAG, Duration, Flag, Options, base_folder
from bucketline.storage.credentials import Account, Credentials
from bucketline.storage.paths import checked_path

DISCOVERY_LIMIT = 10_000

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_BUCKET = re.compile(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]")


def scheme_of(text: str) -> str | None:
    match = _SCHEME.match(text)
    return match[1].lower() if match else None


def is_plain_loopback(url: str) -> bool:
    return re.match(r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/|$)", url) is not None


def split_url(url: str) -> tuple[str, str]:
    """The bucket and key of `gs://bucket/key`. The key is data, so nothing in it is decoded."""
    if (scheme := scheme_of(url)) != "gs":
        raise ValueError(f"{scheme}:// is not supported here. Write gs://bucket/key or a local path.")
    bucket, _, key = url[len("gs://") :].partition("/")
    return checked_bucket(bucket), key


def checked_bucket(name: str) -> str:
    if not _BUCKET.fullmatch(name):
        shown = "That" if ":" in name else repr(name)  # What follows a colon may be a password.
        raise ValueError(f"{shown} is not a bucket name: use 3 or more of a-z, 0-9, '-', '_' and '.'.")
    return name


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


class Access(Options):
    """How GCS is reached."""

    heading = "access"

    credentials: Annotated[Credentials | str | Path | None, Flag(metavar="FILE"), COMMON] = Field(
        default=None, description="A credentials file. Without one, Application Default Credentials are used."
    )
    impersonate: Account | None = Field(default=None, description="A service account to act as.")
    project: str | None = Field(
        default=None,
        description="The project's id. It completes a short account name in impersonate; objects need no project.",
    )
    endpoint: Annotated[str | None, Flag(metavar="URL")] = Field(
        default=None, description="The address of the JSON API, for a private endpoint or an emulator."
    )
    billing_project: Annotated[str | None, Flag(metavar="PROJECT")] = Field(
        default=None, description="The project that pays for requests to a requester-pays bucket."
    )
    timeout: Annotated[Duration | None, Flag(metavar="DURATION")] = Field(
        default=None, description="A deadline for the whole operation, such as 30s or 10m."
    )
    retry_for: Duration = Field(default=30, description="How long one failing request is retried.")

    @field_validator("credentials", mode="before", json_schema_input_type=Credentials | str | None)
    @classmethod
    def _as_credentials(cls, value: object, info: ValidationInfo) -> Credentials | None:
        return None if value is None else Credentials.model_validate(value, context=info.context)

    @field_validator("endpoint")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is not None and scheme_of(url) not in ("http", "https"):
            raise ValueError("Start the endpoint with https:// or http://")
        return url

    def whole_credentials(self) -> Credentials | None:
        """`credentials` with `impersonate` in them, and every account's name completed from the project."""
        assert self.credentials is None or isinstance(self.credentials, Credentials)
        if not (account := self.impersonate or (self.credentials and self.credentials.impersonate)):
            return self.credentials
        given = self.credentials or Credentials()
        project = self.project or given.project_id
        names = [*given.delegates, account]
        if not project and (short := [name for name in names if "@" not in name and not name.isdecimal()]):
            raise UsageError(f"Cannot impersonate {short[0]}: give its whole email address, or its --project.")
        *delegates, account = (
            name if "@" in name or name.isdecimal() else f"{name}@{project}.iam.gserviceaccount.com" for name in names
        )
        return given.model_copy(update={"impersonate": account, "delegates": tuple(delegates)})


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

    def root(self) -> tuple[str | None, str]:
        """The bucket, or None for a local folder, and the prefix of every key."""
        if self.url is None:
            bucket, folder = checked_bucket(self.bucket or ""), ""
        elif scheme_of(self.url):
            bucket, folder = split_url(self.url)
        else:
            return None, os.path.join(os.path.normpath(os.path.join(self.url, self.prefix.strip("/"))), "")
        return bucket, "".join(f"{part}/" for part in (folder.strip("/"), self.prefix.strip("/")) if part)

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

    def bucket_name(self) -> str | None:
        """The first bucket that the call names, for the result's envelope."""
        for place in self.places():
            if isinstance(place, str) and scheme_of(place) == "gs" and _BUCKET.fullmatch(place.split("/")[2]):
                return place.split("/")[2]
            if isinstance(place, Location) and place.bucket:
                return place.bucket
            if isinstance(place, Location) and place.connection and (bucket := place.connection.root()[0]):
                return bucket
        return self.connection.root()[0] if self.connection else None
