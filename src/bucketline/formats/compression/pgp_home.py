"""A private GnuPG home that disappears with this process, however the process ends."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from bucketline.core.errors import UsageError

# Memory keeps the key off the disk, and its short path leaves room for the agent's socket name.
_MEMORY = "/dev/shm"

# `read` returns when we write a line, or when we die and the pipe closes.
_JANITOR = """
trap '' HUP INT TERM
read -r _
gpgconf --homedir "$1" --kill gpg-agent
gpgconf --homedir "$1" --remove-socketdir
rm -rf "$1"
"""

# The agent protects an imported key anew. Its default cost would be paid again for every file.
_AGENT_SETTINGS = "s2k-count 65536\nallow-loopback-pinentry\ndisable-scdaemon\n"

_QUIET = ("--no-options", "--no-tty", "--disable-dirmngr", "--no-random-seed-file", "--trust-model", "always")


class Home:
    def __init__(self) -> None:
        program = shutil.which("gpg")
        if program is None:
            raise UsageError(
                "The file is PGP-encrypted, but gpg is not installed or not on PATH. "
                "Install GnuPG: apt-get install gnupg, or brew install gnupg."
            )
        self._program = program
        self._path = Path(tempfile.mkdtemp(prefix="bucketline-", dir=_MEMORY if os.access(_MEMORY, os.W_OK) else None))
        self._environment = {
            "PATH": os.pathsep.join([os.path.dirname(program), os.defpath]),
            "GNUPGHOME": str(self._path),
            "LC_ALL": "C",
        }
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, "bucketline-pgp", self._path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=self._environment,
            start_new_session=True,
        )
        (self._path / "gpg-agent.conf").write_text(_AGENT_SETTINGS)

    def start(self, arguments: list[str], passphrase: bytes, log: int) -> "subprocess.Popen[bytes]":
        """Run gpg between two pipes, with its status lines and messages in the file `log`."""
        secret, writer = os.pipe()
        with open(secret, "rb"):
            with open(writer, "wb") as pipe:
                pipe.write(passphrase + b"\n")
            unlock = ["--pinentry-mode", "loopback", "--passphrase-fd", str(secret)]
            return subprocess.Popen(
                [self._program, "--homedir", self._path, *_QUIET, "--status-fd", "2", *unlock, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[secret],
                env=self._environment,
                start_new_session=True,
            )

    def close(self) -> None:
        self._janitor.communicate(b"\n")
