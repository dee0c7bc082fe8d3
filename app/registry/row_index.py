"""The row index: each task row's identity and history, stored beside the rows and in their order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.data.schema import UNMATCHED, Value, value_key
from core.numerics.arrays import Ints

Roles = Mapping[str, Sequence[Any]]

# To store more for each row, add a field. It is 0 for new rows, and for rows that were stored without it.
STATE = np.dtype(
    [
        ("number", np.int64),  # from 1 as rows arrive, and never reused
        ("labelled_in", np.int64),  # the task's revision in which the row first had a label
        ("changed_in", np.int64),  # and in which its label last changed
        ("suggested", np.int64),  # 1 if the service proposed it for labelling
    ]
)


@dataclass(frozen=True, eq=False)
class RowIndex:
    """A `STATE` for each row, and the values of each column that has a role, such as "id" or "group"."""

    state: NDArray[np.void]
    roles: Roles = field(default_factory=dict)
    last_number: int = 0

    def ids(self, places: Ints) -> list[Value]:
        """Return these rows' ids, or their numbers if the task has no id column."""
        if "id" not in self.roles:
            return list(self.state["number"][places].tolist())
        return [self.roles["id"][place] for place in places.tolist()]

    def places(self, ids: Sequence[Value | None]) -> Ints:
        """Each id's place among the rows, or UNMATCHED."""
        own = self.ids(np.arange(len(self.state)))
        known = {id_key(value): place for place, value in enumerate(own)}
        return np.array([known.get(id_key(value), UNMATCHED) for value in ids], np.int64)

    def groups(self) -> Ints | None:
        """Number each row's group, if the task has a `group`. A row with no value there stands alone."""
        if "group" not in self.roles:
            return None
        first, values = dict[str, int](), enumerate(self.roles["group"])
        return np.array(
            [row if v is None else first.setdefault(id_key(v), row) for row, v in values], np.int64
        )

    def take(self, places: Ints) -> "RowIndex":
        return RowIndex(self.state[places], taken(self.roles, places), self.last_number)

    def with_suggested(self, numbers: Ints) -> "RowIndex":
        state = self.state.copy()
        state["suggested"][np.isin(state["number"], numbers)] = 1
        return replace(self, state=state)


NO_ROWS = RowIndex(np.zeros(0, STATE))


def id_key(value: Value | None) -> str:
    """Equal for ids that name one row: 7 and "7", but not "07". "1e3" may be a hash, so it is not 1000.

    Hashes of these keys are stored, so a change here needs a migration.
    """
    if value is None:
        return ""
    if type(value) is str and value.isascii() and value[:1].isalpha() and not value[-1].isspace():
        return value  # as below, but quicker
    return str(value) if type(value) is int or "e" in str(value).lower() else value_key(value)


def taken(roles: Roles, places: Ints) -> dict[str, list[Any]]:
    """Return each role's values at these places."""
    return {role: list(map(values.__getitem__, places.tolist())) for role, values in roles.items()}
