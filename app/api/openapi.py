"""What the OpenAPI document needs beyond what FastAPI sees in the routes."""

import json
from functools import cache
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from app.api.access import is_public
from app.api.problems import MEDIA_TYPE, InferenceError, Problem, speaks_v2
from app.api.swagger import arrange_examples
from ensembles.evaluation.auto.params import AutoParams
from ensembles.methods import ALGORITHMS, params

DESCRIPTION = """
Train an ensemble from a table as it is, predict with it, and see how it learned, round by round.

The examples run in order from the top: **POST /train** makes the model `demo`, and **Clean up**
deletes it. Two need more from you: import needs the exported file, and cancel a training that is
still running. To upload a file, choose `multipart/form-data` beside *Request body*. If the server
has keys, press **Authorize** and paste one.
"""
_REF = "#/components/schemas/{model}"
_REQUEST_ID = {
    "name": "X-Request-ID",
    "in": "header",
    "description": "An id of your own, which the answer and the server's log repeat.",
    "schema": {"type": "string"},
}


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
            _offer_images_as_bytes(operation["responses"].get("200", {}).get("content", {}))
            bodies = operation.get("requestBody", {}).get("content", {}).values()
            if len(bodies) > 1:
                # With two bodies and no optional parameter, openapi-python-client's code lacks an
                # import. Every route takes this header.
                operation.setdefault("parameters", []).append(_REQUEST_ID)
            for content in bodies:
                # An optional body can be left out; as "or null" it breaks generated code.
                content["schema"] = content["schema"].get("anyOf", [content["schema"]])[0]
                if {"title", "properties"} <= content["schema"].keys():
                    content["schema"] = _component(content["schema"], schemas)
    _describe_params(schemas)
    arrange_examples(document)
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


def _component(schema: dict[str, Any], schemas: dict[str, Any]) -> dict[str, str]:
    """Register a request's schema under its title, which a generated client takes for its class.

    Such a client sends every `default`, which would override what `from` inherits, and what an
    algorithm chooses for a task. So the defaults move to `x-default` and the description.
    """
    for field in schema.get("properties", {}).values():
        if (default := field.pop("default", None)) not in (None, [], {}):
            field["x-default"] = default
            sentences = [field.get("description"), f"Default: `{json.dumps(default)}`."]
            field["description"] = " ".join(filter(None, sentences))
    schemas[schema["title"]] = schema
    return {"$ref": _REF.format(model=schema["title"])}


def _offer_images_as_bytes(content: dict[str, Any]) -> None:
    """Client generators know no image types, and would drop the response."""
    if "image/png" in content:
        content["application/octet-stream"] = content["image/png"]


def _describe_params(schemas: dict[str, Any]) -> None:
    """Each algorithm checks its own `params`, so the route's model leaves them open."""
    models = {algorithm: params.schema(algorithm) for algorithm in ALGORITHMS}
    choices = [
        _component(
            model.model_json_schema(ref_template=_REF) | {"title": f"{name}_params"}, schemas
        )
        for name, model in (models | {"auto": AutoParams}).items()
    ]
    schemas["TrainRequest"]["properties"]["params"]["anyOf"] = choices
