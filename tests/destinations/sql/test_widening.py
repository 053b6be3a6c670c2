"""Columns that bucketline typed widen without loss, and no others change."""

import json
from datetime import date, datetime
from decimal import Decimal

import pytest

from tests.destinations import drift
from tests.destinations.sql.support import WITH_CONSTRAINTS, errors, only


def deliver(db, *values, **options):
    """One load of one file, in which each value is that of the column v."""
    number = len(list(db.folder.iterdir()))
    db.drop(f"{number}.ndjson", "".join(f'{{"n":{number},"v":{value}}}\n' for value in values))
    return db.ingest(**options)


def notes(result):
    return [note for file in result.files for note in file.notes or ()]


def texts(db):
    column = "v" if db.engine == "sqlite" else "CAST(v AS TEXT)"
    return [None if value is None else str(value) for (value,) in db.sql(f"SELECT {column} FROM t ORDER BY n")]


@pytest.mark.parametrize(
    ("values", "widenings"),
    [
        (["10", "10.0", "1e2", "9.5", "3"], 1),
        (["9.99", "10.50", "3"], 0),
        (["10.50", "9.5", "0.125", "0.30000000000000004"], None),
        (["9007199254740993", "0.5"], 1),
        (["0.1", "9007199254740993"], 1),
        (["null", "10", "9.5"], 1),
    ],
)
@pytest.mark.slow
def test_numbers_stay_numbers_of_the_same_value(db, values, widenings):
    results = [deliver(db, value) for value in values]
    assert [errors(result) for result in results] == [[]] * len(values)
    numbers = [json.loads(value, parse_float=Decimal) for value in values]
    assert [text and Decimal(text) for text in texts(db)] == numbers
    [(greatest,)] = db.sql("SELECT CAST(max(v) AS TEXT) FROM t")
    assert Decimal(greatest) == max(filter(None, numbers))
    said = [note for result in results for note in notes(result)]
    assert all(note.startswith('Widened the column "v" from') for note in said)
    assert widenings in (None, len(said))


def test_the_numbers_of_one_load_make_a_numeric_column(db):
    deliver(db, "10", "9.90", "12.5")
    assert db.sql("SELECT min(v), max(v) FROM t") == [(9.9, 12.5)]


@pytest.mark.parametrize("one", ['"a \\"b\\""', '"[a"', "7", "0.30000000000000004", "true", '{"a":1.10}'])
@pytest.mark.slow
def test_one_value_widens_to_a_list(db, one):
    deliver(db, one, "null")
    db.drop("early.ndjson", f'{{"n":1,"v":{one}}}\n')
    assert len(notes(deliver(db, f"[{one},{one}]"))) == 1
    assert notes(deliver(db, one)) == []
    value = json.loads(one)
    assert [json.loads(text) for text in texts(db) if text] == [[value], [value], [value, value], [value]]


def test_one_value_among_lists_of_its_like_is_a_list(db):
    db.drop("a.ndjson", '{"n":1,"v":"a","mixed":"none"}\n{"n":2,"v":["b"],"mixed":[1]}\n')
    db.ingest()
    assert db.rows("CAST(v AS TEXT), CAST(mixed AS TEXT)") == [('["a"]', '"none"'), ('["b"]', "[1]")]


def test_an_xml_element_that_repeats_later_has_one_shape(db):
    for number, tags in enumerate(["<v>a</v>", "<v>b</v><v>c</v>", "<v>d</v>"]):
        db.drop(f"{number}.xml", f"<all><item><n>{number}</n>{tags}</item></all>")
        assert errors(db.ingest(record_path="item")) == []
    assert list(map(json.loads, texts(db))) == [["a"], ["b", "c"], ["d"]]


@pytest.mark.parametrize(
    ("content", "stored"), [("<a>1</a>", [None, None, '{"a":"1"}', None]), ("text", ["", "", "text", ""])]
)
def test_an_xml_element_that_was_empty_takes_its_shape_later(db, content, stored):
    for number, each in enumerate(["", "", content, ""]):
        db.drop(f"{number}.xml", f"<all><item><n>{number}</n><v>{each}</v></item></all>")
        assert errors(db.ingest(record_path="item")) == []
    assert texts(db) == stored


