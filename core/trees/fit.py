"""Fit trees with scikit-learn, and convert them to flat arrays."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from core.data.encoding import commonest_categories
from core.data.rows import Rows
from core.numerics.arrays import Floats, Ints, Singles
from core.trees.nodes import LEAF, Forest, Nodes, as_sets, join_forests

_FARTHEST = 2.0**100  # A column of values this large can still be summed in float32.


@dataclass(frozen=True)
class _Design:
    """The matrix for scikit-learn. Column j is feature[j] · 2^exponent[j] − offset[j], or one-hot."""

    matrix: Singles
    feature: Ints
    code: Ints  # the category of a one-hot column, else -1
    exponent: Ints
    offset: Floats


def _design(rows: Rows) -> _Design:
    columns: list[tuple[int, int, int, float]] = []
    for index, (feature, values) in enumerate(zip(rows.features, rows.x.T, strict=True)):
        if feature.type == "category":
            columns += [(index, code, 0, 0.0) for code in commonest_categories(feature, values)]
        elif rows.filled[index]:
            columns.append((index, -1, *_into_float32(values)))
    matrix = np.zeros((len(rows), max(len(columns), 1)), np.float32, order="F")
    with np.errstate(over="ignore"):
        for position, (index, code, exponent, offset) in enumerate(columns):
            values = rows.x[:, index]
            matrix[:, position] = values == code if code >= 0 else np.ldexp(values, exponent) - offset
    table = np.array(columns or [(0, -1, 0, 0.0)]).T
    features, codes, exponents = table[:3].astype(np.int32)
    return _Design(matrix.clip(-_FARTHEST, _FARTHEST, out=matrix), features, codes, exponents, table[3])


def _into_float32(values: Floats) -> tuple[int, float]:
    """Return an exponent and an offset that let timestamps, and tiny or huge values, keep their digits.

    Both are based on the median, so that a placeholder such as 0 or -3.4e38 does not flatten the rest.
    """
    distinct = np.unique(values[~np.isnan(values)])
    middle = float(distinct[len(distinct) // 2])
    spread = float(np.sort(np.abs(distinct / 2 - middle / 2))[len(distinct) // 2])
    # scikit-learn treats values within 1e-7 of each other as equal, so the spread is made large.
    exponent = 40 - math.frexp(spread or middle)[1]
    return exponent, math.ldexp(middle, exponent) if abs(middle) / 1000 > spread else 0.0


def fit_forest(rows: Rows, estimator: Any, weights: Floats | None = None) -> Forest:
    """Fit a scikit-learn tree or forest to labelled rows."""
    design, y, shift, scale = _design(rows), rows.y, 0.0, 1.0
    if not rows.classes:  # scikit-learn ignores a variance below 1e-16, and loses digits in large squares.
        shift = float(np.median(y))
        scale = math.ldexp(1, math.frexp(np.abs(y - shift).max())[1])
        y = (y - shift) / scale
    estimator.fit(design.matrix, y, sample_weight=weights)
    outputs = getattr(estimator, "classes_", np.zeros(1, int))
    members = getattr(estimator, "estimators_", [estimator])
    nodes, values = join_forests([_convert(m.tree_, design, outputs, rows.target.width) for m in members])
    return Forest(nodes, values * scale + shift)


def _convert(tree: Any, design: _Design, outputs: Ints, width: int) -> Forest:
    is_split = tree.children_left >= 0
    column = np.where(is_split, tree.feature, 0)
    on_category = is_split & (design.code[column] >= 0)
    on_number = is_split & ~on_category
    scaled = np.where(on_number, tree.threshold + design.offset[column], 0.0)
    threshold = np.ldexp(scaled, -design.exponent[column])
    values = np.zeros((tree.node_count, width))
    values[:, outputs] = tree.value[:, 0]
    set_start, set_codes = as_sets(np.where(is_split, design.code[column], -1))
    nodes = Nodes(
        roots=np.zeros(1, np.int32),
        feature=np.where(is_split, design.feature[column], LEAF).astype(np.int32),
        threshold=np.where(on_category, np.nan, threshold),
        # A one-hot 1 goes right in scikit-learn, and a listed category goes left here.
        left=np.where(on_category, tree.children_right, tree.children_left).astype(np.int32),
        right=np.where(on_category, tree.children_left, tree.children_right).astype(np.int32),
        missing_left=on_number & tree.missing_go_to_left.astype(bool),
        set_start=set_start,
        set_codes=set_codes,
        cover=tree.weighted_n_node_samples.copy(),
    )
    return Forest(nodes, values)
