"""One commit for each load, through failures, overlapping runs and other writers' commits."""

import json
import shutil
from contextlib import suppress

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import bucketline
from bucketline.core.errors import BucketlineError, StateError, UsageError
from tests.destinations.delta.support import errors, lines
from tests.ingestion.support import advised

MERGE = {"write": "merge", "primary_key": "id"}
COMMIT = {"operation": "upload", "name": "t/_delta_log/*.json"}
LEDGER = {"operation": "upload", "name": "t/_bucketline/log/*"}


def on(step):
    return step["operation"], step["name"]


def interrupted(bucket, step, work, **fault):
    bucket.gcs.fail(*on(step), times=None, **fault)
    with pytest.raises(BucketlineError):
        work(retry_for=0)
    bucket.gcs.clear_faults()


def append(path, **columns):
    write_deltalake(path, pa.table(columns), mode="append", schema_mode="merge" if "extra" in columns else None)


def other_row(key):
    return lambda path: append(path, id=[key], v=["other"], _source_file=pa.nulls(1, pa.string()))


@pytest.mark.parametrize("options", [{}, MERGE, {"write": "replace_file"}], ids=["append", "merge", "replace_file"])
@pytest.mark.parametrize(("step", "skip"), [(COMMIT, 0), (LEDGER, 1)], ids=["before the commit", "after it"])
def test_the_next_run_finishes_a_load_without_its_source(bucket, step, skip, options):
    bucket.load("a.csv", "id,v\n1,a\n", **options)
    bucket.drop("b.csv", "id,v\n2,b\n3\n")
    options = {**options, "bad_rows": "gs://lake/bad/"}
    interrupted(bucket, step, lambda **more: bucket.ingest(**options, **more), skip=skip)
    bucket.gcs.delete("drop", "in/b.csv")
    bucket.as_other_writer(other_row("9"))
    assert (bucket.ingest(**options).loaded, bucket.ingest(**options).loaded) == (1, 0)
    assert (bucket.rows("id"), len(bucket.gcs.names("lake", "bad/")), bucket.leftovers()) == (["1", "2", "9"], 1, [])


def test_a_lost_reply_to_the_commit_doubles_nothing(bucket):
    fault = bucket.gcs.lose_reply(*on(COMMIT))
    assert bucket.load("a.csv", "id\n1\n").loaded == fault.hits == 1
    assert bucket.rows("id") == ["1"]


def test_the_marker_outlasts_checkpoints_compaction_and_the_cleaning_of_the_log(bucket):
    bucket.load("a.csv", "id,v\n1,a\n")
    bucket.drop("b.csv", "id,v\n2,b\n")
    interrupted(bucket, LEDGER, bucket.ingest, skip=1)
    bucket.as_other_writer(lambda path: (DeltaTable(path).optimize.compact(), DeltaTable(path).create_checkpoint()))
    bucketline.compact(bucket.dest, vacuum=0)
    for version in (0, 1):
        bucket.gcs.delete("lake", f"t/_delta_log/{version:020}.json")
    bucket.load("c.csv", "id,v\n3,c\n")
    assert bucket.rows("id") == ["1", "2", "3"]


def update(path):
    DeltaTable(path).update({"v": "'other'"}, predicate="id = '2'")


@pytest.mark.parametrize(
    ("options", "change", "expected", "reads"),
    [
        ({}, other_row("9"), "1a 1b 2a 9other", 1),
        ({}, lambda path: append(path, id=["9"], v=["other"], extra=[1]), "1a 1b 2a 9other", 2),
        (MERGE, other_row("9"), "1b 2a 9other", 1),
        (MERGE, update, "1b 2other", 2),
        ({"write": "replace", "mode": "last_unprocess"}, other_row("9"), "1b", 1),
        ({"write": "replace", "mode": "last_unprocess"}, update, "1b", 1),
    ],
)
def test_a_load_follows_another_writers_commit_or_starts_again(bucket, options, change, expected, reads):
    bucket.load("a.csv", "id,v\n1,a\n2,a\n", **options)
    bucket.gcs.before(*on(COMMIT), callback=lambda call: bucket.as_other_writer(change))
    assert bucket.load("b.csv", "id,v\n1,b\n", **options).loaded == 1
    assert " ".join(map("".join, bucket.rows("id", "v"))) == expected
    assert sum(call.operation == "download" and call.name == "in/b.csv" for call in bucket.gcs.calls) == reads
    assert bucket.leftovers() == []


