"""Whether a batch of rows comes from where a task's rows came from, column by column.

A column is known only by how many rows say yes to a few questions: is it empty, is it above this quantile,
is it that category? Fisher's exact test says whether the batch says yes more often than the task did.
Bonferroni's rule over a column's questions, and Holm's over the columns, bound the chance of any false alarm.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from core.data.disclosure import FEWEST_ROWS
from core.data.rows import Rows
from core.data.schema import UNMATCHED, Feature
from core.numerics.arrays import Flags, Floats, Ints

FALSE_ALARMS = 0.05

_FEWEST_ROWS = 5  # between two quantiles, and in a category that has questions of its own
_MARKS = 11
_GAPS, _FILLED, _UNSEEN = range(3)  # the questions that come before two for each mark

Change = Literal["more gaps", "fewer gaps", "other categories", "lower", "higher"]


@dataclass(frozen=True, eq=False)
class ColumnCounts:
    """All that is kept of a task's columns. It does not say which values shared a row."""

    marks: Floats  # (features, _MARKS): quantiles, or the codes of common categories; then NaN
    yes: Ints  # (features, questions)
    rare: Ints  # (features,): how many categories have no mark

    @property
    def rows(self) -> int:
        return int(self.yes[0, _GAPS] + self.yes[0, _FILLED])


@dataclass(frozen=True)
class FeatureDrift:
    """`p_value` allows for the number of columns. `change` is what was seen, if the column has drifted.

    `distance` is the widest gap between the batch's share and the task's, over the column's questions.
    """

    name: str
    drifted: bool
    p_value: float
    distance: float
    change: Change | None


class UnusualCells:
    """Finds the cells that lie outside the task's range, are missing, or are an unseen category."""

    def __init__(self, features: Sequence[Feature]) -> None:
        ranges = [(f.min, f.max, None) if f.type == "number" else (None, None, UNMATCHED) for f in features]
        self._low, self._high, self._unseen = np.array(ranges, dtype=float).T[:, None].copy()

    def __call__(self, x: Floats) -> tuple[Flags, Flags, Flags]:
        return (x < self._low) | (x > self._high), np.isnan(x), x == self._unseen


def count_columns(task: Rows) -> ColumnCounts:
    marks = np.full((len(task.features), _MARKS), np.nan)
    rare, single = np.zeros((2, len(task.features)), np.int64)
    for column, feature in enumerate(task.features):
        values = task.x[~np.isnan(task.x[:, column]), column]
        if feature.type == "category":
            codes, counts = np.unique(values, return_counts=True)
            order = np.argsort(-counts, kind="stable")[:_MARKS]
            found = codes[order[counts[order] >= _FEWEST_ROWS]]
            rare[column], single[column] = len(codes) - len(found), (counts == 1).sum()
        else:
            found = _quantiles(np.sort(values)) if len(values) >= FEWEST_ROWS else np.empty(0)
        marks[column, : len(found)] = found
    yes = count_answers(task.features, marks, task.x)
    yes[:, _UNSEEN] = single  # these rows would be unseen, had they come last (Good and Turing)
    return ColumnCounts(marks, yes, rare)


def find_drift(
    features: Sequence[Feature],
    task: ColumnCounts,
    x: Floats,
    dates: Sequence[bool] = (),
    site: int | None = None,
) -> list[FeatureDrift]:
    """`x` has a row or more, under the features that the task was counted by.

    `dates` marks the features that hold dates. These move on at any site, so later ones are not drift.
    Nor is another mix of a fleet's sites, whose column is `site`.
    """
    from scipy.stats import hypergeom

    old, new = task.yes, count_answers(features, task.marks, x)
    old_rows, new_rows = _asked(old), _asked(new)
    is_category = np.array([feature.type == "category" for feature in features])
    # A question counts unless it does not apply, or the task always said yes, which no batch can beat.
    counts = np.column_stack(
        [np.ones((len(old), 2), bool), is_category, ~np.isnan(task.marks).repeat(2, axis=1)]
    )
    counts &= old < old_rows
    counts[np.flatnonzero(dates), _UNSEEN + 2 :: 2] = False  # The questions "is it above this mark?"
    if site is not None:
        counts[site, _UNSEEN:] = False
    excess = np.where(counts, new / new_rows.clip(1) - old / old_rows.clip(1), 0)
    p, more = np.ones(old.shape), excess > 0
    p[more] = hypergeom.sf(new[more] - 1, (old_rows + new_rows)[more], (old + new)[more], new_rows[more])
    # The rare categories count too: each had its chance to seem common.
    p_values = _holm(p.min(axis=1) * (counts.sum(axis=1) + task.rare).clip(1))
    return [
        FeatureDrift(
            feature.name,
            drifted := p_value <= FALSE_ALARMS,
            p_value,
            distance,
            _change(feature, question) if drifted else None,
        )
        for feature, p_value, distance, question in zip(
            features, p_values.tolist(), excess.max(axis=1).tolist(), p.argmin(axis=1).tolist(), strict=True
        )
    ]


def _quantiles(ordered: Floats) -> Floats:
    """The two ends, which a model shows anyway, and points midway between neighbours."""
    parts = min(max(len(ordered) // _FEWEST_ROWS, 1), _MARKS - 1)
    ranks = np.arange(1, parts) * len(ordered) // parts
    return np.unique(np.r_[ordered[:1], ordered[ranks - 1] / 2 + ordered[ranks] / 2, ordered[-1:]])


def count_answers(features: Sequence[Feature], marks: Floats, x: Floats) -> Ints:
    """(features, questions). Each mark has two: below it and above it, or that category and another."""
    yes = np.zeros((len(features), _UNSEEN + 1 + 2 * _MARKS), np.int64)
    for feature, own, column, counts in zip(features, marks, x.T, yes, strict=True):
        values = np.sort(column[~np.isnan(column)])
        below, up_to = np.searchsorted(values, own, "left"), np.searchsorted(values, own, "right")
        first, second = below, len(values) - up_to
        if feature.type == "category":
            first, second = up_to - below, first + second
            counts[_UNSEEN] = (values == UNMATCHED).sum()
        counts[[_GAPS, _FILLED]] = len(column) - len(values), len(values)
        counts[_UNSEEN + 1 :] = np.column_stack([first, second]).ravel()
    return yes


def _asked(yes: Ints) -> Ints:
    """How many rows each question was put to: those about values only to the rows that have one."""
    rows = np.repeat(yes[:, [_FILLED]], yes.shape[1], axis=1)
    rows[:, [_GAPS, _FILLED]] += yes[:, [_GAPS]]
    return rows


def _holm(p: Floats) -> Floats:
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def _change(feature: Feature, question: int) -> Change:
    if question in (_GAPS, _FILLED):
        return "more gaps" if question == _GAPS else "fewer gaps"
    if feature.type == "category":
        return "other categories"
    return "lower" if (question - _UNSEEN) % 2 else "higher"
