"""The route that compares a table with the rows of a model's task."""

from typing import Annotated

from app.access.caller import Caller
from app.access.policy import PREDICT
from app.demo import examples
from app.formats.tables.plan import rules_for
from app.formats.warnings import sentences
from app.platform.errors import Conflict
from app.registry.model_loader import LoadedModel
from app.registry.service import Service
from app.registry.task_summary import RowSummary, load_summary
from app.resources.inference.predicting import reader_for
from app.resources.inference.schemas import Drift, SiteDrift
from app.web.openapi import Accepts
from app.web.parameters import ModelReference
from app.web.routing import Router
from app.web.uploads import TableUpload
from core.data.rows import site_codes
from core.evaluation.drift import FALSE_ALARMS, find_drift
from core.evaluation.sites import split_by_site
from core.notice import notice
from core.numerics.arrays import Floats

router = Router("/v1/models", "Predictions", PREDICT)

_FEW_ROWS = 20
_Table = Annotated[TableUpload, Accepts(examples.EVALUATE, files=["data"], csv_example=examples.LABELLED_CSV)]


@router.post("/{name}/drift", errors=[409])
def check_for_drift(service: Service, caller: Caller, name: ModelReference, request: _Table) -> Drift:
    """Compare a table with the task's rows.

    Find the columns that have drifted. No label is needed, and no row is kept. Only the task's column counts
    are used, so repeated requests cannot reveal any of its rows.
    """
    served = service.models.load(caller, name)
    batch = reader_for(served, request).read(request.table(), extrapolate=True)
    x, warnings = batch.x, batch.warnings
    if (summary := load_summary(service.db, served)) is None:
        raise Conflict(f"{served.name} has no record of its task's rows to compare with. Train it again.")
    dates = [rule.kind == "date" for rule in rules_for(served.model.features, served.options)]
    column, counts = served.site_column, summary.columns
    if column is not None and summary.sites:
        counts = summary.sites.in_mix_of(counts, site_codes(x, column))
    found = find_drift(served.model.features, counts, x, dates, column)
    if (fewer := min(len(x), counts.rows)) < _FEW_ROWS:
        side = "table" if fewer == len(x) else "task"
        warnings = [*warnings, notice("few_rows_for_drift", side=side, rows=fewer)]
    drift = Drift(
        model=served.name,
        version=served.version,
        rows=len(x),
        task_rows=summary.columns.rows,
        false_alarms=FALSE_ALARMS,
        drifted=[feature.name for feature in found if feature.drifted],
        features=found,
        warnings=sentences(warnings),
    )
    if column is not None:
        drift["sites"] = _by_site(served, summary, x, dates, column)
    return drift


def _by_site(
    served: LoadedModel, summary: RowSummary, x: Floats, dates: list[bool], column: int
) -> list[SiteDrift]:
    """Compare each site with its own rows. Bonferroni's rule bounds the chance of a false alarm at any."""
    assert summary.sites is not None
    features, names = served.model.features, served.model.features[column].categories
    members = split_by_site(site_codes(x, column), len(names))
    present = [(place, site) for place, site in enumerate(summary.sites.sites.tolist()) if len(members[site])]
    sites = []
    for place, site in present:
        counts = summary.sites.of_site(summary.columns, place)
        found = find_drift(features, counts, x[members[site]], dates, column)
        drifted = [feature.name for feature in found if feature.p_value * len(present) <= FALSE_ALARMS]
        sites.append(
            SiteDrift(site=names[site], rows=len(members[site]), task_rows=counts.rows, drifted=drifted)
        )
    return sorted(sites, key=lambda site: -len(site["drifted"]))
