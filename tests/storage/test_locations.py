"""Patterns, locations and connections."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bucketline
from bucketline import Connection, Location, errors
from bucketline.storage.connection import AccessOptions
from bucketline.storage.locations import resolve
from bucketline.storage.patterns import Pattern
from tests.storage.support import calls


def address(place, **options):
    return resolve(place, AccessOptions(**options))


def files(place, **options):
    return [info.key for info in address(place, **options).files()]


@pytest.mark.parametrize(
    ("pattern", "matches", "others"),
    [
        ("p?.csv", ["p1.csv"], ["p12.csv", "p1xcsv", "p/.csv", "p.csv"]),
        ("r[1].csv", ["r[1].csv"], ["r1.csv"]),
        ("*.csv", ["a.csv", ".csv"], ["s/a.csv", "a.csv.old", "a.CSV"]),
        ("**/test/*.xml", ["test/a.xml", "a/b/test/a.xml"], ["atest/a.xml", "test/s/a.xml"]),
        ("in/**", ["in/a", "in/s/a"], ["in", "in2/a"]),
        ("in/**.csv", ["in/a.csv", "in/s/a.csv"], ["in/a.tsv"]),
        ("a/**/b", ["a/b", "a/x/y/b", "a//b"], ["ab", "a/xb"]),
        ("{a,b}+(c)\\?", ["{a,b}+(c)\\x"], ["a+(c)?", "{a,b}+(c)?"]),
    ],
)
def test_what_a_pattern_matches(pattern, matches, others):
    assert [name for name in matches + others if Pattern(pattern).matches(name)] == matches


def plain_translation(text):
    meanings = [(r"(?<![^/])\*{2,}/", "(?:.*/)?"), (r"\*{2,}", ".*"), (r"\*", "[^/]*"), (r"\?", "[^/]")]
    tokens = "|".join(f"({token})" for token, _ in meanings)
    return re.sub(tokens, lambda found: meanings[found.lastindex - 1][1], text)


NAMES = [
    "".join(("ab/"[number // 3**place % 3]) for place in range(size)) for size in range(6) for number in range(3**size)
]


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(["a", "b", "/", "?", "*", "**", "**/"]), max_size=7).map("".join))
def test_the_fast_matcher_agrees_with_a_plain_one(text):
    pattern, plain = Pattern(text), re.compile(plain_translation(text))
    matches = list(filter(pattern.matches, NAMES))
    assert matches == list(filter(plain.fullmatch, NAMES))
    assert all(name.startswith(pattern.prefix) for name in matches)
    assert not (pattern.is_shallow and any("/" in name[len(pattern.prefix) :] for name in matches))


@pytest.mark.parametrize(("piece", "name"), [("*a", "a" * 1000), ("**a", "a" * 1000), ("**/a/", "a/" * 500)])
def test_many_stars_do_not_hang(piece, name):
    assert not Pattern(piece * 30 + "b").matches(name)


def test_a_source_selects_files_and_lists_only_its_fixed_prefix(gcs):
    for name in ("in/", "in/s/", "in/_bucketline/log/1"):
        gcs.put("drop", name, "")
    for name in ("in/a.csv", "in/s/b.csv", "in2/c.csv"):
        gcs.put("drop", name, "data")
    assert files("gs://drop/in/") == ["in/a.csv", "in/s/b.csv"]
    assert files("gs://drop/in/a*.csv") == ["in/a.csv"]
    assert [call.query["prefix"] for call in calls(gcs, "list")] == ["in/", "in/a"]
    assert files("gs://drop/none/*") == []
    with pytest.raises(errors.NotFound, match="ends in /"):
        files("gs://drop/in")


def test_a_key_in_a_url_is_not_decoded(gcs):
    assert address("gs://drop//a%20b+c#d//../e").key == "/a%20b+c#d//../e"


@pytest.mark.parametrize("place", ["s3://drop/a", "gs://", "gs://A B/c", "gs:///a"])
def test_a_location_that_is_not_understood_is_a_usage_error(gcs, place):
    with pytest.raises(errors.UsageError):
        address(place)


@pytest.mark.parametrize("key", ["a/b", "/a/b", "team/a/b", "/team/a/b", "gs://lake/team/a/b"])
@pytest.mark.parametrize("where", [{"url": "gs://lake/team"}, {"bucket": "lake", "prefix": "/team/"}])
def test_keys_are_normalised_against_the_prefix(gcs, key, where):
    assert address(key, connection=Connection(**where)).url == "gs://lake/team/a/b"


def test_a_name_that_only_resembles_the_prefix_goes_under_it(gcs):
    assert address("team2/a", connection=Connection("gs://lake/team/")).key == "team/team2/a"


@pytest.mark.parametrize("key", ["..", "../a", "a/../../b", "//../a", "gs://drop/team/a", "gs://lake/team2/a"])
@pytest.mark.parametrize("local", [False, True])
def test_no_key_leaves_its_connection(gcs, tmp_path, key, local):
    with pytest.raises(errors.UsageError, match="outside its connection"):
        address(key, connection=Connection(f"{tmp_path}/team" if local else "gs://lake/team/"))


def test_wildcards_that_the_user_did_not_type_are_literal(tmp_path, monkeypatch):
    for folder in ("t*", "team"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.csv").touch()
    monkeypatch.chdir(tmp_path / "t*")
    connection = Connection(str(tmp_path / "team"), prefix="../t*")
    assert files("*.csv") == files(connection.at("*.csv")) == [f"{tmp_path}/t*/a.csv"]


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/etc/x", "a//b", "."])
def test_an_object_s_name_cannot_lead_out_of_a_local_folder(tmp_path, name):
    with pytest.raises(errors.InvalidRequest):
        address(tmp_path).child(name)


def test_a_location_without_a_bucket_takes_the_other_s(gcs, tmp_path):
    options, bare = AccessOptions(), Location(key="out/")
    assert resolve(bare, options, beside="gs://drop/in/").url == "gs://drop/out/"
    assert resolve(bare, options, beside=Connection("gs://lake/team/").at("in/")).url == "gs://lake/team/out/"
    with pytest.raises(errors.UsageError, match="no bucket"):
        resolve(bare, options, beside=tmp_path)


SERVERS = [
    "jdbc:postgresql://db/shop?user=u&password=s3cret",
    "jdbc:oracle:thin:u/s3cret@db:1521:shop",
    "host=db dbname=shop password=s3cret",
    "host=/var/run/postgresql password = s3cret",
    "password=s3cret",
    "Data Source=db;User Id=u;Pwd=s3cret",
    "postgresql+psycopg2://u:s3cret@db/shop",
    "oracle+cx_oracle://u:s3cret@db/shop",
    " postgresql://u:s3cret@db/shop",
    "postgresql:/u:s3cret@db/shop",
    "app_user:s3cret@tcp(db)/shop",
    "u/s3cret@db:1521/shop",
    "gs://key:s3cret@lake/out/",
]


@pytest.mark.parametrize("place", [*SERVERS, "md:shop?token=s3cret", "duckdb:shop.db", "db.example.com:5432/shop"])
def test_the_address_of_a_server_is_refused_and_not_repeated(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("id\n1\n")
    attempts = [
        lambda: bucketline.ingest("a.csv", place),
        lambda: bucketline.ingest("a.csv", "out/", state=place),
        lambda: bucketline.ingest("a.csv", "out/", after=f"move:{place}"),
        lambda: bucketline.copy("a.csv", place),
        lambda: bucketline.copy("a.csv", Path(place)),
        lambda: bucketline.get("a.csv", place),
        lambda: bucketline.list(place),
        lambda: Connection(place),
    ]
    if place in SERVERS:
        attempts.append(lambda: bucketline.put(place, data="x", connection=Connection(".")))
    for attempt in attempts:
        with pytest.raises(errors.UsageError) as caught:
            attempt()
        assert "s3cret" not in str(caught.value)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_the_command_line_shows_no_password(cli):
    for words in (("put", SERVERS[2], "a"), ("put", SERVERS[6], "a"), ("ls", SERVERS[-1], "--json")):
        finished = cli(*words)
        assert (finished.code, "s3cret" in finished.stdout + finished.stderr) == (2, False)


@pytest.mark.parametrize(
    "name",
    ["./md:shop", "./host=a b=c", "export-2026-01-01T10:00.csv", "city=New York/year=2026/a", "me@home/a", "s/a:b"],
)
def test_an_unusual_path_is_still_a_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    bucketline.put(name, data="x")
    assert (tmp_path / name).read_text() == "x"


def test_a_key_in_a_connection_may_start_like_a_scheme(gcs):
    assert bucketline.put("user:7", data="x", connection=Connection("gs://lake/")).object_key == "user:7"
