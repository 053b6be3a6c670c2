"""What ingest, status and reset do for any destination, done for a table; and how a database is named."""

import logging
import shutil
import subprocess
import sys
import traceback
from contextlib import closing

import duckdb
import pytest

import bucketline
from bucketline.core.errors import AuthenticationFailed, BucketlineError, DiskError, UsageError
from bucketline.ingestion.options import IngestOptions
from tests.destinations.sql.support import only
from tests.postgres import PASSWORD
from tests.support import wait_until


def test_looking_creates_nothing(db, tmp_path):
    db.drop("a.csv", "id\n1\n")
    assert len(db.ingest(dry_run=True, bad_rows="rejects").files) == 1
    assert bucketline.status(db.folder, db.url, table="t").pending == 1
    assert bucketline.reset(db.url, table="t", all=True, yes=True).count == 0
    assert list(tmp_path.iterdir()) == [db.folder]
    assert db.tables() == set()


def test_baseline_status_and_reset(db):
    old = db.drop("old.csv", "id\n1\n")
    assert db.ingest(baseline=True).baselined == 1
    db.drop("new.csv", "id\n2\n")
    db.drop("bad.ndjson", '{"id": 1}\n{')
    db.ingest()
    status = bucketline.status(db.url, table="t")
    assert (status.loaded, status.failed, status.unfinished_loads) == (2, 1, 0)
    assert bucketline.status(db.url, table="other").loaded == 0
    bucketline.reset(db.url, old, table="t", yes=True)
    db.ingest()
    assert db.rows() == [("1",), ("2",)]


@only("duckdb")
def test_after_moves_only_what_was_loaded_from_a_bucket(db, gcs):
    db.sql("CREATE TABLE t (id INTEGER)")
    gcs.put("drop", "in/a.csv", b"id\n1\n")
    gcs.put("drop", "in/b.csv", b"id\nx\n")
    bucketline.ingest("gs://drop/in/", db.url, table="t", after="move:gs://drop/done/")
    assert (gcs.names("drop"), db.rows()) == (["done/a.csv", "in/b.csv"], [(1,)])


@only("duckdb")
def test_watch_lets_go_of_the_file_between_rounds(db, cli):
    watcher = cli.start(*db.command("--watch", "200ms"))
    for count in (1, 2):
        (db.folder.parent / "next").write_text(f"id\n{count}\n")
        (db.folder.parent / "next").rename(db.folder / f"{count}.csv")
        wait_until(lambda count=count: bucketline.status(db.url, table="t").loaded == count)
    watcher.terminate()
    assert watcher.wait() == 0
    assert db.rows() == [("1",), ("2",)]


@only("duckdb")
def test_the_calling_program_may_have_the_file_open(db):
    db.drop("a.csv", "id\n1\n")
    with closing(duckdb.connect(db.path)) as mine:
        db.ingest()
        assert mine.execute("SELECT * FROM t").fetchall() == [("1",)]


@only("duckdb", "postgresql")
def test_a_schema_is_created_and_has_its_own_ledger(db):
    db.drop("a.csv", "id\n1\n")
    assert [db.ingest(table=table).loaded for table in ("shop.t", "t", "shop.t")] == [1, 1, 0]
    assert db.rows(table="shop.shop.t" if db.engine == "duckdb" else "shop.t") == [("1",)]


@only("duckdb", "sqlite")
def test_the_ledger_survives_another_spelling_and_a_moved_file(db):
    db.drop("a.csv", "id\n1\n")
    db.ingest()
    shutil.move(db.path, db.path + "2")
    assert bucketline.ingest(db.folder, db.url + "2", table="MAIN.T").loaded == 0


@only("duckdb", "sqlite")
def test_a_file_that_is_no_database_is_left_alone(db, tmp_path):
    db.drop("a.csv", "id\n1\n")
    (tmp_path / "shop.db").write_text("notes\n" * 5000)
    with pytest.raises(DiskError, match=r"shop\.db"):
        db.ingest()
    assert (tmp_path / "shop.db").read_text() == "notes\n" * 5000


@only("sqlite")
def test_other_peoples_tables_and_the_source_are_not_written_to(db):
    db.sql("CREATE TABLE customers (id TEXT)")
    with pytest.raises(UsageError, match="not one for bad rows"):
        db.ingest(bad_rows="customers")
    with pytest.raises(UsageError, match="would match"):
        bucketline.ingest(db.folder, f"sqlite:///{db.folder}/shop.db", table="t")


def test_three_slashes_are_relative_and_four_absolute(tmp_path):
    def dest(url):
        values = {"source": "in/", "dest": url, "table": "t", "bad_rows": "rejects"}
        options = IngestOptions.parse(values, base=tmp_path)
        assert options.bad_rows == "rejects"
        return options.dest

    assert dest("duckdb:///data/shop.db") == f"duckdb:///{tmp_path}/data/shop.db"
    assert dest("sqlite:////data/shop.db") == "sqlite:////data/shop.db"
    for url in ("sqlite://shop.db", "duckdb:///:memory:"):
        with pytest.raises(UsageError, match="Name a file"):
            dest(url)


@only("postgresql")
def test_the_password_is_never_shown(db, postgres, caplog):
    caplog.set_level(logging.DEBUG)
    db.drop("a.csv", "id\n1\n")
    db.drop("bad.ndjson", '{"id": 1}\n{')
    seen = [db.ingest(), bucketline.reset(db.url, table="t", all=True), db.rows(table="_bucketline_ledger")]
    for url, kind in [
        (postgres.url(password=f"not-{PASSWORD}"), AuthenticationFailed),
        (postgres.url(password="") + f"?password=not-{PASSWORD}", AuthenticationFailed),
        (postgres.url(password=f"%zz{PASSWORD}"), BucketlineError),
        (postgres.url(password=f"a@{PASSWORD}"), UsageError),
        (postgres.url(password=f"{PASSWORD}/a"), UsageError),
        (postgres.url("missing"), BucketlineError),
    ]:
        with pytest.raises(kind) as raised:
            bucketline.ingest(db.folder, url, table="t")
        seen.append(traceback.format_exception(raised.value))
    assert PASSWORD not in f"{seen} {caplog.text}"


def test_a_missing_driver_gives_its_install_command_and_folders_need_none(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    script = (
        "import sys; sys.modules.update(duckdb=None, adbc_driver_postgresql=None); import bucketline;"
        "print(bucketline.ingest('a.csv', 'out/').loaded); bucketline.ingest('a.csv', 'duckdb:///x', table='t')"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout == "1\n" and "pip install 'duckdb>=" in run.stderr
