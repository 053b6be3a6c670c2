"""Writes to a server that misbehaves: each happens once, whole, or not at all."""

import io

import pytest

from bucketline.core import errors
from bucketline.storage.gcs.upload import PART_BYTES, PIECE_BYTES
from bucketline.storage.object_info import Attributes
from bucketline.storage.transfer import copy_object, move_object
from bucketline.testing.support import Pipe, noise
from tests.storage.support import ONE_PART, TWO_PARTS, bucket, calls


@pytest.fixture
def store(gcs):
    gcs.put("lake", "source", "data")
    return bucket()


def is_last_chunk(call):
    return call.method == "PUT" and not call.headers["content-range"].endswith("*")


def is_chunk(call):
    return call.method == "PUT"


WRITES = {
    "upload": lambda store, **guard: store.put("target", b"data", **guard),
    "rewrite": lambda store, **guard: copy_object(store, store.stat("source"), store, "target", **guard),
    "move": lambda store, **guard: store.move(store.stat("source"), "target", **guard),
    "compose": lambda store, **guard: store.compose([store.stat("source")], "target", attributes=Attributes(), **guard),
}


@pytest.mark.parametrize("operation", WRITES)
@pytest.mark.parametrize("replacing", [False, True])
def test_a_write_whose_reply_is_lost_succeeds_once(gcs, store, operation, replacing):
    generation = gcs.put("lake", "target", "old").generation if replacing else 0
    landed = []
    gcs.after(operation, callback=lambda call: landed.append(gcs.object("lake", "target").generation))
    gcs.lose_reply(operation)

    written = WRITES[operation](store, if_generation=generation)

    assert [written.generation] == [gcs.object("lake", "target").generation] == landed
    assert gcs.get("lake", "target") == b"data"


@pytest.mark.parametrize("operation", WRITES)
def test_a_retry_does_not_take_another_writer_s_object_for_its_own(gcs, store, operation):
    gcs.drop(operation)
    gcs.put("lake", "target", "data")
    with pytest.raises(errors.AlreadyExists):
        WRITES[operation](store, if_generation=0)
    assert gcs.names("lake") == ["source", "target"]


def test_a_delete_whose_reply_is_lost_succeeds_and_spares_a_successor(gcs, store):
    gcs.lose_reply("delete")
    store.delete("source", if_generation=store.stat("source").generation)
    assert gcs.names("lake") == []

    seen = gcs.put("lake", "source", "old")
    gcs.lose_reply("delete")
    gcs.after("delete", callback=lambda call: gcs.put("lake", "source", "new"))
    with pytest.raises(errors.PreconditionFailed):
        store.delete("source", if_generation=seen.generation)
    assert gcs.get("lake", "source") == b"new"


@pytest.mark.parametrize("size", [1000, ONE_PART, TWO_PARTS])
def test_a_bit_flipped_on_the_way_up_is_never_stored(gcs, store, size):
    flip = gcs.flip_bit("upload")
    store.put("a", io.BytesIO(noise(size)))
    assert (flip.hits, gcs.get("lake", "a")) == (1, noise(size))


