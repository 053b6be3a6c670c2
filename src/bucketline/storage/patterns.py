"""Matching and ordering object names. `?` and `*` stay within a path segment, `**` spans any number of segments."""

import re

_WILDCARD = re.compile(r"[*?]")
# `**/` as a whole segment is any number of folders. Elsewhere, as in `in/**.csv`, it is any run of characters.
_SPANNING = re.compile(r"(?<![^/])\*{2,}/|\*{2,}")
_DIGITS = re.compile(r"[0-9]+")


def by_name(key: str) -> tuple[str, str]:
    """A sort key under which numbers compare by their value, so that `s_9` comes before `s_10`."""
    return _DIGITS.sub(lambda number: number[0].zfill(32), key), key


def has_wildcards(text: str) -> bool:
    return _WILDCARD.search(text) is not None


class Pattern:
    """Matches the names that are the literal `root` followed by something that `text` describes."""

    def __init__(self, text: str, *, root: str = "") -> None:
        fixed = _WILDCARD.split(text, maxsplit=1)[0]
        rest = text[len(fixed) :]
        self.prefix = root + fixed
        """Every match starts with this, so only this is listed."""
        self.is_shallow = "/" not in rest and "**" not in rest
        """No match lies in a folder below the prefix."""
        self._regex = re.compile(re.escape(root) + _translate(text), re.DOTALL)

    def matches(self, key: str) -> bool:
        return self._regex.fullmatch(key) is not None


def _translate(text: str) -> str:
    """Each stretch between stars takes its first fit, for good, so that many stars cannot cost exponential time."""
    stretches = _SPANNING.split(text)
    gaps = ["", *("(?:.*?/)??" if gap.endswith("/") else ".*?" for gap in _SPANNING.findall(text))]
    *settled, last = (gap + _stretch(stretch) for gap, stretch in zip(gaps, stretches, strict=True))
    return "".join(f"(?>{part})" for part in settled) + last


def _stretch(text: str) -> str:
    first, *others = ("[^/]".join(map(re.escape, part.split("?"))) for part in text.split("*"))
    if not others:
        return first
    return first + "".join(f"(?>[^/]*?{part})" for part in others[:-1]) + "[^/]*?" + others[-1]
