"""The stored form of a model's profile."""

from typing import Any

from core.data.container import Codec, Fields, plain_codec
from core.evaluation.held_out import HeldOut
from core.explain.profile import Importance, Profile, Similarity, SourceTree


def _write_profile(p: Profile) -> Fields:
    return {
        "baseline": p.baseline,
        "importance": p.importance.mean,
        "leaning": p.importance.leaning,
        "leaning_category": p.importance.category,
        "importance_error": p.importance.error,
        "importance_rows": p.importance.rows,
        "similarities": tuple(map(tuple, p.similarities)),
        "trees": tuple((place, t.model, t.usable, t.out_of) for place, t in p.trees.items()),
        "scores": tuple(p.scores.items()),
        "held_out": p.held_out,
        "kinds": p.kinds,
    }


def _read_profile(f: Fields) -> Profile:
    return Profile(
        f["baseline"],
        Importance(
            f["importance"], f["leaning"], f["leaning_category"], f["importance_error"], f["importance_rows"]
        ),
        [Similarity(*fields) for fields in f["similarities"]],
        {place: SourceTree(model, usable, out_of) for place, model, usable, out_of in f["trees"]},
        dict(f["scores"]),
        f["held_out"],
        f["kinds"],
    )


CODECS: list[Codec[Any]] = [
    Codec("Profile", Profile, _write_profile, _read_profile),
    plain_codec("HeldOut", HeldOut, "rows", "predictions", "groups", "measured", "sites", labels="y"),
]
