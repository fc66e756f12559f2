"""Models in and out: our own checked file, LightGBM's and XGBoost's files, and ONNX."""

import os
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Annotated, Literal

from anyio import to_thread
from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from app.api.bodies import ParsedBody, body_schema, parsed_body
from app.api.deps import IdempotencyKey, Ref, ServicesDep
from app.errors import InputError, NotFoundError, TooLargeError
from app.registry.records import ModelRecord, Name, Text, Version
from app.resources.request import current_request
from app.resources.scheduler import reserve
from app.services import Services
from app.serving.cache import LOADING_FACTOR
from app.serving.loaded_model import LoadedModel, read_model
from app.serving.reference_rows import with_reference
from ensembles.columns.types import Label
from ensembles.imports import import_lock
from ensembles.interop.naming import Naming
from ensembles.interop.reading import is_own_file, read_foreign
from ensembles.interop.source import Budget
from ensembles.model.pipeline import Pipeline

router = APIRouter(tags=["Models"])

_BYTES = "application/octet-stream"


class ImportRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Name | None = Field(None, description="By default the name that it was trained under.")
    version: Version | None = Field(None, description="By default the name's next version.")
    target: Text | None = Field(
        None, description="The column that it predicts, which other libraries' files do not name."
    )
    classes: list[Label] | None = Field(
        None, description="The labels in the order of its probabilities. By default 0, 1 and so on."
    )
    positive_class: Label | None = Field(None, description="Of two classes; by default the second.")
    columns: list[Text] | None = Field(
        None, description="Names for its columns, in the order that it was trained on."
    )
    levels: dict[str, list[Label]] | None = Field(
        None,
        description="For a column that was trained as codes, the category of each code from 0.",
    )
    rounds: int | None = Field(
        None, ge=1, strict=True, description="Keep so many. By default, up to its best iteration."
    )
    dataset: str | None = Field(
        None,
        description="The id of rows that it was not trained on: the reference for drift and, if "
        "they have the target, for intervals and sets.",
    )


@router.get(
    "/models/{ref}/export",
    response_class=StreamingResponse,
    responses={200: {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}},
)
async def export_model(
    ref: Ref,
    services: ServicesDep,
    file_format: Annotated[Literal["stumpery", "onnx"], Query(alias="format")] = "stumpery",
) -> StreamingResponse:
    """The file holds the model with its column names, categories and labels, but no rows.

    Exported through an alias, it also holds the alias's threshold.
    """
    loaded, threshold = await services.cache.get(ref)
    record = await to_thread.run_sync(services.registry.models.get, loaded.id)
    is_stored = threshold is None and file_format == "stumpery"
    return await services.offload(
        _export, loaded, record, threshold, file_format, services, small=is_stored
    )


def _export(
    loaded: LoadedModel,
    record: ModelRecord,
    threshold: float | None,
    file_format: str,
    services: Services,
) -> StreamingResponse:
    file = _open_export(loaded, threshold, file_format, services)
    current_request.get().on_close(file.close)
    filename = f"{record.name}-{record.version}.{file_format}"
    headers = {
        "Content-Disposition": f'attachment; filename="{filename}"',
        "Content-Length": str(file.seek(0, os.SEEK_END)),
    }
    file.seek(0)
    return StreamingResponse(iter(lambda: file.read(2**19), b""), 200, headers, _BYTES)


def _open_export(
    loaded: LoadedModel, threshold: float | None, file_format: str, services: Services
) -> IO[bytes]:
    """Once a file is open, deleting it or the model cannot truncate the answer."""
    pipeline, files = loaded.pipeline, services.registry.files
    pipeline = pipeline if threshold is None else replace(pipeline, threshold=threshold)
    if file_format == "onnx":
        with import_lock:
            from ensembles.interop.onnx_export.export import to_onnx
        return BytesIO(to_onnx(pipeline, _budget()))
    if threshold is not None:
        with TemporaryDirectory(dir=files.scratch) as folder:
            pipeline.pack().save(copy := Path(folder, "model"))
            return copy.open("rb")
    try:
        return files.path("models", loaded.id).open("rb")
    except FileNotFoundError:
        raise NotFoundError(f"The file of model {loaded.id} is gone; it was deleted.") from None


@router.post("/models/import", status_code=201, openapi_extra=body_schema(ImportRequest, None))
async def import_model(
    parsed: Annotated[ParsedBody[ImportRequest], parsed_body(ImportRequest)],
    services: ServicesDep,
    idempotency_key: IdempotencyKey = None,
) -> ModelRecord:
    """Add a `file`: an export, one from `ensembles.save`, or LightGBM's or XGBoost's `save_model`.

    A damaged or crafted one is refused, as is a model whose answers cannot be reproduced exactly.
    """
    return await services.offload(_import, parsed, services, idempotency_key or None)


def _import(parsed: ParsedBody[ImportRequest], services: Services, key: str | None) -> ModelRecord:
    fields, limit = parsed.fields, services.settings.max_model_bytes
    if parsed.upload is None:
        raise InputError("The request has no model; upload one as the form's 'file'.")
    _check_size(size := parsed.upload.path.stat().st_size, limit)
    reserve("model", LOADING_FACTOR * size)
    content = parsed.upload.path.read_bytes()
    if fields.model_dump(exclude_none=True).keys() - {"name", "version"} or not is_own_file(
        content
    ):
        packed = _adapted(content, fields, services).pack()
        _check_size(packed.nbytes, limit)
        reserve("conversion", (LOADING_FACTOR + 1) * packed.nbytes)
        content = bytes(packed)
    _, metadata, origin = read_model(content)
    dataset, recipe = (
        (origin.dataset, origin.recipe.model_dump()) if origin else (fields.dataset, None)
    )
    name, add = fields.name or metadata.name, services.registry.models.add_trained
    return add(content, metadata.summary, dataset, name, fields.version, recipe, key)


def _check_size(n_bytes: int, limit: int) -> None:
    if n_bytes > limit:
        raise TooLargeError(
            f"The model is over the limit of {limit:,} bytes; raise STUMPERY_MAX_MODEL_BYTES."
        )


def _adapted(content: bytes, fields: ImportRequest, services: Services) -> Pipeline:
    """The file's model with the request's names and reference rows."""
    naming = Naming(
        fields.columns, fields.levels or {}, fields.target, fields.classes, fields.positive_class
    )
    if is_own_file(content):
        pipeline, _, origin = read_model(content)
        if origin or fields.levels or fields.rounds:
            kept = "`name` and `version`" if origin else "fields other than `levels` and `rounds`"
            raise InputError(f"This Stumpery file describes its own model; send only {kept}.")
        pipeline = naming.rename(pipeline)
    else:
        pipeline = read_foreign(content, naming, fields.rounds, _budget())
    if fields.dataset is None:
        return pipeline
    return with_reference(pipeline, services.registry.datasets.load(fields.dataset))


def _budget() -> Budget:
    return Budget(lambda n_bytes: reserve("conversion", n_bytes))
