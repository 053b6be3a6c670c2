"""A pipeline as its file describes it. Values are still the file's own tree, with their expressions and positions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from bucketline.pipeline.config.document import Map, Mark, Text

CONDITION = "condition"


@dataclass(frozen=True)
class Function:
    name: Text
    kind: str
    options: Map
    settings: Map


@dataclass(frozen=True)
class Condition:
    join: Literal["all", "any"]
    tests: list[Any]
    then: list["Node"]
    otherwise: list["Node"]


@dataclass(frozen=True)
class Node:
    id: str
    mark: Mark
    kind: str
    """An operation's name or `condition`. Empty if the node has a mistake that hides which."""
    options: Map
    """The operation's options, with the function's beneath the node's own."""
    settings: Map
    """With everything that the node inherits."""
    when: Any = None
    for_each: Any = None
    function: str | None = None
    condition: Condition | None = None

    def nested(self) -> list["Node"]:
        """Every node in this one's branches, at any depth."""
        return list(in_order(self.condition.then + self.condition.otherwise)) if self.condition else []


@dataclass(frozen=True)
class Pipeline:
    file: Path
    name: str
    description: str | None = None
    params: Map = field(default_factory=Map)
    connections: Map = field(default_factory=Map)
    functions: dict[str, Function] = field(default_factory=dict)
    defaults: Map = field(default_factory=Map)
    nodes: list[Node] = field(default_factory=list)
    cluster: Map = field(default_factory=Map)

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self.file.parent


def in_order(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from node.nested()
