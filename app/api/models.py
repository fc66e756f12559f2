"""/models: listing, reading, cancelling and deleting."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import BaseModel

from app.api.deps import Limit, Offset, Ref, ServicesDep
from app.registry.records import ModelRecord, Name, Status

router = APIRouter(tags=["Models"])


class ModelPage(BaseModel):
    total: int
    models: list[ModelRecord]


@router.get("/models")
def list_models(
    services: ServicesDep,
    offset: Offset = 0,
    limit: Limit = 100,
    name: Name | None = None,
    status: Status | None = None,
) -> ModelPage:
    """Newest first."""
    total, models = services.registry.models.page(offset, limit, name, status)
    return ModelPage(total=total, models=models)


@router.get("/models/{ref}")
def get_model(ref: Ref, services: ServicesDep) -> ModelRecord:
    return services.registry.models.get(ref)


@router.delete("/models/{ref}", status_code=204)
def delete_model(
    ref: Annotated[
        str,
        Path(
            description="An id or `name@version`.", openapi_examples={"demo": {"value": "demo@1"}}
        ),
    ],
    services: ServicesDep,
) -> None:
    """Refused while an alias points at the model. Its dataset stays until that is deleted too."""
    services.registry.models.delete(ref)


@router.post("/models/{ref}/cancel")
def cancel_training(ref: Ref, services: ServicesDep) -> ModelRecord:
    """Stop a queued or running training."""
    return services.registry.models.get(services.registry.jobs.cancel(ref))
