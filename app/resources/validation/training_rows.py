"""Leave out the rows of a table that a model was trained on."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from app.access import policy
from app.access.caller import Caller
from app.formats.tables import Batch
from app.platform.errors import Forbidden
from app.platform.tables import models, tasks
from app.registry.model_loader import LoadedModel
from app.registry.service import Service
from app.registry.task_store import TaskStore
from app.registry.task_summary import load_summary
from app.resources.validation.candidates import Candidate
from core.data.rows import Rows
from core.data.schema import Value
from core.errors import InputError
from core.evaluation.fingerprints import known_rows
from core.evaluation.positive import positive_class
from core.notice import Notice, notice
from core.numerics.arrays import Flags, Ints


def choose_unseen_rows(
    service: Service, caller: Caller, candidates: Sequence[Candidate], batches: Sequence[Batch], labels: Rows
) -> tuple[Ints, int | None, list[Notice]]:
    """Return the labelled rows that no model was trained on, how many others were left out, and warnings."""
    labelled = labels.target.known(labels.y)
    kept, is_checked, notices = labelled.copy(), isinstance(candidates[0], LoadedModel), []
    for model, batch in zip(candidates, batches, strict=True):
        if not isinstance(model, LoadedModel):
            continue
        try:  # A key that may not read the task's rows must not learn who is among them.
            policy.require_own_rows(caller, model.name, model.owner)
        except Forbidden:
            is_checked = False
            notices.append(notice("training_rows_unchecked"))
            continue
        found = labelled & _find_training_rows(service, model, batch, labels)
        kept &= ~found
        if count := int(found.sum()):
            notices += [notice("training_rows_left_out", model=model.name, rows=count), *model.caveats]
        if not kept.any():
            raise InputError(
                f"No row is left to evaluate on: {model.name} was trained on these rows, or on rows with the "
                "same ids. Send rows that it has not seen, or read its `evidence`."
            )
    left_out = int(labelled.sum() - kept.sum())
    return np.flatnonzero(kept), left_out if is_checked or left_out else None, notices


def _find_training_rows(service: Service, served: LoadedModel, batch: Batch, labels: Rows) -> Flags:
    """Flag the rows of `batch` that had a label in training: by their id, or by equality beyond chance."""
    ids = batch.roles.get("id")
    found = np.zeros(len(labels), bool) if ids is None else _match_ids(service, served, ids)
    rest, target = ~found & labels.target.known(labels.y), served.model.target
    if rest.any() and (summary := load_summary(service.db, served)):
        y = labels.target.relabel(labels.y[rest], target)
        if labels.target.kind != target.kind:  # A model of two classes was trained on the event indicators.
            event = positive_class(target.classes, served.positive) or 0
            y = np.where(labels.y[rest] > 0, event, 1 - event)
        found[rest] = known_rows(summary.labelled, Rows(served.model.features, target, batch.x[rest], y))
    return found


def _match_ids(service: Service, served: LoadedModel, ids: list[Value | None]) -> Flags:
    """The task knows in which revision each row was first labelled, unless it has been deleted."""
    query = sa.select(tasks.c.id, tasks.c.layout, models.c.task_revision).where(
        models.c.id == served.id, tasks.c.id == models.c.task_id
    )
    with service.db.read() as connection:
        task = connection.execute(query).first()
        if task is None or not (store := TaskStore(connection, task.id, task.layout)).layout.has_ids:
            return np.zeros(len(ids), bool)
        index = store.read(store.numbers_of(ids), features=False, ids=True).index
    labelled_in = np.append(index.state["labelled_in"], 0)[index.places(ids)]  # UNMATCHED picks the 0
    return np.asarray((labelled_in > 0) & (labelled_in <= task.task_revision))
