import json
import logging
import pickle
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import google.auth.credentials
import pytest
import urllib3

import bucketline
from bucketline import Connection, Credentials, errors
from bucketline.core import deadline
from bucketline.storage.connection import Access, AccessOptions
from bucketline.storage.credentials import JSON_VARIABLE, TOKEN_VARIABLE, from_reference
from bucketline.storage.gcs.client import credentials_in_use
from bucketline.storage.locations import resolve
from tests.storage.support import bucket, calls

ROLES = {"lake": "objectUser"}


@pytest.fixture(autouse=True)
def closed_to_strangers(gcs):
    gcs.anonymous = False
    gcs.put("lake", "a", "data")


@pytest.fixture
def account(gcs):
    return gcs.service_account("loader", ROLES)


@pytest.fixture
def user(gcs):
    return gcs.oauth_client(ROLES)


def login_of(user):
    return {"client_id": user.client_id, "client_secret": user.client_secret, "refresh_token": user.refresh_token}


def caller(gcs, credentials=None, **access):
    """Who the server takes a request to be from."""
    bucket(credentials=credentials, **access).stat("a")
    return calls(gcs, "stat")[-1].identity


def written(path, document, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document), encoding=encoding)
    return path


def shown(caught):
    """All that a traceback would print."""
    return "".join(traceback.format_exception(caught.value))


def test_a_key_works_as_a_file_or_pasted(gcs, account, tmp_path):
    path, text = account.key_file(tmp_path), json.dumps(account.key, indent=2)
    forms = [path, str(path), {"key_file": path}, text, account.key, {"key_json": text}, {"key_json": account.key}]
    forms.append(text.replace("\\n", "\n"))
    forms += [written(tmp_path / encoding, account.key, encoding) for encoding in ("utf-8-sig", "utf-16")]
    assert {caller(gcs, form) for form in forms} == {account.email}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n", "\\r\\n", "\\\\n", " "])
def test_a_private_key_works_however_its_newlines_are_written(gcs, account, newline):
    key = account.key["private_key"].replace("\n", newline)
    credentials = Credentials(client_email=account.email, private_key=key, project_id="acme")
    assert caller(gcs, credentials) == account.email


@pytest.mark.parametrize("cut", [lambda key: key[:900], lambda key: key[:900] + key[-300:], lambda key: key[200:]])
@pytest.mark.parametrize("pasted", [False, True])
def test_a_private_key_cut_short_is_named_and_not_shown(account, cut, pasted):
    key = account.key["private_key"]
    fields = {"client_email": account.email, "private_key": cut(key)}
    with pytest.raises(errors.UsageError, match="private_key is cut short") as caught:
        bucket(credentials={**account.key, **fields} if pasted else fields)
    assert not [line for line in key.splitlines()[1:-1] if line[:12] in shown(caught)]


@pytest.mark.parametrize(
    ("credentials", "cause"),
    [
        ({"private_key": "hunter2"}, "client_email must be given"),
        ({"client_id": "id", "refresh_token": "hunter2"}, "client_secret must be given"),
        ({"access_token": "hunter2", "key_file": "k.json"}, "not key_file and access_token"),
        ({"access_token": " "}, "empty"),
        ({"access_token": "hunter2\nhunter2"}, "line breaks"),
        ({"access_token": ["hunter2"]}, "as text"),
        ({"acess_token": "hunter2"}, "no such option"),
        ({"delegates": ["a@b.c"]}, "needs impersonate"),
        ({"impersonate": "../hunter2"}, "email address"),
        ("", "empty"),
        ("ya29.hunter2", "looks like a secret"),
        ("-----BEGIN PRIVATE KEY-----hunter2", "looks like a secret"),
        ('{"private_key": "hunter2', "not a whole JSON object"),
        ('{"private_key": "hunter2"}', "no client_email"),
        ('{"type": "hunter2"}', "type is not one of"),
        ('{"type": "external_account", "credential_source": "hunter2"}', "missing or malformed"),
        ('{"installed": {"client_secret": "hunter2"}}', "bucketline login"),
        ("absent.json", "absent.json: No such file"),
    ],
)
def test_a_mistake_is_explained_without_the_secret(gcs, credentials, cause):
    with pytest.raises(errors.UsageError, match=cause) as caught:
        bucket(credentials=credentials)
    assert "hunter2" not in shown(caught)
    assert gcs.calls == []


