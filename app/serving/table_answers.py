"""Predictions as the rows of a CSV or Parquet answer."""

from collections.abc import Iterable, Iterator

import polars as pl

from app.resources.scheduler import reserve
from app.serving.predictor import Prediction
from app.tables import Table
from ensembles.columns.names import find_columns
from ensembles.model.conformal import set_members

_COPIES_OF_TEXT = 4  # while a frame is written as CSV


def answer_frames(predictions: Iterable[Prediction], keep: list[str]) -> Iterator[pl.DataFrame]:
    """A frame for each batch of a table: the `keep` columns of the input, then the answers."""
    for index, prediction in enumerate(predictions):
        table, columns, kept = prediction.cells, _answer_columns(prediction), {}
        assert isinstance(table, Table)
        if index == 0:
            keep = list(dict.fromkeys(find_columns(keep, table.names, "keep")))
        for name in keep:
            cells = table.cells.get(name, pl.Series([None] * table.n_rows))
            while name in columns or name in kept:
                name = f"input_{name}"
            kept[name] = cells.cast(pl.String) if cells.dtype == pl.Binary else cells
        yield pl.DataFrame(kept | columns)


def _answer_columns(prediction: Prediction) -> dict[str, pl.Series]:
    covering = prediction.intervals_or_sets()
    if not (classes := prediction.call.loaded.schema.classes):
        columns = {"prediction": pl.Series(prediction.outputs[:, 0])}
        if covering is not None:
            columns["interval_low"], columns["interval_high"] = map(pl.Series, covering.T)
        return columns
    labels = pl.Series(classes if len(set(map(type, classes))) == 1 else list(map(str, classes)))
    n_labels = len(prediction.outputs) + (0 if covering is None else int(covering.sum()))
    reserve("labels", _COPIES_OF_TEXT * n_labels * int(labels.estimated_size()) // len(labels))
    columns = {"prediction": labels.gather(prediction.class_indices())}
    for index, label in enumerate(classes):
        columns[f"probability_{label}"] = pl.Series(prediction.outputs[:, index])
    if covering is not None:
        rows, indices = set_members(covering, prediction.outputs)
        members = pl.DataFrame({"row": rows, "set": labels.gather(indices)})
        columns["set"] = members.group_by("row", maintain_order=True).agg("set")["set"]
    return columns
