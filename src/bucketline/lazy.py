"""Imports each public name on first use, because pydantic, pyarrow and Google's client are slow to load."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def on_first_use(namespace: dict[str, Any], homes: Mapping[str, str]) -> Callable[[str], Any]:
    """The `__getattr__` of the module with this namespace.

    A home is `module:attribute`, and for a sink a space and the home of its options. What the module itself defines
    under one of these names is only a signature.
    """
    declared = {name: namespace.pop(name) for name in homes if name in namespace}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        found = [_imported(home) for home in homes[name].split()]
        if name not in declared:
            return namespace.setdefault(name, found[0])
        from bucketline.binding import bind, names_in_annotations

        # So that typing.get_type_hints finds them. The code behind the signature has imported them already.
        for other in names_in_annotations(declared[name]) & homes.keys() - namespace.keys():
            load(other)
        return namespace.setdefault(name, bind(declared[name], *found))

    return load


def _imported(home: str) -> Any:
    module, attribute = home.split(":")
    return getattr(import_module(module), attribute)
