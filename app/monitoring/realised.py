"""What labels that arrived later say: a model's real metrics, and rows to train on."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic_core import from_json, to_json

from app.monitoring.log_store import LogStore
from app.resources.scheduler import reserve
from app.serving.loaded_model import LoadedModel
from ensembles.columns.cells.levels import LevelReader
from ensembles.columns.schema import UNNAMED_TARGET
from ensembles.evaluation.metrics import Scored, summarise

MAX_REALISED_ROWS = 200_000
_MAX_REALISED_OUTPUTS = 2_000_000


def realised_metrics(
    entries: LogStore, loaded: LoadedModel, since: float, until: float
) -> dict[str, Any] | None:
    """On the newest labelled rows that the model scored in that time, if there are any."""
    schema, n_outputs = loaded.schema, loaded.model.n_outputs
    limit = min(MAX_REALISED_ROWS, _MAX_REALISED_OUTPUTS // n_outputs + 1)
    n_logged = entries.count(loaded.id, since, until, limit)
    reserve("labelled answers", n_logged * (500 + 70 * n_outputs))
    rows = entries.labelled_answers(loaded.id, since, until, limit)
    read = LevelReader(schema.classes).read if schema.classes else schema.target_feature.read
    read_label = lru_cache(1000)(lambda label: read(_target_in(from_json(label), schema.target)))
    y = np.array([read_label(label) for _, _, label in rows])
    # A version that was forced on the alias may have another target, or other classes.
    if not (known := np.flatnonzero(np.isfinite(y)).tolist()):
        return None
    answers = [rows[at] for at in known]
    outputs = np.array([orjson.loads(text) for text, _, _ in answers], np.float64)
    y = y[known].astype(np.int64) if schema.classes else y[known]
    metrics = summarise(Scored(y, outputs, np.ones(len(y)), loaded.objective()))
    if schema.classes:  # as it was answered, with any threshold
        metrics["accuracy"] = float(np.mean(y == [predicted for _, predicted, _ in answers]))
    return {"n_rows": len(y), **metrics}


def write_labelled_rows(
    entries: LogStore, name: str, alias: str, target: str, window: tuple[float, float], path: Path
) -> int:
    """Write the alias's labelled rows as JSON Lines, and return their number."""
    n_rows, column = 0, "target" if target == UNNAMED_TARGET else target
    with path.open("wb") as file:
        for _, _, cells, label_text in entries.labelled_rows(name, alias, *window):
            label = from_json(label_text)
            if (value := _target_in(label, target)) is not None:
                roles = {key: cell for key, cell in label.items() if cell is not None}
                row = from_json(cells) | roles | {column: value}
                file.write(to_json(row) + b"\n")
                n_rows += 1
    return n_rows


def _target_in(label: dict[str, Any], target: str) -> object:
    """Take the target's value out of a label. None if it is of another target."""
    name, value = label.popitem()
    return value if name == target or UNNAMED_TARGET in (name, target) else None
