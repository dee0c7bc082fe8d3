"""What tree ensembles and linear scores have in common, as members of a source's model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from core.data.schema import Feature
from core.numerics.arrays import Floats, Ints
from core.predictors.parts import Part
from core.predictors.scores import Curve, LinkName
from core.trees.graft import Mapping


@dataclass(frozen=True, eq=False, kw_only=True)
class Member(ABC):
    """A function from a row to scores, which `link` and `calibration` turn into a prediction.

    There is a score for each output, but two classes may have just one: see `InverseLink`. Features are
    indices into those of the model. `weight` is the member's share of a model that has several.
    """

    link: LinkName = "identity"
    calibration: tuple[Curve, ...] = ()
    weight: float = 1.0

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @property
    @abstractmethod
    def used_features(self) -> Ints:
        """The int32 indices of the features that it reads, in order."""

    @property
    @abstractmethod
    def landmarks(self) -> tuple[Ints, Floats]:
        """Pairs of a feature and a number in that feature's unit, such as a threshold or a centre."""

    @abstractmethod
    def scorer(self, features: Sequence[Feature], mapping: Mapping, typical: Floats) -> Part:
        """A function from rows in the mapping's second schema to the scores.

        `typical` has a typical number, or NaN, for each column of that schema.
        """
