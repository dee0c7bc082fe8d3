"""Read a labelled table, and have each candidate predict the rows that none of them was trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.access.caller import Caller
from app.formats.tables import Batch
from app.formats.warnings import sentences
from app.registry.row_index import NO_ROWS, RowIndex
from app.registry.service import Service
from app.resources.inference.decisions import Decision
from app.resources.inference.predicting import interval_warnings
from app.resources.validation.candidates import (
    Candidate,
    ModelCandidate,
    SourceCandidate,
    load_model_candidate,
    load_source_candidate,
)
from app.resources.validation.results import Entry, Validation
from app.resources.validation.schemas import EvaluateRequest
from app.resources.validation.training_rows import find_training_rows
from core.data.rows import Rows
from core.data.schema import UNMATCHED, Value, match_values, sort_values
from core.data.target import Classes, Target, move_outputs
from core.errors import InputError
from core.evaluation.estimates import Sample
from core.evaluation.positive import positive_class
from core.evaluation.risks import count_certain_errors
from core.evaluation.validation import ClassOutcomes, Outcomes, Predictions, QuantityOutcomes
from core.notice import Notice, notice
from core.numerics.arrays import Floats, Ints

MOST_GROUPS = 2000
_CELLS_PER_GROUP = 800  # about how many numbers the table of thresholds and the other figures hold
_LARGEST_VALUE = 1e50  # so that the variance of squared errors is finite


def validate(service: Service, caller: Caller, subject: Candidate, request: EvaluateRequest) -> Validation:
    candidates = [subject, *_load_rivals(service, caller, subject, request)]
    if (label := next(filter(None, [request.label, *(one.label for one in candidates)]), None)) is None:
        raise InputError(f"Give 'label', the column of true labels, since {subject.name} has stored none.")
    decision, table = subject.decide(request), request.table()
    by = _default_by(subject) if request.by is None else request.by
    extra = {} if by is None else {"by": by}
    first = subject.reader(request).read_labelled(
        table, label, subject.target, extra=extra, extrapolate=request.extrapolate
    )
    batches = [
        first,
        *(one.reader(request).read(table, extrapolate=request.extrapolate) for one in candidates[1:]),
    ]
    if len(sizes := {len(batch.x) for batch in batches}) > 1:
        raise InputError(
            f"The stored options differ, and read the table as {min(sizes)} and as {max(sizes)} rows."
        )
    if not first.rows.target.known(first.rows.y).any():
        raise InputError(f"No row has a label in the column {label!r}.")

    kept, left_out, notices = _choose_rows(service, caller, candidates, batches, first.rows)
    target = _shared_target(first.rows.take(kept), candidates)
    service.settings.check_answer(len(kept), target.width)  # The outputs are held, though not sent.
    clusters = RowIndex(NO_ROWS.state, first.roles).groups()
    named = subject.positive if request.positive is None else request.positive
    outcomes = _outcomes(first.rows.y[kept], Sample.of(len(first.x), clusters).take(kept), target, named)
    groups = _split(first.roles["by"], kept) if by is not None else []
    service.settings.check_answer(len(groups), _CELLS_PER_GROUP * len(candidates) + target.width**2)

    entries, warnings = [], sentences(notices)
    for candidate, batch in zip(candidates, batches, strict=True):
        entry, own = _predict(candidate, batch.x[kept], outcomes, target, decision, request)
        own = [text for text in sentences(batch.warnings) + own if text not in warnings]
        warnings += own if candidate is subject else [f"{candidate.name}: {text}" for text in own]
        entries.append(entry)
    return Validation(
        label,
        outcomes,
        entries,
        has_against=request.against is not None or request.against_source is not None,
        has_threshold=request.threshold is not None or decision.point is not None,
        by=by,
        groups=groups,
        clustered_by=None if clusters is None else request.options(subject.options).group,
        level=decision.level,
        left_out=left_out,
        warnings=warnings,
    )


def _default_by(subject: Candidate) -> str | None:
    """A fleet's model is measured site by site, unless it has more sites than there may be subgroups."""
    if not isinstance(subject, ModelCandidate) or (column := subject.served.site_column) is None:
        return None
    site = subject.served.model.features[column]
    return site.name if len(site.categories) <= MOST_GROUPS else None


def _load_rivals(
    service: Service, caller: Caller, subject: Candidate, request: EvaluateRequest
) -> list[Candidate]:
    if request.against is not None and request.against_source is not None:
        raise InputError("Give 'against' or 'against_source', not both. More sources can go in 'beside'.")
    rivals = [load_model_candidate(service, caller, request.against)] if request.against else []
    for reference in filter(None, [request.against_source, *(request.beside or ())]):
        rivals.append(load_source_candidate(service, caller, reference, beside=subject))
    for rival in rivals:
        if rival.target.kind != subject.target.kind:
            raise InputError(f"Of {subject.name} and {rival.name}, one predicts classes and one a quantity.")
    return rivals


