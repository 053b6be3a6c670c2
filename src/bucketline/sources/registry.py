"""Finding a location's source. Any location of a store is listed; other schemes come from other packages."""

from bucketline.core.registry import Registry
from bucketline.sources.base import Source
from bucketline.sources.listing import ListingSource
from bucketline.sources.options import MaskOptions
from bucketline.storage.connection import AccessOptions, Place, scheme_of

SOURCES: Registry[type[Source]] = Registry("bucketline.sources", {"gs": "bucketline.sources.listing:ListingSource"})


def source_class(place: object) -> type[Source]:
    scheme = scheme_of(place) if isinstance(place, str) else None
    return SOURCES.load(scheme) if scheme and scheme in SOURCES else ListingSource


def is_plugin_source(place: object) -> bool:
    return source_class(place) is not ListingSource


def open_source(place: Place, access: AccessOptions, masks: MaskOptions, *, beside: Place | None = None) -> Source:
    """Makes no request."""
    kind = source_class(place)
    return kind(place, kind.address_of(place, access, beside), masks)
