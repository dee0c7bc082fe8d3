"""The functions that ONNX lacks, or that onnxruntime has only in single precision."""

import numpy as np
from scipy.special import erfcx

from app.formats.onnx_export.graph import DOUBLE, INT, Tensor
from app.formats.tables.dates import UNIX_DAY
from core.predictors.scores import Curve

_ERFC_DEGREE = 14
_DAY_ZERO = 693_900  # 30 December 1899, where 1 March of the year 0 is day 1


def asinh(x: Tensor) -> Tensor:
    """log(|x| + √(x² + 1)), with a large |x| taken out of the root, so that its square cannot overflow."""
    size = x.op("Abs")
    large, small = size.op("Max", 1.0), size.op("Min", 1.0)
    root = (small * small + 1.0 / (large * large)).op("Sqrt")
    return x.op("Sign") * (large.op("Log") + (small + root).op("Log"))


def softmax(x: Tensor) -> Tensor:
    odds = (x - x.op("ReduceMax", [1])).op("Exp")
    return odds / odds.op("ReduceSum", [1])


def log_softplus(x: Tensor) -> Tensor:
    """log(log(1 + exp(x))). Below −18 that is x, and 1 + exp(x) would lose more digits than that does."""
    bounded = x.op("Max", -18.0)
    softplus = bounded.op("Max", 0.0) + (1.0 + bounded.op("Abs").op("Neg").op("Exp")).op("Log")
    return (x < -18.0).where(x, softplus.op("Log"))


def normal_cdf(x: Tensor) -> Tensor:
    """By erfc(z) = t · exp(p(t) − z²) with t = 2 / (2 + z), where p is so smooth that a polynomial fits."""
    fitted = np.polynomial.Chebyshev.interpolate(
        lambda t: np.log(erfcx(2 / t - 2) / t), _ERFC_DEGREE, domain=[0, 1]
    )
    *lower, highest = fitted.convert(kind=np.polynomial.Polynomial).coef.tolist()
    z = x.op("Abs") * 0.5**0.5
    t = 2.0 / (2.0 + z)
    p = t * highest
    for coefficient in reversed(lower[1:]):
        p = t * (p + coefficient)
    tail = 0.5 * t * (p + lower[0] - z * z).op("Exp")
    return (x < 0.0).where(tail, 1.0 - tail)


def day_from_number(x: Tensor) -> Tensor:
    """Like the function of that name in `tables.dates`, but with infinity for a number that is not a date."""
    size, is_compact = x.op("Abs"), (x >= 1e7) & (x < 1e8)
    digits = is_compact.where(x, 1e7).cast(INT)
    month, day = (digits / 100).op("Mod", 100), digits.op("Mod", 100)
    months = digits / 10_000 * 12 + month
    days = _last_day_before(months) + day
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (days <= _last_day_before(months + 1))
    from_unix = x / (size < 1e10).where(86_400.0, 86_400_000.0) + float(UNIX_DAY)
    other = ((size >= 1e8) & (size < 1e13)).where(from_unix, (size >= 1e5).where(np.inf, x))
    return (is_compact & exists).where(days.cast(DOUBLE), other)


def _last_day_before(months: Tensor) -> Tensor:
    """`months` is 12 · year + month. Years are counted from March, so that a leap day comes last."""
    year, month = (months - 3) / 12, (months - 3).op("Mod", 12)
    return year * 365 + year / 4 - year / 100 + year / 400 + (month * 153 + 2) / 5 - _DAY_ZERO


def interpolate(x: Tensor, curve: Curve) -> Tensor:
    """Like `np.interp`. A binary search finds the last point at or below each x."""
    steps = (len(curve.x) - 1).bit_length()
    knots = np.append(curve.x, np.full(2**steps - len(curve.x), np.inf))
    runs = np.diff(curve.x)
    slopes = np.append(np.divide(np.diff(curve.y), runs, out=np.zeros(len(runs)), where=runs > 0), 0)
    inside = x.clip(curve.x[0], curve.x[-1])
    place = (inside < -np.inf).cast(INT)
    for step in reversed(range(steps)):
        further = place + 2**step
        place = (further.pick(knots) <= x).where(further, place)
    return place.pick(curve.y) + place.pick(slopes) * (inside - place.pick(knots))
