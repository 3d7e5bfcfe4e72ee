"""Creation, look-up and selection of an inventory's layers in the QGIS project."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from hashlib import sha256
from operator import or_
from pathlib import Path

from qgis.core import (
    QgsFeatureRequest,
    QgsLayerTreeGroup,
    QgsMapLayer,
    QgsProject,
    QgsProviderRegistry,
    QgsRectangle,
    QgsRelation,
    QgsVectorLayer,
)
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtXml import QDomDocument

from .map_types import LayerDefinition, MapDefinition, RelationDefinition
from .queries import Row, open_table, read_internal_rows, read_rows, require_table

_REQUIRED_TABLES = ("surveys", "rail_segments")
_TABLE_PROPERTY = "rail_gis/table"
_GROUP_PROPERTY = "rail_gis/group"
_RELATION_PREFIX = "railgis:"
_ZOOM_MARGIN_FACTOR = 1.15
_MIN_EXTENT_M = 30.0


def check_inventory(path: Path) -> None:
    """Raise `DatabaseError` with the cause if `path` cannot be read as an inventory."""
    for table in _REQUIRED_TABLES:
        require_table(path, table)


def is_inventory(path: Path) -> bool:
    return path.is_file() and all(open_table(path, table).isValid() for table in _REQUIRED_TABLES)


def read_map_definition(inventory: Path) -> MapDefinition | None:
    """Return the stored map definition, or None if the inventory has none."""
    rows = read_internal_rows(inventory, "map", "name", "definition")
    return json.loads(rows[0]["value"]) if rows else None


def find_project_layers(inventory: Path) -> dict[str, QgsVectorLayer]:
    """Return the inventory's map layers by table name, whether loaded by the plugin or by a project."""
    layers = [
        layer
        for layer in find_inventory_layers(inventory)
        if layer.customProperty(_TABLE_PROPERTY) and layer.isValid()
    ]
    return {layer.customProperty(_TABLE_PROPERTY): layer for layer in layers}


def find_project_layer(inventory: Path, table: str) -> QgsVectorLayer | None:
    return find_project_layers(inventory).get(table)


def add_layers(inventory: Path, definition: MapDefinition, tables: Collection[str] | None = None) -> None:
    """Add the layers of `tables` (default: all) that are not yet in the project."""
    loaded = find_project_layers(inventory)
    requested = {
        entry["table"]: entry
        for entry in definition["layers"]
        if (tables is None or entry["table"] in tables) and entry["table"] not in loaded
    }
    if not requested:
        return
    added = {table: layer for table in requested if (layer := open_table(inventory, table)).isValid()}
    top_group = _get_top_group(loaded.values(), inventory)
    QgsProject.instance().addMapLayers(list(added.values()), False)
    loaded |= added
    # Relation IDs are project-wide, and a project may contain several inventories.
    prefix = f"{_RELATION_PREFIX}{sha256(str(inventory).encode()).hexdigest()[:8]}:"
    for relation in definition["relations"]:
        related_tables = {relation["parent"], relation["child"]}
        if related_tables <= loaded.keys() and related_tables & added.keys():
            _add_relation(relation, prefix, loaded)
    styles = read_rows(inventory, "layer_styles")
    for table, layer in added.items():
        _configure_layer(layer, requested[table], prefix, styles)
        _add_to_layer_tree(top_group, requested[table], layer)


def reload_layers(inventory: Path, tables: Collection[str] | None = None) -> None:
    """Reload the layers of `tables` (default: all). Unsaved edits are preserved."""
    for layer in find_inventory_layers(inventory):
        if tables is None or layer.customProperty(_TABLE_PROPERTY) in (None, *tables):
            layer.reload()
            if tables is None:
                layer.updateExtents()
            layer.triggerRepaint()


def apply_qml(layer: QgsVectorLayer, qml: str) -> None:
    """Import only the style categories that `qml` declares. By default, QGIS resets the others."""
    document, table = QDomDocument(), layer.customProperty(_TABLE_PROPERTY)
    document.setContent(qml)
    names = document.documentElement().attribute("styleCategories", "AllStyleCategories").split("|")
    categories = [getattr(QgsMapLayer.StyleCategory, name, None) for name in names]
    layer.importNamedStyle(document, reduce(or_, filter(None, categories)))
    layer.setCustomProperty(_TABLE_PROPERTY, table)


def add_style(layer: QgsVectorLayer, name: str, qml: str) -> None:
    """Add a named style to `layer` and activate it.

    It is a copy of the current style, so it keeps the form.
    """
    layer.styleManager().addStyleFromLayer(name)
    layer.styleManager().setCurrentStyle(name)
    apply_qml(layer, qml)


