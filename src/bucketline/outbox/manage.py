"""Listing, delivering, discarding and printing what is in an outbox."""

import io
import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
from pydantic import PrivateAttr

from bucketline.core.errors import (
    AuthenticationFailed,
    BucketlineError,
    DeadlineExceeded,
    NotFound,
    Undelivered,
    UsageError,
)
from bucketline.core.operation import operation
from bucketline.core.results import Result, Timestamp
from bucketline.outbox.database import AMONG, Database, listed
from bucketline.outbox.options import OutboxOptions
from bucketline.outbox.outbox import Outbox
from bucketline.outbox.refusals import NAME_IS_TAKEN, OVERTAKEN, retry_refused
from bucketline.outbox.schema import REJECTED_FOLDER, database_path, outbox_folder
from bucketline.outbox.stats import outbox_command
from bucketline.storage.reference import StoreRef
from bucketline.storage.registry import reopen

log = logging.getLogger(__name__)

_TOTALS = "total(state NOT IN ('refused', 'open')), total(state = 'refused')"


class OutboxEntry(Result):
    id: int
    state: Literal["open", "waiting", "refused", "overtaken"]
    location: str
    endpoint: str | None = None
    credentials: str | None = None
    records: int
    size: int
    created: Timestamp
    attempts: int
    problem: str | None = None


class OutboxResult(Result):
    """The outbox as the action left it."""

    outbox: str
    waiting: int = 0
    refused: int = 0
    size: int = 0
    entries: list[OutboxEntry] = []  # noqa: RUF012
    bad_line_files: list[str] = []  # noqa: RUF012
    delivered: int | None = None
    dropped: int | None = None
    data: bytes | None = None
    """The content of the entries, if Python asked to show them."""
    _failure: BucketlineError | None = PrivateAttr(default=None)

    def failure(self) -> BucketlineError | None:
        return self._failure


@operation(OutboxOptions)
def manage(options: OutboxOptions) -> OutboxResult:
    folder = outbox_folder(options.outbox)
    result = OutboxResult(outbox=str(folder), bad_line_files=sorted(map(str, (folder / REJECTED_FOLDER).glob("*"))))
    if not database_path(folder).exists():
        _require(options.ids, found=[], folder=folder)
        if options.outbox is not None:
            log.warning("There is no outbox at %s. Check --outbox, if writes should be waiting.", folder)
        return result
    with closing(Database(folder)) as database:
        database.release_the_dead()
        if options.action == "drop":
            result.dropped = _drop(database, options)
        elif options.action == "flush":
            _flush(database, options, result)
        _describe(database, options, result)
    return result


@operation(OutboxOptions)
def manage_outbox(options: OutboxOptions) -> OutboxResult:
    """List, deliver, discard or show the writes that wait in an outbox. A failed delivery is in the result."""
    if options.action != "show":
        return manage.run(options)
    result = print_contents(options, content := io.BytesIO())
    result.data = content.getvalue()
    return result


def print_contents(options: OutboxOptions, output: BinaryIO) -> OutboxResult:
    result = manage.run(options)
    with closing(Database(outbox_folder(options.outbox))) as database:
        for entry in options.ids:
            with database.transaction():
                writes = database.writes([entry])
            _require([entry], found=list(writes), folder=database.outbox)
            with writes[entry].open() as content:
                shutil.copyfileobj(content, output)
    return result


def _require(ids: list[int], found: list[int], folder: Path) -> None:
    if missing := sorted(set(ids) - set(found)):
        raise NotFound(f"The outbox {folder} has no entry {missing[0]}. {outbox_command(folder)} lists its entries.")


def _store_refs(database: Database, numbers: str) -> dict[int, StoreRef]:
    rows = database.run(f"SELECT id, description FROM routes WHERE id {AMONG}", numbers)
    return {number: msgspec.json.decode(description, type=StoreRef) for number, description in rows}


def _describe(database: Database, options: OutboxOptions, result: OutboxResult) -> None:
    [totals] = database.run(f"SELECT {_TOTALS}, total(size) FROM entries")
    rows = database.run(
        f"SELECT id, iif(state NOT IN ('refused', 'open'), 'waiting', iif({OVERTAKEN}, 'overtaken', state)), route, "
        f"key, records, size, millis, attempts, problem FROM entries WHERE ? OR id {AMONG} ORDER BY id LIMIT ?",
        *(options.action != "show", listed(options.ids), options.limit),
    )
    refs = _store_refs(database, listed({row[2] for row in rows}))
    result.waiting, result.refused, result.size = map(int, totals)
    result.entries = [
        OutboxEntry(
            id=number,
            state=state,
            location=refs[ref_id].url(key),
            endpoint=refs[ref_id].endpoint,
            credentials=refs[ref_id].identity(),
            records=records,
            size=size,
            created=datetime.fromtimestamp(millis / 1000, UTC),
            attempts=attempts,
            problem=problem,
        )
        for number, state, ref_id, key, records, size, millis, attempts, problem in rows
    ]


