"""Resolve a model's name, and decode and cache the model for serving."""

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any
from weakref import WeakValueDictionary

import sqlalchemy as sa

from app.access import policy
from app.access.caller import Caller
from app.formats.tables import Plan, RowReader
from app.formats.tables.plan import site_column
from app.formats.warnings import load_notices
from app.platform.cache import SizedCache, schema_bytes
from app.platform.database import UNAVAILABLE, Database, Record, generation_of
from app.platform.errors import NotFound
from app.platform.limits import Limits
from app.platform.metrics import RowCounter
from app.platform.settings import Settings
from app.platform.tables import jobs, model_contents, models, tasks
from app.registry.in_use import jobs_of
from app.registry.job_states import ACTIVE, IS_ACTIVE
from app.registry.model_files import read_file
from app.registry.names import REFERENCE_PATTERN
from app.registry.queues import Queues
from app.registry.versions import MODELS
from core.data.schema import Value
from core.evaluation.held_out import HeldOut
from core.evaluation.positive import stored_positive
from core.evaluation.suggested import caveats_of
from core.notice import Notice
from core.predictors.model import Model
from core.storage import load_model, load_profile


@dataclass(frozen=True)
class LoadedModel:
    """A decoded model version, with the options that its task's tables were read by.

    An exported model lacks `id` and the fields after it.
    """

    name: str
    version: int
    model: Model
    options: Plan
    limits: Limits
    caveats: Sequence[Notice] = ()  # They apply to every figure from its held-out rows.
    id: int = 0
    owner: str = ""
    label: str | None = None
    counter: RowCounter | None = None
    read_held_out: Callable[[], HeldOut | None] = lambda: None
    remembered: dict[str | bytes, Any] = field(default_factory=dict)  # what requests have prepared

    @cached_property
    def held_out(self) -> HeldOut | None:
        """Few requests need the held-out predictions, so they are read on first use."""
        return self.read_held_out()

    @cached_property
    def positive(self) -> Value | None:
        return stored_positive(self.model.classes, self.options.positive)

    @cached_property
    def site_column(self) -> int | None:
        """The feature that names each row's site, if the model is a fleet's."""
        return site_column(self.model.features, self.options)

    @cached_property
    def reader(self) -> RowReader:
        return RowReader(self.model.features, self.options, self.limits)

    @cached_property
    def reader_of_own_names(self) -> RowReader:
        """For columns that already have the names of the model's features."""
        return RowReader(self.model.features, self.options, self.limits, renamed=True)


def find_model(connection: sa.Connection, caller: Caller, reference: str) -> Record:
    if not re.fullmatch(REFERENCE_PATTERN, reference):
        raise policy.unknown(caller, "model", reference[:300])
    try:
        return MODELS.find(connection, caller, reference)
    except NotFound:  # If a job explains why it is missing, say so.
        query = jobs_of(caller, reference).order_by(IS_ACTIVE.desc(), jobs.c.id.desc()).limit(1)
        if (job := connection.execute(query).first()) is None or job.state == "succeeded":
            raise
    if job.state in ACTIVE:
        raise NotFound(f"The model {reference!r} is not ready: its job {job.uuid} is {job.state}.")
    ending = "was cancelled." if job.state == "cancelled" else "failed."
    reason = f" {job.error}" if job.error and caller.role in policy.TRAIN.roles else ""
    raise NotFound(f"There is no model {reference!r}: its job {job.uuid} {ending}{reason}")


def find_own_model(connection: sa.Connection, caller: Caller, name: str) -> tuple[Record, Record | None]:
    """Return the model, and its task unless that is deleted, to a caller who may see the task's rows."""
    model = find_model(connection, caller, name)
    task = connection.execute(tasks.select().where(tasks.c.id == model.task_id)).first()
    policy.require_own_rows(caller, model.task, (task or model).owner)
    return model, task


class ModelLoader:
    """Caches decoded models by id, and the id that each reference resolved to, with the generation."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._cache: SizedCache[int, LoadedModel] = SizedCache(settings.model_cache_bytes)
        self._resolved: dict[str, tuple[int, int]] = {}
        self._queues = Queues()
        self._decoding: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()

    async def get(self, caller: Caller, reference: str) -> LoadedModel:
        """Use no query or thread unless something has changed. Requests for one reference take turns."""
        cached = self._cached(caller, reference, self._db.generation)
        return cached or await self._queues.run(reference, partial(self.load, caller, reference))

    def load(self, caller: Caller, reference: str) -> LoadedModel:
        """While the database is unreachable, a reference resolves as it last did."""
        generation = self._db.generation  # before the query, so that it is never too new
        try:
            with self._db.read() as connection:
                record = find_model(connection, caller, reference)
        except UNAVAILABLE:
            if served := self._cached(caller, reference, since=0):
                return served
            raise
        self._resolved[reference] = generation, record.id
        with self._decoding.setdefault(record.id, threading.Lock()):
            if (served := self._cache.get(record.id)) is None:
                model = (served := self._decode(record)).model
                self._cache.put(record.id, served, model.nbytes + 2 * schema_bytes(model.features))
        return served

    def sweep(self, connection: sa.Connection) -> None:
        """Forget deleted models, and resolve each known reference again, before a request needs it."""
        query = sa.select(models.c.name, models.c.version, models.c.id).order_by(models.c.version)
        ids: dict[str, int] = {}
        for name, version, model_id in connection.execute(query):
            ids[name] = ids[f"{name}@{version}"] = model_id
        self._cache.keep_only(ids.values())
        known, generation = self._resolved.copy(), generation_of(connection)
        for name, aliases in MODELS.aliases(connection, [one.partition("@")[0] for one in known]).items():
            ids |= {f"{name}@{alias}": ids[f"{name}@{version}"] for alias, version in aliases.items()}
        for reference, (seen, _) in known.items():  # in place, since requests are adding to it
            if seen < generation and reference in ids:
                self._resolved[reference] = generation, ids[reference]
            elif seen < generation:
                del self._resolved[reference]

    def _cached(self, caller: Caller, reference: str, since: int) -> LoadedModel | None:
        generation, model_id = self._resolved.get(reference, (-1, 0))
        served = self._cache.get(model_id) if generation >= since else None
        return served if served and policy.may_change(caller, served.owner) else None

    def _held_out(self, model_id: int) -> HeldOut | None:
        with self._db.read() as connection:
            profile = read_file(connection, model_id, "profile")
        return load_profile(profile).held_out if profile else None

    def _decode(self, record: Record) -> LoadedModel:
        query = sa.select(model_contents.c.details).where(model_contents.c.model_id == record.id)
        with self._db.read() as connection:
            details, stored = connection.scalar(query), read_file(connection, record.id, "predictor")
        if details is None:
            raise NotFound(f"The model {record.name}@{record.version} has been deleted.")
        model, options = load_model(stored), Plan(**details["options"])
        model.warm_up()
        return LoadedModel(
            record.name,
            record.version,
            model,
            options,
            self._settings,
            caveats_of(load_notices(details["warnings"])),
            id=record.id,
            owner=record.owner,
            label=details["label"],
            counter=RowCounter(record.name, record.version),
            read_held_out=partial(self._held_out, record.id),
        )
