"""A refused write is kept and tried again, and no run succeeds while one is left for its destination."""

import pytest

import bucketline
from bucketline import BatchSink, Credentials, MessageSink, errors
from bucketline.sinks.write import write
from tests.sinks.support import events, ndjson, numbers_in, outbox
from tests.support import wait_until

DEST = "gs://lake/events/"


@pytest.mark.parametrize("options", [{"batch_size": 2}, {"key": "k", "if_exists": "version"}])
@pytest.mark.parametrize("denials", [1, 2])
def test_a_passing_denial_fails_nothing(gcs, options, denials):
    denial = gcs.fail("upload", status=403, times=denials, skip=1)
    write(DEST, records=[{"n": n, "k": "k"} for n in range(6)], concurrency=1, **options).raise_for_failure()
    assert (denial.hits, numbers_in(gcs), outbox().entries) == (denials, list(range(6)), [])


@pytest.fixture(params=["objectUser", "objectCreator"])
def key(gcs, tmp_path, request):
    return gcs.service_account("writer", {"lake": request.param}).key_file(tmp_path)


@pytest.mark.parametrize("rule", [None, "error", "ignore", "overwrite", "version", "timestamp"])
def test_a_policys_412_fails_the_run_and_the_records_arrive_once_it_is_lifted(gcs, key, rule):
    gcs.set_policy("lake", "uniform_access")
    options = {"key": "n", "if_exists": rule} if rule else {"batch_size": 1}
    result = write(DEST, records=events(3), credentials=key, **options)
    assert (result.objects, result.ignored, result.refused, result.failure().exit_code) == (0, 0, 3, 1)
    assert "Uniform Bucket Level Access" in str(result.failure())
    assert outbox("flush").refused == 3
    assert len(gcs.calls) < 60
    gcs.set_policy("lake", None)
    outbox("flush").raise_for_failure()
    assert numbers_in(gcs) == [0, 1, 2]


def test_a_policys_412_after_a_fault_is_not_taken_for_the_lost_write(gcs, cli, key):
    gcs.set_policy("lake", "encryption")
    gcs.drop("upload")
    done = cli("write", DEST, "--credentials", key, stdin=ndjson(events(2)))
    assert (done.code, "encryption enforcement" in done.stderr, outbox().refused) == (1, True, 1)
    gcs.set_policy("lake", None)
    assert cli("write", DEST, "--credentials", key).code == 0
    assert numbers_in(gcs) == [0, 1]


def test_a_policys_412_fails_a_put_and_a_transaction(gcs, key, tmp_path):
    gcs.set_policy("lake", "organization")
    with pytest.raises(errors.PermissionDenied, match="violates constraint"):
        bucketline.put(f"{DEST}put", data="kept", credentials=key, outbox=tmp_path / "box")
    sink = MessageSink(DEST, credentials=key, if_exists="ignore")
    with sink, pytest.raises(errors.PermissionDenied, match="violates constraint"), sink.transaction():
        sink.write("undone", key="a")
    gcs.set_policy("lake", None)
    outbox("flush", outbox=tmp_path / "box").raise_for_failure()
    assert (sink.result.records, gcs.names("lake")) == (0, ["events/put"])


def test_a_conflict_that_no_attempt_can_have_caused_is_no_delivery(gcs, key):
    conflict = "At least one of the pre-conditions you specified did not hold."
    fault = gcs.fail("upload", status=412, reason="conditionNotMet", message=conflict, times=None)
    assert write(DEST, records=events(1), credentials=key).refused == 1
    fault.remove()
    outbox("flush").raise_for_failure()
    assert numbers_in(gcs) == [0]


def test_a_batch_whose_name_holds_other_bytes_is_kept(gcs):
    gcs.lose_reply("upload")
    gcs.before("stat", callback=lambda call: gcs.put("lake", call.name, "theirs"))
    assert isinstance(write(DEST, records=events(1)).failure(), errors.AlreadyExists)
    assert outbox().refused == 1


def test_a_rollback_leaves_an_object_that_another_client_has_given_new_bytes(gcs):
    def edit(call):
        gcs.put("lake", call.name, "theirs", metadata=gcs.object("lake", call.name).metadata)

    gcs.lose_reply("upload")
    gcs.before("stat", callback=edit)
    with MessageSink(DEST, retry_for=0) as sink, pytest.raises(errors.Unavailable), sink.transaction():
        sink.write("mine", key="a")
    assert gcs.get("lake", "events/a") == b"theirs"


def test_a_message_whose_name_is_taken_can_be_dropped_and_sent_again(gcs):
    gcs.put("lake", "events/0", "theirs")
    assert "first discard them" in str(write(DEST, records=events(1), key="n").failure())
    outbox("drop", [entry.id for entry in outbox().entries])
    write(DEST, records=events(1), key="n", if_exists="version").raise_for_failure()
    assert gcs.names("lake") == ["events/0", "events/0.1"]


def test_a_running_sink_delivers_refused_writes_once_the_cause_has_gone(gcs):
    denial = gcs.fail("upload", status=403, times=None)
    with BatchSink(DEST, batch_size=1) as sink:
        sink.write({"n": 0})
        wait_until(lambda: outbox().refused)
        denial.remove()
        wait_until(lambda: numbers_in(gcs) == [0])
    assert (sink.result.objects, sink.result.refused) == (1, 0)


def test_a_later_message_does_not_overtake_those_that_were_denied(gcs):
    denial = gcs.fail("upload", status=403, times=None)
    with MessageSink(DEST, if_exists="version") as sink:
        for text in "abc":
            sink.write(text, key="k")
        wait_until(lambda: outbox().refused == 3)
        denial.remove()
        sink.write("d", key="k")
    assert [gcs.get("lake", name) for name in gcs.names("lake")] == [b"a", b"b", b"c", b"d"]


def test_a_restart_fails_until_the_refused_writes_to_its_folder_are_delivered(gcs):
    denial = gcs.fail("upload", status=403, times=None)
    write(DEST, records=events(1))
    assert isinstance(write(DEST, records=[]).failure(), errors.PermissionDenied)
    write("gs://lake/elsewhere/", records=[]).raise_for_failure()
    denial.remove()
    result = write(DEST, records=events(1, 1))
    assert (result.failure(), result.redelivered, numbers_in(gcs)) == (None, 1, [0, 1])


@pytest.mark.parametrize(("status", "code"), [(403, 1), (503, 75)])
def test_writes_left_under_other_credentials_fail_the_run_too(gcs, tmp_path, status, code):
    account = gcs.service_account("writer", {"lake": "objectCreator"})
    fault = gcs.fail("upload", status=status, times=None)
    write(DEST, records=events(1), credentials=account.key_file(tmp_path), drain_timeout=0, retry_for=0)
    fault.remove()
    failure = write(DEST, records=events(1, 1), credentials=Credentials(access_token=account.access_token())).failure()
    assert (failure.exit_code, "bucketline outbox flush" in str(failure)) == (code, True)
    outbox("flush").raise_for_failure()
    assert numbers_in(gcs) == [0, 1]
