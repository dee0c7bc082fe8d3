"""PMML files give what JPMML-Evaluator does. pmml/make.py made the files, and recorded its answers."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from app.platform.errors import TooLarge
from core.data.schema import value_key
from core.errors import InputError
from tests.app.formats.models.pmml.layouts import among, apply, model, output, pmml, segments, tag
from tests.support.boosters import Upload, pmml_files

FILES = pmml_files()
ANSWERS = json.loads(FILES.pop("answers.json"))


@pytest.mark.parametrize("name", FILES)
def test_predictions(name):
    source, rows = Upload(FILES[name]), pd.DataFrame(ANSWERS[name])
    assert len(rows) >= 20
    expected = list(rows.answer)
    if isinstance(expected[0], dict):
        shares = pd.DataFrame(expected).rename(columns=value_key)
        expected = shares[[value_key(value) for value in source.model.classes]].to_numpy()
    source.check(rows, np.array(expected))


@pytest.mark.parametrize(
    ("name", "kind", "classes"),
    [
        ("layout-rpart-classes", "tree", ("a", "b", "c")),
        ("layout-forest-majorityVote", "forest", ("a", "b", "c")),
        ("layout-forest-average", "forest", ()),
        ("layout-gbm-bernoulli", "boosted", (0, 1)),
        ("layout-glm-probit", "linear", ("no", "yes")),
        ("sklearn2pmml-boosted-three", "boosted", (0, 1, 2)),
    ],
)
def test_kinds(name, kind, classes):
    read = Upload(FILES[f"{name}.pmml"]).model
    assert (read.kind, read.classes) == (kind, classes)


def test_surrogates_do_not_copy_subtrees():
    content = FILES["layout-rpart-quantity.pmml"]
    leaves = [n["value"] for n in Upload(content).document["trees"][0]["nodes"] if "value" in n]
    assert all(leaves.count(value) <= content.count(f'score="{value}"'.encode()) for value in leaves)


def test_what_the_file_leaves_open_is_told():
    assert any("missing value in age" in warning for warning in Upload(FILES["nyoka-tree.pmml"]).warnings)
    assert any("'response'" in warning for warning in Upload(FILES["layout-gbm-bernoulli.pmml"]).warnings)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings_and_prefixes(encoding):
    content = FILES["layout-glm-logit.pmml"]
    text = re.sub(r"<(/?)(?=\w)", r"<\1p:", content.decode()).replace("xmlns=", "xmlns:p=")
    assert Upload(text.encode(encoding)).document == Upload(content).document


def test_text_as_sas_normalises_it():
    derived = tag("DerivedField", apply("SAS-EM-String-Normalize", 4, "ward"), name="W", dataType="string")
    root = tag("Node", "<True/>", tag("Node", among("W", ["NORT"]), score=1), tag("Node", "<True/>", score=0))
    source = Upload(pmml(model("TreeModel", (), tag("LocalTransformations", derived), root)).encode())
    source.check(pd.DataFrame({"ward": ["north", "east", None]}), [1, 0, 0])


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("rpart-classes", "TreeModel", "NeuralNetwork", "NeuralNetwork"),
        ("rpart-classes", '="defaultChild"', '="weightedConfidence"', "weightedConfidence"),
        ("forest-average", '"average"', '"median"', "median"),
        ("forest-average", "<True></True>", "<False/>", "segment with a condition"),
        (
            "forest-average",
            "<Segmentation",
            '<Segmentation missingPredictionTreatment="skipSegment"',
            "skipSegment",
        ),
        ("glm-log", '"log"', '"negbin"', "negbin"),
        ("glm-log", "generalizedLinear", "CoxRegression", "CoxRegression"),
        ("regression-rescaled", '"ln"', '"sin"', "sin"),
        ("regression-rescaled", "rescaleFactor", "max", "max"),
        ("regression-rescaled", 'FieldRef field="dose"', 'FieldRef field="logged"', "defined by itself"),
        ("regression-rescaled", 'name="bent" coef', 'name="other" coef', "'other'"),
        ("gbm-bernoulli", 'function="exp"', 'function="erf"', "erf"),
        ("gbm-multinomial", "softmax", "logit", "more than two classes"),
        ("glm-log", "<PMML", '<!DOCTYPE PMML [<!ENTITY a "b">]><PMML', "DOCTYPE"),
        ("glm-log", "</PMML>", "", "not valid: .* line"),
        ("glm-log", "PMML", "html", "not PMML"),
    ],
)
def test_refusals(name, old, new, named):
    text = FILES[f"layout-{name}.pmml"].decode()
    assert old in text
    with pytest.raises(InputError, match=named):
        Upload(text.replace(old, new).encode())


def chain(predicate, depth):
    opening = f'<Node score="1">{predicate}' * depth
    root = f'<Node score="0"><True/>{opening}{"</Node>" * depth}</Node>'
    return pmml(model("TreeModel", (), root, noTrueChildStrategy="returnLastPrediction")).encode()


def test_a_deep_tree():
    source = Upload(chain(tag("SimplePredicate", field="age", operator="lessThan", value=5), 3000))
    source.check(pd.DataFrame({"age": [4.9, 5]}), [1, 0])


def test_a_small_file_that_would_make_a_vast_tree():
    with pytest.raises(TooLarge, match="NODES"):
        Upload(chain(tag("SimplePredicate", field="age", operator="notEqual", value=5), 60))


@pytest.mark.slow
def test_a_small_file_that_would_take_for_ever():
    bodies = [apply("+", "x", 1), *(apply("+", apply(f"f{i}", "x"), apply(f"f{i}", "x")) for i in range(40))]
    parameter = tag("ParameterField", name="x")
    functions = (tag("DefineFunction", parameter, body, name=f"f{i}") for i, body in enumerate(bodies))
    dictionary = tag("TransformationDictionary", *functions, tag("DerivedField", apply("f40", 1), name="d"))
    table = tag("RegressionTable", tag("NumericPredictor", name="d", coefficient=1))
    with pytest.raises(TooLarge, match="seconds"):
        Upload(pmml(dictionary + model("RegressionModel", (), table)).encode())


def test_nested_alternatives_cost_in_proportion_to_their_number():
    names, predicate = [f"x{place}" for place in range(40)], "<False/>"
    for name in names:
        test = tag("SimplePredicate", field=name, operator="greaterThan", value=0)
        predicate = tag("CompoundPredicate", test, predicate, booleanOperator="or")
    root = tag("Node", "<True/>", tag("Node", predicate, score=1), tag("Node", "<True/>", score=0))
    fields = "".join(tag("DataField", name=name, dataType="double") for name in names)
    text = pmml(model("TreeModel", (), root, fields=names)).replace(
        "</DataDictionary>", f"{fields}</DataDictionary>"
    )
    rows = pd.DataFrame(
        np.random.default_rng(0).choice([0, np.nan, 1], (200, 40), p=[0.8, 0.18, 0.02]), columns=names
    )
    Upload(text.encode()).check(rows, (rows > 0).any(axis=1))


def from_r(inner, classes=(), exporter="SoftwareAG PMML Generator"):
    """With a logical column, and the header that R's exporters write."""
    text = pmml(inner, classes).replace("</Header>", tag("Application", name=exporter) + "</Header>")
    logical = tag("DataField", name="smoker", optype="categorical", dataType="boolean")
    return text.replace("</DataDictionary>", f"{logical}</DataDictionary>").encode()


