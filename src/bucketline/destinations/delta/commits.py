"""Bringing a prepared change into the log, past whatever other writers have committed since it was prepared.

Whether a commit conflicts with a change follows from the two alone, and the log only grows. So once one run has met a
conflict, no run will ever commit that change, and it is safe to call its load off.
"""

import uuid
from enum import Enum, auto
from typing import Any

from bucketline.core.errors import NotFound, Unavailable
from bucketline.core.retry import rounds
from bucketline.delta.features import protocol_for
from bucketline.delta.log import Action, TableLog, is_restore, of_kind
from bucketline.delta.schema import TableSchema
from bucketline.delta.snapshot import checkpoint_if_due
from bucketline.destinations.delta.writer import now, removal_of
from bucketline.ledger.entries import TableChange, TableHead

COMMIT_TRIES = 200

_OPERATIONS: dict[str, tuple[str, dict[str, str]]] = {
    "append": ("WRITE", {"mode": "Append"}),
    "replace": ("WRITE", {"mode": "Overwrite"}),
    "replace_file": ("WRITE", {"mode": "Overwrite"}),
    "merge": ("MERGE", {}),
    "delete": ("DELETE", {}),
    "rename": ("UPDATE", {}),
    "compact": ("OPTIMIZE", {}),
}


class Standing(Enum):
    COMMITTED = auto()
    POSSIBLE = auto()
    CONFLICTS = auto()


def schema_actions(head: TableHead | None, schema: TableSchema) -> list[Action]:
    """What makes the table, or gives it these columns."""
    if schema == TableSchema.of(head):
        return []
    new = {"id": str(uuid.uuid4()), "format": {"provider": "parquet", "options": {}}, "configuration": {}}
    metadata = head.metadata if head else new | {"createdTime": now(), "partitionColumns": schema.partitions}
    actions: list[Action] = [{"metaData": metadata | {"schemaString": schema.to_json()}}]
    protocol = protocol_for(schema.to_json(), head.protocol if head else None)
    return actions if head and protocol == head.protocol else [{"protocol": protocol}, *actions]


class Transaction:
    """One change on its way into the log. `head` is the latest version that it has been compared with."""

    def __init__(self, log: TableLog, change: TableChange) -> None:
        self.head = change.base
        self.has_conflict = False
        """The log has shown that no run will ever commit it."""
        self._log = log
        self._change = change
        self._removals = {action["remove"]["path"]: action for action in change.actions if "remove" in action}

    def look(self) -> Standing:
        standing = self._compare()
        self.has_conflict |= standing is Standing.CONFLICTS
        return standing

    def _compare(self) -> Standing:
        seen, change = self.head, self._change
        self.head = head = self._log.head(seen)
        if head and change.app_id and head.markers.get(change.app_id, 0) >= change.entry:
            return Standing.COMMITTED
        if not (head and seen):
            return Standing.POSSIBLE if head is seen else Standing.CONFLICTS
        if head.metadata["id"] != seen.metadata["id"] or head.version < seen.version:
            return Standing.CONFLICTS
        if head.markers.get(change.app_id, 0) < seen.markers.get(change.app_id, 0):  # The log has lost a load.
            return Standing.CONFLICTS
        try:
            can_follow = all(map(self._follow, self._log.commits_between(seen.version + 1, head.version)))
        except NotFound:
            can_follow = False
        return Standing.POSSIBLE if can_follow else Standing.CONFLICTS

    def commit(self, complete: list[Action]) -> Standing:
        """The files that it adds must be in their places. `complete` has their actions with all statistics."""
        for attempt in rounds(COMMIT_TRIES):
            if attempt and (standing := self.look()) is not Standing.POSSIBLE:
                return standing
            if head := self._log.write(self.head, self._actions(complete)):
                self.head = checkpoint_if_due(self._log, head)
                return Standing.COMMITTED
        raise Unavailable(f"Other writers took each version that was tried in {self._log.table.url}. Try again later.")

    def _follow(self, commit: list[Action]) -> bool:
        """Whether the change still holds after another writer's commit."""
        change, adds, removes = self._change, of_kind("add", commit), of_kind("remove", commit)
        if of_kind("metaData", commit) or of_kind("protocol", commit) or is_restore(commit):
            return False
        if 0 < marker_of(commit, change.app_id) < change.undone_at:  # It may hold the very rows of this change.
            return False
        if change.operation == "replace":
            for remove in removes:
                self._removals.pop(remove["path"], None)
            self._removals |= {add["path"]: removal_of(add) for add in adds}
            return True
        if any(remove["path"] in self._removals for remove in removes) or (change.retypes and adds):
            return False
        # As in Delta's usual isolation, rows that were only appended count as having come after this change.
        is_unaffected = self._is_blind() or change.operation == "compact" or _only_appends(commit)
        return is_unaffected or not any(add["dataChange"] for add in adds)

    def _is_blind(self) -> bool:
        return self._change.operation in ("append", "replace_file") and not self._removals

    def _actions(self, complete: list[Action]) -> list[Action]:
        change, time = self._change, now()
        operation, parameters = _OPERATIONS["append" if self._is_blind() else change.operation]
        info: dict[str, Any] = {"timestamp": time, "operation": operation, "operationParameters": parameters}
        info |= {"isBlindAppend": self._is_blind(), "engineInfo": "bucketline"}
        # With a time in it, the marker could expire.
        marker = [{"txn": {"appId": change.app_id, "version": change.entry}}] if change.app_id else []
        removals = ({"remove": each["remove"] | {"deletionTimestamp": time}} for each in self._removals.values())
        definitions = (each for each in change.actions if not each.keys() & {"add", "remove"})
        return [{"commitInfo": info}, *marker, *definitions, *(each for each in complete if "add" in each), *removals]


def marker_of(commit: list[Action], app_id: str) -> int:
    """0 if it is not a commit of that ledger."""
    return next((each["version"] for each in of_kind("txn", commit) if each["appId"] == app_id), 0)


def _only_appends(commit: list[Action]) -> bool:
    info = next(iter(of_kind("commitInfo", commit)), {})
    is_write = info.get("operation") in ("WRITE", "STREAMING UPDATE")
    return not of_kind("remove", commit) and bool(info.get("isBlindAppend") or is_write)
