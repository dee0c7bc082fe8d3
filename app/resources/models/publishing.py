"""Store what a job has trained."""

from collections.abc import Sequence
from typing import Any, get_args

import safetensors.numpy
import sqlalchemy as sa

from app.formats.tree_document import write_feature
from app.platform.database import Record, announce_change, batches, now
from app.platform.tables import lineage, model_contents, models, sources
from app.registry.model_files import File, write_files
from app.registry.source_loader import SelectedSource
from app.registry.task_summary import dump_summary, summarise
from core.data.rows import Rows
from core.evaluation.positive import stored_positive
from core.methods.results import SourceUse, Trained
from core.numerics.arrays import Ints
from core.storage import dump_model, dump_profile


def prepare_model(
    trained: Trained, label: str | None, options: dict[str, Any], task: Rows, numbers: Ints
) -> dict[str, Any]:
    """Return the model's `model_contents` row and files. They do not depend on its task or sources."""
    assert trained.profile is not None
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


def publish_model(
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
