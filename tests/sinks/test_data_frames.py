import gzip
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bucketline
from bucketline.errors import BadData

COLUMNS = {"id": ["01", "02"], "price": [Decimal("1.10"), None], "big": [2**63 - 1, 2]}
LINES = ['{"id":"01","price":1.10,"big":9223372036854775807}', '{"id":"02","price":null,"big":2}']


def lines(folder):
    return [line for path in sorted(folder.rglob("*")) if path.is_file() for line in path.read_text().splitlines()]


@pytest.mark.parametrize("make", [pa.table, pa.record_batch, pd.DataFrame, pl.DataFrame])
def test_write_and_both_sinks_take_a_table(tmp_path, make):
    assert bucketline.write(tmp_path / "a", records=make(COLUMNS)).records == 2
    with bucketline.BatchSink(tmp_path / "b") as batches, bucketline.MessageSink(tmp_path / "c", key="id") as messages:
        batches.write(make(COLUMNS))
        messages.write(make(COLUMNS))
    assert [lines(tmp_path / name) for name in "abc"] == [LINES] * 3


def test_a_pandas_index_is_kept_unless_it_only_numbers_the_rows(tmp_path):
    frame = pd.DataFrame({"k": ["a", "b", "b", "c"], "n": [1, 2, 3, np.nan]})
    frames = [frame.iloc[[3, 0, 1]], frame.groupby("k").sum().head(1), frame.head(1).rename_axis("row")]
    bucketline.write(tmp_path / "a", records=frames)
    assert list(map(json.loads, lines(tmp_path / "a"))) == [
        *({"k": k, "n": n} for k, n in [("c", None), ("a", 1), ("b", 2), ("a", 1)]),
        {"row": 0, "k": "a", "n": 1},
    ]


def test_a_table_with_a_fault_writes_nothing(tmp_path):
    with pytest.raises(BadData, match="column mixed"):
        bucketline.write(tmp_path / "a", records=pd.DataFrame({"mixed": [1, "a"]}))
    days = pa.table({"day": ["2026-01-05"] * 20_000 + ["soon"]})
    with (
        bucketline.BatchSink(tmp_path / "a", partition_by="day:day") as sink,
        pytest.raises(BadData, match="Row 20001"),
    ):
        sink.write(days)
    assert lines(tmp_path / "a") == []


SCALARS = [
    (np.uint64(2**64 - 1), "18446744073709551615"),
    (np.float32(0.1), "0.1"),
    (np.float64(2.5), "2.5"),
    (np.True_, "true"),
    (np.str_("01"), '"01"'),
    (np.array([[0.1, 2]], np.float32), "[[0.1,2.0]]"),
    (np.datetime64("2026-01-05"), '"2026-01-05"'),
    (np.datetime64("2026-01-05T10:00:00.000000001"), '"2026-01-05T10:00:00.000000001"'),
    (pd.Timestamp("2026-01-05 10:00:00.000000001", tz="UTC"), '"2026-01-05T10:00:00.000000001Z"'),
    (pd.Timestamp("2026-01-05 10:00", tz="Europe/Berlin"), '"2026-01-05T10:00:00+01:00"'),
    (pd.Timedelta(-5), '"-PT0.000000005S"'),
    (pd.Timedelta("90s"), '"PT90S"'),
    ([pd.NA, pd.NaT, np.datetime64("NaT", "s")], "[null,null,null]"),
]


def test_numpy_and_pandas_scalars_keep_their_values(tmp_path):
    bucketline.write(tmp_path / "a", records=[{"v": value} for value, _ in SCALARS])
    assert lines(tmp_path / "a") == [f'{{"v":{text}}}' for _, text in SCALARS]
    with pytest.raises(BadData, match="no number for"):
        bucketline.write(tmp_path / "b", records=[{"v": np.float32("inf")}])


def test_gzip_batches_hold_every_record_and_are_typed_as_gzip(gcs):
    records = [{"n": n} for n in range(150)]
    bucketline.write("gs://lake/e/", records=records, output_format="jsonl.gz")
    names = gcs.names("lake")
    assert [(name[-9:], gcs.object("lake", name).content_type) for name in names] == [
        (".jsonl.gz", "application/gzip")
    ] * 2
    stored = [json.loads(line) for name in names for line in gzip.decompress(gcs.get("lake", name)).splitlines()]
    assert sorted(stored, key=lambda record: record["n"]) == records


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["os._exit(9)", "sink.write({'n': 2}); sink.close()"])
def test_a_gzip_batch_that_was_saved_in_pieces_is_a_whole_file(tmp_path, ending):
    outbox = str(tmp_path / "outbox")
    program = f"""
import os, time, bucketline
sink = bucketline.BatchSink({str(tmp_path / "out")!r}, output_format="jsonl.gz", outbox={outbox!r})
for n in range(2):
    sink.write({{"n": n}})
    while sum(entry.records for entry in bucketline.manage_outbox(outbox={outbox!r}).entries) <= n:
        time.sleep(0.05)
{ending}
"""
    subprocess.run([sys.executable, "-c", program], timeout=60)
    bucketline.manage_outbox("flush", outbox=outbox).raise_for_failure()
    [file] = (tmp_path / "out").rglob("*.gz")
    assert [json.loads(line)["n"] for line in gzip.decompress(file.read_bytes()).splitlines()] == [0, 1, 2][
        : 2 + ("close" in ending)
    ]
