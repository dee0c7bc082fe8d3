"""What the readers of XGBoost, LightGBM and CatBoost share: features, splits and the document around them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from app.formats.limits import Budget
from core.errors import InputError

Json = dict[str, Any]
Link = Literal["identity", "exp", "logistic", "softmax"]


def number_features(names: Sequence[str] | None, count: int, budget: Budget) -> list[Json]:
    """All of a model's inputs, as numbers until `as_category` says otherwise."""
    budget.charge("columns", count)
    if names and len(names) != count:
        raise ValueError(f"{len(names)} names for {count} features")
    return [{"name": name, "type": "number"} for name in names or (f"x{i}" for i in range(count))]


def as_category(feature: Json, categories: Iterable[Any]) -> Json:
    return {"name": feature["name"], "type": "category", "categories": list(categories)}


def at(items: Sequence[Any], index: int) -> Any:
    """An item by a number from the file, which may not count from the end."""
    if not 0 <= index < len(items):
        raise IndexError(f"a reference to item {index} of {len(items)}")
    return items[index]


def split(feature: Json, test: float | list[Any], left: int, right: int, missing_left: bool) -> Json:
    """A node that sends left the listed categories, or the numbers up to a threshold."""
    node = {"feature": feature["name"], "missing": "left" if missing_left else "right"}
    node["left"], node["right"] = left, right
    if isinstance(test, list):
        node["categories"] = test
    else:
        node["threshold"] = None if test == math.inf else test
    return node


def document(features: list[Json], link: Link, outputs: int, precision: str, body: Json) -> Json:
    """A classifier if the link gives probabilities, and otherwise a model of one quantity."""
    head: Json = {"format": "treegraft/2", "precision": precision, "features": features, "link": link}
    if link in ("identity", "exp"):
        return head | {"target": "quantity"} | body
    if outputs <= 2:
        return head | {"classes": [0, 1], "link": "logistic"} | body
    return head | {"classes": list(range(outputs))} | body


def summed(trees: list[list[Json]], outputs: Sequence[int | None], base: Sequence[float]) -> Json:
    """Trees that add to `base`, each to one of its scores, or to all if its leaves hold lists (None)."""
    if len(base) > 2:
        listed = [
            {"nodes": nodes} if output is None else {"nodes": nodes, "output": output}
            for nodes, output in zip(trees, outputs, strict=True)
        ]
        return {"trees": listed, "combine": "sum", "base": list(base)}
    if len(base) == 2:  # the softmax of two scores is the logistic of their difference
        for nodes, output in zip(trees, outputs, strict=True):
            for leaf in (node for node in nodes if "value" in node):
                value = leaf["value"]
                leaf["value"] = value[1] - value[0] if output is None else value * at((-1, 1), output)
        base = [base[1] - base[0]]
    return {"trees": [{"nodes": nodes} for nodes in trees], "combine": "sum", "base": base[0]}


def unreadable(library: str, what: str, remedy: str = "") -> InputError:
    return InputError(f"The {library} model has {what[:300]}, which cannot be read exactly. {remedy}".strip())


def unreadable_objective(library: str, name: str, known: Iterable[str]) -> InputError:
    return unreadable(library, f"the objective {name[:60]!r}", f"These can be: {', '.join(known)}.")
