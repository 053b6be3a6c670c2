"""A location in a pipeline file as an operation takes it, with the guards on what data may put in one."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from bucketline.destinations.registry import is_own_scheme
from bucketline.destinations.sql.url import DatabaseUrl, is_database
from bucketline.pipeline.config.scope import Filled, Piece, Unknown
from bucketline.pipeline.config.validation import Invalid, Problem, Steps, unknown_option, validated
from bucketline.sources.registry import is_plugin_source
from bucketline.storage.connection import Connection, Location, Url, is_store_url, scheme_of
from bucketline.storage.locations import locate
from bucketline.storage.paths import checked_path
from bucketline.storage.patterns import has_wildcards

UNKNOWN_PLACE = "/unknown/until/the/run"
"""Stands, while checking, for a location of which not even the bucket is known."""

_WHOLE_BUCKET = "[^/]+//[^/]+/"
_ALLOW = "If the data may decide that, end the expression with `| trusted`."


@dataclass(frozen=True)
class Role:
    """What the operation makes of a location."""

    is_source: bool = False
    empties_bucket: bool = False
    """Objects are moved to it out of a bucket."""
    matches: bool = False
    takes_folder: bool = True
    is_regex: bool = False
    takes_database: bool = False


@dataclass(frozen=True)
class Locator:
    base: Path
    connection_named: Callable[[str], Connection]
    """Raises ValueError."""
    usual: str | None
    """The node's own `connection`, which holds every location that names no other."""

    def place(self, given: Any, role: Role, path: Steps) -> str | Location:
        """Raises Invalid."""
        if (role.takes_database and is_own_scheme(given)) or (role.is_source and is_plugin_source(given)):
            if any(piece.is_data for piece in _pieces(given)):
                chosen = "source" if role.is_source else "database"
                raise Invalid([Problem(path, f"A value from data chooses the {chosen}. {_ALLOW}")])
            return str(given)
        if not isinstance(given, str | dict):
            raise Invalid([Problem(path, "Write gs://bucket/key, a local path, or `connection` and `key`.")])
        parts = given if isinstance(given, dict) else {"key": given}
        parts = {name: value for name, value in parts.items() if value is not None}
        known = list(Location.model_fields)
        problems = [unknown_option((*path, name), known) for name in parts if name not in known]
        problems += [Problem((*path, name), "Write one value.") for name in parts if not isinstance(parts[name], str)]
        if problems:
            raise Invalid(problems)
        step = "connection"
        try:
            name = parts.get("connection", None if "bucket" in parts else self.usual)
            if isinstance(name, Unknown) or isinstance(parts.get("bucket"), Unknown):
                return UNKNOWN_PLACE
            connection = None if name is None else self.connection_named(name)
            step = "key"
            is_plain = connection is None and "bucket" not in parts
            # Only a source that names no place of its own may be a whole URL from a result, such as a file's.
            is_open = role.is_source and self.usual is None and (isinstance(given, str) or "bucket" in parts)
            if connection is None and not is_open:
                _refuse_chosen_bucket(parts)
            if is_plain and (isinstance(given, str) or scheme_of(parts.get("key", ""))):
                return self._plain(parts["key"], role)
            return self._location(parts, connection, role, path)
        except ValueError as mistake:
            raise Invalid([Problem((*path, step) if isinstance(given, dict) else path, str(mistake))]) from None

    def _plain(self, text: str, role: Role) -> str | Location:
        if isinstance(text, Unknown):
            return str(text) if is_store_url(text) and re.match(_WHOLE_BUCKET, text) else UNKNOWN_PLACE
        if not text:
            raise ValueError("The location is empty. Write gs://bucket/key or a local path.")
        key, literal = _guarded(text, role)
        if scheme_of(key):
            bucket = Url.parse(key).at("")
            return Location(connection=Connection(str(bucket)), key=key, literal=True) if literal else key
        refuse_escape(text, self.base)
        checked_path(key)
        if role.empties_bucket and not key.startswith(("/", "./", "../", "~")):
            raise ValueError(
                f"{key} is a local path, so the objects would leave their bucket for this disk. "
                f"Write {{key: {key}}} to keep them beside the source, or ./{key} if you mean the disk."
            )
        key = os.path.join(self.base, os.path.expanduser(key))
        return Location(connection=Connection("/"), key=key, literal=True) if literal else key

    def _location(self, parts: dict[str, Any], connection: Connection | None, role: Role, path: Steps) -> Location:
        given = parts.get("key", "")
        key, literal = (str(given), False) if isinstance(given, Unknown) else _guarded(given, role)
        if connection is not None:
            locate(key, connection)
            if connection.root().bucket is None and ".." in key.split("/"):
                refuse_escape(given, Path(connection.root().key))
        if "bucket" in parts:
            Url.in_bucket(parts["bucket"])
        values = {**parts, "connection": connection, "key": key, **({"literal": True} if literal else {})}
        try:
            return validated(Location, values, self.base)
        except Invalid as invalid:
            raise Invalid(Problem((*path, *each.path), each.cause) for each in invalid.problems) from None


