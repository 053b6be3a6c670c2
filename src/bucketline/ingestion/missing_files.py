"""The undone files that the next ingest cannot load again, since they have left the source, and their way back."""

import shlex
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain

from bucketline.core.errors import BucketlineError, Stopped
from bucketline.core.pools import Pool
from bucketline.core.results import Result, counted
from bucketline.ingestion.cleanup import WORKERS, relative_name
from bucketline.ledger.entries import LoadedFile
from bucketline.ledger.locations import address_of
from bucketline.ledger.undoing import Delivery
from bucketline.storage.connection import AccessOptions
from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import Store, find, holds, objects_under


class MissingFile(Result):
    location: str
    generation: int
    records: int
    archived_as: str | None = None
    """Where `after` has moved it, if it is still there."""
    is_name_taken: bool | None = None
    """If true, another delivery has its name, or is to be put back under it first."""
    problem: str | None = None
    """Why it could not be looked for. `archived_as` is then where it was sent."""


def missing_files(deliveries: list[Delivery], access: AccessOptions) -> list[MissingFile]:
    """In the order of their loads."""
    by_name: dict[str, list[Delivery]] = {}
    for each in deliveries:
        by_name.setdefault(each.file.location, []).append(each)
    with Pool(WORKERS) as pool:
        found = dict(chain.from_iterable(pool.in_order(_Search(access).missing_among, by_name.values())))
    return [missing for file, _ in deliveries if (missing := found.get((file.entry, file.location)))]


def missing_preview(files: list[MissingFile], limit: int) -> str:
    """Those that no archive has come first. It gives no commands, since those are to follow the reset."""
    shown = sorted(files, key=_is_archived)[:limit]
    lines = [_headline(files), *map(_whereabouts, shown)]
    if len(files) > limit:
        lines.append(f"--json lists the other {len(files) - limit:,} too.")
    if any(file.archived_as for file in files):
        lines.append("The reset prints the commands that put archived files back.")
    return "\n".join(lines)


def way_back(files: list[MissingFile]) -> str:
    lines = [_headline(files), *(_whereabouts(file) for file in files if not _is_archived(file))]
    if archived := [file for file in files if file.archived_as]:
        lines.append(
            "What is put back counts as the most recent, so if the order matters, move newer files out of the source "
            "until it is loaded. To put back the archived files, run:"
        )
    for file in archived:
        if file.is_name_taken:
            lines.append("Run ingest with its --after to free the next name, and then:")
        lines.append(f"  bucketline mv {shlex.join([str(file.archived_as), file.location])} --literal")
    return "\n".join(lines)


def _headline(files: list[MissingFile]) -> str:
    return f"The source lacks {counted(len(files), 'file')}, whose rows stay missing unless you put each back."


def _is_archived(file: MissingFile) -> bool:
    return bool(file.archived_as and not file.problem)


def _whereabouts(file: MissingFile) -> str:
    rows = f"{file.location} (generation {file.generation}, {counted(file.records, 'record')})"
    if file.problem:
        return f"See for yourself whether the source has {rows}. {file.problem}"
    if file.archived_as:
        return f"{rows} is archived as {file.archived_as}."
    return f"Neither the source nor an archive has {rows}. Restore it, or have it sent again."


class _Search:
    def __init__(self, access: AccessOptions) -> None:
        self._folder = cache(partial(address_of, folders=(), access=access))
        self._problems: dict[str, str] = {}
        """By folder, so that one out of reach is not waited for with each of its files."""

    def missing_among(self, deliveries: list[Delivery]) -> list[tuple[tuple[int, str], MissingFile]]:
        """They have one name. Each that is missing comes with its entry and its location."""
        folder = deliveries[0].file.location.rpartition("/")[0]
        if folder not in self._problems:
            try:
                return list(self._missing(deliveries))
            except Stopped:
                raise
            except BucketlineError as error:
                self._problems[folder] = str(error)
        problem = self._problems[folder]
        return [_described(each.file, archived_as=_sent_to(each), problem=problem) for each in deliveries]

    def _missing(self, deliveries: list[Delivery]) -> Iterator[tuple[tuple[int, str], MissingFile]]:
        store, key = self._locate((last := deliveries[-1].file).location)
        if present := find(store, key):
            # Other bytes are a correction of the latest, unless that was to be removed: then they are a new delivery.
            same = next((file for file, _ in reversed(deliveries) if _is(store, present, file)), None)
            there = same or (None if last.tidied else last)
            deliveries = [each for each in deliveries if not there or each.file.generation != there.generation]
        taken: list[str] = []
        # Mode all loads one generation many times.
        for each in {each.file.generation: each for each in deliveries}.values():
            archived = next((url for url in self._in_archive(each) if url not in taken), None)
            yield _described(each.file, archived_as=archived, is_name_taken=bool(present or taken) or None)
            taken += filter(None, [archived])

    def _in_archive(self, delivery: Delivery) -> Iterator[str]:
        """Where its name was taken, it was given a number."""
        if location := _sent_to(delivery):
            store, key = self._locate(location)
            others = objects_under(store, f"{key}.", shallow=True)
            numbered = (info for info in others if info.key[len(key) + 1 :].isdecimal())
            candidates = chain(filter(None, [find(store, key)]), numbered)
            yield from (store.url(info.key) for info in candidates if _is(store, info, delivery.file))

    def _locate(self, location: str) -> tuple[Store, str]:
        store = self._folder(location.rpartition("/")[0] + "/").store
        return store, location.removeprefix(store.url(""))


def _is(store: Store, info: ObjectInfo, file: LoadedFile) -> bool:
    return holds(store, info, file.size, lambda: file.crc32c)


def _sent_to(delivery: Delivery) -> str | None:
    file, after = delivery
    if not (after and after.archive_folder):
        return None
    return after.archive_folder + relative_name(file.location, after.source_folder)


def _described(file: LoadedFile, **facts: object) -> tuple[tuple[int, str], MissingFile]:
    facts |= {"location": file.location, "generation": file.generation, "records": file.records}
    return (file.entry, file.location), MissingFile.model_validate(facts)
