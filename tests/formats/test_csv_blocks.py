"""A file large enough for Arrow reads as the same rows do in a small one, which Arrow never sees."""

import io

from hypothesis import given, settings
from hypothesis import strategies as st

from bucketline.core.errors import BadData
from bucketline.extract.options import ReadingOptions
from bucketline.extract.reader import Reader

CELLS = st.text('"",\n\rab ', max_size=5) | st.text("ab,\n", max_size=3).map('"{}"'.format)
READER = Reader(ReadingOptions(format="csv", delimiter=",", skip_lines=0))


def after_padding(rows, padding):
    text = "x,y\n" + "1,2\n" * padding + rows
    try:
        return b"".join(batch.to_ndjson() for batch in READER.read(io.BytesIO(text.encode()), "a.csv")).split(b"\n")[
            padding:
        ]
    except BadData:
        return "refused"


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(CELLS, CELLS).map(",".join), min_size=1, max_size=3).map("\n".join))
def test_odd_quotes_read_alike_in_large_and_small_files(rows):
    assert after_padding(rows, 3000) == after_padding(rows, 200)
