"""Read a labelled table, and measure each candidate on the rows that none of them was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.access.caller import Caller
from app.formats.tables import Batch
from app.formats.warnings import sentences
from app.platform.errors import Forbidden
from app.registry.model_loader import LoadedModel, find_own_model
from app.registry.row_index import NO_ROWS, RowIndex
from app.registry.service import Service
from app.registry.task_store import TaskStore
from app.registry.task_summary import load_summary
from app.resources.validation.candidates import (
    LARGEST_VALUE,
    Entry,
    LoadedSource,
    decide,
    label_target,
    load_rivals,
    predict,
    reader_of,
    shared_target,
)
from app.resources.validation.schemas import EvaluateRequest
from core.data.rows import Rows
from core.data.schema import Value, sort_values
from core.data.target import Events, Target
from core.errors import InputError
from core.evaluation.estimates import CONFIDENCE
from core.evaluation.outcomes import Outcomes
from core.evaluation.positive import check_positive, positive_class, stored_positive
from core.evaluation.validation import compare, measure
from core.notice import Notice, notice
from core.numerics.arrays import Flags, Ints
from core.sources.overlap import known_rows

_MOST_GROUPS = 2000
_CELLS_PER_GROUP = 800  # about how many numbers the table of thresholds and the other figures hold


@dataclass(frozen=True)
class Validation:
    """`entries` are the evaluated candidate, then any that it is `against`, then those `beside` it."""

    request: EvaluateRequest  # with its defaults for `label`, `by`, `group` and `level` filled in
    outcomes: Outcomes
    entries: list[Entry]
    groups: list[tuple[Value | None, Ints]]
    left_out: int | None
    warnings: list[str]

    @property
    def has_against(self) -> bool:
        return bool(self.request.against or self.request.against_source)

    def answer(self) -> dict[str, Any]:
        """An `Evaluation`, a `RankEvaluation` or a `QuantityEvaluation`."""
        target = self.outcomes.target
        answer = _heading(self.entries[0]) | self._results(np.arange(len(self.outcomes.y)))
        answer |= {"classes": target.classes} if target.classes else {"level": self.request.level}
        if isinstance(target, Events):
            answer["horizon"] = target.horizon
        if self.request.by is not None:
            answer["groups"] = [{"value": value} | self._results(rows) for value, rows in self.groups]
        return answer | {"left_out": self.left_out, "warnings": self.warnings}

    def _results(self, rows: Ints) -> dict[str, Any]:
        outcomes, ours = self.outcomes.take(rows), self.entries[0].predictions.take(rows)
        results: dict[str, Any] = {"rows": len(rows), **measure(outcomes, ours)}
        if (positive := outcomes.positive) is not None:
            results |= {"positive": outcomes.target.classes[positive], "cases": int(outcomes.is_case.sum())}
        elif outcomes.target.classes:
            results |= {"positive": None, "cases": None}
        if isinstance(target := outcomes.target, Events):
            results["censored"] = int(((-target.horizon < outcomes.labels) & (outcomes.labels < 0)).sum())
        rivals = []
        for entry in self.entries[1:]:
            theirs, heading = entry.predictions.take(rows), _heading(entry) | {"confidence": CONFIDENCE}
            rivals.append({**heading, **measure(outcomes, theirs), **compare(outcomes, ours, theirs)})
        if self.has_against:
            results["against"] = rivals.pop(0)
        return results | {"beside": rivals} if rivals else results


def _heading(entry: Entry) -> dict[str, Any]:
    heading = {"model": entry.candidate.name, "version": entry.candidate.version}
    return heading | {"operating_point": entry.point} if entry.point else heading


def validate(service: Service, caller: Caller, subject: LoadedModel, request: EvaluateRequest) -> Validation:
    candidates = [subject, *load_rivals(service, caller, subject, request)]
    if (label := next(filter(None, [request.label, *(one.label for one in candidates)]), None)) is None:
        raise InputError(f"Give 'label', the column of true labels, since {subject.name} has stored none.")
    by, table = _default_by(subject) if request.by is None else request.by, request.table()
    reader, *others = (reader_of(one, request) for one in candidates)
    target, extra = label_target(candidates, request), {} if by is None else {"by": by}
    decision = decide(subject, request, target)
    first = reader.read_labelled(table, label, target, extra=extra, extrapolate=request.extrapolate)
    batches = [first, *(other.read(table, extrapolate=request.extrapolate) for other in others)]
    if len(sizes := {len(batch.x) for batch in batches}) > 1:
        raise InputError(f"The models' table options differ: one reads {min(sizes)} rows, one {max(sizes)}.")
    if not len(first.rows.labelled()):
        raise InputError(f"No row has a label in the column {label!r}.")

    kept, left_out, notices = _choose_unseen_rows(service, caller, candidates, batches, first.rows)
    rows, clusters = first.rows.take(kept), RowIndex(NO_ROWS.state, first.roles).groups()
    target = shared_target(rows, candidates)
    service.settings.check_answer(len(kept), target.width)  # The outputs are held, though not sent.
    named = subject.positive if request.positive is None else request.positive
    outcomes = _outcomes(rows, target, None if clusters is None else clusters[kept], named)
    groups = [] if by is None else _split(first.roles["by"], kept)
    service.settings.check_answer(len(groups), _CELLS_PER_GROUP * len(candidates) + target.width**2)

    entries, warnings = [], sentences(notices)
    for candidate, batch in zip(candidates, batches, strict=True):
        entry = predict(candidate, batch.x[kept], outcomes, decision, request)
        own = [text for text in sentences(batch.warnings) + entry.warnings if text not in warnings]
        warnings += own if candidate is subject else [f"{candidate.name}: {text}" for text in own]
        entries.append(entry)
    group = None if clusters is None else request.options(subject.options).group
    request = request.model_copy(update={"label": label, "by": by, "group": group, "level": decision.level})
    return Validation(request, outcomes, entries, groups, left_out, warnings)


def _default_by(subject: LoadedModel) -> str | None:
    """A fleet's model is measured site by site, unless it has more sites than there may be subgroups."""
    if (column := subject.site_column) is None:
        return None
    site = subject.model.features[column]
    return site.name if len(site.categories) <= _MOST_GROUPS else None


