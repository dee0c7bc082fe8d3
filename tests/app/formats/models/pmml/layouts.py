"""PMML that no exporter in make.py writes: the layouts of R's pmml package, and the rest of the standard."""

import random
from itertools import count, product

WARDS = ["east", "north", "west", "a b"]
DERIVED = """<LocalTransformations>
<DerivedField name="bent" optype="continuous" dataType="double">
 <NormContinuous field="age" outliers="asExtremeValues" mapMissingTo="0.3">
  <LinearNorm orig="40" norm="0"/><LinearNorm orig="50" norm="1"/><LinearNorm orig="62" norm="0.2"/>
 </NormContinuous></DerivedField>
<DerivedField name="band" optype="categorical" dataType="string">
 <Discretize field="dose" mapMissingTo="none" defaultValue="high">
  <DiscretizeBin binValue="low"><Interval closure="openOpen" rightMargin="1.5"/></DiscretizeBin>
  <DiscretizeBin binValue="mid"><Interval closure="closedClosed" leftMargin="1.5" rightMargin="3.1"/>
 </DiscretizeBin></Discretize></DerivedField>
<DerivedField name="east" optype="continuous" dataType="double">
 <NormDiscrete field="ward" value="east" mapMissingTo="0.25"/></DerivedField>
<DerivedField name="effect" optype="continuous" dataType="double">
 <MapValues outputColumn="to" defaultValue="0.5" mapMissingTo="0.1" dataType="double">
  <FieldColumnPair field="ward" column="from"/><InlineTable>
  <row><from>north</from><to>-1</to></row><row><from>a b</from><to>1</to></row></InlineTable>
 </MapValues></DerivedField>
<DerivedField name="single" optype="continuous" dataType="float"><FieldRef field="dose"/></DerivedField>
<DerivedField name="logged" optype="continuous" dataType="double"><Apply function="ln" mapMissingTo="1">
 <Apply function="max"><FieldRef field="dose"/><Constant dataType="double">1.2</Constant></Apply>
</Apply></DerivedField>
</LocalTransformations>"""
CUTS = {"age": (41.3, 47.1, 50, 55.7), "dose": (1.1, 2.3, 3.7), "single": (1.1, 2.3), "bent": (0.25, 0.6)}
CUTS |= {"east": (0, 0.25), "effect": (0.1, 0.5), "logged": (0.5, 1)}
SETS = {"ward": WARDS, "band": ["low", "mid", "high", "none"]}
ORDERS = ["lessThan", "lessOrEqual", "greaterThan", "greaterOrEqual"]
chance, ids = random.Random(0), count(1)


def tag(name, /, *inner, **attributes):
    given = "".join(f' {key}="{value}"' for key, value in attributes.items() if value is not None)
    return f"<{name}{given}>{''.join(inner)}</{name}>\n"


def pmml(model, classes=()):
    def field(name, values):
        kind = ("categorical", "string") if values else ("continuous", "double")
        listed = (tag("Value", value=value) for value in values)
        return tag("DataField", *listed, name=name, optype=kind[0], dataType=kind[1])

    fields = tag(
        "DataDictionary", field("y", classes), field("age", ()), field("dose", ()), field("ward", WARDS)
    )
    return tag("PMML", tag("Header"), fields, model, xmlns="http://www.dmg.org/PMML-4_4", version="4.4")


def model(kind, classes, *inner, fields=("age", "dose", "ward"), treat=None, outputs=None, **attributes):
    schema = [tag("MiningField", name=name, **(treat or {}).get(name, {})) for name in fields]
    schema = tag("MiningSchema", tag("MiningField", name="y", usageType="predicted"), *schema)
    if outputs is None:
        outputs = [output(f"Probability_{c}", "probability", value=c) for c in classes]
    function = "classification" if classes else "regression"
    return tag(
        kind, schema, tag("Output", *outputs) * bool(outputs), *inner, functionName=function, **attributes
    )


def output(name, feature, *inner, **attributes):
    return tag("OutputField", *inner, name=name, feature=feature, dataType="double", **attributes)


def apply(function, *inputs):
    typed = (tag("Constant", str(i)) if not isinstance(i, str) else i for i in inputs)
    return tag("Apply", *(i if "<" in i else tag("FieldRef", field=i) for i in typed), function=function)


