"""Keeps secrets out of errors and the run history."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from bucketline.objects.selection import shared_start
from bucketline.pipeline.config.values import as_text, leaves

HIDDEN = "***"

_SECRET_OPTIONS = {
    "private_key",
    "key_json",
    "access_token",
    "refresh_token",
    "client_secret",
    "pgp_passphrase",
    "hash_key",
}
CREDENTIAL_OPTIONS = {*_SECRET_OPTIONS, "credentials", "pgp_key"}
_SECRET_NAME = re.compile(
    r"(secret|pass(word|wd|phrase)|token|authorization|(api|access|private|secret|hash)[-_.]?key|key_json)$",
    re.IGNORECASE,
)
_SIGNED_URL = re.compile(r"https?://\S*x-goog-signature=\S*|x-goog-signature=\w*", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)([^\s/:@]*:)[^\s/]+(?=@)")
_QUERY_KEY = re.compile(r"[?&]([\w.-]+)=")
_SHORT = 6
_RECOGNISABLE = 24


class Secrets:
    """Everything that came from `env`, or was given as a credential, since nothing tells which of it is harmless."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def add(self, value: Any) -> None:
        for leaf in leaves(value):
            if leaf is not None and not isinstance(leaf, bool | bytes):
                text = as_text(leaf)
                self._known.update(filter(None, map(str.strip, [text, repr(str(text))[1:-1], *text.splitlines()])))

    def add_credentials(self, options: Any) -> None:
        for name, value in options.items() if isinstance(options, dict) else ():
            if name in _SECRET_OPTIONS or (isinstance(value, str) and "PRIVATE KEY" in value):
                self.add(value)
            else:
                self.add_credentials(value)

    @contextmanager
    def hidden_from_logs(self) -> Iterator[None]:
        """Operations log the names that they are given, and cannot know where those came from."""

        def cleaned(record: logging.LogRecord) -> bool:
            if record.name.startswith("bucketline") and (text := self.hide(record.getMessage())) != record.getMessage():
                record.msg, record.args = text, ()
            return True

        handlers = [*logging.getLogger("bucketline").handlers, *logging.getLogger().handlers, logging.lastResort]
        with ExitStack() as filtering:
            for handler in filter(None, handlers):
                handler.addFilter(cleaned)
                filtering.callback(handler.removeFilter, cleaned)
            yield

    def hide(self, text: str) -> str:
        text = _URL_PASSWORD.sub(rf"\1{HIDDEN}", _SIGNED_URL.sub("[signed URL]", text))
        for secret in sorted(self._known.copy(), key=len, reverse=True):
            if len(secret) >= _SHORT:
                text = _without(secret, text)
            elif any(map(str.isalnum, secret)):  # `eu` is hidden as a word, but not inside `queued`.
                text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
        return text


def names_a_secret(name: str) -> bool:
    """Of a param, an option, a header or a key in a mapping."""
    return bool(_SECRET_NAME.search(name))


def is_plainly_secret(text: str) -> bool:
    is_in_query = any(map(names_a_secret, _QUERY_KEY.findall(text)))
    return is_in_query or "PRIVATE KEY" in text or bool(_SIGNED_URL.search(text) or _URL_PASSWORD.search(text))


def _without(secret: str, text: str) -> str:
    """A message may quote only the start of a long value."""
    first, *others = text.split(secret[:_RECOGNISABLE])
    rest = secret[_RECOGNISABLE:]
    return HIDDEN.join([first, *(other[len(shared_start([other, rest])) :] for other in others)])
