"""Tests that another package runs against what it adds to bucketline. Importing this needs pytest."""

import pytest

pytest.register_assert_rewrite("bucketline.testing.store_contract")

from bucketline.testing.store_contract import StoreContract  # noqa: E402

__all__ = ["StoreContract"]
