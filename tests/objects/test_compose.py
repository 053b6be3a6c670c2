import gzip
import re
from functools import partial

import pytest

import bucketline
from bucketline import errors
from bucketline.core import deadline
from bucketline.storage.if_exists import WriteIntent
from tests.objects.helpers import KMS_KEY, contents, files_in, fill, operations, write_files
from tests.storage.support import calls
from tests.support import wait_until


def parts(gcs, count, **attributes):
    names = [f"p/{number:04}" for number in range(count)]
    fill(gcs, *names, **attributes)
    return names


def test_joins_in_the_order_given_without_downloading(gcs):
    fill(gcs, "head", "p/2", "p/1", content_type="text/csv")
    result = bucketline.compose(["gs://drop/head", "gs://drop/p/*", "gs://drop/head"], "gs://drop/all")
    stored = gcs.object("drop", "all")
    assert (stored.data, stored.content_type) == (b"headp/1p/2head", "text/csv")
    assert result.to_dict() == {
        "destination": "all",
        "sourceCount": 4,
        "sizeBytes": 14,
        "generation": stored.generation,
        "etag": stored.etag,
    }
    assert "download" not in operations(gcs)


@pytest.mark.parametrize("count", [32, 33, 1060])
def test_many_parts_leave_no_intermediate(gcs, count):
    names = parts(gcs, count, kms_key=KMS_KEY)
    gcs.lose_reply("compose")
    first = bucketline.compose("gs://drop/p/", "gs://drop/all")
    assert gcs.get("drop", "all").decode() == "".join(names)
    assert gcs.object("drop", "all").kms_key == KMS_KEY
    assert bucketline.compose("gs://drop/p/", "gs://drop/all") == first
    assert gcs.names("drop") == ["all", *names]


@pytest.mark.parametrize("step", [{"name": "all"}, {"name": "_bucketline/*", "skip": 1}], ids=["last", "earlier"])
def test_a_failed_step_leaves_only_the_parts(gcs, step):
    names = parts(gcs, 40)
    gcs.fail("compose", status=400, **step)
    with pytest.raises(errors.InvalidRequest):
        bucketline.compose("gs://drop/p/*", "gs://drop/all")
    assert contents(gcs) == {name: name for name in names}


def test_being_stopped_leaves_only_the_parts(gcs):
    names = parts(gcs, 40)
    gcs.stall("compose", "all", seconds=600)
    with deadline.within() as scope, pytest.raises(errors.Stopped):
        gcs.before("compose", "all", callback=lambda _: scope.stop())
        bucketline.compose("gs://drop/p/*", "gs://drop/all")
    assert gcs.names("drop") == names


def test_a_part_replaced_meanwhile_is_not_used(gcs):
    parts(gcs, 2)
    gcs.before("compose", callback=lambda _: gcs.put("drop", "p/0001", "newer"))
    with pytest.raises(errors.NotFound, match="replaced"):
        bucketline.compose("gs://drop/p/*", "gs://drop/all")
    assert gcs.names("drop", "all") == []


def test_gzip_encoding_is_kept_and_never_mixed(gcs):
    for name in "ab":
        gcs.put("drop", name, gzip.compress(f"{name}\n".encode()), content_encoding="gzip")
    bucketline.compose(["gs://drop/a", "gs://drop/b"], "gs://drop/all")
    assert gcs.object("drop", "all").content_encoding == "gzip"
    assert bucketline.get("gs://drop/all").data == b"a\nb\n"
    fill(gcs, "plain")
    with pytest.raises(errors.InvalidRequest, match="Content-Encoding"):
        bucketline.compose(["gs://drop/a", "gs://drop/plain"], "gs://drop/mixed")


def test_a_pattern_never_takes_an_earlier_result_for_a_part(gcs):
    fill(gcs, "big.1", "big.2")
    for _ in range(2):
        bucketline.compose("gs://drop/big*", "gs://drop/big", if_exists="overwrite")
    assert gcs.get("drop", "big") == b"big.1big.2"
    with pytest.raises(errors.UsageError, match="versions"):
        bucketline.compose("gs://drop/big*", "gs://drop/big", if_exists="version")


