"""The geometry of a bar chart with one bar for each run."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from bucketline.pipeline.run.history import RunRecord

WIDTH, HEIGHT = 540, 176
LEFT, TOP, BOTTOM = 50, 10, 150
WIDEST_BAR = 26
LOWEST_BAR = 2


@dataclass(frozen=True)
class Bar:
    run: RunRecord
    value: int
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    ticks: list[tuple[int, float]]
    """Each grid line's value and height."""


def chart(runs: list[RunRecord], measure: Callable[[RunRecord], int]) -> Chart:
    values = [measure(run) for run in runs]
    step = _round_step(max(values) / 4)
    top = max(1, math.ceil(max(values) / step)) * step
    slot = (WIDTH - LEFT) / len(runs)
    width = min(slot * 0.72, WIDEST_BAR)
    bars = []
    for index, (run, value) in enumerate(zip(runs, values, strict=True)):
        height = max((BOTTOM - TOP) * value / top, LOWEST_BAR)
        x = LEFT + slot * (index + 0.5) - width / 2
        bars.append(Bar(run, value, *(round(each, 1) for each in (x, BOTTOM - height, width, height))))
    return Chart(bars, [(value, round(BOTTOM - (BOTTOM - TOP) * value / top, 1)) for value in range(0, top + 1, step)])


def _round_step(least: float) -> int:
    """1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(max(least, 1)))
    return int(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least))
