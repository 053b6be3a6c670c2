"""Retries, refusals, deadlines and connections."""

import json
import logging
import shutil
import socket
import ssl
import threading
import traceback
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from itertools import pairwise
from pathlib import Path

import certifi
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from urllib3.util import wait_for_read

from bucketline.core import deadline, errors
from bucketline.storage.object_info import Attributes
from bucketline.storage.store import read_bytes
from bucketline.storage.transfer import copy_object, move_object
from bucketline.testing.support import noise
from tests.storage.support import ONE_PART, bucket, calls, stopped_once_struck


@pytest.fixture
def store(gcs):
    gcs.put("lake", "a", noise(100_000))
    return bucket()


@pytest.mark.parametrize("status", [408, 409, 429, 500, 503])
def test_a_passing_status_is_retried(gcs, store, status):
    gcs.fail(status=status, html=True)
    assert store.stat("a").size == 100_000


@pytest.mark.parametrize("status", [302, 400, 403, 404, 412, 501])
def test_a_lasting_status_is_not(gcs, store, status):
    gcs.fail(status=status)
    with pytest.raises(errors.BucketlineError, match="gs://lake/a") as caught:
        store.stat("a")
    assert not isinstance(caught.value, errors.Unavailable)
    assert len(gcs.calls) == 1


def test_always_429_gives_growing_waits_and_then_a_bounded_failure(gcs, monkeypatch):
    by_attempt = defaultdict(float)

    def record(seconds):
        by_attempt[len(gcs.calls)] += seconds + 1e-9  # A clock always moves on.

    monkeypatch.setattr("time.monotonic", lambda: 1 + sum(by_attempt.values()))
    monkeypatch.setattr(threading.Event, "wait", record_timed_waits(record))
    gcs.fail(status=429, times=None)

    with pytest.raises(errors.Unavailable, match=r"gs://lake/a.*429.*Gave up after attempt") as caught:
        bucket(retry_for=60).put("a", b"data")

    waits = [round(each, 6) for each in by_attempt.values()]
    assert all(earlier < later for earlier, later in pairwise(waits[:7]))
    assert max(waits) <= 10
    assert 50 <= round(sum(waits), 3) <= 60
    assert f"attempt {len(gcs.calls)};" in str(caught.value)


def record_timed_waits(record):
    """An Event.wait under which the calling thread's pauses pass at once."""
    real, caller = threading.Event.wait, threading.current_thread()

    def wait(event, timeout=None):
        if timeout is None or threading.current_thread() is not caller:
            return real(event, timeout)
        return record(timeout)

    return wait


def test_a_server_that_is_down_is_unavailable_until_it_is_back(gcs, store):
    gcs.stop()
    with pytest.raises(errors.Unavailable, match="cannot be reached"):
        bucket(retry_for=0).stat("a")
    gcs.start()
    assert store.stat("a").size == 100_000


REQUESTS = {
    "stat": lambda store, info: store.stat("a"),
    "list": lambda store, info: list(store.list("")),
    "download": lambda store, info: read_bytes(store, info),
    "upload": lambda store, info: store.put("b", b""),
    "long upload": lambda store, info: store.put("b", noise(ONE_PART)),
    "delete": lambda store, info: store.delete("a", if_generation=info.generation),
    "move": lambda store, info: move_object(store, info, store, "b"),
    "rewrite": lambda store, info: copy_object(store, info, store, "b"),
    "compose": lambda store, info: store.compose([info], "b", if_generation=0, attributes=Attributes()),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_missing_bucket_is_named(store, name):
    with pytest.raises(errors.BucketNotFound, match="the bucket absent does not exist"):
        REQUESTS[name](bucket("absent"), store.stat("a"))


@pytest.mark.parametrize("name", REQUESTS)
def test_requester_pays_needs_a_billing_project(gcs, store, name):
    info = store.stat("a")
    gcs.create_bucket("lake", requester_pays=True)
    with pytest.raises(errors.PermissionDenied, match="--billing-project"):
        REQUESTS[name](store, info)
    REQUESTS[name](bucket(billing_project="payer"), info)


@pytest.mark.parametrize(
    ("name", "role"),
    [
        *((name, "objectViewer") for name in ("stat", "list", "download")),
        *((name, "objectCreator") for name in ("upload", "long upload")),
        *((name, "objectUser") for name in ("delete", "move")),
    ],
)
def test_a_refusal_names_the_role_that_then_suffices(gcs, store, name, role):
    account = gcs.service_account("retention-job")
    limited, info = bucket(credentials=account.key), store.stat("a")
    with pytest.raises(errors.PermissionDenied, match=f"Grant roles/storage.{role} on the bucket lake"):
        REQUESTS[name](limited, info)
    account.roles["lake"] = role
    REQUESTS[name](limited, info)
    assert calls(gcs, "get_bucket") == []


def test_a_refused_copy_names_the_bucket_that_refused(gcs, store):
    key = gcs.service_account("copier", {"drop": "objectUser"}).key
    with pytest.raises(errors.PermissionDenied, match="objectViewer on the bucket lake"):
        copy_object(bucket(credentials=key), store.stat("a"), bucket("drop", credentials=key), "b")


def test_retention_is_not_taken_for_a_missing_role(gcs, store):
    gcs.create_bucket("lake", retention=True)
    with pytest.raises(errors.PermissionDenied, match="retention policy or a hold protects it"):
        store.delete("a", if_generation=store.stat("a").generation)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("stat", lambda gcs: gcs.stall(seconds=600)),
        ("stat", lambda gcs: gcs.fail(times=None)),
        ("download", lambda gcs: gcs.stall(seconds=600, after=10)),
        ("download", lambda gcs: gcs.trickle(bytes_per_second=100)),
        ("long upload", lambda gcs: gcs.trickle(bytes_per_second=100, skip=1)),
    ],
)
def test_a_deadline_stops_a_request_and_harms_no_later_one(gcs, store, name, fault):
    info = store.stat("a")
    with stopped_once_struck(fault(gcs)):
        REQUESTS[name](bucket(retry_for=600), info)
    gcs.clear_faults()
    assert [found.key for found in store.list("")] == ["a"]


