"""Where the file sends each param, which tells whether its value may be a secret."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any

from bucketline.pipeline.config.document import Text
from bucketline.pipeline.config.expressions import Expression, Reference, expressions_in, parts_of
from bucketline.pipeline.config.kinds import DIRECT, KINDS, PLACES
from bucketline.pipeline.config.model import Node, Pipeline, in_order
from bucketline.pipeline.config.secrecy import CREDENTIAL_OPTIONS, names_a_secret


class Use(Enum):
    NAME = auto()
    """It stands in a location as it is."""
    CONTENT = auto()
    """It is stored in an object."""
    OPTION = auto()
    TEST = auto()
    SENT = auto()
    """It goes to a server or a plugin, to which it may mean anything."""
    ACCESS = auto()
    """It is in a webhook's address or headers, or in the part of an address that signs in."""
    CREDENTIAL = auto()


Found = Iterator[tuple[Reference, Use]]
Uses = dict[str, list[set[Use]]]

_OPTION_USES = {
    **dict.fromkeys([*PLACES, *DIRECT, "url", "file", "after", "table"], Use.NAME),
    **dict.fromkeys(["data", "base64", "records"], Use.CONTENT),
    **dict.fromkeys(["json", "body", "dest_options"], Use.SENT),
}
_DEEPEST = 8
"""Keys. Without a bound, params that are made from one another could multiply their parts."""
_ONE_VALUE = re.compile(r"(\w+ )?\{\{[^{}]*\}\}")
"""Alone, or after a word such as Bearer."""
_AFTER_SCHEME = re.compile(r"://[^/@\s]*$")
_BEFORE_HOST = re.compile(r"[^/@\s]*@")
_OPEN_QUERY_VALUE = re.compile(r"[?&]([\w.-]+)=[^&\s]*$")


def param_uses(pipeline: Pipeline) -> Uses:
    """For each param that is used, the uses of each of its parts that the file names."""
    found = [*_uses(pipeline.cluster, Use.OPTION), *_uses(pipeline.state, Use.NAME)]
    for connection in pipeline.connections.values():
        found += _in_options(connection) if isinstance(connection, dict) else _uses(connection, Use.NAME)
    for node in pipeline.all_nodes():
        found += _in_node(node)
        if node.for_each is not None:
            found += _made_into(node.for_each, ("item",), [use for each in in_order([node]) for use in _in_node(each)])
    for name, default in reversed(pipeline.params.items()):
        found += _made_into(default, ("params", name), found[:])
    parts: dict[str, dict[Reference, set[Use]]] = defaultdict(lambda: defaultdict(set))
    for reference, use in found:
        for name in (reference[1:2] or pipeline.params) if reference[0] == "params" else ():
            parts[name][reference[2:]].add(use)
    return {name: list(uses.values()) for name, uses in parts.items()}


def _in_node(node: Node) -> Found:
    yield from _uses([node.when, node.for_each, node.condition and node.condition.tests], Use.TEST)
    yield from _uses(node.settings, Use.OPTION)
    yield from _in_options(node.options, KINDS[node.kind].secret_options if node.kind in KINDS else ())


def _in_options(options: Mapping[str, Any], secret_options: tuple[str, ...] = ()) -> Found:
    for name, tree in options.items():
        yield from _uses({name: tree}, Use.ACCESS if name in secret_options else _OPTION_USES.get(name, Use.OPTION))


def _made_into(tree: Any, name: Reference, found: list[tuple[Reference, Use]]) -> Found:
    """What a param or an item is made from is used as that one is."""
    uses = {(each[len(name) :], use) for each, use in found if each[: len(name)] == name or each == name[:1]}
    for rest, use in uses:
        yield from (((*part, *rest)[:_DEEPEST], its) for part, its in _uses(tree, use))


def _uses(tree: Any, use: Use) -> Found:
    if isinstance(tree, dict):
        for key, item in tree.items():
            yield from _uses([key, item], Use.CREDENTIAL if key in CREDENTIAL_OPTIONS else use)
    elif isinstance(tree, list):
        for item in tree:
            yield from _uses(item, use)
    elif isinstance(tree, Text):
        parts = parts_of(tree)
        texts = [part if isinstance(part, str) else "" for part in parts]
        for index, part in enumerate(parts):
            if isinstance(part, Expression):
                its = _use_in_text(part, use, "".join(texts[:index]), "".join(texts[index:]))
                yield from ((reference, its) for reference in part.references)


def _use_in_text(expression: Expression, use: Use, before: str, after: str) -> Use:
    is_login = _AFTER_SCHEME.search(before) and _BEFORE_HOST.match(after)
    if is_login or ((key := _OPEN_QUERY_VALUE.search(before)) and names_a_secret(key[1])):
        return Use.ACCESS
    if use is not Use.NAME or expression.whole_name:
        return use
    # An expression that puts a whole address together may put a password in it.
    return Use.SENT if "://" in expression.source else Use.OPTION


def named_secrets(pipeline: Pipeline, given: Mapping[str, Any]) -> set[str]:
    """Of those given, the ones that have a secret's name or stand under one, whatever else they are used for."""
    trees = [pipeline.connections, pipeline.cluster, pipeline.state, *(node.options for node in pipeline.all_nodes())]
    found = {name for key, value in _entries(trees) if names_a_secret(key) for name in _passed_on(value)}
    for name, default in reversed(pipeline.params.items()):
        if name in found or any(names_a_secret(key) for key, _ in _entries({name: [default, given.get(name)]})):
            found |= {name, *_passed_on(default)}
    return found & given.keys()


def _entries(tree: Any) -> Iterator[tuple[str, Any]]:
    """Those of every mapping in `tree`."""
    if isinstance(tree, dict):
        yield from ((str(key), item) for key, item in tree.items())
    for item in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _entries(item)


def _passed_on(value: Any) -> Reference:
    """The param that `value` is, if any. One that only chooses among secrets is none itself."""
    if isinstance(value, Text) and _ONE_VALUE.fullmatch(value):
        match expressions_in(value)[0].references:
            case [("params", name, *_)]:
                return (name,)
    return ()
