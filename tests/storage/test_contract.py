"""The promises of the Store protocol, held against every store.

With BUCKETLINE_TEST_BUCKET set, and optionally BUCKETLINE_TEST_ENDPOINT and BUCKETLINE_TEST_CREDENTIALS, the suite
also runs against that bucket, under a prefix of its own that it empties afterwards.
"""

import gzip
import io
import os
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from bucketline.core.errors import AlreadyExists, BadData, BucketNotFound, InvalidRequest, NotFound, PreconditionFailed
from bucketline.storage.gcs.upload import PART_BYTES
from bucketline.storage.local.store import FolderStore
from bucketline.storage.store import Attributes, Checksum, checksum_of, find, objects_under, read_bytes
from bucketline.storage.transfer import copy_object, discard, move_object
from tests.storage.support import ONE_PART, TWO_PARTS, Pipe, bucket, noise

NAMED_BUCKET = os.environ.get("BUCKETLINE_TEST_BUCKET")
NAMED_ACCESS = {name: os.environ.get(f"BUCKETLINE_TEST_{name.upper()}") or None for name in ("endpoint", "credentials")}
BUCKETS = ["emulator", *(["named"] if NAMED_BUCKET else [])]

buckets_only = pytest.mark.parametrize("place", BUCKETS, indirect=True)


class Place:
    """A store, seen from an empty folder in it."""

    def __init__(self, store, root):
        self.store, self.root = store, root

    def put(self, name, data=b"data", **settings):
        return self.store.put(self.root + name, data, **settings)

    def stat(self, name):
        return self.store.stat(self.root + name)

    def read(self, name):
        return read_bytes(self.store, self.stat(name))

    def names(self, prefix="", **settings):
        listing = self.store.list(self.root + prefix, **settings)
        return [getattr(item, "key", item).removeprefix(self.root) for item in listing]

    def copy(self, source, name, **settings):
        return copy_object(self.store, source, self.store, self.root + name, **settings)

    def move(self, source, name, **settings):
        return move_object(self.store, source, self.store, self.root + name, **settings)

    def compose(self, sources, name, if_generation=0):
        return self.store.compose(sources, self.root + name, if_generation=if_generation, attributes=Attributes())


@pytest.fixture(scope="session")
def named_store():
    """Opened before any test hides the user's own credentials."""
    return NAMED_BUCKET and bucket(NAMED_BUCKET, **NAMED_ACCESS)


@pytest.fixture(params=["folder", *BUCKETS])
def place(request, tmp_path, named_store):
    if request.param == "folder":
        yield Place(FolderStore(), f"{tmp_path}/")
    elif request.param == "emulator":
        request.getfixturevalue("gcs").page_size = 3
        yield Place(bucket(), "contract/")
    else:
        root = f"bucketline-test-{uuid.uuid4().hex}/"
        yield Place(named_store, root)
        for info in list(objects_under(named_store, root)):
            discard(named_store, info)


@pytest.mark.parametrize("size", [0, 1, 100_000, ONE_PART, PART_BYTES, TWO_PARTS])
def test_what_was_put_is_read_back(place, size):
    data = noise(size)
    written = place.put("a", data)
    found = place.stat("a")
    assert (found.key, found.size, found.generation) == (place.root + "a", size, written.generation)
    assert written.crc32c == checksum_of(place.store, found) == str(Checksum(data))
    assert read_bytes(place.store, written) == data


@pytest.mark.parametrize("size", [10, TWO_PARTS])
def test_a_stream_of_unknown_length_is_stored_whole(place, size):
    assert place.put("a", Pipe(noise(size))).size == size
    assert place.read("a") == noise(size)


def test_a_file_is_stored_from_where_it_stands(place):
    file = io.BytesIO(b"skip:keep")
    file.read(5)
    place.put("a", file)
    assert place.read("a") == b"keep"


@pytest.mark.parametrize("size", [10, TWO_PARTS])
def test_a_stream_that_fails_publishes_nothing(place, size):
    with pytest.raises(BadData):
        place.put("a", Pipe(noise(size), BadData("cut short")))
    assert place.names() == []


def test_reads_give_no_more_than_was_asked_for(place):
    with place.store.open(place.put("a", b"0123456789")) as download:
        pieces = list(iter(lambda: download.read(4), b""))
        assert download.read(4) == b""
    assert b"".join(pieces) == b"0123456789"
    assert max(map(len, pieces)) <= 4


def test_an_object_knows_when_it_was_written(place):
    assert abs(place.put("a").created - datetime.now(UTC)) < timedelta(minutes=10)


