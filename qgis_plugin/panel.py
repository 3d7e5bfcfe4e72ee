"""The dock panel, with one tab for each step of the workflow."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsApplication
from qgis.gui import QgisInterface, QgsDockWidget
from qgis.PyQt.QtWidgets import QMenu, QTabWidget, QToolButton, QVBoxLayout, QWidget

from .context import PluginContext
from .data.layers import is_inventory
from .engine.results import InventoryInfo
from .export.tab import ExportTab
from .install.dialog import EngineDialog
from .map.tab import MapTab
from .planning.tab import PlanTab
from .register.tab import RegisterTab
from .review.tab import ReviewTab
from .survey.onboarding import process_sample
from .survey.tab import SurveyTab
from .widgets.drop_target import DropTarget
from .widgets.inputs import open_in_default_application
from .widgets.inventory_selector import InventorySelector
from .widgets.status_bar import StatusBar

_USER_GUIDE_PATH = Path(__file__).with_name("help") / "plugin.html"  # written by the build


class Panel(QgsDockWidget):  # type: ignore[misc]
    def __init__(self, iface: QgisInterface) -> None:
        super().__init__("Rail GIS")
        self.setObjectName("RailGisPanel")
        self.context = context = PluginContext(iface)
        context.setParent(self)
        self.survey, self.map, self.review = SurveyTab(context), MapTab(context), ReviewTab(context)
        self.register, self.plan, self.export = RegisterTab(context), PlanTab(context), ExportTab(context)
        self.tabs = QTabWidget()
        for title in ("Survey", "Register", "Map", "Review", "Plan", "Export"):
            self.tabs.addTab(getattr(self, title.lower()), title)
        self.menu = self._create_menu()
        menu_button = QToolButton(icon=QgsApplication.getThemeIcon("/mActionOptions.svg"), autoRaise=True)
        menu_button.setToolTip("Engine, sample and help")
        menu_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        menu_button.setMenu(self.menu)
        self.inventory_selector, self.status_bar = InventorySelector(context, menu_button), StatusBar(context)

        page = QWidget()
        layout = QVBoxLayout(page)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addWidget(self.inventory_selector)
        layout.addWidget(self.tabs, 1)
        layout.addWidget(self.status_bar)
        self.setWidget(page)
        DropTarget(page, self._open_dropped_paths)

        context.inventory_selected.connect(self._on_inventory_selected)
        context.inventory_written.connect(self._request_inventory_info)
        context.survey_finished.connect(self._show_map)
        self.plan.plan_finished.connect(lambda: self.map.set_view("Work priority"))
        self._on_inventory_selected()
        self.inventory_selector.select_project_inventory()

    def unload(self) -> None:
        self.context.unload()
        self.map.unload()
        self.review.unload()

    def on_algorithm_finished(self, inventory: str, is_output: bool) -> None:
        """Show `inventory` after a Processing algorithm, if it is the current one or was the output."""
        if is_output or Path(inventory) == self.context.inventory:
            self.context.notify_inventory_written(Path(inventory))

    def _create_menu(self) -> QMenu:
        menu = QMenu(self)
        menu.addAction("Engine…", lambda: EngineDialog(self.context, self).open())
        menu.addAction("Try the sample", lambda: process_sample(self.context))
        menu.addAction("Improve models…", self.survey.training_dialog.show)
        menu.addAction("User guide", lambda: open_in_default_application(_USER_GUIDE_PATH))
        return menu

    def _open_dropped_paths(self, paths: list[Path]) -> None:
        inventories = [path for path in paths if path.suffix.lower() == ".gpkg" and is_inventory(path)]
        if inventories:
            self.inventory_selector.open_inventory(inventories[0])
        if inputs := [path for path in paths if path not in inventories]:
            self.tabs.setCurrentWidget(self.survey)
            self.survey.add_inputs(inputs)

    def _show_map(self) -> None:
        if self.tabs.currentWidget() in (self.survey, self.register):
            self.tabs.setCurrentWidget(self.map)

    def _on_inventory_selected(self) -> None:
        is_open = self.context.inventory is not None
        if not is_open and self.tabs.currentWidget() is not self.register:
            self.tabs.setCurrentWidget(self.survey)
        for index in range(self.tabs.indexOf(self.map), self.tabs.count()):
            # Disable only the tab: a disabled page would keep its placeholders grey.
            self.tabs.tabBar().setTabEnabled(index, is_open)
            self.tabs.setTabToolTip(
                index, "" if is_open else "Open an inventory, or load a route or a survey, first"
            )
        self._show_inventory_info(None)
        self._request_inventory_info()

    def _request_inventory_info(self) -> None:
        # Errors are ignored, because the map works without an engine.
        if self.context.inventory:
            self.context.start_query(
                ["info", self.context.inventory], self._show_inventory_info, lambda _: None
            )

    def _show_inventory_info(self, info: InventoryInfo | None) -> None:
        self.survey.show_inventory_info(info)
        self.register.show_inventory_info(info)
        self.export.show_inventory_info(info)
