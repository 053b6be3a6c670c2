"""A load is done, and its sources go, only on evidence that its outputs are there."""

import pytest

import bucketline
from bucketline import errors
from tests.ingestion.support import advised, ids, ingest, staged, table
from tests.support import data_objects, records_in

STATE = "gs://state/"
INGEST = ["ingest", "gs://drop/in/", "gs://lake/out/"]


@pytest.fixture(params=["objectUser", "objectCreator"])
def access(request, gcs):
    """The ledger is in a bucket of its own, and the identity has either role in the lake."""
    gcs.create_bucket("state")
    roles = {"drop": "objectUser", "lake": request.param, "state": "objectUser"}
    return {"state": STATE, "credentials": {"access_token": gcs.service_account("loader", roles).access_token()}}


def claim_only(gcs, **options):
    fault = gcs.fail("move", "*/staged/*", status=403, times=None)
    with pytest.raises(errors.PermissionDenied):
        ingest(**options)
    fault.remove()


@pytest.mark.parametrize("policy", ["uniform_access", "encryption", "organization"])
def test_a_policys_412_is_not_taken_for_an_earlier_write(gcs, access, policy):
    gcs.put("drop", "in/a.csv", table("a"))
    gcs.set_policy("lake", policy)
    for _ in range(2):
        with pytest.raises(errors.PermissionDenied, match="412"):
            ingest(after="delete", **access)
    assert (gcs.names("drop"), gcs.names("lake")) == (["in/a.csv"], [])
    gcs.set_policy("lake", None)
    ingest(after="delete", **access).raise_for_failure()
    assert (gcs.names("drop"), ids(gcs)) == ([], ["a"])


@pytest.mark.parametrize("prefix", ["", "out/_bucketline/log/", "out/2"])
def test_a_policys_412_ends_a_plain_run_at_once(gcs, cli, prefix):
    gcs.put("drop", "in/a.csv", table("a"))
    gcs.set_policy("lake", "encryption", prefix=prefix)
    run = cli(*INGEST)
    assert (run.code, gcs.request_count < 60) == (1, True) and "encryption enforcement" in run.stderr
    gcs.set_policy("lake", None)
    assert (ingest().loaded, ids(gcs)) == (1, ["a"])


def test_outputs_get_the_lakes_class_and_key(gcs):
    keys = [f"projects/p/locations/us/keyRings/r/cryptoKeys/{name}" for name in ("state", "lake")]
    gcs.create_bucket("state", kms_key=keys[0])
    gcs.create_bucket("lake", storage_class="ARCHIVE", kms_key=keys[1])
    gcs.put("drop", "in/a.csv", table("a"))
    output = gcs.object("lake", ingest(state=STATE).objects[0].object_key)
    assert (output.storage_class, output.kms_key.partition("/cryptoKeyVersions")[0]) == ("ARCHIVE", keys[1])


def test_a_listing_without_checksums_hides_no_damage_and_reloads_nothing(gcs):
    gcs.create_bucket("drop", kms_key="projects/p/locations/us/keyRings/r/cryptoKeys/k")
    gcs.put("drop", "in/a.csv", table("1234"), kms_key="projects/p/locations/us/keyRings/r/cryptoKeys/k")
    flip = gcs.flip_bit("download", "in/*")
    ingest().raise_for_failure()
    gcs.put("drop", "in/a.csv", table("1234"), kms_key="projects/p/locations/us/keyRings/r/cryptoKeys/k")
    assert (flip.hits, ingest().files, records_in(gcs, prefix="out/")) == (1, [], [{"id": "1234", "note": "x"}])


