"""POST /train."""

from hashlib import sha256
from typing import Annotated

import orjson
from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response

from app.api.bodies import ParsedBody, TableFields, body_schema, parsed_body
from app.api.deps import IdempotencyKey, ServicesDep
from app.api.train_request import TrainRequest, read_training, with_defaults
from app.errors import RecordedError
from app.registry.models import require_ready
from app.registry.records import ModelRecord
from app.services import Services

router = APIRouter(tags=["Train and predict"])

_EXAMPLE = {
    "name": "demo",
    "target": "churn",
    "algorithm": "adaboost",
    "params": {"n_estimators": 20},
    "columns": ["months", "plan", "churn"],
    "rows": [
        [1, "basic", "yes"],
        [30, "plus", "no"],
        [3, "basic", "yes"],
        [24, "basic", "no"],
        [2, "plus", "yes"],
        [9, "plus", "no"],
        [12, "basic", "yes"],
        [40, "basic", "no"],
        [5, "basic", "yes"],
        [7, "plus", "no"],
        [14, "basic", "yes"],
        [18, "plus", "no"],
    ],
}


@router.post(
    "/train",
    status_code=201,
    responses={202: {"model": ModelRecord, "description": "Queued, with `wait=false`."}},
    openapi_extra=body_schema(
        TrainRequest, _EXAMPLE, {"target": "", "name": "", "algorithm": "", "params": ""}
    ),
)
async def train(
    parsed: Annotated[ParsedBody[TrainRequest], parsed_body(TrainRequest, outlives_caller=True)],
    services: ServicesDep,
    request: Request,
    response: Response,
    wait: Annotated[bool, Query(description="`false` answers as soon as it is queued.")] = True,
    idempotency_key: IdempotencyKey = None,
) -> ModelRecord:
    """Train a model from `rows`, a `file` or a `dataset`. It goes on if the connection drops."""
    parsed = await with_defaults(parsed, services)
    model_id = await services.offload(_submit, parsed, services, idempotency_key or None)
    response.headers["Location"] = f"{request.scope.get('root_path', '')}/models/{model_id}"
    if not wait:
        response.status_code = 202
        return await to_thread.run_sync(services.registry.models.get, model_id)
    record = await services.trainer.wait(model_id)
    if record.error and record.error_status:
        raise RecordedError(record.error, record.error_status)
    require_ready(record)
    return record


def _submit(parsed: ParsedBody[TrainRequest], services: Services, key: str | None) -> str:
    jobs = services.registry.jobs
    jobs.check_capacity(key)
    recipe, table = read_training(parsed, services)
    fields = parsed.fields
    fields.rows = None  # not to be held while the caller waits
    if key and (earlier := jobs.made_with(key, _first_release_fingerprint(fields, table.digest))):
        return earlier
    return services.trainer.submit(
        recipe,
        table,
        filename=parsed.filename,
        name=fields.name,
        tags=fields.tags,
        source_id=fields.from_,
        idempotency_key=key,
    )


def _first_release_fingerprint(fields: TrainRequest, dataset: str) -> str:
    """What release 0.1.0 stored with this request's idempotency key, for a retry across upgrades.

    Its recipes had fewer fields and another default algorithm.
    """
    known = {"target", "task", "ignore", "column_types", "weight", "group", "time"}
    known |= {"params", "validation"}
    given = fields.model_fields_set - set(TableFields.model_fields) - {"name"}
    recipe = {"algorithm": "random_forest"} | fields.model_dump(mode="json", include=known | given)
    identity = orjson.dumps([fields.name, dataset, recipe], option=orjson.OPT_SORT_KEYS)
    return sha256(identity).hexdigest()
