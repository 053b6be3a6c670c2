"""A ledger's entries as rows of a table in the dataset. A query is billed, so none runs while the head stands still."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import groupby

from google.cloud.bigquery import SchemaField

from bucketline.destinations.bigquery.dataset import Dataset
from bucketline.destinations.bigquery.head import Head
from bucketline.destinations.bigquery.schema import uncollated
from bucketline.destinations.bigquery.script import Script
from bucketline.destinations.tables.naming import LEDGER_TABLE

PIECE = 1 << 20
"""The most characters in a row. A longer entry takes several."""

_CHECKPOINT = 0
_SCHEMA = [
    SchemaField("table_name", "STRING"),
    SchemaField("number", "INT64"),
    SchemaField("piece", "INT64"),
    SchemaField("entry", "STRING"),
    SchemaField("covers", "INT64", description="The last entry that this row is, or sums up."),
]


@dataclass(frozen=True)
class _Tail:
    """The end of a ledger, as it was under one token."""

    token: str | None = None
    made: object = None
    """When the ledger's table was created, if there is one."""
    checkpoint: bytes | None = None
    entries: Mapping[int, bytes] = field(default_factory=dict)
    """From the last one that the checkpoint covers."""
    answers: dict[str, list[str]] = field(default_factory=dict)

    @property
    def last(self) -> int:
        return max(self.entries, default=0)


# A pipeline opens its destination anew in each round, and so does a watch after a failure.
_tails: dict[tuple[object, ...], _Tail] = {}


