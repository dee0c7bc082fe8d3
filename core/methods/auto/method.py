"""`auto` as a method: screen the sources, read them as views, and adapt those to the task."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Target
from core.methods.auto.fitting import KERNEL_ROWS, fit
from core.methods.auto.recipe import Recipe
from core.methods.auto.screening import SHORTLIST, Screen, drop_duplicates
from core.methods.auto.view_set import ViewBuilder
from core.methods.params import AutoParams
from core.methods.results import Method, Needs, SourceUse, Trained
from core.numerics.progress import Progress
from core.predictors.model import Model
from core.sources.alignment import AlignedSource, model_schema
from core.sources.source import Skipped

_UNLABELLED_ROWS = 2000  # enough to learn the features' scales


def train_auto(
    task: Rows,
    sources: Sequence[AlignedSource],
    params: AutoParams,
    progress: Progress,
    recipe: Recipe | None = None,
) -> Trained:
    progress(0.0, "screening the sources")
    usable, repeats = drop_duplicates(sources)
    fitter = Fitter(task, usable, recipe or Recipe(), params.seed)
    progress(0.05, "adapting the sources")
    chosen, model = fitter.fit(task)
    reason = (
        "other sources agree better with the task's labels"
        if len(np.unique(task.labelled().y)) > 1
        else f"only {SHORTLIST} are used"
    )
    return Trained(
        model,
        lambda rows: fitter.fit(rows)[1],
        params.model_dump(),
        [SourceUse(source.name, source.version, 0.0, uses_rows=source.rows is not None) for source in chosen],
        skipped=repeats + [Skipped(s.name, s.version, reason) for s in usable if s not in chosen],
        warnings=[],
    )


class Fitter:
    """Fits any of the task's labelled rows. What it keeps between fits rests on no label."""

    def __init__(self, task: Rows, sources: Sequence[AlignedSource], recipe: Recipe, seed: int) -> None:
        self._task, self._recipe, self._seed = task.without_empty_columns(), recipe, seed
        self._unlabelled = self._task.sample(_UNLABELLED_ROWS, seed)
        self._builder = cache(self._make_builder)
        self._screen = Screen(self._task, sources, self._builder(self._task.features, task.target).reader)

    def fit(self, rows: Rows) -> tuple[list[AlignedSource], Model]:
        """The sources that it chose, and the model. `rows` may be under any schema."""
        rows = rows.under(self._task.features, self._task.target).labelled()
        if rows.classes and len(np.unique(rows.y)) < 2:
            # A site's first labels are often its cases of one class, and no sample of its class balance.
            rows = rows.take(slice(0))
        relevance = self._screen.shortlist(
            rows.sample(KERNEL_ROWS if self._recipe.screening else 0, self._seed)
        )
        builder = self._builder(*model_schema(self._task, list(relevance)))
        rows = rows.under(builder.task.features, builder.task.target)
        return list(relevance), fit(rows, builder.build(relevance), self._recipe, self._seed)

    def _make_builder(self, features: tuple[Feature, ...], target: Target) -> ViewBuilder:
        return ViewBuilder(self._unlabelled.under(features, target), self._recipe, self._seed)


AUTO = Method(
    AutoParams, train_auto, lambda params: Needs(no_source_rows=params.portable, rescales=True, blends=True)
)
