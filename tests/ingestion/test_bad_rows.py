"""How many bad rows a file may have, and what the ledger learns of them."""

import gzip
import re

import pytest

import bucketline
from bucketline import errors
from tests.ingestion.support import ingest, table
from tests.support import data_objects

TYPED = {"fields": ["id:integer"], "bad_rows": "gs://lake/bad/"}


@pytest.mark.parametrize(
    ("good", "bad", "limit", "loads"),
    [
        (0, 1, None, False),
        (0, 1, "100%", False),
        (1, 10, None, True),
        (1, 11, None, False),
        (180, 20, None, True),
        (179, 20, None, False),
        (1000, 1, 0, False),
        (1, 50, 50, True),
        (197, 3, "1.5%", True),
        (196, 3, "1.5%", False),
    ],
)
def test_a_file_with_too_many_bad_rows_fails_whole(gcs, good, bad, limit, loads):
    gcs.put("drop", "in/a.csv", table(*range(good), *["x"] * bad))
    result = ingest(max_bad_rows=limit, after="delete", **TYPED)
    assert (result.records, result.bad_rows) == ((good, bad) if loads else (0, None))
    assert (result.failed, bool(gcs.names("drop")), not data_objects(gcs)) == (int(not loads), not loads, not loads)


def test_the_limit_that_a_message_names_loads_the_file(gcs, cli):
    gcs.put("drop", "in/a.csv", table(1, *["x"] * 30))
    words = ["ingest", "gs://drop/in/", "gs://lake/out/", "--field", "id:integer", "--bad-rows", "gs://lake/bad/"]
    assert cli(*words, *re.search(r"--max-bad-rows \d+", cli(*words).stderr)[0].split()).code == 0


@pytest.mark.parametrize(
    "options", [{"max_bad_rows": 5}, *({**TYPED, "max_bad_rows": each} for each in (-1, "101%", "a"))]
)
def test_a_limit_that_means_nothing_is_refused(options):
    with pytest.raises(errors.UsageError, match="max_bad_rows"):
        ingest(**options)


@pytest.mark.parametrize(
    ("content", "options", "secret", "cause"),
    [
        ("id\n1\nSECRET\n", {"fields": ["id:integer"]}, "SECRET", "Line 3: Field id:"),
        ("id\nSECRET\n", TYPED, "SECRET", "every row is bad"),
        ("id\n07/04/1971\n", {"fields": ["id:date"]}, "1971", "Field id:"),
        ("id\n97.531\n", {"fields": ["id:decimal"]}, "97.531", "Field id:"),
        ("97531,2026-01-01\n2,2026-01-02\n3,2026-01-03\n", {}, "97531", "Line 1:"),
        ("SECRET,b\n1,2\n", {"fields": ["id"]}, "SECRET", "Field id:"),
        ("id\nSECRET\n", {"partition_by": "day=id:day"}, "SECRET", "Row 2"),
        ("<a><b>1</b><b>&SECRET;</b></a>", {}, "SECRET", "XML"),
        ('{"a":1}\n{"a":SECRET}\n', {}, "SECRET", "Line 2: not valid JSON"),
    ],
)
def test_no_cell_value_is_stored_in_the_ledger(gcs, content, options, secret, cause):
    gcs.put("drop", "in/a", content)
    assert ingest(**options).failed == 1
    for number in range(16):  # Enough entries for a checkpoint.
        gcs.put("drop", f"other/{number}.csv", table(number))
    ingest("gs://drop/other/", load_files=1)
    stored = [(name, gcs.get("lake", name)) for name in gcs.names("lake", "out/_bucketline/")]
    texts = [gzip.decompress(body) if "/checkpoints/" in name else body for name, body in stored]
    assert sum(b"gs://drop/in/a" in text for text in texts) == 2
    messages = [message for text in texts for message in re.findall(rb'"message":"((?:[^"\\]|\\.)*)"', text)]
    assert len(messages) == 2 and not any(secret.encode() in message for message in messages)
    assert cause in bucketline.status(dest="gs://lake/out/").failed_files[0].error.message
