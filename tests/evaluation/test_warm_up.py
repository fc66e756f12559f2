"""Once the warm-up has run, nothing that the service does with a model compiles a kernel."""

import gc
import subprocess
import sys

import numpy as np
from numba.extending import is_jitted

from ensembles.data import Data
from ensembles.evaluation.extending import as_new_rows
from ensembles.evaluation.training import train, warm_up
from ensembles.explaining.explain import explain
from ensembles.methods import ALGORITHMS
from ensembles.methods.params import build
from ensembles.methods.shared.boosting import Boosting
from ensembles.model import file
from ensembles.run import Run
from tests.servers import ROOT

FEW = {"n_estimators": 3}
MEMBERS = [{"algorithm": "linear"}, {"algorithm": "random_forest", "params": FEW}]
PARAMS = {
    "adaboost": [FEW, FEW | {"sampling": "resample"}, FEW | {"estimator": MEMBERS[0]}],
    "bagging": [FEW, FEW | {"estimator": MEMBERS[0]}],
    "random_forest": [FEW | {"splitter": one} for one in ("inputs", "combinations", "extra")],
    "gradient_boosting": [FEW, FEW | {"subsample": 0.5, "early_stopping": True}],
    "mlp": [{"n_estimators": 2, "n_steps": 2, "width": 4}],
    "voting": [{"estimators": MEMBERS}],
    "stacking": [{"estimators": MEMBERS}],
    "output_codes": [{"estimator": MEMBERS[1]}],
}
LOSSES = ("absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie")
ONLY_FOR = {
    0: [("gradient_boosting", FEW | {"loss": loss}) for loss in LOSSES],
    2: [("gradient_boosting", FEW | {"loss": "exponential", "monotonic_cst": [1] + [0] * 5})],
    3: [("adaboost", FEW | {"variant": variant}) for variant in ("real", "logit")],
}


def make_data(n_rows, n_classes, order):
    random = np.random.default_rng(0)
    X = np.column_stack([random.random((n_rows, 4)), random.integers([4, 300], size=(n_rows, 2))])
    y = X[:, 0] + X[:, 4] % 2 / 2 + random.random(n_rows) / 2
    X[random.random(X.shape) < 0.05] = np.nan
    weight = random.uniform(1, 2, n_rows) if order == "F" else None
    y = y.argsort().argsort() * n_classes // n_rows if n_classes else y
    return Data.of(np.asarray(X, order=order), y, n_classes, np.arange(6) > 3, weight)


def use(algorithm, params, data):
    trained = train(algorithm, params, data, "auto", Run(2))
    fresh, data = trained.model, as_new_rows(data, trained.added)
    frozen = data.X[:40].copy()
    frozen.flags.writeable = False
    for model in (fresh, file.loads(file.dumps(fresh))[0]):
        for X in (data.X, data.X[:1], data.X[::3], frozen):
            model.predict(X, n_threads=2)
        for X in (np.asfortranarray(frozen), frozen):
            model.predict(X, 1), model.predict_member(X, 0), list(model.staged(X))
            explain(model, X[:2], reference=X[:2])
    if algorithm != "auto" and isinstance(method := build(algorithm, data.task, params), Boosting):
        method.replay(model, data, 1, np.arange(5))


def use_everything():
    for n_classes, order in ((0, "C"), (0, "F"), (2, "F"), (3, "C")):
        data = make_data(200, n_classes, order)
        names = [name for name, tasks in ALGORITHMS.items() if data.task in tasks]
        jobs = [(name, params) for name in names for params in PARAMS.get(name, [{}])]
        for job in jobs + ONLY_FOR[n_classes]:
            use(*job, data)
        use("gradient_boosting", FEW, make_data(12_000, n_classes, order))  # threads share a tree
    use("auto", {"time_budget": 1}, data)
    for n_classes, order in ((0, "F"), (3, "C")):
        data = make_data(200, n_classes, order).with_texts({0: ["a b", None] * 100})
        for splitter in ("extra", "combinations"):
            asked = {"splitter": splitter, "derived_features": ["1 / 2", "4 & 5"]}
            use("gradient_boosting", FEW | asked, data)


def kernels():
    ours = (one for one in gc.get_objects() if is_jitted(one) and "ensembles" in one.__module__)
    return [one for one in ours if "forceinline" not in one.targetoptions]


def compiled():
    return {f"{one.__name__}{types}" for one in kernels() for types in one.signatures}


def test_no_algorithm_compiles_after_the_warm_up():
    command = [sys.executable, "-m", "tests.evaluation.test_warm_up"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).splitlines() == []


if __name__ == "__main__":  # in a process where no other test has loaded a kernel
    warm_up()
    before = compiled()
    assert before
    for one in kernels():
        if not one.signatures:
            print(f"the kernel {one.__name__} was not run")
    use_everything()
    for signature in sorted(compiled() - before):
        print(signature)
