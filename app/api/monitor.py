"""GET /models/{ref}/monitor: drift, and estimated and realised metrics, over time."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal, TypeAlias

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from app.api.analysis import diagnostics
from app.api.answers import json_response
from app.api.deps import LoadedModelDep, ServicesDep
from app.errors import InputError, ServiceError
from app.monitoring.count_store import DAY, HOUR, MINUTE
from app.monitoring.realised import realised_metrics
from app.monitoring.report import FeatureDrift, Findings, LogTotals, Period, ShadowTotals, Window
from app.services import Services
from app.serving.loaded_model import LoadedModel
from ensembles.columns.errors import count_of
from ensembles.columns.names import find_column

router = APIRouter(tags=["Monitoring"])

Interval: TypeAlias = Literal["minute", "hour", "day"]

_SECONDS = {"minute": MINUTE, "hour": HOUR, "day": DAY}
_DEFAULT_SECONDS = 7 * DAY
_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def _with_plus(text: object) -> object:
    """The + of an offset becomes a space in a query that was not escaped."""
    return re.sub(r"(T\S+) (\d\d:?\d\d)$", r"\1+\2", text) if isinstance(text, str) else text


Moment = Annotated[datetime | None, BeforeValidator(_with_plus)]


class TimeRange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: Moment = Field(None, description="An ISO date or time, by default in UTC.")
    until: Moment = Field(None, description="Up to, and not including, this time.")

    def seconds(self) -> tuple[float, float]:
        """Since 1970. An end that is not given is open."""
        since, until = _timestamp(self.since, 0), _timestamp(self.until, _LATEST)
        if since > until:
            raise InputError("`since` is later than `until`; swap them.")
        return since, until


class MonitorQuery(TimeRange):
    interval: Interval | None = Field(None, description="The length of each of the `periods`.")
    feature: str | None = Field(None, description="A feature to give in full for each period.")


class Realised(BaseModel):
    """The model's own `metrics`, on the logged rows that have a label."""

    model_config = ConfigDict(extra="allow")

    n_rows: int


class MonitorReport(Findings):
    model_id: str
    since: datetime
    until: datetime
    has_reference: bool = Field(description="Without one, nothing can be found to have drifted.")
    features: list[FeatureDrift] = Field(description="Drifted ones first, then by importance.")
    realised: Realised | None = Field(description="Null until labels arrive.")
    shadow: ShadowTotals | None
    log: LogTotals | None
    interval: Interval
    periods: list[Period] = Field(description="Those that have rows, oldest first.")
    warnings: list[str]


@router.get("/models/{ref}/monitor", name="monitor", response_model=MonitorReport)
async def monitor_route(
    loaded: LoadedModelDep, query: Annotated[MonitorQuery, Query()], services: ServicesDep
) -> Response:
    """How the rows that the model scored compare with its training rows, by default in the last
    seven days. It includes every prediction that was answered more than two seconds ago.
    """
    return await services.analyse(_report, loaded, query, services)


def _report(loaded: LoadedModel, query: MonitorQuery, services: Services) -> Response:
    monitor, record = services.monitor, services.registry.models.get(loaded.id)
    since, until = query.seconds()
    end = until if query.until else max(time.time(), since)
    since = since if query.since else max(end - _DEFAULT_SECONDS, 0)
    interval = query.interval or _interval_for(end - since)
    names = [feature.name for feature in record.features]
    feature = None if query.feature is None else find_column(query.feature, names, "feature")
    warnings = _complete_reference(loaded, record.dataset, services)
    if not services.settings.monitoring:
        warnings.append("STUMPERY_MONITORING is off, so most rows are not counted.")
    monitor.flush_counts()
    with suppress(ServiceError):  # a report can be read while the disk is full
        monitor.entries.expire(time.time(), record.name)
    window = Window.of(record, monitor.references.of(loaded), [])
    spans = monitor.counts.spans(loaded.id, since, until)
    periods = list(window.periods(spans, _SECONDS[interval], feature))
    features = _ranked(window.features(), loaded)
    report = MonitorReport(
        **dict(window.findings(features)),
        model_id=loaded.id,
        since=datetime.fromtimestamp(since, UTC),
        until=datetime.fromtimestamp(end, UTC),
        has_reference=bool(window.reference.n_rows),
        features=features,
        realised=realised_metrics(monitor.entries, loaded, since, until),
        shadow=window.shadow(),
        log=window.log(),
        interval=interval,
        periods=periods,
        warnings=warnings + _warnings(window),
    )
    return json_response(report)


def _timestamp(moment: datetime | None, default: float) -> float:
    if moment is None:
        return default
    return min(max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0), _LATEST)


def _interval_for(seconds: float) -> Interval:
    return "minute" if seconds <= 3 * HOUR else "hour" if seconds <= 14 * DAY else "day"


def _complete_reference(loaded: LoadedModel, dataset: str | None, services: Services) -> list[str]:
    """Its dataset may have been uploaded since the model was loaded."""
    references = services.monitor.references
    if loaded.pipeline.reference:
        return []
    failure = references.complete(loaded, dataset)
    if not (reference := references.of(loaded)).n_rows:
        remedy = "Import the model with a `dataset` to give it one."
        return [f"The model has no reference, so drift is not measured. {failure or remedy}"]
    with suppress(ServiceError):
        services.monitor.counts.keep_reference(loaded.id, reference)
    return []


def _ranked(features: list[FeatureDrift], loaded: LoadedModel) -> list[FeatureDrift]:
    stored = diagnostics(loaded)
    importances = stored.permutation_importances or stored.importances or {}
    for feature in features:
        feature.importance = importances.get(feature.name)
    return sorted(features, key=lambda one: (not one.drifted, -(one.importance or 0)))


def _warnings(window: Window) -> list[str]:
    warnings, log = [], window.log()
    if window.record.classes and not window.reference.score_errors[0].any():
        warnings.append(
            "The model's probabilities were not checked on held-out rows, so the estimated "
            "accuracy may be far off."
        )
    if log and log.n_without_id:
        warnings.append(f"The log lacks {count_of(log.n_without_id, 'row')} that had no id.")
    if log and log.n_lost:
        warnings.append(f"The log lacks {count_of(log.n_lost, 'row')} that could not be stored.")
    return warnings
