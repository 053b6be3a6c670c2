"""Which of two files is the more recent, by write time or by name, and where the two disagree."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from bucketline.storage.patterns import by_name

Pick = Literal["last_modified", "name"]

_DIGITS = re.compile(r"[0-9]+")
_EXTENSIONS = re.compile(r"(?:\.[A-Za-z]\w*)+$")


class Version(NamedTuple):
    key: str
    written: datetime
    is_loaded: bool = False


class Contradiction(NamedTuple):
    """Two names that differ only in their digits, of which the lower was written later."""

    lower: str
    higher: str


def rank(pick: Pick | None, key: str, written: datetime) -> tuple[Any, ...]:
    return by_name(key) if pick == "name" else (written, by_name(key))


def stem_of(key: str) -> str:
    """The name without its extensions, though with any dotted date or version."""
    return _EXTENSIONS.sub("", key)


def series_of(key: str) -> str:
    """Equal for names that differ only in their digits and extensions."""
    return _DIGITS.sub("0", stem_of(key))


def _in_series(version: Version) -> tuple[object, ...]:
    return by_name(stem_of(version.key)), rank(None, version.key, version.written)


def contradicts_newest(versions: list[Version]) -> Contradiction | None:
    """Whether going by name would leave another file as the newest."""
    newest = max(versions, key=lambda each: rank(None, each.key, each.written))
    series = series_of(newest.key)
    highest = max((each for each in versions if series_of(each.key) == series), key=_in_series)
    if highest.key == newest.key or (highest.is_loaded and newest.is_loaded):
        return None
    return Contradiction(newest.key, highest.key)


def contradicts_order(versions: Iterable[Version]) -> Contradiction | None:
    """Whether going by name would put a file that is not loaded yet in another place."""
    by_series = defaultdict(list)
    for each in versions:
        by_series[series_of(each.key)].append(each)
    for series in by_series.values():
        latest: Version | None = None
        latest_pending: Version | None = None
        for each in sorted(series, key=_in_series):
            rival = latest_pending if each.is_loaded else latest
            if rival and rival.written > each.written:
                return Contradiction(rival.key, each.key)
            if not latest or each.written > latest.written:
                latest = each
            if not each.is_loaded:
                latest_pending = each
    return None
