import gzip
import io
import zipfile

import pytest

from bucketline.core import deadline
from bucketline.core.errors import ChecksumMismatch, Stopped, Unavailable
from bucketline.extract.options import ReadingOptions
from bucketline.extract.reader import Reader
from tests.formats.reading import Trickle, raising, read, refusal, zipped

CSV = b"a,b\n1,2\n"
RECORD = {"a": "1", "b": "2"}
LONG = b"a,b\n" + b"".join(b"%d,%x\n" % (number, number**5) for number in range(20_000))


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.zip", "t"])
@pytest.mark.parametrize(
    ("data", "layers"),
    [
        (CSV, []),
        (gzip.compress(CSV), ["gzip"]),
        (gzip.compress(gzip.compress(CSV)), ["gzip", "gzip"]),
        (gzip.compress(zipped({"t.csv.gz": gzip.compress(CSV)})), ["gzip", "zip", "gzip"]),
    ],
    ids=["plain", "gzip", "twice", "mixed"],
)
def test_layers_are_found_by_content(name, data, layers):
    outcome = read(Trickle(data, step=3), name)
    assert (outcome.records, outcome.findings.layers) == ([RECORD], layers)


def test_gzip_members_are_one_stream():
    data = b"".join(map(gzip.compress, [b"a,b\n1,", b"", b"2\n1,2\n"])) + b"\0" * 9
    assert read(data).records == [RECORD, RECORD]


@pytest.mark.parametrize("data", [gzip.compress(b""), zipped({}), zipped({"a.csv": ""})], ids=["gzip", "zip", "member"])
def test_empty_wrappers(data):
    assert read(data).records == []


def test_every_truncation_of_gzip_is_an_error():
    first = gzip.compress(CSV)
    data = first + gzip.compress(b"3,4\n")
    for length in {*range(2, len(data))} - {len(first)}:
        assert "gzip data is" in refusal(data[:length])


def test_damaged_gzip_is_blamed_rather_than_the_row():
    data = bytearray(gzip.compress(LONG * 4, 0))
    data[data.index(b"\n7,") + 2] = ord(";")
    assert "gzip data is damaged" in refusal(bytes(data))
    assert "stray bytes" in refusal(gzip.compress(CSV) + b"3,4\n")


def test_zip_members_in_order_without_system_files():
    system_files = {"s/": "", "__MACOSX/._a.csv": b"\0\5\26\7", "s/.DS_Store": b"\0\0\0\1Bud1", "Thumbs.db": b"\0"}
    outcome = read(
        zipped({"z.csv": CSV, **system_files, "s/b.csv": "c;d\n3;4\n", "a.json": '[{"e":5}]'}), "f.zip", member="**"
    )
    assert outcome.records == [RECORD, {"c": "3", "d": "4"}, {"e": 5}]
    assert outcome.findings.notes == []


def test_documents_beside_data_are_skipped_and_reported():
    documents = {"README.txt": "This export was made for you.\n", "terms.pdf": "%PDF-1.4\n"}
    outcome = read(zipped({"a.csv": b"Title\n" + CSV.replace(b"1", b"x"), **documents}))
    assert len(outcome.records) == 1
    assert [note[:18] for note in outcome.findings.notes] == [
        "In a.csv: Skipped ",
        "Skipped README.txt",
        "Skipped terms.pdf ",
    ]
    assert "holds no table" in refusal(zipped(documents))


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("b.csv", "<html><body>503</body></html>", "This looks like an HTML page"),
        ("b.xls", b"\xd0\xcf\x11\xe0" + bytes(20), "This looks like an old .xls"),
        ("b.csv", "a,b\n1,2\n3\n", "Line 3"),
    ],
)
def test_a_bad_member_is_named(name, data, cause):
    assert refusal(zipped({"a.csv": CSV, name: data})).startswith(f"In {name}: {cause}")


def test_a_read_me_is_never_rows_and_a_list_is_never_passed_over():
    assert read(zipped({"README.txt": "Export\nMade today\n", "a.csv": CSV})).records == [RECORD]
    assert "--member to.txt" in refusal(zipped({"a.csv": CSV, "to.txt": "a@b.com\nc@d.com\n"}))


@pytest.mark.parametrize("fields", [[], ["a"]])
def test_lineage_names_the_member(fields):
    data = zipped({"s/a.csv": "a\nx\n", "more.zip": zipped({"b.json": '[{"a":"y"}]'})})
    origin = {"_source_file": "f.zip", "_source_generation": 0}
    assert read(data, "f.zip", lineage=True, fields=fields).records == [
        {"a": "x", **origin, "_source_row": 2, "_source_member": "s/a.csv"},
        {"a": "y", **origin, "_source_row": 1, "_source_member": "more.zip/b.json"},
    ]


def test_one_member_does_not_settle_how_another_writes_dates():
    members = {"de.csv": "day\n25/01/2026\n", "us.csv": "day\n03/04/2026\n"}
    assert refusal(zipped(members), fields=["day:date"]).startswith('In us.csv: Field day: "03/04/2026"')
    members["us.csv"] += "01/25/2026\n"
    days = [record["day"] for record in read(zipped(members), fields=["day:date"]).records]
    assert days == ["2026-01-25", "2026-03-04", "2026-01-25"]


def test_a_bad_row_names_its_member():
    assert read(zipped({"b.csv": "a,b\n1,2\n3\n"}), collect=True).bad[0].reason.startswith("In b.csv: ")


def test_zip_that_cannot_be_read():
    data = zipped({"a.csv": CSV}, zipfile.ZIP_STORED)
    assert "cut short or damaged" in refusal(data[:-10])
    assert "Bad CRC-32" in refusal(data.replace(b"1,2", b"1,3"))
    assert "Deflate" in refusal(zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2))
    locked = bytearray(data)
    locked[data.index(b"PK\1\2") + 8] |= 1
    assert "password" in refusal(bytes(locked))


STORED = {
    "csv": LONG,
    "gzip": gzip.compress(LONG),
    "cut gzip": gzip.compress(LONG)[:100_000],
    "zip": zipped({"a.csv": LONG}),
    "json": b"[" + b"1," * 50_000 + b"1]",
    "bad row": b"a,b\n1,2\n3\n" + LONG * 3,
}


@pytest.mark.parametrize("data", STORED.values(), ids=STORED)
@pytest.mark.parametrize("error", [ChecksumMismatch("crc"), Unavailable("503"), OSError("disk")], ids=str)
def test_an_error_at_the_end_of_the_stream_comes_out_unchanged(data, error):
    with pytest.raises(type(error)) as raised:
        read(Trickle(data, raising(error), step=50_000))
    assert raised.value is error


def test_reading_stops_with_its_scope():
    with Reader(ReadingOptions()) as reader, deadline.within() as scope:
        batches = reader.read(io.BytesIO(LONG * 32), "f.csv")
        next(batches)
        scope.stop()
        with pytest.raises(Stopped):
            next(batches)
