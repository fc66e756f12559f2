"""The examples of docs/evaluation.md run as they are written."""

import json
import re
import subprocess

from tests.manual import blocks, needs_curl
from tests.servers import ROOT


@needs_curl
def test_the_calls(server):
    calls = re.split(r"\n(?=curl)", "".join(blocks("docs/evaluation.md", "sh")))
    assert len(calls) == 7
    for call in calls:
        call = call.replace("localhost:8000", f"localhost:{server.port}")
        answer = json.loads(subprocess.check_output(["sh", "-c", call], cwd=ROOT))
        assert "id" in answer or "model_id" in answer, answer


def test_the_library_example(capsys):
    exec(blocks("docs/evaluation.md", "python")[0], {})
    assert "0.0604" in capsys.readouterr().out
