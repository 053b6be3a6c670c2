"""What the command line leaves out to start sooner, and what it must not."""

import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

ROWS = 2000
PROBE = """
import sys
from bucketline.cli.main import program
code = program()
print(*(name for name in ("numpy", "pandas", "pyarrow") if sys.modules.get(name)))
sys.exit(code)
"""


def imported_by_ingest(folder, *options):
    (folder / "in").mkdir()
    (folder / "in" / "a.csv").write_text("id,city\n" + "".join(f"{number},Oslo\n" for number in range(ROWS)))
    command = [sys.executable, "-c", PROBE, "ingest", "in/", "out/", "--output-format", "parquet", *options]
    paths = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(command, cwd=folder, env={**os.environ, "PYTHONPATH": paths}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sum(pq.read_metadata(path).num_rows for path in folder.glob("out/**/*.parquet")) == ROWS
    return done.stdout.splitlines()[-1].split()


@pytest.mark.parametrize("options", [[], ["--infer-types"], ["--field", "id:integer"]])
def test_a_plain_ingest_imports_neither_numpy_nor_pandas(tmp_path, options):
    assert imported_by_ingest(tmp_path, *options) == ["pyarrow"]


def test_a_tiny_csv_file_becomes_ndjson_without_arrow(tmp_path):
    (tmp_path / "a.csv").write_text("id,city\n1,Oslo\n")
    command = [sys.executable, "-c", PROBE, "ingest", "a.csv", "out/"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split() == []


def test_a_delta_table_is_written_without_pandas(tmp_path):
    assert "pandas" not in imported_by_ingest(tmp_path, "--output-format", "delta", "--infer-types")


def test_a_users_function_can_use_numpy_with_arrow(tmp_path):
    (tmp_path / "steps.py").write_text("def same(batch):\n    batch['id'].to_numpy(False)\n    return batch\n")
    assert "numpy" in imported_by_ingest(tmp_path, "--transform-batches", "steps:same")


def test_an_installed_plugin_keeps_numpy_available(tmp_path):
    (about := tmp_path / "odd-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: odd\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[bucketline.stores]\nodd = odd:Store\n")
    assert "numpy" in imported_by_ingest(tmp_path)
