"""What old programs leave at the end of a file, or of each line, is not data."""

import pytest

import bucketline
from tests.formats.reading import read


@pytest.mark.parametrize("rows", [1, 5000])
@pytest.mark.parametrize("end", [b"\x1a", b"\x1a" * 100, b"\r\n" + b"\x1a" * 100], ids=["one", "padding", "own line"])
def test_a_final_ctrl_z_is_no_part_of_the_last_value(rows, end):
    content = b"id,name" + b"\r\n1,Ann" * rows + end
    assert read(content).records == [{"id": "1", "name": "Ann"}] * rows
    assert read(b'{"id":1}\n' * rows + b'{"id":2}' + end).records[-1] == {"id": 2}
    assert read(b"[" + b'{"id":1},' * rows + b'{"id":2}]' + end).records[-1] == {"id": 2}


def test_a_delimiter_at_the_end_of_each_line_is_no_new_column(tmp_path):
    def load(name, text):
        (tmp_path / name).write_text(text)
        return bucketline.ingest(tmp_path / name, f"{tmp_path}/out/", on_new_column="fail")

    load("1.csv", "a,b\n1,2\n").raise_for_failure()
    load("2.csv", "a,b,\n1,2,\n").raise_for_failure()
    assert "column_3" in load("3.csv", "a,b,\n1,2,3\n").files[0].error.message
