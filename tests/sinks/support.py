import json
import re
import shlex
import subprocess
import sys
import threading

from bucketline.outbox.manage import manage as outbox

__all__ = ["outbox"]


def events(count, start=0):
    return [{"n": n} for n in range(start, start + count)]


def ndjson(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def numbers_in(gcs, bucket="lake"):
    return sorted(json.loads(line)["n"] for name in gcs.names(bucket) for line in gcs.get(bucket, name).splitlines())


def uploads(gcs):
    return [call for call in gcs.calls if call.operation == "upload"]


def send(process, data):
    process.stdin.write(data)
    process.stdin.flush()


def read_until(process, text):
    assert any(text.encode() in line for line in process.stderr)


def records_on_disk(**where):
    return sum(entry.records for entry in outbox(limit=10**6, **where).entries)


def python_command(script):
    return [sys.executable, "-c", f"import os, bucketline\n{script}"]


def python(script):
    return subprocess.run(python_command(script), check=False).returncode


class Gate:
    """An emulator callback that holds requests until it is opened."""

    def __init__(self):
        self.held = []
        self._open = threading.Event()

    def __call__(self, call):
        self.held.append(call.name)
        self._open.wait(60)

    def open(self):
        self._open.set()


def advised(text, action):
    """The arguments of the command that a message gives for an action of `outbox`."""
    return shlex.split(re.search(rf"`bucketline (outbox {action}[^`]*)`", str(text))[1])


def lines_to_resend(text, path):
    """What the first advice in a message selects from the input."""
    advice = re.search(r"again from line ([\d,]+)\.|`(sed -n '[^']*')`", text)
    command = shlex.split(advice[2]) if advice[2] else ["tail", "-n", "+" + advice[1].replace(",", "")]
    return subprocess.run([*command, path], check=True, capture_output=True).stdout
