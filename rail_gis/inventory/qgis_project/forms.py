"""Each layer's attribute form, as QML, from the schema and the map's definition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from rail_gis.inventory.qgis_project.styles import format_style_name, read_map_definition, serialize_xml
from rail_gis.schema.definitions import Field, Layer

_IS_DECIDED_EXPRESSION = "status IN ('confirmed', 'rejected') OR site_visit"
_USER_NAME_EXPRESSION = (
    "coalesce(nullif(@cloud_username, ''), nullif(@user_full_name, ''), @user_account_name)"
)
# Filled in whenever a row is edited, so that a decision in a form also says who and when.
_UPDATE_EXPRESSIONS = {
    "reviewed_by": f"if({_IS_DECIDED_EXPRESSION}, {_USER_NAME_EXPRESSION}, reviewed_by)",
    "reviewed_at": f"if({_IS_DECIDED_EXPRESSION}, now(), reviewed_at)",
    "checked_by": f"if(answer IS NULL, NULL, {_USER_NAME_EXPRESSION})",
    "checked_at": "if(answer IS NULL, NULL, format_date(now(), 'yyyy-MM-ddTHH:mm:ss'))",
}
_THUMBNAIL_TEMPLATE = "[% coalesce('<img src=\"data:image/jpeg;base64,' || nullif({}, '') || '\">', '') %]"
_QGIS_NULL = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"


@dataclass(frozen=True)
class Relation:
    id: str
    name: str
    parent: str
    child: str
    parent_key: str
    child_key: str


def read_relations() -> list[Relation]:
    return [
        Relation(f"railgis:{parent}:{entry['child']}", entry["name"], parent, entry["child"], *entry["keys"])
        for entry in read_map_definition()["relations"]
        for parent in entry["parents"]
    ]


def format_field_label(name: str) -> str:
    unitless = name.removesuffix("_m")
    labels: dict[str, str] = read_map_definition()["forms"]["names"]
    return labels.get(name, format_style_name(unitless) + (" (m)" if unitless != name else ""))


def build_form_qml(layer: Layer, user_columns: Sequence[str]) -> str:
    """Build the attribute form of `layer`, including the `user_columns` that users added to its table."""
    root = Element("qgis", version="3.34.0", styleCategories="Fields|Forms|MapTips")
    widgets, aliases = SubElement(root, "fieldConfiguration"), SubElement(root, "aliases")
    defaults, editable = SubElement(root, "defaults"), SubElement(root, "editable")
    for field in layer.fields:
        kind, options = _select_widget(field)
        widget = SubElement(SubElement(widgets, "field", name=field.name), "editWidget", type=kind)
        add_option(SubElement(widget, "config"), options)
        SubElement(aliases, "alias", field=field.name, name=format_field_label(field.name))
        if field.name in _UPDATE_EXPRESSIONS:
            SubElement(
                defaults,
                "default",
                field=field.name,
                expression=_UPDATE_EXPRESSIONS[field.name],
                applyOnUpdate="1",
            )
        if field.name in read_map_definition()["forms"]["locked"]:
            SubElement(editable, "field", name=field.name, editable="0")
    SubElement(root, "editorlayout").text = "tablayout"
    relations = [relation for relation in read_relations() if relation.parent == layer.name]
    thumbnail_html = _build_thumbnail_html(layer, relations)
    _add_tabs(SubElement(root, "attributeEditorForm"), layer, user_columns, relations, thumbnail_html)
    SubElement(root, "mapTip").text = thumbnail_html
    return serialize_xml(root)


def add_option(parent: Element, value: Any, **name: str) -> None:
    """Append `value` to `parent` as a QGIS `Option` element."""
    kind = {dict: "Map", list: "List", bool: "bool", int: "int", str: "QString"}[type(value)]
    option = SubElement(parent, "Option", {"type": kind} | name)
    if isinstance(value, dict):
        for key, item in value.items():
            add_option(option, item, name=key)
    elif isinstance(value, list):
        for item in value:
            add_option(option, item)
    else:
        option.set("value", str(value).lower() if isinstance(value, bool) else str(value))


def _select_widget(field: Field) -> tuple[str, dict[str, Any]]:
    forms = read_map_definition()["forms"]
    if field.values:
        return "ValueMap", {
            "map": [{format_style_name(value): value} for value in field.values] + [{"": _QGIS_NULL}]
        }
    if field.name in forms["ranges"]:
        low, high = forms["ranges"][field.name]
        return "Range", {"AllowNull": True, "Min": low, "Max": high, "Step": 1, "Style": "SpinBox"}
    if field.type in ("DATE", "DATETIME"):
        display_format = "yyyy-MM-dd" if field.type == "DATE" else "yyyy-MM-dd HH:mm:ss"
        return "DateTime", {"allow_null": True, "calendar_popup": True, "display_format": display_format}
    kind = {"BOOLEAN": "CheckBox", "BLOB": "Binary"}.get(field.type, "TextEdit")
    return kind, {"IsMultiline": True} if field.name in forms["long"] else {}


def _build_thumbnail_html(layer: Layer, relations: list[Relation]) -> str | None:
    """Return rich text that shows the row's thumbnail or one of its observations', or None."""
    if "crop" in layer.field_names:
        return _THUMBNAIL_TEMPLATE.format("to_base64(crop)")
    evidence = [relation.id for relation in relations if relation.child == "observations"]
    return (
        _THUMBNAIL_TEMPLATE.format(f"relation_aggregate('{evidence[0]}', 'max', to_base64(crop))")
        if evidence
        else None
    )


def _add_tabs(
    form: Element,
    layer: Layer,
    user_columns: Sequence[str],
    relations: list[Relation],
    thumbnail_html: str | None,
) -> None:
    def add_tab(name: str) -> Element:
        return SubElement(form, "attributeEditorContainer", name=name, type="Tab", columnCount="1")

    names = [field.name for field in layer.fields if field.type != "BLOB"]
    configured_tabs: dict[str, list[str]] = read_map_definition()["forms"]["tabs"]
    configured_names = {name for listed in configured_tabs.values() for name in listed}
    tabs = {"Details": [name for name in names if name not in configured_names] + list(user_columns)}
    tabs |= {title: [name for name in listed if name in names] for title, listed in configured_tabs.items()}
    for title, fields in tabs.items():
        if fields:
            container = add_tab(title)
            if thumbnail_html and title == "Details":
                SubElement(
                    container, "attributeEditorTextElement", name="Crop", showLabel="0"
                ).text = thumbnail_html
            for name in fields:
                SubElement(container, "attributeEditorField", name=name, showLabel="1")
    for relation in relations:
        SubElement(
            add_tab(relation.name),
            "attributeEditorRelation",
            name=relation.id,
            relation=relation.id,
            relationWidgetTypeId="relation_editor",
            showLabel="0",
        )
