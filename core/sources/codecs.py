"""The stored form of a source's model."""

import math
from typing import Any

from core.data import codecs as data_codecs
from core.data.codecs import read_target, write_target
from core.data.container import Codec, Container, Fields
from core.predictors import codecs as predictor_codecs
from core.predictors.codecs import StoredNodes
from core.sources.ensemble import TreeEnsemble
from core.sources.linear import Factor, LinearScore
from core.sources.model import MeanModel, MergedModel, SourceModel
from core.trees.surrogates import Surrogate


def _head(model: SourceModel) -> Fields:
    return {"features": model.features, "classes": write_target(model.target), "rows": model.rows}


def _read_forest(f: Fields) -> TreeEnsemble:
    stored = f["nodes"]
    return TreeEnsemble.from_counts(f["features"], f["classes"], stored.nodes, stored.counts, f["precision"])


def _write_ensemble(m: TreeEnsemble) -> Fields:
    return _head(m) | {
        "nodes": StoredNodes.of(m.nodes),
        "values": m.values,
        "precision": m.precision,
        "combine": m.combine,
        "base": m.base,
        "link": m.link,
        "calibration": m.calibration,
        "surrogates": m.surrogates,
        "has_cover": m.has_cover,
        "counts": m.counts,
    }


def _read_ensemble(f: Fields) -> TreeEnsemble:
    return TreeEnsemble(
        f["features"],
        read_target(f["classes"]),
        f["nodes"].nodes,
        f["values"],
        f["precision"],
        rows=f["rows"],
        combine=f["combine"],
        base=f["base"],
        link=f["link"],
        calibration=f["calibration"],
        surrogates=f["surrogates"],
        has_cover=f["has_cover"],
        counts=f["counts"],
    )


def _write_surrogate(s: Surrogate) -> Fields:
    """JSON has no NaN or infinity, so the threshold is text."""
    threshold = repr(float(s.threshold)) if not math.isfinite(s.threshold) else s.threshold
    return {
        "node": s.node,
        "feature": s.feature,
        "threshold": threshold,
        "codes": s.codes,
        "left": s.goes_left,
    }


def _write_factor(f: Factor) -> Fields:
    return {
        "feature": f.feature,
        "is_missing": f.is_missing,
        "categories": f.categories,
        "between": f.between,
        "number": (f.offset, f.log, f.center, f.power),
        "missing": f.missing,
        "if_missing": f.if_missing,
    }


def _read_factor(f: Fields) -> Factor:
    offset, log, center, power = f["number"]
    test = f["is_missing"], f["categories"], f["between"]
    return Factor(f["feature"], *test, offset, log, center, power, f["missing"], f["if_missing"])


def _write_score(m: LinearScore) -> Fields:
    return _head(m) | {
        "terms": m.terms,
        "coefficients": m.coefficients,
        "intercept": m.intercept,
        "link": m.link,
        "calibration": m.calibration,
    }


def _read_score(f: Fields) -> LinearScore:
    return LinearScore(
        f["features"],
        read_target(f["classes"]),
        f["terms"],
        f["coefficients"],
        f["intercept"],
        rows=f["rows"],
        link=f["link"],
        calibration=f["calibration"],
    )


def _write_mean(m: MeanModel) -> Fields:
    """The members' features are stored once."""
    return _head(m) | {"members": tuple(member.under(()) for member in m.members), "weights": m.weights}


def _read_mean(f: Fields) -> MeanModel:
    mean = MeanModel(f["features"], read_target(f["classes"]), f["members"], f["weights"], rows=f["rows"])
    return mean.under(mean.features)


CODECS: list[Codec[Any]] = [
    Codec("Forest", TreeEnsemble, None, _read_forest),
    Codec("TreeEnsemble", TreeEnsemble, _write_ensemble, _read_ensemble),
    Codec(
        "Surrogate",
        Surrogate,
        _write_surrogate,
        lambda f: Surrogate(f["node"], f["feature"], float(f["threshold"]), f["codes"], f["left"]),
    ),
    Codec("Factor", Factor, _write_factor, _read_factor),
    Codec("LinearScore", LinearScore, _write_score, _read_score),
    Codec("MeanModel", MeanModel, _write_mean, _read_mean),
    Codec(
        "MergedModel",
        MergedModel,
        lambda m: {"whole": m.whole, "classes": m.classes, "places": m.places},
        lambda f: MergedModel.of(f["whole"], f["classes"], f["places"]),
    ),
]
_CONTAINER = Container([*data_codecs.CODECS, *predictor_codecs.CODECS, *CODECS])


def dump_source_model(model: SourceModel) -> bytes:
    return _CONTAINER.dump(model)


def load_source_model(content: bytes) -> SourceModel:
    return _CONTAINER.load(content, SourceModel, "source")  # type: ignore[type-abstract]
