import base64
import io
import os
import random
import urllib.request
from decimal import Decimal

import pytest

import bucketline
from bucketline import errors
from tests.objects.helpers import KMS_KEY, files_in, holding, operations

LARGE = random.Random(0).randbytes(21 << 20)


class Unseekable:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


def test_the_result_has_exactly_its_keys(gcs):
    result = bucketline.put(
        "gs://drop/a.csv", data=b"a,b", storage_class="nearline", kms_key=KMS_KEY, metadata={"id": "01234"}
    )
    stored = gcs.object("drop", "a.csv")
    assert result.to_dict() == {
        "objectKey": "a.csv",
        "bytesWritten": 3,
        "contentType": "text/csv",
        "generation": stored.generation,
        "etag": stored.etag,
        "storageClass": "NEARLINE",
        "kmsKeyName": KMS_KEY + "/cryptoKeyVersions/1",
    }
    assert stored.metadata["id"] == "01234"
    assert operations(gcs) == ["upload"]


@pytest.mark.parametrize(
    ("content", "stored", "content_type"),
    [
        ({"data": b"\xff\x00"}, b"\xff\x00", "application/octet-stream"),
        ({"data": b""}, b"", "application/octet-stream"),
        ({"data": "Zoë\r\n"}, "Zoë\r\n".encode(), "text/plain; charset=utf-8"),
        ({"data": __file__}, __file__.encode(), "text/plain; charset=utf-8"),
        ({"data": {"id": "01"}}, b'{"id":"01"}', "application/json"),
        ({"base64": "+/+/\nAA=="}, b"\xfb\xff\xbf\x00", "application/octet-stream"),
    ],
)
def test_kinds_of_content(gcs, content, stored, content_type):
    assert bucketline.put("gs://drop/k", **content).content_type == content_type
    assert gcs.get("drop", "k") == stored


@pytest.mark.parametrize(
    ("name", "content_type"),
    [("a.JSON", "application/json"), ("a.csv.gz", "application/gzip"), ("a.jsonl", "application/x-ndjson")],
)
def test_a_file_keeps_its_name_in_a_folder_and_is_typed_by_it(gcs, tmp_path, name, content_type):
    (tmp_path / name).write_text("x")
    bucketline.put("gs://drop/in/", file=tmp_path / name)
    stored = gcs.object("drop", f"in/{name}")
    assert (stored.content_type, stored.content_encoding) == (content_type, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one"),
        ({"data": "x", "file": "x"}, "exactly one"),
        ({"base64": "not base64!"}, "not base64"),
        ({"data": 7}, "not content"),
        ({"data": io.StringIO("x")}, "binary mode"),
        ({"file": "."}, "Use cp"),
        ({"data": "x", "sign": True, "expires": "8d"}, "7 days"),
        ({"data": "x", "content_type": "a\r\nb: c"}, "content_type"),
    ],
)
def test_mistakes_touch_nothing(gcs, arguments, message):
    with pytest.raises(errors.UsageError, match=message):
        bucketline.put("gs://drop/k", **arguments)
    assert gcs.calls == []


@pytest.mark.parametrize("value", [float("nan"), float("inf"), Decimal("NaN")])
def test_a_number_that_json_cannot_hold_is_refused(gcs, value):
    with pytest.raises(errors.UsageError, match=r"JSON has no number|non-finite"):
        bucketline.put("gs://drop/k", data={"readings": [value]})
    assert gcs.calls == []


def test_a_stream_is_read_from_where_it_stands(gcs):
    gcs.put("drop", "k", "old")
    stream = io.BytesIO(b"skip rest")
    stream.seek(5)
    bucketline.put("gs://drop/k", data=stream, if_exists="version")
    assert gcs.get("drop", "k.1") == b"rest"


