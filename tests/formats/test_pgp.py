import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bucketline.core import deadline
from bucketline.core.errors import BadData, ChecksumMismatch, Stopped, UsageError
from bucketline.extract.options import ReadingOptions
from bucketline.extract.reader import Reader
from tests.formats.reading import Trickle, raising, read, read_with, refusal, zipped
from tests.support import wait_until

PASSPHRASE = "correct hörse"
CSV = b"a,b\n1,2\n"
RECORDS = [{"a": "1", "b": "2"}]
LONG = b"a,b\n" + b"".join(b"%d,%b\n" % (number, b"x" * 60) for number in range(40_000))


class Sender:
    """Somebody else's GnuPG, with a protected key (ann) and an unprotected one (bo)."""

    def __init__(self, home):
        self.home = home
        Path(home, "gpg-agent.conf").write_text("s2k-count 65536\n")
        self.gpg("--quick-gen-key", "ann@example.com", "future-default", "default")
        self.gpg("--quick-gen-key", "bo@example.com", "future-default", "default", passphrase="")
        self.ann = self.gpg("--armor", "--export-secret-keys", "ann@").decode()
        self.bo = self.gpg("--armor", "--export-secret-keys", "bo@").decode()

    def gpg(self, *arguments, data=b"", passphrase=PASSPHRASE):
        command = ["gpg", "--homedir", self.home, "--batch", "--pinentry-mode", "loopback"]
        command += ["--passphrase", passphrase, *arguments]
        return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout

    def encrypt(self, data, *arguments, to="bo@"):
        return self.gpg("--encrypt", "--recipient", to, *arguments, data=data)


@pytest.fixture(scope="module")
def sender():
    # pytest's own folders can be too long for the agent's socket.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        try:
            yield Sender(home)
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


