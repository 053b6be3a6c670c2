"""Moving or deleting sources after their load is committed, and only the generation that was loaded."""

import os
from functools import partial
from typing import TYPE_CHECKING

from bucketline.core.errors import BucketlineError, DiskError, NotFound, Stopped
from bucketline.core.pools import Pool
from bucketline.ingestion.locations import Places
from bucketline.ingestion.options import IngestOptions, MoveTo
from bucketline.ingestion.results import FileResult
from bucketline.ledger.entries import Claim, LoadedFile, Tidied, Tidying
from bucketline.ledger.ledger import Ledger
from bucketline.sources.listing import folder_of
from bucketline.storage.if_exists import Write, WriteIntent, Writer, Written
from bucketline.storage.local.open_files import being_written
from bucketline.storage.locations import Address
from bucketline.storage.store import ObjectInfo, Store, holds
from bucketline.storage.transfer import discard, move_object, one_identity

if TYPE_CHECKING:
    from bucketline.cluster.workers import Workers

WORKERS = 32


def tidying_of(options: IngestOptions, places: Places) -> Tidying | None:
    if options.after is None:
        return None
    source_folder = places.source.store.url(folder_of(places.source))
    if isinstance(options.after, MoveTo) and places.archive:
        return Tidying("move", source_folder, places.archive.url)
    return Tidying("delete", source_folder)


def tidy(
    ledger: Ledger, claim: Claim, places: Places, options: IngestOptions, workers: "Workers | None", *, fresh: bool
) -> list[FileResult]:
    """Gives the files that could not be dealt with. `fresh` says that no earlier run has tried."""
    assert claim.after
    source = places.lookup(claim.after.source_folder, options)
    archive = places.lookup(claim.after.archive_folder, options) if claim.after.archive_folder else None

    def attempt(archive: Address | None) -> list[FileResult]:
        work = partial(_tidy_files, claim, source, archive, fresh)
        # Between two identities the bytes pass through whoever moves them.
        return workers.run(work) if workers and archive and not one_identity(source.store, archive.store) else work()

    failures = attempt(archive)
    # A mistyped archive would fail for ever, so the corrected one of a later run on that folder takes its place.
    asked = tidying_of(options, places)
    same_job = asked and (asked.action, asked.source_folder) == (claim.after.action, claim.after.source_folder)
    if failures and same_job and asked != claim.after:
        failures = attempt(places.archive)
    if not failures:
        ledger.append(Tidied(claim.load), unless=lambda: claim.load not in ledger.state.untidied)
    return failures


def _tidy_files(claim: Claim, source: Address, archive: Address | None, fresh: bool) -> list[FileResult]:
    with Pool(WORKERS) as pool:
        outcomes = pool.as_finished(partial(_tidy_file, claim, source, archive, fresh), claim.files)
        return [failure for failure in outcomes if failure]


def _tidy_file(
    claim: Claim, folder: Address, archive: Address | None, fresh: bool, file: LoadedFile
) -> FileResult | None:
    store = folder.store
    key = file.location.removeprefix(store.url(""))
    relative = key.removeprefix(folder.key) if key.startswith(folder.key) else os.path.basename(key)
    loaded = ObjectInfo(key=key, size=file.size, generation=file.generation, created=file.written)
    try:
        if archive or folder.is_local:
            loaded = store.stat(loaded.key)
            if not _is_what_was_loaded(store, loaded, file):
                return None
        if folder.is_local and being_written([key]):
            raise DiskError(f"{key} has been opened for writing since it was loaded, so it stays for now.")
        if archive:
            intent = WriteIntent(write_id=claim.load, millis=0).part(file.location)
            if _archive(store, loaded, archive.child(relative), intent, file.crc32c, fresh).outcome == "created":
                return None
        discard(store, loaded)
    except NotFound:  # Another run has seen to it, or a version that has yet to be loaded has replaced it.
        pass
    except Stopped:
        raise
    except BucketlineError as error:
        return FileResult.failed(file.location, file.generation, error)
    return None


def _is_what_was_loaded(store: Store, current: ObjectInfo, file: LoadedFile) -> bool:
    if current.generation == file.generation:
        return True
    # A local file's generation also changes with its permissions and times.
    return store.bucket is None and holds(store, current, file.size, lambda: file.crc32c)


def _archive(
    store: Store, loaded: ObjectInfo, target: Address, intent: WriteIntent, crc32c: str, fresh: bool
) -> Written:
    def move(key: str, generation: int) -> ObjectInfo:
        return move_object(store, loaded, target.store, key, if_generation=generation, write_id=intent.write_id)

    def has_content(info: ObjectInfo) -> bool:
        return holds(target.store, info, loaded.size, lambda: crc32c)

    # A local archive keeps no write ids, so a repeat must take equal bytes for its own. A first try need not.
    return Writer(target.store, "version").write(
        target.key, Write(intent, move, has_content, fresh and target.is_local)
    )
