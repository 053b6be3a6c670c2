"""The object commands on buckets with policies, keys and classes, and beside other clients."""

import gzip

import pytest

import bucketline
from bucketline import errors
from bucketline.emulator.refusals import CONFLICT, POLICIES
from tests.objects.helpers import KMS_KEY, RULES, contents, files_in, fill, holding
from tests.objects.test_if_exists import WRITES

OTHER_KEY = KMS_KEY + "2"


@pytest.mark.parametrize("taken", [False, True])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("write", WRITES)
def test_a_policy_ends_a_write_with_its_message(gcs, write, rule, taken):
    fill(gcs, "src", *["k"] * taken)
    fill(gcs, "src", bucket="lake")
    before = contents(gcs), contents(gcs, "lake")
    gcs.set_policy("drop", "encryption")
    if taken and rule == "ignore":
        WRITES[write][1](if_exists=rule)
    else:
        expected = "already exists" if taken and rule == "error" else POLICIES["encryption"][0]
        with pytest.raises(errors.BucketlineError, match=expected):
            WRITES[write][1](if_exists=rule)
    assert (contents(gcs), contents(gcs, "lake")) == before
    assert len(gcs.calls) < 15


@pytest.mark.parametrize("rule", RULES)
def test_a_policy_fails_an_identity_that_cannot_look(gcs, rule):
    gcs.set_policy("drop", "uniform_access")
    with pytest.raises(errors.PermissionDenied, match="Uniform Bucket Level Access"):
        bucketline.put("gs://drop/k", data="1", if_exists=rule, credentials=holding(gcs, "objectCreator"))


@pytest.mark.parametrize("rule", ["overwrite", "version", "timestamp"])
def test_a_rival_that_always_wins_ends_in_the_servers_message(gcs, monkeypatch, rule):
    monkeypatch.setattr("random.uniform", min)  # The pauses between attempts are drawn from zero up.
    gcs.before("upload", times=None, callback=lambda call: gcs.put("drop", call.name, "rival"))
    with pytest.raises(errors.PreconditionFailed, match=f"30 conflicts.*{CONFLICT[:-1]}"):
        bucketline.put("gs://drop/k", data="1", if_exists=rule)


@pytest.mark.parametrize("taken", [False, True])
@pytest.mark.parametrize("rule", ["overwrite", "version", "timestamp"])
def test_a_move_that_is_refused_after_its_copy_makes_one_copy(gcs, rule, taken):
    fill(gcs, *["k"] * taken, "src")
    gcs.interrupt_move(times=None)
    assert bucketline.move("gs://drop/src", "gs://drop/k", if_exists=rule).moved == 1
    assert list(contents(gcs).values()) == ["k"] * (taken and rule != "overwrite") + ["src"]


def test_equal_bytes_that_are_older_than_the_source_are_another_version(gcs):
    for name in ("k", "src"):
        gcs.put("drop", name, "same")
    bucketline.move("gs://drop/src", "gs://drop/k", if_exists="version")
    assert gcs.names("drop") == ["k", "k.1"]


@pytest.mark.parametrize("bucket", ["drop", "lake"])
@pytest.mark.parametrize(
    ("rule", "after"), [("error", {"b": "x"}), ("overwrite", {"b": "a"}), ("version", {"b": "x", "b.1": "a"})]
)
def test_an_edited_copy_is_no_longer_a_copy(gcs, bucket, rule, after):
    fill(gcs, "a")
    bucketline.copy("gs://drop/a", f"gs://{bucket}/b", if_exists=rule)
    gcs.overwrite(bucket, "b", "x")
    if rule == "error":
        with pytest.raises(errors.AlreadyExists):
            bucketline.move("gs://drop/a", f"gs://{bucket}/b")
    else:
        bucketline.move("gs://drop/a", f"gs://{bucket}/b", if_exists=rule)
    assert (contents(gcs, bucket, "b"), gcs.names("drop", "a")) == (after, ["a"] * (rule == "error"))


def test_objects_that_are_listed_without_checksums_are_verified_and_compared(gcs, tmp_path):
    for bucket in ("drop", "lake"):
        gcs.create_bucket(bucket, kms_key=KMS_KEY)
    fill(gcs, "a", "b")
    flip = gcs.flip_bit("download", times=2)
    bucketline.copy("gs://drop/", tmp_path)
    assert (flip.hits, files_in(tmp_path)) == (2, {"a": "a", "b": "b"})
    gcs.put("lake", "a", "a")
    gcs.put("lake", "b", "x")
    result = bucketline.move("gs://drop/", "gs://lake/")
    assert (result.moved, result.failed, gcs.names("drop")) == (1, 1, ["b"])


