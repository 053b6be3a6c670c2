"""Signals and the timeout end the process, and no line that was accepted goes missing in silence."""

import fcntl
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from itertools import count

import pytest

from bucketline.sinks.write import write
from tests.sinks.support import (
    Gate,
    advised,
    events,
    lines_to_resend,
    ndjson,
    numbers_in,
    outbox,
    python,
    read_until,
    records_on_disk,
    send,
)
from tests.support import BUCKETLINE, wait_until

pytestmark = pytest.mark.slow

DEST = "gs://lake/events/"


@pytest.mark.parametrize("channel", ["pipe", "socket", "pipe that a wrapper also holds"])
def test_each_line_accepted_after_sigterm_is_stored_or_the_run_fails(gcs, cli, channel):
    reading, writing = [each.detach() for each in socket.socketpair()] if channel == "socket" else os.pipe()
    process = cli.start("write", DEST, "--batch-size", 10, stdin=reading)
    if not (is_shared := "wrapper" in channel):
        os.close(reading)
    gcs.before("upload", callback=(gate := Gate()), times=None)
    accepted, signalled_at = [], None
    with suppress(BrokenPipeError):
        for n in count():
            os.write(writing, ndjson(events(1, n)))
            accepted.append(n)
            if gate.held and signalled_at is None:
                process.terminate()
                signalled_at = n
            if signalled_at and n > signalled_at + 200:
                break
            threading.Event().wait(0.005)
    gate.open()
    code = process.wait(timeout=60)
    for end in [writing, reading] if is_shared else [writing]:
        os.close(end)
    assert code == (0 if numbers_in(gcs) == accepted else 1)
    if code:
        assert f"again from line {len(numbers_in(gcs)) + 1}." in process.stderr.read().decode()


def test_one_signal_ends_the_wait_for_an_outage(gcs, cli):
    gcs.stop()
    process = cli.start("write", DEST, "--drain-timeout", "1h")
    send(process, ndjson(events(130)))
    read_until(process, "cannot be reached")
    process.terminate()
    assert process.wait(timeout=60) == 75
    assert records_on_disk() == 130


def test_a_hangup_is_ignored_under_nohup(gcs):
    with subprocess.Popen(["nohup", *BUCKETLINE, "write", DEST], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        for n in 0, 1:
            send(run, ndjson(events(1, n)))
            wait_until(lambda n=n: records_on_disk() == n + 1)
            run.send_signal(signal.SIGHUP)
    assert (run.returncode, numbers_in(gcs)) == (0, [0, 1])


def test_a_hangup_that_takes_standard_error_away_loses_nothing(gcs, cli):
    process = cli.start("write", DEST)
    send(process, ndjson(events(3)))
    wait_until(records_on_disk)
    process.stderr.close()
    process.send_signal(signal.SIGHUP)
    assert (process.wait(), numbers_in(gcs)) == (0, [0, 1, 2])


def test_a_hangup_interrupts_other_commands_in_order(gcs, cli):
    gcs.before("list", callback=(gate := Gate()))
    process = cli.start("ls", "gs://lake/")
    wait_until(lambda: gate.held)
    process.send_signal(signal.SIGHUP)
    assert process.wait(timeout=30) == 1
    gate.open()
    read_until(process, "Interrupted")


@pytest.mark.parametrize("obstacle", ["named pipe", "database", "opening"])
def test_the_timeout_ends_any_wait(gcs, cli, tmp_path, obstacle):
    write(DEST, records=[], outbox=tmp_path / "box")
    os.mkfifo(tmp_path / "pipe")
    with (
        closing(sqlite3.connect(tmp_path / "box/queue/entries.db")) as database,
        open(tmp_path / "box/queue/opening") as lock,
    ):
        if obstacle == "database":
            database.execute("BEGIN IMMEDIATE")
        if obstacle == "opening":
            fcntl.flock(lock, fcntl.LOCK_EX)
        source = ["--file", "pipe"] if obstacle == "named pipe" else []
        process = cli.start("write", DEST, "--outbox", "box", "--timeout", "500ms", *source)
        assert process.wait(timeout=40) == 1
    read_until(process, "Raise the timeout")


def test_the_timeout_ends_the_wait_for_a_quiet_input(gcs, cli):
    process = cli.start_with_timeout("write", DEST)
    send(process, ndjson(events(1)))
    wait_until(records_on_disk)
    cli.time_out()
    assert process.wait(timeout=40) == 1
    read_until(process, "again from line 2.")


def test_records_that_a_locked_outbox_never_took_are_counted(gcs, cli, tmp_path):
    process = cli.start("write", DEST, "--outbox", "box")
    send(process, ndjson(events(2)))
    wait_until(lambda: (tmp_path / "box").exists() and records_on_disk(outbox=tmp_path / "box"))
    with closing(sqlite3.connect(tmp_path / "box/queue/entries.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        send(process, ndjson(events(3, 2)))
        for _ in range(2):
            process.terminate()
            threading.Event().wait(1.2)
        assert process.wait(timeout=40) == 1
    read_until(process, "again from line 3.")
    outbox("flush", outbox=tmp_path / "box").raise_for_failure()
    assert numbers_in(gcs) == [0, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="relies on the size of a pipe")
def test_the_timeout_ends_a_command_whose_messages_nobody_reads(gcs, cli, tmp_path):
    (tmp_path / "in").write_text("bad\n" * 5000)
    assert cli.start("write", DEST, "--file", "in", "--timeout", "1s").wait(timeout=60) == 1


def test_a_sink_that_is_closed_on_another_thread_gives_back_the_signals(gcs):
    script = f"""
import signal, sys, threading
closing = threading.Thread(target=bucketline.BatchSink({DEST!r}).close)
assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
closing.start()
closing.join()
sys.exit(any(signal.getsignal(number) is not signal.SIG_DFL for number in (signal.SIGTERM, signal.SIGHUP)))
"""
    assert python(script) == 0


@pytest.mark.parametrize("ending", ["signal", "timeout"])
def test_a_file_that_is_read_in_part_has_no_bad_line_and_one_way_on(gcs, cli, tmp_path, ending):
    (tmp_path / "in").write_bytes(ndjson({"n": n, "padding": "x" * 3000} for n in range(200)))
    gcs.before("upload", callback=(gate := Gate()), times=None)
    start = cli.start_with_timeout if ending == "timeout" else cli.start
    process = start("write", DEST, "--file", "in", "--batch-size", 5, "--outbox-limit", "100KB")
    wait_until(lambda: gate.held)
    if ending == "signal":
        process.terminate()
        gate.open()
    else:
        cli.time_out()
    said = process.communicate(timeout=60)[1].decode()
    gate.open()
    assert ("try again" in said, outbox().bad_line_files) == (False, [])
    assert cli("write", DEST, stdin=lines_to_resend(said, tmp_path / "in")).code == 0
    assert numbers_in(gcs) == list(range(200))


@pytest.mark.skipif(sys.platform != "linux", reason="relies on the size of a pipe")
def test_a_write_that_has_to_be_ended_does_not_ask_to_be_run_again(gcs, cli, tmp_path):
    (tmp_path / "in").write_bytes(ndjson(events(3)))
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    process = cli.start_with_timeout("write", DEST, "--file", "in", "--json", stdout=writing, env=environment)
    wait_until(lambda: gcs.names("lake"))
    cli.time_out()
    said = process.communicate()[1].decode()
    for end in reading, writing:
        os.close(end)
    assert ("do not send it again" in said, "Run the command again" in said) == (True, False)
    assert cli(*advised(said, "flush")).code == 0
    assert numbers_in(gcs) == [0, 1, 2]
