"""The Open Inference Protocol (KServe V2) over REST, with its binary tensor extension."""

from typing import Annotated, Any
from uuid import uuid4

import numpy as np
from fastapi import APIRouter, Depends, Path, Request, Response
from pydantic import BaseModel, Field, ValidationError

from app import __version__
from app.api.deps import Ref, ServicesDep, dump_json
from app.api.metrics import PREDICTED_ROWS
from app.api.openapi import json_body
from app.api.predict import PredictOptions
from app.api.problems import invalid_fields
from app.errors import InputError, UnavailableError
from app.serving.cache import ResolvedModel
from app.serving.loaded_model import LoadedModel
from app.serving.predict import predict
from app.serving.tensors import Datatype, Tensor, datatype_of, read_rows, to_binary
from app.tables import Limits

router = APIRouter(tags=["Open Inference Protocol"])

_JSON_LENGTH = "Inference-Header-Content-Length"
_SMALL_BODY_BYTES = 16 * 1024
_EXAMPLE = {
    "inputs": [
        {"name": "months", "shape": [1], "datatype": "FP64", "data": [4]},
        {"name": "plan", "shape": [1], "datatype": "BYTES", "data": ["basic"]},
    ]
}


class OutputParameters(BaseModel):
    binary_data: bool | None = None


class WantedOutput(BaseModel):
    name: str
    parameters: OutputParameters | None = None


class InferParameters(PredictOptions):
    binary_data_output: bool = False


class InferRequest(BaseModel):
    id: str | None = None
    inputs: Annotated[list[Tensor], Field(min_length=1)]
    outputs: Annotated[list[WantedOutput], Field(max_length=2)] | None = None
    parameters: InferParameters | None = None


class InferResponse(BaseModel):
    model_name: str
    model_version: str
    id: str
    parameters: dict[str, str] = Field(description="`model_id`, and `warnings` if there are any.")
    outputs: list[Tensor]


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str = "stumpery"
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ServerMetadata(BaseModel):
    name: str = "stumpery"
    version: str = __version__
    extensions: list[str] = ["binary_tensor_data"]


async def _resolved(ref: Ref, request: Request, services: ServicesDep) -> ResolvedModel:
    version = request.path_params.get("version")
    return await services.cache.get(f"{ref}@{version}" if version else ref)


async def _version(
    version: Annotated[
        str, Path(description="A version or an alias.", openapi_examples={"first": {"value": "1"}})
    ],
) -> None:
    """Declares the parameter that `_resolved` reads on the routes that have it."""


ResolvedDep = Annotated[ResolvedModel, Depends(_resolved)]
_MODEL = "/v2/models/{ref}"
_VERSIONED = _MODEL + "/versions/{version}"
_WITH_VERSION = [Depends(_version)]
_INFER: dict[str, Any] = {
    "response_model": InferResponse,
    "responses": {200: {"content": {"application/octet-stream": {}}}},
    "openapi_extra": json_body(InferRequest, _EXAMPLE),
}


@router.get("/v2")
async def server_metadata() -> ServerMetadata:
    return ServerMetadata()


@router.get("/v2/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/v2/health/ready")
async def server_ready(services: ServicesDep) -> dict[str, bool]:
    """Ready to score, whether or not it can train."""
    if not services.can_score:
        raise UnavailableError("The scoring kernels are being compiled.")
    return {"ready": True}


@router.get(f"{_VERSIONED}/ready", name="version_ready", dependencies=_WITH_VERSION)
@router.get(f"{_MODEL}/ready")
async def model_ready(ref: Ref, _: ResolvedDep) -> dict[str, str | bool]:
    return {"name": ref, "ready": True}


@router.get(_VERSIONED, name="version_metadata", dependencies=_WITH_VERSION)
@router.get(_MODEL)
async def model_metadata(ref: Ref, resolved: ResolvedDep) -> ModelMetadata:
    """The inputs are the model's columns. One matrix of them, in this order, is taken too."""
    loaded = resolved.loaded
    inputs = [
        TensorMetadata(
            name=one.name, datatype="FP64" if one.type == "number" else "BYTES", shape=[-1]
        )
        for one in loaded.schema.features
    ]
    outputs = list(_outputs(loaded).values())
    return ModelMetadata(name=ref, versions=[str(loaded.version)], inputs=inputs, outputs=outputs)


