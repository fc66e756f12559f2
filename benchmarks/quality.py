"""The default call beside default CatBoost, or `auto` beside AutoGluon, on unseen rows.

The loss is log loss, RMSE or deviance. Ours is trained as `POST /train` trains it, from the raw
cells and with no hint of the columns' types. The peers' losses and times are those that
`benchmarks.quality_peers` stored; a time ratio means something only on the machine that made them.
A peer's run that shared its cores has only CPU seconds.
"""

import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from app.settings import Settings
from app.tables import prepare
from app.tables.options import Roles
from benchmarks import harness, quality_peers, raw_tables
from benchmarks.raw_tables import KEPT_ASIDE, RawTable
from ensembles.columns.frames import table_of
from ensembles.columns.table import Table
from ensembles.evaluation.training import train, warm_up
from ensembles.model.pipeline import Pipeline
from ensembles.run import Run

_QUICK = ["abalone", "credit_data", "glass", "videogame_sales"]
_HEADER = ["Table", "Loss", "Peer's", "Ratio", "Time", "Peer's", "Estimate", "Within", "Model"]


class Result(NamedTuple):
    """Of one split."""

    loss: float
    seconds: float
    cpu_seconds: float
    estimate: float
    low: float  # of the estimate's interval
    high: float
    megabytes: float
    params: dict[str, Any]


class Comparison(NamedTuple):
    table: RawTable
    results: list[Result]
    peer: dict[str, Any] | None

    @property
    def ratio(self) -> float | None:
        """Over the splits that both sides ran."""
        if self.peer is None:
            return None
        pairs = zip(self.results, self.peer["losses"], strict=False)
        ours, theirs = np.mean([(result.loss, loss) for result, loss in pairs], axis=0)
        return float(ours / theirs)

    def mean(self, name: str) -> float:
        return statistics.fmean(getattr(result, name) for result in self.results)


def run_split(own: RawTable, test: RawTable, algorithm: str, params: Any, n_threads: int) -> Result:
    source, table = own.source, cells_of(own.frame.assign(y=own.y))
    if source.power:
        loss = (
            {"loss": "poisson"} if source.power == 1 else {"loss": "tweedie", "power": source.power}
        )
        params = params | loss
    task = "classification" if own.n_classes else "regression"
    started, cpu_started = time.perf_counter(), time.process_time()
    prepared = prepare(table, Roles(target="y", task=task, exposure=source.exposure), Settings())
    classes = prepared.schema.classes
    trained = train(algorithm, params, prepared.data, run=Run(n_threads), classes=classes)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    preprocessor = replace(prepared.preprocessor, added=trained.added)
    pipeline = Pipeline(preprocessor, trained.model, trained.calibration)
    predictions = pipeline.predict(preprocessor.encode_table(cells_of(test.frame))[0])
    if classes:
        predictions = predictions @ np.eye(own.n_classes)[np.array(classes, int)]
    metric = "log_loss" if classes else "deviance" if source.power else "rmse"
    test_loss = test.loss(predictions)
    low, high = (trained.metric_intervals or {}).get(metric) or (np.nan, np.nan)
    estimate, megabytes = trained.metrics[metric], pipeline.pack().nbytes / 1e6
    return Result(test_loss, seconds, cpu_seconds, estimate, low, high, megabytes, trained.params)


def cells_of(frame: Any) -> Table:
    return table_of(list(frame.columns), (frame[name] for name in frame.columns))


def _row(one: Comparison, clock: str) -> list[str]:
    peer, n_within = one.peer, sum(each.low <= each.loss <= each.high for each in one.results)
    shared = one.results[: len(peer["losses"])] if peer else one.results
    return [
        one.table.name,
        f"{statistics.fmean(each.loss for each in shared):.5g}",
        f"{np.mean(peer['losses'][: len(one.results)]):.5g}" if peer else "",
        f"{one.ratio:.3f}" if peer else "",
        harness.duration(one.mean(clock)),
        harness.duration(peer[clock]) if peer and clock in peer else "",
        f"{one.mean('estimate'):.5g}",
        f"{n_within} of {len(one.results)}",
        f"{one.mean('megabytes'):.2g} MB",
    ]


def _summary(title: str, compared: Sequence[Comparison], clock: str) -> None:
    with_peer = [(one, one.ratio, one.peer) for one in compared if one.ratio and one.peer]
    if not with_peer:
        return
    ratios = [ratio for _, ratio, _ in with_peer]
    times = [one.mean(clock) / peer[clock] for one, _, peer in with_peer if clock in peer]
    print(
        f"{title}, {len(ratios)} tables: loss ratio {statistics.geometric_mean(ratios):.3f}, "
        f"median {statistics.median(ratios):.3f}, worst {max(ratios):.3f}."
    )
    if times:
        print(f"Time ratio on {len(times)} of them: {statistics.geometric_mean(times):.2f}.")


def report(title: str, comparisons: Iterator[Comparison], clock: str) -> None:
    done: list[Comparison] = []

    def rows() -> Iterator[list[str]]:
        for one in comparisons:
            done.append(one)
            yield _row(one, clock)

    harness.print_table(title, _HEADER, rows())
    print()
    kinds = {
        "Without text": lambda source: not (source.text or source.power),
        "With text": lambda source: source.text,
        "Deviance": lambda source: source.power,
    }
    for kind, holds in kinds.items():
        _summary(kind, [one for one in done if holds(one.table.source)], clock)
    if done:
        n_within = sum(one.mean("low") <= one.mean("loss") <= one.mean("high") for one in done)
        print(f"The mean test loss lies in the mean interval on {n_within} of {len(done)} tables.")


def main(algorithm: str = "gradient_boosting") -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--algorithm", choices=["gradient_boosting", "auto"], default=algorithm)
    parser.add_argument("--budget", type=float, help="auto's seconds; 30, or 3 with --quick")
    parser.add_argument("--peer", choices=quality_peers.PEERS)
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--tuning", action="store_true", help="leave out the tables kept aside")
    parser.add_argument("--splits", type=int, help="at most so many splits of a small table")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu", action="store_true", help="compare CPU seconds, not wall time")
    parser.add_argument("--file", type=Path, default=quality_peers.STORED, help="the peers' losses")
    options = parser.parse_args()
    if options.tables is None:
        print("This benchmark needs --tables; see raw_tables.py.")
        return
    is_auto = options.algorithm == "auto"
    params = {"time_budget": options.budget or (3 if options.quick else 30)} if is_auto else {}
    peer = options.peer or ("autogluon" if is_auto else "catboost")
    stored = quality_peers.stored(options.file).get(peer, {})
    names = options.only or (_QUICK if options.quick else raw_tables.SOURCES)

    def compare(is_aside: bool) -> Iterator[Comparison]:
        for name in names:
            if (name in KEPT_ASIDE) == is_aside and (
                table := raw_tables.read(options.tables, name)
            ):
                splits = list(table.splits())[: options.splits]
                results = [
                    run_split(*one, options.algorithm, params, options.threads) for one in splits
                ]
                yield Comparison(table, results, stored.get(name))

    warm_up()
    methods = "; ".join(sorted({one["method"] for one in stored.values()})) or f"no stored {peer}"
    for is_aside in (False,) if options.tuning else (False, True):
        title = f"{options.algorithm} against {methods}: {'kept aside' if is_aside else 'tuned on'}"
        report(title, compare(is_aside), "cpu_seconds" if options.cpu else "seconds")


if __name__ == "__main__":
    main()
