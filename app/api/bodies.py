"""Request bodies that come as JSON or as a form with the same fields, and may bring a table.

@router.post("/things", openapi_extra=body_schema(ThingRequest, example))
async def make_thing(parsed: Annotated[ParsedBody[ThingRequest], parsed_body(ThingRequest)]): ...
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.types import Receive, Scope

from app.api.deps import ServicesDep
from app.api.forms import Form, Upload, form_values, json_types
from app.api.openapi import json_body
from app.api.problems import invalid_fields
from app.api.receiving import (
    SMALL_BODY_BYTES,
    TINY_BODY_BYTES,
    Body,
    declared_size,
    receive_body,
    receive_whole,
)
from app.errors import InputError, TooLargeError
from app.resources.request import current_request
from app.resources.scheduler import reserve
from app.services import Services
from app.serving.inputs import JsonList
from app.tables import ReadOptions, Table, from_rows, read_file
from app.tables.formats import FORMATS
from app.tables.json_stream import JSON_GROWTH, JsonPath, loads, read_document
from app.tables.preparing import matrix_bytes

Fields = TypeVar("Fields", bound=BaseModel)
FieldsOut = TypeVar("FieldsOut", bound=BaseModel, covariant=True)

_FORM = "multipart/form-data"
# One call parses this much JSON, and would hold the GIL for as long in a thread.
_INLINE_BODY_BYTES = 2**19
_MAX_FIELD_BYTES = 16 * 2**20  # as Python objects, of all the fields of a large body but `rows`
_MAX_LISTED_ERRORS = 2_000


class TableFields(ReadOptions):
    """The fields that bring a table, beside an uploaded `file`."""

    model_config = ConfigDict(extra="forbid")

    rows: JsonList | None = Field(None, description="Objects, or arrays with `columns`.")
    dataset: str | None = Field(None, description="The id from `POST /datasets`.")


@dataclass(slots=True)
class ParsedBody(Generic[FieldsOut]):
    fields: FieldsOut
    upload: Upload | None = None
    size: int = 0  # of the body, in bytes

    @property
    def filename(self) -> str | None:
        return self.upload.filename if self.upload else None


def check_one_table(parsed: ParsedBody[TableFields]) -> None:
    fields = parsed.fields
    if (fields.rows is None) + (fields.dataset is None) + (parsed.upload is None) != 2:
        raise InputError("The request needs one table; give exactly one of rows, file and dataset.")


def read_table(
    parsed: ParsedBody[TableFields], services: Services, text_column: str | None = None
) -> Table:
    """The request's table, from whichever source it gave. Call it off the event loop."""
    check_one_table(parsed)
    fields = parsed.fields
    if parsed.upload:
        upload = parsed.upload
        table = read_file(upload.path, upload.filename, fields, services.settings, text_column)
    elif fields.rows is not None:
        table = from_rows(fields.rows, fields.columns, fields, services.settings)
    else:
        table = services.registry.datasets.load(fields.dataset or "")
    reserve("matrix", matrix_bytes(table))
    return table


def parsed_body(model: type[Fields], outlives_caller: bool = False) -> Any:
    """A dependency that gives `ParsedBody[model]`.

    With `outlives_caller`, the request's work goes on if its caller leaves after sending it.
    """

    async def read(request: Request, services: ServicesDep) -> ParsedBody[Fields]:
        current_request.get().outlives_caller = outlives_caller
        content_type = request.headers.get("content-type", "")
        if content_type.startswith(_FORM):
            return await _read_form(model, request, services)
        says_form = "urlencoded" in content_type
        return await read_fields(model, request.scope, request.receive, services, says_form)

    return Depends(read)


async def read_fields(
    model: type[Fields],
    scope: Scope,
    receive: Receive,
    services: Services,
    says_form: bool = False,
    parse: Callable[[bytes], Any] = loads,
) -> ParsedBody[Fields]:
    """A body of JSON, or a URL-encoded form. `parse` is for JSON that is parsed in one call."""
    body = await receive_whole(scope, receive, services.scheduler)
    arguments = model, body, says_form, services, parse
    if body.size <= _INLINE_BODY_BYTES and (body.size <= TINY_BODY_BYTES or not says_form):
        return _parse_body(*arguments)
    return await services.offload(_parse_body, *arguments, small=body.size <= SMALL_BODY_BYTES)


