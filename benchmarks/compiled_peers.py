"""Compile a model with lleaves or TL2cgen, and time it. `importing.py` runs this.

It needs only those two and scikit-learn, so that it can run in an environment of its own.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import timed

SINGLE_CALLS = 200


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
