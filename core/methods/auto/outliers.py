"""Winsorise a quantity's labels, so that one outlier among a few rows does not decide the model."""

from dataclasses import replace

import numpy as np

from core.data.rows import Rows
from core.numerics.arrays import Floats

_FEWEST_ROWS = 8  # with fewer, nothing shows which is the outlier
_FENCE = 8  # interquartile ranges
_REACH = 1.3  # times the upper quartile of the errors' sizes and the fourth root of their number


def fenced(rows: Rows) -> Rows:
    """Clip wild labels, such as 9999, which would distort every other row's error."""
    return rows if rows.classes else replace(rows, y=rows.y.clip(*fences(rows.y)))


def fences(y: Floats) -> tuple[float, float]:
    low, high = np.quantile(y, [0.25, 0.75])
    if len(y) < _FEWEST_ROWS or low == high:
        return -np.inf, np.inf
    return low - _FENCE * (high - low), high + _FENCE * (high - low)


def excess(errors: Floats) -> Floats:
    """How far each held-out error lies beyond what the others make likely, if it clearly does."""
    if len(errors) < _FEWEST_ROWS:
        return np.zeros(len(errors))
    errors = errors - np.median(errors)
    reach = _REACH * len(errors) ** 0.25 * np.quantile(np.abs(errors), 0.75)
    return np.where((np.abs(errors) > 1.2 * reach) & (reach > 0), errors - errors.clip(-reach, reach), 0.0)
