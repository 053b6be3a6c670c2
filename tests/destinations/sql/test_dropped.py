"""A table that is dropped while its ledger says that it has rows."""

import pytest

import bucketline
from bucketline.errors import StateError, UsageError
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


@only("sqlite")
def test_replace_asks_nothing(db):
    load_and_drop(db, write="replace", mode="all")
    assert (db.ingest(write="replace", mode="all").loaded, db.rows("id")) == (1, [("1",)])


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
