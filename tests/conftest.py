import compileall
import os
import signal
import threading
from contextlib import closing

import pytest
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants

from tests import bigquery, timeouts
from tests.support import ROOT, Cli

os.environ["NO_GCE_CHECK"] = "true"
# A shell starts a background job with Ctrl-C ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Hypothesis also draws the literals of whichever of our modules are loaded. Even with a fixed seed, a test's examples
# would then depend on the tests that ran before it. There is no setting for this.
pytest.MonkeyPatch().setattr(providers, "_get_local_constants", Constants)


def pytest_configure():
    # Under PYTHONDONTWRITEBYTECODE, each command that a test starts would spend a third of its time compiling.
    compileall.compile_dir(ROOT / "src", quiet=1)


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test reads the user's credentials, or writes to their state folder."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "CLOUDSDK_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "STORAGE_EMULATOR_HOST", "PUBSUB_EMULATOR_HOST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("BIGQUERY_EMULATOR_HOST", raising=False)
    return home


@pytest.fixture
def gcs(private_home, gcs_emulator):
    """The emulator, with the empty buckets `drop` and `lake`."""
    gcs_emulator.create_bucket("drop")
    gcs_emulator.create_bucket("lake")
    return gcs_emulator


@pytest.fixture
def timeout_when(monkeypatch):
    """Gives seconds for a timeout in this process, which pass as soon as a condition holds."""

    def seconds(is_due):
        monkeypatch.setattr(threading, "Timer", timeouts.timer_that_skips(is_due))
        return timeouts.HELD

    return seconds


@pytest.fixture(scope="session")
def bigquery_addresses():
    if not bigquery.is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(bigquery.MISSING)
    with closing(bigquery.addresses()) as addresses:
        yield addresses


@pytest.fixture
def bigquery_emulator(bigquery_addresses):
    """Its address."""
    return next(bigquery_addresses)


@pytest.fixture
def cli(tmp_path):
    """Runs the command line as a real process in an empty folder."""
    runner = Cli(tmp_path)
    yield runner
    runner.stop_all()
