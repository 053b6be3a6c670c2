"""Files of which a library would read one part, and pass over the rest without a word."""

import io
import json
import zipfile

import openpyxl
import pyarrow.parquet as pq
import pytest

import bucketline
from tests.formats.reading import read, refusal, zipped
from tests.formats.test_parquet import parquet
from tests.transforms.mapped import as_parquet, ndjson


def archive(*numbers):
    return zipped({"a.csv": "n\n" + "".join(f"{number}\n" for number in numbers)})


def workbook(*numbers):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for value in ("n", *numbers):
        book.active.append([value])
    book.save(file)
    return file.getvalue()


def indexed_parquet(*numbers):
    return parquet({"n": numbers, "mark": ["PAR1PAR1"] * len(numbers)}, write_page_index=True, use_dictionary=False)


@pytest.mark.parametrize("make", [archive, workbook, lambda *numbers: as_parquet({"n": numbers}), indexed_parquet])
@pytest.mark.parametrize(("first", "second"), [([1], [2]), ([1, 2, 3], [4]), ([1], [2, 3, 4])])
def test_files_that_were_joined_are_refused_and_load_apart(make, first, second):
    assert "joined together" in refusal(make(*first) + make(*second))
    assert [int(record["n"]) for part in (first, second) for record in read(make(*part)).records] == first + second


def test_a_zip_archive_must_fill_its_file():
    outer = zipped({"a.csv": "n\n1\n", "inner.zip": archive(2)}, zipfile.ZIP_STORED)
    cut_before_its_index = outer[: outer.index(archive(2)) + len(archive(2))]
    for data in (archive(1) + b"2\n", archive(1) + archive(2)[:40], archive(1) + zipped({}), cut_before_its_index):
        assert "more than the one zip archive" in refusal(data)


def test_a_comment_padding_and_a_spanning_mark_are_part_of_a_zip_archive():
    commented = io.BytesIO(archive(1))
    with zipfile.ZipFile(commented, "a") as file:
        file.comment = b"Monday's export"
    for data in (commented.getvalue(), archive(1) + bytes(10_000), archive(1) + b"\r\n", b"PK\x07\x08" + archive(1)):
        assert read(data).records == [{"n": "1"}]


ORDINARY = '{"id":1,"at":"12:00"}\n'
MANY_KEYS = "".join(json.dumps({f"key{number}": 1}) + "\n" for number in range(600))


@pytest.mark.parametrize(
    "content",
    [
        '{"id":1,"a":1,"a":2}\n',
        '{"id":1,"a":1,"\\u0061":"1","b\\u003a":0}\n',
        '{"id":1,"in":[{"a":1.1,"a":1.10}]}\n',
        ORDINARY * 200 + '{"id":1,"a":1,"a":null}\n',
        MANY_KEYS + '{"id":1,"a":1,"a":2}\n',
    ],
    ids=["plain", "escaped", "nested", "late", "rare"],
)
def test_a_key_with_two_values_fails_a_parquet_load_and_the_advice_keeps_both(tmp_path, content):
    def load(**options):
        return bucketline.ingest(tmp_path / "a.jsonl", f"{tmp_path}/out/", output_format="parquet", **options)

    (tmp_path / "a.jsonl").write_text(content)
    [file] = load().files
    assert 'the key "a" twice' in file.error.message
    load(fields=["record=.:json"]).raise_for_failure()
    [output] = (tmp_path / "out").rglob("*.parquet")
    assert pq.read_table(output)["record"].to_pylist() == content.splitlines()


def test_a_key_with_two_values_fails_a_table_load(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a":1,"a":2}\n')
    [file] = bucketline.ingest(tmp_path / "a.jsonl", f"sqlite:///{tmp_path}/shop.db", table="t").files
    assert 'the key "a" twice' in file.error.message


def test_a_repeated_key_matters_only_where_a_value_would_be_lost():
    record = '{"id":1,"a":1,"a":2,"b":[1],"b":[1]}\n'
    assert ndjson(record) == record
    assert ndjson(record, "id", "b") == '{"id":1,"b":[1]}\n'
    for content in (record, record + '{"A":3}\n'):
        assert "twice" in refusal(content, "a.jsonl", fields=["a"])
