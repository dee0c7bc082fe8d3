"""Ranking sources by their similarity to a task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from core.data.rows import Rows, match_features
from core.errors import InputError
from core.explain.profile import Similarity
from core.methods.params import DEFAULT_THETA, DEFAULT_TOP, Basis
from core.methods.results import Rule
from core.methods.stdt.affinity import bandwidth_of, mean_affinity, spread_points
from core.methods.stdt.boxes import Boxes, box_similarities, boxes_of
from core.methods.stdt.constituent import Side, constituent_similarity
from core.methods.stdt.path import Space, path_similarity, space_of
from core.methods.stdt.rule import apply_rule
from core.numerics.arrays import Floats, Ints
from core.numerics.threads import chunks, spread
from core.sources.alignment import AlignedSource, align
from core.sources.bundles import Bundle, bundle_sources
from core.sources.fitting import fit_target
from core.sources.pairing import Pairing
from core.sources.performance import main_figure
from core.sources.screening import screen
from core.sources.source import DEFAULT_REQUEST, Skipped, Source, SourceRequest, require_some
from core.trees.graft import Mapping, graft, map_schema
from core.trees.nodes import Forest, Nodes
from core.trees.walk import predict_forest

_SOURCES_PER_THREAD = 64
_MOST_BOXED_NODES = 127  # of the task's tree. A larger one takes longer to box than a few sources to walk


@dataclass
class Scored:
    """One source's similarities to a task, and its weight by the θ rule."""

    source: AlignedSource
    basis: Literal["constituent", "path"]
    similarity: float
    path_similarity: float
    constituent_similarity: float | None = None
    region_similarity: float | None = None
    weight: float = 0.0

    @property
    def name(self) -> str:
        return self.source.name


@dataclass(frozen=True)
class Ranking:
    """The result of scoring sources against a task."""

    rule: Rule
    sources: list[Scored]  # best first
    skipped: Sequence[Skipped] = ()

    @property
    def weights(self) -> dict[AlignedSource, float]:
        """Of the sources that have any, best first."""
        return {item.source: item.weight for item in self.sources if item.weight > 0}

    @property
    def similarities(self) -> list[Similarity]:
        return [
            Similarity(s.name, s.source.version, s.similarity, s.basis, main_figure(s.source.performance))
            for s in self.sources
        ]


def score(
    task: Rows,
    sources: Iterable[Source],
    theta: float = DEFAULT_THETA,
    basis: Basis = "auto",
    top: int = DEFAULT_TOP,
    request: SourceRequest = DEFAULT_REQUEST,
) -> Ranking:
    """Align, screen and rank the sources, as training with STDT does."""
    require_labels(task)
    aligned, unaligned = align(task, sources, request, need_rows=basis == "constituent")
    screened, unrelated = screen(task, aligned, request)
    require_some(screened, unaligned + unrelated)
    return replace(rank(task, task, screened, theta, basis, top), skipped=unaligned + unrelated)


def rank(
    task: Rows,
    rows: Rows,
    sources: Sequence[AlignedSource],
    theta: float = DEFAULT_THETA,
    basis: Basis = "auto",
    top: int = DEFAULT_TOP,
    seed: int = 0,
) -> Ranking:
    """Rank screened sources by the labels of `rows`, which are some or all of the task's."""
    if basis == "auto":
        # The two bases have different scales, so one decision uses one of them.
        basis = "constituent" if all(one.source.rows is not None for one in sources) else "path"
    rows = rows.under(task.features, task.target).imputed()
    scored = Comparer(rows, space_of(task), seed).compare_all(sources, basis)
    scored.sort(key=lambda item: -round(item.similarity, 12))  # stable, so ties go to the first name
    barred = {place for place, item in enumerate(scored) if item.source.contradiction}
    rule, weights = apply_rule([item.similarity for item in scored], theta, top, barred)
    for item, weight in zip(scored, weights, strict=True):
        item.weight = weight
    return Ranking(rule, scored)


def require_labels(task: Rows) -> None:
    if not len(task.labelled()):
        raise InputError("Scoring needs a labelled row, and the task has none. Add one, or train with auto.")


