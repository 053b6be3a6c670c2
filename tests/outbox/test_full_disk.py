"""An outbox on a small file system of its own, which really fills."""

import re
import signal
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.sinks.support import events, lines_to_resend, ndjson, numbers_in, outbox, read_until, records_on_disk, send
from tests.support import wait_until

pytestmark = pytest.mark.slow

DEST = "gs://lake/events/"


@pytest.fixture
def small_disk(tmp_path, cli):
    (folder := tmp_path / "disk").mkdir()

    def mount(size):
        try:
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("a tmpfs cannot be mounted here")
        return folder / "outbox"

    yield mount
    cli.stop_all()
    if folder.is_mount():
        subprocess.run(["umount", folder], check=True)


@pytest.fixture
def start(cli, tmp_path):
    def start(box, count, padding, *options, launch=cli.start):
        (tmp_path / "in").write_bytes(ndjson({"n": n, "padding": "x" * padding} for n in range(count)))
        return launch("write", DEST, "--file", "in", "--outbox", box, *options)

    return start


def fill(path):
    with suppress(OSError), open(path, "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


@pytest.mark.parametrize(
    ("size", "count", "padding", "options"),
    [("16m", 40_000, 500, []), ("4m", 6000, 1000, []), ("2m", 1500, 1500, ["--key", "n"])],
    ids=["small batches", "large batches", "messages"],
)
def test_a_disk_that_fills_during_an_outage_drains(gcs, small_disk, start, size, count, padding, options):
    gcs.stop()
    process = start(small_disk(size), count, padding, *options)
    read_until(process, "No space left")
    gcs.start()
    process.communicate(timeout=120)
    assert process.returncode == 0
    assert numbers_in(gcs) == list(range(count))


@pytest.mark.parametrize(("batch_size", "objects"), [(100, 200), (10_000, 2)], ids=["small", "larger than the disk"])
def test_more_than_a_small_disk_holds_passes_through_it(gcs, small_disk, start, batch_size, objects):
    process = start(small_disk("4m"), 20_000, 500, "--batch-size", batch_size)
    process.communicate(timeout=120)
    assert process.returncode == 0
    assert numbers_in(gcs) == list(range(20_000))
    assert objects <= len(gcs.names("lake")) <= objects + 4


def test_an_open_batch_that_outgrows_the_disk_is_delivered_early(gcs, cli, small_disk):
    box = small_disk("2m")
    process = cli.start("write", DEST, "--outbox", box, "--flush-interval", "1h")
    send(process, ndjson(events(3)))
    wait_until(lambda: records_on_disk(outbox=box) == 3)
    send(process, ndjson([{"n": 3, "padding": "x" * 3_000_000}]))
    wait_until(lambda: numbers_in(gcs) == [0, 1, 2, 3])
    process.communicate()
    assert (process.returncode, numbers_in(gcs)) == (0, [0, 1, 2, 3])


def test_an_outbox_drains_after_a_kill_although_another_program_took_the_last_byte(gcs, cli, small_disk, start):
    gcs.stop()
    process = start(box := small_disk("8m"), 60_000, 150)
    read_until(process, "No space left")
    process.kill()
    process.wait()
    kept = records_on_disk(outbox=box)
    fill(box.with_name("log"))
    gcs.start()
    assert cli("outbox", "flush", "--outbox", box).code == 0
    assert kept > 10_000
    assert numbers_in(gcs) == list(range(kept))


@pytest.mark.parametrize("ending", ["timeout", "signal", "refusals"])
def test_a_wait_for_room_ends_and_says_where_to_go_on(gcs, cli, small_disk, start, tmp_path, ending):
    fault = gcs.fail("upload", status=403 if ending == "refusals" else 503, times=None)
    launch = cli.start_with_timeout if ending == "timeout" else cli.start
    process = start(box := small_disk("2m"), 20_000, 150, launch=launch)
    if ending != "refusals":
        read_until(process, "No space left")
        process.send_signal(signal.SIGTERM) if ending == "signal" else cli.time_out()
    assert process.wait(timeout=60) == 1
    line = int(re.search(r"again from line ([\d,]+)\.", process.stderr.read().decode())[1].replace(",", ""))
    fault.remove()
    rest = b"".join((tmp_path / "in").read_bytes().splitlines(keepends=True)[line - 1 :])
    assert cli("write", DEST, "--outbox", box, stdin=rest).code == 0
    assert numbers_in(gcs) == list(range(20_000))
    assert outbox(outbox=box).entries == []


def test_a_partitioned_loss_names_its_lines_and_is_small(gcs, cli, small_disk, tmp_path):
    (tmp_path / "in").write_bytes(ndjson({"n": n, "p": n % 7, "padding": "x" * 1000} for n in range(6000)))
    fault = gcs.fail("upload", times=None)
    options = ["--outbox", box := small_disk("2m"), "--partition-by", "p"]
    process = cli.start_with_timeout("write", DEST, "--file", "in", *options)
    read_until(process, "No space left")
    stored = None
    while stored != (stored := records_on_disk(outbox=box)):  # Smaller writes may still fit.
        threading.Event().wait(1)
    cli.time_out()
    said = process.stderr.read().decode()
    process.wait()
    assert int(re.search(r"sent again: ([\d,]+)\.", said)[1].replace(",", "")) < 2000
    fault.remove()
    assert cli("write", DEST, *options, stdin=lines_to_resend(said, tmp_path / "in")).code == 0
    assert numbers_in(gcs) == list(range(6000))


@pytest.mark.parametrize("can_look", [True, False])
def test_an_upload_from_memory_whose_reply_is_lost_is_not_called_lost(gcs, cli, small_disk, can_look):
    process = cli.start("write", DEST, "--outbox", box := small_disk("2m"), "--batch-size", 5)
    send(process, ndjson(events(5)))
    wait_until(lambda: gcs.names("lake") and not records_on_disk(outbox=box))
    fill(box.with_name("log"))
    gcs.lose_reply("upload", times=None)
    if not can_look:
        gcs.fail("stat", status=403, times=None)
    send(process, ndjson({"n": n, "padding": "x" * 200_000} for n in range(5, 10)))
    wait_until(lambda: numbers_in(gcs) == list(range(10)))
    for _ in range(2):
        process.terminate()
        threading.Event().wait(1.2)
    said = process.communicate(timeout=60)[1].decode()
    assert (process.returncode, "are lost" in said) == (0 if can_look else 1, False)
    if not can_look:
        name, line = re.search(r"if gs://lake/(\S+) holds .*? from line (\d+)\.", said).groups()
        assert (len(gcs.get("lake", name).splitlines()), line) == (5, "11")