def test_a_change_of_kind_is_a_bad_row_that_widens_nothing(db):
    deliver(db, "1")
    db.drop("1.ndjson", '{"n":1,"v":2}\n{"n":"x","v":2.5}\n{"n":2,"v":"n/a"}\n{"n":3,"v":true}\n{"n":4,"v":1e999}\n')
    assert "set such rows aside with `bad_rows`" in errors(db.ingest())[0]
    result = db.ingest(bad_rows="rejects")
    assert (result.bad_rows, notes(result), texts(db)) == (4, [], ["1", "2"])
    deliver(db, "0.5")
    assert deliver(db, '"n/a"', "1", bad_rows="rejects").bad_rows == 1


def test_inferred_columns_widen_too(db):
    db.drop("a.csv", "n,v\n1,5\n")
    db.ingest(infer_types=True)
    db.drop("b.csv", "n,v\n2,2.5\n3,007\n")
    assert db.ingest(infer_types=True, bad_rows="rejects").bad_rows == 1
    assert list(map(Decimal, texts(db))) == [5, Decimal("2.5")]


def test_a_date_widens_to_a_time(db):
    db.drop("a.parquet", {"n": [1], "v": [date(2026, 1, 2)]})
    db.ingest()
    db.drop("b.parquet", {"n": [2], "v": [datetime(2026, 1, 3, 4, 5)]})
    assert errors(db.ingest()) == []
    assert list(map(datetime.fromisoformat, texts(db))) == [datetime(2026, 1, 2), datetime(2026, 1, 3, 4, 5)]


def test_columns_that_the_user_made_or_typed_never_change(db):
    deliver(db, "1", fields=["n", "v:integer"])
    assert "cannot hold" in errors(deliver(db, "9.5"))[0]
    assert errors(db.ingest(table="again")) == []
    db.sql("DROP TABLE again")
    db.sql("CREATE TABLE again (n BIGINT, v BIGINT)")
    assert "cannot hold" in errors(deliver(db, "0.5", table="again"))[0]


@only("duckdb", "postgresql")
def test_a_column_that_the_user_altered_is_the_users(db):
    deliver(db, "1")
    db.sql("ALTER TABLE t ALTER COLUMN v TYPE DECIMAL(5,1)")
    assert "cannot hold" in errors(deliver(db, "0.25"))[0]


@only("duckdb", "postgresql")
def test_a_stored_value_that_the_wider_type_would_change_stops_it(db):
    deliver(db, "1e-300")
    [error] = errors(deliver(db, "9007199254740993"))
    assert "change the column's type to text" in error and texts(db) == ["1e-300"]
    db.sql("ALTER TABLE t ALTER COLUMN v TYPE TEXT")
    assert errors(db.ingest()) == [] and texts(db) == ["1e-300", "9007199254740993"]


@only(*WITH_CONSTRAINTS)
def test_a_load_that_the_database_refuses_widens_nothing(db):
    db.sql("CREATE TABLE t (n BIGINT UNIQUE)")
    deliver(db, "1")
    db.drop("1.ndjson", '{"n":0,"v":0.5}\n')
    assert "the database says" in errors(db.ingest())[0]
    assert texts(db) == ["1"]
    db.drop("1.ndjson", '{"n":1,"v":0.5}\n')
    assert len(notes(db.ingest())) == 1


@pytest.mark.parametrize("write", [{"write": "merge", "primary_key": "v"}, {"write": "replace", "mode": "all"}])
def test_a_key_widens_and_so_does_a_table_that_is_replaced(db, write):
    for values in (["1"], ["1.5"], ["2"]):
        assert errors(deliver(db, *values, **write)) == []
    assert list(map(Decimal, texts(db))) == [1, Decimal("1.5"), 2]


