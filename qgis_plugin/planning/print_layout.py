"""A3 print layout with a map and a table of the open work orders."""

from __future__ import annotations

import cmath
import math
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsFeatureRequest,
    QgsLayoutFrame,
    QgsLayoutItem,
    QgsLayoutItemAttributeTable,
    QgsLayoutItemLabel,
    QgsLayoutItemLegend,
    QgsLayoutItemMap,
    QgsLayoutItemPage,
    QgsLayoutItemPicture,
    QgsLayoutItemScaleBar,
    QgsLayoutMeasurement,
    QgsLayoutMultiFrame,
    QgsLayoutPoint,
    QgsLayoutSize,
    QgsLayoutTable,
    QgsLayoutTableColumn,
    QgsLegendRenderer,
    QgsLegendStyle,
    QgsPointXY,
    QgsPrintLayout,
    QgsProject,
    QgsRectangle,
    QgsScaleBarSettings,
    QgsTextFormat,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QRectF, Qt
from qgis.PyQt.QtGui import QColor

from ..context import PluginContext, Severity
from ..data import layers
from ..data.layers import find_inventory_layers
from ..data.map_definition import InventoryMap
from ..data.queries import read_rows

_VIEW = "Work priority"
_BASE_TABLES = ("rail_segments", "km_posts", "routes")
_PLAN_PROPERTY = "rail_gis/plan"
_OPEN_ORDER_FILTER = "needed IS NOT 0 AND coalesce(state, 'open') IN ('open', 'scheduled')"
# Heading, expression and width in mm.
_COLUMNS = (
    ("Order", "order_id", 18),
    ("Priority", "array('at once', 'urgent', 'due', 'later')[priority - 1]", 15),
    ("Route, track, rail", "concat(route, ', ' || track, ', ' || rail)", 32),
    ("Chainage", "km_text", 34),
    ("Work", "action", 48),
    ("Reason", "reason", 158),
    ("Quantity", "format_number(quantity, 0) || if(unit = 'm', ' ', ' x ') || unit", 24),
    ("Cost", "concat(format_number(cost, 0) || ' ', if(cost IS NULL, '', currency))", 24),
    ("Year", "to_string(coalesce(planned_year, due_year))", 12),
)
_SUBTITLE = (
    "Planned on {date} with Rail GIS. Costs are estimates from the rules, whose default limits and prices "
    "are examples. Track without an order may not have been assessed: the report lists it."
)


def open_plan_layout(context: PluginContext) -> QgsPrintLayout | None:
    """Open the current plan's layout in the designer.

    An existing one is reused, to keep the user's changes.
    """
    inventory_map = context.load_inventory_map()
    if inventory_map is None:
        return None
    plans = read_rows(inventory_map.inventory, "plans")
    if not (plans and read_rows(inventory_map.inventory, "work_orders", _OPEN_ORDER_FILTER, limit=1)):
        context.show_message("There is no open work to print. Make a plan first.", Severity.WARNING)
        return None
    inventory_map.set_view(_VIEW)
    layers.add_layers(inventory_map.inventory, inventory_map.definition, _BASE_TABLES)
    key = repr(
        (
            inventory_map.get_layers()["work_orders"].id(),
            plans[0]["digest"],
            plans[0]["last_order"],
            plans[0]["planned_on"],
        )
    )
    manager = QgsProject.instance().layoutManager()
    layout = next(
        (layout for layout in manager.printLayouts() if layout.customProperty(_PLAN_PROPERTY) == key), None
    )
    if layout is None:
        layout = _build_layout(inventory_map, plans[0]["planned_on"])
        layout.setCustomProperty(_PLAN_PROPERTY, key)
        layout.setName(_make_unique_name(f"Plan: {inventory_map.inventory.stem}"))
        manager.addLayout(layout)
    context.iface.openLayoutDesigner(layout)
    return layout


def _make_unique_name(name: str) -> str:
    existing_names = {layout.name() for layout in QgsProject.instance().layoutManager().layouts()}
    return next(
        candidate
        for candidate in (name, *(f"{name} ({count + 2})" for count in range(len(existing_names))))
        if candidate not in existing_names
    )


def _build_layout(inventory_map: InventoryMap, planned_on: str) -> QgsPrintLayout:
    layout = QgsPrintLayout(QgsProject.instance())
    layout.initializeDefaults()
    layout.pageCollection().page(0).setPageSize("A3", QgsLayoutItemPage.Orientation.Landscape)
    orders = inventory_map.get_layers()["work_orders"]
    _add_label(
        layout,
        f"Maintenance plan: {inventory_map.inventory.stem}",
        _create_text_format(20, bold=True),
        QRectF(15, 10, 390, 11),
    )
    _add_label(layout, _SUBTITLE.format(date=planned_on), _create_text_format(8), QRectF(15, 21, 390, 5))
    map_item = _add_map(layout, inventory_map, QRectF(15, 28, 345, 115))
    _add_legend(layout, map_item, orders, QRectF(363, 28, 42, 70))
    _add_scale_and_north(layout, map_item)
    _add_table(layout, orders, QRectF(15, 148, 390, 137))
    return layout


