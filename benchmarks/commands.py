"""The `stumpery` command, beside the same call by curl and a script over pandas and LightGBM.

Each time is of a whole process. The command and curl talk to a server that is already running.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import datasets
from benchmarks.harness import duration, parser, print_table, timed, times
from benchmarks.load import running, train, upload, write_csv
from tests.servers import ROOT, Server

_STUMPERY = [sys.executable, "-m", "app.cli"]
_PEER = [sys.executable, Path(__file__).with_name("peer_script.py")]


def _run(server: Server, *command: Any) -> None:
    env = os.environ | {"STUMPERY_URL": server.url}
    subprocess.run(command, cwd=ROOT, env=env, check=True, capture_output=True)


def _row(name: str, *sides: Callable[[], Any]) -> list[str]:
    ours, by_curl, peer = (timed(side, repeats=3).seconds for side in sides)
    return [name, *map(duration, (ours, by_curl, peer)), times(peer / ours)]


def _table_rows(server: Server, n_rows: int) -> Iterator[list[str]]:
    table, _ = datasets.generated(n_rows, 28, 2)
    path, run = write_csv(table, server), partial(_run, server)
    booster, output = path.with_name("booster.txt"), path.with_name("scored.csv")
    options = ["--target=y", "--name=m", "--algorithm=gradient_boosting", "--validation=0"]
    yield _row(
        f"`train`, {table.name}",
        partial(run, *_STUMPERY, "train", path, *options),
        partial(train, server, path, table, algorithm="gradient_boosting"),
        partial(run, *_PEER, "train", path, booster),
    )
    yield _row(
        f"`predict`, {table.name}",
        partial(run, *_STUMPERY, "predict", "m", path, "--output", output),
        partial(upload, server, "/predict", path, accept="text/csv", model="m"),
        partial(run, *_PEER, "predict", path, booster, output),
    )


def measurements(quick: bool) -> Iterator[list[str]]:
    with running() as server:
        starts = [*_STUMPERY, "--help"], [sys.executable, "-c", "import lightgbm, pandas"]
        ours, peer = (timed(partial(_run, server, *start)).seconds for start in starts)
        yield ["`--help`, beside the script's imports", duration(ours), "", duration(peer), ""]
        for n_rows in (20_000,) if quick else (20_000, 100_000):
            yield from _table_rows(server, n_rows)


if __name__ == "__main__":
    print_table(
        "The command line: gradient boosting, 100 rounds of 31 leaves",
        ["Command", "Ours", "By curl", "The script", "Ratio"],
        measurements(parser(__doc__).parse_args().quick),
    )
