"""Format 1 to the current format. No other module knows of format 1.

The file is still untrusted here. This checks only what it needs to convert; the loader then checks
the result as it does any file.
"""

from typing import Any

from ensembles.model.base import Parts

_SERVICE_METADATA = {"name", "dataset", "recipe", "columns", "summary", "diagnostics"}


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
        "columns": Parts(columns | positive, {}),
        "provenance": Parts({"dataset": metadata["dataset"], "recipe": recipe | positive}, {}),
    }
