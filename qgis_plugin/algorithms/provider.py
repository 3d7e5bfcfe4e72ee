"""The Rail GIS provider for the Processing toolbox and `qgis_process`."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtGui import QIcon

from ..widgets.inputs import load_plugin_icon
from .algorithm import CommandAlgorithm
from .specs import COMMANDS


def open_algorithm_dialog(command: str, **paths: Path | None) -> None:
    """Open the Processing dialog of `command`, with `paths` as initial parameter values."""
    from processing import execAlgorithmDialog

    execAlgorithmDialog(
        f"railgis:{command}", {name.upper(): str(path) for name, path in paths.items() if path}
    )


class Provider(QgsProcessingProvider):  # type: ignore[misc]
    inventory_used = pyqtSignal(str, bool)  # inventory path, and whether it was the command's `--output`

    def id(self) -> str:
        return "railgis"

    def name(self) -> str:
        return "Rail GIS"

    def icon(self) -> QIcon:
        return load_plugin_icon()

    def loadAlgorithms(self) -> None:
        for command in COMMANDS:
            self.addAlgorithm(CommandAlgorithm(command))
