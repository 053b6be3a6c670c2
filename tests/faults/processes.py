"""Real processes that run the command line's entry point, forked from a server that has already imported it."""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path

from tests.faults.volume import FULL_FOR_SECONDS

PRODUCT = "BUCKETLINE_FAULTS_PRODUCT"
"""The variable that gives the fork server another checkout's `src`. The emulator is always this checkout's."""
SIZE_LIMIT_MET = "[a write met the limit on a file's size]\n"
KILLED_AT_FILE = "[killed before it touched a file]\n"
SPILLED = "[the ledger's files went to a temporary database]\n"
KILLED = -signal.SIGKILL

_FILE_EVENTS = ("open", "os.mkdir", "os.rename", "os.link", "os.remove", "os.rmdir")
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.faults.preload"])


@dataclass
class Launch:
    words: list[str]
    disk: Path
    """The process's home and temporary folder."""
    project: Path
    """Its working folder."""
    endpoint: str
    stdin: Path | Connection | None = None
    """A file, or the end of a pipe that only the process keeps open."""
    lines: int = 0
    """How many its input has."""
    size_limit: int | None = None
    """The size past which no file can grow, until a moment after the first one has tried."""
    dies_at_file: int | None = None
    """It gets SIGKILL once it has opened, made, renamed or removed something in the project this often."""
    spills_ledger: bool = False
    """It holds one loaded file in memory, and so treats a short ledger as it would one of many thousands."""
    variables: dict[str, str] = field(default_factory=dict)


class Process:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.output = ""
        """Standard output and standard error, once it has ended."""
        self.code: int | None = None
        self._pipe, theirs = _FORKS.Pipe(duplex=False)
        self._process = _FORKS.Process(target=_run, args=(launch, theirs))
        with theirs:
            self._process.start()
        if isinstance(launch.stdin, Connection):
            launch.stdin.close()
        self._ended = threading.Event()
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return not self._ended.is_set()

    def send(self, number: signal.Signals) -> None:
        if self._process.pid and self.is_running:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    def kill(self) -> None:
        if self.is_running:
            self._process.kill()
            self._ended.wait()

    def ends_within(self, seconds: float) -> bool:
        return self._ended.wait(seconds)

    def reap(self) -> None:
        self.kill()
        self._process.join()
        self.code = self._process.exitcode

    def _read(self) -> None:
        with self._pipe, open(self._pipe.fileno(), errors="replace", closefd=False) as stream:
            self.output = stream.read()
        self._ended.set()


def _run(launch: Launch, output: Connection) -> None:
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    with launch.stdin if isinstance(launch.stdin, Connection) else open(launch.stdin or os.devnull) as stdin:
        os.dup2(stdin.fileno(), 0)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    os.chdir(launch.project)
    program = import_module("bucketline.cli.main")
    assert str(program.__file__).startswith(os.environ.get(PRODUCT, "")), "Another product was loaded."
    # Nothing of the caller's environment, such as credentials or a proxy, may lead away from the emulator.
    os.environ.clear()
    os.environ.update(launch.variables, HOME=str(launch.disk), TMPDIR=str(launch.disk))
    os.environ.update(STORAGE_EMULATOR_HOST=launch.endpoint, NO_GCE_CHECK="true")
    os.environ["DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA"] = "true"
    tempfile.tempdir = str(launch.disk)
    if launch.size_limit is not None:
        _limit_file_size(launch.size_limit)
    if launch.dies_at_file is not None:
        _die_at_file(launch.dies_at_file, str(launch.project))
    if launch.spills_ledger:
        _spill_ledger()
    sys.exit(program.main(launch.words))


def _limit_file_size(size: int) -> None:
    roomy = resource.getrlimit(resource.RLIMIT_FSIZE)
    relief = threading.Timer(FULL_FOR_SECONDS, resource.setrlimit, (resource.RLIMIT_FSIZE, roomy))
    relief.daemon = True

    def met(*_: object) -> None:
        signal.signal(signal.SIGXFSZ, lambda *_: None)  # With SIG_IGN, Python would report one that is on its way.
        os.write(2, SIZE_LIMIT_MET.encode())
        relief.start()

    signal.signal(signal.SIGXFSZ, met)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, roomy[1]))


def _spill_ledger() -> None:
    def watch(event: str, arguments: tuple[object, ...]) -> None:
        if event == "sqlite3.connect" and not arguments[0]:
            os.write(2, SPILLED.encode())

    vars(import_module("bucketline.ledger.loaded_files")).update(IN_MEMORY=1)
    sys.addaudithook(watch)


def _die_at_file(moment: int, project: str) -> None:
    """Work on local files makes no request at which a kill could be aimed."""
    steps = count()

    def watch(event: str, arguments: tuple[object, ...]) -> None:
        if event in _FILE_EVENTS and str(arguments[0]).startswith(project) and next(steps) == moment:
            os.write(2, KILLED_AT_FILE.encode())
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
