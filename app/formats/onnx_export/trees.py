"""Translate `Trees` into the standard ONNX operator or, where that cannot do the work, into a loop."""

import numpy as np
from onnx import numpy_helper

from app.formats.onnx_export.graph import BOOL, DOUBLE, INT, ML, Tensor, Types, code_keys, listed_keys
from core.numerics.arrays import Floats, Ints
from core.predictors.parts import Trees
from core.trees.nodes import ABSENT, LEAF, Nodes

_DEEPEST = 500  # onnxruntime loads a tree by recursion
_WHOLE_BITS = 23  # one less than float32 holds, since rounding may make a sum larger
_NO_CATEGORY = -2.0


def translate_trees(part: Trees, x: Tensor) -> Tensor:
    nodes, values = part.undivided or (part.nodes, part.values)
    if (nodes.feature == LEAF).all():
        return x.repeat(values.sum(axis=0))
    if part.undivided and not part.shares_nodes and _are_shallow(nodes):
        return _sum_in_double(nodes, values, x)
    return _walk(part, x)


def _are_shallow(nodes: Nodes) -> bool:
    level = nodes.roots
    for _ in range(_DEEPEST):
        level = level[nodes.feature[level] != LEAF]
        if not len(level := np.append(nodes.left[level], nodes.right[level])):
            return True
    return False


def _sum_in_double(nodes: Nodes, values: Floats, x: Tensor) -> Tensor:
    """The operator answers in single precision, so it sums each value as a whole number and a fraction.

    In a suitable unit, the whole numbers add up exactly, and the fractions are too small to lose anything.
    """
    values = np.where((nodes.feature == LEAF)[:, None], values, np.nan)
    least, most = np.fmin.reduceat(values, nodes.roots), np.fmax.reduceat(values, nodes.roots)
    offsets = np.clip(0, least, most)  # of each tree, so that a quantity far from zero keeps its digits
    values = np.nan_to_num(values - offsets.repeat(nodes.tree_sizes, axis=0))
    largest = np.maximum(most - offsets, offsets - least).sum(axis=0)
    unit = 2.0 ** (np.frexp(largest.clip(1e-290))[1] - _WHOLE_BITS)
    whole = np.round(values / unit)
    sums = _ensemble(*_without_categories(nodes, x), np.hstack([whole, values / unit - whole]))
    in_units = sums.op("Reshape", [0, 2, -1]).op("ReduceSum", [1], keepdims=0)
    return in_units.op("Mul", unit).op("Add", offsets.sum(axis=0))


def _without_categories(nodes: Nodes, x: Tensor) -> tuple[Nodes, Tensor]:
    """Give each list of categories a new column, which is 0 where a row goes left, and split on that.

    A chain of tests that share a child would need no column, but onnxruntime 1.21 answers it wrongly.
    """
    on_list = np.isnan(nodes.threshold) & (nodes.feature != LEAF)
    owners, feature, width = nodes.set_owners, nodes.feature.copy(), int(nodes.feature.max()) + 1
    columns = [x.op("Slice", [0], [width], [1])]
    for column in np.unique(nodes.feature[on_list]).tolist():
        splits = np.flatnonzero(on_list & (nodes.feature == column))
        listed = (nodes.feature[owners] == column) & (nodes.set_codes >= 0)
        # A place for each code up to the last one listed, one for any other, and one for a missing value.
        other = int(nodes.set_codes[listed].max(initial=0)) + 1
        goes_right = np.ones((len(splits), other + 2), bool)
        goes_right[np.searchsorted(splits, owners[listed]), nodes.set_codes[listed]] = False
        goes_right[:, -1] = ~nodes.missing_left[splits]
        distinct, which = np.unique(goes_right, axis=0, return_inverse=True)
        code = x.columns(column)
        place = code.is_nan().where(other + 1.0, (code < 0.0).where(float(other), code.clip(0, other)))
        columns.append(place.cast(INT).pick(distinct.T).cast(DOUBLE))
        feature[splits], width = width + which.ravel(), width + len(distinct)
    threshold = np.where(on_list, 0.5, nodes.threshold)
    return nodes._replace(feature=feature, threshold=threshold), x.graph.op("Concat", *columns, axis=1)


