"""The solvers on their own, each against the definition of what it returns."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import minimize

from core.methods.cdv import blocks, core_set, descent
from core.methods.cdv.blocks import solve_blocks
from core.methods.cdv.core_set import find_core_set
from core.methods.cdv.descent import admm_step, descend
from core.methods.cdv.dual import Dual
from core.methods.cdv.refit import Basis, refit
from core.numerics.progress import quietly
from tests.core.builders import accuracy, diagonal, draw, fit, numbers, source, three_bands
from tests.core.methods.cdv.reference import coupled, kernel, signs_of, solve

KERNELS = pytest.mark.parametrize("gamma", [0.4, None], ids=["rbf", "linear"])


def problem(rows, gamma, squared):
    """Two sources, and then ten rows of the target."""
    domain = np.repeat(np.int32([0, 1, -1]), [len(rows) // 2, len(rows) - len(rows) // 2 - 10, 10])
    x = rows.x.astype(np.float32 if gamma else float)
    return Dual(x, domain, signs_of(rows.y), gamma, boost=0.7, cost=2.0, squared=squared)


def matrix_of(dual):
    return coupled(dual.x.astype(float), dual.domain, dual.gamma, dual.boost)


def stripes(x):
    return np.where(np.sin(2 * (x[:, 0] - x[:, 1])) > 0, "a", "b")


def separated(count):
    x = draw(count, 0, width=2).x
    x = x[np.abs(x.sum(axis=1)) > 0.8]
    return numbers(x, diagonal(x))


@KERNELS
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("group_free", [1, 1000], ids=["sources in turn", "together"])
def test_many_small_blocks_and_several_classes(gamma, squared, group_free, monkeypatch):
    monkeypatch.setattr(blocks, "_SMALLEST_BLOCK", 32)
    monkeypatch.setattr(blocks, "_GROUP_FREE_ROWS", group_free)
    dual = problem(draw(250, 0, three_bands, noise=0.1), gamma, squared)
    matrix = matrix_of(dual)

    solution = solve_blocks(dual, 1e-3)

    expected = np.column_stack([solve(matrix, signs, dual.cost, squared) for signs in dual.signs.T])
    assert solution.converged
    np.testing.assert_allclose(solution.outputs, matrix @ (solution.alpha * dual.signs), atol=2e-4)
    np.testing.assert_allclose(solution.outputs, matrix @ (expected * dual.signs), atol=0.01)
    assert dual.relative_gap(expected, matrix @ (expected * dual.signs)) < 1e-6
    assert dual.relative_gap(expected / 2, matrix @ (expected / 2 * dual.signs)) > 0.1


def test_overlapping_classes_do_not_stall_the_blocks(monkeypatch):
    """More rows are free than a block holds. Blocks of the worst violators leave this far from solved."""
    monkeypatch.setattr(blocks, "_SMALLEST_BLOCK", 64)
    monkeypatch.setattr(blocks, "LARGEST_BLOCK", 192)
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=3000)
    x = (rng.normal(size=(6, 10))[y] + rng.normal(size=(3000, 10))).astype(np.float32)
    dual = Dual(x, np.repeat(np.int32([0, 1, 2, 3]), 750), signs_of(y), gamma=0.03, boost=1.0, cost=1.0)

    solution = solve_blocks(dual, 1e-3)

    assert solution.converged
    assert dual.relative_gap(solution.alpha, matrix_of(dual) @ (solution.alpha * dual.signs)) < 1e-3


@pytest.mark.parametrize("squared", [False, True])
def test_second_order_steps_lead_to_the_optimum_and_skip_rows_left_out(squared):
    dual = problem(draw(120, 0, noise=0.5), 0.4, squared)
    matrix, signs = matrix_of(dual), dual.signs[:, 0].copy()
    signs[:10] = 0
    beta, ends = signs.copy(), signs * min(dual.upper, 1e30)

    for _ in range(40):
        gradient = matrix @ beta + dual.ridge * beta - signs
        beta = admm_step(matrix, beta, gradient, ends.clip(None, 0), ends.clip(0, None), dual.ridge)

    expected = solve(matrix[10:, 10:], signs[10:], dual.cost, squared)
    assert not beta[:10].any()
    np.testing.assert_allclose(matrix @ beta, matrix[:, 10:] @ (expected * signs[10:]), atol=0.01)


@KERNELS
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("used", [1, 2, 110])
def test_pair_steps_alone_reach_the_optimum_of_repeated_rows(gamma, squared, used, monkeypatch):
    """Equal rows make a pair's curvature zero. Some have the same label, and some opposite ones."""
    monkeypatch.setattr(descent, "_ADMM_STEPS", 0)
    monkeypatch.setattr(descent, "_LEAST_STEPS", 100_000)
    dual = problem(draw(120, 0, noise=0.5), gamma, squared)
    dual = replace(dual, x=dual.x[np.arange(120) // 3])
    matrix, signs, zeros = matrix_of(dual), dual.signs.copy(), np.zeros((120, 1))
    signs[used:] = 0

    alpha = descend(dual, dual.block(), signs, zeros, zeros, 1e-4)

    expected = solve(matrix[:used, :used], signs[:used, 0], dual.cost, squared) * signs[:used, 0]
    assert not alpha[used:].any()
    np.testing.assert_allclose(
        matrix[:used] @ (alpha * signs)[:, 0], matrix[:used, :used] @ expected, atol=0.01
    )


@pytest.mark.parametrize("gamma", [0.03, None], ids=["rbf", "linear"])
def test_a_large_cost_takes_few_steps(gamma, monkeypatch):
    dual = replace(problem(draw(1200, 0, width=8, noise=1.0), gamma, squared=False), cost=1000.0)

    solution = solve_blocks(dual, 1e-2, max_steps=20)

    assert solution.converged
    assert dual.relative_gap(solution.alpha, matrix_of(dual) @ (solution.alpha * dual.signs)) < 5e-3
    monkeypatch.setattr(descent, "admm_step", lambda block, beta, *_: beta.copy())
    if gamma is None:  # Pair steps alone are then far too slow.
        assert not solve_blocks(dual, 1e-2, max_steps=20).converged


def test_a_second_order_step_that_does_harm_is_dropped(monkeypatch):
    monkeypatch.setattr(descent, "_LEAST_STEPS", 10)
    monkeypatch.setattr(descent, "_STEPS_PER_ROW", 0)
    monkeypatch.setattr(descent, "admm_step", lambda block, beta, *_: beta * 1000)
    assert solve_blocks(problem(draw(200, 0, noise=0.5), 0.4, squared=True), 1e-3).converged


def ball(dual, rows, alpha):
    """(squared radius, every row's squared distance from the centre), in the space that adds Δ."""
    signs = dual.signs[:, 0]
    matrix = np.outer(signs, signs) * matrix_of(dual) + np.eye(len(dual)) / (2 * dual.cost)
    beta = np.zeros(len(dual))
    beta[rows] = alpha[rows, 0] / alpha.sum()
    eta, rho = matrix.diagonal().max(), beta @ matrix @ beta
    return eta - rho, eta - 2 * matrix @ beta + rho


@KERNELS
@pytest.mark.parametrize("epsilon", [1e-3, 1e-5])
def test_the_ball_holds_every_row_and_needs_few(gamma, epsilon, monkeypatch):
    monkeypatch.setattr(core_set, "_SAMPLE_ROWS", 100)
    dual = problem(separated(1200), gamma, squared=True)
    core = find_core_set(dual, epsilon, 500, 0, quietly)
    radius, distances = ball(dual, core.rows, core.alpha)
    assert core.encloses
    assert distances.max() <= (1 + epsilon) ** 2 * radius
    assert len(core.rows) < len(dual) / 3


@KERNELS
def test_the_farthest_rows_are_added_first(gamma, monkeypatch):
    dual = problem(draw(400, 0, noise=0.2), gamma, squared=True)

    def after(rounds):
        monkeypatch.setattr(core_set, "_MAX_ROUNDS", rounds)
        return find_core_set(dual, 1e-9, 200, 0, quietly)

    assert set(after(1).rows) >= set(np.flatnonzero(dual.domain == -1))
    for rounds in (1, 2, 3):
        before = after(rounds)
        added = np.setdiff1d(after(rounds + 1).rows, before.rows)
        _, distances = ball(dual, before.rows, before.alpha)
        distances[before.rows] = 0
        assert len(added) > 0
        assert set(added) == set(np.argsort(-distances)[: len(added)])


@KERNELS
@pytest.mark.parametrize("rule", [diagonal, three_bands])
@pytest.mark.parametrize("from_a_sample", [False, True])
@pytest.mark.parametrize("whole", [0, 1, 2], ids="{} offsets on the whole basis".format)
def test_the_refit_minimises_its_objective(gamma, rule, from_a_sample, whole, monkeypatch):
    if from_a_sample:
        monkeypatch.setattr("core.methods.cdv.refit._LEAST_SAMPLE", 1)
        monkeypatch.setattr("core.methods.cdv.refit._SAMPLE_ROWS_PER_WEIGHT", 1)
    monkeypatch.setattr("core.methods.cdv.refit._LINEAR_CELLS", 0)  # as with very many columns
    dual = problem(draw(300, 0, rule, noise=0.2), gamma, squared=True)
    basis = np.array([*range(0, 290, 20), 295, 299])
    monkeypatch.setattr(
        "core.methods.cdv.refit._OFFSET_CELLS", whole * (len(basis) + 1) ** 2 * dual.signs.shape[1]
    )
    x = dual.x.astype(float)
    # One group of weights for the common function, and one for each source's offset.
    groups = [(basis, np.ones(300), 1)]
    groups += [
        (basis[(dual.domain[basis] == j) | (j < whole)], dual.domain == j, 1 / dual.boost) for j in (0, 1)
    ]
    design = np.hstack(
        [np.c_[kernel(x, x[own], gamma) - 1, np.ones(300)] * applies[:, None] for own, applies, _ in groups]
    )
    penalty = block_diag(*(w * block_diag(kernel(x[own], x[own], gamma) - 1, 1) for own, _, w in groups))

    def objective(weights, signs):
        slack = np.maximum(1 - signs * (design @ weights), 0)
        value = weights @ penalty @ weights / 2 + dual.cost * slack @ slack
        return value, penalty @ weights - 2 * dual.cost * design.T @ (signs * slack)

    found, outputs, _, gap = refit(Basis(dual, basis), 1e-6, quietly)

    assert gap <= 1e-6
    common = design[:, : len(basis) + 1]
    for k, signs in enumerate(dual.signs.T):
        best = minimize(objective, np.zeros(len(penalty)), (signs,), "BFGS", jac=True).x
        np.testing.assert_allclose(outputs[:, k], design @ best, atol=0.01)
        ours = found[: len(basis) + 1, k]
        np.testing.assert_allclose(common @ ours, common @ best[: len(ours)], atol=0.01)


def test_large_sources_do_not_outvote_the_target():
    """The exact solution follows the target's rows here, and so must the refit."""
    task, new = draw(60, 0, width=2), draw(500, 1, width=2)
    others = [draw(2000, seed, stripes, width=2, noise=0.2) for seed in range(2, 8)]
    sources = [source(f"s{number}", rows) for number, rows in enumerate(others)]
    setting = {"C": 10, "coupling": 0.1, "kernel_gamma": 1, "max_core_set": 60}
    assert accuracy(fit("cdv-cvm", task, sources, **setting), new) > 0.9


def test_a_small_core_set_classifies_noisy_data_well():
    trained = fit("cdv-cvm", draw(20, 0), [source("s", draw(2000, 1, noise=0.4))], max_core_set=60, C=1)
    solver = trained.solver
    assert (solver.core_set_size, solver.core_set_full, solver.refitted) == (60, True, True)
    assert accuracy(trained, draw(500, 2)) > 0.9
