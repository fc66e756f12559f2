"""The worker process: it reads jobs from its input, and writes reports and outcomes back.

Both pipes end in the server process that started it, so the pickles on them are our own.
"""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

from app.logs import configure_logs
from app.resources.budget import release_freed_memory
from app.training.job import Job, run_job
from ensembles.evaluation.training import warm_up
from ensembles.run import Run

READY = "ready"


def write_message(pipe: IO[bytes], message: object) -> None:
    # Protocol 5 writes arrays straight from their memory, with no copy.
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def read_messages(pipe: IO[bytes], messages: SimpleQueue[Any]) -> None:
    """Returns when the other process has gone."""
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(pipe))


def main(n_threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server to act on
    configure_logs("warning")
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a stray print must not land among the messages
    lock = threading.Lock()

    def send(message: object) -> None:
        with lock:
            write_message(output, message)

    jobs: SimpleQueue[tuple[Job, Path]] = SimpleQueue()
    threading.Thread(target=_read_jobs, args=(jobs,), daemon=True).start()
    warm_up()
    release_freed_memory()
    os.nice(10)  # predictions come first
    send(READY)
    while True:
        job, draft = jobs.get()
        send(run_job(job, Run(n_threads), send, draft))
        del job  # an idle worker holds no table


def _read_jobs(jobs: SimpleQueue[tuple[Job, Path]]) -> None:
    try:
        read_messages(sys.stdin.buffer, jobs)
    finally:
        os._exit(0)  # never outlive the server, even halfway through a job


if __name__ == "__main__":
    main(int(sys.argv[1]))
