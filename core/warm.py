"""Compiling the loops, or loading them from disk, before the first request has to wait for it."""

from dataclasses import replace
from functools import cache

import numpy as np

from core.data.encoding import fit_encoder
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Classes
from core.methods.stdt.scoring import score
from core.methods.stdt.shortlist import warm_shortlist
from core.methods.table import METHODS, train
from core.numerics import rbf
from core.predictors.splines import Splines
from core.sources.ensemble import TreeEnsemble
from core.sources.fitting import fit_source
from core.sources.linear import Factor, factor_values
from core.sources.model import SourceModel
from core.sources.recoding import Lookup, Recoding
from core.sources.source import Source
from core.trees.grow import grow_forest
from core.trees.nodes import widen_thresholds
from core.trees.sweep import prepare_sweep
from core.trees.unfold import unfold_absent
from core.trees.walk import sum_leaf_values


@cache
def warm_serving() -> None:
    """What scoring and predicting use."""
    task, sources = _example()
    large = TreeEnsemble(
        *grow_forest(task, 0, 1000), is_forest=True
    )  # is not scored by the loops for small ones
    score(task, [*sources, Source("large", 1, SourceModel(task.features, task.target, (large,)))])
    warm_shortlist(task, sources[1])
    flag = Lookup(Feature("u", "category", (False, True)), [0, 1], [0, 1])
    Recoding({0: flag}, 2)(sources[0].model)
    factor_values(Factor(0), np.zeros(1))
    nodes, values = grow_forest(task, 0, 1)
    widen_thresholds(nodes.threshold)
    for widths in (None, np.empty(0)):
        sum_leaf_values(nodes, values, task.x, widths)
    unfold_absent(nodes, values)
    if sweep := prepare_sweep(nodes, values):
        sweep(task.x)
    fit_encoder(task.features, task.x, standardize=True)(task.x)
    Splines(np.zeros(1, np.int32), np.zeros(1), np.ones(1), np.ones((1, 1)), np.ones(1))(task.x)
    points = np.ones((2, 2), np.float32)
    rbf.kernel_sums(points, rbf.pack(points, 1.0), np.ones((2, 1)))


@cache
def warm_training() -> None:
    task, sources = _example()
    for name, method in METHODS.items():
        train(name, task, sources, method.params(), lambda done, stage: None)


def _example() -> tuple[Rows, list[Source]]:
    x = np.random.default_rng(0).normal(size=(40, 2))
    rows = Rows(
        (Feature("u", "number"), Feature("v", "number")), Classes((0, 1)), x, (x[:, 0] > 0).astype(np.int32)
    )
    source = Source("open", 1, fit_source(rows), rows)
    return rows.take(np.arange(6)), [source, replace(source, name="withheld", rows=None)]
