"""Rank the sources for a task."""

from dataclasses import replace
from typing import Annotated

from app.access.caller import Caller
from app.demo import examples
from app.formats.warnings import sentence
from app.registry.service import Service
from app.registry.task_store import TaskStore, find_task
from app.resources.sources.mapping import map_sources
from app.resources.sources.selection import describe_request, select_sources, shortlist
from app.resources.tasks.schemas import Scored, ScoreRequest, SourceScores
from app.web.openapi import Accepts
from app.web.parameters import name_in_path
from core.methods.stdt import scoring
from core.notice import Notice, notice

TaskName = Annotated[str, name_in_path(examples.TASK)]
ScoreBody = Annotated[ScoreRequest, Accepts(examples.SCORES, required=False)]


def score_task(service: Service, caller: Caller, name: TaskName, request: ScoreBody) -> SourceScores:
    """Rank the sources for a task.

    It lists how similar each source's tree is to the task's, best first, and what the θ rule decides.
    """
    with service.db.read() as connection:
        task = find_task(connection, caller, name)
        # The task's own tree has a number for each class at each node.
        cells = task.summary["labelled"] * len(task.summary["classes"])
        service.settings.check("cells", cells, "The task, as rows times classes,")
        rows = TaskStore(connection, task.id, task.layout).read().rows
        selected = select_sources(connection, caller, request)
        asked = describe_request(request, task.id, task.summary["label"])
        if request.limit is not None and request.basis != "constituent":
            count = max(request.limit, request.top)
            selected = shortlist(connection, service.sources, selected, rows, asked, count)
        sources = service.sources.load(connection, selected)
    service.sources.save_trees(service.db)
    sources = map_sources(sources, selected, rows, asked.label)
    asked = replace(asked, unreadable=service.sources.unreadable(selected))
    ranking = scoring.score(rows, sources, request.theta, request.basis, request.top, asked)
    rule, written = ranking.rule, dict[str, str]()
    return SourceScores(
        decision=rule.decision,
        theta=rule.theta,
        margin=rule.margin,
        mean=rule.mean,
        sources=[_shown(item, written) for item in ranking.sources[: request.limit]],
        skipped=list(ranking.skipped),
    )


def _shown(item: scoring.Scored, written: dict[str, str]) -> Scored:
    """`written` caches the sentences, since thousands of sources may have the same warning."""
    source, notices, warnings = item.source, item.source.notices, []
    if source.contradiction:
        notices.insert(0, notice("source_contradicted", reason=source.contradiction))
    if item.rows_left_out:
        notices.append(notice("scored_without_task_rows", rows=item.rows_left_out))
    for one in notices:
        unnamed = Notice(one.code, one.values | {"sources": "This source"})
        if (key := repr(unnamed)) not in written:
            written[key] = sentence(unnamed)
        warnings.append(written[key])
    assert source.performance is not None
    return Scored(
        name=source.name,
        version=source.version,
        basis=item.basis,
        similarity=item.similarity,
        weight=item.weight,
        path_similarity=item.path_similarity,
        constituent_similarity=item.constituent_similarity,
        region_similarity=item.region_similarity,
        alignment=source.alignment,
        performance=source.performance,
        warnings=warnings,
    )
