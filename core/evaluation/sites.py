"""How well a fleet's model does at each site, on held-out rows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from core.data.schema import Value
from core.data.target import Target
from core.evaluation.estimates import CONFIDENCE, Estimate, Sample
from core.evaluation.held_out import HeldOut
from core.evaluation.metrics import squared_errors
from core.numerics.arrays import Floats, Ints

FEWEST_ROWS = 3
"""With fewer, a site's figures would say nothing of the site, and would give away its rows' labels."""


@dataclass(frozen=True)
class SiteFigures:
    """`loss` is the Brier score, or the root mean squared error. `observed` and `predicted` are means."""

    site: Value | None
    labelled: int
    observed: float | None = None
    predicted: float | None = None
    loss: Estimate | None = None


def split_by_site(sites: Ints, count: int) -> list[Ints]:
    """The positions of each site's rows, and last of those that have none."""
    sites = sites % (count + 1)
    return np.split(np.argsort(sites, kind="stable"), np.cumsum(np.bincount(sites, minlength=count + 1))[:-1])


def measure_sites(
    held_out: HeldOut, names: tuple[Value, ...], target: Target, output: int | None
) -> tuple[float, list[SiteFigures]]:
    """Return the whole fleet's loss, and the sites with the worst first. The means are those of `output`."""
    assert held_out.sites is not None
    assert held_out.groups is not None
    assert held_out.measured is not None
    truth, power = target.outputs(held_out.y), 1 if target.classes else 0.5
    errors = squared_errors(truth, held_out.predictions)
    overall = float(errors[held_out.measured].mean())
    variation = _variation_within(
        errors[held_out.measured] / (overall or 1), held_out.sites[held_out.measured]
    )
    found = []
    for name, labelled in zip([*names, None], split_by_site(held_out.sites, len(names)), strict=True):
        rows = labelled[held_out.measured[labelled]]
        groups, clusters = np.unique(held_out.groups[rows], return_inverse=True)
        if len(groups) >= FEWEST_ROWS:
            means = [
                None if output is None else float(v[rows, output].mean())
                for v in (truth, held_out.predictions)
            ]
            loss = _mean_error(errors[rows], Sample.of(len(rows), clusters), variation, target)
            found.append(
                SiteFigures(name, len(labelled), means[0], means[1], Estimate(*(v**power for v in loss)))
            )
        elif name is not None or len(labelled):
            found.append(SiteFigures(name, len(labelled)))
    return overall**power, sorted(found, key=lambda s: (-s.loss.estimate if s.loss else 1, -s.labelled))


def _variation_within(errors: Floats, sites: Ints) -> float:
    """The coefficient of variation of the errors within a site, pooled over the sites."""
    _, sites, counts = np.unique(sites, return_inverse=True, return_counts=True)
    means, counts = (np.bincount(sites, errors) / counts)[sites], counts[sites]
    variances = (errors - means) ** 2 * counts / (counts - 1).clip(1)
    return math.sqrt(variances.sum() / (np.square(means[counts > 1]).sum() or 1))


def _mean_error(
    errors: Floats, sample: Sample, variation: float, target: Target
) -> tuple[float, float, float]:
    """The mean, and Student's interval on a logarithmic scale, since squared errors are skewed.

    A few rows seldom show how much errors vary, so their coefficient of variation is at least the fleet's.
    """
    mean = float(errors.mean())
    variation = max(variation, float((errors / (mean or 1)).std(ddof=1)))
    quantile = float(stdtrit(sample.clusters.max(), (1 + CONFIDENCE) / 2))
    factor = math.exp(min(quantile * variation / math.sqrt(sample.effective_size(errors / (mean or 1))), 50))
    highest = math.inf if not target.classes else 1.0 if target.width == 2 else 2.0
    return mean, mean / factor, min(mean * factor, highest)
