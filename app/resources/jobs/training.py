"""Run one job: load its pinned inputs, train, and publish the model."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from app.access.caller import Caller
from app.formats.tables import Plan
from app.formats.tables.training import for_training
from app.platform.database import Database, Record
from app.platform.limits import Limits
from app.platform.logs import facts
from app.platform.polling import polling
from app.platform.tables import job_inputs, job_sources, jobs, sources
from app.registry import job_states
from app.registry.job_states import with_retries
from app.registry.source_loader import SelectedSource, SourceLoader
from app.registry.task_store import IndexedRows, TaskStore
from app.registry.versions import MODELS
from app.resources.models.publishing import prepare_model, publish_model
from app.resources.policies.promotion import Live, Promotion, find_live, judge, load_live, prune_versions
from app.resources.sources.mapping import map_sources
from app.resources.sources.schemas import Selection
from app.resources.sources.selection import describe_request
from core.data.ranges import overlapping_ranges
from core.errors import InputError
from core.methods.table import METHODS, train
from core.numerics.progress import Progress
from core.sources.source import Source

_REPORT_SECONDS = 0.25
_PINNED = sa.select(
    sources.c.name, sources.c.version, sources.c.id, job_sources.c.with_rows, job_sources.c.mapping
).join(job_sources)

log = logging.getLogger(__name__)


def run_job(db: Database, loader: SourceLoader, limits: Limits, job: str) -> None:
    """It is safe to run a job twice: only the first run to finish publishes."""
    if not with_retries(partial(db.write, ("job", job)), partial(job_states.start, job=job)):
        return
    log.info("A job started", extra=facts(job=job))
    try:
        if inputs := with_retries(db.read, partial(_load, loader=loader, job=job)):
            _train(db, loader, limits, *inputs)
    except InputError as error:
        job_states.fail(db, job, str(error))
    except MemoryError:
        job_states.fail(db, job, "Training ran out of memory. Try fewer sources, or cdv-cvm.")
    except Exception as error:
        log.exception("Training failed with an internal error", extra=facts(job=job))
        job_states.fail(
            db, job, f"Internal error ({type(error).__name__}). The worker's log has the details."
        )


def _load(
    connection: sa.Connection, loader: SourceLoader, job: str
) -> tuple[Record, IndexedRows, list[SelectedSource], list[Source]] | None:
    """Return the job with its inputs, its task's rows and its sources, or None if it has been cancelled."""
    given = connection.execute(sa.select(jobs, job_inputs).join(job_inputs).where(jobs.c.uuid == job)).first()
    if given is None:
        return None
    chosen = sorted(SelectedSource(*one) for one in connection.execute(_PINNED.filter_by(job_id=given.id)))
    rows = TaskStore(connection, given.task_id, given.layout).read()
    return given, rows, chosen, loader.load(connection, chosen)


def _train(
    db: Database,
    loader: SourceLoader,
    limits: Limits,
    job: Record,
    stored: IndexedRows,
    chosen: list[SelectedSource],
    loaded: list[Source],
) -> None:
    params, plan, index = (
        METHODS[job.method].params.model_validate(job.params),
        Plan(**job.options),
        stored.index,
    )
    task = for_training(replace(stored.rows, groups=index.groups()), plan)
    request = describe_request(Selection(**job.selection), job.task_id, job.label, loader.unreadable(chosen))
    loaded = map_sources(loaded, chosen, task, job.label)
    with _reporting(db, job.uuid) as progress:
        trained = train(job.method, task, loaded, params, progress, index.state["suggested"] > 0, request)
    mappings = {(source.name, source.version): source.mapping for source in chosen}
    used = {(use.name, use.version): use for use in trained.sources}
    trained = replace(trained, sources=[replace(use, mapping=mappings[key]) for key, use in used.items()])
    # The sources' ranges show which values are real, though they are unusual for the task.
    features = [source.model.features for source in loaded if (source.name, source.version) in used]
    plan = plan.with_findings(elsewhere=overlapping_ranges(task.features, features))
    contents = prepare_model(
        trained, job.label, plan.model_dump(exclude_none=True), task, index.state["number"]
    )
    limits.check_stored("The model", contents)
    name, version, owner = job.model_name, job.model_version, Caller(job.owner, "train")

    def publish(connection: sa.Connection, live: Live | None, promotion: Promotion | None) -> bool | None:
        """Return whether this run finished first, or None if the alias moved and must be judged again."""
        if promotion and find_live(connection, name) != live:
            return None
        if is_first := job_states.end(connection, job.uuid, "succeeded", promotion=promotion):
            publish_model(connection, job, contents, trained.sources, chosen)
            if live and promotion and promotion["promoted"]:
                MODELS.set_alias(connection, owner, name, live.alias, version, job=job.uuid)
            if live:
                prune_versions(connection, owner, name)
        return is_first

    write = partial(db.write, ("model", name))
    is_first = live = promotion = None
    while is_first is None:
        if job.by_policy:
            live, serving = with_retries(db.read, partial(load_live, name=name))
            promotion = judge(job, task, index, trained, live, serving)
        is_first = with_retries(write, partial(publish, live=live, promotion=promotion))
    if is_first:
        log.info("A job succeeded", extra=facts(job=job.uuid, model=f"{name}@{version}"))


@contextmanager
def _reporting(db: Database, job: str) -> Iterator[Progress]:
    """Write the progress from another thread, so that training never waits for the database."""
    latest = written = (0.0, "loading")

    def note(share: float, stage: str) -> None:
        nonlocal latest
        latest = min(max(latest[0], round(float(share), 3)), 1.0), stage

    def write() -> None:
        nonlocal written
        if (current := latest) != written:
            with db.write(("job", job)) as connection:
                job_states.report(connection, job, *current)
            written = current

    with polling("progress", _REPORT_SECONDS, write):
        yield note
