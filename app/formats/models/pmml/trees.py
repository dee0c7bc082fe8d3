"""A TreeModel as binary splits on raw fields.

A node may have any number of children, each with any predicate. So its rules are run on a value from each
interval of the fields that they name, and on a missing one, and the splits are made from where those go.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element

from app.formats.models.pmml.fields import File, Scope, parts
from app.formats.models.pmml.functions import apply, compare, read_cell
from treegraft_models import steps
from treegraft_models.columns import UNSEEN, Column, Invalid
from treegraft_models.documents import Cell, Input, Json, Tree, leaf, unshare
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.floats import LARGEST

_STRATEGIES = ("none", "defaultChild", "lastPrediction", "nullPrediction")
_SIDES = {True: "left", False: "right"}
_ARRAY_ITEM = re.compile(r'"((?:\\"|[^"])*+)"|(\S+)')
# The values of one part that decide a compound predicate.
_DECISIVE = {"and": (False,), "or": (True,), "surrogate": (False, True), "xor": ()}


@dataclass(eq=False, slots=True)
class _Subtree:
    """The position of its root among the nodes, and its size once shared subtrees are copied."""

    root: int
    size: int


Target = _Subtree | None  # None: the file gives no prediction, so any will do


class _Compound(NamedTuple):
    operator: str
    parts: tuple["_Predicate", ...]


_Predicate = Column | _Compound | bool | None  # None is PMML's UNKNOWN
_Rule = tuple[_Predicate, Target]


class _Switch(NamedTuple):
    """Where a missing value goes, and each point: every category, or the last number of each interval."""

    source: Input
    points: tuple[Cell, ...]
    targets: tuple[Target, ...]
    missing: "Target | _Switch"

    def without(self, target: Target) -> "_Switch":
        return self._replace(targets=tuple(None if own is target else own for own in self.targets))


def read_tree(model: Element, scope: Scope, value: Callable[[Element], Sequence[float]]) -> Tree:
    """`value` reads what a node predicts."""
    strategy = model.get("missingValueStrategy", "none")
    if strategy not in _STRATEGIES:
        raise unreadable("the missingValueStrategy", strategy)
    stops = model.get("noTrueChildStrategy") == "returnLastPrediction"
    elements = model.findall("Node")[:1]
    for node in elements:
        elements += node.findall("Node")
    nodes: list[Json] = []
    built: dict[Element, Target] = {}
    for node in reversed(elements):
        if node.find("Regression") is not None or node.find("DecisionTree") is not None:
            raise unreadable("a model within a tree's node")
        children, own = node.findall("Node"), None
        if "score" in node.attrib or node.find("ScoreDistribution") is not None:
            own = _Subtree(len(nodes), 1)
            nodes.append(leaf(value(node), _own_rows(node)))
        default = next((built[c] for c in children if c.get("id") == node.get("defaultChild", "")), None)
        unknown = {"defaultChild": default, "lastPrediction": own}.get(strategy)
        target = own if stops or not children else None
        rules = [(_predicate(parts(child)[0], scope), built.pop(child)) for child in children]
        for group in reversed(_grouped(rules)):
            target = _Router(nodes, target, unknown, strategy != "none", scope.file).tree(group)
        built[node] = target
    if parts(elements[0])[0].tag != "True":
        raise unreadable("a condition on the root of a tree")
    if (tree := built[elements[0]]) is None:
        raise ModelError("The PMML model has a tree with no score.")
    return Tree(unshare(nodes, tree.root))


def _own_rows(node: Element) -> float | None:
    """How many of the node's rows none of its children takes."""
    if "recordCount" not in node.attrib:
        return None
    below = sum(float(child.get("recordCount", 0)) for child in node.iterfind("Node"))
    return max(float(node.attrib["recordCount"]) - below, 0.0)


