"""What the other sites share: their rows, or a model that they fit with its usual library."""

from dataclasses import replace
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from app.formats.models.read import read_model
from app.formats.tree_document import read_document, write_feature
from app.platform.limits import Limits
from benchmarks.accuracy.tasks import Task, as_shown
from core.data.rows import Rows
from core.sources.fitting import fit_estimator, fit_source
from core.sources.model import SourceModel
from core.sources.source import Source

TRACKS = ("trees", "forests", "boosted", "linear", "mixed", "rows")
SHUFFLED = "shuffled"  # forests of shuffled labels, which have nothing to teach
# One default LightGBM on all the other sites' rows; and the same with the task's labelled rows as well.
VENDOR, LEAKED = "vendor", "leaked"
_MIXED = ("boosted", "linear", "forests", "rows", "trees")


def shared_sources(task: Task, track: str) -> list[Source]:
    """On the track `mixed`, the kinds take turns, from a place that differs among tasks."""
    if track in (VENDOR, LEAKED):
        rows = pooled(task, task.sources + [task.target] * (track == LEAKED))
        return [Source(track, 1, _boosted(as_shown(rows)))]
    first = len(task.test) + len(task.target) // 7
    return [
        share(f"source-{j}", rows, _MIXED[(first + j) % len(_MIXED)] if track == "mixed" else track)
        for j, rows in enumerate(task.sources)
    ]


def pooled(task: Task, sites: list[Rows]) -> Rows:
    sites = [rows.under(task.test.features, task.test.target) for rows in sites]
    return replace(task.test, x=np.vstack([r.x for r in sites]), y=np.hstack([r.y for r in sites]))


def share(name: str, rows: Rows, kind: str) -> Source:
    if kind == "rows":
        return Source(name, 1, fit_source(rows), rows)
    if kind == SHUFFLED:
        return share(name, replace(rows, y=np.random.default_rng(0).permutation(rows.y)), "forests")
    fit = {"trees": _tree, "forests": _forest, "boosted": _small_booster, "linear": _linear}[kind]
    return Source(name, 1, fit(rows))


def forest(rows: Rows, **settings: Any) -> SourceModel:
    kind = RandomForestClassifier if rows.classes else RandomForestRegressor
    return fit_estimator(rows, kind(random_state=0, **settings))


def _tree(rows: Rows) -> SourceModel:
    tree = DecisionTreeClassifier(criterion="entropy") if rows.classes else DecisionTreeRegressor()
    return fit_estimator(rows, tree.set_params(min_samples_leaf=5, random_state=0))


def _forest(rows: Rows) -> SourceModel:
    return forest(rows, n_estimators=50, min_samples_leaf=3)


def _small_booster(rows: Rows) -> SourceModel:
    return _boosted(rows, learning_rate=0.05, num_leaves=15, min_child_samples=10)


def _boosted(rows: Rows, **settings: Any) -> SourceModel:
    """It is read from LightGBM's own file, as an upload would be."""
    import pandas as pd

    frame = pd.DataFrame(
        {
            f"f{j}": pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), list(f.categories))
            if f.type == "category"
            else values
            for j, (f, values) in enumerate(zip(rows.features, rows.x.T, strict=True))
        }
    )
    booster = (LGBMClassifier if rows.classes else LGBMRegressor)(
        random_state=0, n_jobs=1, verbose=-1, **settings
    )
    file = booster.fit(frame, rows.y).booster_.model_to_string().encode()
    model = read_model(file, [feature.name for feature in rows.features], Limits())[0]
    return model.under(model.features, rows.target)


def _linear(rows: Rows) -> SourceModel:
    """A penalised regression on standardised numbers and one-hot categories, as a model document."""
    terms: list[dict[str, Any]] = []
    columns = []
    for feature, values in zip(rows.features, rows.x.T, strict=True):
        if feature.type == "category":
            terms += [{"feature": feature.name, "category": category} for category in feature.categories]
            columns += [values == code for code in range(len(feature.categories))]
        else:
            terms.append({"feature": feature.name})
            columns.append(values)
    imputer, scaler = SimpleImputer(keep_empty_features=True), StandardScaler()
    x = scaler.fit_transform(imputer.fit_transform(np.column_stack(columns).astype(float)))
    fitted = (LogisticRegression(C=0.1, max_iter=500) if rows.classes else Ridge(10.0)).fit(x, rows.y)
    weights = np.atleast_2d(fitted.coef_) / scaler.scale_
    for term, weight, mean in zip(terms, weights.T, imputer.statistics_.tolist(), strict=True):
        term |= {"coefficient": weight.squeeze().tolist()} | ({} if "category" in term else {"missing": mean})
    document = {
        "format": "treegraft/2",
        "features": list(map(write_feature, rows.features)),
        **({"classes": list(rows.classes)} if rows.classes else {"target": "quantity"}),
        "rows": len(rows),
        "linear": {
            "intercept": (fitted.intercept_ - weights @ scaler.mean_).squeeze().tolist(),
            "terms": terms,
        },
    }
    return read_document(document, Limits())
