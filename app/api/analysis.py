"""/models/{ref}/diagnostics, /dependence and /bias-variance: a model seen by its training rows."""

import time
from typing import Annotated

from fastapi import APIRouter, Body, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from app.api.answers import json_response
from app.api.deps import LoadedModelDep, ServicesDep
from app.api.reports import DAMAGED, DiagnosticParts, StoredDiagnostics, TrainingReport
from app.errors import ConflictError, InputError
from app.resources.scheduler import checkpoint, reserve
from app.services import Services
from app.serving.loaded_model import LoadedModel
from app.serving.predictor import check_options
from app.serving.reference_rows import load_reference
from ensembles.columns.names import find_column
from ensembles.columns.types import Label
from ensembles.evaluation.bias_variance import bias_variance
from ensembles.evaluation.dependence import GRID_POINTS, partial_dependence
from ensembles.evaluation.report import with_decision
from ensembles.evaluation.validation import OutOfTimeError, with_deadline
from ensembles.folds import sample_rows
from ensembles.run import Run
from ensembles.transforms.date_parts import dates_of

router = APIRouter(tags=["Explain and evaluate"])

_REFIT_BYTES = 1000  # a row and class: about what a default forest's nodes take


class Diagnostics(DiagnosticParts):
    model_id: str
    importances: dict[str, float] | None = Field(
        description="Each feature's share of the gain of all splits. It overrates features with "
        "many values."
    )
    permutation_importances: dict[str, float] | None = Field(
        description="The rise in RMSE or Brier score on unseen rows once the feature is shuffled."
    )


class Dependence(BaseModel):
    model_id: str
    feature: str
    type: str
    values: list[float] | list[str] = Field(
        description="Numbers, levels, ISO dates, or a text's scores."
    )
    classes: list[Label] | None
    positive_class: Label | None
    predictions: list[list[float]] = Field(
        description="[value][class, or the one regression value]"
    )


class RefitRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    n_refits: int = Field(20, ge=2, le=1000, description="The bootstrap samples to train on.")
    max_rows: int = Field(20_000, ge=10, description="A larger table is sampled down to this.")
    random_state: int = Field(0, ge=0, lt=2**63)


class BiasVariance(BaseModel):
    model_id: str
    error: float = Field(description="The sum of the next two: squared error, or the Brier score.")
    bias_squared_plus_noise: float
    variance: float
    n_refits: int
    n_rows: int
    n_test_rows: int


@router.get("/models/{ref}/diagnostics", response_model=Diagnostics)
async def get_diagnostics(
    loaded: LoadedModelDep,
    services: ServicesDep,
    threshold: Annotated[
        float | None,
        Query(ge=0, le=1, description="Count `evaluation` at the stored threshold nearest to it."),
    ] = None,
) -> Response:
    """Importances, margins, bounds, a forest's strength and correlation, and a full evaluation."""
    check_options(loaded, None, threshold)
    return await services.analyse(lambda: json_response(diagnostics(loaded, threshold)), small=True)


def diagnostics(loaded: LoadedModel, threshold: float | None = None) -> Diagnostics:
    absent = dict.fromkeys(StoredDiagnostics.model_fields)
    try:
        stored = StoredDiagnostics.model_validate(absent | loaded.metadata.diagnostics)
        importances = {
            name: loaded.by_feature(getattr(stored, name))
            for name in ("importances", "permutation_importances")
        }
    except ValueError as error:
        raise ConflictError(DAMAGED) from error
    positive = loaded.schema.positive_index
    if stored.evaluation and threshold is not None and positive is not None:
        decided = with_decision(stored.evaluation.model_dump(), None, threshold, positive)
        stored.evaluation = TrainingReport.model_validate(decided)
    return Diagnostics(model_id=loaded.id, **(dict(stored) | importances))


@router.get("/models/{ref}/dependence")
async def get_dependence(
    loaded: LoadedModelDep,
    services: ServicesDep,
    feature: Annotated[str, Query(openapi_examples={"demo": {"value": "months"}})],
    points: Annotated[int, Query(ge=2, le=200, description="The most values.")] = GRID_POINTS,
) -> Dependence:
    """The mean prediction when every training row is given each value of one feature."""
    return await services.analyse(dependence, loaded, services, feature, points)


@router.post("/models/{ref}/bias-variance")
async def post_bias_variance(
    loaded: LoadedModelDep,
    services: ServicesDep,
    request: Annotated[RefitRequest | None, Body(examples=[{"n_refits": 10}])] = None,
) -> BiasVariance:
    """Refit the model's configuration on bootstrap samples of its table. Nothing is stored."""
    return await services.analyse(_refit, loaded, services, request or RefitRequest())


def dependence(
    loaded: LoadedModel, services: Services, name: str, points: int = GRID_POINTS
) -> Dependence:
    schema = loaded.schema
    names = [feature.name for feature in schema.features]
    index = names.index(find_column(name, names, "feature"))
    feature = schema.features[index]
    columns = loaded.preprocessor.columns_of(index)
    rows = (
        services.training_rows(loaded)
        if loaded.origin
        else load_reference(loaded, services.registry)
    )
    data = rows.data
    grid, predictions = partial_dependence(loaded.pipeline, data, columns, points)
    values = grid[:, 0].tolist()
    if feature.type == "category":
        values = [feature.levels[int(code)] for code in values]
    elif feature.type == "date":
        values = dates_of(grid[:, 0])
    return Dependence(
        model_id=loaded.id,
        feature=feature.name,
        type=feature.type,
        values=values,
        classes=schema.classes,
        positive_class=schema.positive_class,
        predictions=predictions.tolist(),
    )


def _refit(loaded: LoadedModel, services: Services, request: RefitRequest) -> BiasVariance:
    data = services.training_rows(loaded).source
    n_rows = min(data.n_rows, request.max_rows)
    reserve("refits", n_rows * (32 * data.n_features + _REFIT_BYTES * max(data.n_classes, 1)))
    data = data.take(sample_rows(data.n_rows, request.max_rows))
    method = loaded.method()
    most_seconds = services.settings.max_analysis_seconds
    try:
        run = with_deadline(time.time() + most_seconds, Run(checkpoint=checkpoint))
        parts = bias_variance(method, data, request.n_refits, request.random_state, run)
    except OutOfTimeError as error:
        raise InputError(
            f"The refits take over {most_seconds:g} seconds; lower n_refits or max_rows, or raise "
            "STUMPERY_MAX_ANALYSIS_SECONDS."
        ) from error
    return BiasVariance(model_id=loaded.id, n_rows=data.n_rows, **parts._asdict())
