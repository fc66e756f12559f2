"""Ranked reasons, in the caller's own columns and values."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from app.serving.inputs import JsonRows, sent_columns
from app.tables import Schema, Table
from ensembles.arrays import Floats
from ensembles.columns.feature import Feature
from ensembles.explaining.explain import Explanation
from ensembles.explaining.reasons import rank_reasons

SentRow: TypeAlias = tuple[
    tuple[Any, ...], Floats
]  # its cells, and the values that they were read as


def cells_by_row(cells: JsonRows | Table, schema: Schema) -> list[tuple[Any, ...]]:
    """Each row's cell for each feature, as it was sent. An absent column gives None."""
    names = [feature.name for feature in schema.features]
    sent = sent_columns(cells, names)
    absent = [None] * (cells.n_rows if isinstance(cells, Table) else len(cells.rows))
    return list(zip(*(sent.get(name, absent) for name in names), strict=True))


def list_reasons(
    explanation: Explanation, rows: Iterator[SentRow], schema: Schema, top: int
) -> list[list[dict[str, Any]]]:
    """The reasons of a batch, which takes its own rows' cells from `rows`."""
    ranked, contributions = rank_reasons(explanation, schema.positive_index, top)
    features = schema.features
    return [
        [
            {
                "feature": features[at].name,
                "value": _shown(cells[at], values.item(at), features[at]),
                "contribution": contribution,
            }
            for at, contribution in zip(places, amounts, strict=True)
        ]
        for places, amounts, (cells, values) in zip(
            ranked.tolist(), contributions.tolist(), rows, strict=False
        )
    ]


def _shown(cell: Any, value: float, feature: Feature) -> Any:
    """The cell in JSON's types. A CSV has only text, so its plain numbers become numbers again."""
    if isinstance(cell, str) and feature.type == "number":
        try:
            if float(cell) == value:
                return int(value) if value.is_integer() and abs(value) < 2**53 else value
        except ValueError:
            return cell or None
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, int) and abs(cell) >= 2**63:
        return str(cell)
    return None if cell == "" else cell
