"""local-bigquery, a third party's emulator, and a proxy for what it does not model."""

import json
import os
import re
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import urllib3

from tests.ports import reserved_port

HOME = Path(__file__).parent.parent / ".venv" / "bigquery-emulator"
MISSING = "BigQuery's emulator is not installed. Run .ci/install-bigquery-emulator"
PROJECT = "test-project"

# DuckDB would download any extension that it misses.
_LAUNCH = """
import duckdb
connect = duckdb.connect
duckdb.connect = lambda config={}: connect(config={**config, "autoinstall_known_extensions": False, "threads": 1})
from local_bigquery.cli import main
main()
"""


def is_installed() -> bool:
    return (HOME / "installed-for").exists()


@contextmanager
def emulator() -> Iterator[str]:
    """Gives its address."""
    with (
        reserved_port() as port,
        tempfile.TemporaryDirectory(prefix="bucketline-bigquery-") as folder,
        open(f"{folder}/log", "wb") as log,
    ):
        settings = ["--host", "127.0.0.1", "--port", str(port), "--grpc-port", "0", "--project", PROJECT]
        command = [str(HOME / "env/bin/python"), "-c", _LAUNCH, *settings, "--data-dir", f"{folder}/data"]
        environment = {"HOME": str(HOME), "PATH": os.defpath}
        with subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log) as server:
            try:
                while not _answers(address := f"http://127.0.0.1:{port}"):
                    assert server.poll() is None, Path(log.name).read_text()
                    time.sleep(0.2)
                yield address
            finally:
                server.kill()


def addresses() -> Generator[str, None, None]:
    """One for each test. The emulator slows with every job that it has run, so it is soon replaced."""
    while True:
        with emulator() as address:
            yield from [address] * 4


def _answers(address: str) -> bool:
    with suppress(urllib3.exceptions.HTTPError):
        return urllib3.request("GET", f"{address}/bigquery/v2/projects", retries=False, timeout=120).status == 200
    return False


def client(project: str, address: str | None) -> Any:
    """Google's own, as a user would make it. Without an address it reaches the real service."""
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import bigquery

    if address is None:
        return bigquery.Client(project)
    return bigquery.Client(project, AnonymousCredentials(), client_options={"api_endpoint": address})


def new_dataset(address: str) -> str:
    return str(client(PROJECT, address).create_dataset(f"d{uuid.uuid4().hex}").dataset_id)


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    server: str

    @property
    def sql(self) -> str:
        is_job = self.method == "POST" and self.path.startswith("/bigquery/") and "/jobs" in self.path
        return json.loads(self.body)["configuration"]["query"]["query"] if is_job else ""

    def forward(self) -> "Reply":
        headers = {name: value for name, value in self.headers.items() if name.lower() != "content-length"}
        reply = urllib3.request(
            self.method, self.server + self.path, body=self.body, headers=headers, retries=False, timeout=600
        )
        return reply.status, reply.data, {name: reply.headers[name] for name in ("Location",) if name in reply.headers}

    def run_to_its_end(self) -> dict[str, Any]:
        """Forward a query job, and give its status once it is done."""
        self.forward()
        job = f"{self.server}{self.path.partition('?')[0]}/{json.loads(self.body)['jobReference']['jobId']}"
        while (status := urllib3.request("GET", job, timeout=600).json()["status"])["state"] != "DONE":
            time.sleep(0.1)
        return dict(status)


Reply = tuple[int, bytes, dict[str, str]]
Action = Callable[[Request], Reply | None]
"""None breaks the connection."""


def lose_reply(request: Request) -> None:
    request.forward()


def refuse(status: int, reason: str, message: str) -> Action:
    error = {"code": status, "message": message, "errors": [{"reason": reason, "message": message}]}
    return lambda _: (status, json.dumps({"error": error}).encode(), {})


def fail_job(reason: str, message: str) -> Action:
    """The job is not run, and is said to have failed."""

    def answer(request: Request) -> Reply:
        status = {"state": "DONE", "errorResult": {"reason": reason, "message": message}}
        return 200, json.dumps(json.loads(request.body) | {"status": status}).encode(), {}

    return answer


class Proxy(ThreadingHTTPServer):
    def __init__(self, server: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind = server
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self._rules: list[list[Any]] = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def on(self, pattern: str, action: Action, times: int = 1) -> None:
        """The pattern is sought in `METHOD PATH SQL`."""
        self._rules.append([re.compile(pattern, re.DOTALL), action, times])

    def clear(self) -> None:
        self._rules.clear()
        self.requests.clear()

    def unused_rules(self) -> list[str]:
        return [pattern.pattern for pattern, _, times in self._rules if times]

    def action_for(self, request: Request) -> Action:
        with self._lock:
            self.requests.append(request)
            for rule in self._rules:
                if rule[2] and rule[0].search(f"{request.method} {request.path} {request.sql}"):
                    rule[2] -= 1
                    return rule[1]  # type: ignore[no-any-return]
        return Request.forward

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Proxy

    def _relay(self) -> None:
        size = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            return
        request = Request(self.command, self.path, dict(self.headers), body, self.server.behind)
        if reply := self.server.action_for(request)(request):
            status, body, headers = reply
            with suppress(OSError):  # Its client may have been killed.
                self.send_response(status)
                for name, value in {**headers, "Content-Length": str(len(body)), "Connection": "close"}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _relay

    def log_message(self, *_: Any) -> None:
        pass
