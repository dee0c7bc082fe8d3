"""A trained model: a schema, and the parts that turn rows under it into predictions."""

from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property

import numpy as np

from core.data.schema import Feature, Value
from core.data.target import Target
from core.numerics.arrays import Floats
from core.numerics.threads import chunks, spread
from core.predictors.intervals import Intervals
from core.predictors.merging import merged
from core.predictors.parts import Clip, Kernel, Part, Trees, within
from core.predictors.scores import Factors
from core.predictors.sites import BySite

_CELLS_PER_CHUNK = 2_000_000
_ROWS_PER_CHUNK = 2048  # What the parts make of so many stays in a core's cache.
_SWEEP_SHARE = 0.4  # of a forest's bytes, which the plan of its sweep takes


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model.

    `predictor` gives the target's outputs, or, for an SVM, margins that `calibration` turns into them. A
    model of a quantity has `intervals`.
    """

    features: tuple[Feature, ...]
    target: Target
    predictor: Part
    calibration: Part | None = None
    intervals: Intervals | None = None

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
        """With the copies that predicting makes."""
        stored = set(within(self.predictor))
        forests = [part for part in within(self._merged) if isinstance(part, Trees)]
        joined = [part for part in forests if part not in stored]
        packed = [part.points for part in stored if isinstance(part, Kernel)]
        unfolded = [part.undivided for part in forests if part.divides_rows]
        sweeps = _SWEEP_SHARE * _size([part.undivided for part in forests])
        return _size([self.predictor, joined, packed, unfolded]) + int(sweeps)

    def predict(self, x: Floats) -> Floats:
        """(rows, outputs), for `x` under the model's features: the probabilities, or one column of values."""
        return self.probabilities_and_margins(x)[0]

    def probabilities_and_margins(self, x: Floats) -> tuple[Floats, Floats]:
        """The margins are (rows, 1) for two classes, else (rows, classes); see `has_margins`."""
        x = np.ascontiguousarray(x, dtype=np.float64)
        rows = min(_ROWS_PER_CHUNK, max(_CELLS_PER_CHUNK // self._encoded_width, 1))
        if len(x) <= rows:
            output = self._merged(x)
        else:
            output = np.concatenate(spread(self._merged, (x[chunk] for chunk in chunks(len(x), rows))))
        return output if self.calibration is None else self.calibration(output), output

    @cached_property
    def _merged(self) -> Part:
        return merged(self.predictor)

    @cached_property
    def _encoded_width(self) -> int:
        factors = [len(part.columns) for part in within(self.predictor) if isinstance(part, Factors | Clip)]
        factors += [part.slopes[0].size for part in within(self.predictor) if isinstance(part, BySite)]
        return max(
            sum(len(feature.categories) or 1 for feature in self.features), self.target.width, 1, *factors
        )


def _size(item: object) -> int:
    if isinstance(item, np.ndarray):
        return item.nbytes
    if isinstance(item, tuple | list):
        return sum(map(_size, item))
    return sum(_size(getattr(item, field.name)) for field in fields(item)) if is_dataclass(item) else 0
