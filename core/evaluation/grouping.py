"""Prepare a task's rows for cross-validation: put them in a canonical order, and group their copies.

A row that is held out while its copy stays in training is predicted too well. But on a table of a few
categories, different cases are often identical by chance. Holding those out together would leave only the
cases with another label in training, and invert the evidence. So rows are grouped only if they are copies.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc

from core.data.rows import Rows
from core.numerics.arrays import Floats, Ints

# A repeated row is a copy if independent columns would produce it less often than this. It is far below 1
# because real columns are correlated.
_RARE_COUNT = 0.05
# How many times a file may have been added, and the p-value at which the rows' counts are taken to show it.
_UPLOADS = np.arange(2, 7)
_SIGNIFICANCE = 0.001


def arrange(task: Rows) -> tuple[Rows, Ints]:
    """Return the rows in an order that depends only on their content, and the position that each had.

    Copies of a labelled row are put in one group, along with the groups that they were in.
    """
    contents, groups = _ranks([*task.x.T, task.y]), task.group_numbers
    # Identical rows are ordered by what else their groups hold. The shuffle makes any slice a fair sample.
    random = np.random.default_rng(0)
    signatures = np.bincount(groups, random.integers(1 << 30, size=len(task))[contents])
    order = np.lexsort((groups, signatures[groups], contents))
    task, shuffle = task.take(order), random.permutation(len(task))
    groups, labelled = task.group_numbers, np.flatnonzero(task.target.known(task.y))
    rows = task.take(labelled)
    copies = [
        labelled[first] for first in (_rare_repeats(rows), _repeated_uploads(contents[order[labelled]]))
    ]
    links = np.tile(groups[labelled], len(copies)), groups[np.concatenate(copies)]
    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(len(task), len(task)))
    merged = connected_components(graph, directed=False)[1][groups]
    return replace(task, groups=merged).take(shuffle), order[shuffle]


def _ranks(columns: Iterable[Floats]) -> Ints:
    """Rank rows by their first column, then by the next, and so on. Identical rows share a rank."""
    ranks = np.zeros(1, np.intp)
    for column in columns:
        codes = np.unique(column, return_inverse=True)[1]
        distinct, ranks = np.unique(ranks * len(column) + codes, return_inverse=True)
        if len(distinct) == len(column):
            break
    return ranks


def _rare_repeats(rows: Rows) -> Ints:
    """For each row, the first with the same values if those are too rare to meet by chance, or else itself.

    A class is left out of the comparison, so that a mistake here cannot separate rows by their class.
    """
    columns = [*rows.x.T] if rows.classes else [*rows.x.T, rows.y]
    _, first, patterns = np.unique(_ranks(columns), return_index=True, return_inverse=True)
    expected = np.full(len(rows), float(len(rows)))
    for column in columns if len(first) < len(rows) else ():
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= counts[codes] / len(rows)
    return np.where(expected < _RARE_COUNT, first[patterns], np.arange(len(rows)))


def _repeated_uploads(contents: Ints) -> Ints:
    """For each row of a file that was added k times, the first of its k copies; otherwise the row itself.

    `contents` are the rows' ranks, sorted. Whatever the columns, at most about one distinct row in k occurs
    a multiple of k times by chance.
    """
    _, first, patterns, counts = np.unique(
        contents, return_index=True, return_inverse=True, return_counts=True
    )
    multiples = (counts[:, None] % _UPLOADS == 0).sum(axis=0)
    p_values = bdtrc(multiples - 1, len(counts), 1 / _UPLOADS)
    # The last of the smallest, since with many rows several round to zero.
    uploads = _UPLOADS[p_values == p_values.min()][-1] if p_values.min() < _SIGNIFICANCE else 1
    positions = np.arange(len(contents))
    return np.asarray(positions - (positions - first[patterns]) % uploads)
