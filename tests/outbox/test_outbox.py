import sqlite3
import stat
from contextlib import closing

import pytest

import bucketline
from bucketline import BatchSink, Credentials, MessageSink, errors
from bucketline.emulator import Emulator
from bucketline.sinks.write import write
from tests.sinks.support import Gate, events, numbers_in, outbox, uploads
from tests.support import wait_until

DEST = "gs://lake/"
IMPATIENT = {"drain_timeout": 0, "retry_for": 0}


def leave_waiting(server, dest=DEST, **options):
    server.stop()
    result = write(dest, **IMPATIENT, **options)
    server.start()
    assert isinstance(result.failure(), errors.Undelivered)


def overwrite(*values, **options):
    return {
        "records": [{"k": "k", "v": v} for v in values],
        "key": "k",
        "body": "v",
        "if_exists": "overwrite",
    } | options


def test_the_same_process_delivers_oldest_first_when_gcs_returns(gcs):
    gcs.stop()
    with MessageSink(DEST, key="n", concurrency=1, retry_for=0) as sink:
        for event in events(9):
            sink.write(event)
        sink.flush()
        assert outbox().waiting == 9
        gcs.start()
    assert [call.name for call in uploads(gcs)] == list("012345678")


def test_the_next_process_delivers_what_was_left(gcs):
    leave_waiting(gcs, records=events(150))
    first, second = outbox().entries
    assert (first.state, first.records, second.records, first.endpoint) == ("waiting", 100, 50, gcs.endpoint)
    assert "cannot be reached" in first.problem
    assert write(DEST, records=events(1, 150)).redelivered == 2
    assert numbers_in(gcs) == list(range(151))
    assert outbox().entries == []


def test_order_for_one_name_holds_across_restarts(gcs):
    leave_waiting(gcs, **overwrite("a", "b", if_exists="version"))
    leave_waiting(gcs, **overwrite("c", if_exists="version"))
    write(DEST, **overwrite("d", if_exists="version"))
    assert [gcs.get("lake", name) for name in gcs.names("lake")] == [b"a", b"b", b"c", b"d"]


def test_a_write_waits_behind_that_of_another_writer_to_the_same_name(gcs):
    gcs.before("upload", "k", callback=(gate := Gate()))
    with MessageSink(DEST, if_exists="overwrite") as first, MessageSink(DEST, if_exists="overwrite") as second:
        first.write("old", key="k")
        wait_until(lambda: gate.held)
        second.write("new", key="k")
        second.write("free", key="other")
        wait_until(lambda: gcs.names("lake") == ["other"])
        gate.open()
    assert gcs.get("lake", "k") == b"new"


def test_a_refusal_is_kept_and_blocks_nothing(gcs):
    gcs.fail("upload", "0", status=403, times=None)
    result = write(DEST, records=events(3), key="n", concurrency=1)
    assert isinstance(result.failure(), errors.PermissionDenied)
    assert gcs.names("lake") == ["1", "2"]
    [entry] = outbox().entries
    assert (entry.state, entry.location) == ("refused", "gs://lake/0")
    assert "403" in entry.problem
    assert outbox("flush").failure().exit_code == 1
    gcs.clear_faults()
    outbox("flush").raise_for_failure()
    assert numbers_in(gcs) == [0, 1, 2]


def test_refused_writes_to_one_name_are_retried_in_order(gcs):
    denial = gcs.fail("upload", status=403, times=None)
    assert write(DEST, **overwrite("a", "b", "c")).refused == 3
    denial.remove()
    assert outbox("flush").delivered == 3
    assert gcs.get("lake", "k") == b"c"


def test_a_refused_write_never_lands_on_a_later_one(gcs):
    gcs.fail("upload", status=400)
    write(DEST, **overwrite("old", "new"))
    result = outbox("flush")
    assert [entry.state for entry in result.entries] == ["overtaken"]
    assert result.failure().exit_code == 1
    assert gcs.get("lake", "k") == b"new"


def test_a_refused_write_never_lands_on_a_later_one_whose_reply_was_lost(gcs):
    denial = gcs.fail("upload", status=403, times=None)
    write(DEST, **overwrite("old", if_exists="version"), billing_project="other")
    denial.remove()
    gcs.lose_reply("upload")
    gcs.fail("upload", skip=1, times=None)
    gcs.fail("stat", times=None)
    assert write(DEST, **overwrite("new", if_exists="version"), **IMPATIENT).waiting == 1
    gcs.clear_faults()
    assert gcs.get("lake", "k") == b"new"
    assert [entry.state for entry in outbox("flush").entries] == ["overtaken"]
    assert gcs.names("lake") == ["k"]


@pytest.mark.parametrize("if_exists", ["version", "timestamp"])
def test_a_retry_takes_the_name_of_its_first_attempt_which_may_yet_land(gcs, if_exists):
    gcs.put("lake", "k", "first")
    gcs.fail("upload", skip=1)
    write(DEST, **overwrite("a", if_exists=if_exists), retry_for=0).raise_for_failure()
    assert len({call.name for call in uploads(gcs)} - {"k"}) == 1


