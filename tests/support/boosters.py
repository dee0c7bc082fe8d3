"""Rows to fit other libraries' models on, and what the service makes of their files."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from app.formats.models.read import read_model
from app.formats.tree_document import write_document
from app.formats.warnings import sentences
from app.platform.limits import Limits
from core.data.schema import UNMATCHED, value_key

NUMBERS = ["age", "dose", "score"]


def patients(size=300, seed=0):
    """A frame with gaps in `age` and `ward`, and a label of each kind."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "age": rng.normal(size=size).round(1),
            "ward": pd.Categorical(rng.choice(["north", "east", "south", "a b"], size)),
            "dose": rng.integers(-2, 3, size).astype(float),
            "site": pd.Categorical(rng.choice([3, 10, 200], size)),
            "score": rng.normal(size=size),
        }
    )
    z = rows.age + rows.dose / 2 + rows.score / 2 + 2 * (rows.ward == "east") - (rows.site == 10)
    z = (z + rng.normal(size=size) / 2).to_numpy()
    rows.loc[::7, "age"] = np.nan
    rows.loc[::9, "ward"] = np.nan
    return rows, {"two": (z > 0).astype(int), "three": np.digitize(z, [-0.5, 1]), "quantity": np.exp(z / 3)}


def hard_rows(rows, thresholds, size=400):
    """Rows with gaps in every column, and with numbers at and beside each of their column's thresholds."""
    rng = np.random.default_rng(0)
    drawn = rows.sample(size, replace=True, random_state=0).reset_index(drop=True)
    for name in drawn:
        ends = np.array([t for t in thresholds.get(name, ()) if 1e-30 < abs(t) < 1e30])
        if drawn[name].dtype == float:
            single = ends.astype(np.float32)
            beside = [np.nextafter(at, side) for at in (ends, single) for side in (-np.inf, np.inf)]
            drawn.loc[: size // 2 - 1, name] = rng.choice(
                np.concatenate([[0], ends, single, *beside]), size // 2
            )
        drawn.loc[rng.random(size) < 0.1, name] = np.nan
    return drawn


def saved(model, **options):
    """The file that a fitted booster's own library writes."""
    library = type(model).__module__.partition(".")[0]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        options |= {"format": "json"} if library == "catboost" else {}
        getattr(model, "booster_", model).save_model(str(path), **options)
        return path.read_bytes()


def pmml_files():
    with zipfile.ZipFile(Path(__file__).parents[1] / "app/formats/models/pmml/files.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


class Upload:
    """A model file, as the service reads it."""

    def __init__(self, content, classes=(), target=None, **limits):
        content = content if isinstance(content, dict) else bytes(content)
        self.model, notices = read_model(content, None, Limits(**limits), classes=classes, target=target)
        self.warnings = sentences(notices)
        self.document = write_document(self.model)
        self.names = [feature["name"] for feature in self.document["features"]]

    def thresholds(self, names=None):
        found = {name: [] for name in self.names}
        for body in self.document.get("mean", [self.document]):
            for node in (node for tree in body.get("trees", ()) for node in tree["nodes"]):
                for test in (node, *node.get("surrogates", ())):
                    if test.get("threshold") is not None:
                        found[test["feature"]].append(test["threshold"])
        return found if names is None else dict(zip(names, found.values(), strict=True))

    def predict(self, rows):
        columns = []
        for feature in self.model.features:
            cells = rows[feature.name].astype(object)
            if feature.type == "category":
                codes = {value_key(category): code for code, category in enumerate(feature.categories)}
                cells = cells.map(
                    lambda c, codes=codes: codes.get(value_key(c), UNMATCHED), na_action="ignore"
                )
            columns.append(cells.astype(float))
        return self.model.predict(np.column_stack(columns))

    def check(self, rows, expected):
        """`expected` has quantities, the probabilities of the second class, or those of all."""
        found = self.predict(rows)
        found = found[:, -1] if np.ndim(expected) == 1 else found
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)
