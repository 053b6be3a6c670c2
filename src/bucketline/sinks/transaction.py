"""Messages that are written at once, and deleted again if any of them fails."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

from bucketline.core import deadline
from bucketline.core.errors import BucketlineError, InvalidRequest, PreconditionFailed
from bucketline.core.pools import Pool
from bucketline.outbox.delivery import Sender
from bucketline.outbox.pending import PendingWrite
from bucketline.storage.if_exists import Written
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import Store, find
from bucketline.storage.transfer import discard

_DELETERS = 16

log = logging.getLogger(__name__)


class Transaction:
    def __init__(self, store: Store) -> None:
        self.sent: list[tuple[PendingWrite, Written]] = []
        self.placeholders: set[str] = set()
        self._store = store
        self._sender = Sender(store)
        self._failure: BaseException | None = None
        self._in_doubt: tuple[str, str] | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if cause := error or self._failure:
            with deadline.within(detached=True):
                self._roll_back(cause)
            if error is None:
                raise cause

    @contextmanager
    def step(self) -> Iterator[None]:
        """A failure dooms the transaction even if the caller catches it."""
        if self._failure:
            raise self._failure
        try:
            yield
        except BaseException as failure:
            self._failure = failure
            raise

    def send(self, pending: PendingWrite) -> None:
        def note(key: str) -> None:
            self._in_doubt = key, pending.intent.write_id

        try:
            self.sent.append((pending, self._sender.send(pending, before_attempt=note)))
        except (PreconditionFailed, InvalidRequest):
            self._in_doubt = None
            raise
        self._in_doubt = None
        pending.content = []

    def _roll_back(self, cause: BaseException) -> None:
        created = [written.info for _, written in self.sent if written.outcome == "created" and written.info]
        with Pool(_DELETERS) as pool:
            left = [problem for problem in pool.in_order(self._delete, reversed(created)) if problem]
        if self._in_doubt:
            key, write_id = self._in_doubt
            try:
                if (found := find(self._store, key)) and found.write_id == write_id:
                    discard(self._store, found)
            except BucketlineError as error:
                left.append(f"{self._store.url(key)} may have been written. {error}")
        for problem in left:
            log.error("Not rolled back: %s", problem)
            cause.add_note(f"Not rolled back: {problem}")

    def _delete(self, info: ObjectInfo) -> str | None:
        try:
            discard(self._store, info)
        except BucketlineError as error:
            return str(error)
        return None
