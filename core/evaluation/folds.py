"""Cross-validation folds for a task's labelled rows, which keep groups and copies together.

A row that is held out while its copy stays in training is predicted too well. But on a table of a few
categories, different cases are often identical by chance. Holding those out together would leave only the
cases with another label in training, and invert the evidence. So rows are grouped only if they are copies.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from core.data.copies import rank_rows, rare_repeats, repeated_uploads
from core.data.rows import Rows
from core.data.target import Labels
from core.numerics.arrays import Ints

FOLDS = 5


def deal_folds(rows: Rows, seed: int, count: int = FOLDS) -> Ints:
    """Return each labelled row's fold, from 0. With fewer groups than `count`, there are fewer folds."""
    return deal_labels(rows.y, seed, rows.group_numbers, count)


def deal_labels(y: Labels, seed: int, groups: Ints | None = None, count: int = FOLDS) -> Ints:
    """Deal out groups in the order of their mean label and their size, so that the folds are stratified.

    `groups` are numbered from 0, with no number left out. By default each row is its own group.
    """
    groups = np.arange(len(y)) if groups is None else groups
    sizes = np.bincount(groups)
    means = np.bincount(groups, y) / sizes
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    folds = np.empty(len(sizes), np.intp)
    folds[shuffled[np.lexsort((sizes[shuffled], means[shuffled]))]] = np.arange(len(sizes)) % count
    return folds[groups]


def arrange(task: Rows) -> tuple[Rows, Ints]:
    """Return the rows in an order that depends only on their content, and the position that each had.

    Copies of a labelled row are put in one group, along with the groups that they were in.
    """
    contents, groups = rank_rows([*task.x.T, task.y]), task.group_numbers
    # Identical rows are ordered by what else their groups hold. The shuffle makes any slice a fair sample.
    random = np.random.default_rng(0)
    signatures = np.bincount(groups, random.integers(1 << 30, size=len(task))[contents])
    order = np.lexsort((groups, signatures[groups], contents))
    task, shuffle = task.take(order), random.permutation(len(task))
    groups, labelled = task.group_numbers, np.flatnonzero(task.target.known(task.y))
    rows = task.take(labelled)
    copies = [labelled[first] for first in (rare_repeats(rows), repeated_uploads(contents[order[labelled]]))]
    links = np.tile(groups[labelled], len(copies)), groups[np.concatenate(copies)]
    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(len(task), len(task)))
    merged = connected_components(graph, directed=False)[1][groups]
    return replace(task, groups=merged).take(shuffle), order[shuffle]
