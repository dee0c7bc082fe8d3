"""Build a source's model from its document. Every format's reader writes a document, so all are checked here.

`schemas` checks each key's type and range, and this module checks that the parts agree with each other.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from app.formats.tree_document.schemas import validate
from app.platform.limits import Limit, Limits
from core.data.follow_up import Baseline
from core.data.schema import UNMATCHED, Feature, value_key
from core.data.target import Classes, empty_target
from core.errors import InputError
from core.predictors.scores import Curve
from core.sources.ensemble import TreeEnsemble
from core.sources.linear import Factor, LinearScore
from core.sources.model import AnyMember, SourceModel
from core.trees.nodes import LEAF, Nodes, average_leaves_upward, sum_leaves_upward
from core.trees.surrogates import Surrogate
from treegraft_models.documents import Json, as_list, stated
from treegraft_models.errors import ModelError, show
from treegraft_models.floats import widen

_MAX_MEMBERS = 1000
_TREE_KEYS = {"trees", "combine", "base"}
_TESTS, _STEPS = ("is_missing", "category", "categories", "between"), ("offset", "log", "center", "power")
_NODE = np.dtype("i4, f8, i4, i4, i1, i4")  # The fields of `Nodes`, from `feature` to `set_start`.
_SIDES = {"left": 1, "right": 0, None: -1}
_LEAST_COVER = 1e-30
_EMPTY_LEAF = 1e-9  # The cover of a leaf that no row reached, as a share of the mean leaf's.


def read_document(document: Any, limits: Limits) -> SourceModel:
    """treegraft/1 is a subset of treegraft/2, so this reads both."""
    try:
        return _Builder(validate(document), limits).model()
    except ModelError as error:
        raise InputError(str(error)) from None


@contextmanager
def _within(part: str | None) -> Iterator[None]:
    """Start any error's message with the name of the part at fault."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{part}: {error}" if part else str(error)) from None


def _forbid(item: Json, keys: set[str], subject: str) -> None:
    if found := item.keys() & keys:
        raise ModelError(f"{subject} cannot have {min(found)!r}.")


def _key(value: Any) -> str:
    """Two classes or categories are one if they have the same key."""
    is_number = -(2**63) <= value < 2**64 if isinstance(value, int) else isinstance(value, float)
    if not isinstance(value, str) and not (is_number and math.isfinite(value)):
        raise ModelError(f"a class or category must be text, a number or a boolean, not {show(value)}.")
    return value_key(value)


def _positions(values: Sequence[Any], name: str) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, value in enumerate(values):
        if (first := positions.setdefault(_key(value), position)) != position:
            raise ModelError(f'"{name}" has one value twice: {show(values[first])} and {show(value)}.')
    return positions


def _wanted(width: int) -> str:
    return "one number" if width == 1 else f"a number for each of the {width} classes"


