"""What the service refuses or cannot do. A message is one sentence: the cause and the remedy."""


class ServiceError(Exception):
    status = 500


class UnauthenticatedError(ServiceError):
    status = 401


class ForbiddenError(ServiceError):
    status = 403


class NotFoundError(ServiceError):
    status = 404


class ConflictError(ServiceError):
    status = 409


class TooLargeError(ServiceError):
    status = 413


class InputError(ServiceError):
    status = 422


class BusyError(ServiceError):
    status = 429


class AbandonedError(ServiceError):
    """Nobody reads the answer. The status is the one that nginx logs for this."""

    status = 499

    def __init__(self) -> None:
        super().__init__("The caller closed the connection before the answer was ready.")


class UnavailableError(ServiceError):
    status = 503


class DiskFullError(ServiceError):
    status = 507

    def __init__(self) -> None:
        super().__init__(
            "The server's disk is full, so nothing new was stored; free some space and try again."
        )


class RecordedError(ServiceError):
    """An error with any status, such as one from the catalog or from another process."""

    def __init__(self, detail: str, status: int) -> None:
        super().__init__(detail)
        self.status = status
