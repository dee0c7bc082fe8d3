"""The stored form of a model's profile."""

from typing import Any

from core.data.container import Codec, Converted, Fields, plain_codec
from core.evaluation.held_out import HeldOut
from core.explain.profile import Importance, Profile, Similarity, SourceTree

_IMPORTANCE_KEYS = "importance", "leaning", "leaning_category", "importance_error", "importance_rows"
_SIMILARITIES = Converted(
    "similarities", lambda ranked: tuple(map(tuple, ranked)), lambda stored: [Similarity(*s) for s in stored]
)
_TREES = Converted(
    "trees",
    lambda trees: tuple((origin, t.model, t.usable, t.out_of) for origin, t in trees.items()),
    lambda stored: {origin: SourceTree(*tree) for origin, *tree in stored},
)
_SCORES = Converted("scores", lambda scores: tuple(scores.items()), dict)
_KEYS = "baseline", "importance", "held_out", "kinds"
_NESTED = plain_codec("Profile", Profile, *_KEYS, similarities=_SIMILARITIES, trees=_TREES, scores=_SCORES)


def _write_profile(profile: Profile) -> Fields:
    """The fields of its `importance` are stored beside its own."""
    assert _NESTED.write
    return _NESTED.write(profile) | dict(zip(_IMPORTANCE_KEYS, profile.importance, strict=True))


def _read_profile(fields: Fields) -> Profile:
    importance = Importance(*map(fields.pop, _IMPORTANCE_KEYS))
    return _NESTED.read(fields | {"importance": importance})


CODECS: list[Codec[Any]] = [
    Codec("Profile", Profile, _write_profile, _read_profile),
    plain_codec("HeldOut", HeldOut, "rows", "predictions", "groups", "measured", "sites", labels="y"),
]
