"""Paths into a record: `customer.phones[0]`, `lines[*].sku`, `price.@currency`, `"a.b".c`.

Every option that names a field matches names by one rule, which is `match_name`.
"""

import json
import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from types import EllipsisType

from bucketline.core.errors import BadData

# A key, a position in a list, or `...` for every item of a list.
Step = str | int | EllipsisType
Steps = tuple[Step, ...]

QUOTED = r'"(?:[^"\\]|\\.)*"'
_INDEX = r"\[(?:-?\d{1,9}|\*)\]"
_SEGMENT = re.compile(rf'({QUOTED}|[^."\[]*)((?:{_INDEX})*)(\.(?!\Z)|\Z)')
_PLAIN_KEY = re.compile(r"[\w@#-]+( [\w@#-]+)*")
_WHOLE_RECORD = "."


def parse_path(text: str) -> Steps:
    """Text that is no well-formed path, such as `Price [EUR]` or `No.`, is one key."""
    if text == _WHOLE_RECORD:
        return ()
    steps: list[Step] = []
    position = 0
    while position < len(text):
        match = _SEGMENT.match(text, position)
        if not match or not (match[1] or match[2]):
            return (text,)
        if match[1]:
            steps.append(unquote(match[1]))
        steps += [... if index == "*" else int(index) for index in re.findall(r"\[(.+?)\]", match[2])]
        position = match.end()
    return tuple(steps)


def format_path(steps: Iterable[Step]) -> str:
    parts = (f".{quote(step)}" if isinstance(step, str) else f"[{'*' if step is ... else step}]" for step in steps)
    return "".join(parts).removeprefix(".") or _WHOLE_RECORD


def quote(key: str) -> str:
    return key if _PLAIN_KEY.fullmatch(key) else json.dumps(key, ensure_ascii=not key.isprintable())


def unquote(text: str) -> str:
    if not re.fullmatch(QUOTED, text):
        return text
    try:
        return str(json.loads(text, strict=False))
    except ValueError:
        raise ValueError(rf"{text} has a stray backslash. Inside quotes, write a backslash as \\") from None


def fold(name: str) -> str:
    """What is left of a name without its letter case and stray spaces."""
    return " ".join(name.split()).casefold()


def match_name(wanted: str, names: Collection[str]) -> str | None:
    """The exact name, or else the only one that differs just in letter case and spaces. Several raise BadData."""
    return wanted if wanted in names else _only_similar(wanted, tuple(names))


@lru_cache(256)  # Most records have the same keys as the one before.
def _only_similar(wanted: str, names: tuple[str, ...]) -> str | None:
    folded = fold(wanted)
    similar = [name for name in dict.fromkeys(names) if fold(name) == folded]
    if similar[1:]:
        listed = " and ".join(map(quote, similar))
        raise BadData(f"The path {quote(wanted)} matches {listed}. Spell it exactly as one of them.")
    return similar[0] if similar else None
