"""The service under everyday stress: promotion, training and file scoring beside predictions."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from app.registry.records import Summary
from app.registry.registry import Registry
from app.settings import Settings
from benchmarks import datasets
from benchmarks.harness import duration, parser, print_table, timed
from benchmarks.load import Load, has_wrk, load, running, train, upload, write_csv
from tests.servers import Server, eventually

Rows = Iterator[tuple[str, str]]


def memory(server: Server) -> str:
    """RSS counts a library once for each process that maps it; PSS shares it out among them."""
    parts = [process.memory_full_info() for process in server.processes()]
    rss, pss = (sum(getattr(part, kind) for part in parts) / 1e6 for kind in ("rss", "pss"))
    return f"{pss:.0f} MB PSS, {rss:.0f} MB RSS"


def beside(work: Callable[[], Any], requests: Callable[[], Load]) -> str:
    """Predictions, while `work` is done again and again."""
    with ThreadPoolExecutor() as pool:
        loading, count = pool.submit(requests), 0
        while not loading.done():
            work()
            count += 1
    run = loading.result()
    return (
        f"p99 {duration(run.p99)}; {run.failed:.0f} of {run.requests:,.0f} failed; "
        f"the other work was done {count:,} times"
    )


def start_up(server: Server) -> Rows:
    yield "Idle after the start, all processes", memory(server)
    table, test = datasets.generated(1000, 8, 2)
    path = write_csv(table, server)
    server.stop()
    started = time.perf_counter()
    server.start(until="/health")
    asked = {
        "model": train(server, path, table, algorithm="random_forest").result["id"],
        "rows": test.X[:1].tolist(),
    }
    server.api.post("/predict", json=asked).raise_for_status()
    yield "Warm start to a first model and prediction", duration(time.perf_counter() - started)


def cancelling(server: Server) -> Rows:
    table, _ = datasets.generated(20_000, 28, 2)
    path = write_csv(table, server)
    asked = {"target": "y", "algorithm": "gradient_boosting", "params": {"n_estimators": 100_000}}
    _, queued = upload(server, "/train?wait=false", path, validation=0, **asked)
    model = f"/models/{json.loads(queued)['id']}"
    eventually(lambda: server.api.get(model).json()["progress"])
    [worker] = server.training_workers()
    started = time.perf_counter()
    server.api.post(f"{model}/cancel").raise_for_status()
    eventually(lambda: not worker.is_running(), every=0.005)
    yield "From a cancel to the worker's end (goal: 2 s)", duration(time.perf_counter() - started)


def under_load(server: Server, quick: bool) -> Rows:
    small, test = datasets.generated(20_000, 28, 2)
    large, _ = datasets.generated(50_000 if quick else 500_000, 28, 2)
    small_path, large_path = write_csv(small, server), write_csv(large, server)
    for _ in range(2):
        train(server, small_path, small, name="forest", algorithm="random_forest")

    def promote() -> None:
        for version in (1, 2):
            server.api.put("/aliases/forest/live", json={"version": version}).raise_for_status()

    promote()
    body = {"model": "forest@live", "rows": test.X[:1].tolist()}
    requests = partial(load, f"{server.url}/predict", body, 3 if quick else 15, 4)
    works = {
        "nothing else runs": partial(time.sleep, 1),
        "an alias moves there and back": promote,
        f"a forest trains on {len(large.y):,} rows": partial(
            train, server, large_path, large, algorithm="random_forest"
        ),
        f"a file of {len(large.y):,} rows is scored": partial(
            upload, server, "/predict", large_path, model="forest"
        ),
    }
    for name, work in works.items():
        yield f"One-row predictions on 4 connections while {name}", beside(work, requests)
    time.sleep(30)
    yield "Idle for 30 s after all that", memory(server)
    before, count = memory(server), 0.0
    while count < (20_000 if quick else 1_000_000):
        count += requests().requests
    yield f"Memory before and after {count:,.0f} predictions", f"{before}; {memory(server)}"


def many_models(server: Server, n_models: int) -> Rows:
    summary = Summary.model_validate(server.api.get("/models/forest").json())
    registry = Registry(Settings(data_dir=server.data_dir))
    for number in range(n_models):
        registry.models.add_trained(b"", summary, None, f"listed-{number % 100}")
    registry.close()
    for query in ("", f"?offset={n_models - 100}", "?name=listed-7&status=ready"):
        listing = timed(lambda query=query: server.api.get(f"/models{query}").raise_for_status())
        yield f"`GET /models{query}` with {n_models:,} models", duration(listing.seconds)


def measurements(quick: bool) -> Rows:
    with running() as server:
        yield from start_up(server)
        yield from cancelling(server)
        if has_wrk():
            yield from under_load(server, quick)
        yield from many_models(server, 500 if quick else 10_000)


if __name__ == "__main__":
    print_table(
        "Operations", ["What", "Measured"], measurements(parser(__doc__).parse_args().quick)
    )
