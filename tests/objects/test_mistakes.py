"""The slips that people make, and what killed runs leave behind."""

import io
import os
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import bucketline
from bucketline import errors
from bucketline.cli.main import main
from bucketline.storage.local import drafts
from tests.objects.helpers import contents, files_in, fill, holding, write_files
from tests.support import wait_until


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("dest", ["gs:/lake/", "gs//lake/", "gs:lake/", " gs://lake/", "GS:/lake/", Path("gs://lake/")])
def test_a_mistyped_url_is_never_taken_for_a_local_path(gcs, dest):
    fill(gcs, "a.csv")
    for call in (
        lambda: bucketline.move("gs://drop/", dest),
        lambda: bucketline.get("gs://drop/a.csv", dest),
        lambda: bucketline.put(dest, data="x"),
        lambda: bucketline.ingest("gs://drop/", dest, after="delete"),
        lambda: bucketline.ingest("gs://drop/", "gs://lake/", after=f"move:{dest}"),
        lambda: bucketline.BatchSink(dest),
        lambda: bucketline.Connection(str(dest)),
    ):
        with pytest.raises(errors.UsageError, match="both slashes"):
            call()
    assert (gcs.names("drop"), os.listdir()) == (["a.csv"], [])


def test_odd_local_names_work_with_a_leading_dot(tmp_path):
    for name in ("./gs:x", "./-", "gs/y"):
        bucketline.put(name, data="1")
    assert sorted(files_in(tmp_path)) == ["-", "gs/y", "gs:x"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("mv a.csv -", "write ./-"),
        ("mv a.csv b.csv out/", "Put quotes around a pattern"),
        ("ingest a.csv b.csv out/", "Put quotes around a pattern"),
        ("mv . a.csv/", "a.csv is a file"),
        ("write a.csv", "a.csv is a file"),
        ("write a.csv --key id", "a.csv is a file"),
        ("ingest a.csv shop.duckdb", "duckdb:///FILE"),
        ("list .", "Did you mean ls?"),
    ],
)
def test_a_slip_is_named_and_touches_nothing(tmp_path, cli, words, said):
    write_files(tmp_path, files := {"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    run = cli(*words.split())
    assert (run.code, files_in(tmp_path)) == (2, files)
    assert said in run.stderr


@pytest.mark.parametrize("source", ["absent", "absent/", "absent/*.csv"])
def test_a_local_source_that_does_not_exist_is_an_error(source):
    for call in (bucketline.copy, bucketline.move):
        with pytest.raises(errors.NotFound, match="absent"):
            call(source, "out/")
    with pytest.raises(errors.NotFound, match="absent"):
        bucketline.delete(source, include=["**"] if source.endswith("/") else [])


def test_matching_nothing_is_success_with_a_warning(gcs, cli):
    run = cli("mv", "gs://drop/typo/", "gs://lake/")
    assert run.code == 0
    assert "warning: Nothing matches gs://drop/typo/." in run.stderr
    assert "Nothing matches gs://drop/typo/," in cli("ingest", "gs://drop/typo/", "gs://lake/").stderr
    assert "no outbox at" in cli("outbox", "flush", "--outbox", "typo").stderr
    assert "Nothing is recorded for gs://lake/typo/" in cli("status", "gs://lake/typo/").stderr


@pytest.mark.parametrize(
    ("mask", "left"), [("keep", ["keep/a"]), ("**/keep", ["keep/a", "s/keep/b"]), ("*", ["keeper", "x"])]
)
def test_excluding_a_folder_without_its_slash_spares_its_contents(gcs, mask, left):
    fill(gcs, "keep/a", "keeper", "s/keep/b", "x")
    bucketline.delete("gs://drop/", include="**", exclude=mask)
    assert gcs.names("drop") == left


def test_ignore_needs_no_confirmation_of_a_lost_reply(gcs):
    gcs.lose_reply("upload")
    result = bucketline.put("gs://drop/k", data="1", if_exists="ignore", credentials=holding(gcs, "objectCreator"))
    assert (result.object_key, contents(gcs)) == ("k", {"k": "1"})


def test_an_unreachable_server_is_named(gcs):
    gcs.stop()
    with pytest.raises(errors.Unavailable, match=f"reached at {gcs.endpoint.removeprefix('http://')}"):
        bucketline.list("gs://drop/", retry_for=0)


def test_help_gives_defaults_with_their_units(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    with pytest.raises(SystemExit):
        main(["help", "write"])
    shown = capsys.readouterr().out
    assert all(f"Default: {default}." in shown for default in ("32MB", "1GB", "30s", "1m", "100"))


def test_a_later_write_removes_only_old_drafts(tmp_path):
    write_files(tmp_path, dict.fromkeys([".bucketline-draft-old", ".bucketline-draft-young", "old"], ""))
    for name in (".bucketline-draft-old", "old"):
        os.utime(name, (0, 0))
    bucketline.put("new", data="")
    assert sorted(os.listdir()) == [".bucketline-draft-young", "new", "old"]


def test_a_draft_that_waits_for_its_input_stays(tmp_path):
    reader, writer = os.pipe()
    with io.FileIO(reader) as stream:
        putting = threading.Thread(target=bucketline.put, args=["slow"], kwargs={"data": stream})
        putting.start()
        with io.FileIO(writer, "w") as pipe:
            pipe.write(b"1" * (20 << 20))
            [draft] = wait_until(lambda: [path for path in tmp_path.iterdir() if path.stat().st_size >= 16 << 20])
            os.utime(draft, (0, 0))
            drafts.sweep(tmp_path)
        putting.join()
    assert os.path.getsize("slow") == 20 << 20


def test_a_later_compose_removes_only_old_intermediates(gcs):
    fill(gcs, *(f"parts/{number:02}" for number in range(33)), "_bucketline/compose/running/x")
    fill(gcs, "_bucketline/compose/killed/x", created=datetime.now(UTC) - timedelta(days=2))
    bucketline.compose("gs://drop/parts/", "gs://drop/all")
    assert gcs.names("drop", "_bucketline/") == ["_bucketline/compose/running/x"]


def test_a_local_copy_of_a_private_file_is_private(tmp_path):
    write_files(tmp_path, {"in/secret": "1", "in/plain": "2"})
    os.chmod("in/secret", 0o600)
    bucketline.copy("in/", "out/")
    for name in ("secret", "plain"):
        assert os.stat(f"out/{name}").st_mode == os.stat(f"in/{name}").st_mode
