"""scikit-learn estimators that train and predict on the service. They need the extra `sklearn`."""

import copy
import multiprocessing
import os
import re
import uuid
import warnings
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from treegraft_client import private
from treegraft_client.answers import Predictions
from treegraft_client.client import Client
from treegraft_client.errors import BadArgument, ServiceError, TreegraftError
from treegraft_client.fitting import GROUP, Fit, listed_sources, named_columns, with_labels
from treegraft_client.private import Address
from treegraft_client.uploads import Columns, body

__all__ = ["TreegraftClassifier", "TreegraftRegressor"]

_NO_NAME = "scikit-learn"
_DELETE_SECONDS = 10


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share.

    A clone that was given no name has a temporary model, which is deleted with it. It keeps its `Fit`, so
    that a copy which outlives the model can train it again.
    """

    _is_clone = False
    _fit: Fit | None = None  # of a temporary model
    _discard: Any = None  # deletes the temporary model that this object trained
    _parents_service: Address | None = None  # the private service of the process that pickled it
    _last: tuple[Any, Predictions] | None = None  # in a worker, the last request and its answer

    def __init__(
        self,
        name: str = _NO_NAME,
        *,
        method: str = "auto",
        params: Mapping[str, Any] | None = None,
        sources: Sequence[Any] | None = None,
        tags: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        url: str | None = None,
        key: str | None = None,
    ) -> None:
        self.name = name
        self.method = method
        self.params = params
        self.sources = sources
        self.tags = tags
        self.exclude = exclude
        self.columns = columns
        self.categorical = categorical
        self.url = url
        self.key = key

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """Share the sources, because a clone of a fitted model would be unfitted."""
        bare = copy.copy(self)
        bare.sources = None
        clone: Self = super(_Estimator, bare).__sklearn_clone__()
        clone.sources, clone._parents_service, clone._is_clone = self.sources, self._parents_service, True
        return clone

    def __getstate__(self) -> dict[str, Any]:
        own = {"_discard": None, "_last": None, "_parents_service": self._private_service()}
        return dict(super().__getstate__()) | own

    def _fit_to(self, X: Any, y: Any, groups: Any, target: Literal["quantity"] | None) -> None:
        features, labels = self._columns(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(X, labels, groups)
        if target is None:
            check_classification_targets(labels)
        rows = with_labels(features, labels)
        if groups is not None:
            rows[GROUP] = column_or_1d(groups)
        label = None if getattr(y, "name", None) is None else str(y.name)
        training = {key: getattr(self, key) for key in ("method", "params", "tags", "exclude")}
        fit = Fit(
            rows, list(features), label, target, self.categorical, listed_sources(self.sources), training
        )
        self._train(fit, temporary=self._is_clone and self.name == _NO_NAME)

    def _train(self, fit: Fit, *, temporary: bool) -> None:
        name, address = f"{_NO_NAME}-{uuid.uuid4().hex}" if temporary else self.name, self._address()
        previous = self._discard
        # Set up first, so that an interrupted fit leaves no model either.
        discard = weakref.finalize(self, _delete_model, address, name, os.getpid()) if temporary else None
        with Client(*address) as client:
            self.model_ = fit.train(client, name)
        self._fit, self._discard, self._last = fit if temporary else None, discard, None
        if previous:
            previous()

    def _predictions(self, X: Any, **options: Any) -> Predictions:
        check_is_fitted(self, "model_")
        rows = self._columns(X, reset=False)
        if self._last and self._last[0] == body(options, rows):
            return self._last[1]
        try:
            answer = self._ask(rows, options)
        except ServiceError as error:
            if error.status != 404 or self._fit is None:
                raise
            self._train(self._fit, temporary=True)
            answer = self._ask(rows, options)
        if self._discard and _in_worker():
            # A worker returns its scores before it drops the estimator, so the model is deleted now.
            self._discard()
            self._last = body(options, rows), answer
        return answer

    def _ask(self, rows: Columns, options: dict[str, Any]) -> Predictions:
        with Client(*self._address()) as client:
            return client.predict(f"{self.model_['name']}@{self.model_['version']}", rows, **options)

    def _address(self) -> Address:
        service = self._private_service()
        return service if service and self.url in (None, service.url) else Address(self.url, self.key)

    def _private_service(self) -> Address | None:
        return private.running[-1] if private.running else self._parents_service if _in_worker() else None

    def _columns(self, X: Any, reset: bool) -> Columns:
        validate_data(self, X, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", None) if self.columns is None else self.columns
        if names is None or len(names) != self.n_features_in_:
            raise BadArgument(
                "Columns match by name: give `columns` a name for each, or pass a data frame "
                '(in a Pipeline, call set_output(transform="pandas")).'
            )
        return named_columns(X, names)


class TreegraftClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Each `fit` adds a version to the model `name`, and leaves nothing else on the service.

    Each of `sources` is a name in the registry, a fitted model, a data frame with its label, or a pair X, y.
    Columns must have the sources' names, so pass a data frame or give `columns`. `classes_` may hold
    classes that only the sources know. `model_` is the service's description of the model and its evidence.
    Rows that share a value of `groups` are held out together in that evidence.
    With no `name`, the models of a cross-validation are deleted as it goes.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self._fit_to(X, y, groups, None)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return np.array(self._predictions(X)["probabilities"])

    def predict(self, X: Any) -> NDArray[Any]:
        return np.array(self._predictions(X)["labels"], dtype=self.classes_.dtype)

    def _train(self, fit: Fit, *, temporary: bool) -> None:
        super()._train(fit, temporary=temporary)
        classes = self.model_["classes"]
        self.classes_ = np.array(
            classes, dtype=None if len({type(value) for value in classes}) == 1 else object
        )


class TreegraftRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Like `TreegraftClassifier`, for regression."""

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self._fit_to(X, y, groups, "quantity")
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        return np.array(self._predictions(X)["values"], dtype=np.float64)

    def predict_interval(self, X: Any, level: float = 0.9) -> NDArray[np.float64]:
        """Return each row's lower and upper end. With too few labels for `level`, warn and return NaN."""
        answer = self._predictions(X, level=level)
        for warning in answer["warnings"]:
            warnings.warn(warning, stacklevel=2)
        return np.array(answer["intervals"] or np.full((len(answer["values"]), 2), np.nan), dtype=np.float64)


def _delete_model(address: Address, name: str, pid: int) -> None:
    """This is a finalizer, so it raises nothing. Only the process `pid` owns the model, and not its forks."""
    if os.getpid() == pid:
        with suppress(TreegraftError), Client(*address, timeout=_DELETE_SECONDS, retries=0) as client:
            client.delete_model(name)


def _in_worker() -> bool:
    """Whether this is one of the processes that `n_jobs` starts."""
    return re.search("LokyProcess|PoolWorker", multiprocessing.current_process().name) is not None
