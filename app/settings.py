"""Every setting. Each is read from the variable STUMPERY_<NAME>."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.resources import scheduler
from app.resources.available import AvailableMemory, n_workers
from app.tables import Limits

GIGABYTE = 2**30
_SERVER_BYTES = 700 * 2**20


def _split_keys(keys: str | list[str]) -> list[str]:
    parts = keys.split(",") if isinstance(keys, str) else keys
    return [part.strip() for part in parts if part.strip()]


def _total_memory(fields: dict[str, Any]) -> int:
    return AvailableMemory(fields.get("memory_bytes")).total


def _job_memory(fields: dict[str, Any]) -> int:
    """Three quarters of the memory, or less where that would leave the server too little."""
    total = _total_memory(fields)
    return max(total // 2, total - max(total // 4, _SERVER_BYTES))


Keys = Annotated[list[SecretStr], NoDecode, BeforeValidator(_split_keys)]


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(
        env_prefix="STUMPERY_", env_ignore_empty=True, hide_input_in_errors=True
    )

    data_dir: Path = Path("data")
    api_keys: Keys = []
    read_keys: Keys = []
    database_url: SecretStr | None = None
    dask_scheduler: str | None = None

    max_body_bytes: PositiveInt = 2 * GIGABYTE
    max_model_bytes: PositiveInt = 2 * GIGABYTE
    max_rounds: PositiveInt = 100_000
    max_analysis_seconds: PositiveFloat = 120
    max_explained_values: PositiveInt = 20_000_000

    memory_bytes: PositiveInt | None = None
    model_cache_bytes: PositiveInt = Field(
        default_factory=lambda fields: min(2 * GIGABYTE, _total_memory(fields) // 4 // n_workers())
    )
    max_uploads: PositiveInt = 32
    max_wait_seconds: PositiveFloat = 5
    max_stall_seconds: PositiveFloat = 30

    max_queued_jobs: PositiveInt = 100
    max_job_seconds: PositiveFloat = 6 * 3600
    max_job_memory_bytes: PositiveInt = Field(default_factory=_job_memory)
    max_job_attempts: PositiveInt = 4
    lease_seconds: Annotated[float, Field(ge=1)] = 10
    concurrent_jobs: PositiveInt | None = None
    training_threads: PositiveInt | None = None

    monitoring: bool = True
    retention_days: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    shutdown_seconds: PositiveInt = 20
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)
    ] = "info"

    def reserve(self, part: str, n_bytes: int) -> None:
        scheduler.reserve(part, n_bytes)

    def checkpoint(self) -> None:
        scheduler.checkpoint()
