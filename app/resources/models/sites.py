"""A fleet's sites, with the model's held-out figures at each."""

from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from app.access import policy
from app.access.caller import Caller
from app.formats.warnings import sentences
from app.platform.tables import tasks
from app.registry.model_loader import find_model
from app.registry.paging import Page
from app.registry.service import Service
from app.resources.tasks.schemas import RowPaging
from app.web.answers import Warnings
from core.data.schema import Value
from core.evaluation.estimates import Interval
from core.evaluation.positive import positive_class
from core.evaluation.sites import SiteFigures, measure_sites
from core.notice import notice


class Losses(TypedDict):
    brier: NotRequired[float | None]
    rmse: NotRequired[float | None]


class Site(Losses):
    """The figures are null for a site with fewer than three labels."""

    site: Annotated[Value | None, Field(description="Null for the rows that name none.")]
    labelled: int
    observed: Annotated[float | None, Field(description="The mean label, or the share of `positive` rows.")]
    predicted: Annotated[float | None, Field(description="The mean held-out prediction of the same.")]
    interval: Annotated[Interval | None, Field(description="At 95%, of `brier` or `rmse`.")]
    worse: Annotated[bool, Field(description="Whether the whole interval lies above the fleet's figure.")]


class SitePage(Page[Site], Losses):
    """`brier` or `rmse` is that of the whole fleet."""

    model: str
    version: int
    warnings: Warnings


def list_sites(service: Service, caller: Caller, reference: str, paging: RowPaging) -> SitePage:
    """The figures of a small site come close to its labels, so they are for those who may read the rows."""
    with service.db.read() as connection:
        model = find_model(connection, caller, reference)
        task = connection.execute(tasks.select().where(tasks.c.id == model.task_id)).first()
        policy.require_own_rows(caller, model.task, (task or model).owner)
    served = service.models.load(caller, f"{model.name}@{model.version}")
    page = SitePage(model=model.name, version=model.version, items=[], next=None, warnings=[])
    if served.site_column is None:
        return page | {"warnings": sentences([notice("no_sites")])}
    if served.held_out is None:
        return page | {"warnings": sentences([notice("no_held_out_predictions")])}
    target, names = served.model.target, served.model.features[served.site_column].categories
    output = positive_class(target.classes, served.positive) if target.classes else 0
    overall, sites = measure_sites(served.held_out, names, target, None if served.caveats else output)

    def losses(value: float | None) -> Losses:
        return Losses(brier=value) if target.classes else Losses(rmse=value)

    def described(site: SiteFigures) -> Site:
        return {
            "site": site.site,
            "labelled": site.labelled,
            "observed": site.observed,
            "predicted": site.predicted,
            **losses(site.loss.estimate if site.loss else None),
            "interval": Interval(site.loss.low, site.loss.high) if site.loss else None,
            "worse": site.loss is not None and site.loss.low > overall,
        }

    start = int(paging.cursor or 0)
    end = start + paging.limit
    return {
        **page,
        **losses(overall),
        "items": list(map(described, sites[start:end])),
        "next": str(end) if end < len(sites) else None,
        "warnings": sentences(served.caveats),
    }
