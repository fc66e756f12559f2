"""A regression forest on one and on two one-thread Dask workers, on this machine.

The job takes about a minute on one worker, and its leaves hold at least ten rows. The speed-up is
lower where trees are cheap beside their size, as with few candidates or one row a leaf: one worker
counts all votes, and stores the model.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import datasets
from benchmarks.harness import duration, parser, print_table, times
from benchmarks.load import as_frame, running, upload
from tests.clusters import Cluster

_N_COLUMNS, _MIN_LEAF_ROWS = 100, 10
_WARMING = {"n_estimators": 4}


def measurements(n_rows: int, params: dict[str, object]) -> Iterator[list[object]]:
    table, test = datasets.generated(n_rows, _N_COLUMNS, 0)
    with (
        TemporaryDirectory() as folder,
        Cluster(Path(folder), n_workers=1) as cluster,
        running(dask_scheduler=cluster.address) as server,
    ):
        as_frame(table).to_parquet(path := Path(folder, "table.parquet"))
        dataset = json.loads(upload(server, "/datasets", path).result)["id"]
        asked = {"dataset": dataset, "target": "y", "algorithm": "random_forest", "validation": 0}
        asked["params"] = params
        seconds = []
        for n_workers in (1, 2):
            cluster.start_workers(n_workers - len(cluster.workers))
            # A new worker first imports the library and loads its kernels.
            server.api.post("/train", json=asked | {"params": _WARMING}).raise_for_status()
            started = time.perf_counter()
            model = server.api.post("/train", json=asked).raise_for_status().json()
            seconds.append(time.perf_counter() - started)
            rows = {"model": model["id"], "rows": test.X.tolist()}
            said = server.api.post("/predict", json=rows).json()["predictions"]
            quality = test.show(test.quality(said))
            yield [n_workers, duration(seconds[-1]), times(seconds[0] / seconds[-1]), quality]


if __name__ == "__main__":
    n_rows, n_trees = (20_000, 100) if parser(__doc__).parse_args().quick else (100_000, 500)
    title = (
        f"/train on Dask: {n_trees} regression trees with at least {_MIN_LEAF_ROWS} rows a leaf, "
        f"{n_rows:,} x {_N_COLUMNS}"
    )
    rows = measurements(n_rows, {"n_estimators": n_trees, "min_samples_leaf": _MIN_LEAF_ROWS})
    print_table(title, ["Workers", "Time", "Speed-up", "Quality"], rows)
