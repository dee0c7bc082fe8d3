"""The tasks that `auto`'s priors are tuned on, each prepared so that other priors are quick to try.

They are drawn apart from the reported tasks, and vary more: in the sources' sizes, in the number of labels,
and by common and rare outcomes that are made from the quantities.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.accuracy import tasks
from benchmarks.accuracy.sharing import SHUFFLED, share
from core.data.rows import Rows
from core.data.target import Classes
from core.methods.auto.learners import forest
from core.methods.auto.method import TREES, Fitter
from core.methods.auto.outliers import fenced
from core.methods.auto.priors import Priors
from core.methods.auto.regression import Design, Regression
from core.methods.auto.stack import cross_fit, own_models, prior_link
from core.methods.params import AutoParams
from core.methods.table import check
from core.numerics.arrays import Floats
from core.sources.source import Source

KINDS = ("trees", "forests", "boosted", "linear", "rows", SHUFFLED)
_LABELS, _SOURCE_ROWS = (*tasks.SIZES, *tasks.SIZES, 300), (150, 600, 600, 600)
_SITES, _SOURCES, _TEST_ROWS, _SMALLEST_SITE = 7, 5, 500, 150
_HARM_WEIGHT, _SHUFFLED_WEIGHT = 3, 4  # Doing no harm matters more than a gain.
_LOG_LOSS_WEIGHT, _RARE_LOG_LOSS_WEIGHT = 0.1, 1


@dataclass(frozen=True, eq=False)
class Trial:
    """All that does not depend on the priors, for one task."""

    dataset: str
    regression: Regression
    test: Rows
    design: Design  # on the test rows
    reference: float  # the error that `auto` should not exceed
    kind: str | None  # what the sources share, if there are any
    is_rare: bool

    def predict(self, priors: Priors) -> Floats:
        posterior = self.regression.posterior(priors)
        estimates = posterior(self.design)
        return prior_link(posterior, priors)(estimates) if self.test.classes else estimates

    def loss(self, predictions: Floats) -> float:
        """The error, plus a penalty for what is above the reference, plus some log loss."""
        found = error(self.test, predictions)
        loss = found + _HARM_WEIGHT * max(found - self.reference, 0)
        loss *= _SHUFFLED_WEIGHT if self.kind == SHUFFLED else 1
        if not self.test.classes:
            return loss
        likelihood = self.test.target.log_likelihood(self.test.y, predictions[None], np.ones(len(self.test)))
        weight = _RARE_LOG_LOSS_WEIGHT if self.is_rare else _LOG_LOSS_WEIGHT
        return loss - weight * float(likelihood[0]) / len(self.test)


def error(test: Rows, predictions: Floats) -> float:
    """Half the logarithm of the root mean squared error, or one less the AUC, here without regard to ties."""
    if not test.classes:
        return float(np.log(np.mean((predictions[:, 0] - test.y) ** 2))) / 4
    is_case = test.y[predictions.argsort(axis=0)] == np.arange(test.target.width)
    cases = is_case.sum(axis=0)
    pairs_won = np.arange(len(test)) @ is_case - cases * (cases - 1) / 2
    return 1 - float((pairs_won / (len(test) - cases)).sum()) / len(test)


def draw_trials(data: Path, draw: int, kinds: Sequence[str] = KINDS) -> Iterator[Trial]:
    for folder in ("domains", "quantities", "uci"):
        for path in sorted((data / folder).glob("*.csv.gz")):
            name = tasks.dataset_name(path)
            rng = np.random.RandomState([zlib.crc32(name.encode()), draw])
            if folder == "uci":
                rows = tasks.shuffled(tasks.read_one_site(path), rng)
                sites = tasks.deal(rows, min(len(rows) // _SMALLEST_SITE, _SOURCES + 1))
            else:
                rows, sites = tasks.read(path)[0], tasks.domains(path)
            real = [kind for kind in kinds if kind != SHUFFLED]
            yield from _trials(name, sites, real if folder == "uci" else [*kinds, None], rng, is_rare=False)
            if not rows.classes:
                halves = {site: _above(own, np.quantile(rows.y, 0.6)) for site, own in sites.items()}
                yield from _trials(name, halves, kinds, rng, is_rare=False)
                rows = _above(rows, np.quantile(rows.y, 0.85))
            yield from _trials(name, tasks.rare_sites(rows, rng), real, rng, is_rare=True)


def _above(rows: Rows, threshold: float) -> Rows:
    return replace(rows, target=Classes((False, True)), y=(rows.y > threshold).astype(np.int32))


def _trials(
    name: str,
    sites: dict[str, Rows],
    kinds: Sequence[str | None],
    rng: np.random.RandomState,
    *,
    is_rare: bool,
) -> Iterator[Trial]:
    """A few sites fit one model of each kind, which all the tasks share. The kind None is no source."""
    varied = [site for site in rng.permutation(sorted(sites)).tolist() if np.ptp(sites[site].y)][:_SITES]
    samples = {s: tasks.shuffled(sites[s], rng).take(slice(rng.choice(_SOURCE_ROWS))) for s in varied}
    shown = {site: tasks.as_shown(rows) for site, rows in samples.items() if np.ptp(rows.y)}
    for kind in kinds if len(shown) > 1 else ():
        sources = [share(site, rows, kind) for site, rows in shown.items() if kind]
        for labels in _LABELS:
            if eligible := [site for site in sites if tasks.can_be_target(sites[site], labels)]:
                own = rng.choice(eligible)
                others = [sources[j] for j in rng.permutation(len(sources)) if sources[j].name != own]
                task, rest = tasks.reveal(sites[own], labels, rng)
                yield from _prepared(
                    name, tasks.as_shown(task), rest, others[:_SOURCES], kind, is_rare=is_rare
                )


def _prepared(
    name: str, task: Rows, rest: Rows, sources: list[Source], kind: str | None, *, is_rare: bool
) -> Iterator[Trial]:
    """The reference is a forest on the task's rows, or for a rare outcome the sources' plain average."""
    _, views, rows = Fitter(task, check("auto", task, sources, AutoParams()).usable, seed=0).prepare(task)
    test = rest.take(slice(_TEST_ROWS)).under(rows.features, rows.target).labelled()
    if np.ptp(test.y):
        rows = fenced(rows)
        own, unseen = own_models(views, rows, TREES, seed=0), cross_fit(views, rows, TREES, seed=0)
        design = views.design(test.x)
        is_averaged = is_rare and len(design.views)
        reference = design.views[::2].mean(axis=0) if is_averaged else forest(rows, TREES, seed=1)(test.x)
        # A fit lies in the span of the labelled rows, so projecting the bases onto it only saves time.
        fitted = views.design(rows.x).with_views(unseen)
        spans = [np.linalg.qr(basis.T).Q for basis in fitted.bases]
        fitted, design = (
            each._replace(bases=list(map(np.matmul, each.bases, spans))) for each in (fitted, design)
        )
        regression = Regression(views.predictors, fitted, rows)
        design = design.with_views(np.array([part(test.x) for part in own]))
        yield Trial(name, regression, test, design, error(test, reference), kind, is_rare)
