"""What a job that runs for months needs: tidying, watching, status and reset."""

import json
import pickle
import signal

import pytest

import bucketline
from bucketline import errors
from tests.ingestion.support import downloads, ids, ingest, table
from tests.support import wait_until

BROKEN = b"\x1f\x8b\x08broken"


def test_only_loaded_files_are_deleted(gcs):
    gcs.put("drop", "in/good.csv", table("a"))
    gcs.put("drop", "in/bad.gz", BROKEN)
    ingest(after="delete")
    assert gcs.names("drop") == ["in/bad.gz"]


@pytest.mark.parametrize("after", ["delete", "move:gs://drop/done/"])
def test_a_version_that_arrives_during_the_load_is_not_tidied_away(gcs, after):
    gcs.put("drop", "in/a.csv", table("old"))
    gcs.after("upload", "*/log/*2", callback=lambda call: gcs.put("drop", "in/a.csv", table("new")))
    ingest(after=after).raise_for_failure()
    assert gcs.get("drop", "in/a.csv").decode() == table("new")
    ingest(after=after)
    assert ids(gcs) == ["new", "old"]


def test_a_recurring_name_is_a_new_delivery_and_a_new_version(gcs):
    for _ in range(3):
        gcs.put("drop", "in/eu/a.csv", table("a"))
        assert ingest(after="move:gs://drop/done").loaded == 1
    assert gcs.names("drop") == ["done/eu/a.csv", "done/eu/a.csv.1", "done/eu/a.csv.2"]


def test_local_files_are_archived_as_versions_too(tmp_path):
    (tmp_path / "in").mkdir()
    for _ in range(2):
        (tmp_path / "in" / "a.csv").write_text(table("a"))
        assert ingest(tmp_path / "in", tmp_path / "out", after=f"move:{tmp_path}/done").loaded == 1
    assert sorted(file.name for file in tmp_path.glob("[id]*/*")) == ["a.csv", "a.csv.1"]


def test_a_file_that_cannot_be_tidied_is_reported_and_not_loaded_again(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    gcs.fail("delete", "in/*", status=403, times=2)
    for _ in range(2):
        with pytest.raises(errors.BucketlineError, match="could not be moved or deleted"):
            ingest(after="delete").raise_for_failure()
    ingest().raise_for_failure()
    assert (ids(gcs), gcs.names("drop")) == (["a"], [])


def test_mending_a_local_files_permissions_does_not_make_it_new(tmp_path):
    source, blocker = tmp_path / "in" / "a.csv", tmp_path / "done"
    source.parent.mkdir()
    source.write_text(table("a"))
    blocker.write_text("A file where the archive should be.")

    def run():
        return ingest(source.parent, tmp_path / "out", after=f"move:{blocker}/sub")

    assert run().untidied
    source.chmod(0o600)
    source.touch()
    assert run().loaded == 0
    blocker.unlink()
    assert run().loaded == 0
    assert (blocker / "sub" / "a.csv").exists() and not source.exists()


def test_watch_outlives_an_outage_backs_off_and_stops_cleanly(gcs, cli):
    def rounds():
        return len([call for call in gcs.calls if (call.operation, call.bucket) == ("list", "drop")])

    gcs.put("drop", "in/bad.gz", BROKEN)
    gcs.put("drop", "in/a.csv", table("a"))
    flags = ["--watch", "50ms", "--retry-for", 0, "--log-format", "json"]
    process = cli.start("ingest", "gs://drop/in/", "gs://lake/out/", *flags)
    wait_until(lambda: rounds() >= 2)
    outage = gcs.fail(times=3)
    gcs.put("drop", "in/b.csv", table("b"))
    wait_until(lambda: outage.hits == 3 and rounds() >= 20 and ids(gcs) == ["a", "b"])
    process.send_signal(signal.SIGTERM)
    messages = [json.loads(line) for line in process.communicate()[1].splitlines()]
    assert process.returncode == 0
    assert downloads(gcs).count("in/bad.gz") < 12
    assert {message["severity"] for message in messages} == {"INFO", "ERROR"}


def test_status_shows_loaded_pending_and_failed_files(gcs, cli):
    gcs.put("drop", "in/loaded.csv", table(1, 2))
    gcs.put("drop", "in/bad.gz", BROKEN)
    ingest()
    gcs.put("drop", "in/new.csv", table(3))
    status = bucketline.status("gs://drop/in/", "gs://lake/out/")
    assert [(file.location, file.records) for file in status.loaded_files] == [("gs://drop/in/loaded.csv", 2)]
    assert [file.location for file in status.pending_files] == ["gs://drop/in/new.csv"]
    assert "gzip" in status.failed_files[0].error.message
    assert cli("status", "gs://lake/out/").stdout.endswith("1 loaded, 1 pending, 1 failed, 0 passed over.\n")
    gcs.put("drop", "in/bad.gz", table(4))
    assert bucketline.status(dest="gs://lake/out/").pending == 2


def test_reset_shows_first_and_forgets_only_when_told(gcs, cli):
    for name in "ab":
        gcs.put("drop", f"in/{name}.csv", table(name))
    ingest()
    shown = cli("reset", "gs://lake/out/", "gs://drop/in/a.csv")
    assert "gs://drop/in/a.csv" in shown.stderr and "--yes" in shown.stderr
    assert ingest().loaded == 0
    assert cli("reset", "gs://lake/out/", "gs://drop/in/a.csv", "--yes").code == 0
    assert [file.location for file in ingest().files] == ["gs://drop/in/a.csv"]
    assert bucketline.reset("gs://lake/out/", all=True, yes=True).count == 2
    assert ingest().loaded == 2


def test_reset_needs_a_file_that_was_loaded(gcs):
    with pytest.raises(errors.UsageError, match="one file"):
        bucketline.reset("gs://lake/out/", yes=True)
    with pytest.raises(errors.NotFound, match="not among"):
        bucketline.reset("gs://lake/out/", "gs://drop/in/a.csv", yes=True)


def test_the_files_of_a_result_are_models_of_their_own(gcs):
    for name in "ab":
        gcs.put("drop", f"in/{name}.csv", table(name))
    result = ingest()
    assert pickle.loads(pickle.dumps(result)) == type(result).model_validate(result.to_dict()) == result
    first, second = result.files
    first.notes = ["seen"]
    assert (first.to_dict()["notes"], second.notes) == (["seen"], None)
