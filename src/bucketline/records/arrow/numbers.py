"""Numbers that are spelled as in JSON, and the numeric type that holds the value of each."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from bucketline.records.arrow.column_types import STRING, cast_or_null, decimal_type, matches
from bucketline.records.arrow.exact_types import survives_float
from bucketline.records.arrow.text_columns import text_bytes

NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?"
FLOAT_DIGITS = 15
"""So many always survive in a float."""
EXACT_IN_FLOAT = 1 << 53
"""A float holds every integer up to this."""

_INT64 = range(-(1 << 63), 1 << 63)
_LONGEST_EXPONENT = 3
# BigQuery's NUMERIC comes first. Few steps mean that a column seldom has to widen again.
_SCALES = (9, 18)
_FLOAT_SCALE = 18


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def written_out(texts: pa.Array) -> pa.Array:
    """Each number without an exponent or trailing zeros. Other text stays, as does an absurd exponent."""
    if pc.match_substring(pc.ascii_lower(texts), "e").true_count:
        texts = pc.replace_substring_regex(texts, r"^-?0[eE]\+?[0-9]+$", "0")
        scientific = matches(texts, rf"-?(0|[1-9][0-9]*)(\.[0-9]+)?[eE][-+]?0*[0-9]{{1,{_LONGEST_EXPONENT}}}")
        plain = [f"{Decimal(text):f}" for text in texts.filter(scientific).to_pylist()]
        texts = pc.replace_with_mask(texts, scientific.fill_null(False), pa.array(plain, STRING))
    if not pc.ends_with(texts, "0").true_count:
        return texts
    trimmed = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    texts = pc.if_else(matches(texts, r"-?[0-9]+\.[0-9]+"), trimmed, texts)
    return pc.if_else(pc.equal(texts, "-0"), "0", texts)


def digit_counts(plain: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The digits before and after the point of numbers that have no exponent."""
    digits = pc.ascii_ltrim(plain, "-0")
    length, point = pc.binary_length(digits), pc.find_substring(digits, ".")
    before = pc.if_else(pc.less(point, 0), length, point)
    return before, pc.max_element_wise(pc.subtract(length, pc.add(before, 1)), 0, skip_nulls=False)


def floats_hold(texts: pa.Array) -> pa.Array:
    """Which numbers a 64-bit float gives back with the same value."""
    # Any 15 digits survive.
    held = pc.and_not(pc.less(pc.binary_length(texts), 16), pc.match_substring(pc.ascii_lower(texts), "e"))
    if held.false_count:
        held = pc.or_(held, pc.equal(cast_or_null(texts, pa.float64()).cast(STRING), texts).fill_null(False))
        held = pc.and_not(held, matches(texts, "-?[0-9]{16,}"))
    doubtful = pc.invert(held).fill_null(False)
    verdicts = [_float_holds(text) for text in texts.filter(doubtful).to_pylist()]
    return pc.replace_with_mask(held, doubtful, pa.array(verdicts, pa.bool_())) if verdicts else held


def _float_holds(text: str) -> bool:
    if text.lstrip("-").isdecimal():
        return len(text) < 18 and abs(int(text)) <= EXACT_IN_FLOAT
    return survives_float(text)


