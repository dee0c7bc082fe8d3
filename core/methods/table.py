"""The table of methods, and what is done around every one of them: checks, evidence and the profile."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from core.data.disclosure import with_vague_ranges
from core.data.rows import Rows
from core.data.target import Events
from core.errors import InputError
from core.evaluation.evidence import Evidence, Rivals, gather_evidence, with_leak
from core.evaluation.folds import arrange
from core.evaluation.held_out import HeldOut, as_learner
from core.evaluation.positive import check_positive
from core.evaluation.suggested import sampling_warnings
from core.methods.auto.method import AUTO, Fitter
from core.methods.cdv.method import CDV, CDV_CVM
from core.methods.events import FOR_EVENTS, HazardFitter
from core.methods.fleet.method import FLEET, FleetFitter
from core.methods.leakage import train_separately
from core.methods.mixture import average
from core.methods.nonnegative import keep_nonnegative
from core.methods.params import Params
from core.methods.profiling import make_profile
from core.methods.recalibrate import RECALIBRATE
from core.methods.results import Method, Trained
from core.methods.screened import ScreenedSources
from core.methods.stdt.method import STDT
from core.methods.stdt.scoring import require_labels
from core.methods.weights import with_weights
from core.numerics.arrays import Flags
from core.numerics.progress import Progress, within
from core.sources.alignment import AlignedSource
from core.sources.source import DEFAULT_REQUEST, Source, SourceRequest, require_some

METHODS: dict[str, Method] = {
    "auto": AUTO,
    "recalibrate": RECALIBRATE,
    "stdt": STDT,
    "cdv": CDV,
    "cdv-cvm": CDV_CVM,
}

_FITTING_SHARE = 0.3  # of the work, when held-out evidence follows
_LARGEST_QUANTITY = 1e30  # kernels are summed in float32


def check(
    method: str,
    task: Rows,
    sources: Sequence[Source],
    params: Params,
    request: SourceRequest = DEFAULT_REQUEST,
) -> ScreenedSources:
    """Screen the sources, and raise InputError for what can be known to fail without training.

    A method that needs no source can learn from the task alone, but not in place of those asked for.
    """
    needs = METHODS[method].needs(params)
    if not len(task):
        raise InputError("The task has no row yet. Add some, with or without labels.")
    if not task.filled.any():
        raise InputError("The task has no feature: every column but the label is empty.")
    if needs.classes and task.target.kind != "classes":
        able = [name for name, other in METHODS.items() if not other.default_needs.classes]
        raise InputError(
            f"{method} only classifies, and the task has target={task.target.kind}. "
            f"Use one of {', '.join(able)}."
        )
    if task.site is not None and method != "auto":
        raise InputError(
            f"{method} adapts sources to one site, and the task has many (site={task.site!r}). "
            "Use auto, or add a task of one site's rows."
        )
    if not task.classes and (np.abs(task.y) > _LARGEST_QUANTITY).any():
        raise InputError(f"A label is beyond ±{_LARGEST_QUANTITY:g}. Use a larger unit, or `missing_values`.")
    check_positive(task.target, task.positive)
    if needs.labels:
        require_labels(task)
    chosen = METHODS[method] if task.site is None else FLEET
    if task.target.kind == "event":
        chosen = FOR_EVENTS.get(method, chosen)
    screened = ScreenedSources(chosen, params, task, sources, request)
    if needs.a_source or request.requires_source or not len(task.labelled()):
        require_some(screened.usable, screened.skipped)
    _check_horizon(task, screened.usable)
    if needs.check_size:
        needs.check_size(len(task.labelled()) + sum(len(source.rows or ()) for source in screened.usable))
    return screened


def _check_horizon(task: Rows, sources: Sequence[AlignedSource]) -> None:
    """A source that predicts two classes, and has no times, is taken to reach the horizon."""
    if not isinstance(task.target, Events) or any(s.model.target.kind == "classes" for s in sources):
        return
    ends = [source.model.baseline.times[-1] for source in sources if source.model.baseline]
    longest = np.abs(np.append(task.labelled().y, ends)).max(initial=0)
    if longest < task.target.horizon:
        raise InputError(
            f"The horizon, {task.target.horizon:g}, is past all follow-up of the task and its sources, "
            f"which ends at {longest:g}. Use a shorter horizon, or check that it has the times' unit."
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
    """`suggested` marks the rows that active learning chose."""
    task, positions = arrange(task)
    labelled = positions[task.target.known(task.y)]
    suggested = np.zeros(len(labelled), bool) if suggested is None else suggested[labelled]
    split = _FITTING_SHARE if params.evaluate else 1.0
    separated = train_separately(
        task, check(method, task, sources, params, request), within(progress, 0, split)
    )
    trained = with_weights(keep_nonnegative(separated.trained, task, separated.used), task)
    rows = task.labelled().under(task.features, trained.model.target)

    @cache
    def assess() -> tuple[Evidence | None, HeldOut | None]:
        evidence = held_out = None
        if separated.honest:
            rivals = _rivals(method, task, trained, separated.honest, params.seed)
            evidence, held_out = gather_evidence(
                rows, rivals, suggested, params.seed, within(progress, split, 1)
            )
        if separated.seen_by:
            evidence = with_leak(evidence, separated.seen_by, len(rows))
        return evidence, held_out and held_out.at(labelled)

    evidence, held_out = assess() if params.evaluate else (None, None)
    return replace(
        trained,
        model=replace(trained.model, features=with_vague_ranges(trained.model.features, task)),
        warnings=trained.warnings + sampling_warnings(rows.y, suggested),
        evidence=evidence,
        profile=make_profile(trained, task, separated.used, held_out),
        hold_out=lambda: assess()[1],
    )


def _rivals(method: str, task: Rows, trained: Trained, screened: ScreenedSources, seed: int) -> Rivals:
    model = as_learner(trained.refit)
    if method == "auto" and not screened.usable:
        return Rivals(model, model, None)
    fitter = HazardFitter if task.target.kind == "event" else Fitter if task.site is None else FleetFitter
    target_only = as_learner(fitter(task, [], seed).refit)
    if not screened.usable:
        return Rivals(model, target_only, None)
    sources = average(task, screened.usable)
    return Rivals(model, target_only, as_learner(lambda _: sources))
