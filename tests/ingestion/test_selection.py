import os

import pytest

import bucketline
from bucketline import errors
from tests.ingestion.support import day, downloads, ids, ingest, table

EXPORTS = "gs://drop/in/export_*.csv"


def newest(**options):
    return ingest(EXPORTS, mode="last_unprocess", **options)


def put_exports(gcs, *numbers):
    for number in numbers:
        gcs.put("drop", f"in/export_{number}.csv", table(number), created=day(number))


@pytest.mark.parametrize("late", [day(0), day(5)], ids=["older", "same time"])
def test_a_file_that_appears_late_is_loaded_whatever_its_time(gcs, late):
    gcs.put("drop", "in/b.csv", table("b"), created=day(5))
    ingest()
    gcs.put("drop", "in/a.csv", table("a"), created=late)
    assert [file.location for file in ingest().files] == ["gs://drop/in/a.csv"]
    assert ids(gcs) == ["a", "b"]


@pytest.mark.parametrize("pick", ["last_modified", "name"])
def test_a_large_backlog_is_in_order(gcs, pick):
    numbers = range(5200)
    for number in numbers:
        gcs.put("drop", f"in/{number}.csv", table(number), created=day(5 - number % 3))
    expected = numbers if pick == "name" else sorted(numbers, key=lambda number: -(number % 3))
    found = ingest(pick=pick, dry_run=True).files
    assert [file.location for file in found] == [f"gs://drop/in/{number}.csv" for number in expected]


@pytest.mark.parametrize("mode", ["all_unprocess", "last_unprocess"])
def test_only_new_bytes_are_loaded_again(gcs, mode):
    steps = [
        lambda: gcs.put("drop", "in/a.csv", table(1)),
        lambda: None,
        lambda: gcs.patch("drop", "in/a.csv", metadata={"seen": "yes"}),
        lambda: gcs.put("drop", "in/a.csv", table(1)),
        lambda: gcs.put("drop", "in/a.csv", table(2)),
    ]
    loaded = []
    for step in steps:
        step()
        loaded.append(ingest(mode=mode, write="append").loaded)
    assert loaded == [1, 0, 0, 0, 1]
    assert downloads(gcs) == ["in/a.csv"] * 2


def test_only_new_bytes_of_a_local_file_are_loaded_again(tmp_path):
    file = tmp_path / "in" / "a.csv"
    file.parent.mkdir()

    def rewrite_keeping_its_time():
        times = file.stat()
        file.write_text(table(2))
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))

    steps = [lambda: file.write_text(table(1)), lambda: None, lambda: file.chmod(0o600)]
    steps += [lambda: file.write_text(table(1)), rewrite_keeping_its_time]
    loaded = []
    for step in steps:
        step()
        loaded.append(ingest(file.parent, tmp_path / "out", write="append").loaded)
    assert loaded == [1, 0, 0, 0, 1]


def test_files_are_loaded_oldest_first(gcs):
    for name, number in [("a", 3), ("b", 1), ("c", 2)]:
        gcs.put("drop", f"in/{name}.csv", table(name), created=day(number))
    (written,) = ingest().objects
    assert [line[7:8] for line in gcs.get("lake", written.object_key).splitlines()] == [b"b", b"c", b"a"]


def test_a_pattern_loads_the_newest_export_and_then_nothing(gcs):
    put_exports(gcs, 1, 2, 3)
    first, second = newest(), ingest(EXPORTS)
    assert (first.loaded, first.passed_over, second.loaded) == (1, 2, 0)
    assert 'Passed over 2 older files; mode="all_unprocess"' in first.summary()
    assert ids(gcs) == ["3"]
    assert ingest(EXPORTS, mode="all_unprocess").loaded == 2


def test_removing_the_newest_export_does_not_bring_back_an_older_one(gcs):
    put_exports(gcs, 1, 2, 3)
    newest()
    gcs.delete("drop", "in/export_3.csv")
    result = ingest(EXPORTS)
    assert (result.loaded, result.passed_over) == (0, 2)


def test_a_bad_newest_export_is_not_replaced_by_an_older_one(gcs):
    put_exports(gcs, 1)
    gcs.put("drop", "in/export_2.csv", b"\x1f\x8b\x08broken", created=day(2))
    result = newest()
    assert (result.loaded, result.failed, ids(gcs)) == (0, 1, [])


def test_a_tie_goes_to_the_last_name_and_a_metadata_edit_does_not_count(gcs):
    for name in "ab":
        gcs.put("drop", f"in/export_{name}.csv", table(name), created=day(1))
    gcs.patch("drop", "in/export_a.csv", metadata={"touched": "now"})
    newest()
    assert ids(gcs) == ["b"]