def _predicate(item: Element, scope: Scope) -> _Predicate:
    match item.tag:
        case "True" | "False":
            return item.tag == "True"
        case "CompoundPredicate":
            inner = tuple(_predicate(part, scope) for part in parts(item))
            return _given(_Compound(item.attrib["booleanOperator"], inner), None, None)
        case "SimplePredicate":
            column, function = scope.column(item.attrib["field"]), item.attrib["operator"]
            absence = function in ("isMissing", "isNotMissing")
            test = apply(function, [column]) if absence else compare(column, function, item.attrib["value"])
            if test.type == "boolean":
                return _given(test, None, None)
        case "SimpleSetPredicate":
            column = scope.column(item.attrib["field"])
            inside = {"isIn": True, "isNotIn": False}[item.attrib["booleanOperator"]]
            items = _ARRAY_ITEM.findall(item.findtext("Array", ""))
            table = {read_cell(column, bare or quoted.replace('\\"', '"')): inside for quoted, bare in items}
            return _given(steps.lookup(column, table, not inside, None, "boolean"), None, None)
    raise unreadable("the predicate", item.get("operator", item.tag))


def _tests(predicate: _Predicate) -> Iterator[Column]:
    if isinstance(predicate, Column):
        yield predicate
    elif isinstance(predicate, _Compound):
        for part in predicate.parts:
            yield from _tests(part)


def _given(predicate: _Predicate, source: Input | None, cell: Cell) -> _Predicate:
    """Simplify the predicate, once this input's value is known."""
    if not isinstance(predicate, _Compound):
        known = isinstance(predicate, Column) and predicate.input is source
        return predicate.value(cell) if known else predicate  # type: ignore[union-attr]
    operator, found = predicate.operator, list[_Predicate]()
    for part in predicate.parts:
        found.append(_given(part, source, cell))
        if found[-1] in _DECISIVE[operator]:
            if operator != "surrogate" or not any(map(_is_undecided, found)):
                return found[-1]
            break
    if not any(map(_is_undecided, found)):
        return None if None in found else found.count(True) % 2 == 1 if operator == "xor" else found[-1]
    # Parts that no longer matter are dropped, so that equal remainders are explored only once.
    if operator in ("and", "or"):
        found = [part for part in dict.fromkeys(found) if not isinstance(part, bool)]
    return found[0] if len(found) == 1 else _Compound(operator, tuple(found))


def _is_undecided(predicate: _Predicate) -> bool:
    return isinstance(predicate, Column | _Compound)


def _grouped(rules: list[_Rule]) -> list[list[_Rule]]:
    """Group consecutive rules that use only the fields of the first rule in their group."""
    groups: list[list[_Rule]] = []
    fields: set[Input | None] = set()
    for rule in rules:
        asked = {None, *(test.input for test in _tests(rule[0]))}
        if not asked <= fields:
            groups.append([])
            fields = asked
        groups[-1].append(rule)
    return groups


