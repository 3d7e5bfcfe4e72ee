"""Inferring whether a file lists defects or measurements instead of assets."""

import re

import pandas as pd

from rail_gis.comparison.register.km_columns import read_km_texts
from rail_gis.comparison.register.reader import RegisterFile
from rail_gis.comparison.register.value_aliases import parse_asset_type
from rail_gis.inventory.updating.rail_measurements import MEASUREMENT_COLUMNS

DEFECT_LIST, MEASUREMENT_LIST = "defects", "measurements"
_RAIL_FIELDS = {"steel_grade", "mill", "year", "laid_year", "profile", "tonnage_mgt"}
_DEFECT_NAME = re.compile("(?i)defe[ck]t|flaw|fehler|sch[aä]e?den|ultras|squat|head ?check|crack|riss")


def infer_list_type(file: RegisterFile) -> str | None:
    """Return `DEFECT_LIST` or `MEASUREMENT_LIST`, or None for a register of assets."""
    fields, types = set(file.headings), file.get_text_column("type").dropna()
    is_defect_type = types.astype(str).str.contains(_DEFECT_NAME)
    names = [file.path.stem, file.sheet, file.headings.get("type", ""), file.headings.get("code", "")]
    lists_rail = bool(fields & _RAIL_FIELDS)
    if is_defect_type.any() or (
        any(map(_DEFECT_NAME.search, names)) and not ("km_to" in fields and lists_rail)
    ):
        return DEFECT_LIST
    if lists_rail or any(parse_asset_type(text)[0] for text in types.unique()):
        return None
    if fields & set(MEASUREMENT_COLUMNS):
        return MEASUREMENT_LIST
    return DEFECT_LIST if "rail" in fields and fields & {"depth_mm", "severity"} else None


def assign_position_types(file: RegisterFile) -> pd.DataFrame:
    """Return `layer` and `kind` of a list's rows. A range is located like rail, and a point like a joint."""
    is_range = read_km_texts(file)["end"].notna()
    if "km_from" in file.table:
        is_range |= file.get_text_column("length_m").notna()
    layers = is_range.map({True: "rail_segments", False: "rail_joints"})
    return pd.DataFrame({"layer": layers, "kind": file.get_text_column("type")}, dtype=object)
