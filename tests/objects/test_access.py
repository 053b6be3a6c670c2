"""Connections, requester-pays buckets and the least roles."""

import re

import pytest

import bucketline
from bucketline import Connection, errors
from tests.objects.helpers import RULES, contents, files_in, fill, holding


def use_every_operation(**access):
    key = bucketline.put("a", data="1", **access).object_key
    assert bucketline.get(key, **access).data == b"1"
    bucketline.copy("a", "b", **access)
    bucketline.move("b", "s/", **access)
    bucketline.compose(["a", "s/*"], "c", **access)
    bucketline.delete("a", **access)
    bucketline.delete("s/", include="*", **access)
    return [each.name for each in bucketline.list(bucketline.Location(), **access).objects]


def test_keys_are_relative_to_the_prefix_and_results_can_be_fed_back(gcs):
    fill(gcs, "team2/a")
    assert use_every_operation(connection=Connection(bucket="drop", prefix="team")) == ["team/c"]
    assert contents(gcs) == {"team/c": "11", "team2/a": "team2/a"}


def test_a_local_folder_as_the_connection(tmp_path):
    assert use_every_operation(connection=Connection(str(tmp_path))) == [f"{tmp_path}/c"]
    assert files_in(tmp_path) == {"c": "11"}


@pytest.mark.parametrize("key", ["../secret", "a/../../secret", "gs://drop/secret", "gs://lake/team/a"])
def test_no_key_leaves_the_prefix(gcs, key):
    team = Connection("gs://drop/team/")
    for call in (
        lambda: bucketline.get(team.at(key)),
        lambda: bucketline.put(team.at(key), data="x"),
        lambda: bucketline.list(team.at(key)),
        lambda: bucketline.delete(team.at(key)),
        lambda: bucketline.compose([team.at(key)], team.at("all")),
        lambda: bucketline.copy(team.at(key), team.at("a")),
        lambda: bucketline.move(team.at("a"), bucketline.Location(key=key)),
    ):
        with pytest.raises(errors.UsageError, match="outside its connection"):
            call()
    assert gcs.calls == []


def test_no_pattern_leaves_the_prefix(gcs):
    fill(gcs, "team/a", "team2/z", "z")
    team = Connection("gs://drop/team/")
    assert bucketline.get(team.at("a|z|team2/z"), regex=True).metadata.match_count == 1
    assert bucketline.copy(team.at("/**"), "gs://lake/").copied == 1
    assert bucketline.delete(team.at(), include="../*").deleted == 0


def test_requester_pays(gcs):
    gcs.create_bucket("drop", requester_pays=True)
    with pytest.raises(errors.PermissionDenied, match="`billing_project`"):
        bucketline.list("gs://drop/")
    gcs.calls.clear()
    assert use_every_operation(connection=Connection(bucket="drop", billing_project="payer")) == ["c"]
    assert {call.query.get("userProject") for call in gcs.calls} == {"payer"}


def test_object_user_is_enough_for_everything(gcs):
    gcs.anonymous = False
    assert use_every_operation(connection=Connection(bucket="drop", credentials=holding(gcs, "objectUser"))) == ["c"]


def test_a_viewer_can_download_but_a_move_keeps_its_source(gcs, tmp_path):
    fill(gcs, "a")
    viewer = holding(gcs, "objectViewer")
    assert bucketline.get("gs://drop/*", credentials=viewer).data == b"a"
    result = bucketline.move("gs://drop/", tmp_path, credentials=viewer)
    assert "roles/storage.objectUser" in result.failures[0].message
    assert contents(gcs) == files_in(tmp_path) == {"a": "a"}


@pytest.mark.parametrize("forbidden_first", [False, True])
def test_a_creator_can_put(gcs, forbidden_first):
    gcs.forbidden_before_precondition = forbidden_first
    creator = holding(gcs, "objectCreator")
    for rule in RULES:
        bucketline.put(f"gs://drop/{rule}", data="1", if_exists=rule, credentials=creator)
    assert len(gcs.calls) == len(gcs.names("drop")) == len(RULES)
    with pytest.raises(errors.AlreadyExists):
        bucketline.put("gs://drop/error", data="2", credentials=creator)
    assert bucketline.put("gs://drop/ignore", data="2", if_exists="ignore", credentials=creator).bytes_written == 0
    stamped = bucketline.put("gs://drop/timestamp", data="2", if_exists="timestamp", credentials=creator)
    assert contents(gcs) == dict.fromkeys(RULES, "1") | {stamped.object_key: "2"}


def test_a_creator_that_loses_a_reply_does_not_write_again(gcs):
    gcs.lose_reply("upload")
    with pytest.raises(errors.PermissionDenied, match="reply was lost"):
        bucketline.put("gs://drop/k", data="1", if_exists="timestamp", credentials=holding(gcs, "objectCreator"))
    assert gcs.names("drop") == ["k"]


def test_each_side_of_a_copy_uses_its_own_identity(gcs):
    fill(gcs, "a")
    source = Connection(bucket="drop", credentials=holding(gcs, "objectViewer"))
    dest = Connection(bucket="lake", credentials=holding(gcs, "objectCreator"))
    assert bucketline.copy(source.at(), dest.at()).copied == 1
    assert contents(gcs, "lake") == {"a": "a"}


@pytest.mark.parametrize("key", ["data/x.csv", "/data/x.csv", "data/", "data/*.csv"])
def test_a_key_with_two_readings_is_refused_until_one_is_written_out(gcs, key):
    fill(gcs, "data/x.csv", "data/data/x.csv")
    data = Connection("gs://drop/data/")
    for call in (
        lambda: bucketline.delete(data.at(key), include="*" if key.endswith("/") else ()),
        lambda: bucketline.move(key, "done/", connection=data),
        lambda: bucketline.put(data.at(key), data="x", if_exists="overwrite"),
    ):
        with pytest.raises(errors.UsageError, match="ambiguous") as caught:
            call()
    assert len(gcs.names("drop")) == 2
    outer, inner = re.findall(r"gs://[^\s,]+", str(caught.value))
    assert "data/x.csv" in [each.name for each in bucketline.list(data.at(outer)).objects]
    bucketline.move(data.at(inner), "gs://lake/")
    assert contents(gcs, "lake") == {"x.csv": "data/data/x.csv"}
    bucketline.delete(data.at("data/x.csv"))
    assert gcs.names("drop") == []
