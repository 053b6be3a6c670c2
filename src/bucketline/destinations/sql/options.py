"""The option that names a database's table."""

from bucketline.destinations.tables.options import TableOptions

__all__ = ["TableOptions"]
