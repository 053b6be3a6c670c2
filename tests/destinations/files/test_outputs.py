import gzip
import io
import json
import re
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

import bucketline
from bucketline import errors
from tests.ingestion.support import downloads, ids, ingest, large_table, staged, table
from tests.support import data_objects, records_in

FRAGILE = ["01234", "NA", "1.10", "12345678901234567890"]


def parquet_rows(gcs, result):
    tables = [pq.read_table(io.BytesIO(gcs.get("lake", each.object_key))) for each in result.objects]
    return [row for each in tables for row in each.to_pylist()]


def test_the_result_and_the_object_have_their_documented_form(gcs):
    stored = gcs.put("drop", "in/a.csv.gz", gzip.compress(b"zip;price\n01234;1,50\n"))
    before = datetime.now(UTC).replace(microsecond=0)
    result = ingest(object_prefix="eu-").to_dict()
    (key,) = data_objects(gcs)
    body = b'{"zip":"01234","price":"1,50"}\n'
    assert result == {
        "loaded": 1,
        "failed": 0,
        "passedOver": 0,
        "records": 1,
        "files": [{"location": "gs://drop/in/a.csv.gz", "generation": stored.generation, "records": 1}],
        "objects": [{"objectKey": key, "records": 1, "sizeBytes": len(body)}],
    }
    moment = re.fullmatch(r"out/eu-(\d{4}/\d\d/\d\d/\d\d-\d\d-\d\d)-[0-9a-f-]{36}\.jsonl", key)[1]
    assert before <= datetime.strptime(moment + "Z", "%Y/%m/%d/%H-%M-%S%z") <= datetime.now(UTC)
    assert (gcs.get("lake", key), gcs.object("lake", key).content_type) == (body, "application/x-ndjson")
    assert staged(gcs) == []


def test_a_bare_bucket_is_its_events_folder(gcs):
    gcs.put("drop", "in/a.csv", table(1))
    assert ingest(dest="gs://lake").objects[0].object_key.startswith("events/2")
    assert ingest(dest="gs://lake/events").loaded == 0


def test_json_lines_pass_through_byte_for_byte(gcs):
    lines = b'{"n": 1.10, "id": 12345678901234567890123, "at":"2026-01-01T00:00:00Z"}\n{"v":[[1],{}]}\n'
    gcs.put("drop", "in/a.ndjson", lines)
    assert gcs.get("lake", ingest().objects[0].object_key) == lines


def test_small_files_share_an_object_and_cost_one_request_each(gcs):
    for number in range(40):
        gcs.put("drop", f"in/{number}.csv", table(number))
    assert [each.records for each in ingest().objects] == [40]
    assert len([call for call in gcs.calls if call.bucket == "drop" and call.operation != "list"]) == 40


@pytest.mark.parametrize("output_format", ["jsonl", "jsonl.gz", "parquet"])
def test_objects_are_cut_by_count_across_files(gcs, output_format):
    gcs.put("drop", "in/a.csv", table(*range(5)))
    gcs.put("drop", "in/b.csv", table(*range(5, 10)))
    result = ingest(batch_size=4, output_format=output_format)
    rows = parquet_rows(gcs, result) if output_format == "parquet" else records_in(gcs)
    assert [each.records for each in result.objects] == [4, 4, 2]
    assert sorted(row["id"] for row in rows) == list("0123456789")
    assert all(each.object_key.endswith(output_format) for each in result.objects)


def test_objects_are_cut_by_size(gcs):
    gcs.put("drop", "in/a.csv", large_table("a"))
    result = ingest(object_size="1MB")
    assert all(1 << 20 <= each.size_bytes < 1.1 * (1 << 20) for each in result.objects[:-1])
    assert len(result.objects) == 6
    assert len(set(ids(gcs))) == result.records == 6000


@pytest.mark.parametrize("infer_types", [False, True])
@pytest.mark.parametrize("output_format", ["jsonl", "parquet"])
def test_fragile_values_survive_even_when_they_come_late(gcs, output_format, infer_types):
    gcs.put("drop", "in/a.csv", "a,b,c,d\n" + "1,2,3,4\n" * 50_000 + ",".join(FRAGILE) + "\n")
    result = ingest(output_format=output_format, infer_types=infer_types)
    rows = parquet_rows(gcs, result) if output_format == "parquet" else records_in(gcs)
    assert [str(value) for value in rows[-1].values()] == FRAGILE


def test_parquet_keeps_the_columns_of_every_file_and_mixed_values(gcs):
    gcs.put("drop", "in/a.csv", "id,colour\n1,red\n")
    gcs.put("drop", "in/b.ndjson", '{"id":"2","v":{"a":[1]}}\n{"id":"3","v":"none"}\n')
    assert parquet_rows(gcs, ingest(output_format="parquet")) == [
        {"id": "1", "colour": "red", "v": None},
        {"id": "2", "colour": None, "v": '{"a":[1]}'},
        {"id": "3", "colour": None, "v": '"none"'},
    ]


