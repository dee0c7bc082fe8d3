import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from core.evaluation.evidence import gather_evidence
from core.evaluation.folds import deal_folds, deal_labels
from core.evaluation.held_out import cross_predict
from core.numerics.progress import quietly
from core.trees.grow import grow_forest
from core.trees.walk import predict_forest
from tests.core.builders import amounts, draw, numbers, table, three_bands


def oracle(rows, x):
    p = 1 / (1 + np.exp(-3 * (x[:, 0] + x[:, 1])))
    return np.column_stack([1 - p, p])


def contrary(rows, x):
    return oracle(rows, -x)


def guess(rows, x):
    return np.full((len(x), len(rows.classes)), 1 / len(rows.classes))


def forest(rows, x):
    return predict_forest(grow_forest(rows, 0, 30), x)


def judge(task, learner, sources=guess):
    return gather_evidence(task, learner, forest, sources, 0, quietly)[0]


def test_folds_are_even_within_each_class():
    y = np.repeat([0, 1, 2], [13, 7, 1])
    folds = deal_labels(y, 0)
    for group in (folds, folds[y == 0], folds[y == 1]):
        assert np.ptp(np.bincount(group, minlength=5)) <= 1
    assert deal_labels(y, 0).tolist() == folds.tolist() != deal_labels(y, 1).tolist()


def test_each_row_is_predicted_once_by_a_learner_that_saw_all_other_folds():
    task = numbers(np.arange(12.0)[:, None], "ab" * 6)

    def learner(rows, x):
        assert sorted([*rows.x[:, 0], *x[:, 0]]) == list(range(12))
        return np.hstack([x, x])

    assert cross_predict(task, deal_folds(task, 0), learner)[:, 0].tolist() == list(range(12))


@pytest.mark.parametrize(
    ("learner", "task", "verdict"),
    [
        (oracle, draw(40, 0, width=60), "helped"),
        (contrary, draw(40, 0), "harmed"),
        (guess, draw(60, 0), "harmed"),
        (oracle, draw(40, 0, noise=1.0), "unclear"),
        (contrary, draw(7, 0), "unclear"),
    ],
)
def test_verdicts(learner, task, verdict):
    assert judge(task, learner).verdict == verdict


def test_an_equal_rival_seldom_gets_a_verdict():
    def twin(rows, x):
        return predict_forest(grow_forest(rows, 1, 30), x)

    verdicts = [judge(draw(20, seed, noise=1.0), twin).verdict for seed in range(60)]
    assert verdicts.count("unclear") >= 54


def test_a_model_with_no_source_gets_no_verdict_however_good():
    evidence = judge(draw(40, 0, width=60), oracle, sources=None)
    assert (evidence.verdict, evidence.gain.low > 0, evidence.sources_alone) == ("unclear", True, None)
    assert "no source" in evidence.summary
    assert "helped" not in evidence.summary


def test_an_unclear_verdict_says_its_leaning_and_the_labels_that_would_settle_it():
    found = (judge(draw(20, seed, noise=0.3), oracle) for seed in range(20))
    evidence = next(item for item in found if item.verdict == "unclear" and item.gain.estimate > 0.02)
    gain, needed = evidence.gain, evidence.labels_needed
    assert "leans toward help" in evidence.summary
    assert f"About {needed:,} labels" in evidence.summary
    reach = gain.estimate - gain.low
    assert reach * (20 / needed) ** 0.5 < gain.estimate < reach * (20 / (0.9 * needed - 10)) ** 0.5


def test_a_quantity_is_judged_by_its_squared_error():
    def truth(rows, x):
        return x[:, :1] + x[:, 1:2]

    task = amounts(40, 0, noise=0.1)
    evidence, held_out = gather_evidence(task, truth, forest, truth, 0, quietly)
    errors = task.y - truth(task, task.x)[:, 0]
    assert (evidence.verdict, evidence.auc_difference) == ("helped", None)
    assert evidence.model == evidence.sources_alone
    assert (evidence.model.rmse, evidence.model.mae) == pytest.approx(
        (np.mean(errors**2) ** 0.5, np.abs(errors).mean())
    )
    assert evidence.gain.estimate == pytest.approx(evidence.target_only.rmse**2 - evidence.model.rmse**2)
    assert held_out.y - held_out.predictions[:, 0] == pytest.approx(errors)


def test_an_unclear_verdict_beside_a_one_sided_interval_is_explained():
    few = judge(numbers([[x, 0] for x in (-3, -2, -1, 1, 2, 3)], "aaabbb"), contrary)
    assert (few.verdict, few.gain.high < 0) == ("unclear", True)
    assert "too few" in few.summary


@pytest.mark.parametrize("labels", ["ab", "aaaaaa", [None] * 6, ["a", "b", "a", None, None]])
def test_too_little_to_hold_out(labels):
    evidence = judge(table(labels, x=range(len(labels))), guess)
    assert (evidence.verdict, evidence.model) == ("unclear", None)


def test_the_figures_and_curves_are_those_of_the_predictions():
    task = draw(60, 0, noise=0.4, shift=0.3)
    evidence, p = judge(task, oracle), oracle(task, task.x)
    scores = evidence.model
    assert (evidence.rows, evidence.folds, evidence.positive) == (60, 5, "a")
    assert scores.accuracy == (p.argmax(axis=1) == task.y).mean()
    assert scores.auc == pytest.approx(roc_auc_score(task.y, p[:, 1]))
    assert evidence.auc_difference.estimate == pytest.approx(scores.auc - evidence.target_only.auc)
    assert scores.brier == pytest.approx(2 * np.mean((p[:, 1] - task.y) ** 2))
    assert evidence.gain.estimate == pytest.approx(evidence.target_only.brier - scores.brier)
    false, true = np.transpose(scores.roc)
    assert np.trapezoid(true, false) == pytest.approx(scores.auc, abs=1e-3)
    said, seen, count = np.transpose(scores.calibration)
    assert (said @ count, seen @ count) == pytest.approx((p[:, 0].sum(), (task.y == 0).sum()))


def test_several_classes_are_pooled_in_the_curves():
    evidence = judge(draw(30, 0, three_bands), guess)
    assert (evidence.positive, evidence.model.roc) == (None, [(0, 0), (1, 1)])