class _Builder:
    def __init__(self, document: Json, limits: Limits) -> None:
        self.document, self.limits = document, limits
        self.target, self.precision = document["target"], document["precision"]
        self.outputs = len(document.get("outputs") or document.get("classes") or [None])
        self.spent: Counter[Limit] = Counter()
        self.columns: dict[str, tuple[int, dict[str, int] | None]] = {}
        """Each feature's position, and its categories' codes unless it is a number."""

    def charge(self, limit: Limit, count: int) -> None:
        self.spent[limit] += count
        self.limits.check(limit, self.spent[limit], "The model")

    def model(self) -> SourceModel:
        document = self.document
        self.charge("columns", len(document["features"]))
        self.charge("classes", self.outputs)
        features = tuple(self.feature(stated(vars(feature))) for feature in document["features"])
        if self.target != "classes":
            _forbid(document, {"classes", "outputs"}, f'With "target": "{self.target}", the model')
        outputs = self.merged_classes() if self.target == "classes" else None

        bodies = document.get("mean", [document])
        if "mean" in document:
            _forbid(document, _TREE_KEYS | {"linear", "link", "calibration"}, 'Beside "mean", the document')
        if not 0 < len(bodies) <= _MAX_MEMBERS:
            raise ModelError(f'"mean" takes 1 to {_MAX_MEMBERS:,} models, not {len(bodies):,}.')
        members = []
        for index, body in enumerate(bodies):
            with _within(f"Model {index} of the mean" if len(bodies) > 1 else None):
                members.append(self.member(stated(body), len(bodies)))
        if not any(member.weight for member in members):
            raise ModelError('The weights in "mean" are all zero.')
        return SourceModel.of(
            features,
            Classes(tuple(document["classes"])) if self.target == "classes" else empty_target(self.target),
            *members,
            rows=document.get("rows"),
            outputs=outputs,
            surrogate=document.get("surrogate", {}).get("mean_difference"),
            baseline=self.baseline(document["baseline"]) if "baseline" in document else None,
        )

    def feature(self, item: Json) -> Feature:
        name, kind, categories = item.pop("name"), item.pop("type"), item.pop("categories", None)
        if not name.strip():
            raise ModelError(f"Feature {len(self.columns)} needs a name.")
        if name in self.columns:
            raise ModelError(f"The feature {show(name)} is listed twice.")
        coded = item.pop("coded", False) and kind == "category"
        with _within(f"The feature {show(name)}"):
            if kind == "category" and not coded:
                if categories is None or item:
                    raise ModelError('a category needs a list of "categories", and takes nothing else.')
                self.columns[name] = len(self.columns), _positions(categories, "categories")
                return Feature(name, "category", tuple(categories))
            if categories:
                raise ModelError('a number cannot have "categories".')
            if item.get("min", -math.inf) > item.get("max", math.inf):
                raise ModelError('its "min" is above its "max".')
        self.columns[name] = len(self.columns), None
        return Feature(name, "number", coded=coded, **item)

    def merged_classes(self) -> tuple[int, ...] | None:
        """Check the classes, and return the position among them of each of `outputs`, if there are any."""
        if not self.document.get("classes"):
            raise ModelError('The model needs at least one class in "classes", or another "target".')
        with _within("The model"):
            classes = _positions(self.document["classes"], "classes")
            keys = [None if value is None else _key(value) for value in self.document.get("outputs", ())]
        if "outputs" in self.document and set(keys) - {None} != classes.keys():
            raise ModelError('"outputs" must name each of the "classes", and nothing else but null.')
        return tuple(UNMATCHED if key is None else classes[key] for key in keys) or None

    def baseline(self, points: list[Json]) -> Baseline:
        if self.target != "event":
            raise ModelError('Only a model with "target": "event" can have a "baseline".')
        self.charge("nodes", len(points))
        pairs = [(point["time"], point["survival"]) for point in points]
        for index, ((earlier, before), (time, survival)) in enumerate(pairwise([(0, 1), *pairs])):
            if time <= earlier or survival > before:
                raise ModelError(
                    f"Point {index} of the baseline: times must increase and survival cannot rise, but "
                    f"{survival:g} at {time:g} follows {before:g} at {earlier:g}. Survival is 1 − risk."
                )
        if not pairs or pairs[-1][1] == 1:
            raise ModelError('"baseline" needs a "survival" below 1. Leave it out if the model only ranks.')
        times, survivals = np.array(pairs).T.copy()
        return Baseline(times, -np.log(survivals))

    def column(self, name: str) -> tuple[int, dict[str, int] | None]:
        if name not in self.columns:
            raise ModelError(f'the feature {show(name)} is unknown: it is not among "features".')
        return self.columns[name]

    def codes(self, name: str, categories: Sequence[Any]) -> tuple[int, ...]:
        if (known := self.column(name)[1]) is None:
            raise ModelError(f"{show(name)} is a number, so it has no categories.")
        self.charge("cells", len(categories))
        found = [known.get(_key(value), UNMATCHED) for value in categories]
        if UNMATCHED in found:
            raise ModelError(f"{show(categories[found.index(UNMATCHED)])} is not a category of {show(name)}.")
        return tuple(dict.fromkeys(found))

    def member(self, body: Json, members: int) -> AnyMember:
        """One model of the mean, or the only one."""
        linear = stated(body["linear"]) if "linear" in body else None
        if linear is None and not body.get("trees"):
            raise ModelError('The model needs at least one tree in "trees", or a "linear" score.')
        base = self.base(body, linear)
        if len(base) != self.outputs and (len(base), self.outputs) != (1, 2):
            raise ModelError(f"The model must give {_wanted(self.outputs)}.")
        curves = tuple(map(self.curve, body.get("calibration", ())))
        if len(curves) not in (0, len(base)):
            raise ModelError(f'"calibration" must list one curve for each output, that is, {len(base)}.')

        default = "identity"
        if self.target == "event":
            default = "cloglog" if "baseline" in self.document else "rank"
        elif self.target == "classes" and linear:
            default = "logistic" if len(base) == 1 else "softmax"
        link = body.get("link", default)
        if self.target == "event" and (link != default or curves):
            raise ModelError(
                'With "target": "event", the sum is the log of the relative hazard, so the model takes no '
                '"link" or "calibration". Without a "baseline", it only ranks.'
            )
        if self.target == "quantity" and link == "softmax":
            raise ModelError("A quantity cannot have the link 'softmax'.")
        if link == "rank" and (len(base) > 1 or curves or members > 1):
            raise ModelError('A model that only ranks is one sum, with no "calibration" and no "mean".')

        shared = {"link": link, "calibration": curves, "weight": body.get("weight", 1.0)}
        if linear is None:
            return _TreeBuilder(self, body, base, shared).ensemble()
        _forbid(body, _TREE_KEYS, "A linear score")
        self.charge("cells", len(linear["terms"]) * len(base))
        terms, coefficients = [], []
        for index, term in enumerate(linear["terms"]):
            with _within(f"Term {index}"):
                terms.append(self.factors(term))
                coefficients.append(as_list(term["coefficient"]))
                if len(coefficients[-1]) != len(base):
                    raise ModelError(f'"coefficient" must give {_wanted(len(base))}.')
        return LinearScore(tuple(terms), np.reshape(coefficients, (-1, len(base))), base, **shared)

    def base(self, body: Json, linear: Json | None) -> Any:
        """The intercept or base. By default it is zeros: one if two classes have one output between them."""
        given = linear.get("intercept") if linear else body.get("base")
        if given is not None:
            return np.array(as_list(given))
        if linear:
            outputs = [term["coefficient"] for term in linear["terms"]] or [0]
        else:
            tree = body["trees"][0]
            outputs = [
                node["value"] for node in tree["nodes"] if "value" in node and tree.get("output") is None
            ]
        return np.zeros(
            1 if self.outputs == 2 and outputs and len(as_list(outputs[0])) == 1 else self.outputs
        )

    def curve(self, curve: Json) -> Curve:
        self.charge("nodes", len(curve["x"]))
        if not 0 < len(curve["x"]) == len(curve["y"]) or curve["x"] != sorted(curve["x"]):
            raise ModelError('A curve in "calibration" needs one "y" for each "x", in increasing order.')
        return Curve(np.array(curve["x"]), np.array(curve["y"]))

    def factors(self, term: Json | None) -> tuple[Factor, ...]:
        factors: list[Factor] = []
        while term:
            self.charge("terms", 1)
            self.limits.check("nesting", len(factors), "The model")
            factors.append(self.factor(stated(term)))
            term = term.get("times")
        return tuple(factors)

    def factor(self, item: Json) -> Factor:
        name, if_missing = item["feature"], item.get("if_missing")
        column, categories = self.column(name)
        keys = [key for key in _TESTS + _STEPS if key in item]
        test, *others = [key for key in keys if item[key] or key not in ("is_missing", "log")] or [""]
        if test in _TESTS and others:
            raise ModelError(f'with "{test}", the term cannot have {others[0]!r}.')
        if test == "is_missing":
            return Factor(column, is_missing=True, if_missing=if_missing)
        if test in ("category", "categories"):
            codes = self.codes(name, [item[test]] if test == "category" else item[test])
            if "missing" in item and if_missing is None:
                if_missing = float(self.codes(name, [item["missing"]])[0] in codes)
            return Factor(column, categories=codes, if_missing=if_missing)
        if categories is not None:
            raise ModelError(f'{show(name)} is a category, so this needs a "category".')
        numbers = {key: item[key] for key in (*_STEPS, "missing") if key in item}
        if type(numbers.get("missing")) in (str, bool):
            raise ModelError(f'"missing" must be a number, not {show(item["missing"])}.')
        if test == "between":
            ends = item["between"]
            if None not in ends and ends[0] > ends[1]:
                raise ModelError('"between" must have its lower end first.')
            if self.precision == "float32":  # The least float64 that reaches each end once it is rounded.
                ends = [None if end is None else -widen(-end) for end in ends]
            numbers["between"] = tuple(ends)
        return Factor(column, if_missing=if_missing, **numbers)

    def test(self, item: Json) -> tuple[int, float, tuple[int, ...]]:
        """A split's column, threshold and category codes."""
        name, threshold, categories = item["feature"], item.get("threshold"), item.get("categories")
        if ("threshold" not in item) if categories is None else (threshold is not None):
            raise ModelError('a split needs either a "threshold" or "categories".')
        column, known = self.column(name)
        if categories is not None:
            return column, math.nan, self.codes(name, categories)
        if threshold is not None and known is not None:
            raise ModelError(f'{show(name)} is a category, so this needs "categories", not a "threshold".')
        return column, math.inf if threshold is None else threshold, ()


