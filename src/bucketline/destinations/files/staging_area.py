"""The folder beside the ledger in which loads wait to be published, and its upkeep."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bucketline.core import deadline
from bucketline.core.errors import BucketlineError
from bucketline.core.pools import Pool
from bucketline.destinations.files.rolling_writer import Uploads, uploading
from bucketline.ledger.entries import Bar
from bucketline.ledger.ledger import Ledger
from bucketline.storage.locations import Address
from bucketline.storage.store import objects_under
from bucketline.storage.transfer import discard

ABANDONED_AFTER = timedelta(days=1)
CLEAN_UP_SECONDS = 5


def staging_folder(state: Address, load: str = "") -> Address:
    return state.child(f"staged/{load}/" if load else "staged/")


def remove_staging(folder: Address) -> None:
    with Pool(16) as pool:
        pool.each(lambda info: discard(folder.store, info), objects_under(folder.store, folder.key))
    folder.store.remove_leftovers(folder.key)


@contextmanager
def staging(home: Address, load: str, is_finished: Callable[[], bool]) -> Iterator[Uploads]:
    """Uploads to a load's folder, which an error removes unless the load is finished, and so may have been claimed."""
    folder = staging_folder(home, load)
    try:
        with uploading(folder) as uploads:
            yield uploads
    except BaseException:
        # A courtesy only: whatever stays is swept a day later.
        with suppress(BucketlineError), deadline.within(CLEAN_UP_SECONDS, detached=True):
            if not is_finished():
                remove_staging(folder)
        raise
    folder.store.remove_leftovers(folder.key)  # It is empty if every file has failed.


def sweep(home: Address, ledger: Ledger) -> None:
    """Remove what runs staged over a day ago and never claimed."""
    folder = staging_folder(home)
    written: dict[str, list[datetime]] = defaultdict(list)
    for info in objects_under(folder.store, folder.key):
        written[info.key.removeprefix(folder.key).partition("/")[0]].append(info.created)
    for path in Path(folder.key).glob("*") if folder.is_local else ():  # It may hold only an unlisted draft.
        with suppress(FileNotFoundError):
            written.setdefault(path.name, [datetime.fromtimestamp(path.stat().st_mtime, UTC)])
    state, cutoff = ledger.state, datetime.now(UTC) - ABANDONED_AFTER
    abandoned = {load for load, times in written.items() if max(times) < cutoff} - state.uncommitted.keys()
    # Its run may be slow rather than dead. Once barred it cannot claim; if it claims first, it is spared.
    bar = Bar(sorted(abandoned - state.barred))
    ledger.append(bar, unless=lambda: not bar.loads or not abandoned.isdisjoint(state.uncommitted))
    for load in abandoned & state.barred:
        remove_staging(staging_folder(home, load))
