"""Made-up patients whose true risk is known, and scores that predict it well or badly."""

import numpy as np
from scipy.special import expit


def patients(count, seed=0, intercept=-1):
    """The log-odds of being ill are `intercept` + 1.5 x."""
    random = np.random.default_rng(seed)
    x = random.normal(size=count).round(6)
    ill = random.random(count) < expit(intercept + 1.5 * x)
    return [
        {"x": x[row].item(), "sex": "fm"[row % 2], "y": "ill" if ill[row] else "well"} for row in range(count)
    ]


def score(intercept=-1, slope=1.5, quantity=False):
    """By default, the true model of `patients`."""
    return {
        "format": "treegraft/2",
        "features": [{"name": "x", "type": "number"}],
        **({"target": "quantity"} if quantity else {"classes": ["well", "ill"]}),
        "linear": {"intercept": intercept, "terms": [{"feature": "x", "coefficient": slope}]},
    }
