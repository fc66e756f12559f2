"""Compile a model with lleaves or TL2cgen, and time it in another interpreter.

lleaves needs an older llvmlite than numba does, so the two get an environment of their own:

    python -m venv peers && peers/bin/pip install lleaves "llvmlite<0.44" tl2cgen scikit-learn
    python -m benchmarks.scoring --peers-python peers/bin/python
"""

import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import timed

SINGLE_CALLS = 200


def add_options(options):
    options.add_argument("--peers-python", help="an interpreter with lleaves and TL2cgen")
    options.add_argument("--compile-seconds", type=float, default=240, help="the most for a peer")


def run(path, rows, asked, n_threads, clock="perf_counter"):
    """`time_both` for each compiler of the model at `path`. It is None for one that fails."""
    if not asked.peers_python:
        return {}
    np.save(path.with_name("rows.npy"), rows)
    peers = ["TL2cgen", "lleaves"] if path.suffix == ".txt" else ["TL2cgen"]
    return {peer: _run_one(peer, path, asked, n_threads, clock) for peer in peers}


def _run_one(peer, path, asked, n_threads, clock):
    command = [asked.peers_python, "-m", __name__, peer, str(path), str(n_threads), clock]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            errors = process.communicate(timeout=asked.compile_seconds)[1]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # with its compilers
            errors = f"not compiled within {asked.compile_seconds:g} s"
    if process.returncode:
        print(f"{peer}: {errors.strip().splitlines()[-1][:200]}", file=sys.stderr)
        return None
    seconds, each, answers = json.loads(path.with_name("result.json").read_text())
    return seconds, each, np.array(answers)


def time_both(predict, rows, clock):
    """Seconds for all rows, seconds for one, and the answers."""
    seconds, answers = timed(lambda: predict(rows), repeats=9, clock=clock)
    singles = [rows[at : at + 1] for at in range(SINGLE_CALLS)]
    each = timed(lambda: list(map(predict, singles)), clock=clock).seconds / SINGLE_CALLS
    return seconds, each, np.reshape(answers, (len(rows), -1))


def lleaves_model(path, n_threads):
    import lleaves

    model = lleaves.Model(str(path))
    model.compile()
    return lambda rows: model.predict(rows, n_jobs=n_threads if len(rows) > 1 else 1)


def tl2cgen_model(path, n_threads):
    import tl2cgen
    import treelite

    if path.suffix == ".pickle":  # written a moment ago by importing.py
        model = treelite.sklearn.import_model(pickle.loads(path.read_bytes()))
    elif path.suffix == ".txt":
        model = treelite.frontend.load_lightgbm_model(str(path))
    else:
        model = treelite.frontend.load_xgboost_model(str(path))
    library = str(path.with_suffix(".so"))
    tl2cgen.export_lib(model, "gcc", library, {"parallel_comp": 16, "quantize": 1})
    many, one = (tl2cgen.Predictor(library, nthread=count) for count in (n_threads, 1))
    return lambda rows: (many if len(rows) > 1 else one).predict(tl2cgen.DMatrix(rows))


def main():
    peer, path, n_threads, clock = sys.argv[1:]
    path, build = Path(path), {"lleaves": lleaves_model, "TL2cgen": tl2cgen_model}[peer]
    rows = np.load(path.with_name("rows.npy"))
    seconds, each, answers = time_both(build(path, int(n_threads)), rows, clock)
    path.with_name("result.json").write_text(json.dumps([seconds, each, answers.tolist()]))


if __name__ == "__main__":
    main()
