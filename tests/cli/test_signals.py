"""A signal ends a command whichever of its threads the system gives it to, and whatever that is doing."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import wait_until

_SIGNALLED_ON_ANOTHER_THREAD = """
import signal, sys, threading
from bucketline.cli.main import main

def take_signal():
    sys.stdin.read()
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

threading.Thread(target=take_signal, daemon=True).start()
sys.exit(main(sys.argv[1:]))
"""


def test_a_signal_that_another_thread_takes_ends_a_command_that_is_blocked(gcs, tmp_path):
    gcs.put("drop", "in/a.csv", "id")
    stall = gcs.stall("download", seconds=120, times=None)
    command = [sys.executable, "-c", _SIGNALLED_ON_ANOTHER_THREAD, "cp", "gs://drop/in/", f"{tmp_path}{os.sep}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: stall.hits)
            _, said = process.communicate(timeout=20)
        finally:
            process.send_signal(signal.SIGKILL)
    assert (process.returncode, said) == (1, "error: Interrupted. Run the command again to finish the work.\n")


_SIGNALLED_AT_A_BAD_MOMENT = """
import _thread, logging, operator, signal, sys, threading, types, weakref
from functools import partial
from typing import Annotated
from pydantic import PlainSerializer, TypeAdapter
from bucketline.cli.main import main

terminate = partial(_thread.interrupt_main, signal.SIGTERM)

def in_a_serializer():
    TypeAdapter(Annotated[int, PlainSerializer(lambda _: terminate())]).dump_python(1)

def where_errors_are_dropped():
    weakref.finalize(set(), terminate)

def on_taking_a_lock():
    condition = threading.Condition(lock := threading.Lock())
    # Built-in functions alone, so that the handler runs in the condition's own code.
    enter = partial(list, map(operator.call, [lock.acquire, terminate]))
    condition._lock = types.SimpleNamespace(__enter__=enter, __exit__=lock.__exit__)
    try:
        with condition:
            pass
    finally:
        lock.acquire()

def strike(record):  # As a filter, it also drops the messages of the loop.
    if "The next run" in record.msg:
        globals()[sys.argv[1]]()

logging.getLogger("bucketline.core.watch").addFilter(strike)
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize("moment", ["in_a_serializer", "where_errors_are_dropped", "on_taking_a_lock"])
def test_a_service_stops_cleanly_wherever_the_signal_strikes(gcs, moment):
    words = ["ingest", "gs://drop/", "gs://lake/", "--schedule", "0 0 29 2 *"]
    done = subprocess.run([sys.executable, "-c", _SIGNALLED_AT_A_BAD_MOMENT, moment, *words], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"In all, loaded 0 files: 0 records.\n")
