"""How often the drift alarm is right, and how near the estimated accuracy is. It needs no server.

Each table is split at random into training rows and live rows. A window that is larger than the
live rows is drawn from them with replacement.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from app.registry.records import Recipe
from app.settings import Settings
from app.training.job import Job, Success, run_job
from app.training.planning import plan_job
from benchmarks import raw_tables
from benchmarks.harness import parser, print_table
from benchmarks.raw_tables import RawTable
from ensembles.arrays import Floats, Ints
from ensembles.columns.cells import UNSEEN_AS_MISSING
from ensembles.columns.series import table_series
from ensembles.columns.table import Reading, Table
from ensembles.drift.accuracy import estimated_accuracy
from ensembles.drift.counts import Counts
from ensembles.drift.reference import Reference
from ensembles.drift.statistics import feature_drift, prediction_drift
from ensembles.model.pipeline import Pipeline
from ensembles.run import Run

WINDOWS = 30, 100, 500, 2000, 10_000, 100_000
CHANGED_WINDOW = 500
MAX_TRAINING_ROWS = 5000
MAX_LIVE_ROWS = 120_000
_QUICK_TABLES = "adult", "diabetes", "telco_churn"
_CHANGED_COLUMNS = 12  # of each table and split
_MIN_LABELLED_ROWS = 2000  # with fewer, the true accuracy is itself too uncertain

Random = np.random.Generator


def _a_fifth(value: float) -> Callable[[Floats, float, Random], Floats]:
    return lambda values, _, random: np.where(random.random(len(values)) < 0.2, value, values)


# Each takes a column's values and their standard deviation, and applies to some types of column.
CHANGES = {
    "shifted": (("number",), lambda values, deviation, _: values + deviation / 2),
    "doubled": (("number",), lambda values, *_: values * 2),
    "new levels": (("category",), _a_fifth(UNSEEN_AS_MISSING)),
    "blanked": (("number", "category", "text"), _a_fifth(np.nan)),
}


class Split(NamedTuple):
    job: Job
    live: Table
    values: Floats


def as_table(raw: RawTable) -> Table:
    frame = pl.from_pandas(raw.frame.assign(_y=raw.y))
    return Table(pl.DataFrame(list(map(table_series, frame))), Reading(format="data_frame"))


def split(table: Table, is_regression: bool, random: Random, algorithm: str) -> Split:
    order = random.permutation(table.n_rows)
    n_training = min(table.n_rows // 2, MAX_TRAINING_ROWS)
    training, live = (
        Table(table.frame[rows], table.reading)
        for rows in (order[:n_training], order[n_training:][:MAX_LIVE_ROWS])
    )
    task = "regression" if is_regression else "classification"
    job = plan_job(Recipe(target="_y", task=task, algorithm=algorithm), training, Settings())
    return Split(job, live, np.ascontiguousarray(job.preprocessor.schema.encode_table(live)[0]))


def trained(job: Job) -> Pipeline:
    with TemporaryDirectory() as folder:
        outcome = run_job(job, Run(), lambda _: None, path := Path(folder, "model"))
        assert isinstance(outcome, Success), outcome
        return Pipeline.from_bytes(path.read_bytes())


def window(n_live: int, n_rows: int, random: Random) -> Ints:
    return random.choice(n_live, n_rows, replace=n_rows > n_live)


def drifted_features(reference: Reference, values: Floats) -> list[int]:
    counts = Counts.empty(reference)
    counts.add_values(reference, values)
    return np.flatnonzero(feature_drift(reference, counts).drifted).tolist()


def counted(reference: Reference, values: Floats, outputs: Floats) -> Counts:
    counts = Counts.empty(reference)
    counts.add_values(reference, values)
    counts.add_outputs(reference, outputs)
    return counts


def changed_columns(one: Split, random: Random) -> Iterator[tuple[str, bool]]:
    """For each change to each of some columns, whether that column alone is named."""
    features = one.job.preprocessor.schema.features
    for at in random.permutation(len(features))[:_CHANGED_COLUMNS]:
        for name, (types, change) in CHANGES.items():
            if features[at].type in types and not np.isnan(one.values[:, at]).all():
                values = one.values[window(len(one.values), CHANGED_WINDOW, random)]
                values[:, at] = change(values[:, at], np.nanstd(one.values[:, at]), random)
                yield name, drifted_features(one.job.reference, values) == [at]


def accuracy_errors(one: Split, pipeline: Pipeline, outputs: Floats, random: Random) -> list[float]:
    """Estimated less true accuracy, in points, on each half of each of some columns."""
    assert pipeline.reference is not None
    classes = np.array(pipeline.schema.classes)
    is_right = classes[outputs.argmax(axis=1)] == one.live.cells["_y"].to_numpy()
    errors = []
    for column in one.values.T[random.permutation(one.values.shape[1])[:_CHANGED_COLUMNS]]:
        for rows in np.array_split(np.lexsort([random.random(len(column)), column]), 2):
            counts = counted(pipeline.reference, one.values[rows], outputs[rows])
            estimated = estimated_accuracy(pipeline.reference, counts) or 0
            errors.append(100 * (estimated - is_right[rows].mean()))
    return errors


def measure(raw: RawTable, n_splits: int, algorithm: str) -> dict[object, list[float]]:
    """Every split tests the features. A model is trained on the first."""
    random, table = np.random.default_rng(0), as_table(raw)
    found: dict[object, list[float]] = defaultdict(list)
    for number in range(n_splits):
        one = split(table, not raw.n_classes, random, algorithm)
        for size in WINDOWS:
            for _ in range(10 if size < 10_000 else 2):
                values = one.values[window(len(one.values), size, random)]
                found["features", size].append(bool(drifted_features(one.job.reference, values)))
        for name, is_exact in changed_columns(one, random):
            found[name].append(is_exact)
        if number:
            continue
        pipeline = trained(one.job)
        reference = pipeline.reference
        assert reference is not None
        outputs = pipeline.predict(pipeline.preprocessor.encode_table(one.live)[0])
        for size in WINDOWS * 5:
            drawn = window(len(outputs), size, random)
            counts = counted(reference, one.values[drawn], outputs[drawn])
            found["prediction", size].append(prediction_drift(reference, counts)[0])
        if raw.n_classes and len(outputs) >= _MIN_LABELLED_ROWS:
            found["accuracy"] = accuracy_errors(one, pipeline, outputs, random)
    return found


def _row(name: str, found: dict[object, list[float]]) -> list[str]:
    alarms = [
        " + ".join(_percent(found[kind, size]) for kind in ("features", "prediction"))
        for size in WINDOWS
    ]
    errors = np.abs(found["accuracy"])
    accuracy = f"{errors.mean():.1f}, {errors.max():.1f}" if len(errors) else ""
    return [name, *alarms, *(_percent(found[change]) for change in CHANGES), accuracy]


def _percent(outcomes: list[float]) -> str:
    return f"{100 * np.mean(outcomes):.3g}" if outcomes else ""


def rows(folder: Path, names: list[str], n_splits: int, algorithm: str) -> Iterator[list[str]]:
    together: dict[object, list[float]] = defaultdict(list)
    for raw in filter(None, (raw_tables.read(folder, name) for name in names)):
        found = measure(raw, n_splits, algorithm)
        for key, outcomes in found.items():
            together[key] += outcomes
        yield _row(f"{raw.name} ({len(raw.y):,})", found)
    yield _row("All", together)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("names", nargs="*", help="tables, by default all")
    options.add_argument("--splits", type=int, default=4)
    options.add_argument("--algorithm", default="gradient_boosting")
    asked = options.parse_args()
    if asked.tables is None:
        return print("\nSkipped the drift alarm: it needs --tables.")
    names = asked.names or list(_QUICK_TABLES if asked.quick else raw_tables.SOURCES)
    print_table(
        "False alarms by window (features + prediction, %), the changed column alone named (%), "
        "and the error of estimated accuracy (mean and largest, in points)",
        ["Table", *(f"{size:,}" for size in WINDOWS), *CHANGES, "Accuracy"],
        rows(asked.tables, names, asked.splits, asked.algorithm),
    )


if __name__ == "__main__":
    main()
