import gzip
import json

import pytest

import bucketline
from bucketline import errors
from tests.ingestion.support import day, ids, ingest, staged, table
from tests.support import ROOT

STORED = ROOT / "tests/stored"
LOG = "out/_bucketline/log/"


def put_files(gcs, count):
    for number in range(count):
        gcs.put("drop", f"in/{number:02}.csv", table(f"{number:02}"))
    return [f"{number:02}" for number in range(count)]


def test_a_state_serves_one_destination(gcs):
    put_files(gcs, 1)
    ingest(state="gs://lake/state/")
    with pytest.raises(errors.UsageError, match="belongs to gs://lake/out/, not gs://lake/other/"):
        ingest(dest="gs://lake/other/", state="gs://lake/state/")


def test_one_write_a_second_to_a_name_is_enough(gcs):
    gcs.limit_writes_per_name = True
    expected = put_files(gcs, 20)
    ingest(load_files=1)
    assert ids(gcs) == expected
    assert 429 not in {call.status for call in gcs.calls}


def test_a_checkpoint_keeps_opening_cheap(gcs):
    put_files(gcs, 40)
    ingest(load_files=1)
    gcs.calls.clear()
    assert ingest().loaded == 0
    assert len(gcs.names("lake", "out/_bucketline/checkpoints/")) == 1
    assert len([call for call in gcs.calls if call.operation == "download"]) < 33


def test_no_state_object_looks_like_data(gcs):
    put_files(gcs, 17)
    ingest(load_files=1)
    written = {call.name for call in gcs.calls if call.operation == "upload"}
    assert all("_bucketline/" in name and "." not in name for name in written)
    assert len(list(bucketline.read("gs://lake/out/"))) == 17


@pytest.mark.parametrize(("files", "missing"), [(2, 1), (2, 3), (16, 32)], ids=["first", "middle", "checkpointed"])
def test_a_gap_is_refused(gcs, files, missing):
    put_files(gcs, files)
    ingest(load_files=1)
    gcs.delete("lake", f"{LOG}{missing:012}")
    with pytest.raises(errors.StateError, match=f"Entry {missing} .* is missing"):
        ingest()


@pytest.mark.parametrize(("entry", "cause"), [('{"version":3,"what":"else"}', "format 3"), ('{"vers', "damaged")])
def test_a_newer_or_damaged_entry_is_refused(gcs, entry, cause):
    gcs.put("lake", f"{LOG}{1:012}", entry)
    with pytest.raises(errors.StateError, match=cause):
        ingest()


@pytest.mark.parametrize("kind", ["commit without claim", "tidied without commit", "claimed twice", "no files"])
def test_an_inconsistent_ledger_is_refused(gcs, kind):
    first = json.loads((STORED / "ledger_format_1.jsonl").read_text().splitlines()[0])
    claim = first["event"]
    second = {
        "commit without claim": {"type": "commit", "load": "unknown"},
        "tidied without commit": {"type": "tidied", "load": claim["load"]},
        "claimed twice": claim,
        "no files": {**claim, "load": "other", "files": []},
    }[kind]
    for number, event in enumerate([claim, second], 1):
        gcs.put("lake", f"{LOG}{number:012}", json.dumps({**first, "event": event}))
    with pytest.raises(errors.StateError, match=r"Entry 2 .* does not follow"):
        ingest()


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_second_ledger_is_refused_also_in_a_dry_run(gcs, dry_run):
    put_files(gcs, 1)
    ingest()
    with pytest.raises(errors.UsageError, match="an empty `state` would load again"):
        ingest(state="gs://lake/state/", dry_run=dry_run)


def test_a_ledger_of_format_1_opens(gcs):
    """Stored by the first release: a committed load, then a claim whose output is still staged."""
    for number, entry in enumerate((STORED / "ledger_format_1.jsonl").read_text().splitlines(), 1):
        gcs.put("lake", f"{LOG}{number:012}", entry)
    gcs.put("lake", "out/_bucketline/staged/load2/output2", '{"id":"b"}\n')
    for name in "abc":
        gcs.put("drop", f"in/{name}.csv", table(name))
    assert ingest().loaded == 2
    assert ids(gcs) == ["b", "c"]


def test_a_checkpoint_of_format_1_opens(gcs):
    """Stored by the first release, with its last entry. A pattern passed export 1 over and loaded 2 to 17."""
    checkpoint, entry = (STORED / "checkpoint_format_1.jsonl").read_bytes().splitlines()
    gcs.put("lake", f"out/_bucketline/checkpoints/{33:012}", gzip.compress(checkpoint))
    gcs.put("lake", f"{LOG}{33:012}", entry)
    for number in range(1, 35):
        gcs.put("drop", f"in/export_{number:02}.csv", table(number), created=day(number))
        if number >= 17:
            ingest("gs://drop/in/export_*.csv").raise_for_failure()
    assert ids(gcs) == [str(number) for number in range(18, 35)]
    [newer] = gcs.names("lake", "out/_bucketline/checkpoints/")
    assert b"SECRET" in checkpoint and b"SECRET" not in gzip.decompress(gcs.get("lake", newer))


