"""The fields of a training, the defaults that `from` gives them, and the table that they name."""

from dataclasses import replace
from typing import Annotated, Any

from anyio import to_thread
from pydantic import Field

from app.api.bodies import ParsedBody, TableFields, read_table
from app.api.positional_params import ColumnMove, counts_columns
from app.errors import ConflictError, InputError
from app.registry.records import ModelRecord, Name, Recipe, Tags
from app.services import Services
from app.tables import Table, prepare
from app.tables.joining import join_tables
from app.training.planning import with_implied_task
from ensembles.columns.names import find_column, match_names
from ensembles.transforms.preprocessor import Preprocessor

DatasetIds = Annotated[list[str], Field(min_length=1, max_length=1000)]

_NULLABLE = [name for name, field in Recipe.model_fields.items() if field.default is None]


class TrainRequest(TableFields, Recipe):
    target: str | None = Field(  # type: ignore[assignment]
        None, description="The column to predict. Required unless `from` gives it."
    )
    name: Name | None = Field(None, description="Each training under a name is its next version.")
    dataset: str | DatasetIds | None = Field(  # type: ignore[assignment]
        None, description="An id from `POST /datasets`, or a list of ids to join by column name."
    )
    from_: str | None = Field(
        None,
        alias="from",
        description="A model whose name, target, algorithm, parameters, column roles and reading "
        "options are the defaults. `null` clears one of them.",
    )
    tags: Tags = Field({}, description="Your own labels for the model.")
    # Where the parameters that `from` gives count columns: their names, and that model's columns.
    _positional: tuple[set[str], list[str]] | None = None


async def with_defaults(
    parsed: ParsedBody[TrainRequest], services: Services
) -> ParsedBody[TrainRequest]:
    """The request, with the fields that it leaves out taken from the model that `from` names."""
    fields = parsed.fields
    if fields.from_ is None:
        return parsed
    source = await to_thread.run_sync(services.registry.models.get, fields.from_)
    defaults = _defaults(source, await _recipe_of(source, services), fields)
    if parsed.upload is None:  # the names of a file's columns are not those of rows
        del defaults["columns"]
    given = fields.model_fields_set - ({"name"} if fields.name is None else set())
    update = {name: value for name, value in defaults.items() if name not in given}
    if parsed.upload:  # a form has only text
        update |= {name: None for name in _NULLABLE if getattr(fields, name) == "null"}
    update |= {"from_": source.id, "params": defaults["params"] | fields.params}
    merged = fields.model_copy(update=update)
    merged.model_fields_set.difference_update(update)
    inherited = {name: one for name, one in defaults["params"].items() if name not in fields.params}
    if counts_columns(inherited):
        merged._positional = set(inherited), await _columns_of(source, services)
    fields.rows = None  # the copy holds them now
    return replace(parsed, fields=merged)


def read_training(parsed: ParsedBody[TrainRequest], services: Services) -> tuple[Recipe, Table]:
    """Call it off the event loop."""
    fields = parsed.fields
    if fields.target is None:
        raise InputError("The request has no `target`; name the column to predict, or give `from`.")
    values = fields.model_dump(include=set(Recipe.model_fields))
    if fields.dataset is None:
        table = read_table(parsed, services)
    else:
        ids = [fields.dataset] if isinstance(fields.dataset, str) else fields.dataset
        table = _read_datasets(parsed, ids, services)
        values |= services.registry.datasets.get(ids[-1]).read_options
    if fields.rows is not None:
        values["columns"] = None
    # A new table need not have the columns that an earlier one had to leave out.
    if "ignore" not in fields.model_fields_set:
        values["ignore"] = list(match_names(fields.ignore, table.names))
    recipe = Recipe.model_validate(values)
    if fields._positional:
        inherited, old = fields._positional
        roles, limits = with_implied_task(recipe), services.settings
        move = ColumnMove(old, lambda: _base_names(prepare(table, roles, limits).preprocessor))
        recipe.params |= move.apply(recipe.params, only=inherited)
    return recipe, table


async def _columns_of(source: ModelRecord, services: Services) -> list[str]:
    """Only a model's file knows its dates' parts, and a failed training has no file."""
    if all(feature.type != "date" for feature in source.features):
        return [feature.name for feature in source.features]
    loaded, _ = await services.cache.get(source.id)
    return _base_names(loaded.preprocessor)


def _base_names(preprocessor: Preprocessor) -> list[str]:
    return preprocessor.matrix_names[: preprocessor.n_base_columns]


async def _recipe_of(source: ModelRecord, services: Services) -> Recipe:
    if source.recipe is not None:
        return Recipe.model_validate(source.recipe)
    loaded, _ = await services.cache.get(source.id)
    if loaded.origin is None:
        raise ConflictError(
            f"Model {source.name}@{source.version} was fitted outside the service, so it has no "
            "recipe; leave out `from`, and give `target`."
        )
    return loaded.origin.recipe


def _defaults(source: ModelRecord, recipe: Recipe, fields: TrainRequest) -> dict[str, Any]:
    """The recipe, less what belongs to an algorithm or a target that the request replaces."""
    defaults = dict(recipe) | {"name": source.name}
    if "algorithm" in fields.model_fields_set and fields.algorithm != recipe.algorithm:
        defaults["params"] = {}
    # Inferred again, these could change with the new rows, and callers would break.
    keeps_target = fields.target in (None, recipe.target, source.target)
    keeps_task = keeps_target and fields.task in (None, source.task)
    defaults["task"] = source.task if keeps_target else None
    defaults["positive_class"] = source.positive_class if keeps_task else None
    return defaults


def _read_datasets(parsed: ParsedBody[TrainRequest], ids: list[str], services: Services) -> Table:
    fields = parsed.fields
    if len(set(ids)) < len(ids):
        raise InputError(
            "`dataset` lists an id twice, which would put the same rows on both sides of the "
            "validation; list each once."
        )
    tables: list[Table] = []
    for one in ids:
        single = replace(parsed, fields=fields.model_copy(update={"dataset": one}))
        tables.append(read_table(single, services))
        find_column(fields.target or "", tables[-1].names, "target")
        held = sum(int(table.frame.estimated_size()) for table in tables[:-1])
        services.settings.reserve("earlier datasets", held)
    if len(tables) == 1:
        return tables[0]
    return join_tables(tables, fields.ignore, services.settings)