def test_a_fault_leaves_no_gap_for_a_later_version_to_fill(gcs):
    gcs.put("lake", "k", "a")
    gcs.fail("upload", "k.1")
    for value in "bc":
        write(DEST, **overwrite(value, if_exists="version"), retry_for=0).raise_for_failure()
    assert [gcs.get("lake", name) for name in gcs.names("lake")] == [b"a", b"b", b"c"]


def test_an_entry_that_keeps_failing_holds_up_no_other(gcs):
    gcs.fail("upload", "0", times=None)
    result = write(DEST, records=events(20), key="n", concurrency=2, **IMPATIENT)
    assert (result.objects, result.waiting) == (19, 1)


def test_an_unreachable_endpoint_holds_up_no_other(gcs):
    with Emulator(["lake"]) as other:
        leave_waiting(other, records=events(300), endpoint=other.endpoint)
        other.stop()
        leave_waiting(gcs, records=events(1, 300))
        result = outbox("flush", drain_timeout=0)
        assert (result.delivered, result.waiting, result.failure().exit_code) == (1, 3, 75)
        write(DEST, records=events(1, 301), outbox_limit=1).raise_for_failure()
        other.start()
        outbox("flush").raise_for_failure()
        assert (numbers_in(other), numbers_in(gcs)) == (list(range(300)), [300, 301])


def test_each_entry_goes_with_its_own_credentials_and_none_is_stored(gcs, tmp_path, monkeypatch, private_home):
    accounts = [gcs.service_account(name, {"lake": "objectCreator"}) for name in ("file", "variable", "direct")]
    tokens = [account.access_token() for account in accounts]
    leave_waiting(gcs, records=[{"n": 0}], key="n", credentials=accounts[0].key_file(tmp_path))
    with monkeypatch.context() as environment:
        environment.setenv("BUCKETLINE_ACCESS_TOKEN", tokens[1])
        leave_waiting(gcs, records=[{"n": 1}], key="n")
    leave_waiting(gcs, records=[{"n": 2}], key="n", credentials=Credentials(access_token=tokens[2]))
    leave_waiting(gcs, records=[{"n": 3}], key="n")
    stored = b"".join(path.read_bytes() for path in private_home.rglob("*") if path.is_file())
    assert not any(secret.encode() in stored for secret in [*tokens, "PRIVATE KEY"])

    assert write(DEST, records=[], credentials=Credentials(access_token=tokens[0])).redelivered == 0
    with monkeypatch.context() as environment:
        environment.setenv("BUCKETLINE_ACCESS_TOKEN", tokens[1])
        assert outbox("flush").delivered == 2
    assert write(DEST, records=[], credentials=Credentials(access_token=tokens[2])).redelivered == 1
    outbox("flush").raise_for_failure()
    senders = {call.name: call.identity for call in uploads(gcs)}
    assert senders == {"0": accounts[0].email, "1": accounts[1].email, "2": accounts[2].email, "3": None}


def test_a_key_file_that_now_holds_another_account_is_not_used(gcs, tmp_path):
    first, second = (gcs.service_account(name, {"lake": "objectCreator"}) for name in ("first", "second"))
    leave_waiting(gcs, records=events(1), credentials=first.key_file(tmp_path / "key.json"))
    second.key_file(tmp_path / "key.json")
    assert isinstance(outbox("flush").failure(), errors.AuthenticationFailed)
    assert uploads(gcs) == []


def test_a_full_outbox_pushes_back_and_drops_nothing(gcs):
    gcs.stop()
    taken = 0
    sink = BatchSink(DEST, batch_size=1, outbox_limit="20KB", timeout=0.3, retry_for=0)
    with pytest.raises(errors.DeadlineExceeded):
        for taken in range(1000):
            sink.write({"n": taken, "padding": "x" * 1000})
    assert isinstance(sink.finish().failure(), errors.Undelivered)
    assert 10_000 < outbox().size < 22_000
    gcs.start()
    outbox("flush")
    assert numbers_in(gcs) == list(range(taken))


def test_a_writer_that_is_stuck_behind_another_at_the_limit_says_so(gcs, caplog, timeout_when):
    leave_waiting(gcs, **overwrite("old"), billing_project="other")
    timeout = timeout_when(lambda: "reached `outbox_limit`" in caplog.text)
    sink = MessageSink(DEST, if_exists="overwrite", outbox_limit=1, timeout=timeout, drain_timeout=0)
    sink.write("new", key="k")
    with pytest.raises(errors.DeadlineExceeded):
        sink.write("newer", key="k")
    sink.finish()
    assert "reached `outbox_limit`" in caplog.text
    outbox("flush").raise_for_failure()
    assert gcs.get("lake", "k") == b"new"