class _Router:
    """Turns a node's rules into splits. A row follows the first rule that is true, or else goes to `rest`.

    With `halts`, it goes to `unknown` as soon as a missing value leaves a rule undecided.
    """

    def __init__(self, nodes: list[Json], rest: Target, unknown: Target, halts: bool, file: File) -> None:
        self.nodes, self.rest, self.unknown, self.halts, self.file = nodes, rest, unknown, halts, file
        self.explored: dict[tuple[_Rule, ...], Target | _Switch] = {}
        self.made: dict[_Switch, Target] = {}

    def tree(self, rules: Sequence[_Rule]) -> Target:
        return self._build(self._explore(tuple(rules)))

    def _explore(self, rules: tuple[_Rule, ...]) -> Target | _Switch:
        for place, (predicate, target) in enumerate(rules):
            if source := next((test.input for test in _tests(predicate)), None):
                if (left := rules[place:]) not in self.explored:
                    self.explored[left] = self._switch(left, source)
                return self.explored[left]
            if predicate or (predicate is None and self.halts):
                return target if predicate else self.unknown
        return self.rest

    def _switch(self, rules: tuple[_Rule, ...], source: Input) -> _Switch:
        def follow(cell: Cell) -> Target | _Switch:
            try:
                found = self._explore(tuple((_given(test, source, cell), target) for test, target in rules))
            except Invalid:
                return None
            if found is None:
                self.file.unanswered[source.name] = None
            return found

        tests = (test for predicate, _ in rules for test in _tests(predicate) if test.input is source)
        cuts = {cut for test in tests for cut in test.cuts}
        points = (*sorted(cuts), LARGEST) if source.categories is None else (*source.categories, UNSEEN)
        return _Switch(source, points, tuple(self._build(follow(point)) for point in points), follow(None))

    def _build(self, found: Target | _Switch) -> Target:
        if not isinstance(found, _Switch):
            return found
        if found not in self.made:
            chain, last = [found], found.missing
            while isinstance(last, _Switch):
                chain.append(last)
                last = last.missing
            # Surrogates spare a copy of the subtrees, unless a missing value goes where some value does.
            missing = self._build(found.missing)
            tree = None if missing in found.targets else self._splits(chain, last)
            self.made[found] = tree or self._splits([found], missing)
        return self.made[found]

    def _splits(self, chain: Sequence[_Switch], missing: Target) -> Target:
        """Split off one target after another. Each switch after the first is a surrogate.

        None if there is no target, or if surrogates cannot express it.
        """
        separated: list[tuple[Json, bool, _Subtree]] = []
        while len(targets := _distinct_targets(chain, missing)) > 1:
            for target in targets:
                tests = [_separate(s, [None if t is None else t is target for t in s.targets]) for s in chain]
                if None not in tests:
                    chain = [switch.without(target) for switch in chain]
                    break
            else:
                if len(chain) > 1:
                    return None
                # A target lies on both sides of another, so split off only its first interval.
                listed = chain[0].targets
                target = next(filter(None, listed))
                end = next(place for place, t in enumerate(listed) if t and t is not target)
                tests = [_separate(chain[0], [place < end for place in range(len(listed))])]
                chain = [chain[0]._replace(targets=(None,) * end + listed[end:])]
            (split, left), *others = filter(None, tests)
            if others:
                split["surrogates"] = [test | {"goes": _SIDES[passes == left]} for test, passes in others]
            if missing:
                split["missing"] = _SIDES[(missing is target) == left]
            missing = None if missing is target else missing
            separated.append((split, left, target))
        tree = targets[0] if targets else None
        for split, left, target in reversed(separated):
            assert tree
            first, second = (target, tree) if left else (tree, target)
            tree = _Subtree(len(self.nodes), 1 + len(split.get("surrogates", ())) + target.size + tree.size)
            self.file.limits.check("nodes", tree.size, "The model, as binary trees,")
            self.nodes.append(split | {"left": first.root, "right": second.root})
        return tree


def _distinct_targets(chain: Sequence[_Switch], missing: Target) -> list[_Subtree]:
    return list(filter(None, dict.fromkeys([*(one for switch in chain for one in switch.targets), missing])))


def _separate(switch: _Switch, wanted: list[bool | None]) -> tuple[Json, bool] | None:
    """One test that separates the wanted points from the others, and whether they are those that pass it."""
    name = switch.source.name
    known = [(point, flag) for point, flag in zip(switch.points, wanted, strict=True) if flag is not None]
    changes = [point for (point, flag), (_, following) in pairwise(known) if flag != following]
    if not changes:
        return {"feature": name, "threshold": None}, bool(known and known[0][1])
    if switch.source.categories is not None:  # The last point is the unseen category, which fails any test.
        listed = [point for point, flag in known if flag != bool(wanted[-1])]
        return {"feature": name, "categories": listed}, not wanted[-1]
    return ({"feature": name, "threshold": changes[0]}, known[0][1]) if len(changes) == 1 else None
