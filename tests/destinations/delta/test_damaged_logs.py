"""A log that has lost some of its files, or has got them back."""

import re
import shutil
import signal

import pytest

import bucketline
from bucketline.core.errors import StateError
from tests.destinations.delta.test_exactly_once import COMMIT, LEDGER, append, interrupted, on
from tests.destinations.delta.test_restores import (
    append_other,
    follow_advice,
    load_days,
    merge_with_new_column,
    reset_as_advised,
)
from tests.ingestion.support import advised


def take_away(lake, is_lost):
    """`is_lost` is given a file's version, which is None for the pointer, and whether it is an entry."""
    (away := lake.folder / "away").mkdir(exist_ok=True)
    for file in list((lake.path() / "_delta_log").iterdir()):
        if is_lost(int(file.name[:20]) if file.name[0] == "0" else None, file.suffix == ".json"):
            file.rename(away / file.name)


def put_back(lake):
    shutil.copytree(lake.folder / "away", lake.path() / "_delta_log", dirs_exist_ok=True)


def checkpointed(lake):
    """Versions 0 to 3, with a checkpoint of the last."""
    load_days(lake, 4)
    lake.table().create_checkpoint()


DAMAGES = {
    "every entry": lambda version, is_entry: is_entry,
    "all but the pointer": lambda version, is_entry: version is not None,
    "all but the checkpoint": lambda version, is_entry: is_entry or version is None,
    "later entries": lambda version, is_entry: is_entry and version >= 2,
    "later entries and the checkpoint": lambda version, is_entry: (version or 0) >= 2,
    "the checkpoint's entry": lambda version, is_entry: is_entry and version == 3,
    "the first entry and the checkpoint": lambda version, is_entry: not is_entry or version == 0,
    "a middle entry and the checkpoint": lambda version, is_entry: not is_entry or version == 1,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_partly_lost_log_is_neither_read_nor_written_until_it_is_cut_back(lake, cli, damage):
    checkpointed(lake)
    take_away(lake, DAMAGES[damage])
    lake.drop("4.csv", "id\n4\n")
    before = sorted(lake.path().rglob("*"))
    for command in (["read", lake.dest], ["status", lake.dest, "--check"], ["reset", lake.dest, "--undone", "--yes"]):
        assert cli(*command).code == 1
    with pytest.raises(StateError, match="is missing") as refusal:
        lake.ingest()
    assert sorted(lake.path().rglob("*")) == before
    if last := re.search(r"go back to version (\d+), move _last_checkpoint and", str(refusal.value)):
        take_away(lake, lambda version, _: version is None or version > int(last[1]))
    else:
        assert "move _delta_log/ out" in str(refusal.value)
        (lake.path() / "_delta_log").rename(lake.folder / "old")
    follow_advice(lake, cli, "has lost .* old Parquet files then stay")
    assert (lake.ingest().loaded, lake.rows("id")) == (0, list("01234"))


def test_a_partly_lost_log_that_is_restored_goes_on(lake):
    checkpointed(lake)
    take_away(lake, DAMAGES["every entry"])
    lake.drop("4.csv", "id\n4\n")
    with pytest.raises(StateError, match="Restore the missing entries"):
        lake.ingest()
    put_back(lake)
    assert (lake.ingest().loaded, lake.rows("id")) == (1, list("01234"))


def test_entries_that_a_checkpoint_stands_for_may_be_lost(lake):
    load_days(lake, 2)
    append_other(lake)
    lake.table().create_checkpoint()
    take_away(lake, lambda version, is_entry: version == 1)
    lake.load("2.csv", "id\n2\n")
    assert lake.rows("id") == list("012x")


def test_a_table_below_the_source_is_known_by_its_pointer_alone(lake):
    checkpointed(lake)
    take_away(lake, DAMAGES["all but the pointer"])
    with pytest.raises(StateError, match="is missing"):
        list(bucketline.read(f"{lake.folder}/**.parquet"))


@pytest.mark.parametrize(("days", "first_lost"), [(1, 0), (3, 0), (3, 1), (3, 2)])
def test_a_log_that_comes_back_after_the_reset_doubles_nothing(lake, cli, days, first_lost):
    load_days(lake, days)
    take_away(lake, lambda version, _: version >= first_lost)
    reset_as_advised(lake, cli, "has lost")
    put_back(lake)
    lake.drop("9.csv", "id\n9\n")
    assert cli("status", lake.dest, "--check").code == 1
    assert follow_advice(lake, cli, "has regained loads").loaded == 1
    assert (lake.ingest().loaded, lake.rows("id")) == (0, [*"012"[:days], "9"])


@pytest.mark.parametrize("meanwhile", ["reload", "merge", "restore", "another table"])
def test_nor_does_one_with_more_of_a_history(lake, cli, meanwhile):
    load_days(lake)
    if meanwhile == "merge":
        merge_with_new_column(lake)
    if meanwhile == "restore":
        lake.table().restore(1)
    take_away(lake, lambda *_: True)
    if meanwhile == "another table":
        append_other(lake)
    reset_as_advised(lake, cli, "has lost|made anew")
    if meanwhile == "reload":
        lake.load("3.csv", "id\n3\n")
    shutil.rmtree(lake.path() / "_delta_log")
    put_back(lake)
    lake.drop("3.csv", "id\n3\n")
    follow_advice(lake, cli, "ledger is wrong")
    assert (lake.ingest().loaded, lake.rows("id")) == (0, list("0123"))


def lose_and_reset(bucket, days, first_lost):
    """Gives what puts the entries back."""
    load_days(bucket, days)
    lost = {name: bucket.gcs.get("lake", name) for name in bucket.gcs.names("lake", "t/_delta_log/")[first_lost:]}
    for name in lost:
        bucket.gcs.delete("lake", name)
    bucketline.reset(bucket.dest, undone=True, yes=True)
    bucket.drop("9.csv", "id\n9\n")

    def bring_back(*, overwrite=True):
        for name in lost.keys() - (() if overwrite else bucket.gcs.names("lake")):
            bucket.gcs.put("lake", name, lost[name])

    return bring_back


def assert_whole_after_reset(bucket, days):
    with pytest.raises(StateError, match="ledger is wrong"):
        bucket.ingest()
    bucketline.reset(bucket.dest, undone=True, yes=True)
    assert (bucket.ingest().loaded, bucket.ingest().loaded) == (1, 0)
    assert (bucket.rows("id"), bucket.leftovers()) == ([*"012"[:days], "9"], [])


@pytest.mark.slow
def test_entries_that_come_back_after_the_reload_was_killed_double_nothing(bucket, cli):
    def kill(call):
        run.kill()
        run.wait()

    bring_back = lose_and_reset(bucket, 3, 1)
    bucket.gcs.after("upload", "t/_bucketline/log/*", callback=kill)
    run = cli.start("ingest", bucket.source, bucket.dest, "--output-format", "delta")
    assert run.wait() == -signal.SIGKILL
    bring_back()
    assert_whole_after_reset(bucket, 3)


@pytest.mark.parametrize(("days", "first_lost"), [(1, 0), (3, 1)])
@pytest.mark.parametrize("reload", ["is interrupted", "is about to commit", "has committed"])
def test_nor_do_they_at_any_other_step_of_the_reload(bucket, days, first_lost, reload):
    bring_back = lose_and_reset(bucket, days, first_lost)
    if reload == "is about to commit":
        bucket.gcs.before(*on(COMMIT), callback=lambda call: bring_back())
    else:
        bucket.ingest() if reload == "has committed" else interrupted(bucket, COMMIT, bucket.ingest)
        bring_back()
    assert_whole_after_reset(bucket, days)


@pytest.mark.parametrize("first_lost", [0, 1])
def test_entries_that_come_back_on_top_of_the_reload_must_go_again(bucket, first_lost):
    bring_back = lose_and_reset(bucket, 3, first_lost)
    bucket.ingest()
    before = bucket.gcs.names("lake")
    bring_back(overwrite=False)
    for command in (bucket.ingest, lambda: bucketline.reset(bucket.dest, undone=True, yes=True)):
        with pytest.raises(StateError, match="Move the entries that were put back out"):
            command()
    for name in set(bucket.gcs.names("lake")).difference(before):
        bucket.gcs.delete("lake", name)
    assert (bucket.ingest().loaded, bucket.rows("id")) == (0, list("0129"))


def test_the_lost_entry_of_an_open_load_finds_its_files_when_it_comes_back(bucket):
    load_days(bucket, 2)
    bucket.drop("2.csv", "id\n2\n")
    interrupted(bucket, LEDGER, bucket.ingest, skip=1)
    bring_back = lose_and_reset(bucket, 0, 1)
    interrupted(bucket, COMMIT, bucket.ingest)
    bring_back()
    assert_whole_after_reset(bucket, 3)


def test_an_open_load_does_not_hide_a_lost_entry_whose_place_another_writer_has_taken(bucket, cli):
    load_days(bucket, 2)
    bucket.drop("2.csv", "id\n2\n")
    interrupted(bucket, COMMIT, bucket.ingest)
    bucket.gcs.delete("lake", f"t/_delta_log/{1:020}.json")
    bucket.as_other_writer(lambda path: append(path, id=["x"], _source_file=["x"]))
    assert follow_advice(bucket, cli, "has lost the latest").loaded == 2
    assert (bucket.ingest().loaded, bucket.rows("id")) == (0, list("012x"))


def test_a_log_that_is_cut_back_to_a_restore(lake, cli):
    load_days(lake, 2)
    lake.table().restore(0)
    follow_advice(lake, cli)
    take_away(lake, lambda version, _: version == 3)
    assert (follow_advice(lake, cli, "has lost").loaded, lake.rows("id")) == (1, ["0", "1"])


@pytest.mark.parametrize(
    "harm", [lambda lake: lake.table().restore(0), lambda lake: shutil.rmtree(lake.path() / "_delta_log")]
)
def test_a_check_fails_while_ingest_is_refused(lake, cli, harm):
    load_days(lake, 2)
    assert cli("status", lake.dest, "--check").code == 0
    harm(lake)
    assert (cli("status", lake.dest).code, cli("status", lake.dest, "--check").code) == (0, 1)
    with pytest.raises(StateError) as refusal:
        bucketline.status(lake.dest, check=True)
    cli(*advised(str(refusal.value), "reset"), "--yes")
    lake.ingest()
    assert (cli("status", lake.dest, "--check").code, lake.rows("id")) == (0, ["0", "1"])


def test_a_check_fails_for_a_ledger_that_is_older_than_its_table(lake):
    load_days(lake, 1)
    shutil.copytree(ledger := lake.path() / "_bucketline", lake.folder / "old")
    lake.load("1.csv", "id\n1\n")
    shutil.rmtree(ledger)
    (lake.folder / "old").rename(ledger)
    with pytest.raises(StateError, match="Restore the whole ledger"):
        bucketline.status(lake.dest, check=True)


def test_a_watch_stops_at_a_checkpoint_whose_entries_it_never_saw(bucket):
    def leave_checkpoint(call):
        bucket.gcs.put("lake", f"t/_delta_log/{5:020}.checkpoint.parquet", b"")

    load_days(bucket, 1)
    bucket.gcs.before("list", bucket="drop", callback=leave_checkpoint, skip=2)
    with pytest.raises(StateError, match="reached version 5"):
        bucket.ingest(watch="10ms", timeout=60)
