"""The promises of a Store, held against every store.

With BUCKETLINE_TEST_BUCKET set, and optionally BUCKETLINE_TEST_ENDPOINT and BUCKETLINE_TEST_CREDENTIALS, the suite
also runs against that bucket, under a prefix of its own that it empties afterwards.
"""

import os
import uuid

import pytest

from bucketline import Connection
from bucketline.core.errors import BucketNotFound
from bucketline.testing import StoreContract

NAMED_BUCKET = os.environ.get("BUCKETLINE_TEST_BUCKET")
NAMED_ACCESS = {name: os.environ.get(f"BUCKETLINE_TEST_{name.upper()}") or None for name in ("endpoint", "credentials")}


class TestFolder(StoreContract):
    impossible_name = "a\0b"

    @pytest.fixture
    def location(self, tmp_path):
        return f"{tmp_path}/"


class BucketContract(StoreContract):
    def test_a_missing_bucket_is_not_taken_for_an_empty_one(self, folder):
        missing = type(folder.store)(f"bucketline-{uuid.uuid4().hex}", folder.store.access)
        with pytest.raises(BucketNotFound):
            list(missing.list(""))
        with pytest.raises(BucketNotFound):
            missing.put("a", b"data")


class TestEmulator(BucketContract):
    @pytest.fixture
    def location(self, gcs):
        gcs.page_size = 3
        return "gs://lake/"


if NAMED_BUCKET:

    class TestNamedBucket(BucketContract):
        @pytest.fixture
        def private_home(self):
            """The user's own credentials stay in reach."""

        @pytest.fixture
        def location(self):
            return Connection(bucket=NAMED_BUCKET, **NAMED_ACCESS).at()
