"""The stored form of features, targets and rows."""

from dataclasses import asdict
from typing import Any

from core.data.container import Codec, Fields, plain_codec
from core.data.follow_up import Baseline
from core.data.rows import Rows
from core.data.schema import Feature, Value
from core.data.target import Classes, Events, Quantity, Target


def write_target(target: Target) -> tuple[Value, ...] | Target:
    """Return the value that is stored under the key "classes"."""
    return target.classes if target.kind == "classes" else target


def read_target(stored: tuple[Value, ...] | Target) -> Target:
    return Classes(stored) if isinstance(stored, tuple) else stored


_FEATURE_KEYS = "name", "type", "categories", "min", "max", "typical", "missing_value", "coded"
_FEATURE_DEFAULTS = asdict(Feature("", "number"))


def _write_feature(feature: Feature) -> Fields:
    """Defaults are left out, since a large registry's load time is mostly that of its features."""
    head = {"name": feature.name, "type": feature.type}
    values = {key: getattr(feature, key) for key in _FEATURE_KEYS}
    return head | {key: value for key, value in values.items() if value != _FEATURE_DEFAULTS[key]}


CODECS: list[Codec[Any]] = [
    Codec("Feature", Feature, _write_feature, lambda f: Feature(**f)),
    Codec("ModelFeature", Feature, None, lambda f: Feature(**f)),
    plain_codec("Quantity", Quantity),
    plain_codec("Events", Events, "horizon"),
    plain_codec("Baseline", Baseline, "times", "hazards"),
    Codec(
        "Rows",
        Rows,
        lambda r: {"features": r.features, "classes": write_target(r.target), "x": r.x, "y": r.y},
        lambda f: Rows(f["features"], read_target(f["classes"]), f["x"], f["y"]),
    ),
]