@router.post(f"{_VERSIONED}/infer", name="infer_version", dependencies=_WITH_VERSION, **_INFER)
@router.post(f"{_MODEL}/infer", **_INFER)
async def infer(
    ref: Ref, resolved: ResolvedDep, request: Request, services: ServicesDep
) -> Response:
    """Takes one matrix or a tensor per column, and gives `predict` and `predict_proba`."""
    body = await request.body()
    length = request.headers.get(_JSON_LENGTH, str(len(body)))
    if not (
        length.isascii() and length.isdigit() and len(length) < 20 and int(length) <= len(body)
    ):
        raise InputError(f"{_JSON_LENGTH} is not within the body; give the length of its JSON.")
    try:
        parsed = InferRequest.model_validate_json(body[: int(length)])
    except ValidationError as error:
        raise invalid_fields(error.errors(include_input=False)) from error
    binary = memoryview(body)[int(length) :]
    if len(body) <= _SMALL_BODY_BYTES and resolved.loaded.is_quick(parsed.inputs[0].shape[0]):
        return _infer(ref, resolved, parsed, binary, services.settings)
    return await services.offload(_infer, ref, resolved, parsed, binary, services.settings)


def _infer(
    ref: str, resolved: ResolvedModel, parsed: InferRequest, binary: memoryview, limits: Limits
) -> Response:
    loaded, options = resolved.loaded, parsed.parameters or InferParameters()
    rows, columns = read_rows(parsed.inputs, binary, [one.name for one in loaded.schema.features])
    limits.enforce_shape(len(rows), len(loaded.schema.features))
    X, warnings = loaded.schema.encode_rows(rows, columns, options.allow_missing)
    answer = predict(loaded, X, options.rounds, resolved.threshold_or(options.threshold))
    PREDICTED_ROWS.inc(len(X))
    values = {"predict": answer.predictions, "predict_proba": answer.probabilities}
    outputs, blobs = [], []
    for output, as_binary in _wanted(parsed, loaded, options.binary_data_output):
        tensor = output.model_dump() | {"shape": [len(X), *output.shape[1:]]}
        data = values[output.name]
        assert data is not None
        if as_binary:
            blobs.append(to_binary(data, output.datatype))
            tensor["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            tensor["data"] = data.ravel() if isinstance(data, np.ndarray) else data
        outputs.append(tensor)
    notes = {"model_id": loaded.id} | ({"warnings": " ".join(warnings)} if warnings else {})
    identity = {"model_name": ref, "model_version": str(loaded.version)}
    header = dump_json(
        identity | {"id": parsed.id or uuid4().hex, "parameters": notes, "outputs": outputs}
    )
    if not blobs:
        return Response(header, media_type="application/json")
    headers = {_JSON_LENGTH: str(len(header))}
    return Response(b"".join([header, *blobs]), 200, headers, "application/octet-stream")


def _outputs(loaded: LoadedModel) -> dict[str, TensorMetadata]:
    classes = loaded.schema.classes
    outputs = [TensorMetadata(name="predict", datatype=datatype_of(classes or [0.0]), shape=[-1])]
    if classes:
        outputs += [TensorMetadata(name="predict_proba", datatype="FP64", shape=[-1, len(classes)])]
    return {output.name: output for output in outputs}


def _wanted(
    parsed: InferRequest, loaded: LoadedModel, all_binary: bool
) -> list[tuple[TensorMetadata, bool]]:
    """The outputs to give, each with whether it goes as bytes."""
    offered, wanted = _outputs(loaded), []
    for output in parsed.outputs or [WantedOutput(name=name) for name in offered]:
        if output.name not in offered:
            raise InputError(
                f"The model has no output '{output.name[:100]}'; ask for {' or '.join(offered)}."
            )
        own_choice = output.parameters.binary_data if output.parameters else None
        wanted.append((offered[output.name], all_binary if own_choice is None else own_choice))
    return wanted
