"""Write a model document. Its nodes, terms and curves are plain dictionaries, with the document's keys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from operator import mul
from typing import Any, NamedTuple

from treegraft_models.errors import unreadable
from treegraft_models.floats import widen

Json = dict[str, Any]
Cell = Any
"""Text, a number, a boolean, or None for a missing value."""
Note = tuple[str, Json]
"""The code and the values of a warning. The service has the text."""

PROBABILITY_LINKS = ("logistic", "softmax", "probit", "cloglog")
_MOST_UNSHARED_NODES = 2_000_000


def as_output(numbers: Sequence[float]) -> Any:
    """A document writes a single number without a list around it."""
    return numbers[0] if len(numbers) == 1 else list(numbers)


def as_list(output: Any) -> list[float]:
    return output if isinstance(output, list) else [output]


def leaf(value: Sequence[float], cover: float | None = None) -> Json:
    """`cover` is the training weight that reached the leaf."""
    return {"value": as_output(value)} if cover is None else {"value": as_output(value), "cover": cover}


@dataclass(eq=False)
class Input:
    """A raw input. It holds numbers until something gives it `categories`, which grow as more are named."""

    name: str
    categories: dict[Cell, None] | None = None
    facts: Json = field(default_factory=dict)
    """Other keys of its feature in a document, such as `min`."""
    used: bool = False
    original: str | None = None
    """Its name in the data frames that the original model takes, if it takes any."""
    blank: Cell = math.nan
    """How the original model wants a missing value written."""
    pandas_categories: list[Cell] | None = None
    """If the original model wants the input as a pandas category, its categories."""

    def feature(self, linear: bool) -> Json:
        if self.categories is not None:
            return {"name": self.name, "type": "category", "categories": list(self.categories)}
        facts = {key: value for key, value in self.facts.items() if linear or key != "typical"}
        return {"name": self.name, "type": "number"} | facts


@dataclass(frozen=True, eq=False)
class Tree:
    """Node 0 is the root. With `output`, each leaf has one number, which goes to that output alone.

    Until the document is written, a split has the key `float32` if its value is rounded to that first.
    """

    nodes: list[Json]
    output: int | None = None

    def scaled(self, factors: Sequence[float]) -> "Tree":
        """Multiply each output. Leaves with counts become leaves with the shares of those counts."""
        factors = factors if self.output is None else [factors[self.output]]

        def scale(node: Json) -> Json:
            values, cover = node.get("counts") or as_list(node["value"]), node.get("cover")
            if "counts" in node:
                cover = sum(values)
                values = [count / cover for count in values[-len(factors) :]]
            return leaf(list(map(mul, values, factors)), cover)

        return Tree([node if "left" in node else scale(node) for node in self.nodes], self.output)


def unshare(nodes: Sequence[Json], root: int = 0) -> list[Json]:
    """Copy each subtree that is reached in several ways. A leaf's first copy keeps its cover."""
    copied: list[Json] = []
    order, seen = [root], set[int]()
    for index in order:
        node = nodes[index]
        if "left" in node:
            copied.append(node | {"left": len(order), "right": len(order) + 1})
            order += node["left"], node["right"]
        else:
            copied.append(node | {"cover": 0.0} if index in seen and "cover" in node else node)
            seen.add(index)
        if len(order) > _MOST_UNSHARED_NODES:
            raise unreadable(f"conditions that need over {_MOST_UNSHARED_NODES:,} nodes as a binary tree")
    return copied


