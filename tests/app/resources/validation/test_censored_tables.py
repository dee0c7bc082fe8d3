"""Evidence and validation for times to an event, over HTTP. The figures themselves are tested in core."""

import re

import numpy as np
import pytest

from tests.support.events import (
    HORIZON,
    add_event_source,
    add_event_task,
    cox_document,
    make_patients,
    true_risks,
)
from tests.support.registry import add_source, add_task, answer, predict, refusal, train

HTML = {"accept": "text/html"}
OWN, NEW = make_patients(150), make_patients(2000, seed=1)
TIMES = {"label": "died", "time": "years", "horizon": HORIZON}
TRUE_RISK = true_risks(NEW).mean()


def evaluate(server, kind, name, rows=NEW, headers=None, **fields):
    return server.http.post(f"/v1/{kind}/{name}/evaluate", json={"rows": rows} | fields, headers=headers)


def words(response):
    return " ".join(re.sub("<[^>]+>", "", response.raise_for_status().text).split())


@pytest.fixture(scope="module")
def cox(server):
    return add_source(server, model=cox_document())


@pytest.fixture(scope="module")
def model(server, cox):
    return train(server, add_event_task(server, OWN), [cox], "auto", params={})


def test_a_true_cox_model_is_found_to_be_calibrated(server, cox):
    found = answer(evaluate(server, "sources", cox, **TIMES))
    cases = sum(row["died"] and row["years"] <= HORIZON for row in NEW)
    censored = sum(not row["died"] and row["years"] < HORIZON for row in NEW)
    assert [found[key] for key in ("rows", "cases", "censored", "horizon")] == [
        2000,
        cases,
        censored,
        HORIZON,
    ]
    assert found["predicted"] == pytest.approx(TRUE_RISK)
    assert found["observed"] == pytest.approx(TRUE_RISK, abs=0.02)
    assert cases / (2000 - censored) > TRUE_RISK + 0.06
    assert 0.6 < found["concordance"] < found["auc"]
    page = words(evaluate(server, "sources", cox, headers=HTML, **TIMES))
    assert "the risk of “died” by the horizon (time 5)" in page
    assert "its risks match what happened" in page


@pytest.mark.parametrize("learner", ["tree", "forest"])
def test_a_source_that_was_fitted_to_rows_knows_its_columns_and_takes_any_horizon(server, learner):
    source = add_event_source(server, make_patients(600), learner=learner)
    found = answer(evaluate(server, "sources", source, horizon=3))
    assert found["observed"] == pytest.approx(found["predicted"], abs=0.04)
    assert found["concordance"] > 0.64


@pytest.mark.parametrize("method", ["auto", "recalibrate", "stdt"])
def test_a_forest_of_times_serves_a_task_and_survives_as_a_document(server, method):
    forest = add_event_source(server, make_patients(600, seed=2), learner="forest", keep_data=False)
    copy = add_source(server, model=answer(server.http.get(f"/v1/sources/{forest}/model")))
    model = train(server, add_event_task(server, OWN), [copy], method)
    risks = np.array(predict(server, model, NEW[:300])["probabilities"])[:, 1]
    assert np.abs(risks - true_risks(NEW[:300])).mean() < 0.07
    assert "predicts" in words(server.http.get(f"/v1/models/{model}/report"))


def test_each_subgroup_is_weighted_for_its_own_censoring(server, cox, model):
    wards = {"long": make_patients(600, 2, longest=30), "medium": make_patients(600, 3, longest=6)}
    wards["short"] = make_patients(100, 4, longest=3)
    rows = [row | {"ward": ward} for ward, own in wards.items() for row in own]
    *followed, short = answer(evaluate(server, "sources", cox, rows, by="ward", against=model, **TIMES))[
        "groups"
    ]
    for group in followed:
        alone = answer(evaluate(server, "sources", cox, wards[group["value"]], against=model, **TIMES))
        assert group == {key: alone.get(key, group["value"]) for key in group}
    assert [short["observed"], short["brier"], short["auc"], short["against"]["auc_difference"]] == [None] * 4
    assert short["concordance"] > 0.5
    page = words(evaluate(server, "sources", cox, rows, HTML, by="ward", against=model, **TIMES))
    assert "It would take more rows to judge ward&nbsp;=&nbsp;short." in page


def test_a_model_gives_its_horizon_to_its_rivals(server, cox, model):
    ranks = add_source(server, model={k: v for k, v in cox_document().items() if k != "baseline"})
    found = answer(evaluate(server, "models", model, against_source=cox, beside=[ranks], sensitivity=0.8))
    alone = answer(evaluate(server, "sources", cox, **TIMES))
    assert (found["against"]["brier"], found["horizon"]) == (pytest.approx(alone["brier"]), HORIZON)
    assert found["beside"][0]["concordance"] == pytest.approx(alone["concordance"], abs=1e-4)
    assert found["beside"][0]["brier"] is None
    aimed = found["operating_point"]["sensitivity"]
    assert aimed["low"] < found["by_class"][1]["recall"] < aimed["high"]
    assert "concordance" in words(evaluate(server, "sources", ranks, headers=HTML, **TIMES))


