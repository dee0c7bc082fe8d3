"""What a model keeps of its task and sources, so that it can be explained after they are deleted."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.data.schema import Value
from core.evaluation.held_out import HeldOut
from core.numerics.arrays import Flags, Floats, Ints
from core.sources.ensemble import TreeEnsemble
from core.sources.model import ModelKind, SourceModel

NO_CLASS = -1
FALLS, RISES = 0, 1  # `Importance.leaning` for regression


class Similarity(NamedTuple):
    """A source's similarity to the task."""

    name: str
    version: int
    value: float
    basis: str | None  # None if it was not recorded
    performance: float | None = None  # its own AUC, or RMSE, on the task's labels


@dataclass(frozen=True, eq=False)
class SourceTree:
    """A source's own tree, or the first of its forest, with only the features it splits on."""

    model: SourceModel
    usable: Flags  # for each of its features: false if it is missing or mismatched
    out_of: int  # the trees in the source's forest

    @property
    def ensemble(self) -> TreeEnsemble:
        assert self.model.trees is not None
        return self.model.trees

    @cached_property
    def is_counted(self) -> bool:
        """Whether its covers are counts of training rows, and not shares or weights."""
        model, cover = self.model, self.ensemble.nodes.cover
        rows = None if model.rows is None else model.node_rows
        return rows is not None and np.allclose([rows, cover.round()], cover, rtol=1e-9, atol=1e-6)

    def prediction_at(self, node: int) -> tuple[Value, float | None, float | None]:
        """Return a node's predicted class or value, that class's probability, and its row count if known."""
        classes, values, trees = self.model.classes, self.ensemble.values[node], self.ensemble
        rows = float(trees.nodes.cover[node]) if trees.counts is not None or self.is_counted else None
        if not classes:
            return float(values[0]), None, rows
        return classes[values.argmax()], float(values.max()), rows


class Importance(NamedTuple):
    """How far each feature moves a prediction, on average over some of the task's rows.

    The arrays are (features,). The last three fields are None if they were not recorded.
    """

    mean: Floats
    leaning: Ints  # the class that higher values, or `category`, point to; FALLS or RISES; or NO_CLASS
    category: Ints | None = None
    error: Floats | None = None  # the standard error of the mean
    rows: int | None = None


@dataclass(frozen=True, eq=False)
class Profile:
    """What is stored beside a model for its report, its explanations and its operating points."""

    baseline: Floats  # (features,) a typical row of the task
    importance: Importance
    similarities: list[Similarity]  # best first
    trees: dict[int, SourceTree]  # by the source's index in the lineage
    scores: dict[int, SourceModel] = field(default_factory=dict)  # the linear models, by the same index
    held_out: HeldOut | None = None
    kinds: tuple[ModelKind, ...] = ()  # of the sources' models
