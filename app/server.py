"""Run the service under uvicorn."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from app import environment
from app.logs import configure_logs
from app.settings import Settings


def serve(
    host: str = "127.0.0.1", port: int = 8000, workers: int = 1, data_dir: Path | None = None
) -> None:
    # Workers are new processes, and learn their settings from the environment.
    if data_dir is not None:
        os.environ["STUMPERY_DATA_DIR"] = str(data_dir)
    settings = Settings()
    environment.prepare(settings)
    configure_logs(settings.log_level)
    if not (settings.api_keys or settings.read_keys):
        logging.getLogger("stumpery").info(
            "STUMPERY_API_KEYS is not set, so only callers on this machine are served."
        )
    with ExitStack() as stack:
        if workers > 1:
            shared = stack.enter_context(TemporaryDirectory(prefix="stumpery-workers-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
            os.environ["WEB_CONCURRENCY"] = str(workers)
        uvicorn.run(
            "app.main:app",
            host=host,
            port=port,
            workers=workers,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            http="app.api.protocol:Protocol",
            ws="none",
            timeout_keep_alive=130,  # longer than Caddy and nginx keep an idle connection
            timeout_graceful_shutdown=settings.shutdown_seconds,
            timeout_worker_healthcheck=60,
        )
