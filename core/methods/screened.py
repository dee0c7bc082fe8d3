"""Train a method on only the sources that it can trust: those that pass screening and do not leak.

A source that has seen the task's labelled rows looks far better on them than it is, so a method would trust
it too much and the evidence would be too good. If it shares its rows, the task's are removed from them. If
its model has seen them, it is left out of the method and of the evidence, and is averaged in afterwards.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from core.data.copies import originals
from core.data.rows import Rows
from core.data.target import move_outputs
from core.evaluation.memorisation import MemorisationProbe
from core.methods.params import Params
from core.methods.results import Method, Needs, SourceUse, Trained
from core.notice import Notice, notice
from core.numerics.progress import Progress, quietly
from core.predictors.model import Model
from core.predictors.parts import Chain, Credit, Linear, Part, Sum
from core.sources.alignment import AlignedSource, align
from core.sources.screening import merge_notices, screen, without_contradicted
from core.sources.source import Skipped, Source, SourceRequest

_HARMLESS_SHARE = 0.1  # of the task's labelled rows that a model may have seen
_LITTLE_ELSE = 1.1  # A model trained on no more than this multiple of the task's rows adds nothing to them.
# The task's own rows count as this many sources. On the benchmark's leaked track, 2 gave the best log
# loss, and a threshold for a sensitivity of 0.9 reached it. With 1, it reached only 0.87.
_OWN_VOTES = 2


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
        """Return the result and the sources that it uses. Its `refit` screens again in each fold."""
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


class Separated(NamedTuple):
    trained: Trained  # Its `refit` uses only the honest sources.
    used: list[AlignedSource]  # in the model's order
    honest: ScreenedSources | None  # None if the method needs a source and none is honest
    leaking: list[AlignedSource]


def train_separately(screened: ScreenedSources, progress: Progress) -> Separated:
    task, needs, labelled = screened.task, screened.needs, len(screened.task.labelled())
    cleaned = {s: rest for s in screened.usable if (rest := s.without_task_rows(needs.source_models))}
    notices = _notices("task_rows_left_out", list(cleaned))
    honest = screened = screened.replacing(cleaned)
    probe, leaking = MemorisationProbe(task.imputed()), list[AlignedSource]()
    # Only the sources that a model uses are probed, since a registry may hold thousands.
    while honest.usable or not needs.a_source:
        trained, used = honest.train(task, progress)
        if not (found := [source for source in used if _has_seen(source, probe, labelled, needs)]):
            break
        leaking += found
        honest = honest.replacing(dict.fromkeys(found))
    else:  # Only leaking sources are left, so fit nothing to the labels and measure no errors on them.
        unlabelled = replace(task, y=task.target.unlabelled(len(task)))
        trained, used = screened.train(task if needs.labels else unlabelled, progress)
        intervals = trained.model.intervals and replace(trained.model.intervals, errors=np.empty(0))
        model, uses = replace(trained.model, intervals=intervals), trained.sources
        trained = replace(trained, model=model, sources=[replace(use, performance=None) for use in uses])
        trained.warnings.extend(notices + _notices("only_leaking_sources", used))
        return Separated(trained, used, None, used)

    added = [s for s in leaking if needs.blends and _training_rows(s) > _LITTLE_ELSE * labelled]
    reason = "it seems to have been trained on the task's labelled rows, so they cannot test it"
    trained = _averaged_with(trained, added) if added else trained
    trained.skipped.extend(Skipped(s.name, s.version, reason) for s in leaking if s not in added)
    trained.warnings.extend(notices + _notices("leaking_sources", added))
    return Separated(trained, used + added, honest, leaking)


def _has_seen(source: AlignedSource, probe: MemorisationProbe, labelled: int, needs: Needs) -> bool:
    model, rows = source.model, source.rows
    if source.overlap[0] > _HARMLESS_SHARE * labelled:
        return True
    if not needs.source_models or (rows is not None and model.rows == len(rows)):
        return False
    if model.kind == "linear":
        return probe.is_regression_on(source.predictor, source.pairing.shared)
    return probe.is_training_set_of(source.predictor, model.rows) or probe.is_memorised_by(source.predictor)


def _training_rows(source: AlignedSource) -> float:
    """Count the rows that its model was trained on, with the task's as often as the task has them."""
    count, shared = source.overlap
    return (source.model.rows or np.inf) - len(shared) + count


def _averaged_with(trained: Trained, sources: Sequence[AlignedSource]) -> Trained:
    """Average the model with more sources, each of which counts as much as each that it already has."""
    model, first = trained.model, len(trained.sources)
    target = model.target.unite(source.model.target for source in sources)
    widen = move_outputs(np.eye(model.target.width), model.target.match(target), target.width)
    votes, zeros = np.array([first + _OWN_VOTES] + [1] * len(sources)), np.zeros(target.width)
    parts: list[Part] = [Chain((model.predictor, Linear(widen, zeros)))]
    parts += [Credit(s.under(model.features, target).predictor, (first + i,)) for i, s in enumerate(sources)]
    predictor = Sum(tuple(parts), tuple((votes / votes.sum()).tolist()), zeros)
    return replace(
        trained,
        model=replace(model, target=target, predictor=predictor),
        sources=trained.sources + [SourceUse(s.name, s.version, 0.0, alignment=s.alignment) for s in sources],
        target_weight=None,
        warnings=[warning for warning in trained.warnings if warning.code != "no_usable_source"],
    )


def _notices(code: str, sources: Sequence[AlignedSource]) -> list[Notice]:
    return [notice(code, sources=[source.name for source in sources])] if sources else []
