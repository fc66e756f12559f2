"""scikit-learn's conventions, added to a method. The method's fields are the parameters."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar, cast

import joblib
import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from ensembles.arrays import Array, Floats
from ensembles.columns.feature import Feature
from ensembles.columns.positive_class import choose_positive_class
from ensembles.data import Data
from ensembles.errors import EnsembleError, ParameterError, TrainingError
from ensembles.estimators.containers import is_frame, take_rows
from ensembles.estimators.fit_arguments import (
    checked_target,
    checked_weights,
    group_codes,
    is_present,
    json_labels,
    time_values,
)
from ensembles.estimators.inputs import Inputs
from ensembles.estimators.integer_codes import encode_classes
from ensembles.estimators.parameters import plain, to_method
from ensembles.estimators.plain_tables import predict_plain
from ensembles.estimators.sparse import SparseMatrix, dense_blocks
from ensembles.evaluation.conformal import conformalize
from ensembles.evaluation.extending import check_added_columns, extend
from ensembles.explaining.explain import is_exact
from ensembles.explaining.sampled_shapley import reference_rows
from ensembles.folds import sample_rows
from ensembles.model.base import Model
from ensembles.model.conformal import Conformal, list_sets
from ensembles.model.pipeline import Pipeline, choose_classes
from ensembles.run import Run
from ensembles.transforms.preprocessor import Preprocessor

Kind = TypeVar("Kind")

_REFERENCE_SOURCE_ROWS = 256
_MAX_DENSE_VALUES = 50_000_000
_allowed_cores = cache(joblib.cpu_count)


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """`n_jobs` is the number of threads: every core allowed by default, all but one for -2.

    `categorical_features` lists columns of categories by name, by position or as a mask, beside
    those that are categories by their type or their text. `text_features` does so for free text.
    """

    n_jobs: int | None = None
    categorical_features: Any = None
    text_features: Any = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Learn from the rows. Inner folds keep `groups` whole and test on a later `time`."""
        inputs, values = Inputs.learn(X, self.categorical_features, self.text_features)
        name, y = getattr(y, "name", None), checked_target(y, type(self).__name__)
        if len(y) != values.shape[0] or groups is not None or time is not None:
            check_consistent_length(values, y, groups, time)
        weight, groups, time = (
            checked_weights(sample_weight, len(y)),
            group_codes(groups),
            time_values(time),
        )
        if weight is not None and not weight.all():
            rows = np.flatnonzero(weight)  # the others must not even add a class or a level
            inputs, values = Inputs.learn(
                take_rows(X, rows), self.categorical_features, self.text_features
            )
            y, weight = y[rows], weight[rows]
            groups, time = (None if one is None else one[rows] for one in (groups, time))
        targets, classes = self._encode_target(y)
        labels = json_labels(classes)
        matrix = inputs.fit_transform(
            values,
            target_feature=Feature(
                name=str(name or "target"), type="category" if labels else "number"
            ),
            classes=labels,
            positive_class=choose_positive_class(labels, targets, weight),
            exposure=inputs.exposure_name(getattr(self, "exposure", None), values),
        )
        if issparse(matrix):  # `Data.of` checks the rest, with one column in the matrix's place.
            data = Data.of(np.zeros((len(y), 1)), targets, len(classes), None, weight, groups, time)
            data = replace(data, matrix=SparseMatrix(matrix))
        else:
            roles = weight, groups, time, inputs.exposure_column
            data = Data.of(matrix, targets, len(classes), inputs.categorical, *roles)
        data = self._train(data.with_texts(inputs.text_cells(values)), inputs, classes.tolist())
        self._inputs, self._classes = inputs, classes
        self.n_features_in_, self.warnings_ = inputs.n_columns, inputs.warnings
        self.__dict__.pop("feature_names_in_", None)
        if inputs.names and all(isinstance(name, str) for name in inputs.names):
            self.feature_names_in_ = np.array(inputs.names, object)
        self._loaded: Pipeline | None = None
        self._conformal: Conformal | None = None
        self._reference = _reference_for(self.model_, data.X if data.n_added else matrix)
        self._n_rows = len(y)
        self._finish(data)
        return self

    def _train(self, data: Data, inputs: Inputs, classes: list[Any]) -> Data:
        """Set `model_` and `method_`, and give the table that the model learned from."""
        method, run = to_method(self, classes, inputs).resolve(data), Run(self._n_threads())
        check_added_columns(method, data)
        data, added, _ = extend(data, method, run)
        inputs.add(added)
        self.model_, self.method_ = method.train(data, run), method
        return data

    def _restore(self, pipeline: Pipeline) -> Self:
        """Become the fitted estimator of a model file."""
        self._loaded, self.model_ = pipeline, pipeline.model
        self._conformal = pipeline.calibration.conformal
        self._inputs, self.warnings_ = Inputs.of(pipeline.preprocessor), []
        labels = pipeline.schema.classes or []
        self._classes = np.array(labels, None if len(set(map(type, labels))) == 1 else object)
        self.n_features_in_ = self._inputs.n_columns
        self.feature_names_in_ = np.array(self._inputs.names, object)
        return self

    def predict(self, X: Any, rounds: int | None = None) -> Array:
        """The prediction for each row, by the first `rounds` rounds if that is given."""
        return self._decide(self._outputs(X, rounds))

    def conformalize(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn intervals or sets from rows that `fit` has not seen. Predictions do not change."""
        matrix, y = self._matrix(X), checked_target(y, type(self).__name__)
        check_consistent_length(matrix, y)
        weight, rows = checked_weights(sample_weight, len(y)), np.arange(len(y))
        if issparse(matrix):
            rows = sample_rows(len(y), _MAX_DENSE_VALUES // matrix.shape[1] + 2)
            matrix = np.concatenate(list(dense_blocks(matrix.tocsr()[rows])))
        weight = None if weight is None else weight[rows]
        pipeline = conformalize(self._pipeline, matrix, self._known_targets(y[rows]), weight)
        self._conformal = pipeline.calibration.conformal
        return self

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each round."""
        return map(self._decide, self._stages(self._predictor.staged, X))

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
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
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

    @property
    def _predictor(self) -> Model | Pipeline:
        """A model from a file may come with a calibration."""
        model = self._model
        return self._loaded or model

    @property
    def _pipeline(self) -> Pipeline:
        """The model with the intervals or sets that it came with, or has learned since."""
        model = self._model
        pipeline = self._loaded or Pipeline(self._preprocessor, model)
        calibration = pipeline.calibration._replace(conformal=self._conformal)
        return replace(pipeline, calibration=calibration)

    @property
    def _preprocessor(self) -> Preprocessor:
        return self._inputs.preprocessor

    def _outputs(self, X: Any, rounds: int | None) -> Floats:
        predict, n_threads = self._predictor.predict, self._n_threads()
        outputs = predict_plain(self.model_, self._inputs, X, rounds, n_threads)
        if outputs is None:
            return self._apply(lambda matrix: predict(matrix, rounds, n_threads), X)
        return self._loaded.calibration.apply(outputs) if self._loaded else outputs

    def _apply(self, score: Callable[[Floats], Floats], X: Any) -> Floats:
        matrix = self._matrix(X)
        if type(matrix) is np.ndarray:
            return score(matrix)
        return np.concatenate(list(map(score, dense_blocks(matrix))))

    def _stages(self, staged: Callable[[Floats], Iterator[Floats]], X: Any) -> Iterator[Floats]:
        matrix = self._matrix(X)
        if type(matrix) is np.ndarray:
            return staged(matrix)
        by_block = [list(map(np.copy, staged(block))) for block in dense_blocks(matrix)]
        return map(np.concatenate, zip(*by_block, strict=True))

    def _matrix(self, X: Any) -> Any:
        if not self._inputs.match(X):
            if not is_frame(X):  # a wrong shape has a better message than a wrong count
                check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._inputs.encode(X, self._n_threads())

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

    def _known_targets(self, y: Array) -> Array:
        """The targets of further rows, as the fitted model numbers them."""
        return self._encode_target(y)[0]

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
        predict = self.ensemble._model.predict_member
        return self.ensemble._apply(lambda matrix: predict(matrix, self.position), X)


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    @property
    def classes_(self) -> Array:
        return self._classes[: self._model.n_classes]

    @property
    def n_classes_(self) -> int:
        return self._model.n_classes

    @property
    def threshold_(self) -> float | None:
        """The threshold of a model that was exported through an alias, which `predict` applies."""
        predictor = self._predictor
        return predictor.threshold if isinstance(predictor, Pipeline) else None

    def predict_proba(self, X: Any, rounds: int | None = None) -> Floats:
        """The probability of each of `classes_`, as [row, class]."""
        return self._outputs(X, rounds)

    def predict_set(self, X: Any, coverage: float = 0.9) -> list[list[Any]]:
        """Labels for each row, likeliest first, that hold the true one for this share of rows."""
        pipeline, sets = self._pipeline, []
        pipeline.check_coverage(coverage)
        for block in _dense(self._matrix(X)):
            outputs = pipeline.predict(block, None, self._n_threads())
            in_set = pipeline.intervals_or_sets(block, outputs, coverage, pipeline.threshold)
            sets += list_sets(in_set, outputs, self.classes_.tolist())
        return sets

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """The probabilities after each round."""
        return self._stages(self._predictor.staged, X)

    def _encode_target(self, y: Array) -> tuple[Array, Array]:
        labels = set(y.tolist()) if y.dtype == object else set()
        if not all(map(is_present, labels)):
            raise EnsembleError("y has missing labels, such as None or NaN; leave those rows out.")
        is_text = labels and all(isinstance(label, str) for label in labels)
        if y.dtype.kind not in "iubU" and not is_text:
            check_classification_targets(y)
        classes, targets = encode_classes(y)
        if len(classes) < 2:
            raise TrainingError("y has only one class; give rows of at least two classes.")
        return targets, classes

    def _known_targets(self, y: Array) -> Array:
        places = {label: at for at, label in enumerate(self.classes_.tolist())}
        if unknown := set(y.tolist()) - places.keys():
            raise EnsembleError(f"y has {unknown.pop()!r}, which is not one of classes_.")
        return np.array([places[label] for label in y.tolist()])

    def _decide(self, outputs: Floats) -> Array:
        if self._loaded and self._loaded.threshold is not None:
            positive, threshold = self._loaded.schema.positive_index, self._loaded.threshold
            return self._classes[choose_classes(outputs, positive, threshold)]
        # argmax takes a call for each row, which would cost as much as scoring a small model.
        is_two = outputs.shape[1] == 2
        chosen = outputs[:, 1] > outputs[:, 0] if is_two else outputs.argmax(axis=1)
        labels: Array = self._classes.take(chosen)
        return labels

    def _score(self, y: Any, predictions: Array, weight: Any) -> float:
        return float(accuracy_score(y, predictions, sample_weight=weight))


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """[row, low and high]: intervals that hold the true value for this share of rows."""
        pipeline, n_threads = self._pipeline, self._n_threads()
        pipeline.check_coverage(coverage)
        return self._apply(
            lambda rows: pipeline.intervals_or_sets(
                rows, pipeline.predict(rows, None, n_threads), coverage
            ),
            X,
        )

    def _encode_target(self, y: Array) -> tuple[Array, Array]:
        if y.dtype != np.float64 or not np.isfinite(y).all():
            y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        return y, np.empty(0)

    def _decide(self, outputs: Floats) -> Array:
        return outputs[:, 0]

    def _score(self, y: Any, predictions: Array, weight: Any) -> float:
        return float(r2_score(y, predictions, sample_weight=weight))


def _dense(matrix: Any) -> Iterable[Floats]:
    return [matrix] if type(matrix) is np.ndarray else dense_blocks(matrix)


def _reference_for(model: Model, matrix: Any) -> Floats | None:
    """What a saved model's sampled explanations start from. Sparse rows start from zeros."""
    if is_exact(model):
        return None
    if issparse(matrix):
        return np.zeros((1, model.n_features))
    return reference_rows(matrix[:: len(matrix) // _REFERENCE_SOURCE_ROWS + 1].astype(np.float64))
