"""`auto` as a method: choose the sources, read them as views, and fit those to the task's labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Target
from core.evaluation.calibration import fit_intervals
from core.methods.auto.outliers import excess, fenced
from core.methods.auto.priors import PRIORS
from core.methods.auto.selection import SHORTLIST, Selection, drop_duplicates, select
from core.methods.auto.stack import Blend, Stack
from core.methods.auto.views import Views, read_sources
from core.methods.auto.weighting import shares_before_labels
from core.methods.params import AutoParams
from core.methods.results import Method, Needs, SourceUse, Trained
from core.numerics.arrays import Floats, Ints
from core.numerics.progress import Progress
from core.predictors.model import Model
from core.predictors.parts import TARGET, Chain, Credit, Part, Sum
from core.sources.alignment import AlignedSource, model_schema
from core.sources.source import Skipped

TREES = 100

MOST_LABELS, _UNLABELLED_ROWS = 100_000, 2000
_REFIT_WORK, _FEWEST_TREES = 50_000, 12  # the work is trees × rows
_OUTLIER_ROUNDS, _MOST_FOR_OUTLIERS = 6, 50  # among more labels, one outlier matters little


class Fitter:
    """Fits any of the task's labelled rows. What it keeps between fits depends on no label."""

    def __init__(self, task: Rows, sources: Sequence[AlignedSource], seed: int) -> None:
        self._task, self._sources, self._seed = task, sources, seed
        self._views = cache(self._read)

    def fit(self, rows: Rows, trees: int = TREES) -> tuple[tuple[AlignedSource, ...], Model]:
        """Return the sources that it used, and the model. `rows` may be under any schema."""
        used, views, rows = self.prepare(rows)
        if not len(rows):
            return used, _average(views, rows)
        clipped = rows if rows.classes else replace(rows, y=fenced(rows.y))
        predictor, tested, held_out = self.stacked(views, clipped, trees)
        intervals = None if rows.classes else fit_intervals(rows.y[tested], held_out[:, 0])
        return used, Model(rows.features, rows.target, predictor, intervals=intervals)

    def stacked(self, views: Views, rows: Rows, trees: int) -> tuple[Part, Ints, Floats]:
        """Return the predictor, the rows that were held out in turn, and the predictions for those."""
        design = views.design(rows.x)
        for _ in range(_OUTLIER_ROUNDS):
            stack = Stack(views.predictors, design, rows, trees, self._seed)
            blend = stack.blend(PRIORS)
            if rows.classes or len(rows) > _MOST_FOR_OUTLIERS:
                break
            if not (beyond := excess(rows.y[stack.tested] - blend.held_out[:, 0])).any():
                break
            rows = replace(rows, y=rows.y - np.bincount(stack.tested, beyond, len(rows)))
        return _assemble(views, stack, blend), stack.tested, blend.held_out

    def refit(self, rows: Rows) -> Model:
        """As `fit`, but with fewer trees on many rows: enough to measure the model by."""
        return self.fit(rows, int(np.clip(_REFIT_WORK // max(len(rows), 1), _FEWEST_TREES, TREES)))[1]

    def prepare(self, rows: Rows) -> tuple[tuple[AlignedSource, ...], Views, Rows]:
        """Return the sources to use, their views, and the rows to fit, under the model's schema."""
        rows = rows.under(self._task.features, self._task.target).labelled().sample(MOST_LABELS, self._seed)
        if self._sources and rows.classes and len(np.unique(rows.y)) < 2:
            # A site's first labels are often its cases of one class, and not a sample of its class balance.
            rows = rows.take(slice(0))
        selection = select(self._sources, rows)
        views = self._views(selection)
        return selection.used, views, rows.under(views.features, views.target)

    def _schema(self, sources: Sequence[AlignedSource]) -> tuple[tuple[Feature, ...], Target]:
        return model_schema(self._task, sources)

    def _read(self, selection: Selection) -> Views:
        schema = self._schema(selection.used)
        task = self._task.sample(_UNLABELLED_ROWS, self._seed).under(*schema)
        return read_sources(
            task, [source.under(*schema) for source in selection.used], selection.weighed, self._seed
        )


def train_auto(
    task: Rows,
    sources: Sequence[AlignedSource],
    params: AutoParams,
    progress: Progress,
    fitter_class: type[Fitter] = Fitter,
) -> Trained:
    progress(0.0, "adapting the sources")
    usable, repeats = drop_duplicates(sources)
    fitter = fitter_class(task, usable, params.seed)
    used, model = fitter.fit(task)
    has_labels = len(np.unique(task.labelled().y)) > 1
    reason = (
        "other sources agree better with the task's labels"
        if has_labels
        else f"only {SHORTLIST} models are used"
    )
    return Trained(
        model,
        fitter.refit,
        params.model_dump(),
        [SourceUse(source.name, source.version, 0.0, uses_rows=source.rows is not None) for source in used],
        skipped=repeats + [Skipped(s.name, s.version, reason) for s in usable if s not in used],
        warnings=[],
    )


def _assemble(views: Views, stack: Stack, blend: Blend) -> Part:
    weights, bases, bias = blend.coefficients
    own = [basis.linear(slopes) for basis, slopes in zip(views.bases, bases, strict=True)]
    parts = (*views.parts, *(Credit(part, (TARGET,)) for part in (*own, stack.forest)))
    total = Sum(parts, (*weights.tolist(), *[1.0] * len(own), blend.forest), bias)
    return Chain((total, *blend.link.parts)) if blend.link.parts else total


def _average(views: Views, rows: Rows) -> Model:
    """With no label, the sources' predictions are used as they are."""
    shares = shares_before_labels(views.predictors, PRIORS)
    total = Sum(tuple(views.parts[::2]), tuple(shares.tolist()), np.zeros(rows.target.width))
    return Model(
        rows.features, rows.target, total, intervals=None if rows.classes else fit_intervals(rows.y, rows.y)
    )


AUTO = Method(
    AutoParams, train_auto, lambda params: Needs(no_source_rows=params.portable, rescales=True, blends=True)
)
