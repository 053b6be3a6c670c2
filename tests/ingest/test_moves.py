"""Local folders that are moved, copied with their ledger or mounted elsewhere."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import bucketline
from bucketline import errors
from tests.ingest.support import day, deliver, ids, ingest, local_ids, table


def copy_and_remove(old, new):
    shutil.copytree(old, new)
    shutil.rmtree(old)


def copy_anew(old, new):
    shutil.copytree(old, new, copy_function=shutil.copy)


def restore(old, new):
    copy_anew(old, new)
    shutil.rmtree(old)


MOVES = {"renamed": os.rename, "to another disk": copy_and_remove, "restored without times": restore}
DESTINATIONS = {
    "folder": {"dest": "out/"},
    "state": {"dest": "out/", "state": "state/"},
    "table": {"dest": "sqlite:///shop.db", "table": "t"},
    "bucket": {"dest": "gs://lake/out/"},
}


def loaded_ids(gcs, kind):
    if kind == "table":
        with closing(sqlite3.connect("shop.db")) as database:
            return sorted(each for (each,) in database.execute("SELECT id FROM t"))
    return ids(gcs) if kind == "bucket" else local_ids("out")


@pytest.mark.parametrize(
    ("kind", "move"),
    [(kind, move) for kind in DESTINATIONS for move in [*MOVES, "copied"] if (kind, move) != ("bucket", "copied")],
)
def test_a_moved_project_reloads_nothing(gcs, tmp_path, monkeypatch, kind, move):
    where = DESTINATIONS[kind]
    for name in ("a", "sub/b"):
        deliver(tmp_path / f"project/in/{name}.csv", table(name))
    monkeypatch.chdir(tmp_path / "project")
    ingest("in/", **where)
    MOVES.get(move, copy_anew)(tmp_path / "project", tmp_path / "project2")
    monkeypatch.chdir(tmp_path / "project2")
    deliver(Path("in/c.csv"), table("c"))
    status = bucketline.status("in/", **where)
    assert (status.loaded, status.pending, len(ingest("in/", **where, dry_run=True).files)) == (2, 1, 1)
    assert bucketline.reset(file="in/a.csv", **where).count == 1
    assert [ingest("in/", **where).loaded for _ in range(2)] == [1, 0]
    assert (loaded_ids(gcs, kind), bucketline.status(**where).loaded) == (["a", "c", "sub/b"], 3)


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(("old", "new", "source"), [("in", "inbox", "inbox"), ("in/sub", "in/old", "in")])
def test_a_moved_source_or_subfolder_reloads_nothing(tmp_path, move, old, new, source):
    deliver(tmp_path / "in/sub/a.csv", table("a"))
    ingest(tmp_path / "in", tmp_path / "out")
    MOVES[move](tmp_path / old, tmp_path / new)
    assert ingest(tmp_path / source, tmp_path / "out").files == []


def test_a_moved_destination_keeps_its_ledger(tmp_path):
    deliver(tmp_path / "in/a.csv", table("a"))
    ingest(tmp_path / "in", tmp_path / "out")
    (tmp_path / "out").rename(tmp_path / "lake")
    (tmp_path / "out").mkdir()
    deliver(tmp_path / "in/b.csv", table("b"))
    ingest(tmp_path / "in", tmp_path / "lake")
    assert (local_ids(tmp_path / "lake"), local_ids(tmp_path / "out")) == (["a", "b"], [])


@pytest.mark.parametrize("other", ["other", "state"])
def test_a_local_state_still_serves_one_destination(tmp_path, other):
    deliver(tmp_path / "in/a.csv", table("a"))
    ingest(tmp_path / "in", tmp_path / "out", state=tmp_path / "state")
    (tmp_path / "other").mkdir()
    with pytest.raises(errors.UsageError, match="belongs to"):
        ingest(tmp_path / "in", tmp_path / other, state=tmp_path / "state")


def test_a_file_corrected_after_the_move_replaces_its_rows(gcs, tmp_path, monkeypatch):
    deliver(tmp_path / "v1/in/a.csv", table("old"))
    monkeypatch.chdir(tmp_path / "v1")
    ingest("in/", **DESTINATIONS["table"], write="replace_file")
    (tmp_path / "v1").rename(tmp_path / "v2")
    deliver(tmp_path / "v2/in/a.csv", table("new"))
    ingest("in/", **DESTINATIONS["table"], write="replace_file").raise_for_failure()
    assert loaded_ids(gcs, "table") == ["new"]


def test_unfinished_work_follows_the_move(tmp_path):
    deliver(tmp_path / "p/in/a.csv", table("a"))
    (tmp_path / "p/out").mkdir()
    blockers = [deliver(tmp_path / f"p/out/{year}", "") for year in range(2020, 2100)]

    def run(project):
        return ingest(tmp_path / project / "in", tmp_path / project / "out", after=f"move:{tmp_path / project}/done/")

    with pytest.raises(errors.DiskError):
        run("p")
    for blocker in blockers:
        blocker.unlink()
    copy_and_remove(tmp_path / "p", tmp_path / "q")
    run("q").raise_for_failure()
    assert (local_ids(tmp_path / "q/out"), os.listdir(tmp_path / "q/done"), os.listdir(tmp_path)) == (
        ["a"],
        ["a.csv"],
        ["q"],
    )


def test_a_folder_that_is_renamed_each_day_and_made_again_loads_each_delivery_once(tmp_path):
    for number in range(3):
        deliver(tmp_path / "in/today/orders.csv", table(number))
        ingest(tmp_path / "in", tmp_path / "out").raise_for_failure()
        (tmp_path / "in/today").rename(tmp_path / f"in/day{number}")
    assert (ingest(tmp_path / "in", tmp_path / "out").loaded, local_ids(tmp_path / "out")) == (0, ["0", "1", "2"])


@pytest.mark.parametrize("folders", [("2026-01-01", "2026-01-02"), ("eu", "us")])
def test_another_folder_with_the_same_names_is_no_move(tmp_path, folders):
    for number, folder in enumerate(folders):
        deliver(tmp_path / folder / "orders.csv", table(number), day(number))
        deliver(tmp_path / folder / "countries.csv", table("DE"), day(number))
        assert ingest(tmp_path / folder, tmp_path / "out").loaded == 2
        shutil.rmtree(tmp_path / folder)
