"""The Python client. It needs only the public HTTP API."""

from app.client.client import Client
from app.client.errors import RefusedError, StumperyError, TrainingFailedError, UnreachableError

__all__ = ["Client", "RefusedError", "StumperyError", "TrainingFailedError", "UnreachableError"]
