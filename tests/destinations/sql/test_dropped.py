"""A table that is dropped while its ledger says that it has rows."""

import re

import pytest

import bucketline
from bucketline.errors import StateError, Unavailable, UsageError
from tests.destinations.sql.support import BIGQUERY, only
from tests.ingestion.support import advised
from tests.kafka import MockCluster


def load_and_drop(db, **options):
    db.drop("a.csv", "id\n1\n")
    db.ingest(**options)
    db.sql("DROP TABLE t")


def question(db, **options):
    with pytest.raises(UsageError, match="is gone, and with it the rows of 1 loaded file") as refusal:
        db.ingest(**options)
    return str(refusal.value)


def check(db, **options):
    return bucketline.status(db.url, table="t", check=True, **options)


def test_a_run_asks_until_the_files_are_to_load_again(db):
    load_and_drop(db)
    question(db)
    db.drop("b.csv", "id\n2\n")
    question(db)
    with pytest.raises(StateError, match="dropped"):
        check(db)
    assert "t" not in db.tables()
    assert bucketline.reset(db.url, table="t", undone=True, yes=True).missing is None
    assert (db.ingest().loaded, db.rows("id"), check(db).loaded) == (2, [("1",), ("2",)], 2)


@only("sqlite")
def test_the_advice_brings_back_the_rows_of_archived_files(db, cli):
    after = f"move:{db.folder.parent}/done/"
    load_and_drop(db, after=after)
    asked = cli(*db.command("--after", after))
    assert asked.code == 2
    assert cli(*advised(cli(*advised(asked.stderr, "reset")).stderr, "mv")).code == 0
    assert (db.ingest(after=after).loaded, db.rows("id")) == (1, [("1",)])


@only("sqlite", BIGQUERY)
def test_the_other_answer_makes_a_table_of_the_new_files(db):
    load_and_drop(db)
    assert "accept_dropped_table=True" in question(db)
    assert (db.ingest(accept_dropped_table=True).loaded, check(db, accept_dropped_table=True).loaded) == (0, 1)
    db.drop("b.csv", "id\n2\n")
    assert (db.ingest(accept_dropped_table=True).loaded, db.ingest().loaded, db.rows("id")) == (1, 0, [("2",)])


@only("sqlite")
def test_forgetting_every_file_answers_too(db):
    load_and_drop(db)
    bucketline.reset(db.url, table="t", all=True, yes=True)
    assert (db.ingest().loaded, db.rows("id")) == (1, [("1",)])


@only("sqlite")
def test_a_topic_is_loaded_again_from_where_it_began(db):
    with MockCluster() as kafka:
        (topic := kafka.topic(2)).send([b'{"id":"a"}', b'{"id":"b"}'])
        bucketline.ingest(topic.url, db.url, table="t")
        db.sql("DROP TABLE t")
        with pytest.raises(UsageError, match="is gone"):
            bucketline.ingest(topic.url, db.url, table="t")
        assert bucketline.reset(db.url, table="t", undone=True, yes=True).missing is None
        bucketline.ingest(topic.url, db.url, table="t")
    assert db.rows("id") == [("a",), ("b",)]


@only("sqlite", BIGQUERY)
def test_a_table_that_is_dropped_each_night_is_loaded_again_in_mode_all(db):
    db.drop("b.csv", "id\n2\n")
    load_and_drop(db, write="append", mode="all")
    assert (db.ingest(write="append", mode="all").loaded, db.rows("id")) == (2, [("1",), ("2",)])


@only("sqlite")
@pytest.mark.parametrize(
    ("name", "options", "ids"),
    [
        ("b.csv", {"mode": "all", "write": "merge", "primary_key": "id", "load_files": 1}, ["1", "22"]),
        ("b.csv", {"mode": "all", "write": "replace_file"}, ["1", "22"]),
        ("b.csv", {"mode": "all", "write": "replace", "after": "delete"}, ["22"]),
        ("b.csv", {"mode": "last_unprocess", "write": "append", "pick": "name"}, ["22"]),
        ("a.csv", {"write": "append"}, ["22"]),
        ("a.csv", {"write": "replace_file", "after": "delete"}, ["22"]),
    ],
)
def test_a_run_that_makes_the_same_table_either_way_is_not_asked(db, name, options, ids):
    load_and_drop(db, **options)
    db.drop(name, "id\n22\n")
    db.ingest(**options).raise_for_failure()
    assert db.rows("id") == [(each,) for each in ids]


