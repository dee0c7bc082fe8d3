"""Small tasks, sources and trees for the tests of the mathematics."""

from dataclasses import replace

import numpy as np

from core.data.rows import Rows
from core.data.schema import Feature, sort_values
from core.data.target import UNLABELLED, Classes, Quantity
from core.methods.table import METHODS, train
from core.numerics.progress import quietly
from core.sources.ensemble import TreeEnsemble
from core.sources.fitting import fit_source
from core.sources.model import SourceModel
from core.sources.source import Source
from core.trees.nodes import LEAF, Nodes


def table(labels, **columns):
    """Rows from lists. None is a gap, and a column with text in it is a category."""
    features, encoded = [], []
    for name, cells in columns.items():
        if any(isinstance(cell, str) for cell in cells):
            known = sort_values({str(cell) for cell in cells if cell is not None})
            features.append(Feature(name, "category", known))
            encoded.append([None if cell is None else known.index(cell) for cell in cells])
        else:
            features.append(Feature(name, "number"))
            encoded.append(cells)
    labels = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    classes = sort_values(set(labels) - {None})
    y = np.array([UNLABELLED if label is None else classes.index(label) for label in labels], np.int32)
    return Rows(tuple(features), Classes(classes), np.array(encoded, float).T.copy(), y)


def numbers(x, labels):
    """Rows from a matrix, whose columns are named x0, x1 and so on."""
    return table(labels, **{f"x{index}": column for index, column in enumerate(np.transpose(x))})


def diagonal(x):
    return np.where(x[:, 0] + x[:, 1] > 0, "b", "a")


def inverted(x):
    return diagonal(-x)


def three_bands(x):
    return np.array(["a", "b", "c"])[np.digitize(x[:, 0] + x[:, 1], [-0.6, 0.6])]


def draw(count, seed, rule=diagonal, *, width=3, noise=0.0, shift=0.0):
    """Normal rows labelled by `rule`. A share `noise` of the labels is shuffled."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, width)) + shift
    labels = rule(x)
    noisy = rng.random(count) < noise
    labels[noisy] = rng.permutation(labels[noisy])
    return numbers(x, labels)


def amounts(count, seed, rule=lambda x: x[:, 0] + x[:, 1], *, noise=0.3, width=3):
    """Normal rows whose label is the quantity `rule`, plus noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, width))
    return replace(numbers(x, [None] * count), target=Quantity(), y=rule(x) + noise * rng.normal(size=count))


def source(name, rows, *, withheld=False, learner="tree"):
    return Source(name, 1, fit_source(rows, learner), None if withheld else rows.labelled())


def fit(method, task, sources, **params):
    """Train by the public route, without the evidence unless it is asked for."""
    return train(method, task, sources, METHODS[method].params(**{"evaluate": False} | params), quietly)


def probabilities(trained, rows):
    return trained.model.predict(rows.under(trained.model.features, trained.model.target).x)


def margins(trained, rows):
    model = trained.model
    return model.probabilities_and_margins(rows.under(model.features, model.target).x)[1]


def accuracy(trained, rows):
    truth = rows.under(trained.model.features, trained.model.target).y
    return (probabilities(trained, rows).argmax(axis=1) == truth).mean()


def split(feature, test, left, right, missing_left=False):
    """A node for `forest_of`. `test` is a threshold or a set of categories; a leaf is a list of counts."""
    return {"feature": feature, "test": test, "left": left, "right": right, "missing_left": missing_left}


def forest_of(features, classes, *trees, precision="float64"):
    """Nested trees as a source's model, without recursion."""
    names = [feature.name for feature in features]
    flat, roots, children = [], [], {}
    for tree in trees:
        roots.append(len(flat))
        flat.append(tree)
        position = roots[-1]
        while position < len(flat):
            if isinstance(flat[position], dict):
                children[position] = len(flat), len(flat) + 1
                flat += [flat[position]["left"], flat[position]["right"]]
            position += 1
    feature, threshold = np.full(len(flat), LEAF, np.int32), np.zeros(len(flat))
    left, right = np.full((2, len(flat)), -1, np.int32)
    missing_left, counts = np.zeros(len(flat), bool), np.zeros((len(flat), len(classes)))
    sets = [[] for _ in flat]
    for index, node in reversed(list(enumerate(flat))):
        if index not in children:
            counts[index] = node
            continue
        feature[index], missing_left[index] = names.index(node["feature"]), node["missing_left"]
        left[index], right[index] = children[index]
        counts[index] = counts[left[index]] + counts[right[index]]
        if isinstance(node["test"], set):
            sets[index] = sorted(map(features[feature[index]].categories.index, node["test"]))
        threshold[index] = np.nan if isinstance(node["test"], set) else node["test"]
    set_start = np.cumsum([0, *map(len, sets)], dtype=np.int32)
    set_codes = np.array([code for codes in sets for code in codes], np.int32)
    arrays = feature, threshold, left, right, missing_left, set_start, set_codes, counts.sum(axis=1)
    trees = TreeEnsemble.from_counts(Nodes(np.array(roots, np.int32), *arrays), counts, precision)
    return SourceModel.of(tuple(features), Classes(tuple(classes)), trees)


def model_of(rows, forest):
    """Trees that were fitted to `rows`, as a source's model."""
    return SourceModel.of(rows.features, rows.target, TreeEnsemble(*forest))


def random_rows(rng, count):
    """Some of a fixed stock of features and classes, in any order, with gaps and constant columns."""
    stock = {
        "u": lambda: rng.integers(10, size=count) / 10,
        "v": lambda: rng.normal(size=count),
        "w": lambda: np.full(count, rng.integers(3) / 10),
        "colour": lambda: rng.choice(rng.choice(["red", "green", "blue", "grey"], 3, replace=False), count),
        "size": lambda: rng.choice(["small", "large"], count),
    }
    columns = {}
    for name in rng.permutation(list(stock))[: rng.integers(3, 6)].tolist():
        gaps = rng.random(count) < rng.choice([0, 0.2])
        columns[name] = [
            None if gap else cell for gap, cell in zip(gaps, stock[name]().tolist(), strict=True)
        ]
    return table(rng.choice(rng.choice(list("abcd"), 3, replace=False), count), **columns)


def random_tree(rng, features, class_count, depth):
    """It may repeat a test, have a branch that nothing reaches, or split off the missing values."""
    if depth == 0 or rng.random() < 0.15:
        return (rng.integers(4, size=class_count) + np.eye(class_count)[rng.integers(class_count)]).tolist()
    feature = features[rng.integers(len(features))]
    if feature.type == "category":
        test = {category for category in feature.categories if rng.random() < 0.5}
    else:
        test = np.inf if rng.random() < 0.1 else rng.integers(-2, 11) / 10
    left, right = (random_tree(rng, features, class_count, depth - 1) for _ in range(2))
    return split(feature.name, test, left, right, rng.random() < 0.5)


def random_forest(rng, like):
    trees = [random_tree(rng, like.features, len(like.classes), 4) for _ in range(rng.integers(1, 4))]
    return forest_of(like.features, like.classes, *trees, precision=str(rng.choice(["float32", "float64"])))
