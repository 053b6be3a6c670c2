"""An outbox outlives the version that wrote it, so its schema changes only with a new format and a migration."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bucketline.sinks.write import write
from tests.sinks.support import outbox, uploads

FORMAT_1 = Path(__file__).with_name("outbox_format_1.sql")


@pytest.fixture
def stored(gcs, tmp_path):
    (queue := tmp_path / "stored/queue").mkdir(parents=True)
    with closing(sqlite3.connect(queue / "entries.db")) as database:
        database.executescript(FORMAT_1.read_text().replace("ENDPOINT", gcs.endpoint))
    (queue / "content-1-00").write_text("1\n2\n")
    return queue.parent


def schema_of(folder):
    with closing(sqlite3.connect(folder / "queue/entries.db")) as database:
        statements = database.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY name")
        return [" ".join(sql.split()) for (sql,) in statements], database.execute("PRAGMA user_version").fetchone()


def test_an_outbox_of_format_1_is_delivered(gcs, stored, monkeypatch):
    account = gcs.service_account("writer", {"lake": "objectCreator"})
    monkeypatch.setenv("LAKE_TOKEN", account.access_token())
    assert [entry.state for entry in outbox(outbox=stored).entries] == ["waiting", "refused", "waiting", "waiting"]
    outbox("flush", outbox=stored).raise_for_failure()
    contents = {name: gcs.get("lake", name) for name in gcs.names("lake")}
    assert contents == {"batch": b"1\n2\n", "k": b"old", "k.1800000000001": b"new", "token": b"mine"}
    assert gcs.object("lake", "batch").content_type == "application/x-ndjson"
    assert gcs.object("lake", "k").metadata == {"team": "x", "bucketline-write-id": "id-2"}
    assert [call.identity for call in uploads(gcs) if call.name == "token"] == [account.email]


def test_an_opened_outbox_of_format_1_has_the_schema_of_a_new_one(stored, tmp_path):
    for folder in stored, tmp_path / "new":
        write("gs://lake/", records=[], outbox=folder)
    assert schema_of(stored) == schema_of(tmp_path / "new")


def test_a_writer_finds_its_route_of_format_1_and_delivers_what_waits_there(gcs, stored):
    write("gs://lake/other/", records=[], outbox=stored)
    assert gcs.get("lake", "batch") == b"1\n2\n"
    with closing(sqlite3.connect(stored / "queue/entries.db")) as database:
        assert database.execute("SELECT count(*) FROM routes").fetchone()[0] <= 2
