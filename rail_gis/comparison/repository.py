"""Reading the assets to compare, and storing the differences in the layer `comparison`."""

from dataclasses import dataclass
from datetime import date

import pandas as pd
import shapely

from rail_gis.comparison.register.track_assignment import TrackIndex
from rail_gis.inventory.assets.addressing import compute_address_fields
from rail_gis.inventory.linking.matching import add_intervals
from rail_gis.inventory.storage.tables import Tables, coerce_column_types
from rail_gis.schema.audit_layers import COMPARISON
from rail_gis.schema.layers import COVERAGE, Layer

_BEFORE_JUMP_M = 0.002  # an interval that ends at a jump ends with the incoming km
_OBSOLETE_REMARK = "no longer a difference; kept for the values in user-added columns"
# Keys that identify a difference across comparisons, most specific first. The first field must not be NULL.
_DIFFERENCE_KEYS = (
    ["asset_id", "owner_id", "field", "result", "km_text"],
    ["asset_id", "owner_id", "field"],
    ["asset_id", "field"],
    ["asset_id"],
    ["owner_id", "route", "track", "rail", "km_text"],
    ["owner_id", "route", "track", "rail"],
    ["km_text", "owner_id", "route", "track", "rail", "kind"],
    ["register_row", "register", "owner_id", "result", "geom"],
)


@dataclass(frozen=True)
class RegisterScope:
    """The routes and equipment kinds that a register lists. `kinds` is None for all kinds."""

    routes: list[str]
    kinds: list[str] | None

    @classmethod
    def from_entries(cls, entries: pd.DataFrame) -> RegisterScope:
        kinds = entries["kind"].unique().tolist() if entries["kind"].notna().all() else None
        return cls(entries["route"].dropna().unique().tolist(), kinds)

    def contains_rows(self, rows: pd.DataFrame) -> pd.Series:
        on_routes = rows["route"].isna() | rows["route"].isin(self.routes)
        return on_routes & rows["kind"].isin(self.kinds) if self.kinds else on_routes


def read_coverage(tables: Tables, layer: Layer) -> pd.DataFrame:
    """Return the areas and intervals in which surveys could detect the assets of `layer`."""
    return add_intervals(tables.read_rows(COVERAGE, "layer = ?", [layer.name]))


def read_assets(tables: Tables, layer: Layer, tracks: TrackIndex, scope: RegisterScope) -> pd.DataFrame:
    """Return a layer's assets with their current `from_m` and `to_m`, `is_present` and `in_scope`."""
    # Imported assets are no evidence for a register.
    assets = tables.read_rows(layer, "origin IS NOT 'register'")[
        ["geom", *layer.field_names]
    ]  # user columns may clash with added ones
    if len(assets):  # an asset that was added or moved by hand has no address yet
        addresses = compute_address_fields(assets, tracks.routes)
        assets.loc[addresses.index, addresses.columns] = addresses
    is_present = ~assets["presence"].isin(["missing", "replaced"]) & (assets["status"] != "rejected")
    return add_intervals(assets).assign(is_present=is_present, in_scope=scope.contains_rows(assets))


def replace_differences(
    tables: Tables,
    layer: Layer,
    differences: pd.DataFrame,
    tracks: TrackIndex,
    scope: RegisterScope,
    register_name: str,
) -> pd.DataFrame:
    """Replace the stored differences in `scope`, and return the new rows.

    A row with values in user-added columns is updated in place, or else kept without a `result`.
    """
    previous = tables.read_rows(COMPARISON, "layer = ?", [layer.name])
    is_outdated = scope.contains_rows(previous) | ~previous["route"].isin(list(tracks.routes))
    rows = _add_addresses(differences.reset_index(drop=True), layer.geometry == "LineString", tracks)
    rows = rows.assign(layer=layer.name, register=register_name, compared_on=date.today().isoformat())
    previous = previous[is_outdated]
    fids = _match_annotated(previous[_is_annotated(tables, previous)], rows)
    obsolete = previous.drop(fids.tolist())
    is_kept = _is_annotated(tables, obsolete)
    tables.delete_rows(COMPARISON, obsolete.index[~is_kept].tolist())
    tables.update_rows(
        COMPARISON, pd.DataFrame({"result": None, "remark": _OBSOLETE_REMARK}, obsolete.index[is_kept])
    )
    tables.update_rows(COMPARISON, rows.loc[fids.index].set_axis(fids.tolist()))
    tables.insert_rows(COMPARISON, rows.drop(fids.index))
    return rows


def _is_annotated(tables: Tables, differences: pd.DataFrame) -> pd.Series:
    """Return whether each row has a value in a user-added column."""
    values = differences[tables.list_user_columns(COMPARISON)]
    return (values.notna() & values.ne("")).any(axis=1)


def _match_annotated(annotated: pd.DataFrame, differences: pd.DataFrame) -> pd.Series:
    """Return the `fid` of the `annotated` row that each difference continues, by the difference's index."""
    fids = pd.Series(dtype=int)
    for key in _DIFFERENCE_KEYS if len(annotated) else ():
        old, new = (
            rows.dropna(subset=key[0])[key].astype(object).fillna("").astype(str)
            for rows in (annotated.drop(fids.tolist()), differences.drop(fids.index))
        )
        old, new = (rows.assign(ordinal=rows.groupby(key).cumcount()) for rows in (old, new))
        pairs = old.reset_index(names="fid").merge(new.reset_index(names="index"))
        fids = pd.concat([fids, pairs.set_index("index")["fid"]])
    return fids


def _add_addresses(differences: pd.DataFrame, are_intervals: bool, tracks: TrackIndex) -> pd.DataFrame:
    """Add each difference's chainage and point geometry, which for an interval is its midpoint."""
    rows = coerce_column_types(COMPARISON, differences.assign(measure_m=differences["from_m"]))
    if are_intervals:
        rows["length_m"], rows["geom"] = (rows["to_m"] - rows["from_m"]).round(2), None
    on_routes = rows[rows["route"].isin(list(tracks.routes)) & rows["from_m"].notna()]
    for route_id, group in on_routes.groupby("route"):
        route = tracks.routes[route_id]
        rows.loc[group.index, "km"] = route.measure_to_km(group["from_m"])
        rows.loc[group.index, "km_text"] = route.measure_to_km_text(group["from_m"])
        if are_intervals:
            rows.loc[group.index, "km_to"] = route.measure_to_km(group["to_m"] - _BEFORE_JUMP_M).round(5)
            midpoints = group.assign(from_m=(group["from_m"] + group["to_m"]) / 2)
            xy = route.measure_to_point(midpoints["from_m"], tracks.compute_rail_offset_m(midpoints))
            rows.loc[group.index, "geom"] = shapely.points(xy)
    rows["geom"], rows["distance_m"] = shapely.force_2d(rows["geom"].to_numpy()), rows["distance_m"].round(2)
    return rows.sort_values(["route", "measure_m", "track", "rail"], kind="stable")