def general(labels, fields=("age",), **attributes):
    """Only the parameter that is labelled `age` has a PPCell."""
    return model(
        "GeneralRegressionModel",
        (),
        tag("ParameterList", *(tag("Parameter", name=label, label=label) for label in labels)),
        tag("PPMatrix", tag("PPCell", parameterName="age", predictorName="age", value=1)),
        tag("ParamMatrix", *(tag("PCell", parameterName=label, beta=0.5) for label in labels)),
        fields=fields,
        **{"modelType": "generalLinear"} | attributes,
    )


def stump(first, second, *inner, classes=(), scores=(1, 2), **attributes):
    children = (
        tag("Node", test, *inner, score=score) for test, score in zip((first, second), scores, strict=True)
    )
    return model("TreeModel", classes, tag("Node", "<True/>", *children), fields=["smoker"], **attributes)


def smoker(operator, value):
    return tag("SimplePredicate", field="smoker", operator=operator, value=value)


HALVES = smoker("lessThan", 0.5), smoker("greaterOrEqual", 0.5)
PRIORS = [
    tag("ScoreDistribution", value=c, recordCount=n, confidence=p)
    for c, n, p in (("a", 1, 0.78), ("b", 2, 0.22))
]
AGE = tag("RegressionTable", tag("NumericPredictor", name="age", coefficient=1))


