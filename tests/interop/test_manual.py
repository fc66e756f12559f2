"""docs/importing.md runs as it is written, from top to bottom."""

import os
import re
import shutil
import subprocess
import sys

from tests.front.helpers import PATH
from tests.manual import needs_curl
from tests.servers import ROOT


@needs_curl
def test_the_examples(server, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    page = (ROOT / "docs/importing.md").read_text().replace(":8000", f":{server.port}")
    program = "import subprocess\n"
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        shell = 'stumpery() { python -m app.cli "$@"; }; set -e\n' + code
        program += (
            code if language == "python" else f"subprocess.check_call(['sh', '-c', {shell!r}])\n"
        )
    env = os.environ | {"PATH": PATH, "STUMPERY_URL": server.url, "OMP_NUM_THREADS": "1"}
    env["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "client")])
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    scored = (tmp_path / "scored.csv").read_text().splitlines()
    assert scored[0].startswith("customer,prediction") and len(scored) == 11
    assert re.match(r"\['(yes|no)'\] \[\[0\.", done.stdout.splitlines()[-1])
