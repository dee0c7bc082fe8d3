"""A problem's rows in one matrix, and the base learners that the comparison methods fit to parts of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize
from sklearn.svm import _libsvm
from sklearn.tree import DecisionTreeClassifier

from benchmarks.papers.trial import Problem, join
from core.data.encoding import fit_encoder
from core.numerics.arrays import Floats, Ints
from core.sources.fitting import SOURCE_LEAF_ROWS

Classifier = Callable[[Ints], Ints]
"""Predicts the classes of these rows of the pool."""

BaseLearner = Callable[[Ints, Floats], Classifier]
"""Learns from these rows of the pool, with these weights."""


@dataclass(frozen=True)
class Pool:
    """`x` holds the sources' rows, the target's, and last the rows to classify, which `y` does not cover."""

    x: Floats
    y: Ints
    class_count: int
    sources: list[Ints]
    target: Ints
    test: Ints


def pool_of(problem: Problem) -> Pool:
    """Categories become one-hot columns, and a missing number its column's mean."""
    domains = [*problem.sources, problem.target]
    known = join(domains)
    x = np.concatenate([known.x, problem.x])
    if np.isnan(x).any() or any(feature.type == "category" for feature in known.features):
        x = fit_encoder(known.features, known.x, standardize=False, centre=False)(x)
    *sources, target, test = np.split(np.arange(len(x)), np.cumsum([len(rows) for rows in domains]))
    return Pool(x, known.y, len(known.classes), sources, target, test)


def new_tree(seed: int, leaf_rows: int = SOURCE_LEAF_ROWS) -> Any:
    """By default, the tree that STDT's sources get."""
    return DecisionTreeClassifier(criterion="entropy", min_samples_leaf=leaf_rows, random_state=seed)


def tree_learner(pool: Pool, seed: int) -> BaseLearner:
    x = pool.x.astype(np.float32)

    def learn(rows: Ints, weights: Floats) -> Classifier:
        # As in C4.5, a leaf's size is its weight. Else rows that have lost theirs would still get leaves.
        least = min((SOURCE_LEAF_ROWS - 1e-6) / len(rows), 0.5)
        tree = new_tree(seed, leaf_rows=1).set_params(min_weight_fraction_leaf=least)
        tree.fit(x[rows], pool.y[rows], sample_weight=weights, check_input=False)
        return lambda asked: np.asarray(tree.predict(x[asked], check_input=False))

    return learn


def svm_learner(pool: Pool, gram: Floats, cost: float) -> BaseLearner:
    """A two-class SVM. `gram` is the kernel between all of the pool's rows and its labelled ones."""

    def learn(rows: Ints, weights: Floats) -> Classifier:
        # This is the solver behind SVC, whose checks take several times as long as so small a fit.
        _libsvm.set_verbosity_wrap(0)
        support, _, _, coefficients, bias, *_ = _libsvm.fit(
            gram[np.ix_(rows, rows)],
            pool.y[rows].astype(float),
            kernel="precomputed",
            C=cost,
            sample_weight=weights / weights.mean(),
        )
        said = (gram[:, rows[support]] @ coefficients[0] + bias < 0).astype(np.int32)
        return lambda asked: said[asked]

    return learn


def rbf_gram(pool: Pool, gamma: float) -> Floats:
    return np.asarray(rbf_kernel(pool.x, pool.x[: len(pool.y)], gamma=gamma))


def text_gram(pool: Pool) -> Floats:
    """The linear kernel on log(1 + count), with each document scaled to unit length."""
    documents = normalize(np.log1p(pool.x))
    return np.asarray(documents @ documents[: len(pool.y)].T)
