"""A program that has a sink open forks, as `multiprocessing` does."""

import signal
import subprocess

import pytest

from tests.sinks.support import numbers_in, outbox, python, python_command

OPEN_SINK = """
import signal, sys
def new_sink():
    return bucketline.BatchSink("gs://lake/", retry_for=0, drain_timeout=0)
sink = new_sink()
"""


def test_what_a_child_flushes_survives_after_its_parent_has_closed(gcs):
    gcs.stop()
    script = """
opened, closed = os.pipe(), os.pipe()
if not (child := os.fork()):
    signal.alarm(20)
    own = new_sink()
    os.write(opened[1], b".")
    os.read(closed[0], 1)
    own.write({"n": 0})
    own.flush(wait_for_delivery=False)
    os.kill(os.getpid(), 9)
os.read(opened[0], 1)
sink.close()
os.write(closed[1], b".")
sys.exit(os.waitpid(child, 0)[1])
"""
    assert python(OPEN_SINK + script) == signal.SIGKILL
    gcs.start()
    outbox("flush").raise_for_failure()
    assert numbers_in(gcs) == [0]


@pytest.mark.parametrize("call", ["write({'n': 9})", "flush()", "close()"])
def test_a_child_is_refused_its_parents_sink_and_the_parent_goes_on(gcs, call):
    script = f"""
with sink:
    sink.write({{"n": 0}})
    if not (child := os.fork()):
        signal.alarm(10)
        try:
            sink.{call}
        except bucketline.errors.UsageError:
            sys.exit(7)
        sys.exit(0)
    status = os.waitpid(child, 0)[1]
    sink.write({{"n": 1}})
sys.exit(os.waitstatus_to_exitcode(status))
"""
    assert python(OPEN_SINK + script) == 7
    assert numbers_in(gcs) == [0, 1]


def test_a_child_that_lives_on_does_not_hold_the_entries_of_its_killed_parent(gcs):
    gcs.stop()
    script = """
sink.write({"n": 0})
sink.flush(wait_for_delivery=False)
if not os.fork():
    os.kill(os.getppid(), 9)
sys.stdin.read()
"""
    with subprocess.Popen(python_command(OPEN_SINK + script), stdin=subprocess.PIPE) as parent:
        assert parent.wait() == -signal.SIGKILL
        gcs.start()
        outbox("flush").raise_for_failure()
    assert numbers_in(gcs) == [0]
