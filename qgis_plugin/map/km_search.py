"""Input that centers the map on a chainage."""

from __future__ import annotations

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
)
from qgis.PyQt.QtWidgets import QComboBox, QHBoxLayout, QLabel, QWidget

from ..context import PluginContext
from ..data.map_definition import InventoryMap
from ..data.queries import open_table, read_distinct_values
from ..engine.arguments import format_options
from ..engine.results import LocateResult
from ..widgets.inputs import create_button, create_text_input, limit_combo_width

_MAX_SCALE = 2000


class KmSearch(QWidget):  # type: ignore[misc]
    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._context = context
        self.route = limit_combo_width(QComboBox(toolTip="Route"))
        self.km = create_text_input(None, "12.345")
        self.km.setToolTip("Such as 12.345, 12,3 + 45, 12+345 or 7m 54ch")
        self.km.returnPressed.connect(self._locate_chainage)
        self.go_button = create_button("Go", "/mActionPanToSelected.svg", self._locate_chainage)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (QLabel("Route"), self.route, QLabel("km"), self.km, self.go_button):
            layout.addWidget(widget, int(widget in (self.route, self.km)))

    def set_inventory_map(self, inventory_map: InventoryMap | None) -> None:
        selected_route = self.route.currentText()
        self.route.clear()
        self.route.addItems(
            read_distinct_values(open_table(inventory_map.inventory, "routes"), "route")
            if inventory_map
            else []
        )
        self.route.setCurrentText(selected_route)
        self.setEnabled(self.route.count() > 0)

    def _locate_chainage(self) -> None:
        if self.km.text().strip():
            arguments = format_options(route=self.route.currentText(), km=self.km.text())
            self._context.show_message("")
            self._context.start_query(["locate", self._context.inventory, *arguments], self._center_map)

    def _center_map(self, location: LocateResult) -> None:
        canvas, wgs84 = self._context.iface.mapCanvas(), QgsCoordinateReferenceSystem("EPSG:4326")
        point = QgsPointXY(location["lon"], location["lat"])
        transform = QgsCoordinateTransform(
            wgs84, canvas.mapSettings().destinationCrs(), QgsProject.instance()
        )
        canvas.setCenter(transform.transform(point))
        canvas.zoomScale(min(canvas.scale(), _MAX_SCALE))
        canvas.flashGeometries([QgsGeometry.fromPointXY(point)], wgs84)