@only(*WITH_CONSTRAINTS)
def test_views_and_indexes_stay_or_are_named(db):
    deliver(db, "1")
    db.sql("CREATE VIEW totals AS SELECT sum(v) AS total FROM t")
    db.sql("CREATE UNIQUE INDEX by_v ON t (v)")
    failures = errors(deliver(db, "0.5"))
    if db.engine == "sqlite":
        assert db.sql("SELECT total FROM totals") == [(1.5,)]
        assert "UNIQUE" in errors(deliver(db, "0.5"))[0]
        return
    assert "Drop the view, index or constraint" in failures[0]
    db.sql("DROP INDEX by_v" if db.engine == "duckdb" else "DROP VIEW totals")
    assert errors(db.ingest()) == []


@pytest.mark.parametrize("db", WITH_CONSTRAINTS, indirect=True)
def test_an_index_on_another_column_stays_and_is_not_in_the_way(db):
    deliver(db, "1")
    db.sql("CREATE UNIQUE INDEX by_n ON t (n)")
    assert errors(deliver(db, "0.5")) == []
    assert "unique" in errors(deliver(db, "2", "3"))[0].lower()


@pytest.mark.slow
def test_a_fortnight_of_drifting_deliveries(db):
    for day in drift.DAYS:
        db.drop(f"{day}.ndjson", drift.delivery(day, widening=True))
        assert errors(db.ingest()) == []
    names = ["id", "price", "total", "discount", "tags", "coupon"]
    in_order = sorted if db.engine == "bigquery" else list  # There a column moves to the end when it widens.
    assert in_order(db.columns()) == in_order(names)
    [(greatest,)] = db.sql("SELECT CAST(max(total) AS TEXT) FROM t")
    assert Decimal(greatest) == Decimal("14.5")
    rows = db.sql(f"SELECT {', '.join(f'CAST({name} AS TEXT)' for name in names)} FROM t ORDER BY t.id")
    decoded = ([text and json.loads(text, parse_float=Decimal) for text in row[:-1]] + [row[-1]] for row in rows)
    assert all(row[4].startswith("[") for row in rows)
    assert [drift.comparable(dict(zip(names, row, strict=True))) for row in decoded] == drift.expected(widening=True)


@pytest.mark.parametrize("options", [{}, {"write": "merge", "primary_key": "n"}])
@pytest.mark.parametrize("is_one_load", [False, True])
def test_an_xml_element_that_repeats_within_a_column_has_one_shape(db, options, is_one_load):
    contents = [
        "<l><ü>a</ü></l>",
        "<l><ü>b</ü></l><l><ü>c</ü></l>",
        "<l><ü>d</ü><ü>e</ü></l>",
        "<l><ü>f</ü></l><k>1</k>",
    ]
    said = []
    for number, content in enumerate(contents):
        db.drop(f"{number}.xml", f"<all><item><n>{number}</n><v>{content}</v></item></all>")
        if number == 3 or not is_one_load:
            result = db.ingest(record_path="item", **options)
            assert errors(result) == []
            said += [note for note in notes(result) if "Widened" in note]
    assert list(map(json.loads, texts(db))) == [
        {"l": [{"ü": ["a"]}]},
        {"l": [{"ü": ["b"]}, {"ü": ["c"]}]},
        {"l": [{"ü": ["d", "e"]}]},
        {"l": [{"ü": ["f"]}], "k": "1"},
    ]
    assert [note.split('"')[1] for note in said] == ([] if is_one_load else ["v.l", "v.l.ü"])


def test_a_column_and_an_element_within_it_become_lists_in_one_load(db):
    db.drop("0.ndjson", '{"n":"0","v":{"l":1.10,"m":[]}}\n{"n":"1","v":{"l":null}}\n')
    db.ingest()
    db.drop("1.xml", "<all><item><n>2</n><v><l>a</l><l>b</l></v><v><l>c</l></v><new>x</new></item></all>")
    assert errors(db.ingest(record_path="item")) == []
    assert texts(db) == ['[{"l":[1.10],"m":[]}]', '[{"l":null}]', '[{"l":["a","b"]},{"l":["c"]}]']
