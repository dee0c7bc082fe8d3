"""Format values and thresholds, so that the text sends every value the same way as the model does."""

import math
from datetime import timedelta
from functools import lru_cache

import numpy as np

from core.data.schema import DAY_ZERO, Value

# A threshold with more digits than a person would type is rounded as a float32 is, unless it is large.
_TYPED_DIGITS, _FLOAT32_DIGITS, _LARGE = 10, 7, 1e5


def spell(value: Value) -> str:
    """Fifteen digits hide the rounding error of arithmetic, and nothing else."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def spell_date(days: float) -> str:
    """A threshold at noon lies between two whole days, and so is given as the earlier."""
    try:
        moment = DAY_ZERO + timedelta(days=days)
    except OverflowError:
        return spell(days)
    return moment.date().isoformat() if 2 * days % 1 == 0 else moment.isoformat(" ", "minutes")


@lru_cache(maxsize=1 << 12)
def spell_split(threshold: float, precision: str, *, is_date: bool) -> tuple[str, bool]:
    """Return the bound of the values that a split sends left, and whether the bound itself goes left.

    The split sends a value left if, rounded to `precision`, it is at most `threshold`. So the bound may be
    the last value on the left or the first on the right.
    """
    kind = np.dtype(precision).type
    largest = float(np.finfo(kind).max)
    last = kind(min(max(threshold, -largest), largest))
    if float(last) > threshold:
        last = np.nextafter(last, kind(-math.inf))
    left, right = float(str(last)), float(str(np.nextafter(last, kind(math.inf))))
    if is_date:
        return (spell_date(right), False) if right % 1 == 0 else (spell_date(left), True)
    # Scaling and midpoints leave thresholds such as 97.4999988272175, which is shown as "below 97.5".
    is_typed = precision == "float64" and float(f"{left:.{_TYPED_DIGITS}g}") == left
    if not is_typed and abs(left) < _LARGE:
        rounded = float(f"{left:.{_FLOAT32_DIGITS}g}")
        return spell(rounded + 0.0), rounded <= left
    left_text, right_text = (repr(bound).removesuffix(".0") for bound in (left + 0.0, right))
    return (left_text, True) if len(left_text) <= len(right_text) else (right_text, False)
