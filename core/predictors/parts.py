"""The parts of a predictor. Each maps a (rows, inputs) matrix to a (rows, outputs) matrix.

Stored models are made of them, so what a part computes must never change.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from core.numerics import rbf
from core.numerics.arrays import Floats, Ints, Singles, map_rows
from core.trees.nodes import ABSENT, LEAF, Nodes
from core.trees.sweep import BLOCK, Sweep, prepare_sweep
from core.trees.unfold import unfold_absent
from core.trees.walk import sum_leaf_values

TARGET = -1
"""The origin of parts learned from the task's rows. A source's origin is its index in the lineage."""

_KERNEL_CELLS = 1 << 16


class Part(Protocol):
    def __call__(self, x: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Trees:
    """The sum over the trees of `values` (nodes, outputs) at a row's leaves; see `sum_leaf_values`.

    Only `auto` models from before 0.3.0 have `widths`.
    """

    nodes: Nodes
    values: Floats
    widths: Floats = field(default_factory=lambda: np.empty(0))

    @cached_property
    def divides_rows(self) -> bool:
        return bool(len(self.widths) or (self.nodes.feature == ABSENT).any())

    @cached_property
    def shares_nodes(self) -> bool:
        """Whether some node has several parents, as it does below a split with surrogates."""
        return 2 * int((self.nodes.feature != LEAF).sum()) + len(self.nodes.roots) != len(self.values)

    @cached_property
    def undivided(self) -> tuple[Nodes, Floats] | None:
        """Equivalent trees in which every row reaches exactly one leaf, or None if there are none."""
        if not self.divides_rows:
            return self.nodes, self.values
        return None if len(self.widths) or self.shares_nodes else unfold_absent(self.nodes, self.values)

    @cached_property
    def sweep(self) -> Sweep | None:
        return prepare_sweep(*self.undivided) if self.undivided and not self.shares_nodes else None

    def __call__(self, x: Floats) -> Floats:
        """A row gets exactly the same result in a batch of any size."""
        x = np.ascontiguousarray(x)
        sweep = self.sweep if len(x) >= BLOCK else vars(self).get("sweep")  # A few rows do not prepare one.
        if sweep and sweep.beats_walking(len(x)):
            return sweep(x)
        if self.undivided:
            return sum_leaf_values(*self.undivided, x, None)
        return sum_leaf_values(self.nodes, self.values, x, self.widths)


@dataclass(frozen=True, eq=False)
class Kernel:
    """Σ_p exp(−gamma · ‖x − points[p]‖²) · coefficients[p] + bias. The points are training rows.

    It works in the precision of the points.
    """

    points: Singles | Floats
    coefficients: Floats
    bias: Floats
    gamma: float

    @cached_property
    def _packed(self) -> rbf.Points:
        return rbf.pack(self.points.astype(np.float32, copy=False), self.gamma)

    def __call__(self, x: Floats) -> Floats:
        if self.points.dtype == np.float32:
            return rbf.kernel_sums(x.astype(np.float32), self._packed, self.coefficients) + self.bias
        return map_rows(self._in_double, x, _KERNEL_CELLS // len(self.points) + 1) + self.bias

    def _in_double(self, x: Floats) -> Floats:
        """Only `auto` models from before 0.3.0 have points in double precision."""
        norms = np.einsum("ij,ij->i", x, x)[:, None] + np.einsum("ij,ij->i", self.points, self.points)
        return np.asarray(np.exp(self.gamma * (2 * x @ self.points.T - norms)) @ self.coefficients)


@dataclass(frozen=True, eq=False)
class Linear:
    """x · weights + bias."""

    weights: Floats
    bias: Floats

    def __call__(self, x: Floats) -> Floats:
        return x @ self.weights + self.bias


@dataclass(frozen=True, eq=False)
class Clip:
    """Output j is the input `columns[j]`, limited to between `low[j]` and `high[j]`."""

    columns: Ints
    low: Floats
    high: Floats

    def __call__(self, x: Floats) -> Floats:
        taken = x.take(self.columns, axis=1)
        return taken.clip(self.low, self.high, out=taken)


@dataclass(frozen=True, eq=False)
class Link:
    """`softmax` turns scores into probabilities, and `unit_length` scales each row to length 1.

    `log_softplus` turns estimates of probabilities, which may be negative, into scores. It is log(x)
    well above `knee`, and linear below 0.
    """

    function: Literal["softmax", "log_softplus", "unit_length"]
    knee: float = 1.0

    def __call__(self, x: Floats) -> Floats:
        if self.function == "softmax":
            return softmax(x)
        if self.function == "unit_length":
            return np.asarray(x / (np.sqrt(np.einsum("ij,ij->i", x, x))[:, None] + 1e-12))
        scaled = x / self.knee
        logs = np.where(scaled < -30, scaled, np.log(np.logaddexp(0, scaled.clip(-30))))
        return np.asarray(logs + np.log(self.knee))


@dataclass(frozen=True, eq=False)
class Chain:
    """Each part is given the output of the one before."""

    parts: tuple[Part, ...]

    def __call__(self, x: Floats) -> Floats:
        for part in self.parts:
            x = part(x)
        return x


@dataclass(frozen=True, eq=False)
class Sum:
    """Σ weights[i] · parts[i](x) + bias."""

    parts: tuple[Part, ...]
    weights: tuple[float, ...]
    bias: Floats

    def __call__(self, x: Floats) -> Floats:
        total = np.zeros((len(x), len(self.bias))) + self.bias
        for weight, part in zip(self.weights, self.parts, strict=True):
            total += weight * part(x)
        return total


@dataclass(frozen=True, eq=False)
class Credit:
    """Computes `part`, and records which `origins` it was learned from, and in what `shares`."""

    part: Part
    origins: tuple[int, ...]
    shares: tuple[float, ...] = (1.0,)

    def __call__(self, x: Floats) -> Floats:
        return self.part(x)


def within(part: Part) -> Iterator[Part]:
    """Yield the part, and every part inside it."""
    yield part
    if isinstance(part, Credit):
        yield from within(part.part)
    elif isinstance(part, Chain | Sum):
        for member in part.parts:
            yield from within(member)


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
