"""One rule for a taken name, and one effect however often a write is tried, in every operation that writes."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import bucketline
from bucketline import errors
from bucketline.storage.if_exists import WriteIntent
from tests.objects.helpers import RULES, contents, files_in, operations

# The request that writes, and a call that writes "new" to drop/k.
WRITES = {
    "put": ("upload", lambda **how: bucketline.put("gs://drop/k", data="new", **how)),
    "compose": ("compose", lambda **how: bucketline.compose(["gs://drop/src"], "gs://drop/k", **how)),
    "copy": ("rewrite", lambda **how: bucketline.copy("gs://drop/src", "gs://drop/k", **how)),
    "move": ("move", lambda **how: bucketline.move("gs://drop/src", "gs://drop/k", **how)),
    "move across": ("rewrite", lambda **how: bucketline.move("gs://lake/src", "gs://drop/k", **how)),
}
AFTER_CONFLICT = {
    "error": {"k": "old"},
    "overwrite": {"k": "new"},
    "ignore": {"k": "old"},
    "version": {"k": "old", "k.1": "new"},
    "timestamp": {"k": "old", "k.TIME": "new"},
}


@pytest.fixture(autouse=True)
def sources(gcs):
    gcs.put("drop", "src", "new")
    gcs.put("lake", "src", "new")


def targets(gcs):
    return sorted((re.sub(r"\d{13}$", "TIME", name), text) for name, text in contents(gcs, prefix="k").items())


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("write", WRITES)
def test_a_lost_reply_on_a_free_name_makes_one_object(gcs, write, rule):
    request, call = WRITES[write]
    lost = gcs.lose_reply(request)
    call(if_exists=rule)
    assert lost.hits == 1
    assert targets(gcs) == [("k", "new")]


@pytest.mark.parametrize("lost", [None, 0, 1], ids=["no fault", "refusal lost", "success lost"])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("write", WRITES)
def test_a_taken_name(gcs, write, rule, lost):
    request, call = WRITES[write]
    gcs.put("drop", "k", "old")
    if lost is not None:
        gcs.lose_reply(request, skip=lost)
    if rule == "error":
        with pytest.raises(errors.AlreadyExists, match=r"gs://drop/k already exists.*`if_exists`"):
            call()
    else:
        call(if_exists=rule)
    assert targets(gcs) == sorted(AFTER_CONFLICT[rule].items())
    moved = write.startswith("move") and rule not in ("error", "ignore")
    assert len(gcs.names("drop", "src") + gcs.names("lake", "src")) == 2 - moved
    assert all("ifGenerationMatch" in each.query for each in gcs.calls if each.operation == request)


@pytest.mark.parametrize("write", WRITES)
def test_the_same_content_counts_as_done(gcs, write):
    before = gcs.put("drop", "k", "new").generation
    WRITES[write][1]()
    assert gcs.object("drop", "k").generation == before
    assert len(gcs.names("drop", "src") + gcs.names("lake", "src")) == 2 - write.startswith("move")


@pytest.mark.parametrize("rule", ["overwrite", "version", "timestamp"])
@pytest.mark.parametrize("write", ["put", "compose"])
def test_the_same_intent_writes_once(gcs, write, rule):
    gcs.put("drop", "k", "old")
    intent = WriteIntent.new()
    WRITES[write][1](if_exists=rule, intent=intent)
    first = [gcs.object("drop", name).generation for name in gcs.names("drop")]
    WRITES[write][1](if_exists=rule, intent=intent.model_dump())
    assert [gcs.object("drop", name).generation for name in gcs.names("drop")] == first


@pytest.mark.parametrize("rule", ["overwrite", "version", "timestamp"])
def test_a_repeated_copy_writes_once_without_an_intent(gcs, rule):
    gcs.put("drop", "k", "old")
    WRITES["copy"][1](if_exists=rule)
    first = [gcs.object("drop", name).generation for name in gcs.names("drop")]
    WRITES["copy"][1](if_exists=rule)
    assert [gcs.object("drop", name).generation for name in gcs.names("drop")] == first


def test_the_same_intent_writes_one_file(tmp_path):
    (tmp_path / "k").write_text("old")
    intent = WriteIntent.new()
    for _ in range(2):
        bucketline.put(tmp_path / "k", data="new", if_exists="version", intent=intent)
    bucketline.put(tmp_path / "k", data="new", if_exists="version")
    assert files_in(tmp_path) == {"k": "old", "k.1": "new", "k.2": "new"}


def test_overwrite_replaces_only_a_generation_that_it_has_seen(gcs):
    gcs.put("drop", "k", "old")
    gcs.before("upload", skip=1, callback=lambda _: gcs.put("drop", "k", "rival"))
    bucketline.put("gs://drop/k", data="new", if_exists="overwrite")
    assert [call.status for call in gcs.calls if call.operation == "upload"] == [412, 412, 412, 200]
    assert gcs.get("drop", "k") == b"new"


def test_version_does_not_cost_a_request_a_version(gcs):
    for name in ["k", "k.2026", "k.csv", *(f"k.{number}" for number in range(1, 200))]:
        gcs.put("drop", name, "old")
    assert bucketline.put("gs://drop/k", data="new", if_exists="version").object_key == "k.200"
    assert operations(gcs) == ["upload", "stat", "list", "upload"]


@pytest.mark.parametrize("rule", ["version", "timestamp"])
def test_concurrent_writers_each_get_a_name(gcs, rule):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: bucketline.put("gs://drop/k", data=str(n), if_exists=rule), range(16)))
    assert contents(gcs, prefix="k") == {result.object_key: str(n) for n, result in enumerate(results)}
    assert len(gcs.names("drop", "k")) == 16


def test_timestamps_differ_under_a_frozen_clock(gcs):
    for text in "abc":
        intent = WriteIntent(write_id=text, millis=1_700_000_000_000)
        bucketline.put("gs://drop/k", data=text, if_exists="timestamp", intent=intent)
    assert contents(gcs, prefix="k") == {"k": "a", "k.1700000000000": "b", "k.1700000000001": "c"}
