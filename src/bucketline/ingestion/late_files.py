"""Merging a file that is older than others already merged, without undoing them.

A row does not say which file it came from, so the more recent files are read again and applied after it.
"""

from collections.abc import Set

from bucketline.core.pools import Pool
from bucketline.destinations.sql.load import Part
from bucketline.ingestion.options import IngestOptions
from bucketline.ingestion.selection import Chooser
from bucketline.ledger.state import State
from bucketline.sources.listing import SourceFiles
from bucketline.storage.store import ObjectInfo, find


class LateFiles:
    """What one load has to read besides its own files."""

    def __init__(
        self, files: list[ObjectInfo], coming: Set[str], source: SourceFiles, options: IngestOptions, state: State
    ) -> None:
        """`coming` holds the locations of all the files that the run is to load."""
        chooser, base, own = Chooser(source, options, state), source.store.url(""), set(map(source.location, files))
        newer = chooser.loaded_after(files) if options.write == "merge" else []
        self._newer = {base + each.key: chooser.rank(each) for each in newer if not state.files[base + each.key].empty}
        # Mode all goes on to apply the other files in order, and one that its sender has removed no longer counts.
        is_sync = options.mode == "all"
        for location in coming - own if is_sync else ():
            self._newer.pop(location, None)
        self._ranks = self._newer | {source.location(info): chooser.rank(chooser.version(info)) for info in files}
        wanted = [location for location in self._newer if location not in own and not state.files[location].tidied]
        with Pool(32) as pool:
            found = list(filter(None, pool.in_order(lambda each: find(source.store, source.key(each)), wanted)))
        for location in set(wanted).difference(map(source.location, found)) if is_sync else ():
            del self._newer[location]
        self.rereads = {source.location(info): state.files[source.location(info)] for info in found}
        """By location, the version that each of those files had when it was merged."""
        self.files = sorted([*files, *found], key=lambda info: self._ranks[source.location(info)])
        """All that is to be read, oldest first."""

    def restrict(self, parts: list[Part]) -> None:
        """`parts` are the files that were read. Those older than one that is missing may only add rows."""
        if missing := self._newer.keys() - {part.location for part in parts}:
            latest = max(missing, key=self._newer.__getitem__)
            for part in parts:
                if not part.restores and self._ranks[part.location] < self._newer[latest]:
                    part.behind = latest
