"""State shared by the panel's tabs: the current inventory, engine tasks and messages."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsApplication, QgsMessageLog
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import QObject, pyqtSignal

from .data.layers import find_inventory_layers
from .data.map_definition import InventoryMap
from .data.queries import DatabaseError
from .engine.client import Command, run_command
from .engine.paths import require_engine_program
from .engine.process_runner import ProgressMonitor, TaskCancelledError, TaskError
from .engine.task import BackgroundTask


class Severity(Enum):
    SUCCESS = "0, 153, 136"
    INFO = "128, 128, 128"
    WARNING = "238, 119, 51"
    ERROR = "204, 51, 17"


class PluginContext(QObject):  # type: ignore[misc]
    inventory_selected = pyqtSignal()  # `inventory` was set, possibly to None
    inventory_written = pyqtSignal()  # the engine modified `inventory`
    engine_changed = pyqtSignal()
    survey_finished = pyqtSignal()
    busy_changed = pyqtSignal(bool)
    progress_reported = pyqtSignal(str, object, object)  # stage, completed count, total count
    message_posted = pyqtSignal(str, object)  # plain text, Severity

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__()
        self.iface = iface
        self.inventory: Path | None = None  # always refers to an existing inventory
        self._foreground_task: BackgroundTask | None = None
        self._queries: dict[str, BackgroundTask] = {}
        self._tasks: set[BackgroundTask] = set()

    @property
    def is_busy(self) -> bool:
        return self._foreground_task is not None

    def set_inventory(self, inventory: Path | None) -> None:
        if inventory != self.inventory:
            self._cancel_queries()
        self.inventory = inventory
        self.inventory_selected.emit()

    def notify_inventory_written(self, inventory: Path) -> None:
        """Signal that the engine has modified `inventory`, and make it the current inventory."""
        if inventory == self.inventory:
            self.inventory_written.emit()
        else:
            self.set_inventory(inventory)

    def load_inventory_map(self) -> InventoryMap | None:
        """Return the current inventory's map, or None if there is none. A read error is shown."""
        try:
            return InventoryMap.load(self.inventory)
        except DatabaseError as error:
            self._show_error(f"The map cannot be loaded. {error}")
            return None

    def show_message(self, text: str, severity: Severity = Severity.INFO) -> None:
        """Show `text` in the status bar. An empty string clears the message."""
        self.message_posted.emit(text, severity)

    def show_summary(self, lines: list[str], warnings: list[str]) -> None:
        text = "\n".join([*lines, *(f"Warning: {warning}" for warning in warnings)])
        self.show_message(text, Severity.WARNING if warnings else Severity.SUCCESS)

    def start_command(
        self,
        title: str,
        command: Command,
        on_success: Callable[[Any], None],
        *,
        output_inventory: Path | None = None,
    ) -> None:
        """Run an engine command as the foreground task, with progress and cancellation.

        Args:
            title: Name of the task in the status bar.
            command: The subcommand and its arguments.
            on_success: Called with the result. After an error or cancellation, a message is shown instead.
            output_inventory: The inventory that the command modifies. It is reloaded before `on_success`.
        """
        self.start_task(
            title,
            lambda monitor: run_command(require_engine_program(), command, monitor, output_inventory),
            on_success,
            output_inventory=output_inventory,
        )

    def start_query(
        self,
        command: Command,
        on_success: Callable[[Any], None],
        on_error: Callable[[str], None] | None = None,
    ) -> None:
        """Run a read-only engine command as a hidden task, concurrently with other tasks.

        A later query with the same subcommand cancels this one, as does selecting another inventory. Neither
        callback is then called.

        Args:
            command: The subcommand and its arguments.
            on_success: Called with the result.
            on_error: Called with the error message. By default, the status bar shows it.
        """
        name = str(command[0])
        task = BackgroundTask(
            name, lambda monitor: run_command(require_engine_program(), command, monitor), hidden=True
        )
        previous, self._queries[name] = self._queries.get(name), task
        if previous:
            previous.cancel()

        def handle_result(result: Any) -> None:
            if self._queries.get(name) is not task:
                return
            del self._queries[name]
            if isinstance(result, TaskError):
                (on_error or self._show_error)(str(result))
            elif not isinstance(result, TaskCancelledError):
                on_success(result)

        self._submit_task(task, handle_result)

    def start_task(
        self,
        title: str,
        function: Callable[[ProgressMonitor], Any],
        on_success: Callable[[Any], None],
        *,
        output_inventory: Path | None = None,
    ) -> None:
        """Run the thread-safe `function` as the foreground task.

        See `start_command` for the other parameters.
        """
        if self._foreground_task:
            self.show_message(
                f"{self._foreground_task.description()} is still running. Wait for it, or cancel it.",
                Severity.WARNING,
            )
            return
        inventory = output_inventory or self.inventory
        if inventory and (
            modified_names := [
                layer.name() for layer in find_inventory_layers(inventory) if layer.isModified()
            ]
        ):
            self.show_message(
                f"Save or discard your edits to {', '.join(modified_names)} first.", Severity.WARNING
            )
            return

        initial_mtime = output_inventory and _get_mtime_ns(output_inventory)

        def handle_result(result: Any) -> None:
            self._foreground_task = None
            self.busy_changed.emit(False)
            # A failed task may have committed a step. Reload only if so: reading a locked file blocks QGIS.
            is_modified = (
                output_inventory is not None
                and output_inventory == self.inventory
                and _get_mtime_ns(output_inventory) != initial_mtime
            )
            if output_inventory and (is_modified or not isinstance(result, Exception)):
                self.notify_inventory_written(output_inventory)
            if isinstance(result, TaskError):
                self._show_error(str(result))
            elif isinstance(result, TaskCancelledError):
                self.show_message("Cancelled. No partial result was saved.")
            else:
                on_success(result)

        self._foreground_task = BackgroundTask(title, function)
        self._foreground_task.progress_reported.connect(self.progress_reported)
        self.show_message("")
        self.busy_changed.emit(True)
        self.progress_reported.emit(title, 0, 0)
        self._submit_task(self._foreground_task, handle_result)

    def cancel_task(self) -> None:
        if self._foreground_task:
            self._foreground_task.cancel()

    def is_idle(self) -> bool:
        """Return whether no task or query is running."""
        return not self._tasks

    def unload(self) -> None:
        """Cancel all tasks and disconnect their callbacks."""
        self.blockSignals(True)
        tasks, self._tasks, self._foreground_task = self._tasks, set(), None
        for task in tasks:
            task.result_ready.disconnect()
            task.cancel()

    def _submit_task(self, task: BackgroundTask, handle_result: Callable[[Any], None]) -> None:
        def on_result_ready(result: Any) -> None:
            self._tasks.discard(task)
            if isinstance(result, TaskError) and result.log:
                QgsMessageLog.logMessage(result.log, "Rail GIS", Qgis.MessageLevel.Warning, notifyUser=False)
            handle_result(result)

        task.result_ready.connect(on_result_ready)
        self._tasks.add(task)
        QgsApplication.taskManager().addTask(task)

    def _cancel_queries(self) -> None:
        queries, self._queries = self._queries, {}
        for task in queries.values():
            task.cancel()

    def _show_error(self, message: str) -> None:
        self.show_message(message, Severity.ERROR)


def _get_mtime_ns(inventory: Path) -> int:
    """Return the time of the last write, which may have reached only the write-ahead log."""
    paths = (inventory, inventory.with_name(f"{inventory.name}-wal"))
    stats = [path.stat() for path in paths if path.is_file()]
    return max((stat.st_mtime_ns for stat in stats if stat.st_size), default=0)
