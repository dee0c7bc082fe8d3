"""Figures for a time to an event, against lifelines, scikit-survival and the known truth."""

from itertools import permutations

import numpy as np
import pytest
from scipy.special import expit, logit

from core.data.follow_up import signed_times
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Events
from core.evaluation.evidence import Rivals, gather_evidence
from core.evaluation.held_out import HeldOut
from core.evaluation.metrics import concordance
from core.evaluation.operating_point import choose_operating_point
from core.evaluation.outcomes import Outcomes
from core.evaluation.validation import Predictions, measure
from core.numerics.progress import quietly

TARGET = Events(horizon=5)


def cohort(rows, seed=0, longest=9):
    """Signed times, true risks by the horizon, and whether the event would have come by then."""
    random = np.random.default_rng(seed)
    hazards = np.exp(random.normal(-2.5, 1, rows))
    event, end = random.exponential(1 / hazards), random.uniform(0, longest, rows)
    return signed_times(np.minimum(event, end), event <= end), -np.expm1(-5 * hazards), event <= 5


def both(risks):
    return np.column_stack([1 - risks, risks])


def figures(y, risks):
    return measure(Outcomes.of(TARGET, y, positive=1), Predictions(both(risks)))


def test_against_lifelines():
    lifelines = pytest.importorskip("lifelines")
    y, risks, _ = cohort(400)
    y, risks = np.sign(y) * np.ceil(np.abs(y)), risks.round(1)  # with many ties, some at the horizon
    found, curve = figures(y, risks), lifelines.KaplanMeierFitter().fit(np.abs(y), y > 0)
    assert found["observed"] == pytest.approx(1 - curve.predict(5))
    assert found["calibration"].observed_expected.estimate == pytest.approx(found["observed"] / risks.mean())
    assert found["concordance"] == pytest.approx(lifelines.utils.concordance_index(np.abs(y), -risks, y > 0))


def test_against_scikit_survival():
    reference = pytest.importorskip("sksurv.metrics")
    y, risks, _ = cohort(400)
    found, times = figures(y, risks), np.rec.fromarrays([y > 0, np.abs(y)])
    assert found["brier"] == pytest.approx(reference.brier_score(times, times, 1 - risks, 5)[1][0])
    assert found["auc"] == pytest.approx(reference.cumulative_dynamic_auc(times, times, risks, 5)[1])


@pytest.mark.parametrize("seed", range(20))
def test_concordance_matches_a_count_of_pairs(seed):
    random = np.random.default_rng(seed)
    y, risks = random.choice([-3.0, -2, -1, 1, 2, 3], seed + 1), random.integers(4, size=seed + 1) / 4
    pairs = [(i, j) for i, j in permutations(range(len(y)), 2) if y[i] > 0 and (y[j] > y[i] or -y[j] >= y[i])]
    scores = [(np.sign(risks[i] - risks[j]) + 1) / 2 for i, j in pairs]
    assert concordance(y, risks) == (pytest.approx(np.mean(scores)) if pairs else None)


def test_the_figures_are_those_of_full_follow_up():
    y, risks, happened = cohort(40_000)
    found, truth = figures(y, risks), figures(np.where(happened, 1.0, -6.0), risks)
    assert happened[(y > 0) | (y <= -5)].mean() > happened.mean() + 0.08  # had censored rows been dropped
    for key in ("observed", "brier", "auc", "accuracy", "log_loss"):
        assert found[key] == pytest.approx(truth[key], abs=0.008)
    assert vars(found["thresholds"][29]) == pytest.approx(vars(truth["thresholds"][29]), abs=0.01)
    assert np.ravel(found["confusion"]) == pytest.approx(np.ravel(truth["confusion"]), abs=300)


def test_the_intervals_hold_under_heavy_censoring():
    auc, held = figures(*cohort(40_000, longest=1e9)[:2])["auc"], []
    for seed in range(100):
        found = figures(*cohort(300, seed, longest=7)[:2])
        intervals = found["auc_interval"], *vars(found["calibration"]).values()
        held.append(
            [one.low <= truth <= one.high for one, truth in zip(intervals, (auc, 0, 1, 1), strict=True)]
        )
    assert (np.mean(held, axis=0) > 0.88).all()


@pytest.mark.parametrize("aim", ["sensitivity", "specificity"])
def test_an_operating_point_holds_for_new_rows(aim):
    (_, new, happened), reached = cohort(40_000, seed=999), []
    for seed in range(100):
        y, risks, _ = cohort(300, seed, longest=6)
        is_case, scores, weights = HeldOut(np.arange(300), y, both(risks)).risks(TARGET, 1)
        flagged = new >= choose_operating_point(is_case, scores, aim, 0.7, weights)[0].threshold
        reached.append(flagged[happened].mean() if aim == "sensitivity" else 1 - flagged[~happened].mean())
    assert np.mean(reached) == pytest.approx(0.7, abs=0.02)


def judge(y, risks, rival):
    def true_model(rows, x):
        return both(x[:, 0])

    task = Rows((Feature("risk", "number"),), TARGET, risks[:, None], y)
    rivals = Rivals(true_model, lambda rows, x: both(rival(x[:, 0])), true_model)
    return gather_evidence(task, rivals, np.zeros(len(y), bool), 0, quietly)[0]


def test_the_verdict_is_against_a_rival_that_dropping_censored_rows_would_favour():
    y, risks, happened = cohort(5000, longest=6)
    evidence = judge(y, risks, lambda risks: expit(logit(risks) + 1))
    assert evidence.verdict == "helped"
    assert evidence.model.brier == pytest.approx(np.mean((risks - happened) ** 2), abs=0.015)


@pytest.mark.parametrize("last", [-4.5, 4.5, -5.5])
def test_short_follow_up_gives_no_verdict_and_says_why(last):
    y, risks, _ = cohort(500, longest=4)
    evidence = judge(np.append(y[1:], last), risks, lambda risks: 1 - risks)
    assert (evidence.verdict, evidence.model) == ("unclear", None)
    assert "at the horizon (5) is known" in evidence.summary
    assert evidence.summary.endswith(f"and {int(last < -5)}.")