def test_what_gcs_decompresses_on_the_way_is_verified(gcs):
    gcs.put("drop", "a", gzip.compress(b"1234"), content_encoding="gzip", content_type="application/gzip")
    flip = gcs.flip_bit("download")
    assert (bucketline.get("gs://drop/a").data, flip.hits) == (b"1234", 1)


@pytest.mark.parametrize("identities", [1, 2])
@pytest.mark.parametrize(
    ("default", "asked", "expected"),
    [(None, None, KMS_KEY), (OTHER_KEY, None, OTHER_KEY), (None, OTHER_KEY, OTHER_KEY), (None, "none", None)],
)
def test_a_key_is_dropped_only_when_asked(gcs, identities, default, asked, expected):
    gcs.create_bucket("lake", kms_key=default)
    fill(gcs, "a", "b", kms_key=KMS_KEY)
    user = holding(gcs, "objectUser")
    lake = bucketline.Connection(bucket="lake", credentials=user if identities == 1 else holding(gcs, "objectAdmin"))
    assert bucketline.move("gs://drop/", lake.at(), kms_key=asked, credentials=user).moved == 2
    assert {name: gcs.object("lake", name).kms_key for name in gcs.names("lake")} == {"a": expected, "b": expected}


def test_a_creator_can_copy_into_a_bucket_with_a_default_key(gcs, caplog):
    gcs.create_bucket("lake", kms_key=OTHER_KEY)
    fill(gcs, "a", kms_key=KMS_KEY)
    copier = gcs.service_account("copier", {"drop": "objectViewer", "lake": "objectCreator"})
    bucketline.copy("gs://drop/a", "gs://lake/", credentials={"access_token": copier.access_token()})
    assert gcs.object("lake", "a").kms_key == OTHER_KEY
    assert gcs.names("lake", "_bucketline/")[0] in caplog.text


@pytest.mark.parametrize(("asked", "expected"), [(OTHER_KEY, OTHER_KEY), ("none", None)])
def test_a_key_that_the_target_cannot_use_keeps_the_source_until_another_is_given(gcs, cli, asked, expected):
    fill(gcs, "a", kms_key=KMS_KEY)
    message = "Cloud KMS region 'eu' not available for use with GCS region 'US'."
    gcs.fail(status=400, message=message, times=None, when=lambda call: KMS_KEY in call.query.values())
    refused = cli("mv", "gs://drop/a", "gs://lake/")
    assert (refused.code, gcs.names("drop"), gcs.names("lake")) == (1, ["a"], [])
    assert "--kms-key KEY" in refused.stderr and "--kms-key none" in refused.stderr
    assert cli("mv", "gs://drop/a", "gs://lake/", "--kms-key", asked).code == 0
    assert gcs.object("lake", "a").kms_key == expected


def test_a_move_within_a_bucket_can_change_the_key(gcs):
    fill(gcs, "a", kms_key=KMS_KEY)
    bucketline.move("gs://drop/a", "gs://drop/b", kms_key=OTHER_KEY)
    assert (gcs.names("drop"), gcs.object("drop", "b").kms_key) == (["b"], OTHER_KEY)


def test_equal_bytes_without_a_key_do_not_replace_a_source_with_one(gcs):
    fill(gcs, "a", kms_key=KMS_KEY)
    fill(gcs, "a", bucket="lake")
    with pytest.raises(errors.AlreadyExists, match="encryption"):
        bucketline.move("gs://drop/a", "gs://lake/")
    bucketline.move("gs://drop/a", "gs://lake/", if_exists="overwrite")
    assert gcs.object("lake", "a").kms_key == KMS_KEY


def test_a_class_that_is_bound_to_its_location_becomes_standard_in_another_bucket(gcs):
    gcs.create_bucket("lake", location="us-east1", storage_class="COLDLINE")
    fill(gcs, "a", storage_class="MULTI_REGIONAL")
    bucketline.move("gs://drop/a", "gs://lake/")
    assert gcs.object("lake", "a").storage_class == "STANDARD"


@pytest.mark.parametrize(("cause", "named"), [("billing", "Billing is closed"), ("perimeter", "VPC Service Controls")])
def test_a_denial_that_no_role_lifts_says_what_it_is(gcs, cause, named):
    gcs.deny(cause=cause)
    with pytest.raises(errors.PermissionDenied, match=named) as caught:
        bucketline.put("gs://drop/a", data="1")
    assert "Grant" not in str(caught.value)
