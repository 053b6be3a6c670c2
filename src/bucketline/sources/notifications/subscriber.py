"""Pulling a subscription in the background, and keeping each message leased until it is acknowledged."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from bucketline.core import deadline, events
from bucketline.core.errors import BucketlineError, DeadlineExceeded, Stopped, Unavailable
from bucketline.core.retry import backoff
from bucketline.sources.notifications.pubsub import Received, Subscription

LEASE = 30
RENEW_EVERY = 10.0
MOST_LEASED = 50_000
"""Beyond this, messages wait in the subscription."""
LONGEST_PULL = 45.0
"""Pub/Sub may hold an idle pull for longer than the transport waits, which would pass for an outage."""
IDLE_PAUSE = 0.2
LONGEST_PAUSE = 30.0
CLOSING_SECONDS = 5.0

log = logging.getLogger(__name__)


class Notice(NamedTuple):
    key: str
    ack_id: str


class Subscriber:
    """`key_in` gives the object that a message's attributes name. A message with none is acknowledged at once."""

    def __init__(self, subscription: Subscription, key_in: Callable[[Mapping[str, str]], str | None]) -> None:
        self._subscription = subscription
        self._key_in = key_in
        self._arrived: SimpleQueue[list[Notice]] = SimpleQueue()
        self._changed = threading.Condition()
        self._leased: set[str] = set()
        self._fresh: list[str] = []
        """Leased for only as long as the subscription's own deadline, which a subscriber may not read."""
        self._done: list[str] = []
        self._scope = deadline.Scope()
        self._threads: dict[str, threading.Thread] = {}
        self._failing_since: float | None = None
        self._emit = events.emitter()

    def open(self) -> None:
        """Take what is waiting. It raises a refusal, but an outage only leaves the files to the listing."""
        received = 0
        try:
            while received < MOST_LEASED and (messages := self._subscription.pull(wait=False)):
                self._receive(messages)
                received += len(messages)
        except Unavailable as fault:
            self._note_failure(fault)
        self._start(self._keep_leases)

    def arrived(self) -> list[Notice]:
        """What has come since the last call."""
        notices: list[Notice] = []
        while not self._arrived.empty():
            notices += self._arrived.get()
        return notices

    def listen(self, seconds: float) -> list[Notice]:
        """The same, but it waits up to `seconds` for something to come. Pulling goes on from the first call."""
        self._emit = events.emitter()  # The subscriber may be older than the health check.
        self._start(self._keep_pulling)
        withdraw = deadline.current().on_stop(lambda: self._arrived.put([]))
        try:
            return self._arrived.get(timeout=max(seconds, 0)) + self.arrived()
        except Empty:
            return []
        finally:
            withdraw()

    def acknowledge(self, ack_ids: Iterable[str]) -> None:
        with self._changed:
            for ack_id in ack_ids:
                self._leased.discard(ack_id)
                self._done.append(ack_id)
            self._changed.notify()

    def close(self) -> None:
        """Send the last acknowledgements, and give the other messages back for whoever pulls next."""
        self._scope.stop()
        with self._changed:
            self._changed.notify()
        for thread in self._threads.values():
            thread.join()
        self._emit(events.SubscriptionFailing(self, None))
        with suppress(BucketlineError), deadline.within(CLOSING_SECONDS, detached=True):
            self._subscription.acknowledge(self._done)
            self._subscription.extend(list(self._leased), 0)

    def _start(self, loop: Callable[[], None]) -> None:
        def run() -> None:
            with suppress(Stopped), deadline.within(detached=True) as scope:
                self._scope.on_stop(scope.stop)
                loop()

        if (name := f"bucketline{loop.__name__}") not in self._threads:
            self._threads[name] = threading.Thread(target=run, name=name, daemon=True)
            self._threads[name].start()

    def _keep_pulling(self) -> None:
        failures = 0
        while True:
            try:
                messages = self._pull() if len(self._leased) + len(self._done) < MOST_LEASED else []
            except BucketlineError as error:
                deadline.check()
                self._note_failure(error)
                self._emit(events.SubscriptionFailing(self, self._failing_since))
                deadline.sleep(backoff(failures, 1, LONGEST_PAUSE, jitter=0.3))
                failures += 1
                continue
            if self._failing_since:
                self._emit(events.SubscriptionFailing(self, None))
                fields = events.fields(event="outage_ended", seconds=round(time.monotonic() - self._failing_since, 3))
                log.info("Notifications from %s arrive again.", self._subscription.name, extra=fields)
            failures, self._failing_since = 0, None
            self._receive(messages)
            deadline.sleep(0 if messages else IDLE_PAUSE)

    def _pull(self) -> list[Received]:
        if not self._failing_since:
            with suppress(DeadlineExceeded), deadline.within(LONGEST_PULL):
                return self._subscription.pull(wait=True)
        # Only an answer tells that an outage has ended, or that a silent server is merely idle.
        return self._subscription.pull(wait=False)

    def _note_failure(self, error: BucketlineError) -> None:
        if not self._failing_since:
            self._failing_since, fields = time.monotonic(), events.fields(event="outage_started", code=error.code)
            cause = error.last_fault if isinstance(error, Unavailable) else None
            log.warning(
                "%s Until notifications arrive again, new files wait for a listing.", cause or error, extra=fields
            )

    def _receive(self, messages: list[Received]) -> None:
        keys = {each.ack_id: self._key_in(each.message.attributes) for each in messages}
        notices = [Notice(key, ack_id) for ack_id, key in keys.items() if key is not None]
        with self._changed:
            self._leased.update(keys)
            self._fresh += (notice.ack_id for notice in notices)
        self.acknowledge(ack_id for ack_id, key in keys.items() if key is None)
        if notices:
            self._arrived.put(notices)

    def _keep_leases(self) -> None:
        renew_at = time.monotonic() + RENEW_EVERY
        while True:
            with self._changed:
                deadline.check()
                if not (self._fresh or self._done):
                    self._changed.wait(renew_at - time.monotonic())
                ending, self._fresh = [each for each in self._fresh if each in self._leased], []
                if time.monotonic() >= renew_at:
                    ending, renew_at = list(self._leased), time.monotonic() + RENEW_EVERY
                done = self._done[:]
            self._try(self._subscription.extend, ending, LEASE)
            self._try(self._subscription.acknowledge, done)
            with self._changed:
                del self._done[: len(done)]  # Only now, so that `close` sends what it has cut short.

    def _try(self, request: Callable[..., None], *arguments: object) -> None:
        """A lease or an acknowledgement that is lost only makes its message come again."""
        try:
            request(*arguments)
        except BucketlineError as error:
            deadline.check()
            log.debug("%s", error)
