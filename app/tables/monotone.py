"""`monotone`: from the caller's columns and positive class to the matrix's columns and class 1."""

from collections.abc import Mapping

from ensembles.columns.errors import TableError, quote
from ensembles.columns.names import find_columns
from ensembles.columns.schema import Schema
from ensembles.transforms.preprocessor import Preprocessor


def monotone_columns(
    requested: Mapping[str, int], table_names: list[str], preprocessor: Preprocessor
) -> dict[int, int]:
    """`Data.monotone`, or a `TableError` where a constraint could not hold."""
    schema = preprocessor.schema
    if requested and len(schema.classes or ()) > 2:
        raise TableError(
            f"`monotone` needs a regression or two classes, and the target has "
            f"{len(schema.classes or ())}; set `task` to regression if it is a quantity, or leave "
            "`monotone` out."
        )
    names = find_columns(list(requested), table_names, "monotone")
    if len(set(names)) < len(names):
        raise TableError("`monotone` names a column twice, in two spellings; name it once.")
    places = {feature.name: at for at, feature in enumerate(schema.features)}
    sign = -1 if schema.positive_index == 0 else 1
    columns = {}
    for name, direction in zip(names, requested.values(), strict=True):
        _check_column(name, places.get(name), direction, schema)
        columns[int(preprocessor.columns_of(places[name])[0])] = sign * direction
    return columns


def _check_column(name: str, place: int | None, direction: int, schema: Schema) -> None:
    named = f"`monotone` names {quote(name)}, which"
    if place is None:
        raise TableError(
            f"{named} is not a feature, as it has another role or was left out; take it out of "
            "`monotone`, or keep it with `column_types`."
        )
    if (kind := schema.features[place].type) != "number":
        raise TableError(
            f"{named} has the type {kind}; send it as numbers in the order that you mean, and give "
            "it the type number in `column_types`."
        )
    if name == schema.exposure and direction < 0:
        raise TableError(f"{named} is the `exposure`, and predictions rise with it; leave it out.")
