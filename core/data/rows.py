"""A table as a matrix, with its features and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from core.data.follow_up import censoring_weights
from core.data.schema import UNMATCHED, Feature, Value, match_names, match_values, recode
from core.data.target import UNLABELLED, Classes, Events, Labels, Target
from core.numerics.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Rows:
    """A table's features as a matrix, with its labels.

    x: (rows, features), C order, finite or NaN for missing. A category is its index in the feature's
       `categories`, or UNMATCHED for one that is not listed.
    groups: a number for each row. Rows that share one, such as a patient's visits, are held out together.
    positive: the task's positive class.
    site: the name of the feature that tells a fleet's sites apart.

    The last three are set for training, and are not stored with the rows.
    """

    features: tuple[Feature, ...]
    target: Target
    x: Floats
    y: Labels
    groups: Ints | None = None
    positive: Value | None = None
    site: str | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def classes(self) -> tuple[Value, ...]:
        return self.target.classes

    @cached_property
    def filled(self) -> Flags:
        """Which columns have a value in some row."""
        return np.asarray(~np.isnan(self.x).all(axis=0))

    @cached_property
    def group_numbers(self) -> Ints:
        """Each row's group, numbered from 0 in order of appearance. Without groups, each row has its own."""
        if self.groups is None:
            return np.arange(len(self))
        _, first, inverse = np.unique(self.groups, return_index=True, return_inverse=True)
        return np.unique(first[inverse], return_inverse=True)[1]

    @property
    def site_column(self) -> int | None:
        return next((place for place, f in enumerate(self.features) if f.name == self.site), None)

    @property
    def sites(self) -> Ints:
        """Each row's site as a category's code, or UNMATCHED if it has none."""
        column = self.site_column
        return np.full(len(self), UNMATCHED) if column is None else site_codes(self.x, column)

    @property
    def nbytes(self) -> int:
        return self.x.nbytes + self.y.nbytes

    def take(self, which: Ints | Flags | slice) -> "Rows":
        groups = None if self.groups is None else self.groups[which]
        return replace(self, x=self.x[which], y=self.y[which], groups=groups)

    def sample(self, size: int, seed: int) -> "Rows":
        """At most `size` rows, in their order."""
        return self if len(self) <= size else self.take(sample_indices(len(self), size, seed))

    def labelled(self) -> "Rows":
        known = self.target.known(self.y)
        return self if known.all() else self.take(known)

    def at_horizon(self) -> tuple["Rows", Floats]:
        """Labelled rows as they are measured, and a weight for each.

        Times to an event become the classes false and true, with `censoring_weights`. Other rows have 1.
        """
        if not isinstance(self.target, Events):
            return self, np.ones(len(self))
        happened = ((self.y > 0) & (self.y <= self.target.horizon)).astype(np.int32)
        weights = censoring_weights(self.y, self.target.horizon)
        return replace(self, target=Classes(self.classes), y=happened), weights

    def imputed(self) -> "Rows":
        """The labelled rows for a method that takes no weights, with times to an event as false and true.

        Of the rows that were censored before the horizon, as many become true as are expected to.
        """
        rows = self.labelled()
        if not isinstance(rows.target, Events):
            return rows
        order, happened = np.argsort(rows.y, kind="stable"), np.empty(len(rows), np.int32)
        totals = rows.target.outputs(rows.y)[order, 1].cumsum()
        happened[order] = np.diff(np.floor(totals + 0.5), prepend=0)
        return replace(rows, target=Classes(rows.classes), y=happened)

    def without_empty_columns(self) -> "Rows":
        if self.filled.all():
            return self
        features = tuple(feature for feature, kept in zip(self.features, self.filled, strict=True) if kept)
        return replace(self, features=features, x=np.ascontiguousarray(self.x[:, self.filled]))

    def trimmed(self) -> "Rows":
        """The same rows, under a schema that has only the ranges, categories and classes that they show."""
        x, features = self.x.copy(), []
        for feature, column in zip(self.features, x.T, strict=True):
            present = ~np.isnan(column)
            if not present.any():
                features.append(Feature(feature.name, "number" if feature.categories else feature.type))
            elif feature.type == "category":
                codes, column[present] = np.unique(column[present], return_inverse=True)
                features.append(replace(feature, categories=tuple(feature.categories[int(c)] for c in codes)))
            else:
                features.append(replace(feature, min=float(np.nanmin(column)), max=float(np.nanmax(column))))
        target = self.target
        if target.kind == "classes":
            target = Classes(tuple(target.classes[code] for code in np.unique(self.labelled().y)))
        return replace(
            self, features=tuple(features), target=target, x=x, y=self.target.relabel(self.y, target)
        )

    def under(self, features: tuple[Feature, ...], target: Target | None = None) -> "Rows":
        """The same rows in another schema. Features and classes that do not match become missing."""
        columns = match_features(features, self.features)
        x = self.x.take(columns, axis=1) if self.features else np.empty((len(self), len(features)))
        x[:, columns == UNMATCHED] = np.nan
        for index, (feature, column) in enumerate(zip(features, columns, strict=True)):
            if column != UNMATCHED and feature.type == "category":
                present = ~np.isnan(x[:, index])
                codes = match_values(self.features[column].categories, feature.categories)
                x[present, index] = recode(x[present, index].astype(np.int32), codes)
        if target is None:
            return replace(self, features=features, x=x)
        return replace(self, features=features, target=target, x=x, y=self.target.relabel(self.y, target))


def as_labels(line: Floats, target: Target) -> Labels:
    """Convert numbers or class codes, with NaN for no label, to the type of `Rows.y`."""
    return np.nan_to_num(line, nan=UNLABELLED).astype(np.int32) if target.kind == "classes" else line.copy()


def site_codes(x: Floats, column: int) -> Ints:
    return np.fmax(x[:, column], UNMATCHED).astype(np.intp)


def typical_row(features: Sequence[Feature], x: Floats) -> Floats:
    """Each number's lower median and each category's commonest value, or NaN for an empty column."""
    if not len(x):
        return np.full(len(features), np.nan)
    present = (~np.isnan(x)).sum(axis=0)
    row = np.sort(x, axis=0)[np.maximum(present - 1, 0) // 2, np.arange(len(features))]
    for column, feature in enumerate(features):
        if feature.type == "category" and present[column]:
            codes, counts = np.unique(x[~np.isnan(x[:, column]), column], return_counts=True)
            row[column] = codes[counts.argmax()]
    return np.asarray(row)


def sample_indices(count: int, size: int, seed: int) -> Ints:
    """At most `size` of range(count), in order."""
    return np.sort(np.random.default_rng(seed).choice(count, min(count, size), replace=False))


def match_features(features: Sequence[Feature], known: Sequence[Feature]) -> Ints:
    """Each feature's index in `known`, or UNMATCHED where there is none of that name and type."""
    found = match_names([feature.name for feature in features], [feature.name for feature in known])
    for position, index in enumerate(found.tolist()):
        if index != UNMATCHED and known[index].type != features[position].type:
            found[position] = UNMATCHED
    return found
