"""A method for each thing that the API does."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, Unpack, cast
from urllib.parse import quote

import httpx

from stumpery import shapes
from stumpery.bodies import Table, table_body
from stumpery.errors import RefusedError, TrainingFailedError, UnreachableError

DEFAULT_URL = "http://127.0.0.1:8000"
PAGE = 1000
_PARQUET = "application/vnd.apache.parquet"


class Client:
    """`url` and `key` default to the variables STUMPERY_URL and STUMPERY_KEY.

    A table is a path, a list of rows, a pandas or polars data frame, or what `upload` returned.
    A `ref` is a model's id, `name`, `name@3` or `name@alias`.
    """

    def __init__(
        self, url: str | None = None, key: str | None = None, timeout: float | None = None
    ) -> None:
        key = key or os.environ.get("STUMPERY_KEY")
        self.url = url or os.environ.get("STUMPERY_URL") or DEFAULT_URL
        self._http = httpx.Client(
            headers={b"Authorization": f"Bearer {key.strip()}".encode()} if key else {},
            timeout=httpx.Timeout(timeout, connect=10),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def upload(self, table: Table, **options: Unpack[shapes.ReadOptions]) -> shapes.Dataset:
        """Store a table, to train on many times, and say how its columns were read."""
        return cast(shapes.Dataset, self._post("/datasets", table, options))

    def train(
        self, table: Table, target: str, wait: bool = True, **options: Unpack[shapes.TrainOptions]
    ) -> shapes.Model:
        """The ready model, or with `wait=False` the queued one."""
        path = "/train" if wait else "/train?wait=false"
        return cast(shapes.Model, self._post(path, table, {"target": target, **options}))

    def wait(
        self, ref: str, on_progress: Callable[[shapes.Model], object] = lambda _: None
    ) -> shapes.Model:
        """Follow a training until the model is ready."""
        pause = 0.02
        while (model := self.model(ref))["status"] in ("queued", "training"):
            on_progress(model)
            time.sleep(pause)
            pause = min(pause * 1.2, 0.5)
        if model["status"] != "ready":
            raise TrainingFailedError(model)
        return model

    def cancel(self, ref: str) -> shapes.Model:
        return cast(shapes.Model, self._call("POST", _path("models", ref, "cancel")))

    def predict(
        self, ref: str, table: Table, **options: Unpack[shapes.PredictOptions]
    ) -> shapes.Predictions:
        return cast(shapes.Predictions, self._post("/predict", table, {"model": ref, **options}))

    def score(
        self,
        ref: str,
        table: Table,
        output: str | os.PathLike[str],
        keep: Sequence[str] = (),
        **options: Unpack[shapes.PredictOptions],
    ) -> list[str]:
        """Write predictions and the `keep` columns to CSV or `.parquet`. Returns any warnings."""
        accept = _PARQUET if Path(output).suffix.lower() == ".parquet" else "text/csv"
        with table_body(table, {"model": ref, "keep": keep, **options}) as body:
            body["headers"] = body.get("headers", {}) | {"Accept": accept}
            headers = self._download(output, "POST", "/predict", **body)
        return cast(list[str], json.loads(headers["stumpery-warnings"]))

    def explain(
        self, ref: str, table: Table, **options: Unpack[shapes.PredictOptions]
    ) -> shapes.Explanations:
        return cast(shapes.Explanations, self._post("/explain", table, {"model": ref, **options}))

    def evaluate(
        self, ref: str, table: Table, **options: Unpack[shapes.EvaluateOptions]
    ) -> dict[str, Any]:
        """Metrics, curves and thresholds on labelled rows that the model has not seen."""
        return cast(dict[str, Any], self._post(_path("models", ref, "evaluate"), table, options))

    def model(self, ref: str) -> shapes.Model:
        return cast(shapes.Model, self._call("GET", _path("models", ref)))

    def models(
        self, name: str | None = None, status: shapes.Status | None = None
    ) -> Iterator[shapes.Model]:
        """Newest first, fetched a page at a time."""
        query = {key: value for key, value in [("name", name), ("status", status)] if value}
        return self._pages("/models", "models", query)

    def delete(self, ref: str) -> None:
        self._call("DELETE", _path("models", ref))

    def promote(
        self, name: str, version: int, alias: str = "production", threshold: float | None = None
    ) -> shapes.Alias:
        """Point `name@alias` at a version. To roll back, promote the earlier one."""
        body = {"version": version, "threshold": threshold}
        return cast(shapes.Alias, self._call("PUT", _path("aliases", name, alias), json=body))

    def rounds(self, ref: str) -> Iterator[shapes.Round]:
        # By id, so that a new version cannot come between two pages.
        return self._pages(_path("models", self.model(ref)["id"], "rounds"), "rounds", {})

    def round(self, ref: str, n: int, offset: int = 0, limit: int = PAGE) -> shapes.Round:
        """Round `n`, from 1, with its tree and a page of row weights."""
        path, page = _path("models", ref, "rounds", n), {"offset": offset, "limit": limit}
        return cast(shapes.Round, self._call("GET", path, params=page))

    def diagnostics(self, ref: str) -> dict[str, Any]:
        return cast(dict[str, Any], self._call("GET", _path("models", ref, "diagnostics")))

    def plot(
        self, ref: str, kind: str, output: str | os.PathLike[str], **options: str | int
    ) -> None:
        """Save a picture as `.svg` or `.png`."""
        query = {"format": Path(output).suffix.lower().lstrip("."), **options}
        self._download(output, "GET", _path("models", ref, "plots", kind), params=query)

    def export_model(self, ref: str, output: str | os.PathLike[str]) -> None:
        self._download(output, "GET", _path("models", ref, "export"))

    def import_model(self, path: str | os.PathLike[str], name: str | None = None) -> shapes.Model:
        return cast(shapes.Model, self._post("/models/import", path, {"name": name}))

    def _post(self, path: str, table: Table, fields: Mapping[str, Any]) -> Any:
        with table_body(table, fields) as body:
            return self._call("POST", path, **body)

    def _pages(self, path: str, key: str, query: Mapping[str, str]) -> Iterator[Any]:
        for offset in count(0, PAGE):
            page = self._call("GET", path, params={**query, "offset": offset, "limit": PAGE})
            yield from page[key]
            if offset + PAGE >= page["total"]:
                return

    def _call(self, method: str, path: str, **request: Any) -> Any:
        with self._open(method, path, **request) as response:
            return response.json() if response.read() else None

    def _download(
        self, output: str | os.PathLike[str], method: str, path: str, **request: Any
    ) -> httpx.Headers:
        """The file appears whole or not at all."""
        with TemporaryDirectory(dir=Path(output).parent) as folder:
            draft = Path(folder, "draft")
            with self._open(method, path, **request) as response, draft.open("wb") as file:
                file.writelines(response.iter_bytes())
            draft.replace(output)
        return response.headers

    @contextmanager
    def _open(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, self.url.rstrip("/") + path, **request) as response:
                if not response.is_success:
                    raise RefusedError.of(response)
                yield response
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise UnreachableError(
                f"No answer from {self.url} ({error}); "
                "start the service with `stumpery serve`, or set STUMPERY_URL."
            ) from error


def _path(*parts: str | int) -> str:
    # Dots too, or a part such as ".." would name another route.
    return "".join("/" + quote(str(part), safe="@").replace(".", "%2E") for part in parts)
