"""Background task for the QGIS task manager."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any

from qgis.core import QgsTask
from qgis.PyQt.QtCore import pyqtSignal

from .process_runner import ProgressMonitor, TaskCancelledError, TaskError


class BackgroundTask(QgsTask, ProgressMonitor):  # type: ignore[misc]
    """Calls `function(monitor)` on a worker thread. QGIS deletes the task after `result_ready`."""

    progress_reported = pyqtSignal(str, object, object)  # stage, completed count, total count
    result_ready = pyqtSignal(object)  # the return value, a TaskError or a TaskCancelledError

    def __init__(
        self, title: str, function: Callable[[ProgressMonitor], Any], *, hidden: bool = False
    ) -> None:
        flags = QgsTask.Flag.CanCancel | QgsTask.Flag.Silent
        hidden_flags = QgsTask.Flag.Hidden | QgsTask.Flag.CancelWithoutPrompt
        super().__init__(title, flags | hidden_flags if hidden else flags)
        self._function = function
        self._result: Any = TaskCancelledError()  # retained if the task is cancelled before it starts

    def report_progress(self, stage: str, done: int, total: int) -> None:
        self.progress_reported.emit(stage, done, total)
        self.setProgress(100 * done / max(total, 1))

    def is_cancelled(self) -> bool:
        return bool(self.isCanceled())

    def run(self) -> bool:
        try:
            self._result = self._function(self)
        except (TaskError, TaskCancelledError) as error:
            self._result = error
        except Exception as error:  # an uncaught exception would leave the panel busy indefinitely
            self._result = TaskError(f"{self.description()} failed: {error}", traceback.format_exc())
        return not isinstance(self._result, Exception)

    def finished(self, _succeeded: bool) -> None:
        self.result_ready.emit(self._result)
