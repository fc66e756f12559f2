"""A preload for Dask workers that holds a job in mid-course, however fast the machine is.

While the file `hold` is in the cluster's folder, a job gets as far as the rounds of its first part.
Its other parts start, and wait for the file to go.
"""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from app.training import dask_tasks
from app.training.job import REPORT_SECONDS, run_job


def dask_setup(worker):
    hold = Path(worker.local_directory).parents[1] / "hold"

    def run_held(job, run, *callbacks):
        if hold.exists():
            run = replace(run, cluster_map=partial(_held_map, hold, run.cluster_map))
        return run_job(job, run, *callbacks)

    dask_tasks.run_job = run_held


def _held_map(hold, spread_out, part, shared, items):
    time.sleep(REPORT_SECONDS)  # a report is then due with the first round
    yield from spread_out(part, shared, items[:1])
    yield from spread_out(partial(_wait_and_run, hold, part), shared, items[1:])


def _wait_and_run(hold, part, *args):
    while hold.exists():
        time.sleep(0.01)
    return part(*args)
