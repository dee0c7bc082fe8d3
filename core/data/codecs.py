"""The stored form of features, targets and rows."""

from dataclasses import asdict
from typing import Any

from core.data.container import Codec, Converted, Fields, plain_codec
from core.data.follow_up import Baseline
from core.data.rows import Rows
from core.data.schema import Feature, Value
from core.data.target import Classes, Events, Quantity, Target


def read_target(stored: tuple[Value, ...] | Target) -> Target:
    return Classes(stored) if isinstance(stored, tuple) else stored


# A target of classes is stored as the classes alone.
TARGET = Converted("target", lambda one: one.classes if one.kind == "classes" else one, read_target)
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
    plain_codec("Rows", Rows, "features", "x", "y", classes=TARGET),
]
