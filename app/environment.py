"""Checks before a start, and writable folders for a container with a read-only root."""

import os
import tempfile
from pathlib import Path

from app.errors import UnavailableError
from app.registry.catalog import parse_url
from app.settings import Settings


def prepare(settings: Settings) -> None:
    """Only the data folder has to be writable. Child processes inherit the variables set here."""
    if settings.database_url:
        parse_url(settings.database_url.get_secret_value())
    data_dir = settings.data_dir.resolve()
    for folder in (data_dir, data_dir / "models"):
        if not _is_writable(folder):
            raise UnavailableError(
                f"User {os.getuid()} cannot write to {folder}; give the data folder to that user "
                f"(chown -R {os.getuid()}, or fsGroup in Kubernetes), or set STUMPERY_DATA_DIR."
            )
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the training rows
    _ensure_writable("TMPDIR", "/tmp", data_dir / "tmp")
    tempfile.tempdir = None  # it remembers the folder that it found first
    _ensure_writable("XDG_CACHE_HOME", "~/.cache", data_dir / "cache")  # for compiled kernels
    _ensure_writable("MPLCONFIGDIR", "~/.config/matplotlib", data_dir / "cache" / "matplotlib")
    # polars names its temporary folder after the user, who may have no name here.
    if not (os.environ.get("USER") or os.environ.get("HOME")):
        os.environ["USER"] = str(os.getuid())


def _ensure_writable(variable: str, default: str, fallback: Path) -> None:
    # Unlike Path's, this `expanduser` does not raise for a user who has no home.
    folder = Path(os.environ.get(variable) or os.path.expanduser(default))  # noqa: PTH111
    if folder.parts[:1] == ("~",) or not _is_writable(folder.absolute()):
        fallback.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.environ[variable] = str(fallback)


def _is_writable(folder: Path) -> bool:
    """Whether files can be written in the folder, once it has been made."""
    nearest = next(one for one in (folder, *folder.parents) if os.access(one, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
