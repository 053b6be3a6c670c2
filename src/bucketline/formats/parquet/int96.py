"""The 96-bit timestamps of Spark, Hive and Impala, which no one Arrow type can hold.

Read as nanoseconds they wrap around outside 1677-2262, and read in a coarser unit they lose digits. Both
readings together are exact, so a column is read twice and gets the first type that holds all of its values.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bucketline.core import deadline
from bucketline.formats.typed_tables import leaves, with_leaves
from bucketline.records.arrow.time_text import timestamp_text

_MILLION = 10**6
_NANOS_PER_DAY = 86400 * 10**9
_NEGATIVE_DAYS_FROM = (2**31 - 2440588) * _NANOS_PER_DAY  # 2440588 is the Julian day of 1970-01-01.
_MOST_MILLIS = {"us": 2**63 // 1000 - 1, "ns": 2**63 // _MILLION - 1}


class Int96Column:
    """A top-level column with such timestamps anywhere inside it."""

    def __init__(
        self, as_millis: pq.ParquetReader, as_nanos: pq.ParquetReader, stored_in: list[int], index: int
    ) -> None:
        self.leaves = stored_in
        self._readers = (as_millis, as_nanos)
        self._index = index
        self._units = ["us", "ns"]

    def _readings(self, group: int, size: int) -> Iterator[tuple[pa.Array, pa.Array]]:
        both = [each.iter_batches(size, [group], self.leaves, use_threads=False) for each in self._readers]
        for millis, nanos in zip(*both, strict=True):
            deadline.check()
            yield millis.column(self._index), nanos.column(self._index)

    def narrow_units(self, group: int, size: int) -> None:
        """Rule out the units that would change a value of this row group."""
        for coarse, fine in self._readings(group, size):
            for millis, nanos in zip(leaves(coarse), leaves(fine), strict=True):
                if millis.type != nanos.type:
                    self._units = [unit for unit in self._units if _ticks(millis, nanos, unit) is not None]

    def values(self, group: int, size: int) -> Iterator[pa.Array]:
        for coarse, fine in self._readings(group, size):
            yield with_leaves(coarse, map(self._exact, leaves(coarse), leaves(fine)))

    def _exact(self, millis: pa.Array, nanos: pa.Array) -> pa.Array:
        if millis.type == nanos.type:
            return millis
        for unit in self._units:
            if (ticks := _ticks(millis, nanos, unit)) is not None:
                return ticks.view(pa.timestamp(unit, millis.type.tz))
        texts = [None if each is None else timestamp_text(each, 10**9) for each in _nanos(millis, nanos)]
        return pa.array(texts, pa.string())


def _split(millis: pa.Array, nanos: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Milliseconds and the nanoseconds past them. The product wraps around just as the reading did."""
    whole = millis.view(pa.int64())
    return whole, pc.subtract(nanos.view(pa.int64()), pc.multiply(whole, _MILLION))


def _ticks(millis: pa.Array, nanos: pa.Array, unit: str) -> pa.Array | None:
    """The values counted in `unit`, or None if that would change one."""
    whole, rest = _split(millis, nanos)
    in_range = (pc.max(pc.abs(whole)).as_py() or 0) <= _MOST_MILLIS[unit]
    if unit == "ns":
        return nanos.view(pa.int64()) if in_range else None
    if in_range:
        micros = pc.divide(rest, 1000)
        exact = not pc.not_equal(pc.multiply(micros, 1000), rest).true_count
        return pc.add(pc.multiply(whole, 1000), micros) if exact else None
    values = _nanos(millis, nanos)
    if any(value and (value % 1000 or abs(value // 1000) >= 2**63) for value in values):
        return None
    return pa.array([value and value // 1000 for value in values], pa.int64())


def _nanos(millis: pa.Array, nanos: pa.Array) -> list[int | None]:
    pairs = zip(*(part.to_pylist() for part in _split(millis, nanos)), strict=True)
    return [None if whole is None else _signed(whole * _MILLION + rest) for whole, rest in pairs]


def _signed(nanos: int) -> int:
    """Undo Spark's overflow: near the ends of its range it writes a negative day and time of day.

    Arrow takes both for unsigned. Spark counts whole microseconds, so the stray digits of 2**64 show
    whether the time of day was negative.
    """
    if nanos < _NEGATIVE_DAYS_FROM:
        return nanos
    nanos -= 2**32 * _NANOS_PER_DAY + (2**64 if nanos % 1000 == 2**64 % 1000 else 0)
    span = 2**64 * 1000
    return (nanos + span // 2) % span - span // 2
