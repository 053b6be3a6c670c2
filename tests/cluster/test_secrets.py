"""Whose credentials the workers use, and what they are sent."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress

import pytest

import bucketline
from bucketline import Connection
from bucketline.core.errors import UsageError
from tests.cluster.support import fill
from tests.ingestion.support import ids, ingest

EVERYTHING = {"drop": "objectUser", "lake": "objectUser"}
PASSPHRASE = "a passphrase to look for"


class Relay:
    """Stands between the coordinator and the test's scheduler, and keeps what the coordinator sends."""

    def __init__(self, scheduler):
        self._scheduler = ("127.0.0.1", int(scheduler.rpartition(":")[2]))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        self._streams = []
        threading.Thread(target=self._accept, daemon=True).start()

    def saw(self, text):
        return any(text.encode() in stream for stream in self._streams)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.create_connection(self._scheduler)
                self._streams.append(sent := bytearray())
                for way in ((near, far, sent), (far, near, bytearray())):
                    threading.Thread(target=self._pass_on, args=way, daemon=True).start()

    def _pass_on(self, source, target, kept):
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                kept += data
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


@pytest.fixture
def relay(cluster):
    relay = Relay(cluster.address)
    with relay.listener:
        yield relay
        relay.listener.shutdown(socket.SHUT_RDWR)


def who(gcs, operation, part=""):
    return {call.identity for call in gcs.calls if call.operation == operation and part in call.name}


def test_workers_use_their_own_credentials_and_move_all_the_data(gcs, cluster, relay, tmp_path):
    expected = fill(gcs, 3)
    caller, worker, writer = (gcs.service_account(name, EVERYTHING) for name in ("caller", "worker", "writer"))
    gcs.allow_token_creator(caller, writer)
    gcs.allow_token_creator(worker, writer)
    cluster.add("extra", "own", GOOGLE_APPLICATION_CREDENTIALS=str(worker.key_file(tmp_path / "worker.json")))
    key, token = caller.key, caller.access_token()
    # The ledger and the source have one identity and the lake another, so publishing and archiving must stream.
    lake = Connection("gs://lake/", credentials={"key_json": key}, impersonate=writer.email)
    options = {"state": "gs://drop/state/", "after": {"move": lake.at("done/")}, "credentials": {"access_token": token}}
    ingest(dest=lake.at("out/"), scheduler=relay.address, roles="own", **options)
    assert ids(gcs) == expected
    assert len(gcs.names("lake", "done/")) == 3
    assert who(gcs, "download", "in/") == who(gcs, "download", "/staged/") == {worker.email}
    assert who(gcs, "upload", "out/") == who(gcs, "upload", "done/") == {writer.email}
    assert who(gcs, "upload", "/log/") == {caller.email}
    assert relay.saw("in/0002.csv")
    assert not relay.saw(token)
    assert not relay.saw(key["private_key"].splitlines()[1])


def test_credentials_are_sent_on_request(gcs, cluster, relay, tmp_path, monkeypatch):
    fill(gcs, 2)
    caller = gcs.service_account("caller", EVERYTHING)
    options = {"scheduler": relay.address, "send_credentials": True}
    key_file = caller.key_file(tmp_path / "caller.json")
    assert ingest(credentials=key_file, **options).loaded == 2
    monkeypatch.setenv("BUCKETLINE_ACCESS_TOKEN", token := caller.access_token())
    assert bucketline.copy("gs://drop/in/", "gs://lake/copy/", **options).copied == 2
    assert who(gcs, "download", "in/") == who(gcs, "rewrite") == {caller.email}
    for secret in (token, caller.key["private_key"].splitlines()[1]):
        assert relay.saw(secret)
        assert secret not in cluster.logs()


@pytest.fixture(scope="module")
def pgp():
    """A protected private key, and a file encrypted to it."""
    if not shutil.which("gpg") and not os.environ.get("CI"):
        pytest.skip("GnuPG is not installed")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:

        def gpg(*words, data=b""):
            command = ["gpg", "--homedir", home, "--batch", "--pinentry-mode", "loopback", "--passphrase", PASSPHRASE]
            return subprocess.run([*command, *words], input=data, stdout=subprocess.PIPE, check=True).stdout

        try:
            with open(f"{home}/gpg-agent.conf", "w") as settings:
                settings.write("s2k-count 65536\n")
            gpg("--quick-gen-key", "drop@example.com", "future-default", "default")
            key = gpg("--armor", "--export-secret-keys").decode()
            return key, gpg("--encrypt", "--default-recipient-self", data=b"id,note\n1,x\n")
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


def test_a_pgp_path_names_a_file_on_the_worker(gcs, cluster, pgp):
    key, encrypted = pgp
    gcs.put("drop", "in/a.csv.gpg", encrypted)
    (cluster.folder / "one/key.asc").write_text(key)
    (passphrase := cluster.folder / "one/passphrase").write_text(PASSPHRASE)
    options = {"scheduler": cluster.address, "pgp_key": "~/key.asc", "pgp_passphrase_file": passphrase}
    with pytest.raises(UsageError, match="On the worker two: There is no file"):
        ingest(roles="us", **options)
    ingest(roles="pgp", **options)
    assert ids(gcs) == ["1"]


def test_a_pgp_key_travels_only_on_request(gcs, relay, pgp, private_home, monkeypatch):
    key, encrypted = pgp
    gcs.put("drop", "in/a.csv.gpg", encrypted)
    for given in ({"pgp_key": key}, {"pgp_key": key.partition("\n")[2]}, {"pgp_passphrase": PASSPHRASE}):
        with pytest.raises(UsageError, match="not sent to workers unasked"):
            ingest(scheduler=relay.address, **given)
    assert not relay.saw(PASSPHRASE)
    (private_home / "own.asc").write_text(key)
    monkeypatch.setenv("BUCKETLINE_PGP_PASSPHRASE", PASSPHRASE)
    ingest(scheduler=relay.address, pgp_key="~/own.asc", send_credentials=True)
    assert ids(gcs) == ["1"]