def test_credentials_are_values_that_never_show_their_secrets(account):
    forms = [
        {"key_json": '{"private_key": "hunter2"}'},
        {"client_email": account.email, "private_key": "hunter2"},
        {"access_token": "hunter2"},
        {"client_id": "id", "client_secret": "hunter2", "refresh_token": "hunter2", "scopes": ["a", "b"]},
    ]
    for form in forms:
        credentials = Credentials(**form)
        connection = Connection("gs://lake/", credentials=credentials)
        assert len({credentials, Credentials(**form), pickle.loads(pickle.dumps(credentials))}) == 1
        assert "hunter2" not in f"{connection} {connection!r} {connection.model_dump()} {connection.model_dump_json()}"
        assert "hunter2" not in json.dumps(credentials.reference())
    assert Credentials(access_token="one") != Credentials(access_token="two")


def test_an_oauth_client_works_by_its_fields_or_as_a_file(gcs, user, tmp_path):
    path = written(tmp_path / "user.json", {"type": "authorized_user", **login_of(user)})
    assert caller(gcs, login_of(user)) == caller(gcs, path) == user.email


def test_scopes_narrow_what_a_token_may_do(gcs, account):
    user = gcs.oauth_client(ROLES, scopes=["https://www.googleapis.com/auth/devstorage.read_only"])
    for fields in (login_of(user), {"key_json": account.key}):
        store = bucket(credentials={**fields, "scopes": "devstorage.read_only"})
        assert store.stat("a").size == 4
        with pytest.raises(errors.PermissionDenied, match=r"scope devstorage\.read_write"):
            store.put("b", b"")


def test_a_revoked_login_says_to_sign_in_again(user):
    user.revoke()
    with pytest.raises(errors.AuthenticationFailed, match=r"invalid_grant.*bucketline login") as caught:
        bucket(credentials=login_of(user)).stat("a")
    assert user.refresh_token not in shown(caught)


@pytest.mark.parametrize("kind", ["key", "user", "impersonation"])
def test_threads_share_one_token_and_renew_it_mid_run(gcs, account, user, kind, caplog):
    caplog.set_level(logging.DEBUG)
    gcs.allow_token_creator(user, account)
    forms = {"key": account.key, "user": login_of(user)}
    store = bucket(credentials=forms.get(kind, {**login_of(user), "impersonate": account.email}))
    tokens = set()
    for rounds in (1, 2):
        with ThreadPoolExecutor(8) as pool:
            assert {info.size for info in pool.map(store.stat, "a" * 16)} == {4}
        assert len(calls(gcs, "token")) == rounds
        tokens |= set(gcs.directory.tokens)
        gcs.expire_tokens()
    assert not [secret for secret in (*tokens, user.refresh_token, user.client_secret) if secret in caplog.text]


def test_a_token_is_renewed_before_it_runs_out(gcs, account):
    gcs.token_lifetime = 60
    store = bucket(credentials=account.key)
    store.stat("a")
    gcs.advance_clock(61)
    store.stat("a")
    assert [call.status for call in calls(gcs, "stat")] == [200, 200]


def test_an_expired_fixed_token_says_so_at_once(gcs, account):
    token = account.access_token()
    store = bucket(credentials={"access_token": token + "\n"})
    store.stat("a")
    gcs.expire_tokens()
    with pytest.raises(errors.AuthenticationFailed, match="has expired") as caught:
        store.put("b", b"")
    assert len(gcs.calls) == 2
    assert token not in shown(caught)


def test_an_outage_of_the_token_endpoint_is_retried_and_then_passing(gcs, account):
    gcs.fail("token")
    gcs.drop("token")
    assert caller(gcs, account.key) == account.email
    gcs.expire_tokens()
    gcs.fail("token", times=None)
    with pytest.raises(errors.Unavailable, match="authentication server answered 503"):
        caller(gcs, account.key, retry_for=0)


@pytest.mark.parametrize("status", [200, 403])
def test_a_page_from_a_proxy_in_place_of_a_token_is_an_error_of_ours(gcs, account, user, status):
    gcs.fail("token", status=status, html=True, times=None)
    for credentials in (account.key, login_of(user)):
        with pytest.raises((errors.Unavailable, errors.AuthenticationFailed), match="token"):
            caller(gcs, credentials, retry_for=0)


def test_a_deadline_stops_a_stalled_token_request(gcs, account):
    store = bucket(credentials=account.key)
    gcs.stall("token", seconds=600)
    with pytest.raises(errors.DeadlineExceeded), deadline.within(0.1):
        store.stat("a")


