"""A store of plain local files. A key is an absolute path."""

import errno
import fcntl
import hashlib
import logging
import os
import stat
import time
from collections.abc import Iterable, Iterator, Set
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from bucketline.core import deadline, disk
from bucketline.core.errors import AlreadyExists, DiskError, InvalidRequest, NotFound, PreconditionFailed, disk_error
from bucketline.core.scratch import MemoryBudget
from bucketline.storage.access import Access
from bucketline.storage.local import drafts, open_files
from bucketline.storage.object_info import Attributes, ObjectInfo
from bucketline.storage.reference import LOCAL_SCHEME, StoreRef
from bucketline.storage.store import ABSENT, CannotMove, PartlyListed, Store, find, holds
from bucketline.storage.streams import CHUNK_BYTES, Checksum, Download, Readable
from bucketline.storage.unfinished import Unfinished

log = logging.getLogger(__name__)


class FolderStore(Store):
    """Creating a name is atomic against any program. Replacing and deleting are so against bucketline."""

    scheme = namespace = LOCAL_SCHEME
    is_local = changes_in_place = can_move = True
    keeps_attributes = is_shared = False
    bucket = None
    access = Access.model_construct()

    def __init__(self, bucket: None = None, access: Access | None = None) -> None:
        """There is one disk, and one way to reach it."""

    def reference(self) -> StoreRef:
        return StoreRef()

    def shares_identity(self, other: Store) -> bool:
        return other.is_local

    def check_name(self, key: str) -> None:
        super().check_name(key)
        _path(key)

    def canonical(self, key: str) -> str:
        folder, _, name = key.rpartition("/")
        return os.path.join(os.path.realpath(folder or "/"), name)

    def being_written(self, keys: Iterable[str]) -> set[str]:
        return open_files.being_written(keys)

    def remove_leftovers(self, folder: str) -> None:
        drafts.sweep(Path(folder))
        with suppress(OSError):  # Never made, or still being written to.
            os.rmdir(folder)

    def access_problem(self, prefix: str, needs: Set[str]) -> str | None:
        folder = next(each for each in [Path(prefix), *Path(prefix).parents] if each.is_dir())
        if needs and not os.access(folder, os.W_OK if needs & {"create", "delete"} else os.R_OK):
            return f"This user may not use the folder {folder}. Check its permissions."
        return None

    def stat(self, key: str) -> ObjectInfo:
        with _reading(key):
            status = _path(key).stat()
        if key.endswith("/") or not stat.S_ISREG(status.st_mode):
            raise NotFound(f"{key} is not a regular file.")
        return _describe(key, status)

    def list(self, prefix: str, *, delimiter: str | None = None, start: str = "") -> Iterator[ObjectInfo | str]:
        folder, slash, stem = prefix.rpartition("/")
        folded = None
        unreadable: dict[str, DiskError] = {}
        for item in _walk(folder + slash, stem, start, delimiter != "/", unreadable):
            if isinstance(item, str) or not delimiter or (cut := item.key.find(delimiter, len(prefix))) < 0:
                yield item
            elif folded != (common := item.key[: cut + len(delimiter)]):
                yield (folded := common)
        if unreadable:
            raise PartlyListed(str(next(iter(unreadable.values()))), unreadable)

    def open(self, info: ObjectInfo) -> Download:
        return _FileDownload(info)

    def put(
        self,
        key: str,
        data: bytes | Readable,
        *,
        if_generation: int = ABSENT,
        attributes: Attributes | None = None,
        write_id: str | None = None,
        unique: bool = False,
    ) -> ObjectInfo:
        with closing(_NewFile(self, key, if_generation, unique=unique)) as file, _writing():
            if isinstance(data, _FileDownload):  # A copy is open to nobody that its source is closed to.
                file.path.chmod(stat.S_IMODE(file.path.stat().st_mode) & (data.mode | 0o600))
            if if_generation != ABSENT:
                with suppress(FileNotFoundError):  # A private file stays private, also while it is written.
                    file.path.chmod(stat.S_IMODE(os.stat(key).st_mode))
            for chunk in [data] if isinstance(data, bytes) else iter(lambda: data.read(CHUNK_BYTES), b""):
                deadline.check()
                file.write(chunk)
            return file.finish()

    def create(self, key: str, attributes: Attributes, budget: MemoryBudget) -> Unfinished:
        return _NewFile(self, key, ABSENT, unique=True)

    def delete(self, key: str, *, if_generation: int) -> None:
        path = _path(key)
        with _reading(key), _locked(path.parent):
            if self.stat(key).generation != if_generation:
                raise PreconditionFailed(f"{key} has changed since it was seen, so it was not deleted.")
            path.unlink()
            disk.sync_folder(path.parent)

    def move(self, source: ObjectInfo, key: str, *, if_generation: int = ABSENT) -> ObjectInfo:
        origin, target = _path(source.key), _path(key)
        if origin.is_symlink():  # A relative link would point elsewhere from its new folder.
            raise CannotMove
        with _writing():
            disk.make_folder(target.parent)
        with _reading(source.key), _locked(origin.parent, target.parent), origin.open("rb") as file:
            if _generation(os.fstat(file.fileno())) != source.generation:
                raise NotFound(f"{source.key} has changed since it was seen, so it was not moved.")
            try:
                _rename(origin, key, if_generation)
            except OSError as error:
                if error.errno == errno.EXDEV:
                    raise CannotMove from None
                raise
            disk.sync_folder(origin.parent)
            return _describe(key, os.fstat(file.fileno()))


