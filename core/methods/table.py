"""The table of methods, and the steps around every one of them: checks, evidence and the profile."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from core.data.disclosure import with_vague_ranges
from core.data.follow_up import Baseline, time_of
from core.data.rows import Rows
from core.data.target import Events
from core.errors import InputError
from core.evaluation.evidence import Evidence, Rivals, gather_evidence, with_leak
from core.evaluation.folds import arrange
from core.evaluation.held_out import HeldOut, as_learner
from core.evaluation.positive import check_positive
from core.evaluation.suggested import sampling_warnings
from core.methods.auto.method import AUTO, Fitter, train_auto
from core.methods.cdv.method import CDV, CDV_CVM
from core.methods.events import HazardFitter
from core.methods.fleet.method import FleetFitter
from core.methods.mixture import average
from core.methods.params import Params
from core.methods.profiling import fit_comparer, make_profile, with_weights
from core.methods.recalibrate import RECALIBRATE
from core.methods.results import Method, Trained
from core.methods.screened import ScreenedSources, train_separately
from core.methods.stdt.method import STDT
from core.methods.stdt.scoring import Comparer, require_labels
from core.numerics.arrays import Flags, Floats
from core.numerics.progress import Progress, within
from core.numerics.threads import meanwhile
from core.predictors.model import Model
from core.predictors.parts import Chain, Clip
from core.sources.alignment import AlignedSource
from core.sources.linear import LinearScore
from core.sources.source import DEFAULT_REQUEST, Source, SourceRequest, require_some

_LARGEST_QUANTITY = 1e30  # A larger label would overflow float32.
_FAR_EVENTS = 50  # Events that come this many horizons late suggest days for years.
_MOST_GROWTH, _FEWEST_ROWS = 10, 10  # over the largest value at a task's rows, if it has so many
_STRAY_SHARE = 0.25  # of a task's rows, on which a linear or boosted model of counts may dip below zero


def _fitter_for(task: Rows) -> type[Fitter]:
    """Return the kind of `auto` that suits the task."""
    return HazardFitter if task.target.kind == "event" else Fitter if task.site is None else FleetFitter


def _train_auto(task: Rows, sources: Sequence[AlignedSource], params: Any, progress: Progress) -> Trained:
    return train_auto(task, sources, params, progress, _fitter_for(task))


METHODS: dict[str, Method] = {
    "auto": replace(AUTO, train=_train_auto),
    "recalibrate": RECALIBRATE,
    "stdt": STDT,
    "cdv": CDV,
    "cdv-cvm": CDV_CVM,
}


def check(
    method: str,
    task: Rows,
    sources: Sequence[Source],
    params: Params,
    request: SourceRequest = DEFAULT_REQUEST,
) -> ScreenedSources:
    """Screen the sources, and raise InputError for whatever can be known to fail without training."""
    needs, kind = METHODS[method].needs(params), task.target.kind
    if not len(task):
        raise InputError("The task has no row yet. Add some, with or without labels.")
    if not task.filled.any():
        raise InputError("The task has no feature: every column but the label is empty.")
    if needs.classes and kind != "classes":
        able = ", ".join(name for name, other in METHODS.items() if not other.default_needs.classes)
        raise InputError(f"{method} only classifies, and the task has target={kind}. Use one of {able}.")
    if task.site is not None and method != "auto":
        raise InputError(
            f"{method} adapts sources to one site, and the task has many (site={task.site!r}). "
            "Use auto, or add a task with one site's rows."
        )
    if not task.classes and (np.abs(task.y) > _LARGEST_QUANTITY).any():
        raise InputError(f"A label is beyond ±{_LARGEST_QUANTITY:g}. Use a larger unit, or `missing_values`.")
    check_positive(task.target, task.positive)
    if needs.labels:
        require_labels(task)
    screened = ScreenedSources(METHODS[method], params, task, sources, request)
    # A method may learn from the task alone, but not in place of sources that were asked for.
    if needs.a_source or request.requires_source or not len(task.labelled()):
        require_some(screened.usable, screened.skipped)
    # A source that predicts classes has no times, and is assumed to reach the horizon.
    if isinstance(task.target, Events) and all(s.model.target.kind != "classes" for s in screened.usable):
        baselines = [source.model.baseline for source in screened.usable if source.model.baseline]
        _check_horizon(task.target.horizon, task.labelled().y, baselines)
    rows = len(task.labelled()) + sum(len(source.source.rows or ()) for source in screened.usable)
    if needs.most_rows and rows > needs.most_rows:
        raise InputError(f"This solver takes at most {needs.most_rows:,} rows, not {rows:,}. Use `blocks`.")
    return screened


def _check_horizon(horizon: float, y: Floats, baselines: list[Baseline]) -> None:
    """The task's signed times or the sources' baselines must tell the risk by the horizon."""
    if (np.abs(y) < horizon).all() and all(baseline.times[-1] < horizon for baseline in baselines):
        longest = max([np.abs(y).max(initial=0), *(baseline.rough_end for baseline in baselines)])
        raise InputError(
            f"The horizon, {horizon:g}, is past all follow-up of the task and its sources, which ends at "
            f"{time_of(longest):g}. Use a shorter horizon, or check that it has the times' unit."
        )
    events = np.sort(y[y > 0])
    if not baselines and len(events) and events[0] > horizon and np.median(events) > _FAR_EVENTS * horizon:
        raise InputError(
            f"The horizon, {horizon:g}, is long before any event: the task's go from {events[0]:g} to "
            f"{events[-1]:g}. Use a longer horizon, or check that it has the times' unit."
        )


def train(
    method: str,
    task: Rows,
    sources: Sequence[Source],
    params: Params,
    progress: Progress,
    suggested: Flags | None = None,
    request: SourceRequest = DEFAULT_REQUEST,
) -> Trained:
    """Train a model, with its evidence and profile. `suggested` marks the rows that active learning chose."""
    task, positions = arrange(task)
    labelled = positions[task.target.known(task.y)]
    suggested = np.zeros(len(labelled), bool) if suggested is None else suggested[labelled]
    fitting = 0.3 if params.evaluate else 1.0  # its share of the progress
    comparer: Callable[[], Comparer] = partial(fit_comparer, task, params.seed)
    if sources and len(labelled) and not METHODS[method].needs(params).theta_rule:
        comparer = meanwhile(comparer)  # The profile will need it, and the next steps use only one core.
    screened = check(method, task, sources, params, request)
    trained, used, honest, leaking = train_separately(screened, within(progress, 0, fitting))
    if trained.model.intervals:
        refit, clip = trained.refit, partial(_clipped, *_bounds(trained.model, task, used))
        trained = replace(trained, model=clip(trained.model), refit=lambda rows: clip(refit(rows)))
    trained, rows = with_weights(trained, task), task.labelled().under(task.features, trained.model.target)

    @cache
    def assess() -> tuple[Evidence | None, HeldOut | None]:
        evidence = held_out = None
        if honest:
            rivals, assessing = _rivals(method, trained, honest), within(progress, fitting, 1)
            evidence, held_out = gather_evidence(rows, rivals, suggested, params.seed, assessing)
        if leaking:
            evidence = with_leak(evidence, [source.name for source in leaking], len(rows))
        return evidence, held_out and held_out.at(labelled)

    evidence, held_out = assess() if params.evaluate else (None, None)
    return replace(
        trained,
        model=replace(trained.model, features=with_vague_ranges(trained.model.features, task)),
        warnings=trained.warnings + sampling_warnings(rows.y, suggested),
        evidence=evidence,
        profile=make_profile(trained, task, used, held_out, comparer),
        hold_out=lambda: assess()[1],
    )


def _rivals(method: str, trained: Trained, honest: ScreenedSources) -> Rivals:
    """Compare the model with `auto` on the task's rows alone, and with the plain average of the sources."""
    task, model = honest.task, as_learner(trained.refit)
    if method == "auto" and not honest.usable:
        return Rivals(model, model, None)
    task_only = as_learner(_fitter_for(task)(task, [], honest.params.seed).refit)
    if not honest.usable:
        return Rivals(model, task_only, None)
    sources = average(task, honest.usable)
    return Rivals(model, task_only, as_learner(lambda _: sources))


