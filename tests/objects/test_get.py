import gzip
from datetime import UTC, datetime

import pytest

import bucketline
from bucketline import errors
from tests.objects.helpers import files_in, fill, operations, write_files

ROWS = b"id\n" + b"01234\n" * 1000


def day(number):
    return datetime(2026, 1, number, tzinfo=UTC)


def test_the_result_has_exactly_its_keys(gcs):
    stored = gcs.put("drop", "in/a.tar.bin", b"\xfb\xff\xbf", created=day(2))
    result = bucketline.get("gs://drop/in/a.tar.bin")
    assert result.data == b"\xfb\xff\xbf"
    assert result.to_dict() == {
        "data": "+/+/",
        "metadata": {
            "objectKey": "in/a.tar.bin",
            "fileName": "a.tar.bin",
            "fileType": "bin",
            "sizeBytes": 3,
            "contentType": "application/octet-stream",
            "generation": stored.generation,
            "etag": stored.etag,
            "lastModified": "2026-01-02T00:00:00.000Z",
            "updated": "2026-01-02T00:00:00.000Z",
            "storageClass": "STANDARD",
        },
    }


def test_picks_by_when_the_content_was_written_or_by_name(gcs):
    for name, number in [("r/a.csv", 1), ("r/b.csv", 3), ("r/c.csv", 2), ("r/_bucketline/z.csv", 9)]:
        gcs.put("drop", name, name, created=day(number))
    gcs.put("drop", "r/s/", "")
    gcs.patch("drop", "r/a.csv", metadata={"seen": "yes"})
    newest = bucketline.get("gs://drop/r/**")
    assert newest.data == b"r/b.csv"
    chosen = {"discoveryPattern": "r/**", "selectedBy": "lastModified", "matchCount": 3}
    assert chosen.items() <= newest.metadata.to_dict().items()
    last = bucketline.get("gs://drop/r/**", pick="name")
    assert (last.data, last.metadata.selected_by) == (b"r/c.csv", "name")


def test_names_are_picked_by_the_value_of_their_numbers(gcs):
    for name in ("r-10.csv", "r-9.csv", "r-1.csv"):
        gcs.put("drop", name, name, created=day(1))
    assert bucketline.get("gs://drop/r-*", pick="name").data == b"r-10.csv"
    assert bucketline.get("gs://drop/r-*").data == b"r-10.csv"


def test_only_stars_and_question_marks_are_special(gcs):
    fill(gcs, "r[1].csv", "r1.csv", "p1.csv", "p12.csv", "p1xcsv", "p/.csv", "p?.csv.x", "pz.csv.x")
    assert bucketline.get("gs://drop/r[1].csv").data == b"r[1].csv"
    found = bucketline.get("gs://drop/p?.csv")
    assert (found.data, found.metadata.match_count) == (b"p1.csv", 1)
    assert bucketline.get("gs://drop/p?.csv.x", literal=True).data == b"p?.csv.x"


@pytest.mark.parametrize(
    ("regex", "listed", "found"),
    [
        (r"in/r-\d{2}\.csv", "in/r-", "in/r-12.csv"),
        (r"^in/rx?-12\.csv$", "in/r", "in/r-12.csv"),
        (r"in/r-12\.csv|out/.*", "", "out/é"),
        (r"(?i)IN/R-12\.CSV", "", "in/r-12.csv"),
        (r"out/[èé]", "out/", "out/é"),
        (r".*old", "", "in/r-12.csv.old"),
    ],
)
def test_a_regex_matches_whole_names_and_lists_only_its_fixed_prefix(gcs, regex, listed, found):
    fill(gcs, "in/r-12.csv", "in/r-12.csv.old", "in/r-ab.csv", "out/é")
    assert bucketline.get(f"gs://drop/{regex}", regex=True, pick="name").metadata.object_key == found
    assert gcs.calls[0].query.get("prefix", "") == listed


def test_regexes_that_backtrack_elsewhere(gcs):
    fill(gcs, "a" * 500)
    with pytest.raises(errors.NotFound, match="whole name"):
        bucketline.get("gs://drop/(a+)+b", regex=True)
    with pytest.raises(errors.UsageError, match="not an RE2 expression"):
        bucketline.get("gs://drop/(?=a)", regex=True)


def test_never_chooses_among_part_of_a_listing(gcs):
    fill(gcs, "in/a.csv", "in/b.txt", "in/c.txt", "other")
    assert bucketline.get("gs://drop/in/*.csv", discovery_limit=3).data == b"in/a.csv"
    with pytest.raises(errors.LimitExceeded, match="`discovery_limit`"):
        bucketline.get("in/*.csv", connection=bucketline.Connection(bucket="drop", discovery_limit=2))