class _NewFile:
    """A hidden draft beside its name."""

    def __init__(self, store: FolderStore, key: str, if_generation: int, *, unique: bool) -> None:
        if key.endswith("/"):
            raise InvalidRequest(f"{key} cannot be a file's name, because it ends in /.")
        self._store, self._key, self._if_generation, self._is_unique = store, key, if_generation, unique
        self._checksum = Checksum()
        self._draft = ExitStack()
        drafts.sweep_once(_path(key).parent)
        with _writing():
            self.path, self._file = self._draft.enter_context(disk.draft(_path(key)))
        drafts.hold(self._file)

    def write(self, data: bytes | memoryview) -> int:
        self._checksum.update(bytes(data))
        with _writing(self._key):
            return self._file.write(data)

    def tell(self) -> int:
        return self._file.tell()

    def flush(self) -> None:
        pass

    def finish(self) -> ObjectInfo:
        file, key, store = self._file, self._key, self._store
        with _writing(key):
            file.flush()
            # The file system's own clock may tick too slowly to tell two writes that reuse an inode apart.
            os.utime(file.fileno(), ns=(time.time_ns(),) * 2)
            disk.sync_file(file)
            try:
                with _locked(*([] if self._if_generation == ABSENT else [self.path.parent])):
                    _rename(self.path, key, self._if_generation)
            except AlreadyExists:
                if self._is_unique and holds(store, found := store.stat(key), file.tell(), lambda: str(self._checksum)):
                    return found
                raise
            return replace(_describe(key, os.fstat(file.fileno())), crc32c=str(self._checksum))

    def close(self) -> None:
        with suppress(OSError):  # Closing writes what is buffered, which only a dropped file has.
            self._draft.close()


def _rename(path: Path, key: str, if_generation: int) -> None:
    """Replacing needs the folder's lock."""
    target = _path(key)
    if if_generation == ABSENT:
        try:
            disk.rename_if_free(path, target)
        except FileExistsError:
            if not target.is_file():
                raise InvalidRequest(f"{key} is a folder or a special file. Choose another name.") from None
            raise AlreadyExists(f"{key} already exists.") from None
    elif (found := find(FolderStore(), key)) and found.generation == if_generation:
        path.replace(target)
    else:
        raise PreconditionFailed(f"{key} has changed since it was seen, so it was not replaced.")
    disk.sync_folder(target.parent)


class _FileDownload(Download):
    def __init__(self, info: ObjectInfo) -> None:
        super().__init__(info)
        self._descriptor = -1
        with _reading(info.key):
            self._descriptor = os.open(_path(info.key), os.O_RDONLY)
        self._require_unchanged()
        self.mode = os.fstat(self._descriptor).st_mode

    def fetch(self, limit: int) -> bytes:
        with _reading(self.info.key):
            data = os.read(self._descriptor, limit)
        # A file can be written in place, so a read stands only if the file is still the same after it.
        self._require_unchanged()
        return data

    def skip_to(self, position: int) -> None:
        self.position = os.lseek(self._descriptor, position, os.SEEK_SET)

    def _require_unchanged(self) -> None:
        if _generation(os.fstat(self._descriptor)) != self.info.generation:
            raise NotFound(f"{self.info.key} changed while it was being read. Run again for the new version.")

    def close(self) -> None:
        if not self.closed and self._descriptor >= 0:
            os.close(self._descriptor)
        super().close()


def _path(key: str) -> Path:
    if not key.startswith("/") or "\0" in key or ".." in key.split("/"):
        raise InvalidRequest(f"{key!r} cannot be a local file's name. Choose another name.")
    return Path(key)


def _generation(status: os.stat_result) -> int:
    # ctime is the one time that a program cannot set back. 48 bits stay exact in every JSON reader.
    identity = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=6).digest()) or 1


def _describe(key: str, status: os.stat_result) -> ObjectInfo:
    written = datetime.fromtimestamp(status.st_mtime, UTC)
    return ObjectInfo(key=key, size=status.st_size, generation=_generation(status), created=written, updated=written)


def _walk(
    folder: str, stem: str, start: str, descend: bool, unreadable: dict[str, DiskError]
) -> Iterator[ObjectInfo | str]:
    deadline.check()
    try:
        with _reading(folder), os.scandir(_path(folder)) as scan:
            keys = [
                folder + entry.name + ("/" if _is_folder(entry) else "")
                for entry in scan
                if entry.name.startswith(stem) and not entry.name.startswith(disk.DRAFT_PREFIX)
            ]
    except NotFound:
        return
    for key in sorted(keys):
        try:
            if not key.endswith("/"):
                if key >= start and (info := find(FolderStore(), key)):
                    yield info
            elif key < start[: len(key)]:
                continue
            elif not descend:
                yield key
            elif os.path.islink(key[:-1]):
                log.warning("Skipped %s, a link to a folder. Name it as the source to use its files.", key)
            else:
                yield from _walk(key, "", start, True, unreadable)
        except DiskError as error:
            unreadable[key] = error


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # is_dir raises on a circular link.


@contextmanager
def _locked(*folders: Path) -> Iterator[None]:
    descriptors = []
    try:
        for folder in sorted({folder.resolve() for folder in folders}):  # One order, so no deadlock.
            descriptors.append(os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptors[-1], fcntl.LOCK_EX)
        yield
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


@contextmanager
def _reading(key: str) -> Iterator[None]:
    with _writing():
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
            raise NotFound(f"{key} does not exist.") from None


@contextmanager
def _writing(key: str | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise InvalidRequest(f"The name {error.filename} is too long for its disk. Choose another.") from None
        raise disk_error(error, key) from error
