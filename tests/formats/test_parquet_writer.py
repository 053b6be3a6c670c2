import json

import pyarrow.parquet as pq

import bucketline


def test_only_a_column_that_repeats_has_a_dictionary_and_all_have_statistics(tmp_path):
    rows = [{"id": f"A{number}", "city": ["Oslo", "Lima"][number % 2]} for number in range(5000)]
    (tmp_path / "a.csv").write_text("id,city\n" + "".join(f"{row['id']},{row['city']}\n" for row in rows))
    bucketline.ingest(str(tmp_path / "a.csv"), f"{tmp_path}/out/", output_format="parquet")
    [path] = tmp_path.glob("out/*.parquet")
    assert pq.read_table(path).to_pylist() == rows
    ids, cities = map(pq.read_metadata(path).row_group(0).column, range(2))
    assert (ids.has_dictionary_page, cities.has_dictionary_page) == (False, True)
    assert (ids.statistics.max, cities.statistics.min) == ("A999", "Lima")


def test_the_same_holds_inside_objects_and_lists(tmp_path):
    rows = [{"o": {"id": f"A{n}", "city": "Oslo"}, "lines": [{"id": n, "unit": "kg"}] * (n % 2)} for n in range(5000)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    bucketline.ingest(str(tmp_path / "a.jsonl"), f"{tmp_path}/out/", output_format="parquet")
    [path] = tmp_path.glob("out/*.parquet")
    assert pq.read_table(path).to_pylist() == rows
    leaves = map(pq.read_metadata(path).row_group(0).column, range(4))
    assert [leaf.has_dictionary_page for leaf in leaves] == [False, True, False, True]
