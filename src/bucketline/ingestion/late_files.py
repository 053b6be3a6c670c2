"""Merging a file that is older than others already merged, without undoing them.

A row does not say which file it came from, so the more recent files are read again and applied after it.
"""

from collections.abc import Set

from bucketline.core.pools import Pool
from bucketline.destinations.load import LoadPlan
from bucketline.ingestion.options import SelectionOptions
from bucketline.ingestion.selection import Selector
from bucketline.ledger.state import State
from bucketline.sources.base import Source
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import find


def plan_merge(
    files: list[ObjectInfo], coming: Set[str], source: Source, options: SelectionOptions, state: State
) -> LoadPlan:
    """`coming` holds the locations of all the files that the run is to load."""
    selector, base = Selector(source, options, state), source.store.url("")
    own = {source.location(info): selector.rank(selector.version(info)) for info in files}
    loaded = {base + each.key: selector.rank(each) for each in selector.loaded_after(files)}
    newer = {location for location in loaded if not state.files[location].empty}
    # Mode all goes on to apply the other files in order, and one that its sender has removed no longer counts.
    is_sync = options.mode == "all"
    if is_sync:
        newer -= coming - own.keys()
    wanted = {location for location in newer - own.keys() if not state.files[location].tidied}
    with Pool(32) as pool:
        found = list(filter(None, pool.in_order(lambda location: find(source.store, source.key(location)), wanted)))
    rereads = {location: state.files[location] for location in map(source.location, found)}
    if is_sync:
        newer -= wanted - rereads.keys()
    order = loaded | own
    in_order = sorted([*files, *found], key=lambda info: order[source.location(info)])
    return LoadPlan(in_order, rereads, order, {location: loaded[location] for location in newer})
