"""The subscriber that adds events up, and gives them to prometheus_client as metrics."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import ClassVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bucketline.core import deadline, events
from bucketline.core.errors import BucketlineError
from bucketline.core.health import Health

PREFIX = "bucketline_"
LAST_SUCCESS = "last_success_timestamp_seconds"
OUTBOX_WAIT = 2.0

COUNTERS = {
    "records_total": "Records that were loaded or delivered.",
    "files_loaded_total": "Files that were loaded.",
    "files_failed_total": "Attempts to load a file that failed.",
    "bad_rows_total": "Rows and lines that were set aside.",
    "loads_total": "Loads that were committed.",
    "retries_total": "Requests and steps that were tried again.",
    "rounds_total": "Runs that have ended.",
    "rounds_failed_total": "Runs that have ended with a failure.",
}
GAUGES = {
    LAST_SUCCESS: "When a run last succeeded, or `write` last delivered; 0 if never.",
    "healthy": "0 while rounds, deliveries or notifications keep failing, and otherwise 1.",
    "files_failing": "Files that have failed and are still not loaded.",
    "outbox_depth": "Writes that wait in the outbox, the refused ones included.",
    "outbox_refused": "Writes in the outbox that were refused.",
    "outbox_age_seconds": "The age of the oldest write in the outbox.",
}

log = logging.getLogger(__name__)


class Metrics(Collector):
    kinds: ClassVar = (
        events.FileLoaded,
        events.FileFailed,
        events.FilesFailing,
        events.LineSetAside,
        events.LoadCommitted,
        events.Delivered,
        events.RequestRetried,
        events.RoundEnded,
        events.SourceLag,
        events.OutboxOpened,
    )

    def __init__(self, health: Health) -> None:
        self._health = health
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._failing: dict[str, int] = {}
        self._lags: dict[tuple[str, str], int] = {}
        self._outboxes: dict[str, Callable[[], events.OutboxDepth]] = {}
        self._depths: dict[str, events.OutboxDepth] = {}

    def __call__(self, event: events.Event) -> None:
        with self._lock:
            match event:
                case events.FileLoaded(_, records, bad_rows):
                    self._counts.update(files_loaded_total=1, records_total=records, bad_rows_total=bad_rows)
                case events.FileFailed():
                    self._counts.update(files_failed_total=1)
                case events.FilesFailing(source, codes):
                    self._failing[source] = sum(codes.values())
                case events.LineSetAside():
                    self._counts.update(bad_rows_total=1)
                case events.LoadCommitted():
                    self._counts.update(loads_total=1)
                case events.Delivered(records):
                    self._counts.update(records_total=records)
                case events.RequestRetried():
                    self._counts.update(retries_total=1)
                case events.RoundEnded(error):
                    self._counts.update(rounds_total=1, rounds_failed_total=int(error is not None))
                case events.SourceLag(source, partition, messages):
                    self._lags[source, partition] = messages
                case events.OutboxOpened(outbox, depth):
                    self._outboxes[outbox] = depth

    def values(self) -> dict[str, float]:
        depths = self._measure_outboxes()
        now = time.time()
        with self._lock:
            return {
                **{name: self._counts[name] for name in COUNTERS},
                LAST_SUCCESS: self._health.last_success,
                "healthy": int(not self._health.keeps_failing()),
                "files_failing": sum(self._failing.values()),
                "outbox_depth": sum(each.writes for each in depths),
                "outbox_refused": sum(each.refused for each in depths),
                "outbox_age_seconds": now - min([now, *(each.oldest for each in depths if each.oldest is not None)]),
            }

    def collect(self) -> Iterator[Metric]:
        return self.families(self.values(), {})

    def families(self, values: Mapping[str, float], labels: Mapping[str, str]) -> Iterator[Metric]:
        names, texts = list(labels), list(labels.values())
        for kind, meanings in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES)):
            for name, meaning in meanings.items():
                family = kind(PREFIX + name, meaning, labels=names)
                family.add_metric(texts, values[name])
                yield family
        if lags := self._lags.copy():
            lag = GaugeMetricFamily(
                PREFIX + "source_lag", "Messages that are not loaded yet.", labels=[*names, "source", "partition"]
            )
            for place, messages in lags.items():
                lag.add_metric([*texts, *place], messages)
            yield lag

    def _measure_outboxes(self) -> list[events.OutboxDepth]:
        """At the moment of asking, since other processes change an outbox too. One that is busy keeps its figures."""
        for outbox, depth in self._outboxes.copy().items():
            try:
                with deadline.within(OUTBOX_WAIT, detached=True):
                    self._depths[outbox] = depth()
            except BucketlineError as error:
                log.debug("Could not measure the outbox. %s", error)
        return list(self._depths.copy().values())
