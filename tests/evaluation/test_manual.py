"""The examples of docs/evaluation.md and docs/uncertainty.md run as they are written."""

import json
import re
import subprocess

import pytest

from tests.manual import blocks, needs_curl
from tests.servers import ROOT


@needs_curl
@pytest.mark.parametrize(("page", "n_calls"), [("evaluation", 7), ("uncertainty", 2)])
def test_the_calls(server, page, n_calls):
    calls = re.split(r"\n(?=curl)", "".join(blocks(f"docs/{page}.md", "sh")))
    assert len(calls) == n_calls
    for call in calls:
        call = call.replace("localhost:8000", f"localhost:{server.port}")
        answer = json.loads(subprocess.check_output(["sh", "-c", call], cwd=ROOT))
        assert "id" in answer or "model_id" in answer, answer


def test_the_library_example(capsys):
    exec(blocks("docs/evaluation.md", "python")[0], {})
    assert "0.0604" in capsys.readouterr().out


def test_the_library_example_of_intervals():
    names = {}
    exec(blocks("docs/uncertainty.md", "python")[0], names)
    assert names["model"].predict_interval(names["X"][:1]).shape == (1, 2)