def test_a_missing_object_is_not_found(place):
    place.put("folder/a")
    for name in ("absent", "folder", "folder/a/b"):
        with pytest.raises(NotFound):
            place.stat(name)


def test_names_are_data(place):
    names = ["a b", "a+b", "a%20b", "#7.json", "r[1].csv", "what?", "st*r", "ü/日本", "a&b=c", "q'\"\\"]
    for name in names:
        place.put(name, name.encode())
    assert place.names() == sorted(names)
    assert [place.read(name).decode() for name in names] == names
    for name in names:
        place.store.delete(place.root + name, if_generation=place.stat(name).generation)
    assert place.names() == []


@pytest.mark.parametrize("size", [6, ONE_PART])
def test_a_taken_name_is_not_overwritten(place, size):
    first = place.put("a", b"first")
    with pytest.raises(AlreadyExists):
        place.put("a", noise(size))
    assert (place.read("a"), place.stat("a").generation) == (b"first", first.generation)


def test_one_of_many_creators_wins(place):
    def create(number):
        try:
            return place.put("a", b"%d" % number) and number
        except AlreadyExists:
            return None

    with ThreadPoolExecutor(6) as pool:
        winners = [number for number in pool.map(create, range(6)) if number is not None]
    assert [b"%d" % number for number in winners] == [place.read("a")]


def test_a_unique_name_that_is_taken_counts_as_written(place):
    first = place.put("a", b"batch")
    assert place.put("a", b"batch", unique=True).generation == first.generation
    with pytest.raises(AlreadyExists):
        place.put("a", b"other", unique=True)


def test_only_the_generation_that_was_seen_is_replaced(place):
    first = place.put("a", b"one")
    second = place.put("a", b"two", if_generation=first.generation)
    assert second.generation != first.generation
    with pytest.raises(PreconditionFailed):
        place.put("a", b"six", if_generation=first.generation)
    assert place.read("a") == b"two"


def test_a_deleted_generation_cannot_be_replaced(place):
    first = place.put("a")
    place.store.delete(first.key, if_generation=first.generation)
    with pytest.raises(PreconditionFailed):
        place.put("a", if_generation=first.generation)
    assert place.names() == []


def test_a_name_written_again_has_a_new_generation(place):
    generations = set()
    for _ in range(3):
        info = place.put("a")
        generations.add(info.generation)
        place.store.delete(info.key, if_generation=info.generation)
    assert len(generations) == 3


def test_a_read_never_gives_a_newer_generation(place):
    first = place.put("a", b"one")
    place.put("a", b"two", if_generation=first.generation)
    try:
        data = read_bytes(place.store, first)
    except NotFound:
        data = None
    assert data in (None, b"one")  # A bucket with versioning still has it.


def test_delete_spares_a_newer_generation(place):
    first = place.put("a", b"one")
    place.put("a", b"two", if_generation=first.generation)
    with pytest.raises(PreconditionFailed):
        place.store.delete(first.key, if_generation=first.generation)
    assert place.read("a") == b"two"


def test_deleting_twice_is_not_found(place):
    info = place.put("a")
    place.store.delete(info.key, if_generation=info.generation)
    assert find(place.store, info.key) is None
    with pytest.raises(NotFound):
        place.store.delete(info.key, if_generation=info.generation)


TREE = ["a", "d-1", "d.x", "d/1", "d/s/2", "d/s/3", "d0", "d2/1", "é"]


@pytest.fixture
def tree(place):
    for name in reversed(TREE):
        place.put(name, name.encode())
    return place


def test_a_listing_is_in_name_order_and_agrees_with_stat(tree):
    listed = list(tree.store.list(tree.root))
    assert tree.names() == TREE
    assert [(info.size, info.generation, info.created) for info in listed] == [
        (info.size, info.generation, info.created) for info in map(tree.stat, TREE)
    ]


def test_a_prefix_is_plain_text(tree):
    assert tree.names("d/") == ["d/1", "d/s/2", "d/s/3"]
    assert tree.names("d") == TREE[1:-1]
    assert tree.names("nothing/") == tree.names("a/") == []


def test_a_delimiter_folds_deeper_names(tree):
    assert tree.names(delimiter="/") == ["a", "d-1", "d.x", "d/", "d0", "d2/", "é"]
    assert tree.names("d/", delimiter="/") == ["d/1", "d/s/"]
    assert tree.names("d/", delimiter="s") == ["d/1", "d/s"]


def test_a_listing_can_start_at_a_name(tree):
    assert tree.names(start=tree.root + "d/s/3") == ["d/s/3", "d0", "d2/1", "é"]


