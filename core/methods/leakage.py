"""Keep a source that has seen the task's labelled rows from being judged on them.

On those rows it looks far better than it is. A method would trust it too much, and every held-out figure
would be too good. So the task's rows are removed from a source's own, if those are shared. A source whose
model has seen them is left out of the method and of the evidence, and is averaged in afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.data.rows import Rows
from core.data.target import move_outputs
from core.evaluation.memorisation import MemorisationProbe
from core.methods.results import Needs, SourceUse, Trained
from core.methods.screened import ScreenedSources
from core.notice import Notice, notice
from core.numerics.progress import Progress
from core.predictors.parts import Chain, Credit, Linear, Part, Sum
from core.sources.alignment import AlignedSource
from core.sources.fitting import SOURCE_LEAF_ROWS, fit_source
from core.sources.source import Skipped, Source

_HARMLESS_SHARE = 0.1  # of the task's labelled rows that a model may have seen
_LITTLE_ELSE = 1.1  # times the task's labelled rows: a model trained on no more has nothing to add to them
# The task's own rows count as this many sources. On the benchmark's leaked track, 2 gave the best log
# loss, and a threshold for a sensitivity of 0.9 reached it. With 1, it reached only 0.87.
_OWN_VOTES = 2


@dataclass(frozen=True)
class Separated:
    """A trained model, the sources in its lineage, and the names of all that had seen the task's rows.

    `trained.refit` uses only the `honest` sources. If there are none and the method needs one, that is None,
    and nothing can be held out.
    """

    trained: Trained
    used: list[AlignedSource]
    honest: ScreenedSources | None
    seen_by: list[str]


def train_separately(task: Rows, screened: ScreenedSources, progress: Progress) -> Separated:
    needs, labelled = screened.needs, len(task.labelled())
    cleaned = {source: rest for source in screened.usable if (rest := _without_task_rows(source, needs))}
    notices = _notices("task_rows_left_out", list(cleaned))
    honest = screened = screened.replacing(cleaned)
    probe, seen = MemorisationProbe(task.imputed()), list[AlignedSource]()
    # Only the sources that a model uses are probed, since a registry may hold thousands.
    while honest.usable or not needs.a_source:
        trained = honest.train(progress)
        used = honest.used_by(trained)
        if not (found := [source for source in used if _has_seen(source, probe, labelled, needs)]):
            break
        seen += found
        honest = honest.replacing(dict.fromkeys(found))
    else:
        trained = _unchanged(screened, progress)
        used = screened.used_by(trained)
        notices += _notices("only_leaking_sources", used)
        return Separated(replace(trained, warnings=trained.warnings + notices), used, None, _names(used))

    added = [s for s in seen if needs.blends and _training_rows(s) > _LITTLE_ELSE * labelled]
    reason = "it seems to have been trained on the task's labelled rows, so they cannot test it"
    if added:
        trained = _averaged_with(trained, added)
    trained = replace(
        trained,
        skipped=trained.skipped + [Skipped(s.name, s.version, reason) for s in seen if s not in added],
        warnings=trained.warnings + notices + _notices("leaking_sources", added),
    )
    return Separated(trained, used + added, honest, _names(seen))


def _without_task_rows(source: AlignedSource, needs: Needs) -> Source | None:
    """The source without the task's rows, if it has some and its model can be fitted again to the rest."""
    rows, model = source.source.rows, source.model
    if rows is None or not source.overlap.task_rows:
        return None
    rest = rows.take(~source.overlap.is_shared)
    is_reproducible = model.rows == len(rows) and (
        model.kind in ("tree", "forest") or model.baseline is not None
    )
    if len(rest) < SOURCE_LEAF_ROWS or (needs.source_models and not is_reproducible):
        return None
    return replace(
        source.source, rows=rest, model=fit_source(rest, "forest" if model.kind == "forest" else "tree")
    )


def _has_seen(source: AlignedSource, probe: MemorisationProbe, labelled: int, needs: Needs) -> bool:
    if source.overlap.task_rows > _HARMLESS_SHARE * labelled:
        return True
    model, rows = source.model, source.rows
    if not needs.source_models or (rows is not None and model.rows == len(rows)):
        return False
    if model.kind == "linear":
        return probe.is_regression_on(source.predictor, source.pairing.shared)
    return probe.is_training_set_of(source.predictor, model.rows) or probe.is_memorised_by(source.predictor)


def _training_rows(source: AlignedSource) -> float:
    """How many rows its model was trained on, with the task's counted as often as the task has them."""
    return float((source.model.rows or np.inf) - source.overlap.is_shared.sum() + source.overlap.task_rows)


def _unchanged(screened: ScreenedSources, progress: Progress) -> Trained:
    """Train a method that has only leaking sources. It fits nothing to the labels, and measures no errors."""
    trained = (screened if screened.needs.labels else screened.without_labels()).train(progress)
    model = trained.model
    return replace(
        trained,
        model=replace(model, intervals=model.intervals and replace(model.intervals, errors=np.empty(0))),
        sources=[replace(use, performance=None) for use in trained.sources],
    )


def _averaged_with(trained: Trained, sources: Sequence[AlignedSource]) -> Trained:
    """Each of the sources counts as much as each that the model already has."""
    model, first = trained.model, len(trained.sources)
    target = model.target.unite(source.model.target for source in sources)
    share = 1 / (first + len(sources) + _OWN_VOTES)
    widen = move_outputs(np.eye(model.target.width), model.target.match(target), target.width)
    parts: list[Part] = [Chain((model.predictor, Linear(widen, np.zeros(target.width))))]
    parts += [Credit(s.under(model.features, target).predictor, (first + i,)) for i, s in enumerate(sources)]
    predictor = Sum(
        tuple(parts), (share * (first + _OWN_VOTES), *[share] * len(sources)), np.zeros(target.width)
    )
    return replace(
        trained,
        model=replace(model, target=target, predictor=predictor),
        sources=trained.sources + [SourceUse(s.name, s.version, 0.0, alignment=s.alignment) for s in sources],
        target_weight=None,
        warnings=[warning for warning in trained.warnings if warning.code != "no_usable_source"],
    )


def _names(sources: Sequence[AlignedSource]) -> list[str]:
    return [source.name for source in sources]


def _notices(code: str, sources: Sequence[AlignedSource]) -> list[Notice]:
    return [notice(code, sources=_names(sources))] if sources else []
