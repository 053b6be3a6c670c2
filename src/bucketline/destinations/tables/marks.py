"""The mark on a column whose type bucketline chose, and may therefore widen.

It is kept on the column, not in the ledger, so it goes when a user makes the table anew. It names the type, so it
lapses when a user alters that.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

if TYPE_CHECKING:
    from bucketline.destinations.tables.columns import Holding, Place

_HOLDINGS: "tuple[Holding, ...]" = ("values", "objects", "lists", "nulls", "blanks")
_LISTS = ". Always lists: "


def mark(sql_type: str, holding: "Holding", lists: "Iterable[Place]" = ()) -> str:
    places = " ".join("/".join(quote(key, safe="@:") for key in place) for place in sorted(lists))
    return f"bucketline chose {sql_type} for these {holding}, and may widen it{places and _LISTS}{places}"


def holding_of(note: str | None, sql_type: str) -> "Holding | None":
    start = (note or "").partition(_LISTS)[0]
    return next((holding for holding in _HOLDINGS if start == mark(sql_type, holding)), None)


def read_mark(note: str | None, sql_type: str) -> "tuple[Holding | None, frozenset[Place]]":
    """A column's `inferred` and `lists`."""
    holding = holding_of(note, sql_type)
    places = note.partition(_LISTS)[2].split() if note and holding else []
    return holding, frozenset(tuple(map(unquote, place.split("/"))) for place in places)
