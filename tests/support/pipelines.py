"""Made-up rows, scikit-learn models of many shapes, and rows that sit on a folded model's thresholds."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from onnx import helper
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from core.data.schema import UNMATCHED

NUMBERS = ["dose", "stamp", "trace"]
TEXTS = ["ward", "stage"]


def patients(seed=0, size=240, classes=2):
    """Numbers of very different scales, text, and integer codes. All but the codes have gaps."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "dose": random.normal(0, 3, size).round(1),
            "ward": random.choice(
                ["east", "north", "west", "None", "roof"], size, p=[0.4, 0.3, 0.24, 0.03, 0.03]
            ),
            "stamp": 1e6 + random.integers(0, 50, size),
            "stage": random.choice(["i", "ii", "iii"], size),
            "trace": random.lognormal(-7, 1, size),
            "site": random.choice([3, 10, 42], size),
        }
    )
    signal = (rows.dose > 0) * 1 + (rows.ward == "north") + (rows.site == 10) + (random.random(size) < 0.3)
    for name in NUMBERS + TEXTS:
        rows[name] = rows[name].mask(random.random(size) < 0.12)
    return rows, np.array(["ill", "well", "unsure"])[signal % classes]


def stays(seed=0):
    """The same rows, with a positive quantity."""
    rows, labels = patients(seed, classes=3)
    noise = np.random.default_rng(seed).gamma(2, size=len(rows))
    return rows, noise + 3 * (labels == "ill") + (rows.dose > 0).to_numpy() + 2 * rows.trace.isna().to_numpy()


def classifier(seed):
    return [
        DecisionTreeClassifier(random_state=seed),
        RandomForestClassifier(4, min_samples_leaf=2, class_weight="balanced", random_state=seed),
        ExtraTreesClassifier(3, min_samples_leaf=3, random_state=seed),
        ExtraTreeClassifier(max_leaf_nodes=40, random_state=seed),
    ][seed % 4]


def usual_steps():
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
        (
            make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")),
            TEXTS,
        ),
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), ["site"]),
    )


def preparations():
    """By name, the steps that come before a classifier."""
    pooling = {"handle_unknown": "infrequent_if_exist", "min_frequency": 15}
    coded = {"handle_unknown": "use_encoded_value", "unknown_value": 9}
    return {
        "usual": [usual_steps()],
        "gaps reach the trees": [
            make_column_transformer(
                (OneHotEncoder(handle_unknown="ignore"), TEXTS),
                (RobustScaler(), ["dose"]),
                remainder="passthrough",
            )
        ],
        "indicators": [
            make_column_transformer(
                (make_pipeline(SimpleImputer(add_indicator=True), MinMaxScaler((-1, 3), clip=True)), NUMBERS),
                (
                    make_pipeline(
                        SimpleImputer(strategy="constant", add_indicator=True),
                        OneHotEncoder(handle_unknown="ignore"),
                    ),
                    TEXTS,
                ),
                sparse_threshold=0,
            )
        ],
        "infrequent and dropped": [
            make_column_transformer(
                (OneHotEncoder(drop="first", **pooling), [*TEXTS, "site"]),
                (MaxAbsScaler(), NUMBERS),
                sparse_threshold=0,
            )
        ],
        "ordinal": [
            make_column_transformer(
                (OrdinalEncoder(min_frequency=15, **coded), ["ward", "site"]),
                (OrdinalEncoder(encoded_missing_value=-2, **coded), ["stage"]),
                remainder="passthrough",
            ),
            StandardScaler(),
        ],
        "sparse": [usual_steps().set_params(sparse_threshold=1.0), StandardScaler(with_mean=False)],
        "nested, weighted and used twice": [
            ColumnTransformer(
                [
                    ("inner", usual_steps(), slice(0, 6)),
                    ("again", StandardScaler(), [0]),
                    ("none", StandardScaler(), []),
                    ("out", "drop", [2]),
                ],
                transformer_weights={"again": -2.5},
                sparse_threshold=0,
            ),
            "passthrough",
        ],
    }


def to_onnx(model, rows, **options):
    """The model in ONNX. The test is skipped where skl2onnx cannot be imported, as with scikit-learn 1.10."""
    convert, make = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx, helper.make_attribute

    def with_integers(key, value):  # skl2onnx may give booleans, which onnx converts only from 1.24
        return make(key, list(map(int, value)) if key == "nodes_missing_value_tracks_true" else value)

    with patch.object(helper, "make_attribute", with_integers):
        return convert(model, rows, **options)


def hard_rows(model, rows, size=1500):
    """Rows of values on each threshold and next to it, gaps, and categories never seen."""
    random = np.random.default_rng(1)
    hard = rows.sample(size, replace=True, random_state=0).reset_index(drop=True)
    members = [member for member in model.members if hasattr(member, "nodes")]
    trees = [nodes for member in members for nodes in (member.nodes, member.exact_nodes)]
    for index, feature in enumerate(model.features):
        if feature.type == "category":
            pool = [*feature.categories, *(["cellar", np.nan] if feature.name in TEXTS else [7])]
        elif trees:
            edges = np.concatenate([nodes.threshold[nodes.feature == index] for nodes in trees])
            edges = edges[np.abs(edges) < 1e30]
            pool = [*edges, *np.nextafter(edges, np.inf), *[np.nan] * (len(edges) // 8 + 1), -1e9, 1e9]
        else:
            known = rows[feature.name]
            pool = [*(2 * known - known.mean()), *[np.nan] * 20]
        hard[feature.name] = [pool[choice] for choice in random.integers(len(pool), size=size)]
    return hard


def predict(forest, rows):
    x = np.empty((len(rows), len(forest.features)))
    for index, feature in enumerate(forest.features):
        codes = {category: code for code, category in enumerate(feature.categories)}
        x[:, index] = [
            np.nan if pd.isna(cell) else codes.get(cell, UNMATCHED) if feature.type == "category" else cell
            for cell in rows[feature.name]
        ]
    return forest.predict(x)
