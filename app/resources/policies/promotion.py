"""After a retraining: move the policy's alias unless the new version is clearly worse, and prune old ones."""

from typing import Annotated, NamedTuple

import sqlalchemy as sa
from pydantic import Field
from typing_extensions import TypedDict

from app.access.caller import Caller
from app.access.keys import has_valid_key
from app.platform.database import Record
from app.platform.tables import aliases, jobs, models, names, policies
from app.registry.model_files import read_file
from app.registry.row_index import RowIndex
from app.registry.versions import MODELS
from core.data.rows import Rows
from core.data.target import move_outputs
from core.evaluation.evidence import CONFIDENCE
from core.evaluation.held_out import predict_under
from core.evaluation.outcomes import Outcomes
from core.methods.results import Trained
from core.numerics.figures import figure, signed
from core.predictors.model import Model
from core.storage import load_model

_MIN_ROWS = 5
# A share of a constant prediction's loss. Two nearly perfect models can differ on every row to no effect.
_TOLERANCE = 0.01


class Promotion(TypedDict):
    promoted: Annotated[bool, Field(description="Whether the policy's alias moved to this version.")]
    reason: str


class Live(NamedTuple):
    """A policy's alias, and the version that it serves, if any."""

    alias: str
    id: int | None
    version: int
    task_id: int | None
    task_revision: int


def find_live(connection: sa.Connection, name: str) -> Live | None:
    """Return None if the model has no policy, or it is suspended."""
    its_alias = _aliases_of(name) & (aliases.c.alias == policies.c.alias)
    its_version = sa.and_(models.c.name == name, models.c.version == aliases.c.version)
    query = sa.select(policies.c.alias, *(models.c[field] for field in Live._fields[1:]))
    query = query.select_from(policies.outerjoin(aliases, its_alias).outerjoin(models, its_version))
    owner = sa.select(names.c.owner).filter_by(kind="model", name=name).scalar_subquery()
    record = connection.execute(query.where(policies.c.name == name, has_valid_key(owner))).first()
    return None if record is None else Live(*record)


def load_live(connection: sa.Connection, name: str) -> tuple[Live | None, Model | None]:
    live = find_live(connection, name)
    if live is None or live.id is None:
        return live, None
    return live, load_model(read_file(connection, live.id, "predictor"))


def judge(
    job: Record, task: Rows, index: RowIndex, trained: Trained, live: Live | None, serving: Model | None
) -> Promotion:
    """Compare on the rows whose labels are new or changed since the live version. `job` has its inputs."""
    if live is None:
        return Promotion(promoted=False, reason="The policy was dropped or suspended before the job ended.")
    if serving is None:
        return Promotion(promoted=True, reason=f"The alias {live.alias} served no version.")
    if live.version > job.model_version:
        return Promotion(promoted=False, reason=f"The alias {live.alias} already serves a later version.")
    if live.task_id != job.task_id:
        return _uncompared(live, "that was trained on another task. Move the alias yourself")
    if (held_out := trained.hold_out()) is None:
        return _uncompared(live, "it has no held-out predictions, since too few outcomes differ")

    # Either version may know a class that the other does not.
    target, new = trained.model.target.unite([serving.target]), trained.model.target
    unseen = held_out.take(index.state["changed_in"][held_out.rows] > live.task_revision)
    rows = task.take(unseen.rows).under(task.features, target)
    outcomes = Outcomes.of(target, rows.y, unseen.groups)
    if (count := outcomes.known.sum()) < _MIN_ROWS:
        known = " with a known outcome, some followed to the horizon" if target.kind == "event" else ""
        return _uncompared(live, f"it takes {_MIN_ROWS} new or changed labels{known}, and there are {count}")
    ours = move_outputs(unseen.predictions, new.match(target), target.width)
    theirs = predict_under(serving, rows)
    gain, losses = outcomes.gain(ours, theirs, CONFIDENCE), [outcomes.loss(ours), outcomes.loss(theirs)]
    passes = gain.high >= -_TOLERANCE * Outcomes.of(target, new.relabel(held_out.y, target)).loss_of_mean()
    return Promotion(
        promoted=passes,
        reason=f"It is {'not clearly' if passes else 'clearly'} worse than version {live.version}: on "
        f"{len(rows):,} rows that neither saw, its {'Brier score' if task.classes else 'mean squared error'} "
        f"was {figure(losses[0])} against {figure(losses[1])} (lower is better; {CONFIDENCE:.0%} interval "
        f"for the gain: {signed(gain.low)} to {signed(gain.high)}).",
    )


def prune_versions(connection: sa.Connection, caller: Caller, name: str) -> None:
    """Keep the policy's newest `keep` versions, and any that an alias points at or would roll back to."""
    if keep := connection.scalar(sa.select(policies.c.keep).filter_by(name=name)):
        is_target = models.c.version.in_([aliases.c.version, aliases.c.previous])
        made = models.select().filter_by(name=name).join(jobs, jobs.c.uuid == models.c.job)
        spare = made.where(jobs.c.by_policy, ~sa.exists().where(_aliases_of(name), is_target))
        if records := connection.execute(spare.order_by(models.c.version.desc()).offset(keep)).all():
            MODELS.delete(connection, caller, records)


def _aliases_of(name: str) -> sa.ColumnElement[bool]:
    return sa.and_(aliases.c.kind == "model", aliases.c.name == name)


def _uncompared(live: Live, cause: str) -> Promotion:
    return Promotion(promoted=False, reason=f"It could not be compared with version {live.version}: {cause}.")
