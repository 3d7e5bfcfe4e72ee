"""The Map tab: views, chainage search, filters and the selected asset's details."""

from __future__ import annotations

from qgis.core import QgsExpression, QgsExpressionContext, QgsProject, QgsRectangle, QgsVectorLayer
from qgis.PyQt.QtCore import QTimer, pyqtBoundSignal
from qgis.PyQt.QtGui import QShowEvent
from qgis.PyQt.QtWidgets import QGridLayout, QPushButton, QSizePolicy, QWidget

from ..context import PluginContext
from ..data import layers
from ..data.map_definition import InventoryMap
from ..data.map_types import ViewDefinition
from ..data.queries import convert_feature_to_row, read_rows
from ..widgets.asset_details import AssetDetails
from ..widgets.inputs import create_button, create_tool_button
from ..widgets.layouts import ScrollPage, create_hbox
from .band_dock import BandDock
from .datasource_repair import DatasourceRepair
from .filters import RailFilters
from .km_search import KmSearch
from .select_tool import SelectTool

_HINT = "Select an asset on the map or in the band diagram to see its thumbnails, details and history."
_OTHER_SELECTABLE_TABLES = ("work_orders", "changes", "comparison", "spot_checks")
_MAX_FEATURE_COUNT = 40


class MapTab(ScrollPage):
    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._context, self._canvas = context, context.iface.mapCanvas()
        self._datasource_repair = DatasourceRepair()
        self._extent: QgsRectangle | None = None
        self._last_selected_layer_id = ""
        self.inventory_map: InventoryMap | None = None
        self.views: dict[str, QPushButton] = {}
        self._view_box = QWidget()
        QGridLayout(self._view_box, spacing=3).setContentsMargins(0, 0, 0, 0)
        self.km_search = KmSearch(context)
        self.filters = RailFilters(context)
        self.asset_details = AssetDetails(context, _HINT)
        self.band = BandDock(context, self._get_selectable_layers)
        self.tool = SelectTool(self._canvas, self._get_selectable_layers)
        self.select_button = create_button("Pick an asset", "/mActionIdentify.svg", self._toggle_tool)
        self.select_button.setCheckable(True)
        self.tool.setButton(self.select_button)
        zoom_button = create_tool_button(
            "Zoom to the inventory", "/mActionZoomToLayer.svg", self._zoom_to_inventory
        )
        tools = create_hbox(self.select_button, self.band.toggle_button, zoom_button)
        self.set_widgets(
            self._view_box,
            self.km_search,
            self.filters,
            tools,
            self.asset_details,
            expanding=self.asset_details,
        )

        # Deferred, because QGIS queues its own zoom when a project gets its first layers.
        self._zoom_timer = QTimer(self, singleShot=True, timeout=self._zoom_to_inventory)
        self._details_timer = QTimer(self, singleShot=True, timeout=self._show_selection)
        self._sync_timer = QTimer(self, singleShot=True, timeout=self._sync_with_project)
        self._canvas.selectionChanged.connect(self._on_selection_changed)
        self.filters.changed.connect(self.band.update_colors)
        for signal in self._get_project_signals():
            signal.connect(self._schedule_sync)
        context.inventory_selected.connect(self._on_inventory_selected)
        context.inventory_written.connect(self._on_inventory_written)
        self._on_inventory_selected()

    def unload(self) -> None:
        for timer in (self._zoom_timer, self._details_timer, self._sync_timer):
            timer.stop()
        for signal in self._get_project_signals():
            signal.disconnect(self._schedule_sync)
        self._canvas.selectionChanged.disconnect(self._on_selection_changed)
        self._canvas.unsetMapTool(self.tool)
        self.tool.deleteLater()
        self._datasource_repair.unload()
        self.band.unload()

    def set_view(self, name: str) -> None:
        if self.inventory_map:
            was_empty = not self.inventory_map.get_layers()
            self.inventory_map.set_view(name)
            self._sync_with_project()
            if was_empty:
                self._zoom_timer.start()
            self._show_empty_view_message(self.inventory_map, self.inventory_map.views[name])

    def _show_empty_view_message(self, inventory_map: InventoryMap, view: ViewDefinition) -> None:
        if "if_empty" in view and not read_rows(inventory_map.inventory, view["shows"][0], limit=1):
            self._context.show_message(view["if_empty"])

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._details_timer.start()

    def _get_project_signals(self) -> list[pyqtBoundSignal]:
        project = QgsProject.instance()
        return [project.layersRemoved, project.readProject, project.layerTreeRoot().visibilityChanged]

    def _on_inventory_selected(self) -> None:
        self._extent, self.inventory_map = None, None
        self._load_map()
        inventory = self._context.inventory
        if inventory and not self.inventory_map:  # `info` migrates the file and stores its map definition
            self._context.start_command(
                "Updating the inventory", ["info", inventory], lambda _: None, output_inventory=inventory
            )

    def _on_inventory_written(self) -> None:
        if self._context.inventory:
            layers.reload_layers(self._context.inventory)
        self._load_map()

    def _load_map(self) -> None:
        self.inventory_map = inventory_map = self._context.load_inventory_map()
        if inventory_map:
            is_new = not inventory_map.get_layers()
            if is_new:
                layers.add_layers(inventory_map.inventory, inventory_map.definition)
            inventory_map.update_style_classes()
            previous_extent, self._extent = self._extent, inventory_map.compute_extent()
            has_grown = (
                previous_extent and self._extent and not previous_extent.buffered(1).contains(self._extent)
            )
            if is_new or has_grown:
                self._zoom_timer.start()
        self._create_view_buttons()
        self.km_search.set_inventory_map(inventory_map)
        self.band.set_inventory_map(inventory_map)
        self._sync_with_project()

    def _create_view_buttons(self) -> None:
        views = self.inventory_map.views if self.inventory_map else {}
        if list(views) == list(self.views):
            return
        for old_button in self.views.values():
            old_button.setParent(None)
        self.views = {}
        for index, (name, view) in enumerate(views.items()):
            view_button = self.views[name] = create_button(name, "", lambda name=name: self.set_view(name))  # type: ignore[misc]
            view_button.setCheckable(True)
            view_button.setToolTip(view["about"])
            view_button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            is_odd_last = index == len(views) - 1 and index % 2 == 0
            self._view_box.layout().addWidget(view_button, index // 2, index % 2, 1, 2 if is_odd_last else 1)

    def _schedule_sync(self) -> None:
        self._sync_timer.start()

    def _sync_with_project(self) -> None:
        current = self.inventory_map and self.inventory_map.get_current_view()
        for name, view_button in self.views.items():
            view_button.setChecked(name == current)
        self.filters.set_inventory_map(self.inventory_map)
        self.band.update_colors()
        self._details_timer.start()

    def _zoom_to_inventory(self) -> None:
        if self.inventory_map and (extent := self.inventory_map.compute_extent()):
            layers.zoom_to_extent(
                self._canvas,
                next(filter(QgsVectorLayer.isSpatial, self.inventory_map.get_layers().values())),
                extent,
            )

    def _toggle_tool(self) -> None:
        if self._canvas.mapTool() is self.tool:
            self._canvas.unsetMapTool(self.tool)
        else:
            self._canvas.setMapTool(self.tool)

    def _get_selectable_layers(self) -> list[QgsVectorLayer]:
        return list(self._get_selectable_layers_by_table().values())

    def _get_selectable_layers_by_table(self) -> dict[str, QgsVectorLayer]:
        if not self.inventory_map:
            return {}
        other_layers = {
            table: layer
            for table, layer in self.inventory_map.get_layers().items()
            if table in _OTHER_SELECTABLE_TABLES
        }
        return other_layers | self.inventory_map.get_asset_layers()

    def _on_selection_changed(self, layer: QgsVectorLayer) -> None:
        if isinstance(layer, QgsVectorLayer) and layer.selectedFeatureCount():
            self._last_selected_layer_id = layer.id()
        self._details_timer.start()

    def _show_selection(self) -> None:
        if not self.isVisible():
            return
        selected = {
            table: layer
            for table, layer in self._get_selectable_layers_by_table().items()
            if layer.selectedFeatureCount()
        }
        if not (self.inventory_map and selected):
            self.asset_details.show_placeholder()
            return
        table = max(selected, key=lambda table: selected[table].id() == self._last_selected_layer_id)
        layer = selected[table]
        features = [layer.getFeature(fid) for fid in sorted(layer.selectedFeatureIds())[:_MAX_FEATURE_COUNT]]
        features = [feature for feature in features if feature.isValid()]
        if len(features) == 1:
            expression_context = QgsExpressionContext()
            expression_context.setFeature(features[0])
            title = QgsExpression(layer.displayExpression()).evaluate(expression_context)
            row = convert_feature_to_row(features[0])
            self.asset_details.show_row(self.inventory_map, table, row, str(title or layer.name()))
        else:
            title = f"{layer.name()}: {layer.selectedFeatureCount():,} selected"
            self.asset_details.show_assets(
                self.inventory_map, [(table, convert_feature_to_row(feature)) for feature in features], title
            )
