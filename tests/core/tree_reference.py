"""Trees read in the slowest and plainest way: by recursion, on rows that are dictionaries."""

import numpy as np

from core.trees.nodes import LEAF


def records(rows):
    """Each row as {feature: value}, with None for a gap."""

    def cell(feature, value):
        if np.isnan(value):
            return None
        return feature.categories[int(value)] if feature.type == "category" else value

    return [{f.name: cell(f, value) for f, value in zip(rows.features, row, strict=True)} for row in rows.x]


def goes_left(forest, node, value):
    nodes = forest.trees.nodes
    feature = forest.features[nodes.feature[node]]
    if value is None:
        return bool(nodes.missing_left[node])
    if feature.type == "category":
        codes = nodes.set_codes[nodes.set_start[node] : nodes.set_start[node + 1]]
        return value in [feature.categories[code] for code in codes]
    return float(np.dtype(forest.trees.precision).type(value)) <= nodes.threshold[node]


def leaves_of(forest, node, record, widths=None):
    """{leaf: share}. At a feature that the record lacks, both branches count, by their training rows."""
    nodes = forest.trees.nodes
    if nodes.feature[node] == LEAF:
        return {node: 1.0}
    feature = forest.features[nodes.feature[node]]
    if feature.name not in record:
        share = nodes.cover[nodes.left[node]] / nodes.cover[node]
    elif widths is not None and feature.type == "number" and record[feature.name] is not None:
        t = np.clip((nodes.threshold[node] - record[feature.name]) / (2 * widths[node]) + 0.5, 0, 1)
        share = 3 * t**2 - 2 * t**3
    else:
        share = float(goes_left(forest, node, record[feature.name]))
    return {
        leaf: part * below
        for child, part in [(nodes.left[node], share), (nodes.right[node], 1 - share)]
        if part > 0
        for leaf, below in leaves_of(forest, child, record, widths).items()
    }


def leaf_frequencies(forest, leaf):
    return (
        forest.trees.values[leaf]
        if forest.trees.counts is None
        else forest.trees.counts[leaf] / forest.trees.counts[leaf].sum()
    )


def predict(forest, record, widths=None):
    return sum(
        share * leaf_frequencies(forest, leaf)
        for root in forest.trees.nodes.roots
        for leaf, share in leaves_of(forest, root, record, widths).items()
    ) / len(forest.trees.nodes.roots)
