"""The connections to a topic's brokers. Each wait is short, so that a deadline or a signal ends it."""

import logging
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from bucketline.core import deadline, events
from bucketline.core.errors import (
    AuthenticationFailed,
    BadData,
    BucketlineError,
    NotFound,
    PermissionDenied,
    Unavailable,
    UsageError,
)
from bucketline.core.retry import retrying
from bucketline.sources.kafka.config import FIXED, Config

T = TypeVar("T")

MESSAGES_A_CALL = 2000
_TICK = 0.1
_LEAST_PATIENCE = 5.0
"""Seconds that an answer may take, however short --retry-for is."""

_COMMON = {"client.id": "bucketline", "log_level": 0, "enable.metrics.push": False}
_READING = {
    "group.id": "bucketline",  # The library insists on a name. No group is joined.
    "check.crcs": True,
    "fetch.max.bytes": 1 << 20,  # Each broker's reply is decompressed whole.
    "queued.max.messages.kbytes": 16 << 10,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 100,
}
_REFUSED_SIGN_IN = (KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED, KafkaError._SSL)
_DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)
_UNREADABLE = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED, KafkaError.INVALID_MSG)

log = logging.getLogger(__name__)


class Client:
    def __init__(self, url: str, brokers: str, topic: str, config: Config, retry_for: float) -> None:
        self._url = url
        self._topic = topic
        self._config = config
        self._retry_for = retry_for
        self._patience = max(retry_for, _LEAST_PATIENCE)
        self._faults: dict[int, KafkaError] = {}
        """By code, what has lately gone wrong with the connections."""
        self._is_stalled = False
        given = {**config.client, **FIXED, "bootstrap.servers": brokers, "error_cb": self._note}
        try:
            self._consumer = Consumer({**_COMMON, **_READING, **given})
            self._admin = AdminClient({**_COMMON, **given})
        except KafkaException as refusal:
            raise UsageError(
                f"The settings for {url} are refused: {self._words(refusal.args[0])}. "
                "Use librdkafka's names, which are not all those of Java's client, in --kafka-config."
            ) from None

    def close(self) -> None:
        self._consumer.close()
        self._admin.__exit__(None, None, None)

    def describe(self) -> tuple[str | None, list[int]]:
        """The topic's id, if its brokers keep one, and its partitions."""
        asked = self._admin.describe_topics(TopicCollection([self._topic]), request_timeout=self._patience)
        topic = self._answer(asked[self._topic])
        has_id = topic.topic_id.get_most_significant_bits() or topic.topic_id.get_least_significant_bits()
        return str(topic.topic_id) if has_id else None, sorted(each.id for each in topic.partitions)

    def bounds(self, partitions: list[int]) -> dict[int, tuple[int, int]]:
        """The earliest offset of each, and the end of what is committed."""

        def offsets(spec: OffsetSpec) -> dict[int, int]:
            asked = self._admin.list_offsets(
                {TopicPartition(self._topic, number): spec for number in partitions},
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=self._patience,
            )
            found = {each.partition: self._answer(future).offset for each, future in asked.items()}
            if any(offset < 0 for offset in found.values()):  # So librdkafka reports a lost connection, with no error.
                raise self._unavailable("a broker did not tell its offsets")
            return found

        def attempt() -> dict[int, tuple[int, int]]:
            firsts, ends = offsets(OffsetSpec.earliest()), offsets(OffsetSpec.latest())
            return {number: (firsts[number], max(firsts[number], ends[number])) for number in partitions}

        return retrying(attempt, seconds=self._retry_for)  # A partition has no leader for a moment in any restart.

    def commit(self, group: str, offsets: Mapping[int, int]) -> None:
        """Nothing depends on it, so a failure is only told."""
        request = ConsumerGroupTopicPartitions(group, self._at(offsets))
        try:
            asked = self._admin.alter_consumer_group_offsets([request], request_timeout=_LEAST_PATIENCE)
            self._wait_for(asked[group], is_needed=False)
            fault = next((each.error for each in asked[group].result().topic_partitions if each.error), None)
        except KafkaException as failure:
            fault = failure.args[0]
        if fault:
            log.warning(
                "The group %s was not told the offsets of %s, which are safe in the ledger: %s. "
                "It needs Read on the group, and no consumer in it.",
                *(group, self._url, self._words(fault)),
            )

    def assign(self, offsets: Mapping[int, int]) -> None:
        """Read these partitions from these offsets, and no others."""
        self._consumer.assign(self._at(offsets))

    def unassign(self, partitions: Iterable[int]) -> None:
        self._consumer.incremental_unassign([TopicPartition(self._topic, number) for number in partitions])

    def consume(self) -> list[Message]:
        """At least one message or event. Raises Unavailable if none comes."""
        started = time.monotonic()
        self._faults.clear()
        while True:
            deadline.check()
            # Waiting for many would gather them without bound, however large they are.
            messages: list[Message] = self._consumer.consume(MESSAGES_A_CALL, 0) or self._consumer.consume(1, _TICK)
            if messages:
                self._note_answer()
                return messages
            self._refuse_sign_in()
            self._note_silence(started)
            if time.monotonic() > started + self._patience:
                raise self._unavailable(f"no message came for {self._patience:g} s")

    def error(self, fault: KafkaError, subject: str | None = None) -> BucketlineError:
        subject, words = subject or self._url, self._words(fault)
        if fault.code() in _REFUSED_SIGN_IN:
            return AuthenticationFailed(f"Cannot sign in to {subject}: {words}. Check --kafka-config.")
        if fault.code() in _DENIED:
            return PermissionDenied(f"Cannot read {subject}: {words}. It takes Describe and Read on the topic.")
        if fault.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return NotFound(f"The topic {self._url} does not exist. Check its name.")
        if fault.code() in _UNREADABLE:
            return BadData(f"{subject}: A batch of messages cannot be read: {words}. Have its brokers checked.")
        return self._unavailable(words)

    def _unavailable(self, cause: str) -> Unavailable:
        details = [self._words(fault) for code, fault in self._faults.items() if code != KafkaError._ALL_BROKERS_DOWN]
        return Unavailable(
            f"Cannot read {self._url}: {details[-1] if details else cause}. "
            "Check the address, and whether the brokers need TLS or SASL settings in --kafka-config."
        )

    def _answer(self, future: "Future[T]") -> T:
        self._wait_for(future)
        try:
            answer = future.result()
        except KafkaException as failure:
            raise self.error(failure.args[0]) from None
        self._note_answer()
        return answer

    def _wait_for(self, future: "Future[Any]", *, is_needed: bool = True) -> None:
        self._admin.poll(0)
        self._faults.clear()
        started = time.monotonic()
        while not wait([future], _TICK).done:
            deadline.check()
            self._admin.poll(0)
            self._refuse_sign_in()
            if is_needed:
                self._note_silence(started)

    def _note_silence(self, since: float) -> None:
        """librdkafka retries by itself, so the health check would not hear of an outage until time is up."""
        if not self._is_stalled and _LEAST_PATIENCE < time.monotonic() - since < self._retry_for:
            self._is_stalled = True
            events.emit(events.RequestStalled(self, str(self._unavailable("its brokers do not answer")), since))

    def _note_answer(self) -> None:
        if self._is_stalled:
            self._is_stalled = False
            events.emit(events.RequestRecovered(self))

    def _refuse_sign_in(self) -> None:
        """librdkafka would try the same password until time is up."""
        if fault := next((self._faults[code] for code in _REFUSED_SIGN_IN if code in self._faults), None):
            raise self.error(fault)

    def _note(self, fault: KafkaError) -> None:
        log.debug("%s: %s", self._url, self._words(fault))
        self._faults[fault.code()] = fault

    def _words(self, fault: KafkaError) -> str:
        return self._config.masked(fault.str()).rstrip(".")

    def _at(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, number, offset) for number, offset in offsets.items()]
