"""What the OpenAPI document needs beyond what FastAPI sees in the routes."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from app.api.access import is_public
from app.api.problems import MEDIA_TYPE, InferenceError, Problem, speaks_v2
from ensembles.evaluation.auto.search import AutoParams
from ensembles.methods import ALGORITHMS, params

DESCRIPTION = """
Train an ensemble from a table as it is, predict with it, and see how it learned, round by round.

Run the example of **POST /train** first: the other examples use its model, `demo`. To upload a
file, choose `multipart/form-data` beside *Request body*. If the server has keys, press
**Authorize** and paste one.
"""
_REF = "#/components/schemas/{model}"


def complete_openapi(app: FastAPI) -> None:
    generate = app.openapi
    app.openapi = cache(lambda: _completed(generate()))  # type: ignore[method-assign]


def json_body(model: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its body itself."""
    schema = model.model_json_schema(ref_template=_REF)
    content = {"application/json": {"schema": schema, "example": example}}
    return {"requestBody": {"required": True, "content": content}}


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    schemas = document["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    for model in (Problem, InferenceError):
        schemas[model.__name__] = model.model_json_schema(ref_template=_REF)
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= _error_responses(path)
            if not is_public(path):
                operation["security"] = [{"key": []}]
            for content in operation.get("requestBody", {}).get("content", {}).values():
                schemas |= content["schema"].pop("$defs", {})
    _describe_params(document["paths"]["/train"]["post"], schemas)
    for schema in list(schemas.values()):
        schemas |= schema.pop("$defs", {})
    return document


def _error_responses(path: str) -> dict[str, Any]:
    media_type, model = (
        ("application/json", InferenceError) if speaks_v2(path) else (MEDIA_TYPE, Problem)
    )
    content = {media_type: {"schema": {"$ref": _REF.format(model=model.__name__)}}}
    refused = "401 or 403 access, 404 unknown, 409 wrong state, 413 too large, 422 bad input, "
    return {
        "4XX": {"description": refused + "429 queue full.", "content": content},
        "5XX": {"description": "503 not available just now, 507 disk full.", "content": content},
    }


def _describe_params(train: dict[str, Any], schemas: dict[str, Any]) -> None:
    """Each algorithm checks its own `params`, so the route's model leaves them open."""
    choices = []
    models = {algorithm: params.schema(algorithm) for algorithm in ALGORITHMS}
    for algorithm, model in (models | {"auto": AutoParams}).items():
        name = f"{algorithm}_params"
        schemas[name] = model.model_json_schema(ref_template=_REF)
        choices.append({"$ref": _REF.format(model=name)})
    fields = train["requestBody"]["content"]["application/json"]["schema"]["properties"]
    fields["params"]["anyOf"] = choices
