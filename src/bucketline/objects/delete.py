"""Deleting one object, or the filtered contents of a folder."""

import logging
from dataclasses import dataclass

from bucketline.core.errors import BucketlineError, NotFound, PreconditionFailed, UsageError
from bucketline.core.operation import operation
from bucketline.objects.bulk import ObjectFailure, Rehearsable, summary_of, work_through
from bucketline.objects.options import DeleteOptions
from bucketline.objects.selection import Filter, select
from bucketline.storage.locations import Address, resolve
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import Store, find

log = logging.getLogger(__name__)


class DeleteResult(Rehearsable):
    """`object_key` for one object; the other fields for a folder."""

    object_key: str | None = None
    deleted: int | None = None
    skipped: int | None = None
    failed: int | None = None
    bytes: int | None = None
    failures: list[ObjectFailure] | None = None

    def failure(self) -> BucketlineError | None:
        return summary_of(self.failed, self.failures)


@dataclass(frozen=True)
class Deletion:
    store: Store
    dry_run: bool

    def __call__(self, info: ObjectInfo) -> bool:
        if self.dry_run:
            log.info("Would delete %s", self.store.url(info.key))
            return True
        try:
            self.store.delete(info.key, if_generation=info.generation)
        except NotFound:
            return False
        return True


@operation(DeleteOptions)
def delete(options: DeleteOptions) -> DeleteResult:
    """Delete one exact key, or what the filters choose in a folder. A newer generation than the one seen stays."""
    location, chosen = resolve(options.location, options), Filter(options)
    if options.include and not chosen.includes:
        raise UsageError("--include is empty, so nothing was deleted. To delete everything, pass --include '**'.")
    if chosen and (options.generation or not location.is_folder):
        raise UsageError(f"Filters choose within a folder, but {location.url} is one object. End a folder with /.")
    if options.generation or not location.is_folder:
        _delete_one(location, options)
        return DeleteResult(object_key=location.key, dry_run=options.dry_run)
    if not chosen:
        raise UsageError(f"{location.url} is a folder. Say what to delete with --include; '**' is everything.")
    job = Deletion(location.store, options.dry_run)
    stats = work_through(job, select(location.as_literal(), chosen), title=f"Deleting in {location.url}")
    return DeleteResult(deleted=stats.done, dry_run=options.dry_run, **stats.counts())


def _delete_one(location: Address, options: DeleteOptions) -> None:
    if location.is_pattern and find(location.store, location.key) is None:
        raise NotFound(f"{location.url} does not exist. rm takes * and ? literally; give a folder and --include.")
    if not options.dry_run:
        location.store.delete(location.key, if_generation=options.generation or location.stat().generation)
    elif options.generation not in (None, location.stat().generation):
        raise PreconditionFailed(f"{location.url} is no longer generation {options.generation}, so it would stay.")
