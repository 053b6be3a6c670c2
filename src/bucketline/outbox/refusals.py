"""Writes that the store has refused: counting them, and putting them back in line."""

import time
from collections.abc import Sequence

from bucketline.core.errors import BucketlineError
from bucketline.core.retry import backoff
from bucketline.outbox.database import AMONG, Database, listed

FIRST_WAIT = 1.0
LONGEST_WAIT = 60.0
RETRIES_A_SECOND = 10

ORDERED_RULES = ("overwrite", "version")

_ORDERED = f"entries.rule IN {ORDERED_RULES}"
OVERTAKEN = f"overtaken AND {_ORDERED}"
_MAY_HAVE_LANDED = f"other.id > entries.id AND other.attempts > 0 AND {_ORDERED}"
_SAME_NAME = "other.key = entries.key AND other.namespace = entries.namespace AND other.state != 'refused'"
_IN_FOLDER = "substr(key, 1, length(?2)) = ?2"


class Refusals:
    """The refusals that one writer has met and that still stand, and when to try them again."""

    def __init__(self) -> None:
        self.last: BucketlineError | None = None
        self.count = 0
        """Of writes that have ever been refused, each counted once."""
        self.withdrawn = 0
        self._entries: set[int] = set()
        self._retries = 0
        self._since = 0.0

    def add(self, entry: int, error: BucketlineError) -> bool:
        """True the first time."""
        if not self._entries:
            self._retries, self._since = 0, time.monotonic()
        self.last, is_new = error, entry not in self._entries
        self._entries.add(entry)
        self.count += is_new
        return is_new

    def withdraw(self, error: BucketlineError) -> None:
        """For a write that is not kept, and so is never tried again."""
        self.last = error
        self.count += 1
        self.withdrawn += 1

    def resolve(self, entry: int) -> None:
        self._entries.discard(entry)
        if not (self._entries or self.withdrawn):
            self.last = None

    def kept(self) -> int:
        return len(self._entries)

    def is_due(self) -> bool:
        wait = max(backoff(self._retries, FIRST_WAIT, LONGEST_WAIT), len(self._entries) / RETRIES_A_SECOND)
        return bool(self._entries) and time.monotonic() > self._since + wait

    def retried(self) -> None:
        self._retries, self._since = self._retries + 1, time.monotonic()


def retry_refused(database: Database, routes: Sequence[int], folder: str = "") -> None:
    refused = database.run(
        "SELECT id FROM entries WHERE holder IS NULL AND route IN (SELECT value FROM json_each(?1)) "
        f"AND state = 'refused' AND {_IN_FOLDER} ORDER BY id",
        *(listed(routes), folder),
    )
    for step in database.in_steps([number for (number,) in refused]):
        with database.transaction():
            _put_back(database, step)


def retry_refused_before(database: Database, route: int, namespace: str, keys: Sequence[str]) -> None:
    """In a transaction, so that new writes to these names follow the refused ones and do not overtake them."""
    refused = database.run(
        f"SELECT id FROM entries INDEXED BY refused_names WHERE key {AMONG} AND namespace = ? "
        "AND state = 'refused' AND NOT overtaken AND route = ?",
        *(listed(keys), namespace, route),
    )
    _put_back(database, listed(number for (number,) in refused))


def _put_back(database: Database, ids: str) -> None:
    """An entry stays refused if it could land on top of a later write to its name."""
    database.run(
        "UPDATE entries SET state = 'behind' WHERE id IN (SELECT id FROM entries "
        f"WHERE state = 'refused' AND id {AMONG} AND NOT ({OVERTAKEN}) AND NOT EXISTS (SELECT 1 FROM entries "
        f"AS other WHERE {_SAME_NAME} AND (other.state = 'sending' OR {_MAY_HAVE_LANDED})))",
        ids,
    )
    database.run(
        "UPDATE entries SET state = iif(state = 'ready', 'behind', 'ready') WHERE id IN (SELECT other.id FROM ("
        f"SELECT DISTINCT key, namespace FROM entries WHERE id {AMONG}) AS entries CROSS JOIN entries AS other "
        f"WHERE {_SAME_NAME}) AND state IN ('ready', 'behind') AND (state = 'ready') = EXISTS ("
        f"SELECT 1 FROM entries AS other WHERE {_SAME_NAME} AND other.id < entries.id)",
        ids,
    )


def left_for(database: Database, namespace: str, folder: str) -> tuple[int, int]:
    """How many writes to a folder are refused, and how many wait with no running writer, under any credentials."""
    [(refused, waiting)] = database.run(
        "SELECT total(state = 'refused'), total(state != 'refused') FROM entries "
        f"WHERE namespace = ?1 AND {_IN_FOLDER} AND (holder IS NULL OR holder IN (SELECT value FROM json_each(?3)))",
        *(namespace, folder, listed(database.ended)),
    )
    return int(refused), int(waiting)
