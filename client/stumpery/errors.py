"""What the client raises."""

from typing import Self

import httpx

from stumpery.shapes import CellError, Model


class StumperyError(Exception):
    """The base of the client's errors. The message names the cause and the remedy."""


class UnreachableError(StumperyError):
    """The service gave no answer."""


class RefusedError(StumperyError):
    """The service answered with an error. `errors` lists the cells at fault."""

    def __init__(self, detail: str, status: int, errors: list[CellError]) -> None:
        super().__init__(detail)
        self.status = status
        self.errors = errors

    @classmethod
    def of(cls, response: httpx.Response) -> Self:
        response.read()
        if response.headers.get("content-type", "").startswith("application/problem+json"):
            problem = response.json()
            return cls(problem["detail"], response.status_code, problem.get("errors") or [])
        detail = (
            f"{response.url} answered {response.status_code} {response.reason_phrase}; "
            "check that this is Stumpery's address."
        )
        return cls(detail, response.status_code, [])


class TrainingFailedError(StumperyError):
    """A training failed or was cancelled."""

    def __init__(self, model: Model) -> None:
        super().__init__(model["error"] or f"The training was {model['status']}.")
        self.model = model