@pytest.mark.parametrize(
    ("content", "defect"),
    [
        (from_r(general(["(Intercept)", "age", "smokerTRUE"])), "'smokerTRUE' has no PPCell"),
        (from_r(general(["age", "factor(grade)2"])), "has no PPCell"),
        (from_r(general(["(Intercept)", "age"], ["age", "dose"])), "'dose' has no coefficient"),
        (from_r(model("RegressionModel", (), AGE, fields=["age", "smoker"])), "'smoker' has no coefficient"),
        (from_r(general(["(intercept)", "age"], distribution="poisson"), exporter="R2PMML"), "no link"),
        (from_r(stump(smoker("equal", "FALSE"), smoker("equal", "FALSE"))), "same condition"),
        (
            from_r(model("MiningModel", (), segments("sum", [stump(*HALVES, algorithmName="gbm")]))),
            "initial value",
        ),
        (from_r(stump(*HALVES, *PRIORS, classes="ab", scores="aa"), "ab", "R2PMML"), "no probabilities"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_shows_its_exporters_defect_is_refused(content, defect):
    with pytest.raises(InputError, match=f"{defect}.*`prediction`"):
        Upload(content)


def test_rpart_with_a_logical_column_and_with_priors():
    rows = pd.DataFrame({"smoker": [False, True]})
    Upload(from_r(stump(*HALVES))).check(rows, [1, 2])
    Upload(from_r(stump(*HALVES, *PRIORS, classes="ab", scores="aa", algorithmName="rpart"), "ab")).check(
        rows, [0.22] * 2
    )


def test_an_extra_output_is_not_the_prediction():
    outputs = [
        output("fit", "predictedValue"),
        output("upper_bound", "transformedValue", apply("+", "fit", 30)),
    ]
    Upload(pmml(model("RegressionModel", (), AGE, outputs=outputs)).encode()).check(
        pd.DataFrame({"age": [100]}), [100]
    )


def test_an_extra_output_of_rs_gbm_is_not_taken_for_its_prediction():
    outputs = [
        output("trees", "predictedValue"),
        output("fit", "transformedValue", apply("+", "trees", 5)),
        output("upper_bound", "transformedValue", apply("+", "fit", 30)),
    ]
    trees = segments("sum", [stump(*HALVES, algorithmName="gbm")])
    with pytest.raises(InputError, match="'fit' and 'upper_bound'"):
        Upload(from_r(model("MiningModel", (), trees, outputs=outputs, fields=["smoker"])))


def test_functions_that_skip_a_missing_value():
    def read(function):
        derived = tag(
            "LocalTransformations", tag("DerivedField", apply(function, "age", "dose"), name="both")
        )
        return Upload(pmml(model("RegressionModel", (), derived, AGE.replace("age", "both"))).encode())

    rows = pd.DataFrame({"age": [120, 120], "dose": [np.nan, 2]})
    read("sum").check(rows, [120, 122])
    read("product").check(rows, [120, 240])
    with pytest.raises(InputError, match="'avg'"):
        read("avg")
