"""Compare a table with the rows of a model's task."""

from typing import cast

from app.formats.tables.rules import rules_for
from app.formats.warnings import sentences
from app.platform.errors import Conflict
from app.registry.model_loader import LoadedModel
from app.registry.service import Service
from app.registry.task_summary import load_summary
from app.resources.inference.predicting import reader_for
from app.resources.inference.schemas import ColumnDrift, Drift
from app.web.uploads import TableUpload
from core.evaluation.drift import FALSE_ALARMS, find_drift
from core.notice import notice

_FEW_ROWS = 20


def check_drift(service: Service, served: LoadedModel, request: TableUpload) -> Drift:
    """The answer rests on the task's column counts alone, so no run of questions can draw a row out."""
    batch = reader_for(served, request).read(request.table(), extrapolate=True)
    x, warnings = batch.x, batch.warnings
    if (summary := load_summary(service.db, served)) is None:
        raise Conflict(f"{served.name} has no record of its task's rows to compare with. Train it again.")
    dates = [rule.kind == "date" for rule in rules_for(served.model.features, served.options)]
    found = find_drift(served.model.features, summary.columns, x, dates)
    unusual = zip(*(cells.sum(axis=0).tolist() for cells in served.unusual_cells(x)), strict=True)
    if (fewer := min(len(x), summary.columns.rows)) < _FEW_ROWS:
        side = "table" if fewer == len(x) else "task"
        warnings = [*warnings, notice("few_rows_for_drift", side=side, rows=fewer)]
    return Drift(
        model=served.name,
        version=served.version,
        rows=len(x),
        task_rows=summary.columns.rows,
        false_alarms=FALSE_ALARMS,
        drifted=[feature.name for feature in found if feature.drifted],
        features=[
            cast(ColumnDrift, vars(feature) | {"out_of_range": outside, "missing": missing, "unseen": unseen})
            for feature, (outside, missing, unseen) in zip(found, unusual, strict=True)
        ],
        warnings=sentences(warnings),
    )
