"""The kinds of fitted object, each with its library's default settings unless it needs others."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import catboost  # type: ignore[import-untyped]
import lightgbm
import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from sklearn import decomposition, ensemble, impute, linear_model, neighbors, preprocessing, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

NUMBERS = ["age", "blood_pressure", "cholesterol", "st_depression"]
CATEGORIES = ["sex", "chest_pain", "angina", "ecg"]


class Kind(NamedTuple):
    """`fit` takes the rows and the label. `prepare` is what is done to rows before the model sees them."""

    name: str
    label: str
    fit: Callable[[Any, Any], Any]
    prepare: Callable[[Any], Any] = lambda rows: rows


def _after(model: Any, *numbers: Any, encoder: Any = None, sparse: bool = False) -> Any:
    """The model after the usual steps, or after other steps for its numbers or its categories."""
    numbers = numbers or (impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler())
    encoder = encoder or preprocessing.OneHotEncoder(handle_unknown="ignore")
    steps = make_column_transformer(
        (make_pipeline(*numbers), NUMBERS), (encoder, CATEGORIES), sparse_threshold=float(sparse)
    )
    return make_pipeline(steps, *(model if isinstance(model, list) else [model]))


def _as_categories(rows: Any) -> Any:
    return rows.astype(dict.fromkeys(CATEGORIES, "category"))


def _as_text(rows: Any) -> Any:
    return rows.fillna(dict.fromkeys(CATEGORIES, ""))


def _complete(rows: Any) -> Any:
    return rows.dropna()


def _classifiers() -> dict[str, Any]:
    logistic, forest = linear_model.LogisticRegression, ensemble.RandomForestClassifier
    xgb, imputer, scaler = xgboost.XGBClassifier, impute.SimpleImputer, preprocessing.StandardScaler

    def lgbm() -> Any:
        return lightgbm.LGBMClassifier(verbose=-1)

    def members() -> list[tuple[str, Any]]:
        return [("linear", logistic()), ("forest", forest(min_samples_leaf=5)), ("bayes", GaussianNB())]

    ordinal = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return {
        "logistic regression": _after(logistic()),
        "logistic regression, cross-validated": _after(linear_model.LogisticRegressionCV(cv=3)),
        "logistic regression after a selector": _after([SelectKBest(k=8), logistic()]),
        "SGD": _after(linear_model.SGDClassifier("log_loss")),
        "linear discriminant": _after(LinearDiscriminantAnalysis()),
        "decision tree": _after(tree.DecisionTreeClassifier()),
        "random forest": _after(forest()),
        "extra trees, ordinal codes": _after(ensemble.ExtraTreesClassifier(), encoder=ordinal),
        "gradient boosting": _after(ensemble.GradientBoostingClassifier()),
        "grid search of a forest": GridSearchCV(
            _after(forest(30)), {"randomforestclassifier__max_depth": [3, 6]}
        ),
        "calibrated linear SVM": CalibratedClassifierCV(_after(svm.LinearSVC())),
        "isotonic forest": _after(CalibratedClassifierCV(forest(30), method="isotonic")),
        "pipeline into XGBoost": _after(xgb()),
        "sparse pipeline into XGBoost": _after(xgb(), sparse=True),
        "sparse pipeline into XGBoost, not scaled": _after(xgb(), imputer(strategy="median"), sparse=True),
        "pipeline into LightGBM": _after(lgbm()),
        "pipeline into CatBoost": _after(
            catboost.CatBoostClassifier(100, verbose=0, allow_writing_files=False)
        ),
        "calibrated XGBoost": _after(CalibratedClassifierCV(xgb(n_estimators=30), cv=3)),
        "calibrated pipeline into LightGBM": CalibratedClassifierCV(_after(lgbm()), method="isotonic", cv=3),
        "grid search of XGBoost": _after(GridSearchCV(xgb(n_estimators=30), {"max_depth": [2, 4]}, cv=3)),
        "splines": _after(logistic(), imputer(), preprocessing.SplineTransformer()),
        "polynomial features": _after([preprocessing.PolynomialFeatures(), logistic(C=0.1)]),
        "PCA": _after([decomposition.PCA(6), logistic()]),
        "target encoding": _after(logistic(), encoder=preprocessing.TargetEncoder()),
        "KNN imputation": _after(logistic(), scaler(), impute.KNNImputer()),
        "quantile transform": _after(
            logistic(), imputer(), preprocessing.QuantileTransformer(n_quantiles=100)
        ),
        "power transform": _after(logistic(), imputer(), preprocessing.PowerTransformer()),
        "binned numbers": _after(
            logistic(), imputer(), preprocessing.KBinsDiscretizer(4, strategy="uniform")
        ),
        "Nystroem kernel": _after([Nystroem(), logistic()]),
        "soft voting": _after(ensemble.VotingClassifier(members(), voting="soft")),
        "stacking": _after(ensemble.StackingClassifier(members())),
        "AdaBoost": _after(ensemble.AdaBoostClassifier()),
        "bagged trees": _after(ensemble.BaggingClassifier()),
        "SVC": _after(CalibratedClassifierCV(svm.SVC(), ensemble=False)),
        "neural network": _after(MLPClassifier()),
        "Gaussian process": _after(GaussianProcessClassifier()),
        "naive Bayes": _after(GaussianNB()),
        "quadratic discriminant": _after(QuadraticDiscriminantAnalysis(reg_param=0.1)),
        "25 nearest neighbours": _after(neighbors.KNeighborsClassifier(25)),
        "5 nearest neighbours": _after(neighbors.KNeighborsClassifier()),
    }


def _regressors() -> dict[str, Any]:
    logged = {"func": np.log, "inverse_func": np.exp}
    return {
        "ridge": _after(linear_model.Ridge()),
        "Poisson regression": _after(linear_model.PoissonRegressor()),
        "random forest regressor": _after(ensemble.RandomForestRegressor(30)),
        "pipeline into XGBoost regressor": _after(xgboost.XGBRegressor()),
        "LightGBM on a logarithm": TransformedTargetRegressor(
            _after(lightgbm.LGBMRegressor(verbose=-1)), **logged
        ),
        "SVR": _after(svm.SVR(C=30)),
        "neural network regressor": _after(
            TransformedTargetRegressor(MLPRegressor(), transformer=preprocessing.StandardScaler())
        ),
    }


def _formula(make: Callable[..., Any], formula: str, **options: Any) -> Callable[[Any, Any], Any]:
    return lambda rows, y: make(formula, rows.assign(y=y), **options).fit(disp=0)


def kinds() -> Iterator[Kind]:
    for name, model in _classifiers().items():
        yield Kind(name, "disease", model.fit)
    for name, model in _regressors().items():
        yield Kind(name, "heart_rate", model.fit)
    yield Kind("multinomial regression", "severity", _after(linear_model.LogisticRegression()).fit)
    yield Kind(
        "one against the rest", "severity", _after(OneVsRestClassifier(linear_model.LogisticRegression())).fit
    )
    yield Kind(
        "XGBoost, three classes",
        "severity",
        xgboost.XGBClassifier(enable_categorical=True).fit,
        _as_categories,
    )
    yield Kind("LightGBM with categories", "disease", lightgbm.LGBMClassifier(verbose=-1).fit, _as_categories)
    yield Kind("histogram boosting", "disease", ensemble.HistGradientBoostingClassifier().fit, _as_categories)
    boosted = catboost.CatBoostClassifier(200, cat_features=CATEGORIES, verbose=0, allow_writing_files=False)
    yield Kind("CatBoost with categories", "disease", boosted.fit, _as_text)

    terms = "y ~ np.log(age) + st_depression + I(st_depression ** 2) + sex * angina + C(chest_pain)"
    gamma = sm.families.Gamma(sm.families.links.Log())
    yield Kind("statsmodels Logit", "disease", _formula(smf.logit, terms), _complete)
    yield Kind("statsmodels Probit", "disease", _formula(smf.probit, terms), _complete)
    yield Kind("statsmodels GLM", "heart_rate", _formula(smf.glm, terms, family=gamma), _complete)
    yield Kind("statsmodels OLS", "heart_rate", _formula(smf.ols, terms), _complete)
    yield Kind(
        "statsmodels with a spline",
        "disease",
        _formula(smf.logit, "y ~ bs(age, df=4, lower_bound=20, upper_bound=90) + st_depression + sex"),
        _complete,
    )
    if find_spec("interpret"):
        from interpret.glassbox import ExplainableBoostingClassifier  # type: ignore[import-not-found]

        yield Kind("explainable boosting", "disease", ExplainableBoostingClassifier(n_jobs=1).fit)
