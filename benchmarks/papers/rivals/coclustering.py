"""CoCC (Dai, Xue, Yang and Yu, 2007): cluster the target's documents and the words together.

    min  I(documents; words) − I(their clusters) + λ · (I(classes; words) − I(classes; word clusters))

The second term comes from the labelled documents, and each cluster of documents stands for a class. The
method needs counts. Here each labelled row is a word, and a row holds the words of its nearest ones.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from benchmarks.papers.rivals.pool import pool_of
from benchmarks.papers.trial import Problem
from core.numerics.arrays import Floats, Ints

LAMBDA = 0.125
WORD_CLUSTERS = 32
ROUNDS = 10
NEIGHBOURS = 10
_SMOOTHING = 1e-12


def cocc(problem: Problem) -> Floats:
    """The target's labelled rows are clustered too, and keep their classes."""
    pool = pool_of(problem)
    nearest = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(pool.x[: len(pool.y)])
    counts = nearest.kneighbors_graph(pool.x).toarray()
    by_class = np.eye(pool.class_count)[pool.y].T @ counts[: len(pool.y)]
    scores, _ = cocluster(counts[np.append(pool.target, pool.test)], pool.y[pool.target], by_class)
    return scores[len(pool.target) :]


def cocluster(counts: Floats, known: Ints, by_class: Floats, rounds: int = ROUNDS) -> tuple[Floats, Ints]:
    """Each document's score for the two classes, and each word's cluster.

    `counts` is (documents, words), and `known` the classes of the first documents. `by_class` is
    (classes, words), from the labelled documents. Naive Bayes gives the first clusters of documents,
    and the words start in equal groups, in order of how they lean between the classes.
    """
    joint, labelled = counts / counts.sum(), by_class / by_class.sum()
    scores = joint @ _log_shares(labelled).T
    leaning = np.argsort(np.argsort(_log_shares(labelled.T)[:, 0], kind="stable"))
    words = leaning * WORD_CLUSTERS // len(leaning)

    def by_cluster() -> Floats:
        classes = np.append(known, scores[len(known) :].argmax(axis=1))
        return np.asarray(np.eye(len(labelled))[classes].T @ joint)

    # Each step takes the cluster of least Kullback-Leibler divergence, less terms that all clusters share.
    for _ in range(rounds):
        grouping = np.eye(WORD_CLUSTERS)[words]
        scores = joint @ grouping @ _log_shares(by_cluster() @ grouping).T
        by_documents, by_labels = (
            _log_shares((side @ grouping).T) @ side for side in (by_cluster(), labelled)
        )
        words = (by_documents + LAMBDA * by_labels).argmax(axis=0)
    return scores - scores.mean(axis=1, keepdims=True), words


def _log_shares(mass: Floats) -> Floats:
    """Return the logarithm of each entry's share of its row."""
    return np.asarray(np.log((mass + _SMOOTHING) / (mass + _SMOOTHING).sum(axis=1, keepdims=True)))
