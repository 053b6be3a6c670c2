"""Staging loads on a cluster's workers, and handing them over in order."""

import logging
import math
import os
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from bucketline.cluster.batches import in_batches
from bucketline.cluster.workers import Task, Workers
from bucketline.core import deadline, progress
from bucketline.core.errors import BucketlineError, UsageError
from bucketline.destinations.files.load import StagedObjects, stage
from bucketline.destinations.files.staging_area import CLEAN_UP_SECONDS, remove_staging, staging_folder
from bucketline.extract.reader import Reader
from bucketline.formats.compression.pgp import read_key, read_passphrase
from bucketline.formats.options import ARMOUR
from bucketline.formats.registry import writer_named
from bucketline.ingestion.locations import Places
from bucketline.ingestion.options import IngestOptions
from bucketline.ledger.ledger import Ledger
from bucketline.storage.store import ObjectInfo

LONGEST_KEY_PATH = 255
"""Anything longer is more likely a key that has lost its first line."""

log = logging.getLogger(__name__)

_Load = tuple[list[ObjectInfo], Task[StagedObjects]]


class Spreader:
    def __init__(
        self, workers: Workers, options: IngestOptions, places: Places, ledger: Ledger, refused_folders: dict[str, str]
    ) -> None:
        self._workers = workers
        self._options = _with_secrets(options) if options.send_credentials else _without_secrets(options)
        self._places = places
        self._ledger = ledger
        self._refused_folders = refused_folders

    def stage(self, files: list[ObjectInfo], advance: progress.Advance) -> Generator[StagedObjects, None, None]:
        """No load is started just before one is handed over, which leaves a thread free for publishing it."""
        unstarted = deque(self._loads(files))
        started: deque[_Load] = deque()
        try:
            while unstarted or started:
                self._restage_stale(started)
                running = [task for _, task in started if not task.future.done()]
                if started and started[0][1] not in running and not self._is_stale(started[0][1].result()):
                    yield started.popleft()[1].result()
                elif unstarted and len(running) < self._workers.slots and len(started) < 2 * self._workers.slots:
                    load = unstarted.popleft()
                    started.append((load, self._workers.start(self._staging(load), advance)))
                else:
                    self._workers.wait(running)
        finally:
            self._abandon(started)

    def _loads(self, files: list[ObjectInfo]) -> list[list[ObjectInfo]]:
        """Smaller than the options allow, if that is what it takes to give every thread one."""
        slots, size = self._workers.slots, sum(info.size for info in files)
        most_files = min(self._options.load_files, math.ceil(len(files) / slots))
        most_bytes = min(self._options.load_size, math.ceil(size / slots))
        return list(in_batches(files, most_files, most_bytes))

    def _staging(self, files: list[ObjectInfo]) -> Callable[[], StagedObjects]:
        types, refused = dict(self._ledger.state.types), dict(self._refused_folders)
        return partial(_stage_here, self._options, self._places, types, refused, files)

    def _restage_stale(self, started: deque[_Load]) -> None:
        """Nothing lands while the first in line is read again, so its result holds. Others get one early try."""
        for place, (files, task) in enumerate(started):
            if task.future.done() and (place == 0 or task.starts == 1) and self._is_stale(staged := task.result()):
                log.debug("An earlier load chose other column types, so load %s is read again.", staged.load)
                self._remove(staged)
                task.start(self._staging(files))

    def _is_stale(self, staged: StagedObjects) -> bool:
        # Parquet gives even a column of nulls a type, though it records no choice for it.
        return staged.contradicts(
            self._ledger.state.types, every_column=writer_named(self._options.output_format).needs_schema
        )

    def _abandon(self, started: deque[_Load]) -> None:
        """A task that is stopped removes its own staging. Whatever stays is swept a day later."""
        finished = [task for _, task in started if not task.future.cancel()]
        with deadline.within(CLEAN_UP_SECONDS, detached=True):
            for task in finished:
                with suppress(BucketlineError):
                    self._remove(task.result())

    def _remove(self, staged: StagedObjects) -> None:
        assert self._places.state
        remove_staging(staging_folder(self._places.state, staged.load))


def _stage_here(
    options: IngestOptions,
    places: Places,
    kept_types: dict[str, str],
    refused_folders: dict[str, str],
    files: list[ObjectInfo],
) -> StagedObjects:
    key = options.pgp_key
    if key and ARMOUR not in key and not Path(key).expanduser().is_file():
        raise UsageError("There is no file at the path in --pgp-key. Put the key there, or pass --send-credentials.")
    with Reader(options) as reader, progress.tracking("Loading") as advance:
        return stage(options, places, kept_types, refused_folders, files, reader, advance)


def _without_secrets(options: IngestOptions) -> IngestOptions:
    """The paths of the PGP key and its passphrase name files on each worker."""
    key = options.pgp_key or ""
    if options.pgp_passphrase is not None or ARMOUR in key or "\n" in key or len(key) > LONGEST_KEY_PATH:
        raise UsageError(
            "A PGP key or passphrase that is given as text is not sent to workers unasked. "
            "Name files that the workers have, or pass --send-credentials."
        )
    return options.model_copy(update={"pgp_key": os.path.abspath(key)}) if key and key[0] != "~" else options


def _with_secrets(options: IngestOptions) -> IngestOptions:
    key, passphrase = read_key(options.pgp_key), read_passphrase(options)
    try:
        armoured = key and key.decode()
        secret = SecretStr(passphrase.decode()) if passphrase else None
    except UnicodeDecodeError:
        raise UsageError(
            "Only text can be sent to workers. Export the PGP key with gpg --armor, and keep the passphrase in UTF-8."
        ) from None
    return options.model_copy(
        update={"pgp_key": armoured or None, "pgp_passphrase": secret, "pgp_passphrase_file": None}
    )
