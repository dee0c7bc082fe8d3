"""Models whose reports are hard to draw. Each function gives a model's name."""

import numpy as np

from tests.support.events import add_event_task, cox_document, make_patients
from tests.support.registry import add_source, add_task, answer, fresh_name, make_rows, stump, train
from tests.support.risks import patients, score

HOSTILE = [
    "<script>document.title='run'</script>",
    "</title></text></svg><img src=x onerror=alert(1)>",
    "\"'><style>body{display:none}</style>{{ 7*7 }}",
    "\u202egnp.exe &lt; ]]> <!--",
]


def penguins(server, method="auto", **params):
    loaded = answer(server.http.post("/v1/examples/penguins"), 201)
    return train(server, loaded["task"], None, method, tags=[loaded["tag"]], params=params)


def blended(server):
    return penguins(server, "stdt", theta=0.3)


def svm(server):
    return penguins(server, "cdv", theta=0.2)


def one_source_wins(server):
    sources = [add_source(server, model=stump(classes=classes)) for classes in ("ab", "ba", "ba")]
    return train(server, add_task(server), sources)


def no_source(server):
    return train(server, add_task(server), [], "auto", params={})


def one_class(server):
    rows = make_rows(12, classes="aa")
    return train(server, add_task(server, rows[:1]), [add_source(server, rows=rows)], "auto", params={})


def no_label(server):
    task = add_task(server, [row | {"y": None} for row in make_rows(9)])
    return train(server, task, [add_source(server, rows=make_rows(60))], "cdv-cvm", params={})


def many_classes(server):
    def rows(count, seed):
        return [row | {"y": int(row["x"] * 30)} for row in make_rows(count, seed)]

    source = add_source(server, rows=rows(900, 0), learner="forest")
    return train(server, add_task(server, rows(120, 1)), [source], params={})


def many_sources(server):
    rows = [row | {"site": site} for site in range(45) for row in make_rows(12, site, cut=0.3 + site / 110)]
    tag = fresh_name()
    body = {"name": tag, "label": "y", "rows": rows, "split_by": "site"}
    answer(server.http.post("/v1/sources", json=body), 201)
    return train(
        server, add_task(server), None, tags=[tag], params={"top": 45, "theta": 1, "evaluate": False}
    )


SCORE = {
    "format": "treegraft/2",
    "features": [
        {"name": "x", "type": "number"},
        {"name": "age", "type": "number"},
        {"name": "colour", "type": "category", "categories": ["red", "blue"]},
    ],
    "classes": ["a", "b"],
    "linear": {
        "intercept": -4,
        "terms": [
            {"feature": "x", "coefficient": 8},
            {"feature": "x", "between": [0.9, None], "coefficient": 0.5},
            {"feature": "age", "log": True, "center": 4, "coefficient": 0.1, "missing": 50},
            {"feature": "x", "center": 0.5, "power": 2, "coefficient": -0.01}
            | {"times": {"feature": "colour", "category": "red"}},
        ],
    },
}


def linear(server):
    return train(server, add_task(server), [add_source(server, model=SCORE)])


def boosted(server):
    model = stump() | {"format": "treegraft/2", "combine": "sum", "link": "logistic"}
    model["trees"][0]["nodes"][1:] = {"value": -1}, {"value": 1}
    return train(server, add_task(server), [add_source(server, model=model | {"trees": model["trees"] * 3})])


def amounts(count, seed):
    return [row | {"y": 500_000 - 90_000 * row["x"] + 9000 * row["z"]} for row in make_rows(count, seed)]


def quantity(server):
    source = add_source(server, rows=amounts(80, 0), target="quantity")
    return train(server, add_task(server, amounts(20, 1), target="quantity"), [source], "auto", params={})


