"""The answers of /predict as CSV or Parquet, and the choice of a media type."""

import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import polars as pl
from fastapi import Response

from app.api.answers import JSON, parts_response
from app.resources.request import current_request
from app.resources.spool import Spool
from app.serving.predictor import Call
from app.tables.writing import write_csv, write_parquet
from ensembles.columns.errors import count_of

CSV, PARQUET = "text/csv", "application/vnd.apache.parquet"

FILE_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {
            CSV: {"schema": {"type": "string"}},
            PARQUET: {"schema": {"type": "string", "format": "binary"}},
        }
    }
}

_SUFFIXES = {CSV: "csv", PARQUET: "parquet"}
_MEDIA_TYPES = {JSON: JSON, CSV: CSV, "text/*": CSV} | dict.fromkeys(
    [PARQUET, "application/parquet", "application/x-parquet"], PARQUET
)
_LABEL_LETTERS = 100
_HEADER_BYTES = 2_500  # Proxies refuse answers with more than 4 kB of headers.


def accepted_type(accept: str) -> str:
    """The media type that an `Accept` header likes best, else JSON."""
    qualities: dict[str, float] = {}
    for choice in accept.lower().split(","):
        quality = re.search(r";\s*q=(\d(?:\.\d*)?)", choice)
        if media_type := _MEDIA_TYPES.get(choice.partition(";")[0].strip()):
            qualities.setdefault(media_type, float(quality[1]) if quality else 1.0)
    return max(filter(qualities.get, qualities), key=qualities.__getitem__, default=JSON)


def file_answer(call: Call, frames: Iterator[pl.DataFrame], media_type: str) -> Response:
    spool = Spool()
    if media_type == CSV:
        write_csv(frames, cast(BinaryIO, spool))
    else:
        write_parquet(frames, cast(BinaryIO, spool), current_request.get().scratch)
    headers = {
        "Content-Disposition": f"attachment; filename=predictions.{_SUFFIXES[media_type]}",
        "Stumpery-Model-Id": call.loaded.id,
        "Stumpery-Warnings": _warnings_header(call.warnings),
    }
    if call.threshold is not None:
        headers["Stumpery-Threshold"] = json.dumps(call.threshold)
        headers["Stumpery-Positive-Class"] = _label_header(call.loaded.schema.positive_class)
    return parts_response([spool], media_type, headers)


def _label_header(label: object) -> str:
    """JSON in ASCII, cut short if it is very long."""
    return json.dumps(label[:_LABEL_LETTERS] if isinstance(label, str) else label)


def _warnings_header(warnings: list[str]) -> str:
    """A JSON array in ASCII, of as many warnings as fit."""
    shown: list[str] = []
    for warning in warnings:
        if len(json.dumps([*shown, warning])) > _HEADER_BYTES:
            rest = count_of(len(warnings) - len(shown), "more warning")
            shown.append(f"A JSON answer would show {rest}.")
            break
        shown.append(warning)
    return json.dumps(shown)
