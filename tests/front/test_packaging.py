import ast
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from app import __version__
from tests.front.helpers import entry_point
from tests.servers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


def names(requirements):
    return {canonicalize_name(Requirement(one).name) for one in requirements} - {"stumpery"}


def imported_packages(*folders):
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield getattr(node, "module", node.names[0].name).partition(".")[0]


def test_every_import_of_the_product_is_declared():
    own = {"app", "ensembles", "stumpery"}
    outside = set(imported_packages("app", "ensembles", "client")) - own
    providers = packages_distributions()
    used = names(providers[package][0] for package in outside - sys.stdlib_module_names)
    assert used <= names(PROJECT["dependencies"] + EXTRAS["cluster"] + EXTRAS["postgres"])


def test_every_requirement_is_pinned_by_version_alone():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [line for line in lines if not line.startswith("#")]
    assert all("==" in str(Requirement(pin).specifier) for pin in pins)
    for requirements in [PROJECT["dependencies"], *EXTRAS.values()]:
        assert names(requirements) <= names(pins)


def test_a_container_keeps_its_first_key_and_never_logs_it(locked):
    assert locked.api.get("/models").status_code == 401
    assert "cat " + str(locked.data_dir / "api-key") in locked.log()
    assert locked.key not in locked.log()
    assert (locked.data_dir / "api-key").stat().st_mode & 0o077 == 0
    again = [*entry_point(locked.data_dir, "STUMPERY_API_KEYS="), "printenv", "STUMPERY_API_KEYS"]
    assert subprocess.check_output(again, text=True).strip() == locked.key


def test_a_container_makes_no_key_when_one_is_set(tmp_path):
    command = [*entry_point(tmp_path, "STUMPERY_API_KEYS=mine"), "printenv", "STUMPERY_API_KEYS"]
    assert subprocess.check_output(command, text=True) == "mine\n"
    assert list(tmp_path.iterdir()) == []


def test_both_wheels_work_together_and_beside_a_projects_own_app(tmp_path):
    def run(*command):
        env = os.environ | {"PYTHONPATH": str(project)}
        done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
        return done.stdout + done.stderr

    (project := tmp_path / "project" / "app").mkdir(parents=True)
    (project / "__init__.py").write_text("print('theirs')")
    project = project.parent
    venv.create(tmp_path / "venv")
    python, [site] = tmp_path / "venv/bin/python", tmp_path.glob("venv/lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    wheels = [
        next(WheelBuilder(str(root)).build(directory=str(tmp_path), versions=["standard"]))
        for root in (ROOT / "client", ROOT)
    ]
    client_files, service_files = (set(ZipFile(wheel).namelist()) for wheel in wheels)
    assert client_files.isdisjoint(service_files)
    assert not any(name.startswith("app/") for name in service_files)

    for wheel in reversed(wheels):
        ZipFile(wheel).extractall(site)
        assert run(python, "-c", "import app; from stumpery import AsyncClient") == "theirs\n"
        command = [python, "-c", "import stumpery_command; stumpery_command.main()"]
        assert "stumpery serve" in run(*command, "models", "--url", "ftp://127.0.0.1")


def test_the_client_declares_its_imports_and_has_the_services_version():
    client = tomllib.loads((ROOT / "client" / "pyproject.toml").read_text())["project"]
    optional = {"stumpery", "polars", "ensembles"}
    assert names(set(imported_packages("client")) - sys.stdlib_module_names - optional) == names(
        client["dependencies"]
    )
    assert client["version"] == __version__
