"""Attribute conflicts and rows of the layer `comparison`, for both point and range matching."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rail_gis.comparison.register.records import RAIL_TEXT_FIELDS
from rail_gis.rolling_marks.name_aliases import are_names_equivalent

_HEIGHT_TOLERANCE_M = 1.0  # a flight measures a pole's height to about this
_ASSET_COLUMNS = ["asset_id", "kind", "route", "track", "rail", "from_m", "to_m", "geom"]
_ENTRY_COLUMNS = ["owner_id", "register_row", "kind", "route", "track", "rail", "from_m", "to_m", "geom"]


@dataclass(frozen=True)
class MatchResult:
    """The result of matching one layer.

    Attributes:
        differences: Rows for the layer `comparison`.
        register_rows: The entry of each matched asset, by `fid`; all null if the rail was renewed since.
    """

    differences: pd.DataFrame
    register_rows: pd.DataFrame


@dataclass(frozen=True)
class MatchTolerances:
    """Distances in metres. An asset beyond its tolerance is displaced; beyond the radius it is no match."""

    by_coordinates_m: float
    by_km_m: float
    search_radius_m: float


def align_pairs(
    entries: pd.DataFrame, assets: pd.DataFrame, pairs: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the entry `a` and the asset `b` of each pair, under the index of `pairs`."""
    return entries.loc[pairs["a"]].set_axis(pairs.index), assets.loc[pairs["b"]].set_axis(pairs.index)


def find_conflicts(entries: pd.DataFrame, assets: pd.DataFrame) -> pd.DataFrame:
    """Return a mask for each compared field of two aligned frames. A null value conflicts with nothing."""
    conflicts = pd.DataFrame(index=entries.index)
    for name in (name for name in RAIL_TEXT_FIELDS if name in assets):
        is_comparable = (entries[name].notna() & assets[name].notna()).to_numpy()
        names = zip(entries[name], assets[name], is_comparable, strict=True)
        conflicts[name] = np.array(
            [
                has_both and not are_names_equivalent(name, registered, surveyed)
                for registered, surveyed, has_both in names
            ],
            bool,
        )
    if "year" in assets:
        conflicts["year"] = (entries["year"] - assets["year"]).abs() > 0
        conflicts["laid_year"] = (assets["year"] > entries["laid_year"]) & ~conflicts["year"]
    if "height_m" in assets:
        conflicts["height_m"] = (entries["height_m"] - assets["height_m"]).abs() > _HEIGHT_TOLERANCE_M
    return conflicts


def build_pair_differences(entries: pd.DataFrame, assets: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each conflict and displacement of each pair, or else one `matched` row.

    `pairs` has `a`, `b`, `distance_m`, `displaced` and `remark`; for an overlap also `from_m` and `to_m`.
    """
    entries, assets = align_pairs(entries, assets, pairs)
    rows = build_asset_differences(assets, "matched").assign(**entries[["owner_id", "register_row"]])
    rows = rows.assign(**pairs[pairs.columns.intersection(["distance_m", "remark", "from_m", "to_m"])])
    conflicts = find_conflicts(entries, assets)
    differences = [
        rows[~conflicts.any(axis=1) & ~pairs["displaced"]],
        rows[pairs["displaced"]].assign(result="displaced"),
    ]
    for name, differs in conflicts.items():
        surveyed = assets["year"].map("rolled in {:.0f}".format) if name == "laid_year" else assets[name]
        values = {
            "register_value": entries[name].map(format_value),
            "survey_value": surveyed.map(format_value),
        }
        differences.append(rows.assign(result="conflict", field=name, **values)[differs])
    return pd.concat(differences)


def build_asset_differences(assets: pd.DataFrame, result: str) -> pd.DataFrame:
    return assets[assets.columns.intersection(_ASSET_COLUMNS)].assign(result=result)


def build_entry_differences(entries: pd.DataFrame, result: Any, remark: Any = None) -> pd.DataFrame:
    return entries[_ENTRY_COLUMNS].assign(result=result, remark=remark)


def format_value(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
