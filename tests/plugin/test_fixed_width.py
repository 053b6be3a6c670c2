"""The example's format on the command line, against a bucket."""

import json

from tests.support import records_in

TABLE = "id name    zip\n-- ------- -----\n1  Ann Lee 01234\n"
RECORD = {"id": "1", "name": "Ann Lee", "zip": "01234"}


def test_read_inspect_and_ingest_need_no_option(cli, gcs, with_plugin):
    gcs.put("drop", "people.txt", TABLE)
    assert json.loads(cli("read", "gs://drop/people.txt", env=with_plugin).stdout) == RECORD
    assert cli("inspect", "gs://drop/people.txt", "--json", env=with_plugin).json["result"]["format"] == "fixed"
    assert cli("ingest", "gs://drop/", "gs://lake/out/", env=with_plugin).code == 0
    assert records_in(gcs) == [RECORD]


def test_the_name_is_unknown_until_the_package_is_installed(cli, tmp_path, with_plugin):
    (tmp_path / "people").write_text(TABLE)
    refused = cli("read", "people", "--format", "fixed")
    assert (refused.code, "'fixed' is not a format" in refused.stderr) == (2, True)
    assert json.loads(cli("read", "people", "--format", "fixed", env=with_plugin).stdout) == RECORD
