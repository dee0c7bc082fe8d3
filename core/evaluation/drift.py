"""Test, column by column, whether a batch of rows has the same distribution as a task's rows.

A column is summarised by counting the answers to a few questions: is it missing, is it above this quantile,
is it that category? Fisher's exact test checks whether the batch answers yes more often than the task did.
Bonferroni's rule over a column's questions, and Holm's over the columns, bound the chance of any false alarm.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from core.data.disclosure import FEWEST_ROWS
from core.data.rows import Rows
from core.data.schema import UNMATCHED, Feature
from core.evaluation.sites import split_by_site
from core.numerics.arrays import Flags, Floats, Ints

FALSE_ALARMS = 0.05

_FEWEST_ROWS = 5  # between two quantiles, and in a category that has questions of its own
_FEWEST_SITE_ROWS = 10  # at a site that has counts of its own, so that they describe no single row
_MOST_COUNTS = 4_000_000  # beyond this, only the largest sites have their own
_MARKS = 11
_MISSING, _FILLED, _UNSEEN = range(3)  # the questions that come before two for each mark

Change = Literal["more gaps", "fewer gaps", "other categories", "lower", "higher"]


@dataclass(frozen=True, eq=False)
class ColumnCounts:
    """The stored summary of a task's columns. It does not reveal which values shared a row."""

    marks: Floats  # (features, _MARKS): quantiles, or the codes of common categories; then NaN
    yes: Ints  # (features, questions)
    rare: Ints  # (features,): how many categories have no mark

    @property
    def rows(self) -> int:
        return int(self.yes[0, _MISSING] + self.yes[0, _FILLED])


@dataclass(frozen=True)
class ColumnDrift:
    """
    `p_value` is adjusted for the number of columns. `distance` is the largest difference between a share of
    the table's rows and the same share of the task's. `change` is what was seen, if the column has drifted.
    The last three count the rows that lie outside the task's range, are empty, or have a new category.
    """

    name: str
    drifted: bool
    p_value: float
    distance: float
    change: Change | None
    out_of_range: int
    missing: int
    unseen: int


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
    yes = _count_answers(task.features, marks, task.x)
    yes[:, _UNSEEN] = single  # these rows would be unseen, had they come last (Good and Turing)
    return ColumnCounts(marks, yes, rare)


def find_drift(
    features: Sequence[Feature],
    task: ColumnCounts,
    x: Floats,
    dates: Sequence[bool] = (),
    site: int | None = None,
) -> list[ColumnDrift]:
    """`x` has at least one row, under the features that the task was counted by.

    `dates` marks the features that hold dates. Dates advance at any site, so later ones are not drift.
    Nor is another mix of a fleet's sites, whose column is `site`.
    """
    from scipy.stats import hypergeom

    old, new = task.yes, _count_answers(features, task.marks, x)
    old_rows, new_rows = _asked(old), _asked(new)
    is_category = np.array([feature.type == "category" for feature in features])
    # A question counts unless it does not apply, or the task always answered yes, which no batch can exceed.
    has_mark = ~np.isnan(task.marks).repeat(2, axis=1)
    counts = np.column_stack([np.ones((len(old), 2), bool), is_category, has_mark]) & (old < old_rows)
    counts[np.flatnonzero(dates), _UNSEEN + 2 :: 2] = False  # The questions "is it above this mark?"
    if site is not None:
        counts[site, _UNSEEN:] = False
    excess = np.where(counts, new / new_rows.clip(1) - old / old_rows.clip(1), 0)
    p, more = np.ones(old.shape), excess > 0
    p[more] = hypergeom.sf(new[more] - 1, (old_rows + new_rows)[more], (old + new)[more], new_rows[more])
    # The rare categories count too: each had its chance to seem common.
    p_values = _holm(p.min(axis=1) * (counts.sum(axis=1) + task.rare).clip(1))
    found, distances = [], excess.max(axis=1).tolist()
    unusual = np.sum(UnusualCells(features)(x), axis=1).T.tolist()
    for at, (feature, p_value) in enumerate(zip(features, p_values.tolist(), strict=True)):
        change = _change(feature, int(p[at].argmin())) if p_value <= FALSE_ALARMS else None
        found.append(ColumnDrift(feature.name, bool(change), p_value, distances[at], change, *unusual[at]))
    return found


