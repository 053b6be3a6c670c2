"""Values that reach an error in some other form than they were read in."""

import bucketline


def test_the_readings_of_a_value_and_a_short_secret_stay_out_of_the_report(pipeline, gcs, tmp_path, monkeypatch):
    monkeypatch.setenv("PIN", "p@s5!")
    gcs.put("drop", "a.csv", "id,born\n1,03/04/1971\n")
    pipeline.run("""
        defaults: {on_error: continue}
        nodes:
          - {id: rows, read: {key: "gs://drop/a.csv", fields: ["born:date"]}}
          - {id: missing, get: "gs://drop/{{ env.PIN }}"}
    """)
    page = bucketline.report(pipeline.path, tmp_path / "page.html").file.read_text()
    assert "date_order: dmy" in page and "gs://drop/*** does not exist" in page
    assert "1971" not in page