@pytest.mark.parametrize(("classes", "positive"), [([0, 1], None), (["well", "dead"], "dead")])
def test_a_source_of_two_classes_can_be_tested_on_times(server, cox, model, classes, positive):
    logistic = {k: v for k, v in cox_document(classes=classes).items() if k not in ("baseline", "target")}
    source, expected = add_source(server, model=logistic), answer(evaluate(server, "sources", cox, **TIMES))
    found = answer(evaluate(server, "sources", source, positive=positive, threshold=0.3, **TIMES))
    against = answer(evaluate(server, "models", model, against_source=source, positive=positive))["against"]
    assert found["auc"] == against["auc"] == pytest.approx(expected["auc"], abs=1e-4)
    assert found["by_class"][1]["recall"] == pytest.approx(found["thresholds"][29]["sensitivity"])
    if positive:
        assert "'positive' must name" in refusal(evaluate(server, "sources", source, **TIMES), 422)


def test_bad_requests_name_their_cause(server, cox, model):
    in_days = [row | {"years": row["years"] * 365} for row in NEW]
    for rows, fields, cause in (
        (NEW, {"horizon": None}, "Give `horizon`"),
        (NEW, {"time": None}, "needs `time`"),
        (NEW, {"positive": False}, "always true"),
        (NEW, {"horizon": 3, "against": model}, "horizons 3 and 5 differ"),
        (make_patients(50, longest=4), {}, "before the horizon of 5"),
        (in_days, {}, "another unit"),
        (in_days, {"horizon": 5 * 365}, "another unit"),
    ):
        assert cause in refusal(evaluate(server, "sources", cox, rows, **TIMES | fields), 422)


def test_training_rows_are_left_out_even_after_longer_follow_up(server, model):
    later = [row if row["died"] else row | {"years": row["years"] + 1} for row in OWN]
    fresh = [row | {"age": row["age"] + 0.01} for row in NEW[:200]]
    assert answer(evaluate(server, "models", model, later + fresh))["left_out"] == len(OWN)


def test_a_model_of_two_classes_is_tested_on_times_without_its_training_rows(server):
    task = add_task(server, OWN, label="died", ignore=["years"])
    model, fresh = train(server, task, [], "auto"), [row | {"age": row["age"] + 0.01} for row in NEW[:200]]
    rows = [row | {"followed": row["years"]} for row in OWN + fresh]
    found = answer(evaluate(server, "models", model, rows, **TIMES | {"time": "followed"}))
    assert (found["left_out"], found["horizon"]) == (len(OWN), HORIZON)


def test_evidence_and_the_report(server, model):
    evidence = answer(server.http.get(f"/v1/models/{model}"))["evidence"]
    truth = true_risks(OWN)
    assert (evidence["rows"], evidence["positive"]) == (len(OWN), True)
    assert evidence["model"]["brier"] == pytest.approx(np.mean(truth * (1 - truth)), abs=0.04)
    listed = answer(server.http.get(f"/v1/models/{model}/held-out", params={"limit": 1000}))["items"]
    assert [(one["label"], one["time"]) for one in listed] == [(row["died"], row["years"]) for row in OWN]
    assert 0 < predict(server, model, NEW[:2], specificity=0.8)["operating_point"]["threshold"] < 1
    page = words(server.http.get(f"/v1/models/{model}/report"))
    assert "The sum is a log hazard ratio" in page
    assert f"baseline survival at the horizon is {np.exp(-5 * np.exp(-2.1)):.4f}" in page
    assert "risk by the horizon (time 5)" in words(server.http.get("/", params={"q": model}))


def test_a_task_with_short_follow_up_trains_but_is_not_judged(server, cox):
    model = train(
        server, add_event_task(server, make_patients(60, longest=3)), [cox], "recalibrate", params={}
    )
    assert answer(server.http.get(f"/v1/models/{model}"))["verdict"] == "unclear"
    page = words(server.http.get(f"/v1/models/{model}/report"))
    assert "too few rows followed to the horizon" in page
    assert "cumulative hazard" in page


def test_a_fleets_sites_have_their_own_risks(server):
    sites = {"well": make_patients(400, 1, -1, 30), "ill": make_patients(400, 2, 0.5, 7)}
    sites["new"] = make_patients(20, 3, longest=2)
    rows = [row | {"clinic": site} for site, own in sites.items() for row in own]
    model = train(server, add_event_task(server, rows, site="clinic"), [], "auto", params={})
    found = {one["site"]: one for one in answer(server.http.get(f"/v1/models/{model}/sites"))["items"]}
    for site, level in (("well", -1), ("ill", 0.5)):
        truth = true_risks(sites[site], level).mean()
        assert [found[site]["observed"], found[site]["predicted"]] == pytest.approx([truth] * 2, abs=0.06)
    assert (found["new"]["labelled"], found["new"]["brier"]) == (20, None)
    assert "nobody followed to the horizon" in words(server.http.get(f"/v1/models/{model}/report"))
