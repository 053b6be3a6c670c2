from google.cloud import storage

import bucketline


def test_reads_ask_what_googles_client_would(gcs):
    """They are the requests that are built here, and only Google's are known to suit the real service."""
    key = "in/a b+c%20#?é~.txt"
    stored = gcs.put("drop", key, "content")

    def asked():
        calls = [(call.operation, call.name, {**call.query, "fields": "", "prettyPrint": ""}) for call in gcs.calls]
        gcs.calls.clear()
        return calls

    bucket = storage.Client().bucket("drop", user_project="payer")
    list(bucket.list_blobs(prefix="in/a b+", delimiter="/"))
    bucket.blob(key).reload()
    bucket.blob(key, generation=stored.generation).download_as_bytes()
    googles = [call for call in asked() if call[0] != "get_bucket"]

    bucketline.list("gs://drop/in/a b+", delimiter="/", billing_project="payer")
    bucketline.get(f"gs://drop/{key}", literal=True, billing_project="payer")
    assert asked() == googles
