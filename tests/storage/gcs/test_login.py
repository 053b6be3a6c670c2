import json
import socket
import stat
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
import urllib3

from bucketline import errors
from bucketline.storage.gcs.login import login
from tests.storage.support import bucket, calls


@pytest.fixture
def user(gcs, tmp_path):
    gcs.anonymous = False
    user = gcs.oauth_client({"lake": "objectUser"})
    (tmp_path / "client.json").write_text(json.dumps(user.client_secrets))
    return user


def start(cli, *words):
    """The waiting process, the address that it asks the user to open, and that address's query."""
    process = cli.start("login", "client.json", "--no-browser", *words)
    url = next(line for line in process.stderr if line.startswith(b"http")).decode().strip()
    return process, url, dict(parse_qsl(urlsplit(url).query))


def test_login_stores_credentials_that_only_their_owner_can_read(gcs, user, cli, private_home):
    process, url, query = start(cli, "--json", "--debug")
    assert (query["code_challenge_method"], query["access_type"]) == ("S256", "offline")
    home = urlsplit(query["redirect_uri"])
    assert home.hostname == "127.0.0.1"

    with socket.create_connection((home.hostname, home.port)):  # Browsers open connections that they never use.
        assert urllib3.request("GET", query["redirect_uri"] + "favicon.ico").status == 404
        assert urllib3.request("GET", query["redirect_uri"] + "?code=stale&state=stale").status == 404
        assert b"close this page" in urllib3.request("GET", url).data
        stdout, stderr = process.communicate()

    path = private_home / ".config/bucketline/credentials.json"
    scopes = ["https://www.googleapis.com/auth/devstorage.read_write"]
    assert json.loads(stdout)["result"] == {"file": str(path), "scopes": scopes}
    assert (stat.S_IMODE(path.stat().st_mode), list(path.parent.iterdir())) == (0o600, [path])
    secrets = [*user.refresh_tokens, *gcs.directory.tokens, user.client_secret]
    assert not [secret for secret in secrets if secret.encode() in stdout + stderr]
    bucket(credentials=path).put("a", b"")
    assert calls(gcs, "upload")[-1].identity == user.email


def test_a_file_is_replaced_only_when_asked(gcs, user, cli, tmp_path):
    path = tmp_path / "me.json"
    path.write_text("precious")
    with pytest.raises(errors.UsageError, match="--overwrite"):
        login(tmp_path / "client.json", output=path, browser=False)
    assert path.read_text() == "precious"

    process, url, _ = start(cli, "--output", path, "--overwrite", "--scope", "devstorage.read_only")
    urllib3.request("GET", url)
    assert process.wait() == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(bucket(credentials=path).list("")) == []
    with pytest.raises(errors.PermissionDenied, match="scope"):
        bucket(credentials=path).put("a", b"")


def test_a_file_that_appears_during_the_sign_in_stays(user, cli, tmp_path):
    process, url, _ = start(cli, "--output", "me.json")
    (tmp_path / "me.json").write_text("precious")
    urllib3.request("GET", url)
    assert (process.wait(), (tmp_path / "me.json").read_text()) == (1, "precious")


@pytest.mark.parametrize(
    ("answer", "cause"), [({"error": "access_denied"}, b"access_denied"), ({"code": "4/x"}, b"grant")]
)
def test_a_refused_sign_in_stores_nothing(user, cli, tmp_path, answer, cause):
    process, _, query = start(cli, "--output", "me.json")
    urllib3.request("GET", f"{query['redirect_uri']}?{urlencode({**answer, 'state': query['state']})}")
    assert cause in process.communicate()[1]
    assert (process.returncode, [path.name for path in tmp_path.iterdir()]) == (1, ["client.json"])


def test_nobody_signing_in_ends_at_the_timeout(user, cli):
    finished = cli("login", "client.json", "--no-browser", "--timeout", "50ms", "--json")
    assert finished.json["error"]["code"] == "timeout"


def test_a_service_account_key_is_not_taken_for_a_client(gcs, tmp_path):
    with pytest.raises(errors.UsageError, match="Desktop app"):
        login(gcs.service_account("loader").key_file(tmp_path), browser=False)
