"""The load protocol for a destination that has no transactions: claim, publish, commit."""

from abc import abstractmethod
from collections.abc import Callable

from bucketline.destinations.base import CommitConflict, Destination, OptionsT
from bucketline.destinations.load import StagedT
from bucketline.ledger.entries import Claim


class StagedDestination(Destination[OptionsT, StagedT]):
    """Its loads are staged somewhere that outlasts the run, so any run can finish what another has claimed."""

    @abstractmethod
    def publish(self, claim: Claim, staged: StagedT | None, *, trusting: bool) -> None:
        """Make a claimed load visible. It may be repeated, and run twice at once. Only its own run has `staged`."""

    def commit(self, staged: StagedT, claim: Claim, conflicts: Callable[[], bool]) -> bool:
        # If this raises, the claim may have landed all the same, so the staging must stay.
        if not self.ledger.append(claim, unless=lambda: claim.load in self.ledger.state.barred or conflicts()):
            self.discard(claim.load)
            raise CommitConflict
        self.publish(claim, staged, trusting=False)
        return super().recover(claim)

    def recover(self, claim: Claim, *, trusting: bool = False) -> bool:
        self.publish(claim, None, trusting=trusting)
        return super().recover(claim)
