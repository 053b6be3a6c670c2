"""Whether work is going well, judged from its events, and the log of each outage's start and end."""

import logging
import threading
import time
from typing import ClassVar

from bucketline.core import events
from bucketline.core.errors import (
    AuthenticationFailed,
    BucketlineError,
    ChecksumMismatch,
    DiskError,
    FilesFailed,
    PermissionDenied,
    Unavailable,
    Unpublished,
)

FAILING_SECONDS = 5.0
FAILING_ROUNDS = 3
"""Work keeps failing once it has failed for that long, or in that many rounds in a row."""

ACCESS_FAULTS = {
    kind.code
    for kind in (AuthenticationFailed, ChecksumMismatch, DiskError, PermissionDenied, Unavailable, Unpublished)
}
"""The codes with which a file fails whatever it holds."""

log = logging.getLogger(__name__)


class Health:
    """A subscriber. An outage starts with a failed round or a request that keeps failing, and ends with a success."""

    kinds: ClassVar = (
        events.RequestStalled,
        events.RequestRecovered,
        events.SubscriptionFailing,
        events.FilesFailing,
        events.DeliveryFailed,
        events.Delivered,
        events.RoundEnded,
    )

    def __init__(self, *, has_rounds: bool) -> None:
        """Work without rounds, as `write` is, succeeds with each delivery."""
        self._has_rounds = has_rounds
        self.last_success = 0.0
        self._lock = threading.Lock()
        self._since: float | None = None
        self._undelivered_since: float | None = None
        self._subscriptions: dict[object, float] = {}
        self._stalled: set[object] = set()
        self._failed_rounds = 0
        self._logged_code: str | None = None
        self._blocked: BucketlineError | None = None

    def keeps_failing(self) -> bool:
        starts = [self._since, self._undelivered_since, *self._subscriptions.copy().values()]
        is_lasting = any(each is not None and time.monotonic() - each >= FAILING_SECONDS for each in starts)
        return is_lasting or self._failed_rounds >= FAILING_ROUNDS

    def __call__(self, event: events.Event) -> None:
        with self._lock:
            match event:
                case events.RequestStalled(request, cause, since):
                    self._stalled.add(request)
                    if self._since is None:
                        self._since = since
                        log.warning("%s Still trying.", cause, extra=events.fields(event="outage_started"))
                case events.RequestRecovered(request):
                    self._stalled.discard(request)
                    if not (self._stalled or self._failed_rounds):
                        self._end_outage()
                case events.SubscriptionFailing(subscription, float(since)):
                    self._subscriptions[subscription] = since
                case events.SubscriptionFailing(subscription):
                    self._subscriptions.pop(subscription, None)
                case events.FilesFailing(source, codes) if blocking := ACCESS_FAULTS & codes.keys():
                    self._blocked = BucketlineError(f"Files of {source} cannot be loaded: {min(blocking)}.")
                case events.DeliveryFailed() if self._undelivered_since is None:
                    self._undelivered_since = time.monotonic()
                case events.Delivered():
                    self._undelivered_since = None
                    self.last_success = self.last_success if self._has_rounds else time.time()
                case events.RoundEnded(error, is_last):
                    self._end_round(error, is_last)

    def _end_round(self, error: BucketlineError | None, is_last: bool) -> None:
        # A bad file is no outage: the others load, and a restart would not mend it.
        is_about_files = error is None or isinstance(error, FilesFailed) or isinstance(error.__cause__, FilesFailed)
        fault, self._blocked = self._blocked if is_about_files else error, None
        self._stalled.clear()
        if fault is None:
            self._end_outage()
            self._undelivered_since = None
            self.last_success = self.last_success if error else time.time()
        elif is_last:
            self._failed_rounds = FAILING_ROUNDS  # No later round will mend it.
        else:
            self._fail_round(fault)

    def _fail_round(self, error: BucketlineError) -> None:
        self._failed_rounds += 1
        is_first, self._since = self._since is None, self._since or time.monotonic()
        is_news, self._logged_code = error.code != self._logged_code, error.code
        fields = events.fields(event="outage_started" if is_first else "round_failed", code=error.code)
        level = logging.ERROR if is_news else logging.DEBUG
        log.log(level, "%s Each round tries again.", error.brief or error, extra=fields)

    def _end_outage(self) -> None:
        if self._since is not None:
            log_recovery(time.monotonic() - self._since, failed_rounds=self._failed_rounds)
        self._since, self._failed_rounds, self._logged_code = None, 0, None


def log_recovery(seconds: float, **counts: int) -> None:
    fields = events.fields(event="outage_ended", seconds=round(seconds, 3), **counts)
    log.info("The outage is over: working again after %.0f s.", seconds, extra=fields)
