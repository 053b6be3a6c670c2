import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bucketline import Connection, MessageSink, errors
from bucketline.sinks.write import write
from tests.sinks.support import outbox

DEST = "gs://lake/"


def contents(gcs):
    return {name: gcs.get("lake", name) for name in gcs.names("lake")}


@pytest.mark.parametrize(
    ("dest", "folder"), [("gs://lake/output", ""), ("gs://lake/output/", ""), (DEST, "output"), (DEST, "output/")]
)
def test_a_name_is_folder_prefix_key_and_suffix(gcs, dest, folder):
    line = b'{"id": "order-1234", "total": 1.10}'
    write(dest, records=[line], key="id", folder_prefix=folder, object_prefix="events-", object_suffix=".json")
    assert contents(gcs) == {"output/events-order-1234.json": line}
    assert gcs.object("lake", "output/events-order-1234.json").content_type == "application/octet-stream"


def test_keys_and_bodies_of_every_kind(gcs):
    with MessageSink(DEST, key="meta.id", body="data", content_type="text/plain") as sink:
        sink.write({"meta": {"id": "bytes"}, "data": b"\xff\x00"})
        sink.write({"meta": {"id": "a b/#%+é"}, "data": "é\n"})
        sink.write('{"meta": {"id": 1.10}, "data": {"x": 1.10}}')
        sink.write('{"meta": {"id": "01234"}, "data": "\\u00e9"}')
        sink.write({"data": ""}, key=7)
    expected = {"bytes": b"\xff\x00", "a b/#%+é": "é\n".encode(), "1.10": b'{"x": 1.10}', "01234": "é".encode()}
    assert contents(gcs) == {**expected, "7": b""}
    assert gcs.object("lake", "7").content_type == "text/plain"


def test_content_with_a_key_of_its_own_need_not_be_json(gcs):
    with MessageSink(DEST) as sink:
        sink.write(b"\xff\n", key="a")
        sink.write("text", key="b")
    assert contents(gcs) == {"a": b"\xff\n", "b": b"text"}


ILLEGAL = [None, "", ".", "..", "../x", "a/../../x", "a/./b", "/etc/x", "a/", "a\nb", "a\0", "x" * 1025, [1], {}]


@pytest.mark.parametrize("local", [False, True])
def test_an_illegal_key_fails_its_message_alone(gcs, tmp_path, local):
    records = [{"other": 1}, {"id": "_bucketline/0"}, 5, *({"id": key} for key in ILLEGAL), {"id": "good"}]
    result = write(tmp_path / "in/out" if local else "gs://lake/in/out", records=records, key="id")
    assert result.bad_lines == len(records) - 1
    files = [str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()]
    assert files + gcs.names("lake") == ["in/out/good"]


def test_a_prefix_and_a_key_cannot_join_into_a_way_out(gcs):
    with MessageSink("gs://lake/in/", object_prefix="..") as sink, pytest.raises(errors.BadData):
        sink.write(b"", key="/x")


@pytest.mark.parametrize(
    ("if_exists", "expected"),
    [
        ("error", [b"old"]),
        ("ignore", [b"old"]),
        ("overwrite", [b"9"]),
        ("version", [b"old", *(b"%d" % n for n in range(1, 10))]),
        ("timestamp", [b"old", *(b"%d" % n for n in range(1, 10))]),
    ],
)
def test_if_exists_keeps_the_order_of_one_key_through_faults(gcs, monkeypatch, if_exists, expected):
    monkeypatch.setattr(time, "time_ns", lambda: 1_800_000_000 * 10**9)
    gcs.put("lake", "k", "old")
    gcs.fail("upload", skip=2)
    gcs.lose_reply("upload", skip=5)
    result = write(DEST, records=[{"k": "k", "v": n} for n in range(1, 10)], key="k", body="v", if_exists=if_exists)
    assert list(contents(gcs).values()) == expected
    assert (result.refused, result.ignored) == (9 * (if_exists == "error"), 9 * (if_exists == "ignore"))


@pytest.mark.parametrize("if_exists", ["version", "timestamp"])
def test_writers_with_separate_outboxes_overwrite_nothing(gcs, tmp_path, if_exists):
    def send(writer):
        records = [{"k": "k", "v": f"{writer}-{n}"} for n in range(8)]
        write(DEST, records=records, key="k", body="v", if_exists=if_exists, outbox=tmp_path / writer)

    with ThreadPoolExecutor() as pool:
        list(pool.map(send, "abc"))
    assert len(set(contents(gcs).values())) == len(gcs.names("lake")) == 24


def test_version_costs_no_request_for_each_existing_version(gcs):
    for name in ["k", *(f"k.{n}" for n in range(1, 200))]:
        gcs.put("lake", name, "old")
    assert write(DEST, records=[{"k": "k"}], key="k", if_exists="version").object_keys == ["k.200"]
    assert len(gcs.calls) <= 4