def _pieces(text: str) -> list[Piece]:
    return text.pieces if isinstance(text, Filled) else [Piece(text, False)]


def _refuse_chosen_bucket(parts: dict[str, Any]) -> None:
    """An object may be named gs://elsewhere/x, and its name must not send data there."""
    text = parts.get("bucket") or parts.get("key", "")
    if "bucket" not in parts and not is_store_url(text):
        return
    written = "".join(piece.text for piece in takewhile(lambda piece: not piece.is_data, _pieces(text)))
    if written != text and not re.match(_WHOLE_BUCKET, written):
        raise ValueError(f"A value from data chooses the bucket of {text}. {_ALLOW}")


def _guarded(key: str, role: Role) -> tuple[str, bool]:
    """The key, and whether it must be taken literally. Data names things; it does not select them."""
    pieces = _pieces(key)
    is_folder = key == "" or key.endswith("/")
    if pieces and pieces[-1].is_data and is_folder and not (role.takes_folder and pieces[-1].text):
        raise ValueError(f"A value from data makes {str(key)!r} a whole folder, not one name. {_ALLOW}")
    if role.is_source and (is_folder or role.is_regex or any(_is_written_pattern(piece) for piece in pieces)):
        _refuse_blank(key)
    if role.is_regex:
        return "".join(re.escape(piece.text) if piece.is_data else piece.text for piece in pieces), False
    wild = {piece.is_data for piece in pieces if has_wildcards(piece.text)} if role.matches else set()
    if wild == {True, False}:
        raise ValueError(f"A value from data adds * or ? to the pattern {key}. {_ALLOW}")
    return str(key), wild == {True}


def _is_written_pattern(piece: Piece) -> bool:
    return not piece.is_data and has_wildcards(piece.text)


def _refuse_blank(selection: str) -> None:
    if any(piece.is_data and not piece.text.strip("/.") for piece in _pieces(selection)):
        raise ValueError(f"A value from data names nothing, so {str(selection)!r} selects too much. {_ALLOW}")


def refuse_widening(pattern: str) -> None:
    """For `include` and `exclude`, which have no literal form."""
    _refuse_blank(pattern)
    if any(piece.is_data and (has_wildcards(piece.text) or ";" in piece.text) for piece in _pieces(pattern)):
        raise ValueError(f"A value from data adds *, ? or ; to the pattern {pattern}. {_ALLOW}")


def refuse_escape(path: str, base: Path) -> None:
    """Data may not lead a local path out of the folder that the text before it names."""
    pieces = _pieces(path)
    first = next((index for index, piece in enumerate(pieces) if piece.is_data), None)
    if first is None:
        return
    written = os.path.dirname("".join(piece.text for piece in pieces[:first]))
    folder, whole = (Path(os.path.normpath(base / os.path.expanduser(each))) for each in (written, path))
    if not whole.is_relative_to(folder):
        raise ValueError(f"A value from data leads {path} out of {folder}. {_ALLOW}")


def url_of(place: str | Path | Location, beside: str | Path | Location | None = None) -> str:
    """Where a place is, without opening it. `beside` lends its bucket to a Location that has none."""
    if is_database(place):  # A file has the name that other nodes know it by, and a server's URL no password.
        database = DatabaseUrl.parse(str(place))
        return database.address if database.is_file else str(database)
    try:
        url, connection = locate(place, beside=beside)
    except ValueError:  # The run reports it.
        return place.key if isinstance(place, Location) else str(place)
    is_path = url.bucket is None and connection is None
    return os.path.normpath(url.key) + "/" * url.key.endswith("/") if is_path else str(url)
