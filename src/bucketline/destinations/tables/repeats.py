"""One shape for the XML elements inside a JSON column: an element that has repeated is a list in every row.

A file shows only whether an element repeats within it, so the column's mark remembers the places of those that have.
"""

from collections.abc import Iterable, Iterator, Set

import msgspec
import pyarrow as pa
from msgspec import Raw

from bucketline.destinations.tables.columns import Place
from bucketline.records.arrow import nested
from bucketline.records.arrow.column_types import STRING

_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_LIST = msgspec.json.Decoder(list[Raw])


def places_of_lists(values: pa.Array, place: Place = ()) -> Iterator[Place]:
    """Those within the objects among `values`, which are `nested.normal`."""
    if nested.are_lists(values).true_count:
        values = nested.items(values)[0]
        if place:
            yield place
    if nested.are_objects(values).true_count:
        for name, member in nested.members(values).items():
            yield from places_of_lists(member, (*place, name))


def with_lists(texts: pa.Array | pa.ChunkedArray, places: Set[Place]) -> pa.Array:
    """JSON texts in which a single value at one of these places is a list of one."""
    return pa.array([text and _listed_text(text, places) for text in texts.to_pylist()], STRING)


def relisted(stored: Iterable[str], places: Set[Place]) -> pa.Table:
    """Those of the texts that `with_lists` changes, each as it `was` and as what it `becomes`."""
    changed = {was: new for was in stored if (new := _listed_text(was, places)) != was}
    return pa.table({"was": list(changed), "becomes": list(changed.values())})


def _listed_text(text: str, places: Set[Place]) -> str:
    try:
        return _listed(text.encode(), places).decode()
    except msgspec.DecodeError:  # SQLite lets other programs store any text.
        return text


def _listed(value: bytes, places: Set[Place]) -> bytes:
    """What needs no change keeps its spelling."""
    if () in places and not value.startswith((b"[", b"null")):
        value = b"[%s]" % value
    if not (inner := places - {()}):
        return value
    if value.startswith(b"["):
        items = _LIST.decode(value)
        new_items = [Raw(_listed(bytes(item), inner)) for item in items]
        return value if new_items == items else msgspec.json.encode(new_items)
    if value.startswith(b"{"):
        members = _OBJECT.decode(value)
        if msgspec.json.encode(members).count(b":") < value.count(b":"):  # A repeated key would lose a value.
            return value
        new_members = members | {
            key: Raw(_listed(bytes(members[key]), {place[1:] for place in inner if place[0] == key}))
            for key in members.keys() & {place[0] for place in inner}
        }
        return value if new_members == members else msgspec.json.encode(new_members)
    return value
