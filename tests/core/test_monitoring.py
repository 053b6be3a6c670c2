"""Metrics, health and the fields of JSON logs."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import bucketline
from bucketline import errors
from tests.core.service import Service, metrics_in
from tests.ingestion.support import ingest, table
from tests.ports import reserved_port
from tests.support import records_in, wait_until

INGEST = ("ingest", "gs://drop/in/", "gs://lake/out/")
BROKEN = b"\x1f\x8b\x08broken"


def some(metrics, *names):
    return [metrics[name] for name in names]


def test_a_watch_counts_its_work_and_a_bad_file_is_no_outage(gcs, cli):
    gcs.put("drop", "in/a.csv", table(1, 2, 3) + "4,too,many\n")
    gcs.put("drop", "in/bad.gz", BROKEN)
    gcs.fail("download", "in/a.csv", times=2)
    service = Service(cli, *INGEST, "--watch", "20ms", "--bad-rows", "gs://lake/bad/")
    wait_until(lambda: service.metrics()["files_failed_total"] >= 4)
    metrics = service.metrics()
    assert some(metrics, "records_total", "files_loaded_total", "bad_rows_total", "retries_total") == [3, 1, 1, 2]
    assert some(metrics, "loads_total", "files_failing", "healthy") == [1, 1, 1]
    assert (service.health(), service.get("/").status) == (200, 404)
    gcs.put("drop", "in/bad.gz", table(5))
    wait_until(lambda: some(service.metrics(), "records_total", "files_failing") == [4, 0])
    assert wait_until(lambda: service.metrics()["last_success_timestamp_seconds"]) <= time.time()
    assert service.stop() == 0
    [first], [second] = service.logged(loaded=1, records=3, failed=1, bad_rows=1), service.logged(loaded=1, records=1)
    assert first["run_id"] != second["run_id"]
    assert service.logged(severity="ERROR", run_id=first["run_id"]) and not service.logged(event="outage_started")


@pytest.mark.parametrize("words", [(*INGEST, "--retry-for", 0), ("run", "p.yaml")], ids=lambda words: words[0])
@pytest.mark.slow
def test_health_follows_an_outage_whose_start_and_end_are_logged_once(gcs, cli, words):
    node = "{source: 'gs://drop/in/', dest: 'gs://lake/out/', retry_for: 0}"
    (cli.folder / "p.yaml").write_text(f"nodes:\n- {{id: load, ingest: {node}}}")
    service = Service(cli, *words, "--watch", "20ms")
    wait_until(lambda: service.metrics()["rounds_total"])
    assert service.health() == 200
    outage = gcs.fail(times=None)
    wait_until(lambda: service.metrics()["rounds_failed_total"] >= 5)
    assert (service.health(), service.metrics()["healthy"]) == (503, 0)
    gcs.put("drop", "in/a.csv", table(1, 2))
    outage.remove()
    wait_until(lambda: service.health() == 200 and service.metrics()["records_total"] == 2)
    assert service.stop() == 0
    [started], [ended] = service.logged(event="outage_started"), service.logged(event="outage_ended")
    assert started["severity"] == "ERROR" and ended["failed_rounds"] >= 5


@pytest.mark.slow
def test_files_that_cannot_be_fetched_are_an_outage_even_while_they_rest(gcs, cli):
    gcs.put("drop", "in/a.csv", table(1))
    denial = gcs.fail("download", "in/*", status=403, times=None)
    service = Service(cli, *INGEST, "--watch", "20ms")
    wait_until(lambda: service.metrics()["rounds_total"] >= 10)
    assert (service.health(), service.metrics()["last_success_timestamp_seconds"]) == (503, 0)
    denial.remove()
    wait_until(lambda: service.health() == 200)


@pytest.mark.slow
def test_an_outage_shows_while_one_round_is_still_retrying(gcs, cli):
    outage = gcs.fail("list", times=None)
    service = Service(cli, *INGEST, "--watch", "1h", "--retry-for", "10m")
    wait_until(lambda: service.health() == 503)
    outage.remove()
    wait_until(lambda: service.metrics()["rounds_total"])
    assert (service.health(), service.metrics()["rounds_failed_total"], service.stop()) == (200, 0, 0)
    assert [line["event"] for line in service.log if "event" in line] == ["listening", "outage_started", "outage_ended"]


@pytest.mark.slow
def test_write_shows_its_outbox_through_an_outage(gcs, cli):
    service = Service(cli, "write", "gs://lake/", "--batch-size", 2)
    service.send('{"n":1}\n{"n":2}\nnot JSON\n')
    wait_until(lambda: some(service.metrics(), "records_total", "bad_rows_total") == [2, 1])
    outage = gcs.fail(times=None)
    service.send('{"n":3}\n' * 6)
    wait_until(lambda: service.health() == 503)
    metrics = service.metrics()
    assert some(metrics, "records_total", "outbox_depth", "outbox_refused") == [2, 3, 0]
    assert metrics["outbox_age_seconds"] > 4 and metrics["retries_total"] and metrics["last_success_timestamp_seconds"]
    outage.remove()
    wait_until(lambda: some(service.metrics(), "records_total", "outbox_depth", "outbox_age_seconds") == [8, 0, 0])
    wait_until(lambda: service.health() == 200 and service.logged(event="outage_ended"))
    service.stop()
    assert len(service.logged(event="outage_started")) == 1 and len(records_in(gcs)) == 8
    assert len({line["run_id"] for line in service.log}) == 1 and service.logged(records=8, bad_lines=1)


def test_a_metrics_file_carries_on_from_run_to_run(gcs, tmp_path):
    file = tmp_path / "textfiles" / "orders.prom"
    gcs.put("drop", "in/a.csv", table(1, 2))
    ingest(metrics_file=file, dry_run=True)
    assert not file.exists()
    ingest(metrics_file=file)
    assert 'bucketline_records_total{task="orders"} 2.0' in file.read_text()
    succeeded = metrics_in(file.read_text())["last_success_timestamp_seconds"]
    outage = gcs.fail(times=None)
    with pytest.raises(errors.Unavailable):
        ingest(metrics_file=file, retry_for=0)
    names = "records_total", "rounds_total", "rounds_failed_total", "healthy", "last_success_timestamp_seconds"
    assert some(metrics_in(file.read_text()), *names) == [2, 2, 1, 0, succeeded]
    outage.remove()
    gcs.put("drop", "in/b.csv", table(3))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: ingest(metrics_file=file), range(3)))
    *counts, last_success = some(metrics_in(file.read_text()), *names)
    assert counts == [3, 5, 1, 1] and last_success > succeeded
    assert list(file.parent.iterdir()) == [file]


def test_a_metrics_file_shows_what_write_has_left_in_the_outbox(gcs, tmp_path):
    gcs.put("lake", "taken", "old")
    bucketline.write("gs://lake/", records=[{"id": "taken"}, {"id": "new"}], key="id", metrics_file=tmp_path / "m")
    metrics = metrics_in((tmp_path / "m").read_text())
    assert some(metrics, "records_total", "outbox_depth", "outbox_refused", "healthy") == [1, 1, 1, 0]


@pytest.mark.parametrize("name", ["data.csv", "data.csv/m.prom", "."])
def test_a_metrics_file_takes_the_place_of_no_other(gcs, tmp_path, name):
    (tmp_path / "data.csv").write_text("precious")
    with pytest.raises(errors.UsageError, match="Give `metrics_file`"):
        ingest(metrics_file=tmp_path / name)
    assert (tmp_path / "data.csv").read_text() == "precious" and gcs.calls == []
    ingest(metrics_file=tmp_path / "new.prom")
    assert metrics_in((tmp_path / "new.prom").read_text())["rounds_total"] == 1


def test_a_port_that_is_taken_is_refused_and_one_that_was_used_is_let_go(gcs):
    with reserved_port() as port:
        address = f"127.0.0.1:{port}"
        with socket.create_server(("127.0.0.1", port)), pytest.raises(errors.UsageError, match="another address"):
            ingest(listen=address)
        assert gcs.calls == []
        assert [ingest(listen=address).failed for _ in range(2)] == [0, 0]


def test_nothing_for_a_service_is_loaded_unless_asked(tmp_path):
    (tmp_path / "a.csv").write_text(table(1))
    code = "import sys, bucketline; bucketline.ingest('a.csv', 'out/'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "bucketline.core.watch" in loaded
    assert not {"prometheus_client", "cronsim", "wsgiref", "shtab"} & set(loaded)


def test_a_pipelines_log_names_its_run_and_its_nodes(gcs, cli):
    gcs.put("drop", "in/a.csv", table(1, 2))
    (cli.folder / "p.yaml").write_text("nodes:\n- {id: load, ingest: {source: 'gs://drop/in/', dest: 'gs://lake/o/'}}")
    run = cli("run", "p.yaml", "--log-format", "json", "--json")
    lines = list(map(json.loads, run.stderr.splitlines()))
    assert {line["run_id"] for line in lines} == {run.json["result"]["runId"]}
    assert [line["records"] for line in lines if line.get("node") == "load"] == [2]


def test_an_object_that_is_put_is_no_record(gcs, tmp_path):
    nodes = "- {id: load, ingest: {source: 'gs://drop/in/', dest: 'gs://lake/o/'}}\n"
    (tmp_path / "p.yaml").write_text(f"nodes:\n{nodes}- {{id: say, put: {{dest: 'gs://lake/done', data: x}}}}")
    gcs.put("drop", "in/a.csv", table(1, 2))
    bucketline.run(tmp_path / "p.yaml", metrics_file=tmp_path / "p.prom").raise_for_failure()
    assert (gcs.get("lake", "done"), metrics_in((tmp_path / "p.prom").read_text())["records_total"]) == (b"x", 2)
