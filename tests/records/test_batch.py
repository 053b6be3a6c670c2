import json

import pyarrow as pa
import pytest

from bucketline.records.batch import JsonBatch, TableBatch


def records(batch):
    return [json.loads(line) for line in bytes(batch.to_ndjson()).splitlines()]


@pytest.mark.parametrize("count", [1, 500])
def test_tables_as_ndjson(count):
    columns = {"plain": ["a", ""], 'q"\n': ["\\", "\x1f"], "gap": [None, "é"]}
    table = pa.concat_tables([pa.table({name: values * count for name, values in columns.items()})] * 2)
    assert records(TableBatch(table, range(4 * count))) == table.to_pylist()


def test_json_columns_are_embedded():
    table = pa.table({"j": pa.array(['{"a":1.10}', None], pa.json_()), "n": [1, None], "s": ["x", "y"]})
    expected = b'{"j":{"a":1.10},"n":1,"s":"x"}\n{"j":null,"n":null,"s":"y"}\n'
    assert bytes(TableBatch(table, range(2)).to_ndjson()) == expected


@pytest.mark.parametrize(
    "batch",
    [
        TableBatch(pa.table({"n": [str(number) for number in range(3000)]}), range(2, 3002)),
        JsonBatch([b'{"n":"%d"}' % number for number in range(3000)], range(2, 3002)),
    ],
    ids=["table", "json"],
)
def test_parts_keep_their_row_numbers(batch):
    part = batch.slice(1000, 5000)
    assert (len(part), part.rows[0], records(part)[0]) == (2000, 1002, {"n": "1000"})
    assert (part.take([5, 0]).rows, records(part.take([5, 0]))) == ([1007, 1002], [{"n": "1005"}, {"n": "1000"}])
    assert bytes(batch.take([]).to_ndjson()) == b""
