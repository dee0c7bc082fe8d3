"""Reading one source as views: functions that say how a row shifts the prediction from the source's level."""

from dataclasses import dataclass, replace

import numpy as np

from core.data.rows import Rows
from core.data.target import move_outputs
from core.methods.auto import pooled
from core.methods.auto.recipe import Recipe
from core.methods.auto.views import Spreads, additive_view, tree_view
from core.numerics.arrays import Floats
from core.predictors.parts import Chain, Linear, Part, Sum
from core.predictors.scores import InverseLink
from core.sources.alignment import AlignedSource
from core.trees.graft import graft
from core.trees.nodes import Forest

# The expected weight of each view, by what the source shares: where it fits, and where it is shifted.
_TRUST = {
    "tree": {"own": (0.8, 0.0), "soft": (0.0, 0.3), "additive": (0.3, 1.0)},
    "forest": {"own": (0.9, 0.9), "additive": (0.25, 0.25)},
    "rows": {"own": (0.25, 0.25), "additive": (0.15, 0.15)},
    "boosted": {"own": (0.5, 0.5), "additive": (0.3, 0.3)},
    "linear": {"own": (0.8, 0.8), "additive": (0.2, 0.2)},
    "other": {"own": (0.9, 0.8)},
}
_QUANTITY_TRUST = {
    "tree": {"own": (0.4, 0.4), "soft": (0.45, 0.45), "additive": (0.3, 0.3)},
    "forest": {"own": (1.0, 1.0), "additive": (0.05, 0.05)},
    "rows": {"own": (0.35, 0.35), "linear": (0.2, 0.2)},
    "boosted": {"own": (0.9, 0.9), "additive": (0.1, 0.1)},
    "linear": {"own": (1.0, 1.0)},
    "other": {"own": (1.0, 1.0)},
}
_USUAL_SIZE = 500  # training rows, for a source that does not say
_LEVEL_ROWS = 500


@dataclass(frozen=True, eq=False)
class View:
    """A function of a row, with its expected weight where the sources fit, and where they do not."""

    kind: str
    part: Part
    trust: tuple[float, float]

    def toward_shifted(self, share: float) -> "View":
        fits, shifted = self.trust
        return View(self.kind, self.part, ((1 - share) * fits + share * shifted, shifted))


@dataclass(frozen=True, eq=False)
class Reading:
    """One source, read for one task. Nothing in it rests on the task's labels."""

    views: list[View]
    level: Floats  # (outputs,) its mean prediction, from which the views shift
    shifts: Floats  # (some of the task's rows, outputs) its own prediction less that level
    level_is_sampled: bool  # the level is its mean on those rows, and not in its own training set
    size: float
    rows: Rows | None


class SourceReader:
    """Reads sources under one task's schema."""

    def __init__(self, task: Rows, spreads: Spreads, recipe: Recipe, seed: int) -> None:
        self._task, self._spreads, self._recipe, self._seed = task, spreads, recipe, seed
        self._x = task.sample(_LEVEL_ROWS, seed).x

    def glance(self, source: AlignedSource) -> tuple[Part, Floats]:
        """The one view by which a source is screened, and its level."""
        model, source = source.model, source.under(self._task.features, self._task.target)
        if (forest := source.forest) is not None:
            level = forest.values[forest.nodes.roots].mean(axis=0)
            return tree_view(forest, self._spreads, model.node_rows), level
        part = source.predictor
        level = part(self._x).mean(axis=0)
        return _less(part, level), level

    def read(self, source: AlignedSource) -> Reading:
        task, rows = self._task, None
        if source.rows is not None:
            rows = source.rows.sample(pooled.FOREST_ROWS, self._seed).under(task.features, task.target)
        source = replace(source, source=source.source.with_tree).under(task.features, task.target)
        model = source.model
        own, level = self.glance(source)
        parts = {"own": own}
        if (forest := source.forest) is not None:
            shared = "forest"
            parts["additive"] = additive_view(forest, self._spreads, model.node_rows)
            if rows is not None:
                parts["own"], shared = pooled.extra_trees(rows, self._seed), "rows"
                parts |= {} if task.classes else {"linear": pooled.plane(rows, self._seed)}
            elif len(forest.nodes.roots) == 1 and model.node_rows is not None:
                parts["own"], shared = _less(source.predictor, level), "tree"
                parts["soft"] = own if self._recipe.soft_splits else parts["own"]
        else:
            shared = "linear" if model.linear else "other"
            if (scores := self._additive_scores(source)) is not None:
                parts["additive"] = self._as_shifts(source, scores, own)
                shared = "boosted" if shared == "other" else shared

        trusts = (_TRUST if task.classes else _QUANTITY_TRUST)[shared]
        if not self._recipe.additive:
            parts["additive"] = parts.get("soft", parts["own"])
        views = [View(kind, parts[kind], trust) for kind, trust in trusts.items()]
        shifts = parts["own"](self._x)
        if not task.classes:
            # The views' weights need not sum to 1, so they must not carry the level of the task's rows.
            views = [View(v.kind, _less(v.part, v.part(self._x).mean(axis=0)), v.trust) for v in views]
            level, shifts = level + shifts.mean(axis=0), shifts - shifts.mean(axis=0)
        sampled = model.forest is None or not task.classes
        return Reading(views, level, shifts, sampled, model.rows or _USUAL_SIZE, rows)

    def _additive_scores(self, source: AlignedSource) -> Part | None:
        """A sum of one effect for each feature, on the scale of the model's scores."""
        model, mapping = source.model, source.mapping
        if model.linear:
            return model.linear.scorer(model.features, mapping, source.typical)
        if not model.trees:
            return None
        forest = Forest(graft(model.trees.exact_nodes, mapping), model.trees.values)
        return additive_view(forest, self._spreads, model.node_rows)

    def _as_shifts(self, source: AlignedSource, scores: Part, like: Part) -> Part:
        """`scores` as shifts of the size of those of `like`.

        A score that saturates on the task's rows ranks them no more. So it is first brought to unit variance.
        """
        said, width = scores(self._x), self._task.target.width
        deviation = float(np.sqrt(said.var(axis=0).mean())) or 1.0
        link = InverseLink("softmax" if source.model.classes else "identity", len(source.model.classes))
        unit = Chain((Sum((scores,), (1 / deviation,), -said.mean(axis=0) / deviation), link))
        outputs = source.outputs
        moves = move_outputs(np.eye(len(outputs)), outputs, width)
        said = link((said - said.mean(axis=0)) / deviation) @ moves
        size = float(np.linalg.norm(said - said.mean(axis=0)))
        gain = float(np.linalg.norm(like(self._x))) / size if size > 1e-6 else 0.0
        return Chain((unit, Linear(gain * moves, -gain * said.mean(axis=0))))


def _less(part: Part, level: Floats) -> Part:
    return Sum((part,), (1.0,), -level)
