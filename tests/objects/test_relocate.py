import gzip
import pickle
import sys
from collections import Counter
from datetime import UTC, datetime
from functools import partial

import pytest

import bucketline
from bucketline import Location, errors
from bucketline.objects.bulk import BulkStats, work_through
from bucketline.objects.options import RelocateOptions
from bucketline.objects.relocate import plan
from tests.objects.helpers import KMS_KEY, RULES, contents, files_in, fill, holding, operations, write_files
from tests.support import wait_until

TREE = ["a.xml", "b.json", "c.txt", "s/d.xml", "s/test/e.xml", "test/f.xml"]


def test_a_move_costs_one_request_an_object(gcs):
    fill(gcs, *(f"tmp/s/{number}" for number in range(10)), "tmp2/x")
    gcs.page_size = 4
    result = bucketline.move("gs://drop/tmp/", "gs://drop/out/")
    assert result.to_dict() == {"moved": 10, "skipped": 0, "failed": 0, "bytes": 70, "failures": []}
    assert contents(gcs) == {"tmp2/x": "tmp2/x"} | {f"out/s/{number}": f"tmp/s/{number}" for number in range(10)}
    assert Counter(operations(gcs)) == {"list": 3, "move": 10}


def test_work_starts_before_the_listing_ends(gcs):
    fill(gcs, "in/a", "in/b")
    gcs.page_size = 1
    gcs.before("list", skip=1, callback=lambda _: wait_until(lambda: gcs.names("lake")))
    assert bucketline.copy("gs://drop/in/", "gs://lake/").copied == 2


def test_one_object(gcs):
    fill(gcs, "d.csv", "d.csv.old", "s/e?", "s/e1")
    assert bucketline.move("gs://drop/d.csv", "gs://drop/renamed").moved == 1
    assert bucketline.copy("gs://drop/s/e?", "gs://lake", literal=True).copied == 1
    assert gcs.names("drop") == ["d.csv.old", "renamed", "s/e1", "s/e?"]
    assert gcs.names("lake") == ["e?"]


def test_a_tree_with_one_nested_object_keeps_its_path(gcs):
    fill(gcs, "in/s/1")
    bucketline.move("gs://drop/in/", "gs://drop/out/")
    assert contents(gcs) == {"out/s/1": "in/s/1"}


def test_a_question_mark_in_a_mask_is_one_character_of_a_name(gcs):
    fill(gcs, "p1.csv", "p12.csv", "p1xcsv", "p/.csv")
    bucketline.copy("gs://drop/", "gs://lake/", include="p?.csv")
    assert gcs.names("lake") == ["p1.csv"]


def test_awkward_names_stay_distinct(gcs, tmp_path):
    names = ["#7.json", "a b", "a%20b", "a+b"]
    fill(gcs, *names)
    assert [bucketline.get(f"gs://drop/{name}").data.decode() for name in names] == names
    bucketline.copy("gs://drop/", "gs://lake/1/")
    bucketline.move("gs://lake/1/", "gs://lake/2/")
    bucketline.move("gs://lake/2/", tmp_path)
    assert files_in(tmp_path) == {name: name for name in names}
    bucketline.move(tmp_path, "gs://lake/")
    assert (contents(gcs, "lake"), files_in(tmp_path)) == ({name: name for name in names}, {})
    assert gcs.object("lake", "#7.json").content_type == "application/json"
    for index, name in enumerate(names, 1):
        bucketline.delete(f"gs://lake/{name}")
        assert gcs.names("lake") == names[index:]


@pytest.mark.parametrize(
    ("source", "filters", "chosen"),
    [
        ("in/", {}, TREE),
        ("in/", {"include": "*.xml; *.json;"}, ["a.xml", "b.json"]),
        ("in/", {"include": ["a.xml", "s/*"]}, ["a.xml", "s/d.xml"]),
        ("in/", {"include": "**/test/*.xml"}, ["s/test/e.xml", "test/f.xml"]),
        ("in/", {"include": "**/*.xml", "exclude": ["s/", "a*"]}, ["test/f.xml"]),
        ("in/**/*.xml", {"exclude": "**/test/*"}, ["a.xml", "s/d.xml"]),
    ],
)
def test_masks(gcs, source, filters, chosen):
    fill(gcs, *(f"in/{name}" for name in TREE))
    bucketline.copy(f"gs://drop/{source}", "gs://lake/", **filters)
    assert gcs.names("lake") == chosen


