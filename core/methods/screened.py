"""Run a method on the sources that pass screening, and screen again in each fold of its evidence."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

from core.data.copies import originals
from core.data.rows import Rows
from core.methods.params import Params
from core.methods.results import Method, Trained
from core.numerics.progress import Progress, quietly
from core.predictors.model import Model
from core.predictors.parts import Sum
from core.sources.alignment import AlignedSource, align
from core.sources.screening import merge_notices, screen, without_contradicted
from core.sources.source import Skipped, Source, SourceRequest


class ScreenedSources:
    """A request's sources, aligned with the task and screened for one method.

    `usable` are those that may carry weight, and `skipped` the rest.
    """

    def __init__(
        self, method: Method, params: Params, task: Rows, sources: Sequence[Source], request: SourceRequest
    ) -> None:
        self._method, self._params, self._task, self._request = method, params, task, request
        self.needs = needs = method.needs(params)
        if needs.no_source_rows:
            sources = [source if source.rows is None else replace(source, rows=None) for source in sources]
        self._sources = sources
        self._aligned, unaligned = align(task, sources, request, needs.source_rows)
        self._screened, unrelated = self._screen(task)
        self.usable, contradicted = without_contradicted(self._screened)
        self.skipped = unaligned + unrelated + contradicted

    def replacing(self, changes: Mapping[AlignedSource, Source | None]) -> "ScreenedSources":
        """Screen again, with some sources replaced, or removed where the replacement is None."""
        if not changes:
            return self
        by_id = {(old.name, old.version): new for old, new in changes.items()}
        sources = [by_id.get((source.name, source.version), source) for source in self._sources]
        return ScreenedSources(
            self._method, self._params, self._task, list(filter(None, sources)), self._request
        )

    def without_labels(self) -> "ScreenedSources":
        """The same usable sources, for a method that must not learn from the task's labels."""
        other = copy(self)
        other._task = replace(self._task, y=self._task.target.unlabelled(len(self._task)))
        return other

    def train(self, progress: Progress) -> Trained:
        """Train the method, and add to its result what is known of the sources."""
        trained = self._train(self._task, self._screened, progress)

        def refit(rows: Rows) -> Model:
            own = rows.under(self._task.features, self._task.target)
            screened = self._screen(own)[0]
            if _decisions(screened) == _decisions(self._screened):
                return trained.refit(rows)
            if self.needs.a_source and all(source.contradiction for source in screened):
                return Model(own.features, own.target, Sum((), (), own.target.outputs(own.y).mean(axis=0)))
            return self._train(own, screened, quietly).model

        used = self.used_by(trained)
        return replace(
            trained,
            refit=refit,
            sources=[
                replace(
                    use,
                    alignment=source.alignment,
                    performance=source.performance,
                    surrogate=source.model.surrogate is not None,
                )
                for use, source in zip(trained.sources, used, strict=True)
            ],
            skipped=self.skipped + trained.skipped,
            warnings=merge_notices(used) + trained.warnings,
        )

    def used_by(self, trained: Trained) -> list[AlignedSource]:
        """The sources of a model, in the order of its lineage."""
        by_id = {(source.name, source.version): source for source in self.usable}
        return [by_id[use.name, use.version] for use in trained.sources]

    def _screen(self, rows: Rows) -> tuple[list[AlignedSource], list[Skipped]]:
        """Copies of a row are left out, since they would make chance look significant."""
        return screen(rows.take(originals(rows)), self._aligned, self._request, self.needs.rescales)

    def _train(self, rows: Rows, screened: list[AlignedSource], progress: Progress) -> Trained:
        offered = screened if self.needs.theta_rule else without_contradicted(screened)[0]
        return self._method.train(rows, offered, self._params, progress)


def _decisions(screened: Sequence[AlignedSource]) -> list[tuple[Source, bool]]:
    """All that a method learns from the screening."""
    return [(source.source, source.contradiction is None) for source in screened]
