"""Reading the directory `styles/`: the map definition and the QML styles."""

import sqlite3
import tomllib
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from defusedxml.ElementTree import fromstring

from rail_gis.resources import get_resource_directory
from rail_gis.schema.asset_classes import ASSET_CLASSES, AssetClass

CLASS_KEY = "railgis:"  # starts the key of each rule that follows the data
# Okabe and Ito's colours and two of Paul Tol's. After one round they return with a stripe.
_PALETTE = ("#56b4e9", "#e69f00", "#009e73", "#332288", "#f0e442", "#d55e00", "#cc79a7", "#661100")
_OTHER_COLOR = "#666666"
_DEFAULT_GROUPS = {"flight": "Overhead line", "run": "Track"}
_STRIPES = (None, "#ffffff", "#000000")


@dataclass(frozen=True)
class StyleRule:
    """One legend entry. `where` is valid SQL after `register_style_functions`."""

    label: str
    where: str
    max_scale: float
    level: int  # higher is drawn later
    options: dict[str, str]  # of its last symbol layer, under QGIS's names; colours as #rrggbbaa


@dataclass(frozen=True)
class Style:
    """A layer's named QGIS style."""

    layer: str
    name: str
    qml: str

    @property
    def is_default(self) -> bool:
        default_names = {layer["table"]: layer.get("style") for layer in read_map_definition()["layers"]}
        return self.name == (default_names.get(self.layer) or "Default")

    def list_rules(self) -> list[StyleRule]:
        root = parse_xml(self.qml)
        rules = []
        for rule in root.iterfind("renderer-v2/rules/rule"):
            last = _get_symbol(root, rule)[-1]
            options = {prop.attrib["k"]: prop.attrib["v"] for prop in last.iterfind("prop")}
            options |= {
                name: _format_rgba(value) for name, value in options.items() if name.endswith("color")
            }
            scale, level = float(rule.get("scalemaxdenom", "inf")), int(last.attrib["pass"])
            rules.append(StyleRule(rule.attrib["label"], rule.get("filter", "1"), scale, level, options))
        return rules


@cache
def read_map_definition() -> dict[str, Any]:
    """Read `styles/map.toml`, and add a default entry for each asset class that it does not list."""
    definition = tomllib.loads((get_resource_directory("styles") / "map.toml").read_text("utf-8"))
    layers = definition["layers"]
    for name in sorted(ASSET_CLASSES.keys() - {layer["table"] for layer in layers}):
        group = _DEFAULT_GROUPS[ASSET_CLASSES[name].survey_kind]
        label = f"concat({_format_literal(ASSET_CLASSES[name].display_name.capitalize())}, ' ' || km_text)"
        index = [layer["group"] for layer in layers].index(group)
        layers.insert(index, {"table": name, "group": group, "label": label})
        for relation in definition["relations"]:
            if relation["keys"] == ["asset_id", "asset_id"]:
                relation["parents"].append(name)
    return definition


@cache
def read_styles() -> tuple[Style, ...]:
    """Read `LAYER.qml` and `LAYER.NAME.qml`, and generate a style for each asset class that has none."""
    styles = []
    for path in sorted(get_resource_directory("styles").glob("*.qml")):
        layer, _, name = path.stem.partition(".")
        root = fromstring(path.read_text("utf-8"), forbid_entities=False)
        styles.append(Style(layer, format_style_name(name or "default"), serialize_xml(root)))
    unstyled = sorted(ASSET_CLASSES.keys() - {style.layer for style in styles})
    return (*styles, *(build_default_style(ASSET_CLASSES[name]) for name in unstyled))


def build_default_style(asset_class: AssetClass) -> Style:
    """Build a point class's style from `styles/default_point.xml`, with one rule for each fault value."""
    template = (get_resource_directory("styles") / "default_point.xml").read_text("utf-8")
    root = parse_xml(template)
    rules = get_child(root, "renderer-v2/rules")
    rules[0].set("label", asset_class.display_name.capitalize())
    for value in asset_class.fault_values:
        where = f"condition = {_format_literal(value)} AND {rules[0].get('filter')}"
        SubElement(rules, "rule", symbol="fault", label=format_style_name(value), filter=where)
    return Style(asset_class.name, "Default", serialize_xml(root))


