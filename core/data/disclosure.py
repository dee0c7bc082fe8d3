"""Keep a column's summaries, such as its range and its median, from revealing one or two rows."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from core.data.rows import Rows
from core.data.schema import Feature
from core.numerics.arrays import Flags, Floats

FEWEST_ROWS = 3
"""A summary of fewer values would show them."""


def is_sparse(x: Floats) -> Flags:
    """Which columns have too few values to be summarised."""
    return np.asarray((~np.isnan(x)).sum(axis=0) < FEWEST_ROWS)


def with_vague_ranges(features: Sequence[Feature], task: Rows) -> tuple[Feature, ...]:
    """Widen the range of each sparse column to zero and the next power of ten."""
    sparse = {feature.name for feature, flag in zip(task.features, is_sparse(task.x), strict=True) if flag}
    return tuple(
        replace(f, min=0 - _power_above(-f.min), max=_power_above(f.max))
        if f.name in sparse and f.min is not None and f.max is not None
        else f
        for f in features
    )


def _power_above(value: float) -> float:
    return max(10.0 ** min(math.ceil(math.log10(value)), 308), value) if value > 0 else 0.0
