"""Repeating work for months: through outages, in flat memory, until told to stop."""

import logging
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import TypeVar

from bucketline.core import deadline, events, retry
from bucketline.core.errors import BucketlineError, BucketNotFound, StateError, Stopped, UsageError, is_interruption
from bucketline.core.health import Health
from bucketline.core.results import Result
from bucketline.core.service_options import MonitorOptions, ServiceOptions

R = TypeVar("R", bound=Result)
Start = Callable[[], None]
Wait = Callable[[float], object]

LONGEST_BACKOFF = 3600.0
SCHEDULE_STEP = 60.0

log = logging.getLogger(__name__)


class Backoff:
    """Doubles the rest that a failing item gets, from one interval up to an hour."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._longest = max(LONGEST_BACKOFF, interval)
        self._rests: dict[Hashable, tuple[int, float]] = {}
        """How often each item has failed, and when its rest ends."""

    def failed(self, item: Hashable) -> None:
        failures = self._rests[item][0] if item in self._rests else 0
        self._rests[item] = (failures + 1, time.monotonic() + retry.backoff(failures, self._interval, self._longest))

    def is_backing_off(self, item: Hashable) -> bool:
        return item in self._rests and time.monotonic() < self._rests[item][1]

    def forget_stale(self) -> None:
        """An item that has not failed again long after its rest has succeeded or gone."""
        cutoff = time.monotonic() - 2 * self._longest
        self._rests = {item: rest for item, rest in self._rests.items() if rest[1] > cutoff}


backoff: ContextVar[Backoff | None] = ContextVar("backoff", default=None)
"""Set while work repeats, for work that meets the same failing items in each round."""
is_early: ContextVar[bool] = ContextVar("is_early", default=False)
"""Whether this round is an extra one, which a wait that ended early has started."""

_is_served: ContextVar[bool] = ContextVar("is_served", default=False)


def serve(
    options: ServiceOptions, work: Callable[[], R], *, start: Start = lambda: None, wait: Wait = deadline.sleep
) -> R | None:
    """Do one round of `work` and return its result, or repeat it as `options` say and return None once stopped.

    Before work repeats, `start` is called, with the health check answering already. Any error of it ends the service.
    Between rounds, `wait` is given seconds to pass. If it returns early, an extra round starts, and the regular
    ones keep their times.
    """
    if not options.repeats:
        return once(options, work)
    rests = Backoff(options.watch or SCHEDULE_STEP)
    token = backoff.set(rests)
    try:
        with _observed(options):
            _repeat(options, work, start, wait, rests)
    except BaseException as error:
        if not is_interruption(error):
            raise
        log.info("Stopped.")
    finally:
        backoff.reset(token)
    return None


def once(options: MonitorOptions, work: Callable[[], R]) -> R:
    """One round with its metrics, unless it is only a step of another round, as a pipeline's node is."""
    if _is_served.get():
        return work()
    with _observed(options):
        try:
            result = work()
        except BaseException as error:
            events.emit(events.RoundEnded(error if isinstance(error, BucketlineError) else Stopped(), is_last=True))
            raise
        events.emit(events.RoundEnded(result.failure(), is_last=True))
        return result


@contextmanager
def _observed(options: MonitorOptions) -> Iterator[None]:
    health = Health(has_rounds=isinstance(options, ServiceOptions))
    with ExitStack() as stack:
        stack.callback(_is_served.reset, _is_served.set(True))
        stack.enter_context(events.subscribed(health, *health.kinds))
        if options.is_monitored:
            from bucketline.core.metrics import collector, server, textfile

            metrics = collector.Metrics(health)
            stack.enter_context(events.subscribed(metrics, *metrics.kinds))
            if options.listen:
                stack.enter_context(server.serving(options.listen, metrics, health))
            if options.metrics_file:
                stack.enter_context(textfile.kept_in(options.metrics_file, metrics))
        yield


def _repeat(options: ServiceOptions, work: Callable[[], Result], start: Start, wait: Wait, rests: Backoff) -> None:
    """Until Ctrl-C or the end of the enclosing deadline. Only an error that no later round can get past is raised."""
    countdown = _countdown(options, logging.INFO) if options.schedule else lambda: 0.0
    try:
        start()
    except BucketlineError as error:
        events.emit(events.RoundEnded(error, is_last=True))
        raise
    # A bucket that has never been there is a mistake. One that has gone may be restored.
    fatal: tuple[type[BucketlineError], ...] = (UsageError, StateError, BucketNotFound)
    while True:
        token = is_early.set(early := _ends_early(wait, countdown))
        try:
            failure = work().failure()
            fatal = (UsageError, StateError)
        except BucketlineError as error:
            deadline.check()
            if isinstance(error, fatal):
                events.emit(events.RoundEnded(error, is_last=True))
                raise
            failure = error
        finally:
            is_early.reset(token)
        events.emit(events.RoundEnded(failure))
        rests.forget_stale()
        if not early:
            countdown = _countdown(options, logging.DEBUG)


def _countdown(options: ServiceOptions, level: int) -> Callable[[], float]:
    """Says how long to wait on the way to the next regular round."""
    if options.watch:
        end = time.monotonic() + options.watch
        return lambda: end - time.monotonic()
    from bucketline.core.schedule import Schedule

    due = Schedule.parse(str(options.schedule), options.timezone).after(datetime.now(UTC))
    log.log(level, "The next run is at %s.", due.isoformat(), extra=events.fields(next_run=due.isoformat()))
    # In steps, since the clock may be set, or the machine suspended, meanwhile.
    return lambda: min(due.timestamp() - time.time(), SCHEDULE_STEP)


def _ends_early(wait: Wait, countdown: Callable[[], float]) -> bool:
    while not deadline.interrupted.is_set():
        if (seconds := countdown()) <= 0:
            return False
        if _is_cut_short(wait, seconds):
            return True
    raise KeyboardInterrupt


def _is_cut_short(wait: Wait, seconds: float) -> bool:
    end = time.monotonic() + seconds
    try:
        wait(seconds)
    except BucketlineError as error:  # If it matters, the next round meets it too.
        log.debug("%s", error)
        deadline.sleep(max(end - time.monotonic(), 0))
    return time.monotonic() < end
