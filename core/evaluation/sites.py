"""How well a fleet's model does at each site, on held-out rows."""

import math
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from core.data.schema import Value
from core.data.target import Target
from core.evaluation.estimates import CONFIDENCE, Interval
from core.evaluation.held_out import HeldOut
from core.evaluation.metrics import squared_errors
from core.evaluation.outcomes import Outcomes
from core.numerics.arrays import Floats, Ints

_FEWEST_ROWS = 3  # With fewer, a site's figures would say nothing of the site, and would reveal its labels.


class Loss(TypedDict):
    brier: NotRequired[float | None]
    rmse: NotRequired[float | None]


class Site(Loss):
    """
    `observed` is the mean label, or the share of `positive` rows, and `predicted` is the mean held-out
    prediction of the same. `interval` is that of `brier` or `rmse`, at 95%. The site is `worse` if all of it
    lies above the fleet's figure. The figures are null with fewer than three labels, or if nobody at the site
    was followed to the horizon. `site` is null for the rows that name none.
    """

    site: Value | None
    labelled: int
    observed: float | None
    predicted: float | None
    interval: Interval | None
    worse: bool


def split_by_site(sites: Ints, count: int) -> list[Ints]:
    """The positions of each site's rows, and last of those that have none."""
    sites = sites % (count + 1)
    return np.split(np.argsort(sites, kind="stable"), np.cumsum(np.bincount(sites, minlength=count + 1))[:-1])


def measure_sites(
    held_out: HeldOut, names: tuple[Value, ...], target: Target, output: int | None
) -> tuple[Loss, list[Site]]:
    """Return the whole fleet's loss, and the sites with the worst first. The means are those of `output`."""

    def named(loss: float | None) -> Loss:
        return Loss(brier=loss) if target.classes else Loss(rmse=loss and loss**0.5)

    measured, sites = held_out.sample(), []
    assert held_out.sites is not None
    assert measured.sites is not None
    fleet = Outcomes.of(target, measured.y, measured.groups)
    overall, errors = fleet.loss(measured.predictions), squared_errors(fleet.truth, measured.predictions)
    # A few rows seldom show how much errors vary, so a site's are taken to vary at least as the fleet's do.
    variation = _variation_within(errors[fleet.known] / (overall or 1), measured.sites[fleet.known])
    labelled, members = (split_by_site(each, len(names)) for each in (held_out.sites, measured.sites))
    for name, count, rows in zip([*names, None], map(len, labelled), members, strict=True):
        site = Site(site=name, labelled=count, observed=None, predicted=None, interval=None, worse=False)
        outcomes, outputs, loss = fleet.take(rows), measured.predictions[rows], None
        if outcomes.units >= _FEWEST_ROWS:
            loss, margin = outcomes.loss(outputs), outcomes.loss_margin(outputs, CONFIDENCE, variation)
            low, high = loss / margin, min(loss * margin, fleet.worst_loss)
            site["interval"] = Interval(low, high) if target.classes else Interval(low**0.5, high**0.5)
            site["worse"] = low > overall
            if output is not None:
                site["observed"] = outcomes.mean(outcomes.truth[:, output])
                site["predicted"] = float(outputs[:, output].mean())
        if name is not None or count:
            entry: Site = {**site, **named(loss)}
            sites.append((1 if loss is None else -loss, -count, entry))
    return named(overall), [site for *_, site in sorted(sites, key=lambda entry: entry[:2])]


def _variation_within(errors: Floats, sites: Ints) -> float:
    """The coefficient of variation of the errors within a site, pooled over the sites."""
    _, sites, counts = np.unique(sites, return_inverse=True, return_counts=True)
    means, counts = (np.bincount(sites, errors) / counts)[sites], counts[sites]
    variances = (errors - means) ** 2 * counts / (counts - 1).clip(1)
    return math.sqrt(variances.sum() / (np.square(means[counts > 1]).sum() or 1))
