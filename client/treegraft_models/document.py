"""Write a model as a treegraft/2 document."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from treegraft_models.description import LEAF, UNSTATED, Description, Member, Trees, arrays_of
from treegraft_models.scores import Json

FORMAT = "treegraft/2"

_DEFAULTS = {"is_missing": False, "log": False, "offset": 0, "center": 0, "power": 1}


def write(description: Description) -> Json:
    header, members = description["header"], description["members"]
    bodies = [_member(member, header["features"]) for member in members]
    for body in bodies if "baseline" in header else ():
        del body["link"]
    if len(members) == 1:
        return {"format": FORMAT} | header | bodies[0]
    mean = [body | {"weight": member["weight"]} for body, member in zip(bodies, members, strict=True)]
    return {"format": FORMAT} | header | {"mean": mean}


def _output(numbers: Sequence[float]) -> float | list[float]:
    """One number stands alone."""
    return numbers[0] if len(numbers) == 1 else list(numbers)


def _member(member: Member, features: list[Json]) -> Json:
    body: Json = {}
    if trees := member["trees"]:
        body["trees"] = _trees(trees, features)
        if trees["combine"] != "mean":
            body["combine"] = trees["combine"]
        if any(member["base"]):
            body["base"] = _output(member["base"])
    else:
        terms = [_term(term, features) | {"coefficient": _output(by)} for term, by in member["terms"]]
        body["linear"] = {"intercept": _output(member["base"]), "terms": terms}
    if member["link"] != "identity" or not trees:
        body["link"] = member["link"]
    if member["calibration"]:
        body["calibration"] = [{"x": x, "y": y} for x, y in member["calibration"]]
    return body


def _term(factors: Sequence[Json], features: list[Json]) -> Json:
    feature = features[factors[0]["feature"]]
    written = {key: value for key, value in factors[0].items() if value not in (None, _DEFAULTS.get(key))}
    written["feature"] = feature["name"]
    if "categories" in written:
        named = [feature["categories"][code] for code in written.pop("categories")]
        written |= {"category": named[0]} if len(named) == 1 else {"categories": named}
    if "between" in written:
        written["between"] = list(written["between"])
    return written | ({"times": _term(factors[1:], features)} if factors[1:] else {})


def _test(feature: Json, threshold: float, codes: Sequence[int]) -> Json:
    if math.isnan(threshold):
        return {"feature": feature["name"], "categories": [feature["categories"][code] for code in codes]}
    return {"feature": feature["name"], "threshold": threshold if threshold < math.inf else None}


def _trees(trees: Trees, features: list[Json]) -> list[Json]:
    nodes, values = arrays_of(trees)
    if trees["counted"] and not (values % 1).any():
        values = values.astype(int)
    rows, leaves, has_cover = nodes.tolist(), iter(values.tolist()), nodes["cover"].any()
    starts = [0, *nodes["codes_end"].tolist()]
    surrogates: dict[int, list[Json]] = {}
    for node, feature, threshold, codes, left in trees["surrogates"]:
        test = _test(features[feature], threshold, codes) | {"goes": "left" if left else "right"}
        surrogates.setdefault(node, []).append(test)

    def write_node(node: int, root: int) -> Json:
        feature, threshold, left, right, missing_left, end, cover = rows[node]
        if feature == LEAF and trees["counted"]:
            return {"counts": next(leaves)}
        if feature == LEAF:
            return {"value": _output(next(leaves))} | ({"cover": cover} if has_cover else {})
        split: dict[str, Any] = _test(features[feature], threshold, trees["codes"][starts[node] : end])
        if node in surrogates:
            split["surrogates"] = surrogates[node]
        if missing_left != UNSTATED:
            split["missing"] = "left" if missing_left else "right"
        return split | {"left": left - root, "right": right - root}

    written: list[Json] = [
        {"nodes": [write_node(node, root) for node in range(root, end)]}
        for root, end in pairwise([*trees["roots"], len(rows)])
    ]
    for tree, output in zip(written, trees["outputs"] or (), strict=False):
        tree["output"] = output
    return written
