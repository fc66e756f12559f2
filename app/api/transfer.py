"""A model as one checked file: export and import."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from app.api.bodies import ParsedBody, body_schema, parsed_body
from app.api.deps import Ref, ServicesDep
from app.api.idempotency import IdempotencyKey
from app.errors import InputError, NotFoundError, TooLargeError
from app.registry.records import ModelRecord, Name, Version
from app.resources.request import current_request
from app.resources.scheduler import reserve
from app.services import Services
from app.serving.cache import LOADING_FACTOR
from app.serving.loaded_model import LoadedModel, read_model

router = APIRouter(tags=["Models"])

_BYTES = "application/octet-stream"


class ImportRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Name | None = Field(None, description="By default the name that it was trained under.")
    version: Version | None = Field(None, description="By default the name's next version.")


@router.get(
    "/models/{ref}/export",
    response_class=StreamingResponse,
    responses={200: {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}},
)
async def export_model(ref: Ref, services: ServicesDep) -> StreamingResponse:
    """The file holds the model with its column names, categories and labels, but no rows.

    Exported through an alias, it also holds the alias's threshold.
    """
    loaded, threshold = await services.cache.get(ref)
    return await services.offload(_export, loaded, threshold, services, small=threshold is None)


def _export(loaded: LoadedModel, threshold: float | None, services: Services) -> StreamingResponse:
    record, files = services.registry.models.get(loaded.id), services.registry.files
    path = files.path("models", loaded.id)
    # Once a file is open, deleting it or the model cannot cut the answer short.
    if threshold is not None:
        with TemporaryDirectory(dir=files.scratch) as folder:
            replace(loaded.pipeline, threshold=threshold).pack().save(copy := Path(folder, "model"))
            file = copy.open("rb")
    else:
        try:
            file = path.open("rb")
        except FileNotFoundError:
            raise NotFoundError(f"The file of model {loaded.id} is gone; it was deleted.") from None
    current_request.get().on_close(file.close)
    filename = f"{record.name}-{record.version}{path.suffix}"
    headers = {
        "Content-Disposition": f'attachment; filename="{filename}"',
        "Content-Length": str(os.fstat(file.fileno()).st_size),
    }
    return StreamingResponse(iter(lambda: file.read(2**19), b""), 200, headers, _BYTES)


@router.post("/models/import", status_code=201, openapi_extra=body_schema(ImportRequest, None))
async def import_model(
    parsed: Annotated[ParsedBody[ImportRequest], parsed_body(ImportRequest)],
    services: ServicesDep,
    idempotency_key: IdempotencyKey = None,
) -> ModelRecord:
    """Add a `file` from an export or from `ensembles.save`. A damaged or crafted one is refused."""
    return await services.offload(_import, parsed, services, idempotency_key or None)


def _import(parsed: ParsedBody[ImportRequest], services: Services, key: str | None) -> ModelRecord:
    if parsed.upload is None:
        raise InputError("The request has no model; upload an exported one as the form's 'file'.")
    limit = services.settings.max_model_bytes
    if (size := parsed.upload.path.stat().st_size) > limit:
        raise TooLargeError(
            f"The model is over the limit of {limit:,} bytes; raise STUMPERY_MAX_MODEL_BYTES."
        )
    reserve("model", LOADING_FACTOR * size)
    content = parsed.upload.path.read_bytes()
    _, metadata, origin = read_model(content)
    name, version = parsed.fields.name or metadata.name, parsed.fields.version
    add = services.registry.models.add_trained
    dataset, recipe = (origin.dataset, origin.recipe.model_dump()) if origin else (None, None)
    return add(content, metadata.summary, dataset, name, version, recipe, key)
