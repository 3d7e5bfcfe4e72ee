"""Base class of the Review tab's pages."""

from __future__ import annotations

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QDateTime, Qt
from qgis.PyQt.QtGui import QShowEvent

from ..context import PluginContext
from ..data.map_definition import InventoryMap
from ..settings import read_setting
from ..widgets.layouts import ScrollPage

REVIEWER_SETTING = "reviewer"


class ReviewPage(ScrollPage):
    """A page that defers reading the inventory until it is visible."""

    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self.context = context
        self.inventory_map: InventoryMap | None = None
        self.is_loaded = False

    def set_inventory_map(self, inventory_map: InventoryMap | None) -> None:
        self.inventory_map = inventory_map
        self.reload_page()

    def reload_page(self) -> None:
        self.is_loaded = False
        if self.inventory_map and self.isVisible():
            self.load_page(self.inventory_map)

    def load_page(self, inventory_map: InventoryMap) -> None:
        """Load the content and set `is_loaded`. Another page's query may cancel this page's query."""
        raise NotImplementedError

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not self.is_loaded:
            self.reload_page()


def get_default_reviewer() -> str:
    return str(QgsApplication.userFullName() or QgsApplication.userLoginName())


def get_reviewer_and_timestamp() -> tuple[str, str]:
    now = QDateTime.currentDateTimeUtc().toString(Qt.DateFormat.ISODateWithMs)
    return read_setting(REVIEWER_SETTING).strip() or get_default_reviewer(), now
