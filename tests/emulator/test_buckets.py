"""Buckets that differ: policies, keys, classes and names."""

import pytest
from google.api_core import exceptions

from bucketline.emulator.refusals import CONFLICT, DENIALS, POLICIES

KEY = "projects/p/locations/us/keyRings/r/cryptoKeys/k"

WRITES = {
    "upload": lambda bucket, name: bucket.blob(name).upload_from_string("x", if_generation_match=0),
    "resumable": lambda bucket, name: bucket.blob(name).create_resumable_upload_session(if_generation_match=0),
    "rewrite": lambda bucket, name: bucket.blob(name).rewrite(bucket.blob("source"), if_generation_match=0),
    "compose": lambda bucket, name: bucket.blob(name).compose([bucket.blob("source")], if_generation_match=0),
    "move": lambda bucket, name: bucket.move_blob(bucket.blob("source"), name, if_generation_match=0),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_policy_refuses_free_names_under_its_prefix_until_it_is_lifted(gcs, drop, write):
    gcs.put("drop", "source", "x")
    for policy, (message, _) in POLICIES.items():
        gcs.set_policy("drop", policy, prefix="out/")
        with pytest.raises(exceptions.PreconditionFailed, match=message):
            write(drop, "out/a")
    assert gcs.names("drop") == ["source"]
    drop.blob("elsewhere").upload_from_string("x")
    gcs.set_policy("drop", None)
    write(drop, "out/a")
    gcs.put("drop", "source", "x")
    with pytest.raises(exceptions.PreconditionFailed, match=CONFLICT):
        write(drop, "elsewhere")


def test_only_listings_omit_the_checksums_of_an_object_with_a_key(gcs, drop, http):
    drop.blob("plain").upload_from_string("x")
    gcs.create_bucket("drop", kms_key=KEY)
    drop.blob("secret").upload_from_string("x")
    plain, secret = drop.list_blobs()
    assert (secret.crc32c, secret.md5_hash) == (None, None)
    assert drop.get_blob("secret").crc32c == plain.crc32c is not None
    assert plain.crc32c in http("GET", "/storage/v1/b/drop/o/secret?alt=media").headers["x-goog-hash"]


def test_compose_takes_its_key_in_the_query(gcs, http):
    gcs.put("drop", "source", "x")
    path, body = "/storage/v1/b/drop/o/all/compose", {"sourceObjects": [{"name": "source"}]}
    assert http("POST", path, json=body | {"destination": {"kmsKeyName": KEY}}).status == 400
    assert http("POST", f"{path}?kmsKeyName={KEY}", json=body).status == 200
    assert gcs.object("drop", "all").kms_key == KEY


@pytest.mark.parametrize(
    ("location", "legal", "illegal"), [("EU", "MULTI_REGIONAL", "REGIONAL"), ("us-east1", "REGIONAL", "MULTI_REGIONAL")]
)
def test_a_legacy_class_needs_its_kind_of_location(gcs, drop, location, legal, illegal):
    gcs.create_bucket("drop", location=location)
    blob = drop.blob("a")
    blob.storage_class = legal
    blob.upload_from_string("x")
    blob.storage_class = illegal
    with pytest.raises(exceptions.BadRequest, match="location"):
        blob.upload_from_string("x")


def test_a_hierarchical_namespace_limits_each_part_of_a_name(gcs, drop):
    gcs.create_bucket("drop", hierarchical=True)
    drop.blob("f" * 511 + "/" + "b" * 512).upload_from_string("x")
    for name in ("f" * 512 + "/b", "f/" + "b" * 513):
        with pytest.raises(exceptions.BadRequest, match="512 bytes"):
            drop.blob(name).upload_from_string("x")


def test_an_interrupted_move_leaves_both_objects(gcs, drop):
    gcs.put("drop", "source", "x")
    gcs.interrupt_move()
    with pytest.raises(exceptions.PreconditionFailed, match=CONFLICT):
        WRITES["move"](drop, "target")
    assert gcs.names("drop") == ["source", "target"]


def test_an_error_can_follow_the_act(gcs, drop):
    gcs.fail("upload", status=409, acted=True)
    with pytest.raises(exceptions.Conflict):
        WRITES["upload"](drop, "a")
    assert gcs.names("drop") == ["a"]


@pytest.mark.parametrize("cause", DENIALS)
def test_a_denial_has_googles_words(gcs, drop, cause):
    gcs.deny(cause=cause)
    with pytest.raises(exceptions.Forbidden, match=DENIALS[cause][0]):
        WRITES["upload"](drop, "a")


def test_overwriting_keeps_metadata_as_googles_client_does(gcs, drop):
    for name in "ab":
        gcs.put("drop", name, "old", metadata={"id": "1"})
    drop.get_blob("a").upload_from_string("new", checksum="md5")
    gcs.overwrite("drop", "b", "new")
    assert [(gcs.get("drop", name), gcs.object("drop", name).metadata) for name in "ab"] == [(b"new", {"id": "1"})] * 2