def segments(method, models):
    listed = (tag("Segment", tag("True"), one, weight=chance.choice([1, 2.5])) for one in models)
    return tag("Segmentation", *listed, multipleModelMethod=method)


def among(field, values, operator="isIn"):
    listed = tag("Array", " ".join(f"&quot;{value}&quot;" for value in values), type="string")
    return tag("SimpleSetPredicate", listed, field=field, booleanOperator=operator)


def sides(field, pair=("lessThan", "greaterOrEqual"), leave_out=0):
    """Two opposite predicates. rpart leaves out the categories that no row in the node has."""
    if field == "ward":
        wards, cut = chance.sample(WARDS, 4 - leave_out), chance.randint(1, 2)
        return [among(field, wards[:cut]), among(field, wards[cut:])]
    value = chance.choice(CUTS[field])
    return [tag("SimplePredicate", field=field, operator=o, value=value) for o in chance.sample(pair, 2)]


def rpart():
    fields = chance.sample(["age", "dose", "ward"], chance.randint(1, 3))
    pairs = [sides(field, leave_out=chance.randint(0, 1)) for field in fields]
    listed = zip(*pairs, strict=True)
    return [tag("CompoundPredicate", *p, booleanOperator="surrogate") if p[1:] else p[0] for p in listed]


def forest():
    return sides(chance.choice(["age", "dose", "ward"]), ("lessOrEqual", "greaterThan"))


def gbm():
    field = chance.choice(["age", "dose", "ward"])
    return [*sides(field), tag("SimplePredicate", field=field, operator="isMissing")]


def anything(depth=2):
    field = chance.choice([*CUTS, *SETS, "age", "ward"])
    if depth and chance.random() < 0.3:
        operator = chance.choice(["and", "or", "xor", "surrogate"])
        return tag("CompoundPredicate", anything(depth - 1), anything(depth - 1), booleanOperator=operator)
    if chance.random() < 0.1:
        return tag("SimplePredicate", field=field, operator=chance.choice(["isMissing", "isNotMissing"]))
    if field in SETS:
        return among(field, chance.sample(SETS[field], 2), chance.choice(["isIn", "isNotIn"]))
    operator = chance.choice([*ORDERS, *ORDERS, "equal", "notEqual"])
    return tag("SimplePredicate", field=field, operator=operator, value=chance.choice(CUTS[field]))


def node(predicates, classes, depth=3, own="<True/>", counted=True):
    children = [node(predicates, classes, depth - 1, p, counted) for p in (predicates() if depth else ())]
    default = chance.choice(children).split('"')[1] if children else None
    counts = chance.sample(range(1, 30), len(classes))
    shares = [tag("ScoreDistribution", value=c, recordCount=n) for c, n in zip(classes, counts, strict=True)]
    score = classes[counts.index(max(counts))] if classes else round(chance.gauss(0, 1), 3)
    return tag("Node", own, *shares * counted, *children, id=next(ids), score=score, defaultChild=default)


def glm(classes, link, kind="generalizedLinear", **attributes):
    terms = [[], [("age", 1)], [("dose", 2)], [("ward", "north")], [("ward", "a b"), ("dose", 1)]]
    cells = [(f"p{i}", *cell) for i, term in enumerate(terms) for cell in term]
    betas = [
        tag("PCell", parameterName=f"p{i}", beta=chance.gauss(0, size), targetCategory=c)
        for c in classes[1:] or [None]
        for i, size in enumerate([1, 0.02, 0.03, 1, 0.2])
    ]
    inner = (
        tag("ParameterList", *(tag("Parameter", name=f"p{i}") for i in range(len(terms)))),
        tag("FactorList", tag("Predictor", name="ward")),
        tag("CovariateList", tag("Predictor", name="age"), tag("Predictor", name="dose")),
        tag("PPMatrix", *(tag("PPCell", parameterName=p, predictorName=f, value=v) for p, f, v in cells)),
        tag("ParamMatrix", *betas),
    )
    general = model(
        "GeneralRegressionModel", classes, *inner, modelType=kind, linkFunction=link, **attributes
    )
    return pmml(general, classes)


