import json
import subprocess
import sys

import pytest

from ensembles.methods import ALGORITHMS, params
from tests.manual import blocks
from tests.servers import ROOT


def test_the_examples_run_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/library.md", "python")), {})
    for block in blocks("docs/algorithms.md", "json"):
        params.build(task="classification", **json.loads(block))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_parameter_is_in_the_manual(algorithm):
    page = (ROOT / "docs/algorithms.md").read_text("utf-8")
    names = [algorithm, *params.schema(algorithm).model_fields]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_an_algorithm_can_be_added_as_the_manual_says():
    method, entry = blocks("docs/architecture.md", "python")
    script = f"""{method}
from ensembles.methods import ALGORITHMS
ALGORITHMS |= {entry}
from ensembles.evaluation.training import train
X = np.random.default_rng(0).random((200, 2))
trained = train("subagging", {{"share": 0.3}}, Data.of(X, X[:, 0], 0))
print(json.dumps(trained.metrics | {{"n_nodes": np.diff(trained.model.trees.roots).tolist()}}))
"""
    # In a process of its own, so that the table stays as it is for the other tests.
    command = [sys.executable, "-c", f"import json\n{script}"]
    metrics = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert metrics["source"] == "out_of_bag" and metrics["r2"] > 0.95
    assert set(metrics["n_nodes"]) == {2 * 60 - 1}  # a leaf for each row of its own sample