def test_a_copy_leaves_its_source(place):
    copy = place.copy(place.put("a", b"one"), "sub/b")
    assert copy.generation == place.stat("sub/b").generation
    assert (place.read("a"), place.read("sub/b")) == (b"one", b"one")


def test_a_move_leaves_only_its_target(place):
    moved = place.move(place.put("a #1", b"one"), "sub/b+%20")
    assert place.names() == ["sub/b+%20"]
    assert read_bytes(place.store, moved) == b"one"


@pytest.mark.parametrize("transfer", [Place.copy, Place.move])
def test_a_transfer_spares_a_taken_name(place, transfer):
    source = place.put("a", b"one")
    place.put("b", b"two")
    with pytest.raises(AlreadyExists):
        transfer(place, source, "b")
    assert (read_bytes(place.store, source), place.read("b")) == (b"one", b"two")


@pytest.mark.parametrize("transfer", [Place.copy, Place.move])
def test_a_transfer_replaces_only_the_generation_that_was_seen(place, transfer):
    source, stale = place.put("a", b"one"), place.put("b", b"two")
    live = place.put("b", b"six", if_generation=stale.generation)
    with pytest.raises(PreconditionFailed):
        transfer(place, source, "b", if_generation=stale.generation)
    transfer(place, source, "b", if_generation=live.generation)
    assert place.read("b") == b"one"


def test_a_move_spares_a_replaced_source(place):
    first = place.put("a", b"one")
    place.put("a", b"two", if_generation=first.generation)
    with pytest.raises(NotFound):
        place.move(first, "b")
    assert (place.names(), place.read("a")) == (["a"], b"two")


def test_a_move_that_was_done_is_not_found(place):
    source = place.put("a")
    place.move(source, "b")
    with pytest.raises(NotFound):
        place.move(source, "b")
    assert place.names() == ["b"]


def test_a_store_can_be_sent_to_another_process(place):
    assert read_bytes(pickle.loads(pickle.dumps(place.store)), place.put("a", b"one")) == b"one"


def test_an_impossible_name_is_refused(place):
    with pytest.raises(InvalidRequest):
        place.put("a\0b" if place.store.bucket is None else "a\nb")


ATTRIBUTES = Attributes(
    content_type="text/csv",
    content_disposition="attachment",
    content_language="de",
    cache_control="no-store",
    custom_time=datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC),
    storage_class="NEARLINE",
    metadata={"Team": "Zürich"},
)


def assert_has_attributes(info):
    plain = [name for name in Attributes.__struct_fields__ if name != "metadata" and getattr(ATTRIBUTES, name)]
    assert {name: getattr(info, name) for name in plain} == {name: getattr(ATTRIBUTES, name) for name in plain}
    assert info.metadata["Team"] == "Zürich"


@buckets_only
@pytest.mark.parametrize("size", [1, ONE_PART])
def test_attributes_are_stored_and_listed(place, size):
    place.put("a", noise(size), attributes=ATTRIBUTES, write_id="mine")
    [listed] = place.store.list(place.root)
    assert listed.write_id == "mine"
    assert_has_attributes(listed)


@buckets_only
@pytest.mark.parametrize("transfer", [Place.copy, Place.move])
def test_a_transfer_keeps_attributes(place, transfer):
    transfer(place, place.put("a", attributes=ATTRIBUTES), "b")
    assert_has_attributes(place.stat("b"))


@buckets_only
def test_a_gzip_encoded_object_is_read_as_stored(place):
    packed = gzip.compress(b"id\n01234\n")
    info = place.put("t.csv", packed, attributes=Attributes(content_type="text/csv", content_encoding="gzip"))
    with place.store.open(info) as download:
        assert (download.read(), download.transcoded) == (packed, False)


@buckets_only
def test_compose_joins_in_the_order_given(place):
    one, two = place.put("1", b"one"), place.put("2", b"two")
    assert place.compose([two, one, two], "all").size == 9
    assert place.read("all") == b"twoonetwo"


@buckets_only
def test_compose_spares_a_taken_name(place):
    place.put("all", b"kept")
    with pytest.raises(AlreadyExists):
        place.compose([place.put("1")], "all")
    assert place.read("all") == b"kept"


@buckets_only
def test_a_missing_bucket_is_not_taken_for_an_empty_one(place):
    missing = type(place.store)(f"bucketline-{uuid.uuid4().hex}", place.store.access)
    with pytest.raises(BucketNotFound):
        list(missing.list(""))
    with pytest.raises(BucketNotFound):
        missing.put("a", b"data")
