"""`stumpery predict` on a model file: the service's own readers and predictor, with no server."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import ConfigDict, ValidationError

from app.errors import InputError
from app.serving.inputs import TableRows
from app.serving.loaded_model import LoadedModel, load
from app.serving.predictor import Call, Prediction, PredictOptions, Predictor
from app.serving.table_answers import answer_frames
from app.settings import Settings
from app.tables import ReadOptions, read_batches
from app.tables.writing import write_csv, write_parquet
from ensembles.interop.naming import Naming
from ensembles.interop.reading import is_own_file, read_foreign
from stumpery.bodies import PARQUET, answer_type


class _Options(ReadOptions, PredictOptions):
    model_config = ConfigDict(extra="forbid")


class _ModelFiles:
    async def get(self, ref: str) -> tuple[LoadedModel, None]:
        if not is_own_file(content := Path(ref).read_bytes()):
            content = bytes(read_foreign(content, Naming()).pack())
        return load(ref, 1, content), None

    def alias_options(self, ref: str) -> None:
        return None


class OfflineClient:
    """`predict` and `score` as the client has them, where `ref` is the path of a model file."""

    def predict(self, ref: str, table: Path, **options: Any) -> dict[str, Any]:
        call, predictions = _start(ref, table, options)
        by_row: dict[str, list[Any]] = {}
        for prediction in predictions:
            for name, items in prediction.fields().items():
                if items is not None:
                    listed = items if isinstance(items, list) else items.tolist()
                    by_row.setdefault(name, []).extend(listed)
        return call.fields() | {"predictions": [], "probabilities": None} | by_row

    def score(
        self, ref: str, table: Path, output: Path, keep: Sequence[str], **options: Any
    ) -> list[str]:
        call, predictions = _start(ref, table, options)
        frames = answer_frames(predictions, list(keep))
        # A bad last row must not leave half an answer in place of `output`.
        with TemporaryDirectory(dir=output.parent) as folder:
            with (draft := Path(folder, "answer")).open("wb") as file:
                if answer_type(output) == PARQUET:
                    write_parquet(frames, file, Path(folder))
                else:
                    write_csv(frames, file)
            draft.replace(output)
        return call.warnings


def _start(ref: str, table: Path, given: dict[str, Any]) -> tuple[Call, Iterator[Prediction]]:
    try:
        options = _Options.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
    predictor = Predictor(_ModelFiles())
    # `asyncio.run` would make the `repr` of its result, and so of every array of the model.
    with closing(asyncio.new_event_loop()) as loop:
        call = loop.run_until_complete(predictor.start(ref, options))
    rows = TableRows(read_batches(table, table.name, options, Settings()))
    return call, predictor.predict(call, rows)