def _outcomes(rows: Rows, target: Target, clusters: Ints | None, positive: Value | None) -> Outcomes:
    if not target.classes and np.abs(rows.y).max() > LARGEST_VALUE:
        raise InputError(f"A label is beyond ±{LARGEST_VALUE:g}. Correct it, or list it in `missing_values`.")
    if isinstance(target, Events):  # `positive` may also name the event among a candidate's two classes.
        check_positive(target, positive := stored_positive(target.classes, positive))
    outcomes = Outcomes.of(target, rows.y, clusters, positive_class(target.classes, positive))
    if isinstance(target, Events) and not outcomes.known.any():
        raise InputError(
            f"The table's follow-up ends at {np.abs(rows.y).max():g}, before the horizon of "
            f"{target.horizon:g}, so the risk by then is unknown. Send rows that were followed for longer, "
            "or use a shorter `horizon`. If the `time` column is in another unit, convert it with `units`."
        )
    return outcomes


def _split(values: Sequence[Value | None], kept: Ints) -> list[tuple[Value | None, Ints]]:
    """Each value in order, with the positions of its rows among those that are kept. No value comes last."""
    members: dict[Value | None, list[int]] = {}
    for position, row in enumerate(kept.tolist()):
        members.setdefault(values[row], []).append(position)
    if len(members) > _MOST_GROUPS:
        raise InputError(
            f"'by' gives {len(members):,} subgroups, and the limit is {_MOST_GROUPS:,}. "
            "Name a column with fewer values, such as age in bands."
        )
    order = [*sort_values(value for value in members if value is not None), None]
    return [(value, np.array(members[value])) for value in order if value in members]


def _choose_unseen_rows(
    service: Service, caller: Caller, candidates: list[LoadedModel], batches: list[Batch], labels: Rows
) -> tuple[Ints, int | None, list[Notice]]:
    """Return the labelled rows that no model was trained on, how many others were left out, and warnings."""
    labelled = labels.target.known(labels.y)
    kept, is_checked, notices = labelled.copy(), not isinstance(candidates[0], LoadedSource), []
    for model, batch in zip(candidates, batches, strict=True):
        if isinstance(model, LoadedSource):
            continue
        if (found := _find_training_rows(service, caller, model, batch, labels)) is None:
            is_checked = False
            notices.append(notice("training_rows_unchecked", model=model.name))
        elif count := int((found & labelled).sum()):
            kept &= ~found
            notices += [notice("training_rows_left_out", model=model.name, rows=count), *model.caveats]
        if not kept.any():
            raise InputError(
                f"No row is left to evaluate on: {model.name} was trained on these rows, or on rows with the "
                "same ids. Send rows that it has not seen, or read its `evidence`."
            )
    left_out = int(labelled.sum() - kept.sum())
    return np.flatnonzero(kept), left_out if is_checked or left_out else None, notices


def _find_training_rows(
    service: Service, caller: Caller, served: LoadedModel, batch: Batch, labels: Rows
) -> Flags | None:
    """Flag the rows of `batch` that had a label in training: by their id, or by equality beyond chance.

    Return None if the caller may not know who is in the task, or if the model has no record of its rows.
    """
    found, ids, target = np.zeros(len(labels), bool), batch.roles.get("id"), served.model.target
    with service.db.read() as connection:
        try:
            model, task = find_own_model(connection, caller, f"{served.name}@{served.version}")
        except Forbidden:
            return None
        if ids and task and (store := TaskStore(connection, task.id, task.layout)).layout.has_ids:
            index = store.read(store.numbers_of(ids), features=False, ids=True).index
            revisions = np.append(index.state["labelled_in"], 0)[index.places(ids)]  # UNMATCHED picks the 0.
            found = (revisions > 0) & (revisions <= model.task_revision)
    if (summary := load_summary(service.db, served)) is None:
        return None
    if (rest := ~found & labels.target.known(labels.y)).any():
        y = labels.target.relabel(labels.y[rest], target)
        if labels.target.kind != target.kind:  # A model of two classes was trained on the event indicators.
            event = positive_class(target.classes, served.positive) or 0
            y = np.where(labels.y[rest] > 0, event, 1 - event)
        found[rest] = known_rows(summary.labelled, Rows(served.model.features, target, batch.x[rest], y))
    return found
