"""A real PostgreSQL server on 127.0.0.1, which lives as long as a `with` block."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.support import wait_until

USER = "loader"
PASSWORD = "open-sesame-4711"


def find_programs():
    """The folder that holds initdb and postgres, or None."""
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].parent if found else None


def sql(url, statement):
    """The rows of one statement, on a connection of its own."""
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        if statement.startswith("SELECT"):
            return cursor.execute(statement).fetchall()
        return cursor.executescript(statement)


class PostgresServer:
    def __enter__(self):
        self._programs = find_programs()
        self.folder = Path(tempfile.mkdtemp(prefix="bucketline-postgres-"))
        self._process = None
        self.account = {}
        try:
            self._initialise()
            # Another process can take a port between its being found free and the server's binding it.
            if not any(self.start(free_port()) for _ in range(5)):
                raise RuntimeError((self.folder / "log").read_text())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, database="postgres", user=USER, password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self, port=None):
        """True once it takes connections, and False if it gave up."""
        self.port = port or self.port
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", f"port={self.port}"]
        command = [self._programs / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]
        log = self.folder / "log"
        with log.open("w") as output:
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output, **self.account)
        wait_until(lambda: self._process.poll() is not None or "ready to accept connections" in log.read_text())
        return self._process.poll() is None

    def crash(self):
        """Stop without a checkpoint, dropping every connection."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    def _initialise(self):
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            users = {user.pw_name: user for user in pwd.getpwall()}
            user = users.get("postgres") or users["nobody"]
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self.account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        options = [f"--username={USER}", "--pwfile=password", "--auth=password", "--encoding=UTF8", "--no-locale"]
        command = [self._programs / "initdb", "-D", "data", "--no-sync", *options]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.account)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