@dataclass(frozen=True)
class Score:
    """calibration(link(base + z)), where z comes from `trees`, or else from `terms`.

    There is one output for a quantity or for the second of two classes, and otherwise one for each class.
    `base`, `calibration` and each term's coefficients have an entry for each output.
    """

    base: Sequence[float]
    trees: Sequence[Tree] = ()
    terms: Sequence[tuple[Json, Sequence[float]]] = ()
    combine: str = "sum"
    link: str = "identity"
    """`rank` marks the log hazard of a survival model."""
    calibration: Sequence[Json] = ()
    weight: float = 1.0
    header: Json = field(default_factory=dict)
    """Keys that the document gains if this is its only score, such as `rows` and `baseline`."""

    def rescaled(self, factors: Sequence[float], shifts: Sequence[float] | None = None) -> "Score":
        """Multiply and shift each output before the link."""
        steps = zip(self.base, factors, shifts or [0.0] * len(factors), strict=True)
        return replace(
            self,
            base=[base * factor + shift for base, factor, shift in steps],
            trees=[tree.scaled(factors) for tree in self.trees],
            terms=[(term, list(map(mul, weights, factors))) for term, weights in self.terms],
        )

    def linked(self, link: str, factor: float = 1.0) -> "Score":
        """Multiply the score by `factor`, and then put it through `link`."""
        return replace(self if factor == 1 else self.rescaled([factor] * len(self.base)), link=link)

    def write(self) -> Json:
        """The keys of a document that describe this score, leaving out the defaults."""
        if not self.trees:
            terms = [term | {"coefficient": as_output(weights)} for term, weights in self.terms]
            body: Json = {"linear": {"intercept": as_output(self.base), "terms": terms}, "link": self.link}
        else:
            body = {"trees": [{"nodes": tree.nodes} for tree in self.trees]}
            for written, tree in zip(body["trees"], self.trees, strict=True):
                written |= {"output": tree.output} if tree.output is not None and len(self.base) > 1 else {}
            body |= {"combine": self.combine} if self.combine != "mean" else {}
            body |= {"base": as_output(self.base)} if any(self.base) else {}
            body |= {"link": self.link} if self.link != "identity" else {}
        return body | ({"calibration": list(self.calibration)} if self.calibration else {})


def write_scores(header: Json, scores: Sequence[Score]) -> Json:
    """The document that has this header, and predicts the weighted mean of the scores."""
    bodies = [score.write() for score in scores]
    for body in bodies if "baseline" in header else ():
        del body["link"]
    if len(scores) == 1:
        return header | bodies[0]
    return header | {
        "mean": [body | {"weight": one.weight} for body, one in zip(bodies, scores, strict=True)]
    }


class Model(NamedTuple):
    """What a reader returns. `inputs` are all that the original takes, whether it uses them or not."""

    document: Json
    inputs: Sequence[Input]
    notes: Sequence[Note]


def write_model(
    inputs: Sequence[Input],
    classes: Sequence[Cell] | None,
    scores: Sequence[Score],
    notes: Sequence[Note] = (),
) -> Model:
    """Call this last, since reading a model can add categories to its inputs.

    A model that gives probabilities, but names no `classes`, has the classes 0, 1 and so on.
    """
    if not classes and scores[0].link in PROBABILITY_LINKS:
        classes = range(max(len(scores[0].base), 2))
    linear = any(score.terms for score in scores)
    nodes = (node for score in scores for tree in score.trees for node in tree.nodes)
    splits = [node for node in nodes if node.get("threshold") is not None]
    rounding = [split for split in splits if split.pop("float32", False)]
    # A document has one precision. If only some splits round, their thresholds are moved to allow for it.
    precision = "float32" if 0 < len(rounding) == len(splits) and not linear else "float64"
    widened = cache(widen)
    for split in rounding if precision == "float64" else ():
        split["threshold"] = widened(split["threshold"])

    header: Json = {"format": "treegraft/2", "precision": precision}
    header["features"] = [source.feature(linear) for source in inputs if source.used]
    target = "event" if scores[0].link == "rank" else "quantity"
    header |= {"classes": list(classes)} if classes else {"target": target}
    header |= stated(scores[0].header) if len(scores) == 1 else {}
    return Model(write_scores(header, scores), inputs, notes)


def stated(item: Json) -> Json:
    """Leave out the keys that are null."""
    return {key: value for key, value in item.items() if value is not None}
