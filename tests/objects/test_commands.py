"""The commands as real processes."""

import contextlib
import os
import pty
import resource

import pytest

from tests.objects.helpers import contents, fill
from tests.support import wait_until


def test_put_and_get_through_pipes(gcs, cli):
    data = os.urandom(9 << 20)
    stored = cli("put", "-", "gs://drop/a", "--metadata", "k=v=w", "--json", stdin=data).json
    assert (stored["result"]["bytesWritten"], stored["_metadata"]["method"]) == (len(data), "put")
    assert gcs.object("drop", "a").metadata["k"] == "v=w"
    fetched = cli("get", "gs://drop/*")
    assert (fetched.code, fetched.data) == (0, data)
    assert "Picked a" in fetched.stderr


def test_get_as_json_and_to_a_device(gcs, cli):
    gcs.put("drop", "a", b"\xfb\xff")
    assert cli("get", "gs://drop/a", "--json").json["result"]["data"] == "+/8="
    assert cli("get", "gs://drop/a", "/dev/stdout").data == b"\xfb\xff"


def test_a_reader_that_leaves_early_causes_no_message(gcs, cli):
    gcs.put("drop", "a", bytes(1 << 20))
    process = cli.start("get", "gs://drop/a")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_ls_gives_names_to_a_pipe_and_a_table_to_a_terminal(gcs, cli):
    fill(gcs, "a\x1b[2J", "s/b", "z")
    assert cli("ls", "gs://drop/", "--delimiter", "/").stdout == "a\x1b[2J\ns/\nz\n"
    assert cli("ls", "gs://drop/", "--discovery-limit", "1", "--json").json["_metadata"]["truncated"] is True
    rows = [line.split() for line in on_terminal(cli, "stdout", "ls", "gs://drop/").splitlines()]
    assert [(row[0], row[-1]) for row in rows] == [("SIZE", "NAME"), ("5", "a\\x1b[2J"), ("3", "s/b"), ("1", "z")]


def test_a_terminal_sees_progress(gcs, cli):
    fill(gcs, "a", "b")
    shown = on_terminal(cli, "stderr", "mv", "gs://drop/", "gs://lake/")
    assert "Moving gs://drop/" in shown
    assert "Moved 2 objects (2 bytes); 0 skipped, 0 failed." in shown


def on_terminal(cli, stream, *words):
    ours, theirs = pty.openpty()
    cli.start(*words, env={**os.environ, "TERM": "xterm"}, **{stream: theirs})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while piece := terminal.read(4096):
            shown += piece
    return shown.decode()


def test_compose_and_a_rehearsed_rm(gcs, cli):
    fill(gcs, "a", "b")
    assert cli("compose", "gs://drop/b", "gs://drop/a", "gs://drop/c").code == 0
    assert cli("rm", "gs://drop/c", "--dry-run").stderr == "Would delete c.\n"
    assert gcs.get("drop", "c") == b"ba"


def test_exit_codes(gcs, cli):
    fill(gcs, "a.xml", "b.json", "c.txt")
    gcs.put("lake", "a.xml", "other")
    partly = cli("cp", "gs://drop/", "gs://lake/", "--include", "*.xml", "--include", "*.json", "--json")
    assert (partly.code, partly.json["_metadata"]["success"], partly.json["result"]["copied"]) == (1, False, 1)
    assert partly.json["result"]["failures"][0]["code"] == "already_exists"
    assert cli("put", "gs://drop/a.xml", "a.xml").code == 2


@pytest.mark.parametrize("rule", ["error", "version", "timestamp"])
def test_a_killed_move_is_finished_without_doubles(gcs, cli, rule):
    names = [f"in/{number}.csv" for number in range(30)]
    fill(gcs, *names)
    taken = [] if rule == "error" else names[::2]
    for name in taken:
        gcs.put("lake", name, "old")
    faults = [gcs.fail("delete", skip=5, times=None), gcs.fail("rewrite", "in/29.csv", times=None)]
    command = ("mv", "gs://drop/in/", "gs://lake/in/", "--if-exists", rule)
    process = cli.start(*command)
    wait_until(lambda: len(gcs.names("lake")) == len(taken) + 29 and len(gcs.names("drop")) == 25)
    process.kill()
    process.wait()
    for fault in faults:
        fault.remove()
    assert cli(*command).code == 0
    assert gcs.names("drop") == []
    assert sorted(contents(gcs, "lake").values()) == sorted(names + ["old"] * len(taken))


def test_damage_never_reaches_standard_output(gcs, cli):
    data = bytes(9 << 20)
    gcs.put("drop", "a", data)
    flip = gcs.flip_bit("download")
    assert (cli("get", "gs://drop/a").data == data, flip.hits) == (True, 1)
    gcs.flip_bit("download", times=None)
    damaged = cli("get", "gs://drop/a")
    assert (damaged.code, len(damaged.data)) == (1, 0)
    assert cli("get", "gs://drop/a", "--stream").code == 1


def test_an_object_too_large_for_the_temporary_folder_can_be_streamed(gcs, cli):
    data = bytes(9 << 20)
    gcs.put("drop", "a", data)
    small_disk = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))}
    refused = cli("get", "gs://drop/a", **small_disk)
    assert (refused.code, len(refused.data), "--stream" in refused.stderr) == (1, 0, True)
    assert cli("get", "gs://drop/a", "--stream", **small_disk).data == data
