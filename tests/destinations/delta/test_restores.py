"""A table that someone restores to an earlier version, drops or makes anew."""

import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import bucketline
from bucketline.core.errors import NotFound, StateError
from tests.ingestion.support import advised


def load_days(lake, count=3, **options):
    for day in range(count):
        lake.load(f"{day}.csv", f"id\n{day}\n", **options)


def reset_as_advised(lake, cli, cause, **options):
    with pytest.raises(StateError, match=cause) as refusal:
        lake.ingest(**options)
    assert cli(*advised(str(refusal.value), "reset")).code == 0


def follow_advice(lake, cli, cause="was restored to an earlier version", **options):
    reset_as_advised(lake, cli, cause, **options)
    return lake.ingest(**options)


def append_other(lake):
    write_deltalake(lake.path(), pa.table({"id": ["x"], "_source_file": ["x"]}), mode="append")


def clean_log(lake):
    """As another writer does, with the entries before a checkpoint."""
    (table := lake.table()).create_checkpoint()
    for version in range(table.version()):
        (lake.path() / f"_delta_log/{version:020}.json").unlink(missing_ok=True)


def merge_with_new_column(lake):
    """deltalake then gives the table another id."""
    rows = pa.table({"id": ["0"], "extra": [1]})
    lake.table().merge(rows, "s.id = t.id", "s", "t", merge_schema=True).when_matched_update_all().execute()


@pytest.mark.parametrize("options", [{}, {"write": "merge", "primary_key": "id"}, {"partition_by": "p=id"}])
def test_the_undone_files_are_named_and_load_again(lake, cli, caplog, options):
    load_days(lake, **options)
    bucketline.compact(lake.dest)
    lake.table().restore(0)
    lake.drop("3.csv", "id\n3\n")
    status = bucketline.status(lake.dest)
    assert (status.loaded, status.pending, "was restored" in caplog.text) == (1, 3, True)
    assert bucketline.reset(lake.dest, undone=True).count == 2
    assert follow_advice(lake, cli, **options).loaded == 3
    assert (lake.ingest(**options).loaded, lake.rows("id")) == (0, ["0", "1", "2", "3"])


def test_a_restore_to_a_time_is_found_behind_other_commits_and_a_checkpoint(lake, cli):
    load_days(lake, 2)
    time = datetime.now(UTC)
    lake.load("2.csv", "id\n2\n")
    lake.table().restore(time)
    for _ in range(20):
        append_other(lake)
    lake.table().create_checkpoint()
    assert follow_advice(lake, cli).loaded == 1
    assert lake.rows("id") == ["0", "1", "2", *"x" * 20]


def test_a_file_that_is_removed_stays_out(lake, cli):
    load_days(lake)
    lake.table().restore(1)
    (lake.folder / "in/2.csv").unlink()
    assert follow_advice(lake, cli).loaded == 0
    lake.load("3.csv", "id\n3\n")
    assert lake.rows("id") == ["0", "1", "3"]


def test_an_undone_correction_is_made_again(lake, cli):
    load_days(lake, 2, write="replace_file")
    lake.load("1.csv", "id\n11\n", write="replace_file")
    lake.table().restore(1)
    follow_advice(lake, cli, write="replace_file")
    assert lake.rows("id") == ["0", "11"]


def test_rows_that_come_back_are_not_loaded_twice(lake, cli):
    load_days(lake, 2)
    bucketline.reset(lake.dest, f"{lake.source}1.csv", delete_rows=True, yes=True)
    lake.table().restore(1)
    assert (follow_advice(lake, cli).loaded, lake.rows("id")) == (0, ["0", "1"])


def test_a_restore_of_a_restore(lake, cli):
    load_days(lake)
    lake.table().restore(0)
    lake.table().restore(2)
    assert lake.ingest().loaded == 0
    lake.table().restore(0)
    bucketline.reset(lake.dest, undone=True, yes=True)
    lake.table().restore(2)
    assert (follow_advice(lake, cli).loaded, lake.rows("id")) == (0, ["0", "1", "2"])


def test_a_restore_that_undoes_only_other_writers_changes_nothing(lake):
    load_days(lake, 2)
    lake.table().delete("id = '0'")
    lake.table().restore(1)
    with pytest.raises(NotFound, match="No load"):
        bucketline.reset(lake.dest, undone=True, yes=True)
    lake.load("2.csv", "id\n2\n")
    assert lake.rows("id") == ["0", "1", "2"]


def test_resetting_the_file_by_name_is_as_good(lake):
    load_days(lake, 2)
    lake.table().restore(0)
    bucketline.reset(lake.dest, f"{lake.source}1.csv", yes=True)
    assert (lake.ingest().loaded, lake.rows("id")) == (1, ["0", "1"])


@pytest.mark.parametrize("options", [{}, {"write": "replace", "mode": "last_unprocess"}])
def test_a_table_whose_log_is_gone_is_refused_and_can_be_loaded_anew(lake, cli, options):
    load_days(lake, 2, **options)
    rows = lake.rows("id")
    shutil.rmtree(lake.path() / "_delta_log")
    assert follow_advice(lake, cli, "has lost its _delta_log/", **options).loaded == len(rows)
    assert (lake.ingest(**options).loaded, lake.rows("id")) == (0, rows)


