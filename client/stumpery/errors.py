"""What the client raises."""

from typing import Self

import httpx

from stumpery.schemas import CellError, Model


class StumperyError(Exception):
    """The base of the client's errors. The message names the cause and the remedy."""


class UnreachableError(StumperyError):
    """The service gave no answer."""


class RefusedError(StumperyError):
    """The service answered with an error.

    `errors` lists the cells at fault, and `retry_after` is the seconds that it asked to wait.
    """

    def __init__(
        self, detail: str, status: int, errors: list[CellError], retry_after: float | None = None
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.errors = errors
        self.retry_after = retry_after

    @classmethod
    def of(cls, response: httpx.Response, retry_after: float | None) -> Self:
        status = response.status_code
        if response.headers.get("content-type", "").startswith("application/problem+json"):
            problem = response.json()
            return cls(problem["detail"], status, problem.get("errors") or [], retry_after)
        detail = (
            f"{response.url} answered {status} {response.reason_phrase}; "
            "check that this is Stumpery's address."
        )
        return cls(detail, status, [], retry_after)


class TrainingFailedError(StumperyError):
    """A training failed or was cancelled."""

    def __init__(self, model: Model) -> None:
        super().__init__(model["error"] or f"The training was {model['status']}.")
        self.model = model
