"""Rows that active learning chose for labelling are harder than most, so they are not a random sample."""

from collections.abc import Iterable

import numpy as np

from core.data.target import Labels
from core.notice import Notice, notice
from core.numerics.arrays import Flags

# Up to this share of suggested rows can move a rate by no more than its own error on a small task.
_HARMLESS_SHARE = 0.1
# With this many rows, a rate is known to within about 0.14. Some must have another label than the commonest.
_FEWEST_RANDOM_ROWS, _FEWEST_UNUSUAL_ROWS = 50, 5
_CODE = "suggested_labels"


def random_sample(y: Labels, suggested: Flags) -> Flags | None:
    """Which labelled rows are a random sample, or None if too many of them were suggested."""
    if suggested.sum() <= _HARMLESS_SHARE * len(suggested):
        return np.ones(len(suggested), bool)
    counts = np.unique(y[~suggested], return_counts=True)[1]
    is_enough = counts.sum() >= _FEWEST_RANDOM_ROWS and counts.sum() - counts.max() >= _FEWEST_UNUSUAL_ROWS
    return ~suggested if is_enough else None


def sampling_warnings(y: Labels, suggested: Flags) -> list[Notice]:
    if random_sample(y, suggested) is not None:
        return []
    return [notice(_CODE, suggested=int(suggested.sum()), labelled=len(suggested))]


def caveats_of(warnings: Iterable[Notice]) -> list[Notice]:
    """Those of a model's warnings which say that its held-out rows are not a random sample."""
    return [warning for warning in warnings if warning.code == _CODE]
