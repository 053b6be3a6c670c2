"""What a ledger's entries add up to."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from bucketline.ledger import entries
from bucketline.ledger.entries import Claim, FailedFile, Feed, LoadedFile
from bucketline.ledger.loaded_files import LoadedFiles

REMEMBERED_SEALS = 1000


class Summary(msgspec.Struct):
    """The sum of the entries up to `last`, apart from their files. A checkpoint stores it as it is."""

    version: int
    destination: str
    last: int = 0
    uncommitted: dict[str, Claim] = msgspec.field(default_factory=dict)
    untidied: dict[str, Claim] = msgspec.field(default_factory=dict)
    barred: set[str] = msgspec.field(default_factory=set)
    feeds: dict[str, Feed] = msgspec.field(default_factory=dict)
    """By source, that of its latest claim."""
    ended_syncs: dict[str, entries.SyncEnd] = msgspec.field(default_factory=dict)
    failures: dict[str, list[FailedFile]] = msgspec.field(default_factory=dict)
    types: dict[str, str] = msgspec.field(default_factory=dict)
    schema: bytes | None = None
    """That of a folder's objects. If there is none, the objects themselves must tell."""
    last_replace: int = 0
    """The entry of the latest committed claim that replaced all before it."""
    purges: dict[int, entries.Purge] = msgspec.field(default_factory=dict)
    """By entry, those that are not finished."""
    purged: set[str] = msgspec.field(default_factory=set)
    """The last parts of the names of outputs that are no longer as their claims describe them."""
    passed_over: dict[str, LoadedFile] = msgspec.field(default_factory=dict)
    replaced: dict[str, list[LoadedFile]] = msgspec.field(default_factory=dict)
    """By uncommitted load, the versions that its files took the place of."""
    sealed: list[str] = msgspec.field(default_factory=list)
    """The latest intents that have ended."""
    columns: set[str] = msgspec.field(default_factory=set)
    """The `new_columns` of all claims."""
    hash_key_id: str | None = None
    """That of the latest claim with hashed fields."""
    expected_every: dict[str, float] = msgspec.field(default_factory=dict)
    """By source, in seconds."""
    table: entries.TableRecord | None = None
    """Set once the destination is a Delta table."""
    deletion: entries.Deletion | None = None


