"""Finding a location's destination. Any location of a store is a folder of objects."""

from typing import Any

from bucketline.core.registry import Registry
from bucketline.destinations.base import Destination
from bucketline.storage.connection import scheme_of

_FILES = "bucketline.destinations.files.destination:FilesDestination"
_SQL = "bucketline.destinations.sql.destination:SqlDestination"

DESTINATIONS: Registry[type[Destination[Any, Any]]] = Registry(
    "bucketline.destinations", {"gs": _FILES, "duckdb": _SQL, "sqlite": _SQL, "postgresql": _SQL, "postgres": _SQL}
)


def destination_class(place: object) -> type[Destination[Any, Any]]:
    scheme = scheme_of(place) if isinstance(place, str) else None
    return DESTINATIONS.load(scheme if scheme and scheme in DESTINATIONS else "gs")


def is_own_scheme(place: object) -> bool:
    """Whether it is a destination's own URL, such as a database's, and so no location in a store."""
    scheme = scheme_of(place) if isinstance(place, str) else None
    return scheme not in (None, "gs") and scheme in DESTINATIONS