def table(category=None):
    terms = [
        tag("NumericPredictor", name=name, coefficient=chance.gauss(0, 0.3), exponent=exponent)
        for name, exponent in (("bent", 1), ("east", 1), ("effect", 2), ("logged", 1), ("dose", 2))
    ]
    terms += [tag("CategoricalPredictor", name="band", value=v, coefficient=0.4) for v in ("mid", "none")]
    pair = (tag("FieldRef", field=name) for name in ("dose", "east"))
    terms.append(tag("PredictorTerm", *pair, coefficient=0.2))
    return tag("RegressionTable", *terms, intercept=-1, targetCategory=category)


def layouts():
    two, three = ["no", "yes"], ["a", "b", "c"]
    last = {"missingValueStrategy": "defaultChild", "noTrueChildStrategy": "returnLastPrediction"}
    for name, classes in (("classes", three), ("quantity", ())):
        yield f"rpart-{name}", pmml(model("TreeModel", classes, node(rpart, classes, 4), **last), classes)
        for method in ("majorityVote", "weightedMajorityVote", "weightedAverage") if classes else ["average"]:
            roots = [node(forest, classes, counted=method == "weightedAverage") for _ in range(3)]
            trees = segments(method, [model("TreeModel", classes, root, outputs=()) for root in roots])
            filled = {"age": {"missingValueReplacement": 50}, "dose": {"missingValueReplacement": 2.3}}
            filled["ward"] = {"missingValueReplacement": "west", "invalidValueTreatment": "asMissing"}
            yield f"forest-{method}", pmml(model("MiningModel", classes, trees, treat=filled), classes)

    trees = segments("sum", [model("TreeModel", (), node(gbm, (), 2), algorithmName="gbm") for _ in range(3)])
    outputs = [output("sum", "predictedValue"), output("link", "transformedValue", apply("+", "sum", -0.4))]
    response = apply("/", 1, apply("+", 1, apply("exp", apply("*", -1, "link"))))
    yield "gbm-gaussian", pmml(model("MiningModel", (), trees, outputs=outputs))
    outputs.append(output("response", "transformedValue", response))
    yield "gbm-bernoulli", pmml(model("MiningModel", (), trees, outputs=outputs))
    chain = []
    for c in three:
        chain.append(model("TreeModel", (), node(gbm, (), 2), outputs=[output(f"{c}1", "predictedValue")]))
        outputs = [output(f"{c}t", "predictedValue")]
        outputs.append(output(f"{c}2", "transformedValue", apply("+", f"{c}1", f"{c}t")))
        fields = ("age", "dose", "ward", f"{c}1")
        chain.append(model("TreeModel", (), node(gbm, (), 2), outputs=outputs, fields=fields))
    lone = {c: tag("NumericPredictor", name=f"{c}2", coefficient=1) for c in three}
    tables = [tag("RegressionTable", lone[c], intercept=0, targetCategory=c) for c in three]
    fields = [f"{c}2" for c in three]
    chain.append(
        model("RegressionModel", three, *tables, fields=fields, outputs=(), normalizationMethod="softmax")
    )
    yield "gbm-multinomial", pmml(model("MiningModel", three, segments("modelChain", chain)), three)

    for link in ("logit", "probit", "cloglog"):
        yield f"glm-{link}", glm(two, link)
        tables = table("no"), tag("RegressionTable", intercept=0, targetCategory="yes")
        yield (
            f"regression-{link}",
            pmml(model("RegressionModel", two, DERIVED, *tables, normalizationMethod=link), two),
        )
    yield "glm-log", glm((), "log", offsetValue=0.3)
    yield "glm-chance", glm((), "logit")
    yield "glm-multinomial", glm(three, None, "multinomialLogistic", targetReferenceCategory="a")
    targets = tag("Targets", tag("Target", field="y", rescaleFactor=2, rescaleConstant=-3))
    yield "regression-rescaled", pmml(model("RegressionModel", (), targets, DERIVED, table()))

    strategies = ["none", "defaultChild", "lastPrediction", "nullPrediction"]
    treatments = ["asIs", "asMissing"]
    for gaps, stop, unseen in product(
        strategies, ["returnLastPrediction", "returnNullPrediction"], treatments
    ):
        root = node(lambda: [anything() for _ in range(chance.randint(2, 3))], (), 2)
        treat = {"ward": {"invalidValueTreatment": unseen}}
        tree = model(
            "TreeModel", (), DERIVED, root, treat=treat, missingValueStrategy=gaps, noTrueChildStrategy=stop
        )
        yield f"tree-{gaps}-{stop}-{unseen}", pmml(tree)
