"""Cross-validation folds for a task's labelled rows."""

import numpy as np

from core.data.rows import Rows
from core.data.target import Labels
from core.numerics.arrays import Ints

FOLDS = 5


def deal_folds(rows: Rows, seed: int) -> Ints:
    """Return each labelled row's fold, numbered from 0. The rows of a group share a fold.

    With fewer groups than `FOLDS` there are fewer folds, and perhaps only one.
    """
    return deal_labels(rows.y, seed, rows.group_numbers)


def deal_labels(y: Labels, seed: int, groups: Ints | None = None) -> Ints:
    """Deal out groups in the order of their mean label and their size, so that the folds are stratified.

    `groups` are numbered from 0, with no number left out. By default each row is its own group.
    """
    groups = np.arange(len(y)) if groups is None else groups
    sizes = np.bincount(groups)
    means = np.bincount(groups, y) / sizes
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    folds = np.empty(len(sizes), np.intp)
    folds[shuffled[np.lexsort((sizes[shuffled], means[shuffled]))]] = np.arange(len(sizes)) % FOLDS
    return folds[groups]