def test_large_and_small_files_reach_parquet_whole(gcs):
    gcs.put("drop", "in/a.csv", large_table("a"))
    gcs.put("drop", "in/b.csv", table("b"))
    gcs.put("drop", "in/c.ndjson", "".join(json.dumps({"id": f"c{n}", "note": "y" * 1000}) + "\n" for n in range(6000)))
    rows = parquet_rows(gcs, ingest(output_format="parquet"))
    assert len({row["id"] for row in rows}) == len(rows) == 12_001


def test_an_inferred_type_is_kept_for_later_loads(gcs):
    gcs.put("drop", "in/a.csv", "id,zip\n1,01234\n")
    ingest(infer_types=True)
    gcs.put("drop", "in/b.csv", "id,zip\n2,99999\n")
    gcs.put("drop", "in/c.csv", "id,zip\n03,1\n")
    result = ingest(infer_types=True)
    assert sorted(records_in(gcs), key=str) == [{"id": 1, "zip": "01234"}, {"id": 2, "zip": "99999"}]
    assert "earlier load" in result.files[-1].error.message


def test_bad_rows_are_set_aside_once_with_their_reason(gcs):
    stored = gcs.put("drop", "in/a.csv", "id,qty\na,1\nb,many\nc,3\nTotal\n")
    options = {"fields": ["id", "qty:integer"], "bad_rows": "gs://lake/bad/"}
    result = ingest(**options)
    ingest(**options)
    assert (result.records, result.bad_rows, ids(gcs)) == (2, 2, ["a", "c"])
    bad = sorted(records_in(gcs, prefix="bad/"), key=lambda row: row["row"])
    assert [(row["file"], row["generation"], row["row"]) for row in bad] == [
        ("gs://drop/in/a.csv", stored.generation, line) for line in (3, 5)
    ]
    assert "many" in bad[0]["reason"]
    assert bad[1]["raw"] == "Total"


def test_a_changed_mapping_is_pointed_out(gcs, caplog):
    for name, fields, warned in [("a", ["id"], False), ("b", ["id"], False), ("c", ["key=id"], True)]:
        gcs.put("drop", f"in/{name}.csv", table(name))
        ingest(fields=fields)
        assert ("Files loaded earlier keep the old one" in caplog.text) == warned


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
@pytest.mark.parametrize("content_type", ["text/csv", "application/gzip"])
def test_gzip_content_encoding_makes_no_difference(gcs, name, content_type):
    gcs.put(
        "drop", f"in/{name}", gzip.compress(table(1, 2).encode()), content_encoding="gzip", content_type=content_type
    )
    ingest()
    assert ids(gcs) == ["1", "2"]


def test_read_gives_the_same_records_and_keeps_no_state(gcs):
    gcs.put("drop", "in/a.csv", table("01"))
    gcs.put("drop", "in/b.ndjson", '{"price":1.10}\n')
    records = list(bucketline.read("gs://drop/in/"))
    assert records == [{"id": "01", "note": "x"}, {"price": Decimal("1.10")}]
    assert str(records[1]["price"]) == "1.10"
    assert (downloads(gcs), gcs.names("lake")) == (["in/a.csv", "in/b.ndjson"], [])


def test_read_gives_no_record_of_a_bad_file(gcs):
    gcs.put("drop", "in/a.csv.gz", gzip.compress(large_table("a").encode())[:-20])
    with pytest.raises(errors.BadData, match=r"a\.csv\.gz"):
        next(bucketline.read("gs://drop/in/"))


def test_an_output_too_large_for_memory_survives_a_damaged_upload(gcs):
    lines = b"".join(b'{"id":%d,"note":"%s"}\n' % (number, b"x" * 100_000) for number in range(750))
    gcs.put("drop", "in/a.ndjson", lines)
    damage = gcs.flip_bit("upload", "*/staged/*", when=lambda call: call.method == "PUT")
    (written,) = ingest().objects
    assert damage.hits == 1
    assert gcs.get("lake", written.object_key) == lines


@pytest.mark.parametrize("output_format", ["jsonl", "parquet", "delta"])
def test_a_large_file_that_fails_at_its_end_leaves_nothing_in_a_local_folder(tmp_path, output_format):
    rows = b"".join(b"%d,%s\n" % (number, b"x" * 100) for number in range(120_000))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"id,text\n" + rows, 1)[:-4])
    result = bucketline.ingest(str(tmp_path / "a.csv.gz"), f"{tmp_path}/out/", output_format=output_format)
    assert "cut short" in result.files[0].error.message
    assert [path.parent.name for path in tmp_path.glob("out/**/*") if path.is_file()] == ["log"]
    assert not list(tmp_path.glob("out/_bucketline/staged/*"))
