"""Every option that names a field takes the exact name, or else the only similar one, and never guesses."""

import json

import pytest

import bucketline
from bucketline.core.errors import BadData
from tests.formats.reading import read


def objects_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and "_bucketline" not in path.parts]


def field_in_json(record, wanted, folder):
    return read(json.dumps({"Top": record}), "f.json", fields={"v": f"top.{wanted}"}).records[0]["v"]


def field_in_csv(record, wanted, folder):
    return read(f"{','.join(record)}\n{','.join(record.values())}\n", fields={"v": wanted}).records[0]["v"]


def partition_of(name, text, path, folder):
    (folder / name).write_text(text)
    (file,) = bucketline.ingest(folder / name, f"{folder}/out/", partition_by=f"p={path}").files
    if file.error:
        raise BadData(file.error.message)
    (partition,) = (folder / "out").glob("p=*")
    return partition.name.removeprefix("p=")


def partition_in_json(record, wanted, folder):
    return partition_of("f.json", json.dumps({"Top": record}), f"top.{wanted}", folder)


def partition_in_csv(record, wanted, folder):
    return partition_of("f.csv", f"{','.join(record)}\n{','.join(record.values())}\n", wanted, folder)


def record_path_in_json(record, wanted, folder):
    document = {"Top": {name: [{"v": value}] for name, value in record.items()}}
    (found,) = read(json.dumps(document), "f.json", record_path=f"top.{wanted}").records
    return found["v"]


def record_path_in_xml(record, wanted, folder):
    elements = "".join(f"<{name}><v>{value}</v></{name}>" for name, value in record.items())
    (found,) = read(f"<Top>{elements}</Top>", "f.xml", record_path=f"/top/{wanted}").records
    return found["v"]


def key(record, wanted, folder):
    with bucketline.MessageSink(f"{folder}/out/", key=f"top.{wanted}", outbox=folder / "outbox") as sink:
        sink.write({"Top": record})
    (written,) = objects_in(folder / "out")
    return written.name


def body(record, wanted, folder):
    with bucketline.MessageSink(f"{folder}/out/", body=wanted, outbox=folder / "outbox") as sink:
        sink.write({name: value.encode() for name, value in record.items()}, key="k")
    return (folder / "out/k").read_text()


each_option = pytest.mark.parametrize(
    "find",
    [
        field_in_json,
        field_in_csv,
        partition_in_json,
        partition_in_csv,
        record_path_in_json,
        record_path_in_xml,
        key,
        body,
    ],
)


@each_option
def test_an_exact_name_wins_wherever_it_stands(find, tmp_path):
    assert find({"City": "a1", "city": "b2", "CITY": "c3"}, "city", tmp_path) == "b2"


@each_option
def test_a_single_similar_name_matches(find, tmp_path):
    assert find({"town": "a1", "City": "b2"}, "city", tmp_path) == "b2"


@each_option
def test_several_similar_names_are_refused_until_one_is_spelt(find, tmp_path):
    record = {"City": "a1", "CITY": "b2"}
    with pytest.raises(BadData, match="city matches City and CITY"):
        find(record, "city", tmp_path)
    assert find(record, "CITY", tmp_path) == "b2"


@pytest.mark.parametrize("find", [field_in_json, partition_in_json, record_path_in_json, key, body])
def test_stray_spaces_do_not_count(find, tmp_path):
    assert find({" Home  city ": "a1"}, "home city", tmp_path) == "a1"


@pytest.mark.parametrize(
    "dead_end", ["5", '[{"n":0}]', '{"other":1}', '{"items":5,"more":[1]}', '{"Items":[],"ITEMS":[]}']
)
def test_a_similar_key_that_leads_nowhere_does_not_hide_the_exact_one(dead_end):
    assert read(f'{{"Data":{dead_end},"data":{{"items":[{{"n":1}}]}}}}', record_path="data.items").records == [{"n": 1}]
    with pytest.raises(BadData, match=r"--record-path|Items and ITEMS"):
        read(f'{{"Data":{dead_end}}}', record_path="data.items")


def test_a_large_array_under_a_similar_key_is_read_whole():
    records = [{"n": number, "text": "x" * 1000} for number in range(6000)]
    assert read(json.dumps({"Items": records}, indent=1), "f.json", record_path="items").records == records


def test_an_exact_element_wins_however_late_it_comes():
    early = f"<Row><v>{'x' * 1000}</v></Row>" * 2500
    assert read(f"<f>{early}<row><v>1</v></row></f>", "f.xml", record_path="row").records == [{"v": "1"}]
    assert len(read(f"<f>{early}</f>", "f.xml", record_path="row").records) == 2500


def test_a_name_with_dots_matches_whatever_its_case(tmp_path):
    assert partition_in_csv({"Home.City": "a1", "n": "2"}, "home.city", tmp_path) == "a1"
    assert read('{"Data.Items":[{"n":1}]}', record_path="data.items").records == [{"n": 1}]
    assert read("<f><A.B><n>1</n></A.B></f>", "f.xml", record_path="a.b").records == [{"n": "1"}]


def test_an_exact_path_wins_over_a_similar_name_with_dots(tmp_path):
    record = json.dumps({"A.B": [{"v": "flat"}], "a": {"b": [{"v": "nested"}]}})
    assert read(record, "f.json", record_path="a.b").records == [{"v": "nested"}]
    record = json.dumps({"A.B": "flat", "a": {"b": "nested"}})
    assert read(record, "f.json", fields={"v": "a.b"}).records == [{"v": "nested"}]
    assert partition_of("f.json", record, "a.b", tmp_path) == "nested"


def test_a_day_without_records_matches_its_root_whatever_the_case():
    assert read("<Orders><day>1</day></Orders>", "f.xml", record_path="/orders/order").records == []
