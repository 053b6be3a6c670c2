"""What the two sinks share: the outbox, the result, and the ways to finish."""

import atexit
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Self

from pydantic import PrivateAttr

from bucketline.core import deadline
from bucketline.core.errors import BucketlineError, DiskError, LimitExceeded, Stopped, UsageError
from bucketline.core.results import Result
from bucketline.outbox.delivery import Outcome
from bucketline.outbox.outbox import Outbox
from bucketline.outbox.pending import PendingWrite
from bucketline.records.batch import JsonBatch
from bucketline.sinks import termination
from bucketline.sinks.options import SinkOptions
from bucketline.sinks.records import Reject
from bucketline.storage.if_exists import Written
from bucketline.storage.locations import Address
from bucketline.storage.registry import route_to

LISTED_KEYS = 1000

log = logging.getLogger(__name__)

_open_sinks: list["Sink"] = []


class WriteResult(Result):
    records: int = 0
    """Accepted, and so either delivered or in the outbox."""
    objects: int = 0
    object_keys: list[str] = []  # noqa: RUF012
    """The names of the first thousand objects."""
    bytes_written: int = 0
    ignored: int = 0
    redelivered: int = 0
    """Writes that an earlier process left in the outbox, and this one delivered."""
    waiting: int = 0
    refused: int = 0
    unstored: int | None = None
    """Records that were taken, but had reached neither the outbox nor the bucket when the work was stopped."""
    bad_lines: int = 0
    bad_lines_file: str | None = None
    outbox: str
    _failure: BucketlineError | None = PrivateAttr(default=None)

    def failure(self) -> BucketlineError | None:
        return self._failure

    def fail(self, error: BucketlineError) -> None:
        """Add to the failure. The latest error decides its type."""
        earlier = self._failure
        self._failure = type(error)(f"{error} {earlier}") if earlier else error