def test_metadata_must_all_match(gcs, tmp_path):
    wanted = {"the state": "prêt", "url": "a=b", "team": "x"}
    fill(gcs, "all", metadata=wanted | {"more": "1"})
    fill(gcs, "some", metadata=wanted | {"team": "y"})
    fill(gcs, "none")
    file = tmp_path / "match.properties"
    file.write_text("\ufeff# comment\r\n! another\r\nthe\\ state : pr\\u00eat\r\nurl=a=\\\r\n  b\r\n")
    bucketline.move("gs://drop/", "gs://lake/", match_metadata=["team=x"], match_metadata_file=file)
    assert gcs.names("lake") == ["all"]
    file.write_text("# nothing\n")
    with pytest.raises(errors.UsageError, match="no KEY=VALUE"):
        bucketline.move("gs://drop/", "gs://lake/", match_metadata_file=file)


@pytest.mark.parametrize(
    ("source", "dest", "filters"),
    [
        ("gs://drop/a", "gs://lake/", {"include": "*"}),
        ("gs://drop/", "gs://lake/name", {}),
        ("gs://drop/*", "gs://lake/name", {}),
        ("./", "gs://lake/", {"match_metadata": {"a": "b"}}),
        (Location(key="a"), Location(key="b"), {}),
    ],
)
def test_usage_errors_touch_nothing(gcs, source, dest, filters):
    with pytest.raises(errors.UsageError):
        bucketline.copy(source, dest, **filters)
    assert gcs.calls == []


def test_either_side_may_take_the_others_bucket(gcs):
    fill(gcs, "a")
    bucketline.move("gs://drop/a", Location(key="b"))
    bucketline.move(Location(key="b"), {"bucket": "drop", "key": "c"})
    assert contents(gcs) == {"c": "a"}


@pytest.mark.parametrize(("bucket", "native"), [("drop", True), ("drop", False), ("lake", True)])
def test_attributes_are_kept(gcs, bucket, native):
    gcs.supports_move, gcs.rewrite_chunk = native, 10
    packed = gzip.compress(b"id\n1\n")
    kept = {"content_type": "text/csv", "content_encoding": "gzip", "storage_class": "COLDLINE"}
    gcs.put("drop", "a", packed, metadata={"id": "01"}, kms_key=KMS_KEY, **kept)
    bucketline.move("gs://drop/a", f"gs://{bucket}/b")
    moved = gcs.object(bucket, "b")
    assert {name: getattr(moved, name) for name in kept} == kept
    assert (moved.data, moved.metadata["id"], moved.kms_key) == (packed, "01", KMS_KEY)
    assert gcs.names("drop", "a") == []


@pytest.mark.parametrize("content_type", ["text/csv", "application/gzip"])
def test_gzip_encoding_survives_every_route(gcs, tmp_path, content_type):
    gcs.put("drop", "t.csv", gzip.compress(b"id\n"), content_encoding="gzip", content_type=content_type)
    other_identity = bucketline.Connection(bucket="lake", credentials=holding(gcs, "objectUser"))
    bucketline.copy("gs://drop/t.csv", other_identity.at())
    assert bucketline.get("gs://lake/t.csv").data == b"id\n"
    bucketline.copy("gs://drop/", tmp_path)
    assert bucketline.move("gs://drop/", tmp_path).moved == 1
    assert (files_in(tmp_path), gcs.names("drop")) == ({"t.csv": "id\n"}, [])


