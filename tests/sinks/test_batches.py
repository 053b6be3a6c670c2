import json
import re
import threading
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from bucketline import BatchSink, Connection, Credentials, errors
from bucketline.sinks.write import write
from bucketline.storage.if_exists import WriteIntent
from tests.sinks.support import Gate, events, ndjson, numbers_in, outbox, uploads
from tests.support import wait_until

DEST = "gs://lake/events/"


def bodies(gcs):
    return sorted(gcs.get("lake", name) for name in gcs.names("lake"))


def test_batches_hold_a_hundred_records_and_have_the_names_that_ingest_uses(gcs):
    result = write("gs://lake", records=events(250))
    assert sorted(body.count(b"\n") for body in bodies(gcs)) == [50, 100, 100]
    assert (result.records, result.objects, sorted(result.object_keys)) == (250, 3, gcs.names("lake"))
    for name in gcs.names("lake"):
        assert re.fullmatch(r"events/\d{4}/\d\d/\d\d/\d\d-\d\d-\d\d-[0-9a-f-]{36}\.jsonl", name)
        assert gcs.object("lake", name).content_type == "application/x-ndjson"
    assert outbox().waiting == 0


def test_a_batch_is_sealed_before_it_passes_its_bytes(gcs):
    write(DEST, records=["1234", "5678", '"a record larger than a batch"', "9"], batch_bytes=12)
    assert bodies(gcs) == [b'"a record larger than a batch"\n', b"1234\n5678\n", b"9\n"]


def test_no_input_writes_nothing(gcs):
    assert write(DEST, records=[]).objects == 0
    assert uploads(gcs) == []


def test_lines_are_stored_byte_for_byte(gcs, tmp_path):
    lines = (
        b'{"at": "2026-01-01T00:00:00Z",  "grid":[[1, 2.50],[ ]], "id":12345678901234567890123}\r\n'
        b' {"a":1e400,"a":"\\u00e9 \xc3\xa9 \xe2\x80\xa8"} \n'
    )
    (tmp_path / "in").write_bytes(b"\xef\xbb\xbf" + lines + b"\n \r\n[1]")
    write(DEST, file=tmp_path / "in").raise_for_failure()
    assert bodies(gcs) == [lines + b"[1]\n"]


@pytest.mark.parametrize("outbox_limit", ["16KB", "1GB"], ids=["small blocks", "one block"])
def test_bad_lines_are_numbered_and_kept_aside(gcs, tmp_path, caplog, outbox_limit):
    bad = [b"plain text", b'{"n":', b"1}", b"{} {}", b'"\xff"', b'{"x":NaN}', b"[" * 4000, b'"' + b"x" * 9000 + b'"']
    text = ndjson(events(500)) + b"\n".join(bad) + b"\n" + ndjson(events(500, 500)) + b'{"n"'
    (tmp_path / "in").write_bytes(text)
    result = write(DEST, file=tmp_path / "in", max_record_size=5000, outbox_limit=outbox_limit)
    assert numbers_in(gcs) == list(range(1000))
    assert re.findall(r"Line (\d+):", caplog.text) == [*map(str, range(501, 509)), "1009"]
    assert outbox().bad_line_files == [result.bad_lines_file]
    with open(result.bad_lines_file, "rb") as kept:
        assert kept.read() == b"\n".join([*bad, b'{"n"', b""])
    assert result.bad_lines == 9
    assert result.failure().exit_code == 1


def test_a_record_that_is_too_long_is_kept_aside_wherever_it_stands(gcs, caplog):
    records, long = events(1200), [0, 1, 500, 999, 1000, 1199]
    for index in long:
        records[index] = {**records[index], "text": "x" * 500}
    result = write(DEST, records=records, max_record_size=500)
    assert numbers_in(gcs) == [index for index in range(1200) if index not in long]
    assert re.findall(r"Line (\d+): longer", caplog.text) == [str(index + 1) for index in long]
    assert (result.records, result.bad_lines, result.failure().exit_code) == (1194, 6, 1)
    write(DEST, file=result.bad_lines_file, max_record_size=1000).raise_for_failure()
    assert numbers_in(gcs) == list(range(1200))


def test_python_values_are_stored_unchanged(gcs):
    with BatchSink(DEST) as sink:
        sink.write({"price": Decimal("1.10"), "id": 10**25, "zip": "01234", "note": "NaN", "none": None})
        sink.write({"at": datetime(2026, 1, 1, 0, 0, 0, 5, UTC), "day": date(2026, 1, 2)})
        sink.write('{"a": 1.10}\n')
        sink.write(b'{\n  "a": 1.10\n}')
    assert bodies(gcs)[0].splitlines() == [
        b'{"price":1.10,"id":10000000000000000000000000,"zip":"01234","note":"NaN","none":null}',
        b'{"at":"2026-01-01T00:00:00.000005Z","day":"2026-01-02"}',
        b'{"a": 1.10}',
        b'{"a":1.10}',
    ]


@dataclass
class Reading:
    value: float


@pytest.mark.parametrize(
    "value", [float("nan"), [{"deep": float("-inf")}], Decimal("NaN"), Reading(float("nan")), object(), "\ud800"]
)
def test_a_value_without_a_json_form_is_refused(gcs, value):
    with BatchSink(DEST) as sink, pytest.raises(errors.BadData):
        sink.write({"value": value})
    with pytest.raises(errors.BadData, match="Record 2"):
        write(DEST, records=[{}, {"value": value}])
    assert gcs.names("lake") == []


