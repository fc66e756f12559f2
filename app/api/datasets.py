"""/datasets: upload a table once, see how it was read, and train on it by id."""

from typing import Annotated

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, Field

from app.api.answers import json_response
from app.api.bodies import ParsedBody, TableFields, body_schema, parsed_body, read_table
from app.api.deps import SHORT_PAGE, Limit, Offset, ServicesDep
from app.registry.datasets import DatasetRecord
from app.services import Services
from app.tables import Profile, Table, profile

router = APIRouter(tags=["Datasets"])

DatasetId = Annotated[str, Path(description="From `POST /datasets`, or a model's `dataset`.")]

EXAMPLE = {
    "columns": ["months", "plan", "joined", "churn"],
    "rows": [
        [1, "basic", "2024-11-30", "yes"],
        [30, "plus", "2022-06-14", "no"],
        [None, "basic", "2024-09-02", "yes"],
        [24, "basic", "2022-12-19", "no"],
    ],
}


class UploadRequest(TableFields):
    temporary: bool = Field(
        False, description="Delete it after an hour, unless a model is trained on it."
    )


class Dataset(Profile, DatasetRecord):
    """A stored table, and how it was read."""


class DatasetPage(BaseModel):
    total: int
    datasets: list[DatasetRecord]


@router.post("/datasets", status_code=201, openapi_extra=body_schema(UploadRequest, EXAMPLE))
async def add_dataset(
    parsed: Annotated[ParsedBody[UploadRequest], parsed_body(UploadRequest)],
    services: ServicesDep,
    response: Response,
) -> Dataset:
    """Store a `file` or `rows`. The same content always gets the same id, and is stored once."""
    dataset = await services.offload(_add, parsed, services)
    response.headers["Location"] = f"datasets/{dataset.id}"
    return dataset


@router.get("/datasets", response_model=DatasetPage)
async def list_datasets(services: ServicesDep, offset: Offset = 0, limit: Limit = 100) -> Response:
    """Newest first. The tables that were sent to `/train` are here too."""

    def answer() -> Response:
        total, datasets = services.registry.datasets.page(offset, limit)
        return json_response(DatasetPage(total=total, datasets=datasets))

    return await services.list_records(answer, is_long=limit > SHORT_PAGE)


@router.get("/datasets/{dataset_id}")
async def get_dataset(dataset_id: DatasetId, services: ServicesDep) -> Dataset:
    """Each column's type, missing values, and range or levels."""
    return await services.offload(_get, dataset_id, services)


@router.delete("/datasets/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: DatasetId, services: ServicesDep) -> None:
    """Erase the rows. Their models go on predicting, but can no longer show row weights."""
    services.registry.datasets.delete(dataset_id)


def _add(parsed: ParsedBody[UploadRequest], services: Services) -> Dataset:
    table = read_table(parsed, services)
    fields = parsed.fields
    options = fields if parsed.upload else fields.model_copy(update={"columns": None})
    record = services.registry.datasets.add(table, parsed.filename, options, fields.temporary)
    return described(record, table)


def _get(dataset_id: str, services: Services) -> Dataset:
    datasets = services.registry.datasets
    return described(datasets.get(dataset_id), datasets.load(dataset_id))


def described(record: DatasetRecord, table: Table) -> Dataset:
    return Dataset(**(dict(record) | dict(profile(table))))
