"""The charts of both reports, as points to draw. The macro in templates/chart.html turns one into SVG."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from core.evaluation.estimates import Estimate, wilson

Point = tuple[float, float]

_MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    """A scale that runs between its first and last ticks."""

    title: str
    ticks: list[float]
    format: str = ",.7g"
    signed: bool = True

    @classmethod
    def over(cls, title: str, values: Iterable[float], format: str = ",.7g") -> "Axis":
        """The ticks cover the values, and are multiples of 1, 2 or 5 times a power of ten."""
        low, *_, high = sorted([*values] * 2)
        least = max(high - low, 1e-5 * abs(high), 1e-100) / _MOST_STEPS if high or low else 1
        power = 10 ** np.floor(np.log10(least))
        step = next(float(factor * power) for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))
        first = int(np.floor(low / step + 1e-9))
        last = max(int(np.ceil(high / step - 1e-9)), first + 1)
        return cls(title, [step * place for place in range(first, last + 1)], format)

    @classmethod
    def of_shares(cls, title: str, highest: float = 1.0) -> "Axis":
        return cls.over(title, (0, max(highest, 0.05)), ".0%")

    @classmethod
    def around_zero(cls, estimates: Iterable[Estimate | None]) -> "Axis":
        """A scale with 0 in the middle, and room for each interval."""
        reach = 1.1 * max((max(-one.low, one.high) for one in estimates if one), default=0) or 1
        return cls("", [-reach, reach])

    @property
    def labels(self) -> list[tuple[float, str]]:
        minus = "−" if self.signed else ""
        return [(tick, format(tick, self.format).replace("-", minus)) for tick in self.ticks]

    def place(self, value: float) -> float:
        """From 0 at the first tick to 1 at the last."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class Series:
    """What a chart shows of one model. `style` is its class in the style sheet.

    A mark is a point and its radius. A whisker is an x and two y, and a bar is two x and a y.
    """

    title: str
    style: str
    line: Sequence[Point] = ()
    marks: Sequence[tuple[float, float, float]] = ()
    whiskers: Sequence[tuple[float, float, float]] = ()
    bars: Sequence[tuple[float, float, float]] = ()


@dataclass(frozen=True)
class Chart:
    """The first series is drawn on top."""

    x: Axis
    y: Axis
    series: Sequence[Series]
    diagonal: bool = True


def roc_chart(curves: Sequence[Series]) -> Chart:
    x, y = Axis.of_shares("False alarms (1 − specificity)"), Axis.of_shares("Cases found (sensitivity)")
    return Chart(x, y, curves)


def calibration_chart(models: Iterable[tuple[str, str, Sequence[tuple[float, float, int]]]]) -> Chart:
    """Each model has a title, a style and bins: a mean risk, the observed proportion and a number of rows."""
    series = []
    for title, style, bins in models:
        points = [(risk, observed) for risk, observed, _ in bins]
        estimates = [(risk, wilson(observed, rows)) for risk, observed, rows in bins]
        whiskers = [(risk, observed.low, observed.high) for risk, observed in estimates]
        series.append(Series(title, style, points, [(*point, 3.5) for point in points], whiskers))
    # The axes end near the highest point, so that a rare outcome is not squeezed into a corner.
    highest = min(1.25 * max(max(point) for one in series for point in one.line), 1)
    return Chart(Axis.of_shares("Predicted risk", highest), Axis.of_shares("Observed", highest), series)


def scatter_chart(points: Sequence[Point]) -> Chart:
    """Each point is a predicted and a true value."""
    values, radius = [value for point in points for value in point], 3.5 if len(points) < 100 else 2
    dots = Series("", "ours dots", marks=[(*point, radius) for point in points])
    return Chart(Axis.over("Predicted", values), Axis.over("Observed", values), [dots])
