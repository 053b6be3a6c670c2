"""A watch with notifications. Its interval is an hour, so whatever loads here was not found by waiting."""

import signal
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import deltalake
import pyarrow
import pytest

import bucketline
from tests.core.service import Service
from tests.ingestion.support import ids, ingest, table
from tests.sources.notifications.support import NAME, events, finalized, idle_pulls, listings
from tests.support import records_in, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def watch(watching, subscription):
    return lambda *places, **options: watching(ingest, *places, notifications=NAME, **options)


def settled(subscription):
    wait_until(lambda: not subscription.backlog)


def test_a_burst_becomes_a_few_loads_with_no_listing_and_no_second_reading_of_the_ledger(gcs, subscription, watch):
    gcs.put("drop", "in/first.csv", table("first"))
    watch()
    gcs.calls.clear()
    gcs.repeat_notification(chance=0.5, times=None)
    gcs.reorder_notification(chance=0.5, times=None)
    gcs.shorten_page("pull", size=7, times=10)
    names = [f"é {number}?#%2F" for number in range(120)]
    for name in names:
        gcs.put("drop", f"in/{name}.csv", table(name))
    settled(subscription)

    assert ids(gcs) == sorted(["first", *names])
    assert len(events(gcs, "claim")) <= 4
    assert listings(gcs) == 0
    assert not [call for call in gcs.calls if "checkpoints" in call.query.get("prefix", "")]


@pytest.mark.parametrize("mode", ["all_unprocess", "last_unprocess", "all"])
def test_repeated_late_foreign_and_own_notifications_change_nothing(gcs, subscription, watch, mode):
    gcs.put("drop", "in/older.csv", table("older"))
    old = gcs.put("drop", "in/a.csv", table("old"))
    gcs.put("drop", "in/a.csv", table("new"))
    watch("gs://drop/in/", "gs://drop/out/", mode=mode, exclude="secret*")
    settled(subscription)
    before = gcs.names("drop", "out/")
    gcs.calls.clear()

    for name in ("elsewhere/b.csv", "in/secret.csv", "in/b.csv.part", "in/_bucketline/log/1"):
        gcs.put("drop", name, table("no"))
    gcs.put("drop", "in/folder/", "")
    gcs.patch("drop", "in/a.csv", metadata={"seen": "yes"})
    for attributes in (
        *(finalized("in/a.csv", generation=old.generation), finalized("in/older.csv"), finalized("in/gone.csv")),
        *(finalized("in/b.csv", "other"), finalized("in/a\n.csv"), finalized("in/" + "x" * 2000), finalized(""), {}),
    ):
        subscription.publish(attributes, b"\xff")
    settled(subscription)

    assert gcs.names("drop", "out/") == before
    assert {call.operation for call in gcs.calls} <= {"pull", "acknowledge", "modify_ack_deadline", "stat"}


def test_a_notification_is_only_a_name(gcs, subscription, watch):
    watch()
    gcs.lose_notification()
    gcs.put("drop", "in/a.csv", table("a"))
    subscription.publish(finalized("in/a.csv", generation=5), b'{"size": "0"}')
    settled(subscription)
    assert ids(gcs) == ["a"]


def test_the_listing_catches_what_is_lost_however_busy_the_subscription_is(gcs, subscription, watch):
    watch(watch="2s")
    gcs.lose_notification("in/lost.csv")
    gcs.put("drop", "in/lost.csv", table("lost"))

    def is_loaded():
        subscription.publish(finalized("in/gone.csv"))
        return ids(gcs) == ["lost"]

    wait_until(is_loaded)


def test_a_schedule_is_that_of_the_listing(gcs, subscription, watch, monkeypatch):
    monkeypatch.setattr("bucketline.core.watch.SCHEDULE_STEP", 0.3)  # The wait for a schedule is made of such steps.
    watch(watch=None, schedule=f"0 {(datetime.now(UTC).hour + 12) % 24} * * *", timezone="UTC")
    for name in "ab":
        gcs.put("drop", f"in/{name}.csv", table(name))
        settled(subscription)
    assert (ids(gcs), listings(gcs)) == (["a", "b"], 1)


def test_leases_are_renewed_and_nothing_is_acknowledged_until_the_ledger_has_the_load(gcs, watching):
    subscription, proceed = gcs.create_subscription(NAME, "drop", ack_deadline=5), threading.Event()
    watching(ingest, notifications=NAME)
    gcs.before("upload", "*/log/*", callback=lambda call: proceed.wait(60))
    gcs.put("drop", "in/a.csv", table("a"))

    wait_until(lambda: sum(call.operation == "modify_ack_deadline" for call in gcs.calls[:]) >= 2)
    assert (subscription.acknowledged, subscription.redelivered) == (0, 0)
    proceed.set()
    settled(subscription)
    assert ids(gcs) == ["a"]


