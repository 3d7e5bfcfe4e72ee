"""Installation actions and the Engine dialog."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QDialog, QDialogButtonBox, QRadioButton, QVBoxLayout, QWidget

from ..context import PluginContext, Severity
from ..engine import paths
from ..settings import read_setting, write_setting
from ..widgets.inputs import PathInput, create_button, create_label
from ..widgets.layouts import add_form_layout
from .installer import ENGINE_SIZE_GB, Installer, check_engine, remove_engine
from .proxy import get_proxy_variables


def install_engine(context: PluginContext, wheel_directory: Path | None = None) -> None:
    def on_installed(_: None) -> None:
        write_setting("installed_from", str(wheel_directory or ""))
        _activate_engine(context, "")

    context.start_task("Setting up the engine", _create_installer(wheel_directory), on_installed)


def install_training_extra(context: PluginContext, on_success: Callable[[], None]) -> None:
    """Install the `train` extra if it is missing, then call `on_success`."""
    if paths.needs_training_extra():
        wheel_directory = read_setting("installed_from")
        context.start_task(
            "Adding PyTorch",
            _create_installer(Path(wheel_directory) if wheel_directory else None).install_training_extra,
            lambda _: on_success(),
        )
    else:
        on_success()


def _create_installer(wheel_directory: Path | None) -> Installer:
    return Installer({} if wheel_directory else get_proxy_variables(), wheel_directory)


def _activate_engine(context: PluginContext, program: str) -> None:
    write_setting("program", program)
    context.show_message("The engine is ready.", Severity.SUCCESS)
    context.engine_changed.emit()
    if context.inventory:
        # Repeat the queries that failed without an engine.
        context.notify_inventory_written(context.inventory)


class EngineDialog(QDialog):  # type: ignore[misc]
    def __init__(self, context: PluginContext, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="Rail GIS engine")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._context = context
        self.online = QRadioButton("Download and install it")
        self.offline = QRadioButton("Install it from a directory of wheels, without internet")
        self.existing = QRadioButton("Use a rail-gis that is already installed")
        self.wheel_directory_input = PathInput(
            "wheels", "GetDirectory", "The directory that “make wheels” prepared"
        )
        self.program_input = PathInput(None, "GetFile", "rail-gis, or rail-gis.exe")
        self.program_input.setFilePath(read_setting("program"))
        self.apply_button = create_button("Set up", "", self._apply_method)
        self.remove_button = create_button("Remove the private engine", "", self._remove_engine)
        self.remove_button.setEnabled(paths.get_environment_directory().exists())

        program = paths.find_engine_program()
        layout = QVBoxLayout(self)
        layout.addWidget(create_label(f"In use: {program}" if program else "No engine is set up."))
        layout.addSpacing(6)
        size_label = create_label(
            f"It takes up to {ENGINE_SIZE_GB} GB in {paths.get_install_directory()}, "
            "and uses QGIS's proxy settings."
        )
        inputs_by_method = {
            self.online: [size_label],
            self.offline: [self.wheel_directory_input],
            self.existing: [self.program_input],
        }
        for method, inputs in inputs_by_method.items():
            details = add_form_layout(QWidget(enabled=False), [("", widget) for widget in inputs])
            details.layout().setContentsMargins(22, 0, 0, 8)
            method.toggled.connect(details.setEnabled)
            method.toggled.connect(self._update_buttons)
            layout.addWidget(method)
            layout.addWidget(details)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel, rejected=self.close)
        buttons.addButton(self.apply_button, QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.addButton(self.remove_button, QDialogButtonBox.ButtonRole.ResetRole)
        layout.addStretch()
        layout.addWidget(buttons)
        self.apply_button.setDefault(True)
        self.setMinimumWidth(32 * self.fontMetrics().height())
        for path in (self.wheel_directory_input, self.program_input):
            path.fileChanged.connect(self._update_buttons)
        if read_setting("program"):
            self.existing.click()
        elif self.wheel_directory_input.get_path():
            self.offline.click()
        else:
            self.online.click()

    def _update_buttons(self) -> None:
        path = self.program_input if self.existing.isChecked() else self.wheel_directory_input
        self.apply_button.setText("Use it" if self.existing.isChecked() else "Set up")
        self.apply_button.setEnabled(self.online.isChecked() or path.get_path() is not None)

    def _apply_method(self) -> None:
        context, program = self._context, self.program_input.get_path()
        if self.existing.isChecked() and program:
            context.start_task(
                "Checking the engine",
                lambda monitor: check_engine(program, monitor),
                lambda _: _activate_engine(context, str(program)),
            )
        elif self.offline.isChecked():
            install_engine(context, self.wheel_directory_input.get_path())
        else:
            install_engine(context)
        self.close()

    def _remove_engine(self) -> None:
        context = self._context
        message = "The private engine is removed. Your inventories are unchanged."
        context.start_task(
            "Removing the engine", lambda _: remove_engine(), lambda _: context.show_message(message)
        )
        self.close()
