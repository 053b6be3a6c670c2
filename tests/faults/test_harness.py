"""A short run of the fault harness, and proof that its checks can fail."""

import os
import random
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.faults.records import Census, Version, decode, encode, make_records
from tests.faults.run import run
from tests.faults.topic import STALE_CLAIMS
from tests.faults.volume import Volume
from tests.support import ROOT

pytestmark = pytest.mark.slow


def harness(*words):
    command = [sys.executable, "-m", "tests.faults", *words]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_the_command_reports_what_struck_and_finds_nothing_wrong():
    finished = harness("--runs", "4", "--seed", "6", "--jobs", "1", "--condition", "none")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "0 of 4 runs failed" in finished.stdout
    counts = {name: count for count, _, name in (line.strip().partition("  ") for line in finished.stdout.splitlines())}
    assert all(int(counts[name]) for name in ("ingest", "sqlite", "duckdb", "kills", "sources overwritten"))


@pytest.mark.parametrize("job", ["write", "messages", "mv", "compose", "replace"])
def test_the_other_jobs_keep_the_promises(job):
    outcome = run(1, job, conditions=frozenset())
    assert outcome.findings == [], "\n".join(outcome.story)
    assert outcome.hits["processes"] >= 3


def test_a_topic_lands_once_while_stale_claims_are_refused():
    assert_strikes_harmlessly("kafka", "policy", STALE_CLAIMS)


def test_a_watch_with_notifications_keeps_the_promises():
    outcome = run(1, "notified", conditions=frozenset())
    assert outcome.findings == [], "\n".join(outcome.story)
    assert outcome.hits["notifications of files acknowledged"]


def assert_strikes_harmlessly(job, condition, count):
    """A storm may end a process before the condition is met, so this goes on to the next seed."""
    for seed in range(30):
        outcome = run(seed, job, conditions=frozenset([condition]))
        assert outcome.findings == [], "\n".join(outcome.story)
        if outcome.hits[count]:
            return
    pytest.fail(f"{condition} never struck.")


@pytest.mark.parametrize(
    ("job", "condition", "count"),
    [
        ("ingest", "policy", "412s of a policy"),
        ("mv", "late-412", "moves that answered 412 after their copy"),
        ("ingest", "no-checksums", "flipped bits in a source that was listed without a checksum"),
        ("mv", "edited-targets", "targets edited, with their metadata kept"),
        ("mv", "local-folders", "kills between two steps on local files"),
        ("ingest", "slow-writers", "runs past a file that was open for writing"),
        ("ingest", "temporary-names", "runs past a file under a temporary name"),
        ("ingest", "touched-files", "loaded files touched"),
        ("ingest", "moved-project", "project folders moved after a load"),
        ("ingest", "spilled-ledger", "processes whose ledger spilled"),
        ("write", "late-kill", "kills seconds after a line was read"),
        ("write", "sigterm", "SIGTERMs in mid-stream"),
        ("write", "sighup", "SIGHUPs in mid-stream"),
    ],
)
def test_each_condition_strikes_and_does_no_harm(job, condition, count):
    assert_strikes_harmlessly(job, condition, count)


def test_a_full_disk_does_no_harm(tmp_path):
    with (volume := Volume(tmp_path / "volume")).mounted():
        if not volume.is_mounted:
            pytest.skip("A tmpfs cannot be mounted here.")
    assert_strikes_harmlessly("write", "full-disk", "full disks")


def test_a_limit_on_file_size_stands_in_where_mounting_is_refused(tmp_path, monkeypatch):
    (tmp_path / "mount").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert_strikes_harmlessly("write", "full-disk", "writes past a limit on file size")


@pytest.mark.parametrize(
    ("without", "job", "kind", "first_seed"),
    [
        ("ledger", "ingest", "doubled", 6),
        ("ledger", "kafka", "doubled", 1),
        ("deletes", "ingest", "lost", 9),
        ("writes", "compose", "overwritten", 0),
    ],
)
def test_it_fails_when_the_server_ignores_a_precondition(without, job, kind, first_seed):
    # The first seed nearly always shows it. A race can go the harmless way, which the others are for.
    outcomes = (run(seed, job, conditions=frozenset(), without=without) for seed in range(first_seed, first_seed + 100))
    assert any(finding.kind == kind for outcome in outcomes for finding in outcome.findings)


def test_a_pipeline_is_resumed_and_loses_work_without_its_journal():
    assert_strikes_harmlessly("pipeline", "policy", "pipeline runs resumed")
    outcomes = (run(seed, "pipeline", conditions=frozenset(), without="journal") for seed in range(100))
    assert any(finding.kind == "lost" for outcome in outcomes for finding in outcome.findings)


def checkout_with(folder, body):
    """Another product, all of whose commands run this code."""
    (package := folder / "src" / "bucketline" / "cli").mkdir(parents=True)
    for each in (package, package.parent):
        (each / "__init__.py").touch()
    (package / "main.py").write_text(f"import os, urllib3\ndef main(words):\n{textwrap.indent(body, '    ')}")
    return str(folder)


INSISTS = """
url = os.environ["STORAGE_EMULATOR_HOST"] + "/upload/storage/v1/b/lake/o?uploadType=media&name=events/a"
pool = urllib3.PoolManager(retries=urllib3.Retry(5, allowed_methods=None))
while pool.request("POST", url, body=b"").status not in (200, 401):
    pass
return 1
"""


@pytest.mark.parametrize(
    ("body", "seed", "finding"), [("return 0", 0, "  lost: "), (INSISTS, 23, "  stuck: write went on after ")]
)
def test_another_product_fails_if_it_claims_success_or_never_gives_up(tmp_path, body, seed, finding):
    setting = f"--seed {seed} --only write --condition policy --product {checkout_with(tmp_path, body)}"
    finished = harness("--runs", "1", "--jobs", "1", *setting.split())
    assert finished.returncode == 1, finished.stdout + finished.stderr
    assert finding in finished.stdout
    assert f"--replay --runs 20 {setting}" in finished.stdout


@pytest.mark.parametrize(
    ("words", "said"),
    [(["--product", "docs"], "has no src/bucketline"), (["--only", "mv", "--condition", "sighup"], "No such job")],
)
def test_a_setting_that_cannot_be_run_is_refused(words, said):
    finished = harness(*words)
    assert finished.returncode == 2
    assert said in finished.stderr


@pytest.mark.parametrize(
    ("given", "mangled"),
    [(b'"01234"', b'"1234"'), (b'"01234"', b"null"), (b'0, "serial"', b', "serial"'), (b'"1.10"', b"1.10")],
)
def test_the_oracle_notices_a_changed_value(given, mangled):
    records = make_records("v0", 200, random.Random(0))
    data = encode(records, ".ndjson")
    census = Census({"v0": Version("v0", "drop/a", records, data)})
    census.add(decode("a.jsonl", data), numbers=True)
    assert census.findings == []
    census.add(decode("a.jsonl", data.replace(given, mangled, 1)), numbers=True)
    assert [finding.kind for finding in census.findings] == ["changed"]
