"""Undone files that are no longer in the source."""

import shutil

import pytest

import bucketline
from bucketline.errors import StateError
from tests.destinations.delta.test_damaged_logs import put_back, take_away
from tests.destinations.delta.test_restores import load_days
from tests.ingestion.support import advised


def reset(lake):
    return bucketline.reset(lake.dest, undone=True, yes=True).missing or []


def follow(lake, said, **options):
    for line in said.splitlines():
        if line.startswith("Run ingest"):
            lake.ingest(**options)
        elif "bucketline mv" in line:
            _, archived, name, flag = advised(line, "mv")
            bucketline.move(archived, name, literal=flag == "--literal")
    lake.ingest(**options)


def test_the_refusals_advice_brings_archived_files_back(bucket, cli):
    options = {"after": "move:gs://drop/done/"}
    bucket.gcs.put("drop", "done/it's *.csv", "id\nolder\n")
    bucket.load("a.csv", "id\n1\n", **options)
    bucket.load("it's *.csv", "id\n2\n", **options)
    bucket.as_other_writer(lambda path: bucket.table().restore(0))
    with pytest.raises(StateError, match="put back the files that it names") as refusal:
        bucket.ingest(**options)
    [shown] = bucketline.reset(bucket.dest, undone=True).missing
    assert (shown.location, shown.archived_as) == ("gs://drop/in/it's *.csv", "gs://drop/done/it's *.csv.1")
    assert cli(*advised(cli(*advised(str(refusal.value), "reset")).stderr, "mv")).code == 0
    assert (bucket.ingest(**options).loaded, bucket.rows("id")) == (1, ["1", "2"])
    assert bucket.gcs.names("drop") == ["done/a.csv", "done/it's *.csv", "done/it's *.csv.1"]


@pytest.mark.parametrize("write", ["append", "replace_file"])
def test_each_delivery_of_a_recurring_name_comes_back_once(lake, caplog, write):
    options = {"after": f"move:{lake.folder}/done/", "write": write}
    for day in range(3):
        lake.load("export.csv", f"id\n{day}\n", **options)
    rows = lake.rows("id")
    for _ in range(2):
        lake.table().restore(0)
        caplog.clear()
        assert len(reset(lake)) == (2 if write == "append" else 1)
        follow(lake, caplog.text, **options)
        assert lake.rows("id") == rows


def test_a_new_delivery_does_not_pass_for_the_one_that_is_missing(lake, caplog):
    options = {"after": f"move:{lake.folder}/done/"}
    load_days(lake, 2, **options)
    lake.table().restore(0)
    lake.drop("1.csv", "id\n2\n")
    reset(lake)
    follow(lake, caplog.text, **options)
    assert lake.rows("id") == list("012")


def test_an_archive_is_found_after_its_project_has_moved(lake, tmp_path_factory):
    load_days(lake, 2, after=f"move:{lake.folder}/done/")
    moved = shutil.move(lake.folder, tmp_path_factory.mktemp("moved") / "project")
    lake.folder, lake.source, lake.dest = moved, f"{moved}/in/", f"{moved}/t/"
    lake.ingest()
    lake.table().restore(0)
    assert [(file.location, file.archived_as) for file in reset(lake)] == [(f"{moved}/in/1.csv", f"{moved}/done/1.csv")]


@pytest.mark.parametrize("after", ["delete", None])
def test_a_file_that_is_gone_is_named_and_one_that_is_corrected_is_not(lake, caplog, after):
    load_days(lake, 2)
    lake.load("2.csv", "id\n2\n", after=after)
    (lake.folder / "in/2.csv").unlink(missing_ok=True)
    lake.drop("1.csv", "id\n11\n")
    lake.table().restore(0)
    assert [(file.location, file.archived_as) for file in reset(lake)] == [(f"{lake.source}2.csv", None)]
    assert f"Neither the source nor an archive has {lake.source}2.csv" in caplog.text
    lake.load("2.csv", "id\n2\n")
    assert lake.rows("id") == ["0", "11", "2"]


def test_only_the_latest_export_is_missing_from_a_table_that_it_replaced(lake):
    load_days(lake, after="delete", write="replace", mode="last_unprocess")
    lake.table().restore(0)
    assert [file.location for file in reset(lake)] == [f"{lake.source}2.csv"]


def test_a_source_out_of_reach_does_not_stop_the_reset(bucket, caplog):
    load_days(bucket, 2, after="move:gs://drop/done/")
    bucket.as_other_writer(lambda path: bucket.table().restore(0))
    bucket.gcs.fail(bucket="drop", status=403, times=None)
    assert [file.archived_as for file in reset(bucket)] == ["gs://drop/done/1.csv"]
    assert "See for yourself whether the source has gs://drop/in/1.csv" in caplog.text


def test_a_file_that_was_put_back_is_not_loaded_if_the_log_comes_back_too(lake):
    options = {"after": f"move:{lake.folder}/done/"}
    load_days(lake, 2, **options)
    take_away(lake, lambda version, _: version == 1)
    [file] = reset(lake)
    bucketline.move(file.archived_as, file.location)
    put_back(lake)
    assert reset(lake) == []
    assert (lake.ingest(**options).loaded, lake.rows("id")) == (0, ["0", "1"])
