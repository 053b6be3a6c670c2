"""Joining the parts of a composition in stages, where they are more than one request takes."""

import logging
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from bucketline.core import deadline
from bucketline.core.errors import BucketlineError, PermissionDenied, Stopped, Unavailable
from bucketline.core.pools import Pool
from bucketline.storage.locations import STATE_FOLDER, Address
from bucketline.storage.object_info import Attributes, ObjectInfo
from bucketline.storage.store import ABSENT, Store, find, objects_under
from bucketline.storage.transfer import discard

WORKERS = 32
ABANDONED_AFTER = timedelta(days=1)
CLEAN_UP_SECONDS = 3
"""How long intermediates are still removed after the deadline has passed."""

log = logging.getLogger(__name__)


@contextmanager
def staged(dest: Address, parts: Sequence[ObjectInfo], attributes: Attributes) -> Iterator[Sequence[ObjectInfo]]:
    """The same bytes in few enough objects for one request."""
    store = dest.store
    if not store.compose_limit or len(parts) <= store.compose_limit:
        yield parts
        return
    folder, slash, _ = dest.key.rpartition("/")
    stages = f"{folder}{slash}{STATE_FOLDER}compose/"
    _remove_abandoned(store, stages)
    stage = _Stage(store, f"{stages}{uuid.uuid4().hex}/", attributes)
    try:
        while len(parts) > store.compose_limit:
            parts = stage.join_in_groups(parts)
        yield parts
    finally:
        stage.clear()


def _remove_abandoned(store: Store, stages: str) -> None:
    """What killed runs left. Parts are pinned, so a run that is merely this slow fails rather than write less."""
    cutoff = datetime.now(UTC) - ABANDONED_AFTER
    with suppress(PermissionDenied), Pool(WORKERS) as pool:
        abandoned = (info for info in objects_under(store, stages) if info.created < cutoff)
        pool.each(lambda info: discard(store, info), abandoned)


class _Stage:
    """Intermediates live under the state folder, where no pattern or load takes them for data."""

    def __init__(self, store: Store, folder: str, attributes: Attributes) -> None:
        self._store = store
        self._folder = folder
        self._attributes = attributes
        self._made: dict[str, ObjectInfo | None] = {}
        self._unanswered: set[str] = set()
        """Their requests may reach the server yet, and so after the look for what to remove."""
        self._failure: BucketlineError | None = None

    def join_in_groups(self, parts: Sequence[ObjectInfo]) -> list[ObjectInfo]:
        limit = self._store.compose_limit
        groups = (parts[start : start + limit] for start in range(0, len(parts), limit))
        with Pool(WORKERS) as pool:
            joined = list(filter(None, pool.in_order(self._join, groups)))
        if self._failure:
            raise self._failure
        return joined

    def _join(self, group: Sequence[ObjectInfo]) -> ObjectInfo | None:
        """A failure is kept for later: raised now, it would cut off the other requests and leave them unanswered."""
        if self._failure:
            return None
        if len(group) == 1:
            return group[0]
        key = self._folder + uuid.uuid4().hex
        self._made[key] = None  # It may come to exist even if the request seems to fail.
        try:
            self._made[key] = self._store.compose(group, key, if_generation=ABSENT, attributes=self._attributes)
        except BucketlineError as failure:
            self._failure = self._failure or failure
            if isinstance(failure, Stopped | Unavailable):
                self._unanswered.add(key)
        return self._made[key]

    def clear(self) -> None:
        folder = self._store.url(self._folder)
        try:
            try:
                self._remove_all()
            except Stopped:
                with deadline.within(CLEAN_UP_SECONDS, detached=True):
                    self._remove_all()
        except BucketlineError as error:
            log.warning("Intermediates remain under %s; delete them. %s", folder, error)
        else:
            if self._unanswered:
                log.warning("Intermediates remain under %s if an unanswered request lands late; delete them.", folder)

    def _remove_all(self) -> None:
        with Pool(WORKERS) as pool:
            for key in pool.as_finished(self._remove, list(self._made)):
                del self._made[key]

    def _remove(self, key: str) -> str:
        if info := self._made[key] or find(self._store, key):
            discard(self._store, info)
            self._unanswered.discard(key)
        return key
