"""Threads never import at the same time, which can deadlock on a library's circular imports."""

import ast
import subprocess
import sys

from tests.servers import ROOT

# These run on one thread: a command, a server that has yet to start any, or a workbook's process.
SINGLE_THREADED = (
    "app/cli/",
    "app/registry/catalog.py",
    "app/services.py",
    "app/tables/formats/sheet_process.py",
)


def unlocked_imports(node, in_function=False):
    if isinstance(node, ast.With) and "import_lock" in map(ast.unparse, node.items):
        return
    is_call = isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module")
    if in_function and (is_call or isinstance(node, ast.Import | ast.ImportFrom)):
        yield node.lineno
    in_function |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    for child in ast.iter_child_nodes(node):
        yield from unlocked_imports(child, in_function)


def test_every_import_inside_a_function_holds_the_lock():
    assert list(unlocked_imports(ast.parse("def f():\n    import os"))) == [2]
    found = [
        f"{name}:{line}"
        for path in [*ROOT.glob("app/**/*.py"), *ROOT.glob("ensembles/**/*.py")]
        if not (name := path.relative_to(ROOT).as_posix()).startswith(SINGLE_THREADED)
        for line in unlocked_imports(ast.parse(path.read_text("utf-8")))
    ]
    assert found == []


VOTE_IN_A_FRESH_PROCESS = """
import sys
import numpy as np
from ensembles.data import Data
from ensembles.evaluation.training import train, warm_up
from ensembles.run import Run

class Overlaps:
    seen = False
    def find_spec(self, name, *_):
        importing = 0
        for frame in sys._current_frames().values():
            while frame and frame.f_code.co_name != "_find_and_load":
                frame = frame.f_back
            importing += bool(frame) and name.startswith(("sklearn", "scipy"))
        Overlaps.seen |= importing > 1

warm_up()
sys.meta_path.insert(0, Overlaps())
X = np.random.default_rng(0).random((60, 3))
members = [{"algorithm": name} for name in ("linear", "naive_bayes", "random_forest", "adaboost")]
train("voting", {"estimators": members}, Data.of(X, X[:, 0] > 0.5, 2), 0, Run(4))
print(Overlaps.seen)
"""


def test_the_members_of_a_first_vote_load_their_solvers_one_at_a_time():
    output = subprocess.check_output([sys.executable, "-c", VOTE_IN_A_FRESH_PROCESS], cwd=ROOT)
    assert output.strip() == b"False"
