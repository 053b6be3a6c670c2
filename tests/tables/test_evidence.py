"""What a load leaves behind: a commit that lasts, and a history without its rows."""

import bucketline
from tests.tables.support import only


@only("postgresql")
def test_a_commit_survives_a_crash_where_the_database_does_not_wait_for_its_disk(db, postgres):
    db.sql(f"ALTER DATABASE {db.url.rpartition('/')[2]} SET synchronous_commit = off")
    db.sql("CREATE TABLE t (id TEXT, waited TEXT DEFAULT current_setting('synchronous_commit'))")
    db.drop("a.csv", "id\n1\n")
    db.ingest(after="delete").raise_for_failure()
    postgres.crash()
    assert postgres.start()
    assert db.rows() == [("1", "on")]


def test_a_row_that_the_database_refuses_is_in_the_error_but_not_in_the_history(db, tmp_path):
    db.sql("CREATE TABLE t (name TEXT PRIMARY KEY)")
    db.drop("a.csv", "name\n" + 'Ann "Lee" Smith\n' * 2)
    job = tmp_path / "job.yaml"
    job.write_text(f"nodes: [{{id: a, ingest: {{source: in/, dest: '{db.url}', table: t}}}}]")
    [file] = bucketline.run(job, history=tmp_path / "history").nodes["a"]["result"]["files"]
    assert ("UNIQUE" if db.engine == "sqlite" else "Smith") in file["error"]["message"]
    [entry] = (tmp_path / "history").rglob("*.json")
    assert "cannot take it" in entry.read_text()
    assert [word for word in ("Ann", "Lee", "Smith") if word in entry.read_text()] == []
