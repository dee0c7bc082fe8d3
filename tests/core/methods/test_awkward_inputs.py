"""Odd inputs give a sound model or an InputError, and never anything else, not even a warning."""

import json
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pytest

from core.errors import InputError
from core.methods.cdv import core_set
from core.methods.cdv.blocks import solve_blocks
from core.methods.table import METHODS
from core.storage import dump_model, load_model
from tests.core.builders import draw, fit, numbers, random_rows, source, table

pytestmark = pytest.mark.filterwarnings("error")

TASK, ROWS = draw(12, 0, noise=0.3), draw(40, 1, noise=0.3)


@pytest.fixture(autouse=True)
def impatient_descent(monkeypatch):
    """Some of these problems cannot be solved, and the solver is told to give up on them sooner."""
    monkeypatch.setattr("core.methods.cdv.method.solve_blocks", partial(solve_blocks, max_steps=2))
    monkeypatch.setattr(core_set, "_STEPS", 2)


def changed(rows, where, value):
    x = rows.x.copy()
    x[where] = value
    return replace(rows, x=x)


def both(change):
    return change(TASK), change(ROWS)


CASES = {
    "one row": (TASK.take([0]), ROWS),
    "one row on each side": (TASK.take([0]), TASK.take([0])),
    "one class everywhere": both(lambda rows: numbers(rows.x, "a" * len(rows))),
    "a class for each row": (numbers(TASK.x, "abcdefghijkl"), ROWS),
    "some rows unlabelled": (numbers(TASK.x, ["a", "b", None] * 4), ROWS),
    "constant columns": both(lambda rows: changed(rows, ..., 7.0)),
    "zeros": both(lambda rows: changed(rows, ..., 0.0)),
    "an empty column in the task": (changed(TASK, np.s_[:, 0], np.nan), ROWS),
    "an empty column in the source": (TASK, changed(ROWS, np.s_[:, 0], np.nan)),
    "rows with no value": both(lambda rows: changed(rows, np.s_[::2], np.nan)),
    "values in one row": (changed(TASK, np.s_[1:], np.nan), ROWS),
    "values only in unlabelled rows": (
        changed(numbers(TASK.x, [None, *"abababababa"]), np.s_[1:], np.nan),
        ROWS,
    ),
    "one huge value": both(lambda rows: changed(rows, (0, 0), 1e300)),
    "the largest values": both(lambda rows: replace(rows, x=np.sign(rows.x) * 1.7e308)),
    "huge values": both(lambda rows: replace(rows, x=rows.x * 1e300)),
    "tiny values": both(lambda rows: replace(rows, x=rows.x * 1e-310)),
    "tiny values and a huge one": both(lambda rows: changed(replace(rows, x=rows.x * 1e-300), (0, 0), 1e300)),
    "timestamps": both(lambda rows: replace(rows, x=rows.x * 1e6 + 1.7e9)),
    "categories only": (table("ab" * 6, c=list("pqr") * 4), table("ab" * 20, c=list("pqrs") * 10)),
    "unique text": (table("ab" * 3, c=list("pqrstu")), table("ab" * 4, c=list("ghijklmn"))),
    "a source that is a single leaf": (TASK, numbers(ROWS.x, "a" * 40)),
    "the task as its own source": (TASK, TASK),
}
UNSCALED = [
    (method, {"kernel": kernel, "standardize": False, "C": 1, "coupling": 5})
    for method, kernel in [("cdv", "rbf"), ("cdv", "linear"), ("cdv-cvm", "linear")]
]


def assert_sound(trained):
    model = load_model(dump_model(trained.model))
    x = np.array([[0.0], [np.nan], [-1.0], [1.7e308], [-1.7e308]]).repeat(len(model.features), axis=1)
    x[3:, [feature.type == "category" for feature in model.features]] = 0
    p, margins = model.probabilities_and_margins(x)
    assert p.shape == (5, len(model.classes))
    assert (p >= 0).all()
    assert np.isfinite(margins).all()
    np.testing.assert_allclose(p.sum(axis=1), 1)
    assert trained.target_weight + sum(use.weight for use in trained.sources) == pytest.approx(1)
    json.dumps(asdict(replace(trained, model=None, refit=None, hold_out=None, profile=None)), allow_nan=False)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("method", "params"), [*((name, {}) for name in METHODS), *UNSCALED], ids=str)
def test_odd_tables(method, params, case):
    task, rows = CASES[case]
    try:
        trained = fit(method, task, [source("s", rows)], evaluate=not params, **params)
    except InputError as error:
        # Only a linear kernel on vast, unscaled numbers may be refused.
        if params.get("kernel") != "linear" or np.nanmax(rows.x) < 1e9 or "standardize" not in str(error):
            raise
    else:
        assert_sound(trained)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_sites_that_half_agree_on_their_columns_and_classes(method, seed):
    rng = np.random.default_rng(seed)
    sources = [source(f"s{index}", random_rows(rng, 40), withheld=index == 0) for index in range(4)]
    assert_sound(fit(method, random_rows(rng, 10), sources, evaluate=True))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("task", "message"),
    [(table("ab", x0=[None, None]), "no feature"), (table([None], x0=[1]), "no source|labelled row")],
)
def test_nothing_to_learn_from(method, task, message):
    with pytest.raises(InputError, match=message):
        fit(method, task, [])


EXTREMES = [
    *({"C": C, "coupling": coupling} for C in (1e-6, 1e6) for coupling in (1e-6, 1e12)),
    *({"C": C, "kernel_gamma": gamma} for C in (1, 1e6) for gamma in (1e-30, 1e12)),
    {"C": 1e6, "coupling": 1e-6, "kernel": "linear"},
    {"C": 1e6, "coupling": 1e12, "kernel": "linear"},
]


@pytest.mark.parametrize(
    ("method", "params"),
    [
        *(("cdv", params | {"solver": solver}) for params in EXTREMES for solver in ("qp", "blocks")),
        *(("cdv-cvm", params | {"max_core_set": size}) for params in EXTREMES for size in (20, 500)),
        *(("cdv", {"tol": tol}) for tol in (1e-12, 1)),
        *(("cdv-cvm", {"epsilon": epsilon}) for epsilon in (1e-15, 1)),
        *(("cdv-cvm", {"max_core_set": size}) for size in (2, 5000)),
        *((method, {"theta": theta}) for method in ("stdt", "cdv") for theta in (0, 1)),
        ("stdt", {"top": 10**30}),
        *((method, {"seed": 2**31 - 1}) for method in METHODS),
    ],
    ids=str,
)
def test_extreme_parameters(method, params):
    """With a huge C on overlapping classes, a solver may refuse rather than stop far from the optimum."""
    try:
        assert_sound(fit(method, TASK, [source("s", ROWS)], **params))
    except InputError as error:
        if params.get("C") != 1e6 or "far from the optimum" not in str(error):
            raise


@pytest.fixture(scope="module")
def crowd():
    return [
        replace(site, name=f"s{index}")
        for index, site in enumerate([source("", draw(6, seed)) for seed in range(30)] * 10)
    ]


@pytest.mark.parametrize("method", METHODS)
def test_300_small_sources(method, crowd, monkeypatch):
    monkeypatch.undo()  # This problem can be solved, so the solver gets its usual steps.
    assert_sound(fit(method, TASK, crowd, **({"max_core_set": 100} if method == "cdv-cvm" else {})))