def _create_text_format(size_pt: float, bold: bool = False) -> QgsTextFormat:
    text_format = QgsTextFormat()
    text_format.setFont(QgsApplication.font())
    text_format.setSize(size_pt)
    text_format.setForcedBold(bold)
    return text_format


def _add_item(layout: QgsPrintLayout, item: QgsLayoutItem, rect_mm: QRectF) -> None:
    layout.addLayoutItem(item)
    item.attemptMove(QgsLayoutPoint(rect_mm.x(), rect_mm.y()))
    item.attemptResize(QgsLayoutSize(rect_mm.width(), rect_mm.height()))


def _add_label(layout: QgsPrintLayout, text: str, text_format: QgsTextFormat, rect_mm: QRectF) -> None:
    label = QgsLayoutItemLabel(layout)
    label.setText(text.replace("[%", "[\N{ZERO WIDTH SPACE}%"))  # escape expression syntax
    label.setTextFormat(text_format)
    _add_item(layout, label, rect_mm)


def _add_map(layout: QgsPrintLayout, inventory_map: InventoryMap, rect_mm: QRectF) -> QgsLayoutItemMap:
    loaded, view = inventory_map.get_layers(), inventory_map.views[_VIEW]
    map_item = QgsLayoutItemMap(layout)
    _add_item(layout, map_item, rect_mm)
    map_item.setId("Map")
    map_item.setFrameEnabled(True)
    map_item.setFrameStrokeWidth(QgsLayoutMeasurement(0.2))
    map_item.setCrs(loaded["work_orders"].crs())
    inventory_layers = [layer for table, layer in loaded.items() if table in (*view["shows"], *_BASE_TABLES)]
    map_item.setLayers(inventory_layers + _find_background_layers(inventory_map.inventory))
    map_item.setKeepLayerSet(True)
    # Fix the styles, so that later view changes do not affect the layout.
    styles = {
        loaded[table].id(): loaded[table].styleManager().style(name).xmlData()
        for table, name in view["styles"].items()
    }
    map_item.setLayerStyleOverrides(styles)
    map_item.setKeepLayerStyles(True)
    _fit_map_to_orders(map_item, loaded["work_orders"])
    return map_item


def _find_background_layers(inventory: Path) -> list[QgsVectorLayer]:
    """Return the visible project layers that are not from `inventory`, such as an aerial photo."""
    inventory_layers, root = find_inventory_layers(inventory), QgsProject.instance().layerTreeRoot()
    return [
        layer
        for layer in root.layerOrder()
        if layer not in inventory_layers and root.findLayer(layer).isVisible()
    ]


def _fit_map_to_orders(map_item: QgsLayoutItemMap, orders: QgsVectorLayer) -> None:
    """Rotate `map_item` so that the orders' principal axis is horizontal, and zoom to them."""
    rows = [
        row
        for row in orders.getFeatures(QgsFeatureRequest().setFilterExpression(_OPEN_ORDER_FILTER))
        if row.hasGeometry()
    ]
    points = [complex(point.x(), point.y()) for row in rows for point in row.geometry().vertices()]
    if not points:
        return
    center = sum(points) / len(points)
    direction = cmath.rect(1, cmath.phase(sum((point - center) ** 2 for point in points)) / 2)
    rotated = [(point - center) / direction for point in points]
    box = layers.combine_extents(
        [QgsRectangle(point.real, point.imag, point.real, point.imag) for point in rotated]
    )
    map_center = center + complex(box.center().x(), box.center().y()) * direction
    aspect_ratio = map_item.rect().width() / map_item.rect().height()
    width_m = max(box.width() * 1.12, box.height() * 1.3 * aspect_ratio, 150)
    map_item.setMapRotation(math.degrees(cmath.phase(direction)))
    map_item.zoomToExtent(
        QgsRectangle.fromCenterAndSize(
            QgsPointXY(map_center.real, map_center.imag), width_m, width_m / aspect_ratio
        )
    )
    step = 10 ** (math.floor(math.log10(map_item.scale())) - 1) * 5
    map_item.setScale(math.ceil(map_item.scale() / step) * step)