class _TreeBuilder:
    """Gathers the nodes of one member's trees into arrays."""

    def __init__(self, builder: _Builder, body: Json, base: Any, shared: Json) -> None:
        self.builder, self.body, self.base, self.shared = builder, body, base, shared
        self.roots: list[int] = []
        self.nodes: list[tuple[int, float, int, int, int, int]] = []
        self.codes: list[int] = []
        self.values: list[list[float]] = []  # These two have an entry for each leaf.
        self.covers: list[float] = []
        self.surrogates: list[Surrogate] = []
        self.counted = any("counts" in node for node in body["trees"][0]["nodes"])
        is_plain = shared["link"] == "identity" and not shared["calibration"] and "base" not in body
        if self.counted and not (is_plain and builder.target == "classes"):
            raise ModelError(
                'Without classes, or with "base", "link" or "calibration", leaves take a "value".'
            )
        # If each tree adds to one class, its leaves keep one number, or they would be mostly zeros.
        self.compact = (
            len(base) > 1
            and shared["link"] != "identity"
            and all(tree.get("output") is not None for tree in body["trees"])
            and not any(node.get("surrogates") for tree in body["trees"] for node in tree["nodes"])
        )

    def ensemble(self) -> TreeEnsemble:
        trees, precision = self.body["trees"], self.builder.precision
        size, width = sum(len(tree["nodes"]) for tree in trees), 1 if self.compact else len(self.base)
        self.builder.charge("nodes", size)
        self.builder.charge("cells", (size + len(trees)) // 2 * width)
        for tree in trees:
            self.add_tree(tree["nodes"], tree.get("output"))
        table = np.array(self.nodes, _NODE)
        feature, threshold, left, right, side, ends = (table[key].copy() for key in table.dtype.names or ())
        roots, leaves = np.array(self.roots, np.int32), np.flatnonzero(feature == LEAF)
        self.check_shape(left, right)

        values, weights = np.zeros((size, width)), np.zeros((size, 1))
        values[leaves], weights[leaves, 0] = self.values, self.covers
        has_cover = bool((weights >= _LEAST_COVER).any())
        if self.counted:
            self.refuse(leaves[~values[leaves].any(axis=1)], '"counts" are all zero.')
            weights = values
        else:
            least = max(_EMPTY_LEAF * weights[leaves].mean(), _LEAST_COVER) if has_cover else 1
            weights[weights < _LEAST_COVER] = least
        sum_leaves_upward(roots, left, right, weights)
        cover, sets = weights.sum(axis=1), (np.insert(ends, 0, 0), np.array(self.codes, np.int32))
        missing_left = np.where(side == _SIDES[None], cover[left] > cover[right], side == 1)
        nodes = Nodes(roots, feature, threshold, left, right, missing_left, *sets, cover)

        shared: Json = self.shared | {"surrogates": tuple(self.surrogates)}
        if self.counted:
            return TreeEnsemble.from_counts(nodes, weights, precision, **shared)
        shared |= {"combine": self.body.get("combine", "mean"), "has_cover": has_cover}
        shared["base"] = self.base if self.compact or self.base.any() else None
        shared["outputs"] = np.array([tree["output"] for tree in trees], np.int32) if self.compact else None
        return TreeEnsemble(nodes, average_leaves_upward(nodes, values), precision, **shared)

    def add_tree(self, nodes: list[Json], output: int | None) -> None:
        position, root, outputs = len(self.roots), len(self.nodes), len(self.base)
        self.roots.append(root)
        if not nodes:
            raise ModelError(f"Tree {position} needs at least one node.")
        if output is not None and not 0 <= output < outputs:
            raise ModelError(f'Tree {position} has the "output" {output}, not 0 to {outputs - 1}.')
        try:
            for node in nodes:
                if "feature" in node:
                    self.add_split(node, root, len(nodes))
                else:
                    self.add_leaf(node, output)
        except ModelError as error:
            self.refuse([len(self.nodes)], str(error))

    def add_leaf(self, leaf: Json, output: int | None) -> None:
        if ("counts" in leaf) != self.counted:
            raise ModelError('every leaf must have "counts", or every leaf a "value".')
        value = leaf["counts"] if self.counted else as_list(leaf["value"])
        if len(value) != (width := len(self.base) if output is None else 1):
            raise ModelError(f"the leaf must give {_wanted(width)}.")
        if output is not None and not self.compact:
            value = [value[0] if place == output else 0.0 for place in range(len(self.base))]
        self.values.append(value)
        self.covers.append(leaf.get("cover") or 0.0)
        self.nodes.append((LEAF, math.nan, LEAF, LEAF, False, len(self.codes)))

    def add_split(self, split: Json, root: int, size: int) -> None:
        left, right = split["left"], split["right"]
        if not (0 <= left < size and 0 <= right < size):
            raise ModelError(f"its children are {left} and {right}, but the nodes are 0 to {size - 1}.")
        column, threshold, codes = self.builder.test(split)
        for one in split.get("surrogates") or ():
            self.builder.charge("nodes", 1)
            self.surrogates.append(Surrogate(len(self.nodes), *self.builder.test(one), one["goes"] == "left"))
        self.codes += codes
        side = _SIDES[split.get("missing")]
        self.nodes.append((column, threshold, root + left, root + right, side, len(self.codes)))

    def check_shape(self, left: Any, right: Any) -> None:
        """Every node must be reached from its root by exactly one path."""
        splits = np.flatnonzero(left != LEAF)
        parents, children = np.tile(splits, 2), np.append(left[splits], right[splits])
        arrivals = np.bincount(np.append(children, self.roots), minlength=len(left))
        for child in np.flatnonzero(arrivals > 1)[:1]:
            message = "it has a child that is reached twice. A tree has no cycle or shared node."
            self.refuse([parents[children == child].max()], message)
        ancestors = np.arange(len(left))
        ancestors[children] = parents
        for _ in range(len(left).bit_length()):  # Each round doubles how far up it looks.
            ancestors = ancestors[ancestors]
        self.refuse(np.flatnonzero(~np.isin(ancestors, self.roots)), "it is unreachable from the root.")

    def refuse(self, nodes: Any, message: str) -> None:
        """Raise for the first of these nodes, if there is one."""
        if len(nodes):
            tree = int(np.searchsorted(self.roots, nodes[0], "right")) - 1
            raise ModelError(f"Tree {tree}, node {nodes[0] - self.roots[tree]}: {message}")
