"""Logs as JSON lines on standard error. They name requests and models, never rows or keys."""

import logging
import os
import sys
import threading
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from queue import SimpleQueue
from typing import TextIO

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}
_MAX_WAITING_LINES = 10_000
_FLUSH_SECONDS = 1


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        if current := request_id.get():
            line["request_id"] = current
        if record.exc_info:
            line["trace"] = self.formatException(record.exc_info)
        line |= {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        return orjson.dumps(line, default=str).decode()


class BackgroundHandler(logging.Handler):
    """Writes in a thread, so that a slow disk or an unread pipe holds up no request.

    Lines past `max_waiting` are dropped, and their number is logged once the stream takes more.
    """

    def __init__(self, stream: TextIO, max_waiting: int = _MAX_WAITING_LINES) -> None:
        super().__init__()
        self.setFormatter(JsonFormatter())
        self._stream, self._max_waiting = stream, max_waiting
        self._waiting: SimpleQueue[str | threading.Event] = SimpleQueue()
        self._n_dropped = 0
        threading.Thread(target=self._write, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._waiting.qsize() >= self._max_waiting:
            self._n_dropped += 1
            return
        if self._n_dropped:
            fields = {"msg": "log lines dropped", "levelname": "WARNING", "count": self._n_dropped}
            self._waiting.put(self.format(logging.makeLogRecord(fields)))
            self._n_dropped = 0
        try:
            self._waiting.put(self.format(record))
        except Exception:
            self.handleError(record)
        # uvicorn then raises the signal again, which ends the process with no exit handlers.
        if str(record.msg).startswith("Finished server process"):
            self.flush()

    def flush(self) -> None:
        self._waiting.put(written := threading.Event())
        written.wait(_FLUSH_SECONDS)

    def _write(self) -> None:
        while True:
            if isinstance(item := self._waiting.get(), threading.Event):
                item.set()
                continue
            # Not through the stream's buffer, whose lock a blocked write would hold at exit.
            data = (item + "\n").encode()
            with suppress(OSError, ValueError):
                while data:
                    data = data[os.write(self._stream.fileno(), data) :]


def configure_logs(level: str) -> None:
    if not logging.getLogger().handlers:
        logging.basicConfig(handlers=[BackgroundHandler(sys.stderr)], level=logging.WARNING)
    logging.getLogger("stumpery").setLevel(level.upper())
    logging.getLogger("uvicorn").setLevel(logging.INFO)
    # The form parser would quote the bytes of a malformed upload.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
