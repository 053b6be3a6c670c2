import pickle

import pytest

from bucketline.core.errors import AuthenticationFailed
from tests.storage.support import bucket


def test_a_pickled_store_names_the_variable_and_not_the_secret(gcs, monkeypatch):
    monkeypatch.setenv("LAKE_TOKEN", "ya29.secret")
    pickled = pickle.dumps(store := bucket(credentials={"access_token": "ya29.secret"}))
    assert b"ya29.secret" not in pickled
    assert pickle.loads(pickled).shares_identity(store)
    monkeypatch.delenv("LAKE_TOKEN")
    with pytest.raises(AuthenticationFailed, match="LAKE_TOKEN"):
        pickle.loads(pickled)
