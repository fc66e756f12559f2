"""Converts a file of format 1 as it is loaded. No other module knows that format.

The file is still untrusted here. This checks only what it needs to convert; the loader then checks
the result as it does any file.
"""

from typing import Any

import numpy as np

from ensembles.arrays import Array
from ensembles.model.joining import replace_bins
from ensembles.model.links import log_odds_link
from ensembles.model.nodes import CATEGORY, MAX_BINS, NODE
from ensembles.parts import Parts, pop_arrays, require, store_arrays, take

_SERVICE_METADATA = {"name", "dataset", "recipe", "columns", "summary", "diagnostics"}
_NO_EDGE = np.finfo(np.float64).max  # stood for infinity


def convert(document: dict[str, Any], tensors: dict[str, Array]) -> dict[str, Any]:
    """The document in the current format. `tensors` are converted in place."""
    _convert_model(document["model"], "0", tensors)
    return document | {"sections": _sections(document["metadata"])}


def _convert_model(entry: dict[str, Any], place: str, tensors: dict[str, Array]) -> None:
    link = entry["header"].get("link")
    aggregation = "sum" if "train_loss" in entry["history"] else "vote"
    entry["header"] |= {
        "link": log_odds_link(entry["n_classes"]) if link == "logit" else "identity",
        "aggregation": "median" if link == "median" else aggregation,
        "vote_transform": entry["header"].get("ballot"),
    }
    if entry["kind"] == "trees":
        owner = f"{place}/arrays"
        parts = Parts({}, pop_arrays(tensors, owner, entry["arrays"]))
        entry["arrays"] = store_arrays(tensors, owner, _tree_arrays(parts, entry["n_features"]))
    for index, member in enumerate(entry["members"]):
        _convert_model(member, f"{place}.{index}", tensors)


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


def _sections(metadata: dict[str, Any]) -> dict[str, Any]:
    """A service kept the columns and the provenance in the metadata. The library kept neither."""
    columns, recipe = metadata.get("columns"), metadata.get("recipe")
    is_from_service = metadata.keys() >= _SERVICE_METADATA
    if not (is_from_service and isinstance(columns, dict) and isinstance(recipe, dict)):
        return {}
    classes = columns.get("classes")
    is_binary = isinstance(classes, list) and len(classes) == 2
    positive = {"positive_class": columns["classes"][1] if is_binary else None}
    diagnostics = metadata["diagnostics"]
    if isinstance(diagnostics, dict) and isinstance(diagnostics.get("evaluation"), dict):
        diagnostics["evaluation"] |= positive
    headers = {
        "preprocessor": {"columns": columns | positive, "transforms": _dates(columns)},
        "provenance": {"dataset": metadata["dataset"], "recipe": recipe | positive},
    }
    return {name: {"header": header, "arrays": []} for name, header in headers.items()}


def _dates(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """A date listed its own parts."""
    features = columns.get("features")
    return [
        {"kind": "date_parts", "header": {"feature": at, "names": feature.get("parts")}}
        for at, feature in enumerate(features if isinstance(features, list) else [])
        if isinstance(feature, dict) and feature.get("type") == "date"
    ]
