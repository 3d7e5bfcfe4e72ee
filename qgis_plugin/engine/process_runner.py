"""Cancellable subprocesses for worker threads."""

from __future__ import annotations

import os
import subprocess  # nosec B404
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

# These refer to the Python, GDAL and PROJ of QGIS, and would break the engine's own.
_QGIS_VARIABLES = {
    "PYTHONPATH",
    "PYTHONHOME",
    "PYTHONEXECUTABLE",
    "__PYVENV_LAUNCHER__",
    "VIRTUAL_ENV",
    "QGIS_PREFIX_PATH",
    "PROJ_DATA",
    "PROJ_LIB",
    "PROJ_NETWORK",
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
}


class TaskError(Exception):
    """A task failed. The message is shown to the user; `log` is the subprocess output."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class TaskCancelledError(Exception):
    """The user cancelled a task."""


class ProgressMonitor:
    """Receives progress and signals cancellation. The base class ignores progress and never cancels."""

    def report_progress(self, stage: str, done: int, total: int) -> None:
        """Report that `done` of `total` items of `stage` are complete. `total` is 0 if unknown."""

    def is_cancelled(self) -> bool:
        return False


def build_child_environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _QGIS_VARIABLES}
    return inherited | {"PYTHONUTF8": "1"}


@contextmanager
def start_process(
    command: Sequence[object],
    monitor: ProgressMonitor,
    *,
    kill_delay_s: float = 0.0,
    stderr: IO[str] | int = subprocess.STDOUT,
    variables: dict[str, str] | None = None,
) -> Iterator[subprocess.Popen[str]]:
    """Start a subprocess. On exit from the context, close its pipes and wait for it.

    Args:
        command: The executable and its arguments. Each is converted with `str`.
        monitor: Polled for cancellation.
        kill_delay_s: Seconds between cancellation and killing the process.
        stderr: Destination of standard error. By default it is merged into standard output.
        variables: Additional environment variables.
    """
    # No shell is used, and the executable is the engine or the interpreter that installs it.
    process = subprocess.Popen(  # nosec B603
        [str(argument) for argument in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=stderr,
        encoding="utf-8",
        errors="replace",
        env=build_child_environment() | (variables or {}),
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    exited = threading.Event()

    def kill_on_cancel() -> None:
        while not exited.wait(0.1):
            if monitor.is_cancelled() and not exited.wait(kill_delay_s):
                process.kill()

    thread = threading.Thread(target=kill_on_cancel, daemon=True)
    thread.start()
    try:
        with process:
            yield process
    finally:
        exited.set()
        thread.join()
