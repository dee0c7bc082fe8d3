"""The comparison methods for word counts in two classes. Both are built on linear SVMs with C = 1."""

import numpy as np
from qpsolvers import solve_ls
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import SVC

from benchmarks.papers.rivals.boosting import multi_source_tradaboost
from benchmarks.papers.rivals.pool import pool_of, svm_learner, text_gram
from benchmarks.papers.rivals.trees import ROUNDS
from benchmarks.papers.trial import Problem
from core.evaluation.folds import FOLDS, deal_labels
from core.numerics.arrays import Floats, Ints


def boosted_linear_svms(problem: Problem) -> Floats:
    pool = pool_of(problem)
    return multi_source_tradaboost(pool, svm_learner(pool, text_gram(pool), cost=1.0), ROUNDS)


def weighted_sum_rule(problem: Problem) -> Floats:
    """WSR (Li, Huang and Zong, 2011): a weighted sum of the probabilities from each domain's classifier.

    The weights are positive, sum to 1, and have the least squared error on the target's rows, for which
    the target's own classifier answers out of fold.
    """
    pool = pool_of(problem)
    gram, target = text_gram(pool), pool.target

    def member(rows: Ints) -> Floats:
        svm = CalibratedClassifierCV(SVC(kernel="precomputed"), ensemble=False)
        svm.fit(gram[np.ix_(rows, rows)], pool.y[rows])
        return np.asarray(svm.predict_proba(gram[:, rows])[:, 1])

    said = np.column_stack([member(rows) for rows in (*pool.sources, target)])
    folds = deal_labels(pool.y[target], problem.seed)
    for fold in range(FOLDS):
        held = target[folds == fold]
        said[held, -1] = member(target[folds != fold])[held]
    ones = np.ones(said.shape[1])
    weights = solve_ls(
        said[target], pool.y[target].astype(float), A=ones[None], b=np.ones(1), lb=0 * ones, solver="piqp"
    )
    second = said[pool.test] @ weights
    return np.column_stack([1 - second, second])