def awkward_questions(server):
    """A tree with weighted counts that asks of a date, and of a column that the task lacks."""
    nodes = [
        {"feature": "seen", "threshold": 45306.5, "missing": "right", "left": 1, "right": 2},
        {"counts": [8.5, 1.25]},
        {"feature": "scan", "threshold": 1, "left": 3, "right": 4},
        {"counts": [0.2, 0.8]},
        {"counts": [0, 9.5]},
    ]
    features = [{"name": name, "type": "number"} for name in ("seen", "scan")]
    source = add_source(server, model=stump() | {"features": features, "trees": [{"nodes": nodes}]})
    rows = [{"seen": f"2024-01-{day:02}", "y": "ab"[day > 15]} for day in range(1, 31)]
    return train(server, add_task(server, rows), [source])


def recalibrated(server):
    """The source's risks are too high. Its score is for the other class, with a term for each sex."""
    model = score(intercept=0)
    model["features"].append({"name": "sex", "type": "category", "categories": ["f", "m"]})
    model["linear"]["terms"] += [
        {"feature": "sex", "category": sex, "coefficient": value}
        for sex, value in (("f", -0.25), ("m", 0.25))
    ]
    model["classes"].reverse()
    for term in model["linear"]["terms"]:
        term["coefficient"] *= -1
    task = add_task(server, patients(200), positive="ill")
    return train(server, task, [add_source(server, model=model)], "recalibrate", params={})


def events(server):
    sources = [add_source(server, model=cox_document())]
    return train(server, add_event_task(server, make_patients(100)), sources, "recalibrate", params={})


def wide(server):
    x = np.random.default_rng(0).normal(size=(30, 200)).round(2)
    rows = [{f"gene{i}": cell for i, cell in enumerate(row)} | {"y": int(sum(row) > 0)} for row in x.tolist()]
    return train(server, add_task(server, rows), [], "auto")


def _named(server, label, number, category, values, classes, name):
    def rows(count, seed):
        random = np.random.default_rng(seed)
        x, kinds, noise = random.random(count), random.integers(2, size=count), random.normal(0, 0.15, count)
        return [
            {number: float(a), category: values[b], label: classes[int(a + b / 2 + c > 0.75)]}
            for a, b, c in zip(x, kinds, noise, strict=True)
        ]

    source = add_source(server, name=name(), rows=rows(200, 0), label=label, description=number)
    stranger = add_source(server, name=name(), model=stump(classes=values, feature=number))
    task = add_task(server, [row | {values[0]: 1} for row in rows(30, 1)], name=name(), label=label)
    return train(server, task, [source, stranger], name=name(), params={})


def long_names(server):
    words = ["W" * 200, "長い名前" * 40, "a long name with spaces " * 8 + "in it", "m" * 150]
    values = [word + "!" for word in words[:2]]
    return _named(server, *words[:3], values, words[2:], lambda: fresh_name().ljust(128, "W"))


def hostile_names(server):
    return _named(server, *HOSTILE[:3], [f"{text}!" for text in HOSTILE[:2]], HOSTILE[1::2], fresh_name)


# With something that each report must say, and the sections that it has pictures in.
GALLERY = {
    penguins: ("higher suggests male", "sources evidence features tree"),
    blended: ("None did, so the sources were blended", "sources evidence features tree"),
    svm: ("takes no part in a prediction", "sources evidence features tree"),
    one_source_wins: ("One did.", "sources features tree"),
    no_source: ("This model uses no source", "sources evidence features"),
    one_class: ("No feature stands out", "sources tree"),
    no_label: ("too few labels", "sources features tree"),
    many_classes: ("the first of the source’s 50 trees", "sources evidence features tree"),
    many_sources: ("33 other sources", "sources features tree"),
    linear: ("(x − 0.5)^2 × [colour is red]", "sources features"),
    boosted: ("its boosted trees", "sources features"),
    quantity: ("higher lowers the estimate", "sources evidence features"),
    awkward_questions: ("later suggests b", "sources features tree"),
    recalibrated: ("logit(risk) = ", "sources evidence features"),
    events: ("Hazard ratio", "sources evidence features"),
    wide: ("This list is not stable", "sources features"),
    long_names: ("W" * 20 + "…" + "W" * 20, "sources evidence features tree"),
    hostile_names: (HOSTILE[0], "sources evidence features tree"),
}
