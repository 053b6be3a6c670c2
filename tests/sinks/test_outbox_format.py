"""An outbox outlives the version that wrote it, so its schema changes only with a new format and a migration."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bucketline.sinks.write import write
from tests.sinks.support import outbox, uploads


@pytest.fixture(params=[(1, "1\n2\n"), (2, "new")], ids=["format 1", "format 2"])
def stored(gcs, tmp_path, request):
    version, in_a_file = request.param
    script = Path(__file__).with_name(f"outbox_format_{version}.sql").read_text()
    (queue := tmp_path / "stored/queue").mkdir(parents=True)
    with closing(sqlite3.connect(queue / "entries.db")) as database:
        database.executescript(script.replace("ENDPOINT", gcs.endpoint))
    (queue / "content-1-00").write_text(in_a_file)
    return queue.parent


def schema_of(folder):
    with closing(sqlite3.connect(folder / "queue/entries.db")) as database:
        statements = database.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY name")
        settings = [database.execute(f"PRAGMA {name}").fetchone() for name in ("user_version", "auto_vacuum")]
        return [" ".join(sql.split()) for (sql,) in statements], settings


def test_a_stored_outbox_is_delivered(gcs, stored, monkeypatch):
    account = gcs.service_account("writer", {"lake": "objectCreator"})
    monkeypatch.setenv("LAKE_TOKEN", account.access_token())
    assert [entry.state for entry in outbox(outbox=stored).entries] == ["waiting", "refused", "waiting", "waiting"]
    outbox("flush", outbox=stored).raise_for_failure()
    contents = {name: gcs.get("lake", name) for name in gcs.names("lake")}
    assert contents == {"batch": b"1\n2\n", "k": b"old", "k.1800000000001": b"new", "token": b"mine"}
    assert gcs.object("lake", "batch").content_type == "application/x-ndjson"
    assert gcs.object("lake", "k").metadata == {"team": "x", "bucketline-write-id": "id-2"}
    assert [call.identity for call in uploads(gcs) if call.name == "token"] == [account.email]


def test_an_opened_outbox_has_the_schema_of_a_new_one(stored, tmp_path):
    for folder in stored, tmp_path / "new":
        write("gs://lake/", records=[], outbox=folder)
    assert schema_of(stored) == schema_of(tmp_path / "new")
