"""What earlier versions stored, as they stored it. No rename may change a tag, a key, a position or a digest."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

import msgspec
import pytest

import bucketline
from bucketline.ledger.entries import Entry, decode
from tests.support import records_in

HERE = Path(__file__).parent
LOG = "out/_bucketline/log/"
SHAPING = {
    "fields": ["id:integer", "note"],
    "lineage": True,
    "infer_types": True,
    "date_order": "dmy",
    "decimal_mark": "comma",
    "timezone": "UTC",
    "columns": ["id", "note"],
    "skip_lines": 0,
    "sheet": "s",
    "record_path": "r",
}


def entries(version):
    return (HERE / f"ledger_events_format_{version}.jsonl").read_bytes().splitlines()


def extends(new, old):
    if isinstance(old, dict):
        return all(key in new and extends(new[key], value) for key, value in old.items())
    return len(new) >= len(old) and all(map(extends, new, old)) if isinstance(old, list) else new == old


def test_every_kind_of_event_is_pinned():
    tags = {kind.__struct_config__.tag for kind in get_args(Entry.__annotations__["event"])}
    assert {json.loads(entry)["event"]["type"] for version in (1, 2) for entry in entries(version)} == tags


@pytest.mark.parametrize("version", [1, 2])
def test_an_entry_is_written_as_it_was_read(version):
    for stored in entries(version):
        assert extends(json.loads(msgspec.json.encode(decode(stored, Entry, "It"))), json.loads(stored))


def test_a_ledger_of_format_1_says_what_it_said(gcs, caplog):
    for number, entry in enumerate(entries(1), 1):
        gcs.put("lake", f"{LOG}{number:012}", entry)
    for name, content in {"marked/c": "id\n3\n", "marked/d": "id\n4\n", "shaped/e": "id,note\n5,x\n"}.items():
        gcs.put("drop", f"{name}.csv", content)
    loaded = bucketline.status(dest="gs://lake/out/").loaded_files
    assert [file.location[len("gs://drop/") :] for file in loaded] == ["marked/c.csv", "all/b.csv", "shaped/a.csv"]
    bucketline.ingest("gs://drop/marked/", "gs://lake/out/")
    bucketline.ingest("gs://drop/shaped/", "gs://lake/out/", **SHAPING)
    assert sorted(str(record["id"]) for record in records_in(gcs)) == ["4", "5"]
    assert "mapping has changed" not in caplog.text
    gcs.put("drop", "shaped/f.csv", "id,note\n6,x\n")
    bucketline.ingest("gs://drop/shaped/", "gs://lake/out/", **{**SHAPING, "sheet": "other"})
    assert "mapping has changed" in caplog.text


def test_a_tables_ledger_of_format_1_opens(gcs, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript((HERE / "table_format_1.sql").read_text())
        for content, loaded in [("id,n\n2,5\n", 0), ("id,n\n2,6\n", 1)]:
            gcs.put("drop", "all/b.csv", content)
            dest = f"sqlite:///{tmp_path}/shop.db"
            assert bucketline.ingest("gs://drop/all/", dest, table="t", write="replace_file").loaded == loaded
        assert database.execute("SELECT id, n FROM t").fetchall() == [("2", "6")]


def test_a_run_history_of_format_1_opens(tmp_path):
    (tmp_path / "p.yaml").write_text("name: p\nnodes: [{id: load, list: ./}, {id: look, list: ./}]\n")
    (tmp_path / "h/p").mkdir(parents=True)
    shutil.copy(HERE / "run_format_1.json", tmp_path / "h/p/20260101T000000000000Z-1.json")
    bucketline.report(tmp_path / "p.yaml", history=tmp_path / "h", output=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "gs://drop/all/b.csv" in page and "gs://drop/absent does not exist" in page
