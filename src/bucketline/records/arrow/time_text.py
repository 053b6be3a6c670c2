"""ISO 8601 text for dates, times and durations, exact over the whole range of their Arrow types."""

from collections.abc import Callable
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_DAY = 86400
_EPOCH = date(1970, 1, 1)
_DAYS_IN_400_YEARS = 146097
_FIRST_DAY = (date.min - _EPOCH).days
_LAST_DAY = (date.max - _EPOCH).days


def date_text(days: int) -> str:
    """The day that is `days` after 1970-01-01. A year that four digits cannot hold gets a sign."""
    # The calendar repeats every 400 years, which brings any day within reach of `date`.
    cycles, days = divmod(days, _DAYS_IN_400_YEARS)
    day = _EPOCH + timedelta(days)
    year = day.year + 400 * cycles
    return (f"{year:04}" if 0 <= year <= 9999 else f"{year:+05}") + day.isoformat()[4:]


def _fraction(ticks: int, per_second: int) -> str:
    return "." + str(per_second + ticks)[1:].rstrip("0") if ticks else ""


def clock_text(ticks: int, per_second: int) -> str:
    """Hours, minutes and seconds. The hours go on past 23."""
    seconds, rest = divmod(abs(ticks), per_second)
    sign = "-" if ticks < 0 else ""
    return f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{_fraction(rest, per_second)}"


def timestamp_text(ticks: int, per_second: int) -> str:
    days, rest = divmod(ticks, _DAY * per_second)
    return f"{date_text(days)}T{clock_text(rest, per_second)}"


def duration_text(ticks: int, per_second: int) -> str:
    seconds, rest = divmod(abs(ticks), per_second)
    return f"{'-' if ticks < 0 else ''}PT{seconds}{_fraction(rest, per_second)}S"


def iso_text(column: pa.Array) -> pa.Array:
    """The text of a date, time, timestamp or duration array. A timestamp with a zone is given in UTC."""
    kind = column.type
    ticks = column.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    if pa.types.is_date(kind):
        per_day = 1 if kind.bit_width == 32 else _DAY * 1000
        if _within(ticks, _FIRST_DAY * per_day, _LAST_DAY * per_day):
            return column.cast(pa.string())
        return _each(ticks, lambda value: date_text(value // per_day))
    per_second = TICKS_PER_SECOND[kind.unit]
    per_day = _DAY * per_second
    if pa.types.is_duration(kind):
        return _each(ticks, lambda value: duration_text(value, per_second))
    if pa.types.is_time(kind):
        if _within(ticks, 0, per_day - 1):
            return _printed(column)
        return _each(ticks, lambda value: clock_text(value, per_second))
    if _within(ticks, _FIRST_DAY * per_day, (_LAST_DAY + 1) * per_day - 1):
        text = pc.binary_replace_slice(_printed(ticks.view(pa.timestamp(kind.unit))), 10, 11, "T")
    else:
        text = _each(ticks, lambda value: timestamp_text(value, per_second))
    return pc.binary_join_element_wise(text, "Z", "") if kind.tz else text


def _within(ticks: pa.Array, low: int, high: int) -> bool:
    bounds = pc.min_max(ticks).as_py()
    return bounds["min"] is None or (low <= bounds["min"] and bounds["max"] <= high)


def _printed(column: pa.Array) -> pa.Array:
    text = column.cast(pa.string())
    return text if column.type.unit == "s" else pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")


def _each(ticks: pa.Array, text: Callable[[int], str]) -> pa.Array:
    return pa.array([None if value is None else text(value) for value in ticks.to_pylist()], pa.string())
