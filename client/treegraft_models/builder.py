"""The one place where a model is validated, whatever format it came from. Errors name the part at fault."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np

from treegraft_models.description import LEAF, NODE, UNSTATED, Description, Member, Trees
from treegraft_models.errors import ModelError, show
from treegraft_models.floats import LARGEST, widen
from treegraft_models.model import Model
from treegraft_models.scores import Curve, Json, Score
from treegraft_models.trees import Cell, Leaf, Split, Test, Tree

Limit = Literal["columns", "classes", "nodes", "terms", "cells", "nesting"]

MAX_MEMBERS = 1000
_MAX_COUNT = 1e18  # Far enough from overflow that counts can be summed and squared.
_MAX_VALUE = 1e50  # The same, for leaf values and coefficients.
_TESTS = ("is_missing", "category", "categories", "between")
_CURVE = ("offset", "log", "center", "power")


def build(
    model: Model,
    key: Callable[[Cell], Hashable] = lambda value: value,
    check_limit: Callable[[Limit, int], None] = lambda limit, count: None,
) -> Description:
    """Validate the model. Two categories are one if they have the same `key`."""
    return _Builder(model, key, check_limit).build()


@contextmanager
def _within(part: str | None) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{part}: {error}" if part else str(error)) from None


def _number(value: float, name: str, low: float = -_MAX_VALUE, high: float = _MAX_VALUE) -> float:
    if not low <= value <= high:
        within = f" from {low:g} to {high:g}" if high < LARGEST else ""
        raise ModelError(f'"{name}" must be a finite number{within}, not {show(value)}.')
    return float(value)


class _Builder:
    def __init__(
        self, model: Model, key: Callable[[Cell], Hashable], check_limit: Callable[[Limit, int], None]
    ) -> None:
        self.model, self.key, self.check_limit = model, key, check_limit
        self.spent: Counter[Limit] = Counter()
        self.columns: dict[str, int] = {}
        self.codes: list[dict[Hashable, int] | None] = []  # None for a feature of numbers
        self.outputs = len(model.header.get("outputs") or model.classes or [None])
        # Rounding is a property of the whole model, so it is kept only if all that compares numbers rounds.
        self.float32 = not any(score.terms for score in model.scores) and {True} == {
            test.float32 for test in _tests(model.scores) if test.threshold < math.inf
        }
        self.widen = cache(widen)

    def charge(self, limit: Limit, count: int) -> None:
        self.spent[limit] += count
        self.check_limit(limit, self.spent[limit])

    def build(self) -> Description:
        model, scores = self.model, self.model.scores
        self.charge("columns", len(model.features))
        self.charge("classes", self.outputs)
        header: Json = {"precision": "float32" if self.float32 else "float64"}
        header["features"] = [self.feature(feature) for feature in model.features]
        header |= {"target": "quantity"} if model.classes is None else self.classes(model.classes)
        header |= model.header
        if "rows" in header:
            _number(header["rows"], "rows", 1, _MAX_COUNT)
        if "baseline" in header:
            self.check_baseline(header["baseline"])
        if not 0 < len(scores) <= MAX_MEMBERS:
            raise ModelError(f'"mean" takes 1 to {MAX_MEMBERS:,} models, not {len(scores):,}.')
        if not any(score.weight for score in scores):
            raise ModelError('The weights in "mean" are all zero.')
        members = []
        for index, score in enumerate(scores):
            with _within(f"Model {index} of the mean" if len(scores) > 1 else None):
                members.append(self.member(score))
        return {"header": header, "members": members}

    def check_baseline(self, points: Sequence[Json]) -> None:
        if self.model.header.get("target") != "event":
            raise ModelError('Only a model with "target": "event" can have a "baseline".')
        if not points:
            raise ModelError('"baseline" needs at least one point. Leave it out if the model only ranks.')
        self.charge("nodes", len(points))
        time, survival = 0.0, 1.0
        for index, point in enumerate(points):
            with _within(f"Point {index} of the baseline"):
                if not time < point["time"] <= _MAX_VALUE:
                    raise ModelError(
                        f"times must be positive and increasing, but {point['time']:g} follows {time:g}."
                    )
                if not 0 < point["survival"] <= 1:
                    raise ModelError(f'"survival" must be above 0 and at most 1, not {point["survival"]:g}.')
                if point["survival"] > survival:
                    raise ModelError(
                        f'"survival" cannot rise, but {point["survival"]:g} follows {survival:g}. '
                        "It is the chance of no event, which is 1 minus the risk."
                    )
            time, survival = point["time"], point["survival"]
        if survival == 1:
            raise ModelError('"survival" is 1 throughout the baseline, so every risk would be 0.')

    def feature(self, feature: Json) -> Json:
        name, categories = feature["name"], feature.get("categories")
        if not isinstance(name, str) or not name.strip():
            raise ModelError(f"Feature {len(self.codes)} needs a name.")
        if self.columns.setdefault(name, len(self.codes)) != len(self.codes):
            raise ModelError(f"The feature {show(name)} is listed twice.")
        with _within(f"The feature {show(name)}"):
            if feature["type"] == "category" and not feature.get("coded"):
                if categories is None or len(feature) > 3:
                    raise ModelError('a category needs a list of "categories", and takes nothing else.')
                self.codes.append(self.distinct(categories, "categories"))
                return feature
            if categories:
                raise ModelError('a number cannot have "categories".')
            self.codes.append(None)
            if feature.get("min", -math.inf) > feature.get("max", math.inf):
                raise ModelError('its "min" is above its "max".')
            numbers = feature.keys() - {"name", "type", "categories", "coded"}
            return feature | {key: _number(feature[key], key, -LARGEST, LARGEST) for key in numbers}

    def classes(self, classes: Sequence[Cell]) -> Json:
        if not classes:
            raise ModelError('The model needs at least one class, or "target": "quantity".')
        with _within("The model"):
            known = self.distinct(classes, "classes")
        merged = [value for value in self.model.header.get("outputs", classes) if value is not None]
        if not all(map(_is_value, merged)) or set(map(self.key, merged)) != known.keys():
            raise ModelError('"outputs" must name each of the "classes", and nothing else but null.')
        return {"classes": list(classes)}

    def distinct(self, values: Sequence[Cell], name: str) -> dict[Hashable, int]:
        places: dict[Hashable, int] = {}
        for place, value in enumerate(values):
            if not _is_value(value):
                raise ModelError(f'"{name}" takes text, numbers and booleans, not {show(value)}.')
            if (first := places.setdefault(self.key(value), place)) != place:
                raise ModelError(f'"{name}" has one value twice: {show(values[first])} and {show(value)}.')
        return places

    def column(self, name: str) -> int:
        if name not in self.columns:
            raise ModelError(f'the feature {show(name)} is unknown: it is not among "features".')
        return self.columns[name]

    def codes_of(self, name: str, categories: Sequence[Cell]) -> tuple[int, ...]:
        if (known := self.codes[self.column(name)]) is None:
            raise ModelError(f"{show(name)} is a number, so it has no categories.")
        self.charge("cells", len(categories))
        found = [known.get(self.key(value)) if _is_value(value) else None for value in categories]
        if None in found:
            raise ModelError(f"{show(categories[found.index(None)])} is not a category of {show(name)}.")
        return tuple(code for code in dict.fromkeys(found) if code is not None)

    def require_number(self, name: str, needed: str) -> None:
        if self.codes[self.column(name)] is not None:
            raise ModelError(f"{show(name)} is a category, so this needs {needed}.")

    def member(self, score: Score) -> Member:
        width = len(score.base)
        if self.model.header.get("target") == "event":
            link = "cloglog" if "baseline" in self.model.header else "rank"
            if score.link not in ("identity", link) or score.calibration:
                raise ModelError(
                    'The sum of a model with "target": "event" is the log of the relative hazard, so it '
                    'takes no "link" or "calibration". Without a "baseline", it only ranks.'
                )
            score = replace(score, link=link)
        if width != self.outputs and (width, self.outputs) != (1, 2):
            raise ModelError(f"The model must give {_wanted(self.outputs)}.")
        if score.link == "softmax" and self.model.classes is None:
            raise ModelError("A quantity cannot have the link 'softmax'.")
        if score.link == "rank" and (width > 1 or score.calibration or len(self.model.scores) > 1):
            raise ModelError('The link "rank" is for one sum, with no "calibration" and no "mean".')
        if len(score.calibration) not in (0, width):
            raise ModelError(f'"calibration" must list one curve for each output, that is, {width}.')
        self.charge("cells", len(score.terms) * width)
        scale, terms = score.scale or [1.0] * width, []
        for index, (term, weights) in enumerate(score.terms):
            with _within(f"Term {index}"):
                if len(weights) != width:
                    raise ModelError(f'"coefficient" must give {_wanted(width)}.')
                scaled = [_number(w * by, "coefficient") for w, by in zip(weights, scale, strict=True)]
                terms.append((self.factors(term), scaled))
        return {
            "base": [_number(number, "base" if score.trees else "intercept") for number in score.base],
            "trees": _TreeBuilder(self, score).build() if score.trees else None,
            "terms": terms,
            "link": score.link,
            "calibration": [self.curve(curve) for curve in score.calibration],
            "weight": _number(score.weight, "weight", 0, _MAX_COUNT),
        }

    def curve(self, curve: Curve) -> tuple[list[float], list[float]]:
        self.charge("nodes", len(curve.x))
        x, y = ([_number(number, "calibration") for number in part] for part in curve)
        if not 0 < len(x) == len(y) or x != sorted(x):
            raise ModelError('A curve in "calibration" needs one "y" for each "x", in increasing order.')
        return x, y

    def factors(self, term: Json | None) -> list[Json]:
        factors: list[Json] = []
        while term:
            self.charge("terms", 1)
            self.check_limit("nesting", len(factors))
            factors.append(self.factor(term))
            term = term.get("times")
        return factors

    def factor(self, item: Json) -> Json:
        name = item["feature"]
        stated = (key for key in (*_TESTS, *_CURVE) if key in item)
        test, *others = [key for key in stated if item[key] or key not in ("is_missing", "log")] or [""]
        if test in _TESTS and others:
            raise ModelError(f'with "{test}", the term cannot have {others[0]!r}.')
        factor: Json = {"feature": self.column(name)}
        if "if_missing" in item:
            factor["if_missing"] = _number(item["if_missing"], "if_missing")
        if test == "is_missing":
            return factor | {"is_missing": True}
        if test in ("category", "categories"):
            codes = self.codes_of(name, [item[test]] if test == "category" else item[test])
            if "missing" in item:
                factor.setdefault("if_missing", float(self.codes_of(name, [item["missing"]])[0] in codes))
            return factor | {"categories": codes}
        self.require_number(name, 'a "category"')
        if type(item.get("missing", 0)) in (str, bool):
            raise ModelError(f'"missing" must be a number, not {show(item["missing"])}.')
        if test == "between":
            low, high = (None if end is None else _number(end, "between") for end in item["between"])
            if low is not None and high is not None and low > high:
                raise ModelError('"between" must have its lower end first.')
            factor["between"] = low, high
        numbers = (key for key in ("offset", "center", "power", "missing") if key in item)
        return factor | {key: _number(item[key], key) for key in numbers} | {"log": bool(item.get("log"))}

    def test(self, test: Test) -> tuple[int, float, tuple[int, ...]]:
        """The column, the threshold and the category codes."""
        name, threshold, categories, float32 = test
        if categories is not None:
            return self.column(name), math.nan, self.codes_of(name, categories)
        if threshold != math.inf:
            self.require_number(name, '"categories", not a "threshold"')
            _number(threshold, "threshold", -LARGEST, LARGEST)
            threshold = self.widen(threshold) if float32 and not self.float32 else threshold
        return self.column(name), float(threshold), ()


class _TreeBuilder:
    """Gathers the nodes of one score's trees into arrays."""

    def __init__(self, builder: _Builder, score: Score) -> None:
        self.builder, self.score = builder, score
        self.roots: list[int] = []
        self.nodes: list[tuple[int, float, int, int, int, int, float]] = []
        self.codes: list[int] = []
        self.values: list[Sequence[float]] = []
        self.surrogates: list[tuple[int, int, float, tuple[int, ...], bool]] = []
        self.width = builder.outputs if score.counted else len(score.base)
        # A boosted model of many classes would otherwise be mostly zeros.
        boosted = self.width > 1 and score.link != "identity" and not any(map(_has_surrogates, score.trees))
        self.compact = boosted and all(tree.output is not None for tree in score.trees)

    def build(self) -> Trees:
        score, size = self.score, sum(len(tree.nodes) for tree in self.score.trees)
        self.builder.charge("nodes", size)
        self.builder.charge("cells", (size + len(score.trees)) // 2 * (1 if self.compact else self.width))
        for tree in score.trees:
            self.add_tree(tree)
        nodes, values = np.array(self.nodes, NODE), np.array(self.values, np.float64)
        leaves = np.flatnonzero(nodes["feature"] == LEAF)
        self.check_shape(nodes)

        outputs = [tree.output or 0 for tree in score.trees] if self.compact else None
        counted = score.counted and score.scale is None and not score.calibration
        if score.counted:
            valid = ((values >= 0) & (values <= _MAX_COUNT)).all(axis=1)
            self.refuse(leaves[~valid], f'"counts" cannot be negative or above {_MAX_COUNT:g}.')
            self.refuse(leaves[~values.any(axis=1)], '"counts" are all zero.')
            nodes["cover"][leaves] = totals = values.sum(axis=1)
            values = values if counted else values[:, -len(score.base) :] / totals[:, None]
        if score.scale is not None and outputs:
            values *= np.take(score.scale, outputs)[np.searchsorted(self.roots, leaves, "right") - 1, None]
        elif score.scale is not None:
            values *= score.scale
        self.refuse(
            leaves[~(abs(values) <= _MAX_VALUE).all(axis=1)], f'"value" must be within ±{_MAX_VALUE:g}.'
        )
        valid = (nodes["cover"] >= 0) & (nodes["cover"] <= _MAX_COUNT * self.width)
        self.refuse(np.flatnonzero(~valid), f'"cover" cannot be negative or above {_MAX_COUNT:g}.')
        return {
            "roots": self.roots,
            "nodes": nodes,
            "codes": self.codes,
            "values": np.ascontiguousarray(values),
            "outputs": outputs,
            "surrogates": self.surrogates,
            "counted": counted,
            "combine": score.combine,
        }

    def add_tree(self, tree: Tree) -> None:
        position, root = len(self.roots), len(self.nodes)
        self.roots.append(root)
        if not tree.nodes:
            raise ModelError(f"Tree {position} needs at least one node.")
        if tree.output is not None and not 0 <= tree.output < self.width:
            raise ModelError(f'Tree {position} has the "output" {tree.output}, not 0 to {self.width - 1}.')
        try:
            for node in tree.nodes:
                if isinstance(node, Leaf):
                    self.add_leaf(node, tree.output)
                else:
                    self.add_split(node, root, len(tree.nodes))
        except ModelError as error:
            self.refuse([len(self.nodes)], str(error))

    def add_leaf(self, leaf: Leaf, output: int | None) -> None:
        value, width = leaf.value, self.width if output is None else 1
        if len(value) != width:
            raise ModelError(f"the leaf must give {_wanted(width)}.")
        if output is not None and not self.compact:
            value = [value[0] if place == output else 0.0 for place in range(self.width)]
        self.values.append(value)
        self.nodes.append((LEAF, math.nan, LEAF, LEAF, False, len(self.codes), leaf.cover or 0.0))

    def add_split(self, split: Split, root: int, size: int) -> None:
        test, left, right, missing_left, surrogates = split
        if not (0 <= left < size and 0 <= right < size):
            raise ModelError(f"its children are {left} and {right}, but the nodes are 0 to {size - 1}.")
        column, threshold, codes = self.builder.test(test)
        for other, goes_left in surrogates:
            self.builder.charge("nodes", 1)
            self.surrogates.append((len(self.nodes), *self.builder.test(other), goes_left))
        self.codes += codes
        side = UNSTATED if missing_left is None else missing_left
        self.nodes.append((column, threshold, root + left, root + right, side, len(self.codes), 0.0))

    def check_shape(self, nodes: Any) -> None:
        """Every node must be reached from its root by exactly one path."""
        splits = np.flatnonzero(nodes["feature"] != LEAF)
        children = np.concatenate([nodes["left"][splits], nodes["right"][splits]])
        arrivals = np.bincount(np.concatenate([children, self.roots]), minlength=len(nodes))
        for child in np.flatnonzero(arrivals > 1)[:1]:
            parents = np.sort(np.tile(splits, 2)[children == child])[::-1]
            self.refuse(parents, "it has a child that is reached twice. A tree has no cycle or shared node.")
        ancestors = np.arange(len(nodes))
        ancestors[children] = np.tile(splits, 2)
        for _ in range(len(nodes).bit_length()):  # Each round doubles how far up it looks.
            ancestors = ancestors[ancestors]
        self.refuse(np.flatnonzero(~np.isin(ancestors, self.roots)), "it is unreachable from the root.")

    def refuse(self, nodes: Any, message: str) -> None:
        """Raise for the first of these nodes, if there is one."""
        if len(nodes):
            tree = int(np.searchsorted(self.roots, nodes[0], "right")) - 1
            raise ModelError(f"Tree {tree}, node {nodes[0] - self.roots[tree]}: {message}")


def _tests(scores: Sequence[Score]) -> Iterable[Test]:
    for node in (node for score in scores for tree in score.trees for node in tree.nodes):
        if isinstance(node, Split):
            yield node.test
            for test, _ in node.surrogates:
                yield test


def _has_surrogates(tree: Tree) -> bool:
    return any(isinstance(node, Split) and node.surrogates for node in tree.nodes)


def _is_value(value: Any) -> bool:
    if isinstance(value, int):
        return -(2**63) <= value < 2**64
    return isinstance(value, str) or (isinstance(value, float) and math.isfinite(value))


def _wanted(width: int) -> str:
    return "one number" if width == 1 else f"a number for each of the {width} classes"