class State(Summary):
    """The sum of the entries up to `last`."""

    files: LoadedFiles = msgspec.field(default_factory=LoadedFiles)
    """By location, the last version that was claimed. For a partition, its last segment with the counts of all."""

    def _put(self, files: Iterable[LoadedFile]) -> None:
        for file in files:
            self.files.put(file)

    def open_sync(self, source: str) -> str | None:
        return self.feeds[source].sync if source in self.feeds and source not in self.ended_syncs else None

    def is_committed(self, location: str, generation: int) -> bool:
        file = self.files.get(location)
        open_entries = (claim.files[0].entry for claim in self.uncommitted.values())
        return file is not None and file.generation == generation and file.entry not in open_entries

    def partitions(self) -> dict[str, LoadedFile]:
        """The last segment of each partition of a stream, under each name that the partition goes by."""
        segments = self.files.segments.values()
        named = ((file, (file.location, span.url, span.identity)) for file in segments if (span := file.span))
        return {name: file for file, names in named for name in names if name}

    def is_settled(self, file: LoadedFile | None) -> bool:
        """Whether the load that claimed it, if any did, can no longer be given up."""
        return not file or all(claim.files[0].entry != file.entry for claim in self.uncommitted.values())

    def continues(self, files: Iterable[LoadedFile]) -> bool:
        """Whether each segment among them starts at its partition's position. This is all that fences a stream."""
        spans = [file.span for file in files if file.span]
        known = self.partitions() if spans else {}
        pairs = ((span, known.get(span.identity or span.url) or known.get(span.url)) for span in spans)
        return all(span.follows == (last.entry if last else 0) for span, last in pairs)

    def can_follow(self, event: entries.Event) -> bool:
        match event:
            case Claim():
                is_new = event.load not in self.uncommitted and event.load not in self.untidied
                return bool(event.files) and is_new and self.continues(event.files)
            case entries.Start():
                return self.continues(event.files)
            case entries.Commit(load) | entries.Void(load):
                return load in self.uncommitted
            case entries.Tidied(load):
                return load in self.untidied
            case entries.DeletionEnd(load):
                return self.deletion is not None and self.deletion.load == load
        return True

    def apply(self, event: entries.Event) -> None:
        self.last += 1
        self._apply(event)

    def _apply(self, event: entries.Event) -> None:  # noqa: C901 (one case for each event)
        match event:
            case Claim():
                self._claim(event)
            case entries.Commit(load):
                self._commit(self.uncommitted.pop(load))
            case entries.Void(load):
                self._void(self.uncommitted.pop(load))
            case entries.Tidied(load):
                del self.untidied[load]
            case entries.Bar(loads):
                self.barred.update(loads)
            case entries.Seal(intent):
                self.sealed = [*self.sealed, intent][-REMEMBERED_SEALS:]
            case entries.Repeat(files):
                self._put(files)
            case entries.PassedOver(files):
                self.passed_over.update((file.location, file) for file in files)
            case entries.Start(feed, files):
                self._put(replace(file, entry=self.last) for file in files)
                self.feeds.setdefault(feed.source, feed)
            case entries.Moved():
                self.move(event)
            case entries.Failures(source, files):
                self.failures[source] = files
            case entries.SyncEnd():
                self.ended_syncs[event.source] = event
            case entries.Expectation(source, every):
                self.expected_every[source] = every
            case entries.Deletion():
                self.deletion, self.table = event, _record_of(event.table)
            case entries.DeletionEnd(is_done=is_done):
                if is_done and self.deletion:
                    self._apply(self.deletion.forget)
                self.deletion = None
            case entries.Undone():
                self.undo(event)
            case entries.Forget(purge=entries.Purge() as purge):
                self.purges[self.last] = purge
                self.purged.update(name.rpartition("/")[2] for name in purge.objects)
                self._apply(replace(event, purge=None))
            case entries.Purged(entry):
                self.purges.pop(entry, None)
            case entries.Forget(None):
                self._spare(None)
                self.files, self.feeds, self.ended_syncs, self.failures, self.types = LoadedFiles(), {}, {}, {}, {}
                self.columns, self.hash_key_id = set(), None
                self.passed_over, self.schema = {}, None
            case entries.Forget(str(location), others):
                self._spare({location, *others})
                for each in (location, *others):
                    self.files.discard(each)

    def undo(self, undone: entries.Undone) -> None:
        self._apply(entries.Forget(undone.locations[0], undone.locations[1:]))
        self._put(undone.files)
        self.last_replace = undone.last_replace
        self.table = self.table and replace(self.table, head=undone.head, undone_at=self.last)

    def move(self, moved: entries.Moved) -> None:
        path = moved.path
        if moved.destination:
            outputs = entries.Moved({self.destination: moved.destination})
            self.uncommitted = {load: _with_outputs(claim, outputs) for load, claim in self.uncommitted.items()}
            self.destination = moved.destination
        self.files = _moved_files(self.files, moved)
        self.passed_over = {file.location: file for file in _moved(self.passed_over.values(), moved)}
        self.replaced = {load: _moved(files, moved) for load, files in self.replaced.items()}
        self.uncommitted = {load: _moved_claim(claim, moved) for load, claim in self.uncommitted.items()}
        self.untidied = {load: _moved_claim(claim, moved) for load, claim in self.untidied.items()}
        self.feeds = {path(source): replace(feed, source=path(source)) for source, feed in self.feeds.items()}
        self.ended_syncs = {path(source): ended for source, ended in self.ended_syncs.items()}
        self.expected_every = {path(source): every for source, every in self.expected_every.items()}
        self.failures = {
            path(source): [replace(file, location=path(file.location)) for file in files]
            for source, files in self.failures.items()
        }

    def _commit(self, claim: Claim) -> None:
        self.replaced.pop(claim.load, None)
        if claim.after:
            self.untidied[claim.load] = claim
        if claim.replaces:
            self.last_replace = max(self.last_replace, claim.files[0].entry)

    def _void(self, claim: Claim) -> None:
        if claim.schema:
            self.schema = None
        earlier = {file.location: file for file in self.replaced.pop(claim.load, ())}
        voided = {(file.location, file.entry) for file in claim.files}

        def restored(files: Iterable[LoadedFile]) -> Iterator[LoadedFile]:
            each = (earlier.get(file.location) if (file.location, file.entry) in voided else file for file in files)
            return filter(None, each)

        for location, entry in voided:
            if (file := self.files.get(location)) and file.entry == entry:
                if location in earlier:
                    self.files.put(earlier[location])
                else:
                    self.files.discard(location)
        self.replaced = {load: list(restored(files)) for load, files in self.replaced.items()}

    def _spare(self, locations: set[str] | None) -> None:
        """A forgotten file is to be loaded again, so no earlier claim may move or delete it first."""
        for claims in (self.uncommitted, self.untidied):
            for load, claim in claims.items():
                if claim.after:
                    rest = [file for file in claim.files if locations and file.location not in locations]
                    claims[load] = replace(claim, files=rest) if rest else replace(claim, after=None)
        self.untidied = {load: claim for load, claim in self.untidied.items() if claim.after}

    def _claim(self, claim: Claim) -> None:
        earlier: dict[str, LoadedFile | None] = {}
        for file in claim.files:
            file.entry, file.sync, file.tidied = self.last, claim.feed.sync, claim.after is not None
            file.empty = not (claim.baseline or file.records or file.bad_rows)
            totals = _with_totals(file, self.files.segments.get(file.location))
            earlier.setdefault(file.location, self.files.put(totals))
            self.passed_over.pop(file.location, None)
        self.replaced[claim.load] = list(filter(None, earlier.values()))
        self.uncommitted[claim.load] = claim
        if claim.table:
            self.table = _record_of(claim.table)
        self.feeds[claim.feed.source] = claim.feed
        self.ended_syncs.pop(claim.feed.source, None)
        self.types.update(claim.types)
        self.columns.update(claim.new_columns)
        self.hash_key_id = claim.feed.hash_key_id or self.hash_key_id
        if claim.schema or claim.replaces:
            self.schema = claim.schema


