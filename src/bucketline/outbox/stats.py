"""What has become of one writer's writes, and how to tell the user."""

from dataclasses import dataclass, field
from pathlib import Path

from bucketline.core.errors import BucketlineError, Undelivered
from bucketline.outbox.refusals import Refusals
from bucketline.outbox.schema import outbox_folder


@dataclass
class DeliveryStats:
    chosen_outbox: Path | None
    refusals: Refusals = field(default_factory=Refusals)
    outage: str | None = None
    earlier: int = 0
    """Deliveries of what other processes left."""
    refused: int = 0
    """Kept in the outbox. This and the next two are final once the writer has closed."""
    waiting: int = 0
    under_other_credentials: int = 0

    def failure(self) -> BucketlineError | None:
        """A refusal comes first, because it needs a person."""
        if self.refusals.last and (self.refused or self.refusals.withdrawn):
            return self.kept(self.refusals.last)
        if self.refused:
            return self.kept(BucketlineError("Earlier writes to this place are still refused; `outbox` says why."))
        if self.waiting:
            return self.undelivered()
        if self.under_other_credentials:
            return Undelivered(
                "This run's writes are delivered. Earlier ones to the same place, made with other credentials, still "
                f"wait: {self.under_other_credentials:,}. Deliver them with {self._flush()}."
            )
        return None

    def kept(self, cause: BucketlineError) -> BucketlineError:
        if not self.refused:
            return cause
        kept = f"Refused writes kept in the outbox: {self.refused:,}. {self.advice()}"
        return type(cause)(f"{cause} {kept}", brief=kept if cause is self.refusals.last else None)

    def undelivered(self) -> Undelivered:
        cause = self.outage or "They are slow, or behind an earlier write to the same name by another process."
        return Undelivered(
            f"Writes that are safe in {outbox_folder(self.chosen_outbox)} but not yet delivered: {self.waiting:,}. "
            f"{cause} The next write to the same place delivers them, as does {self._flush()}."
        )

    def advice(self) -> str:
        return f"Do not send them again: remove the cause and run {self._flush()}, or discard them with `outbox drop`."

    def _flush(self) -> str:
        return f"`bucketline outbox flush{f' --outbox {self.chosen_outbox}' if self.chosen_outbox else ''}`"
