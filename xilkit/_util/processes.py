"""Local worker processes, which end with the command that started them."""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress

import loky
import psutil


def usable_cores() -> int:
    """Up to 8, since each worker holds its own PyTorch and data."""
    return min(loky.cpu_count(), 8)


@contextmanager
def processes(workers: int) -> Iterator[Executor]:
    # loky, unlike the standard pool, works from a notebook and from a script with no __main__ guard.
    executor = loky.ProcessPoolExecutor(workers, initializer=_end_with, initargs=(os.getpid(),))
    try:
        yield executor
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise
    executor.shutdown()


def _end_with(parent: int) -> None:
    """So that a killed command leaves no worker running."""

    def watch() -> None:
        with suppress(psutil.Error):
            command = psutil.Process(parent)
            while command.is_running() and command.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
