"""What the counts say about a model, in one window of time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

import numpy as np
from pydantic import BaseModel, Field

from app.monitoring.count_store import Span
from app.registry.records import ModelRecord
from app.resources.scheduler import checkpoint
from ensembles.columns.names import match_names
from ensembles.drift.accuracy import estimated_accuracy
from ensembles.drift.counts import Counts, Total
from ensembles.drift.reference import MISSING, OUT_OF_RANGE, UNSEEN, Reference
from ensembles.drift.statistics import feature_drift, prediction_drift


class FeatureDrift(BaseModel):
    name: str
    type: str
    importance: float | None = None
    drifted: bool
    distance: float = Field(
        description="From 0 to 1: the largest change in the share of rows that have a level, a "
        "range of values, or none."
    )
    missing_rate: float
    unseen_rate: float = Field(description="Levels that the model does not know.")
    out_of_range_rate: float = Field(description="Below or above every training value.")
    training_missing_rate: float | None


class PredictionDrift(BaseModel):
    drifted: bool
    distance: float = Field(description="In standard deviations of the model's outputs.")
    mean: list[float] | None = Field(description="Of each class's probability, or of the value.")
    training_mean: list[float] | None


class Estimated(BaseModel):
    accuracy: float = Field(description="It assumes that the features mean what they did.")


class ShadowTotals(BaseModel):
    n_rows: int = Field(description="The rows that this version scored as a shadow.")
    n_failed: int = Field(description="The rows of calls that it would have refused.")
    n_skipped: int = Field(description="The rows that it answered and its shadow did not get.")
    agreement: float | None = Field(description="The share of rows with the live answer's class.")
    mean_difference: float | None = Field(description="From the live value, without its sign.")


class LogTotals(BaseModel):
    n_rows: int
    n_without_id: int
    n_lost: int = Field(description="The rows that found no room while they waited to be stored.")


class Findings(BaseModel):
    n_rows: int
    drifted: bool = Field(description="Whether any feature or the prediction has drifted.")
    prediction: PredictionDrift
    estimated: Estimated | None = Field(description="For a classifier. It needs no labels.")


class Period(Findings):
    start: datetime
    drifted_features: list[str]
    feature: FeatureDrift | None = Field(description="The one that the query names.")


@dataclass(frozen=True)
class Window:
    record: ModelRecord
    reference: Reference
    counts: Counts

    @classmethod
    def of(cls, record: ModelRecord, reference: Reference, spans: Iterable[Span]) -> "Window":
        counts = Counts.empty(reference)
        for span in spans:
            counts.add(span.vector)
        return cls(record, reference, counts)

    def total(self, which: Total) -> float:
        return float(self.counts.totals[which])

    def features(self) -> list[FeatureDrift]:
        """In the model's order."""
        features, reference = self.record.features, self.reference
        names = [feature.name for feature in features]
        # New rows come after the training rows by design.
        times = match_names([self.record.time] if self.record.time else [], names).values()
        drift = feature_drift(reference, self.counts, np.array([name in times for name in names]))
        rates = self.counts.features / max(self.total(Total.ROWS), 1)
        known = reference.counts[:, MISSING] / max(reference.n_rows, 1)
        return [
            FeatureDrift(
                name=feature.name,
                type=feature.type,
                drifted=bool(drift.drifted[at]),
                distance=drift.distance[at],
                missing_rate=rates[at, MISSING],
                unseen_rate=rates[at, UNSEEN],
                out_of_range_rate=rates[at, OUT_OF_RANGE],
                training_missing_rate=known[at] if reference.n_rows else None,
            )
            for at, feature in enumerate(features)
        ]

    def findings(self, features: list[FeatureDrift]) -> Findings:
        reference, n_outputs = self.reference, self.total(Total.OUTPUT_ROWS)
        drifted, distance = prediction_drift(reference, self.counts)
        has_means = reference.score_counts.any()
        accuracy = estimated_accuracy(reference, self.counts)
        return Findings(
            n_rows=round(self.total(Total.ROWS)),
            drifted=drifted or any(feature.drifted for feature in features),
            prediction=PredictionDrift(
                drifted=drifted,
                distance=distance,
                mean=(self.counts.output_sums / n_outputs).tolist() if n_outputs else None,
                training_mean=reference.output_moments[0].tolist() if has_means else None,
            ),
            estimated=None if accuracy is None else Estimated(accuracy=accuracy),
        )

    def shadow(self) -> ShadowTotals | None:
        n_rows, n_failed, n_skipped = self._whole(
            Total.SHADOW_ROWS, Total.SHADOW_FAILED, Total.SHADOW_SKIPPED
        )
        if not (n_rows or n_failed or n_skipped):
            return None
        difference = self.total(Total.SHADOW_DIFFERENCE) / max(n_rows, 1)
        return ShadowTotals(
            n_rows=n_rows,
            n_failed=n_failed,
            n_skipped=n_skipped,
            agreement=1 - difference if n_rows and self.record.classes else None,
            mean_difference=difference if n_rows and not self.record.classes else None,
        )

    def log(self) -> LogTotals | None:
        totals = self._whole(Total.LOGGED, Total.LOG_WITHOUT_ID, Total.LOG_LOST)
        fields = dict(zip(LogTotals.model_fields, totals, strict=True))
        return LogTotals(**fields) if any(totals) else None

    def periods(self, spans: Iterable[Span], seconds: int, feature: str | None) -> Iterator[Period]:
        """Each period that has rows. Going through them adds the spans to this window."""
        for number, own in groupby(spans, lambda span: span.first_at // seconds):
            checkpoint()
            window = Window.of(self.record, self.reference, own)
            self.counts.add(window.counts.vector)
            if window.total(Total.ROWS):
                features = window.features()
                yield Period(
                    **dict(window.findings(features)),
                    start=datetime.fromtimestamp(number * seconds, UTC),
                    drifted_features=[one.name for one in features if one.drifted],
                    feature=next((one for one in features if one.name == feature), None),
                )

    def _whole(self, *totals: Total) -> list[int]:
        return [round(self.total(which)) for which in totals]