class Comparer:
    """Compares sources with the task's tree, which is grafted once for each set of shared features."""

    def __init__(self, labelled: Rows, space: Space, seed: int) -> None:
        self._task, self._space = labelled, space
        self._tree = fit_target(labelled, seed)
        self._bandwidth = bandwidth_of(labelled)
        self._targets: dict[bytes, Forest] = {}
        self._boxes: dict[bytes, Boxes] = {}  # only the last, since a wide task's are large
        self._sides: dict[tuple[Pairing, bytes], tuple[Side, tuple[Ints, Mapping, Nodes]]] = {}

    def compare_all(self, sources: Sequence[AlignedSource], basis: Basis) -> list[Scored]:
        paths, bundles = np.empty(len(sources)), list(bundle_sources(sources, len(self._task)))
        for bundle, found in zip(bundles, spread(self._path_similarities, bundles), strict=True):
            paths[bundle.places] = found
        pairs = list(zip(sources, paths.tolist(), strict=True))
        # Only walking rows stays long enough in compiled code for more threads to pay.
        size = _SOURCES_PER_THREAD if any(one.source.rows is not None for one in sources) else len(sources)
        parts = spread(
            lambda part: [self._compare(*pair, basis) for pair in pairs[part]], chunks(len(pairs), size)
        )
        return [item for part in parts for item in part]

    def compare_small(self, forests: Forest, trees: Ints, pairing: Pairing) -> Floats:
        """The path similarity of joined small forests, which are in the task's columns."""
        key = pairing.shared.tobytes()
        boxes = self._boxes.get(key) or boxes_of(self._target(pairing), self._space)
        self._boxes = {key: boxes}
        return box_similarities(forests, trees, pairing.outputs, boxes, self._bandwidth)

    def _path_similarities(self, bundle: Bundle) -> Floats:
        if len(self._tree.values) <= _MOST_BOXED_NODES and (joined := bundle.joined()):
            return self.compare_small(*joined, bundle.pairing)
        return np.array(list(map(self._path_similarity, bundle.sources)))

    def _compare(self, source: AlignedSource, path: float, basis: Basis) -> Scored:
        if source.source.rows is None:
            return Scored(source, "path", path, path)
        constituent, region = self._constituent_similarity(source.source.with_tree, source.pairing)
        if basis == "path":
            return Scored(source, "path", path, path, constituent, region)
        return Scored(source, "constituent", constituent, path, constituent, region)

    def _path_similarity(self, source: AlignedSource) -> float:
        pairing, forest = source.pairing, source.model.forest
        target = self._target(pairing)
        if forest is not None:
            return path_similarity(
                *forest, pairing.mapping, pairing.outputs, target, self._space, self._bandwidth
            )
        ours, theirs = predict_forest(target, self._points), source.predictor(self._points)
        return mean_affinity(ours, theirs, self._bandwidth)

    @cached_property
    def _points(self) -> Floats:
        return spread_points(self._task, self._space)

    def _target(self, pairing: Pairing) -> Forest:
        if (key := pairing.shared.tobytes()) not in self._targets:
            mapping = map_schema(self._task.features, self._task.features, pairing.shared)
            self._targets[key] = Forest(graft(self._tree.nodes, mapping), self._tree.values)
        return self._targets[key]

    def _constituent_similarity(self, source: Source, pairing: Pairing) -> tuple[float, float]:
        """The source's tree may be one that was fitted to its rows, with other features than its model's."""
        task, model, rows, key = self._task, source.model, source.rows, (pairing, source.layout)
        assert model.forest is not None
        assert rows is not None
        if key not in self._sides:
            shared = np.append(pairing.shared, False)[match_features(rows.features, task.features)]
            to_task = map_schema(model.features, task.features, pairing.shared)
            self._sides[key] = (
                _side(task, task.target.match(task.target), to_task, self._target(pairing).nodes),
                (
                    rows.target.match(task.target),
                    map_schema(model.features, rows.features, shared),
                    graft(self._tree.nodes, map_schema(task.features, rows.features, shared)),
                ),
            )
        ours, theirs = self._sides[key]
        return constituent_similarity(model.forest.nodes, ours, _side(rows, *theirs), self._bandwidth)


def _side(rows: Rows, outputs: Ints, source_mapping: Mapping, target: Nodes) -> Side:
    return Side(rows.x, *rows.target.sparse_outputs(rows.y), outputs, source_mapping, target)
