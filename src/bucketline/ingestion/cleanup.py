"""Moving or deleting sources after their load is committed, and only the generation that was loaded."""

import os
from functools import partial
from typing import TYPE_CHECKING

from bucketline.core.errors import BucketlineError, DiskError, NotFound, Stopped
from bucketline.core.pools import Pool
from bucketline.extract.results import FileResult, announce
from bucketline.ingestion.locations import Ends
from bucketline.ingestion.options import CleanupOptions
from bucketline.ingestion.stats import RunStats
from bucketline.ledger.entries import Claim, LoadedFile, Tidied, Tidying
from bucketline.ledger.locations import address_of
from bucketline.storage.if_exists import Write, WriteIntent, Writer, Written
from bucketline.storage.locations import Address
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import Store, holds
from bucketline.storage.transfer import discard, move_object

if TYPE_CHECKING:
    from bucketline.cluster.workers import Workers

WORKERS = 32


class Cleanup:
    def __init__(self, options: CleanupOptions, ends: Ends, stats: RunStats, workers: "Workers | None") -> None:
        source, destination, self._archive = ends
        folder = source.files_folder
        self._options = options
        self._ledger = destination.ledger
        self._stats = stats
        self._workers = workers
        self._folders = [self._archive, folder, *(each.place for each in destination.footprints())]
        self._tried: set[str] = set()
        self.task: Tidying | None = None
        """What this run's claims ask for."""
        if options.after and folder:
            self.task = (
                Tidying("move", folder.url, self._archive.url) if self._archive else Tidying("delete", folder.url)
            )

    def remove_sources(self, fresh: str | None = None) -> None:
        """Do what the committed claims ask for, each once in a run. No earlier run has tried the load `fresh`."""
        for load, claim in list(self._ledger.state.untidied.items()):
            if load in self._tried:
                continue
            self._tried.add(load)
            failures = self._carry_out(claim, load == fresh)
            for file in failures:
                announce(file)
            self._stats.untidied += failures
            if not failures:
                self._ledger.append(Tidied(load), unless=partial(self._is_done, load))

    def _is_done(self, load: str) -> bool:
        return load not in self._ledger.state.untidied

    def _carry_out(self, claim: Claim, fresh: bool) -> list[FileResult]:
        """Gives the files that could not be dealt with."""
        asked = claim.after
        assert asked
        source = address_of(asked.source_folder, self._folders, self._options)

        def attempt(archive: Address | None) -> list[FileResult]:
            work = partial(_remove_files, claim, source, archive, fresh)
            # Between two identities the bytes pass through whoever moves them.
            is_direct = not archive or source.store.shares_identity(archive.store)
            return self._workers.run(work) if self._workers and not is_direct else work()

        failures = attempt(
            address_of(asked.archive_folder, self._folders, self._options) if asked.archive_folder else None
        )
        # A mistyped archive would fail for ever, so the corrected one of a later run on that folder takes its place.
        own = self.task
        if failures and own and own != asked and (own.action, own.source_folder) == (asked.action, asked.source_folder):
            return attempt(self._archive)
        return failures


def _remove_files(claim: Claim, source: Address, archive: Address | None, fresh: bool) -> list[FileResult]:
    with Pool(WORKERS) as pool:
        outcomes = pool.as_finished(partial(_remove_file, claim, source, archive, fresh), claim.files)
        return [failure for failure in outcomes if failure]


def _remove_file(
    claim: Claim, folder: Address, archive: Address | None, fresh: bool, file: LoadedFile
) -> FileResult | None:
    store = folder.store
    key = file.location.removeprefix(store.url(""))
    relative = relative_name(key, folder.key)
    loaded = ObjectInfo(key=key, size=file.size, generation=file.generation, created=file.written)
    try:
        if archive or store.changes_in_place:
            loaded = store.stat(loaded.key)
            if not _is_what_was_loaded(store, loaded, file):
                return None
        if store.being_written([key]):
            raise DiskError(f"{key} has been opened for writing since it was loaded, so it stays for now.")
        if archive:
            # A local folder may be moved between two tries.
            intent = WriteIntent(write_id=claim.load, millis=0).part(relative if folder.is_local else file.location)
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


def relative_name(file: str, folder: str) -> str:
    """The name that a file of this source folder has within an archive."""
    return file.removeprefix(folder) if file.startswith(folder) else os.path.basename(file)


def _is_what_was_loaded(store: Store, current: ObjectInfo, file: LoadedFile) -> bool:
    if current.generation == file.generation:
        return True
    # A local file's generation also changes with its permissions and times.
    return store.changes_in_place and holds(store, current, file.size, lambda: file.crc32c)


def _archive(
    store: Store, loaded: ObjectInfo, target: Address, intent: WriteIntent, crc32c: str, fresh: bool
) -> Written:
    def move(key: str, generation: int) -> ObjectInfo:
        return move_object(store, loaded, target.store, key, if_generation=generation, write_id=intent.write_id)

    def has_content(info: ObjectInfo) -> bool:
        return holds(target.store, info, loaded.size, lambda: crc32c)

    moved = loaded if store.keeps_attributes and store.namespace == target.store.namespace else None
    # A local archive keeps no write ids, so a repeat must take equal bytes for its own. A first try need not.
    return Writer(target.store, "version").write(
        target.key, Write(intent, move, has_content, fresh and not target.store.keeps_attributes, moved=moved)
    )