def test_an_outbox_full_of_refusals_stops_the_input_and_says_where(gcs, tmp_path):
    (tmp_path / "in").write_text('{"n": 1234567}\n' * 5000)
    result = write("gs://missing/", file=tmp_path / "in", outbox_limit="16KB")
    assert 0 < result.records < 5000
    assert f"again from line {result.records + 1:,}" in str(result.failure())
    assert sum(entry.records for entry in outbox().entries) == result.records


def test_drop_discards_what_it_is_told_to(gcs, private_home):
    write("gs://missing/", records=events(1))
    leave_waiting(gcs, records=['"%s"' % ("x" * 100_000)] * 2, batch_size=1)
    with pytest.raises(errors.UsageError):
        outbox("drop")
    with pytest.raises(errors.NotFound):
        outbox("drop", [2, 9])
    assert [entry.id for entry in outbox("drop", [2]).entries] == [1, 3]
    assert [entry.id for entry in outbox("drop", refused=True).entries] == [3]
    assert outbox("drop", all=True).dropped == 1
    assert list(private_home.rglob("content-*")) == []


def test_drop_leaves_what_a_running_writer_holds(gcs):
    gcs.before("upload", callback=(gate := Gate()))
    with BatchSink(DEST) as sink:
        sink.write({"n": 0})
        sink.flush(wait_for_delivery=False)
        with pytest.raises(errors.BucketlineError, match="running process"):
            outbox("drop", all=True)
        gate.open()
    assert numbers_in(gcs) == [0]


def test_damaged_content_is_refused_and_not_delivered(gcs, private_home):
    leave_waiting(gcs, records=['"%s"' % ("x" * 100_000)])
    next(private_home.rglob("content-*")).write_text("cut")
    assert isinstance(outbox("flush").failure(), errors.StateError)
    assert gcs.names("lake") == []


@pytest.mark.parametrize("url", ["gs://b/o/", "s3://b/o", "file:///o", "jdbc:postgresql://h/d?password=hunter2"])
def test_a_url_is_no_outbox(gcs, cli, tmp_path, url):
    for words in ["write", DEST], ["put", "-", f"{DEST}a"], ["outbox", "flush"]:
        done = cli(*words, "--outbox", url, stdin="{}")
        assert (done.code, "--outbox: " in done.stderr, "hunter2" in done.stderr) == (2, True, False)
    assert (list(tmp_path.iterdir()), gcs.calls) == ([], [])


def test_only_its_owner_can_read_an_outbox(gcs, tmp_path):
    gcs.stop()
    (tmp_path / "in").write_text('bad\n"%s"\n' % ("x" * 100_000))
    write(DEST, file=tmp_path / "in", outbox=tmp_path / "box", **IMPATIENT)
    paths = [tmp_path / "box", *(tmp_path / "box").rglob("*")]
    assert len(paths) > 5
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}


def test_a_newer_format_or_a_damaged_outbox_is_refused(gcs, tmp_path):
    write(DEST, records=[], outbox=tmp_path)
    with closing(sqlite3.connect(tmp_path / "queue/entries.db")) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(errors.StateError, match="Upgrade"):
        BatchSink(DEST, outbox=tmp_path)
    (tmp_path / "queue/entries.db").write_text("no database " * 100)
    with pytest.raises(errors.StateError, match="damaged"):
        outbox(outbox=tmp_path)


def test_put_waits_in_the_outbox_with_its_attributes(gcs, tmp_path):
    (tmp_path / "a.csv").write_text("first")
    settings = {"outbox": tmp_path / "box", "if_exists": "version", "metadata": {"team": "x"}}
    gcs.stop()
    with pytest.raises(errors.Undelivered):
        bucketline.put(DEST, file=tmp_path / "a.csv", **settings, **IMPATIENT)
    (tmp_path / "a.csv").unlink()
    gcs.start()
    assert bucketline.put("gs://lake/a.csv", data="second", **settings).object_key == "a.csv.1"
    stored = gcs.object("lake", "a.csv")
    assert (stored.data, stored.content_type.split(";")[0], stored.metadata["team"]) == (b"first", "text/csv", "x")


def test_put_refuses_content_larger_than_the_outbox(gcs, tmp_path):
    with pytest.raises(errors.LimitExceeded, match="outbox_limit"):
        bucketline.put("gs://lake/a", data=bytes(2000), outbox=tmp_path, outbox_limit=1000)
    assert list(tmp_path.rglob("content-*")) == []


def test_a_timeout_keeps_what_was_read_and_says_where_to_go_on(gcs, tmp_path, caplog, timeout_when):
    (tmp_path / "in").write_text('{"a": {"n": 12345}, "b": 1}\n' * 5000)
    gcs.stop()
    timeout = timeout_when(lambda: "Writing waits for deliveries" in caplog.text)
    result = write(DEST, file=tmp_path / "in", outbox_limit="16KB", timeout=timeout, retry_for=0)
    assert isinstance(result.failure(), errors.DeadlineExceeded)
    assert f"again from line {result.records + 1:,}" in str(result.failure())
    assert sum(entry.records for entry in outbox().entries) == result.records