async def _read_form(
    model: type[Fields], request: Request, services: Services
) -> ParsedBody[Fields]:
    size = declared_size(request.scope)
    size = 2 * SMALL_BODY_BYTES if size is None else size
    form = Form(request.headers["content-type"], is_small=size <= SMALL_BODY_BYTES)
    rest = await receive_body(request.scope, request.receive, services.scheduler, form.write)

    def parse() -> ParsedBody[Fields]:
        form.finish(rest)
        values = form_values(form.fields, model)
        if form.rows.size:
            values["rows"] = parse_json(Body(form.rows.file, form.rows.size), (), services)
        return ParsedBody(validate(model, values), form.upload, size)

    return await services.offload(parse, small=form.rows.size <= SMALL_BODY_BYTES)


def _parse_body(
    model: type[Fields],
    body: Body,
    says_form: bool,
    services: Services,
    parse: Callable[[bytes], Any],
) -> ParsedBody[Fields]:
    # curl -d calls its body a form, also when it is JSON.
    if says_form and not (start := body.stream.read(SMALL_BODY_BYTES)).lstrip().startswith(b"{"):
        if len(start) < body.size:
            raise TooLargeError("The URL-encoded form is too large; send JSON or a multipart form.")
        values = form_values(parse_qsl(start.decode(errors="replace")), model)
    else:
        values = parse_json(
            body, ("rows",), services, parse=parse, max_object_bytes=_MAX_FIELD_BYTES
        )
    return ParsedBody(validate(model, values), None, body.size)


def parse_json(
    body: Body,
    lazy_path: JsonPath,
    services: Services,
    allow_nan: bool = False,
    parse: Callable[[bytes], Any] | None = None,
    **limits: Any,
) -> Any:
    """In a large body, the array at `lazy_path` stays unparsed until it is read."""
    if body.size > SMALL_BODY_BYTES:
        settings = services.settings
        return read_document(body.stream, settings, lazy_path, allow_nan, size=body.size, **limits)
    body.stream.seek(0)
    reserve("json", JSON_GROWTH * body.size)
    text = body.stream.read(body.size)
    return parse(text) if parse else loads(text, allow_nan)


def validate(model: type[Fields], values: object) -> Fields:
    if isinstance(values, dict) and None in values.values():
        # A null field is an absent one, but a route can tell them apart where the default is empty.
        defaults = {name: field.default for name, field in model.model_fields.items()}
        empty = {name: one for name, one in defaults.items() if one in (None, [], {})}
        values = {
            name: empty[name] if one is None else one
            for name, one in values.items()
            if one is not None or name in empty
        }
    try:
        return model.model_validate(values)
    except ValidationError as error:
        if error.error_count() > _MAX_LISTED_ERRORS:  # listing them would take long
            raise InputError(
                f"The request has {error.error_count():,} values of a wrong name or type; "
                "/docs lists its fields."
            ) from error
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
    schema = _form_schema(model, form_example or {})
    # Without this, Swagger UI joins a list's items with commas, which may be part of a name.
    lists = [name for name, field in schema["properties"].items() if field["type"] == "array"]
    encoding = {name: {"style": "form", "explode": True} for name in lists}
    content[_FORM] = {"schema": schema, "encoding": encoding}
    return {"requestBody": {"required": True, "content": content}}


def _form_schema(model: type[BaseModel], example: dict[str, str]) -> dict[str, Any]:
    schema = model.model_json_schema()
    required = schema.get("required", [])
    fields: dict[str, Any] = {"file": {"type": "string", "format": "binary"}}
    if issubclass(model, ReadOptions):
        fields["file"]["description"] = f"{FORMATS}; also gzipped or zipped."
    for name in dict.fromkeys([*required, *example, *schema["properties"]]):
        field = schema["properties"][name]
        if any(one.get("items") == {"type": "string"} for one in field.get("anyOf", [field])):
            texts = {"type": "array", "items": {"type": "string"}, "example": []}
            fields[name] = texts | {"description": field.get("description", "")}
            continue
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
