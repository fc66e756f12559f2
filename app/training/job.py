"""The work of one training: the same code in a worker process and on a cluster.

Workers import this module, so it stays clear of HTTP, the database and file formats.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from app.errors import TooLargeError
from app.failures import to_service_error
from ensembles.data import Data
from ensembles.drift.accuracy import with_bin_errors
from ensembles.drift.counts import even_sample
from ensembles.drift.fitting import plain_columns, with_outputs
from ensembles.drift.reference import Reference
from ensembles.evaluation.training import Trained, train
from ensembles.model import file
from ensembles.model.pipeline import Pipeline, Provenance
from ensembles.run import Run
from ensembles.transforms.preprocessor import Preprocessor

REPORT_SECONDS = 0.1
_CORRECTED_ROWS, _CORRECTED_CELLS = 10_000, 500_000  # the most for `with_bin_errors`


@dataclass(frozen=True)
class Job:
    """`metadata` is the model file's, with all that is known before training."""

    data: Data
    preprocessor: Preprocessor
    provenance: Provenance
    metadata: dict[str, Any]
    max_model_bytes: int
    reference: Reference  # of the features; training adds the outputs


@dataclass
class ProgressReport:
    """The fraction done, and the rounds from index `first` on."""

    progress: float = 0
    first: int = 0
    rounds: list[dict[str, float]] = field(default_factory=list)

    def next_report(self) -> "ProgressReport":
        return ProgressReport(self.progress, self.first + len(self.rounds))

    def merge(self, later: "ProgressReport") -> None:
        """A job that a cluster has started again reports its first rounds again."""
        self.rounds[max(later.first - self.first, 0) :] = later.rounds
        self.first = min(self.first, later.first)
        self.progress = later.progress


@dataclass(frozen=True)
class Success:
    summary: dict[str, Any]


@dataclass(frozen=True)
class Failure:
    detail: str
    status: int


Outcome: TypeAlias = Success | Failure


def run_job(job: Job, run: Run, send: Callable[[ProgressReport], None], path: Path) -> Outcome:
    """On success, the model's file is at `path`."""
    reporter = _Reporter(send)
    run = replace(run, on_round=reporter.round, on_progress=reporter.progress)
    try:
        content, summary = _train(job, run)
        content.save(path)
        return Success(summary)
    except Exception as error:
        explained = to_service_error(error)
        return Failure(str(explained), explained.status)


def _train(job: Job, run: Run) -> tuple[file.PackedFile, dict[str, Any]]:
    recipe, known = job.provenance.recipe, job.metadata["summary"]
    started = time.perf_counter()
    trained = train(
        recipe["algorithm"],
        recipe["params"],
        job.data,
        recipe["validation"],
        run,
        known["classes"],
        job.preprocessor.schema.positive_index or 0,
    )
    summary = known | {
        "algorithm": trained.algorithm,
        "params": trained.params,
        "metrics": trained.metrics,
        "metric_intervals": trained.metric_intervals,
        "leaderboard": trained.leaderboard,
        "warnings": [*known["warnings"], *trained.warnings],
        "train_seconds": round(time.perf_counter() - started, 4),
    }
    metadata = job.metadata | {"summary": summary, "diagnostics": trained.diagnostics}
    pipeline = Pipeline(
        replace(job.preprocessor, added=trained.added),
        trained.model,
        trained.calibration,
        provenance=job.provenance,
        metadata=metadata,
        reference=_reference(job, trained),
    )
    content = pipeline.pack()
    if content.nbytes > job.max_model_bytes:
        raise TooLargeError(
            f"The model takes about {content.nbytes:,} bytes, over the limit of "
            f"{job.max_model_bytes:,}; lower n_estimators or max_depth, or raise "
            "STUMPERY_MAX_MODEL_BYTES."
        )
    return content, summary


def _reference(job: Job, trained: Trained) -> Reference:
    """The features' reference, with what validation found of the model's outputs."""
    schema, is_held_out = job.preprocessor.schema, trained.metrics["source"] != "training"
    evaluation = trained.diagnostics["evaluation"]
    reference = with_outputs(
        job.reference, schema, trained.predictions, evaluation, is_held_out=is_held_out
    )
    if not (is_held_out and schema.classes):
        return reference
    n_rows = min(_CORRECTED_ROWS, _CORRECTED_CELLS // len(schema.features))
    sample = even_sample(len(trained.rows), n_rows)
    rows, outputs = trained.rows[sample], trained.predictions[sample]
    columns = {at: job.data.X[rows, own] for at, own in plain_columns(job.preprocessor).items()}
    return with_bin_errors(reference, columns, outputs, outputs.argmax(axis=1) == job.data.y[rows])


class _Reporter:
    """Gathers rounds into a few reports a second, however quick they are."""

    def __init__(self, send: Callable[[ProgressReport], None]) -> None:
        self._send = send
        self._report = ProgressReport()
        self._due = time.monotonic() + REPORT_SECONDS

    def round(self, entries: Mapping[str, float]) -> None:
        self._report.rounds.append({name: float(value) for name, value in entries.items()})

    def progress(self, share: float) -> None:
        self._report.progress = float(share)
        if time.monotonic() >= self._due:
            report, self._report = self._report, self._report.next_report()
            self._send(report)
            self._due = time.monotonic() + REPORT_SECONDS
