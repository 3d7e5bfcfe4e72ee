"""The QGIS project: the template `styles/project.qgs`, filled with the map."""

from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from pyproj import CRS

from rail_gis.inventory.qgis_project.forms import add_option
from rail_gis.inventory.qgis_project.styles import Style, get_child, parse_xml, serialize_xml
from rail_gis.resources import get_resource_directory
from rail_gis.schema.layers import LAYERS

FILE_ENTRY = "properties/RailGis/File"  # the name that the inventory had when the project was written
MapDefinition = Mapping[str, Any]


def build_project_xml(
    definition: MapDefinition,
    styles: Sequence[Style],
    file_name: str,
    crs: CRS,
    extent: Sequence[float],
    initial_view: MapDefinition | None = None,
) -> str:
    """Build the project. `extent` is xmin, ymin, xmax, ymax.

    Each layer's first style is the active one, unless `initial_view` names another. The layers that this view
    shows are visible too.
    """
    root = parse_xml((get_resource_directory("styles") / "project.qgs").read_text("utf-8"))
    get_child(root, FILE_ENTRY).text = file_name
    for path in ("projectCrs", "mapcanvas/destinationsrs"):
        _add_crs(get_child(root, path), crs)
    _add_texts(
        get_child(root, "mapcanvas/extent"),
        **dict(zip(("xmin", "ymin", "xmax", "ymax"), extent, strict=False)),
    )
    active_styles = {}
    for layer in definition["layers"]:
        layer_styles = [style for style in styles if style.layer == layer["table"]]
        active_styles[layer["table"]] = layer_styles[0].name if layer_styles else "default"
        if initial_view:
            layer_styles.sort(key=lambda style: style.name != initial_view["styles"].get(style.layer))
        is_visible = not layer["hidden"] or bool(initial_view and layer["table"] in initial_view["shows"])
        source = f"./{file_name}|layername={layer['table']}"
        get_child(root, "projectlayers").append(_build_map_layer(layer, layer_styles, source, crs))
        _add_to_tree(get_child(root, "layer-tree-group"), {**layer, "hidden": not is_visible}, source)
    for relation in definition["relations"]:
        _add_relation(get_child(root, "relations"), relation)
    for view in definition["views"]:
        _add_theme(get_child(root, "visibility-presets"), view, definition, active_styles)
    return serialize_xml(root)


def _format_layer_id(table: str) -> str:
    return f"rail_gis_layer_{table}"


def _add_texts(parent: Element, **texts: object) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)


def _add_crs(parent: Element, crs: CRS) -> None:
    authority = crs.to_authority(min_confidence=100)
    system = SubElement(parent, "spatialrefsys", nativeFormat="Wkt")
    _add_texts(system, wkt=crs.to_wkt(), authid=":".join(authority or ()), description=crs.name)


def _build_map_layer(layer: MapDefinition, styles: Sequence[Style], source: str, crs: CRS) -> Element:
    table, geometry = layer["table"], LAYERS[layer["table"]].geometry
    element = _complete_style(layer, styles[0].qml if styles else "<qgis/>")
    element.tag = "maplayer"
    element.attrib |= {"type": "vector", "wkbType": (geometry or "NoGeometry").replace(" ", "")}
    _add_texts(
        element, id=_format_layer_id(table), datasource=source, layername=layer["title"], provider="ogr"
    )
    if geometry:
        _add_crs(SubElement(element, "srs"), crs)
    if styles:
        manager = SubElement(element, "map-layer-style-manager", current=styles[0].name)
        SubElement(manager, "map-layer-style", name=styles[0].name)
        for style in styles[1:]:
            SubElement(manager, "map-layer-style", name=style.name).append(_complete_style(layer, style.qml))
    return element


def _complete_style(layer: MapDefinition, qml: str) -> Element:
    """Add the form and other missing elements to `qml`, because QGIS resets them when it switches styles."""
    style, defaults = parse_xml(qml), parse_xml(layer["form"])
    _add_texts(defaults, previewExpression=layer["label"])
    style.extend([element for element in defaults if style.find(element.tag) is None])
    style[:] = [element for element in style if element.tag != "customproperties"]
    add_option(SubElement(style, "customproperties"), {"rail_gis/table": layer["table"]})
    style.attrib |= {"styleCategories": "AllStyleCategories", "readOnly": str(int(layer["derived"]))}
    return style


def _add_to_tree(tree: Element, layer: MapDefinition, source: str) -> None:
    group = tree.find(f"layer-tree-group[@name='{layer['group']}']")
    if group is None:
        group = SubElement(tree, "layer-tree-group", name=layer["group"], checked="Qt::Checked", expanded="0")
    is_open = layer["open"] and not layer["hidden"]
    if is_open:
        group.set("expanded", "1")
    SubElement(
        group,
        "layer-tree-layer",
        id=_format_layer_id(layer["table"]),
        name=layer["title"],
        source=source,
        providerKey="ogr",
        checked="Qt::Unchecked" if layer["hidden"] else "Qt::Checked",
        expanded=str(int(is_open)),
    )


def _add_relation(relations: Element, relation: MapDefinition) -> None:
    element = SubElement(
        relations,
        "relation",
        id=relation["id"],
        name=relation["name"],
        referencedLayer=_format_layer_id(relation["parent"]),
        referencingLayer=_format_layer_id(relation["child"]),
        strength="Association",
    )
    SubElement(
        element, "fieldRef", referencedField=relation["parent_key"], referencingField=relation["child_key"]
    )


def _add_theme(
    themes: Element, view: MapDefinition, definition: MapDefinition, active_styles: Mapping[str, str]
) -> None:
    theme = SubElement(themes, "visibility-preset", name=view["name"])
    for layer in definition["layers"]:
        table = layer["table"]
        if view["visible"].get(table, not layer["hidden"]):
            style = view["styles"].get(table, active_styles[table])
            SubElement(theme, "layer", id=_format_layer_id(table), style=style, visible="1")
