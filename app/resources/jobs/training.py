"""Run one job: load its pinned inputs, train, and publish the model."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import safetensors.numpy
import sqlalchemy as sa

from app.access.caller import Caller
from app.formats.tables import Plan
from app.formats.tables.pipeline import for_training
from app.formats.tree_document import write_feature
from app.platform.database import Database, Record, announce_change, batches, now
from app.platform.limits import Limits
from app.platform.logs import facts
from app.platform.polling import polling
from app.platform.tables import job_inputs, job_sources, jobs, lineage, model_contents, models, sources
from app.registry import job_states
from app.registry.job_states import with_retries
from app.registry.model_files import File, write_files
from app.registry.source_loader import SelectedSource, SourceLoader
from app.registry.task_store import IndexedRows, TaskStore
from app.registry.task_summary import dump_summary, summarise
from app.registry.versions import MODELS
from app.resources.policies.promotion import Live, Promotion, find_live, judge, load_live, prune_versions
from app.resources.sources.mapping import map_sources
from app.resources.sources.schemas import Selection
from app.resources.sources.selection import describe_request
from core.data.ranges import overlapping_ranges
from core.data.rows import Rows
from core.errors import InputError
from core.evaluation.positive import stored_positive
from core.methods.results import SourceUse, Trained
from core.methods.table import METHODS, train
from core.numerics.arrays import Ints
from core.numerics.progress import Progress
from core.sources.source import Source
from core.storage import dump_model, dump_profile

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
        job_states.fail(db, job, f"Internal error ({type(error).__name__}). See the worker's log.")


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
    params = METHODS[job.method].params.model_validate(job.params)
    plan, index = Plan(**job.options), stored.index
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
    contents = _contents(trained, job.label, plan, task, index.state["number"])
    limits.check_stored("The model", contents)
    name, version, owner = job.model_name, job.model_version, Caller(job.owner, "train")

    def publish(connection: sa.Connection, live: Live | None, promotion: Promotion | None) -> bool | None:
        """Return whether this run finished first, or None if the alias moved and must be judged again."""
        if promotion and find_live(connection, name) != live:
            return None
        if is_first := job_states.end(connection, job.uuid, "succeeded", promotion=promotion):
            _store_model(connection, job, contents, trained.sources, chosen)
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


def _contents(trained: Trained, label: str | None, plan: Plan, task: Rows, numbers: Ints) -> dict[str, Any]:
    """Return the model's `model_contents` row and files. They do not depend on its task or sources."""
    assert trained.profile is not None
    options = plan.model_dump(exclude_none=True)
    return {
        "summary": {
            "params": trained.params,
            "target": trained.model.target.kind,
            **({"horizon": options["horizon"]} if "horizon" in options else {}),
            "classes": trained.model.classes,
            "positive": stored_positive(trained.model.classes, options.get("positive")),
            "verdict": trained.evidence and trained.evidence.verdict,
        },
        "details": {
            "features": [write_feature(feature) for feature in trained.model.features],
            "label": label,
            "options": options,
            "sources": trained.sources,
            "target_weight": trained.target_weight,
            "skipped": trained.skipped,
            "rule": trained.rule,
            "solver": trained.solver,
            "evidence": trained.evidence,
            "warnings": trained.warnings,
        },
        "predictor": dump_model(trained.model),
        "contains_rows": trained.model.contains_rows,
        "profile": dump_profile(trained.profile),
        "row_numbers": safetensors.numpy.save({"number": numbers.copy()}),
        "task_summary": dump_summary(summarise(task, trained.model)),
    }


def _store_model(
    connection: sa.Connection,
    job: Record,
    contents: dict[str, Any],
    uses: Sequence[SourceUse],
    pinned: Sequence[SelectedSource],
) -> None:
    row = {"name": job.model_name, "version": job.model_version, "job": job.uuid, "created_at": now()}
    row |= {
        column: getattr(job, column) for column in ("owner", "task", "method", "task_id", "task_revision")
    }
    model_id = connection.execute(models.insert().returning(models.c.id), row).scalar_one()
    files = {file: contents[file] for file in get_args(File)}
    described = {column: value for column, value in contents.items() if column not in files}
    request = job.selection | {"params": job.params}
    connection.execute(model_contents.insert(), {"model_id": model_id, "request": request, **described})
    write_files(connection, job.owner, model_id, files)
    ids = {(source.name, source.version): source.id for source in pinned}
    columns, insert = sources.c["id", "name", "version", "owner"], lineage.insert()
    for uses_rows in (False, True):
        copied = sa.select(sa.literal(model_id), *columns, sa.literal(uses_rows))
        for batch in batches([ids[use.name, use.version] for use in uses if use.uses_rows == uses_rows]):
            connection.execute(insert.from_select(list(lineage.c), copied.where(sources.c.id.in_(batch))))
    announce_change(connection)
