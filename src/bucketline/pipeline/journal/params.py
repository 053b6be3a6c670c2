"""What a journal keeps of a run's params: the value, a fingerprint of one that may be a secret, or only the name."""

import hashlib
import re
from collections.abc import Mapping
from datetime import datetime
from enum import Enum, auto
from typing import Any

from bucketline.core.errors import UsageError
from bucketline.core.results import to_json
from bucketline.pipeline.config.model import Pipeline
from bucketline.pipeline.config.param_uses import Use, Uses, named_secrets
from bucketline.pipeline.config.secrecy import is_plainly_secret
from bucketline.pipeline.config.values import as_text, from_json
from bucketline.pipeline.journal.entries import Begin

_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-][\d:]+)?)?")
_GUESSABLE = 5
"""Characters. A fingerprint would give so short a value away too."""


class Secrecy(Enum):
    NONE = auto()
    POSSIBLE = auto()
    """It is not kept, and a resumed run needs the same value."""
    CERTAIN = auto()
    """It is not kept, and may be replaced."""


class Params:
    """Some params with their values, each judged by its name, its value and its uses."""

    def __init__(self, pipeline: Pipeline, uses: Uses, values: Mapping[str, Any]) -> None:
        self._pipeline = pipeline
        self._uses = uses
        self._values = values
        self._named = named_secrets(pipeline, values)

    def with_values(self, values: Mapping[str, Any]) -> "Params":
        return Params(self._pipeline, self._uses, values)

    def recordable(self) -> dict[str, Any]:
        withheld = self.withheld()
        return {name: from_json(to_json(value)) for name, value in self._values.items() if name not in withheld}

    def withheld(self) -> list[str]:
        return [name for name in self._values if self._secrecy(name) is not Secrecy.NONE]

    def masked(self) -> set[str]:
        """A message should name a key's file, and what is secret in credentials is masked as they are read."""
        shown = {name for name in self._values if set().union(*self._uses.get(name, ())) <= {Use.CREDENTIAL}}
        # Masking a value such as 1 would garble every count and name that has it.
        return self._named | {name for name in self.withheld() if len(self._text(name)) > _GUESSABLE} - shown

    def fingerprints(self, started: datetime) -> dict[str, str]:
        """Enough to notice another value. For one that may be a secret, each guess costs as for a stored password."""
        costs = {Secrecy.NONE: 2, Secrecy.POSSIBLE: 1 << 14}
        return {
            name: hashlib.scrypt(self._text(name).encode(), salt=to_json(started), n=cost, r=8, p=1, dklen=3).hex()
            for name in self._values
            if (cost := costs.get(self._secrecy(name)))
        }

    def begin(self, started: datetime) -> Begin:
        withheld = self.withheld()
        prints = {name: each for name, each in self.fingerprints(started).items() if name in withheld}
        return Begin(started, self.recordable(), withheld, prints)

    def to_resume(self, begin: Begin) -> dict[str, Any]:
        """The run's own values, and from these the ones that its journal does not hold or that may be replaced."""
        taken = {*begin.withheld, *begin.fingerprints, *filter(self._is_replaceable, self._values)}
        kept = {name: value for name, value in begin.params.items() if name in self._pipeline.params}
        return kept | {name: value for name, value in self._values.items() if name in taken}

    def require_withheld(self, begin: Begin) -> None:
        now = self.fingerprints(begin.started)
        needed = [name for name in begin.withheld if name in self._uses]
        if (missing := [name for name in needed if name not in self._values])[1:]:
            raise UsageError(
                f"An unfinished run had the params {', '.join(missing)}, which are not kept since they may be secrets. "
                f"Give them again as {' '.join(f'--set {name}=VALUE' for name in missing)}, "
                "or give that run up with --abandon."
            )
        for name in needed:
            is_other = name in now and begin.fingerprints.get(name, now[name]) != now[name]
            if is_other or name not in self._values:
                which = ", with the value that it had," if name in begin.fingerprints else ""
                raise UsageError(
                    f"An unfinished run had {'another value in ' * is_other}the param {name}, which is not kept since "
                    f"it may be a secret. Give it again{which} as --set {name}=VALUE, "
                    "or give that run up with --abandon."
                )

    def _text(self, name: str) -> str:
        """The same for a value from Python as for its spelling in a command."""
        return as_text(from_json(to_json(self._values[name])))

    def _is_replaceable(self, name: str) -> bool:
        return self._secrecy(name) is Secrecy.CERTAIN

    def _secrecy(self, name: str) -> Secrecy:
        text = self._text(name)
        if name in self._named or is_plainly_secret(text):
            return Secrecy.CERTAIN
        if _DATE.fullmatch(text):
            return Secrecy.NONE
        levels = set(map(_secrecy_of, self._uses.get(name, ()))) or {Secrecy.CERTAIN}  # Unused, it need not be kept.
        if levels == {Secrecy.CERTAIN}:
            return Secrecy.CERTAIN
        return Secrecy.NONE if levels == {Secrecy.NONE} or len(text) <= _GUESSABLE else Secrecy.POSSIBLE


def _secrecy_of(uses: set[Use]) -> Secrecy:
    signs_in = {Use.ACCESS, Use.CREDENTIAL}
    if Use.NAME in uses:  # The journal holds the names of objects anyway.
        return Secrecy.NONE
    if uses & signs_in:
        return Secrecy.CERTAIN if uses <= {*signs_in, Use.TEST} else Secrecy.POSSIBLE
    return Secrecy.POSSIBLE if Use.SENT in uses and Use.CONTENT not in uses else Secrecy.NONE


def require_same_values(begin: Begin, now: Mapping[str, str]) -> None:
    if changed := [
        name for name, fingerprint in now.items() if begin.fingerprints.get(name, fingerprint) != fingerprint
    ]:
        raise UsageError(
            f"An unfinished run took the param {changed[0]} from the environment, which gives another value now. "
            f"Say which value that run goes on with, as --set {changed[0]}=VALUE, or give it up with --abandon."
        )
