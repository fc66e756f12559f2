import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from uuid import uuid4

import pytest

from tests.servers import eventually, free_port


class Postgres:
    """A real PostgreSQL on loopback. It refuses to run as root, so root runs it as `postgres`."""

    def __init__(self, programs):
        self.programs, self.port = programs, free_port()
        self.user = "postgres" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="stumpery-postgres-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "--no-sync", "-A", "trust", "-U", "tester", "-E", "UTF8", "-D", "db")
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -F"
        self._run("pg_ctl", "start", "-w", "-D", "db", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-D", "db", "-m", "fast")

    def new_database(self):
        name = f"test_{uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "tester", name)
        return f"postgresql://tester@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *args):
        command = [self.programs / program, *args]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)


@pytest.fixture(scope="session")
def postgres():
    found = shutil.which("pg_ctl") or max(
        Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None
    )
    if not found:
        pytest.skip("PostgreSQL is not installed")
    pytest.importorskip("psycopg")
    database = Postgres(Path(found).resolve().parent)
    yield database
    database.stop()
    shutil.rmtree(database.folder)


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    """The port of a PgBouncer in transaction mode, which has two connections to each database."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    port = free_port()
    (postgres.folder / "users").write_text('"tester" ""\n')
    (postgres.folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
        "default_pool_size = 2\nserver_round_robin = 1\nserver_idle_timeout = 1\n"
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [program, "--quiet", "pgbouncer.ini"]
    with subprocess.Popen(command, cwd=postgres.folder, user=postgres.user) as process:
        eventually(is_listening)
        yield port
        process.kill()
