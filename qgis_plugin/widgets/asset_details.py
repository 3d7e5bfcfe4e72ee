"""Widget that shows an asset's crops, attributes and history."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QSizePolicy, QTabWidget, QTextBrowser, QVBoxLayout, QWidget

from ..context import PluginContext
from ..data.asset_history import (
    format_local_time,
    read_asset_history,
    read_asset_observations,
    read_row_observations,
)
from ..data.map_definition import InventoryMap
from ..data.queries import DatabaseError, Row, format_value
from .crop_gallery import CropGallery
from .inputs import create_button, create_label
from .layouts import create_hbox

_HIDDEN_FIELDS = ("fid", "crop", "km", "measure_m", "measure_from_m", "measure_to_m")
_FIELDS_SHOWN_IF_NULL = ("mill", "steel_grade", "year", "profile", "condition", "kind")
_ENUM_FIELDS = ("condition", "kind", "change", "result", "rule", "layer", "old_value", "new_value")
_MAX_CROP_COUNT = 40


class AssetDetails(QWidget):  # type: ignore[misc]
    def __init__(self, context: PluginContext, hint: str) -> None:
        super().__init__()
        self._hint = hint
        self.title, self.subtitle = create_label(), create_label()
        self.title.setStyleSheet("font-weight: bold")
        self.photo_button = create_button("Photo", "/mActionAddImage.svg", lambda: self.gallery.open_photo())
        self.photo_button.setToolTip("The full photo or frame, with its boxes")
        self.photo_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.gallery = CropGallery(context)
        self.details, self.history = QTextBrowser(), QTextBrowser()
        self.pages = QTabWidget(documentMode=True)
        self.pages.addTab(self.details, "Details")
        self.pages.addTab(self.history, "History")
        self.pages.setMinimumHeight(80)
        # Shrink the tabs before the enclosing page starts to scroll.
        self.pages.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self._heading = create_hbox(self.title, self.photo_button)
        self._heading.layout().setStretch(0, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget, stretch in (
            (self._heading, 0),
            (self.subtitle, 0),
            (self.gallery, 100),
            (self.pages, 200),
        ):
            layout.addWidget(widget, stretch)
        layout.addStretch(1)
        self.show_placeholder()

    def show_placeholder(self, hint: str | None = None) -> None:
        self.show_observations("", self._hint if hint is None else hint, [])

    def show_observations(self, title: str, subtitle: str, observations: list[Row]) -> None:
        self.title.setText(title)
        self._heading.setVisible(bool(title))
        self.subtitle.setText(subtitle)
        self.subtitle.setVisible(bool(subtitle))
        self.gallery.show_observations(observations)
        self.photo_button.setEnabled(self.gallery.has_photo)
        self.pages.hide()

    def show_row(
        self, inventory_map: InventoryMap, table: str, row: Row, title: str, subtitle: str = ""
    ) -> None:
        """Show `row` of `table`, which need not be an asset layer."""
        is_asset = inventory_map.layer_definitions[table]["asset"]
        observations = read_row_observations(inventory_map.inventory, table, row)
        self.show_observations(title, subtitle, observations)
        fields = inventory_map.layer_definitions[table]["fields"]
        names = [
            name for name in dict.fromkeys([*fields, *row]) if name in row and name not in _HIDDEN_FIELDS
        ]
        names = [name for name in names if row[name] is not None or name in _FIELDS_SHOWN_IF_NULL]
        names.sort(key=lambda name: name.endswith(("_id", "_ids")))
        self.details.setHtml(
            _render_html_table(
                (inventory_map.get_field_label(table, name), _format_field(name, row[name])) for name in names
            )
        )
        try:
            history = read_asset_history(inventory_map.inventory, table, row) if is_asset else []
        except DatabaseError as error:
            history = [("Error", str(error))]
        self.history.setHtml(_render_html_table(history))
        self.pages.setTabVisible(1, is_asset)
        self.pages.show()

    def show_assets(self, inventory_map: InventoryMap, assets: list[tuple[str, Row]], title: str) -> None:
        """Show the best crop of each of `assets`, given as (table, row)."""
        best_by_asset: dict[str, Row] = {}
        for table in {table for table, _ in assets}:
            rows = [
                row
                for asset_table, row in assets[:_MAX_CROP_COUNT]
                if asset_table == table and row.get("asset_id")
            ]
            for observation in read_asset_observations(inventory_map.inventory, table, rows):
                best_by_asset.setdefault(observation["asset_id"], observation)
        self.show_observations(title, "", list(best_by_asset.values()))


def _format_field(name: str, value: object) -> str:
    if name == "reviewed_at":
        return format_local_time(str(value))
    return format_value(value).replace("_", " ") if name in _ENUM_FIELDS else format_value(value)


def _render_html_table(rows: Iterable[tuple[str, str]]) -> str:
    row_template = "<tr><td style='color: gray; padding-right: 8px' nowrap>{}</td><td>{}</td></tr>"
    cells = "".join(row_template.format(escape(name), escape(text)) for name, text in rows)
    return f"<table cellspacing='0' cellpadding='1'>{cells}</table>"
