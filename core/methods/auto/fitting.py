"""From a set of views and some labelled rows to a model."""

from dataclasses import replace

import numpy as np

from core.data.rows import Rows, sample_indices
from core.evaluation.calibration import fit_intervals, fit_slope
from core.methods.auto import own_models
from core.methods.auto.hypotheses import FITS, SHIFTED, hypotheses, information
from core.methods.auto.posterior import Posterior, infer, kernel_spectra
from core.methods.auto.recipe import Recipe
from core.methods.auto.residual import kernel_bases
from core.methods.auto.view_set import ViewSet
from core.numerics.arrays import Floats, Ints
from core.predictors.model import Model
from core.predictors.parts import TARGET, Chain, Credit, Linear, Link, Part, Sum, softmax

_OWN_SHARE = (0.005, 0.12, 0.5, 0.12)  # expected of the task's own models, in each regime
_FOREST_AND_RIDGE = np.array([0.6, 0.4])
_PULL = {"classes": 2.0, "quantity": 5.0}  # toward the expected shares, in rows
_KNEE = 0.1  # below which an estimated probability of one of two classes is bent away from zero
_USUAL_SLOPE, _SLOPE_SPREAD = 1.1, 0.25
_OUTLIER, _OUTLIER_ROUNDS = 3.0, 6  # in robust deviations of the held-out errors, among 15 rows
_FENCE, _SETTLED, _FEWEST_FOR_OUTLIERS = 8, 0.1, 8  # in interquartile ranges, deviations and rows
KERNEL_ROWS = 500  # of the task's, since their cost grows as the cube

# The blends that are tried, as changes to the log-odds of the three opinions.
_TILTS = np.array([(0, a, b) for a in np.arange(-6, 9, 0.25) for b in np.arange(-6, 9, 0.25)])


def fit(rows: Rows, views: ViewSet, recipe: Recipe, seed: int) -> Model:
    target, chosen = rows.target, sample_indices(len(rows), KERNEL_ROWS, seed)
    if target.classes:  # one row of each is added, so that no sample misses a rare one
        chosen = np.union1d(chosen, np.unique(rows.y, return_index=True)[1])
    x, truth = rows.x[chosen], target.outputs(rows.y[chosen])
    bases = kernel_bases(views.spaces, x) if recipe.residual else []
    said = np.array([part(x) for part in views.parts]).reshape(len(views.parts), *truth.shape)
    kernels = np.array([basis.matrix for basis in bases]).reshape(len(bases), len(x), len(x))
    posterior, labels = _adapt(rows, truth, said, kernels, views, recipe)
    parts: list[Part] = [*views.parts]
    parts += [Credit(b.part(c), (TARGET,)) for b, c in zip(bases, posterior.coefficients, strict=True)]
    weights = np.append(posterior.weights, np.ones(len(bases)))
    offset, held_out = posterior.offset, labels - posterior.errors

    if recipe.own_models and len(np.unique(labels, axis=0)) > 1:
        if not target.classes:
            rows = replace(rows, y=_with_chosen(rows.y, chosen, labels[:, 0]))
        own = [own_models.fit(learn, rows, chosen, seed) for learn in (own_models.forest, own_models.ridge)]
        opinions = np.array([held_out, *(model.held_out for model in own)])
        expected = float(posterior.regimes @ _OWN_SHARE)
        pull = _PULL[target.kind] / information(target, labels)
        shares = _blend(labels, opinions, np.append(1 - expected, expected * _FOREST_AND_RIDGE), pull)
        parts += [Credit(model.part, (TARGET,)) for model in own]
        weights = np.append(shares[0] * weights, shares[1:] * [model.gain for model in own])
        offset = shares[0] * offset + (1 - shares[0]) * own_models.mean_label(rows)
        held_out = np.tensordot(shares, opinions, 1)

    terms = Sum(tuple(parts), tuple(weights.tolist()), offset)
    if not target.classes:
        measured = slice(None) if len(x) > 1 else slice(0)
        intervals = fit_intervals(truth[measured, 0], held_out[measured, 0])
        return Model(rows.features, target, terms, intervals=intervals)
    link = Link("log_softplus", _KNEE / (target.width / 2) ** 0.5)
    slope = fit_slope(rows.y[chosen], link(held_out), _USUAL_SLOPE, _SLOPE_SPREAD)
    sharpen = Linear(slope * np.eye(target.width), np.zeros(target.width))
    return Model(rows.features, target, Chain((terms, link, sharpen, Link("softmax"))))


def _adapt(
    rows: Rows, labels: Floats, said: Floats, kernels: Floats, views: ViewSet, recipe: Recipe
) -> tuple[Posterior, Floats]:
    """The posterior, and the labels that it rests on: a quantity's outliers are drawn in."""
    target, prior, freedom = rows.target, views.prior, rows.target.width - bool(rows.classes)
    if not len(labels) or not freedom:
        nothing, errors = np.zeros((len(kernels), *labels.shape)), np.zeros(labels.shape)
        weights = prior.weights[FITS if prior.alike is not False else SHIFTED]
        return Posterior(weights, nothing, prior.level, errors, np.eye(4)[FITS]), labels
    spectra = kernel_spectra(kernels)
    given, labels = labels, labels if target.classes else _fenced(labels)
    for rounds_left in reversed(range(_OUTLIER_ROUNDS)):
        guesses = hypotheses(target, labels, said, prior, recipe.doubt)
        posterior = infer(labels, said, spectra, guesses, freedom)
        if target.classes or not rounds_left:
            break
        drawn_in = given - _excess(posterior.errors + given - labels)
        if np.abs(drawn_in - labels).max() <= _SETTLED * labels.std():
            break
        labels = drawn_in
    return posterior, labels


def _fenced(labels: Floats) -> Floats:
    """Where the rounds start. A wild label, such as 9999, would spoil every other row's error."""
    low, high = np.quantile(labels, [0.25, 0.75])
    if len(labels) < _FEWEST_FOR_OUTLIERS or low == high:
        return labels
    return labels.clip(low - _FENCE * (high - low), high + _FENCE * (high - low))


def _excess(errors: Floats) -> Floats:
    """How far each error lies beyond what the others make likely. A few rows cannot tell."""
    errors = errors - np.median(errors)
    reach = _OUTLIER * (len(errors) / 15) ** 0.25 * np.quantile(np.abs(errors), 0.75) / 1.15
    far = (np.abs(errors) > 1.2 * reach) & (len(errors) >= _FEWEST_FOR_OUTLIERS) & (reach > 0)
    return np.where(far, errors - errors.clip(-reach, reach), 0.0)


def _with_chosen(y: Floats, chosen: Ints, labels: Floats) -> Floats:
    y = y.copy()
    y[chosen] = labels
    return y


def _blend(labels: Floats, opinions: Floats, expected: Floats, pull: float) -> Floats:
    """The shares that minimise the held-out squared error, plus their divergence from the `expected` ones."""
    errors = (opinions - labels).reshape(len(opinions), -1)
    products = errors @ errors.T
    scale = 2 * pull * (products.diagonal().min() / len(labels) + 0.04 * labels.var(axis=0).sum())
    shares = softmax(np.log(expected) + _TILTS)
    divergence = (shares * np.log(shares / expected)).sum(axis=1)
    return np.asarray(shares[(((shares @ products) * shares).sum(axis=1) / scale + divergence).argmin()])