def test_appending_never_loses_another_writers_append(gcs):
    gcs.create_bucket("drop", versioning=True)
    fill(gcs, "log", "+")
    append = (["gs://drop/log", "gs://drop/+"], "gs://drop/log")
    bucketline.compose(*append, if_exists="overwrite")
    assert gcs.get("drop", "log") == b"log+"
    gcs.before("compose", callback=lambda _: gcs.put("drop", "log", "log+rival"))
    with pytest.raises(errors.NotFound, match="appended"):
        bucketline.compose(*append, if_exists="overwrite")
    assert gcs.get("drop", "log") == b"log+rival"


@pytest.mark.parametrize("source", ["gs://drop/p/", "gs://drop/p/*"])
@pytest.mark.parametrize(("order", "joined"), [("numeric", b"p/1p/2p/10"), ("text", b"p/1p/10p/2")])
def test_it_asks_where_numbers_and_text_give_two_orders(gcs, cli, source, order, joined):
    fill(gcs, "p/1", "p/10", "p/2")
    refused = cli("compose", source, "gs://drop/all")
    assert (refused.code, gcs.names("drop", "all")) == (2, [])
    assert "--order numeric to put p/2 before p/10, or --order text" in refused.stderr
    assert cli("compose", source, "gs://drop/all", "--order", order).code == 0
    assert gcs.get("drop", "all") == joined


def test_local_files(tmp_path):
    write_files(tmp_path, {"p/1": "a", "p/2": "", "p/3": "b"})
    for _ in range(2):
        assert bucketline.compose(tmp_path / "p", tmp_path / "all").source_count == 3
    assert files_in(tmp_path)["all"] == "ab"


@pytest.mark.parametrize(
    ("sources", "dest", "error"),
    [
        ([], "gs://drop/all", errors.UsageError),
        (["gs://lake/a"], "gs://drop/all", errors.UsageError),
        (["gs://drop/a"], "gs://drop/out/", errors.UsageError),
        (["gs://drop/a", "gs://drop/none*"], "gs://drop/all", errors.NotFound),
        (["gs://drop/a", "gs://drop/none"], "gs://drop/all", errors.NotFound),
    ],
)
def test_mistakes_write_nothing(gcs, sources, dest, error):
    fill(gcs, "a")
    with pytest.raises(error):
        bucketline.compose(sources, dest)
    assert gcs.names("drop") == ["a"]


def test_a_failed_step_waits_for_the_others_and_removes_what_they_make(gcs, caplog):
    names = parts(gcs, 40)
    slow = gcs.stall("compose", seconds=0.3)
    gcs.fail("compose", status=400, when=lambda call: call is not calls(gcs, "compose")[0])
    with pytest.raises(errors.InvalidRequest):
        bucketline.compose("gs://drop/p/*", "gs://drop/all")
    wait_until(lambda: all(call.status for call in gcs.calls))
    assert (slow.hits, gcs.names("drop"), caplog.text) == (1, names, "")


def test_an_intermediate_that_may_land_after_a_stop_is_named(gcs, caplog):
    parts(gcs, 33)
    gcs.stall("compose", seconds=600)
    with deadline.within() as scope, pytest.raises(errors.Stopped):
        gcs.before("compose", callback=lambda _: scope.stop())
        bucketline.compose("gs://drop/p/*", "gs://drop/all")
    assert f"gs://drop/{calls(gcs, 'compose')[0].name.rpartition('/')[0]}/" in caplog.text


def test_an_append_that_is_retried_with_its_intent_appends_once_unless_it_was_edited_away(gcs):
    fill(gcs, "log", "+")
    append = partial(bucketline.compose, ["gs://drop/log", "gs://drop/+"], "gs://drop/log", if_exists="overwrite")
    intent = WriteIntent.new()
    assert append(intent=intent) == append(intent=intent)
    assert gcs.get("drop", "log") == b"log+"
    gcs.overwrite("drop", "log", "edit")
    append(intent=intent)
    assert gcs.get("drop", "log") == b"edit+"


def test_parts_with_different_keys_need_a_choice(gcs):
    fill(gcs, "p/1", kms_key=KMS_KEY)
    fill(gcs, "p/2", kms_key=KMS_KEY + "2")
    with pytest.raises(errors.UsageError) as caught:
        bucketline.compose("gs://drop/p/", "gs://drop/all")
    for choice in (choices := re.findall(r'kms_key="([\w/]+)"', str(caught.value))):
        bucketline.compose("gs://drop/p/", "gs://drop/all", kms_key=choice, if_exists="overwrite")
        assert (gcs.object("drop", "all").kms_key or "none") == choice
    assert len(choices) == 3