@dataclass
class Numbers:
    """What the numbers of a column have in common."""

    digits: int = 0
    """The most before the point."""
    places: int = 0
    """The most after it, without trailing zeros."""
    ends: tuple[int, ...] = ()
    """The least and the greatest, while all are whole and within 64 bits."""
    are_int64: bool = True
    are_floats: bool = True
    are_decimals: bool = True
    spelled_places: set[int | None] = field(default_factory=set)
    """None stands for an exponent."""
    are_padded: bool = False
    """Some are like 1.10."""

    def observe(self, texts: pa.Array) -> None:
        texts = texts.drop_null()
        if not len(texts):
            return
        # A cast that fails is slow, so look first.
        marks = text_bytes(texts).to_pybytes().translate(None, b"-0123456789")
        if not marks:
            with suppress(pa.ArrowInvalid):
                self.observe_integers(texts.cast(pa.int64()))
                return
        self.merge((None if marks.strip(b".") else _plain_fractions(texts)) or _described(texts))

    def observe_integers(self, values: pa.Array | pa.ChunkedArray) -> None:
        if values.null_count < len(values):
            ends = tuple(pc.min_max(values).as_py().values())
            most = max(map(abs, ends))
            self.merge(Numbers(len(str(most).lstrip("0")), 0, ends, True, most <= EXACT_IN_FLOAT, True, {0}))

    def merge(self, other: "Numbers") -> None:
        self.digits, self.places = max(self.digits, other.digits), max(self.places, other.places)
        ends = self.ends + other.ends
        self.ends = (min(ends), max(ends)) if ends else ()
        self.are_int64 &= other.are_int64
        self.are_floats &= other.are_floats
        self.are_decimals &= other.are_decimals
        self.spelled_places |= other.spelled_places
        self.are_padded |= other.are_padded

    def fit(self, kind: pa.DataType) -> bool:
        if pa.types.is_decimal(kind):
            return bool(self.are_decimals and self.places <= kind.scale and self.digits <= kind.precision - kind.scale)
        if pa.types.is_integer(kind):
            low = -(1 << kind.bit_width - 1) if pa.types.is_signed_integer(kind) else 0
            return self.are_int64 and all(low <= end < low + (1 << kind.bit_width) for end in self.ends)
        return bool(kind == pa.float64() and self.are_floats)

    def natural_type(self) -> pa.DataType | None:
        """That of a new column. None if no numeric type holds them all."""
        spelled = next(iter(self.spelled_places)) if len(self.spelled_places) == 1 else None
        # The same places on every row, zeros and all, is how money is written.
        as_spelled = [pa.decimal128(38, spelled)] if spelled is not None and spelled < 38 else []
        if spelled == 0:
            first = [pa.int64(), *as_spelled]
        else:
            first = [*as_spelled, pa.float64()] if self.are_padded else [pa.float64(), *as_spelled]
        return next(filter(self.fit, [*first, *self._decimals(0, 0, 76)]), None)

    def wider_type(self, kept: pa.DataType, most_digits: int) -> pa.DataType | None:
        """The type for a column of `kept` that is to hold these too. Its stored values may yet prove too long."""
        if pa.types.is_floating(kept):
            kinds = [pa.float64(), *self._decimals(0, _FLOAT_SCALE, most_digits), *self._decimals(0, 0, most_digits)]
        elif pa.types.is_decimal(kept):
            digits = min(kept.precision - kept.scale, 20)
            kinds = [*self._decimals(digits, kept.scale, most_digits), *self._decimals(0, kept.scale, most_digits)]
        else:
            kinds = [pa.int64()] if kept != pa.uint64() else []
            kinds += [*self._decimals(20, 0, most_digits), *self._decimals(0, 0, most_digits)]
        return next(filter(self.fit, [*kinds, pa.float64()]), None)

    def _decimals(self, digits: int, scale: int, most_digits: int) -> list[pa.DataType]:
        """Those with room for at least so many digits before and after the point, best first."""
        least = max(self.places, scale)
        scales = [*(step for step in _SCALES if 0 < least <= step), least]
        sizes = [(precision, each) for precision in (38, 76) if precision <= most_digits for each in scales]
        return [decimal_type(precision, each) for precision, each in sizes if precision - each >= digits]


def whole_digits(floats: pa.ChunkedArray) -> int:
    """The most before the point."""
    return len(f"{int(pc.max(pc.abs(floats)).as_py() or 0)}".lstrip("0"))


def short_floats(floats: pa.ChunkedArray, digits: int, known_places: int) -> Numbers:
    """All but the spelling of numbers that were written with at most FLOAT_DIGITS digits, `digits` before the point.

    Their column has had `known_places`, so fewer are not looked for.
    """
    tried = range(min(known_places, FLOAT_DIGITS - digits), FLOAT_DIGITS + 1)
    if places := next(each for each in tried if _are_rounded(floats, 10.0**each)):
        return Numbers(digits, places, are_int64=False)
    found = Numbers()
    found.observe_integers(floats.cast(pa.int64()))
    return replace(found, spelled_places=set())


def _are_rounded(floats: pa.ChunkedArray, scale: float) -> bool:
    # Arrow's own rounding to a number of places can miss by a bit.
    return not pc.any(pc.not_equal(pc.divide(pc.round(pc.multiply(floats, scale)), scale), floats)).as_py()


def _plain_fractions(texts: pa.Array) -> Numbers | None:
    """As `_described` but faster, for numbers without exponents. None if all are whole."""
    digits = pc.ascii_ltrim(texts, "-0")
    spelled = pc.ascii_ltrim(digits, "0123456789")
    sizes, trimmed = pc.binary_length(spelled), pc.binary_length(pc.ascii_rtrim(spelled, "0"))
    if (places := pc.max(trimmed).as_py() - 1) < 1:
        return None
    return Numbers(
        digits=pc.max(pc.subtract(pc.binary_length(digits), sizes)).as_py(),
        places=places,
        are_int64=False,
        are_floats=pc.max(pc.binary_length(texts)).as_py() <= FLOAT_DIGITS or not floats_hold(texts).false_count,
        spelled_places={max(size - 1, 0) for size in pc.unique(sizes).to_pylist()},
        are_padded=(pc.max(sizes.filter(pc.not_equal(sizes, trimmed))).as_py() or 0) > len(".0"),
    )


def _described(texts: pa.Array) -> Numbers:
    plain = written_out(texts)
    before, after = digit_counts(plain)
    found = Numbers(pc.max(before).as_py(), pc.max(after).as_py(), are_floats=not floats_hold(texts).false_count)
    found.are_decimals = not pc.match_substring_regex(plain, "[eEnN]").true_count
    found.are_int64 = found.are_decimals and not found.places and found.digits < 20
    if found.are_int64:
        found.ends = tuple(map(int, pc.min_max(plain.cast(pa.decimal128(38, 0))).as_py().values()))
        found.are_int64 = all(end in _INT64 for end in found.ends)
    if pc.match_substring_regex(texts, "[eEnN]").true_count:
        found.spelled_places = {None}
    else:
        found.spelled_places = set(pc.unique(digit_counts(texts)[1]).to_pylist())
        found.are_padded = bool(pc.match_substring_regex(texts, r"\.[0-9]+0$").true_count)
    return found
