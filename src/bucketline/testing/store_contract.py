"""The promises of a Store, as tests."""

import gzip
import io
import pickle
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from bucketline.core.errors import AlreadyExists, BadData, InvalidRequest, NotFound, PreconditionFailed
from bucketline.storage.connection import AccessOptions, Location
from bucketline.storage.locations import locate, resolve
from bucketline.storage.object_info import Attributes, ObjectInfo
from bucketline.storage.reference import StoreRef
from bucketline.storage.registry import reopen
from bucketline.storage.store import checksum_of, find, objects_under, read_bytes
from bucketline.storage.streams import Checksum
from bucketline.storage.transfer import discard
from bucketline.testing.support import Folder, Pipe, noise

Transfer = Callable[..., ObjectInfo]

# Around the sizes at which an upload changes its method.
MEDIUM, PART = (8 << 20) + 1, 16 << 20
LARGE = PART + (4 << 20) + 300_000  # A shorter tail would go with the first part.

TREE = ["a", "d-1", "d.x", "d/1", "d/s/2", "d/s/3", "d0", "d2/1", "é"]


ATTRIBUTES = Attributes(
    content_type="text/csv",
    content_disposition="attachment",
    content_language="de",
    cache_control="no-store",
    custom_time=datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC),
    storage_class="NEARLINE",
    metadata={"Team": "Zürich"},
)


def _assert_has_attributes(info: ObjectInfo) -> None:
    plain = [name for name in Attributes.__struct_fields__ if name != "metadata" and getattr(ATTRIBUTES, name)]
    assert {name: getattr(info, name) for name in plain} == {name: getattr(ATTRIBUTES, name) for name in plain}
    assert (info.metadata or {})["Team"] == "Zürich"


