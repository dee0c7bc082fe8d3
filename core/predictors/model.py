"""A trained model: a schema, and the parts that turn rows under it into predictions."""

from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property

import numpy as np

from core.data.encoding import Encoder
from core.data.schema import Feature, Value
from core.data.target import Target
from core.numerics.arrays import ROWS_PER_CHUNK, Floats, map_rows
from core.predictors import merging
from core.predictors.intervals import Intervals
from core.predictors.parts import Clip, Kernel, Part, Trees, within
from core.predictors.scores import Factors
from core.predictors.sites import BySite
from core.trees.sweep import BLOCK

_CELLS_PER_CHUNK = 2_000_000
_SWEEP_SHARE = 0.4  # The size of a forest's `Sweep`, as a share of the forest's own.


@dataclass(frozen=True, eq=False)
class Model:
    """`predictor` gives the target's outputs or, for an SVM, margins that `calibration` turns into them."""

    features: tuple[Feature, ...]
    target: Target
    predictor: Part
    calibration: Part | None = None
    intervals: Intervals | None = None  # for regression

    @cached_property
    def classes(self) -> tuple[Value, ...]:
        return self.target.classes

    @property
    def has_margins(self) -> bool:
        return self.calibration is not None

    @property
    def contains_rows(self) -> bool:
        """Whether training rows can be read back from it. A kernel's points are such rows."""
        return any(isinstance(part, Kernel) for part in within(self.predictor))

    @cached_property
    def nbytes(self) -> int:
        """The memory that it takes, including the copies that are made for predicting."""
        stored = set(within(self.predictor))
        forests = [part for part in within(self.merged) if isinstance(part, Trees)]
        joined = [part for part in forests if part not in stored]
        packed = [part.points for part in stored if isinstance(part, Kernel)]
        unfolded = [part.undivided for part in forests if part.divides_rows]
        sweeps = _SWEEP_SHARE * _size([part.undivided for part in forests])
        return _size([self.predictor, joined, packed, unfolded]) + int(sweeps)

    def warm_up(self) -> None:
        """Lay out the parts for few rows and for many, as the first predictions would have to."""
        for rows in (1, BLOCK):
            self.predict(np.full((rows, len(self.features)), np.nan))

    def predict(self, x: Floats) -> Floats:
        """Return the probabilities, or one column of values, for rows in the model's features."""
        return self.probabilities_and_margins(x)[0]

    def probabilities_and_margins(self, x: Floats) -> tuple[Floats, Floats]:
        """The margins are (rows, 1) for two classes, else (rows, classes); see `has_margins`."""
        output = map_rows(self.merged, np.ascontiguousarray(x, dtype=np.float64), self._rows_per_chunk)
        return output if self.calibration is None else self.calibration(output), output

    @cached_property
    def merged(self) -> Part:
        """The predictor in its fastest form, which has no `Credit`."""
        return merging.merged(self.predictor)

    @cached_property
    def _rows_per_chunk(self) -> int:
        """Fewer rows are taken at a time if some step makes them very wide."""
        parts, widths = list(within(self.predictor)), [self.target.width, len(self.features)]
        widths += [len(part.columns) for part in parts if isinstance(part, Encoder | Factors | Clip)]
        widths += [part.slopes[0].size for part in parts if isinstance(part, BySite)]
        return min(ROWS_PER_CHUNK, _CELLS_PER_CHUNK // max(*widths, 1) + 1)


def _size(item: object) -> int:
    if isinstance(item, np.ndarray):
        return item.nbytes
    if isinstance(item, tuple | list):
        return sum(map(_size, item))
    return sum(_size(getattr(item, field.name)) for field in fields(item)) if is_dataclass(item) else 0
