"""Format 1 to the current format. No other module knows of format 1.

The file is still untrusted here. This checks only what it needs to convert; the loader then checks
the result as it does any file.
"""

from typing import Any

import numpy as np

from ensembles.model.joining import replace_bins
from ensembles.model.links import log_odds_link
from ensembles.model.nodes import CATEGORY, MAX_BINS, NODE
from ensembles.parts import Parts, require, take

_SERVICE_METADATA = {"name", "dataset", "recipe", "columns", "summary", "diagnostics"}
_NO_EDGE = np.finfo(np.float64).max  # stood for infinity


def model_parts(
    kind: str, parts: Parts, n_features: int, n_classes: int, history: list[str]
) -> Parts:
    """One model's parts. Its members have been converted already."""
    link = parts.header.get("link")
    aggregation = "sum" if "train_loss" in history else "vote"
    header = parts.header | {
        "link": log_odds_link(n_classes) if link == "logit" else "identity",
        "aggregation": "median" if link == "median" else aggregation,
        "vote_transform": parts.header.get("ballot"),
    }
    arrays = _tree_arrays(parts, n_features) if kind == "trees" else parts.arrays
    return Parts(header, arrays, parts.members)


def _tree_arrays(parts: Parts, n_features: int) -> dict[str, Any]:
    """A numeric split named one of 255 bins, and every column had the edges of all of them."""
    edges = take(parts, "edges", np.float64, n_features, MAX_BINS)
    nodes = take(parts, "nodes", np.uint64, None).copy().view(NODE)
    detail = take(parts, "detail", np.uint32, None).copy()
    require(len(detail) in (0, len(nodes)), "details are absent")
    require(nodes["column"].max(initial=0) < n_features, "a column is unknown")
    require(nodes["threshold_bin"][nodes["kind"] < CATEGORY].all(), "a threshold is absent")
    thresholds, starts = replace_bins(nodes, detail, np.where(edges == _NO_EDGE, np.inf, edges))
    arrays = {name.replace("mix_", "oblique_"): array for name, array in parts.arrays.items()}
    return arrays | {
        "nodes": nodes.view(np.uint64),
        "detail": detail,
        "thresholds": thresholds,
        "threshold_starts": starts,
    }


def sections_of(metadata: dict[str, Any]) -> dict[str, Parts]:
    """A service kept the columns and the provenance in the metadata. The library kept neither."""
    columns, recipe = metadata.get("columns"), metadata.get("recipe")
    is_from_service = metadata.keys() >= _SERVICE_METADATA
    if not (is_from_service and isinstance(columns, dict) and isinstance(recipe, dict)):
        return {}
    classes = columns.get("classes")
    is_binary = isinstance(classes, list) and len(classes) == 2
    positive = {"positive_class": columns["classes"][1] if is_binary else None}
    return {
        "preprocessor": Parts({"columns": columns | positive, "transforms": _dates(columns)}, {}),
        "provenance": Parts({"dataset": metadata["dataset"], "recipe": recipe | positive}, {}),
    }


def _dates(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """A date listed its own parts."""
    features = columns.get("features")
    return [
        {"kind": "date_parts", "header": {"feature": at, "names": feature.get("parts")}}
        for at, feature in enumerate(features if isinstance(features, list) else [])
        if isinstance(feature, dict) and feature.get("type") == "date"
    ]
