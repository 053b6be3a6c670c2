"""Files that are not data, not finished or not readable."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

import bucketline
from bucketline import errors
from tests.ingestion.support import deliver, ids, ingest, local_ids, table

NOT_DATA = [
    "a.csv.filepart",
    "A.CSV.PART",
    "a.csv.crdownload",
    "a.csv.4f2a9c1e.partial",
    "a.csv_.gstmp",
    "a.csv._COPYING_",
    "a.csv.download/a.csv",
    "a.csv.tmp",
    "a.csv.tmp.4711",
    "a.csv~",
    ".a.csv.Xy12Ab",
    ".p.parquet.crc",
    ".snapshot/a.csv",
    "_temporary/0/part-0.csv",
    "day=1/_committed_1",
    "_SUCCESS",
    "Thumbs.db",
]
DATA = ["a.csv", "part-0.csv", "tmp/a.csv", "a_b.partial.csv", "_day=1/a.csv", "day=__HIVE_DEFAULT_PARTITION__/a.csv"]
AS_NOBODY = """
import os, sys
from bucketline.cli.main import main
main(["ingest", "warm-up.csv", "warm-up/"])  # The interpreter's own files may be closed to other users.
if os.geteuid() == 0:
    os.setuid(65534)
sys.exit(main(["ingest", "in/", "out/", *sys.argv[1:]]))
"""


@pytest.fixture(params=["bucket", "disk"])
def source(request, gcs, tmp_path):
    """Its own name is hidden, which counts only below it."""
    for name in NOT_DATA + DATA:
        gcs.put("drop", f"_in/{name}", table(name))
        deliver(tmp_path / "_in" / name, table(name))
    return "gs://drop/_in/" if request.param == "bucket" else f"{tmp_path}/_in/"


def read_ids(source, **options):
    return sorted(record["id"] for record in bucketline.read(source, **options))


def test_hidden_and_temporary_names_are_left_out_and_counted(gcs, cli, source):
    result = ingest(source)
    assert (ids(gcs), result.left_out) == (sorted(DATA), len(NOT_DATA))
    assert f"Left out {len(NOT_DATA)} " in result.summary()
    assert f"Left out {len(NOT_DATA)} " in cli("status", "gs://lake/out/").stdout
    read = cli("read", source, "--json").json["result"]
    assert (read["count"], read["leftOut"], bucketline.inspect(source).matches) == (len(DATA), len(NOT_DATA), len(DATA))


@pytest.mark.parametrize(
    ("tail", "options", "expected"),
    [
        ("a.csv.filepart", {}, ["a.csv.filepart"]),
        ("_temporary/", {}, ["_temporary/0/part-0.csv"]),
        ("*/_committed_1", {}, ["day=1/_committed_1"]),
        ("*.filepart", {}, ["a.csv.filepart"]),
        ("**/part-*", {}, ["part-0.csv"]),
        ("", {"include": "**/part-*.csv"}, ["part-0.csv"]),
        ("", {"include": "a.csv;_temporary/"}, ["_temporary/0/part-0.csv", "a.csv"]),
        ("", {"include": [".*", "_S*"], "exclude": "*.crc"}, [".a.csv.Xy12Ab", "_SUCCESS"]),
        ("", {"include": "**"}, NOT_DATA + DATA),
        ("", {"exclude": ["tmp", "*=*/"]}, ["a.csv", "a_b.partial.csv", "part-0.csv"]),
    ],
)
def test_a_name_is_taken_if_it_is_spelt_out(gcs, source, tail, options, expected):
    options = {**options, "format": "csv"}
    ingest(source + tail, mode="all_unprocess", **options)
    assert ids(gcs) == read_ids(source + tail, **options) == sorted(expected)
    assert bucketline.status(dest="gs://lake/out/").pending == 0


def test_masks_that_share_a_folder_have_their_own_newest(gcs):
    for name in ("us_1", "eu_1"):
        gcs.put("drop", f"in/{name}.csv", table(name))
    assert [ingest(mode="last_unprocess", include=mask).loaded for mask in ("eu_*", "us_*")] == [1, 1]


def test_an_archive_inside_the_source_can_be_excluded(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    with pytest.raises(errors.UsageError, match="`exclude`"):
        ingest(after="move:gs://drop/in/done/")
    assert [ingest(after="move:gs://drop/in/done/", exclude="done").loaded for _ in range(2)] == [1, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which files are open")
@pytest.mark.parametrize("options", [{}, {"after": "delete"}, {"mode": "last_unprocess", "pick": "name"}])
def test_a_file_that_is_open_for_writing_is_left_for_a_later_run(tmp_path, cli, options):
    deliver(tmp_path / "in/a.csv", table("a"))
    with open(tmp_path / "in/b.csv", "w") as file:
        print("id\n12", end="", file=file, flush=True)
        result = ingest(tmp_path / "in", tmp_path / "out", **options)
        result.raise_for_failure()
        assert (result.waiting, local_ids(tmp_path / "out")) == (1, ["a"])
        read = cli("read", "in/b.csv")
        assert (read.code, read.stdout) == (1, "") and "open for writing" in read.stderr
        file.write("34\n")
    with open(tmp_path / "in/b.csv"):
        ingest(tmp_path / "in", tmp_path / "out", **options)
    assert local_ids(tmp_path / "out") == ["1234", "a"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which files are open")
def test_a_file_that_is_opened_after_its_load_is_not_deleted_under_its_writer(gcs, tmp_path):
    path, opened = deliver(tmp_path / "in/a.csv", table("a")), []
    gcs.after("upload", "*/log/*2", callback=lambda call: opened.append(path.open("a")))
    assert ingest(tmp_path / "in", after="delete").untidied
    opened[0].close()
    assert path.exists()
    ingest(tmp_path / "in", after="delete").raise_for_failure()
    assert (ids(gcs), path.exists()) == (["a"], False)


@pytest.fixture
def as_nobody():
    """Runs ingest as a user whom permissions bind, in a folder that is open to all."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        deliver(folder / "warm-up.csv", table("x"))

        def run(*words):
            command = [sys.executable, "-c", AS_NOBODY, "--json", *words]
            done = subprocess.run(command, cwd=folder, capture_output=True)
            return done.returncode, json.loads(done.stdout)["result"]

        yield folder, run