def _add_legend(
    layout: QgsPrintLayout, map_item: QgsLayoutItemMap, orders: QgsVectorLayer, rect_mm: QRectF
) -> None:
    legend = QgsLayoutItemLegend(layout)
    legend.setLinkedMap(map_item)
    legend.setTitle("Priority")
    legend.setAutoUpdateModel(False)
    legend.model().rootGroup().clear()
    QgsLegendRenderer.setNodeLegendStyle(
        legend.model().rootGroup().addLayer(orders), QgsLegendStyle.Style.Hidden
    )
    legend.rstyle(QgsLegendStyle.Style.Title).setTextFormat(_create_text_format(11, bold=True))
    legend.rstyle(QgsLegendStyle.Style.SymbolLabel).setTextFormat(_create_text_format(8))
    legend.setSymbolWidth(11)
    legend.setSymbolHeight(5.5)
    _add_item(layout, legend, rect_mm)


def _add_scale_and_north(layout: QgsPrintLayout, map_item: QgsLayoutItemMap) -> None:
    north_arrow = QgsLayoutItemPicture(layout)
    north_arrow.setPicturePath(":/images/north_arrows/layout_default_north_arrow.svg")
    north_arrow.setLinkedMap(map_item)
    _add_item(layout, north_arrow, QRectF(366, 108, 16, 16))
    scale_bar = QgsLayoutItemScaleBar(layout)
    scale_bar.setLinkedMap(map_item)
    scale_bar.setStyle("Line Ticks Up")
    scale_bar.applyDefaultSize(
        Qgis.DistanceUnit.Kilometers if map_item.scale() > 50_000 else Qgis.DistanceUnit.Meters
    )
    scale_bar.setNumberOfSegments(1)
    scale_bar.setSegmentSizeMode(QgsScaleBarSettings.SegmentSizeMode.SegmentSizeFitWidth)
    scale_bar.setMinimumBarWidth(12)
    scale_bar.setMaximumBarWidth(32)
    scale_bar.setTextFormat(_create_text_format(8))
    scale_bar.setHeight(2)
    scale_bar.setLabelBarSpace(1)
    _add_item(layout, scale_bar, QRectF(364, 133, 40, 10))


def _add_table(layout: QgsPrintLayout, orders: QgsVectorLayer, rect_mm: QRectF) -> None:
    table = QgsLayoutItemAttributeTable(layout)
    layout.addMultiFrame(table)
    table.setVectorLayer(orders)
    table.setFilterFeatures(True)
    table.setFeatureFilter(_OPEN_ORDER_FILTER)
    table.setMaximumNumberOfFeatures(100_000)
    table.setColumns([_create_column(*column) for column in _COLUMNS])
    table.setSortColumns([_create_column("", field, 0) for field in ("priority", "due_year", "kind", "rank")])
    table.refreshAttributes()  # otherwise QGIS lays out the old rows in the new columns, and may crash
    table.setHeaderTextFormat(_create_text_format(8, bold=True))
    table.setContentTextFormat(_create_text_format(8))
    table.setHeaderMode(QgsLayoutTable.HeaderMode.AllFrames)
    table.setWrapBehavior(QgsLayoutTable.WrapBehavior.WrapText)
    table.setCellMargin(1.3)
    table.setVerticalGrid(False)
    table.setGridColor(QColor("#bbbbbb"))
    table.setGridStrokeWidth(0.15)
    _add_frame(layout, table, rect_mm, page=0)
    if table.totalSize().height() > rect_mm.height() + 0.1:
        page = QgsLayoutItemPage(layout)
        page.setPageSize(layout.pageCollection().page(0).pageSize())
        layout.pageCollection().addPage(page)
        _add_frame(layout, table, QRectF(rect_mm.x(), 15, rect_mm.width(), 267), page=1)
        table.setResizeMode(QgsLayoutMultiFrame.ResizeMode.RepeatUntilFinished)


def _add_frame(layout: QgsPrintLayout, table: QgsLayoutTable, rect_mm: QRectF, page: int) -> None:
    frame = QgsLayoutFrame(layout, table)
    frame.attemptResize(QgsLayoutSize(rect_mm.width(), rect_mm.height()))
    frame.attemptMove(QgsLayoutPoint(rect_mm.x(), rect_mm.y()), page=page)
    table.addFrame(frame)


def _create_column(heading: str, expression: str, width_mm: float) -> QgsLayoutTableColumn:
    column = QgsLayoutTableColumn(heading)
    column.setAttribute(expression)
    column.setWidth(width_mm)
    column.setVAlignment(Qt.AlignmentFlag.AlignTop)
    column.setHAlignment(
        Qt.AlignmentFlag.AlignRight if heading in ("Quantity", "Cost") else Qt.AlignmentFlag.AlignLeft
    )
    return column
