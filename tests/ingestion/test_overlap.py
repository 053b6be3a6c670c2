"""A second run happens, start to finish, at a chosen moment of the first."""

from functools import partial

import pytest

import bucketline
from tests.ingestion.support import day, ids, ingest, staged, table

MOMENTS = {
    "before the listing": ("before", "list", "*", {"bucket": "drop"}),
    "while reading": ("before", "download", "in/*", {}),
    "before the claim": ("before", "upload", "*/log/*1", {}),
    "after the claim": ("after", "upload", "*/log/*1", {}),
    "while publishing": ("after", "move", "*", {}),
    "before the commit": ("before", "upload", "*/log/*2", {}),
    "between loads": ("after", "upload", "*/log/*2", {}),
}


def interleave(gcs, moment, other):
    when, operation, name, more = MOMENTS[moment]
    results = []
    getattr(gcs, when)(operation, name, callback=lambda call: results.append(other()), **more)
    return results


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize(
    "options",
    [{}, {"mode": "all"}, {"after": "move:gs://drop/done/"}],
    ids=["all_unprocess", "all", "after move"],
)
def test_overlapping_runs_load_each_file_once(gcs, moment, options):
    for name in "abc":
        gcs.put("drop", f"in/{name}.csv", table(name))
    others = interleave(gcs, moment, lambda: ingest(batch_size=2, **options))
    first = ingest(batch_size=1, load_files=2, **options)
    assert (ids(gcs), staged(gcs)) == (["a", "b", "c"], [])
    assert (first.loaded + others[0].loaded, first.failed + others[0].failed) == (3, 0)
    if "after" in options:
        assert gcs.names("drop") == ["done/a.csv", "done/b.csv", "done/c.csv"]


def test_an_identical_upload_between_two_listings_is_loaded_once(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    interleave(gcs, "before the claim", lambda: (gcs.put("drop", "in/a.csv", table("a")), ingest()))
    ingest()
    assert ids(gcs) == ["a"]


def test_an_old_version_never_lands_after_a_newer_one(gcs):
    gcs.put("drop", "in/a.csv", table("old"))
    interleave(gcs, "before the claim", lambda: (gcs.put("drop", "in/a.csv", table("new")), ingest()))
    ingest()
    assert ids(gcs) == ["new"]


def test_an_older_export_gives_way_to_a_newer_one_that_is_claimed_first(gcs):
    gcs.put("drop", "in/1.csv", table(1), created=day(1))
    run = partial(ingest, "gs://drop/in/*.csv", mode="last_unprocess")
    interleave(gcs, "before the claim", lambda: (gcs.put("drop", "in/2.csv", table(2)), run()))
    run()
    assert ids(gcs) == ["2"]


def test_a_run_on_other_files_costs_no_second_read(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    gcs.put("drop", "other/b.csv", table("b"))
    interleave(gcs, "before the claim", lambda: ingest("gs://drop/other/"))
    ingest()
    assert ids(gcs) == ["a", "b"]
    assert [call.name for call in gcs.calls].count("in/a.csv") == 1


def test_overlapping_runs_agree_on_inferred_types(gcs):
    gcs.put("drop", "in/a.csv", table(1))
    gcs.put("drop", "other/b.csv", table("02"))
    interleave(gcs, "before the claim", lambda: ingest("gs://drop/other/", infer_types=True))
    ingest(infer_types=True)
    assert ids(gcs) == ["02", "1"]


@pytest.mark.parametrize("local", [False, True])
def test_processes_started_at_once_load_each_file_once(gcs, cli, tmp_path, local):
    names = sorted(f"f{number}" for number in range(30))
    for name in names:
        gcs.put("drop", f"in/{name}.csv", table(name))
    dest = f"{tmp_path}/out/" if local else "gs://lake/out/"
    runs = [cli.start("ingest", "gs://drop/in/", dest, "--load-files", size) for size in (3, 7)]
    assert [run.wait() for run in runs] == [0, 0]
    assert sorted(record["id"] for record in bucketline.read(dest)) == names


def test_files_that_another_run_has_loaded_and_deleted_have_not_failed(gcs):
    deliveries = iter(range(1, 6))

    def overtake(call):
        if "userProject" not in call.query:
            ingest(after="delete", billing_project="other").raise_for_failure()
            if number := next(deliveries, None):
                gcs.put("drop", f"in/{number}.csv", table(number))

    gcs.put("drop", "in/0.csv", table(0))
    fault = gcs.before("download", "in/*", callback=overtake, times=None)
    for _ in range(6):
        ingest(after="delete").raise_for_failure()
    assert (ids(gcs), fault.hits) == (list("012345"), 12)


def test_an_exact_key_that_another_run_has_just_deleted_is_no_error(gcs):
    gcs.put("drop", "in/a.csv", table("a"))
    run = partial(ingest, "gs://drop/in/a.csv", after="delete")
    gcs.before("stat", "in/a.csv", callback=lambda call: run())
    assert (run().failed, ids(gcs)) == (0, ["a"])


def test_two_processes_that_delete_their_sources_both_succeed(gcs, cli):
    names = sorted(f"f{number}" for number in range(60))
    for name in names:
        gcs.put("drop", f"in/{name}.csv", table(name))
    words = ["ingest", "gs://drop/in/", "gs://lake/out/", "--after", "delete", "--load-files"]
    runs = [cli.start(*words, size) for size in (2, 5)]
    assert ([run.wait() for run in runs], ids(gcs), gcs.names("drop")) == ([0, 0], names, [])
