"""What the folder store promises beyond the contract: durability, and safety beside other programs."""

import errno
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bucketline.core import errors
from bucketline.storage.local.store import FolderStore
from bucketline.storage.store import read_bytes
from bucketline.storage.transfer import move_object
from bucketline.testing.support import Pipe

store = FolderStore()


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_the_bytes_are_synced_before_the_name_appears_and_the_folders_after(tmp_path, monkeypatch):
    target, synced, fsync = tmp_path / "new/a", [], os.fsync

    def record(descriptor):
        synced.append((os.fstat(descriptor).st_ino, target.exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    store.put(str(target), b"data")
    inodes = [path.stat().st_ino for path in (tmp_path, target, target.parent)]
    assert synced == list(zip(inodes, [False, False, True], strict=True))


def test_a_writer_that_is_killed_leaves_the_old_file_and_nothing_to_list(tmp_path):
    old = store.put(f"{tmp_path}/a", b"old")
    script = (
        "import sys; from bucketline.storage.local.store import FolderStore;"
        "FolderStore().put(sys.argv[1], sys.stdin.buffer, if_generation=int(sys.argv[2]))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, old.key, str(old.generation)], stdin=subprocess.PIPE
    ) as writer:
        writer.stdin.write(bytes(4 << 20))  # Returns once most of it has been taken.
        writer.kill()
    assert len(os.listdir(tmp_path)) == 2
    assert [read_bytes(store, info) for info in store.list(f"{tmp_path}/")] == [b"old"]


def test_a_full_disk_is_explained_and_leaves_nothing(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(errors.DiskError, match="No space left"):
        store.put(f"{tmp_path}/a", b"data")
    assert os.listdir(tmp_path) == []


def test_racing_replacements_lose_no_update(tmp_path):
    key = store.put(f"{tmp_path}/count", b"00").key

    def count(_):
        while True:
            try:
                seen = store.stat(key)
                return store.put(key, b"%02d" % (int(read_bytes(store, seen)) + 1), if_generation=seen.generation)
            except (errors.NotFound, errors.PreconditionFailed):
                continue

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(40)))
    assert Path(key).read_bytes() == b"40"


def test_one_of_many_movers_gets_the_file(tmp_path):
    source = store.put(f"{tmp_path}/a", b"data")
    with ThreadPoolExecutor(6) as pool:
        attempts = [pool.submit(store.move, source, f"{tmp_path}/{number}/a") for number in range(6)]
    assert [type(each.exception()) for each in attempts].count(errors.NotFound) == 5
    assert len(list(store.list(f"{tmp_path}/"))) == 1


def test_a_file_that_another_program_creates_during_a_write_stays(tmp_path):
    class Overtaken(Pipe):
        def read(self, size):
            (tmp_path / "a").write_text("theirs")
            return super().read(size)

    with pytest.raises(errors.AlreadyExists):
        store.put(f"{tmp_path}/a", Overtaken(b"ours"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_a_file_written_in_place_during_a_read_fails_the_read(tmp_path):
    with store.open(store.put(f"{tmp_path}/a", b"0123456789")) as download:
        download.read(2)
        (tmp_path / "a").write_text("other")
        with pytest.raises(errors.NotFound, match="changed"):
            download.read()


def test_a_private_file_stays_private_while_and_after_it_is_replaced(tmp_path):
    modes = set()

    class Watched(Pipe):
        def read(self, size):
            modes.update(map(mode, tmp_path.iterdir()))
            return super().read(size)

    (tmp_path / "a").touch(0o600)
    store.put(f"{tmp_path}/a", Watched(b"secret"), if_generation=store.stat(f"{tmp_path}/a").generation)
    assert modes == {mode(tmp_path / "a")} == {0o600}


def test_a_private_file_stays_private_when_it_is_moved_over_another(tmp_path):
    (tmp_path / "a").touch(0o600)
    public = store.put(f"{tmp_path}/b", b"data")
    store.move(store.stat(f"{tmp_path}/a"), public.key, if_generation=public.generation)
    assert mode(public.key) == 0o600


def test_a_move_to_another_file_system_is_a_copy_and_a_delete(tmp_path, monkeypatch):
    source, target = store.put(f"{tmp_path}/in/a", b"new"), store.put(f"{tmp_path}/out/a", b"old")
    replace = Path.replace

    def within_one_folder(path, to):
        if path.parent != to.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return replace(path, to)

    monkeypatch.setattr(Path, "replace", within_one_folder)
    move_object(store, source, store, target.key, if_generation=target.generation)
    assert [(info.key, read_bytes(store, info)) for info in store.list(f"{tmp_path}/")] == [(target.key, b"new")]


def test_a_listing_has_linked_files_but_no_loops_pipes_or_broken_links(tmp_path, caplog):
    (tmp_path / "a").write_text("data")
    (tmp_path / "link").symlink_to("a")
    (tmp_path / "broken").symlink_to("absent")
    (tmp_path / "circular").symlink_to("circular")
    (tmp_path / "loop").symlink_to(".")
    os.mkfifo(tmp_path / "pipe")
    assert [(Path(info.key).name, info.size) for info in store.list(f"{tmp_path}/")] == [("a", 4), ("link", 4)]
    assert "loop/" in caplog.text


def test_a_folder_is_never_replaced_by_a_file(tmp_path):
    store.put(f"{tmp_path}/d/a", b"data")
    with pytest.raises(errors.InvalidRequest, match="folder"):
        store.put(f"{tmp_path}/d", b"data")
