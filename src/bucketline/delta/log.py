"""A table's `_delta_log`, read and written through a store. A commit is one create-only write."""

import io
import re
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from bucketline.core.errors import AlreadyExists, NotFound, StateError
from bucketline.core.pools import Pool
from bucketline.ledger.entries import TableHead
from bucketline.storage.locations import Address
from bucketline.storage.object_info import Attributes, ObjectInfo
from bucketline.storage.store import find, objects_under, read_bytes

LOG_FOLDER = "_delta_log/"
LAST_CHECKPOINT = "_last_checkpoint"
MARKER_PREFIX = "bucketline-"
"""Starts the application id of each transaction marker that a ledger leaves."""

Action = dict[str, Any]
"""One line of a commit, such as `{"add": {...}}`."""

_NAME = re.compile(r"(\d{20})\.(?:(json)|checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet)")
_SUMMARY = re.compile(r"(\d{20})\.(?:crc|checkpoint\.(?:.+\.)?(?:parquet|json))")
_READERS = 16


def entry_name(version: int) -> str:
    return f"{version:020}.json"


@dataclass
class Segment:
    """The log from some version on."""

    entries: dict[int, ObjectInfo] = field(default_factory=dict)
    checkpoints: dict[int, list[ObjectInfo]] = field(default_factory=dict)
    """The parts of each whole one."""
    reached: int = -1
    """The latest version that a checkpoint of any kind, its pointer or a checksum speaks of."""


