"""What a run does with the entries of earlier ones, and what it tells the user to do with them."""

import time

import pytest

from bucketline import errors
from bucketline.sinks.write import write
from tests.outbox.test_outbox import leave_waiting, overwrite
from tests.sinks.support import advised, events, ndjson, numbers_in, outbox, read_until, send

pytestmark = pytest.mark.slow

DEST = "gs://lake/events/"  # Batches and messages go to the same folder.
TWICE = '{"k":"a","v":"1"}\n{"k":"a","v":"2"}\n'
BY_KEY = ["--key", "k", "--body", "v"]


@pytest.mark.parametrize("left_as", ["refused", "waiting"])
@pytest.mark.parametrize(("rule", "left"), [("version", [b"new", b"old"]), ("overwrite", [b"old"])])
def test_an_object_that_is_newer_than_the_entry_is_replaced_only_on_request(gcs, cli, left_as, rule, left):
    if left_as == "refused":
        gcs.fail("upload", status=403, times=None)
        write(DEST, **overwrite("old"))
        gcs.clear_faults()
    else:
        leave_waiting(gcs, DEST, **overwrite("old"))
    time.sleep(0.002)
    gcs.put("lake", "events/k", "new")
    for n in 0, 1:
        failure = write(DEST, records=events(1, n)).failure()
        assert gcs.get("lake", "events/k") == b"new"
        assert str(failure).startswith("This run's writes are delivered and must not be sent again.")
    assert (outbox("flush").refused, gcs.get("lake", "events/k")) == (1, b"new")
    assert cli(*(rule if word == "version" else word for word in advised(failure, "flush"))).code == 0
    assert [gcs.get("lake", name) for name in gcs.names("lake", "events/k")] == left


def test_a_late_delivery_is_not_newer_than_the_entries_behind_it(gcs):
    gcs.put("lake", "events/k", "before")
    leave_waiting(gcs, DEST, **overwrite("a", "b", "c"))
    gcs.fail("upload", skip=2, times=None)
    assert write(DEST, records=[], drain_timeout=0.2, retry_for=0).redelivered == 1
    gcs.clear_faults()
    write(DEST, records=[]).raise_for_failure()
    assert gcs.get("lake", "events/k") == b"c"


def test_a_name_that_was_taken_comes_back_only_with_a_flush(gcs):
    assert isinstance(write(DEST, **overwrite("1", "2", if_exists="error")).failure(), errors.AlreadyExists)
    gcs.delete("lake", "events/k")
    assert (write(DEST, records=[]).refused, gcs.names("lake")) == (1, [])
    outbox("flush").raise_for_failure()
    assert gcs.get("lake", "events/k") == b"2"


@pytest.mark.parametrize(
    ("action", "names"),
    [("flush", ["events/y/a", "events/y/a.1"]), ("drop", ["events/y/a"])],
)
def test_the_advice_for_a_taken_name_acts_on_those_entries_alone(gcs, cli, tmp_path, action, names):
    for folder in "xy":
        done = cli("write", f"{DEST}{folder}/", *BY_KEY, "--outbox", "my box", stdin=TWICE)
    assert "This run's writes are delivered" not in done.stderr
    gcs.delete("lake", "events/x/a")
    cli(*advised(done.stderr, action))
    assert gcs.names("lake") == names
    assert [entry.location for entry in outbox(outbox=tmp_path / "my box").entries] == ["gs://lake/events/x/a"]


@pytest.mark.parametrize("status", [403, 503])
def test_what_is_left_for_a_subfolder_does_not_fail_a_run(gcs, status):
    gcs.fail("upload", "events/sub/*", status=status, times=None)
    assert write(f"{DEST}sub/", records=events(1), drain_timeout=0, retry_for=0).failure()
    write(DEST, records=[{"n": 1}], key="n", drain_timeout=0, retry_for=0).raise_for_failure()
    assert (numbers_in(gcs), len(outbox().entries)) == ([1], 1)


def test_a_timeout_in_an_outage_advises_the_flush_alone(gcs, cli):
    gcs.stop()
    process = cli.start_with_timeout("write", DEST, "--outbox", "box")
    with process.stdin:
        send(process, ndjson(events(5)))
    read_until(process, "Writes wait in the outbox")
    cli.time_out()
    said = process.stderr.read().decode()
    gcs.start()
    assert (process.wait(), "Do not send them again" in said, "next write" in said) == (75, True, False)
    assert cli(*advised(said, "flush")).code == 0
    assert numbers_in(gcs) == list(range(5))


def test_a_write_that_is_still_retried_does_not_say_that_it_gave_up(gcs, cli):
    gcs.stop()
    done = cli("write", DEST, "--drain-timeout", "3s", "--retry-for", "0", stdin=ndjson(events(5)))
    gcs.start()
    [warning] = [line for line in done.stderr.splitlines() if "Writes wait in the outbox" in line]
    assert (done.code, "cannot be reached" in warning, "Gave up" in warning) == (75, True, False)
