"""Writes that the store has refused: counting them, and putting them back in line."""

import time
from collections.abc import Sequence

from bucketline.core.errors import BucketlineError
from bucketline.core.retry import backoff
from bucketline.outbox.database import AMONG, Database, for_destination, listed
from bucketline.outbox.delivery import NAME_TAKEN

FIRST_WAIT = 1.0
LONGEST_WAIT = 60.0
RETRIES_A_SECOND = 10

ORDERED_RULES = ("overwrite", "version")

_ORDERED = f"entries.rule IN {ORDERED_RULES}"
OVERTAKEN = f"overtaken AND {_ORDERED}"
_MAY_HAVE_LANDED = f"other.id > entries.id AND other.attempts > 0 AND {_ORDERED}"
_SAME_NAME = "other.key = entries.key AND other.namespace = entries.namespace AND other.state != 'refused'"
NAME_IS_TAKEN = "ifnull(name_taken, rule = 'error')"
"""Earlier formats did not note the cause, so any refusal that can have had this one counts."""


class Refusals:
    """The refusals that one writer has met and that still stand, and when to try them again."""

    def __init__(self) -> None:
        self.last: BucketlineError | None = None
        self.count = 0
        """Of writes that have ever been refused, each counted once."""
        self.withdrawn = 0
        self._entries: dict[int, bool] = {}
        self._retries = 0
        self._since = 0.0

    def add(self, entry: int, error: BucketlineError) -> bool:
        """True the first time."""
        if not self._entries:
            self._retries, self._since = 0, time.monotonic()
        self.last, is_new = error, entry not in self._entries
        self._entries[entry] = isinstance(error, NAME_TAKEN)
        self.count += is_new
        return is_new

    def withdraw(self, error: BucketlineError) -> None:
        """For a write that is not kept, and so is never tried again."""
        self.last = error
        self.count += 1
        self.withdrawn += 1

    def resolve(self, entry: int) -> None:
        self._entries.pop(entry, None)
        if not (self._entries or self.withdrawn):
            self.last = None

    def kept(self) -> dict[int, bool]:
        """Each entry, and whether its name was taken."""
        return self._entries

    def is_due(self) -> bool:
        wait = max(backoff(self._retries, FIRST_WAIT, LONGEST_WAIT), len(self._entries) / RETRIES_A_SECOND)
        return bool(self._entries) and time.monotonic() > self._since + wait

    def retried(self) -> None:
        self._retries, self._since = self._retries + 1, time.monotonic()


def retry_refused(database: Database, ref_ids: Sequence[int], destination: str | None, *, taken_names: bool) -> None:
    """Only a flush tries a taken name again: whoever has freed it since may want it to stay free."""
    refused = database.run(
        "SELECT id FROM entries WHERE holder IS NULL AND route IN (SELECT value FROM json_each(?1)) "
        f"AND state = 'refused' AND {for_destination('?2')} AND (?3 OR NOT {NAME_IS_TAKEN}) ORDER BY id",
        *(listed(ref_ids), destination, taken_names),
    )
    for step in database.in_steps([number for (number,) in refused]):
        with database.transaction():
            _put_back(database, step)


def retry_refused_before(database: Database, ref_id: int, namespace: str, keys: Sequence[str]) -> None:
    """In a transaction, so that new writes to these names follow the refused ones and do not overtake them."""
    refused = database.run(
        f"SELECT id FROM entries INDEXED BY refused_names WHERE key {AMONG} AND namespace = ? "
        f"AND state = 'refused' AND NOT overtaken AND route = ? AND NOT {NAME_IS_TAKEN}",
        *(listed(keys), namespace, ref_id),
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


def left_for(database: Database, namespace: str, destination: str) -> tuple[dict[int, bool], int]:
    """The refused writes to a destination, as `Refusals.kept` gives them, and how many wait with no running writer.

    Both are under any credentials.
    """
    rows = database.run(
        f"SELECT id, state = 'refused', {NAME_IS_TAKEN} FROM entries WHERE namespace = ?1 AND {for_destination('?2')} "
        "AND (holder IS NULL OR holder IN (SELECT value FROM json_each(?3)))",
        *(namespace, destination, listed(database.ended)),
    )
    refused = {number: bool(name_taken) for number, is_refused, name_taken in rows if is_refused}
    return refused, len(rows) - len(refused)