class Sink:
    def __init__(self, options: SinkOptions, folder: Address) -> None:
        self._settings = options
        self._folder = folder
        self._lock = threading.RLock()
        self._counting = threading.Lock()
        self._ended = threading.Event()
        self._process = os.getpid()
        self._refusals_raised = 0
        self._is_interrupted = False
        self._outbox = Outbox(
            options.outbox,
            *route_to(folder.store),
            concurrency=options.concurrency,
            limit=options.outbox_limit,
            # Whoever sends refused writes again must not fail, and send all again, for those of another.
            folder=folder.key if options.keep_refused else None,
            keep_refused=options.keep_refused,
            on_outcome=self._count,
        )
        self.result = WriteResult(outbox=str(self._outbox.outbox))
        """What has happened so far. It is complete once the sink is closed."""
        _open_sinks.append(self)
        termination.catch_for(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is None:
            self.close()
        else:
            self._is_interrupted = isinstance(error, KeyboardInterrupt)
            self._finish_quietly()

    def flush(self, *, wait_for_delivery: bool = True) -> None:
        """Return once everything written so far is on the outbox's disk, and has been delivered if GCS is answering.

        Raises if a write has been refused since the last call. Such a write stays in the outbox.
        """
        self._require_own_process()
        with self._lock:
            self._require_open()
            self._seal_all()
        with deadline.within(self._settings.time_limit()):
            self._outbox.wait_until_stored()
            if wait_for_delivery:
                self._outbox.drain(0)
        stats = self._outbox.stats
        if (refusal := stats.refusals.last) and stats.refusals.count > self._refusals_raised:
            self._refusals_raised = stats.refusals.count
            raise stats.kept(refusal)

    def close(self) -> WriteResult:
        """Flush, and wait for delivery. Raises a refusal, or Undelivered once the drain timeout has passed."""
        was_open = not self._ended.is_set()
        self.finish()
        if was_open:
            self.result.raise_for_failure()
        return self.result

    def finish(self) -> WriteResult:
        """Like `close`, but a failure is left in the result."""
        self._require_own_process()
        with self._lock:
            if self._ended.is_set():
                return self.result
            self._seal_all()
            self._ended.set()
        try:
            with suppress(Stopped), deadline.within(self._settings.time_limit()) as scope:
                if self._is_interrupted or termination.was_requested():
                    termination.stop_when_idle(scope, last_delivery)
                self._outbox.finish(self._settings.drain_timeout)
        except LimitExceeded as refusal:
            self.result.fail(refusal)
        except BaseException:
            if unstored := self._outbox.unstored_records():
                log.error("Stopped with records that had not reached the outbox, and may be lost: %d.", unstored)
            raise
        finally:
            _open_sinks.remove(self)
            termination.release(self)
            self._outbox.close()
            self._conclude()
        return self.result

    def _conclude(self) -> None:
        result, stats = self.result, self._outbox.stats
        result.redelivered, result.waiting = stats.earlier, stats.waiting
        result.refused = len(stats.refused) + stats.refusals.withdrawn
        unstored = self._outbox.unstored_records()
        if failure := stats.failure():
            result.fail(failure)
            if not (unstored or stats.has_own_entries or stats.refusals.withdrawn):
                result.fail(type(failure)("This run's writes are delivered and must not be sent again."))
        if unstored:
            result.records, result.unstored = result.records - unstored, unstored
            cause = self._outbox.why_unstored() or f"Another process keeps the outbox {result.outbox} locked."
            result.fail(DiskError(f"{self._losses(unstored)} {cause}"))

    def _losses(self, unstored: int) -> str:
        sentences = []
        if (doubtful := self._outbox.in_doubt()) and doubtful.records:
            unstored -= doubtful.records
            sentences.append(
                f"Records that may be stored as {self.url_in_doubt()}, which gave no answer: {doubtful.records:,}."
            )
        if unstored:
            sentences.append(f"Records that are lost unless they are sent again: {unstored:,}.")
        return " ".join(sentences)

    def url_in_doubt(self) -> str | None:
        """The object that may hold the first of `unstored_rows`."""
        doubtful = self._outbox.in_doubt()
        return self._folder.store.url(doubtful.key) if doubtful and doubtful.records else None

    def unstored_rows(self) -> list[list[int]]:
        """For each write that is only in memory, the numbers that its records had in `accept`."""
        return self._outbox.unstored_rows()

    def read_ahead(self) -> int:
        return self._outbox.read_ahead()

    def wait_for_room(self, cancelled: Callable[[], bool] = lambda: False) -> None:
        """Block while the outbox or its disk is full."""
        self._require_own_process()
        self._require_open()
        if not self._outbox.has_room():
            with deadline.within(self._settings.time_limit()):
                self._outbox.wait_for_room(cancelled)

    def accept(self, batch: JsonBatch, reject: Reject) -> None:
        """Take lines that are known to be JSON, without waiting for room."""
        raise NotImplementedError

    def _seal_all(self) -> None:
        """Hand over whatever is held back. Called with the lock."""

    def _require_open(self) -> None:
        if self._ended.is_set():
            raise UsageError("The sink is closed. Create another.")

    def _require_own_process(self) -> None:
        """Comes before taking the lock, which a thread that the fork left behind may hold."""
        if os.getpid() != self._process:
            raise UsageError("A sink cannot be used after a fork. Create one in each process.")

    def _count(self, pending: PendingWrite, outcome: Outcome) -> None:
        if not (isinstance(outcome, Written) and pending.records):
            return
        with self._counting:
            if outcome.outcome == "ignored":
                self.result.ignored += 1
                return
            self.result.objects += 1
            self.result.bytes_written += pending.size
            if len(self.result.object_keys) < LISTED_KEYS:
                self.result.object_keys.append(outcome.key)

    def _finish_quietly(self) -> None:
        if os.getpid() == self._process and not self._ended.is_set() and (failure := self.finish().failure()):
            log.warning("%s", failure)


def last_delivery() -> float:
    """When any open sink last had a write answered."""
    return max((sink._outbox.last_delivery() for sink in _open_sinks[:]), default=0)


@atexit.register
def _finish_open_sinks() -> None:
    sinks = [sink for sink in _open_sinks[:] if sink._process == os.getpid()]
    for sink in sinks:  # All reach the disk before any waits out an outage.
        with sink._lock:
            sink._seal_all()
    for sink in sinks:
        sink._finish_quietly()
