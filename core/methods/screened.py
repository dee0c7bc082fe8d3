"""Run a method on the sources that pass screening, and screen again in each fold of its evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from core.data.copies import originals
from core.data.rows import Rows
from core.methods.params import Params
from core.methods.results import Method, SourceUse, Trained
from core.numerics.progress import Progress, quietly
from core.predictors.model import Model
from core.predictors.parts import Sum
from core.sources.alignment import AlignedSource, align
from core.sources.screening import merge_notices, screen, without_contradicted
from core.sources.source import Skipped, Source, SourceRequest


@dataclass
class ScreenedSources:
    """A request's sources, screened for one method into `usable` and `skipped`."""

    method: Method
    params: Params
    task: Rows
    sources: Sequence[Source]
    request: SourceRequest

    def __post_init__(self) -> None:
        self.needs = self.method.needs(self.params)
        if self.needs.no_source_rows:
            self.sources = [one if one.rows is None else replace(one, rows=None) for one in self.sources]
        self._aligned, unaligned = align(self.task, self.sources, self.request, self.needs.source_rows)
        self._screened, unrelated = self._screen(self.task)
        self.usable, contradicted = without_contradicted(self._screened)
        self.skipped = unaligned + unrelated + contradicted

    def replacing(self, changes: Mapping[AlignedSource, Source | None]) -> "ScreenedSources":
        """Screen again with some sources replaced, or removed where the replacement is None."""
        by_id = {(old.name, old.version): new for old, new in changes.items()}
        sources = filter(None, (by_id.get((one.name, one.version), one) for one in self.sources))
        return replace(self, sources=list(sources)) if changes else self

    def train(self, rows: Rows, progress: Progress) -> tuple[Trained, list[AlignedSource]]:
        """Train on the task's `rows`. Also return the sources that the model uses, in its order."""
        trained = self._train(rows, self._screened, progress)

        def refit(fold: Rows) -> Model:
            own = fold.under(self.task.features, self.task.target)
            if _decisions(screened := self._screen(own)[0]) == _decisions(self._screened):
                return trained.refit(fold)
            if self.needs.a_source and all(source.contradiction for source in screened):
                return Model(own.features, own.target, Sum((), (), own.target.outputs(own.y).mean(axis=0)))
            return self._train(own, screened, quietly).model

        by_id = {(source.name, source.version): source for source in self.usable}
        used = [by_id[use.name, use.version] for use in trained.sources]
        uses = list(map(_described, trained.sources, used))
        skipped, warnings = self.skipped + trained.skipped, merge_notices(used) + trained.warnings
        return replace(trained, refit=refit, sources=uses, skipped=skipped, warnings=warnings), used

    def _screen(self, rows: Rows) -> tuple[list[AlignedSource], list[Skipped]]:
        """Duplicate rows are left out, since they would make chance look significant."""
        return screen(rows.take(originals(rows)), self._aligned, self.request, self.needs.rescales)

    def _train(self, rows: Rows, screened: list[AlignedSource], progress: Progress) -> Trained:
        offered = screened if self.needs.theta_rule else without_contradicted(screened)[0]
        return self.method.train(rows, offered, self.params, progress)


def _described(use: SourceUse, source: AlignedSource) -> SourceUse:
    is_surrogate = source.model.surrogate is not None
    return replace(use, alignment=source.alignment, performance=source.performance, surrogate=is_surrogate)


def _decisions(screened: Sequence[AlignedSource]) -> list[tuple[Source, bool]]:
    """Return all that a method learns from screening: which sources passed, and which are contradicted."""
    return [(source.source, source.contradiction is None) for source in screened]
