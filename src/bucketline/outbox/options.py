"""Where writes wait, and for how long a command waits for them."""

import re
from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bucketline.core.options import NO_FLAG, ByteSize, Duration, Flag, LocalPath, Options
from bucketline.storage.if_exists import IfExists
from bucketline.storage.paths import checked_path


def _not_a_url(value: object) -> object:
    # One slash is enough, since a Path has already merged the two.
    if isinstance(value, str | PurePath) and re.match(r"[A-Za-z][\w+.:-]*:/", str(value)):
        raise ValueError("The outbox is a folder on a local disk, not a URL. Give a path such as /var/spool/bucketline")
    return checked_path(value) if isinstance(value, str) else value


OutboxFolder = Annotated[LocalPath | None, BeforeValidator(_not_a_url), Flag(metavar="DIR")]
DrainTimeout = Annotated[
    Duration, Field(description="How long to wait, with nothing being delivered, before leaving writes in the outbox.")
]
Concurrency = Annotated[int, Field(ge=1, le=128, description="The most uploads in progress at once.")]

DRAIN_TIMEOUT = 30
CONCURRENCY = 64


class ForwardingOptions(Options):
    heading = "the outbox"

    outbox: OutboxFolder = Field(
        default=None, description="The folder where writes wait for delivery. By default, in the user's state folder."
    )
    outbox_limit: ByteSize = Field(default=1 << 30, description="The outbox's size at which writing pauses.")
    drain_timeout: DrainTimeout = DRAIN_TIMEOUT
    keep_refused: Annotated[bool, NO_FLAG] = Field(
        default=True, description="Keep a refused write in the outbox. Turn it off only if you will send it again."
    )


class OutboxOptions(Options):
    action: Literal["list", "flush", "drop", "show"] = Field(
        default="list",
        kw_only=False,
        description="List the entries, deliver them, discard them, or print their content.",
    )
    ids: Annotated[list[int], Flag(metavar="ID")] = Field(
        default=[],
        kw_only=False,
        description="The entries to drop, show or apply --if-exists to, as the list numbers them.",
    )
    outbox: OutboxFolder = Field(default=None, description="The outbox, if not the one in the user's state folder.")
    all: bool = Field(default=False, description="With drop: discard every entry.")
    refused: bool = Field(default=False, description="With drop: discard every refused entry.")
    limit: int = Field(default=100, ge=1, description="The most entries listed. The totals cover all.")
    credentials: Annotated[LocalPath | None, Flag(metavar="FILE")] = Field(
        default=None, description="With flush and --bucket: credentials to use in place of the recorded ones."
    )
    bucket: Annotated[str | None, Flag(metavar="NAME")] = Field(
        default=None, description="With flush: deliver only the entries for this bucket."
    )
    if_exists: IfExists | None = Field(
        default=None, description="With flush: the new rule for entries that were refused because their name is taken."
    )
    drain_timeout: DrainTimeout = DRAIN_TIMEOUT
    timeout: Annotated[Duration | None, Flag(metavar="DURATION")] = Field(
        default=None, description="With flush: stop after this long, even if writes are still being delivered."
    )
    concurrency: Concurrency = CONCURRENCY

    @model_validator(mode="after")
    def _fits_the_action(self) -> Self:
        allowed = {
            "ids": ("drop", "show", "flush") if self.if_exists else ("drop", "show"),
            "all": ("drop",),
            "refused": ("drop",),
        }
        for name, actions in (
            allowed | dict.fromkeys(["credentials", "bucket", "if_exists", "timeout"], ("flush",))
        ).items():
            if getattr(self, name) and self.action not in actions:
                raise ValueError(f"{name}: This goes with `outbox {actions[0]}`, not with `outbox {self.action}`")
        if self.action == "drop" and bool(self.ids) + self.all + self.refused != 1:
            raise ValueError("Say what to discard, in one way: entries by number, --refused or --all")
        if self.action == "show" and not self.ids:
            raise ValueError("Give the number of the entry to show")
        return self

    def time_limit(self) -> float | None:
        return self.timeout
