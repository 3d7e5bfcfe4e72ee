"""Form for loading a route from a project layer."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsProject,
    QgsProviderRegistry,
    QgsProviderSublayerDetails,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)
from qgis.gui import QgsFieldComboBox, QgsMapLayerComboBox, QgsProjectionSelectionWidget
from qgis.PyQt.QtWidgets import QCheckBox, QFileDialog, QGroupBox, QWidget

from ..algorithms.specs import get_option_choices
from ..context import PluginContext, Severity
from ..data.layers import find_inventory_layers
from ..engine.arguments import format_crs, format_options
from ..engine.client import run_command
from ..engine.input_files import write_features
from ..engine.paths import require_engine_program
from ..engine.process_runner import ProgressMonitor, TaskError
from ..engine.results import RouteResult
from ..settings import read_setting, write_setting
from ..widgets.inputs import (
    LayerInput,
    PathInput,
    create_button,
    create_choice_input,
    create_label,
    create_text_input,
    create_tool_button,
    limit_combo_width,
)
from ..widgets.layouts import add_form_layout, create_collapsed_group, create_hbox, create_vbox

_MAX_ROUTE_COUNT = 6
# The engine reads these itself, since a layer would lose their stations, tags or arcs.
_ENGINE_SUFFIXES = (".osm", ".pbf", ".xml", ".landxml", ".dxf")
_ENGINE_FILE_FILTER = (
    f"OpenStreetMap, LandXML or DXF ({' '.join('*' + suffix for suffix in _ENGINE_SUFFIXES)})"
)
_OPTION_LABELS = {
    "id-field": "ID field",
    "from-field": "From-km field",
    "to-field": "To-km field",
    "posts": "Km posts",
    "km-field": "Posts' km field",
    "track-field": "Track field",
    "start-km": "Start km",
    "unit": "Unit",
    "crs": "CRS",
}


class RouteForm(QGroupBox):  # type: ignore[misc]
    def __init__(self, context: PluginContext, on_load: Callable[[], None], hint: str) -> None:
        """`on_load` handles the button, and `hint` is shown while the inventory has no route."""
        super().__init__("Route")
        self._context, self._hint = context, hint
        self.summary_label = create_label()
        self.lines = LayerInput(Qgis.LayerFilter.LineLayer, "Choose the layer of centrelines")
        self.file = PathInput(None, "GetFile", "", _ENGINE_FILE_FILTER)
        self.crs = QgsProjectionSelectionWidget()
        self.crs.setOptionVisible(QgsProjectionSelectionWidget.CrsOption.CrsNotSet, True)
        self.crs.setNotSetText("As the file states")
        self.crs.setCrs(QgsCoordinateReferenceSystem())
        self._file_inputs = add_form_layout(
            QWidget(), [("File", self.file), (_OPTION_LABELS["crs"], self.crs)]
        )
        self.posts = LayerInput(Qgis.LayerFilter.PointLayer, "None")
        self.selected_only = QCheckBox("Selected lines only")
        self.fields = {name: _create_field_input(name, self.lines) for name in ("id", "from", "to", "track")}
        self.fields["km"] = _create_field_input("km", self.posts)
        self.start_km = create_text_input(None, "For a line without km")
        self.unit = create_choice_input(
            "route/unit",
            {"": "km"} | {unit: unit for unit in get_option_choices("route", "unit") if unit != "km"},
        )
        self.load_button = create_button("Load the route now", "/mActionAddLayer.svg", on_load)
        inputs = {f"{name}-field": combo for name, combo in self.fields.items()}
        inputs |= {"posts": create_hbox(self.posts, self._create_browse_button(Qgis.GeometryType.Point))}
        inputs |= {"start-km": self.start_km, "unit": self.unit}
        rows = [(label, inputs[option]) for option, label in _OPTION_LABELS.items() if option in inputs]
        note = create_label("Fields with standard names, such as route, km_from and km_to, are detected.")
        self._advanced_group = create_collapsed_group(
            "Fields, km posts and units", [("", note), *rows, ("", self.selected_only)]
        )
        self._details = create_vbox(self._file_inputs, self._advanced_group, self.load_button)
        line_input = create_hbox(
            self.lines, self._create_browse_button(Qgis.GeometryType.Line, Qgis.GeometryType.Point)
        )
        add_form_layout(self, [("", create_vbox(self.summary_label, line_input, self._details))])
        for signal in (self.lines.layerChanged, self.posts.layerChanged, self.file.fileChanged):
            signal.connect(self._update_visibility)
        self.lines.layerChanged.connect(lambda layer: self.file.set_path(None) if layer else None)
        self._update_visibility()
        self.show_routes([])

    def has_input(self) -> bool:
        """Return whether centrelines, a route file or km posts are selected."""
        return bool(self.lines.currentLayer() or self.file.get_path() or self.posts.currentLayer())

    def _update_visibility(self) -> None:
        self._details.setVisible(self.has_input())
        self._file_inputs.setVisible(self.file.get_path() is not None)

    def show_routes(self, routes: list[str]) -> None:
        overflow_text = (
            f" and {len(routes) - _MAX_ROUTE_COUNT} more" if len(routes) > _MAX_ROUTE_COUNT else ""
        )
        self.summary_label.setText(
            f"In the inventory: {', '.join(routes[:_MAX_ROUTE_COUNT])}{overflow_text}. "
            "A layer adds or replaces a route."
            if routes
            else self._hint
        )
        inventory_layers = find_inventory_layers(self._context.inventory) if self._context.inventory else []
        for combo in (self.lines, self.posts):
            combo.setExceptedLayerList(inventory_layers)

    def start_loading(self, inventory: Path, on_success: Callable[[RouteResult], None]) -> None:
        """Load the selected route into `inventory` as the foreground task, then clear the selection."""

        def on_route_loaded(route: RouteResult) -> None:
            for combo in (self.lines, self.posts):
                combo.clear_selection()
            self.file.set_path(None)
            on_success(route)

        layer = self.lines.currentLayer()
        if layer and self.selected_only.isChecked() and not layer.selectedFeatureCount():
            self._context.show_message(f"No line of {layer.name()} is selected.", Severity.WARNING)
        else:
            self._context.start_task(
                "Loading the route",
                self.create_load_function(inventory),
                on_route_loaded,
                output_inventory=inventory,
            )

    def create_load_function(self, inventory: Path) -> Callable[[ProgressMonitor], RouteResult]:
        """Return a function, safe on a worker thread, that loads the selected route into `inventory`."""
        file, lines, posts = self.file.get_path(), self.lines.currentLayer(), self.posts.currentLayer()
        exporters = {}  # the centrelines first; without them, the posts are the engine's only input
        if lines:
            exporters["lines"] = _create_layer_exporter(lines, selected_only=self.selected_only.isChecked())
        if posts:
            exporters["posts"] = _create_layer_exporter(posts)
        fields = {f"{name}_field": combo.currentField() for name, combo in self.fields.items()}
        arguments = format_options(
            output=inventory,
            start_km=self.start_km.text(),
            unit=self.unit.currentData(),
            crs=file and format_crs(self.crs.crs()),
            **fields,
        )

        def load_route(monitor: ProgressMonitor) -> RouteResult:
            with TemporaryDirectory() as temporary_directory:
                exported_paths = [
                    export(Path(temporary_directory, name)) for name, export in exporters.items()
                ]
                source, *others = [file, *exported_paths] if file else exported_paths
                command = ["route", source, *arguments, *format_options(posts=others[0] if others else None)]
                try:
                    return cast(
                        "RouteResult", run_command(require_engine_program(), command, monitor, inventory)
                    )
                except TaskError as error:
                    raise TaskError(_reword_engine_error(str(error), exported_paths), error.log) from None

        return load_route

    def add_file(self, path: Path, *geometry_types: Qgis.GeometryType) -> None:
        """Select the file `path`, or add its layers of the first of `geometry_types` that it has."""
        if path.suffix.lower() in _ENGINE_SUFFIXES and Qgis.GeometryType.Line in geometry_types:
            self.lines.clear_selection()
            self.crs.setCrs(QgsCoordinateReferenceSystem())
            self.file.set_path(path)
            return
        project = QgsProject.instance()
        sublayers = QgsProviderRegistry.instance().querySublayers(
            str(path), Qgis.SublayerQueryFlag.ResolveGeometryType
        )
        layer_options = QgsProviderSublayerDetails.LayerOptions(project.transformContext())
        layers = [
            sublayer.toLayer(layer_options)
            for sublayer in sublayers
            if sublayer.type() == Qgis.LayerType.Vector
        ]
        for geometry_type in geometry_types:
            if matching_layers := [layer for layer in layers if layer.geometryType() == geometry_type]:
                combo = self.lines if geometry_type == Qgis.GeometryType.Line else self.posts
                combo.setLayer(project.addMapLayers(matching_layers)[0])
                if combo is self.posts:
                    self._advanced_group.setCollapsed(False)
                return
        expected = " or ".join(f"{geometry_type.name.lower()}s" for geometry_type in geometry_types)
        self._context.show_message(f"{path} has no {expected} that QGIS can read.", Severity.ERROR)

    def _create_browse_button(self, *geometry_types: Qgis.GeometryType) -> QWidget:
        def browse_for_file() -> None:
            filters = f"{QgsProviderRegistry.instance().fileVectorFilters()};;{_ENGINE_FILE_FILTER}"
            path, _ = QFileDialog.getOpenFileName(self, "Add a layer", read_setting("route/file"), filters)
            if path:
                write_setting("route/file", path)
                self.add_file(Path(path), *geometry_types)

        return create_tool_button("Add a file to the project", "/mActionFileOpen.svg", browse_for_file)


def _create_field_input(name: str, layer_input: QgsMapLayerComboBox) -> QgsFieldComboBox:
    combo = limit_combo_width(QgsFieldComboBox())
    combo.setAllowEmptyFieldName(True)

    def set_layer(layer: QgsVectorLayer | None) -> None:
        combo.setLayer(layer)
        combo.setField(read_setting(f"route/{name}_field"))

    layer_input.layerChanged.connect(set_layer)
    combo.activated.connect(lambda: write_setting(f"route/{name}_field", combo.currentField()))
    return combo


def _create_layer_exporter(layer: QgsVectorLayer, *, selected_only: bool = False) -> Callable[[Path], Path]:
    source, name = QgsVectorLayerFeatureSource(layer), layer.name()
    schema = layer.fields(), layer.wkbType(), layer.crs()
    request = QgsFeatureRequest(layer.selectedFeatureIds()) if selected_only else QgsFeatureRequest()
    return lambda directory: write_features(directory, name, source.getFeatures(request), *schema)


def _reword_engine_error(message: str, exported_paths: list[Path]) -> str:
    """Replace temporary paths with layer names, and CLI options with the form's labels."""
    for exported_path in exported_paths:
        message = message.replace(str(exported_path), f"The layer {exported_path.stem}")
    for option, label in _OPTION_LABELS.items():
        message = message.replace(f"--{option}", f"“{label}”")
    return message
