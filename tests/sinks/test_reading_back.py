"""What `write` stores by default, `ingest` loads by default."""

import bucketline

ARCHIVE = "gs://lake/events/"
LONGEST = 10 << 20


def line_of(size):
    return b'{"a":"' + b"x" * (size - 8) + b'"}\n'


def loaded(**options):
    result = bucketline.ingest(ARCHIVE, "gs://lake/loaded/", **options)
    result.raise_for_failure()
    return result.records


def test_a_line_too_long_to_load_is_kept_aside_and_holds_up_no_other(gcs, tmp_path, caplog):
    (tmp_path / "in").write_bytes(line_of(10) + line_of(LONGEST + 1) + line_of(LONGEST))
    result = bucketline.write(ARCHIVE, file=tmp_path / "in")
    assert (result.records, result.bad_lines, loaded()) == (2, 1, 2)
    assert "Line 2: longer than" in caplog.text and "for read and ingest too" in caplog.text

    bucketline.write(ARCHIVE, file=result.bad_lines_file, max_record_size="11MB").raise_for_failure()
    assert loaded(max_record_size="11MB") == 1
    stored = [gcs.get("lake", name) for name in gcs.names("lake") if name.startswith("events/")]
    assert line_of(LONGEST + 1) in stored
