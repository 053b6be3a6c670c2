"""A renamed column is not one that the file lacks, and :optional would load it as nulls."""

import pytest

from bucketline.core.errors import BadData
from tests.transforms.mapped import records


def test_the_advice_for_a_renamed_column_keeps_its_values():
    before, after = "order_id,zip\n0001,01234\n", "order id,zip\n0002,01234\n"
    with pytest.raises(BadData, match=r"Did you mean order id\?.* NAME=PATH\|OTHER_PATH\."):
        records(after, "order_id", "zip")
    found = [records(content, "order_id=order_id|order id") for content in (before, after)]
    assert found == [[{"order_id": "0001"}], [{"order_id": "0002"}]]
