"""Writes that are in memory, on their way to the outbox's disk."""

import threading
from collections.abc import Sequence
from itertools import chain

from bucketline.outbox.pending import Draft, PendingWrite, Piece
from bucketline.outbox.schema import ENTRY_OVERHEAD


class Backlog:
    """Any thread adds, and one takes away from the front."""

    def __init__(self) -> None:
        self.writes: list[PendingWrite] = []
        self.pieces: list[Piece] = []
        self.size = 0
        self.added = self.settled = 0
        self._lock = threading.Lock()

    def add(self, writes: Sequence[PendingWrite], pieces: Sequence[Piece]) -> None:
        with self._lock:
            self.writes += writes
            self.pieces += pieces
            self.size += _weight(writes)
            self.added += len(writes)

    def to_store(self) -> list[PendingWrite | Piece]:
        """In the order to store them. A piece is not needed once its whole batch is here."""
        with self._lock:
            self.pieces = [piece for piece in self.pieces if not piece.draft.is_sealed]
            return [*self.writes, *self.pieces]

    def settle(self, writes: Sequence[PendingWrite], pieces: Sequence[Piece], entries: dict[Draft, int]) -> None:
        """The first writes are safe now, the pieces in `entries`."""
        for piece in pieces:
            piece.draft.entry = entries[piece.draft]
            piece.draft.size += piece.size
            piece.draft.records += piece.records
        with self._lock:
            del self.writes[: len(writes)], self.pieces[: len(pieces)]
            self.size -= _weight(writes)
            self.settled += len(writes)

    def cut_off_draft(self, draft: Draft) -> None:
        """The start of the first write has become a batch of its own."""
        first = self.writes[0]
        with first.open() as content:
            rest = content.read()[draft.size :]
        with self._lock:
            first.content, first.size, first.draft = [rest], len(rest), None
            first.records -= draft.records
            self.size -= draft.size
        if not rest:
            self.settle([first], [], {})

    def records(self) -> int:
        """Those of whole batches and messages that are nowhere but here."""
        return sum(map(_unsaved, self.writes[:]))

    def rows(self) -> list[list[int]]:
        """The numbers of those records in the input, for each write."""
        return [[*chain(*pending.rows)][-count:] for pending in self.writes[:] if (count := _unsaved(pending))]


def _unsaved(pending: PendingWrite) -> int:
    return pending.records - (pending.draft.records if pending.draft else 0)


def _weight(writes: Sequence[PendingWrite]) -> int:
    return sum(pending.size + ENTRY_OVERHEAD for pending in writes)