def register_style_functions(db: sqlite3.Connection) -> None:
    """Define QGIS's `now()` and `year(date)` on `db`, so that `StyleRule.where` runs as SQL."""
    db.create_function("now", 0, lambda: date.today().isoformat())
    db.create_function("year", 1, lambda iso_date: int(iso_date[:4]))


def build_categorized_style(name: str, fields: Sequence[str], value_rows: Sequence[Sequence[Any]]) -> Style:
    """Build a style for `rail_segments` with one class for each of `value_rows`, from the style `Rail age`.

    Colours are assigned in row order, so a later survey's classes do not change earlier ones.
    """
    (template,) = (style for style in read_styles() if style.name == "Rail age")
    root = parse_xml(template.qml)
    rules, symbols = get_child(root, "renderer-v2/rules"), get_child(root, "renderer-v2/symbols")
    *ages, unknown, _review = rules
    template_symbol, is_present_filter = (
        _get_symbol(root, ages[0]),
        unknown.attrib["filter"].partition(" AND ")[2],
    )
    for rule in ages:
        symbols.remove(_get_symbol(root, rule))
        rules.remove(rule)

    text = f"array_to_string(array_filter(array({', '.join(fields)}), @element IS NOT NULL), ' ')"
    labels = [" ".join(str(value) for value in row if value is not None) for row in value_rows]
    classes = []
    for class_index, (label, row) in enumerate(zip(labels, value_rows, strict=True)):
        terms = [f"{field} IS {_format_literal(value)}" for field, value in zip(fields, row, strict=True)]
        symbols.append(_build_class_symbol(template_symbol, class_index))
        attributes = {
            "symbol": f"class{class_index}",
            "label": label,
            "filter": " AND ".join([*terms, is_present_filter]),
        }
        classes.append(Element("rule", attributes, key=CLASS_KEY + repr(tuple(row))))
    # Matches values that are stored after the style, such as a user's edits, so they do not show as unknown.
    other_symbol = _build_class_symbol(template_symbol, 0)
    other_symbol.set("name", "other")
    get_child(other_symbol[-1], "prop[@k='line_color']").set("v", _OTHER_COLOR)
    symbols.append(other_symbol)
    other_filter = (
        f"coalesce({text}, '') NOT IN ({', '.join(map(_format_literal, ['', *labels]))}) "
        f"AND {is_present_filter}"
    )
    other = Element("rule", symbol="other", label="Other", filter=other_filter, key=f"{CLASS_KEY}other")
    rules[:0] = [*sorted(classes, key=lambda rule: rule.attrib["label"]), other]
    unknown_filter = f"coalesce({text}, '') = '' AND {is_present_filter}"
    unknown.attrib |= {"label": "Unknown", "filter": unknown_filter, "key": f"{CLASS_KEY}unknown"}
    get_child(root, ".//text-style").set("fieldName", f"coalesce(nullif({text}, ''), 'unknown')")
    return Style(template.layer, name, serialize_xml(root))


def format_style_name(name: str) -> str:
    return name.replace("_", " ").capitalize()


def parse_xml(text: str) -> Element:
    root: Element = fromstring(text)
    return root


def serialize_xml(root: Element) -> str:
    return "<!DOCTYPE qgis>\n" + tostring(root, encoding="unicode")


def get_child(parent: Element, path: str) -> Element:
    return next(parent.iterfind(path))


def _get_symbol(root: Element, rule: Element) -> Element:
    return get_child(root, f"renderer-v2/symbols/symbol[@name='{rule.get('symbol')}']")


def _build_class_symbol(template_symbol: Element, class_index: int) -> Element:
    symbol = deepcopy(template_symbol)
    symbol.set("name", f"class{class_index}")
    cycle, color_index = divmod(class_index, len(_PALETTE))
    get_child(symbol[-1], "prop[@k='line_color']").set("v", _PALETTE[color_index])
    if colour := _STRIPES[cycle % len(_STRIPES)]:
        stripe = deepcopy(symbol[-1])
        stripe.set("pass", "3")
        get_child(stripe, "prop[@k='line_color']").set("v", colour)
        get_child(stripe, "prop[@k='line_width']").set("v", "0.45")
        symbol.append(stripe)
    return symbol


def _format_literal(value: Any) -> str:
    """Format `value` as a literal of a QGIS expression."""
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"
    return "NULL" if value is None else str(value)


def _format_rgba(colour: str) -> str:
    return f"{colour}ff" if colour.startswith("#") else "#" + bytes(map(int, colour.split(","))).hex()
