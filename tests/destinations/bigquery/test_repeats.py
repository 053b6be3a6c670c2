"""What is particular to BigQuery about XML elements that repeat within a column."""

import pytest

from bucketline.destinations.bigquery import dataset
from bucketline.errors import Unavailable
from tests.destinations.sql.support import errors

pytestmark = pytest.mark.slow


def drop(db, name, *contents):
    db.drop(f"{name}.xml", f"<all>{''.join(f'<item>{each}</item>' for each in contents)}</all>")


def values(db):
    return sorted(value for (value,) in db.sql("SELECT v FROM t"))


def test_the_next_run_updates_the_stored_rows_and_the_late_job_does_no_harm(db, proxy, monkeypatch):
    monkeypatch.setattr(dataset, "PAGE_ROWS", 2)
    held = []
    drop(db, "a", *(f"<v><l>{each}</l></v>" for each in "aAbb"))
    db.ingest(record_path="item")
    drop(db, "b", "<v><l>c</l><l>d</l></v>")
    proxy.on(r"BEGIN TRANSACTION.*pairs\.becomes", held.append)
    with pytest.raises(Unavailable):
        db.ingest(record_path="item", retry_for=0)
    (db.folder / "b.xml").unlink()
    drop(db, "c", "<v><l>e</l></v>")
    assert db.ingest(record_path="item").loaded == 1
    held[0].run_to_its_end()
    assert values(db) == [f'{{"l":["{each}"]}}' for each in "Aabbe"]
    assert db.table().schema[0].description.endswith("Always lists: l")


def test_the_places_outlast_a_widening(db):
    for name, content in enumerate(["<v><l>a</l><l>b</l></v>", "<v><l>c</l></v><v><l>d</l></v>", "<v><l>e</l></v>"]):
        drop(db, name, content)
        assert errors(db.ingest(record_path="item")) == []
    assert values(db) == ['[{"l":["a","b"]}]', '[{"l":["c"]},{"l":["d"]}]', '[{"l":["e"]}]']


@pytest.mark.parametrize("is_chosen", [False, True])
def test_more_places_than_a_description_holds(db, is_chosen):
    names = [letter * 200 for letter in "abcde"]
    drop(db, "a", f"<v>{''.join(f'<{name}>1</{name}>' * 2 for name in names)}</v>")
    assert "as a STRING without a description" in errors(db.ingest(record_path="item"))[0]
    if not is_chosen:
        db.sql("CREATE TABLE t (v STRING)")
    assert errors(db.ingest(record_path="item", fields=[f"v=v.{names[0]}"] if is_chosen else [])) == []
    assert values(db)[0].count('["1","1"]') == (1 if is_chosen else 5)
