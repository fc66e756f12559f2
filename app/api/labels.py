"""An alias's log: labels that arrive later, and the labelled rows as a dataset."""

import time
from typing import Annotated

from fastapi import APIRouter, Body, Response
from fastapi.openapi.models import Example
from pydantic import BaseModel, Field

from app.api.aliases import AliasName, ModelName
from app.api.bodies import ParsedBody, TableFields, body_schema, parsed_body, read_table
from app.api.datasets import Dataset, described
from app.api.deps import ServicesDep
from app.api.monitor import TimeRange
from app.errors import ConflictError, InputError
from app.monitoring.log_entries import labels_of
from app.monitoring.realised import write_labelled_rows
from app.resources.scheduler import reserve
from app.services import Services
from app.serving.loaded_model import LoadedModel
from app.tables import ReadOptions, Table, read_file
from ensembles.columns.errors import count_of, listing, quote
from ensembles.columns.names import find_column

router = APIRouter(tags=["Monitoring"])

EXAMPLE = {"rows": [{"customer": "C-1001", "churn": "yes"}]}
# Without one, Swagger UI sends the present moment as both ends.
_WINDOWS = {"demo": Example(value={"since": "2024-01-01T00:00:00Z"})}
_BYTES_A_LABEL = 600


class LabelsRequest(TableFields):
    """A table with the log's id column and the target."""


class Labelled(BaseModel):
    n_rows: int
    n_matched: int = Field(description="The rows whose id is in the log.")
    n_unmatched: int
    warnings: list[str]


@router.post("/aliases/{name}/{alias}/labels", openapi_extra=body_schema(LabelsRequest, EXAMPLE))
async def add_labels(
    name: ModelName,
    alias: AliasName,
    parsed: Annotated[ParsedBody[LabelsRequest], parsed_body(LabelsRequest)],
    services: ServicesDep,
) -> Labelled:
    """Give each id's latest prediction its true target. A later label replaces an earlier one."""
    loaded, _ = await services.cache.get(f"{name}@{alias}")
    return await services.offload(_add_labels, name, alias, loaded, parsed, services)


@router.post("/aliases/{name}/{alias}/dataset", status_code=201)
async def add_log_dataset(
    name: ModelName,
    alias: AliasName,
    window: Annotated[TimeRange, Body(default_factory=TimeRange, openapi_examples=_WINDOWS)],
    services: ServicesDep,
    response: Response,
) -> Dataset:
    """Store the log's labelled rows as a dataset, to retrain or compare on."""
    loaded, _ = await services.cache.get(f"{name}@{alias}")
    dataset = await services.offload(_add_dataset, name, alias, loaded, window, services)
    response.headers["Location"] = f"../../../datasets/{dataset.id}"
    return dataset


def _add_labels(
    name: str,
    alias: str,
    loaded: LoadedModel,
    parsed: ParsedBody[LabelsRequest],
    services: Services,
) -> Labelled:
    if (log := services.registry.aliases.get(name, alias).log) is None:
        raise ConflictError(
            f"The alias '{name}@{alias}' has no log for labels to join; give it a `log` with "
            f"PUT /aliases/{name}/{alias}."
        )
    table = read_table(parsed, services, text_column=log.id)  # as a number, the id 1.10 is 1.1
    if parsed.fields.dataset:
        _check_stored_ids(table, log.id)
    reserve("labels", _BYTES_A_LABEL * table.n_rows)
    labels = labels_of(table, loaded, log.id)
    services.monitor.flush()
    services.monitor.entries.expire(time.time(), name)
    by_id = {one: label for one, label in labels}  # noqa: C416 (dict() would hold the GIL)
    matched = services.monitor.entries.label(name, alias, by_id)
    unknown = [one for one, _ in labels if one not in matched]
    warnings = list(table.reading.warnings)
    if n_blank := table.n_rows - len(labels):
        warnings.append(f"Left out {count_of(n_blank, 'row')} with no id or no target.")
    if len(by_id) < len(labels):
        warnings.append("Some ids are in several rows, of which the last one counts.")
    if unknown:
        warnings.append(f"The log has no prediction for {listing(unknown)}.")
    n_matched = len(labels) - len(unknown)
    return Labelled(
        n_rows=table.n_rows,
        n_matched=n_matched,
        n_unmatched=table.n_rows - n_matched,
        warnings=warnings,
    )


def _check_stored_ids(table: Table, id_column: str) -> None:
    ids = table.cells[find_column(id_column, table.names, "log.id")]
    if ids.dtype.is_float() and (ids.drop_nans() % 1 != 0).any():
        raise InputError(
            f"The dataset holds the ids in {quote(ids.name)} as decimal numbers, so 1.1 and 1.10 "
            "are the same; send the labels as `rows` or a `file`."
        )


def _add_dataset(
    name: str, alias: str, loaded: LoadedModel, window: TimeRange, services: Services
) -> Dataset:
    entries, filename = services.monitor.entries, f"{name}@{alias}.jsonl"
    entries.expire(time.time(), name)
    with services.registry.files.draft() as path:
        target = loaded.schema.target
        if not write_labelled_rows(entries, name, alias, target, window.seconds(), path):
            raise ConflictError(
                f"The log of '{name}@{alias}' has no labelled row in that time; send labels to "
                f"POST /aliases/{name}/{alias}/labels."
            )
        # Its dates are ISO, but a model that is trained on them must know its callers' order.
        orders = {one.date_order for one in loaded.schema.features} - {None}
        options = ReadOptions(date_order=orders.pop() if len(orders) == 1 else None)
        table = read_file(path, filename, options, services.settings)
    return described(services.registry.datasets.add(table, filename), table)
