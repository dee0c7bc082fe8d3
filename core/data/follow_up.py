"""Censored times to an event.

A row's label is one signed number, as in XGBoost: +t if the event happened at time t, and −t if follow-up
ended at t without it. NaN is no label.
"""

from dataclasses import dataclass

import numpy as np

from core.numerics.arrays import Flags, Floats, Ints

INSTANT = 1e-300
"""Stands for a time of 0, which has no sign."""

FAR_LONGER = 5
"""Follow-up that is this many times longer or shorter than a task's may be in another unit."""

_FEWEST_ROWS = 12  # Three levels of a feature put so many rows in order by chance once in 17,000 times.
_DEVIATIONS, _SIGNIFICANCE = 2, 0.002  # On six public sets, they refused 0.2% of real batches that end early.


def signed_times(times: Floats, happened: Flags) -> Floats:
    return np.where(happened, 1, -1) * np.maximum(times, INSTANT)


def time_of(label: float) -> float:
    return 0.0 if abs(label) <= INSTANT else abs(label)


@dataclass(frozen=True, eq=False)
class Baseline:
    """A cumulative hazard: linear from (0, 0) through these points, and at its mean rate past the last."""

    times: Floats
    hazards: Floats

    @property
    def rough_end(self) -> float:
        """The last time, for messages. Its exact value may be that of one of the source's rows."""
        return float(f"{self.times[-1]:.2g}")

    def __call__(self, times: Floats | float) -> Floats:
        within = np.interp(times, np.append(0, self.times), np.append(0, self.hazards))
        return np.asarray(within * np.maximum(times / self.times[-1], 1))


def _risk_sets(y: Floats) -> tuple[Floats, Ints, Ints, Ints]:
    """The distinct times, and at each the numbers of rows at risk, of events and of censored rows."""
    times, places = np.unique(np.abs(y), return_inverse=True)
    events, censored = (np.bincount(places[which], minlength=len(times)) for which in (y > 0, y < 0))
    return times, (events + censored)[::-1].cumsum()[::-1], events, censored


def nelson_aalen(y: Floats) -> Baseline:
    times, at_risk, events, _ = _risk_sets(y)
    return Baseline(times, np.cumsum(events / at_risk))


def censoring_weights(y: Floats, horizon: float) -> Floats:
    """Each row's inverse probability of being followed until its outcome at the horizon was known.

    It is 0 for a row that was censored earlier. The weighted share of events is then the Kaplan–Meier risk.
    If follow-up ends before the horizon, that risk is unknown, and every weight is 0.
    """
    times, at_risk, events, censored = _risk_sets(y)
    if not len(y) or (times[-1] < horizon and censored.any()):
        return np.zeros(len(y))
    # An event comes before a censoring at the same time.
    followed = np.append(1, np.cumprod(1 - censored / np.maximum(at_risk - events, 1)))
    is_known = (y > 0) | (-y >= horizon)
    return np.asarray(is_known / followed[np.searchsorted(times, np.minimum(np.abs(y), horizon))])


def expected_outcomes(y: Floats, horizon: float) -> Floats:
    """1 or 0 for an event by the horizon or none. A row that was censored earlier has its remaining risk."""
    if not len(y):
        return y
    hazard = nelson_aalen(y)
    remaining = -np.expm1(hazard(np.minimum(np.abs(y), horizon)) - hazard(horizon))
    return np.where(y > 0, y <= horizon, remaining)


def is_in_larger_unit(y: Floats, earlier: Floats) -> bool:
    """Whether labels end far sooner than the `earlier` ones, with more events than that leaves time for.

    New recruits end as soon but have few events, and a list of only events has them at their usual times.
    """
    end, events, event_times = np.abs(y).max(initial=0), (y > 0).sum(), earlier[earlier > 0]
    if not events or FAR_LONGER * end > np.abs(earlier).max(initial=0):
        return False
    # A log-rank test, in which the new rows may have twice the hazard.
    times, at_risk, all_events, _ = _risk_sets(np.append(y, earlier))
    own = len(y) - np.searchsorted(np.sort(np.abs(y)), times)
    share = 2 * own / (own + at_risk)
    excess, variance = events - all_events @ share, all_events @ (share * (1 - share))
    so_early = ((event_times <= end).sum() + 1) / (len(event_times) + 1)
    return bool(excess > _DEVIATIONS * np.sqrt(variance) and so_early**events < _SIGNIFICANCE)


def find_time_copies(x: Floats, y: Floats) -> Ints:
    """Return the columns that order nearly all pairs of rows as their times do, or all the other way.

    Pairs with a tie do not count, so a rounded copy is found too, if it tells most pairs apart.
    """
    # The date of entry may decide how long censored rows were followed, so a quarter must be events.
    shuffled = np.random.default_rng(0).permutation
    events = shuffled(np.flatnonzero(y > 0))[:100]
    rows = shuffled(np.append(events, shuffled(np.flatnonzero(y < 0))[: 3 * len(events)]))
    cells, times = x[rows], np.abs(y[rows, None])
    same, opposite = np.zeros((2, x.shape[1]))
    for shift in range(1, _FEWEST_ROWS):  # Each row is paired with its next few.
        order = np.sign(cells - np.roll(cells, shift, axis=0)) * np.sign(times - np.roll(times, shift))
        same, opposite = same + (order > 0).sum(axis=0), opposite + (order < 0).sum(axis=0)
    is_ordered = np.minimum(same, opposite) <= 0.01 * (same + opposite)
    tells_apart = same + opposite > 0.6 * len(rows) * (_FEWEST_ROWS - 1)
    return np.flatnonzero(is_ordered & tells_apart & (len(rows) >= _FEWEST_ROWS))