def test_a_deadline_stops_a_handshake_that_is_never_answered(gcs, timeout_when):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        store = bucket(endpoint=f"https://127.0.0.1:{silent.getsockname()[1]}", credentials={"access_token": "t"})
        seconds = timeout_when(lambda: wait_for_read(silent, timeout=0))
        with pytest.raises(errors.DeadlineExceeded), deadline.within(seconds):
            store.stat("a")
        # The handshake is still waiting, so it was left behind and not waited out.
        assert "bucketline-connect" in [thread.name for thread in threading.enumerate()]


def test_one_connection_serves_every_kind_of_request(gcs, store, monkeypatch):
    connections, connect = [], socket.socket.connect
    monkeypatch.setattr(socket.socket, "connect", lambda *args: connections.append(connect(*args)))
    for number in range(3):
        with deadline.within(600):
            info = store.put(f"n{number}", noise(number * 70_000))
            assert len(read_bytes(store, store.stat(info.key))) == info.size
            with pytest.raises(errors.AlreadyExists):
                store.put(info.key, b"")
            store.delete("m", if_generation=store.move(info, "m").generation)
    assert len(connections) == 1


@pytest.mark.parametrize("fault", ["drop", "echo"])
def test_no_token_or_session_address_reaches_an_error_or_a_log(gcs, caplog, fault):
    caplog.set_level(logging.DEBUG, "bucketline")
    token = gcs.service_account("loader", {"lake": "objectUser"}).access_token()
    if fault == "drop":
        gcs.drop("upload", skip=1, times=None)
    else:
        gcs.fail("upload", skip=1, times=None, message=f"No route to /o?upload_id=SESSION for Bearer {token}")

    with pytest.raises(errors.Unavailable) as caught:
        bucket(credentials={"access_token": token}, retry_for=0.15).put("a", noise(ONE_PART))

    text = caplog.text + "".join(traceback.format_exception(caught.value)[-1:])
    assert "Retrying" in text
    assert not [secret for secret in (token, "SESSION", *gcs.uploads) if secret in text]
    assert caught.value.__cause__ is None and caught.value.__suppress_context__


@pytest.fixture
def tls_endpoint(tmp_path):
    """An HTTPS server with a certificate of its own making, in ca.pem, that describes one object."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "ca.pem").write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem")

    class Describe(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"name": "a", "generation": "7", "timeCreated": now.isoformat()}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Describe) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("variable", "path"), [("REQUESTS_CA_BUNDLE", "ca.pem"), ("CURL_CA_BUNDLE", "ca.pem"), ("REQUESTS_CA_BUNDLE", "")]
)
def test_an_untrusted_certificate_is_no_outage_and_its_ca_can_be_named(
    tls_endpoint, tmp_path, monkeypatch, variable, path
):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    access = {"endpoint": tls_endpoint, "credentials": {"access_token": "one"}}
    with pytest.raises(errors.AuthenticationFailed, match=r"certificate is not trusted.*REQUESTS_CA_BUNDLE"):
        bucket(**access).stat("a")
    monkeypatch.setenv(variable, str(tmp_path / "missing.pem"))
    with pytest.raises(errors.UsageError, match=variable):
        bucket(**access)
    (tmp_path / "756b76dc.0").symlink_to("ca.pem")  # In a folder, OpenSSL looks for the hash of CN=test.
    monkeypatch.setenv(variable, str(tmp_path / path))
    found = bucket(**access).stat("a")
    assert (found.generation, found.size) == (7, 0)


def test_a_replaced_ca_file_is_read_again(tls_endpoint, tmp_path, monkeypatch):
    trusted = Path(shutil.copy2(certifi.where(), tmp_path / "trusted.pem"))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(trusted))
    store = bucket(endpoint=tls_endpoint, credentials={"access_token": "one"})
    with pytest.raises(errors.AuthenticationFailed, match="certificate is not trusted"):
        store.stat("a")
    trusted.write_bytes((tmp_path / "ca.pem").read_bytes())
    store.renew()
    assert store.stat("a").generation == 7


def test_a_trusted_certificate_for_another_host_is_refused(tls_endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    store = bucket(endpoint=tls_endpoint.replace("127.0.0.1", "localhost"), credentials={"access_token": "one"})
    with pytest.raises(errors.AuthenticationFailed, match="mismatch"):
        store.stat("a")


def test_an_untrusted_token_server_is_no_outage(gcs, tls_endpoint):
    key = gcs.service_account("loader").key | {"token_uri": f"{tls_endpoint}/token"}
    with pytest.raises(errors.AuthenticationFailed, match="certificate is not trusted"):
        bucket(credentials=key).stat("a")