def test_placeholders_are_written_only_when_asked(gcs):
    write("gs://drop/a/", records=[{"k": "b/c"}], key="k")
    assert gcs.names("drop") == ["a/b/c"]
    for key in "b/c", "b/d":
        assert write("gs://lake/a/", records=[{"k": key}], key="k", create_subfolders=True).objects == 1
    assert gcs.names("lake") == ["a/", "a/b/", "a/b/c", "a/b/d"]
    assert gcs.get("lake", "a/b/") == b""


def test_no_placeholder_is_written_above_a_connection(gcs):
    write(Connection("gs://lake/a/b/").at(), records=[{"k": "c"}], key="k", create_subfolders=True)
    assert gcs.names("lake") == ["a/b/", "a/b/c"]


def test_a_transaction_follows_earlier_messages_and_bypasses_the_outbox(gcs):
    with MessageSink(DEST, if_exists="version") as sink:
        sink.write("first", key="k")
        with sink.transaction():
            sink.write("second", key="k")
            assert contents(gcs) == {"k": b"first", "k.1": b"second"}
    assert sink.result.objects == 2


def test_a_failed_message_rolls_back_only_what_the_transaction_created(gcs):
    before = {"taken": b"theirs", "same": b"equal"}
    for name, content in before.items():
        gcs.put("lake", name, content)
    with MessageSink(DEST, create_subfolders=True) as sink, pytest.raises(errors.AlreadyExists), sink.transaction():
        sink.write("new", key="folder/new")
        sink.write("equal", key="same")
        sink.write("mine", key="replaced")
        gcs.put("lake", "replaced", "by another")
        sink.write("mine", key="taken")
    assert contents(gcs) == {**before, "replaced": b"by another"}
    assert outbox().entries == []


def test_a_failure_that_the_block_catches_still_rolls_back(gcs):
    with MessageSink(DEST) as sink, pytest.raises(errors.BadData), sink.transaction():
        sink.write("new", key="a")
        with pytest.raises(errors.BadData):
            sink.write("new", key="../b")
    assert contents(gcs) == {}


def test_a_write_whose_reply_was_lost_is_rolled_back_too(gcs):
    gcs.lose_reply("upload", "b")
    with MessageSink(DEST, retry_for=0) as sink, pytest.raises(errors.Unavailable), sink.transaction():
        sink.write("new", key="a")
        sink.write("new", key="b")
    assert contents(gcs) == {}


def test_the_timeout_ends_a_stalled_write_in_a_transaction(gcs):
    gcs.stall("upload", seconds=10)
    with MessageSink(DEST, timeout=0.3) as sink, pytest.raises(errors.DeadlineExceeded), sink.transaction():
        sink.write("new", key="a")


def test_a_rollback_that_fails_names_what_is_left(gcs):
    gcs.fail("delete", status=403)
    with MessageSink(DEST) as sink, pytest.raises(KeyError) as raised, sink.transaction():
        sink.write("new", key="a")
        raise KeyError
    assert "gs://lake/a" in raised.value.__notes__[0]


def test_a_transaction_refuses_overwrite(gcs):
    with (
        MessageSink(DEST, if_exists="overwrite") as sink,
        pytest.raises(errors.UsageError, match="cannot undo"),
        sink.transaction(),
    ):
        pass


@pytest.mark.parametrize("if_exists", ["error", "ignore", "version", "timestamp"])
def test_a_lost_reply_never_doubles_the_message_of_a_creator_only_role(gcs, tmp_path, if_exists):
    key = gcs.service_account("writer", {"lake": "objectCreator"}).key_file(tmp_path)
    gcs.lose_reply("upload")
    result = write(DEST, records=[{"k": "k"}], key="k", if_exists=if_exists, credentials=key)
    assert result.refused + result.ignored == 1
    outbox("flush")
    assert gcs.names("lake") == ["k"]


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ('{"k":"a","k":"b"}', {"key": "k"}),
        ('{"k":"a","\\u006b":"b"}', {"key": "k"}),
        ('{"k":1.0,"k":1.00}', {"key": "k"}),
        ('{"o":{"k":"a"},"o":{"k":"b"}}', {"key": "o.k"}),
        ('{"k":"a","v":1,"v":2}', {"key": "k", "body": "v"}),
    ],
)
def test_a_key_or_body_with_two_values_is_a_bad_line(gcs, tmp_path, line, options):
    (tmp_path / "in").write_text(line + '\n{"k":"c","k":"c","o":{"k":"c"},"v":1,"x":1,"x":2}\n')
    result = write("gs://lake/", file=tmp_path / "in", **options)
    assert (result.bad_lines, gcs.names("lake")) == (1, ["c"])
