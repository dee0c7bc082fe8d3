"""Cox models as documents."""

import numpy as np
import pytest

from app.formats.tree_document import read_document, write_document
from app.platform.limits import Limits
from core.errors import InputError
from tests.support.events import cox_document, make_patients, true_risks
from tests.support.registry import add_source, answer

PATIENTS = make_patients(10)
STUMP = {"nodes": [{"feature": "age", "threshold": 60, "left": 1, "right": 2}, {"value": -1}, {"value": 0.5}]}


def points(*pairs):
    return [{"time": time, "survival": survival} for time, survival in pairs]


def test_a_cox_document_predicts_and_comes_back(server):
    name = add_source(server, model=cox_document())
    found = answer(server.http.post(f"/v1/sources/{name}/predict", json={"rows": PATIENTS, "horizon": 5}))
    np.testing.assert_allclose(np.array(found["probabilities"])[:, 1], true_risks(PATIENTS), atol=1e-6)

    typed = cox_document(baseline=points((5, 0.93), (10, 0.84)))
    written = answer(server.http.get(f"/v1/sources/{add_source(server, model=typed)}/model"))
    assert written == typed | {"precision": "float64"}


@pytest.mark.parametrize(("horizon", "share"), [(1, 0.2), (5, 1), (20, 4)])
def test_trees_can_be_the_sum(horizon, share):
    document = cox_document(linear=None, trees=[STUMP, STUMP], combine="sum", baseline=points((5, 0.9)))
    model = read_document(write_document(read_document(document, Limits())), Limits())
    risks = model.at(horizon).predict(np.array([[50.0, 0], [70, 0]]))[:, 1]
    np.testing.assert_allclose(risks, 1 - 0.9 ** (share * np.exp([-2, 1])))


def test_without_a_baseline_it_only_ranks():
    written = write_document(read_document(cox_document(baseline=None), Limits()))
    assert (written["target"], written["link"]) == ("event", "rank")
    assert write_document(read_document(written, Limits())) == written


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"baseline": []}, "below 1"),
        ({"baseline": points((0, 0.9))}, "Point 0 of the baseline: .*above 0"),
        ({"baseline": points((5, 0.9), (5, 0.8))}, "Point 1 of the baseline: times must increase"),
        ({"baseline": points((5, 93))}, "at most 1, not 93"),
        ({"baseline": points((5, 0))}, "above 0"),
        ({"baseline": points((5, 0.07), (10, 0.16))}, "cannot rise"),
        ({"baseline": points((5, 1))}, "below 1"),
        ({"baseline": [{"time": 5}]}, 'Point 0 of the baseline: it needs "survival"'),
        ({"target": "quantity"}, 'Only a model with "target": "event"'),
        ({"classes": [0, 1]}, "cannot have 'classes'"),
        ({"link": "logistic"}, 'no "link"'),
        ({"link": "rank"}, 'no "link"'),
    ],
)
def test_a_bad_cox_document_names_its_fault(change, message):
    with pytest.raises(InputError, match=message):
        read_document(cox_document(**change), Limits())
