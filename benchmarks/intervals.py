"""On real tables, on one thread: how 90% intervals and sets cover, and how error bars hold."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from app.registry.records import Recipe
from app.settings import Settings
from app.training.job import Failure, run_job
from app.training.planning import plan_job
from benchmarks import raw_tables
from benchmarks.harness import parser, print_table
from benchmarks.raw_tables import RawTable
from ensembles.columns.frames import table_of
from ensembles.columns.table import Table
from ensembles.evaluation.metric_intervals import metric_intervals
from ensembles.evaluation.metrics import Scored, loss
from ensembles.model.pipeline import Pipeline
from ensembles.objective import Objective
from ensembles.run import Run

COVERAGE = 0.9
_QUICK = ("medical_charges", "sonar")


class _Result(NamedTuple):
    """Of one split of one table."""

    is_covered: Any  # [row]
    sizes: Any  # [row]: an interval's width, or the labels in a set
    metric: str
    estimate: float
    bounds: list[float]
    test_loss: float
    test_bounds: list[float]

    @property
    def holds(self) -> bool:
        return self.bounds[0] <= self.test_loss <= self.bounds[1]

    @property
    def holds_given_test_noise(self) -> bool:
        """Whether the gap is within the two error bars that face each other, in quadrature."""
        side = int(self.test_loss > self.estimate)
        bars = self.bounds[side] - self.estimate, self.test_bounds[1 - side] - self.test_loss
        return bool(abs(self.test_loss - self.estimate) <= np.hypot(*bars))


def _table(raw: RawTable) -> Table:
    return table_of([*raw.frame, "(target)"], [*(raw.frame[name] for name in raw.frame), raw.y])


def _train(raw: RawTable, algorithm: str) -> Pipeline:
    power = raw.source.power if algorithm == "gradient_boosting" else None
    recipe = Recipe(
        target="(target)",
        task="classification" if raw.n_classes else "regression",
        algorithm=algorithm,
        params={"loss": "poisson" if power == 1 else "tweedie"} if power else {},
        exposure=raw.source.exposure if power else None,
    )
    job = plan_job(recipe, _table(raw), Settings())
    with TemporaryDirectory() as folder:
        outcome = run_job(job, Run(n_threads=1), lambda _: None, path := Path(folder, "model"))
        if isinstance(outcome, Failure):
            raise RuntimeError(outcome.detail)
        return Pipeline.from_bytes(path.read_bytes())


def _measure(pipeline: Pipeline, test: RawTable) -> _Result:
    classes, summary = pipeline.schema.classes, pipeline.metadata["summary"]
    test = test.take(np.isin(test.y, classes)) if classes else test
    X, _ = pipeline.preprocessor.encode_table(_table(test))
    y, outputs = np.searchsorted(classes, test.y) if classes else test.y, pipeline.predict(X)
    covering = pipeline.intervals_or_sets(X, outputs, COVERAGE)
    if classes:
        is_covered, sizes = covering[np.arange(len(y)), y], covering.sum(axis=1)
    else:
        is_covered, sizes = (covering[:, 0] <= y) & (y <= covering[:, 1]), np.ptp(covering, axis=1)
    metric = next(name for name in ("deviance", "rmse", "log_loss") if name in summary["metrics"])
    objective = Objective(power=test.source.power if metric == "deviance" else None)
    scored = Scored(y, outputs, np.ones(len(y)), objective)
    estimated = summary["metrics"][metric], summary["metric_intervals"][metric]
    test_bounds = metric_intervals(scored)[metric] or [0, np.inf]
    return _Result(is_covered, sizes, metric, *estimated, loss(scored), test_bounds)


def _coverage_rows(results: dict[str, list[_Result]], is_regression: bool) -> Iterator[list[str]]:
    for name, splits in results.items():
        if raw_tables.SOURCES[name].is_regression != is_regression:
            continue
        fifths = [np.array_split(one.is_covered[np.argsort(one.sizes)], 5) for one in splits]
        shares = [[one.is_covered for one in splits]]
        shares += [[one[at] for one in fifths] for at in (0, -1) if is_regression]
        size = np.mean([one.sizes.mean() for one in splits])
        yield [name, *(f"{np.concatenate(one).mean():.1%}" for one in shares), f"{size:.3g}"]


def _error_bar_rows(results: dict[str, list[_Result]]) -> Iterator[list[str]]:
    for name, (one, *_) in results.items():
        bounds = f"{one.bounds[0]:.4g} to {one.bounds[1]:.4g}"
        losses = f"{one.estimate:.4g}", bounds, f"{one.test_loss:.4g}"
        yield [name, one.metric, *losses, "yes" if one.holds else "no"]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--algorithm", default="gradient_boosting")
    options.add_argument("--only", nargs="+", metavar="TABLE")
    asked = options.parse_args()
    if asked.tables is None:
        print("This needs real tables; give --tables.")
        return
    names = asked.only or (_QUICK if asked.quick else raw_tables.SOURCES)
    results = {
        name: [_measure(_train(train, asked.algorithm), test) for train, test in table.splits()]
        for name in names
        if (table := raw_tables.read(asked.tables, name))
    }
    header = ["Table", "Covered", "Narrowest fifth", "Widest fifth", "Mean width"]
    print_table("90% intervals", header, _coverage_rows(results, is_regression=True))
    header = ["Table", "Covered", "Mean labels"]
    print_table("90% sets", header, _coverage_rows(results, is_regression=False))
    header = ["Table", "Metric", "Estimate", "95% interval", "Test rows", "Within"]
    print_table("Error bars, on each table's first split", header, _error_bar_rows(results))
    for title, test in (("", "holds"), (", given its own error", "holds_given_test_noise")):
        shares = [np.mean([getattr(one, test) for one in splits]) for splits in results.values()]
        print(f"\nOver all splits, {np.mean(shares):.0%} of intervals hold the test loss{title}.")


if __name__ == "__main__":
    main()
