"""Delta tables among a source's files. Only a table's log says which of its Parquet files hold its current rows."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict

from bucketline.core.errors import PermissionDenied, StateError
from bucketline.sources.base import Source
from bucketline.storage.locations import Address, is_state
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import Store, objects_under

_LOG = "_delta_log/"
_COMMIT = re.compile(rf"(?<![^/]){_LOG}[0-9]{{20}}\.json$")
_PARTITIONS = re.compile(r"(?<![^/])(?:[^/]+=[^/]*/)+$")
_RANDOM_FOLDER = re.compile(r"(?<![^/])[A-Za-z0-9]{2}/$")

log = logging.getLogger(__name__)


class TableFile(ObjectInfo, frozen=True, kw_only=True):
    row: Any

    @property
    def implied_row(self) -> Any:
        return self.row


class CurrentFiles:
    """One listing of a folder or pattern, in which each table gives its live files and no others.

    The listing itself shows most logs, so finding them costs no request for each folder.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._pattern = source.address.pattern()
        self._is_table: dict[str, bool] = {}
        self._given: set[str] = set()

    def __iter__(self) -> Iterator[ObjectInfo]:
        matches = self._pattern.matches
        waiting: deque[tuple[ObjectInfo, str]] = deque()
        for info in self._source.address.candidates():
            key = info.key
            if (_LOG in key and self._is_only_log(info)) or not matches(key) or info.is_placeholder or is_state(key):
                continue
            if not (waiting or key.endswith(".parquet")):
                yield info
                continue
            # Names come in order, so a file waits until the listing has passed the place of its table's log.
            waiting.append((info, max(f"{root}{_LOG}~" for root in _possible_roots(key))))
            while waiting and waiting[0][1] < key:
                yield from self._judged(waiting.popleft()[0])
        for info, _ in waiting:
            yield from self._judged(info)

    def _is_only_log(self, info: ObjectInfo) -> bool:
        """Notes its table. The log's own files count only if they are asked for by name."""
        root, found, name = f"/{info.key}".rpartition(f"/{_LOG}")
        if found and (name[:20].isdecimal() or name == "_last_checkpoint"):
            self._is_table[f"{root}/"[1:]] = True
        return bool(found) and not self._source.selects(self._source.location(info))

    def _judged(self, info: ObjectInfo) -> Iterator[ObjectInfo]:
        root = _table_of_data(self._source, info.key, self._has_log)
        if root is None or not self._source.selects(self._source.location(info)):
            yield info
        elif root not in self._given:
            self._given.add(root)
            yield from self._live_files(root)

    def _has_log(self, root: str) -> bool:
        is_listed = (root + _LOG).startswith(self._pattern.prefix) and not self._pattern.is_shallow
        # The source's own folder is asked about, since a table that was converted may have any subfolders.
        if root not in self._is_table and (root == self._source.folder or not is_listed):
            self._is_table[root] = has_log(self._source.store, root)
        return self._is_table.get(root, False)

    def _live_files(self, root: str) -> Iterator[ObjectInfo]:
        rows = _implied_rows(table := Address(self._source.store, root, root))
        self._source.tables[root] = set(rows)
        missing = set(filter(self._pattern.matches, rows))
        # The first listing began before the log was read, so it may lack files.
        for info in objects_under(table.store, max(root, self._pattern.prefix, key=len)):
            if info.key in missing:
                missing.remove(info.key)
                yield TableFile(**asdict(info), row=rows[info.key])
        if missing:
            raise StateError(f"The Delta table {table.url} has lost its data file {min(missing)}. Restore it.")


def has_log(store: Store, root: str) -> bool:
    with suppress(PermissionDenied):  # An identity may be confined to the source's own names.
        return any(store.list(root + _LOG, delimiter="/"))
    return False


def commit_to(source: Source, key: str) -> str | None:
    """The table that this key is a commit to, if the source may hold files of it."""
    if not (commit := _COMMIT.search(key)):
        return None
    root = key[: commit.start()]
    is_within = root.startswith(source.folder) and source.may_hold_files(root)
    return root if is_within or source.folder.startswith(root) else None


def table_of(source: Source, key: str, is_table: Callable[[str], bool]) -> str | None:
    """The table that a commit or a data file belongs to, unless the source asks for that commit as a file."""
    return _table_of_data(source, key, is_table) if source.selects(source.store.url(key)) else commit_to(source, key)


def has_changed(source: Source, root: str) -> bool:
    """Whether a listing would give other files of this table than the last one did."""
    changed = _implied_rows(Address(source.store, root, root)).keys() ^ source.tables.get(root, set())
    return any(source.selects(source.store.url(key)) for key in changed)


def _table_of_data(source: Source, key: str, is_table: Callable[[str], bool]) -> str | None:
    roots = [source.folder, *_possible_roots(key)] if key.endswith(".parquet") else []
    return next(filter(is_table, roots), None)


def _possible_roots(key: str) -> list[str]:
    """A data file lies in its table's folder, in its partition, or in a folder with a short random name."""
    folder = key[: key.rfind("/") + 1]
    return [root := _PARTITIONS.sub("", folder), _RANDOM_FOLDER.sub("", root)]


def _implied_rows(table: Address) -> dict[str, Any]:
    """By the key of each live file: a row of the table's columns, whose marked ones hold the file's partition."""
    import pyarrow as pa

    from bucketline.delta.features import require_readable
    from bucketline.delta.log import TableLog
    from bucketline.delta.schema import TableSchema
    from bucketline.delta.snapshot import key_of, live_files

    if not (head := (table_log := TableLog(table)).head()):
        log.warning(
            "No file of %s is read, since its %s has no entry: the table is new, or has lost it.", table.url, _LOG
        )
        return {}
    require_readable(table.url, head)
    columns, files = TableSchema.of(head), live_files(table_log, head)
    schema = pa.schema(
        each.with_metadata({"partition": ""}) if each.name in columns.partitions else each for each in columns.stored
    )
    partitions = {tuple(file.partition.items()) for file in files}
    rows = {each: pa.Table.from_pylist([dict(each)], schema) for each in partitions}
    return {str(key_of(table, file.path)): rows[tuple(file.partition.items())] for file in files}
