"""Drift in a fleet. Sites differ from one another, so a row is compared with those of its own site."""

from dataclasses import dataclass, replace

import numpy as np

from core.data.rows import Rows
from core.evaluation.drift import ColumnCounts, count_answers
from core.evaluation.sites import split_by_site
from core.numerics.arrays import Ints

_FEWEST_ROWS = 10  # at a site that has counts of its own, so that they describe no single row
_MOST_COUNTS = 4_000_000  # beyond this, only the largest sites have their own


@dataclass(frozen=True, eq=False)
class SiteCounts:
    """Some sites' answers to the questions of the fleet's `ColumnCounts`."""

    sites: Ints  # their codes, sorted
    yes: Ints  # (sites, features, questions)

    def of_site(self, fleet: ColumnCounts, place: int) -> ColumnCounts:
        return replace(fleet, yes=self.yes[place].astype(np.int64))

    def in_mix_of(self, fleet: ColumnCounts, sites: Ints) -> ColumnCounts:
        """The task's counts, reweighted to the mix of `sites`, and scaled to their effective size (Kish).

        A site with no counts of its own has the whole fleet's.
        """
        places = np.where(np.isin(sites, self.sites), self.sites.searchsorted(sites), len(self.sites))
        places, wanted = np.unique(places, return_counts=True)
        own = [fleet if place == len(self.sites) else self.of_site(fleet, place) for place in places]
        weights = wanted / [counts.rows for counts in own]
        weights *= wanted.sum() / (weights @ wanted)
        yes = np.tensordot(weights, [counts.yes for counts in own], 1)
        return replace(fleet, yes=yes.round().astype(np.int64))


def count_sites(task: Rows, fleet: ColumnCounts) -> SiteCounts | None:
    if task.site_column is None:
        return None
    members = split_by_site(task.sites, len(task.features[task.site_column].categories))[:-1]
    sizes = np.array(list(map(len, members)))
    largest = np.argsort(-sizes, kind="stable")[: _MOST_COUNTS // fleet.yes.size]
    sites = np.sort(largest[sizes[largest] >= _FEWEST_ROWS])
    yes = [count_answers(task.features, fleet.marks, task.x[members[site]]) for site in sites]
    return SiteCounts(sites, np.array(yes, np.int32).reshape(-1, *fleet.yes.shape))
