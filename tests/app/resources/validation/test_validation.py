"""Validating models and sources over HTTP. The figures themselves are tested in core."""

import re

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

from tests.support.keys import holder
from tests.support.registry import (
    add_source,
    add_task,
    answer,
    fresh_name,
    predict,
    refusal,
    to_csv,
    train,
    with_ids,
)
from tests.support.risks import patients, score

HTML = {"accept": "text/html"}
NEW = patients(600, seed=1)
ILL = np.array([row["y"] == "ill" for row in NEW])


def evaluate(server, kind, name, rows=NEW, headers=None, **fields):
    body = {"rows": rows, "label": "y"} | fields
    return server.http.post(f"/v1/{kind}/{name}/evaluate", json=body, headers=headers)


def summary(server, source, rows=NEW, **fields):
    """The words at the top of a source's report."""
    page = evaluate(server, "sources", source, rows, HTML, positive="ill", **fields).raise_for_status().text
    top = page.partition('id="verdict">')[2].partition("</section>")[0]
    return " ".join(re.sub("<[^>]+>", "", top).split())


@pytest.fixture(scope="module")
def source(server):
    return add_source(server, model=score())


@pytest.fixture(scope="module")
def model(server, source):
    task = add_task(server, with_ids(patients(40)), group="patient")
    return train(server, task, [source])


def test_a_source_is_validated_as_it_is(server, source):
    found = answer(evaluate(server, "sources", source, positive="ill"))
    risks = expit(np.array([row["x"] for row in NEW]) * 1.5 - 1)
    assert (found["model"], found["rows"], found["positive"]) == (source, 600, "ill")
    assert found["brier"] == pytest.approx(brier_score_loss(ILL, risks))
    assert found["auc_interval"]["low"] < found["auc"] == pytest.approx(roc_auc_score(ILL, risks))
    assert found["calibration"]["observed_expected"]["estimate"] == pytest.approx(ILL.sum() / risks.sum())
    tenth = found["thresholds"][9]
    assert (tenth["threshold"], tenth["sensitivity"]) == (0.1, pytest.approx((risks[ILL] >= 0.1).mean()))
    query, csv = {"label": "y", "positive": "ill"}, {"content-type": "text/csv"}
    sent = server.http.post(f"/v1/sources/{source}/evaluate", content=to_csv(NEW), params=query, headers=csv)
    assert answer(sent) == found


def test_the_positive_class(server, source):
    unnamed = answer(evaluate(server, "sources", source))
    assert [unnamed[key] for key in ("positive", "calibration", "thresholds")] == [None] * 3
    assert None not in (unnamed["brier"], unnamed["auc_interval"])
    assert "'positive'" in refusal(evaluate(server, "sources", source, headers=HTML), 422)
    assert "'ill'" in refusal(evaluate(server, "sources", source, positive="sick"), 422)
    coded = add_source(server, model=score() | {"classes": [0, 1]})
    assert answer(evaluate(server, "sources", coded, label_map={"well": 0, "ill": 1}))["positive"] == 1
    assert "label_map" in refusal(evaluate(server, "sources", coded), 422)
    misnamed = add_source(server, model=score() | {"classes": ["healthy", "ill"]})
    assert "['well'] are not among" in refusal(evaluate(server, "sources", misnamed), 422)


def test_subgroups_have_the_figures_of_their_rows(server, source):
    rows = [row | {"sex": None} if place < 5 else row for place, row in enumerate(NEW)] + [
        NEW[0] | {"y": None}
    ]
    groups = answer(evaluate(server, "sources", source, rows, positive="ill", by="sex"))["groups"]
    assert [group["value"] for group in groups] == ["f", "m", None]
    for group in groups:
        own = [row for row in rows if row["sex"] == group["value"]]
        alone = answer(evaluate(server, "sources", source, own, positive="ill"))
        assert group == {key: alone.get(key, group["value"]) for key in group}
    assert "region" in refusal(evaluate(server, "sources", source, by="region"), 422)
    many = [row | {"n": place} for place, row in enumerate(NEW * 4)]
    assert "2,400 subgroups" in refusal(evaluate(server, "sources", source, many, by="n"), 422)


def test_a_model_beside_sources(server, source, model):
    shifted = add_source(server, model=score(intercept=1))
    found = answer(evaluate(server, "models", model, positive="ill", against_source=shifted, beside=[source]))
    alone = answer(evaluate(server, "sources", shifted, positive="ill"))
    against, (beside,) = found["against"], found["beside"]
    assert (against["model"], against["calibration"]) == (shifted, alone["calibration"])
    assert against["brier_difference"]["estimate"] == pytest.approx(found["brier"] - alone["brier"])
    assert against["brier_difference"]["high"] < 0
    assert (beside["model"], beside["brier"]) == (source, pytest.approx(found["brier"]))
    assert "not both" in refusal(evaluate(server, "models", model, against=model, against_source=source), 422)
    assert "threshold" in refusal(evaluate(server, "sources", source, positive="ill", sensitivity=0.9), 422)
    refusal(evaluate(server, "models", model, against_source="absent"), 404)


