"""The outbox's folder and its SQLite database, whose commits make many writes durable with one sync."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from platformdirs import user_state_path

from bucketline.core import deadline, disk
from bucketline.core.errors import DiskError, StateError, disk_error
from bucketline.outbox import space

T = TypeVar("T")

FORMAT = 2

LOCK_WAIT = 60.0

REJECTED_FOLDER = "rejected"

ENTRY_OVERHEAD = 512
"""What an entry counts toward the size limit beyond its content."""

# Of the entries for one name that are not refused, the oldest is `ready` or `sending` and the rest are `behind`.
# The triggers keep that true whichever process adds, delivers or drops one.
_PROMOTE = """
    UPDATE entries SET state = 'ready' WHERE state = 'behind' AND id = (
        SELECT min(id) FROM entries WHERE key = old.key AND namespace = old.namespace AND state != 'refused');
"""
_TO_FORMAT_1 = f"""
CREATE TABLE routes (id INTEGER PRIMARY KEY, description BLOB NOT NULL UNIQUE);
CREATE TABLE writers (id INTEGER PRIMARY KEY AUTOINCREMENT);
CREATE TABLE usage (bytes INTEGER NOT NULL);
INSERT INTO usage VALUES (0);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    route INTEGER NOT NULL,
    namespace TEXT NOT NULL,
    key TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'ready',
    author INTEGER NOT NULL,
    holder INTEGER,
    attempts INTEGER NOT NULL DEFAULT 0,
    overtaken INTEGER NOT NULL DEFAULT 0,
    problem TEXT,
    rule TEXT NOT NULL,
    write_id TEXT NOT NULL,
    millis INTEGER NOT NULL,
    attributes BLOB NOT NULL,
    records INTEGER NOT NULL,
    size INTEGER NOT NULL,
    file TEXT,
    content BLOB
);
CREATE INDEX by_holder ON entries (holder, route, state, id);
CREATE INDEX waiting_names ON entries (key, namespace, id) WHERE state != 'refused';
CREATE INDEX refused_names ON entries (key, namespace, id) WHERE state = 'refused' AND NOT overtaken;
CREATE TRIGGER added AFTER INSERT ON entries BEGIN
    UPDATE usage SET bytes = bytes + new.size + {ENTRY_OVERHEAD};
    UPDATE entries SET state = 'behind' WHERE id = new.id AND EXISTS (
        SELECT 1 FROM entries WHERE key = new.key AND namespace = new.namespace AND state != 'refused' AND id < new.id);
END;
CREATE TRIGGER removed AFTER DELETE ON entries BEGIN
    UPDATE usage SET bytes = bytes - old.size - {ENTRY_OVERHEAD};
    {_PROMOTE}
END;
CREATE TRIGGER refused AFTER UPDATE OF state ON entries WHEN new.state = 'refused' BEGIN {_PROMOTE} END;
"""
# Content is kept apart from its entry, because SQLite writes a whole row again to change one field of it.
# An `open` entry is a batch that is still growing, piece by piece. Its name is its own, so nothing is behind it.
# `destination` is the folder that the entry's sink was given, or else the entry's own key.
# `as_of` is the time in milliseconds after which an object under the entry's name is newer than the entry.
# `name_taken` marks a refusal that only a flush tries again. Format 1 did not note why it refused.
_TO_FORMAT_2 = """
CREATE TABLE pieces (id INTEGER PRIMARY KEY, entry INTEGER NOT NULL, content BLOB NOT NULL);
CREATE INDEX by_entry ON pieces (entry, id);
CREATE TRIGGER grown AFTER UPDATE OF size ON entries BEGIN UPDATE usage SET bytes = bytes + new.size - old.size; END;
CREATE TRIGGER emptied AFTER DELETE ON entries BEGIN DELETE FROM pieces WHERE entry = old.id; END;
ALTER TABLE entries ADD COLUMN destination TEXT;
ALTER TABLE entries ADD COLUMN as_of INTEGER;
ALTER TABLE entries ADD COLUMN name_taken INTEGER;
"""
_MIGRATIONS = (_TO_FORMAT_1, _TO_FORMAT_2)

# A short log, and deletes that neither move nor wipe pages, are what lets a full disk drain.
_SETTINGS = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;
PRAGMA wal_autocheckpoint = 64; PRAGMA journal_size_limit = 4194304;
"""


def outbox_folder(chosen: Path | None) -> Path:
    return chosen or user_state_path("bucketline") / "outbox"


def database_path(outbox: Path) -> Path:
    return outbox / "queue" / "entries.db"


def private_folder(outbox: Path, name: str) -> Path:
    """A folder in the outbox that only this user can enter, however open the outbox's own folder is."""
    disk.make_folder(outbox, 0o700)
    disk.make_folder(folder := outbox / name, 0o700)
    status = folder.stat()
    # An entry says where to send a token, so one that another user could have written is never acted on.
    if status.st_uid != os.geteuid():
        raise StateError(f"{folder} belongs to another user. Run as that user, or choose another --outbox.")
    if status.st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def private_opener(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)


def connect(outbox: Path) -> sqlite3.Connection:
    folder, path = private_folder(outbox, "queue"), database_path(outbox)
    with open(folder / "opening", "ab", opener=private_opener) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # SQLite does not wait its turn to change the journal mode.
        space.adjust_reserve(folder)
        if not path.exists():  # Closing any descriptor of the file would drop this process's locks on it.
            path.touch(0o600)
            disk.sync_folder(folder)
        database = sqlite3.connect(path, timeout=0.2, isolation_level=None, check_same_thread=False)
        try:
            _prepare(database, outbox)
        except BaseException:
            database.close()
            raise
    return database


def _prepare(database: sqlite3.Connection, outbox: Path) -> None:
    (found,) = database.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise StateError(
            f"The outbox {outbox} has format {found}, and this version reads {FORMAT}. Upgrade bucketline."
        )
    if found < FORMAT:
        steps = "".join(_MIGRATIONS[found:])
        database.executescript(
            f"PRAGMA auto_vacuum = INCREMENTAL; BEGIN IMMEDIATE; {steps} PRAGMA user_version = {FORMAT}; COMMIT"
        )
    database.executescript(_SETTINGS)


def when_unlocked(attempt: Callable[[], T]) -> T:
    """Waits for another process's lock here and not inside SQLite, which sees neither deadline nor signal."""
    give_up_at = time.monotonic() + LOCK_WAIT
    while True:
        try:
            return attempt()
        except (BlockingIOError, sqlite3.OperationalError) as error:
            if isinstance(error, sqlite3.OperationalError) and not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
            if time.monotonic() > give_up_at:
                raise sqlite3.OperationalError("another process keeps it locked") from error
        deadline.sleep(0.01)


@contextmanager
def explained(outbox: Path) -> Iterator[None]:
    """DiskError may pass, as a full disk does. StateError does not."""
    try:
        yield
    except OSError as error:
        raise disk_error(error) from error
    except sqlite3.OperationalError as error:
        raise DiskError(
            f"Cannot use the outbox {outbox}: {error}. Check its permissions and the free space."
        ) from error
    except sqlite3.DatabaseError as error:
        raise StateError(f"The outbox {outbox} is damaged: {error}. Keep it, and choose another --outbox.") from error