@pytest.mark.parametrize("rule", RULES)
def test_onto_itself_and_into_its_own_subtree(gcs, rule):
    fill(gcs, "in/a", "in/done/old", "in/z")
    gcs.page_size = 1
    assert bucketline.move("gs://drop/in/", "gs://drop/in/", if_exists=rule).skipped == 3
    assert bucketline.move("gs://drop/in/a", "gs://drop/in/", if_exists=rule).skipped == 1
    assert [bucketline.move("gs://drop/in/", "gs://drop/in/done/", if_exists=rule).moved for _ in "12"] == [2, 0]
    assert contents(gcs) == {"in/done/a": "in/a", "in/done/old": "in/done/old", "in/done/z": "in/z"}


def test_two_endpoints_of_one_bucket_are_still_one_place(gcs):
    fill(gcs, "in/a")
    alias = bucketline.Connection(bucket="drop", endpoint=gcs.endpoint.replace("http:", "HTTP:"))
    assert bucketline.move("gs://drop/in/", alias.at("in/")).skipped == 1
    assert [bucketline.move("gs://drop/in/", alias.at("in/done/")).moved for _ in "12"] == [1, 0]
    assert contents(gcs) == {"in/done/a": "in/a"}


def test_moving_up_never_lands_on_another_source(gcs):
    fill(gcs, "a/x", "a/a/x")
    result = bucketline.move("gs://drop/a/", "gs://drop/", if_exists="overwrite")
    assert [failure.object_key for failure in result.failures] == ["a/a/x"]
    assert contents(gcs) == {"x": "a/x", "a/a/x": "a/a/x"}


@pytest.mark.parametrize("rule", RULES)
def test_local_links_back_into_the_source_lose_nothing(tmp_path, rule):
    write_files(tmp_path, {"in/a": "1", "in/z/b": "2"})
    (tmp_path / "alias").symlink_to("in")
    (tmp_path / "pointer").symlink_to("in/a")
    assert bucketline.move(tmp_path / "in", tmp_path / "alias", if_exists=rule).skipped == 2
    assert bucketline.move(tmp_path / "in/a", tmp_path / "pointer", if_exists=rule).skipped == 1
    assert [bucketline.move(tmp_path / "in", f"{tmp_path}/alias/z/", if_exists=rule).moved for _ in "12"] == [1, 0]
    assert files_in(tmp_path / "in") == {"z/a": "1", "z/b": "2"}


def test_names_that_no_file_can_have_stay_in_the_bucket(gcs, tmp_path):
    impossible = ["in/../up", "in/./dot", "in//rooted", "in/a//b", "in/full/", "in/" + "n" * 300, "in/nul\0"]
    fill(gcs, *impossible, "in/a/b", "in/x", "in/x/y")
    result = bucketline.move("gs://drop/in/", f"{tmp_path}/out/", if_exists="overwrite")
    left, arrived = gcs.names("drop"), files_in(tmp_path)
    assert (result.moved, [failure.object_key for failure in result.failures]) == (2, left)
    assert arrived in ({"out/a/b": "in/a/b", "out/x": "in/x"}, {"out/a/b": "in/a/b", "out/x/y": "in/x/y"})
    assert sorted([*left, *arrived.values()]) == sorted([*impossible, "in/a/b", "in/x", "in/x/y"])


def test_placeholders_and_state_stay_where_they_are(gcs, caplog):
    fill(gcs, "in/s/1", "in/s/_bucketline/log/1")
    for name in ("in/", "in/s/"):
        gcs.put("drop", name, "")
    assert bucketline.move("gs://drop/in/", "gs://drop/out/").moved == 1
    assert gcs.names("drop") == ["in/", "in/s/", "in/s/_bucketline/log/1", "out/s/1"]
    assert "Left out gs://drop/in/s/_bucketline/" in caplog.text


def test_a_source_replaced_between_copy_and_delete_stays(gcs):
    fill(gcs, "a")
    gcs.after("rewrite", callback=lambda _: gcs.put("drop", "a", "newer"))
    bucketline.move("gs://drop/", "gs://lake/")
    assert (contents(gcs), contents(gcs, "lake")) == ({"a": "newer"}, {"a": "a"})


def test_sources_that_change_after_the_listing(gcs):
    fill(gcs, "in/gone", "in/replaced")
    gcs.before("move", "in/gone", callback=lambda _: gcs.delete("drop", "in/gone"))
    gcs.before("move", "in/replaced", callback=lambda _: gcs.put("drop", "in/replaced", "newer"))
    result = bucketline.move("gs://drop/in/", "gs://drop/out/")
    assert (result.moved, result.skipped, result.failed) == (0, 1, 1)
    assert contents(gcs) == {"in/replaced": "newer"}


