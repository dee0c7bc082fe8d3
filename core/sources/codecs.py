"""The stored form of a source's model."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from core.data import codecs as data_codecs
from core.data.codecs import TARGET, read_target
from core.data.container import Codec, Container, Converted, Fields, plain_codec
from core.predictors import codecs as predictor_codecs
from core.predictors.codecs import StoredNodes
from core.sources.ensemble import TreeEnsemble
from core.sources.linear import Factor, LinearScore
from core.sources.model import AnyMember, SourceModel
from core.trees.surrogates import Surrogate

_MODEL_KEYS = "features", "members", "rows", "outputs", "surrogate", "baseline"
# JSON has no NaN or infinity, so such a threshold is text.
_THRESHOLD = Converted("threshold", lambda number: number if math.isfinite(number) else str(number), float)


def _write_trees(trees: TreeEnsemble) -> Fields:
    """Counts give both the cover and the values."""
    fields = {key: getattr(trees, key) for key in ("precision", "combine", "surrogates", "weight")}
    if trees.counts is not None:
        return fields | {"nodes": StoredNodes(trees.nodes, trees.counts)}
    keys = "values", "base", "link", "calibration", "has_cover", "is_forest", "outputs"
    return fields | {"nodes": StoredNodes.of(trees.nodes)} | {key: getattr(trees, key) for key in keys}


def _read_trees(fields: Fields) -> TreeEnsemble:
    stored = fields.pop("nodes")
    if "values" in fields:
        return TreeEnsemble(stored.nodes, **fields)
    return TreeEnsemble.from_counts(stored.nodes, stored.counts, **fields)


def _write_factor(f: Factor) -> Fields:
    keys = "feature", "is_missing", "categories", "between", "missing", "if_missing"
    return {key: getattr(f, key) for key in keys} | {"number": (f.offset, f.log, f.center, f.power)}


def _read_factor(fields: Fields) -> Factor:
    offset, log, center, power = fields.pop("number")
    return Factor(offset=offset, log=log, center=center, power=power, **fields)


def _read_older(read_members: Callable[[Fields], Iterable[AnyMember]]) -> Callable[[Fields], SourceModel]:
    """Formats 1 and 2 had a kind of model for each kind of member, and did not store what is a forest."""

    def read(fields: Fields) -> SourceModel:
        features, classes, rows = fields.pop("features"), fields.pop("classes"), fields.pop("rows", None)
        return SourceModel.of(features, read_target(classes), *read_members(fields), rows=rows)

    return read


def _older_trees(fields: Fields) -> list[AnyMember]:
    return [replace(_read_trees(fields), is_forest=fields.get("counts") is not None)]


def _older_mean(fields: Fields) -> list[AnyMember]:
    pairs = zip(fields["members"], fields["weights"], strict=True)
    return [replace(model.members[0], weight=weight) for model, weight in pairs]


CODECS: list[Codec[Any]] = [
    plain_codec("SourceModel", SourceModel, *_MODEL_KEYS, classes=TARGET),
    Codec("TreesMember", TreeEnsemble, _write_trees, _read_trees),
    plain_codec(
        "LinearMember", LinearScore, "terms", "coefficients", "intercept", "link", "calibration", "weight"
    ),
    plain_codec("Surrogate", Surrogate, "node", "feature", "codes", threshold=_THRESHOLD, left="goes_left"),
    Codec("Factor", Factor, _write_factor, _read_factor),
    Codec("Forest", SourceModel, None, _read_older(lambda f: [_read_trees(f)])),
    Codec("TreeEnsemble", SourceModel, None, _read_older(_older_trees)),
    Codec("LinearScore", SourceModel, None, _read_older(lambda f: [LinearScore(**f)])),
    Codec("MeanModel", SourceModel, None, _read_older(_older_mean)),
    Codec("MergedModel", SourceModel, None, lambda f: f["whole"].merge_classes(f["classes"], f["places"])),
]
_CONTAINER = Container([*data_codecs.CODECS, *predictor_codecs.CODECS, *CODECS])


def dump_source_model(model: SourceModel) -> bytes:
    return _CONTAINER.dump(model)


def load_source_model(content: bytes) -> SourceModel:
    return _CONTAINER.load(content, SourceModel, "source")
