"""Prometheus gauges of each model's last hour. They come from the catalog, so every worker and
replica gives the same, and no model is loaded for them.
"""

import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from app.errors import NotFoundError, UnavailableError
from app.monitoring.count_store import HOUR, CountStore
from app.monitoring.report import Window
from app.registry.models import Models

MAX_MODELS = 50
MAX_FEATURES = 50  # of each model, those furthest from training first

_BY_MODEL = {
    "rows": "Rows scored in the last hour.",
    "drifted": "Whether any feature or the prediction has drifted.",
    "drifted_features": "How many features have drifted.",
    "prediction_drifted": "Whether the prediction has drifted.",
    "prediction_distance": "The prediction's distance from training, in standard deviations.",
    "estimated_accuracy": "Accuracy as the model's probabilities estimate it.",
}
_BY_FEATURE = {
    "drifted": "Whether the feature has drifted.",
    "distance": "The feature's distance from training, from 0 to 1.",
    "missing_rate": "The share of missing values.",
    "unseen_rate": "The share of levels that the model does not know.",
    "out_of_range_rate": "The share of values outside the training range.",
}
_LABELS = ["model", "version", "model_id"]


class ModelGauges(Collector):
    def __init__(self, counts: CountStore, models: Models) -> None:
        self._counts, self._models = counts, models

    def collect(self) -> Iterator[GaugeMetricFamily]:
        by_model = _families("model", _BY_MODEL, _LABELS)
        by_feature = _families("feature", _BY_FEATURE, [*_LABELS, "feature"])
        for window in self._windows(time.time() - HOUR):
            record, features = window.record, window.features()
            labels = [record.name, str(record.version), record.id]
            findings = window.findings(features)
            values = {
                "rows": findings.n_rows,
                "drifted": findings.drifted,
                "drifted_features": sum(feature.drifted for feature in features),
                "prediction_drifted": findings.prediction.drifted,
                "prediction_distance": findings.prediction.distance,
                "estimated_accuracy": findings.estimated.accuracy if findings.estimated else None,
            }
            for name, value in values.items():
                if value is not None:
                    by_model[name].add_metric(labels, value)
            features.sort(key=lambda one: (not one.drifted, -one.distance))
            for feature in features[:MAX_FEATURES]:
                for name, family in by_feature.items():
                    family.add_metric([*labels, feature.name], getattr(feature, name))
        yield from (*by_model.values(), *by_feature.values())

    def _windows(self, since: float) -> Iterator[Window]:
        with suppress(UnavailableError):
            for model_id in self._counts.active_models(since, MAX_MODELS):
                with suppress(NotFoundError):  # it has just been deleted
                    if reference := self._counts.reference(model_id):
                        spans = self._counts.spans(model_id, since, since + 2 * HOUR)
                        yield Window.of(self._models.get(model_id), reference, spans)


def _families(kind: str, helps: dict[str, str], labels: list[str]) -> dict[str, GaugeMetricFamily]:
    return {
        name: GaugeMetricFamily(f"stumpery_{kind}_{name}", text, labels=labels)
        for name, text in helps.items()
    }