def _quantiles(ordered: Floats) -> Floats:
    """The minimum and maximum, which a model shows anyway, and points midway between neighbours."""
    parts = min(max(len(ordered) // _FEWEST_ROWS, 1), _MARKS - 1)
    ranks = np.arange(1, parts) * len(ordered) // parts
    return np.unique(np.r_[ordered[:1], ordered[ranks - 1] / 2 + ordered[ranks] / 2, ordered[-1:]])


def _count_answers(features: Sequence[Feature], marks: Floats, x: Floats) -> Ints:
    """(features, questions). Each mark has two: below it and above it, or that category and another."""
    yes = np.zeros((len(features), _UNSEEN + 1 + 2 * _MARKS), np.int64)
    for feature, own, column, counts in zip(features, marks, x.T, yes, strict=True):
        values = np.sort(column[~np.isnan(column)])
        below, up_to = np.searchsorted(values, own, "left"), np.searchsorted(values, own, "right")
        first, second = below, len(values) - up_to
        if feature.type == "category":
            first, second = up_to - below, first + second
            counts[_UNSEEN] = (values == UNMATCHED).sum()
        counts[[_MISSING, _FILLED]] = len(column) - len(values), len(values)
        counts[_UNSEEN + 1 :] = np.column_stack([first, second]).ravel()
    return yes


def _asked(yes: Ints) -> Ints:
    """How many rows each question was put to: those about values only to the rows that have one."""
    rows = np.repeat(yes[:, [_FILLED]], yes.shape[1], axis=1)
    rows[:, [_MISSING, _FILLED]] += yes[:, [_MISSING]]
    return rows


def _holm(p: Floats) -> Floats:
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def _change(feature: Feature, question: int) -> Change:
    if question in (_MISSING, _FILLED):
        return "more gaps" if question == _MISSING else "fewer gaps"
    if feature.type == "category":
        return "other categories"
    return "lower" if (question - _UNSEEN) % 2 else "higher"


@dataclass(frozen=True, eq=False)
class SiteCounts:
    """Each site's answers to its fleet's questions. Sites differ, so a row is compared with its own site."""

    sites: Ints  # their codes, sorted
    yes: Ints  # (sites, features, questions)

    def of_site(self, fleet: ColumnCounts, place: int) -> ColumnCounts:
        return replace(fleet, yes=self.yes[place].astype(np.int64))

    def in_mix_of(self, fleet: ColumnCounts, sites: Ints) -> ColumnCounts:
        """The task's counts, reweighted to the mix of `sites`, and scaled to their effective size (Kish).

        A site with no counts of its own has the whole fleet's.
        """
        places = np.where(np.isin(sites, self.sites), self.sites.searchsorted(sites), len(self.sites))
        places, wanted = np.unique(places, return_counts=True)
        own = [fleet if place == len(self.sites) else self.of_site(fleet, place) for place in places]
        weights = wanted / [counts.rows for counts in own]
        weights *= wanted.sum() / (weights @ wanted)
        yes = np.tensordot(weights, [counts.yes for counts in own], 1)
        return replace(fleet, yes=yes.round().astype(np.int64))


def count_sites(task: Rows, fleet: ColumnCounts) -> SiteCounts | None:
    if task.site_column is None:
        return None
    members = split_by_site(task.sites, len(task.features[task.site_column].categories))[:-1]
    sizes = np.array(list(map(len, members)))
    largest = np.argsort(-sizes, kind="stable")[: _MOST_COUNTS // fleet.yes.size]
    sites = np.sort(largest[sizes[largest] >= _FEWEST_SITE_ROWS])
    yes = [_count_answers(task.features, fleet.marks, task.x[members[site]]) for site in sites]
    return SiteCounts(sites, np.array(yes, np.int32).reshape(-1, *fleet.yes.shape))