def zoom_to_extent(canvas: QgsMapCanvas, layer: QgsVectorLayer, extent: QgsRectangle) -> None:
    """Zoom `canvas` to `extent`, which is in the CRS of `layer`, plus a margin."""
    if not QgsProject.instance().crs().isValid():
        QgsProject.instance().setCrs(layer.crs())
    canvas.setDestinationCrs(QgsProject.instance().crs())
    extent = QgsRectangle(extent)
    extent.combineExtentWith(QgsRectangle.fromCenterAndSize(extent.center(), _MIN_EXTENT_M, _MIN_EXTENT_M))
    extent.scale(_ZOOM_MARGIN_FACTOR)
    canvas.zoomToFeatureExtent(canvas.mapSettings().layerExtentToOutputExtent(layer, extent))


def select_and_zoom(canvas: QgsMapCanvas, layer: QgsVectorLayer, fids: Sequence[int]) -> None:
    """Select the features `fids` of `layer`, and zoom `canvas` to them."""
    layer.selectByIds(list(fids))
    features = layer.getFeatures(QgsFeatureRequest().setFilterFids(list(fids)).setNoAttributes())
    if boxes := [feature.geometry().boundingBox() for feature in features if feature.hasGeometry()]:
        zoom_to_extent(canvas, layer, combine_extents(boxes))


def combine_extents(boxes: Sequence[QgsRectangle]) -> QgsRectangle:
    west, south = min(box.xMinimum() for box in boxes), min(box.yMinimum() for box in boxes)
    return QgsRectangle(
        west, south, max(box.xMaximum() for box in boxes), max(box.yMaximum() for box in boxes)
    )


def _configure_layer(
    layer: QgsVectorLayer, layer_definition: LayerDefinition, relation_prefix: str, styles: list[Row]
) -> None:
    layer.setName(layer_definition["title"])
    layer.setCustomProperty(_TABLE_PROPERTY, layer_definition["table"])
    layer.setDisplayExpression(layer_definition["label"])
    layer.setReadOnly(layer_definition["derived"])
    apply_qml(layer, layer_definition["form"].replace(_RELATION_PREFIX, relation_prefix))
    layer_styles = [style for style in styles if style["f_table_name"] == layer_definition["table"]]
    initial_style = layer.styleManager().currentStyle()
    for style in sorted(layer_styles, key=lambda style: bool(style["useAsDefault"])):
        add_style(layer, style["styleName"], style["styleQML"])
    if layer_styles and initial_style not in (style["styleName"] for style in layer_styles):
        layer.styleManager().removeStyle(initial_style)


def _get_top_group(loaded: Collection[QgsVectorLayer], inventory: Path) -> QgsLayerTreeGroup:
    root = QgsProject.instance().layerTreeRoot()
    for node in filter(None, map(root.findLayer, loaded)):
        return node.parent().parent() or root
    for group in root.findGroups(True):
        if group.customProperty(_GROUP_PROPERTY) == str(inventory):
            return group
    group = root.insertGroup(0, f"Rail GIS: {inventory.stem}")
    group.setCustomProperty(_GROUP_PROPERTY, str(inventory))
    return group


def _add_to_layer_tree(
    top_group: QgsLayerTreeGroup, layer_definition: LayerDefinition, layer: QgsVectorLayer
) -> None:
    group = top_group.findGroup(layer_definition["group"])
    if group is None:
        group = top_group.addGroup(layer_definition["group"])
        group.setExpanded(False)
    is_expanded = layer_definition["open"] and not layer_definition["hidden"]
    group.setExpanded(group.isExpanded() or is_expanded)
    node = group.addLayer(layer)
    node.setItemVisibilityChecked(not layer_definition["hidden"])
    node.setExpanded(is_expanded)


def _add_relation(definition: RelationDefinition, prefix: str, layers: dict[str, QgsVectorLayer]) -> None:
    relation = QgsRelation()
    relation.setId(definition["id"].replace(_RELATION_PREFIX, prefix))
    relation.setName(definition["name"])
    relation.setReferencedLayer(layers[definition["parent"]].id())
    relation.setReferencingLayer(layers[definition["child"]].id())
    relation.addFieldPair(definition["child_key"], definition["parent_key"])
    QgsProject.instance().relationManager().addRelation(relation)


def select_exclusively(
    layers: list[QgsVectorLayer], target_layer: QgsVectorLayer | None, fids: list[int]
) -> None:
    for layer in layers:
        if layer is not target_layer:
            layer.removeSelection()
    if target_layer:
        target_layer.selectByIds(fids)


def find_inventory_layers(inventory: Path) -> list[QgsVectorLayer]:
    """Return all project layers whose source is `inventory`, including those that the user added."""
    return [layer for layer, path, _ in _iter_file_layers() if path == inventory]


def find_files_with_table(table: str) -> list[Path]:
    """Return the source file of each project layer that reads a table named `table`."""
    return [path for _, path, name in _iter_file_layers() if name == table]


def _iter_file_layers() -> Iterator[tuple[QgsVectorLayer, Path, str | None]]:
    for layer in QgsProject.instance().mapLayers().values():
        if layer.providerType() == "ogr":
            uri_parts = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
            yield layer, Path(uri_parts["path"]), uri_parts.get("layerName")