def test_a_source_beside_a_model_is_read_and_mapped_as_in_its_training(server):
    foreign = score() | {"classes": [0, 1]}
    foreign["features"] = [{"name": "tenths", "type": "number"}, {"name": "scan", "type": "number"}]
    foreign["linear"]["terms"] = [
        {"feature": "tenths", "coefficient": 0.15},
        {"feature": "scan", "coefficient": 0.01, "missing": 0},
    ]
    mapping = {"name": add_source(server, model=foreign), "rename": {"tenths": "dose"}}
    mapping |= {"units": {"dose": {"times": 0.1}}, "label_map": {"0": "well", "1": "ill"}}
    model = train(server, add_task(server, patients(40), rename={"x": "dose"}), [mapping])
    found = answer(evaluate(server, "models", model, against_source=mapping["name"]))
    assert found["against"]["brier"] == pytest.approx(found["brier"])
    assert any("scan" in warning for warning in found["warnings"])


def test_rows_that_share_a_group_widen_the_intervals(server, model):
    once = answer(evaluate(server, "models", model))["auc_interval"]
    visits = with_ids(NEW) * 4
    assert answer(evaluate(server, "models", model, visits))["auc_interval"] == pytest.approx(once, abs=1e-3)
    assert answer(evaluate(server, "models", model, NEW * 4))["auc_interval"]["low"] > once["low"] + 0.01


def test_training_rows_are_left_out_for_keys_that_may_read_them(keyed):
    owner, own = holder(keyed, "train"), with_ids(patients(30))
    task = add_task(owner, [*own, NEW[0] | {"patient": "waiting", "y": None}], id="patient")
    model = train(owner, task, [add_source(owner, model=score())])
    fresh = [NEW[0] | {"patient": "waiting"}, *with_ids(NEW[1:], 100)]
    remeasured = [row | {"x": row["x"] + 0.1} for row in own[:4]]
    rows = remeasured + with_ids(own[4:7], 5000) + fresh
    found, expected = (answer(evaluate(owner, "models", model, table)) for table in (rows, fresh))
    assert (found["rows"], found["left_out"], found["auc"]) == (600, 7, expected["auc"])
    assert (found["warnings"], expected["warnings"]) == (
        [f"Left out 7 rows that {model} was trained on."],
        [],
    )
    assert "No row is left" in refusal(evaluate(owner, "models", model, own), 422)

    other = train(owner, add_task(owner, NEW[:20]), [add_source(owner, model=score())])
    assert answer(evaluate(owner, "models", model, rows, against=other))["left_out"] == 27
    for reader in (holder(keyed, "predict", owner.owner), holder(keyed, "admin")):
        found, without = (answer(evaluate(reader, "models", model, table)) for table in (rows, fresh))
        assert (found["rows"], found["left_out"]) == (607, None)
        assert found["warnings"] == without["warnings"] != []


def test_a_models_owner_is_not_told_who_is_in_another_owners_task(keyed):
    owner, admin, secret = holder(keyed, "train"), holder(keyed, "admin"), patients(30, seed=5)
    source = add_source(owner, model=score())
    model = train(owner, add_task(owner, patients(20)), [source])
    train(admin, add_task(admin, secret), [source], name=model)
    found = answer(evaluate(owner, "models", model, secret[:3] + NEW))
    assert (found["rows"], found["left_out"]) == (603, None)


def test_a_class_under_another_name_is_refused_for_a_model_too(server, model):
    renamed = [row | {"y": row["y"].replace("well", "healthy")} for row in NEW]
    assert "label_map" in refusal(evaluate(server, "models", model, renamed), 422)
    assert evaluate(server, "models", model, renamed, label_map={"healthy": "well"}).is_success


def test_rows_that_are_equal_by_chance_are_kept(server):
    def coarse(rows):
        return [{"x": int(row["x"] > 0), "sex": row["sex"], "y": row["y"]} for row in rows]

    model = train(server, add_task(server, coarse(patients(100))), [add_source(server, model=score())])
    assert answer(evaluate(server, "models", model, coarse(NEW)))["rows"] == 600


def test_a_comparison_reaches_only_what_the_key_could_evaluate(keyed):
    owner, partner = holder(keyed, "train"), holder(keyed, "upload")
    own, secret = add_source(owner, model=score()), add_source(partner, model=score())
    shared = add_source(partner, model=score(), use=[owner.owner])
    model = train(owner, add_task(owner, patients(20)), [own])
    assert evaluate(owner, "models", model, headers=HTML, positive="ill", against_source=shared).is_success
    refusal(evaluate(owner, "models", model, against_source=secret), 404)
    refusal(evaluate(owner, "models", model, beside=[own, secret]), 404)
    refusal(evaluate(holder(keyed, "predict", owner.owner), "models", model, against_source=own), 403)
    refusal(evaluate(holder(keyed, "upload", owner.owner), "sources", own, against=model), 403)