@only("sqlite")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b.csv", {"mode": "all", "write": "append", "after": "delete"}),
        ("a.csv", {"mode": "all", "write": "append", "after": "delete"}),
        ("a.csv", {}),
        (None, {"mode": "last_unprocess", "write": "replace"}),
    ],
)
def test_a_run_that_would_leave_rows_out_is_asked(db, name, options):
    load_and_drop(db, **options)
    if name:
        db.drop(name, "id\n22\n")
    question(db, **options)
    bucketline.reset(db.url, table="t", undone=True, yes=True)
    assert (db.ingest(**options).loaded, db.rows("id")) == (1, [("22" if name else "1",)])


@only("sqlite")
def test_a_file_that_is_still_to_be_deleted_stays_while_the_question_is_open(db, gcs):
    gcs.put("drop", "in/a.csv", "id\n1\n")
    gcs.fail("delete", status=403)
    assert bucketline.ingest("gs://drop/in/", db.url, table="t", after="delete").untidied
    db.sql("DROP TABLE t")
    with pytest.raises(UsageError, match="is gone"):
        bucketline.ingest("gs://drop/in/", db.url, table="t", after="delete")
    assert gcs.names("drop") == ["in/a.csv"]


@only("sqlite")
def test_the_preview_of_a_reset_names_the_missing_files(db, cli):
    db.drop("b.csv", "id\n2\n")
    db.ingest(after=f"move:{db.folder.parent}/done/")
    load_and_drop(db, after="delete")
    said = cli("reset", db.url, "--table", "t", "--undone").stderr
    assert re.search(r"Neither the source nor an archive has \S+/a\.csv.*\n.* is archived as \S+/done/b\.csv", said)
    assert "bucketline mv" not in said


@only("sqlite")
def test_a_reset_does_not_forget_what_was_loaded_again_meanwhile(db, gcs):
    def load(**options):
        return bucketline.ingest("gs://drop/in/", db.url, table="t", **options)

    gcs.put("drop", "in/a.csv", "id\n1\n")
    load()
    db.sql("DROP TABLE t")
    gcs.before("stat", "in/a.csv", callback=lambda call: load(mode="all", write="append"))
    with pytest.raises(Unavailable, match="nothing was reset"):
        bucketline.reset(db.url, table="t", undone=True, yes=True)
    assert (load().loaded, db.rows("id")) == (0, [("1",)])


@only("sqlite")
def test_nor_does_a_run_whose_files_have_made_no_table_yet(db):
    db.drop("a.json", "[]")
    assert (db.ingest().loaded, "t" in db.tables()) == (1, False)
    db.drop("b.ndjson", '{"id": "1"}\n')
    assert (db.ingest().loaded, db.rows("id")) == (1, [("1",)])


@only("sqlite", BIGQUERY)
@pytest.mark.parametrize("step", [("list", "*", 2), ("download", "in/b.csv", 0)], ids=["between rounds", "in a load"])
def test_a_watch_stops_before_it_makes_the_table_anew(db, gcs, step):
    def drop_table(call):
        db.sql("DROP TABLE t")
        gcs.put("drop", "in/c.csv", "id\n3\n")

    operation, name, skip = step
    db.drop("a.csv", "id\n1\n")
    db.ingest()
    gcs.put("drop", "in/b.csv", "id\n2\n")
    gcs.before(operation, name, callback=drop_table, skip=skip)
    with pytest.raises(UsageError, match="is gone"):
        bucketline.ingest("gs://drop/in/", db.url, table="t", watch="10ms", timeout=60)
    assert "t" not in db.tables()
