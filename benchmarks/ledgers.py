"""Jobs with many files: opening a ledger of a million, and loading 200,000."""

import base64
import json
import random
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import msgspec

from benchmarks import checks
from benchmarks.bench import US, Bench, Contender
from benchmarks.targets import SMALL_MEMORY, Contest, Target, cpu_within
from bucketline.destinations.sql.table_log import TableLog
from bucketline.destinations.sql.url import DatabaseUrl
from bucketline.emulator import Emulator
from bucketline.ledger import checkpoints
from bucketline.ledger.entries import FORMAT_VERSION, Claim, Commit, Entry, Feed, LoadedFile
from bucketline.ledger.ledger import Log
from bucketline.ledger.state import State
from bucketline.ledger.store_log import StoreLog
from bucketline.storage.locations import local_address

SOURCE = "gs://drop/in/"
DEST = f"gs://lake/{checks.OUTPUT}"
LOAD = 5000
START = datetime(2026, 1, 1, tzinfo=UTC)


def made_up(number: int, chance: random.Random) -> LoadedFile:
    """A location of 70 characters. The partners take turns, so files do not arrive in the order of their names."""
    written = START + timedelta(milliseconds=number * 860 + chance.randrange(860))
    folder = f"partner-{number % 100:03}/{written.date().isoformat()}"
    location = f"{SOURCE}{folder}/orders-eu-{chance.getrandbits(68):017x}.csv.gz"
    generation = int(written.timestamp() * 1e6) + chance.getrandbits(9)
    checksum = base64.b64encode(chance.randbytes(4)).decode()
    return LoadedFile(location, generation, chance.getrandbits(21), checksum, written, 1 + chance.getrandbits(14))


def loads(files: int) -> Iterator[Claim | Commit]:
    chance, feed = random.Random(0), Feed(SOURCE, "all_unprocess", "last_modified", "")
    for first in range(0, files, LOAD):
        some = [made_up(number, chance) for number in range(first, min(first + LOAD, files))]
        yield Claim(f"{first:032}", START, feed, some, [], {})
        yield Commit(f"{first:032}")


@cache
def _history(files: int) -> tuple[list[msgspec.Raw], State]:
    """The events as JSON, and their sum."""
    events, state = [], State(FORMAT_VERSION, "")
    for event in loads(files):
        events.append(msgspec.Raw(msgspec.json.encode(event)))
        state.apply(event)
    return events, state


def _write_entries(log: Log, destination: str, files: int) -> None:
    for number, event in enumerate(_history(files)[0], 1):
        log.write(number, msgspec.json.encode(Entry(FORMAT_VERSION, destination, "earlier", START, event)))  # type: ignore[arg-type]


def _write_checkpoint(log: Log, destination: str, files: int) -> None:
    state = msgspec.structs.replace(_history(files)[1], destination=destination)
    log.write_checkpoint(state.last, checkpoints.lines_of(state))


def _contest(words: list[str], files: int, restore: Callable[[bool], None], check_row: Callable[[], None]) -> Contest:
    """The loaded files have been moved away, and one new file waits. `restore` is told if a checkpoint is wanted."""

    def check_status(folder: Path) -> None:
        status = json.loads((folder / "stdout").read_bytes())["result"]
        checks.require_equal("numbers of files", (status["loaded"], status["pending"]), (files, 1))

    commands = {
        "ingest": (["ingest", SOURCE, *words], lambda _: check_row()),
        "status": (["status", *words, "--json"], check_status),
    }

    def contender(name: str, command: str, has_checkpoint: bool) -> Contender:
        sources = {"new.csv": b"id\n1\n"}
        return Contender(
            name, "bucketline", *commands[command], sources, slow=True, prepare=lambda: restore(has_checkpoint)
        )

    contenders = [
        contender(US, "ingest", True),
        contender("status", "status", True),
        contender("ingest, from entries alone", "ingest", False),  # It also writes a checkpoint.
    ]
    peak = Target(
        "highest peak memory", lambda costs: max(each.memory for each in costs.values()) / 1e6, 150, False, " MB"
    )
    return Contest(contenders, [peak])


def _upload(gcs: Emulator, folder: Path, parts: list[str]) -> None:
    for path in (path for part in parts for path in (folder / part).iterdir()):
        gcs.put("lake", f"{checks.OUTPUT}_bucketline/{path.relative_to(folder)}", path.read_bytes())


def in_bucket(bench: Bench, folder: Path) -> Contest:
    files, log = bench.scaled(1_000_000), StoreLog(local_address(f"{folder}/"))
    _write_entries(log, DEST, files)
    _write_checkpoint(log, DEST, files)

    def restore(has_checkpoint: bool) -> None:
        bench.server.call(_upload, folder, ["log", "checkpoints"] if has_checkpoint else ["log"])

    return _contest([DEST], files, restore, lambda: bench.server.call(checks.record_count, 1))


def in_table(bench: Bench, folder: Path) -> Contest:
    files, path = bench.scaled(1_000_000), folder / "shop.db"
    url = f"sqlite:///{path}"
    log = TableLog(DatabaseUrl.parse(url), "orders")
    name = log.ledger().state.destination
    _write_entries(log, name, files)
    with closing(sqlite3.connect(path)) as database:  # Without it, ingest would ask about a dropped table.
        database.execute("CREATE TABLE orders (id TEXT)")
    shutil.copy(path, folder / "entries")
    _write_checkpoint(log, name, files)
    shutil.copy(path, folder / "checkpoint")

    def restore(has_checkpoint: bool) -> None:
        shutil.copy(folder / ("checkpoint" if has_checkpoint else "entries"), path)

    def check_row() -> None:
        with closing(sqlite3.connect(path)) as database:
            checks.require_equal("rows", database.execute("SELECT id FROM orders").fetchall(), [("1",)])

    return _contest([url, "--table", "orders"], files, restore, check_row)


def tiny_files(bench: Bench, folder: Path) -> Contest:
    count = bench.scaled(200_000)
    for number in range(count):
        path = folder / f"{number % 10}/orders-{number:09}.csv"
        if number < 10:
            path.parent.mkdir()
        path.write_bytes(b"id,quantity\n%d,1\n" % number)

    def contender(name: str, source: Path, records: int) -> Contender:
        def check(_folder: Path) -> None:
            bench.server.call(checks.record_count, records)

        return Contender(name, "bucketline", ["ingest", f"{source}/", DEST], check, sources={}, slow=True)

    tenth = contender("a tenth of the files", folder / "0", len(range(0, count, 10)))
    return Contest([contender(US, folder, count), tenth], [cpu_within(tenth.name, 12), SMALL_MEMORY])
