"""A run's place among the others that share its ledger: what is left for it to load, and whether that still holds."""

import hashlib
import logging
import uuid
from collections.abc import Container, Iterator

from bucketline.core import watch
from bucketline.core.errors import NotFound
from bucketline.destinations.base import Staged
from bucketline.ingestion import questions
from bucketline.ingestion.options import IngestOptions
from bucketline.ingestion.results import FileResult
from bucketline.ingestion.selection import Choice, Chooser, loaded_from, mode_of
from bucketline.ledger.entries import Claim, Feed, Forget, Moved, SyncEnd, Void
from bucketline.ledger.ledger import Ledger
from bucketline.sources.listing import SourceFiles
from bucketline.storage.store import ObjectInfo
from bucketline.transforms.options import FieldOptions

_SHAPING_OPTIONS = {*FieldOptions.model_fields, "infer_types", "columns", "skip_lines", "sheet", "record_path"}

log = logging.getLogger(__name__)


class LoadPlanner:
    def __init__(self, options: IngestOptions, source: SourceFiles, ledger: Ledger) -> None:
        self._options = options
        self._source = source
        self._ledger = ledger
        self._state = ledger.state
        self._mode = mode_of(source.address, options)
        self._intent = options.intent.write_id if options.intent else uuid.uuid4().hex
        self.feed = Feed(
            source.address.url,
            self._mode,
            options.pick or "last_modified",
            _digest(options),
            include=list(options.include),
            exclude=list(options.exclude),
            records_passed_over=True,
        )
        # Any later sync is one to take part in, even if it ends meanwhile: overlapping runs share one.
        self._finished_syncs = {
            ended.sync for ended in self._state.ended_syncs.values() if ended.intent != self._intent
        }

    def choose(self, *, may_be_gone: bool) -> Choice:
        """Everything that the ledger says at this moment is older than the listing that follows.

        `may_be_gone` says that this run has seen files being tidied away, so that an exact key may rightly be missing.
        """
        self._ledger.concurrent_events.clear()
        if self._mode == "all":
            latest = self._state.feeds.get(self.feed.source)
            unfinished = latest.sync if latest and latest.sync not in self._finished_syncs else None
            self.feed.sync = unfinished or self._intent
        mode = "all_unprocess" if self._options.baseline else self._mode
        chooser = Chooser(self._source, self._options, self._state)
        try:
            choice = chooser.choose(mode, self.feed.sync, whole=self._takes_whole())
        except NotFound:
            self._ledger.catch_up()
            loaded = self._state.files.get(self.feed.source)
            if loaded and loaded.tidied and (may_be_gone or self._ledger.concurrent_events):
                return Choice()
            raise
        if not (choice.has_matches or self.feed.source in self._state.feeds or self._options.watch):
            log.warning("Nothing matches %s, and nothing has been loaded from it yet.", self.feed.source)
        return choice

    def ask_about(self, choice: Choice) -> None:
        """Raise a question about the whole run, if the options leave one open."""
        options = self._options
        if options.baseline:
            return
        if options.mode is None and (passed := self._new_files(choice.newly_passed)):
            raise questions.which_mode(self.feed.source, passed, options)
        if options.pick is None:
            contradiction = choice.contradiction
            if options.write == "merge" and choice.pending and self._mode != "last_unprocess":
                contradiction = Chooser(self._source, options, self._state).contradiction_in_order(choice.pending)
            if contradiction:
                raise questions.which_order(self._source.store.url(""), contradiction)

    def would_double(self, choice: Choice, lookalikes: dict[str, str], dest_words: list[str]) -> Iterator[FileResult]:
        """Fail the pending files whose rows may be loaded already, unless an option says that this is meant."""
        options = self._options
        if options.write or options.after or options.baseline or options.mode in ("last_unprocess", "all"):
            return
        for info in choice.pending:
            earlier = self._state.files.get(location := self._source.location(info))
            if earlier and earlier.size and not (earlier.tidied or earlier.empty):
                yield FileResult.failed(location, info.generation, questions.which_write(location, dest_words, options))
            elif old := lookalikes.get(info.key):
                yield FileResult.failed(location, info.generation, questions.moved_or_new(location, old, dest_words))

    def hold_back(self, choice: Choice, failed: Container[tuple[str, int]]) -> None:
        """Take out the files that have failed in this run, or in a recent round of `watch`."""
        rests = watch.backoff.get()
        chosen, choice.pending = choice.pending, []
        for info in chosen:
            if (version := (self._source.location(info), info.generation)) not in failed:
                (choice.backing_off if rests and rests.is_backing_off(version) else choice.pending).append(info)
        if self._takes_whole() and (choice.unfinished or choice.omitted.unusable or len(choice.pending) < len(chosen)):
            choice.unfinished, choice.pending = choice.unfinished + choice.pending, []

    def is_overtaken(self, staged: Staged) -> bool:
        """Whether what others have recorded since `choose` puts this load out of date."""
        rivals = [event for event in self._ledger.concurrent_events if isinstance(event, Claim)]
        # Another run's file may be more recent than these, and must then stand.
        if rivals and (self._mode == "last_unprocess" or self._options.write == "merge"):
            return True
        if any(each.feed.source == self.feed.source and each.feed.sync != self.feed.sync for each in rivals):
            return True
        return staged.contradicts(self._state.types) or self.others_touched({file.location for file in staged.files})

    def others_touched(self, locations: set[str]) -> bool:
        return any(
            isinstance(event, Forget | Void | Moved)
            or (isinstance(event, Claim) and any(file.location in locations for file in event.files))
            for event in self._ledger.concurrent_events
        )

    def end_sync(self) -> None:
        source, sync = self.feed.source, self.feed.sync
        if sync:
            self._ledger.append(
                SyncEnd(source, sync, self._intent), unless=lambda: self._state.open_sync(source) != sync
            )

    def _takes_whole(self) -> bool:
        """What replaces a table must be every match, also those that an unfinished sync has loaded already."""
        return self._mode == "all" and self._options.write == "replace"

    def _new_files(self, passed: list[ObjectInfo]) -> list[str]:
        latest = self._state.feeds.get(self.feed.source)
        if passed and latest and latest.mode == "last_unprocess" and not latest.records_passed_over:
            # Format 1 kept no list, but whatever is older than a file that it loaded has had its turn.
            written = max((file.written for file in loaded_from(self._source, self._state)), default=None)
            passed = [info for info in passed if not written or info.created > written]
        return list(map(self._source.location, passed))


def _digest(options: IngestOptions) -> str:
    shaping = options.model_dump_json(include=_SHAPING_OPTIONS, exclude_defaults=True)
    return hashlib.sha256(shaping.encode()).hexdigest()[:16]