def _bounds(model: Model, task: Rows, sources: Sequence[AlignedSource]) -> tuple[float, float]:
    """Return the least and the greatest value that a regression may predict."""
    high, members = np.inf, (member for source in sources for member in source.model.members)
    # A linear score with a log link grows exponentially: six times a feature's range can give a million.
    if len(task) >= _FEWEST_ROWS and any(isinstance(m, LinearScore) and m.link == "exp" for m in members):
        sizes = np.abs(np.append(task.y, model.predict(task.under(model.features).x)))
        high = float(f"{_MOST_GROWTH * np.nanmax(sizes):.1g}")  # One digit does not give a label away.
    is_count = not (task.y < 0).any() and not any(_goes_negative(source, task) for source in sources)
    return 0.0 if is_count else -high, high


def _goes_negative(source: AlignedSource, task: Rows) -> bool:
    if source.rows is not None and (source.rows.y < 0).any():
        return True
    if source.model.forest is not None:
        return bool((source.model.forest.values < 0).any())
    return bool((source.predictor(task.sample(200, seed=0).x) < 0).mean() > _STRAY_SHARE)


def _clipped(low: float, high: float, model: Model) -> Model:
    if low == -np.inf:
        return model
    clip = Clip(np.zeros(1, np.int32), np.full(1, low), np.full(1, high))
    intervals = model.intervals if low else model.intervals and replace(model.intervals, lowest=0.0)
    return replace(model, predictor=Chain((model.predictor, clip)), intervals=intervals)