def test_pick_name_ignores_a_late_upload_of_an_earlier_export(gcs):
    put_exports(gcs, 2)
    gcs.put("drop", "in/export_1.csv", table(1), created=day(9))
    newest(pick="name")
    gcs.put("drop", "in/export_2.csv", table("2 corrected"))
    newest(pick="name")
    assert ids(gcs) == ["2", "2 corrected"]


def test_an_export_that_goes_back_to_earlier_content_is_news(gcs):
    for number in (1, 2):
        put_exports(gcs, number)
        ingest(EXPORTS)
    gcs.put("drop", "in/export_1.csv", table(1))
    assert ingest(EXPORTS).loaded == 0
    gcs.put("drop", "in/export_1.csv", table(1))
    assert newest(pick="last_modified").loaded == 1


def test_patterns_that_share_a_destination_have_their_own_newest(gcs):
    gcs.put("drop", "in/eu_1.csv", table("eu"), created=day(9))
    gcs.put("drop", "in/us_1.csv", table("us"), created=day(1))
    ingest("gs://drop/in/eu_*.csv")
    ingest("gs://drop/in/us_*.csv")
    assert ids(gcs) == ["eu", "us"]


def test_mode_all_loads_everything_on_every_run(gcs):
    put_exports(gcs, 1, 2)
    assert [ingest(EXPORTS, mode="all").loaded for _ in range(3)] == [2, 2, 2]


def test_a_bad_file_does_not_hold_up_the_next_sync(gcs):
    put_exports(gcs, 1)
    gcs.put("drop", "in/export_2.csv", b"\x1f\x8b\x08broken")
    assert [ingest(EXPORTS, mode="all").loaded for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("source", ["gs://drop/in/", "gs://drop/in/**"])
def test_placeholders_and_litter_are_never_files(gcs, source):
    gcs.put("drop", "in/s/a.csv", table("a"), created=day(1))
    for name in ("in/", "in/s/"):
        gcs.put("drop", name, b"")
    gcs.put("drop", "in/.DS_Store", b"\0\0\0\1Bud1")
    assert [file.location for file in ingest(source).files] == ["gs://drop/in/s/a.csv"]


def test_a_loaded_file_is_never_requested_again(gcs):
    gcs.put("drop", "in/old.csv", table("old"))
    ingest()
    refusals = gcs.fail(name="in/old.csv", status=403, times=None)
    gcs.put("drop", "in/new.csv", table("new"))
    result = ingest()
    assert (result.loaded, result.failed, refusals.hits) == (1, 0, 0)


def test_no_match_is_success_for_a_pattern_and_an_error_for_a_key(gcs):
    assert ingest(EXPORTS).to_dict() == {
        "loaded": 0,
        "failed": 0,
        "passedOver": 0,
        "records": 0,
        "files": [],
        "objects": [],
    }
    with pytest.raises(errors.NotFound, match=r"gs://drop/in/a\.csv"):
        ingest("gs://drop/in/a.csv")
    assert gcs.names("lake") == []


def test_a_missing_local_folder_is_an_error(tmp_path):
    with pytest.raises(errors.NotFound, match="typo"):
        ingest(f"{tmp_path}/typo/", tmp_path / "out")


def test_min_age_leaves_young_files_for_later(gcs):
    gcs.put("drop", "in/old.csv", table("old"), created=day(-400))
    gcs.put("drop", "in/young.csv", table("young"))
    result = ingest(min_age="1h")
    assert (result.waiting, ids(gcs)) == (1, ["old"])
    assert ingest().loaded == 1


def test_a_dry_run_shows_the_files_and_changes_nothing(gcs):
    put_exports(gcs, 1, 2)
    result = ingest(dry_run=True, after="delete")
    assert [file.location for file in result.files] == ["gs://drop/in/export_1.csv", "gs://drop/in/export_2.csv"]
    assert {call.operation for call in gcs.calls} == {"list"}


def test_a_baseline_marks_what_is_there_without_reading_it(gcs):
    put_exports(gcs, 1, 2)
    assert ingest(EXPORTS, baseline=True).baselined == 2
    put_exports(gcs, 3)
    ingest(EXPORTS, mode="all_unprocess")
    assert (ids(gcs), downloads(gcs)) == (["3"], ["in/export_3.csv"])


def test_keys_are_relative_to_a_connection(gcs):
    gcs.put("drop", "partner/in/a.csv", table("a"))
    partner, lake = bucketline.Connection("gs://drop/partner/"), bucketline.Connection(bucket="lake", prefix="out")
    ingest(partner.at("in/*.csv"), lake.at("products"))
    assert ids(gcs, prefix="out/products/") == ["a"]