class TableLog:
    def __init__(self, table: Address) -> None:
        self.table = table
        self.folder = table.child(LOG_FOLDER)
        self._store = table.store
        self._is_checked = False
        """Whether the log has been seen to be whole, from its latest checkpoint to its end."""

    def head(self, known: TableHead | None = None, *, by_listing: bool = False) -> TableHead | None:
        """The latest version, or None if there is no table. Given an earlier one, only what follows it is read.

        Raises StateError if the log shows that it has lost entries, since readers would miss a commit in their place.
        With `by_listing`, a log that has not changed costs one request.
        """
        if known and self._is_checked:
            # Two lookups cost the same however long the log is, which a listing on a disk does not.
            segment = self.segment(known.version) if by_listing or self._entry(known.version + 1) else None
            entry = segment.entries.get(known.version) if segment else self._entry(known.version)
            # Otherwise the log has been cleaned up, or the table has been moved or made anew.
            if entry and entry.generation == known.generation:
                return self._replayed(known, segment) if segment else known
        segment = self._recent_segment(known)
        entry = segment.entries.get(known.version) if known else None
        head = self._replayed(known if known and entry and entry.generation == known.generation else None, segment)
        if head:
            self.entries(segment, max(segment.checkpoints, default=-1) + 1, head.version)
            self._is_checked = True
        return head

    def write(self, after: TableHead | None, actions: list[Action]) -> TableHead | None:
        """Commit the version that follows `after`. None if another writer has taken it."""
        version = after.version + 1 if after else 0
        data = msgspec.json.Encoder().encode_lines(actions)
        try:
            entry = self._store.put(
                self.folder.key + entry_name(version), data, attributes=Attributes(content_type="application/json")
            )
        except AlreadyExists:
            return None
        return replace(_applied(after or TableHead(), actions), version=version, generation=entry.generation)

    def commits(self, entries: Iterable[ObjectInfo]) -> Iterator[list[Action]]:
        with Pool(_READERS) as pool:
            yield from pool.in_order(self._commit, entries)

    def commits_between(self, first: int, last: int) -> Iterator[list[Action]]:
        """Raises NotFound if one has been cleaned up."""
        versions = range(first, last + 1)
        return self.commits(self._store.stat(self.folder.key + entry_name(version)) for version in versions)

    def commits_before(self, end: int) -> Generator[tuple[int, list[Action]], None, None]:
        """Each with its version, latest first. Raises NotFound at one that has been cleaned up."""

        def read(version: int) -> tuple[int, list[Action]]:
            return version, self._commit(self._store.stat(self.folder.key + entry_name(version)))

        # Most readers want only the last few, so the steps start small.
        step = 1
        with Pool(_READERS) as pool:
            while end > 0:
                yield from pool.in_order(read, reversed(range(max(end - step, 0), end)))
                end, step = end - step, step * 2

    def checkpoint_actions(self, parts: list[ObjectInfo], kinds: list[str]) -> Iterator[Action]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        for part in parts:
            try:
                table = pq.ParquetFile(io.BytesIO(read_bytes(self._store, part))).read(kinds)
            except (pa.ArrowInvalid, OSError):
                raise self._damaged(part) from None
            for kind in table.column_names:
                yield from ({kind: each} for each in table[kind].drop_null().to_pylist(maps_as_pydicts="lossy"))

    def segment(self, first: int = 0) -> Segment:
        segment, parts = Segment(), defaultdict(list)
        for info in objects_under(self._store, self.folder.key, start=f"{self.folder.key}{first:020}", shallow=True):
            if summary := _SUMMARY.fullmatch(info.key, len(self.folder.key)):
                segment.reached = max(segment.reached, int(summary[1]))
            if not (name := _NAME.fullmatch(info.key, len(self.folder.key))):
                continue
            if name[2]:
                segment.entries[int(name[1])] = info
            else:
                parts[int(name[1]), int(name[3] or 1)].append(info)
        segment.checkpoints = {version: found for (version, count), found in parts.items() if len(found) == count}
        return segment

    def _recent_segment(self, known: TableHead | None) -> Segment:
        """From the latest checkpoint on, or from `known`. The checkpoint's pointer may be stale, torn or missing."""
        try:
            hint = read_bytes(self._store, self._store.stat(self.folder.key + LAST_CHECKPOINT))
            hinted = msgspec.json.decode(hint, type=_Hint).version
        except (NotFound, msgspec.DecodeError):
            return self.segment()
        segment = self.segment(min(hinted, known.version) if known and known.version >= 0 else hinted)
        if not (segment.checkpoints and segment.entries):
            segment = self.segment()
        segment.reached = max(segment.reached, hinted)
        return segment

    def entries(self, segment: Segment, first: int, last: int) -> list[ObjectInfo]:
        """A listing is no snapshot: it can miss an entry that was written just before one that it shows."""
        found = []
        for version in range(first, last + 1):
            if not (entry := segment.entries.get(version) or self._entry(version)):
                raise self._lost(version, "and no checkpoint of a kind that bucketline reads stands for it")
            found.append(entry)
        return found

    def _replayed(self, head: TableHead | None, segment: Segment) -> TableHead | None:
        if segment.reached > (listed := max(segment.entries, default=-1)):
            if not (entry := self._entry(segment.reached)):
                raise self._lost(
                    listed + 1, f"though the log's other files show that it reached version {segment.reached}"
                )
            segment.entries[segment.reached] = entry  # It was written during the listing.
        if not segment.entries:
            return None
        last, checkpoint = max(segment.entries), max(segment.checkpoints, default=None)
        head = head or TableHead()
        if checkpoint is not None:
            parts = segment.checkpoints[checkpoint]
            skipped = range(head.version + 1, checkpoint + 1)
            if head.version < 0 or len(skipped) > _READERS or any(each not in segment.entries for each in skipped):
                actions = self.checkpoint_actions(parts, ["protocol", "metaData", "txn"])
                head = replace(_applied(TableHead(), actions), version=checkpoint)
            head = replace(head, checkpoint=checkpoint, checkpoint_size=sum(part.size for part in parts))
        for commit in self.commits(self.entries(segment, head.version + 1, last)):
            head = _applied(head, commit)
        if not (head.protocol and head.metadata):
            raise self._damaged(segment.entries[last])
        return replace(head, version=last, generation=segment.entries[last].generation)

    def _entry(self, version: int) -> ObjectInfo | None:
        return find(self._store, self.folder.key + entry_name(version))

    def _commit(self, entry: ObjectInfo) -> list[Action]:
        try:
            return msgspec.json.Decoder(Action).decode_lines(read_bytes(self._store, entry))
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self._damaged(entry) from None

    def _lost(self, version: int, evidence: str) -> StateError:
        way_on = (
            f"to go back to version {version - 1}, move {LAST_CHECKPOINT} and all later versions' files out of the log"
            if version
            else f"to start the table anew, move {LOG_FOLDER} out of its folder"
        )
        return StateError(
            f"{self.folder.url}{entry_name(version)} is missing, {evidence}. Restore the missing entries, and keep "
            f"lifecycle rules away from the table. Or, {way_on}; an ingest into the table then says how to load the "
            "lost rows again."
        )

    def _damaged(self, info: ObjectInfo) -> StateError:
        return StateError(f"The table's log is damaged at {self._store.url(info.key)}. Restore it from a backup.")


class _Hint(msgspec.Struct):
    version: int


def of_kind(kind: str, actions: Iterable[Action]) -> list[dict[str, Any]]:
    return [action[kind] for action in actions if action.get(kind)]


def is_restore(commit: list[Action]) -> bool:
    return any(info.get("operation") == "RESTORE" for info in of_kind("commitInfo", commit))


def _applied(head: TableHead, actions: Iterable[Action]) -> TableHead:
    for action in actions:
        if protocol := action.get("protocol"):
            head = replace(head, protocol=protocol)
        elif metadata := action.get("metaData"):
            head = replace(head, metadata=metadata)
        elif (marker := action.get("txn")) and marker["appId"].startswith(MARKER_PREFIX):
            head = replace(head, markers=head.markers | {marker["appId"]: marker["version"]})
    return head