def test_a_widening_covers_rows_that_another_writer_has_just_added(bucket):
    bucket.load("a.ndjson", lines({"id": 1, "v": "a"}))
    bucket.gcs.before(*on(COMMIT), callback=lambda call: bucket.as_other_writer(other_row(2)))
    bucket.load("b.ndjson", lines({"id": 2.5}))
    assert bucket.rows("id", reader="polars") == [1, 2, 2.5]


@pytest.mark.parametrize("step", [LEDGER, COMMIT], ids=["before the claim", "before the commit"])
@pytest.mark.parametrize("options", [{}, MERGE], ids=["append", "merge"])
def test_overlapping_runs_load_each_file_once_and_their_counts_add_up(bucket, step, options):
    bucket.load("a.ndjson", lines({"id": 1}), **options)
    bucket.drop("b.ndjson", lines({"id": 2}))
    others = []

    def overtake(call):
        bucket.drop("c.ndjson", lines({"id": 3.5}))
        others.append(bucket.ingest(**options))

    bucket.gcs.before(*on(step), callback=overtake)
    assert bucket.ingest(**options).loaded + others[0].loaded == 2
    assert (bucket.rows("id"), bucket.leftovers()) == ([1, 2, 3.5], [])


def test_a_load_whose_files_were_vacuumed_before_its_commit_is_loaded_again(bucket):
    bucket.drop("a.csv", "id\n1\n")
    interrupted(bucket, COMMIT, bucket.ingest)
    bucket.gcs.delete("lake", *bucket.data_files())
    assert (bucket.ingest().loaded, bucket.rows("id")) == (1, ["1"])


@pytest.mark.parametrize(("step", "skip"), [(COMMIT, 0), (LEDGER, 1)], ids=["before the commit", "after it"])
def test_an_interrupted_reset_is_finished_by_the_next_run(bucket, step, skip):
    file = bucket.drop("a.csv", "id\n1\n")
    bucket.load("b.csv", "id\n2\n")
    reset = lambda **more: bucketline.reset(bucket.dest, file, delete_rows=True, yes=True, **more)  # noqa: E731
    interrupted(bucket, step, reset, skip=skip)
    assert (bucket.ingest().loaded, bucket.rows("id")) == (1, ["1", "2"])


@pytest.mark.parametrize(("step", "skip"), [(COMMIT, 0), (LEDGER, 1)], ids=["before the commit", "after it"])
def test_reset_also_deletes_the_rows_of_an_unfinished_load(bucket, step, skip):
    bucket.drop("a.csv", "id\n1\n")
    interrupted(bucket, step, bucket.ingest, skip=skip)
    assert bucketline.reset(bucket.dest, all=True, delete_rows=True, yes=True).deleted_rows == 1
    assert (bucket.ingest().loaded, bucket.rows("id")) == (1, ["1"])


def test_a_mistyped_folder_for_bad_rows_can_be_corrected_without_doubling_the_rows(bucket):
    bucket.drop("a.csv", "id,v\n1,a\n2\n")
    with pytest.raises(BucketlineError):
        bucket.ingest(bad_rows="gs://mistyped/bad/")
    bucket.drop("b.csv", "id,v\n3,c\n")
    assert bucket.ingest(bad_rows="gs://lake/bad/").loaded == 2
    assert (bucket.rows("id"), len(bucket.gcs.names("lake", "bad/"))) == (["1", "3"], 1)


def test_sources_are_removed_only_once_the_table_has_their_rows(bucket):
    bucket.drop("a.csv", "id\n1\n")
    interrupted(bucket, COMMIT, lambda **more: bucket.ingest(after="delete", **more))
    assert bucket.gcs.names("drop") == ["in/a.csv"]
    bucket.ingest(after="delete")
    assert (bucket.gcs.names("drop"), bucket.rows("id")) == ([], ["1"])


def test_a_ledger_that_is_behind_its_table_or_gone_is_refused(lake):
    lake.load("a.csv", "id\n1\n")
    shutil.copytree(ledger := lake.path() / "_bucketline", lake.folder / "backup")
    lake.load("b.csv", "id\n2\n")
    shutil.rmtree(ledger)
    shutil.copytree(lake.folder / "backup", ledger)
    with pytest.raises(StateError, match="files would load twice"):
        lake.ingest()
    shutil.rmtree(ledger)
    with pytest.raises(UsageError, match="has the commits of earlier loads"):
        lake.ingest()
    lake.ingest(baseline=True)
    lake.load("c.csv", "id\n3\n")
    assert lake.rows("id") == ["1", "2", "3"]


