"""Where two intentions would give different data a run asks, and each answer that it names works."""

import os
import re
from datetime import UTC, datetime, timedelta

import pytest

import bucketline
from bucketline import errors
from tests.ingestion.support import advised, day, deliver, ids, ingest, local_ids, table

PATTERN = "gs://drop/in/s_*.csv"


def put(gcs, **days):
    for name, number in days.items():
        gcs.put("drop", f"in/{name}.csv", table(name), created=day(number))


@pytest.mark.parametrize(("answer", "expected"), [(0, ["s_1", "s_2", "s_3"]), (1, ["s_3"])])
def test_a_pattern_asks_before_it_passes_a_new_file_over(gcs, cli, answer, expected):
    put(gcs, s_1=1, s_2=2, s_3=3)
    asked = cli("ingest", PATTERN, "gs://lake/out/")
    assert (asked.code, gcs.names("lake")) == (2, [])
    mode = re.findall(r"--mode (\w+)", asked.stderr)[answer]
    assert (cli("ingest", PATTERN, "gs://lake/out/", "--mode", mode).code, ids(gcs)) == (0, expected)


def test_a_pattern_asks_nothing_while_files_come_one_at_a_time(gcs):
    put(gcs, s_1=1, s_2=2)
    ingest(PATTERN, mode="last_unprocess")
    put(gcs, s_3=3)
    assert [ingest(PATTERN).loaded for _ in range(2)] == [1, 0]


def test_a_pattern_asks_about_a_new_file_that_is_older_than_a_loaded_one(gcs):
    put(gcs, s_2=2)
    ingest(PATTERN)
    put(gcs, s_1=1)
    with pytest.raises(errors.UsageError, match=r"pass over 1 new file, such as gs://drop/in/s_1\.csv"):
        ingest(PATTERN, dry_run=True)


@pytest.mark.parametrize("source", ["gs://drop/in/", "gs://drop/in/a.csv", "gs://drop/in/a*"])
@pytest.mark.parametrize("content", [table(1, 2), table(9)], ids=["grown", "corrected"])
def test_a_loaded_name_with_other_bytes_fails_until_write_says_what_it_means(gcs, source, content):
    gcs.put("drop", "in/a.csv", table(1))
    ingest(source)
    gcs.put("drop", "in/a.csv", content)
    [file] = ingest(source).files
    assert (file.error.code, ids(gcs)) == ("file_changed", ["1"])
    assert "--write append" in bucketline.status(source, "gs://lake/out/").failed_files[0].error.message
    assert ingest(source, write="append").records == content.count("\n") - 1


def test_a_changed_file_fails_alone_and_can_be_skipped(gcs, cli):
    gcs.put("drop", "in/a.csv", table(1))
    ingest(state="gs://lake/state/")
    gcs.put("drop", "in/a.csv", table(2))
    gcs.put("drop", "in/b.csv", table(3))
    run = cli("ingest", "gs://drop/in/", "gs://lake/out/", "--state", "gs://lake/state/")
    assert (run.code, ids(gcs)) == (1, ["1", "3"])
    gcs.put("drop", "in/c.csv", table(4))
    assert cli(*advised(run.stderr, "ingest")).code == 0
    ingest(state="gs://lake/state/").raise_for_failure()
    assert ids(gcs) == ["1", "3", "4"]


@pytest.mark.parametrize("options", [{"after": "delete"}, {"mode": "last_unprocess"}, {"mode": "all"}])
def test_tidying_and_full_exports_expect_other_bytes(gcs, options):
    gcs.put("drop", "in/a.csv", table(1))
    ingest()
    gcs.put("drop", "in/a.csv", table(2))
    assert ingest(**options).loaded == 1


@pytest.mark.parametrize("first", ["", table()])
def test_a_file_that_had_no_rows_cannot_double_any(gcs, first):
    gcs.put("drop", "in/a.csv", first)
    ingest()
    gcs.put("drop", "in/a.csv", table(1))
    assert ingest().loaded == 1


@pytest.mark.parametrize(("answer", "expected"), [(0, ["s_10"]), (1, ["s_8"])])
def test_the_newest_is_asked_about_when_names_contradict_write_times(gcs, cli, answer, expected):
    put(gcs, s_9=1, s_10=2, s_8=3)
    words = ["ingest", PATTERN, "gs://lake/out/", "--mode", "last_unprocess"]
    asked = cli(*words)
    assert (asked.code, gcs.names("lake")) == (2, [])
    assert (cli(*words, "--pick", re.findall(r"--pick (\w+)", asked.stderr)[answer]).code, ids(gcs)) == (0, expected)


@pytest.mark.parametrize(
    "days", [{"s_2": 1, "s_1": 2, "s_3": 3}, {"s_9": 1, "s_10": 2}, {"s_b": 1, "s_a": 2}, {"s_1": 1, "s_2": 1}]
)
def test_nothing_is_asked_when_both_orders_give_one_newest_or_names_give_none(gcs, days):
    put(gcs, **days)
    ingest(PATTERN, mode="last_unprocess")
    assert ids(gcs) == [[*days][-1]]


def test_a_late_export_is_asked_about_and_order_is_no_question_for_appending(gcs):
    put(gcs, s_2=1)
    ingest(PATTERN)
    put(gcs, s_1=2)
    with pytest.raises(errors.UsageError, match='pick="name"'):
        ingest(PATTERN)
    assert ingest(PATTERN, mode="all_unprocess").loaded == 1


