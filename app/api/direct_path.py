"""The direct path: small JSON requests to POST /predict are answered with no ASGI task.

Those that arrive in one iteration of the event loop, and differ only in their rows, share one check
of their fields and one call of the model. Only successes are answered here. Any other request is
passed on to the application, which therefore words every error.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from time import perf_counter
from typing import Any, TypeAlias

from pydantic_core import to_json
from starlette.types import Scope

from app.api.access import Access
from app.api.answers import dumps
from app.api.bodies import validate
from app.api.fast_path import asks_for_json_prediction
from app.api.middleware import id_of, report
from app.api.predict import PredictRequest, quick_rows
from app.api.protocol import HeldRequest
from app.errors import ServiceError
from app.services import Services
from app.tables.json_stream import MIN_SCANNED_BYTES, loads

_PATH = "/predict"
_HEADERS = (
    b"content-type: application/json\r\ncontent-length: %d\r\n"
    b"x-request-id: %s\r\nx-content-type-options: nosniff\r\n"
)

_RowsByRequest: TypeAlias = dict[HeldRequest, list[Any]]


class DirectPath:
    """For use on the event loop only."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._access = Access(services.settings)
        self._max_body_bytes = min(MIN_SCANNED_BYTES, services.settings.max_body_bytes)
        self._waiting: list[HeldRequest] = []

    def headers_if_wanted(self, scope: Scope) -> dict[bytes, bytes] | None:
        if scope["path"] != _PATH or scope["method"] != "POST":
            return None
        headers = dict(scope["headers"])
        is_small = 0 < int(headers.get(b"content-length", 0)) <= self._max_body_bytes
        if not is_small or b"expect" in headers or not asks_for_json_prediction(scope, headers):
            return None
        try:
            self._access.check(scope, _PATH, headers)
        except ServiceError:
            return None
        return headers

    def add(self, request: HeldRequest) -> None:
        """Take a wanted request whose body is complete."""
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._answer_waiting)
        self._waiting.append(request)

    def _answer_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        try:
            for others, alike in _group(waiting).items():
                with suppress(Exception):  # the application meets it again, and answers it
                    self._answer(_checked(others), alike)
        finally:
            for request in waiting:
                if not request.cycle.response_started:
                    request.pass_on()

    def _answer(self, fields: PredictRequest, alike: _RowsByRequest) -> None:
        services = self._services
        found = services.cache.get_loaded(fields.model)
        if found is None or fields.keep or fields.dataset is not None:
            return
        call = services.predictor.start_loaded(fields.model, fields, *found)
        quick = {
            request: checked
            for request, rows in alike.items()
            if (checked := quick_rows(rows, fields, len(request.cycle.body), call, services))
        }
        if not (batch := list(quick.values())):
            return
        prediction, outcomes = services.predictor.predict_together(call, batch)
        by_row = prediction.fields()
        document = call.fields() | by_row
        sliced = [(name, items) for name, items in by_row.items() if items is not None]
        for request, outcome in zip(quick, outcomes, strict=True):
            if not isinstance(outcome, Exception):
                own, document["warnings"] = outcome
                for name, items in sliced:
                    document[name] = items[own]
                _send(request, dumps(document))
        services.predictor.observe_together(prediction, batch, outcomes)  # no caller waits for it


def _group(requests: list[HeldRequest]) -> dict[bytes, _RowsByRequest]:
    """The requests that have rows, by the JSON of their other fields."""
    groups: dict[bytes, _RowsByRequest] = defaultdict(dict)
    for request in filter(HeldRequest.can_be_answered, requests):
        try:
            document = loads(bytes(request.cycle.body))
            if type(document) is dict and type(rows := document.pop("rows", None)) is list:
                groups[to_json(document)][request] = rows
        except ValueError:  # it is not JSON, or is nested too deeply
            continue
    return groups


@lru_cache(maxsize=64)
def _checked(others: bytes) -> PredictRequest:
    """Requests share the result, so nothing may change it. A full cache takes up to 10 MB."""
    return validate(PredictRequest, loads(others))


def _send(request: HeldRequest, body: bytes) -> None:
    own_id, is_given = id_of(request.headers)
    request.answer(_HEADERS % (len(body), own_id), body)
    report("POST", _PATH, _PATH, 200, perf_counter() - request.started, own_id, is_given)
