"""Promotion: a retrained version takes its policy's alias, unless it is clearly worse than the live one."""

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from app.platform.database import Record
from app.platform.tables import aliases, model_contents, models, policies
from app.registry.row_index import load_index
from app.resources.policies.schemas import Promotion
from core.data.rows import Rows
from core.data.target import move_outputs
from core.evaluation.evidence import CONFIDENCE
from core.evaluation.folds import deal_folds
from core.evaluation.held_out import HeldOut, as_learner, cross_predict
from core.evaluation.metrics import loss_gain, squared_errors
from core.methods.results import Trained
from core.numerics.figures import figure, signed
from core.predictors.model import Model
from core.storage import load_model

_FEWEST_ROWS = 5
# Of the loss of a constant prediction. Two nearly perfect models can differ on every row, and to no effect.
_TOLERANCE = 0.01


class Live(NamedTuple):
    """A policy's alias, and the version that it serves, if any."""

    alias: str
    id: int | None
    version: int
    task_id: int | None
    task_revision: int


def find_live(connection: sa.Connection, name: str) -> Live | None:
    """None if the model has no policy."""
    its_alias = sa.and_(
        aliases.c.kind == "model", aliases.c.name == name, aliases.c.alias == policies.c.alias
    )
    its_version = sa.and_(models.c.name == name, models.c.version == aliases.c.version)
    query = sa.select(policies.c.alias, *(models.c[field] for field in Live._fields[1:]))
    query = query.select_from(policies.outerjoin(aliases, its_alias).outerjoin(models, its_version))
    record = connection.execute(query.where(policies.c.name == name)).first()
    return None if record is None else Live(*record)


def load_live(connection: sa.Connection, name: str) -> tuple[Live | None, Model | None]:
    live = find_live(connection, name)
    if live is None or live.id is None:
        return live, None
    query = sa.select(model_contents.c.predictor).where(model_contents.c.model_id == live.id)
    return live, load_model(connection.execute(query).scalar_one())


def judge(job: Record, task: Rows, trained: Trained, live: Live | None, serving: Model | None) -> Promotion:
    """`job` has its inputs. The rows compared got their first label after the live version was trained."""
    if live is None:
        return Promotion(promoted=False, reason="The policy was dropped before the job ended.")
    if serving is None:
        return Promotion(promoted=True, reason=f"The alias {live.alias} served no version.")
    if live.version > job.model_version:
        return Promotion(promoted=False, reason=f"The alias {live.alias} already serves a later version.")
    unjudged = f"It was not compared with version {live.version}"
    if live.task_id != job.task_id:
        return Promotion(promoted=True, reason=f"{unjudged}, which was trained on another task.")
    unseen = (load_index(job.row_index).state["labelled_in"] > live.task_revision) & task.target.known(task.y)
    if unseen.sum() < _FEWEST_ROWS:
        reason = f"{unjudged}: that takes {_FEWEST_ROWS} rows that neither saw, and there are {unseen.sum()}."
        return Promotion(promoted=True, reason=reason)
    if (held_out := _held_out(task, trained)) is None:
        return Promotion(promoted=True, reason=f"{unjudged}: nearly all the rows have the same label.")

    # Either version may know a class that the other does not.
    target, new = trained.model.target.unite([serving.target]), trained.model.target
    labels, which = target.outputs(new.relabel(held_out.y, target)), unseen[held_out.rows]
    ours = move_outputs(held_out.predictions[which], new.match(target), target.width)
    x = task.take(held_out.rows[which]).under(serving.features).x
    theirs = move_outputs(serving.predict(x), serving.target.match(target), target.width)
    gain = loss_gain(labels[which], ours, theirs, CONFIDENCE)
    worse = gain.high < -_TOLERANCE * float(labels.var(axis=0).sum())
    losses = [squared_errors(labels[which], said).mean() for said in (ours, theirs)]
    return Promotion(
        promoted=not worse,
        reason=f"It is {'clearly' if worse else 'not clearly'} worse than version {live.version}: on "
        f"{len(x):,} rows that neither saw, its {'Brier score' if task.classes else 'mean squared error'} "
        f"was {figure(losses[0])} against {figure(losses[1])} (lower is better; {CONFIDENCE:.0%} interval "
        f"for the gain: {signed(gain.low)} to {signed(gain.high)}).",
    )


def _held_out(task: Rows, trained: Trained) -> HeldOut | None:
    """Those of the evidence. A model that was trained without evidence gets them now."""
    if trained.evidence is not None:
        return trained.profile.held_out if trained.profile else None
    places = np.flatnonzero(task.target.known(task.y))
    rows = task.take(places).under(task.features, trained.model.target)
    if len(rows) - np.unique(rows.y, return_counts=True)[1].max() < 2:
        return None
    return HeldOut(places, rows.y, cross_predict(rows, deal_folds(rows, 0), as_learner(trained.refit)))