def test_impersonation_passes_through_delegates(gcs, account, user, tmp_path):
    middle = gcs.service_account("middle")
    gcs.allow_token_creator(user, middle)
    gcs.allow_token_creator(middle, account)
    as_gcloud_stores_it = {
        "type": "impersonated_service_account",
        "source_credentials": {"type": "authorized_user", **login_of(user)},
        "service_account_impersonation_url": f"{gcs.endpoint}/v1/projects/-/serviceAccounts/{account.email}"
        ":generateAccessToken",
        "delegates": [f"projects/-/serviceAccounts/{middle.email}"],
    }
    assert caller(gcs, {**login_of(user), "impersonate": account.email, "delegates": [middle.email]}) == account.email
    assert caller(gcs, written(tmp_path / "adc.json", as_gcloud_stores_it)) == account.email
    with pytest.raises(errors.PermissionDenied, match=r"getAccessToken on loader@.*serviceAccountTokenCreator"):
        caller(gcs, login_of(user), impersonate=account.email)


def test_the_project_completes_a_short_account_name(gcs, account, user):
    gcs.allow_token_creator(user, account)
    assert caller(gcs, login_of(user), impersonate="loader", project=account.key["project_id"]) == account.email
    with pytest.raises(errors.UsageError, match="--project"):
        caller(gcs, login_of(user), impersonate="loader")


def test_a_connection_s_credentials_win_and_can_still_impersonate(gcs, account, user):
    gcs.allow_token_creator(user, account)
    connection = Connection("gs://lake/", credentials=login_of(user))
    resolve("a", AccessOptions(connection=connection, credentials=account.key)).stat()
    resolve("a", AccessOptions(connection=connection, impersonate=account.email)).stat()
    assert [call.identity for call in calls(gcs, "stat")] == [user.email, account.email]


def test_workload_identity_federation_exchanges_the_token_that_its_file_points_to(gcs, tmp_path):
    subject = tmp_path / "subject"
    subject.write_text("hunter2")
    config = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/p",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{gcs.endpoint}/token",
        "credential_source": {"file": str(subject)},
    }
    # The emulator has no token exchange, so the request is all that can be seen.
    with pytest.raises(errors.AuthenticationFailed, match="identity pool") as caught:
        caller(gcs, config)
    assert len(calls(gcs, "token")) == 1
    assert "hunter2" not in shown(caught)


def test_default_credentials_are_looked_for_in_order(gcs, account, user, private_home, tmp_path, monkeypatch):
    with pytest.raises(errors.UsageError, match="no Application Default Credentials"):
        caller(gcs, {})
    stored = {"type": "authorized_user", **login_of(user)}
    written(private_home / ".config/gcloud/application_default_credentials.json", stored)
    assert caller(gcs, {}) == user.email
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(account.key_file(tmp_path)))
    assert caller(gcs, {}) == account.email
    monkeypatch.setenv(TOKEN_VARIABLE, user.access_token())
    assert caller(gcs) == user.email
    monkeypatch.setenv(JSON_VARIABLE, json.dumps(account.key))
    with pytest.raises(errors.UsageError, match="Unset one"):
        caller(gcs)
    monkeypatch.delenv(TOKEN_VARIABLE)
    assert caller(gcs) == account.email


def test_a_machine_s_own_account_calls_and_signs_through_iam(gcs, account, monkeypatch):
    class Attached(google.auth.credentials.Credentials):
        """As Google's class for the metadata server behaves."""

        service_account_email = "default"

        def refresh(self, request):
            self.token, self.service_account_email = account.access_token(), account.email

    monkeypatch.setattr(google.auth, "default", lambda scopes: (Attached(), None))
    with pytest.raises(errors.PermissionDenied, match=f"signBlob on {account.email}"):
        bucketline.sign("gs://lake/a", credentials={})
    gcs.allow_token_creator(account, account)
    assert urllib3.request("GET", bucketline.sign("gs://lake/a", credentials={}).signed_url).data == b"data"
    assert caller(gcs, {}) == account.email


def test_an_emulator_is_sent_no_credentials_that_were_not_named(gcs, account, tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(account.key_file(tmp_path)))
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs.endpoint.removeprefix("http://"))
    with pytest.raises(errors.AuthenticationFailed, match="--credentials"):
        caller(gcs)
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    assert caller(gcs, endpoint=gcs.endpoint) == account.email


def test_a_rotated_key_file_is_read_again(gcs, account, tmp_path):
    path = account.key_file(tmp_path / "key.json")
    assert caller(gcs, path) == account.email
    successor = gcs.service_account("successor", ROLES)
    assert caller(gcs, successor.key_file(path)) == successor.email