def test_a_mode_that_needs_every_file_lists_when_one_arrives(gcs, subscription, watch):
    gcs.put("drop", "in/export_1.csv", table("1"))
    watch("gs://drop/in/export_*.csv", mode="last_unprocess")
    gcs.lose_notification("*_3.csv")
    newest = gcs.put("drop", "in/export_3.csv", table("3"))
    gcs.put("drop", "in/export_2.csv", table("2"), created=newest.created - timedelta(milliseconds=1))
    settled(subscription)
    assert ids(gcs) == ["1", "3"]


def test_replace_gets_every_file_and_not_only_the_notified_one(gcs, subscription, watch, tmp_path):
    place = f"sqlite:///{tmp_path}/shop.db"
    gcs.put("drop", "in/a.csv", table("a"))
    watch("gs://drop/in/", place, table="orders", mode="all", write="replace")
    gcs.put("drop", "in/b.csv", table("b"))
    settled(subscription)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        assert database.execute("SELECT id FROM orders ORDER BY id").fetchall() == [("a",), ("b",)]


@pytest.mark.parametrize("mode", ["all_unprocess", "all"])
def test_a_delta_table_gives_only_what_a_new_commit_has_made_live(gcs, subscription, watch, tmp_path, mode):
    def append(name):
        """Gives the new data file and the commit."""
        before = set(tmp_path.rglob("*.*"))
        deltalake.write_deltalake(tmp_path, pyarrow.table({"id": [name]}), mode="append")
        return sorted(set(tmp_path.rglob("*.*")) - before, key=lambda path: path.suffix == ".json")

    def upload(*paths):
        for path in paths:
            gcs.put("drop", f"in/shop/{path.relative_to(tmp_path)}", path.read_bytes())
        settled(subscription)

    watch(mode=mode)
    upload(*append("a"))
    data, commit = append("b")
    upload(data)
    subscription.publish(finalized(f"in/shop/_delta_log/{0:020}.json"))
    settled(subscription)
    assert ids(gcs) == ["a"]
    upload(commit)
    assert ids(gcs) == ["a"] * (1 + (mode == "all")) + ["b"]


def test_a_young_file_stays_unacknowledged_and_loads_when_it_is_old_enough(gcs, subscription, watch):
    gcs.put("drop", "in/far.csv", table("far"))
    watch(min_age="1h")
    old_enough_at = datetime.now(UTC) + timedelta(seconds=2)
    gcs.put("drop", "in/near.csv", table("near"), created=old_enough_at - timedelta(hours=1))

    wait_until(lambda: subscription.acknowledged)
    assert datetime.now(UTC) >= old_enough_at
    assert (ids(gcs), listings(gcs)) == (["near"], 1)
    assert [message.attributes["objectId"] for message in subscription.backlog] == ["in/far.csv"]


def test_a_bad_file_stays_failed_in_the_ledger_until_it_is_mended(gcs, subscription, watch):
    gcs.put("drop", "in/bad.json", '{"id": ')
    watch()
    gcs.put("drop", "in/a.csv", table("a"))
    settled(subscription)
    assert [[file["location"] for file in each["files"]] for each in events(gcs, "failures")] == [
        ["gs://drop/in/bad.json"]
    ]

    gcs.put("drop", "in/bad.json", '{"id": "mended"}')
    settled(subscription)
    assert ids(gcs) == ["a", "mended"]
    wait_until(lambda: events(gcs, "failures")[-1]["files"] == [])


@pytest.mark.parametrize(("operation", "bucket"), [("list", "lake"), ("download", "drop")])
def test_an_outage_of_the_store_is_tried_again_long_before_the_listing(gcs, subscription, watch, operation, bucket):
    watch(retry_for=0)
    outage = gcs.fail(operation, bucket=bucket)
    gcs.put("drop", "in/a.csv", table("a"))
    settled(subscription)
    assert (outage.hits, ids(gcs), listings(gcs)) == (1, ["a"], 1)


def test_a_file_that_may_not_be_read_holds_up_no_other(gcs, subscription, watch):
    watch()
    gcs.fail("*", "in/private.csv", status=403, times=None)
    gcs.put("drop", "in/private.csv", table("private"))
    gcs.put("drop", "in/a.csv", table("a"))
    settled(subscription)
    assert (ids(gcs), bucketline.status("gs://lake/out/").failed) == (["a"], 1)


