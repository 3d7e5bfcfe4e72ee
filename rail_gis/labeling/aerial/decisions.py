"""The decisions of users, and optionally of the owner's register, on the assets that flights detect."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from rail_gis.errors import InputError
from rail_gis.inventory.repository import read_layer
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES
from rail_gis.inventory.transaction import open_transaction
from rail_gis.vision.aerial_classes import CLASSES

_LAYERS = {"poles": "pole", "insulators": "insulator", "equipment": None}
_REGISTER_RESULTS = ("matched", "conflict", "displaced", "only_in_register", "not_surveyed", "ambiguous")
REGISTER_SEARCH_RADIUS_M, MANUAL_SEARCH_RADIUS_M = 2.0, 1.0


def read_decisions(inventory: Path, register: bool) -> pd.DataFrame:
    """Return one row for each asset.

    Besides `asset_id`, `label`, `x`, `y`, `z` and `height_m`, the columns are `decision` (`real`, `false`,
    or `open` if unreviewed), `search_radius_m` (the position's tolerance), `is_unmoved` (the position is
    the detected one) and `is_measured` (a user gave the foot and the height).
    """
    decisions = pd.concat(
        [_read_layer_decisions(inventory, *layer) for layer in _LAYERS.items()], ignore_index=True
    )
    decisions = decisions[decisions["label"].isin(CLASSES) & decisions["x"].notna()]
    return _merge_register(inventory, decisions) if register else decisions.reset_index(drop=True)


def _read_layer_decisions(inventory: Path, layer: str, label: str | None) -> pd.DataFrame:
    assets = read_layer(inventory, layer)
    points, edited = assets.geometry.to_numpy(), assets["edited"].fillna("").astype(str)
    is_manual = assets["survey_id"].isna()
    is_moved = edited.str.contains("geom") | _find_moved_assets(inventory, layer, assets)
    is_real = (assets["status"] == "confirmed") | is_moved | (is_manual & assets["status"].isna())
    decision = np.select([assets["status"] == "rejected", is_real], ["false", "real"], "open")
    # An editor gives a point that is drawn on the map a height of 0.
    z_m = pd.Series(shapely.get_z(points), assets.index).replace(0, np.nan)
    height_m = assets["height_m"].astype(float) if label == "pole" else np.nan
    return pd.DataFrame(
        {
            "asset_id": assets["asset_id"],
            "label": label or assets["kind"],
            # A missing asset is present in only some of the photos.
            "decision": np.where(assets["presence"] == "missing", "open", decision),
            "x": shapely.get_x(points),
            "y": shapely.get_y(points),
            "z": z_m,
            "height_m": height_m,
            "search_radius_m": MANUAL_SEARCH_RADIUS_M,
            "is_unmoved": ~is_manual & ~is_moved,
            "is_measured": is_manual & np.isfinite(z_m + height_m),
        }
    )


def _find_moved_assets(inventory: Path, layer: str, assets: pd.DataFrame) -> pd.Series:
    """Compare with the computed geometry, since `edited` is only updated when a survey is stored."""
    with open_transaction(inventory, write=False) as tables:
        computed = tables.read_rows(COMPUTED_TABLES[layer]).set_index("asset_id")["geom"]
    stored = assets["asset_id"].map(computed)
    return stored.notna() & ~shapely.equals_identical(
        assets.geometry.to_numpy(), stored.where(stored.notna(), None).to_numpy()
    )


def _merge_register(inventory: Path, decisions: pd.DataFrame) -> pd.DataFrame:
    rows = read_layer(inventory, "comparison")
    rows = rows[(rows["layer"] == "poles") & rows["result"].isin(_REGISTER_RESULTS) & rows.geometry.notna()]
    if rows.empty:
        raise InputError(
            f"{inventory} has not been compared with a register of poles. "
            "Run `rail-gis compare INV REGISTER --layer poles` first."
        )
    listed = rows.drop_duplicates(["register", "register_row"]).get_coordinates()
    poles = decisions[decisions["label"] == "pole"]
    distance_m, nearest = KDTree(poles[["x", "y"]].to_numpy(float)).query(listed)
    # A user's decision overrides the register, which overrides the model.
    matched = poles.iloc[np.unique(nearest[distance_m < REGISTER_SEARCH_RADIUS_M])].query(
        "decision == 'open'"
    )
    decisions = decisions.assign(
        decision=decisions["decision"].mask(decisions.index.isin(matched.index), "real")
    )
    added = listed[distance_m >= REGISTER_SEARCH_RADIUS_M].assign(
        label="pole",
        decision="real",
        search_radius_m=REGISTER_SEARCH_RADIUS_M,
        is_unmoved=False,
        is_measured=False,
    )
    return pd.concat([decisions, added], ignore_index=True)