def test_plain_objects_and_a_table_are_never_mixed(lake, cli):
    lake.load("a.csv", "id\n1\n")
    lake.drop("a.csv", "id\n22\n")
    with pytest.raises(UsageError, match="is a Delta table"):
        lake.ingest(output_format="parquet")
    assert cli(*advised(errors(lake.ingest())[0], "ingest")).code == 0
    assert (errors(lake.ingest()), lake.rows("id")) == ([], ["1"])
    lake.dest = f"{lake.folder}/plain/"
    lake.ingest(output_format="parquet")
    with pytest.raises(UsageError, match="holds the plain objects"):
        lake.ingest()


def test_an_append_reads_no_more_of_a_long_log_than_of_a_short_one(bucket):
    def log_requests(number):
        first = len(bucket.gcs.calls)
        bucket.load(f"{number}.csv", f"id\n{number}\n", after="delete")
        return sum("_delta_log" in f"{call.name}{call.query}" for call in bucket.gcs.calls[first:])

    counts = list(map(log_requests, range(23)))
    assert max(counts[12:20] + counts[21:]) <= counts[3] + 1  # The checkpoint's pointer.
    assert json.loads(bucket.gcs.get("lake", "t/_delta_log/_last_checkpoint"))["version"] == 20
    for version in range(20):
        bucket.gcs.delete("lake", f"t/_delta_log/{version:020}.json")
    assert len(bucket.rows("id", reader="polars")) == 23


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_the_log_has_the_bounds_of_values_and_the_ledger_has_none(bucket, is_interrupted):
    file = bucket.drop("a.ndjson", lines({"who": "Zelda", "pay": {"net": 1}, "n": 1}))
    bucket.drop("b.ndjson", lines({"who": "Yorick", "n": 2}))
    if is_interrupted:
        interrupted(bucket, COMMIT, bucket.ingest)
    bucket.ingest()
    [add] = pa.table(bucket.table().get_add_actions(flatten=True)).to_pylist()
    assert (add["min.who"], add["max.who"], add["max.n"], add["max._source_file"][-8:]) == (
        "Yorick",
        "Zelda",
        2,
        "b.ndjson",
    )
    bucketline.reset(bucket.dest, file, delete_rows=True, yes=True)
    ledger = b"".join(bucket.gcs.get("lake", name) for name in bucket.gcs.names("lake", "t/_bucketline/"))
    assert (b"numRecords" in ledger, b"Zelda" in ledger, b"Yorick" in ledger) == (True, False, False)


@pytest.mark.parametrize("step", [COMMIT, {"operation": "delete", "name": "t/_bucketline/unclaimed/*"}])
def test_vacuum_removes_what_an_interrupted_compaction_left_and_no_more(bucket, step):
    for key in range(2):
        bucket.load(f"{key}.csv", f"id\n{key}\n")
    bucket.gcs.fail(*on(step), times=None)
    with suppress(BucketlineError):
        bucketline.compact(bucket.dest, retry_for=0)
    bucket.gcs.clear_faults()
    assert (len(bucket.data_files()), len(bucket.leftovers())) == (3, 1)
    bucketline.compact(bucket.dest, vacuum="7d")
    assert (len(bucket.data_files()), bucket.leftovers(), bucket.rows("id")) == (3, [], ["0", "1"])
    bucketline.compact(bucket.dest, vacuum=0)
    assert (len(bucket.data_files()), bucket.rows("id")) == (1, ["0", "1"])


def test_vacuum_spares_the_files_of_a_compaction_that_can_still_commit(bucket):
    for key in range(2):
        bucket.load(f"{key}.csv", f"id\n{key}\n")
    bucket.gcs.before(*on(COMMIT), callback=lambda call: bucketline.compact(bucket.dest, vacuum=0, object_size=1))
    assert (bucketline.compact(bucket.dest).joined, bucket.rows("id")) == (2, ["0", "1"])


def test_a_load_that_is_interrupted_while_it_is_called_off_leaves_no_file(bucket):
    bucket.load("a.csv", "id,v\n1,a\n2,a\n", **MERGE)
    bucket.drop("b.csv", "id,v\n1,b\n")
    bucket.gcs.before(*on(COMMIT), callback=lambda call: bucket.as_other_writer(update))
    interrupted(bucket, {"operation": "delete", "name": "t/2*"}, lambda **more: bucket.ingest(**MERGE, **more))
    bucket.ingest(**MERGE)
    bucketline.compact(bucket.dest, vacuum=0)
    assert (bucket.rows("v"), len(bucket.data_files())) == (["b", "other"], 1)