def test_a_move_that_copies_and_then_answers_412_publishes_once(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    fault = gcs.interrupt_move(times=None)
    ingest(after="move:gs://drop/done/").raise_for_failure()
    assert (fault.hits, ids(gcs), staged(gcs), gcs.names("drop")) == (2, ["a"], [], ["done/a.csv"])


@pytest.mark.parametrize("trouble", ["taken", "refused"])
def test_an_output_whose_name_cannot_be_had_gets_another(gcs, trouble):
    gcs.put("drop", "in/a.csv", table("a"))
    claim_only(gcs)
    name = next(call.target for call in gcs.calls if call.operation == "move")
    if trouble == "taken":
        gcs.put("lake", name, b"")
    else:
        gcs.fail(name=name, status=400, times=None)
    gcs.put("drop", "in/b.csv", table("b"))
    result = ingest()
    assert (result.failed, ids(gcs), staged(gcs)) == (0, ["a", "b"], [])
    assert {each.object_key for each in result.objects} == set(data_objects(gcs)) - {name}


def test_a_name_that_is_refused_for_good_fails_only_the_file_that_needs_it(gcs):
    gcs.create_bucket("lake", hierarchical=True)
    gcs.put("drop", "in/good.csv", "id,a,b\ngood,1,1\n")
    gcs.put("drop", "in/long.csv", f"id,a,b\nfits,1,1\nlong,{'x' * 250},{'y' * 250}\n")
    result = ingest(partition_by=["a", "b"], after="delete")
    assert (result.loaded, ids(gcs), staged(gcs), gcs.names("drop")) == (1, ["good"], [], ["in/long.csv"])
    assert "400" in result.files[1].error.message
    ingest(partition_by="a").raise_for_failure()
    assert ids(gcs) == ["fits", "good", "long"]


def test_a_voided_claim_gives_a_file_its_earlier_version_back(gcs):
    gcs.put("drop", "in/a.csv", table(1))
    ingest()
    gcs.put("drop", "in/a.csv", table(2))
    fault = gcs.fail(name="out/2*", status=400, times=None)
    assert ingest(write="append").failed == 1
    fault.remove()
    assert ingest().files[0].error.code == "file_changed"


@pytest.mark.parametrize("way_on", ["mended", "reset"])
def test_a_partly_published_load_holds_up_no_other(gcs, cli, way_on):
    gcs.put("drop", "in/a.csv", table("a", "x"))
    fault = gcs.fail(name="out/id=x/*", status=400, times=None)
    assert ingest(partition_by="id", after="delete").failed == 1
    gcs.put("drop", "in/b.csv", table("b"))
    run = cli(*INGEST, "--partition-by", "id")
    assert (run.code, ids(gcs), bucketline.status(dest="gs://lake/out/").failed) == (1, ["a", "b"], 1)
    assert "in/a.csv" in gcs.names("drop")
    if way_on == "mended":
        fault.remove()
    else:
        bucketline.delete("gs://lake/out/id=a/", include="**")
        assert cli(*advised(run.stderr, "reset"), "--yes").code == 0
    ingest().raise_for_failure()
    assert ids(gcs) == ["a", "b", "x"]


def test_reset_all_gives_up_a_claim_that_cannot_be_published(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    gcs.set_policy("lake", "organization", prefix="out/barred/")
    with pytest.raises(errors.PermissionDenied):
        ingest(object_prefix="barred/")
    bucketline.reset("gs://lake/out/", all=True, yes=True)
    assert (ingest().loaded, ids(gcs)) == (1, ["a"])


@pytest.mark.parametrize(("command", "more", "expected"), [("reset", ["--yes"], ["a"]), ("ingest", [], [])])
def test_an_output_that_is_neither_staged_nor_published_is_asked_about(gcs, cli, command, more, expected):
    gcs.put("drop", "in/a.csv", table("a"))
    claim_only(gcs, after="delete")
    gcs.delete("lake", *staged(gcs))
    runs = [cli(*INGEST, "--after", "delete") for _ in range(2)]
    assert ([run.code for run in runs], gcs.names("drop")) == ([1, 1], ["in/a.csv"])
    assert cli(*advised(runs[1].stderr, command), *more).code == 0
    ingest(after="delete").raise_for_failure()
    assert (ids(gcs), gcs.names("drop")) == (expected, [])


@pytest.mark.parametrize("published", [True, False])
def test_an_output_that_is_no_longer_staged_is_looked_for_by_any_identity(gcs, access, published):
    gcs.put("drop", "in/a.csv", table("a"))
    gcs.fail(*(("upload", "*/log/*2") if published else ("rewrite",)))
    with pytest.raises(errors.Unavailable):
        ingest(after="delete", retry_for=0, **access)
    for name in staged(gcs, "state"):
        gcs.delete("state", name)
    result = ingest(after="delete", **access)
    assert (result.loaded, ids(gcs), gcs.names("drop")) == ((1, ["a"], []) if published else (0, [], ["in/a.csv"]))


def test_a_prefix_that_is_closed_holds_up_no_other_file_and_can_be_given_up(gcs):
    gcs.set_policy("lake", "organization", prefix="out/id=a/")
    for name in "ab":
        gcs.put("drop", f"in/{name}.csv", table(name))
        with pytest.raises(errors.PermissionDenied):
            ingest(partition_by="id")
    assert ids(gcs) == ["b"]
    bucketline.reset("gs://lake/out/", "gs://drop/in/a.csv", yes=True)
    assert (ingest().loaded, ids(gcs)) == (1, ["a", "b"])


def test_bad_rows_that_were_redirected_are_found_after_a_crash(gcs):
    gcs.put("drop", "in/a.csv", table(1, "x"))
    with pytest.raises(errors.BucketNotFound):
        ingest(fields=["id:integer"], bad_rows="gs://laek/bad/")
    gcs.fail("upload", "*/log/*")
    with pytest.raises(errors.Unavailable):
        ingest(fields=["id:integer"], bad_rows="gs://lake/bad/", retry_for=0)
    ingest(fields=["id:integer"], bad_rows="gs://lake/bad/").raise_for_failure()
    assert (ids(gcs), len(records_in(gcs, prefix="bad/"))) == ([1], 1)


def test_a_half_finished_move_to_a_numbered_name_is_not_archived_again(gcs):
    gcs.put("drop", "done/a.csv", table("earlier"))
    gcs.put("drop", "in/a.csv", table("a"))
    gcs.interrupt_move(name="done/a.csv.1")
    gcs.fail("delete", "in/*", status=403)
    assert ingest(after="move:gs://drop/done/").untidied
    ingest().raise_for_failure()
    assert gcs.names("drop") == ["done/a.csv", "done/a.csv.1"]
