"""Load what a report or an explanation needs of a model, without what the caller may not see."""

from dataclasses import dataclass, replace

import sqlalchemy as sa
from pydantic import TypeAdapter

from app.access.caller import Caller
from app.access.policy import hidden_trees
from app.formats.warnings import load_notices
from app.platform.tables import lineage, model_contents, sources
from app.registry.model_files import read_file
from app.registry.model_loader import find_model
from app.registry.service import Service
from app.resources.models.routes import get_model
from app.resources.models.schemas import ModelInfo
from core.explain.profile import Profile
from core.notice import Notice
from core.storage import load_profile

_INFO = TypeAdapter(ModelInfo)


@dataclass(frozen=True)
class ExplainedModel:
    """A model's description and its profile, which has only the sources' models that the caller may see."""

    info: ModelInfo
    profile: Profile
    notices: list[Notice]
    hidden: set[str]  # the sources whose models the caller may not see
    deleted: set[str]  # the hidden sources that have been deleted, with their sharing lists

    @property
    def dates(self) -> list[str]:
        """The features that are dates."""
        return self.info["options"].get("dates") or []


def load_subject(service: Service, caller: Caller, reference: str) -> ExplainedModel:
    info = _INFO.validate_python(get_model(service, caller, reference))  # which turns JSON into dataclasses
    with service.db.read() as connection:
        model_id = find_model(connection, caller, pinned(info)).id
        query = sa.select(model_contents.c.details).filter_by(model_id=model_id)
        details, stored = connection.execute(query).scalar_one(), read_file(connection, model_id, "profile")
        hidden = set(hidden_trees(connection, caller, model_id))
        remains = sa.exists().where(sources.c.id == lineage.c.source_id)
        query = sa.select(lineage.c.source_name).where(lineage.c.model_id == model_id, ~remains)
        deleted = hidden.intersection(connection.scalars(query))
    profile, notices = load_profile(stored), load_notices(details["warnings"])
    shown = {place for place, use in enumerate(info["sources"]) if use.name not in hidden}
    trees = {place: tree for place, tree in profile.trees.items() if place in shown}
    scores = {place: score for place, score in profile.scores.items() if place in shown}
    return ExplainedModel(info, replace(profile, trees=trees, scores=scores), notices, hidden, deleted)


def pinned(info: ModelInfo) -> str:
    """Return a reference that stays the same if an alias moves."""
    return f"{info['name']}@{info['version']}"
