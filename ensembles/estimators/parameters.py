"""From an estimator's parameters to its plain method, checked as the service checks them."""

from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.estimators.inputs import Inputs
from ensembles.folds import Fold
from ensembles.methods import params
from ensembles.methods.base import Method
from ensembles.methods.sklearn_estimator import SklearnMethod


def to_method(estimator: Any, classes: params.Labels, inputs: Inputs | None) -> Method:
    """`inputs` describes the caller's table. It is None for a stack's final estimator."""
    cls: type[Method] = next(base for base in type(estimator).__mro__ if base in params.NAMES)
    own = {field.name for field in fields(cls)}
    given = {name: value for name, value in estimator._given().items() if name in own}
    splitter = given.pop("cv") if hasattr(given.get("cv"), "get_n_splits") else None
    members = {name: given.pop(name) for name in params.MEMBERS if given.get(name) is not None}
    if inputs and given.get("monotonic_cst") is not None:
        given["monotonic_cst"] = inputs.directions(plain(given["monotonic_cst"]))
    values = params.check(cls, {name: plain(value) for name, value in given.items()}, classes)

    def learner(member: Any, name: str, seen: Inputs | None = inputs) -> Method:
        _check_member(member, name, is_classifier(estimator))
        if isinstance(member, Method):
            return to_method(member, params.member_classes(cls, classes), seen)
        view = seen.decode if seen else np.asarray
        return SklearnMethod(estimator=member, present=view, random_state=values["random_state"])

    if "estimator" in members:
        values["estimator"] = learner(members["estimator"], "estimator")
    if "final_estimator" in members:
        final = members["final_estimator"]
        values["final_estimator"] = learner(final, "final_estimator", None)
    if "estimators" in members:
        pairs = members["estimators"]
        values["estimators"] = [(name, learner(one, name)) for name, one in _kept(pairs)]
        if len(weights := values.get("weights") or ()) == len(pairs):
            values["weights"] = [weights[at] for at, pair in enumerate(pairs) if pair[1] != "drop"]
    if splitter is not None:
        values["cv"] = partial(_folds_of, splitter)
    return cls(**values)


def are_pairs(members: Any) -> bool:
    return isinstance(members, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in members
    )


def plain(value: Any) -> Any:
    """A parameter in Python's own types, since grids and distributions give numpy's."""
    if isinstance(value, np.random.RandomState):
        return int(value.randint(2**31))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [plain(one) for one in value]
    if isinstance(value, dict):
        return {plain(key): plain(one) for key, one in value.items()}
    return value


def _folds_of(splitter: Any, data: Data) -> list[Fold]:
    return [Fold(*rows) for rows in splitter.split(data.X, data.y, data.group)]


def _kept(pairs: Any) -> list[tuple[str, Any]]:
    kept = [(name, one) for name, one in pairs if one != "drop"] if are_pairs(pairs) else []
    if not kept or len(dict(pairs)) < len(pairs):
        raise ParameterError("estimators should list (name, estimator) with different names.")
    return kept


def _check_member(member: Any, name: str, classifies: bool) -> None:
    usable = all(hasattr(member, need) for need in ("__sklearn_tags__", "fit", "predict"))
    if not usable or isinstance(member, type) or is_classifier(member) != classifies:
        kind = "classifier" if classifies else "regressor"
        raise ParameterError(f"{name} cannot be {member!r}; give a scikit-learn {kind}.")
    if isinstance(member, Method) and getattr(member, "exposure", None) is not None:
        raise ParameterError(f"{name} has an exposure, which a member cannot; fit it alone.")
    for listing in ("categorical_features", "text_features"):
        if isinstance(member, Method) and vars(member)[listing] is not None:
            raise ParameterError(
                f"{name} has {listing}, but members share one table; set it on the ensemble."
            )
