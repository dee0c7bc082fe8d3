from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from core.evaluation.evidence import Rivals, gather_evidence
from core.evaluation.folds import deal_folds, deal_labels
from core.evaluation.held_out import cross_predict
from core.evaluation.metrics import squared_errors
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


def gather(task, learner, sources=guess, suggested=0, positive=None):
    """The first `suggested` rows were chosen by active learning."""
    task = replace(task.labelled(), positive=positive)
    chosen = np.arange(len(task)) < suggested
    return gather_evidence(task, Rivals(learner, forest, sources), chosen, 0, quietly)


def judge(task, learner, sources=guess, **options):
    return gather(task, learner, sources, **options)[0]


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


def test_a_gain_from_mere_caution_is_not_credited_to_the_sources():
    evidence = judge(draw(300, 0, noise=1.0), guess)
    assert (evidence.gain.low > 0, evidence.verdict) == (True, "unclear")
    assert "do not show that the sources predict them" in evidence.summary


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
    found = ((task, judge(task, oracle)) for task in (draw(20, seed, noise=0.3) for seed in range(20)))
    task, evidence = next(one for one in found if one[1].verdict == "unclear" and one[1].gain.estimate > 0.01)
    gain, needed, truth = evidence.gain, evidence.labels_needed, task.target.outputs(task.y)
    assert "leans toward help" in evidence.summary
    assert f"About {needed:,} labels" in evidence.summary
    gains = squared_errors(truth, cross_predict(task, deal_folds(task, 0), forest))
    gains -= squared_errors(truth, oracle(task, task.x))
    reach = stats.t.ppf(0.95, 19) * stats.sem(gains)
    assert reach * (20 / needed) ** 0.5 < gain.estimate < reach * (20 / (0.9 * needed - 10)) ** 0.5


def test_the_gains_interval_covers_the_gain_on_new_rows_where_students_does_not():
    """The rival has a useless column. The better that fits by chance, the worse the rival really is."""

    def learner(columns):
        def line(rows, x):
            fitted = np.linalg.lstsq(np.c_[np.ones(len(rows)), rows.x[:, :columns]], rows.y)[0]
            return np.c_[np.ones(len(x)), x[:, :columns]] @ fitted[:, None]

        return line

    test, ours, theirs, held = amounts(5000, 999, noise=1), learner(2), learner(3), []
    for task in (amounts(15, seed, noise=1) for seed in range(300)):
        gain = gather_evidence(task, Rivals(ours, theirs, None), np.zeros(15, bool), 0, quietly)[0].gain
        errors = [cross_predict(task, deal_folds(task, 0), one)[:, 0] - task.y for one in (theirs, ours)]
        low, high = stats.ttest_rel(*np.square(errors)).confidence_interval(0.9)
        true = np.subtract(*(np.mean((one(task, test.x)[:, 0] - test.y) ** 2) for one in (theirs, ours)))
        held.append([low <= true <= high, gain.low <= true <= gain.high])
    usual, corrected = np.mean(held, axis=0)
    assert usual < 0.8 < corrected


def test_many_labels_need_fewer_folds():
    evidence, held_out = gather(draw(5000, 0), oracle)
    assert (evidence.folds, evidence.rows, len(held_out.y)) == (3, 5000, 5000)


def test_a_quantity_is_judged_by_its_squared_error():
    def truth(rows, x):
        return x[:, :1] + x[:, 1:2]

    task = amounts(40, 0, noise=0.1)
    evidence, held_out = gather(task, truth, truth)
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
    evidence, p = judge(task, oracle, positive="a"), oracle(task, task.x)
    scores = evidence.model
    assert (evidence.rows, evidence.folds, evidence.positive) == (60, 5, "a")
    assert scores.accuracy == (p.argmax(axis=1) == task.y).mean()
    assert scores.auc == pytest.approx(roc_auc_score(task.y, p[:, 1]))
    assert evidence.auc_difference.estimate == pytest.approx(scores.auc - evidence.target_only.auc)
    assert scores.brier == pytest.approx(np.mean((p[:, 1] - task.y) ** 2))
    assert evidence.gain.estimate == pytest.approx(evidence.target_only.brier - scores.brier)
    assert evidence.gain_over_sources.estimate == pytest.approx(0.25 - scores.brier)
    false, true = np.transpose(scores.roc)
    assert np.trapezoid(true, false) == pytest.approx(scores.auc, abs=1e-3)
    said, seen, count = np.transpose(scores.calibration)
    assert (said @ count, seen @ count) == pytest.approx((p[:, 0].sum(), (task.y == 0).sum()))


def test_several_classes_are_pooled_in_the_curves():
    evidence = judge(draw(30, 0, three_bands), guess)
    assert (evidence.positive, evidence.model.roc) == (None, [(0, 0), (1, 1)])


@pytest.mark.parametrize(
    ("classes", "positive"),
    [((0, 1), 1), ((False, True), True), (("No", "Yes"), "Yes"), ((1, 2), None), (("ill", "well"), None)],
)
def test_the_default_positive_class(classes, positive):
    task = draw(30, 0, shift=0.5)
    evidence = judge(numbers(task.x, [classes[y] for y in task.y]), oracle)
    _, observed, count = np.transpose(evidence.model.calibration)
    assert (evidence.positive, observed @ count) == (positive, pytest.approx(task.y.sum()))


def test_copies_of_rows_do_not_narrow_the_gain():
    task = draw(30, 0, noise=0.5)
    copied = replace(task, groups=np.arange(30)).take(np.repeat(np.arange(30), 4))
    once, repeated = (judge(rows, oracle).gain_over_sources for rows in (task, copied))
    assert vars(repeated) == pytest.approx(vars(once))
    assert len(gather(copied, oracle)[1].risks(task.target, 1)[0]) == 30


def test_a_few_groups_give_no_verdict_however_many_rows_they_have():
    evidence = judge(replace(draw(120, 0), groups=np.arange(120) % 6), contrary)
    assert evidence.verdict == "unclear"
    assert "needs 8 groups" in evidence.summary
    assert judge(replace(draw(120, 0), groups=np.zeros(120, int)), contrary).model is None


def test_rates_come_from_the_random_rows_or_are_withheld():
    task = draw(80, 0, noise=0.3)
    evidence, held_out = gather(task, oracle, suggested=20)
    assert evidence.rows == 60
    assert evidence.model.auc == pytest.approx(roc_auc_score(task.y[20:], oracle(task, task.x)[20:, 1]))
    assert held_out.risks(task.target, 1)[1].tolist() == held_out.predictions[20:, 1].tolist()
    withheld = judge(task, oracle, suggested=40)
    for scores in (withheld.model, withheld.target_only, withheld.sources_alone):
        assert (scores.auc, scores.accuracy, scores.roc) == (None, None, [])
    assert (withheld.auc_difference, withheld.accuracy_difference) == (None, None)
