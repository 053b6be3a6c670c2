"""What tests in several folders share."""

import gzip
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests import timeouts

ROOT = Path(__file__).parent.parent
EXAMPLE_PLUGIN = ROOT / "examples" / "plugin"
BUCKETLINE = [sys.executable, "-m", "bucketline"]


@dataclass
class Finished:
    code: int
    data: bytes
    stderr: str

    @property
    def stdout(self):
        return self.data.decode()

    @property
    def json(self):
        return json.loads(self.data)


class Cli:
    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def __call__(self, *words, stdin=b"", **settings):
        process = self.start(*words, **settings)
        data, stderr = process.communicate(stdin.encode() if isinstance(stdin, str) else stdin)
        return Finished(process.returncode, data, stderr.decode())

    def start(self, *words, program=BUCKETLINE, **settings):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen([*program, *map(str, words)], **{"cwd": self.folder, **pipes, **settings})
        self._started.append(process)
        return process

    def start_with_timeout(self, *words, **settings):
        """Its --timeout passes at `time_out`."""
        program = [sys.executable, "-P", timeouts.__file__]
        return self.start(*words, "--timeout", timeouts.HELD, program=program, **settings)

    def time_out(self):
        (self.folder / timeouts.TIME_IS_UP).touch()

    def stop_all(self):
        for process in self._started:
            with process:
                process.kill()


def wait_until(condition, seconds=60):
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never held"
        time.sleep(0.01)
    return value


def data_objects(gcs, bucket="lake", prefix=""):
    """The names that a consumer of the destination reads."""
    return [name for name in gcs.names(bucket, prefix) if "_bucketline/" not in name]


def records_in(gcs, bucket="lake", prefix=""):
    """Every record of the NDJSON objects under a prefix."""
    bodies = [(name, gcs.get(bucket, name)) for name in data_objects(gcs, bucket, prefix)]
    texts = [gzip.decompress(body) if name.endswith(".gz") else body for name, body in bodies]
    return [json.loads(line) for text in texts for line in text.splitlines()]
