"""Selector for the current inventory."""

from __future__ import annotations

import json
from pathlib import Path

from qgis.core import QgsProject
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QHBoxLayout, QLabel, QToolButton, QWidget

from ..context import PluginContext, Severity
from ..data.layers import check_inventory, find_files_with_table, is_inventory
from ..data.queries import DatabaseError
from ..engine.client import needs_recovery
from ..settings import read_setting, write_setting
from .inputs import INVENTORY_FILE_FILTER, create_tool_button, limit_combo_width

_MAX_RECENT_COUNT = 8


class InventorySelector(QWidget):  # type: ignore[misc]
    def __init__(self, context: PluginContext, menu_button: QToolButton) -> None:
        super().__init__()
        self._context = context
        self.recent = limit_combo_width(QComboBox())
        self.recent.activated.connect(self._on_recent_activated)
        self.open_button = create_tool_button(
            "Open an inventory", "/mActionFileOpen.svg", self._browse_for_inventory
        )
        layout = QHBoxLayout(self)
        layout.setContentsMargins(2, 0, 0, 0)
        for widget in (QLabel("Inventory"), self.recent, self.open_button, menu_button):
            layout.addWidget(widget)
        context.inventory_selected.connect(self._update_recent_list)
        QgsProject.instance().cleared.connect(self._close_inventory)
        QgsProject.instance().readProject.connect(self.select_project_inventory)
        self._update_recent_list()

    def open_inventory(self, path: Path) -> None:
        if not path.is_file():
            self._context.show_message(
                f"{path} was not found. It may have moved, or its drive is not connected.", Severity.ERROR
            )
        elif needs_recovery(path):
            self._context.start_command(
                "Recovering the inventory", ["info", path], lambda _: self._context.set_inventory(path)
            )
        else:
            try:
                check_inventory(path)
            except DatabaseError as error:
                self._context.show_message(f"Cannot open the file as an inventory. {error}", Severity.ERROR)
            else:
                self._context.show_message("")
                self._context.set_inventory(path)
        self._update_recent_list()

    def select_project_inventory(self) -> None:
        """Select the inventory that the loaded project refers to, if any."""
        if path := next(filter(is_inventory, find_files_with_table("rail_segments")), None):
            self._context.set_inventory(path)

    def _close_inventory(self) -> None:
        if self._context.inventory:
            self._context.show_message("")
            self._context.set_inventory(None)

    def _on_recent_activated(self) -> None:
        if path := self.recent.currentData():
            self.open_inventory(Path(path))
        else:
            self._close_inventory()

    def _browse_for_inventory(self) -> None:
        initial_path = self.recent.itemData(1) or str(Path.home())
        path, _ = QFileDialog.getOpenFileName(self, "Open an inventory", initial_path, INVENTORY_FILE_FILTER)
        if path:
            self.open_inventory(Path(path))

    def _update_recent_list(self) -> None:
        current = [str(self._context.inventory)] if self._context.inventory else []
        recent = list(dict.fromkeys(current + json.loads(read_setting("recent", "[]"))))[:_MAX_RECENT_COUNT]
        write_setting("recent", json.dumps(recent))
        self.recent.clear()
        self.recent.addItem("None open", "")
        for path in map(Path, recent):
            self.recent.addItem(f"{path.stem}  ({path.parent.name})", str(path))
        self.recent.setCurrentIndex(len(current))