class BigQueryLog:
    def __init__(self, dataset: Dataset, table: str, home: str = LEDGER_TABLE) -> None:
        self.name = f"the ledger of {table} in {dataset.name}"
        self.key = dataset.identity(table)
        self.head = Head(dataset, self.key)
        self._dataset = dataset
        self._home_name, self._home = home, dataset.sql_name(home)
        self._place = (dataset.endpoint, dataset.name, self.key)
        self._tail = _tails.get(self._place, _Tail())
        self._is_prepared = False

    def read(self, first: int) -> Iterator[tuple[int, bytes]]:
        entries = self._refresh().entries
        if entries and first < min(entries):
            entries = self._select(f"number >= {first:d}")
        return ((number, data) for number, data in entries.items() if number >= first)

    def read_some(self, numbers: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        found = self._tail.entries
        if missing := [f"{number:d}" for number in numbers if number not in found]:
            found = {**found, **self._select(f"number IN ({', '.join(missing)})")}
        return ((number, found[number]) for number in numbers if number in found)

    def read_checkpoint(self) -> Iterable[bytes]:
        return io.BytesIO(self._refresh().checkpoint or b"")

    def write(self, number: int, data: bytes) -> bool:
        token = self.token_for(number)
        return token is not None and self.commit(token, "write to the ledger", Script(self._dataset), {number: data})

    def write_checkpoint(self, number: int, lines: Iterable[bytes]) -> None:
        """It is left for later if another run writes meanwhile."""
        if not (token := self.token_for(number + 1)):
            return
        data = b"".join(lines)
        with closing(Script(self._dataset)) as script:
            script.statements.append(f"DELETE FROM {self._home} WHERE {self._own(script)} AND number = {_CHECKPOINT}")
            self._insert(script, {_CHECKPOINT: data}, covers=number)
            if written := self.head.transact(token, "write a checkpoint", script):
                last = {number: self._tail.entries[number]}
                self._keep(replace(self._tail, token=written, checkpoint=data, entries=last, answers={}))

    def kept_entries(self) -> Mapping[int, bytes]:
        """For a log that is trimmed, and has no checkpoint."""
        return self._refresh().entries

    def trim(self, kept: int) -> None:
        """Delete the entries before this one. It is left for later if another run writes meanwhile."""
        if min(entries := self._tail.entries, default=kept) >= kept or not (token := self._tail.token):
            return
        script = Script(self._dataset)
        script.statements.append(f"DELETE FROM {self._home} WHERE {self._own(script)} AND number < {kept:d}")
        if written := self.head.transact(token, "delete old entries", script):
            rest = {number: data for number, data in entries.items() if number >= kept}
            self._keep(replace(self._tail, token=written, entries=rest))

    def token_for(self, number: int) -> str | None:
        """The token under which this entry would be the next, or None if it is taken."""
        self.prepare()
        return self._tail.token if self._tail.last + 1 == number else None

    def commit(self, token: str, purpose: str, script: Script, entries: Mapping[int, bytes]) -> bool:
        """Run a script and add entries, in one transaction. After False, only the ledger can tell if it did."""
        with closing(script.copy()) as whole:
            self._insert(whole, entries)
            written = self.head.transact(token, purpose, whole)
        if written:
            self._keep(replace(self._tail, token=written, entries={**self._tail.entries, **entries}, answers={}))
        return bool(written)

    def ask_once(self, purpose: str, sql: str) -> list[str]:
        """The first column of a query, which is not run again until something has been recorded."""
        answers = self._tail.answers
        if sql not in answers:
            answers[sql] = [str(row[0]) for row in self._dataset.query(purpose, sql)]
        return answers[sql]

    def prepare(self) -> None:
        """Make sure of the ledger's table and the head."""
        if self._is_prepared:
            return
        dataset = self._dataset
        if self._tail.made is None:
            dataset.create(self._home_name, [*map(uncollated, _SCHEMA)], clustering_fields=["table_name", "number"])
        if self._tail.token is None:
            self.head.create()
        for name in (self._home_name, self.head.name):
            for _ in self.head.tries():  # A dataset may give each new table an expiry.
                if not ((table := dataset.table(name)) and table.expires):
                    break
                dataset.update(table, expires=None)
        self._refresh()
        self._is_prepared = True

    def _refresh(self) -> _Tail:
        # The token comes first, so that what is read after it is at least as new.
        token, tail = self.head.token(), self._tail
        made = (table := self._dataset.table(self._home_name)) and table.created
        self._is_prepared &= bool(token and made)
        if (token, made) == (tail.token, tail.made):
            return self._keep(tail)
        if not made:
            return self._keep(_Tail(token))
        if tail.entries:
            later = self._select(f"number >= {tail.last:d}")
            if made == tail.made and later.get(tail.last) == tail.entries[tail.last]:
                return self._keep(_Tail(token, made, tail.checkpoint, {**tail.entries, **later}))
        covered = f"SELECT IFNULL(MAX(covers), 0) FROM {self._home} WHERE {{own}} AND number = {_CHECKPOINT}"
        entries = self._select(f"(number = {_CHECKPOINT} OR number >= ({covered}))")
        return self._keep(_Tail(token, made, entries.pop(_CHECKPOINT, None), entries))

    def _keep(self, tail: _Tail) -> _Tail:
        self._tail = _tails[self._place] = tail
        return tail

    def _select(self, condition: str) -> dict[int, bytes]:
        script = Script(self._dataset)
        own = self._own(script)
        sql = f"SELECT number, piece, entry FROM {self._home} WHERE {own} AND {condition.replace('{own}', own)}"
        rows = sorted(self._dataset.query("read the ledger", sql, script.parameters))
        return {number: "".join(row[2] for row in pieces).encode() for number, pieces in groupby(rows, lambda r: r[0])}

    def _insert(self, script: Script, entries: Mapping[int, bytes], covers: int | None = None) -> None:
        pieces = [
            (number, start // PIECE, text[start : start + PIECE])
            for number, data in entries.items()
            for text in [data.decode()]
            for start in range(0, len(text), PIECE)
        ]
        rows = script.rows(dict(zip(("number", "piece", "entry"), map(list, zip(*pieces, strict=True)), strict=True)))
        script.statements.append(
            f"INSERT INTO {self._home} (table_name, number, piece, entry, covers) "
            f"SELECT {script.value(self.key)}, number, piece, entry, {covers or 'number'} FROM {rows}"
        )

    def _own(self, script: Script) -> str:
        return is_exactly("table_name", script.value(self.key))


def is_exactly(column: str, value: str) -> str:
    """Also in a dataset whose collation ignores case. The first half lets BigQuery skip blocks."""
    return f"{column} = {value} AND CAST({column} AS BYTES) = CAST({value} AS BYTES)"