def test_failures_keep_their_sources_and_stop_nothing(gcs):
    fill(gcs, *(f"bad/{number}" for number in range(120)), "good")
    gcs.fail("rewrite", "bad/*", status=403, times=None)
    result = bucketline.move("gs://drop/", "gs://lake/")
    assert (result.moved, result.failed, len(result.failures), len(gcs.names("drop"))) == (1, 120, 100, 120)
    assert result.failures[0].to_dict().keys() == {"objectKey", "code", "message"}
    with pytest.raises(errors.BucketlineError, match=r"120 of the objects failed.*403"):
        result.raise_for_failure()


def test_a_missing_bucket_or_folder_is_one_error(gcs, tmp_path):
    fill(gcs, "a", "b")
    with pytest.raises(errors.BucketNotFound, match="typo"):
        bucketline.move("gs://drop/", "gs://typo/")
    with pytest.raises(errors.NotFound, match="typo"):
        bucketline.move(f"{tmp_path}/typo/", "gs://lake/")


@pytest.mark.parametrize("rule", RULES)
def test_a_dry_run_predicts_the_real_one(gcs, rule):
    fill(gcs, "free", "same", "taken")
    fill(gcs, "same", bucket="lake")
    gcs.put("lake", "taken", "other")
    predicted = bucketline.move("gs://drop/", "gs://lake/", if_exists=rule, dry_run=True)
    assert set(operations(gcs)) == {"list", "stat"}
    assert predicted.to_dict() == bucketline.move("gs://drop/", "gs://lake/", if_exists=rule).to_dict()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("route", ["across", "down", "up"])
def test_copying_again_copies_nothing(gcs, tmp_path, route, rule):
    source = tmp_path / "in" if route == "up" else "gs://drop/"
    dest = f"{tmp_path}/out/" if route == "down" else "gs://lake/"
    fill(gcs, "a", "b")
    write_files(tmp_path, {"in/a": "a", "in/b": "b", "out/a": "old"})
    gcs.put("lake", "a", "old")
    assert bucketline.copy(source, dest, if_exists=rule).copied == (1 if rule in ("error", "ignore") else 2)
    assert bucketline.copy(source, dest, if_exists=rule).copied == 0


def test_batches_can_run_elsewhere(gcs):
    fill(gcs, "a", "b", "c")
    job, objects = plan(RelocateOptions("gs://drop/", "gs://lake/"), moves=True)
    listed, total = list(objects), BulkStats()
    for batch in (listed[:2], listed[2:]):
        tally = work_through(*pickle.loads(pickle.dumps((job, batch))))
        total.add(pickle.loads(pickle.dumps(tally)))
    assert (total.done, gcs.names("lake")) == (3, ["a", "b", "c"])


def test_overlapping_runs_make_one_copy_under_timestamp(gcs):
    gcs.put("drop", "in/a", "new", created=datetime(2026, 4, 27, tzinfo=UTC))
    gcs.put("lake", "out/a", "old")
    run = partial(bucketline.copy, "gs://drop/in/", "gs://lake/out/", if_exists="timestamp")
    gcs.before("rewrite", "out/a.*", callback=lambda _: run())
    run()
    assert gcs.names("lake") == ["out/a", "out/a.1777248000000"]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells who has a file open.")
def test_a_file_that_is_still_being_written_is_moved_once_it_is_closed(gcs, tmp_path):
    write_files(tmp_path, {"whole": "1"})
    with (tmp_path / "growing").open("wb", buffering=0) as file:
        file.write(b"12")
        assert "still being written" in bucketline.move(tmp_path, "gs://lake/").failures[0].message
        file.write(b"34")
    assert bucketline.move(tmp_path, "gs://lake/").moved == 1
    assert (contents(gcs, "lake"), files_in(tmp_path)) == ({"whole": "1", "growing": "1234"}, {})
