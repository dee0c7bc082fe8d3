import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import log_loss, roc_auc_score

from core.data.target import Classes
from core.evaluation import metrics
from core.evaluation.outcomes import Outcomes


def outcomes(y, class_count=2):
    return Outcomes.of(Classes(tuple(range(class_count))), y)


def predictions(rng, y, class_count, signal=1.0):
    """With many ties."""
    odds = np.exp((signal * np.eye(class_count)[y] + rng.normal(size=(len(y), class_count))).round())
    return odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("class_count", [2, 4])
def test_against_scikit_learn(class_count):
    rng = np.random.default_rng(0)
    y = rng.integers(class_count + 1, size=80) % class_count
    p = predictions(rng, y, class_count).round(12)
    expected = roc_auc_score(np.eye(class_count)[y], p, average="weighted")
    assert metrics.auc_terms(y, p)[0] == pytest.approx(expected)
    assert outcomes(y, class_count).log_loss(p) == pytest.approx(log_loss(y, p))


def test_a_class_that_no_row_has_is_left_out():
    p = np.array([[0.6, 0.1, 0.3], [0.1, 0.8, 0.1], [0.2, 0.4, 0.4]])
    assert metrics.auc_terms(np.array([0, 0, 2]), p)[0] == pytest.approx(2 / 3 * 0.5 + 1 / 3 * 1)


def test_the_variance_is_delongs():
    rng = np.random.default_rng(0)
    y, score = rng.integers(2, size=50), rng.integers(8, size=50) / 8
    wins = (np.sign(score[y == 1, None] - score[y == 0]) + 1) / 2
    expected = wins.mean(axis=1).var() / wins.shape[0] + wins.mean(axis=0).var() / wins.shape[1]
    assert (metrics.auc_terms(y, np.column_stack([1 - score, score]))[1] ** 2).sum() == pytest.approx(
        expected
    )


def auc_difference(y, ours, theirs, confidence):
    return outcomes(y).auc_difference(ours, theirs, confidence)


def accuracy_difference(y, ours, theirs, confidence):
    return outcomes(y).accuracy_difference(ours.argmax(1), theirs.argmax(1), confidence)


@pytest.mark.parametrize("difference", [auc_difference, accuracy_difference])
def test_intervals_cover_the_truth_and_are_not_idly_wide(difference):
    rng, y = np.random.default_rng(0), np.arange(30) % 2

    def interval(y):
        return difference(y, predictions(rng, y, 2, 1.5), predictions(rng, y, 2, 0.5), 0.9)

    truth = interval(np.arange(50_000) % 2).estimate
    covered = np.mean([found.low <= truth <= found.high for found in (interval(y) for _ in range(400))])
    assert 0.86 < covered < 0.97


def test_models_that_agree_still_get_an_interval():
    y = np.arange(10) % 2
    for difference in (auc_difference, accuracy_difference):
        found = difference(y, np.eye(2)[y], np.eye(2)[y], 0.9)
        assert found.low < -0.1 < found.estimate == 0 < 0.1 < found.high
    assert found.high == pytest.approx(stats.t.ppf(0.95, 9) / 12)


def test_a_certain_mistake_has_a_finite_loss():
    assert outcomes(np.array([0])).log_loss(np.array([[0.0, 1.0]])) == pytest.approx(-np.log(1e-15))
