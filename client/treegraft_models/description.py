"""A validated model, as the builder returns it.

It is plain data, so that it can leave the process that parsed it. Its arrays may arrive as their bytes.
Features and categories are referred to by position.
"""

from typing import Any, TypedDict

import numpy as np

from treegraft_models.scores import Json

LEAF = -1
UNSTATED = -1

NODE = np.dtype(
    [
        ("feature", "i4"),  # or LEAF
        ("threshold", "f8"),  # NaN for a split by category
        ("left", "i4"),  # counted from the first tree's root
        ("right", "i4"),
        ("missing_left", "i1"),  # or UNSTATED
        ("codes_end", "i4"),  # where its categories end in `codes`
        ("cover", "f8"),  # at a leaf, and 0 if it is not known
    ]
)


class Trees(TypedDict):
    roots: list[int]
    nodes: Any
    """An array of NODE, tree after tree."""
    codes: list[int]
    values: Any
    """A float64 array with a row for each leaf: its outputs, or its `counted` rows in each class."""
    outputs: list[int] | None
    """If each tree adds to one output, which one. Leaves then have one value."""
    surrogates: list[tuple[int, int, float, tuple[int, ...], bool]]
    """The node, the feature, the threshold, the codes, and whether a row that passes goes left."""
    counted: bool
    combine: str


class Member(TypedDict):
    """calibration(link(base + its trees, or else its terms))"""

    base: list[float]
    trees: Trees | None
    terms: list[tuple[list[Json], list[float]]]
    """Each term's factors and coefficients."""
    link: str
    calibration: list[tuple[list[float], list[float]]]
    weight: float


class Description(TypedDict):
    """The weighted mean of `members`. `header` has the rest of its document."""

    header: Json
    members: list[Member]


def arrays_of(trees: Trees) -> tuple[Any, Any]:
    """The nodes, and the leaves' values."""
    nodes = np.frombuffer(trees["nodes"], NODE)
    return nodes, np.frombuffer(trees["values"]).reshape(np.count_nonzero(nodes["feature"] == LEAF), -1)
