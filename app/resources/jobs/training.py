"""Run one job: load what was pinned, train, and publish."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from app.access.caller import Caller
from app.formats.tables import Plan
from app.formats.tables.training import for_training
from app.platform.database import UNAVAILABLE, Database, Record
from app.platform.limits import Limits
from app.platform.logs import facts
from app.platform.tables import job_inputs, job_sources, jobs, sources
from app.registry import job_states
from app.registry.source_loader import SelectedSource, SourceLoader
from app.registry.task_store import IndexedRows, TaskStore
from app.registry.versions import MODELS
from app.resources.models.publishing import prepare_model, publish_model
from app.resources.policies.promotion import Live, find_live, judge, load_live
from app.resources.policies.retention import prune_versions
from app.resources.policies.schemas import Promotion
from app.resources.sources.mapping import map_sources
from app.resources.sources.schemas import Selection
from app.resources.sources.selection import describe_request
from core.data.ranges import overlapping_ranges
from core.data.rows import Rows
from core.errors import InputError
from core.methods.results import SourceUse
from core.methods.table import METHODS, train
from core.numerics.progress import Progress
from core.sources.source import Source

_REPORT_SECONDS = 0.25

log = logging.getLogger(__name__)


def run_job(db: Database, loader: SourceLoader, limits: Limits, job: str) -> None:
    """Safe to run twice: only the first run to finish publishes."""
    if not job_states.with_retries(
        partial(db.write, ("job", job)), lambda connection: job_states.start(connection, job)
    ):
        return
    log.info("A job started", extra=facts(job=job))
    try:
        _train(db, loader, limits, job)
    except InputError as error:
        job_states.fail(db, job, str(error))
    except MemoryError:
        job_states.fail(db, job, "Training ran out of memory. Try fewer sources, or cdv-cvm.")
    except Exception as error:
        log.exception("Training met an error of its own", extra=facts(job=job))
        kind = type(error).__name__
        job_states.fail(
            db, job, f"Training met an error of its own ({kind}). The worker's log has the details."
        )


def _train(db: Database, loader: SourceLoader, limits: Limits, job: str) -> None:
    inputs = job_states.with_retries(db.read, lambda connection: _load(connection, loader, job))
    if inputs is None:  # cancelled meanwhile
        return
    given, stored, chosen, loaded = inputs
    params = METHODS[given.method].params.model_validate(given.params)
    index = stored.index
    task = for_training(replace(stored.rows, groups=index.groups()), Plan(**given.options))
    suggested = index.state["suggested"] > 0
    # A job that was queued before selections were stored has none, and keeps the sources that it was given.
    selection = Selection(**given.selection or {"sources": [source.name for source in chosen]})
    request = describe_request(selection, given.task_id, given.label, loader.unreadable(chosen))
    loaded = map_sources(loaded, chosen, task, given.label)
    with _reporting(db, job) as progress:
        trained = train(given.method, task, loaded, params, progress, suggested, request)
    mappings = {(source.name, source.version): source.mapping for source in chosen}
    trained = replace(
        trained, sources=[replace(s, mapping=mappings[s.name, s.version]) for s in trained.sources]
    )
    options = Plan(**given.options).with_findings(elsewhere=_ranges_elsewhere(task, trained.sources, loaded))
    contents = prepare_model(
        trained, given.label, options.model_dump(exclude_none=True), task, index.state["number"]
    )
    limits.check_stored("The model", contents)

    def publish(connection: sa.Connection, live: Live | None, promotion: Promotion | None) -> bool | None:
        """Whether this run is the first to finish. None if the promotion must be judged again."""
        if promotion and find_live(connection, name) != live:
            return None
        if is_first := job_states.end(connection, job, "succeeded", promotion=promotion):
            publish_model(connection, given, contents, trained.sources, chosen)
            if live and promotion and promotion["promoted"]:
                MODELS.set_alias(connection, owner, name, live.alias, version, job=job)
            if live:
                prune_versions(connection, owner, name)
        return is_first

    name, version, owner = given.model_name, given.model_version, Caller(given.owner, "train")
    write = partial(db.write, ("model", name))
    is_first = live = promotion = None
    while is_first is None:
        if given.by_policy:
            live, serving = job_states.with_retries(db.read, partial(load_live, name=name))
            promotion = judge(given, task, index, trained, live, serving)
        is_first = job_states.with_retries(write, partial(publish, live=live, promotion=promotion))
    if is_first:
        log.info("A job succeeded", extra=facts(job=job, model=f"{name}@{version}"))


def _ranges_elsewhere(
    task: Rows, uses: Sequence[SourceUse], loaded: Sequence[Source]
) -> dict[str, tuple[float, float]]:
    """Return each feature's range over the sources in use, which shows what unusual values are real."""
    used = {(use.name, use.version) for use in uses}
    models = [source.model for source in loaded if (source.name, source.version) in used]
    return overlapping_ranges(task.features, [model.features for model in models])


def _load(
    connection: sa.Connection, loader: SourceLoader, job: str
) -> tuple[Record, IndexedRows, list[SelectedSource], list[Source]] | None:
    given = connection.execute(sa.select(jobs, job_inputs).join(job_inputs).where(jobs.c.uuid == job)).first()
    if given is None:
        return None
    query = sa.select(
        sources.c.name, sources.c.version, sources.c.id, job_sources.c.with_rows, job_sources.c.mapping
    )
    pinned = connection.execute(query.join(job_sources).where(job_sources.c.job_id == given.id)).all()
    chosen = sorted(SelectedSource(*record) for record in pinned)
    return (
        given,
        TaskStore(connection, given.task_id, given.layout).read(),
        chosen,
        loader.load(connection, chosen),
    )


@contextmanager
def _reporting(db: Database, job: str) -> Iterator[Progress]:
    """Progress is written by a thread of its own, so training never waits for the database."""
    latest = (0.0, "loading")
    stop = threading.Event()

    def note(share: float, stage: str) -> None:
        nonlocal latest
        latest = min(max(latest[0], round(float(share), 3)), 1.0), stage

    def write() -> None:
        written = latest
        while not stop.wait(_REPORT_SECONDS):
            if (current := latest) != written:
                with suppress(*UNAVAILABLE), db.write(("job", job)) as connection:
                    job_states.report(connection, job, *current)
                    written = current

    threading.Thread(target=write, name="progress", daemon=True).start()
    try:
        yield note
    finally:
        stop.set()