def test_a_deleted_subscription_is_reported_once_and_taken_up_again(gcs, subscription, watch, caplog):
    caplog.set_level("INFO", "bucketline")
    gcs.pull_wait = 0.3
    watch()
    gcs.delete_subscription(NAME)
    wait_until(lambda: sum(call.status == 404 and call.operation == "pull" for call in gcs.calls[:]) >= 2)
    gcs.create_subscription(NAME, "drop")
    gcs.put("drop", "in/a.csv", table("a"))

    wait_until(lambda: ids(gcs) == ["a"])
    assert (caplog.text.count("wait for a listing"), caplog.text.count("arrive again.")) == (1, 1)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_process_that_ends_in_a_load_leaves_the_notification_for_the_next(gcs, subscription, cli, ending):
    words = ["ingest", "gs://drop/in/", "gs://lake/out/", "--notifications", NAME]
    process = cli.start(*words, "--watch", "1h")
    wait_until(lambda: idle_pulls(gcs) and listings(gcs))
    gcs.before("download", "in/a.csv", callback=lambda call: (process.send_signal(ending), process.wait()))
    gcs.put("drop", "in/a.csv", table("a"))
    assert process.wait() == (0 if ending == signal.SIGTERM else -ending)
    assert (ids(gcs), subscription.acknowledged) == ([], 0)

    gcs.advance_clock(0 if ending == signal.SIGTERM else 60)
    assert cli(*words).code == 0
    assert (ids(gcs), subscription.backlog) == (["a"], [])


def test_a_watched_pipeline_runs_when_any_of_its_nodes_has_a_new_file(gcs, subscription, watching, tmp_path):
    other = gcs.create_subscription(NAME + "2", "drop")
    (file := tmp_path / "pipeline.yaml").write_text(
        f"""
        nodes:
          - id: orders
            ingest: {{source: gs://drop/in/, dest: gs://lake/out/, notifications: {NAME}}}
          - id: refunds
            ingest: {{source: gs://drop/refunds/, dest: gs://lake/refunds/, notifications: {other.name}}}
            retries: 1
          - id: tell
            write:
              dest: gs://lake/runs/
              records: [{{loaded: "{{{{ nodes.orders.result.loaded + nodes.refunds.result.loaded }}}}"}}]
        """
    )
    watching(bucketline.run, file)
    for runs, name in enumerate(("refunds/r.csv", "in/a.csv"), 2):
        subscription.publish(finalized("in/gone.csv"))
        settled(subscription)
        gcs.put("drop", name, table(name))
        wait_until(lambda runs=runs: len(records_in(gcs, prefix="runs/")) >= runs)

    assert sorted(record["loaded"] for record in records_in(gcs, prefix="runs/")) == [0, 1, 1]
    assert (ids(gcs), ids(gcs, prefix="refunds/"), listings(gcs)) == (["in/a.csv"], ["refunds/r.csv"], 2)


def test_a_bad_file_does_not_make_the_next_round_read_the_ledger_again(gcs, subscription, watch):
    gcs.put("drop", "in/a.csv", table("a"))
    watch()
    gcs.calls.clear()
    for name, content in ("bad.json", '{"id": '), ("b.csv", table("b")):
        gcs.put("drop", f"in/{name}", content)
        settled(subscription)
    assert ids(gcs) == ["a", "b"]
    assert not [call for call in gcs.calls if "checkpoints" in call.query.get("prefix", "")]


def test_an_outage_of_pubsub_is_logged_however_long_requests_may_be_retried(gcs, subscription, watch, caplog):
    def logged():
        return [record.fields["event"] for record in caplog.records if "event" in getattr(record, "fields", {})]

    caplog.set_level("INFO", "bucketline")
    gcs.pull_wait = 0.3
    watch(retry_for="1h")
    outage = gcs.fail("pull", times=None)
    wait_until(logged)
    outage.remove()
    wait_until(lambda: logged() == ["outage_started", "outage_ended"])


@pytest.mark.parametrize("is_pipeline", [False, True])
def test_health_shows_an_outage_of_pubsub_while_the_listings_go_on(gcs, subscription, cli, tmp_path, is_pipeline):
    (file := tmp_path / "job.yaml").write_text(
        f"nodes: [{{id: load, ingest: {{source: gs://drop/in/, dest: gs://lake/out/, notifications: {NAME}}}}}]"
    )
    words = ["run", file] if is_pipeline else ["ingest", "gs://drop/in/", "gs://lake/out/", "--notifications", NAME]
    gcs.pull_wait = 0.3
    outage = gcs.fail("pull", times=None)
    service = Service(cli, *words, "--watch", "1s")
    wait_until(lambda: service.health() == 503)
    rounds = service.metrics()["rounds_total"]
    gcs.put("drop", "in/a.csv", table("a"))
    wait_until(lambda: ids(gcs) == ["a"] and service.metrics()["rounds_total"] > rounds + 1)
    assert (service.health(), service.metrics()["healthy"], service.metrics()["rounds_failed_total"]) == (503, 0, 0)
    outage.remove()
    wait_until(lambda: service.health() == 200)
    assert service.stop() == 0
