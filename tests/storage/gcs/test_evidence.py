"""A 412 or a 404 alone proves nothing: taken, changed, gone and done each need evidence."""

import io

import pytest
from msgspec.structs import replace

from bucketline.core import errors
from bucketline.emulator.refusals import CONFLICT, POLICIES
from bucketline.storage.object_info import Attributes
from bucketline.storage.store import checksum_of, objects_under, read_bytes
from bucketline.storage.streams import Checksum
from bucketline.storage.transfer import copy_object, discard, move_object
from bucketline.testing.support import Pipe, noise
from tests.objects.helpers import KMS_KEY
from tests.storage.gcs.test_writes import WRITES, is_last_chunk
from tests.storage.support import ONE_PART, TWO_PARTS, bucket, calls


@pytest.fixture
def store(gcs):
    gcs.put("lake", "source", "data")
    return bucket()


@pytest.fixture
def creator(gcs):
    return bucket(credentials={"access_token": gcs.service_account("c", {"lake": "objectCreator"}).access_token()})


def listed(store, key):
    return next(objects_under(store, key))


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("operation", WRITES)
@pytest.mark.parametrize("replacing", [False, True])
def test_a_policy_is_not_taken_for_a_conflict(gcs, store, operation, policy, replacing):
    generation = gcs.put("lake", "target", "old").generation if replacing else 0
    gcs.set_policy("lake", policy)
    with pytest.raises(errors.PermissionDenied, match=POLICIES[policy][0]):
        WRITES[operation](store, if_generation=generation)
    assert len(calls(gcs, operation)) == 1
    gcs.set_policy("lake", None)
    WRITES[operation](store, if_generation=generation)
    assert gcs.get("lake", "target") == b"data"


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("size", [4, ONE_PART])
def test_a_policy_is_no_success_for_a_unique_name(gcs, store, creator, policy, size):
    gcs.set_policy("lake", policy)
    for writer in (store, creator):
        gcs.lose_reply("upload")
        with pytest.raises(errors.PermissionDenied, match=POLICIES[policy][0]) as caught:
            writer.put("a", noise(size), unique=True)
        assert not isinstance(caught.value, errors.Unconfirmed)


def test_a_policy_that_also_refuses_the_look_is_reported(gcs, store):
    gcs.fail(status=412, message=POLICIES["uniform_access"][0], times=None)
    for call in (lambda: store.put("a", b"", unique=True), lambda: store.delete("source", if_generation=1)):
        with pytest.raises(errors.PermissionDenied, match="Uniform Bucket Level Access"):
            call()


@pytest.mark.parametrize("operation", WRITES)
def test_a_conflict_that_no_look_shows_is_retried_and_then_a_refusal(gcs, store, operation):
    fault = gcs.fail(operation, status=412, message=CONFLICT, times=None)
    with pytest.raises(errors.PermissionDenied, match=CONFLICT[:-1]):
        WRITES[operation](store, if_generation=0)
    assert 1 < fault.hits < 10
    fault.times = fault.hits + 1
    WRITES[operation](store, if_generation=0)
    assert gcs.get("lake", "target") == b"data"


def test_a_long_upload_whose_rival_has_gone_restarts_a_file_and_fails_a_pipe(gcs, store):
    gcs.fail("upload", status=412, message=CONFLICT, when=is_last_chunk, times=2)
    with pytest.raises(errors.PermissionDenied):
        store.put("a", Pipe(noise(TWO_PARTS)))
    store.put("a", io.BytesIO(noise(TWO_PARTS)))
    assert gcs.get("lake", "a") == noise(TWO_PARTS)


@pytest.mark.parametrize("status", [409, 412])
@pytest.mark.parametrize("operation", WRITES)
def test_a_write_that_is_refused_after_it_has_acted_succeeds(gcs, store, operation, status):
    gcs.create_bucket("lake", kms_key=KMS_KEY)
    gcs.fail(operation, status=status, message=CONFLICT, acted=True)
    assert WRITES[operation](store, if_generation=0).generation == gcs.object("lake", "target").generation


@pytest.mark.parametrize("operation", WRITES)
def test_a_retry_does_not_take_an_edit_of_its_object_for_its_own(gcs, store, operation):
    gcs.after(operation, callback=lambda _: gcs.overwrite("lake", "target", "edit"))
    gcs.lose_reply(operation)
    with pytest.raises(errors.NotFound if operation == "move" else errors.AlreadyExists):
        WRITES[operation](store, if_generation=0)


def test_a_unique_name_with_other_bytes_is_taken(gcs, store):
    with pytest.raises(errors.AlreadyExists):
        store.put("source", b"date", unique=True)


@pytest.mark.parametrize(("status", "message"), [(412, POLICIES["organization"][0]), (412, CONFLICT), (404, "Gone")])
def test_a_refused_delete_is_not_taken_for_done(gcs, store, status, message):
    gcs.fail("delete", status=status, message=message)
    with pytest.raises(errors.PermissionDenied, match=f"answered {status}"):
        discard(store, store.stat("source"))


@pytest.mark.parametrize(("operation", "transfer"), [("move", move_object), ("rewrite", copy_object)])
def test_a_lost_reply_is_recognised_although_the_listing_had_no_checksum(gcs, store, operation, transfer):
    gcs.put("lake", "secret", "data", kms_key=KMS_KEY)
    gcs.lose_reply(operation)
    assert transfer(store, listed(store, "secret"), store, "b").crc32c == str(Checksum(b"data"))


def test_a_checksum_that_the_listing_omits_costs_a_lookup_and_no_download(gcs, store):
    gcs.put("lake", "secret", "data", kms_key=KMS_KEY)
    assert checksum_of(store, listed(store, "secret")) == str(Checksum(b"data"))
    assert calls(gcs, "download") == []


@pytest.mark.parametrize("resumed", [False, True])
def test_a_download_is_verified_although_the_listing_had_no_checksum(gcs, store, resumed):
    gcs.put("lake", "secret", noise(100_000), kms_key=KMS_KEY)
    if resumed:
        gcs.cut_body("download")
    gcs.flip_bit("download", skip=resumed)
    with pytest.raises(errors.ChecksumMismatch), store.open(listed(store, "secret")) as download:
        download.read()
    assert read_bytes(store, listed(store, "secret")) == noise(100_000)
    assert calls(gcs, "stat") == []


def test_a_source_without_a_class_or_key_takes_the_defaults_of_the_target(gcs, store):
    gcs.create_bucket("drop", storage_class="ARCHIVE")
    staged = store.put("staged", b"x", attributes=Attributes(kms_key_name=KMS_KEY))
    moved = move_object(store, replace(staged, storage_class=None, kms_key_name=None), bucket("drop"), "out")
    assert (moved.storage_class, moved.kms_key_name, gcs.names("drop")) == ("ARCHIVE", None, ["out"])


def test_a_refused_name_is_not_taken_for_a_server_without_move(gcs, store):
    gcs.create_bucket("lake", hierarchical=True)
    with pytest.raises(errors.InvalidRequest, match="512 bytes"):
        move_object(store, store.stat("source"), store, "n" * 513)
    move_object(store, store.stat("source"), store, "short")
    assert calls(gcs, "move")[-1].status == 200
