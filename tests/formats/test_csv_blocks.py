"""A file large enough for Arrow reads as the same rows do in a small one, which Arrow never sees."""

import io

from hypothesis import given, settings
from hypothesis import strategies as st

from bucketline.core.errors import BadData
from bucketline.extract.options import ReadingOptions
from bucketline.extract.reader import Reader

CELLS = st.text('"",\n\rab ', max_size=5) | st.text("ab,\n", max_size=3).map('"{}"'.format)
LINES = st.tuples(CELLS, CELLS).map(",".join) | st.sampled_from(["", ",", '"",""', "1,2"])


def after_padding(rows, padding, **options):
    """Each record with its line, counted from the end of the padding."""
    text = "x,y\n" + "1,2\n" * padding + rows
    reader = Reader(ReadingOptions(format="csv", delimiter=",", skip_lines=0, **options))
    try:
        batches = list(reader.read(io.BytesIO(text.encode()), "a.csv"))
    except BadData:
        return "refused"
    records = b"".join(batch.to_ndjson() for batch in batches).split(b"\n")[:-1]
    lines = [line - padding for batch in batches for line in batch.rows]
    return list(zip(lines, records, strict=True))[padding:]


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.lists(LINES, min_size=1, max_size=4), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_odd_quotes_and_empty_lines_read_alike_in_large_and_small_files(lines, end, is_strict):
    rows = end.join(lines)
    assert after_padding(rows, 3000, strict_csv=is_strict) == after_padding(rows, 200, strict_csv=is_strict)
