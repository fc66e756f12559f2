"""Turn any exception into what the caller is told, for requests and for jobs alike."""

import errno
import logging
import traceback

from app.errors import BusyError, DiskFullError, InputError, ServiceError, TooLargeError
from ensembles.errors import EnsembleError

log = logging.getLogger("stumpery")


def to_service_error(error: Exception) -> ServiceError:
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, EnsembleError):
        return InputError(str(error))
    if isinstance(error, MemoryError):
        return TooLargeError("The server ran out of memory; send fewer rows or ask for less.")
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return BusyError("The server has too many open connections and files; try again shortly.")
    if is_disk_full(error):
        return DiskFullError()
    log_unexpected(error)
    return ServiceError(
        f"The server met an unexpected {type(error).__name__}; its log shows where."
    )


def log_unexpected(error: Exception) -> None:
    # An exception's message may quote a cell, so only its type and its place are logged.
    trace = "".join(traceback.format_tb(error.__traceback__))
    log.error("unexpected error", extra={"error": type(error).__name__, "trace": trace})


def is_disk_full(error: Exception) -> bool:
    codes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    # Errors from polars carry the code only in their text.
    return isinstance(error, OSError) and (
        error.errno in codes or any(f"(os error {code})" in str(error) for code in codes)
    )