class StoreContract:
    """Subclass it under a name that starts with Test, beside a fixture `location` that gives a folder's URL.

    The fixture may give a Location instead, whose connection has credentials. Each test works in a new folder
    below that one, and empties it afterwards.
    """

    impossible_name = "a\nb"
    """A name that the store refuses."""

    @pytest.fixture
    def folder(self, location: str | Location) -> Iterator[Folder]:
        home = resolve(location, AccessOptions()).child(f"bucketline-test-{uuid.uuid4().hex}/")
        yield Folder(home.store, home.key)
        for info in list(objects_under(home.store, home.key)):
            discard(home.store, info)

    @pytest.fixture
    def with_attributes(self, folder: Folder) -> None:
        if not folder.store.keeps_attributes:
            pytest.skip("The store keeps no attributes.")

    @pytest.fixture
    def with_compose(self, folder: Folder) -> None:
        if not folder.store.compose_limit:
            pytest.skip("The store does not compose.")

    @pytest.mark.parametrize("size", [0, 1, 100_000, MEDIUM, PART, LARGE])
    def test_what_was_put_is_read_back(self, folder: Folder, size: int) -> None:
        data = noise(size)
        written = folder.put("a", data)
        found = folder.stat("a")
        assert (found.key, found.size, found.generation) == (folder.root + "a", size, written.generation)
        assert written.crc32c == checksum_of(folder.store, found) == str(Checksum(data))
        assert read_bytes(folder.store, written) == data

    @pytest.mark.parametrize("size", [10, LARGE])
    def test_a_stream_of_unknown_length_is_stored_whole(self, folder: Folder, size: int) -> None:
        assert folder.put("a", Pipe(noise(size))).size == size
        assert folder.read("a") == noise(size)

    def test_a_file_is_stored_from_where_it_stands(self, folder: Folder) -> None:
        file = io.BytesIO(b"skip:keep")
        file.read(5)
        folder.put("a", file)
        assert folder.read("a") == b"keep"

    @pytest.mark.parametrize("size", [10, LARGE])
    def test_a_stream_that_fails_publishes_nothing(self, folder: Folder, size: int) -> None:
        with pytest.raises(BadData):
            folder.put("a", Pipe(noise(size), BadData("cut short")))
        assert folder.names() == []

    def test_reads_give_no_more_than_was_asked_for(self, folder: Folder) -> None:
        with folder.store.open(folder.put("a", b"0123456789")) as download:
            pieces = list(iter(lambda: download.read(4), b""))
            assert download.read(4) == b""
        assert b"".join(pieces) == b"0123456789"
        assert max(map(len, pieces)) <= 4

    def test_an_object_knows_when_it_was_written(self, folder: Folder) -> None:
        assert abs(folder.put("a").created - datetime.now(UTC)) < timedelta(minutes=10)

    def test_a_missing_object_is_not_found(self, folder: Folder) -> None:
        folder.put("folder/a")
        for name in ("absent", "folder", "folder/a/b"):
            with pytest.raises(NotFound):
                folder.stat(name)

    def test_names_are_data(self, folder: Folder) -> None:
        names = ["a b", "a+b", "a%20b", "#7.json", "r[1].csv", "what?", "st*r", "ü/日本", "a&b=c", "q'\"\\"]
        for name in names:
            folder.put(name, name.encode())
        assert folder.names() == sorted(names)
        assert [folder.read(name).decode() for name in names] == names
        for name in names:
            folder.store.delete(folder.root + name, if_generation=folder.stat(name).generation)
        assert folder.names() == []

    @pytest.mark.parametrize("size", [6, MEDIUM])
    def test_a_taken_name_is_not_overwritten(self, folder: Folder, size: int) -> None:
        first = folder.put("a", b"first")
        with pytest.raises(AlreadyExists):
            folder.put("a", noise(size))
        assert (folder.read("a"), folder.stat("a").generation) == (b"first", first.generation)

    def test_one_of_many_creators_wins(self, folder: Folder) -> None:
        def create(number: int) -> int | None:
            try:
                folder.put("a", b"%d" % number)
            except AlreadyExists:
                return None
            return number

        with ThreadPoolExecutor(6) as pool:
            winners = [number for number in pool.map(create, range(6)) if number is not None]
        assert [b"%d" % number for number in winners] == [folder.read("a")]

    def test_a_unique_name_that_is_taken_counts_as_written(self, folder: Folder) -> None:
        first = folder.put("a", b"batch")
        assert folder.put("a", b"batch", unique=True).generation == first.generation
        with pytest.raises(AlreadyExists):
            folder.put("a", b"other", unique=True)

    def test_only_the_generation_that_was_seen_is_replaced(self, folder: Folder) -> None:
        first = folder.put("a", b"one")
        second = folder.put("a", b"two", if_generation=first.generation)
        assert second.generation != first.generation
        with pytest.raises(PreconditionFailed):
            folder.put("a", b"six", if_generation=first.generation)
        assert folder.read("a") == b"two"

    def test_a_deleted_generation_cannot_be_replaced(self, folder: Folder) -> None:
        first = folder.put("a")
        folder.store.delete(first.key, if_generation=first.generation)
        with pytest.raises(PreconditionFailed):
            folder.put("a", if_generation=first.generation)
        assert folder.names() == []

    def test_a_name_written_again_has_a_new_generation(self, folder: Folder) -> None:
        generations = set()
        for _ in range(3):
            info = folder.put("a")
            generations.add(info.generation)
            folder.store.delete(info.key, if_generation=info.generation)
        assert len(generations) == 3

    def test_a_read_never_gives_a_newer_generation(self, folder: Folder) -> None:
        first = folder.put("a", b"one")
        folder.put("a", b"two", if_generation=first.generation)
        try:
            data = read_bytes(folder.store, first)
        except NotFound:
            data = None
        assert data in (None, b"one")  # A bucket with versioning still has it.

    def test_delete_spares_a_newer_generation(self, folder: Folder) -> None:
        first = folder.put("a", b"one")
        folder.put("a", b"two", if_generation=first.generation)
        with pytest.raises(PreconditionFailed):
            folder.store.delete(first.key, if_generation=first.generation)
        assert folder.read("a") == b"two"

    def test_deleting_twice_is_not_found(self, folder: Folder) -> None:
        info = folder.put("a")
        folder.store.delete(info.key, if_generation=info.generation)
        assert find(folder.store, info.key) is None
        with pytest.raises(NotFound):
            folder.store.delete(info.key, if_generation=info.generation)

    @pytest.fixture
    def tree(self, folder: Folder) -> Folder:
        for name in reversed(TREE):
            folder.put(name, name.encode())
        return folder

    def test_a_listing_is_in_name_order_and_agrees_with_stat(self, tree: Folder) -> None:
        listed = list(objects_under(tree.store, tree.root))
        assert tree.names() == TREE
        assert [(info.size, info.generation, info.created) for info in listed] == [
            (info.size, info.generation, info.created) for info in map(tree.stat, TREE)
        ]

    def test_a_prefix_is_plain_text(self, tree: Folder) -> None:
        assert tree.names("d/") == ["d/1", "d/s/2", "d/s/3"]
        assert tree.names("d") == TREE[1:-1]
        assert tree.names("nothing/") == tree.names("a/") == []

    def test_a_delimiter_folds_deeper_names(self, tree: Folder) -> None:
        assert tree.names(delimiter="/") == ["a", "d-1", "d.x", "d/", "d0", "d2/", "é"]
        assert tree.names("d/", delimiter="/") == ["d/1", "d/s/"]
        assert tree.names("d/", delimiter="s") == ["d/1", "d/s"]

    def test_a_listing_can_start_at_a_name(self, tree: Folder) -> None:
        assert tree.names(start=tree.root + "d/s/3") == ["d/s/3", "d0", "d2/1", "é"]

    def test_a_copy_leaves_its_source(self, folder: Folder) -> None:
        copy = folder.copy(folder.put("a", b"one"), "sub/b")
        assert copy.generation == folder.stat("sub/b").generation
        assert (folder.read("a"), folder.read("sub/b")) == (b"one", b"one")

    def test_a_move_leaves_only_its_target(self, folder: Folder) -> None:
        moved = folder.move(folder.put("a #1", b"one"), "sub/b+%20")
        assert folder.names() == ["sub/b+%20"]
        assert read_bytes(folder.store, moved) == b"one"

    @pytest.mark.parametrize("transfer", [Folder.copy, Folder.move])
    def test_a_transfer_spares_a_taken_name(self, folder: Folder, transfer: Transfer) -> None:
        source = folder.put("a", b"one")
        folder.put("b", b"two")
        with pytest.raises(AlreadyExists):
            transfer(folder, source, "b")
        assert (read_bytes(folder.store, source), folder.read("b")) == (b"one", b"two")

    @pytest.mark.parametrize("transfer", [Folder.copy, Folder.move])
    def test_a_transfer_replaces_only_the_generation_that_was_seen(self, folder: Folder, transfer: Transfer) -> None:
        source, stale = folder.put("a", b"one"), folder.put("b", b"two")
        live = folder.put("b", b"six", if_generation=stale.generation)
        with pytest.raises(PreconditionFailed):
            transfer(folder, source, "b", if_generation=stale.generation)
        transfer(folder, source, "b", if_generation=live.generation)
        assert folder.read("b") == b"one"

    def test_a_move_spares_a_replaced_source(self, folder: Folder) -> None:
        first = folder.put("a", b"one")
        folder.put("a", b"two", if_generation=first.generation)
        with pytest.raises(NotFound):
            folder.move(first, "b")
        assert (folder.names(), folder.read("a")) == (["a"], b"two")

    def test_a_move_that_was_done_is_not_found(self, folder: Folder) -> None:
        source = folder.put("a")
        folder.move(source, "b")
        with pytest.raises(NotFound):
            folder.move(source, "b")
        assert folder.names() == ["b"]

    @pytest.mark.usefixtures("with_attributes")
    @pytest.mark.parametrize("size", [1, MEDIUM])
    def test_attributes_are_stored_and_listed(self, folder: Folder, size: int) -> None:
        folder.put("a", noise(size), attributes=ATTRIBUTES, write_id="mine")
        [listed] = objects_under(folder.store, folder.root)
        assert listed.write_id == "mine"
        _assert_has_attributes(listed)

    @pytest.mark.usefixtures("with_attributes")
    @pytest.mark.parametrize("transfer", [Folder.copy, Folder.move])
    def test_a_transfer_keeps_attributes(self, folder: Folder, transfer: Transfer) -> None:
        transfer(folder, folder.put("a", attributes=ATTRIBUTES), "b")
        _assert_has_attributes(folder.stat("b"))

    @pytest.mark.usefixtures("with_attributes")
    def test_a_gzip_encoded_object_is_read_as_stored(self, folder: Folder) -> None:
        packed = gzip.compress(b"id\n01234\n")
        info = folder.put("t.csv", packed, attributes=Attributes(content_type="text/csv", content_encoding="gzip"))
        with folder.store.open(info) as download:
            assert (download.read(), download.transcoded) == (packed, False)

    @pytest.mark.usefixtures("with_compose")
    def test_compose_joins_in_the_order_given(self, folder: Folder) -> None:
        one, two = folder.put("1", b"one"), folder.put("2", b"two")
        assert folder.compose([two, one, two], "all").size == 9
        assert folder.read("all") == b"twoonetwo"

    @pytest.mark.usefixtures("with_compose")
    def test_compose_spares_a_taken_name(self, folder: Folder) -> None:
        folder.put("all", b"kept")
        with pytest.raises(AlreadyExists):
            folder.compose([folder.put("1")], "all")
        assert folder.read("all") == b"kept"

    def test_a_reference_opens_the_same_store(self, folder: Folder) -> None:
        reference, written = folder.store.reference(), folder.put("a", b"one")
        kept = msgspec.json.decode(msgspec.json.encode(reference), type=StoreRef)
        for again in (reopen(kept), pickle.loads(pickle.dumps(folder.store))):
            assert (again.reference(), again.namespace) == (reference, reference.namespace)
            assert read_bytes(again, written) == b"one"
        assert (kept.url(written.key), kept.namespace) == (folder.store.url(written.key), folder.store.namespace)

    def test_a_url_leads_back_to_its_object(self, folder: Folder) -> None:
        written = folder.put("a b+%20#", b"one")
        assert locate(folder.store.url(written.key))[0] == (folder.store.scheme, folder.store.bucket, written.key)

    def test_a_name_is_taken_once_it_is_written(self, folder: Folder) -> None:
        assert not folder.store.is_taken(folder.root + "a")
        assert folder.names() == []
        assert folder.store.is_taken(folder.put("a").key)

    def test_an_impossible_name_is_refused(self, folder: Folder) -> None:
        with pytest.raises(InvalidRequest):
            folder.store.check_name(folder.root + self.impossible_name)
        with pytest.raises(InvalidRequest):
            folder.put(self.impossible_name)
