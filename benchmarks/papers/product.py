"""Treegraft's methods as learners. Each starts from rows, so its time includes the sources' trees."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks.papers.trial import Learner, Problem
from core.data.rows import Rows
from core.data.schema import match_values
from core.data.target import UNLABELLED
from core.methods.table import METHODS, train
from core.numerics.arrays import Floats
from core.numerics.progress import quietly
from core.sources.fitting import fit_source
from core.sources.source import Source
from core.trees.fit import fit_forest
from core.trees.walk import predict_forest

_SVM_TREE_ROWS = 10


def treegraft(method: str, *, share_rows: bool = True, **params: Any) -> Learner:
    def learn(problem: Problem) -> Floats:
        # A source must have a tree, but an SVM never looks at it, and should not be charged for a full one.
        tree_rows = slice(_SVM_TREE_ROWS if METHODS[method].default_needs.source_rows else None)
        sources = [
            Source(f"source{number}", 1, fit_source(rows.take(tree_rows)), rows if share_rows else None)
            for number, rows in enumerate(problem.sources)
        ]
        settings = METHODS[method].params(evaluate=False, seed=problem.seed, **params)
        model = train(method, problem.target, sources, settings, quietly).model
        probabilities = model.predict(_test_rows(problem).under(model.features).x)
        classes = problem.target.classes
        return probabilities @ np.eye(len(classes))[match_values(model.classes, classes)]

    return learn


def target_only(problem: Problem) -> Floats:
    """A random forest on the target's rows."""
    return predict_forest(
        fit_forest(problem.target, RandomForestClassifier(random_state=problem.seed)), problem.x
    )


def plain_average(problem: Problem) -> Floats:
    """STDT without its similarity: the same source trees, with equal weights."""
    forests, test = map(fit_source, problem.sources), _test_rows(problem)
    return np.asarray(np.mean([f.predict(test.under(f.features).x) for f in forests], axis=0))


def _test_rows(problem: Problem) -> Rows:
    return Rows(
        problem.target.features,
        problem.target.target,
        problem.x,
        np.full(len(problem.x), UNLABELLED, np.int32),
    )
