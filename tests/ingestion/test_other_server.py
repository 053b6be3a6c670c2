"""The main job against a server that this project did not write."""

import gzip
import subprocess
import sys

import pytest
import urllib3
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

from tests.ports import reserved_port
from tests.support import wait_until


@pytest.fixture
def port():
    with reserved_port() as port:
        yield port


@pytest.fixture
def other_server(tmp_path, port):
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--host", "127.0.0.1", "--port", str(port)]
    endpoint = f"http://127.0.0.1:{port}"

    def answers():
        try:
            return urllib3.request("GET", endpoint, retries=False)
        except urllib3.exceptions.HTTPError:
            return None

    with subprocess.Popen([*command, "--in-memory", "--quiet"], cwd=tmp_path) as server:
        try:
            wait_until(answers)
            yield endpoint
        finally:
            server.kill()


def test_ingest_on_gcp_storage_emulator(other_server, cli):
    client = storage.Client("test", AnonymousCredentials(), client_options={"api_endpoint": other_server})
    drop, lake = client.create_bucket("drop"), client.create_bucket("lake")
    job = ["ingest", "gs://drop/exports/products_*.csv.gz", "gs://lake/products/", "--mode", "all_unprocess"]
    loaded = []
    for new in (["1", "2"], [], ["3"]):
        for number in new:
            body = gzip.compress(f"sku,price\n0{number},1.10\n".encode())
            drop.blob(f"exports/products_{number}.csv.gz").upload_from_string(body)
        loaded.append(cli(*job, "--endpoint", other_server, "--json").json["result"]["loaded"])
    outputs = [blob.download_as_text() for blob in lake.list_blobs() if blob.name.endswith(".jsonl")]
    assert loaded == [2, 0, 1]
    assert sorted("".join(outputs).splitlines()) == [f'{{"sku":"0{number}","price":"1.10"}}' for number in "123"]