def _choose_rows(
    service: Service, caller: Caller, candidates: Sequence[Candidate], batches: Sequence[Batch], labels: Rows
) -> tuple[Ints, int | None, list[Notice]]:
    """Return the labelled rows that no model was trained on, how many others were left out, and warnings."""
    labelled = labels.target.known(labels.y)
    kept, is_checked, notices = labelled.copy(), isinstance(candidates[0], ModelCandidate), []
    for candidate, batch in zip(candidates, batches, strict=True):
        if not isinstance(candidate, ModelCandidate):
            continue
        found = find_training_rows(service, caller, candidate.served, batch, labels)
        if found is None:
            is_checked = False
            notices.append(notice("training_rows_unchecked"))
        elif count := int((found & labelled).sum()):
            kept &= ~found
            notices.append(notice("training_rows_left_out", model=candidate.name, rows=count))
            notices += candidate.served.caveats
            if not kept.any():
                raise InputError(
                    f"No row is left to evaluate on: {candidate.name} was trained on these rows, or on rows "
                    "with the same ids. Send rows that it has not seen, or read its `evidence`."
                )
    left_out = int(labelled.sum() - kept.sum())
    return np.flatnonzero(kept), left_out if is_checked or left_out else None, notices


def _shared_target(rows: Rows, candidates: Sequence[Candidate]) -> Target:
    """The first candidate's classes, followed by any others of the table and of the other candidates."""
    if not (classes := rows.classes):
        return rows.target
    labels = [classes[k] for k in np.unique(rows.y)]
    for candidate in candidates:
        own = candidate.target.classes
        unknown = _lacking(labels, own)
        # A source of ill and well, on labels of ill and healthy, has one class under another name.
        is_misnamed = candidate.kind == "source" and len(own) == 2 and unknown and _lacking(own, labels)
        expected = labels if candidate is candidates[0] else rows.classes
        if is_misnamed or len(_lacking(expected, own)) == len(expected):
            raise InputError(
                f"The labels {list(unknown[:10])} are not among the classes of {candidate.name}, "
                f"{list(own[:10])}. Use 'label_map' to line them up."
            )
        classes += _lacking(own, classes)
    return Classes(classes)


def _lacking(values: Sequence[Value], known: Sequence[Value]) -> tuple[Value, ...]:
    return tuple(
        value for value, k in zip(values, match_values(values, known), strict=True) if k == UNMATCHED
    )


def _outcomes(y: Floats | Ints, sample: Sample, target: Target, positive: Value | None) -> Outcomes:
    if target.classes:
        return ClassOutcomes(
            y.astype(np.intp), sample, target.classes, positive_class(target.classes, positive)
        )
    if np.abs(y).max() > _LARGEST_VALUE:
        raise InputError(
            f"A label is beyond ±{_LARGEST_VALUE:g}. Correct it, or list it in `missing_values`."
        )
    return QuantityOutcomes(y.astype(np.float64), sample)


def _split(values: Sequence[Value | None], kept: Ints) -> list[tuple[Value | None, Ints]]:
    """Each value in order, with the positions of its rows among those that are kept. No value comes last."""
    members: dict[Value | None, list[int]] = {}
    for position, row in enumerate(kept.tolist()):
        members.setdefault(values[row], []).append(position)
    if len(members) > MOST_GROUPS:
        raise InputError(
            f"'by' gives {len(members):,} subgroups, and the limit is {MOST_GROUPS:,}. "
            "Name a column with fewer values, such as age in bands."
        )
    order = [*sort_values(value for value in members if value is not None), None]
    return [(value, np.array(members[value])) for value in order if value in members]


def _predict(
    candidate: Candidate,
    x: Floats,
    outcomes: Outcomes,
    target: Target,
    decision: Decision,
    request: EvaluateRequest,
) -> tuple[Entry, list[str]]:
    """`decision` is the first candidate's. Another model finds a threshold of its own for the same aim."""
    if isinstance(candidate, SourceCandidate) and not request.extrapolate:
        candidate.check_units(x)
    outputs, notices = candidate.predict(x)
    if not (np.abs(outputs) <= _LARGEST_VALUE).all():
        raise InputError(
            f"{candidate.name} predicts a value beyond ±{_LARGEST_VALUE:g}. Check the table's units."
        )
    outputs = move_outputs(outputs, candidate.target.match(target), target.width)
    served = candidate.served if isinstance(candidate, ModelCandidate) else None
    if not isinstance(outcomes, ClassOutcomes):
        intervals, level = served and served.model.intervals, decision.level
        ends = intervals(outputs[:, 0], level, x) if intervals and intervals.can_estimate(level) else None
        warnings = sentences(notices) + (interval_warnings(served, level) if served else [])
        return Entry(candidate, Predictions(outputs, intervals=ends), None), warnings
    if candidate.only_ranks:
        return Entry(candidate, Predictions(outputs, only_ranks=True), None), sentences(notices)
    own = Decision(decision.cut)
    if decision.cut and decision.point and served:
        own = candidate.decide(request.model_copy(update={"positive": target.classes[decision.cut.positive]}))
    cut = own.cut and decision.cut and replace(own.cut, positive=decision.cut.positive)
    if outcomes.positive is not None and (
        rows := count_certain_errors(outcomes.is_case, outputs[:, outcomes.positive])
    ):
        notices = [*notices, notice("certain_errors", rows=rows)]
    return Entry(candidate, Predictions(outputs, cut), own.point), [*own.warnings, *sentences(notices)]
