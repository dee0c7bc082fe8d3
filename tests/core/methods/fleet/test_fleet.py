"""One model for many sites."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag

from benchmarks.fleets import LEVEL, SITE, loss, simulate
from core.data.rows import Rows
from core.data.schema import UNMATCHED, Feature
from core.data.target import Classes
from core.errors import InputError
from core.methods.fleet.effects import SLOPE_ROWS, MixedModel
from core.methods.fleet.mixed import Prior, Variances, solve
from core.methods.params import AutoParams
from core.methods.table import METHODS, check, train
from core.numerics.progress import quietly
from core.predictors.parts import within
from core.predictors.sites import BySite
from core.sources.fitting import fit_source
from core.sources.source import Source
from core.storage import dump_model, load_model


def fleet(sites, labels, classes=False):
    return simulate(sites, labels, classes=classes, width=8)


def fit(rows, sources=(), evaluate=False):
    return train("auto", rows, sources, AutoParams(evaluate=evaluate), quietly)


def predictions(model, rows):
    return model.predict(rows.under(model.features).x)


def at(rows, site):
    x = rows.x.copy()
    x[:, -1] = site
    return replace(rows, x=x)


def by_site(rows):
    return rows.take(np.argsort(rows.sites, kind="stable"))


def test_eliminating_the_sites_solves_the_dense_problem():
    random, starts = np.random.default_rng(0), np.array([3, 10, 10, 12, 30])
    shared, own, y, weights = (random.random(shape) for shape in ((30, 4), (30, 2), 30, 30))
    priors = [
        Prior(variances := random.random(size), variances, *np.zeros((2, size), int)) for size in (4, 2)
    ]
    found = solve(shared, own, starts, y, weights, Variances(*priors, 0.5), reml=True)

    sites = block_diag(np.empty((3, 0)), *np.split(own, starts)[1:-1])
    x, variances = np.hstack([shared, sites]), np.append(priors[0].variances, np.tile(priors[1].variances, 4))
    covariance = np.linalg.inv(x.T * weights @ x / 0.5 + np.diag(1 / variances))
    assert np.append(found.shared, found.own) == pytest.approx(covariance @ x.T @ (weights * y) / 0.5)
    freedom = np.append(found.shared_freedom, found.own_freedom)
    assert freedom == pytest.approx(1 - covariance.diagonal() / variances)


@pytest.mark.parametrize("spread", [0, 1])
def test_the_variance_between_sites_is_estimated(spread):
    rows, random = by_site(fleet(80, 15)[0]), np.random.default_rng(1)
    levels = spread * random.normal(size=80)
    y = levels[rows.sites] + random.normal(size=len(rows))
    (variances,), _ = MixedModel(replace(rows, y=y), rows.site_column).fit()
    assert variances.own.variances[0] == pytest.approx(levels.var(), rel=0.2, abs=0.06)
    assert variances.noise == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_the_parts_compute_the_scores(width):
    rows = by_site(fleet(6, 20)[0])
    if width > 1:
        rows = replace(
            rows, target=Classes((*range(width),)), y=rows.y.argsort().argsort() * width // len(rows)
        )
    mixed = MixedModel(rows, rows.site_column)
    found = mixed.fit()
    assert np.array([part(rows.x) for part in mixed.parts(found)]) == pytest.approx(
        mixed.scores(mixed.design, found)
    )


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("sites", [40, 300])
def test_it_beats_auto_with_the_site_as_a_category(sites, classes):
    rows, test = fleet(sites, 12, classes)
    model = load_model(dump_model(fit(rows).model))
    plain = fit(replace(rows, site=None)).model
    assert loss(test, predictions(model, test)) < loss(test, predictions(plain, test))
    assert not model.contains_rows


def test_intervals_hold_at_small_large_and_new_sites():
    rows, test = fleet(300, 40)
    sizes = np.array([0, 3, 40])[np.arange(300) % 3]
    y = np.where(np.arange(len(rows)) // 300 < sizes[rows.sites], rows.y, np.nan)
    model = fit(replace(rows, y=y)).model
    low, high = model.intervals(model.predict(test.x)[:, 0], LEVEL, test.x).T
    kinds = [sizes[test.sites] == size for size in (0, 3, 40)]
    assert [((low <= test.y) & (test.y <= high))[kind].mean() for kind in kinds] == pytest.approx(
        [LEVEL] * 3, abs=0.03
    )
    new, small, large = ((high - low)[kind].mean() for kind in kinds)
    assert new > small > large
    assert model.predict(at(test, UNMATCHED).x) == pytest.approx(model.predict(at(test, 0).x))
    assert model.predict(at(test, np.nan).x) == pytest.approx(model.predict(at(test, 0).x))


def test_a_site_far_from_the_rest_is_no_outlier():
    rows, test = fleet(12, 20)
    rows, test = (replace(each, y=each.y + 500 * (each.sites == 0)) for each in (rows, test))
    assert loss(test, predictions(fit(rows).model, test)) < 4


def test_a_wild_label_is_clipped():
    rows, test = fleet(12, 20)
    spoiled = replace(rows, y=np.append(99_999, rows.y[1:]))
    assert loss(test, predictions(fit(spoiled).model, test)) < 1.3 * loss(
        test, predictions(fit(rows).model, test)
    )


def test_a_small_site_has_no_slope_to_show_its_rows():
    rows = fleet(6, 20)[0]
    model = fit(rows.take((rows.sites > 0) | (np.arange(len(rows)) < 6 * (SLOPE_ROWS - 1)))).model
    (own,) = (part for part in within(model.predictor) if isinstance(part, BySite))
    assert not own.slopes[0].any()
    assert own.levels[0].any()
    assert own.slopes[1].any()


@pytest.mark.parametrize("sites", [5, 70])
def test_sources_help_even_if_they_know_other_sites(sites):
    rows, test = fleet(sites, 4 if sites < 10 else 1)
    other = fleet(200, 10)[0]
    other = replace(
        other, site=None, features=(*other.features[:-1], Feature(SITE, "category", (*range(-9, 191),)))
    )
    trained = fit(rows, [Source("other", 1, fit_source(other, "forest"), other)], evaluate=True)
    assert loss(test, predictions(trained.model, test)) < loss(test, predictions(fit(rows).model, test))
    assert trained.model.features[-1] == rows.features[-1]


AWKWARD = {
    "one label": lambda rows: rows.take(slice(1)),
    "two labels": lambda rows: rows.take(slice(2)),
    "one label a site": lambda rows: rows.take(slice(6)),
    "one site": lambda rows: at(rows, 2),
    "some rows with no site": lambda rows: at(rows, np.where(rows.sites < 2, np.nan, rows.sites)),
    "equal labels": lambda rows: replace(rows, y=np.ones_like(rows.y)),
    "the site is the label": lambda rows: replace(rows, y=(rows.sites % 2).astype(rows.y.dtype)),
    "only the site": lambda rows: rows.under(rows.features[-1:]),
    "one group": lambda rows: replace(rows, groups=np.zeros(len(rows), int)),
    "a group a site": lambda rows: replace(rows, groups=rows.sites),
}


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_awkward_fleets(change, classes):
    rows: Rows = change(fleet(6, 8, classes)[0])
    model = fit(rows, evaluate=True).model
    assert np.isfinite(outputs := predictions(model, rows)).all()
    if model.intervals and model.intervals.can_estimate(0.5):
        assert np.isfinite(model.intervals(outputs[:, 0], 0.5, rows.under(model.features).x)).all()


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"auto"}))
def test_the_other_methods_refuse(method):
    with pytest.raises(InputError, match="Use auto"):
        check(method, fleet(3, 5, classes=True)[0], [], METHODS[method].params())
