"""Prometheus metrics. Several workers add theirs up through PROMETHEUS_MULTIPROC_DIR."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import get_args

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from app.errors import UnavailableError
from app.monitoring.gauges import ModelGauges
from app.registry.records import Status
from app.services import Services
from app.serving.predictor import Call, Prediction

_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}
_REQUESTS = Counter("stumpery_requests", "Requests answered.", ["method", "route", "status"])
_SECONDS = Histogram(
    "stumpery_request_seconds",
    "Time taken to answer.",
    ["method", "route"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60, 600),
)
_PREDICTED_ROWS = Counter("stumpery_predicted_rows", "Rows predicted.")


class RowCounter:
    """The observer of predictions that counts their rows."""

    def on_batch(self, prediction: Prediction) -> None:
        pass

    def on_complete(self, call: Call) -> None:
        _PREDICTED_ROWS.inc(call.n_rows)


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    """`route` is a template, so that callers cannot make new series."""
    requests, durations = _series(method if method in _METHODS else "other", route, status)
    requests.inc()
    durations.observe(seconds)


def render_metrics(services: Services) -> bytes:
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(REGISTRY)
    registry.register(_State(services))
    registry.register(ModelGauges(services.monitor.counts, services.registry.models))
    return generate_latest(registry)


@cache
def _series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(method, route, status), _SECONDS.labels(method, route)


class _State(Collector):
    """What is read from the catalog is the same whichever worker is asked."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def collect(self) -> Iterator[GaugeMetricFamily]:
        is_ready = self._services.fault() is None
        yield GaugeMetricFamily("stumpery_ready", "Whether /ready answers 200.", is_ready)
        with suppress(UnavailableError):
            counts = self._services.registry.models.count_by_status()
            models = GaugeMetricFamily("stumpery_models", "Models by status.", labels=["status"])
            for status in get_args(Status):
                models.add_metric([status], counts.get(status, 0))
            yield models
