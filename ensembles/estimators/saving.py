"""`save`, `load` and `from_sklearn`: a fitted estimator as the file that the service uses."""

import json
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from ensembles import estimators
from ensembles.errors import ParameterError
from ensembles.estimators.auto import Auto
from ensembles.estimators.base import Classifier, Estimator, Regressor
from ensembles.estimators.mixins import Importances
from ensembles.interop.conversion import convert
from ensembles.interop.naming import Naming
from ensembles.interop.reading import is_own_file, read_foreign
from ensembles.interop.sklearn_trees import read_sklearn
from ensembles.methods import params
from ensembles.methods.base import Method
from ensembles.model.base import Model
from ensembles.model.pipeline import Pipeline
from ensembles.model.stack import Stack
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.model.vote import Vote

_ESTIMATORS = {
    method: estimator
    for estimator in vars(estimators).values()
    for method in getattr(estimator, "__bases__", ())
    if method in params.NAMES
}


@dataclass(kw_only=True, repr=False, eq=False)
class _Imported(Importances):
    """A model whose file does not say how to train it again."""

    def fit(self, *_: Any, **__: Any) -> Self:
        raise ParameterError("This model's file names no parameters to fit with; it only predicts.")


class ImportedClassifier(_Imported, Classifier):
    pass


class ImportedRegressor(_Imported, Regressor):
    pass


def save(estimator: Estimator, path: str | PathLike[str]) -> None:
    """Write a fitted estimator, with its columns and classes, to one checked file with no code."""
    if not isinstance(estimator, Estimator):
        raise ParameterError(
            f"ensembles.save takes an estimator of this library, not {type(estimator).__name__}."
        )
    is_loaded = isinstance(estimator._predictor, Pipeline) and not isinstance(estimator, Auto)
    pipeline = estimator._pipeline if is_loaded else _pipeline_of(estimator)
    pipeline.pack().save(Path(path))


def load(path: str | PathLike[str]) -> Estimator:
    """A fitted estimator from a file that `save` wrote or the service exported.

    It takes a data frame or a list of dicts with raw cells, and gives the service's answers.
    LightGBM's and XGBoost's files load too.
    """
    content = Path(path).read_bytes()
    is_own = is_own_file(content)
    pipeline = Pipeline.from_bytes(content) if is_own else read_foreign(content, Naming())
    classes, method = pipeline.schema.classes, _stored_method(pipeline)
    if method is None:
        return _imported(pipeline)
    estimator = _estimator_of(method, classes)
    if isinstance(pipeline.model, Vote | Stack) and (
        members := getattr(method, "estimators", None)
    ):
        inner = (_estimator_of(member, classes) for _, member in members)
        estimator.set_params(estimators=list(zip(pipeline.model.names, inner, strict=False)))
    if pipeline.schema.exposure and hasattr(estimator, "exposure"):
        estimator.set_params(exposure=pipeline.schema.exposure)
    estimator.method_ = method
    return estimator._restore(pipeline)


def from_sklearn(estimator: Any) -> Estimator:
    """An estimator with the answers of a fitted scikit-learn tree ensemble, which `save` takes."""
    return _imported(convert(read_sklearn(estimator), Naming()))


def _imported(pipeline: Pipeline) -> Estimator:
    kind = ImportedClassifier if pipeline.schema.classes else ImportedRegressor
    return kind()._restore(pipeline)


def _pipeline_of(estimator: Estimator) -> Pipeline:
    model, preprocessor, method = estimator._model, estimator._preprocessor, estimator.method_
    _require_storable(model)
    summary = {
        "algorithm": params.NAMES[type(method)],
        "params": params.dump(method, preprocessor.schema.classes),
        "n_rows": estimator._n_rows,
        "warnings": estimator.warnings_,
    }
    reference = estimator._reference
    diagnostics = {
        "importances": model.importances.tolist() if isinstance(model, TreeEnsemble) else None,
        "reference": None if reference is None else np.ma.masked_invalid(reference).tolist(),
    }
    # A scikit-learn splitter as `cv` has no form in JSON.
    summary = json.loads(json.dumps(summary, default=lambda _: "custom"))
    return replace(estimator._pipeline, metadata={"summary": summary, "diagnostics": diagnostics})


def _require_storable(model: Model) -> None:
    """A member from scikit-learn raises `ModelFileError` when it is asked for its parts."""
    for member in model.parts().members:
        _require_storable(member)


def _stored_method(pipeline: Pipeline) -> Method | None:
    try:
        summary, schema = pipeline.metadata["summary"], pipeline.schema
        return params.build(summary["algorithm"], schema.task, summary["params"], schema.classes)
    except (KeyError, TypeError, ValueError):
        return None


def _estimator_of(method: Method, classes: params.Labels) -> Estimator:
    """The inverse of `parameters.to_method`."""
    values = {field.name: getattr(method, field.name) for field in fields(method)}
    inner = params.member_classes(type(method), classes)
    if classes and isinstance(weights := values.get("class_weight"), dict):
        values["class_weight"] = {classes[index]: weight for index, weight in weights.items()}
    for name in params.ONE_MEMBER:
        if values.get(name) is not None:
            values[name] = _estimator_of(values[name], inner)
    if members := values.get("estimators"):
        values["estimators"] = [
            (f"{name}_{at}", _estimator_of(member, inner))
            for at, (name, member) in enumerate(members)
        ]
    estimator: Estimator = _ESTIMATORS[type(method)](**values)
    return estimator
