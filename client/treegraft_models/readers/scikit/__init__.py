"""Read a fitted scikit-learn model or pipeline.

It is read from its attributes, so a stand-in made from a saved file serves as well as the live object.
"""

from treegraft_models.readers.scikit.estimators import read_estimator
from treegraft_models.readers.scikit.objects import StandIn

__all__ = ["StandIn", "read_estimator"]
