"""A method for each thing that the API does. `Client` runs the same methods without `await`."""

import json
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from datetime import date
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import EllipsisType
from typing import Any, Literal, Self, Unpack, cast
from urllib.parse import quote
from uuid import uuid4

import httpx
from pydantic_core import from_json

from stumpery import schemas
from stumpery.bodies import Body, Frame, Table, answer_type, json_body, table_body
from stumpery.connection import AsyncConnection, Connection
from stumpery.errors import TrainingFailedError
from stumpery.estimators import write_model

PAGE = 1000


class AsyncClient:
    """`Client` for async code: the same arguments and methods, with `await` and `async for`."""

    _connection_type: type[Connection] = AsyncConnection

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        timeout: float | None = None,
        retries: int = 3,
    ) -> None:
        self._connection = self._connection_type(url, key, timeout, retries)
        self.url = self._connection.url

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connection.close()

    async def upload(
        self, table: Table, **options: Unpack[schemas.UploadOptions]
    ) -> schemas.Dataset:
        """Store a table, to train on many times, and say how its columns were read."""
        return cast(schemas.Dataset, await self._post("/datasets", table, options))

    async def dataset(self, dataset_id: str) -> schemas.Dataset:
        """A stored table, such as a model's `dataset`, to use wherever a table is taken."""
        return cast(schemas.Dataset, await self._call("GET", _path("datasets", dataset_id)))

    async def train(
        self,
        table: Table,
        target: str | None = None,
        wait: bool = True,
        *,
        from_: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[schemas.TrainOptions],
    ) -> schemas.Model:
        """The ready model, or with `wait=False` the queued one.

        `from_` is a model whose recipe gives the defaults. `table` may be a list of datasets.
        Calls with the same `idempotency_key` give the same model. By default each has a new key.
        """
        path = "/train" if wait else "/train?wait=false"
        fields = _train_fields(target, from_, options)
        return cast(schemas.Model, await self._post(path, table, fields, **_once(idempotency_key)))

    async def preview(
        self,
        table: Table,
        target: str | None = None,
        *,
        from_: str | None = None,
        **options: Unpack[schemas.TrainOptions],
    ) -> schemas.TrainingPreview:
        """The task, classes and features that `train` would use. Nothing is stored."""
        fields = _train_fields(target, from_, options)
        return cast(schemas.TrainingPreview, await self._post("/train/preview", table, fields))

    async def wait(
        self, ref: str, on_progress: Callable[[schemas.Model], object] = lambda _: None
    ) -> schemas.Model:
        """Follow a training until the model is ready."""
        pause = 0.02
        while (model := await self.model(ref))["status"] in ("queued", "training"):
            on_progress(model)
            await self._connection.sleep(pause)
            pause = min(pause * 1.2, 0.5)
        if model["status"] != "ready":
            raise TrainingFailedError(model)
        return model

    async def cancel(self, ref: str) -> schemas.Model:
        return cast(schemas.Model, await self._call("POST", _path("models", ref, "cancel")))

    async def predict(
        self, ref: str, table: Table, **options: Unpack[schemas.PredictOptions]
    ) -> schemas.Predictions:
        return cast(
            schemas.Predictions, await self._post("/predict", table, {"model": ref, **options})
        )

    async def score(
        self,
        ref: str,
        table: Table,
        output: str | os.PathLike[str],
        keep: Sequence[str] = (),
        **options: Unpack[schemas.PredictOptions],
    ) -> list[str]:
        """Write predictions and the `keep` columns to CSV or `.parquet`. Returns any warnings."""
        accept = answer_type(output)
        with await self._body(table, {"model": ref, "keep": keep, **options}) as body:
            headers = await self._download(
                output, "POST", "/predict", **body.options(Accept=accept)
            )
        return cast(list[str], json.loads(headers["stumpery-warnings"]))

    async def explain(
        self, ref: str, table: Table, **options: Unpack[schemas.ExplainOptions]
    ) -> schemas.Explanations:
        return cast(
            schemas.Explanations, await self._post("/explain", table, {"model": ref, **options})
        )

    async def evaluate(
        self, ref: str, table: Table, **options: Unpack[schemas.EvaluateOptions]
    ) -> dict[str, Any]:
        """Metrics, curves and thresholds on labelled rows that the model has not seen."""
        return cast(
            dict[str, Any], await self._post(_path("models", ref, "evaluate"), table, options)
        )

    async def model(self, ref: str) -> schemas.Model:
        return cast(schemas.Model, await self._call("GET", _path("models", ref)))

    def models(
        self,
        name: str | None = None,
        status: schemas.Status | None = None,
        tags: Sequence[str] = (),
    ) -> AsyncIterator[schemas.Model]:
        """Newest first, fetched a page at a time. Each of `tags` is `key` or `key=value`."""
        filters = {"name": name, "status": status, "tag": tags}
        return self._pages("/models", "models", {key: one for key, one in filters.items() if one})

    async def delete(self, ref: str) -> None:
        await self._call("DELETE", _path("models", ref))

    async def tag(self, ref: str, tags: Mapping[str, str | None]) -> schemas.Model:
        """Set tags, and remove those whose value is None. Other tags stay."""
        body = json_body({"tags": dict(tags)}).options()
        return cast(schemas.Model, await self._call("PATCH", _path("models", ref), **body))

    async def schema(self, ref: str) -> dict[str, Any]:
        """The JSON Schema of one row to predict."""
        return cast(dict[str, Any], await self._call("GET", _path("models", ref, "schema")))

    async def promote(
        self,
        name: str,
        version: int,
        alias: str = "production",
        threshold: float | EllipsisType | None = ...,
        **options: Unpack[schemas.PromoteOptions],
    ) -> schemas.Alias:
        """Point `name@alias` at a version.

        With no `threshold`, the version gets the one that it last had under this alias. None
        clears it. A `shadow` or a `log` stays until it is set to None.
        """
        given = {} if threshold is ... else {"threshold": threshold}
        body = json_body({"version": version, **given, **options}).options(**_once())
        return cast(schemas.Alias, await self._call("PUT", _path("aliases", name, alias), **body))

    async def rollback(
        self, name: str, alias: str = "production", note: str | None = None
    ) -> schemas.Alias:
        """Restore the alias's state before its last move."""
        path = _path("aliases", name, alias, "rollback")
        body = json_body({"note": note}).options(**_once())
        return cast(schemas.Alias, await self._call("POST", path, **body))

    def history(self, name: str, alias: str = "production") -> AsyncIterator[schemas.HistoryEntry]:
        """The alias's moves, newest first."""
        return self._pages(_path("aliases", name, alias, "history"), "history", {})

    async def monitor(
        self, ref: str, **options: Unpack[schemas.MonitorOptions]
    ) -> schemas.MonitorReport:
        """Drift, and estimated and realised metrics, by default for the last seven days."""
        path = _path("models", ref, "monitor")
        return cast(schemas.MonitorReport, await self._call("GET", path, params=_as_text(options)))

    async def label(
        self,
        name: str,
        table: Table,
        alias: str = "production",
        **options: Unpack[schemas.ReadOptions],
    ) -> schemas.Labelled:
        """Join true targets to the alias's log. `table` has the log's id column and the target."""
        path = _path("aliases", name, alias, "labels")
        return cast(schemas.Labelled, await self._post(path, table, options))

    async def log_dataset(
        self, name: str, alias: str = "production", **options: Unpack[schemas.TimeRange]
    ) -> schemas.Dataset:
        """Store the labelled rows of the alias's log as a dataset."""
        path, body = _path("aliases", name, alias, "dataset"), json_body(_as_text(options))
        return cast(schemas.Dataset, await self._call("POST", path, **body.options()))

    async def compare(
        self, first: str, second: str, table: Table, **options: Unpack[schemas.CompareOptions]
    ) -> schemas.Comparison:
        """Which model is better on the labelled rows that neither was trained on, if either is."""
        fields = {"models": [first, second], **options}
        return cast(schemas.Comparison, await self._post("/compare", table, fields))

    async def rounds(self, ref: str) -> AsyncIterator[schemas.Round]:
        # By id, so that a new version cannot come between two pages.
        model = await self.model(ref)
        async for one in self._pages(_path("models", model["id"], "rounds"), "rounds", {}):
            yield one

    async def round(self, ref: str, n: int, offset: int = 0, limit: int = PAGE) -> schemas.Round:
        """Round `n`, from 1, with its tree and a page of row weights."""
        path, page = _path("models", ref, "rounds", n), {"offset": offset, "limit": limit}
        return cast(schemas.Round, await self._call("GET", path, params=page))

    async def diagnostics(self, ref: str) -> dict[str, Any]:
        return cast(dict[str, Any], await self._call("GET", _path("models", ref, "diagnostics")))

    async def plot(
        self, /, ref: str, kind: str, output: str | os.PathLike[str], **options: str | int
    ) -> None:
        """Save a picture as `.svg` or `.png`."""
        query = {"format": Path(output).suffix.lower().lstrip("."), **options}
        await self._download(output, "GET", _path("models", ref, "plots", kind), params=query)

    async def export_model(
        self,
        ref: str,
        output: str | os.PathLike[str],
        format: Literal["stumpery", "onnx"] | None = None,
    ) -> None:
        """By default the format is ONNX if `output` ends in .onnx."""
        is_onnx = Path(output).suffix.lower() == ".onnx"
        query = {"format": format or ("onnx" if is_onnx else "stumpery")}
        await self._download(output, "GET", _path("models", ref, "export"), params=query)

    async def import_model(
        self,
        path: str | os.PathLike[str] | object,
        name: str | None = None,
        **options: Unpack[schemas.ImportOptions],
    ) -> schemas.Model:
        """Add a model's file, or a fitted model of scikit-learn, LightGBM, XGBoost or ensembles."""
        fields: dict[str, Any] = {"name": name, **options}
        if isinstance(fields.get("dataset"), Mapping):
            fields["dataset"] = fields["dataset"]["id"]
        with TemporaryDirectory() as folder:
            if not isinstance(file := path, str | os.PathLike):
                file, own = await self._connection.run_slow(lambda: write_model(path, Path(folder)))
                fields = own | fields
            return cast(schemas.Model, await self._post("/models/import", file, fields, **_once()))

    async def _body(self, table: Table, fields: Mapping[str, Any]) -> Body:
        if isinstance(table, Frame):
            return await self._connection.run_slow(lambda: table_body(table, fields))
        return table_body(table, fields)

    async def _post(
        self, path: str, table: Table, fields: Mapping[str, Any], **headers: str
    ) -> Any:
        with await self._body(table, fields) as body:
            return await self._call("POST", path, **body.options(**headers))

    async def _pages(self, path: str, key: str, query: Mapping[str, Any]) -> AsyncIterator[Any]:
        for offset in count(0, PAGE):
            page = await self._call("GET", path, params={**query, "offset": offset, "limit": PAGE})
            for item in page[key]:
                yield item
            if offset + PAGE >= page["total"]:
                return

    async def _call(self, method: str, path: str, **options: Any) -> Any:
        response = await self._connection.request(method, path, **options)
        return from_json(response.content) if response.content else None

    async def _download(
        self, output: str | os.PathLike[str], method: str, path: str, **options: Any
    ) -> httpx.Headers:
        """The file appears whole or not at all."""
        with TemporaryDirectory(dir=Path(output).parent) as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                response = await self._connection.request(method, path, file, **options)
            draft.replace(output)
        return response.headers


def _train_fields(
    target: str | None, from_: str | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    given = {"target": target, "from": from_}
    return {name: value for name, value in given.items() if value is not None} | dict(options)


def _as_text(options: Mapping[str, object]) -> dict[str, str]:
    return {
        name: value.isoformat() if isinstance(value, date) else str(value)
        for name, value in options.items()
        if value is not None
    }


def _once(key: str | None = None) -> dict[str, str]:
    """The header by which the service knows a retry, and does not act on it a second time."""
    return {"Idempotency-Key": key or uuid4().hex}


def _path(*parts: str | int) -> str:
    # Dots too, or a part such as ".." would name another route.
    return "".join("/" + quote(str(part), safe="@").replace(".", "%2E") for part in parts)
