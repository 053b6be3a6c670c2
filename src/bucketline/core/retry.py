"""The one place where a passing fault is retried."""

import logging
import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from bucketline.core import deadline
from bucketline.core.errors import ChecksumMismatch, Unavailable

T = TypeVar("T")

FIRST_WAIT = 0.1
LONGEST_WAIT = 10.0
READS = 4
FIRST_CONFLICT_WAIT = 0.02
LONGEST_CONFLICT_WAIT = 0.25

log = logging.getLogger(__name__)


def retrying(attempt: Callable[[], T], *, seconds: float) -> T:
    """Repeat `attempt` while it raises Unavailable, for `seconds` from its first failure."""
    give_up_at = None
    wait = FIRST_WAIT
    attempts = 0
    while True:
        deadline.check()
        attempts += 1
        try:
            return attempt()
        except Unavailable as fault:
            # A deadline ends a transfer by breaking its socket, which must not pass for an outage.
            deadline.check()
            give_up_at = give_up_at or time.monotonic() + seconds
            pause = wait * random.uniform(0.7, 1)
            if time.monotonic() + pause > give_up_at:
                raise type(fault)(f"{fault} Gave up after attempt {attempts}; try again later.") from None
            log.debug("%s Retrying in %.1f s.", fault, pause)
        deadline.sleep(pause)
        wait = min(wait * 2, LONGEST_WAIT)


def rereading(transfer: Callable[[], T]) -> T:
    """Start `transfer` over when its bytes turn out damaged, which is known only at their end."""
    for _ in range(READS - 1):
        try:
            return transfer()
        except ChecksumMismatch as damage:
            log.debug("%s Starting over.", damage)
    return transfer()


def rounds(count: int) -> Iterator[int]:
    """The rounds of a loop that follows conflicts, with a random and growing pause between them."""
    for number in range(count):
        if number:
            deadline.sleep(min(FIRST_CONFLICT_WAIT * 2**number, LONGEST_CONFLICT_WAIT) * random.random())
        deadline.check()
        yield number
