"""Symbols from the map's styles, so that the band diagram and the report match the map."""

import json
from dataclasses import dataclass

import pandas as pd

from rail_gis.inventory.qgis_project.styles import StyleRule, read_styles, register_style_functions
from rail_gis.inventory.storage.tables import Tables
from rail_gis.planning.inputs import PlanningInputs


@dataclass(frozen=True)
class Symbol:
    label: str
    colour: str  # #rrggbb
    shape: str = "line"  # or `stripes`, or a marker under QGIS's name


@dataclass(frozen=True)
class Symbology:
    """One style applied to some rows."""

    by_fid: dict[int, Symbol]
    legend: list[Symbol]  # those in use, in the style's order


_FALLBACK_SYMBOL = Symbol("Other", "#777777", "circle")


def read_symbologies(tables: Tables, inputs: PlanningInputs, orders: pd.DataFrame) -> dict[str, Symbology]:
    """Apply the styles to `inputs` and `orders`. The keys are `grade`, `age`, `faults`, `poles`, `orders`."""
    register_style_functions(tables.db)
    return {
        "grade": _apply_style(tables, "rail_segments", "Steel grade", inputs.rail_segments),
        "age": _apply_style(tables, "rail_segments", "Rail age", inputs.rail_segments),
        "faults": _apply_style(tables, "fasteners", "Default", inputs.faults),
        "poles": _apply_style(tables, "poles", "Default", inputs.poles),
        "orders": _apply_style(tables, "work_orders", "Default", orders),
    }


def _apply_style(tables: Tables, layer: str, name: str, rows: pd.DataFrame) -> Symbology:
    """Give each row the symbol of the first rule that matches it. Later rules only add overlays."""
    (style,) = (style for style in read_styles() if (style.layer, style.name) == (layer, name))
    rules = style.list_rules()
    symbols = [*map(_build_symbol, rules), _FALLBACK_SYMBOL]
    cases = " ".join(f"WHEN {rule.where} THEN {index}" for index, rule in enumerate(rules))
    classes = tables.db.execute(
        f"SELECT fid, CASE {cases} ELSE {len(rules)} END FROM {layer} "
        "WHERE fid IN (SELECT value FROM json_each(?))",
        [json.dumps(rows.index.tolist())],
    ).fetchall()
    return Symbology(
        {fid: symbols[index] for fid, index in classes},
        [symbols[index] for index in sorted({index for _, index in classes})],
    )


def _build_symbol(rule: StyleRule) -> Symbol:
    options = rule.options
    if "line_color" in options:
        return Symbol(rule.label, options["line_color"][:7], "stripes" if "customdash" in options else "line")
    return Symbol(rule.label, options["color"][:7], options["name"])
