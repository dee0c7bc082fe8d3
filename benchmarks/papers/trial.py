"""One split of the data: what a method is given, and the test labels that are kept from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Classes
from core.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Problem:
    """The target's labelled rows, the sources, and the rows `x` to classify, all under one schema."""

    target: Rows
    sources: tuple[Rows, ...]
    x: Floats
    seed: int


Learner = Callable[[Problem], Floats]
"""Returns (rows of x, classes) scores. The largest in a row is the predicted class."""


@dataclass(frozen=True)
class Trial:
    problem: Problem
    truth: Ints


def pose(target: Rows, sources: Sequence[Rows], test: Rows, seed: int) -> Trial:
    return Trial(Problem(target, tuple(sources), test.x, seed), test.y)


def deal(rows: Rows, sizes: Sequence[int], rng: np.random.Generator) -> list[Rows]:
    """Random parts of these sizes, which share no row. The last is short if the rows run out."""
    parts = np.split(rng.permutation(len(rows)), np.cumsum(sizes))
    return [rows.take(part) for part in parts[:-1]]


def join(parts: Sequence[Rows]) -> Rows:
    x, y = np.concatenate([part.x for part in parts]), np.concatenate([part.y for part in parts])
    return replace(parts[0], x=x, y=y)


def numeric_rows(x: Floats, y: Ints, class_count: int = 2) -> Rows:
    features = tuple(Feature(f"x{column}", "number") for column in range(x.shape[1]))
    return Rows(features, Classes(tuple(range(class_count))), np.ascontiguousarray(x), y.astype(np.int32))


def transformed(trial: Trial, fit: Callable[[Floats], Callable[[Floats], Floats]]) -> Trial:
    """The trial in new features, by a map that is fitted to its training rows alone."""
    problem = trial.problem
    apply = fit(join([problem.target, *problem.sources]).x)
    target, *sources = (
        numeric_rows(apply(rows.x), rows.y, len(rows.classes)) for rows in (problem.target, *problem.sources)
    )
    return Trial(Problem(target, tuple(sources), apply(problem.x), problem.seed), trial.truth)