def test_a_source_of_a_quantity(server):
    source = add_source(server, model=score(quantity=True))
    rows = [row | {"y": 3 * row["x"]} for row in NEW]
    found = answer(evaluate(server, "sources", source, rows, by="sex"))
    values = answer(server.http.post(f"/v1/sources/{source}/predict", json={"rows": rows}))["values"]
    assert found["rmse"] == pytest.approx(
        np.sqrt(np.mean((np.array(values) - [row["y"] for row in rows]) ** 2))
    )
    assert [one["calibration"]["slope"]["estimate"] for one in (found, *found["groups"])] == pytest.approx(
        [2] * 3
    )
    assert (found["coverage"], found["width"]) == (None, None)


def test_the_report_says_what_is_wrong_and_nothing_that_is_not(server, source):
    many = patients(3000, seed=2)
    sound = summary(server, source, many, by="sex")
    assert "It separates cases from non-cases well, and its risks match what happened." in sound
    assert not re.search("too (few|low|high)|provisional|Recalibrate", sound)
    for document, words in (
        (score(intercept=0), "but its risks are too high on average."),
        (score(intercept=-2), "but its risks are too low on average."),
        (score(intercept=-2, slope=4), "but its risks are too extreme."),
        (score(slope=-1.5), "It ranks cases below non-cases"),
        (score(slope=0), "It is not shown to separate cases from non-cases"),
    ):
        assert words in summary(server, add_source(server, model=document), many)
    sicker = [row | {"y": "ill"} if row["sex"] == "m" and row["x"] > -0.5 else row for row in many]
    assert "Its risks are too low for sex&nbsp;=&nbsp;m." in summary(server, source, sicker, by="sex")


def test_the_report_concludes_nothing_from_few_cases(server, source):
    well, ill = ([row for row in NEW if row["y"] == label] for label in ("well", "ill"))
    for rows in (well + ill[:24], well, well[:1]):
        words = summary(server, source, rows)
        assert words.startswith("There are too few cases to conclude anything.")
        assert "AUC" not in words
    assert summary(server, source, well[:5] + ill).startswith("There are too few non-cases")
    assert "provisional" in summary(server, source, well + ill[:25])


def test_a_threshold_decides_the_labels_of_a_source_as_of_a_model(server, source, model):
    labels = np.array(predict(server, model, NEW, positive="ill", threshold=0.2)["labels"])
    found = answer(evaluate(server, "sources", source, positive="ill", threshold=0.2))
    assert found["accuracy"] == pytest.approx(((labels == "ill") == ILL).mean())


@pytest.mark.parametrize(("classes", "sign"), [(["well", "ill"], 1), (["ill", "well"], -1)])
def test_a_score_that_only_ranks_has_only_an_auc(server, model, classes, sign):
    document = score(intercept=40, slope=10 * sign) | {"classes": classes, "link": "rank"}
    points = add_source(server, model=document)
    found = answer(evaluate(server, "sources", points, positive="ill", by="sex"))
    assert found["auc"] == pytest.approx(roc_auc_score(ILL, [row["x"] for row in NEW]))
    assert [found["brier"], found["thresholds"], found["groups"][0]["calibration"]["slope"]] == [None] * 3
    against = answer(evaluate(server, "models", model, against_source=points))["against"]
    assert (against["auc_difference"]["estimate"], against["brier"]) == (pytest.approx(0), None)
    words = summary(server, points, by="sex", against=model)
    assert words.startswith("It separates cases from non-cases well. Does it find the cases?")
    assert "risks" not in words
    assert evaluate(server, "models", model, headers=HTML, positive="ill", against_source=points).is_success


def test_a_column_of_percentages_is_not_taken_for_probabilities(server):
    body = {"name": fresh_name(), "score": "risk", "classes": ["well", "ill"]}
    column = answer(server.http.post("/v1/sources", json=body), 201)["name"]
    rows = [row | {"risk": 100 * expit(row["x"] * 1.5 - 1)} for row in NEW]
    assert "units" in refusal(evaluate(server, "sources", column, rows), 422)
    found = answer(evaluate(server, "sources", column, rows, units={"risk": {"times": 0.01}}))
    assert found["brier"] == pytest.approx(brier_score_loss(ILL, [row["risk"] / 100 for row in rows]))


def test_a_surrogate_is_always_called_one(server):
    rows = [{"x": row["x"], "risk": expit(row["x"] * 1.5 - 1)} for row in patients(300)]
    body = {"name": fresh_name(), "rows": rows, "prediction": "risk", "classes": ["well", "ill"]}
    surrogate = answer(server.http.post("/v1/sources", json=body), 201)["name"]
    assert "do not validate the original" in summary(server, surrogate)
    assert any("surrogate" in text for text in answer(evaluate(server, "sources", surrogate))["warnings"])
    model = train(server, add_task(server, patients(20, seed=3)), [surrogate])
    for path in (f"/v1/models/{model}/report", f"/?q={surrogate}"):
        assert "surrogate" in server.http.get(path).text