def test_a_reference_leads_back_to_a_file_a_variable_or_the_default(gcs, account, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", account.key["private_key"])
    forms = [
        Credentials(key_file=account.key_file(tmp_path), impersonate="a@b.c", scopes="cloud-platform"),
        Credentials(client_email=account.email, private_key=account.key["private_key"]),
        Credentials(),
    ]
    stored = json.dumps([form.reference() for form in forms])
    assert "PRIVATE KEY" not in stored
    assert [from_reference(reference) for reference in json.loads(stored)] == forms

    monkeypatch.delenv("MY_KEY")
    with pytest.raises(errors.AuthenticationFailed, match="variable MY_KEY"):
        from_reference(json.loads(stored)[1])
    with pytest.raises(errors.AuthenticationFailed, match="secrets are not kept"):
        from_reference(forms[1].reference())


def test_the_credentials_in_use_pin_the_environment_s_choice(gcs, tmp_path, monkeypatch):
    assert credentials_in_use(Access()) is None
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    assert credentials_in_use(Access(credentials={})).reference() == {"key_file": str(tmp_path / "key.json")}
    monkeypatch.setenv(TOKEN_VARIABLE, "hunter2")
    assert credentials_in_use(Access()).reference() == {"access_token": {"variable": TOKEN_VARIABLE}}


def test_the_command_line_takes_a_token_from_the_environment_and_impersonates(gcs, account, user, cli, monkeypatch):
    gcs.allow_token_creator(user, account)
    monkeypatch.setenv(TOKEN_VARIABLE, user.access_token())
    assert cli("get", "gs://lake/a", "--impersonate", account.email).stdout == "data"
    assert calls(gcs, "download")[-1].identity == account.email


def test_the_command_line_refuses_a_key_as_an_argument(gcs, account, cli):
    finished = cli("sign", "gs://lake/a", "--credentials", json.dumps(account.key), "--debug")
    assert (finished.code, finished.stdout) == (2, "")
    assert JSON_VARIABLE in finished.stderr
    assert "PRIVATE KEY" not in finished.stderr


def test_a_pipeline_takes_keys_from_the_environment_and_from_beside_its_file(gcs, account, tmp_path, monkeypatch):
    monkeypatch.setenv("LOADER_KEY", account.key["private_key"].replace("\n", "\\n"))
    writer = gcs.service_account("writer", {"drop": "objectCreator"})
    writer.key_file(tmp_path / "writer.json")
    (tmp_path / "copy.yaml").write_text(f"""
        name: copy
        connections:
          lake:
            bucket: lake
            credentials: {{client_email: {account.email}, private_key: "{{{{ env.LOADER_KEY }}}}", project_id: acme}}
          drop: {{bucket: drop, credentials: writer.json}}
        nodes:
          - id: copy
            copy: {{source: {{connection: lake, key: a}}, dest: {{connection: drop, key: b}}}}
    """)
    bucketline.run(tmp_path / "copy.yaml").raise_for_failure()
    assert [calls(gcs, each)[-1].identity for each in ("download", "upload")] == [account.email, writer.email]
    assert gcs.get("drop", "b") == b"data"


def test_a_local_run_loads_nothing_of_google_auth(tmp_path):
    script = (
        "import bucketline, sys; bucketline.Credentials(access_token='t'); bucketline.put(sys.argv[1], data='x');"
        "print([name for name in sys.modules if name.startswith(('google.auth', 'google.oauth2', 'cryptography'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a"]) == b"[]\n"


@pytest.mark.parametrize("kind", ["key", "user", "impersonation"])
def test_the_quota_project_of_the_environment_outranks_a_files(gcs, account, user, tmp_path, monkeypatch, kind):
    gcs.allow_token_creator(user, account)
    login = {"type": "authorized_user", **login_of(user)}
    impersonation = {
        "type": "impersonated_service_account",
        "service_account_impersonation_url": f"{gcs.endpoint}/v1/projects/-/serviceAccounts/{account.email}",
        "source_credentials": login,
    }
    document = {"key": account.key, "user": login, "impersonation": impersonation}[kind]
    path = written(tmp_path / "file.json", document | {"quota_project_id": "filed"})
    caller(gcs, path)
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "payer")
    caller(gcs, path)
    projects = [call.headers.get("x-goog-user-project") for call in calls(gcs, "stat")]
    assert projects == [None if kind == "key" else "filed", "payer"]
