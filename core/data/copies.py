"""Tell copies of a row from different cases that are identical by chance."""

from collections.abc import Iterable

import numpy as np
from scipy.special import bdtrc

from core.data.rows import Rows
from core.numerics.arrays import Floats, Ints

# A repeated row is a copy if independent columns would produce it less often than this. It is far below 1
# because real columns are correlated.
_RARE_COUNT = 0.05
# How many times a file may have been added, and the p-value at which the rows' counts are taken to show it.
_UPLOADS = np.arange(2, 7)
_SIGNIFICANCE = 0.001


def originals(rows: Rows) -> Ints:
    """The positions of the rows that are left when certain copies are removed.

    Many correlated categories also repeat rare rows, so a rare row needs a value that only its copies have.
    """
    contents = rank_rows([*rows.x.T, rows.y])
    order = np.argsort(contents, kind="stable")
    order = order[repeated_uploads(contents[order]) == np.arange(len(rows))]
    _, first, patterns, repeats = np.unique(
        contents[order], return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) == len(order):
        return np.sort(order)
    rows, positions = rows.take(order), np.arange(len(order))
    has_own_value = np.any([_frequencies(column) == repeats[patterns] for column in rows.x.T], axis=0)
    return np.sort(order[(first[patterns] == positions) | (rare_repeats(rows) == positions) | ~has_own_value])


def rank_rows(columns: Iterable[Floats]) -> Ints:
    """Rank rows by their first column, then by the next, and so on. Identical rows share a rank."""
    ranks = np.zeros(1, np.intp)
    for column in columns:
        codes = np.unique(column, return_inverse=True)[1]
        distinct, ranks = np.unique(ranks * len(column) + codes, return_inverse=True)
        if len(distinct) == len(column):
            break
    return ranks


def rare_repeats(rows: Rows) -> Ints:
    """For each row, the first with the same values if those are too rare to meet by chance, or else itself.

    A class is left out of the comparison, so that a mistake here cannot separate rows by their class.
    """
    columns = [*rows.x.T] if rows.classes else [*rows.x.T, rows.y]
    _, first, patterns = np.unique(rank_rows(columns), return_index=True, return_inverse=True)
    expected = np.full(len(rows), float(len(rows)))
    for column in columns if len(first) < len(rows) else ():
        expected *= _frequencies(column) / len(rows)
    return np.where(expected < _RARE_COUNT, first[patterns], np.arange(len(rows)))


def repeated_uploads(contents: Ints) -> Ints:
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


def _frequencies(column: Floats) -> Ints:
    """How often each cell's value occurs."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.asarray(counts[codes])