def _drop(database: Database, options: OutboxOptions) -> int:
    is_free, ended = f"(holder IS NULL OR holder {AMONG})", listed(database.ended)
    rows = database.run(
        f"SELECT id, {is_free} FROM entries WHERE ? OR (? AND state = 'refused') OR id {AMONG} ORDER BY id",
        *(ended, options.all, options.refused, listed(options.ids)),
    )
    _require(options.ids, found=(ids := [number for number, _ in rows]), folder=database.outbox)
    if held := [number for number, free in rows if not free]:
        raise BucketlineError(f"A running process is delivering entry {held[0]}. Stop it first; nothing was dropped.")
    dropped = 0
    for step in database.in_steps(ids):
        with database.transaction():
            files = database.run(f"DELETE FROM entries WHERE id {AMONG} AND {is_free} RETURNING file", step, ended)
        for file in filter(None, (file for (file,) in files)):
            (database.folder / file).unlink(missing_ok=True)
        dropped += len(files)
    database.shrink()
    return dropped


def _flush(database: Database, options: OutboxOptions, result: OutboxResult) -> None:
    """Every store is served at once, each with its own credentials, so that one that is down holds up no other."""
    in_use = _store_refs(database, listed(number for (number,) in database.run("SELECT DISTINCT route FROM entries")))
    refs = {number: ref for number, ref in in_use.items() if options.bucket in (None, ref.bucket)}
    failures: list[BucketlineError | None] = []
    with ExitStack() as running:
        outboxes = [running.enter_context(closing(each)) for each in _outboxes(database, refs, options, failures)]
        start = time.monotonic()
        with suppress(DeadlineExceeded):
            for outbox in outboxes:
                outbox.drain(options.drain_timeout, since=start)
    result.delivered = sum(outbox.stats.earlier for outbox in outboxes)
    failures += [outbox.stats.failure() for outbox in outboxes]
    [(waiting, refused)] = database.run(f"SELECT {_TOTALS} FROM entries WHERE route {AMONG}", listed(refs))
    if refused:
        failures.append(
            BucketlineError(f"Refused entries remain: {refused:,.0f}. {outbox_command(options.outbox)} says why.")
        )
    if waiting:
        failures.append(Undelivered(f"Entries that a running process has yet to deliver: {waiting:,.0f}."))
    result._failure = min(filter(None, failures), key=lambda failure: failure.exit_code, default=None)


def _outboxes(
    database: Database, refs: dict[int, StoreRef], options: OutboxOptions, failures: list[BucketlineError | None]
) -> Iterator[Outbox]:
    if options.credentials and len({ref.namespace for ref in refs.values() if ref.bucket}) > 1:
        raise UsageError("These entries go to several buckets or endpoints. Name the one for --credentials: --bucket.")
    stores = {}
    for number, ref in refs.items():
        try:
            stores[number] = reopen(ref, options.credentials)
        except (UsageError, AuthenticationFailed) as unusable:
            kept = f"The entries for {ref.url('')} are kept. {unusable}"
            failures.append(AuthenticationFailed(kept, brief="Entries without usable credentials were not delivered."))
            log.warning("%s", failures[-1])
    if options.if_exists:
        _change_rule(database, list(stores), options)
    retry_refused(database, list(stores), None, taken_names=not options.ids)
    for number, store in stores.items():
        yield Outbox(options.outbox, refs[number], store, concurrency=options.concurrency)


def _change_rule(database: Database, ref_ids: list[int], options: OutboxOptions) -> None:
    found = database.run(f"SELECT id FROM entries WHERE id {AMONG}", listed(options.ids))
    _require(options.ids, found=[number for (number,) in found], folder=database.outbox)
    is_taken = f"state = 'refused' AND {NAME_IS_TAKEN}"
    rows = database.run(
        f"SELECT id FROM entries WHERE {is_taken} AND route {AMONG} AND (? OR id {AMONG})",
        *(listed(ref_ids), not options.ids, listed(options.ids)),
    )
    for step in database.in_steps([number for (number,) in rows]):
        with database.transaction():
            # A later write to the name is in the way only of one that would replace it.
            database.run(
                "UPDATE entries SET rule = ?, overtaken = overtaken AND ?, as_of = ?, name_taken = 0 "
                f"WHERE {is_taken} AND id {AMONG}",
                *(options.if_exists, options.if_exists == "overwrite", time.time_ns() // 1_000_000, step),
            )
