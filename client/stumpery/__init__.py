"""The Python client. It needs only the public HTTP API."""

from stumpery.async_client import AsyncClient
from stumpery.client import Client
from stumpery.errors import RefusedError, StumperyError, TrainingFailedError, UnreachableError

__all__ = [
    "AsyncClient",
    "Client",
    "RefusedError",
    "StumperyError",
    "TrainingFailedError",
    "UnreachableError",
]
