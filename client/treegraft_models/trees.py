"""Decision trees on a model's raw inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from treegraft_models.errors import unreadable

Cell = Any
"""Text, a number, a boolean, or None for a missing value."""

_MOST_UNSHARED_NODES = 2_000_000


class Test(NamedTuple):
    """Passed by the listed `categories`, or else by values up to `threshold`. Infinity passes any value."""

    feature: str
    threshold: float = math.inf
    categories: tuple[Cell, ...] | None = None
    float32: bool = False
    """Whether the value is rounded to float32 first."""


class Split(NamedTuple):
    """A row goes left if it passes the test.

    Where its value is missing, each of `surrogates` is tried: a test, and whether passing it means left.
    After those it follows `missing_left`, or the larger child if that is None.
    """

    test: Test
    left: int
    right: int
    missing_left: bool | None = None
    surrogates: Sequence[tuple[Test, bool]] = ()


class Leaf(NamedTuple):
    """A number for each output, and the training weight that reached the leaf, if that is known."""

    value: Sequence[float]
    cover: float | None = None


@dataclass(frozen=True, eq=False)
class Tree:
    """Node 0 is the root. With `output`, each leaf has one number, which goes to that output alone."""

    nodes: Sequence[Split | Leaf]
    output: int | None = None


def unshare(nodes: Sequence[Split | Leaf], root: int = 0) -> list[Split | Leaf]:
    """Copy each subtree that is reached in several ways. A leaf's first copy keeps its cover."""
    copied: list[Split | Leaf] = []
    order, seen = [root], set[int]()
    for index in order:
        node = nodes[index]
        if isinstance(node, Split):
            copied.append(node._replace(left=len(order), right=len(order) + 1))
            order += node.left, node.right
        else:
            copied.append(node._replace(cover=0.0) if index in seen and node.cover else node)
            seen.add(index)
        if len(order) > _MOST_UNSHARED_NODES:
            raise unreadable(f"conditions that need over {_MOST_UNSHARED_NODES:,} nodes as a binary tree")
    return copied
