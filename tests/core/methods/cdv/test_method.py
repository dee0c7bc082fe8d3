"""CDV and CDV-CVM through `train`, against the problems that they claim to solve."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.optimize import least_squares
from sklearn.svm import LinearSVC

from core.errors import InputError
from core.methods.cdv import refit
from core.methods.cdv.blocks import solve_blocks
from tests.core.builders import (
    diagonal,
    draw,
    fit,
    inverted,
    margins,
    numbers,
    probabilities,
    source,
    table,
    three_bands,
)
from tests.core.methods.cdv.reference import decision_values, signs_of

NEW = draw(100, 99)
KERNELS = pytest.mark.parametrize("gamma", [0.3, None], ids=["rbf", "linear"])
RULES = pytest.mark.parametrize("rule", [diagonal, three_bands])
SVMS = pytest.mark.parametrize("method", ["cdv", "cdv-cvm"])


def sites(rule=diagonal, size=90):
    shifts = {"east": 0.4, "west": -0.4}
    sources = [source(n, draw(size, len(n) + (s > 0), rule, noise=0.2, shift=s)) for n, s in shifts.items()]
    return draw(20, 0, rule, noise=0.2), sources


def compare(method, task, sources, gamma, C=2.0, coupling=1.5, **params):
    setting = {"C": C, "coupling": coupling, "kernel_gamma": gamma}
    trained = fit(
        method, task, sources, kernel="rbf" if gamma else "linear", standardize=False, **setting, **params
    )
    expected = decision_values(task, sources, NEW.x, squared=method == "cdv-cvm", **setting)
    np.testing.assert_allclose(margins(trained, NEW), expected, atol=0.01)
    assert trained.solver.converged
    assert trained.solver.duality_gap < 0.01
    return trained


@KERNELS
@RULES
@pytest.mark.parametrize("solver", ["qp", "blocks"])
def test_cdv_solves_its_dual(solver, rule, gamma):
    assert compare("cdv", *sites(rule), gamma, solver=solver).solver.name == solver


@KERNELS
@RULES
def test_the_core_set_solves_the_squared_hinge_dual(rule, gamma):
    compare("cdv-cvm", *sites(rule), gamma, epsilon=1e-12)


@KERNELS
@pytest.mark.parametrize(
    ("method", "params"),
    [("cdv", {"solver": "blocks"}), ("cdv-cvm", {"epsilon": 1e-12, "max_core_set": 1300})],
)
def test_more_rows_than_one_block(method, params, gamma):
    compare(method, *sites(size=560), gamma, **params)


@KERNELS
@pytest.mark.parametrize(("C", "coupling"), [(0.01, 5), (30, 5), (1, 0.1), (1, 1e6)])
@pytest.mark.parametrize(
    ("method", "params"), [("cdv", {"solver": "blocks"}), ("cdv-cvm", {"epsilon": 1e-12})]
)
def test_other_costs_and_couplings(method, params, C, coupling, gamma):
    compare(method, *sites(size=50), gamma, C, coupling, **params)


@RULES
@pytest.mark.parametrize(("mean", "deviation"), [(0, 1), (250, 50), (50_000, 10_000)])
def test_a_linear_refit_is_exact_on_columns_of_any_scale(rule, mean, deviation):
    task, rows, new = (
        replace(side, x=side.x * [1, 1, deviation] + [0, 0, mean])
        for side in (draw(20, 0, rule, noise=0.2), draw(200, 1, rule, noise=0.2), NEW)
    )
    params = {"kernel": "linear", "standardize": False, "C": 1, "coupling": 2, "max_core_set": 10}
    trained = fit("cdv-cvm", task, [source("s", rows)], **params)

    # The primal, as least squares: the source's rows have a second copy of the columns, for its offset.
    ours, theirs, asked = (np.c_[side.x, np.ones(len(side))] for side in (task, rows, new))
    design = np.block([[ours, 0 * ours], [theirs, theirs]])

    def residuals(weights, signs):
        return np.r_[weights, np.sqrt(2) * np.maximum(1 - signs * (design @ weights), 0)]

    for signs, found in zip(signs_of(np.r_[task.y, rows.y]).T, margins(trained, new).T, strict=True):
        best = least_squares(residuals, np.zeros(8), args=(signs,), x_scale="jac", ftol=1e-14, xtol=1e-14).x
        np.testing.assert_allclose(found, asked @ best[:4], atol=0.01)
    assert (trained.solver.refitted, trained.solver.converged) == (True, True)


@pytest.mark.parametrize(("method", "loss"), [("cdv", "hinge"), ("cdv-cvm", "squared_hinge")])
@pytest.mark.parametrize("pooled", [False, True], ids=["no source", "large coupling"])
def test_a_plain_svm_with_a_penalised_bias(method, loss, pooled):
    rows = draw(80, 0, noise=0.2, shift=0.5)
    task, sources = (rows.take(slice(20)), [source("s", rows.take(slice(20, 80)))]) if pooled else (rows, [])
    trained = fit(method, task, sources, kernel="linear", standardize=False, C=0.5, coupling=1e9)
    expected = LinearSVC(C=0.5, loss=loss, tol=1e-8, max_iter=10**6).fit(rows.x, rows.y)
    np.testing.assert_allclose(margins(trained, NEW)[:, 0], expected.decision_function(NEW.x), atol=0.01)


@SVMS
@RULES
@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_probabilities_never_contradict_the_margins(method, rule, noise):
    trained = fit(method, draw(15, 0, rule, noise=noise), [source("s", draw(60, 1, inverted))])
    p, m = probabilities(trained, NEW), margins(trained, NEW)
    assert m.shape[1] == (1 if rule is diagonal else 3)
    if rule is diagonal:
        assert (np.diff(p[np.argsort(m[:, 0]), 1]) >= 0).all()
        m = np.hstack([-m, m])
    np.testing.assert_array_equal(p.argsort(axis=1), m.argsort(axis=1))


@SVMS
def test_standardised_margins_do_not_depend_on_the_units(method):
    def run(scale, shift):
        task, rows, new = (numbers(r.x * scale + shift, r.y) for r in (draw(20, 0), draw(80, 1), NEW))
        return margins(fit(method, task, [source("s", rows)]), new)

    np.testing.assert_allclose(run([1e-6, 1e3, 1], [0, -50, 1e9]), run(1, 0), atol=0.01)


@SVMS
def test_theta_chooses_the_sources(method):
    task, good, bad = draw(30, 0), source("good", draw(100, 1)), source("bad", draw(100, 2, inverted))
    trained = fit(method, task, [bad, good], theta=0.05, evaluate=True)
    assert [use.name for use in trained.sources] == ["good"]
    assert ([item.name for item in trained.skipped], trained.rule.decision) == (["bad"], "single")
    np.testing.assert_array_equal(margins(trained, NEW), margins(fit(method, task, [good]), NEW))


@SVMS
def test_a_withheld_source_is_skipped(method):
    trained = fit(method, draw(20, 0), [source("s", draw(50, 1), withheld=True)])
    assert (trained.sources, trained.target_weight) == ([], 1)
    assert "withheld" in trained.skipped[0].reason
    assert trained.warnings[0].code == "no_usable_source"


@pytest.mark.parametrize("method", ["cdv", "cdv-cvm"])
def test_a_solver_at_its_limit_warns_if_it_is_near_the_optimum_and_otherwise_refuses(method, monkeypatch):
    monkeypatch.setattr("core.methods.cdv.method.solve_blocks", partial(solve_blocks, max_steps=1))
    monkeypatch.setattr(refit, "_MAX_STEPS", 1)
    params = {"max_core_set": 40} if method == "cdv-cvm" else {}
    monkeypatch.setattr("core.methods.cdv.method._TOLERABLE_GAP", 1)
    trained = fit(method, *sites(), **params)
    assert not trained.solver.converged
    assert [warning.code for warning in trained.warnings] == ["solver_stopped"]
    monkeypatch.setattr("core.methods.cdv.method._TOLERABLE_GAP", trained.solver.duality_gap / 2)
    with pytest.raises(InputError, match="far from the optimum"):
        fit(method, *sites(), **params)


@pytest.mark.parametrize(("room", "source_rows", "size"), [(31, 90, 30), (41, 90, 40), (31, 30, 40)])
def test_a_core_set_leaves_room_for_a_whole_offset(room, source_rows, size, monkeypatch):
    monkeypatch.setattr(refit, "_OFFSET_CELLS", room**2)
    solver = fit("cdv-cvm", *sites(size=source_rows), max_core_set=40).solver
    assert (solver.refitted, solver.core_set_size) == (True, size)


def test_the_general_solver_converges_on_unscaled_columns():
    task, rows = (
        replace(side, x=side.x * [1, 1, 1e4] + [0, 0, 5e4])
        for side in (draw(20, 0, noise=0.2), draw(200, 1, noise=0.2))
    )
    solver = fit("cdv", task, [source("s", rows)], kernel="linear", standardize=False, C=1, coupling=5).solver
    assert (solver.name, solver.converged) == ("qp", True)


def test_the_general_solver_refuses_a_large_problem():
    with pytest.raises(InputError, match="at most 5,000 rows"):
        fit("cdv", table("ab" * 2501, x=range(5002)), [], solver="qp")
