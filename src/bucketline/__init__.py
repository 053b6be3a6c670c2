"""Google Cloud Storage pipelines that load every file exactly once and never change a value."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bucketline import errors as errors
    from bucketline.api import *  # noqa: F403

    __version__: str
else:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name):
        if name == "__version__":
            return import_module("importlib.metadata").version("bucketline")
        if name == "errors":
            return import_module("bucketline.errors")
        api = import_module("bucketline.api")
        if name == "__all__":
            return [*api.__all__, "errors"]
        if name not in api.__all__:
            raise AttributeError(f"module 'bucketline' has no attribute {name!r}")
        return getattr(api, name)

    def __dir__():
        return [*__getattr__("__all__"), "__version__"]
