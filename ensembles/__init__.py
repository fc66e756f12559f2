"""Ensembles on one compiled tree learner: arrays in, models out.

The estimators load on first use, so that serving a model never imports scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ensembles.imports import import_lock

if TYPE_CHECKING:
    from ensembles.estimators import *  # noqa: F403
    from ensembles.estimators.saving import from_sklearn as from_sklearn
    from ensembles.estimators.saving import load as load
    from ensembles.estimators.saving import save as save

_FUNCTIONS = ("from_sklearn", "load", "save")


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return [one for one in vars(_estimators()) if _is_estimator(one)]
    if _is_estimator(name) and hasattr(_estimators(), name):
        return getattr(_estimators(), name)
    if name in _FUNCTIONS:
        return getattr(_estimators(".saving"), name)
    raise AttributeError(f"module 'ensembles' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *_FUNCTIONS, *__getattr__("__all__")]


def _is_estimator(name: str) -> bool:
    return name[1:].endswith(("Classifier", "Regressor"))


def _estimators(module: str = "") -> Any:
    with import_lock:
        return import_module(f"ensembles.estimators{module}")
