import gzip

import pytest

from bucketline import errors
from tests.ingestion.support import ids, ingest, large_table, staged, table

LARGE = large_table("a")


@pytest.mark.parametrize("output_format", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(table("bad").encode())[:-4],
        gzip.compress(LARGE.encode() + LARGE[8:].encode(), 1)[:-4],
        LARGE + LARGE[8:] + "too,many,cells\n",
        b"id,note\nbad,caf\xe9\n",
        '{"id":"bad"}\n{"id":',
    ],
    ids=["small gzip cut", "large gzip cut", "large with a last bad row", "not UTF-8", "JSON cut"],
)
def test_a_bad_file_gives_nothing_and_stays_pending(gcs, content, output_format):
    gcs.put("drop", "in/bad", content)
    gcs.put("drop", "in/good.csv", table("good"))
    result = ingest(batch_size=1000, output_format=output_format)
    assert (result.loaded, result.failed, [each.records for each in result.objects]) == (1, 1, [1])
    assert "gs://drop/in/bad" in result.files[1].error.message
    assert staged(gcs) == []
    with pytest.raises(errors.BucketlineError, match="1 file failed to load: gs://drop/in/bad"):
        result.raise_for_failure()
    gcs.put("drop", "in/bad", table("mended"))
    assert ingest(output_format=output_format).records == 1


def test_a_file_that_keeps_failing_does_not_grow_the_ledger(gcs):
    gcs.put("drop", "in/bad.gz", b"\x1f\x8b\x08broken")
    assert [ingest().failed for _ in range(3)] == [1, 1, 1]
    assert len(gcs.names("lake")) == 1


def test_an_unreadable_file_fails_alone_and_names_the_role(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    gcs.put("drop", "in/b.csv", table("b"))
    gcs.fail("download", "in/a.csv", status=403)
    result = ingest()
    assert ids(gcs) == ["b"]
    assert "roles/storage.objectViewer" in result.files[1].error.message


def test_an_outage_ends_the_run_rather_than_failing_each_file(gcs):
    for number in range(200):
        gcs.put("drop", f"in/{number}.csv", table(number))
    faults = gcs.fail("download", "in/*", times=None)
    with pytest.raises(errors.Unavailable):
        ingest(retry_for=0)
    assert faults.hits < 100


@pytest.mark.parametrize("content", [table(1, 2, 3), LARGE], ids=["small", "large"])
@pytest.mark.parametrize(
    "faults", [["cut_body"], ["cut_body", "ignore_range"], ["flip_bit"], ["drop", "fail"]], ids=str
)
def test_a_damaged_download_changes_no_record(gcs, content, faults):
    gcs.put("drop", "in/a.csv", content)
    handles = [
        getattr(gcs, fault)("download", "in/*", times=None if fault == "ignore_range" else 1) for fault in faults
    ]
    result = ingest(batch_size=1000)
    written = b"".join(gcs.get("lake", each.object_key) for each in result.objects)
    rows = [line.split(",") for line in content.splitlines()[1:]]
    assert written.decode() == "".join(f'{{"id":"{key}","note":"{note}"}}\n' for key, note in rows)
    assert all(handle.hits for handle in handles)
    assert staged(gcs) == []


def test_a_source_overwritten_halfway_gives_one_generation(gcs):
    gcs.put("drop", "in/a.csv", LARGE + LARGE[8:])
    gcs.cut_body("download", "in/a.csv", after=len(LARGE) * 3 // 2)
    gcs.after("download", "in/a.csv", callback=lambda call: gcs.put("drop", "in/a.csv", table("new")))
    result = ingest(batch_size=1000)
    assert (result.failed, ids(gcs), staged(gcs)) == (0, ["new"], [])


@pytest.mark.parametrize("places", [("gs://absent/in/", "gs://lake/"), ("gs://drop/in/", "gs://absent/out/")])
def test_a_missing_bucket_is_named(gcs, places):
    with pytest.raises(errors.BucketNotFound, match="the bucket absent does not exist"):
        ingest(*places)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("gs://drop/", {"dest": "gs://drop/out/"}),
        ("gs://drop/in/", {"dest": "gs://drop/in"}),
        ("gs://drop/**/*.jsonl", {"dest": "gs://drop/out/"}),
        ("gs://drop/in/", {"state": "gs://drop/in/state/"}),
        ("gs://drop/in/", {"bad_rows": "gs://drop/in/bad/"}),
        ("gs://drop/in/", {"after": "move:gs://drop/in/done/"}),
        ("gs://drop/in/*.csv", {"after": "move:gs://drop/in/"}),
        ("gs://drop/*/a.csv", {"after": "move:gs://drop/"}),
        ("gs://drop/in/**/a?.csv", {"after": "move:gs://drop/in/done/"}),
    ],
)
def test_writing_where_the_source_would_match_is_refused(gcs, source, options):
    with pytest.raises(errors.UsageError, match="would match"):
        ingest(source, **options)
    assert not gcs.calls


def test_an_overlap_is_seen_through_a_link(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "link").symlink_to("in")
    with pytest.raises(errors.UsageError, match="would match"):
        ingest(tmp_path / "in", tmp_path / "link" / "out")


def test_a_destination_beside_the_matches_is_fine(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    assert ingest("gs://drop/in/*.csv", "gs://drop/in/out/", after="move:gs://drop/in/done/").loaded == 1


def test_an_object_prefix_cannot_leave_a_local_destination(tmp_path):
    with pytest.raises(errors.UsageError, match="leave"):
        ingest(f"{tmp_path}/*.csv", tmp_path / "out", object_prefix="../")


def test_a_name_too_long_to_publish_is_never_claimed(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    with pytest.raises(errors.UsageError, match="1024 bytes"):
        ingest(object_prefix="x" * 1000)
    assert gcs.names("lake") == []


def test_a_timeout_stops_a_stalled_download(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    gcs.stall("download", "in/*", seconds=600)
    with pytest.raises(errors.DeadlineExceeded):
        ingest(timeout=0.5)
    assert ingest().loaded == 1


def test_a_run_that_ends_in_an_error_tells_what_it_had_loaded(gcs):
    for name in "ab":
        gcs.put("drop", f"in/{name}.csv", table(name))
    gcs.fail("upload", "*/staged/*", skip=1, status=403)
    with pytest.raises(errors.PermissionDenied) as raised:
        ingest(load_files=1)
    assert (raised.value.partial.loaded, ids(gcs)) == (1, ["a"])
