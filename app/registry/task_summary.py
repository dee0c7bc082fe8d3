"""What a model keeps of the rows that it was trained on: enough to detect drift, and to recognise them."""

from typing import NamedTuple

import safetensors.numpy
import sqlalchemy as sa

from app.platform.database import Database
from app.platform.tables import model_contents
from app.registry.model_loader import LoadedModel
from core.data.rows import Rows
from core.evaluation.drift import ColumnCounts, SiteCounts, count_columns, count_sites
from core.numerics.arrays import Ints
from core.predictors.model import Model
from core.sources.overlap import fingerprints


class RowSummary(NamedTuple):
    """The counts of all the task's rows, and the fingerprints of the labelled ones."""

    columns: ColumnCounts
    labelled: Ints
    sites: SiteCounts | None = None


def summarise(task: Rows, model: Model) -> RowSummary:
    rows = task.under(model.features, model.target)
    columns = count_columns(rows)
    return RowSummary(columns, fingerprints(rows.labelled()), count_sites(rows, columns))


def dump_summary(summary: RowSummary) -> bytes:
    sites = {"sites": summary.sites.sites, "site_yes": summary.sites.yes} if summary.sites else {}
    return safetensors.numpy.save(vars(summary.columns) | {"labelled": summary.labelled} | sites)


def load_summary(db: Database, served: LoadedModel) -> RowSummary | None:
    """Return None for a model from an earlier release whose task was deleted before the upgrade."""
    query = sa.select(model_contents.c.task_summary).where(model_contents.c.model_id == served.id)
    with db.read() as connection:
        if not (stored := connection.scalar(query)):
            return None
    arrays = safetensors.numpy.load(stored)
    sites = SiteCounts(arrays.pop("sites"), arrays.pop("site_yes")) if "sites" in arrays else None
    return RowSummary(labelled=arrays.pop("labelled"), sites=sites, columns=ColumnCounts(**arrays))
