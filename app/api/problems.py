"""Errors as problem+json (RFC 9457), or under /v2 in that protocol's own shape."""

from asyncio import CancelledError
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import (
    AbandonedError,
    InputError,
    RecordedError,
    ServiceError,
    TooLargeError,
    UnavailableError,
)
from app.failures import to_service_error
from app.tables import LimitError, TableError
from app.tables.json_stream import InvalidJsonError

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "1"},
}


class Cell(BaseModel):
    row: int | None
    column: str | None
    message: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Cell] = []


class InferenceError(BaseModel):
    error: str


def problem_response(error: Exception | CancelledError, path: str) -> Response:
    known = _translated(error)
    status, detail = known.status, _printable(str(known))
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(status)
    if speaks_v2(path):
        body = InferenceError(error=detail).model_dump_json()
        return Response(body, 400 if status == 422 else status, headers, "application/json")
    cells = error.errors if isinstance(error, TableError) else []
    problem = Problem(
        title="Client Closed Request" if status == 499 else HTTPStatus(status).phrase,
        status=status,
        detail=detail,
        errors=[Cell.model_validate(cell, from_attributes=True) for cell in cells],
    )
    return Response(problem.model_dump_json(), status, headers, MEDIA_TYPE)


def speaks_v2(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")


def invalid_fields(errors: Sequence[Any]) -> InputError:
    """One sentence on pydantic's first few faults. It never quotes the input, which may be rows."""
    clauses = []
    for fault in errors[:3]:
        # Unions add their members' types to the place, which mean nothing to a caller.
        steps = [str(step)[:100] for step in fault["loc"] if "[" not in str(step)]
        place = ".".join(step for step in steps if step not in ("body", "constrained-float"))
        if fault["type"] == "missing":
            clauses.append(f"{place or 'the body'} is required")
        elif fault["type"] == "extra_forbidden":
            clauses.append(f"{place} is not a field of this request")
        else:
            clauses.append(f"{place or 'the body'}: {fault['msg'].removeprefix('Value error, ')}")
    return InputError(f"The request is not valid ({'; '.join(clauses)}); /docs lists its fields.")


def _translated(error: Exception | CancelledError) -> ServiceError:
    if isinstance(error, CancelledError):  # uvicorn's graceful shutdown timed out
        return UnavailableError(
            "The server stopped before it could answer; try again, though a training that it "
            "accepted goes on by itself and will show in GET /models."
        )
    if isinstance(error, LimitError):
        return TooLargeError(str(error))
    if isinstance(error, RequestValidationError):
        return invalid_fields(error.errors())
    if isinstance(error, InvalidJsonError):
        return InputError(
            f"The body is not valid JSON ({error}); send a JSON object, with null for a missing "
            "value, or a multipart form."
        )
    if isinstance(error, HTTPException) and isinstance(error.__cause__, ServiceError):
        return error.__cause__  # FastAPI wraps what is raised while it reads a body
    if isinstance(error, HTTPException):
        status = 422 if error.status_code == 400 else error.status_code
        return RecordedError(f"{error.detail}; /docs lists the routes and their fields.", status)
    if isinstance(error, ClientDisconnect):
        return AbandonedError()
    return to_service_error(error)


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()


async def _handle(request: Request, error: Exception) -> Response:
    return problem_response(error, request.scope["path"])


# FastAPI would answer these two in its own shape. The middleware catches everything else.
HANDLERS = {HTTPException: _handle, RequestValidationError: _handle}
