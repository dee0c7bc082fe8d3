"""Surrogate splits, as rpart makes them: tests tried in turn where a split's value is missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from core.trees.nodes import Nodes, pack_sets


@dataclass(frozen=True, slots=True)
class Surrogate:
    """A test for the split `node`, as in `Nodes`. `goes_left` is the side for a row that passes it."""

    node: int
    feature: int
    threshold: float  # NaN: it lists `codes`
    codes: tuple[int, ...]
    goes_left: bool


def with_surrogates(nodes: Nodes, surrogates: Sequence[Surrogate]) -> Nodes:
    """Return nodes that route rows as the surrogates do. They share children, so they can only be walked.

    Each test but the last is guarded by a split that asks whether its value is present. A guarded test has no
    cover, so that a table which lacks the feature altogether goes on to the next one.
    """
    columns = [*nodes[1:6], nodes.cover]  # from `feature` to `missing_left`
    sets = [codes.tolist() for codes in np.split(nodes.set_codes, nodes.set_start[1:-1])]
    table = list(zip(*(column.tolist() for column in columns), sets, strict=True))
    for node, group in groupby(sorted(surrogates, key=lambda s: s.node), key=lambda s: s.node):
        feature, threshold, left, right, missing_left, cover, codes = table[node]
        *tests, last = Surrogate(node, feature, threshold, codes, True), *group
        place = node
        for test in (*tests, last):
            children = (left, right) if test.goes_left else (right, left)
            split = (test.feature, test.threshold, *children, missing_left == test.goes_left)
            if test is last:
                table[place] = (*split, cover, test.codes)
            else:
                table[place] = (test.feature, np.inf, len(table), len(table) + 1, False, cover, ())
                table += [(*split, 0.0, test.codes), ()]
                place = len(table) - 1
    *fields, sets = (list(field) for field in zip(*table, strict=True))
    *splits, cover = (np.array(field, column.dtype) for field, column in zip(fields, columns, strict=True))
    return Nodes._make([nodes.roots, *splits, *pack_sets(sets), cover])