@pytest.mark.parametrize("size", [10, len(LARGE)])
def test_a_stream_that_cannot_seek_meets_a_taken_name(gcs, size):
    data = LARGE[:size]
    gcs.put("drop", "k", "old")
    assert bucketline.put("gs://drop/k", data=Unseekable(data), if_exists="version").bytes_written == size
    assert gcs.get("drop", "k.1") == data
    assert bucketline.put("gs://drop/k.1", data=Unseekable(data)).generation == gcs.object("drop", "k.1").generation
    with pytest.raises(errors.AlreadyExists):
        bucketline.put("gs://drop/k.1", data=Unseekable(data[::-1]))


def test_a_spent_stream_is_never_stored_in_part(gcs):
    gcs.before("upload", skip=2, callback=lambda _: gcs.put("drop", "k", "rival"))
    with pytest.raises(errors.BucketlineError, match="cannot be read twice"):
        bucketline.put("gs://drop/k", data=Unseekable(LARGE), if_exists="version")
    assert gcs.names("drop") == ["k"]


@pytest.mark.parametrize("fault", ["drop", "flip_bit", "lose_reply"])
def test_a_large_file_survives_a_fault_in_its_last_part(gcs, tmp_path, fault):
    (tmp_path / "big").write_bytes(LARGE)
    planned = getattr(gcs, fault)("upload", when=lambda call: call.method == "PUT", skip=1)
    bucketline.put("gs://drop/big", file=tmp_path / "big", if_exists="version")
    assert planned.hits == 1
    assert gcs.names("drop") == ["big"]
    assert gcs.get("drop", "big") == LARGE


def test_a_file_that_changes_meanwhile_is_not_stored(gcs, tmp_path):
    (tmp_path / "big").write_bytes(LARGE)
    gcs.after("upload", callback=lambda _: os.truncate(tmp_path / "big", 5))
    with pytest.raises(errors.NotFound, match="changed while"):
        bucketline.put("gs://drop/big", file=tmp_path / "big")
    assert gcs.names("drop") == []


def test_an_ignored_put_wrote_nothing(gcs):
    old = gcs.put("drop", "k", "old")
    result = bucketline.put("gs://drop/k", data="newer", if_exists="ignore")
    assert (result.bytes_written, result.generation) == (0, old.generation)


def test_the_signed_url_is_for_the_name_really_written(gcs, tmp_path):
    gcs.put("drop", "k", "old")
    key = gcs.service_account("signer", {"*": "objectUser"}).key_file(tmp_path / "key.json")
    result = bucketline.put("gs://drop/k", data="new", if_exists="version", sign=True, expires="5m", credentials=key)
    assert result.signed_url_expiry == 300
    with urllib.request.urlopen(result.signed_url) as reply:
        assert reply.read() == b"new"


def test_a_local_destination(tmp_path):
    result = bucketline.put(tmp_path / "new/a.json", base64=base64.b64encode(b"{}").decode(), sign=True)
    assert files_in(tmp_path) == {"new/a.json": "{}"}
    assert result.signed_url is None
    assert result.signed_url_error


def test_constant_refusals_end_after_a_few_growing_waits(gcs, caplog):
    gcs.fail("upload", status=429, times=None)
    with caplog.at_level("DEBUG", "bucketline"), pytest.raises(errors.Unavailable, match="429"):
        bucketline.put("gs://drop/k", data="x", retry_for=1)
    waits = [record.args[1] for record in caplog.records if "Retrying" in record.msg]
    assert waits == sorted(set(waits))
    assert 2 <= len(gcs.calls) == len(waits) + 1 <= 5


def test_a_put_stands_when_its_identity_cannot_sign(gcs):
    result = bucketline.put("gs://drop/k", data="x", sign=True, credentials=holding(gcs, "objectCreator")).to_dict()
    assert result.keys() & {"signedUrl", "signedUrlExpiry", "signedUrlError"} == {"signedUrlError"}
    assert gcs.get("drop", "k") == b"x"


def test_a_named_pipe_as_the_file(gcs):
    reading, writing = os.pipe()
    os.write(writing, b"piped")
    os.close(writing)
    with open(reading):
        bucketline.put("gs://drop/k", file=f"/dev/fd/{reading}")
    assert gcs.get("drop", "k") == b"piped"
