"""Work out a request's decision rule: a threshold for a class, or the level of an interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from app.formats.warnings import sentences
from app.registry.model_loader import LoadedModel
from app.resources.inference.schemas import DEFAULT_LEVEL, Decisions
from core.errors import InputError
from core.evaluation.operating_point import Aim, Cut, OperatingPoint, choose_operating_point
from core.evaluation.positive import positive_class


@dataclass(frozen=True)
class Decision:
    """`cut` is for classes, with the operating `point` that set it, if any. `level` is for regression."""

    cut: Cut | None = None
    point: OperatingPoint | None = None
    level: float = DEFAULT_LEVEL
    warnings: Sequence[str] = ()


def decision_for(served: LoadedModel, request: Decisions) -> Decision:
    classes = served.model.classes
    given = [name for name in ("threshold", *get_args(Aim)) if getattr(request, name) is not None]
    if not classes:
        if given or request.positive is not None:
            name = given[0] if given else "positive"
            raise InputError(f"{name!r} is for classes, and {served.name} estimates a quantity.")
        return Decision(level=request.level or DEFAULT_LEVEL)
    if request.level is not None:
        raise InputError(f"'level' is for the intervals of a quantity, and {served.name} predicts classes.")
    if len(given) > 1:
        raise InputError(f"Give {given[0]!r} or {given[1]!r}, not both: each determines the other.")
    if request.positive is None and not given:
        return Decision()
    index = positive_class(classes, served.positive if request.positive is None else request.positive)
    if index is None:
        raise InputError(f"A {given[0]!r} needs 'positive', the class that it applies to.")
    for aim in get_args(Aim):
        if aim in given:
            return _aim(served, index, aim, getattr(request, aim))
    return Decision(Cut(index) if request.threshold is None else Cut(index, request.threshold))


def _aim(served: LoadedModel, positive: int, aim: Aim, wanted: float) -> Decision:
    if (held_out := served.held_out) is None:
        raise InputError(
            f"A {aim!r} needs held-out predictions, and {served.name} has none. It was trained on too few "
            "labels, with `evaluate: false` or only on sources that had seen the task's rows, or it is an "
            "old model or an exported file. Give a 'threshold' instead."
        )
    cases, scores, weights = held_out.risks(served.model.target, positive)
    point, warnings = choose_operating_point(cases, scores, aim, wanted, weights)
    if served.caveats:
        point, warnings = OperatingPoint(point.threshold, None, None), list(served.caveats)
    return Decision(Cut(positive, point.threshold), point, warnings=sentences(warnings))
