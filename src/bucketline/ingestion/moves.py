"""Recognising local folders under other paths: moved, mounted elsewhere, copied with their ledger, or linked."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from bucketline.core.errors import DiskError, NotFound, UsageError
from bucketline.ingestion.entries import LoadedFile, Moved
from bucketline.ingestion.ledger import Ledger
from bucketline.ingestion.ledger_state import State
from bucketline.ingestion.lost_ledger import find_output
from bucketline.ingestion.ordering import series_of
from bucketline.storage.address import STATE_FOLDER, Address
from bucketline.storage.folder import FolderStore
from bucketline.storage.patterns import Pattern
from bucketline.storage.store import ObjectInfo, checksum_of


def destination_move(ledger: Ledger, dest: Address, home: Address) -> Moved | None:
    """None if the ledger, which is in `home`, knows `dest` by this name. Refuses the ledger of another destination."""
    old, new = ledger.state.destination, dest.url
    if old == new:
        return None
    if dest.is_local and os.path.isabs(old) and _is_same_destination(old, dest, home):
        return Moved(dict([_widened(old, new)]), destination=new)
    raise UsageError(
        f"{ledger.name} belongs to {old}, not {new}. If that is the same place, name it as it was named then. "
        "Otherwise give it a ledger of its own, with another --state."
    )


def _is_same_destination(old: str, dest: Address, home: Address) -> bool:
    if os.path.realpath(old) == os.path.realpath(dest.key):
        return True
    if not os.path.isdir(dest.key):
        return False
    if not os.path.isdir(old) or (home.is_local and _has_twin(home.key, dest.key, old)):
        return True
    # A ledger in the destination has come with it, unless it is there as the --state of a folder that is in use.
    return home.url == dest.url + STATE_FOLDER and (
        _is_one(old, dest.key) or not find_output(Address(dest.store, old, root=old))
    )


def source_move(state: State, folder: str, files: list[ObjectInfo], home: str | None) -> Moved | None:
    """Where the ledger has the source's `folder`, or some of its `files`, under other paths.

    `home` is the ledger's own path, if it is on a disk.
    """
    unknown = [info for info in files if info.key not in state.files and info.key not in state.passed_over]
    if not unknown or not (known := [each for each in _recorded(state) if os.path.isabs(each.location)]):
        return None
    paths = dict(_by_place(state, folder, home)) or _by_files(known, unknown)
    return Moved(paths) if paths else None


def _recorded(state: State) -> Iterator[LoadedFile]:
    yield from state.files.values()
    yield from state.passed_over.values()


def _by_place(state: State, folder: str, home: str | None) -> Iterator[tuple[str, str]]:
    """A project moves as a whole, so its source stays where it was relative to the ledger and the working folder."""
    here = os.path.join(os.getcwd(), "")
    project = home and os.path.join(os.path.commonpath([folder, os.path.dirname(home)]), "")
    earlier = {_folder(Pattern(source).prefix) for source in state.feeds if os.path.isabs(source)}
    for old in () if folder in earlier else sorted(earlier):
        is_gone = not os.path.isdir(old)
        beside_ledger = project and not old.startswith(project) and old.endswith(folder[len(project) - 1 :])
        # Dated working folders are not one project.
        same_command = folder.startswith(here) and folder != here and old.endswith(folder[len(here) - 1 :])
        if (home and beside_ledger and (is_gone or _has_twin(home, folder, old))) or (
            is_gone and same_command and series_of(old) != series_of(folder)
        ):
            yield _widened(old, folder)
            return


def _by_files(known: list[LoadedFile], unknown: list[ObjectInfo]) -> dict[str, str]:
    real, exists = cache(os.path.realpath), cache(os.path.isdir)
    arrivals = defaultdict(list)
    for info in unknown:
        arrivals[_folder(info.key)].append(info)
    reached_as = {real(folder): folder for folder in arrivals}
    folders = {_folder(file.location) for file in known}
    if links := {old: new for old in folders if (new := reached_as.get(real(old), old)) != old}:
        return links
    # Renaming or linking a file gives it another generation. Moving or mounting its folder does not.
    by_generation = {(file.generation, os.path.basename(file.location)): file for file in known}
    by_size = defaultdict(list)
    for file in known:
        if file.size and not file.tidied and not exists(_folder(file.location)):
            by_size[file.size, os.path.basename(file.location)].append(file)
    by_location = {file.location: file for file in known}
    paths: dict[str, str] = {}
    for new, infos in arrivals.items():
        candidates = set()
        for info in infos:
            name = os.path.basename(info.key)
            candidates |= {_folder(file.location) for file in by_size.get((info.size, name), ())}
            if same := by_generation.get((info.generation, name)):
                old = _folder(same.location)
                if not exists(old) or _is_one(old, new):
                    paths.update([_widened(old, new)])
                    break
                if not _is_one(same.location, info.key):
                    paths[same.location] = info.key
        else:
            if old := next((each for each in sorted(candidates) if _held(by_location, each, new, infos)), ""):
                paths.update([_widened(old, new)])
    return paths


def _held(known: dict[str, LoadedFile], old: str, new: str, infos: list[ObjectInfo]) -> bool:
    """Whether the files in the folder `new` are those that `old`, which has gone, held."""
    pairs = [(known[path], info) for info in infos if (path := old + os.path.basename(info.key)) in known]
    same_times = [file.written == info.created for file, info in pairs]
    # Each day's folder may hold a table that has not changed, and that is a delivery all the same.
    if series_of(old) == series_of(new) and not all(same_times):
        return False
    same_bytes = [_has_bytes_of(info, file) for file, info in pairs]
    return all(same_bytes) or any(map(min, same_bytes, same_times))


def _has_bytes_of(info: ObjectInfo, file: LoadedFile) -> bool:
    with suppress(NotFound, DiskError):
        return info.size == file.size and checksum_of(FolderStore(), info) == file.crc32c
    return False


def _has_twin(home: str, folder: str, old: str) -> bool:
    """Whether `old` has a ledger of its own, placed as `home` is to `folder`, which is then a copy of it."""
    twin = os.path.normpath(os.path.join(old, os.path.relpath(home, folder)))
    return os.path.exists(twin) and twin != os.path.normpath(home)


def _widened(old: str, new: str) -> tuple[str, str]:
    """The outermost folders that have moved, so that whatever else was in them follows."""
    while os.path.basename(old[:-1]) == os.path.basename(new[:-1]) and not os.path.isdir(_folder(old[:-1]) or "/"):
        old, new = _folder(old[:-1]), _folder(new[:-1])
    return old, new


def _is_one(first: str, second: str) -> bool:
    with suppress(OSError):
        return os.path.samefile(first, second)
    return False


def _folder(path: str) -> str:
    return path[: path.rfind("/") + 1]
