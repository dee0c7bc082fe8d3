"""The table of methods, and what is done around every one of them: checks, evidence and the profile."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from core.data.rows import Rows
from core.data.schema import Value
from core.errors import InputError
from core.evaluation.evidence import Rivals, gather_evidence
from core.evaluation.grouping import arrange
from core.evaluation.held_out import as_learner
from core.evaluation.overlap import without_flattery
from core.evaluation.suggested import sampling_warnings
from core.methods.auto.method import AUTO, Fitter
from core.methods.auto.recipe import Recipe
from core.methods.cdv.method import CDV, CDV_CVM
from core.methods.nonnegative import keep_nonnegative
from core.methods.params import Params
from core.methods.profiling import make_profile
from core.methods.results import Method, Trained
from core.methods.screened import ScreenedSources
from core.methods.stdt.method import STDT, mixture
from core.methods.stdt.scoring import require_labels
from core.methods.weights import with_weights
from core.numerics.arrays import Flags
from core.numerics.progress import Progress, within
from core.sources.source import DEFAULT_REQUEST, Source, SourceRequest, require_some

METHODS: dict[str, Method] = {"auto": AUTO, "stdt": STDT, "cdv": CDV, "cdv-cvm": CDV_CVM}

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
            f"{method} only classifies, and the task's target is a quantity. Use {' or '.join(able)}."
        )
    if not task.classes and (np.abs(task.y) > _LARGEST_QUANTITY).any():
        raise InputError(f"A label is beyond ±{_LARGEST_QUANTITY:g}. Use a larger unit, or `missing_values`.")
    if needs.labels:
        require_labels(task)
    screened = ScreenedSources(METHODS[method], params, task, sources, request)
    if needs.a_source or request.requires_source or not len(task.labelled()):
        require_some(screened.usable, screened.skipped)
    if needs.check_size:
        needs.check_size(len(task.labelled()) + sum(len(source.rows or ()) for source in screened.usable))
    return screened


def train(
    method: str,
    task: Rows,
    sources: Sequence[Source],
    params: Params,
    progress: Progress,
    suggested: Flags | None = None,
    positive: Value | None = None,
    request: SourceRequest = DEFAULT_REQUEST,
) -> Trained:
    """`suggested` marks the rows that active learning chose, and `positive` is the task's option."""
    task, positions = arrange(task)
    screened = check(method, task, sources, params, request)
    labelled = positions[task.target.known(task.y)]
    suggested = np.zeros(len(labelled), bool) if suggested is None else suggested[labelled]
    split = _FITTING_SHARE if params.evaluate else 1.0
    trained, held_out = screened.train(within(progress, 0, split)), None
    used = screened.used_by(trained)
    trained = with_weights(keep_nonnegative(trained, task, used), task)
    rows = task.labelled().under(task.features, trained.model.target)
    warnings = [*trained.warnings, *sampling_warnings(rows.y, suggested)]
    if params.evaluate:
        alone, usable = Fitter(task, [], Recipe(), params.seed), screened.usable
        rivals = Rivals(
            as_learner(trained.refit),
            as_learner(lambda rows: alone.fit(rows)[1]),
            as_learner(lambda _: mixture(task, dict.fromkeys(usable, 1 / len(usable))))
            if trained.sources
            else None,
        )
        found, held_out = gather_evidence(
            rows, rivals, suggested, positive, params.seed, within(progress, split, 1)
        )
        found, leaks = without_flattery(found, task, used)
        trained, warnings = replace(trained, evidence=found), [*warnings, *leaks]
    profile = make_profile(trained, task, used, held_out and held_out.at(labelled))
    return replace(trained, warnings=warnings, profile=profile)