def test_a_run_that_always_loses_the_race_for_an_entry_ends(gcs):
    put_files(gcs, 1)
    forget = json.loads((STORED / "ledger_format_1.jsonl").read_text().splitlines()[1])
    forget["event"] = {"type": "forget", "location": "gs://drop/other.csv"}
    gcs.before("upload", LOG + "*", times=None, callback=lambda call: gcs.put("lake", call.name, json.dumps(forget)))
    with pytest.raises(errors.Unavailable, match="had changed"):
        ingest()
    assert (ids(gcs), staged(gcs)) == ([], [])


@pytest.mark.parametrize("operation", ["upload", "move"])
def test_lost_replies_double_nothing(gcs, operation):
    expected = put_files(gcs, 3)
    seen = set()
    gcs.lose_reply(operation, times=None, when=lambda call: call.name not in seen and not seen.add(call.name))
    result = ingest(batch_size=1)
    assert (result.loaded, ids(gcs), staged(gcs), len(gcs.names("lake", LOG))) == (3, expected, [], 2)


def test_a_claim_in_doubt_keeps_its_staging(gcs):
    expected = put_files(gcs, 2)
    gcs.lose_reply("upload", LOG + "*")
    with pytest.raises(errors.Unavailable):
        ingest(retry_for=0)
    assert (ingest().loaded, ids(gcs)) == (2, expected)


def test_the_least_roles_are_enough(gcs, tmp_path):
    gcs.create_bucket("state")
    gcs.create_bucket("lake", retention=True)
    gcs.anonymous = False
    roles = {"drop": "objectViewer", "lake": "objectCreator", "state": "objectUser"}
    key = gcs.service_account("loader", roles).key_file(tmp_path / "key.json")
    expected = put_files(gcs, 3)
    gcs.lose_reply("rewrite")
    loaded = [ingest(state="gs://state/", credentials=key, batch_size=1).loaded for _ in range(2)]
    assert (loaded, ids(gcs), staged(gcs, "state")) == ([3, 0], expected, [])
    with pytest.raises(errors.PermissionDenied, match=r"roles/storage\.objectUser.*`state`"):
        ingest(credentials=key)


def test_each_side_may_have_its_own_identity(gcs, tmp_path):
    gcs.anonymous = False
    expected = put_files(gcs, 2)
    partner = gcs.service_account("partner", {"drop": "objectUser"}).key_file(tmp_path / "partner.json")
    owner = gcs.service_account("owner", {"lake": "objectUser"}).key_file(tmp_path / "owner.json")
    drop, lake = (
        bucketline.Connection("gs://drop", credentials=partner),
        bucketline.Connection("gs://lake", credentials=owner),
    )
    ingest(drop.at("in/"), lake.at("out/"), after={"move": lake.at("done/")}).raise_for_failure()
    assert (ids(gcs), gcs.names("drop"), gcs.names("lake", "done/")) == (expected, [], ["done/00.csv", "done/01.csv"])


def test_staging_is_swept_only_after_a_day_and_a_bar(gcs):
    gcs.put("lake", "out/_bucketline/staged/old/1", "{}", created=day(-400))
    gcs.put("lake", "out/_bucketline/staged/recent/1", "{}")
    ingest()
    assert staged(gcs) == ["out/_bucketline/staged/recent/1"]
    assert json.loads(gcs.get("lake", f"{LOG}{1:012}"))["event"] == {"type": "bar", "loads": ["old"]}
    assert [call.operation for call in gcs.calls if call.operation != "list"] == ["upload", "delete"]


def test_a_run_whose_staging_was_swept_starts_over(gcs):
    expected = put_files(gcs, 2)
    gcs.advance_clock(-2 * 86400)
    gcs.before("upload", LOG + "*", callback=lambda call: ingest("gs://drop/elsewhere/"))
    assert (ingest().loaded, ids(gcs), staged(gcs)) == (2, expected, [])


def test_a_sweeper_spares_a_load_that_is_claimed_first(gcs):
    claim = (STORED / "ledger_format_1.jsonl").read_text().splitlines()[2]
    gcs.put("lake", "out/_bucketline/staged/load2/output2", '{"id":"b"}\n', created=day(-400))
    gcs.before("upload", LOG + "*", callback=lambda call: gcs.put("lake", call.name, claim))
    ingest()
    ingest()
    assert ids(gcs) == ["b"]
