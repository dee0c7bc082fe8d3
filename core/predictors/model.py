"""A trained model: a schema, and the parts that turn rows under it into predictions."""

from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property

import numpy as np

from core.data.schema import Feature, Value
from core.data.target import Target
from core.numerics.arrays import Floats
from core.numerics.threads import chunks, spread, thread_budget
from core.predictors.intervals import Intervals
from core.predictors.merging import merged
from core.predictors.parts import Clip, Kernel, Part, Trees, within
from core.predictors.scores import Factors

_CELLS_PER_CHUNK = 2_000_000
_LEAST_SHARE = 2048  # rows for a thread. With fewer, each part shares out its own work
_COPIES: dict[type, int] = {Kernel: 2, Trees: 3}  # packed; merged, and laid out for many rows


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
        return _size(self.predictor)

    def predict(self, x: Floats) -> Floats:
        """(rows, outputs), for `x` under the model's features: the probabilities, or one column of values."""
        return self.probabilities_and_margins(x)[0]

    def probabilities_and_margins(self, x: Floats) -> tuple[Floats, Floats]:
        """The margins are (rows, 1) for two classes, else (rows, classes); see `has_margins`."""
        x = np.ascontiguousarray(x, dtype=np.float64)
        share = max(-(-len(x) // thread_budget()), _LEAST_SHARE)
        rows = min(share, max(_CELLS_PER_CHUNK // self._encoded_width, 1))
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
        return max(
            sum(len(feature.categories) or 1 for feature in self.features), self.target.width, 1, *factors
        )


def _size(item: object) -> int:
    if isinstance(item, np.ndarray):
        return item.nbytes
    if isinstance(item, tuple):
        return sum(map(_size, item))
    if not is_dataclass(item):
        return 0
    return _COPIES.get(type(item), 1) * sum(_size(getattr(item, field.name)) for field in fields(item))
