"""Fitting the model of a source that sent rows, and the task's tree that sources are compared with."""

from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Any, Literal

import numpy as np

from core.data.encoding import category_counts
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Quantity
from core.errors import InputError
from core.numerics.arrays import Floats
from core.numerics.threads import thread_budget
from core.sources.cox import fit_cox
from core.sources.ensemble import TreeEnsemble
from core.sources.model import SourceModel
from core.trees.fit import fit_forest
from core.trees.nodes import Forest
from core.trees.walk import predict_forest

SOURCE_LEAF_ROWS = 5
TARGET_LEAF_ROWS = 3
FOREST_SIZE = 50
_NODE_BYTES = 40  # without its values


class TooManyLeaves(InputError):
    """A fitted model would take more memory than it was allowed."""


def fit_source(
    rows: Rows, learner: Literal["tree", "forest"] = "tree", most_bytes: int | None = None
) -> SourceModel:
    """A site's model, made to be shown: five rows a leaf, no rare category, and ranges rounded outward.

    It is the same whether or not the rows are kept, so that withholding them changes no score. For a time
    to an event, a Cox model takes the place of the tree.
    """
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    rows = rows.labelled()
    if not len(rows):
        raise InputError("A source needs labelled rows, and no row has a label.")
    rows = rows.without_empty_columns()
    if not rows.features:
        raise InputError("A source needs a feature, and every column but the label is empty.")
    rows = rows.under(tuple(map(_blurred, rows.features, rows.x.T)))
    if rows.target.kind == "event":
        return _fit_hazard_forest(rows, most_bytes) if learner == "forest" else fit_cox(rows)
    estimator = _tree(rows, SOURCE_LEAF_ROWS, seed=0)
    if learner == "forest":
        estimator = (RandomForestClassifier if rows.classes else RandomForestRegressor)(
            FOREST_SIZE, min_samples_leaf=SOURCE_LEAF_ROWS, random_state=0, n_jobs=thread_budget()
        )
        # With so few rows, a bootstrap sample could rest on fewer than five of them.
        estimator.set_params(bootstrap=len(rows) >= 4 * SOURCE_LEAF_ROWS)
    if most_bytes is not None:
        _check_size(rows, estimator, most_bytes)
    return fit_estimator(rows, estimator)


def _fit_hazard_forest(rows: Rows, most_bytes: int | None) -> SourceModel:
    """Relative risk trees: a leaf's hazard ratio is its events over those that a Cox baseline expects."""
    from sklearn.ensemble import ExtraTreesRegressor

    cox = fit_cox(rows)
    assert cox.baseline is not None
    expected = cox.baseline(np.abs(rows.y))
    expected += expected.mean() / 100  # An event at the time 0 would have an infinite rate.
    rates = replace(rows, target=Quantity(), y=(rows.y > 0) / expected)
    forest = ExtraTreesRegressor(FOREST_SIZE, min_samples_leaf=2 * SOURCE_LEAF_ROWS, random_state=0)
    if most_bytes is not None:
        _check_size(rates, forest, most_bytes)
    nodes, ratios = fit_forest(rates, forest.set_params(n_jobs=thread_budget()), expected)
    # One more event on each side keeps a leaf that has none from a hazard of 0.
    logs = np.log((ratios * nodes.cover[:, None] + 1) / (nodes.cover[:, None] + 1))
    # A mean of logarithms is too low, so move it until the rows' events are as many as it expects.
    hazards = np.exp(predict_forest(Forest(nodes, logs), rows.x)[:, 0])
    logs += np.log((rows.y > 0).sum() / (hazards @ expected))
    return replace(cox, members=(TreeEnsemble(nodes, logs, link="cloglog"),))


def _check_size(rows: Rows, estimator: Any, most_bytes: int) -> None:
    """If the rows could fill too many leaves, grow one tree up to its share of them, to see if they do."""
    from sklearn.base import clone

    trees = getattr(estimator, "n_estimators", 1)
    most_leaves = max(most_bytes // (2 * trees * (_NODE_BYTES + 8 * rows.target.width)), 1)
    if len(rows) // SOURCE_LEAF_ROWS > most_leaves:
        trial = clone(estimator).set_params(max_leaf_nodes=most_leaves + 1)
        tree = fit_forest(rows, trial.set_params(n_estimators=1) if trees > 1 else trial)
        if len(tree.values) > 2 * most_leaves:
            raise TooManyLeaves(f"The model would take more than {most_bytes:,} bytes.")


def fit_target(rows: Rows, seed: int = 0) -> Forest:
    """The tree that the sources are compared with. The task must have a labelled row."""
    return fit_forest(rows.labelled(), _tree(rows, TARGET_LEAF_ROWS, seed))


def fit_estimator(rows: Rows, estimator: Any) -> SourceModel:
    """A scikit-learn tree or forest, fitted to labelled rows."""
    nodes, values = fit_forest(rows, estimator)
    if not rows.classes:
        return SourceModel.of(rows.features, rows.target, TreeEnsemble(nodes, values), rows=len(rows))
    counts = np.round(values * nodes.cover[:, None])
    return SourceModel.of(rows.features, rows.target, TreeEnsemble.from_counts(nodes, counts))


def _tree(rows: Rows, leaf_rows: int, seed: int) -> Any:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    if not rows.classes:
        return DecisionTreeRegressor(min_samples_leaf=leaf_rows, random_state=seed)
    return DecisionTreeClassifier(criterion="entropy", min_samples_leaf=leaf_rows, random_state=seed)


def _blurred(feature: Feature, values: Floats) -> Feature:
    if feature.type == "category":
        common = np.flatnonzero(category_counts(feature, values) >= SOURCE_LEAF_ROWS)
        return replace(feature, categories=tuple(feature.categories[code] for code in common))
    low, high = Decimal(str(np.nanmin(values))), Decimal(str(np.nanmax(values)))
    step = Decimal(1).scaleb(((high - low) or high).adjusted() - 1)  # two digits of the range
    limit = float(np.finfo(float).max)
    return replace(
        feature,
        min=max(float((low / step).to_integral_value(ROUND_FLOOR) * step), -limit),
        max=min(float((high / step).to_integral_value(ROUND_CEILING) * step), limit),
    )
