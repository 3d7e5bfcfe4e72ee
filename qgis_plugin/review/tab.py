"""The Review tab."""

from __future__ import annotations

from qgis.PyQt.QtWidgets import QLabel, QTabWidget, QVBoxLayout, QWidget

from ..context import PluginContext
from ..data.queries import read_rows
from ..widgets.inputs import create_button, create_text_input
from ..widgets.layouts import create_hbox
from .add_asset_dialog import AddAssetDialog
from .base_page import REVIEWER_SETTING, get_default_reviewer
from .grade_signs_page import GradeSignsPage
from .queue_page import QueuePage
from .spot_check_page import SpotCheckPage


class ReviewTab(QWidget):  # type: ignore[misc]
    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._context = context
        self.queue = QueuePage(context)
        self.spot_check = SpotCheckPage(context)
        self.signs = GradeSignsPage(context)
        self.pages = QTabWidget(documentMode=True)
        for page, title in (
            (self.queue, "Queue"),
            (self.spot_check, "Spot check"),
            (self.signs, "Grade marks"),
        ):
            self.pages.addTab(page, title)
        self.reviewer = create_text_input(REVIEWER_SETTING, get_default_reviewer())
        self.reviewer.setToolTip("Saved with each decision")
        self.add_asset_dialog: AddAssetDialog | None = None
        self.add_asset_button = create_button(
            "Add from photos…", "/symbologyAdd.svg", self._open_add_asset_dialog
        )
        self.add_asset_button.setToolTip("Add an undetected asset from its boxes in two photos")
        footer = create_hbox(QLabel("Reviewer"), self.reviewer, self.add_asset_button)
        footer.layout().setContentsMargins(9, 0, 9, 6)
        layout = QVBoxLayout(self, spacing=0)
        layout.setContentsMargins(0, 4, 0, 0)
        layout.addWidget(self.pages)
        layout.addWidget(footer)
        context.inventory_selected.connect(self._close_add_asset_dialog)
        context.inventory_selected.connect(self._load_inventory)
        context.inventory_written.connect(self._load_inventory)
        self._load_inventory()

    def unload(self) -> None:
        self.spot_check.rates_timer.stop()

    def _load_inventory(self) -> None:
        inventory_map = self._context.load_inventory_map()
        for page in (self.queue, self.spot_check, self.signs):
            page.set_inventory_map(inventory_map)
        self.add_asset_button.setEnabled(
            bool(inventory_map and read_rows(inventory_map.inventory, "photos", limit=1))
        )

    def _open_add_asset_dialog(self) -> None:
        if self.queue.inventory_map:
            if not (self.add_asset_dialog and self.add_asset_dialog.isVisible()):
                self._close_add_asset_dialog()
                self.add_asset_dialog = AddAssetDialog(self._context, self.queue.inventory_map, self)
            self.add_asset_dialog.show()
            self.add_asset_dialog.activateWindow()

    def _close_add_asset_dialog(self) -> None:
        if self.add_asset_dialog:
            self.add_asset_dialog.close()
            self.add_asset_dialog.setParent(None)  # stays alive for a pending query's callback
            self.add_asset_dialog = None
