"""Rank sources by their similarity to a task, and weight them by the θ rule."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from core.data.rows import Rows, match_features
from core.errors import InputError
from core.explain.profile import Similarity
from core.methods.params import DEFAULT_THETA, DEFAULT_TOP, Basis
from core.methods.results import Rule
from core.methods.stdt.constituent import Side, constituent_similarity
from core.methods.stdt.path import covering_points, path_similarities, sampled_similarity, space_of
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
    rows_left_out: int = 0  # how many of the task's rows were taken out of the source

    @property
    def name(self) -> str:
        return self.source.name


@dataclass(frozen=True)
class Ranking:
    rule: Rule
    sources: list[Scored]  # best first
    skipped: Sequence[Skipped] = ()

    @property
    def weights(self) -> dict[AlignedSource, float]:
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
    cleaned = {one: rest for one in aligned if (rest := one.without_task_rows())}
    left_out = {(one.name, one.version): one.overlap[0] for one in cleaned}
    if cleaned:
        rests = [cleaned.get(one, one.source) for one in aligned]
        aligned, lost = align(task, rests, replace(request, unreadable=()))
        unaligned += lost
    screened, unrelated = screen(task, aligned, request)
    require_some(screened, unaligned + unrelated)
    ranking = rank(Comparer(task, task, seed=0), screened, theta, basis, top)
    for item in ranking.sources:
        item.rows_left_out = left_out.get((item.name, item.source.version), 0)
    return replace(ranking, skipped=unaligned + unrelated)


def require_labels(task: Rows) -> None:
    if not len(task.labelled()):
        raise InputError("Scoring needs a labelled row, and the task has none. Add one, or train with auto.")


def rank(
    comparer: "Comparer",
    sources: Sequence[AlignedSource],
    theta: float = DEFAULT_THETA,
    basis: Basis = "auto",
    top: int = DEFAULT_TOP,
) -> Ranking:
    """Rank screened sources by their similarity, and apply the θ rule."""
    if basis == "auto":  # The two bases have different scales, so one decision uses only one of them.
        basis = "constituent" if all(one.source.rows is not None for one in sources) else "path"
    scored = comparer.compare(sources, basis)
    scored.sort(key=lambda item: -round(item.similarity, 12))  # It is stable, so ties go to the first name.
    barred = {place for place, item in enumerate(scored) if item.source.contradiction}
    rule, weights = apply_rule([item.similarity for item in scored], theta, top, barred)
    for item, weight in zip(scored, weights, strict=True):
        item.weight = weight
    return Ranking(rule, scored)


def apply_rule(
    similarities: Sequence[float], theta: float, top: int, barred: Collection[int] = ()
) -> tuple[Rule, list[float]]:
    """Apply the θ rule to similarities in descending order, and return its decision and the weights.

    The sources at the `barred` positions count in the mean, but their weight goes to the others.
    """
    best = similarities[:top]
    margin = math.fsum(best[0] - similarity for similarity in best) / len(best)
    single = len(best) == 1 or margin > theta
    eligible = [place for place in range(len(similarities)) if place not in barred]
    chosen = eligible[:1] if single else [place for place in eligible if place < top] or eligible[:1]
    total, weights = math.fsum(similarities[place] for place in chosen), [0.0] * len(similarities)
    for place in chosen:
        weights[place] = similarities[place] / total if total else 1 / len(chosen)
    return Rule("single" if single else "multi", theta, margin, mean=math.fsum(best) / len(best)), weights


class Comparer:
    """Compares sources with a tree that is fitted to some of a task's labelled rows."""

    def __init__(self, task: Rows, rows: Rows, seed: int) -> None:
        self._task, self._space = rows.under(task.features, task.target).imputed(), space_of(task)
        self._tree, self._bandwidth = fit_target(self._task, seed), 0.0
        if not self._task.classes:  # It is half the labels' standard deviation, or else of their size.
            size = float(np.abs(self._task.y).max()) or 1.0
            self._bandwidth = size * (float(np.std(self._task.y / size)) or 1.0) / 2
        self._trees: dict[Pairing, Forest] = {}
        self._sides: dict[tuple[Pairing, bytes], tuple[Side, tuple[Ints, Mapping, Nodes]]] = {}

    def compare(self, sources: Sequence[AlignedSource], basis: Basis) -> list[Scored]:
        paths, bundles = np.empty(len(sources)), list(bundle_sources(sources, len(self._task)))
        for bundle, found in zip(bundles, spread(self._bundle_paths, bundles), strict=True):
            paths[bundle.places] = found
        pairs = list(zip(sources, paths.tolist(), strict=True))
        # More threads pay only for sources with rows, whose comparison runs mostly in compiled code.
        parts = chunks(len(pairs), 64 if any(one.source.rows is not None for one in sources) else len(pairs))
        scored = spread(lambda part: [self._scored(*pair, basis) for pair in pairs[part]], parts)
        return [item for part in scored for item in part]

    def paths(self, forests: Forest, trees: Ints, pairing: Pairing) -> Floats:
        """Return the path similarity of each of several joined forests in the task's columns."""
        task_tree = self._tree_for(pairing)
        return path_similarities(forests, trees, pairing.outputs, task_tree, self._space, self._bandwidth)

    def _bundle_paths(self, bundle: Bundle) -> Floats:
        if joined := bundle.joined():
            return self.paths(*joined, bundle.pairing)
        return np.array(list(map(self._path, bundle.sources)))

    def _path(self, source: AlignedSource) -> float:
        if forest := source.model.forest:
            grafted = Forest(graft(forest.nodes, source.mapping), forest.values)
            return float(self.paths(grafted, np.array([len(forest.nodes.roots)]), source.pairing)[0])
        ours = predict_forest(self._tree_for(source.pairing), self._points)
        return sampled_similarity(ours, source.predictor(self._points), self._bandwidth)

    @cached_property
    def _points(self) -> Floats:
        return covering_points(self._task, self._space)

    def _tree_for(self, pairing: Pairing) -> Forest:
        """Return the task's tree, in which splits on features that the source lacks are ABSENT."""
        if pairing not in self._trees:
            mapping = map_schema(self._task.features, self._task.features, pairing.shared)
            self._trees[pairing] = Forest(graft(self._tree.nodes, mapping), self._tree.values)
        return self._trees[pairing]

    def _scored(self, source: AlignedSource, path: float, basis: Basis) -> Scored:
        if source.source.rows is None:
            return Scored(source, "path", path, path)
        constituent, region = self._constituent(source.source.with_tree, source.pairing)
        if basis == "path":
            return Scored(source, "path", path, path, constituent, region)
        return Scored(source, "constituent", constituent, path, constituent, region)

    def _constituent(self, source: Source, pairing: Pairing) -> tuple[float, float]:
        task, model, rows, key = self._task, source.model, source.rows, (pairing, source.layout)
        assert model.forest is not None
        assert rows is not None
        if key not in self._sides:
            to_task = map_schema(model.features, task.features, pairing.shared)
            ours = _side(task, task.target.match(task.target), to_task, self._tree_for(pairing).nodes)
            shared = np.append(pairing.shared, False)[match_features(rows.features, task.features)]
            to_rows = map_schema(model.features, rows.features, shared)
            task_tree = graft(self._tree.nodes, map_schema(task.features, rows.features, shared))
            self._sides[key] = ours, (rows.target.match(task.target), to_rows, task_tree)
        ours, theirs = self._sides[key]
        return constituent_similarity(model.forest.nodes, ours, _side(rows, *theirs), self._bandwidth)


def _side(rows: Rows, outputs: Ints, source_mapping: Mapping, task_tree: Nodes) -> Side:
    return Side(rows.x, *rows.target.sparse_outputs(rows.y), outputs, source_mapping, task_tree)