FAULTS = {
    "reset in a chunk": lambda gcs: gcs.drop("upload", when=is_chunk),
    "reset in the last chunk": lambda gcs: gcs.drop("upload", when=is_last_chunk),
    "503 for a chunk": lambda gcs: gcs.fail("upload", when=is_chunk, times=2),
    "short chunks": lambda gcs: gcs.shorten_chunk(times=3),
    "lost reply to the start": lambda gcs: gcs.lose_reply("upload"),
    "lost reply to a chunk": lambda gcs: gcs.lose_reply("upload", when=is_chunk),
    "lost reply to the last chunk": lambda gcs: gcs.lose_reply("upload", when=is_last_chunk),
    "session gone at once": lambda gcs: gcs.before("upload", when=is_chunk, callback=lambda _: gcs.expire_sessions()),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_long_stream_survives_without_being_rewound(gcs, store, name):
    fault = FAULTS[name](gcs)
    written = store.put("a", Pipe(noise(TWO_PARTS)))
    assert fault.hits
    assert (written.size, gcs.get("lake", "a")) == (TWO_PARTS, noise(TWO_PARTS))


def test_a_session_that_is_lost_late_restarts_a_file_and_fails_a_pipe(gcs, store):
    gcs.before("upload", when=is_last_chunk, times=2, callback=lambda call: gcs.expire_sessions())
    with pytest.raises(errors.Unavailable, match="upload was lost"):
        store.put("a", Pipe(noise(TWO_PARTS)))
    assert gcs.names("lake") == ["source"]
    file = io.BytesIO(b"skip" + noise(TWO_PARTS))
    file.seek(4)
    store.put("a", file)
    assert gcs.get("lake", "a") == noise(TWO_PARTS)


def test_a_name_taken_during_a_long_upload_is_not_overwritten(gcs, store):
    gcs.before("upload", when=is_last_chunk, callback=lambda call: gcs.put("lake", "a", "theirs"))
    with pytest.raises(errors.AlreadyExists):
        store.put("a", noise(ONE_PART))
    assert gcs.get("lake", "a") == b"theirs"


def test_a_long_copy_follows_its_tokens_through_faults(gcs, store):
    gcs.rewrite_chunk = 1
    gcs.fail("rewrite", skip=1)
    gcs.lose_reply("rewrite", skip=2)
    copy_object(store, store.stat("source"), bucket("drop"), "copy")
    assert gcs.get("drop", "copy") == b"data"


@pytest.mark.parametrize("status", [400, 404, 405, 501])
def test_a_server_without_move_is_asked_once_and_then_copied_on(gcs, store, status):
    gcs.supports_move, gcs.move_refusal_status = False, status
    move_object(store, move_object(store, store.stat("source"), store, "b"), store, "c")
    assert (gcs.names("lake"), len(calls(gcs, "move"))) == (["c"], 1)


def test_a_source_overwritten_between_copy_and_delete_stays(gcs, store):
    gcs.after("rewrite", callback=lambda call: gcs.put("lake", "source", "new"))
    move_object(store, store.stat("source"), bucket("drop"), "moved")
    assert (gcs.get("lake", "source"), gcs.get("drop", "moved")) == (b"new", b"data")


@pytest.fixture(params=[412, 403])
def creator(gcs, request):
    """May only create in lake, on a server that refuses a taken name with either status."""
    gcs.forbidden_before_precondition = request.param == 403
    return gcs.service_account("creator", {"lake": "objectCreator", "drop": "objectViewer"}).key


@pytest.mark.parametrize("size", [4, TWO_PARTS])
def test_a_creator_is_told_that_a_name_is_taken(gcs, creator, size):
    store = bucket(credentials=creator)
    store.put("a", b"mine")
    with pytest.raises(errors.AlreadyExists):
        store.put("a", noise(size))
    assert store.put("a", Pipe(noise(size)), unique=True).size == size
    assert gcs.get("lake", "a") == b"mine"


def test_a_creator_s_copy_is_told_that_a_name_is_taken(gcs, creator):
    gcs.put("drop", "a", "data")
    origin, target = bucket("drop", credentials=creator), bucket(credentials=creator)
    copy_object(origin, origin.stat("a"), target, "a")
    with pytest.raises(errors.AlreadyExists):
        copy_object(origin, origin.stat("a"), target, "a")


def test_a_creator_s_lost_reply_is_success_only_for_a_unique_name(gcs, creator):
    store = bucket(credentials=creator)
    gcs.lose_reply("upload", "a")
    assert store.put("a", b"data", unique=True).size == 4
    gcs.lose_reply("upload", "b")
    with pytest.raises(errors.Unconfirmed, match="objectViewer"):
        store.put("b", b"data")
    assert gcs.names("lake") == ["a", "b"]


def test_a_creator_cannot_replace(gcs, creator):
    store = bucket(credentials=creator)
    with pytest.raises(errors.PermissionDenied, match="objectUser"):
        store.put("a", b"two", if_generation=store.put("a", b"one").generation)


@pytest.mark.parametrize(
    ("size", "parts"),
    [(PART_BYTES, 1), (PART_BYTES + PIECE_BYTES - 1, 1), (PART_BYTES + PIECE_BYTES, 2), (2 * PART_BYTES + 1, 2)],
)
def test_a_short_tail_goes_with_the_part_before_it(gcs, store, size, parts):
    store.put("a", Pipe(noise(size)))
    assert gcs.get("lake", "a") == noise(size)
    assert sum(call.method == "PUT" for call in gcs.calls) == parts
