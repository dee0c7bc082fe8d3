"""What tree ensembles and linear scores have in common, as members of a source's model."""

from dataclasses import dataclass

from core.predictors.scores import Curve, LinkName


@dataclass(frozen=True, eq=False, kw_only=True)
class Member:
    """A function from a row to scores, which `link` and `calibration` turn into a prediction.

    There is a score for each output, but two classes may have just one: see `InverseLink`. Features are
    indices into those of the model. `weight` is the member's share of a model that has several.
    Each kind has the `nbytes`, `used_features` and `landmarks` that `SourceModel` describes, and a `scorer`.
    """

    link: LinkName = "identity"
    calibration: tuple[Curve, ...] = ()
    weight: float = 1.0
