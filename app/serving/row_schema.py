"""The JSON Schema of one row that a model predicts."""

from typing import Any

from app.tables import Feature, Schema

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def row_schema(schema: Schema) -> dict[str, Any]:
    """Every column is required and may be null. Other columns are allowed, and ignored."""
    return {
        "$schema": _DIALECT,
        "title": "Row",
        "type": "object",
        "properties": {feature.name: _cell_schema(feature) for feature in schema.features},
        "required": [feature.name for feature in schema.features],
    }


def _cell_schema(feature: Feature) -> dict[str, Any]:
    if feature.type == "category":
        return {
            "type": ["string", "number", "boolean", "null"],
            "description": "A category. Any but the examples counts as a missing value.",
            "examples": feature.levels,
        }
    if feature.type == "date":
        return {"type": ["string", "null"], "description": "A date or a time, best in ISO 8601."}
    if feature.type != "number":
        return {"type": ["string", "null"]}
    if feature.unit:
        description = f"A number, with or without the unit {feature.unit}."
        return {"type": ["number", "string", "null"], "description": description}
    return {"type": ["number", "boolean", "null"] if feature.takes_booleans else ["number", "null"]}
