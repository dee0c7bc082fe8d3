import numpy as np
import pytest
from scipy.special import expit, logit, ndtr

from core.errors import InputError
from core.evaluation.operating_point import choose_operating_point


def draw(random, cases, others):
    """The log-odds are normal, around 1 for a case and around -1 for any other row."""
    is_case = np.arange(cases + others) < cases
    return is_case, expit(random.normal(np.where(is_case, 1, -1)))


@pytest.mark.parametrize("aim", ["sensitivity", "specificity"])
@pytest.mark.parametrize(("rows", "wanted"), [(12, 0.9), (40, 0.8)])
def test_new_rows_reach_the_aim_on_average_and_the_intervals_hold(aim, rows, wanted):
    random, reached, held = np.random.default_rng(0), [], []
    for _ in range(500):
        point, warnings = choose_operating_point(*draw(random, rows, rows), aim, wanted)
        cut = logit(point.threshold)
        truth = {"sensitivity": ndtr(1 - cut), "specificity": ndtr(cut + 1)}
        reached.append(truth[aim])
        held.append([getattr(point, name).low <= truth[name] <= getattr(point, name).high for name in truth])
        assert not warnings
    assert np.mean(reached) == pytest.approx(wanted, abs=0.012)
    assert (np.mean(held, axis=0) > 0.92).all()


def test_too_few_cases_give_a_cautious_threshold_and_a_warning():
    is_case, scores = draw(np.random.default_rng(0), 4, 30)
    point, (warning,) = choose_operating_point(is_case, scores, "sensitivity", 0.95)
    assert 0 < point.threshold < scores[is_case].min()
    assert point.sensitivity.low == pytest.approx(0.025 ** (1 / 4))
    assert warning.values.items() >= {"rate": "sensitivity", "needed": 19, "rows": 4}.items()
    assert choose_operating_point(is_case, scores, "specificity", 0.8)[1][0].values["rate"] == "sensitivity"


def test_equal_scores_stay_on_the_side_of_the_aim():
    is_case, scores = np.arange(40) < 20, np.full(40, 0.25)
    found = choose_operating_point(is_case, scores, "sensitivity", 0.8)[0]
    cleared = choose_operating_point(is_case, scores, "specificity", 0.8)[0]
    assert found.threshold == 0.25 < cleared.threshold
    assert found.sensitivity.estimate == cleared.specificity.estimate > 0.95
    assert found.specificity.estimate == cleared.sensitivity.estimate < 0.05


@pytest.mark.parametrize("is_case", [True, False])
def test_both_sides_are_needed(is_case):
    with pytest.raises(InputError, match="labelled rows"):
        choose_operating_point(np.full(5, is_case), np.linspace(0, 1, 5), "sensitivity", 0.9)
