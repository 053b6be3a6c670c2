"""JSON that Arrow parses must load just as JSON that is taken apart in Python."""

import json
import random
import shutil
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bucketline
from bucketline.destinations.files import load as files_load
from bucketline.destinations.tables import json_evolution
from bucketline.formats.lines import Lines
from bucketline.records.arrow import numbers
from bucketline.records.json_parser import JsonParser
from bucketline.records.json_text import pieces

STYLES = {
    "integers": lambda chance: str(chance.randrange(-99, 10**6)),
    "floats": lambda chance: repr(round(chance.uniform(-500, 500), chance.randrange(1, 4))),
    "long floats": lambda chance: repr(chance.random() * 10 ** chance.randrange(-7, 3)),
    "money": lambda chance: f"{chance.randrange(999)}.{chance.randrange(10)}0",
    "text": lambda chance: json.dumps(
        chance.choice(["Köln", "a\nb", '"', "😀", "1.5", "x"]), ensure_ascii=chance.random() < 0.5
    ),
    "templates": lambda chance: chance.choice(['"{a} {b}"', '"e1, 0.12345678901234567]"']),
    "booleans": lambda chance: chance.choice(["true", "false"]),
    "blanks": lambda chance: '""',
    "nulls": lambda chance: "null",
}
ODD_VALUES = r"""
    -0 -0.0 -0.00 0e9999 1e3 1E-7 1e400 1e-400 1.0 1.50 1.505 7 0.1234567890123456789 1234567890123456789012e-20
    9007199254740993 9223372036854775807 9223372036854775808 123456789012345.6 99999999999999.99 1.00000000000000000001
    100000000000000000000000000000000000000 "1.5" "1.50" "" "x" "\ud800" "\udc00" "\u0000" "\x" NaN Infinity -Inf 01 1.
    12e3 12E+3 -0e+1 -5 5E-3 12345678901234567e1 12345678901234567e-5 1.2345678901234567e3 1.2345678901234567E+3
    0x10 true nul null [] [null] [[1]] [1,"a"] {} {"new":null} {"p":1,"p":2} {"p":null,"p":1}
""".split()  # noqa: SIM905
ODD_LINES = [
    lambda line: line + line,
    lambda line: line + b" " + line + b"\n" + line.replace(b":", b":\n", 1),
    lambda line: line + line + b"\n" + line.replace(b":", b":\r", 1),
    lambda line: line + line + b"\n",
    lambda line: line + b",",
    lambda line: line + b"\r" + line,
    lambda line: line[: len(line) // 2],
    lambda line: b"\xef\xbb\xbf" + line,
    lambda line: b"  " + line + b"\t",
    lambda line: line.replace(b'"ok"', b'"\xff"'),
    lambda line: line.replace(b'"ok"', b'"\xed\xa0\x80"'),
    lambda line: line.replace(b'"ok"', b'"\t"'),
    lambda line: line.replace(b'"s"', b'"S"'),
    lambda line: line.replace(b'"s"', rb'"\u0073"'),
    lambda line: line.replace(b"{", b'{"s":null,', 1),
    lambda line: line.replace(b"{", b'{"late":null,', 1),
    lambda line: line.replace(b"{", b'{"late":%b%b,' % (b"[" * 120, b"]" * 120), 1),
    lambda line: line.replace(b'"ok"', b'"%b"' % (b"x" * 3000)),
    *(lambda line, other=other: other for other in (b"", b"null", b"7", b"[]", b"{}")),
]


def untidy_file(chance, styles, oddities):
    colon, comma = chance.choice([(":", ","), (": ", ", ")])
    odd_rows = {chance.randrange(240): chance.randrange(4) for _ in range(oddities)}

    def members(pairs):
        return "{" + comma.join(f'"{key}"{colon}{text}' for key, text in pairs if chance.random() < 0.95) + "}"

    def record(row):
        def value(place):
            if odd_rows.get(row) == place:
                return chance.choice(ODD_VALUES)
            return "null" if chance.random() < 0.05 else styles[place](chance)

        items = comma.join(members([("p", value(1))]) for _ in range(chance.randint(row in odd_rows, 2)))
        pairs = [("s", '"ok"'), ("a", value(0)), ("items", f"[{items}]"), ("o", members([("l", f"[{value(2)}]")]))]
        line = members(pairs).encode()
        return chance.choice(ODD_LINES)(line) if odd_rows.get(row) == 3 else line

    return chance.choice([b"\n", b"\n", b"\r\n"]).join(map(record, range(240)))


def outcome(folder, loads, **options):
    """All that a user can see after each of some loads."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "drop").mkdir(parents=True)
    seen, lake = [], folder / "lake"
    for load, files in enumerate(loads):
        for number, content in enumerate(files):
            (folder / "drop" / f"{load}{number}.jsonl").write_bytes(content)
        try:
            result = bucketline.ingest(f"{folder}/drop/", f"{lake}/", mode="all_unprocess", **options)
        except bucketline.errors.BucketlineError as error:
            seen.append(str(error))
            continue
        seen.append([(file.records, file.bad_rows, file.notes, file.error) for file in result.files])
        tables = [pq.read_table(path) for path in lake.rglob("*.parquet") if "_bucketline" not in path.parts]
        seen.append({str(table.schema) for table in tables})
        seen.append(sorted(repr(row) for table in tables for row in table.to_pylist()))
        bad = [json.loads(line) for path in folder.glob("bad/**/*.jsonl") for line in path.read_bytes().splitlines()]
        seen.append(sorted((row["row"], row["reason"], row["raw"]) for row in bad))
    return seen


@pytest.fixture
def parses(monkeypatch):
    """Shrinks the blocks, so that a small file goes every way that a large one does, and counts what Arrow takes."""
    peek, parse, counts = Lines.peek, JsonParser.parse, Counter()

    def counted(self, text, count):
        parsed = parse(self, text, count)
        counts[parsed is not None] += 1
        return parsed

    monkeypatch.setattr(Lines, "peek", lambda self: peek(self, 1900))
    monkeypatch.setattr(JsonParser, "parse", counted)
    monkeypatch.setattr(files_load, "SHARED_BYTES", 3000)
    monkeypatch.setattr(json_evolution, "_SAMPLE_ROWS", 10)
    return counts


def compare(seeds, folder, monkeypatch):
    for seed in seeds:
        chance = random.Random(seed)
        styles = chance.choices(list(STYLES.values()), [2, 6, 1, 2, 1, 1, 1, 1, 1], k=3)
        loads = [
            [untidy_file(chance, styles, chance.randrange(4)) for _ in range(chance.choice([1, 1, 2]))] for _ in "12"
        ]
        options = {
            "output_format": chance.choice(["parquet", "parquet", "delta"]),
            "bad_rows": chance.choice([None, f"{folder}/bad/", f"{folder}/bad/"]),
            "max_record_size": chance.choice([2500, "1MB"]),
        }
        monkeypatch.setattr(json_evolution, "_FEWEST_BYTES", 0)
        fast = outcome(folder, loads, **options)
        with monkeypatch.context() as exactly:
            exactly.setattr(json_evolution, "_FEWEST_BYTES", 1 << 40)
            exactly.setattr(files_load, "SHARED_BYTES", 1 << 40)
            assert fast == outcome(folder, loads, **options), seed


@pytest.mark.parametrize("seeds", [range(7), pytest.param(range(7, 45), marks=pytest.mark.slow)], ids=["some", "more"])
def test_untidy_files_load_as_by_the_exact_path(seeds, tmp_path, monkeypatch, parses):
    compare(seeds, tmp_path / "work", monkeypatch)
    assert parses[True] > 10 * len(seeds)
    assert parses[False] > len(seeds) / 2


@pytest.mark.parametrize("kind", [pa.int64(), pa.float64(), pa.decimal128(38, 2)], ids=str)
def test_a_parsed_number_has_its_value_and_tells_what_its_text_would(kind):
    parser, taken = JsonParser({"v": kind}), 0
    earlier = numbers.Numbers()
    if kind == pa.float64():
        parser.note_spellings(first := parser.parse(b'{"v":1.5}\n{"v":1.25}\n', 2))
        earlier = first.numbers["v",]
    chance = random.Random(1)
    fractions = [
        f"{chance.randrange(10 ** chance.randrange(12))}.{chance.randrange(10**size):0{size}}"
        for size in [*range(1, 18)] * 20
    ]
    for text in ODD_VALUES + fractions:
        if text != "null" and (parsed := parser.parse(b'{"v":%b}\n' % text.encode(), 1)):
            taken += 1
            found, exact = parsed.numbers["v",], numbers._described(pa.array([text]))
            assert float(parsed.table["v"][0].as_py()) == float(text)
            assert exact.fit(kind), text
            if found.spelled_places:
                assert (found.spelled_places, found.are_padded) == (exact.spelled_places, exact.are_padded), text
            found.merge(earlier)
            exact.merge(earlier)
            for name in ("digits", "places", "are_int64", "are_floats", "are_decimals"):
                assert getattr(found, name) == getattr(exact, name), (text, name)
    assert taken >= 4


@pytest.mark.parametrize("odd", ODD_LINES)
def test_a_parsed_block_has_one_valid_record_on_each_line(odd):
    text = b'{"s":"ok"}\n%b\n{"s":"ok"}\n' % odd(b'{"s":"ok"}')
    if parsed := JsonParser({"s": pa.string()}).parse(text, len(text.splitlines())):
        assert parsed.table.to_pylist() == [{"s": None} | json.loads(line.decode()) for line in text.splitlines()]


@pytest.mark.parametrize("size", range(1, 30))
def test_a_long_list_is_cut_between_its_items(size):
    items = [1, "a,]", [2, [3, "["], {}], {"k": '\\",', "l": [4, 5]}, None, "\\", []]
    parts = pieces(json.dumps(items).encode(), size)
    assert [item for part in parts for item in json.loads(part)] == items
