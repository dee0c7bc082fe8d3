"""Both similarities against brute force, and against figures worked by hand."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from core.data.schema import Feature
from core.methods.stdt.scoring import score
from core.sources.alignment import align
from core.sources.fitting import fit_source, fit_target
from core.sources.source import Source
from tests.core.builders import (
    fit,
    forest_of,
    model_of,
    probabilities,
    random_forest,
    random_rows,
    source,
    split,
    table,
)
from tests.core.tree_reference import leaf_frequencies, leaves_of, records

X = (Feature("x", "number"),)


def shared_names(task, other):
    def filled(rows):
        return {name for record in records(rows) for name, value in record.items() if value is not None}

    return filled(task) & filled(other.rows) & {feature.name for feature in other.model.features}


def brute_constituent(task, other, with_classes):
    target, shared = model_of(task, fit_target(task)), shared_names(task, other)

    def distribution(rows, root):
        mass = Counter()
        for record, label in zip(records(rows), rows.y, strict=True):
            record = {name: record[name] for name in shared}
            for ours, our_share in leaves_of(target, 0, record).items():
                for theirs, their_share in leaves_of(other.model, root, record).items():
                    key = ours, theirs, rows.classes[label] if with_classes else None
                    mass[key] += our_share * their_share / len(rows)
        return mass

    pairs = [
        (distribution(task.labelled(), r), distribution(other.rows, r)) for r in other.model.trees.nodes.roots
    ]
    return np.mean([sum(np.sqrt(p[key] * q[key]) for key in p) for p, q in pairs])


def cells(task, name, forests):
    """(a point, its share of the volume) for each piece of one axis that no threshold divides."""
    values = {record[name] for record in records(task)} - {None}
    if len(values) == 1 or isinstance(next(iter(values)), str):
        return [(value, 1 / len(values)) for value in values]
    low, high = min(values), max(values)
    cuts = {
        cut
        for forest in forests
        for feature, cut in zip(forest.trees.nodes.feature, forest.trees.nodes.threshold, strict=True)
        if feature >= 0 and forest.features[feature].name == name and low < cut < high
    }
    return [((a + b) / 2, (b - a) / (high - low)) for a, b in itertools.pairwise(sorted({low, high, *cuts}))]


def brute_path(task, other):
    target, forest, shared = (
        model_of(task, fit_target(task)),
        other.model,
        sorted(shared_names(task, other)),
    )
    volumes = Counter()
    for cell in itertools.product(*(cells(task, name, [target, forest]) for name in shared)):
        record = {name: point for name, (point, _) in zip(shared, cell, strict=True)}
        volume = np.prod([share for _, share in cell]) / len(forest.trees.nodes.roots)
        for ours, our_share in leaves_of(target, 0, record).items():
            for root in forest.trees.nodes.roots:
                for theirs, their_share in leaves_of(forest, root, record).items():
                    volumes[ours, theirs] += volume * our_share * their_share
    assert sum(volumes.values()) == pytest.approx(1)
    total = 0
    for (ours, theirs), volume in volumes.items():
        p = dict(zip(target.classes, leaf_frequencies(target, ours), strict=True))
        q = dict(zip(forest.classes, leaf_frequencies(forest, theirs), strict=True))
        total += volume * sum(np.sqrt(p[label] * q.get(label, 0)) for label in p)
    return total


@pytest.mark.parametrize("seed", range(25))
def test_both_similarities_match_brute_force(seed, monkeypatch):
    if seed % 2:  # As for a large tree, whose leaves take several walks.
        monkeypatch.setattr("core.methods.stdt.path._BOXES_PER_WALK", 2)
    rng = np.random.default_rng(seed)
    task, sources = random_rows(rng, 24), []
    task.y[:3] = -1
    while len(sources) < 3:
        rows = random_rows(rng, 40)
        # The last two have one layout, and so share the work of alignment.
        if len(sources) == 2:
            rows = sources[1].rows.take(rng.integers(40, size=600 if seed < 2 else 30))
        forest = random_forest(rng, rows) if sources else fit_source(rows)
        found, _ = align(task, [Source(f"s{len(sources)}", 1, forest, rows, same_unit=("u", "v", "w"))])
        sources += [one.source for one in found if not one.alignment.mismatched]

    scored = sorted(score(task, sources).sources, key=lambda item: item.name)

    for item, other in zip(scored, sources, strict=True):
        assert item.path_similarity == pytest.approx(brute_path(task, other), abs=1e-6)
        assert item.constituent_similarity == pytest.approx(brute_constituent(task, other, True), abs=1e-9)
        assert item.region_similarity == pytest.approx(brute_constituent(task, other, False), abs=1e-9)


def cut_at(cut, classes="ab"):
    x = (np.arange(1000) + 0.5) / 1000
    return table(np.where(x < cut, *classes), x=x)


@pytest.mark.parametrize(
    ("rows", "expected"), [(cut_at(0.25), 0.75), (cut_at(0.5), 1), (cut_at(0.5, "ba"), 0)]
)
def test_worked_figures(rows, expected):
    (item,) = score(cut_at(0.5), [source("s", rows)]).sources
    assert item.constituent_similarity == pytest.approx(expected)
    assert item.path_similarity == pytest.approx(expected, abs=1e-3)
    assert item.region_similarity == pytest.approx(1)


@pytest.mark.parametrize(("precision", "expected"), [("float64", 1), ("float32", 0)])
def test_a_constant_feature_is_one_point_at_the_sources_precision(precision, expected):
    forest = forest_of(X, "ab", split("x", 0.1, [1, 0], [0, 1]), precision=precision)
    task = table("aaa", x=[0.1] * 3)  # float32 rounds 0.1 up
    assert score(task, [Source("s", 1, forest)]).sources[0].similarity == expected


def test_a_range_wider_than_the_largest_float():
    forest = forest_of(X, "ab", split("x", 0.85e308, [1, 0], [0, 1]))
    task = table("aa", x=[-1.7e308, 1.7e308])
    assert score(task, [Source("s", 1, forest)]).sources[0].similarity == pytest.approx(0.75)


@pytest.mark.parametrize("shares_every_feature", [True, False])
def test_a_chain_5000_nodes_deep(shares_every_feature):
    chain = [0, 1]
    for depth in reversed(range(5000)):
        feature = "x" if shares_every_feature or depth == 0 else "other"
        chain = split(feature, depth / 5000, [1, 0] if depth < 1250 else [0, 1], chain)
    forest = forest_of((*X, Feature("other", "number")), "ab", chain)
    task = cut_at(0.5).take(np.arange(5, 1000, 10))
    deep = Source("deep", 1, forest, task)

    (item,) = score(task, [deep]).sources
    predicted = probabilities(fit("stdt", task, [replace(deep, rows=None)]), table("ab", x=[0.1, 2]))

    assert item.constituent_similarity == pytest.approx(1)
    assert item.path_similarity == pytest.approx(0.75 if shares_every_feature else 0.5, abs=0.01)
    expected = [[1, 0], [0, 1]] if shares_every_feature else [[0.25, 0.75]] * 2
    np.testing.assert_allclose(predicted, expected, atol=1e-3)
    assert forest.predict(np.array([[2.0, 2.0]])).tolist() == [[0, 1]]
