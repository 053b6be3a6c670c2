"""What work tells whoever watches it: the progress bar, the health check and the metrics.

Subscribers and labels belong to a context, as a deadline does, so a pool's threads inherit them.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import Context, ContextVar
from functools import partial
from typing import Any, NamedTuple

from bucketline.core.errors import BucketlineError


class TaskStarted(NamedTuple):
    """Long work has begun. `task` stands for it in later events."""

    task: object
    title: str


class TaskSized(NamedTuple):
    """How much there is to do in all. What is not known is None."""

    task: object
    items: int | None
    size: int | None


class TaskAdvanced(NamedTuple):
    task: object
    items: int
    size: int
    """Below zero if bytes must be sent again."""
    skipped: int = 0
    """Bytes of the total that need not move after all."""


class TaskEnded(NamedTuple):
    task: object


class FileLoaded(NamedTuple):
    location: str
    records: int
    bad_rows: int


class FileFailed(NamedTuple):
    location: str


class FilesFailing(NamedTuple):
    """At the end of a run: the files of a source that have failed and are still not loaded, counted by error code."""

    source: str
    codes: Mapping[str, int]


class LineSetAside(NamedTuple):
    number: int


class LoadCommitted(NamedTuple):
    """By this run, after a FileLoaded for each of its files."""

    load: str
    files: int
    records: int


class RequestRetried(NamedTuple):
    cause: str


class RequestStalled(NamedTuple):
    """One request has been failing for some seconds, `since` that reading of the monotonic clock."""

    request: object
    cause: str
    since: float


class RequestRecovered(NamedTuple):
    request: object


class SubscriptionFailing(NamedTuple):
    """Its notifications have not been coming `since` that reading of the monotonic clock, whatever the rounds do."""

    subscription: object
    since: float | None
    """None once they come again, or are no longer wanted."""


class OutboxDepth(NamedTuple):
    writes: int
    refused: int
    oldest: float | None
    """When the oldest write was queued, in seconds since 1970."""


class OutboxOpened(NamedTuple):
    outbox: str
    depth: Callable[[], OutboxDepth]
    """Measures it, from any thread and at any later time."""


class Delivered(NamedTuple):
    """One write has left an outbox for its store."""

    records: int


class DeliveryFailed(NamedTuple):
    code: str


class SourceLag(NamedTuple):
    """How many messages of a queue, or of one of its partitions, are not loaded yet."""

    source: str
    partition: str
    messages: int


class RoundEnded(NamedTuple):
    error: BucketlineError | None
    is_last: bool = False
    """No round follows, and the caller gets the error."""


Event = (
    TaskStarted
    | TaskSized
    | TaskAdvanced
    | TaskEnded
    | FileLoaded
    | FileFailed
    | FilesFailing
    | LineSetAside
    | LoadCommitted
    | RequestRetried
    | RequestStalled
    | RequestRecovered
    | SubscriptionFailing
    | OutboxOpened
    | Delivered
    | DeliveryFailed
    | SourceLag
    | RoundEnded
)
Subscriber = Callable[[Event], object]
"""It is called on the thread that does the work, so it must be quick, safe from any thread, and raise nothing."""

_Subscription = tuple[Subscriber, tuple[type, ...]]
_subscriptions: ContextVar[tuple[_Subscription, ...]] = ContextVar("subscriptions", default=())
_labels: ContextVar[Mapping[str, Any] | None] = ContextVar("labels", default=None)


def emit(event: Event) -> None:
    _tell(_subscriptions.get(), event)


def emitter() -> Callable[[Event], None]:
    """`emit` for this context's subscribers, to be called from a thread that does not share the context."""
    return partial(_tell, _subscriptions.get())


def _tell(subscriptions: tuple[_Subscription, ...], event: Event) -> None:
    for subscriber, kinds in subscriptions:
        if isinstance(event, kinds):
            subscriber(event)


def has_subscribers(kind: type = object) -> bool:
    """For an event that takes work to find out."""
    return any(issubclass(kind, kinds) for _, kinds in _subscriptions.get())


@contextmanager
def subscribed(subscriber: Subscriber, *kinds: type) -> Iterator[None]:
    """To these kinds of event, or to all."""
    token = _subscriptions.set((*_subscriptions.get(), (subscriber, kinds or (object,))))
    try:
        yield
    finally:
        _subscriptions.reset(token)


def context() -> Context:
    """For a thread that outlives the caller's deadline: these subscribers and labels, and nothing else."""
    apart = Context()
    apart.run(_subscriptions.set, _subscriptions.get())
    apart.run(_labels.set, _labels.get())
    return apart


@contextmanager
def labelled(**names: Any) -> Iterator[None]:
    """Say whose work a block is, such as `run_id` and `node`. JSON logs have these as fields."""
    token = _labels.set({**labels(), **{name: value for name, value in names.items() if value is not None}})
    try:
        yield
    finally:
        _labels.reset(token)


def new_run_id() -> str:
    return os.urandom(6).hex()


def labels() -> Mapping[str, Any]:
    return _labels.get() or {}


def fields(**values: Any) -> dict[str, Any]:
    """The `extra` of a log call, for the fields of that one line."""
    return {"fields": values}
