"""What monitoring costs: throughput with it off, on, and with a log or a shadow; and its memory."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from benchmarks import load
from benchmarks.datasets import Table, generated
from benchmarks.harness import parser, print_table
from tests.servers import Server

CONNECTIONS = 16
_FILE_ROWS = 200_000
_UPLOADS = 5
_PARQUET = "application/vnd.apache.parquet"

# Rows a second, from a server and the name of a model on it.
Case = Callable[[Server, str], float]


def _prepare(server: Server, table: Table) -> None:
    path = load.write_csv(table, server)
    for _ in range(2):
        load.train(server, path, table, name="m", params={"n_estimators": 100})
    for alias, settings in {"logged": {"log": {"id": "id"}}, "shaded": {"shadow": 2}}.items():
        server.api.put(f"/aliases/m/{alias}", json={"version": 1} | settings).raise_for_status()


def _json_case(rows: list[dict[str, Any]], seconds: int) -> Case:
    def rate(server: Server, model: str) -> float:
        body = {"model": model, "rows": rows}
        measured = load.load(f"{server.url}/predict", body, seconds, CONNECTIONS)
        assert not measured.failed, measured
        return measured.rate * len(rows)

    return rate


def _file_case(path: Path, n_rows: int) -> Case:
    def rate(server: Server, model: str) -> float:
        uploads = (
            load.upload(server, "/predict", path, _PARQUET, model=model) for _ in range(_UPLOADS)
        )
        return n_rows / statistics.median(upload.seconds for upload in uploads)

    return rate


def _cases(test: Table, folder: Path, seconds: int, n_rows: int) -> dict[str, Case]:
    frame = load.as_frame(test).drop(columns="y").sample(n_rows, replace=True, random_state=0)
    frame["id"] = range(n_rows)
    frame.to_csv(csv := folder / "rows.csv", index=False)
    frame.to_parquet(parquet := folder / "rows.parquet")
    head = frame.head(1000)
    rows = head.astype(object).where(head.notna(), None).to_dict("records")
    cases = {
        f"{size:,} JSON": _json_case(rows[:size], seconds)
        for size in ((1, 100, 1000) if load.has_wrk() else ())
    }
    files = {f"{n_rows:,} CSV": csv, f"{n_rows:,} Parquet": parquet}
    return cases | {name: _file_case(path, n_rows) for name, path in files.items()}


def _cost_rows(off: Server, on: Server, cases: dict[str, Case], turns: int) -> Iterator[list[str]]:
    """The two servers take turns, so that a change in the machine's speed falls on both."""
    for name, rate in cases.items():
        pairs = [(rate(off, "m@1"), rate(on, "m@1")) for _ in range(turns + 1)][1:]
        cost = statistics.median(1 - counted / plain for plain, counted in pairs)
        medians = (f"{statistics.median(side):,.0f}" for side in zip(*pairs, strict=True))
        yield [name, *medians, f"{cost:.1%}"]


def _memory_rows(server: Server, rate: Case, turns: int) -> Iterator[list[str]]:
    for _ in range(turns):
        rate(server, "m@1")
        n_rows = server.api.get("/models/m@1/monitor").json()["n_rows"]
        memory = psutil.Process(server.process.pid).memory_info().rss
        catalog = (server.data_dir / "catalog.db").stat().st_size
        yield [f"{n_rows:,}", f"{memory / 2**20:.0f} MB", f"{catalog / 2**10:.0f} KB"]


def main() -> None:
    is_quick = parser(__doc__).parse_args().quick
    seconds, turns, n_rows = (1, 1, 20_000) if is_quick else (2, 5, _FILE_ROWS)
    table, test = generated(5000, 20, 2, mixed=True)
    with load.running(monitoring=False) as off, load.running() as on:
        for server in (off, on):
            _prepare(server, table)
        cases = _cases(test, on.data_dir.parent, seconds, n_rows)
        print_table(
            "Rows a second from 100 trees on 20 columns",
            ["Rows a call", "Off", "On", "Cost"],
            _cost_rows(off, on, cases, turns),
        )
        first, rate = next(iter(cases.items()))
        print_table(
            f"Memory, while {first} rows a call keep coming",
            ["Rows counted", "Resident", "Catalog"],
            _memory_rows(on, rate, turns + 1),
        )
        print_table(
            f"Rows a second through an alias, at {first} rows a call",
            ["Plain", "With a shadow", "With a log"],
            [[f"{rate(on, model):,.0f}" for model in ("m@1", "m@shaded", "m@logged")]],
        )


if __name__ == "__main__":
    main()
