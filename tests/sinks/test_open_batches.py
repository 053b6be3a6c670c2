"""Records that wait in an open batch are on the disk, and a kill does not lose them."""

import subprocess

import pytest

from bucketline.sinks.write import write
from tests.sinks.support import events, ndjson, numbers_in, outbox, python_command, records_on_disk, send, uploads
from tests.support import wait_until

DEST = "gs://lake/events/"


def send_until_saved(process, records):
    before = records_on_disk()
    send(process, ndjson(records))
    wait_until(lambda: records_on_disk() == before + len(records))


@pytest.mark.parametrize("rescue", ["flush", "write"])
def test_lines_of_a_quiet_pipe_survive_a_kill_and_keep_their_own_settings(gcs, cli, rescue):
    process = cli.start("write", DEST, "--partition-by", "side", "--object-prefix", "mine-")
    records = [{"n": n, "side": n % 2, "padding": "x" * 30_000} for n in range(12)]
    send_until_saved(process, records[:5])
    send_until_saved(process, records[5:])
    process.kill()
    process.wait()
    assert uploads(gcs) == []
    (outbox("flush") if rescue == "flush" else write("gs://lake/other/", records=[])).raise_for_failure()
    for side in 0, 1:
        [name] = gcs.names("lake", f"events/side={side}/mine-")
        assert gcs.get("lake", name) == ndjson(records[side::2])
    assert (len(gcs.names("lake")), outbox().entries) == (2, [])


def test_saving_changes_no_batch_and_doubles_no_line(gcs, cli):
    process = cli.start("write", DEST, "--batch-size", 10)
    send_until_saved(process, events(4))
    assert [entry.state for entry in outbox("flush").entries] == ["open"]
    assert outbox("flush").failure() is None
    send_until_saved(process, events(4, 4))
    send(process, ndjson(events(5, 8)))
    wait_until(lambda: gcs.names("lake") and records_on_disk() == 3)
    process.kill()
    process.wait()
    outbox("flush").raise_for_failure()
    assert sorted(gcs.get("lake", name) for name in gcs.names("lake")) == [ndjson(events(10)), ndjson(events(3, 10))]


def test_a_running_writer_delivers_the_open_batch_of_one_that_dies(gcs, cli):
    first, second = (cli.start("write", DEST) for _ in range(2))
    send_until_saved(first, events(3))
    send_until_saved(second, events(3, 3))
    first.kill()
    wait_until(lambda: numbers_in(gcs) == [0, 1, 2])
    second.communicate()
    assert (second.returncode, numbers_in(gcs)) == (0, list(range(6)))


def test_a_python_sink_saves_its_open_batch_too(gcs):
    script = f"bucketline.BatchSink({DEST!r}).write({{'n': 0}}); input()"
    with subprocess.Popen(python_command(script), stdin=subprocess.PIPE) as process:
        wait_until(records_on_disk)
        process.kill()
    outbox("flush").raise_for_failure()
    assert numbers_in(gcs) == [0]
