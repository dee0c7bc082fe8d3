"""Join a column of events and a column of times into the labels of a time to an event."""

import numpy as np

from app.formats.tables.categories import EMPTY
from app.formats.tables.cells import Column
from app.formats.tables.plan import Plan
from core.data.follow_up import signed_times
from core.data.schema import Value, loose_key
from core.numerics.arrays import Floats

_HAPPENED = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
# Half of a table's rows are not followed this many times as long as all earlier rows, and as the horizon.
_FAR_LONGER = 5


def event_labels(
    label: Column,
    codes: Floats,
    values: tuple[Value, ...],
    time: Column,
    times: Floats,
    plan: Plan,
    *,
    extrapolate: bool,
) -> Floats:
    """`codes` are each row's place in `values`, or NaN. A row with no label has no follow-up yet."""
    places, is_labelled = np.nan_to_num(codes, nan=EMPTY).astype(int), ~np.isnan(codes)
    happened = np.array([*(_HAPPENED.get(loose_key(value), np.nan) for value in values), 0], float)[places]
    if np.isnan(happened).any():
        raise label.refuse(
            np.isnan(happened),
            "is not an event indicator. Use 1 or true if the event happened at that time, and 0 or false if "
            "follow-up ended then. `label_map` converts other codes.",
        )
    if (times < 0).any():
        raise time.refuse(times < 0, "is a negative time. Times count from the start of follow-up.")
    if (lacks_time := is_labelled & np.isnan(times)).any():
        raise time.refuse(lacks_time, "leaves a labelled row without its time. Give both, or neither.")
    longest = max(plan.findings.follow_up, plan.horizon or 0)
    is_far = is_labelled & (times > _FAR_LONGER * longest)
    if plan.findings.follow_up and 2 * is_far.sum() > is_labelled.sum() and not extrapolate:
        raise time.refuse(
            is_far,
            f"seems to be in another unit than the task's times, which end at about {longest:g}. "
            "Convert the column with `units`, or send `extrapolate=true` if it is right.",
        )
    return np.where(is_labelled, signed_times(times, happened > 0), np.nan)
