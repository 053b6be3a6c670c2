import os

import pytest

import bucketline
from bucketline import errors
from tests.objects.helpers import contents, files_in, fill, write_files


def names(result):
    return [each.name for each in result.objects]


def test_a_listing_has_exactly_its_keys(gcs):
    fill(gcs, "in/a", "in/s/b", "in2")
    stored = gcs.object("drop", "in/a")
    listed = bucketline.list("gs://drop/in/", delimiter="/").to_dict()
    assert listed["objects"][0].pop("updated").endswith("Z")
    assert listed == {
        "objects": [
            {
                "name": "in/a",
                "sizeBytes": 4,
                "contentType": "application/octet-stream",
                "generation": stored.generation,
                "etag": stored.etag,
                "storageClass": "STANDARD",
            }
        ],
        "prefixes": ["in/s/"],
        "count": 1,
        "truncated": False,
    }
    assert names(bucketline.list("gs://drop/in")) == ["in/a", "in/s/b", "in2"]
    assert names(bucketline.list("gs://drop/**/b")) == ["in/s/b"]


@pytest.mark.parametrize(("limit", "truncated"), [(3, True), (4, False), (5, False)])
def test_truncated_only_when_more_exist(gcs, limit, truncated):
    fill(gcs, *"abcd")
    gcs.page_size = 2
    gcs.shorten_page(skip=1)
    listed = bucketline.list("gs://drop", discovery_limit=limit)
    assert (names(listed), listed.truncated) == (list("abcd"[:limit]), truncated)


def test_lists_a_local_folder(tmp_path):
    write_files(tmp_path, {"a.csv": "1", "s/b": "2", os.fsdecode(b"z\xff"): "3"})
    listed = bucketline.list(tmp_path, delimiter="/").to_dict()
    assert [each["name"] for each in listed["objects"]] == [f"{tmp_path}/a.csv", f"{tmp_path}/z\\udcff"]
    assert listed["prefixes"] == [f"{tmp_path}/s/"]
    with pytest.raises(errors.NotFound):
        bucketline.list(f"{tmp_path}/typo/")


def test_deletes_one_exact_key(gcs):
    fill(gcs, "a*", "ab", "a*.old")
    gcs.lose_reply("delete")
    assert bucketline.delete("gs://drop/a*").to_dict() == {"objectKey": "a*"}
    with pytest.raises(errors.NotFound, match="`include`"):
        bucketline.delete("gs://drop/a*")
    assert gcs.names("drop") == ["a*.old", "ab"]


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_generation_is_a_guard_and_never_removes_an_older_version(gcs, dry_run):
    gcs.create_bucket("drop", versioning=True)
    old, live = gcs.put("drop", "k", "old"), gcs.put("drop", "k", "live")
    with pytest.raises(errors.PreconditionFailed):
        bucketline.delete("gs://drop/k", generation=old.generation, dry_run=dry_run)
    assert gcs.get("drop", "k") == b"live"
    assert bucketline.delete("gs://drop/k", generation=live.generation, dry_run=dry_run).object_key == "k"
    assert gcs.names("drop") == ["k"] * dry_run
    assert [gcs.object("drop", "k", each.generation).data for each in (old, live)] == [b"old", b"live"]


@pytest.mark.parametrize(
    "filters",
    [{}, {"include": ""}, {"include": [" ; "], "exclude": "x"}, {"exclude": ""}, {"match_metadata": {}}],
)
def test_an_empty_filter_is_never_everything(gcs, filters):
    fill(gcs, "in/a")
    with pytest.raises(errors.UsageError, match=r"\*\*"):
        bucketline.delete("gs://drop/in/", **filters)
    assert gcs.calls == []


def test_deletes_what_the_filters_choose(gcs):
    fill(gcs, "tmp/a", "tmp/s/b", "tmp/keep", "tmp/_bucketline/log/1", "tmp2/a")
    placeholder = gcs.put("drop", "tmp/s/", "")
    counts = {"deleted": 2, "skipped": 0, "failed": 0, "bytes": 12, "failures": []}
    assert bucketline.delete("gs://drop/tmp/", include="**", exclude="keep", dry_run=True).to_dict() == counts
    assert len(gcs.names("drop")) == 6
    assert bucketline.delete("gs://drop/tmp/", include="**", exclude="keep").to_dict() == counts
    assert gcs.names("drop") == ["tmp/_bucketline/log/1", "tmp/keep", "tmp/s/", "tmp2/a"]
    bucketline.delete("gs://drop/tmp/_bucketline/", include="**")
    bucketline.delete("gs://drop/tmp/s/", generation=placeholder.generation)
    assert gcs.names("drop") == ["tmp/keep", "tmp2/a"]


def test_an_object_replaced_after_the_listing_stays(gcs):
    fill(gcs, "a", "b")
    gcs.before("delete", "a", callback=lambda _: gcs.put("drop", "a", "newer"))
    result = bucketline.delete("gs://drop/", include="*")
    assert (result.deleted, result.failed, result.failures[0].code) == (1, 1, "precondition_failed")
    assert contents(gcs) == {"a": "newer"}


def test_deletes_local_files_but_not_through_a_link(tmp_path):
    write_files(tmp_path, {"in/a": "1", "in/b": "2", "in/s/c": "3", "elsewhere/d": "4"})
    (tmp_path / "in/link").symlink_to(tmp_path / "elsewhere")
    bucketline.delete(tmp_path / "in/a")
    assert bucketline.delete(tmp_path / "in", include="**").deleted == 2
    assert files_in(tmp_path) == {"elsewhere/d": "4"}