def _record_of(change: entries.TableChange) -> entries.TableRecord:
    return entries.TableRecord(change.app_id, change.base, change.undone_at)


def _with_totals(file: LoadedFile, earlier: LoadedFile | None) -> LoadedFile:
    if not (file.span and earlier):
        return file
    return replace(file, records=earlier.records + file.records, bad_rows=earlier.bad_rows + file.bad_rows)


def _moved(files: Iterable[LoadedFile], moved: entries.Moved) -> list[LoadedFile]:
    """In the order of their claims, so that the later of two with one path stands."""
    return [replace(file, location=moved.path(file.location)) for file in sorted(files, key=lambda file: file.entry)]


def _moved_files(files: LoadedFiles, moved: entries.Moved) -> LoadedFiles:
    """Of two with one path the later stands, whichever order they come in."""
    result = LoadedFiles(_moved(files.segments.values(), moved))
    for file in files.values():
        other = None if file.span else result.put(replace(file, location=moved.path(file.location)))
        if other and (other.entry, other.written, other.generation) > (file.entry, file.written, file.generation):
            result.put(other)
    return result


def moved_tidying(after: entries.Tidying, moved: entries.Moved) -> entries.Tidying:
    archive = after.archive_folder and moved.path(after.archive_folder)
    return replace(after, source_folder=moved.path(after.source_folder), archive_folder=archive)


def _moved_claim(claim: Claim, moved: entries.Moved) -> Claim:
    after = claim.after and moved_tidying(claim.after, moved)
    return replace(_with_outputs(claim, moved), files=_moved(claim.files, moved), after=after)


def _with_outputs(claim: Claim, moved: entries.Moved) -> Claim:
    return replace(claim, outputs=[replace(output, location=moved.path(output.location)) for output in claim.outputs])