@pytest.mark.parametrize("lost", ["_delta_log", f"_delta_log/{1:020}.json"])
def test_a_log_that_is_put_back_goes_on(lake, lost):
    load_days(lake, 2)
    (lake.path() / lost).rename(lake.folder / "away")
    lake.drop("2.csv", "id\n2\n")
    with pytest.raises(StateError, match=r"has lost .* Put (the log|them) back"):
        lake.ingest()
    (lake.folder / "away").rename(lake.path() / lost)
    assert (lake.ingest().loaded, lake.rows("id")) == (1, ["0", "1", "2"])


def test_the_loads_that_an_older_copy_of_the_log_lacks_are_made_again(lake, cli):
    load_days(lake)
    for version in (1, 2):
        (lake.path() / f"_delta_log/{version:020}.json").unlink()
    assert (follow_advice(lake, cli, "has lost the latest entries").loaded, lake.rows("id")) == (2, ["0", "1", "2"])


@pytest.mark.parametrize("days", [1, 2])
@pytest.mark.parametrize("keeps_log", [False, True])
def test_a_table_that_is_made_anew_is_refused_and_can_be_filled_again(lake, cli, days, keeps_log):
    load_days(lake, days)
    if not keeps_log:
        shutil.rmtree(lake.path() / "_delta_log")
    DeltaTable.create(lake.path(), pa.schema({"id": pa.string()}), mode="overwrite")
    assert follow_advice(lake, cli, "has been made anew").loaded == days
    assert (lake.ingest().loaded, lake.rows("id")) == (0, ["0", "1"][:days])


def test_a_table_that_is_made_anew_with_its_rows_takes_them_no_second_time(lake, cli):
    load_days(lake, 2)
    rows = lake.table().to_pyarrow_dataset().to_table()
    shutil.rmtree(lake.path() / "_delta_log")
    write_deltalake(lake.path(), rows)
    reset_as_advised(lake, cli, "has been made anew.*baseline")
    lake.ingest(baseline=True)
    lake.load("2.csv", "id\n2\n")
    assert lake.rows("id") == ["0", "1", "2"]


def test_a_watch_without_new_files_stops_when_its_table_is_dropped(bucket):
    def drop_table(call):
        for name in bucket.gcs.names("lake", "t/_delta_log/"):
            bucket.gcs.delete("lake", name)

    load_days(bucket, 1)
    bucket.gcs.before("list", bucket="drop", callback=drop_table, skip=2)
    with pytest.raises(StateError, match="has lost its _delta_log/"):
        bucket.ingest(watch="10ms", timeout=60)


@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_restore_is_known_after_the_logs_cleaning_by_a_file_that_it_brought_back(lake, cli, is_compacted):
    options = {"write": "replace_file", "partition_by": "p"}
    for name, row in (("a", "0,x"), ("b", "1,y"), ("c", "2,y")):
        lake.load(f"{name}.csv", f"id,p\n{row}\n", **options)
    if is_compacted:
        bucketline.compact(lake.dest)
    version = lake.table().version()
    for name, row in (("d", "3,z"), ("a", "10,x"), ("e", "4,z")):
        lake.load(f"{name}.csv", f"id,p\n{row}\n", **options)
    lake.table().restore(version)
    lake.table().alter.set_table_description("later")
    clean_log(lake)
    assert follow_advice(lake, cli, **options).loaded == 3
    lake.table().update({"id": "'u' || id"}, predicate="p = 'z' OR id = '10'")
    lake.table().alter.set_table_description("later still")
    clean_log(lake)
    assert (lake.ingest(**options).loaded, lake.rows("id")) == (0, ["1", "2", "u10", "u3", "u4"])


def test_rows_that_a_cleaned_restore_brought_back_are_not_loaded_twice(lake, cli):
    load_days(lake, 2)
    bucketline.reset(lake.dest, f"{lake.source}1.csv", delete_rows=True, yes=True)
    lake.table().restore(1)
    append_other(lake)
    clean_log(lake)
    assert (follow_advice(lake, cli).loaded, lake.rows("id")) == (0, ["0", "1", "x"])


def test_a_restore_whose_entry_outlasts_those_of_the_loads(lake, cli):
    load_days(lake)
    lake.table().restore(0)
    clean_log(lake)
    assert (follow_advice(lake, cli).loaded, lake.rows("id")) == (2, ["0", "1", "2"])


def test_a_restore_that_was_answered_is_not_held_against_later_loads(lake, cli):
    load_days(lake, 1, write="replace_file")
    lake.load("0.csv", "id\n00\n", write="replace_file")
    lake.table().restore(0)
    (lake.folder / "in/0.csv").unlink()
    reset_as_advised(lake, cli, "was restored")
    lake.load("1.csv", "id\n1\n")
    lake.table().update({"id": "'11'"}, predicate="id = '1'")
    clean_log(lake)
    assert (lake.ingest().loaded, lake.rows("id")) == (0, ["0", "11"])


@pytest.mark.parametrize(
    "change",
    [
        lambda lake: bucketline.compact(lake.dest, vacuum=0),
        lambda lake: lake.table().delete("id = '1'"),
        lambda lake: lake.table().delete(),
        lambda lake: lake.table().update({"id": "'other'"}),
        merge_with_new_column,
    ],
    ids=["compact", "delete the latest", "delete all", "update", "merge"],
)
def test_other_changes_are_not_taken_for_a_loss_before_or_after_the_logs_cleaning(lake, change):
    load_days(lake, 2, write="replace_file")
    lake.load("1.csv", "id\n1\n1\n", write="replace_file")
    change(lake)
    assert lake.ingest().loaded == 0
    clean_log(lake)
    assert lake.load("2.csv", "id\n2\n").loaded == 1
