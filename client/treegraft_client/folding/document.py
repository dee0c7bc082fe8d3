"""Write a described model as a model document on its raw columns."""

from collections.abc import Sequence
from typing import Any

from treegraft_client.folding.features import Features
from treegraft_client.folding.linear import typical_value, write_linear
from treegraft_client.folding.scores import Score
from treegraft_client.folding.steps import Cell, Charge
from treegraft_client.folding.trees import write_trees


def fold(
    names: Sequence[str], classes: list[Cell] | None, scores: Sequence[Score], charge: Charge
) -> dict[str, Any]:
    """The document of the mean of `scores`. `names` orders the raw columns; a quantity has no `classes`."""
    features = Features(names, (column for score in scores for column in score.columns), charge)
    bodies = [_write_score(score, features) for score in scores]
    listed = [features.write(name) for name in features.uses]
    if any(score.weights for score in scores):
        for feature in listed:
            typical = (typical_value(column) for column in features.uses[feature["name"]])
            if feature["type"] == "number" and (found := [v for v in typical if v is not None]):
                feature["typical"] = found[0]

    only = scores[0] if len(scores) == 1 else None
    return {
        "format": "treegraft/2",
        "precision": "float32" if features.float32 else "float64",
        "features": listed,
        **({"target": "quantity"} if classes is None else {"classes": classes}),
        **({"rows": only.rows} if only and only.rows else {}),
        **(bodies[0] if only else {"mean": bodies}),
    }


def _write_score(score: Score, features: Features) -> dict[str, Any]:
    body = write_linear(score, features) if score.weights else write_trees(score, features)
    if not score.counted:
        body["link"] = score.link
    if score.calibration:
        body["calibration"] = [curve._asdict() for curve in score.calibration]
    return body
