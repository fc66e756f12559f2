"""Arranges the OpenAPI document so that Swagger UI's examples work when run from the top."""

from typing import Any

from app.tables import Limits, ReadOptions, from_rows

_CLEAN_UP = "Clean up"


def arrange_examples(document: dict[str, Any]) -> None:
    paths = document["paths"]
    _name_example_dataset(paths)
    # The alias is deleted twice: for the rollback's example to restore it, and to free its model.
    paths["/aliases/{name}/{alias}"]["delete"]["tags"].append(_CLEAN_UP)
    for path in ("/models/{ref}", "/datasets/{dataset_id}"):
        paths[path]["delete"]["tags"] = [_CLEAN_UP]
    paths["/models/{ref}"] = paths.pop("/models/{ref}")  # after the alias
    used = (operation["tags"][0] for methods in paths.values() for operation in methods.values())
    sections = dict.fromkeys(tag for tag in used if tag != _CLEAN_UP)
    document["tags"] = [{"name": name} for name in [*sections, _CLEAN_UP]]


def _name_example_dataset(paths: dict[str, Any]) -> None:
    """A dataset's id follows from its content, so that of the upload's example is known."""
    example = paths["/datasets"]["post"]["requestBody"]["content"]["application/json"]["example"]
    table = from_rows(example["rows"], example["columns"], ReadOptions(), Limits())
    for operation in paths["/datasets/{dataset_id}"].values():
        operation["parameters"][0]["examples"] = {"demo": {"value": table.digest}}
