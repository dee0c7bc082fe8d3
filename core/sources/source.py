"""A source: another site's model, and perhaps its rows."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from core.data.rows import Rows
from core.data.schema import listed
from core.errors import InputError
from core.numerics.arrays import Floats
from core.sources.fitting import fit_source
from core.sources.importance import feature_importance
from core.sources.linear import LinearScore
from core.sources.magnitudes import model_magnitudes
from core.sources.model import SourceModel
from core.trees.nodes import Forest

Result = TypeVar("Result")

_SMALL_CELLS = 3000  # nodes times outputs. Larger forests take longer to walk than to decode


@dataclass(frozen=True, eq=False)
class Source:
    """A site's model, with its labelled rows unless they are withheld. The two have schemas of their own."""

    name: str
    version: int
    model: SourceModel
    rows: Rows | None = None
    label: str | None = None  # the name of what it predicts, if the site gave one
    task_id: int | None = None  # the task that it was made from
    same_unit: tuple[str, ...] = ()  # features that the caller says are in the task's unit
    _last: dict[str, tuple[object, Any]] = field(init=False, default_factory=dict)

    @property
    def nbytes(self) -> int:
        return self.model.nbytes + (0 if self.rows is None else self.rows.nbytes)

    def prepare(self) -> None:
        """Fill the caches that scoring would otherwise fill on first use."""
        _ = self.layout, self.magnitudes, self.importance, self.small_forest, self.model.used_features

    @cached_property
    def layout(self) -> bytes:
        """A digest that is equal for sources whose features and classes pair with every task's alike."""
        sides: list[SourceModel | Rows] = [self.model] if self.rows is None else [self.model, self.rows]
        schemas = [
            ([(f.name, f.type, f.categories, f.coded) for f in side.features], side.target) for side in sides
        ]
        filled = None if self.rows is None else self.rows.filled.tobytes()
        return hashlib.blake2b(repr((schemas, filled)).encode(), digest_size=16).digest()

    @cached_property
    def magnitudes(self) -> Floats:
        """How large each of the model's features is at its own site, where that can be told."""
        magnitudes = model_magnitudes(self.model)
        if self.same_unit:
            magnitudes[[feature.name in self.same_unit for feature in self.model.features]] = float("nan")
        return magnitudes

    @cached_property
    def importance(self) -> Floats | None:
        """Each feature's share of the model's importance. None with a linear score, which needs rows."""
        has_score = any(isinstance(member, LinearScore) for member in self.model.members)
        return None if has_score else feature_importance(self.model)

    @cached_property
    def small_forest(self) -> Forest | None:
        """The model's `forest`, if it is small enough to be walked with others, and has no surrogates."""
        forest, trees = self.model.forest, self.model.trees
        is_small = forest and trees and forest.values.size <= _SMALL_CELLS and not trees.surrogates
        return forest if is_small else None

    def cached(self, purpose: str, key: object, compute: Callable[[], Result]) -> Result:
        """Keep the last result for each purpose, since the next task often has the same columns."""
        last = self._last.get(purpose)
        if last is None or last[0] != key:
            last = self._last[purpose] = key, compute()
        result: Result = last[1]
        return result

    @cached_property
    def with_tree(self) -> "Source":
        """The source with a tree fitted to its rows, where its own model has no regions to count them in."""
        if self.rows is None or self.model.forest is not None:
            return self
        return replace(self, model=fit_source(rows := self.rows.imputed()), rows=rows)


@dataclass(frozen=True)
class Skipped:
    """A source that cannot be used, and why."""

    name: str
    version: int
    reason: str


@dataclass(frozen=True)
class SourceRequest:
    """What screening needs to know of a request, besides the task's rows and the sources themselves."""

    label: str | None = None  # the name of the task's label
    task_id: int | None = None
    named: Collection[str] | None = None  # any other source came by a tag, or with the whole registry
    requires_source: bool = False  # it gave `sources` or `tags`
    unreadable: Sequence[Skipped] = ()  # the sources that could not be loaded

    def names(self, source: Source) -> bool:
        return self.named is None or source.name in self.named


DEFAULT_REQUEST = SourceRequest()


def require_some(usable: Collection[object], skipped: Sequence[Skipped]) -> None:
    """Raise, with the reasons, if no source can be used."""
    if usable:
        return
    if not skipped:
        raise InputError("There is no source to use. Upload one, or widen the selection.")
    reasons = [f"{item.name}@{item.version} ({item.reason})" for item in skipped]
    raise InputError(f"No source can be used: {listed(reasons)}.")
