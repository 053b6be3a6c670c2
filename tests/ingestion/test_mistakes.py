"""A slip in one run must neither lose nor double records, and the corrected run must get past it."""

import os
from pathlib import Path

import pytest

import bucketline
from bucketline import errors
from tests.ingestion.support import ids, ingest, staged, table
from tests.support import records_in


@pytest.mark.parametrize("forgotten", [{"all": True}, {"file": "gs://drop/in/a.csv"}])
def test_a_reset_file_is_loaded_again_before_it_is_deleted(gcs, forgotten):
    gcs.put("drop", "in/a.csv", table("a"))
    gcs.put("drop", "in/b.csv", table("b"))
    refusal = gcs.fail("delete", "in/*", status=403, times=None)
    assert len(ingest(after="delete").untidied) == 2
    refusal.remove()
    bucketline.reset("gs://lake/out/", yes=True, **forgotten)
    again = ingest(after="delete")
    assert "gs://drop/in/a.csv" in [file.location for file in again.files]
    assert (again.loaded, gcs.names("drop")) == (2 if "all" in forgotten else 1, [])


def test_a_corrected_archive_takes_the_place_of_a_mistyped_one(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    assert ingest(after="move:gs://dorp/done/").untidied
    assert ingest(after="delete").untidied  # The file was to be kept.
    ingest(after="move:gs://drop/done/").raise_for_failure()
    assert (gcs.names("drop"), ids(gcs)) == (["done/a.csv"], ["a"])
    assert bucketline.status(dest="gs://lake/out/").unfinished_loads == 0


def test_a_corrected_folder_for_bad_rows_takes_the_place_of_a_mistyped_one(gcs):
    gcs.put("drop", "in/a.csv", table(1, "x", 2))
    with pytest.raises(errors.BucketNotFound):
        ingest(fields=["id=id:integer"], bad_rows="gs://laek/bad/")
    result = ingest(fields=["id=id:integer"], bad_rows="gs://lake/bad/")
    assert (ids(gcs), len(records_in(gcs, prefix="bad/")), staged(gcs)) == ([1, 2], 1, [])
    assert [each.object_key for each in result.bad_row_objects] == gcs.names("lake", "bad/")


def test_an_archive_that_is_the_destination_is_refused(gcs):
    with pytest.raises(errors.UsageError, match="mixed with the records"):
        ingest(after="move:gs://lake/out")


def test_adding_a_state_does_not_load_everything_again(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    gcs.put("drop", "other/b.csv", table("b"))
    ingest()
    with pytest.raises(errors.UsageError, match="cp gs://lake/out/_bucketline/ gs://lake/state/_bucketline/"):
        ingest(state="gs://lake/state/")
    bucketline.copy("gs://lake/out/_bucketline/", "gs://lake/state/_bucketline/")
    assert ingest(state="gs://lake/state/").loaded == 0
    assert ingest("gs://drop/other/", state="gs://lake/other-state/").loaded == 1
    assert ids(gcs) == ["a", "b"]


@pytest.mark.parametrize("paths", [("in", "link"), ("link", "in")])
@pytest.mark.parametrize("pattern", ["", "*.csv"])
def test_two_paths_to_one_local_folder_load_its_files_once(tmp_path, paths, pattern):
    (tmp_path / "in").mkdir()
    (tmp_path / "link").symlink_to("in")
    (tmp_path / "in/a.csv").write_text(table("a"))
    assert [ingest(f"{tmp_path}/{path}/{pattern}", tmp_path / "out").loaded for path in paths] == [1, 0]


def test_staging_that_holds_only_a_killed_run_s_draft_is_swept(tmp_path):
    (tmp_path / "a.csv").write_text(table("a"))
    draft = Path(tmp_path, "out/_bucketline/staged/killed/.bucketline-draft-1")
    draft.parent.mkdir(parents=True)
    draft.touch()
    for path in (draft, draft.parent):
        os.utime(path, (0, 0))
    ingest(tmp_path / "a.csv", tmp_path / "out")
    assert not draft.parent.exists()


def test_a_viewer_is_told_the_whole_role_that_the_ledger_needs(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    with pytest.raises(errors.PermissionDenied, match="objectUser on the bucket lake"):
        ingest(credentials={"access_token": gcs.service_account("viewer", {"*": "objectViewer"}).access_token()})
