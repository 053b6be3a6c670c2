"""The URL of a database. Option models import this, so it loads no driver."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from bucketline.storage.connection import scheme_of

_ENGINES = {"duckdb": "duckdb", "sqlite": "sqlite", "postgresql": "postgresql", "postgres": "postgresql"}
_PASSWORDS = re.compile(r"^[^/@:]*:([^/@]+)@|[?&](?:ssl)?password=([^&]+)", re.IGNORECASE)


def is_database(place: object) -> bool:
    return isinstance(place, str) and scheme_of(place) in _ENGINES


@dataclass(frozen=True)
class DatabaseUrl:
    engine: str
    address: str = field(repr=False)
    """A file's absolute path, or what follows a server's scheme, password included."""

    @classmethod
    def parse(cls, url: str, base: Path | None = None) -> "DatabaseUrl":
        """Raises a ValueError that does not quote the URL."""
        scheme, _, rest = url.partition("://")
        engine = _ENGINES[scheme.lower()]
        if engine == "postgresql":
            # The driver would take the rest of such a password for a host's name, and quote it.
            if re.search(r":.*[/@].*@|@.*:.*@", rest):
                raise ValueError("In the URL's user, password and parameters, write @ as %40 and / as %2F")
            return cls(engine, rest)
        if not rest.startswith("/") or rest.endswith(("/", ":memory:")):
            raise ValueError(f"Name a file: {engine}:///relative/path or {engine}:////absolute/path")
        return cls(engine, os.path.abspath(os.path.join(base or "", os.path.expanduser(rest[1:]))))

    @property
    def is_file(self) -> bool:
        return self.engine != "postgresql"

    def __str__(self) -> str:
        """Without password or parameters."""
        if self.is_file:
            return f"{self.engine}:///{self.address}"
        return f"{self.engine}://{re.sub(r':[^/@]*@', '@', self.address).partition('?')[0]}"

    def hide_passwords(self, text: str) -> str:
        for match in () if self.is_file else _PASSWORDS.finditer(self.address):
            password = match[1] or match[2]
            text = text.replace(password, "***").replace(unquote(password), "***")
        return text
