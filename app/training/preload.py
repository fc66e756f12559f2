"""`dask worker --preload app.training.preload` loads the kernels before it takes a job."""

from ensembles.evaluation.training import warm_up


def dask_setup(worker: object) -> None:
    warm_up()
