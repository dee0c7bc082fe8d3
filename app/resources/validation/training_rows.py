"""Find the rows of a table that a model was trained on."""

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
from core.data.rows import Rows
from core.data.schema import Value
from core.evaluation.fingerprints import known_rows
from core.numerics.arrays import Flags


def find_training_rows(
    service: Service, caller: Caller, served: LoadedModel, batch: Batch, labels: Rows
) -> Flags | None:
    """Flag the rows of `batch` that had a label in training: by their id, or by equality beyond chance.

    Return None for a key that may not read the task's rows, which could otherwise learn who is among them.
    """
    try:
        policy.require_own_rows(caller, served.name, served.owner)
    except Forbidden:
        return None
    found = (
        _match_ids(service, served, batch.roles["id"]) if "id" in batch.roles else np.zeros(len(labels), bool)
    )
    rest, target = ~found & labels.target.known(labels.y), served.model.target
    if rest.any() and (summary := load_summary(service.db, served)):
        rows = Rows(
            served.model.features, target, batch.x[rest], labels.target.relabel(labels.y[rest], target)
        )
        found[rest] = known_rows(summary.labelled, rows)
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
