"""Addresses, --kafka-config and its secrets, and brokers that refuse or are away."""

import subprocess
import sys

import pytest
from confluent_kafka import KafkaError

import bucketline
from bucketline import errors
from tests.core.service import Service
from tests.kafka import FETCH, FIND_COORDINATOR, OFFSET_COMMIT
from tests.sources.kafka.support import LAKE, ids_in, numbered
from tests.support import wait_until

SECRET = "hunter2\\x"


@pytest.mark.parametrize("url", ["kafka://127.0.0.1:1", "kafka://127.0.0.1:1/a*", "kafka://me:hunter2@127.0.0.1:1/a"])
def test_a_malformed_address_is_refused_and_not_repeated(url, tmp_path):
    with pytest.raises(errors.UsageError, match="kafka://HOST:PORT/TOPIC") as refusal:
        bucketline.ingest(url, tmp_path)
    assert "hunter2" not in str(refusal.value)


def test_a_topic_that_does_not_exist_is_not_made(kafka, gcs):
    for repeating in ({}, {"watch": 1}, {"schedule": "0 0 29 2 *"}):
        with pytest.raises(errors.NotFound, match="does not exist"):
            bucketline.ingest(f"kafka://{kafka.address}/bucketline-test-absent", LAKE, **repeating)
    assert gcs.names("lake") == []


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("auto.offset.reset=latest", "Remove line 3"),
        ("topic.auto.offset.reset = earliest", "Remove line 3"),
        ("enable.auto.commit=true", "Remove line 3"),
        (SECRET, "Line 3 of .* is not a setting"),
        (f'sasl.jaas.config=Plain required password="{SECRET}";', "librdkafka's names"),
    ],
)
def test_a_setting_that_cannot_be_used_is_refused_and_the_rest_works(topic, gcs, tmp_path, line, said):
    topic.send(numbered([0]))
    usable = "# From the provider\r\nbootstrap.servers=127.0.0.1:1\r\n"
    (config := tmp_path / "config").write_text(usable + line)
    with pytest.raises(errors.UsageError, match=said) as refusal:
        bucketline.ingest(topic.url, LAKE, kafka_config=config)
    assert "hunter2" not in str(refusal.value)
    config.write_text(usable)
    assert bucketline.ingest(topic.url, LAKE, kafka_config=config).records == 1


def test_a_refused_sign_in_ends_the_run_and_the_password_appears_nowhere(mock, gcs, cli):
    (topic := mock.topic()).send(numbered([0]))
    sasl = f"sasl.mechanism=PLAIN\nsasl.username=me\nsasl.password={SECRET}\n"
    (cli.folder / "config").write_text(f"{sasl}security.protocol=SASL_PLAINTEXT\n")
    refused = cli("ingest", topic.url, LAKE, "--kafka-config", "config", "--debug", "--json")
    assert refused.json["error"]["code"] == "authentication_failed"

    (cli.folder / "config").write_text(sasl)
    (cli.folder / "p.yaml").write_text(
        f"nodes:\n- id: a\n  ingest: {{source: '{topic.url}', dest: out/, kafka_config: config}}"
    )
    run = cli("run", "p.yaml", "--history", "history", "--debug", "--json")
    assert run.code == 0, run.stderr
    stored = [path.read_bytes() for path in cli.folder.glob("*/**/*") if path.is_file()]
    assert len(stored) > 3
    assert not any(
        b"hunter2" in each for each in [*stored, refused.data, run.data, (refused.stderr + run.stderr).encode()]
    )


def test_a_topic_that_may_not_be_read_names_the_rights(mock, gcs):
    (topic := mock.topic()).send(numbered([0]))
    mock.fail(FETCH, KafkaError.TOPIC_AUTHORIZATION_FAILED)
    with pytest.raises(errors.PermissionDenied, match="Describe and Read on the topic"):
        bucketline.ingest(topic.url, LAKE)
    assert bucketline.ingest(topic.url, LAKE).records == 1


def test_no_right_to_any_group_is_needed(mock, gcs):
    (topic := mock.topic()).send(numbered([0]))
    mock.fail(FIND_COORDINATOR, *[KafkaError.GROUP_AUTHORIZATION_FAILED] * 100)
    assert bucketline.ingest(topic.url, LAKE).records == 1


def test_a_group_that_refuses_the_offsets_stops_nothing(mock, gcs, caplog):
    (topic := mock.topic()).send(numbered([0]))
    mock.fail(OFFSET_COMMIT, *[KafkaError.GROUP_AUTHORIZATION_FAILED] * 2)
    assert not bucketline.ingest(topic.url, LAKE, group="board").failure()
    assert "The group board was not told" in caplog.text
    assert ids_in(gcs) == [0]


def test_a_timeout_ends_the_wait_for_brokers(mock, gcs):
    topic = mock.topic()
    mock.set_up(False)
    with pytest.raises(errors.DeadlineExceeded):
        bucketline.ingest(topic.url, LAKE, timeout=0.3, retry_for=3600)


@pytest.mark.slow
def test_brokers_that_stay_away_are_named(mock, gcs):
    topic = mock.topic()
    mock.set_up(False)
    with pytest.raises(errors.Unavailable, match=f"{mock.address}.*Connection refused"):
        bucketline.ingest(topic.url, LAKE, retry_for=0)


@pytest.mark.slow
def test_health_shows_an_outage_of_the_brokers_however_long_they_are_waited_for(mock, gcs, cli):
    service = Service(cli, "ingest", mock.topic().url, LAKE, "--watch", "0.2s", "--retry-for", "1h")
    wait_until(lambda: service.metrics()["last_success_timestamp_seconds"])
    mock.set_up(False)
    wait_until(lambda: service.health() == 503 and service.logged(event="outage_started"))
    mock.set_up(True)
    wait_until(lambda: service.health() == 200 and service.logged(event="outage_ended"))
    assert service.stop() == 0


@pytest.mark.slow
def test_health_shows_that_the_brokers_are_away_from_the_start(mock, gcs, cli):
    (topic := mock.topic()).send(numbered([0]))
    mock.set_up(False)
    service = Service(cli, "ingest", topic.url, LAKE, "--watch", "0.2s", "--retry-for", "1h")
    wait_until(lambda: service.health() == 503 and service.logged(event="outage_started"))
    mock.set_up(True)
    wait_until(lambda: service.health() == 200 and service.metrics()["last_success_timestamp_seconds"])
    assert service.stop() == 0
    assert ids_in(gcs) == [0]


def test_without_the_extra_files_load_and_a_topic_names_it(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    code = (
        "import sys, bucketline; sys.modules['confluent_kafka'] = None\n"
        "print(bucketline.ingest('a.csv', 'out/').records); bucketline.ingest('kafka://127.0.0.1:1/a', 'out/')"
    )
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout == "1\n" and "pip install 'confluent-kafka>=" in run.stderr