def _ensemble(nodes: Nodes, x: Tensor, values: Floats) -> Tensor:
    leaf, place = nodes.feature == LEAF, np.arange(len(values))
    tree = np.searchsorted(nodes.roots, place, "right") - 1
    root = nodes.roots[tree]
    written = values != 0
    written[:, 0] |= leaf & ~written.any(axis=1)  # every leaf must have a weight
    weighted, target = np.nonzero(written)
    return x.op(
        "TreeEnsembleRegressor",
        domain=ML,
        n_targets=values.shape[1],
        nodes_treeids=tree,
        nodes_nodeids=place - root,
        nodes_featureids=nodes.feature.clip(0),
        nodes_modes=np.where(leaf, b"LEAF", b"BRANCH_LEQ"),
        nodes_values_as_tensor=numpy_helper.from_array(np.where(leaf, 0, nodes.threshold)),
        nodes_truenodeids=np.where(leaf, 0, nodes.left - root),
        nodes_falsenodeids=np.where(leaf, 0, nodes.right - root),
        nodes_missing_value_tracks_true=(nodes.missing_left & ~leaf).astype(int),
        target_treeids=tree[weighted],
        target_nodeids=(place - root)[weighted],
        target_ids=target,
        target_weights=values[written],
    ).cast(DOUBLE)


def _walk(part: Trees, x: Tensor) -> Tensor:
    """Like `sum_leaf_values`. A walk is a share of a row at a node, and each iteration moves all down."""
    graph, nodes = x.graph, part.nodes
    numbers, values = np.cumsum(nodes.feature == LEAF) - 1, part.values[nodes.feature == LEAF]
    # A leaf is written as −1 less its number, and the tables have only the splits.
    splits = np.flatnonzero(nodes.feature != LEAF)
    places = np.where(nodes.feature == LEAF, -1 - numbers, np.arange(len(numbers)) - numbers - 1)
    cells, width = x.op("Reshape", [-1]), x.op("Shape", start=1)
    columns, left, right = (
        graph.constant(table[splits].astype(np.int64))
        for table in (nodes.feature.clip(0), places[nodes.left], places[nodes.right])
    )

    def step(_iteration: Tensor, _going: Tensor, total: Tensor, *walks: Tensor) -> list[Tensor]:
        row, at, share = _those(walks[1] < 0, *walks)
        gains = (-1 - at).pick(values) * share.op("Unsqueeze", [1])
        targets = row.op("Unsqueeze", [1]).op("Expand", gains.op("Shape"))
        total = total.op("ScatterElements", targets, gains, reduction="add")
        row, at, share = _those(walks[1] >= 0, *walks)
        goes_left = _share_to_left(part, splits, at, (row * width + at.pick(columns)).pick(cells))
        sides = (
            _those(goes_left > 0.0, row, at.pick(left), share * goes_left),
            _those(goes_left < 1.0, row, at.pick(right), share * (1.0 - goes_left)),
        )
        return [row.op("Size") > 0, total, *(a.op("Concat", b, axis=0) for a, b in zip(*sides, strict=True))]

    roots = x.repeat(places[nodes.roots]).op("Reshape", [-1])
    rows = graph.op("Range", 0, roots.op("Size"), 1) / len(nodes.roots)
    total, shares = x.repeat(np.zeros(values.shape[1])), graph.op("Expand", 1.0, roots.op("Shape"))
    types: Types = [(INT, []), (BOOL, []), (DOUBLE, None), (INT, None), (INT, None), (DOUBLE, None)]
    inputs = Tensor(graph, ""), roots.op("Size") > 0, total, rows, roots, shares  # "" leaves the count open.
    return graph.outputs("Loop", inputs, 4, body=graph.subgraph(step, types, types[1:]))[0]


def _those(chosen: Tensor, *vectors: Tensor) -> list[Tensor]:
    places = chosen.op("NonZero").op("Reshape", [-1])
    return [vector.op("GatherElements", places) for vector in vectors]


def _share_to_left(part: Trees, splits: Ints, at: Tensor, value: Tensor) -> Tensor:
    """Like `left_share`, for walks `at` these indices into `splits`, each with the `value` tested there."""
    nodes = part.nodes
    threshold = at.pick(nodes.threshold[splits])
    share = (value <= threshold).cast(DOUBLE)
    if part.widths.any():
        width = at.pick(part.widths[splits])
        offset = (threshold - value) / width
        smooth = 0.5 + offset * (0.75 - 0.25 * offset * offset)
        share = ((threshold - value).op("Abs") < width).where(smooth, share)
    if len(nodes.set_codes):
        on_set = threshold.is_nan()
        codes = (on_set & value.equals(value)).where(value, _NO_CATEGORY).cast(INT)
        keys = listed_keys(np.append(nodes.set_start[splits], len(nodes.set_codes)), nodes.set_codes)
        share = on_set.where(code_keys(at, codes).is_among(keys), share)
    share = value.is_nan().where(at.pick(nodes.missing_left[splits]).cast(DOUBLE), share)
    if (absent := nodes.feature[splits] == ABSENT).any():
        # A surrogate's test has no cover, but a row that lacks its feature never reaches it.
        by_cover = nodes.cover[nodes.left[splits]] / nodes.cover[splits].clip(1e-300)
        share = at.pick(absent).where(at.pick(by_cover), share)
    return share