def test_data_is_limited_also_when_gzip_hides_its_size(gcs):
    gcs.put("drop", "plain", ROWS)
    gcs.put("drop", "packed", gzip.compress(ROWS), content_encoding="gzip")
    for name in ("plain", "packed"):
        with pytest.raises(errors.LimitExceeded, match="Give a file"):
            bucketline.get(f"gs://drop/{name}", max_data_size="1KB")
    assert operations(gcs) == ["stat", "stat", "download"]


def test_a_file_is_replaced_only_when_asked(gcs, tmp_path):
    gcs.put("drop", "in/a", "new")
    write_files(tmp_path, {"a": "old"})
    with pytest.raises(errors.AlreadyExists):
        bucketline.get("gs://drop/in/a", tmp_path)
    bucketline.get("gs://drop/in/a", tmp_path, if_exists="ignore")
    assert bucketline.get("gs://drop/in/a", tmp_path, if_exists="version").path == tmp_path / "a.1"
    assert files_in(tmp_path) == {"a": "old", "a.1": "new"}
    assert bucketline.get("gs://drop/in/a", tmp_path / "a", if_exists="overwrite").to_dict().keys() == {"metadata"}
    bucketline.get("gs://drop/in/a", tmp_path / "a")
    bucketline.get("gs://drop/in/a", f"{tmp_path}/fresh/")
    assert files_in(tmp_path) == {"a": "new", "a.1": "new", "fresh/a": "new"}


@pytest.mark.parametrize("encoding", [None, "gzip"])
def test_a_damaged_download_is_repeated_and_never_kept(gcs, tmp_path, encoding):
    gcs.put("drop", "a", gzip.compress(ROWS) if encoding else ROWS, content_encoding=encoding)
    write_files(tmp_path, {"a": "old"})
    damage = gcs.flip_bit("download", times=None)
    with pytest.raises(errors.ChecksumMismatch):
        bucketline.get("gs://drop/a", tmp_path, if_exists="overwrite")
    assert files_in(tmp_path) == {"a": "old"}
    damage.remove()
    gcs.flip_bit("download")
    bucketline.get("gs://drop/a", tmp_path, if_exists="overwrite")
    assert (tmp_path / "a").read_bytes() == ROWS


def test_an_object_replaced_halfway_leaves_no_file(gcs, tmp_path):
    gcs.put("drop", "a", ROWS)
    gcs.cut_body("download")
    gcs.before("download", skip=1, callback=lambda _: gcs.put("drop", "a", "newer"))
    with pytest.raises(errors.NotFound):
        bucketline.get("gs://drop/a", tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("content_type", ["text/csv", "application/gzip"])
def test_gzip_encoding_comes_out_as_the_name_promises(gcs, tmp_path, content_type):
    gcs.put("drop", "t", gzip.compress(ROWS), content_encoding="gzip", content_type=content_type)
    assert bucketline.get("gs://drop/t").data == ROWS
    for _ in range(2):  # The second time, the files count as done.
        bucketline.get("gs://drop/t", tmp_path / "t.csv")
        bucketline.get("gs://drop/t", tmp_path / "t.csv.gz")
    assert (tmp_path / "t.csv").read_bytes() == gzip.decompress((tmp_path / "t.csv.gz").read_bytes()) == ROWS


def test_a_gzip_file_that_was_encoded_again_loses_one_layer(gcs, tmp_path):
    packed = gzip.compress(ROWS)
    gcs.put("drop", "t.gz", gzip.compress(packed), content_encoding="gzip")
    assert bucketline.get("gs://drop/t.gz", tmp_path).path.read_bytes() == packed


@pytest.mark.parametrize("stored", [ROWS, gzip.compress(ROWS)[:-9]], ids=["plain", "truncated"])
def test_a_false_gzip_encoding_is_refused(gcs, tmp_path, stored):
    gcs.put("drop", "t", stored, content_encoding="gzip")
    with pytest.raises(errors.BadData, match="gs://drop/t has Content-Encoding"):
        bucketline.get("gs://drop/t", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_local_source(tmp_path):
    write_files(tmp_path, {"a.csv": "1", "b.csv": "2", "c.txt": "3"})
    found = bucketline.get(tmp_path / "*.csv", pick="name")
    assert (found.data, found.metadata.content_type) == (b"2", "text/csv")


def test_mistakes(gcs, tmp_path):
    fill(gcs, "in/..")
    with pytest.raises(errors.NotFound, match="gs://drop/nothing"):
        bucketline.get("gs://drop/nothing")
    with pytest.raises(errors.UsageError, match="is a folder"):
        bucketline.get("gs://drop/in/")
    with pytest.raises(errors.UsageError, match="use cp"):
        bucketline.get("gs://drop/a", "gs://lake/a")
    with pytest.raises(errors.InvalidRequest):
        bucketline.get("gs://drop/in/..", f"{tmp_path}/out/")
