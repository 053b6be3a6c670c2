"""XML elements as JSON values. An element keeps one form in every record, once the converter has seen them all."""

from typing import Any

from bucketline.formats import limits
from bucketline.formats.options import ParsingOptions
from bucketline.formats.xml.tree import Element, local_name

TEXT = "#text"

_NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"
_XML = "http://www.w3.org/XML/1998/namespace"
_SPACE = " \t\r\n"


def written_name(element: Element) -> str:
    name = local_name(element.tag)
    return f"{element.prefix}:{name}" if element.prefix else name


class Shape:
    """What is known of the elements at one path inside the records."""

    __slots__ = ("attributes", "children", "depth", "is_list", "is_object", "key", "keys")

    def __init__(self, key: str, depth: int) -> None:
        self.key = key
        self.depth = depth
        self.is_list = False
        self.is_object = False
        self.children: dict[str, Shape] = {}
        self.attributes: dict[str, str] = {}
        self.keys: set[str] = set()


class Converter:
    def __init__(self, options: ParsingOptions) -> None:
        self.namespaces: dict[str, str] = {}
        self.reshaped = False  # Set when an element becomes a list or an object.
        self._options = options
        self._root = Shape("", 1)
        self._names = 0

    @property
    def fields(self) -> set[str]:
        return self._root.keys

    def record(self, element: Element) -> dict[str, Any]:
        if self._root.is_object or len(element) or element.attrib:
            return self._object(element, self._root) or {}
        return {written_name(element): element.text or ""}

    def _object(self, element: Element, shape: Shape) -> dict[str, Any] | None:
        """The hot loop of XML reading."""
        fields: dict[str, Any] = {}
        if attributes := element.items():
            if len(attributes) == 1 and attributes[0] in ((_NIL, "true"), (_NIL, "1")) and _is_empty(element):
                return None
            for name, text in attributes:
                fields[shape.attributes.get(name) or self._add_attribute(element, name, shape)] = text
        if not shape.is_object:
            shape.is_object = self.reshaped = True
        text = element.text
        if not len(element):
            if text:
                fields[TEXT] = text
            return fields
        mixed = text and text.strip(_SPACE)
        known = shape.children
        for child in element:
            inner = known.get(child.tag) or self._add_child(child, shape)
            value = self._object(child, inner) if inner.is_object or len(child) or child.keys() else child.text or ""
            if inner.key in fields:
                self._repeat(fields, inner, value)
            else:
                fields[inner.key] = [value] if inner.is_list else value
            if (tail := child.tail) and tail.strip(_SPACE):
                mixed = True
        if mixed:
            fields[TEXT] = "".join(element.itertext())
        return fields

    def _repeat(self, fields: dict[str, Any], shape: Shape, value: object) -> None:
        if not shape.is_list:
            shape.is_list = self.reshaped = True
            fields[shape.key] = [fields[shape.key]]
        fields[shape.key].append(value)

    def _add_child(self, child: Element, parent: Shape) -> Shape:
        limits.check_depth(parent.depth, self._options, f"Line {child.sourceline}")
        key = self._key(parent, "", child.tag, child.prefix)
        shape = parent.children[child.tag] = Shape(key, parent.depth + 1)
        shape.is_object = bool(len(child) or (child.attrib and child.keys() != [_NIL]))
        return shape

    def _add_attribute(self, element: Element, name: str, shape: Shape) -> str:
        prefixes = {uri: prefix for prefix, uri in element.nsmap.items() if prefix} | {_XML: "xml"}
        key = shape.attributes[name] = self._key(shape, "@", name, prefixes.get(_namespace(name)))
        return key

    def _key(self, shape: Shape, mark: str, tag: str, prefix: str | None) -> str:
        """The name as the file writes it, or with its namespace spelled out if that name is taken."""
        self._names += 1
        limits.check_columns(self._names)
        key = mark + (f"{prefix}:" if prefix else "") + local_name(tag)
        if key in shape.keys:
            key = f"{mark}{{{_namespace(tag)}}}{local_name(tag)}"
        elif _namespace(tag):
            self.namespaces.setdefault(f"xmlns:{prefix}" if prefix else "xmlns", _namespace(tag))
        shape.keys.add(key)
        return key


def _namespace(tag: str) -> str:
    return tag.rpartition("}")[0][1:]


def _is_empty(element: Element) -> bool:
    return not len(element) and not element.text