@pytest.mark.parametrize("marker", ["", "9e107d9d372bb6826bd81d3542a419d6  export_1.csv\n"])
@pytest.mark.parametrize("name", ["export_1.done", "export_1.csv.md5"])
def test_a_marker_is_never_the_newest_export(gcs, name, marker):
    gcs.put("drop", "in/export_1.csv", table(1), created=day(1))
    gcs.put("drop", f"in/{name}", marker, created=day(2))
    runs = [ingest("gs://drop/in/export_*", after="delete") for _ in range(2)]
    assert ([(run.loaded, run.left_out) for run in runs], ids(gcs)) == ([(1, 1), (0, 1)], ["1"])


@pytest.mark.parametrize("touched", ["export_1.csv", "export_2.csv"], ids=["passed over", "loaded"])
@pytest.mark.parametrize(
    "options", [{}, {"mode": "last_unprocess"}, {"mode": "last_unprocess", "pick": "last_modified"}]
)
def test_touching_an_old_export_changes_nothing(tmp_path, touched, options):
    source = f"{tmp_path}/in/export_*.csv"
    for numbers in ([1, 2], [3]):
        for number in numbers:
            deliver(tmp_path / f"in/export_{number}.csv", table(number), day(number))
        ingest(source, tmp_path / "out", mode="last_unprocess")
    os.utime(tmp_path / "in" / touched)
    assert [ingest(source, tmp_path / "out", **options).loaded for _ in range(2)] == [0, 0]
    deliver(tmp_path / "in/export_4.csv", table(4), day(4))
    ingest(source, tmp_path / "out", **options)
    assert local_ids(tmp_path / "out") == ["2", "3", "4"]


def test_a_passed_over_name_that_gets_other_bytes_of_the_same_size_is_new(tmp_path):
    deliver(tmp_path / "in/mon.csv", table(1), day(1))
    deliver(tmp_path / "in/tue.csv", table(2), day(2))
    ingest(tmp_path / "in", tmp_path / "out", mode="last_unprocess")
    deliver(tmp_path / "in/mon.csv", table(3), day(8))
    ingest(tmp_path / "in", tmp_path / "out", mode="last_unprocess")
    assert local_ids(tmp_path / "out") == ["2", "3"]


@pytest.mark.parametrize("options", [{}, {"mode": "last_unprocess"}])
def test_a_file_dated_next_year_does_not_hold_back_later_exports(tmp_path, options):
    source, next_year = f"{tmp_path}/in/export_*.csv", datetime.now(UTC) + timedelta(days=365)
    deliver(tmp_path / "in/export_0.csv", table(0), day(-400))
    deliver(tmp_path / "in/export_1.csv", table(1), next_year)
    assert [ingest(source, tmp_path / "out", mode="last_unprocess").loaded for _ in range(2)] == [1, 0]
    deliver(tmp_path / "in/export_2.csv", table(2))
    assert [ingest(source, tmp_path / "out", **options).loaded for _ in range(2)] == [1, 0]
    assert local_ids(tmp_path / "out") == ["1", "2"]


@pytest.mark.parametrize("options", [{}, {"partition_by": "id", "output_format": "parquet", "object_prefix": "a/b-"}])
@pytest.mark.parametrize("way_on", ["state", "baseline", "reset"])
def test_outputs_without_a_ledger_are_refused(gcs, cli, options, way_on):
    put(gcs, a=1)
    ingest(state="gs://lake/state/", **options)
    written = gcs.names("lake")
    for mistake in ({}, {"state": "gs://lake/mistyped/"}, {"dry_run": True}):
        with pytest.raises(errors.UsageError, match=r"`state`.*baseline=True.*afresh") as refusal:
            ingest(**mistake, **options)
    assert gcs.names("lake") == written
    if way_on == "baseline":
        ingest(baseline=True, **options)
    elif way_on == "reset":
        assert cli(*advised(str(refusal.value), "reset")).code == 0
    put(gcs, b=2)
    result = ingest(state="gs://lake/state/" if way_on == "state" else None, **options)
    assert result.loaded == (2 if way_on == "reset" else 1)


def test_a_baseline_with_no_file_to_mark_is_a_way_on_too(gcs):
    put(gcs, a=1)
    ingest(after="delete")
    bucketline.delete("gs://lake/out/_bucketline/", include="**")
    ingest(baseline=True)
    put(gcs, b=2)
    assert ingest().loaded == 1


def test_what_a_sink_or_a_nested_destination_wrote_is_no_sign_of_a_lost_ledger(gcs, cli):
    put(gcs, a=1)
    assert cli("write", "gs://lake/out/", stdin='{"id":"event"}\n').code == 0
    ingest(dest="gs://lake/out/nested/")
    assert ingest().loaded == 1


def test_a_first_load_looks_at_an_empty_destination_once(gcs):
    put(gcs, a=1)
    assert ingest().loaded == 1
    listed = [call.query["prefix"] for call in gcs.calls if call.operation == "list" and call.bucket == "lake"]
    assert listed == ["out/_bucketline/checkpoints/", "out/_bucketline/log/", "out/"]


def test_two_first_runs_do_not_take_each_others_outputs_for_a_lost_ledger(gcs):
    put(gcs, a=1)
    gcs.before("list", callback=lambda call: ingest(), when=lambda call: call.query.get("prefix") == "out/")
    assert (ingest().loaded, ids(gcs)) == (0, ["a"])
