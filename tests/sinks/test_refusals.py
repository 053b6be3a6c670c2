"""A refused write is kept and tried again, and no run succeeds while one is left for its destination."""

import pytest

from bucketline import BatchSink, Credentials, MessageSink, errors
from bucketline.sinks.write import write
from tests.sinks.support import events, numbers_in, outbox
from tests.support import wait_until

DEST = "gs://lake/events/"


@pytest.mark.parametrize("options", [{"batch_size": 2}, {"key": "k", "if_exists": "version"}])
@pytest.mark.parametrize("denials", [1, 2])
def test_a_passing_denial_fails_nothing(gcs, options, denials):
    denial = gcs.fail("upload", status=403, times=denials, skip=1)
    write(DEST, records=[{"n": n, "k": "k"} for n in range(6)], concurrency=1, **options).raise_for_failure()
    assert (denial.hits, numbers_in(gcs), outbox().entries) == (denials, list(range(6)), [])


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