def test_an_unreadable_folder_is_named_and_the_rest_load(as_nobody):
    folder, run = as_nobody
    for name in ("a.csv", "closed/b.csv", "lost+found/x", "z.csv"):
        deliver(folder / "in" / name, table(name))
    for name in ("closed", "lost+found"):
        (folder / "in" / name).chmod(0)
    code, result = run()
    assert (code, local_ids(folder / "out")) == (1, ["a.csv", "z.csv"])
    assert [file["location"] for file in result["files"] if "error" in file] == [f"{folder}/in/closed/"]
    assert run("--exclude", "closed")[0] == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="the file must belong to another user")
def test_another_users_file_that_keeps_growing_is_left_too(as_nobody):
    folder, run = as_nobody
    deliver(folder / "in/a.csv", table("a"))
    growing, done = deliver(folder / "in/b.csv", "id\n"), threading.Event()

    def write():
        with growing.open("a") as file:
            while not done.wait(0.3):
                print(1, end="", file=file, flush=True)

    (writer := threading.Thread(target=write)).start()
    code, result = run()
    done.set()
    writer.join()
    assert (code, result["waiting"], local_ids(folder / "out")) == (0, 1, ["a"])


def test_a_name_that_is_not_utf_8_is_named_and_the_rest_load(tmp_path, cli):
    deliver(tmp_path / "in/a.csv", table("a"))
    odd = deliver(tmp_path / "in" / os.fsdecode(b"caf\xe9.csv"), table("b"))
    for words in (["ingest", "in/", "out/"], ["read", "in/"]):
        run = cli(*words, "--json")
        assert run.code == 1 and "in/caf\\xe9.csv: Its name is not UTF-8" in run.stderr
    assert (local_ids(tmp_path / "out"), cli("status", "out/", "--json").json["result"]["failed"]) == (["a"], 1)
    odd.rename(tmp_path / "in/café.csv")
    assert (cli("ingest", "in/", "out/").code, local_ids(tmp_path / "out")) == (0, ["a", "b"])