def test_a_closed_sink_takes_nothing(gcs):
    sink = BatchSink(DEST)
    assert sink.close() is sink.close()
    with pytest.raises(errors.UsageError, match="closed"):
        sink.write({})


def test_records_are_written_when_the_block_raises(gcs):
    with pytest.raises(ZeroDivisionError), BatchSink(DEST) as sink:
        sink.write({"n": 0})
        raise ZeroDivisionError
    assert numbers_in(gcs) == [0]


def test_flush_delivers_while_the_bucket_answers(gcs):
    with BatchSink(Connection("gs://lake/team/").at("")) as sink:
        sink.write({"n": 0})
        sink.flush()
        assert len(gcs.names("lake", "team/")) == 1


def test_several_threads_share_a_sink(gcs):
    with BatchSink(DEST, batch_size=37, flush_interval=0.01) as sink:
        threads = [
            threading.Thread(target=lambda start=start: [sink.write(each) for each in events(500, start)])
            for start in range(0, 3000, 500)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert numbers_in(gcs) == list(range(3000))


def test_uploads_overlap(gcs):
    gcs.before("upload", callback=(gate := Gate()), times=None)
    with BatchSink(DEST, batch_size=1) as sink:
        for event in events(8):
            sink.write(event)
        wait_until(lambda: len(gate.held) == 8)
        gate.open()


@pytest.mark.parametrize("fault", ["lose_reply", "drop", "fail", "flip_bit"])
@pytest.mark.parametrize("forbidden_first", [False, True])
def test_a_creator_only_role_writes_each_batch_once_through_faults(gcs, tmp_path, fault, forbidden_first):
    gcs.forbidden_before_precondition = forbidden_first
    key = gcs.service_account("writer", {"lake": "objectCreator"}).key_file(tmp_path)
    planned = getattr(gcs, fault)("upload", times=2)
    result = write(DEST, records=events(200), credentials=key)
    assert (result.failure(), planned.hits) == (None, 2)
    assert numbers_in(gcs) == list(range(200))


def test_an_expired_token_is_refreshed(gcs, tmp_path):
    key = gcs.service_account("writer", {"lake": "objectCreator"}).key_file(tmp_path)
    with BatchSink(DEST, credentials=key) as sink:
        sink.write({"n": 0})
        sink.flush()
        gcs.expire_tokens()
        sink.write({"n": 1})
    assert numbers_in(gcs) == [0, 1]


def test_an_expired_fixed_token_is_a_clear_error_and_the_batch_is_kept(gcs, tmp_path):
    account = gcs.service_account("writer", {"lake": "objectCreator"})
    sink = BatchSink(DEST, credentials=Credentials(access_token=account.access_token()))
    sink.write({"n": 0})
    sink.flush()
    gcs.expire_tokens()
    sink.write({"n": 1})
    with pytest.raises(errors.AuthenticationFailed, match=r"expired.*kept in the outbox: 1"):
        sink.close()
    assert "Pass --credentials" in str(outbox("flush").failure())
    outbox("flush", credentials=account.key_file(tmp_path)).raise_for_failure()
    assert numbers_in(gcs) == [0, 1]


def test_a_missing_bucket_is_reported_before_the_input_ends(gcs, caplog):
    sink = BatchSink("gs://later/", batch_size=1)
    sink.write({"n": 0})
    wait_until(lambda: "the bucket later does not exist" in caplog.text)
    with pytest.raises(errors.BucketNotFound):
        sink.flush()
    with pytest.raises(errors.BucketNotFound):
        sink.close()
    gcs.create_bucket("later")
    assert outbox("flush").delivered == 1
    assert numbers_in(gcs, "later") == [0]


def test_batches_under_a_frozen_clock_have_distinct_names(gcs, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 1_800_000_000 * 10**9)
    write(DEST, records=[{"n": 0}] * 2, batch_size=1)
    assert len(gcs.names("lake", "events/2027/01/15/08-00-00-")) == 2


@pytest.mark.parametrize("options", [{"batch_size": 2, "partition_by": ":hour"}, {"key": "n", "if_exists": "version"}])
def test_the_same_intent_writes_nothing_twice(gcs, options):
    intent = WriteIntent.new()
    for _ in range(2):
        write(DEST, records=events(5) * 2, intent=intent, **options).raise_for_failure()
    assert numbers_in(gcs) == sorted([*range(5)] * 2)


def test_a_local_folder_takes_batches(tmp_path):
    write(tmp_path / "out", records=events(3))
    [file] = (tmp_path / "out").rglob("*.jsonl")
    assert [json.loads(line) for line in file.read_text().splitlines()] == events(3)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"flush_interval": 0},
        {"body": "text"},
        {"key": "id", "batch_size": 5},
        {"key": "n", "content_type": "text/plain\r\n"},
        {"object_prefix": "../"},
        {"object_prefix": "a\nb"},
        {"partition_by": "_hidden=x"},
        {"partition_by": ["a:day", "b:day"]},
    ],
)
def test_wrong_options_touch_nothing(gcs, private_home, options):
    with pytest.raises(errors.UsageError):
        write(DEST, records=events(1), **options)
    assert gcs.calls == []
    assert list(private_home.iterdir()) == []
