"""A real PgBouncer in transaction mode, in front of a test's PostgreSQL server."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from tests.postgres import PASSWORD, USER, free_port
from tests.support import wait_until

# Round robin gives each transaction another connection to the server, as a busy pool does.
_SETTINGS = """
[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = {pool_size}
server_round_robin = 1
"""


def find_program():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pgbouncer(server, pool_size):
    """Gives the port that it listens on."""
    (server.folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
    log = server.folder / "pgbouncer.log"
    for _ in range(5):  # Another process can take a port between its being found free and PgBouncer's binding it.
        port = free_port()
        settings = _SETTINGS.format(server_port=server.port, port=port, pool_size=pool_size)
        (server.folder / "pgbouncer.ini").write_text(settings)
        for name in ("users", "pgbouncer.ini"):
            os.chmod(server.folder / name, 0o644)
        with (
            log.open("w") as output,
            subprocess.Popen(
                [find_program(), "pgbouncer.ini"], cwd=server.folder, stdout=output, stderr=output, **server.account
            ) as process,
        ):
            try:
                wait_until(lambda: process.poll() is not None or "process up" in log.read_text())
                if process.poll() is None:
                    yield port
                    return
            finally:
                process.kill()
    raise RuntimeError(log.read_text())