@pytest.fixture(scope="module")
def reader(sender):
    with Reader(ReadingOptions(pgp_key=sender.bo)) as reader:
        yield reader


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Puts a gpg on PATH that notes its arguments and then runs the real one."""
    spy, log = tmp_path / "gpg", tmp_path / "calls"
    spy.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\nexec "{shutil.which("gpg")}" "$@"\n')
    spy.chmod(0o755)
    (tmp_path / "gpgconf").symlink_to(shutil.which("gpgconf"))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return lambda: [line.split() for line in log.read_text().splitlines()]


def processes_using(home):
    listing = subprocess.run(["ps", "-Aww", "-o", "args"], capture_output=True, text=True, check=True).stdout
    return [line for line in listing.splitlines() if home in line]


def wait_until_gone(home):
    wait_until(lambda: not os.path.exists(home) and not processes_using(home))


@pytest.mark.parametrize("arguments", [[], ["--armor"], ["--sign", "-u", "ann@"], ["--throw-keyids"], ["-r", "ann@"]])
def test_kinds_of_message(sender, reader, arguments):
    outcome = read_with(reader, sender.encrypt(CSV, *arguments), "f.csv")
    assert (outcome.records, outcome.findings.layers) == (RECORDS, ["pgp"])


def test_armour_saved_on_windows(sender, reader):
    data = b"\xef\xbb\xbf" + sender.encrypt(CSV, "--armor").replace(b"\n", b"\r\n")
    assert read_with(reader, data).records == RECORDS


def test_other_layers(sender, reader):
    outcome = read_with(reader, zipped({"f.csv.gz.pgp": sender.encrypt(gzip.compress(CSV))}))
    assert (outcome.records, outcome.findings.layers) == (RECORDS, ["zip", "pgp", "gzip"])


def test_partial_length_packets(sender, reader):
    data = sender.encrypt(LONG, "-z", "0")
    assert len(read_with(reader, data).rows) == 40_000
    for length in 200, len(data) // 2, len(data) - 1:
        with pytest.raises(BadData, match="cut short"):
            read_with(reader, data[:length])


def test_a_truncated_message_loads_no_row(sender, cli, tmp_path):
    (tmp_path / "key.asc").write_text(sender.bo)
    (tmp_path / "rows.pgp").write_bytes(sender.encrypt(LONG, "-z", "0")[:-1])
    run = cli("ingest", "rows.pgp", "lake/", "--pgp-key", "key.asc")
    assert "cut short" in run.stderr
    assert not [*tmp_path.glob("lake/**/*.jsonl")]
    (tmp_path / "rows.pgp").write_bytes(sender.encrypt(LONG, "-z", "0"))
    cli("ingest", "rows.pgp", "lake/", "--pgp-key", "key.asc")
    assert sum(path.read_bytes().count(b"\n") for path in tmp_path.glob("lake/**/*.jsonl")) == 40_000


@pytest.mark.parametrize("position", [1000, -5])
def test_tampering(sender, reader, position):
    data = bytearray(sender.encrypt(LONG, "-z", "0"))
    data[position] ^= 1
    with pytest.raises(BadData, match="tampered with"):
        read_with(reader, bytes(data))


def test_messages_that_are_refused(sender, reader):
    for data, cause in [
        (sender.encrypt(CSV, to="ann@"), "another PGP key"),
        (sender.gpg("--armor", "--store", data=CSV), "not encrypted"),
        (sender.encrypt(CSV, "--armor") * 2, "several PGP messages"),
        (sender.encrypt(CSV, "--armor") + sender.encrypt(CSV), "several PGP messages"),
        (sender.encrypt(CSV, "--armor") + b"\n" * (2 << 20) + CSV, "more after its one"),
        (sender.encrypt(CSV, "--rfc2440", "--cipher-algo", "3DES"), "no integrity protection"),
    ]:
        with pytest.raises(BadData, match=cause):
            read_with(reader, data)


def test_ways_to_give_the_key_and_passphrase(sender, tmp_path, monkeypatch):
    data = sender.encrypt(CSV, to="ann@")
    key, phrase = tmp_path / "key.asc", tmp_path / "phrase"
    key.write_text(sender.ann)
    phrase.write_bytes(PASSPHRASE.encode() + b"\r\n")
    assert read(data, pgp_key=str(key), pgp_passphrase_file=phrase).records == RECORDS
    monkeypatch.setenv("BUCKETLINE_PGP_PASSPHRASE", PASSPHRASE)
    assert read(data, pgp_key=sender.ann.replace("\n", "\\n")).records == RECORDS


def test_a_passphrase_alone(sender):
    data = sender.gpg("--symmetric", "--s2k-count", "65536", data=CSV)
    assert read(data, pgp_passphrase=PASSPHRASE).records == RECORDS
    assert "this one is wrong" in refusal(data, pgp_passphrase="other")


def test_keys_that_cannot_be_used(sender):
    data = sender.encrypt(CSV, to="ann@")
    assert "--pgp-key" in refusal(data)
    secret = sender.ann.splitlines()[3]
    for options, cause in [
        ({"pgp_key": sender.ann, "pgp_passphrase": "hunter2"}, "passphrase is wrong"),
        ({"pgp_key": sender.ann}, "passphrase is needed"),
        ({"pgp_key": sender.gpg("--armor", "--export", "ann@").decode()}, "is a public key"),
        ({"pgp_key": sender.ann[:200]}, "cut short"),
        ({"pgp_key": sender.ann[40:]}, "neither an armoured key nor a readable file"),
    ]:
        shown = refusal(data, error=UsageError, **options) + repr(ReadingOptions(**options))
        assert cause in shown and secret not in shown and "hunter2" not in shown


def test_missing_gpg(sender, tmp_path, monkeypatch):
    data = sender.encrypt(CSV)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Install GnuPG" in refusal(data, error=UsageError, pgp_key=sender.bo)


def test_a_download_error_comes_out_unchanged(sender, reader):
    data = sender.encrypt(LONG, "-z", "0")[:-1000]
    with pytest.raises(ChecksumMismatch):
        read_with(reader, Trickle(data, raising(ChecksumMismatch("crc")), step=1 << 20))


def test_one_import_for_all_threads_and_nothing_left(sender, calls, private_home, monkeypatch):
    data = sender.encrypt(CSV, to="ann@")
    monkeypatch.setenv("GNUPGHOME", str(private_home))
    options = ReadingOptions(pgp_key=sender.ann, pgp_passphrase=PASSPHRASE)
    with Reader(options) as reader, ThreadPoolExecutor(4) as pool:
        assert [*pool.map(lambda _: read_with(reader, data).records, range(8))] == [RECORDS] * 8
    ours = [call for call in calls() if sender.home not in call]
    assert [call[-1] for call in ours] == ["--import"] + ["--decrypt"] * 8
    assert not any("correct" in call for call in ours)
    assert not os.path.exists(ours[0][1]) and not any(private_home.iterdir())
    wait_until_gone(ours[0][1])


def test_stopping_ends_gpg(sender, calls):
    data = sender.encrypt(LONG * 3, "-z", "0")
    with Reader(ReadingOptions(pgp_key=sender.bo)) as reader, deadline.within() as scope:
        batches = reader.read(Trickle(data, step=1 << 20), "f.pgp")
        next(batches)
        home = calls()[-1][1]
        assert any("--decrypt" in process for process in processes_using(home))
        scope.stop()
        with pytest.raises(Stopped):
            next(batches)
        assert not any("--decrypt" in process for process in processes_using(home))


KILLED_WHILE_READING = """
import os, sys
from bucketline.extract.options import ReadingOptions
from bucketline.extract.reader import Reader

for batch in Reader(ReadingOptions(pgp_key=os.environ["KEY"])).read(sys.stdin.buffer, "f.pgp"):
    os.killpg(0, 9)
"""


def test_nothing_is_left_after_kill(sender, calls):
    process = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_READING],
        input=sender.encrypt(LONG * 3),
        env={**os.environ, "KEY": sender.bo},
        start_new_session=True,
    )
    assert process.returncode == -9
    assert calls()[-1][-1] == "--decrypt"
    wait_until_gone(calls()[-1][1])
