"""The parameters of `auto`, and the methods that they make of its candidates."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.evaluation.auto.candidates import Candidate
from ensembles.evaluation.extending import check_added_columns, many_level_columns
from ensembles.methods import ALGORITHMS
from ensembles.methods.base import Method
from ensembles.methods.gradient_boosting import GradientBoosting, RegressionLoss
from ensembles.methods.params import Labels, build

_AS_BOOSTING = "As for gradient_boosting."
_AS_OTHERS = "As for the other algorithms."
_LIMITS = ("time_budget", "max_model_bytes", "max_row_seconds")
_LOSS = ("loss", "alpha", "power")
ADDED_COLUMNS = ("target_statistics", "derived_features")


class AutoParams(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    time_budget: Annotated[
        float, Field(gt=0, le=86_400, description="Seconds for the trials and the final training.")
    ] = 30
    max_model_bytes: Annotated[
        int,
        Field(gt=0, lt=2**63, description="The most that the model's members may take together."),
    ] = 25_000_000
    max_row_seconds: Annotated[
        float, Field(gt=0, description="The most that a row may take to score, in a batch.")
    ] = 2e-4
    random_state: Annotated[int, Field(ge=0, lt=2**63, description="The seed of every draw.")] = 0
    class_weight: Any = Field(None, description=_AS_OTHERS)
    loss: Literal["log_loss", RegressionLoss] | None = Field(None, description=_AS_BOOSTING)
    alpha: float | None = Field(None, description=_AS_BOOSTING)
    power: float | None = Field(None, description=_AS_BOOSTING)
    monotonic_cst: list[int] | None = Field(None, description=_AS_OTHERS)
    target_statistics: bool | None = Field(None, description="By default, for many levels.")
    derived_features: list[str] | None = Field(None, description="By default, those that help.")


def check(params: Mapping[str, Any], data: Data, classes: Labels) -> dict[str, Any]:
    """All of `auto`'s parameters, or a `ParameterError` that names the one at fault."""
    try:
        checked = AutoParams.model_validate(params).model_dump(exclude_none=True)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ParameterError(
            f"auto cannot take this {problem['loc'][0]!s:.60}: {problem['msg'].lower()}; "
            f"its parameters are {', '.join(AutoParams.model_fields)}."
        ) from None
    plain_boosting(checked, data, classes)
    return checked


def plain_boosting(params: Mapping[str, Any], data: Data, classes: Labels) -> GradientBoosting:
    """Boosting takes every loss and constraint, so it checks them for all methods."""
    shared = {name: value for name, value in params.items() if name not in _LIMITS}
    shared.setdefault("target_statistics", bool(many_level_columns(data)))
    method = build("gradient_boosting", data.task, shared, classes).resolve(data)
    check_added_columns(method, data)
    assert isinstance(method, GradientBoosting)
    return method


def method_of(candidate: Candidate, like: GradientBoosting, data: Data) -> Method | None:
    """The candidate with the task and the added columns of `like`, or None if it cannot obey."""
    own = {field.name for field in fields(ALGORITHMS[candidate.algorithm][data.task])}
    shared = ["random_state", "class_weight", "monotonic_cst", *ADDED_COLUMNS]
    if candidate.algorithm == "gradient_boosting":
        shared += _LOSS
    elif getattr(like, "loss", None) not in ("log_loss", "squared_error"):
        return None
    if any(like.monotonic_cst or ()) and "monotonic_cst" not in own:
        return None
    values = {name: getattr(like, name) for name in shared if name in own}
    try:
        return replace(build(candidate.algorithm, data.task, candidate.params), **values).resolve(
            data
        )
    except ParameterError:
        return None
