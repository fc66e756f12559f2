"""scikit-learn's conventions, added to a method. The method's fields are the parameters."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar, cast

import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import _safe_indexing, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, validate_data

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.errors import EnsembleError, ParameterError, TrainingError
from ensembles.estimators.columns import Columns
from ensembles.estimators.conversion import plain, to_method
from ensembles.estimators.levels import is_value, number_classes
from ensembles.model.base import Model
from ensembles.run import Run

Kind = TypeVar("Kind")

_allowed_cores = cache(joblib.cpu_count)


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """`n_jobs` is the number of threads: every core allowed by default, all but one for -2.

    `categorical_features` lists columns of categories by name, by position or as a mask, beside
    the text and categorical columns of a data frame.
    """

    n_jobs: int | None = None
    categorical_features: Any = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Learn from the rows. Inner folds keep `groups` whole and test on a later `time`."""
        columns = Columns.learn(X, self.categorical_features)
        matrix, y = columns.encode(X), _target(y, type(self).__name__)
        if len(y) != len(matrix) or groups is not None or time is not None:
            check_consistent_length(matrix, y, groups, time)
        weight, groups, time = _weights(sample_weight, matrix), _groups(groups), _times(time)
        if weight is not None and not weight.all():
            rows = np.flatnonzero(weight)  # the others must not even add a class or a level
            groups, time = (None if one is None else one[rows] for one in (groups, time))
            X = _safe_indexing(X if hasattr(X, "shape") else np.asarray(X, object), rows)
            return self.fit(X, y[rows], weight[rows], groups=groups, time=time)
        targets, classes = self._encode_target(y)
        categorical = columns.categorical(matrix.shape[1])
        data = Data.of(matrix, targets, len(classes), categorical, weight, groups, time)
        method = to_method(self, classes.tolist(), columns.decode).resolve(data)
        self.model_ = method.train(data, Run(self._n_threads()))
        self.method_, self._columns, self._classes = method, columns, classes
        self.n_features_in_ = matrix.shape[1]
        if columns.names is not None or hasattr(self, "feature_names_in_"):
            validate_data(self, X, skip_check_array=True)
        self._finish(data)
        return self

    def predict(self, X: Any, rounds: int | None = None) -> Array:
        """The prediction for each row, by the first `rounds` rounds if that is given."""
        return self._decide(self._outputs(X, rounds))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each round."""
        return map(self._decide, self._model.staged(self._matrix(X)))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each round."""
        return (self._score(y, stage, sample_weight) for stage in self.staged_predict(X))

    @property
    def history_(self) -> dict[str, Floats]:
        """Each round's `error`, `alpha`, `train_error` and so on."""
        return self._model.history

    @property
    def n_estimators_(self) -> int:
        """The rounds that the model has, which early stopping may have made fewer than asked."""
        return self._model.n_rounds

    @property
    def estimators_(self) -> list["Member"]:
        return [Member(self, index) for index in range(self._model.n_rounds)]

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self.model_

    def _model_as(self, kind: Callable[..., Kind]) -> Kind:
        if not isinstance(self._model, cast(type, kind)):
            raise AttributeError(f"This {type(self).__name__}'s members do not give that.")
        return cast(Kind, self._model)

    def _outputs(self, X: Any, rounds: int | None) -> Floats:
        return self._model.predict(self._matrix(X), rounds, self._n_threads())

    def _matrix(self, X: Any) -> Floats:
        if not self._columns.match(X) or X.shape[1:] != (self.n_features_in_,):
            if not hasattr(X, "columns"):  # a wrong shape has a better message than a wrong count
                check_array(X, dtype=None, ensure_all_finite=False)
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._columns.encode(X, self._n_threads())

    def _n_threads(self) -> int:
        n_jobs = -1 if self.n_jobs is None else plain(self.n_jobs)
        if type(n_jobs) is not int or n_jobs == 0:
            raise ParameterError(f"n_jobs cannot be {n_jobs!r}; give a number of threads, or -1.")
        return n_jobs if n_jobs > 0 else max(_allowed_cores() + 1 + n_jobs, 1)

    def _given(self) -> dict[str, Any]:
        return dict(vars(self))

    def _finish(self, data: Data) -> None:
        """Set the attributes that need the training rows, and let go of what is kept per row."""
        self.model_.fitted = None

    @abstractmethod
    def _encode_target(self, y: Array) -> tuple[Array, Array]:
        """The targets as the methods take them, and the classes."""

    @abstractmethod
    def _decide(self, outputs: Floats) -> Array: ...

    @abstractmethod
    def _score(self, y: Any, predictions: Array, weight: Any) -> float: ...


class Member(NamedTuple):
    """The member of one round, on its own."""

    ensemble: Estimator
    position: int

    def predict(self, X: Any) -> Array:
        return self.ensemble._decide(self.predict_proba(X))

    def predict_proba(self, X: Any) -> Floats:
        return self.ensemble._model.predict_member(self.ensemble._matrix(X), self.position)


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    @property
    def classes_(self) -> Array:
        return self._classes[: self._model.n_classes]

    @property
    def n_classes_(self) -> int:
        return self._model.n_classes

    def predict_proba(self, X: Any, rounds: int | None = None) -> Floats:
        """The probability of each of `classes_`, as [row, class]."""
        return self._outputs(X, rounds)

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """The probabilities after each round."""
        return self._model.staged(self._matrix(X))

    def _encode_target(self, y: Array) -> tuple[Array, Array]:
        labels = set(y.tolist()) if y.dtype == object else set()
        if not all(map(is_value, labels)):
            raise EnsembleError("y has missing labels, such as None or NaN; leave those rows out.")
        is_text = labels and all(isinstance(label, str) for label in labels)
        if y.dtype.kind not in "iubU" and not is_text:
            check_classification_targets(y)
        classes, targets = number_classes(y)
        if len(classes) < 2:
            raise TrainingError("y has only one class; give rows of at least two classes.")
        return targets, classes

    def _decide(self, outputs: Floats) -> Array:
        # argmax takes a call for each row, which would cost as much as scoring a small model.
        is_two = outputs.shape[1] == 2
        chosen = outputs[:, 1] > outputs[:, 0] if is_two else outputs.argmax(axis=1)
        labels: Array = self._classes.take(chosen)
        return labels

    def _score(self, y: Any, predictions: Array, weight: Any) -> float:
        return float(accuracy_score(y, predictions, sample_weight=weight))


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    def _encode_target(self, y: Array) -> tuple[Array, Array]:
        if y.dtype != np.float64 or not np.isfinite(y).all():
            y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        return y, np.empty(0)

    def _decide(self, outputs: Floats) -> Array:
        return outputs[:, 0]

    def _score(self, y: Any, predictions: Array, weight: Any) -> float:
        return float(r2_score(y, predictions, sample_weight=weight))


def _target(y: Any, owner: str) -> Array:
    if y is None:
        raise EnsembleError(f"{owner} requires y to be passed, but the target y is None.")
    return y if type(y) is np.ndarray and y.ndim == 1 else np.asarray(column_or_1d(y, warn=True))


def _weights(weight: Any, X: Floats) -> Any:
    return None if weight is None else _check_sample_weight(weight, X, ensure_non_negative=True)


def _groups(groups: Any) -> Array | None:
    return None if groups is None else np.unique(column_or_1d(groups), return_inverse=True)[1]


def _times(time: Any) -> Floats | None:
    return None if time is None else np.asarray(time).ravel().astype(np.float64)
