"""Arrow takes plain blocks of a workbook apart. It must give exactly what the XML parser gives."""

import random
import re
import sys
import threading
from collections import Counter

import pytest

from bucketline.core import deadline
from bucketline.core.errors import BadData, DeadlineExceeded
from bucketline.formats.xlsx import blocks, reader, strings, workbook
from tests.formats.test_xlsx import by_hand
from tests.formats.test_xlsx import workbook as saved_by_openpyxl
from tests.formats.typed_files import read, stream
from tests.formats.untidy_workbooks import UntidyWorkbook

OPTIONS = [
    *[{"header_rows": 1, "skip_footer": 0, "keep_totals": True}] * 4,
    {},
    {"skip_totals": True},
    {"skip_lines": 20, "columns": "a,b,c,d,e", "skip_footer": 2},
    {"max_record_size": 310, "skip_footer": 0},
]


@pytest.fixture
def taken(monkeypatch):
    """Counts the blocks that Arrow was given, and those that it read."""
    counts, lock = Counter(), threading.Lock()

    def counted(name, original):
        def call(*arguments):
            with lock:
                counts[name, "given"] += 1
            result = original(*arguments)
            with lock:
                counts[name, "read"] += 1
            return result

        return call

    for name in "plain_rows", "shared_strings":
        monkeypatch.setattr(workbook, name, counted(name, getattr(workbook, name)))
    return counts


def outcome(data, options):
    bad = []
    try:
        result = read(data, on_bad_row=bad.append, **options)
    except BadData as error:
        # The parser's own words give a place within the block that it read.
        return re.sub(r"damaged \((?!sheet ).*", "damaged", str(error), flags=re.DOTALL)
    return [(batch.table.schema, batch.rows) for batch in result.batches], result.lines, result.findings, bad


def both_ways(seed, monkeypatch):
    chance, data = random.Random(seed), UntidyWorkbook(seed).to_bytes()
    options = chance.choice(OPTIONS)
    monkeypatch.setattr(reader, "_BATCH_BYTES", chance.choice([2000, 1 << 20]))
    monkeypatch.setattr(strings, "IN_MEMORY", chance.choice([100, 1 << 20]))
    monkeypatch.setattr(blocks, "FIRST_BLOCK", 0)
    exact = outcome(data, options)
    monkeypatch.setattr(blocks, "FIRST_BLOCK", chance.choice([500, 1 << 20]))
    monkeypatch.setattr(blocks, "BLOCK", chance.choice([9000, 1 << 20]))
    monkeypatch.setattr(blocks, "SMALLEST_BLOCK", 0)
    return outcome(data, options), exact


def test_blocks_give_what_the_parser_gives(taken, monkeypatch):
    loaded = 0
    for seed in range(120):
        fast, exact = both_ways(seed, monkeypatch)
        assert fast == exact, seed
        loaded += not isinstance(exact, str)
    assert 60 < loaded < 110
    for name in "plain_rows", "shared_strings":
        assert taken[name, "given"] > taken[name, "read"] > max(0.75 * taken[name, "given"], 100)


def test_a_sheet_from_openpyxl_is_plain(taken):
    rows = [[index, f"é & <{index}>", index / 7, None, index % 2 == 0, f"=A{index}"] for index in range(400)]
    result = read(saved_by_openpyxl(S=[[*"abcdef"], *rows]))
    assert [record["b"] for record in result.records] == [row[1] for row in rows]
    assert "without a stored result (400)" in result.notes
    assert taken["plain_rows", "given"] == taken["plain_rows", "read"] > 0


def test_rows_of_white_space_are_those_that_python_calls_so(taken):
    signs = [sign for sign in map(chr, range(sys.maxunicode)) if sign.isspace()] + [*"\u200b\u180e\ufeff\x00\x7f"]
    cells = [f'<c t="str"><v>_x{ord(sign):04X}_</v></c>' for sign in signs * 10]
    result = read(by_hand(cells, numbered=True), header_rows=1, skip_footer=0)
    assert [record["v"] for record in result.records] == signs[-5:] * 10
    assert taken["plain_rows", "read"]


@pytest.mark.parametrize("wanted", [range(2800, 3000), [2999, 3, 1700, 2999] * 50])
def test_shared_text_comes_back_from_the_scratch_file(wanted, taken):
    texts = "".join(f"<si><t>é{index:010000}</t></si>" for index in range(3000))
    data = by_hand([f'<c t="s"><v>{index}</v></c>' for index in wanted], strings=texts, numbered=True)
    assert [record["v"] for record in read(data, header_rows=1).records] == [f"é{index:010000}" for index in wanted]
    assert taken["plain_rows", "read"]


def test_one_of_several_sheets_has_threads_at_a_time(taken, monkeypatch):
    monkeypatch.setattr(blocks, "_HAS_THREADS", threading.Lock())  # Another test may have left a sheet open.

    def started():
        return {each for each in set(threading.enumerate()) - threads if each.name.startswith("bucketline")}

    data = by_hand([f'<c t="str"><v>{index:01000}</v></c>' for index in range(20_000)], numbered=True)
    threads = set(threading.enumerate())
    first, second = stream(data, header_rows=1), stream(data, header_rows=1)
    next(first)
    of_first, batches = started(), [next(second)]
    assert of_first and started() == of_first
    first.close()
    batches += [next(second), next(second)]
    assert started() - of_first
    values = [value for batch in [*batches, *second] for value in batch.table["v"].to_pylist()]
    assert values == [f"{index:01000}" for index in range(20_000)]
    assert taken["plain_rows", "given"] == taken["plain_rows", "read"]


def test_a_deadline_stops_a_long_sheet_and_leaves_no_thread():
    data = by_hand([f'<c t="str"><v>{index:01000}</v></c>' for index in range(20_000)], numbered=True)
    threads = set(threading.enumerate())
    with deadline.within() as scope:
        batches = stream(data, header_rows=1)
        next(batches)
        assert deadline.current() is scope
        scope.stop(DeadlineExceeded("Late."))
        with pytest.raises(DeadlineExceeded):
            list(batches)
    assert not [each for each in set(threading.enumerate()) - threads if each.name.startswith("bucketline")]
