"""Plugin class that registers the panel, its toolbar action and the Processing provider."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qgis.core import QgsApplication
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import Qt

from .algorithms.provider import Provider
from .widgets.inputs import load_plugin_icon

if TYPE_CHECKING:
    from .panel import Panel


class RailGisPlugin:
    def __init__(self, iface: QgisInterface | None) -> None:
        self._iface: QgisInterface = iface  # None in qgis_process, which never calls initGui
        self.provider: Provider | None = None
        self.panel: Panel | None = None

    def initProcessing(self) -> Provider:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)
        return self.provider

    def initGui(self) -> None:
        from .panel import Panel

        self.panel = Panel(self._iface)
        self.initProcessing().inventory_used.connect(self.panel.on_algorithm_finished)
        self._iface.addTabifiedDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.panel, raiseTab=True)
        action = self.panel.toggleViewAction()
        action.setIcon(load_plugin_icon())
        self._iface.addToolBarIcon(action)
        self._iface.pluginMenu().addAction(action)

    def unload(self) -> None:
        if self.panel:
            self.panel.unload()
            self._iface.pluginMenu().removeAction(self.panel.toggleViewAction())
            self._iface.removeToolBarIcon(self.panel.toggleViewAction())
            self._iface.removeDockWidget(self.panel)
            self.panel.deleteLater()
        if self.provider:
            QgsApplication.processingRegistry().removeProvider(self.provider.id())
        self.panel = self.provider = None
