"""Request bodies that come as JSON or as a form with the same fields, and may bring a table.

@router.post("/things", openapi_extra=body_schema(ThingRequest, example))
async def make_thing(parsed: Annotated[ParsedBody[ThingRequest], parsed_body(ThingRequest)]): ...
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qsl

import orjson
from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from app.api.deps import ServicesDep
from app.api.forms import Upload, form_values, json_types, read_form
from app.api.openapi import json_body
from app.api.problems import invalid_fields
from app.errors import InputError
from app.services import Services
from app.tables import ReadOptions, Table, from_rows, read_file

Fields = TypeVar("Fields", bound=BaseModel)
FieldsOut = TypeVar("FieldsOut", bound=BaseModel, covariant=True)

_FORM = "multipart/form-data"


class TableFields(ReadOptions):
    """The fields that bring a table, beside an uploaded `file`."""

    model_config = ConfigDict(extra="forbid")

    rows: list[Any] | None = Field(None, description="Objects, or arrays with `columns`.")
    dataset: str | None = Field(None, description="The id from `POST /datasets`.")


@dataclass(frozen=True)
class ParsedBody(Generic[FieldsOut]):
    fields: FieldsOut
    upload: Upload | None = None

    @property
    def filename(self) -> str | None:
        return self.upload.filename if self.upload else None


def check_one_table(parsed: ParsedBody[TableFields]) -> None:
    fields = parsed.fields
    if (fields.rows is None) + (fields.dataset is None) + (parsed.upload is None) != 2:
        raise InputError("The request needs one table; give exactly one of rows, file and dataset.")


def read_table(parsed: ParsedBody[TableFields], services: Services) -> Table:
    """The request's table, from whichever source it gave. Call it off the event loop."""
    check_one_table(parsed)
    fields = parsed.fields
    if parsed.upload:
        return read_file(parsed.upload.path, parsed.upload.filename, fields, services.settings)
    if fields.rows is not None:
        return from_rows(fields.rows, fields.columns, fields, services.settings)
    return services.registry.datasets.load(fields.dataset or "")


def parsed_body(model: type[Fields]) -> Any:
    """A dependency that gives `ParsedBody[model]`. The upload is kept until the answer is sent."""

    async def read(request: Request, services: ServicesDep) -> AsyncIterator[ParsedBody[Fields]]:
        if request.headers.get("content-type", "").startswith(_FORM):
            async with read_form(request, services.registry.files.scratch) as (texts, upload):
                yield ParsedBody(validate(model, form_values(texts, model)), upload)
        else:
            yield ParsedBody(await _read_fields(model, request))

    return Depends(read)


async def _read_fields(model: type[Fields], request: Request) -> Fields:
    # Unlike `request.body()`, this does not keep the bytes for as long as the request lasts.
    body = b"".join([chunk async for chunk in request.stream()])
    # curl -d calls its body a form, also when it is JSON.
    is_form = "urlencoded" in request.headers.get("content-type", "")
    if is_form and not body.lstrip().startswith(b"{"):
        return validate(model, form_values(parse_qsl(body.decode(errors="replace")), model))
    return parse_json(model, body)


def parse_json(model: type[Fields], body: bytes) -> Fields:
    try:
        values = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InputError(
            f"The body is not valid JSON ({error}); send a JSON object, with null for a missing "
            "value, or a multipart form."
        ) from error
    return validate(model, values)


def validate(model: type[Fields], values: object) -> Fields:
    if isinstance(values, dict) and None in values.values():
        # A null field is an absent one, but a route can tell them apart where null is the default.
        nullable = {name for name, field in model.model_fields.items() if field.default is None}
        values = {name: one for name, one in values.items() if one is not None or name in nullable}
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise invalid_fields(error.errors(include_input=False)) from error


def body_schema(
    model: type[BaseModel],
    example: dict[str, Any] | None,
    form_example: dict[str, str] | None = None,
) -> dict[str, Any]:
    """The OpenAPI of both forms of a body. With no JSON `example`, only the form is offered.

    The form shows its required fields first, and then those of `form_example`.
    """
    content = json_body(model, example)["requestBody"]["content"] if example else {}
    content[_FORM] = {"schema": _form_schema(model, form_example or {})}
    return {"requestBody": {"required": True, "content": content}}


def _form_schema(model: type[BaseModel], example: dict[str, str]) -> dict[str, Any]:
    schema = model.model_json_schema()
    required = schema.get("required", [])
    fields = {"file": {"type": "string", "format": "binary"}}
    for name in dict.fromkeys([*required, *example, *schema["properties"]]):
        field = schema["properties"][name]
        is_json = json_types(model)[name] & {"array", "object"}
        # Swagger UI fills a field that has no example with the word "string".
        fields[name] = {
            "type": "string",
            "example": example.get(name, ""),
            "description": field.get("description", "") + (" As JSON text." if is_json else ""),
        }
        if "enum" in field:
            fields[name] |= {"enum": field["enum"], "example": field.get("default", "")}
    return {"type": "object", "properties": fields, "required": required}
