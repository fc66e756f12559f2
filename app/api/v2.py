"""The Open Inference Protocol (KServe V2) over REST, with its binary tensor extension."""

from collections.abc import Iterable
from typing import Annotated, Any
from uuid import uuid4

from anyio import to_thread
from fastapi import APIRouter, Depends, Path, Request, Response
from pydantic import BaseModel, Field

from app import __version__
from app.api.answers import JSON, JsonItems, json_parts, parts_response, size_of
from app.api.bodies import parse_json, validate
from app.api.deps import Ref, ServicesDep
from app.api.openapi import json_body
from app.api.predict import predict_within_limit
from app.api.receiving import SMALL_BODY_BYTES, TINY_BODY_BYTES, Body, receive_whole
from app.errors import InputError, UnavailableError
from app.resources.spool import Spool
from app.services import Services
from app.serving.inputs import JsonRows
from app.serving.loaded_model import LoadedModel
from app.serving.predictor import Call, Prediction, PredictOptions
from app.serving.tensors import Datatype, Tensor, TensorRows, datatype_of, to_binary
from ensembles.arrays import Array
from ensembles.columns.types import Label

router = APIRouter(tags=["Open Inference Protocol"])

_JSON_LENGTH = "Inference-Header-Content-Length"
_EXAMPLE = {
    "inputs": [
        {"name": "months", "shape": [1], "datatype": "FP64", "data": [4]},
        {"name": "plan", "shape": [1], "datatype": "BYTES", "data": ["basic"]},
        {"name": "customer", "shape": [1], "datatype": "BYTES", "data": ["C-1001"]},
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
    inputs: Annotated[list[Tensor], Field(min_length=1, max_length=10_000)]
    outputs: Annotated[list[WantedOutput], Field(max_length=3)] | None = None
    parameters: InferParameters | None = None


class InferResponse(BaseModel):
    model_name: str
    model_version: str
    id: str
    parameters: dict[str, Label] = Field(
        description="`model_id`; `threshold` and `positive_class` if a threshold decided; and "
        "`warnings` if there are any."
    )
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


async def _full_ref(ref: Ref, request: Request) -> str:
    version = request.path_params.get("version")
    return f"{ref}@{version}" if version else ref


FullRef = Annotated[str, Depends(_full_ref)]


async def _version(
    version: Annotated[
        str,
        Path(
            description="A version or an alias.", openapi_examples={"demo": {"value": "production"}}
        ),
    ],
) -> None:
    """Declares the parameter that `_full_ref` reads on the routes that have it."""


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
async def model_ready(ref: Ref, full_ref: FullRef, services: ServicesDep) -> dict[str, str | bool]:
    await services.cache.get(full_ref)
    return {"name": ref, "ready": True}


@router.get(_VERSIONED, name="version_metadata", dependencies=_WITH_VERSION)
@router.get(_MODEL)
async def model_metadata(ref: Ref, full_ref: FullRef, services: ServicesDep) -> ModelMetadata:
    """The inputs are the model's columns. One matrix of them, in this order, is taken too."""
    loaded, _ = await services.cache.get(full_ref)
    return await to_thread.run_sync(_metadata, ref, loaded)  # a model may have 10,000 columns


def _metadata(ref: str, loaded: LoadedModel) -> ModelMetadata:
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
async def infer(ref: Ref, full_ref: FullRef, request: Request, services: ServicesDep) -> Response:
    """Takes one matrix or a tensor per column, and gives `predict` and `predict_proba`.

    The parameter `coverage` adds `predict_interval` or `predict_set`.
    """
    body = await receive_whole(request.scope, request.receive, services.scheduler)
    length = request.headers.get(_JSON_LENGTH, str(body.size))
    if not (
        length.isascii() and length.isdigit() and len(length) < 20 and int(length) <= body.size
    ):
        raise InputError(f"{_JSON_LENGTH} is not within the body; give the length of its JSON.")
    header, is_small = Body(body.stream, int(length)), body.size <= SMALL_BODY_BYTES
    if header.size <= TINY_BODY_BYTES:
        parsed = _parse(header, services)
    else:
        parsed = await services.offload(_parse, header, services, small=is_small)
    call = await services.predictor.start(full_ref, parsed.parameters or InferParameters())
    features = [feature.name for feature in call.loaded.schema.features]
    tensors = TensorRows(parsed.inputs, body.stream, header.size, body.size, features)
    services.settings.enforce_shape(len(tensors), len(features))
    rows = JsonRows(tensors, tensors.columns)
    if body.size <= TINY_BODY_BYTES and call.loaded.is_quick(len(tensors)):
        rows = JsonRows([row for batch in tensors.batches() for row in batch], tensors.columns)
        if rows.are_quick_to_encode(call.loaded.schema, body.size):
            return _answer(ref, parsed, call, [await services.predictor.predict_small(call, rows)])
    predictions = predict_within_limit(call, rows, services)
    is_small = is_small and call.loaded.is_small(len(tensors))
    return await services.offload(_answer, ref, parsed, call, predictions, small=is_small)


def _parse(header: Body, services: Services) -> InferRequest:
    document = parse_json(header, ("inputs", None, "data"), services, allow_nan=True)
    return validate(InferRequest, document)


def _answer(
    ref: str, parsed: InferRequest, call: Call, predictions: Iterable[Prediction]
) -> Response:
    outputs = [
        (output, Spool() if as_binary else JsonItems())
        for output, as_binary in _wanted(parsed, call)
    ]
    for prediction in predictions:
        for output, data in outputs:
            values = _values(prediction, output.name)
            if isinstance(data, JsonItems):
                data.extend(values)
            else:
                data.write(to_binary(values, output.datatype))
    warnings = {"warnings": " ".join(call.warnings)} if call.warnings else {}
    document = {
        "model_name": ref,
        "model_version": str(call.loaded.version),
        "id": parsed.id or uuid4().hex,
        "parameters": {"model_id": call.loaded.id} | call.decision() | warnings,
        "outputs": tuple(_tensor(output, data, call.n_rows) for output, data in outputs),
    }
    header = list(json_parts(document))
    if blobs := [data for _, data in outputs if not isinstance(data, JsonItems)]:
        headers = {_JSON_LENGTH: str(size_of(header))}
        return parts_response([*header, *blobs], "application/octet-stream", headers)
    return parts_response(header, JSON)


def _values(prediction: Prediction, name: str) -> list[Any] | Array:
    if name == "predict":
        return prediction.labels()
    covering = None if name == "predict_proba" else prediction.intervals_or_sets()
    return (prediction.outputs if covering is None else covering).ravel()


def _tensor(output: TensorMetadata, data: Spool, n_rows: int) -> dict[str, Any]:
    tensor = output.model_dump() | {"shape": [n_rows, *output.shape[1:]]}
    if isinstance(data, JsonItems):
        return tensor | {"data": data}
    return tensor | {"parameters": {"binary_data_size": data.size}}


def _outputs(loaded: LoadedModel, has_coverage: bool = False) -> dict[str, TensorMetadata]:
    classes = loaded.schema.classes
    outputs = [TensorMetadata(name="predict", datatype=datatype_of(classes or [0.0]), shape=[-1])]
    if classes:
        outputs += [TensorMetadata(name="predict_proba", datatype="FP64", shape=[-1, len(classes)])]
    if has_coverage and classes:
        outputs += [TensorMetadata(name="predict_set", datatype="BOOL", shape=[-1, len(classes)])]
    elif has_coverage:
        outputs += [TensorMetadata(name="predict_interval", datatype="FP64", shape=[-1, 2])]
    return {output.name: output for output in outputs}


def _wanted(parsed: InferRequest, call: Call) -> list[tuple[TensorMetadata, bool]]:
    """The outputs to give, each with whether it goes as bytes."""
    offered, wanted = _outputs(call.loaded, call.options.coverage is not None), []
    all_binary = bool(parsed.parameters and parsed.parameters.binary_data_output)
    for output in parsed.outputs or [WantedOutput(name=name) for name in offered]:
        if output.name not in offered:
            raise InputError(
                f"The model has no output '{output.name[:100]}'; ask for {' or '.join(offered)}."
            )
        own_choice = output.parameters.binary_data if output.parameters else None
        wanted.append((offered[output.name], all_binary if own_choice is None else own_choice))
    return wanted
