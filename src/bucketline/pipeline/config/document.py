"""A YAML file as a tree of text that remembers where everything was written.

No scalar is converted here, so `01234`, `1.10`, `no` and dates keep their spelling until something asks for a type.
"""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

MOST_VALUES = 200_000
DEEPEST = 60

_CORE_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|timestamp|map|seq|merge|value)")
_YAML_HINTS = {
    "'\\t'": "Indent with spaces, not tabs.",
    "mapping values are not allowed": "Check the indentation, and quote a value that holds a colon and a space.",
    "alias": "Quote a value that starts with *.",
    "escape": "Put a value with backslashes in single quotes.",
    "single document": "Keep one pipeline in a file.",
}
_QUOTE_EXPRESSIONS = 'Put quotes around a value with an expression: "{{ ... }}".'


class Mark(NamedTuple):
    line: int
    column: int


START = Mark(1, 1)


class Text(str):
    """A scalar as it was spelt. Only one that is `bare`, with no quotes, may stand for a number or a boolean."""

    mark: Mark
    bare: bool

    @classmethod
    def at(cls, mark: Mark, text: str, *, bare: bool = False) -> Self:
        self = cls(text)
        self.mark, self.bare = mark, bare
        return self


class Map(dict[str, Any]):
    mark = START

    @classmethod
    def at(cls, mark: Mark, entries: dict[str, Any]) -> Self:
        self = cls(entries)
        self.mark = mark
        return self

    def key_mark(self, name: str) -> Mark:
        return next((key.mark for key in self if key == name and isinstance(key, Text)), self.mark)

    def value_mark(self, name: str) -> Mark:
        return mark_of(self.get(name), self.key_mark(name))

    def only(self, names: Any) -> "Map":
        return Map.at(self.mark, {key: value for key, value in self.items() if key in names})


class Seq(list[Any]):
    mark = START


def mark_of(value: object, fallback: Mark) -> Mark:
    return value.mark if isinstance(value, Text | Map | Seq) else fallback


@dataclass(frozen=True, order=True)
class Mistake:
    mark: Mark
    message: str


class Unreadable(Exception):
    """The file is not YAML, so nothing more can be said about it."""

    def __init__(self, mark: Mark, message: str) -> None:
        self.mistake = Mistake(mark, message)


def read_tree(source: bytes | str, mistakes: list[Mistake]) -> Any:
    """Raises Unreadable. Faults that leave the rest readable are added to `mistakes`."""
    try:
        root = YAML(typ="safe", pure=True).compose(source)
    except MarkedYAMLError as fault:
        raise _syntax_error(fault, source) from None
    except ReaderError as fault:
        line = source[: fault.position].count(b"\n" if isinstance(source, bytes) else "\n") + 1  # type: ignore[arg-type]
        raise Unreadable(Mark(line, 1), "This is not UTF-8 text. Save the file as UTF-8.") from None
    except (YAMLError, RecursionError, AssertionError):
        raise Unreadable(START, "This is not YAML 1.2 that can be read.") from None
    return None if root is None else _Builder(mistakes).build(root, 0)


def _syntax_error(fault: MarkedYAMLError, source: bytes | str) -> Unreadable:
    # The library's own text quotes the line, which may hold a key.
    where = fault.problem_mark or fault.context_mark
    said = ", ".join(filter(None, [fault.context, fault.problem]))
    line = "".join(map(str, source.splitlines()[where.line : where.line + 1]))
    usual = _QUOTE_EXPRESSIONS if "{{" in line else "Check the indentation, quotes and brackets."
    hint = next((hint for sign, hint in _YAML_HINTS.items() if sign in said), usual)
    if "\\xc2\\xa0" in "".join(map(ascii, source.splitlines()[max(where.line - 1, 0) : where.line + 1])):
        hint = "There is a no-break space here or on the line above. Replace it with a plain space."
    opened = fault.context_mark
    since = f" (from line {opened.line + 1})" if opened and opened.line != where.line else ""
    return Unreadable(Mark(where.line + 1, where.column + 1), f"This is not valid YAML: {said}{since}. {hint}")


class _Builder:
    def __init__(self, mistakes: list[Mistake]) -> None:
        self._mistakes = mistakes
        self._count = 0

    def build(self, node: Node, depth: int) -> Any:
        mark = Mark(node.start_mark.line + 1, node.start_mark.column + 1)
        self._count += 1
        if self._count > MOST_VALUES or depth > DEEPEST:
            raise Unreadable(mark, f"A pipeline has at most {MOST_VALUES:,} values, nested {DEEPEST} deep.")
        if not _CORE_TAG.fullmatch(str(node.tag)):
            self._mistakes.append(Mistake(mark, "Tags are not supported. Quote a value that starts with !."))
        if isinstance(node, ScalarNode):
            bare = node.style is None and not str(node.tag).endswith(":str")
            return None if str(node.tag).endswith(":null") else Text.at(mark, node.value, bare=bare)
        if isinstance(node, MappingNode):
            return self._mapping(node, mark, depth)
        items = Seq(self.build(item, depth + 1) for item in node.value)
        items.mark = mark
        return items

    def _mapping(self, node: MappingNode, mark: Mark, depth: int) -> Map:
        own, merged = Map.at(mark, {}), []
        for key_node, value_node in node.value:
            if not isinstance(key_node, ScalarNode):  # `{{ x }}` reads as a mapping whose key is a mapping.
                raise Unreadable(mark, _QUOTE_EXPRESSIONS)
            key = Text.at(Mark(key_node.start_mark.line + 1, key_node.start_mark.column + 1), key_node.value)
            value = self.build(value_node, depth + 1)
            if str(key_node.tag).endswith(":merge"):
                merged += value if isinstance(value, Seq) else [value]
            elif key in own:
                first = own.key_mark(key).line
                self._mistakes.append(Mistake(key.mark, f"{key} is already given on line {first}. Keep one."))
            else:
                own[key] = value
        for other in merged:
            if not isinstance(other, Map):
                raise Unreadable(mark, "<< takes a mapping, or a list of mappings.")
            own.update({key: value for key, value in other.items() if key not in own})
        return own
