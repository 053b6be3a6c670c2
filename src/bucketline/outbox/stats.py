"""What has become of one writer's writes, and how to tell the user."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from bucketline.core.errors import BucketlineError, Undelivered
from bucketline.outbox.refusals import Refusals
from bucketline.outbox.schema import outbox_folder

LISTED_ENTRIES = 100


def outbox_command(outbox: Path | None, *words: object) -> str:
    """A whole command, to be typed as it stands."""
    where = ["--outbox", str(outbox)] if outbox else []
    return f"`{shlex.join(['bucketline', 'outbox', *map(str, words), *where])}`"


@dataclass
class DeliveryStats:
    chosen_outbox: Path | None
    refusals: Refusals = field(default_factory=Refusals)
    outage: str | None = None
    earlier: int = 0
    """Deliveries of what other processes left."""
    refused: dict[int, bool] = field(default_factory=dict)
    """The entries kept, and whether their name was taken. This and the rest are final once the writer has closed."""
    waiting: int = 0
    under_other_credentials: int = 0
    has_own_entries: bool = True

    def failure(self) -> BucketlineError | None:
        """A refusal comes first, because it needs a person."""
        if self.refusals.last and (self.refused or self.refusals.withdrawn):
            return self.kept(self.refusals.last)
        if self.refused:
            return self.kept(
                BucketlineError(f"Earlier writes to this place are still refused; {self._command()} says why.")
            )
        if self.waiting:
            return self.undelivered()
        if self.under_other_credentials:
            return Undelivered(
                "Earlier writes to this place, made with other credentials, still wait: "
                f"{self.under_other_credentials:,}. Deliver them with {self._command('flush')}."
            )
        return None

    def kept(self, cause: BucketlineError) -> BucketlineError:
        if not self.refused:
            return cause
        kept = f"Refused writes kept in the outbox: {len(self.refused):,}. {self.advice()}"
        return type(cause)(f"{cause} {kept}", brief=kept if cause is self.refusals.last else None)

    def undelivered(self) -> Undelivered:
        cause = self.outage or "They are slow, or behind an earlier write to the same name by another process."
        return Undelivered(
            f"Writes that are safe in {outbox_folder(self.chosen_outbox)} but not yet delivered: {self.waiting:,}. "
            f"{cause} Do not send them again: deliver them with {self._command('flush')}."
        )

    def advice(self) -> str:
        refused = dict(self.refused)
        ways = []
        if not (refused and all(refused.values())):
            ways.append(f"remove the cause and run {self._command('flush')}")
        if taken := [number for number, name_taken in refused.items() if name_taken]:
            flush = self._command("flush", *_listed(taken), "--if-exists", "version")
            ways.append(f"store those whose name is taken beside it with {flush} (overwrite replaces it instead)")
        if numbers := _listed(refused):
            ways.append(f"or discard them with {self._command('drop', *numbers)}")
        else:
            ways.append(f"or discard every refused write in the outbox with {self._command('drop', '--refused')}")
        return f"Do not send them again: {', '.join(ways)}."

    def _command(self, *words: object) -> str:
        return outbox_command(self.chosen_outbox, *words)


def _listed(entries: Collection[int]) -> list[int]:
    return sorted(entries) if len(entries) <= LISTED_ENTRIES else []
