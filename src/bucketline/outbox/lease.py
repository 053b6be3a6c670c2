"""What one running writer does to its entries: storing, taking and settling them."""

import secrets
import time
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import msgspec

from bucketline.core import disk
from bucketline.outbox import space
from bucketline.outbox.database import AMONG, WRITE_COLUMNS, Database, for_destination, listed
from bucketline.outbox.forks import hold_lock
from bucketline.outbox.pending import Draft, Entry, PendingWrite, Piece, created_millis
from bucketline.outbox.schema import ENTRY_OVERHEAD, explained, private_opener
from bucketline.storage.if_exists import Written
from bucketline.storage.reference import StoreRef

INLINE_BYTES = 64 << 10
"""Content up to this size is kept in the database, where it costs no sync of its own."""

_ROWS_A_STATEMENT = 500


class Standing(NamedTuple):
    oldest_held: int | None
    newest: int
    size: int


class Lease:
    """One writer's share of the outbox: what it added, and what ended writers left for the same store.

    The lock on its file, which the system lifts however the process ends, tells the others that it is alive.
    """

    def __init__(self, outbox: Path, ref: StoreRef, destination: str | None) -> None:
        self.destination = destination
        self.database = database = Database(outbox)
        self.namespace = ref.namespace
        description = msgspec.json.encode(ref, order="sorted")
        # If the commit fails, the next writer gets this number, and must not find its file locked.
        with ExitStack() as opened:
            opened.callback(database.close)
            with database.transaction():
                database.run("INSERT OR IGNORE INTO routes (description) VALUES (?)", description)
                [(self.ref_id,)] = database.run("SELECT id FROM routes WHERE description = ?", description)
                [(self._writer,)] = database.run("INSERT INTO writers DEFAULT VALUES RETURNING id")
                opened.enter_context(hold_lock(database.lock_path(self._writer)))
            database.release_the_dead()
            self._opened = opened.pop_all()

    def close(self) -> None:
        with self._opened:
            self.database.release({self._writer})
            self.database.shrink()

    def spool(self, pieces: Iterable[bytes]) -> Path:
        """A durable file for a write's content. Safe from any thread."""
        path = self.database.folder / f"content-{self._writer}-{secrets.token_hex(8)}"
        try:
            with explained(self.database.outbox), open(path, "xb", opener=private_opener) as file:
                for piece in pieces:
                    file.write(piece)
                disk.sync_file(file)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        return path

    def prepare(self, writes: Sequence[PendingWrite | Piece]) -> Sequence[PendingWrite | Piece]:
        """The first writes, as many as the disk has room for.

        Large content is put in files now, outside any transaction, so that other writers need not wait for it.
        """
        with explained(self.database.outbox):
            needs = [0, *accumulate(map(_room_for, writes))]
            if space.free(self.database.folder) - needs[-1] < space.TIGHT_BYTES:
                self.database.shrink()
            fitting = writes[: bisect_right(needs, space.room(self.database.folder), 1) - 1]
            large = [write for write in fitting if isinstance(write, PendingWrite) and _is_for_a_file(write)]
            for pending in large:
                if not isinstance(pending.content, Path):
                    pending.content = self.spool(pending.content)
            if large:
                disk.sync_folder(self.database.folder)
        return fitting

    def insert(self, writes: Sequence[PendingWrite], state: str = "ready") -> list[int]:
        if drafts := [pending.draft.entry for pending in writes if pending.draft]:
            self.database.run(f"DELETE FROM entries WHERE id {AMONG}", listed(drafts))
        columns = f"route, namespace, author, holder, state, destination, as_of, {WRITE_COLUMNS}"
        ids = self._insert(f"entries ({columns})", [self._row(pending, state) for pending in writes])
        contents = ((number, pending.content) for number, pending in zip(ids, writes, strict=True) if pending.size)
        self._add_content([(number, b"".join(each)) for number, each in contents if not isinstance(each, Path)])
        return ids

    def append(self, pieces: Sequence[Piece]) -> dict[Draft, int]:
        """Returns the entry of each draft, to be noted in it once the commit has succeeded."""
        drafts = dict.fromkeys(piece.draft for piece in pieces)
        entries = {draft: draft.entry for draft in drafts if draft.entry}
        new = [draft for draft in drafts if not draft.entry]
        entries.update(zip(new, self.insert([draft.heading for draft in new], "open"), strict=True))
        self._add_content([(entries[piece.draft], piece.content) for piece in pieces])
        if pieces:
            self.database.run(
                "UPDATE entries SET size = size + added.bytes, records = records + added.lines FROM ("
                "SELECT json_extract(value, '$[0]') AS entry, sum(json_extract(value, '$[1]')) AS bytes, "
                "sum(json_extract(value, '$[2]')) AS lines FROM json_each(?) GROUP BY 1) AS added WHERE id = entry",
                listed((entries[piece.draft], piece.size, piece.records) for piece in pieces),
            )
        return entries

    def release_draft(self, entry: int) -> None:
        """Let what has been saved of a batch go as a batch of its own."""
        with self.database.transaction():
            self.database.run("UPDATE entries SET state = 'ready' WHERE id = ?", entry)

    def _add_content(self, rows: Sequence[tuple[int, bytes]]) -> None:
        self._insert("pieces (entry, content)", rows)

    def _insert(self, table: str, rows: Sequence[tuple[object, ...]]) -> list[int]:
        ids: list[int] = []
        # Few statements, since each one must win the interpreter's lock back from the uploading threads.
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[start : start + _ROWS_A_STATEMENT]
            places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            self.database.run(f"INSERT INTO {table} VALUES {places}", *(value for row in some for value in row))
            [(last,)] = self.database.run("SELECT last_insert_rowid()")
            ids += range(last + 1 - len(some), last + 1)
        return ids

    def _row(self, pending: PendingWrite, state: str) -> tuple[object, ...]:
        return (
            *(self.ref_id, self.namespace, self._writer, self._writer, state),
            pending.key if self.destination is None else self.destination,
            time.time_ns() // 1_000_000,
            *(pending.key, pending.rule, pending.intent.write_id, pending.intent.millis),
            *(msgspec.json.encode(pending.attributes), pending.records, pending.size),
            pending.content.name if isinstance(pending.content, Path) else None,
            int(not pending.is_new),
        )

    def take(self, count: int) -> list[Entry]:
        """The oldest entries that may be sent. That they may have landed is on disk before any is."""
        rows = self.database.run(
            f"SELECT entries.id, author = ?4, NOT {for_destination('?5')}, ifnull(as_of, millis) "
            "FROM json_each(?1) AS writer CROSS JOIN entries WHERE entries.id IN ("
            "SELECT id FROM entries WHERE holder IS writer.value AND route = ?2 AND state = 'ready' "
            "ORDER BY id LIMIT ?3) ORDER BY 1 LIMIT ?3",
            *(self._holders(), self.ref_id, count, self._writer, self.destination),
        )
        if not (ids := [number for number, *_ in rows]):
            return []
        writes = self.database.writes(ids)
        self.database.run(
            f"UPDATE entries SET state = 'sending', holder = ?, attempts = attempts + 1 WHERE id {AMONG}",
            *(self._writer, listed(ids)),
        )
        for number, is_own, _, as_of in rows:
            writes[number].as_of = None if is_own else as_of
        return [Entry(number, writes[number], bool(own), bool(elsewhere)) for number, own, elsewhere, _ in rows]

    def _holders(self) -> str:
        return listed([self._writer, None, *self.database.ended])

    def has_entry_for(self, key: str) -> bool:
        return bool(self.database.run("SELECT 1 FROM entries WHERE key = ? AND namespace = ?", key, self.namespace))

    def remove(self, delivered: Sequence[Entry]) -> None:
        ids = listed(entry.id for entry in delivered)
        self.database.run(
            "UPDATE entries SET overtaken = 1 WHERE id IN (SELECT older.id FROM entries AS newer CROSS JOIN entries AS "
            "older ON older.key = newer.key AND older.namespace = newer.namespace AND older.id < newer.id "
            f"WHERE older.state = 'refused' AND NOT older.overtaken AND newer.id {AMONG})",
            ids,
        )
        self.database.run(f"DELETE FROM entries WHERE id {AMONG}", ids)

    def pass_on_times(self, delivered: Sequence[tuple[Entry, Written]]) -> None:
        """The object of an entry is no newer than the next entry for its name, however late it was delivered."""
        objects = [
            (entry.id, written.key, created_millis(written.info))
            for entry, written in delivered
            if written.info and written.outcome != "ignored" and entry.pending.rule != "unique"
        ]
        if objects:
            later = "SELECT min(id) FROM entries WHERE key = name AND namespace = ?2 AND id > number"
            self.database.run(
                "UPDATE entries SET as_of = max(ifnull(as_of, millis), created) FROM ("
                f"SELECT created, ifnull(({later} AND state != 'refused'), "
                f"({later} AND state = 'refused' AND NOT overtaken)) AS next FROM ("
                "SELECT json_extract(value, '$[0]') AS number, json_extract(value, '$[1]') AS name, "
                "json_extract(value, '$[2]') AS created FROM json_each(?1))) WHERE id = next",
                *(listed(objects), self.namespace),
            )

    def refuse(self, entry: Entry, problem: str, *, name_taken: bool) -> None:
        self.database.run(
            "UPDATE entries SET state = 'refused', holder = NULL, problem = ?, name_taken = ? WHERE id = ?",
            *(problem, name_taken, entry.id),
        )

    def refuse_those_behind(self, entry: Entry, problem: str) -> list[int]:
        """They would be denied too, or else overtake it."""
        rows = self.database.run(
            "UPDATE entries INDEXED BY waiting_names SET state = 'refused', holder = NULL, problem = ?, name_taken = 0 "
            "WHERE key = ? AND namespace = ? AND state != 'refused' AND id > ? AND route = ? "
            f"AND (holder IS NULL OR holder {AMONG}) RETURNING id",
            *(problem, entry.pending.key, self.namespace, entry.id, self.ref_id, self._holders()),
        )
        return [number for (number,) in rows]

    def withdraw(self, entry: Entry) -> list[Path]:
        """Forget a refused write, with its earlier attempts. Returns the files to delete after the commit."""
        rows = self.database.run(
            "DELETE FROM entries WHERE id = ? OR id IN (SELECT id FROM entries WHERE state = 'refused' "
            "AND NOT overtaken AND key = ? AND namespace = ? AND write_id = ?) RETURNING file",
            *(entry.id, entry.pending.key, self.namespace, entry.pending.intent.write_id),
        )
        return [self.database.folder / file for (file,) in rows if file]

    def note(self, problem: str) -> None:
        with self.database.transaction():
            self.database.run(
                "UPDATE entries SET problem = ? WHERE holder = ? AND route = ? AND state = 'sending'",
                *(problem, self._writer, self.ref_id),
            )

    def standing(self) -> Standing:
        [row] = self.database.run(
            "SELECT (SELECT min((SELECT min(id) FROM entries "
            "WHERE holder IS writer.value AND route = ?2 AND state = waiting.value)) "
            "FROM json_each(?1) AS writer, json_each(?3) AS waiting), "
            "(SELECT ifnull(max(id), 0) FROM entries), bytes FROM usage",
            *(self._holders(), self.ref_id, listed(["ready", "sending", "behind"])),
        )
        return Standing(*row)

    def count(self) -> int:
        """The entries for its destination that wait for this writer."""
        [(count,)] = self.database.run(
            "SELECT count(*) FROM json_each(?) AS writer CROSS JOIN entries "
            f"WHERE holder IS writer.value AND route = ?2 AND state != 'refused' AND {for_destination('?3')}",
            *(self._holders(), self.ref_id, self.destination),
        )
        return int(count)

    def count_taken_over(self) -> int:
        """This writer's entries that were refused, and that another running writer is trying again."""
        [(count,)] = self.database.run(
            "SELECT count(*) FROM entries WHERE author = ? AND holder IS NOT NULL AND holder != author "
            f"AND NOT holder {AMONG}",
            *(self._writer, listed(self.database.ended)),
        )
        return int(count)

    def has_own_entries(self) -> bool:
        return bool(self.database.run("SELECT 1 FROM entries WHERE author = ? LIMIT 1", self._writer))


def _is_for_a_file(pending: PendingWrite) -> bool:
    return pending.size > INLINE_BYTES or isinstance(pending.content, Path)


def _room_for(write: PendingWrite | Piece) -> int:
    """What goes into the database goes into its log first, and neither fills its pages."""
    heading = write if isinstance(write, PendingWrite) else write.draft.heading
    row = 3 * (ENTRY_OVERHEAD + 2 * len(heading.key))
    if isinstance(write, PendingWrite) and _is_for_a_file(write):
        return row + (0 if isinstance(write.content, Path) else write.size)
    return row + 3 * write.size
