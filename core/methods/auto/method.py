"""`auto` as a method: choose the sources, read them as views, and fit those to the task's labels."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Target
from core.methods.auto.outliers import fenced
from core.methods.auto.priors import PRIORS
from core.methods.auto.selection import SHORTLIST, Selection, drop_duplicates, select
from core.methods.auto.stack import fit_stack
from core.methods.auto.views import Views, read_sources
from core.methods.params import AutoParams
from core.methods.results import Method, Needs, SourceUse, Trained
from core.numerics.progress import Progress
from core.predictors.intervals import fit_intervals
from core.predictors.model import Model
from core.predictors.parts import Sum
from core.sources.alignment import AlignedSource, model_schema
from core.sources.source import Skipped

TREES, MOST_LABELS, _UNLABELLED_ROWS = 100, 100_000, 2000
_REFIT_WORK, _FEWEST_TREES = 50_000, 12  # the work is trees × rows


class Fitter:
    """Fits any of the task's labelled rows. What it keeps between fits depends on no label."""

    def __init__(self, task: Rows, sources: Sequence[AlignedSource], seed: int) -> None:
        self._task, self._sources, self._seed = task, sources, seed
        self._views = cache(self._read)

    def fit(self, rows: Rows, trees: int = TREES) -> tuple[tuple[AlignedSource, ...], Model]:
        """Return the sources that it used, and the model. `rows` may be under any schema."""
        used, views, rows = self.prepare(rows)
        if len(rows):
            predictor, tested, held_out = fit_stack(views, fenced(rows), trees, self._seed)
        else:  # The sources' predictions are averaged as they are.
            shares, zeros = tuple(views.predictors.shares(PRIORS).tolist()), np.zeros(rows.target.width)
            predictor = Sum(tuple(views.parts[::2]), shares, zeros)
            tested, held_out = np.empty(0, np.intp), np.empty((0, 1))
        intervals = None if rows.classes else fit_intervals(rows.y[tested], held_out[:, 0])
        return used, Model(rows.features, rows.target, predictor, intervals=intervals)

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
        return selection.used, views, rows.under(views.sample.features, views.sample.target)

    def _schema(self, sources: Sequence[AlignedSource]) -> tuple[tuple[Feature, ...], Target]:
        return model_schema(self._task, sources)

    def _read(self, selection: Selection) -> Views:
        schema, (used, weighed) = self._schema(selection.used), selection
        task = self._task.sample(_UNLABELLED_ROWS, self._seed).under(*schema)
        return read_sources(task, [source.under(*schema) for source in used], weighed, self._seed)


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
    reason = f"only {SHORTLIST} models are used"
    if len(np.unique(task.labelled().y)) > 1:
        reason = "other sources agree better with the task's labels"
    return Trained(
        model,
        fitter.refit,
        params.model_dump(),
        [SourceUse(source.name, source.version, 0.0, uses_rows=source.rows is not None) for source in used],
        skipped=repeats + [Skipped(s.name, s.version, reason) for s in usable if s not in used],
        warnings=[],
    )


AUTO = Method(
    AutoParams, train_auto, lambda params: Needs(no_source_rows=params.portable, rescales=True, blends=True)
)
