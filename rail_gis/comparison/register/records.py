"""Parsing a register's attribute cells, and inferring each row's asset type."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import shapely

from rail_gis.comparison.register.reader import RegisterFile
from rail_gis.comparison.register.value_aliases import is_unknown, parse_asset_type, parse_side, parse_year
from rail_gis.io.tables import AMBIGUOUS_NUMBER

RAIL_TEXT_FIELDS = ("mill", "steel_grade", "profile")
_RAIL_ONLY_FIELDS = {"km_to", "steel_grade", "tonnage_mgt"}
_FORMULA_ESCAPE = re.compile(r"^'(?='*[-=+@])")
_MAX_TONNAGE_MGT = 10_000  # three times the service life of rail on the heaviest lines
_MAX_HEIGHT_M = 40  # a greater value is an elevation above sea level


def parse_entries(register: RegisterFile) -> pd.DataFrame:
    """Return each row's attributes, indexed by line number. An unreadable value is null, with a warning."""
    entries = pd.DataFrame({name: _mask_unknown(register.get_text_column(name)) for name in RAIL_TEXT_FIELDS})
    # An export puts an apostrophe before what a spreadsheet would compute.
    entries["owner_id"] = map_distinct_texts(
        register.get_text_column("owner_id"), lambda text: _FORMULA_ESCAPE.sub("", text)
    )
    for name in ("year", "laid_year"):
        entries[name] = map_distinct_texts(_mask_unknown(register.get_text_column(name)), parse_year).astype(
            float
        )
        warn_unreadable(register, name, entries[name].isna())
    entries["tonnage_mgt"] = _parse_tonnage_mgt(register)
    offset_m, height_m = (parse_number_column(register, name) for name in ("offset_m", "height_m"))
    entries["height_m"] = height_m.where(height_m.between(0, _MAX_HEIGHT_M, inclusive="right"))
    return entries.assign(**_parse_rail_and_side(register, offset_m))


def format_row_warning(lines: pd.Index, cause: str) -> str:
    """Return a message that names the first of `lines` and counts them."""
    return f"Line {lines[0]}: {cause}" + (f" (one of {len(lines)} such rows)." if len(lines) > 1 else ".")


def map_distinct_texts(texts: pd.Series, parse: Callable[[str], Any]) -> pd.Series:
    """Apply `parse` once to each distinct text. A null cell gives None."""
    codes, distinct = pd.factorize(texts)
    values = np.fromiter([*map(parse, distinct), None], object)  # code -1 selects None
    return pd.Series(values[codes], texts.index, object)


def resolve_asset_types(register: RegisterFile, layer: str | None) -> pd.DataFrame:
    """Return each row's `layer` and `kind`.

    They come from its `type` cell, else from `layer`, else from the columns present and the names of the
    sheet, the file and the ID column. The layer is None for an unknown type, and in all rows if there is
    no evidence.
    """
    types = register.get_text_column("type")
    layers = map_distinct_texts(types, lambda text: parse_asset_type(text)[0])
    kinds = map_distinct_texts(types, lambda text: parse_asset_type(text)[1])
    id_heading = re.sub(r"(?i)equipment", "", register.headings.get("owner_id", ""))
    hints = [parse_asset_type(text) for text in (register.sheet, register.path.stem, id_heading)]
    hinted_layer, kind = next((hint for hint in hints if hint[0] and layer in (None, hint[0])), (None, None))
    is_rail = _lists_rail_segments(register)
    # In a register of rail segments, `type` is the construction, such as `welded`, and not the asset type.
    if is_rail and not (layers == "rail_segments").any() and layer in (None, "rail_segments"):
        layers[:] = kinds[:] = None
    default_layer = layer or ("rail_segments" if is_rail and layers.isna().all() else hinted_layer)
    takes_default = layers.isna() & (types.isna() | bool(layer) | (layers.dropna() == default_layer).all())
    layers[takes_default] = default_layer
    kinds[takes_default] = kind if default_layer == "equipment" else None
    return pd.DataFrame({"layer": layers, "kind": kinds})


def _lists_rail_segments(register: RegisterFile) -> bool:
    """Return whether the register has line geometry, or columns that only rail segments have."""
    fields = set(register.headings)
    shapes = register.geometries
    has_lines = shapes is not None and (shapely.get_dimensions(shapes.to_numpy()) == 1).any()
    has_lines |= any("LINESTRING" in text.upper() for text in register.get_text_column("wkt").dropna())
    return bool(
        has_lines
        or fields & _RAIL_ONLY_FIELDS
        or fields >= {"profile", "rail"}
        or fields >= {"km_from", "length_m"}
    )


def _mask_unknown(texts: pd.Series) -> pd.Series:
    return map_distinct_texts(texts, lambda text: None if is_unknown(text) else text)


def warn_unreadable(register: RegisterFile, field: str, mask: pd.Series, cause: str = "") -> None:
    """Warn that the cells of `field` in `mask` count as unknown, unless they are empty."""
    if len(texts := _mask_unknown(register.get_text_column(field)[mask]).dropna()):
        cell = f"{register.headings[field]} '{texts.iloc[0]:.40}'"
        cause = f"counts as unknown. It {cause}" if cause else "cannot be read, and counts as unknown"
        register.warnings.append(format_row_warning(texts.index, f"{cell} {cause}"))


def parse_number_column(register: RegisterFile, field: str) -> pd.Series:
    """Return the numbers in `field`, by line number. An unreadable one is NaN, with a warning."""
    index = register.table.cells.index
    if field not in register.table:
        return pd.Series(np.nan, index)
    values, is_ambiguous = (pd.Series(array, index) for array in register.table.parse_numbers(field))
    warn_unreadable(register, field, is_ambiguous, AMBIGUOUS_NUMBER)
    warn_unreadable(register, field, values.isna() & ~is_ambiguous)
    return values


def _parse_tonnage_mgt(register: RegisterFile) -> pd.Series:
    tonnage = parse_number_column(register, "tonnage_mgt")
    is_excessive = tonnage > _MAX_TONNAGE_MGT
    cause = "is too much for million gross tonnes. Divide tonnes by a million"
    if 2 * is_excessive.sum() > (tonnage > 0).sum():
        register.table.raise_for_invalid_rows("tonnage_mgt", is_excessive.to_numpy(), cause)
    warn_unreadable(register, "tonnage_mgt", is_excessive, cause)
    warn_unreadable(register, "tonnage_mgt", tonnage < 0, "is negative")
    return tonnage.where(tonnage.between(0, _MAX_TONNAGE_MGT))


def _parse_rail_and_side(register: RegisterFile, offset_m: pd.Series) -> dict[str, pd.Series]:
    """Return `rail` and `side` as `left`, `right` or None. Without a `rail` column, `side` serves as both."""
    rails, sides = (
        map_distinct_texts(_mask_unknown(register.get_text_column(name)), parse_side)
        for name in ("rail", "side")
    )
    register.reject_rows(
        "rail",
        rails.index[rails.isna() & _mask_unknown(register.get_text_column("rail")).notna()],
        "is not a rail. Write left, right or both, looking towards rising km; or, if the column holds "
        "something else, add --column rail=",
    )
    warn_unreadable(register, "side", sides.isna())
    rails = rails if "rail" in register.table else sides
    sides = sides.where(sides.notna() | ~(offset_m.abs() > 1), np.where(offset_m < 0, "left", "right"))
    return {
        name: map_distinct_texts(s, lambda v: None if v == "both" else v)
        for name, s in (("rail", rails), ("side", sides))
    }
