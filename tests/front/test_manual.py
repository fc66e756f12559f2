"""The README's and the manual's examples run as they are written."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.front.helpers import PATH
from tests.manual import blocks, needs_curl
from tests.servers import ROOT


@pytest.fixture(scope="module")
def run(start_server, tmp_path_factory):
    """Runs a program beside a copy of examples/, against a new server."""
    server, folder = start_server(), tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "examples", folder / "examples")
    env = os.environ | {"PATH": PATH, "STUMPERY_URL": server.url}
    env["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "client")])

    def run(program, code):
        code = code.replace("localhost:8000", f"localhost:{server.port}")
        done = subprocess.run(
            [program, "-c", code], cwd=folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    run.folder = folder
    return run


@needs_curl
def test_the_readme_goes_from_a_table_to_predictions(run):
    _, calls = blocks("README.md", "sh")
    model, answer, scored, rounds = (run("sh", call) for call in re.split(r"\n(?=curl)", calls))
    assert json.loads(model)["status"] == "ready"
    assert json.loads(answer)["predictions"] == ["yes"]
    assert scored.startswith("customer,prediction") and len(scored.splitlines()) == 11
    assert len(json.loads(rounds)["rounds"]) == 2


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_the_readmes_make_commands_set_up_before_they_run(tmp_path):
    for line, last in zip(
        blocks("README.md", "sh")[0].splitlines(), ["serve", "pytest"], strict=True
    ):
        command = [*line.partition("#")[0].split(), "--dry-run", f"VENV={tmp_path}"]
        plan = subprocess.check_output(command, cwd=ROOT, text=True)
        assert plan.index("-m venv") < plan.index("pip install") < plan.index(f" {last}")


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_manual_links_only_to_what_exists():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {name}#{anchor}"


def test_the_clients_examples(run):
    run(sys.executable, "\n".join(blocks("docs/client.md", "python")))
    alias = 'stumpery() { python -m app.cli "$@"; }; set -e\n'
    assert "with the threshold 0.4" in run("sh", alias + blocks("docs/client.md", "sh")[0])
    assert (run.folder / "scored.csv").read_text().startswith("customer,prediction")


@needs_curl
def test_the_data_examples(run):
    (run.folder / "scored.csv").unlink(missing_ok=True)
    assert '"read_as"' in run("sh", "set -e\n" + "".join(blocks("docs/data.md", "sh")))
    assert (run.folder / "scored.csv").read_text().startswith("customer,prediction")


@needs_curl
def test_the_rounds_examples(run):
    assert "next_weights" in run("sh", "set -e\n" + "".join(blocks("docs/rounds.md", "sh")))
    assert (run.folder / "boundary.png").read_bytes().startswith(b"\x89PNG")


@needs_curl
def test_the_monitoring_examples(run):
    alias = 'stumpery() { python -m app.cli "$@"; }; set -e\n'
    printed = run("sh", alias + "".join(blocks("docs/monitoring.md", "sh")))
    for part in ('"n_matched":2', "Version 2 is its shadow", "Matched 600 of 600", "cannot tell"):
        assert part in printed
    assert re.search(r"drifted +nothing", printed) and re.search(r"realised +n_rows 602", printed)
    metrics = run("sh", "curl -fsS localhost:8000/metrics")
    [name] = re.findall(r"stumpery_\w+", blocks("docs/monitoring.md", "yaml")[0])
    assert f'{name}{{feature="plan",model="watched"' in metrics
