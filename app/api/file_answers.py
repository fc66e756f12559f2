"""The answers of /predict that are written as a file: for uploads, and as CSV or Parquet."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from fastapi.responses import StreamingResponse

from app.api.metrics import PREDICTED_ROWS
from app.serving.files import CSV, JSON, PARQUET, FileScoring
from ensembles.columns.errors import count_of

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
_HEADER_BYTES = 3_000  # Proxies refuse answers with more than 4 kB of headers.


def accepted_type(accept: str) -> str:
    """The media type that an `Accept` header likes best, else JSON."""
    qualities: dict[str, float] = {}
    for choice in accept.lower().split(","):
        quality = re.search(r";\s*q=(\d(?:\.\d*)?)", choice)
        if media_type := _MEDIA_TYPES.get(choice.partition(";")[0].strip()):
            qualities.setdefault(media_type, float(quality[1]) if quality else 1.0)
    return max(filter(qualities.get, qualities), key=qualities.__getitem__, default=JSON)


def file_answer(scoring: FileScoring, media_type: str, scratch: Path) -> StreamingResponse:
    """All is scored before anything is sent, so that a bad last row is a 422 and no cut file."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(TemporaryFile(dir=scratch))
        scoring.write(media_type, file, scratch)
        on_failure.pop_all()
    PREDICTED_ROWS.inc(scoring.n_rows)
    response = StreamingResponse(_pieces(file), media_type=media_type)
    headers = response.headers
    headers["Content-Length"] = str(file.seek(0, os.SEEK_END))
    if media_type != JSON:
        headers["Content-Disposition"] = f"attachment; filename=predictions.{_SUFFIXES[media_type]}"
        headers["Stumpery-Model-Id"] = scoring.loaded.id
        headers["Stumpery-Warnings"] = _warnings_header(scoring.warnings)
    return response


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


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while piece := file.read(2**20):
            yield piece
