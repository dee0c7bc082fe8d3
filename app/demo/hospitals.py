"""The demo's data, and the model that each partner hospital fits on its own patients."""

from importlib.resources import files
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

CREDIT = "UCI Heart Disease, by Janosi, Steinbrunn, Pfisterer and Detrano (CC BY 4.0)"
LABEL, CASE = "diagnosis", "disease"

# By name: the hospital's file, what it shares, and the estimator, which nobody has tuned.
PARTNERS = {
    "cleveland": ("cleveland", "a logistic regression", LogisticRegression()),
    "long-beach": ("va", "boosted trees", GradientBoostingClassifier(random_state=0)),
    "switzerland": (
        "switzerland",
        "a decision tree",
        DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
    ),
}

# The files' columns in order, with the meaning of any codes.
_YES_NO = {0: "no", 1: "yes"}
_COLUMNS: dict[str, dict[int, str]] = {
    "age": {},
    "sex": {0: "female", 1: "male"},
    "chest pain": {1: "typical angina", 2: "atypical angina", 3: "non-anginal", 4: "asymptomatic"},
    "blood pressure": {},
    "cholesterol": {},
    "high blood sugar": _YES_NO,
    "resting ECG": {0: "normal", 1: "ST-T abnormality", 2: "hypertrophy"},
    "highest heart rate": {},
    "angina on exercise": _YES_NO,
    "ST depression": {},
    "ST slope": {1: "upsloping", 2: "flat", 3: "downsloping"},
    "vessels coloured": {},
    "thallium scan": {3: "normal", 6: "fixed defect", 7: "reversible defect"},
    LABEL: {0: "healthy", 1: "disease", 2: "disease", 3: "disease", 4: "disease"},
}
_ZERO_IS_MISSING = ("blood pressure", "cholesterol")

Patients = list[dict[str, float | str | None]]


def read_patients(hospital: str) -> Patients:
    lines = (files("app") / f"examples/heart/processed.{hospital}.data").read_text().splitlines()
    return [dict(zip(_COLUMNS, map(_value, _COLUMNS, line.split(",")), strict=True)) for line in lines]


def _value(column: str, cell: str) -> float | str | None:
    if cell == "?" or (column in _ZERO_IS_MISSING and float(cell) == 0):
        return None
    return _COLUMNS[column][int(float(cell))] if _COLUMNS[column] else float(cell)


def split_budapest() -> tuple[Patients, Patients]:
    """Every tenth patient from the first, and the others. This rule was fixed before its result was seen."""
    patients = read_patients("hungarian")
    return patients[::10], [patient for place, patient in enumerate(patients) if place % 10]


def fit_pipeline(patients: Patients, estimator: Any) -> tuple[Any, list[str]]:
    """Return an ordinary scikit-learn pipeline, and its columns: those that the hospital has measured."""
    measured = [name for name in _COLUMNS if name != LABEL and any(row[name] is not None for row in patients)]
    is_category = np.array([bool(_COLUMNS[name]) for name in measured])
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), np.flatnonzero(~is_category)),
        (OneHotEncoder(handle_unknown="ignore"), np.flatnonzero(is_category)),
    )
    labels = [patient[LABEL] for patient in patients]
    cells = [[np.nan if row[name] is None else row[name] for name in measured] for row in patients]
    return make_pipeline(columns, estimator).fit(np.array(cells, object), labels), measured
