"""Containers and networks: a read-only root, any user id, proxies and small quotas."""

import errno
import fcntl
import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from app.registry import files
from app.training.local import LocalExecutor
from stumpery import Client
from tests.servers import ROOT, eventually, free_port
from tests.service.helpers import as_csv, churn_rows, ok, train

# In namespaces of its own, a user with no name and no capabilities, who can write only in $0
# and, as in any container, in /dev/shm.
CONFINE = r"""
mount --bind "$0" "$0"
for point in $(findmnt -rn -o TARGET | grep -Ev "^(/proc|/sys|/dev$|/dev/shm$|$0$)"); do
    mount -o remount,bind,ro "$point" || true
done
exec unshare --map-user=54321 --map-group=54321 env -u HOME -u USER -u TMPDIR -u XDG_CACHE_HOME "$@"
"""


def confined(folder):
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", CONFINE, str(folder)]


def test_it_serves_from_a_read_only_root_as_a_user_with_no_name(server, start_server, tmp_path):
    """The shared server has filled the kernel cache, as building the image does."""
    if not shutil.which("unshare") or subprocess.run([*confined(tmp_path), "true"]).returncode:
        pytest.skip("user namespaces are not available")
    outside = subprocess.run([*confined(tmp_path), "mktemp"], capture_output=True, text=True)
    assert "Read-only" in outside.stderr
    running = start_server(tmp_path / "data", workers=2, prefix=confined(tmp_path))
    api, table = running.api, {"file": as_csv(churn_rows())}
    model = train(api)["id"]
    parquet = {"Accept": "application/vnd.apache.parquet"}
    scored = api.post("/predict", data={"model": model}, files=table, headers=parquet)
    ok(api.post("/datasets", files={"file": scored.content}), 201)
    assert api.get(f"/models/{model}/plots/importance?format=png").content.startswith(b"\x89PNG")
    assert "stumpery_requests_total" in api.get("/metrics").text
    assert not re.search("Traceback|Warning|Matplotlib", running.log())
    running.kill()


def test_the_health_check_and_the_client_reach_this_machine_despite_a_proxy(server, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    check = [sys.executable, ROOT / "deploy" / "healthcheck.py"]
    assert subprocess.run([*check, str(server.port)]).returncode == 0
    assert subprocess.run([*check, str(free_port())], capture_output=True).returncode == 1
    assert list(Client(server.url, retries=0).models("absent")) == []


@pytest.mark.skipif(not hasattr(fcntl, "F_SETPIPE_SZ"), reason="only Linux has pipe quotas")
def test_a_worker_starts_when_pipes_cannot_grow(server, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    executor = LocalExecutor(1, 2**40, lambda: False)
    try:
        eventually(lambda: executor.prepare(0.1), 300)
    finally:
        executor.close()


def test_a_sync_reaches_the_drive_on_macos(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: calls.append(command))
    files.sync(tmp_path)
    assert calls == [51]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="AVX2 is a feature of x86")
def test_a_cpu_without_avx2_is_told_what_to_install(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import collections, importlib.util, sys\n"
        "folder = importlib.util.find_spec('polars').submodule_search_locations[0]\n"
        "spec = importlib.util.spec_from_file_location('check', folder + '/_cpu_check.py')\n"
        "check = sys.modules['polars._cpu_check'] = importlib.util.module_from_spec(spec)\n"
        "spec.loader.exec_module(check)\n"
        "flags = check._read_cpu_flags() | {'avx2': False}\n"
        "check._read_cpu_flags = lambda: flags\n"
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path), "POLARS_FORCE_PKG": "32"}
    command = [sys.executable, "-m", "app.cli", "backup", tmp_path / "copy"]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert (done.returncode, "[no-avx2]" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("name", ["docker-compose.yml", "docker-compose.cluster.yml"])
def test_every_container_has_a_read_only_root_and_no_capabilities(name):
    for service in yaml.safe_load((ROOT / name).read_text())["services"].values():
        assert (service["read_only"], service["cap_drop"]) == (True, ["ALL"])
        assert "cap_add" not in service


def test_the_proxy_closes_an_idle_connection_before_the_server_does():
    proxy = re.search(r"keepalive (\d+)s", (ROOT / "deploy" / "Caddyfile").read_text())
    server = re.search(r"timeout_keep_alive=(\d+)", (ROOT / "app" / "server.py").read_text())
    assert int(proxy[1]) < int(server[1])
