"""A fast path for fasteners that are new or unchanged, whose latest sighting is their current state.

It gives the same rows as `derive_points`.
"""

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.inventory.assets.point_state import apply_registration, is_informative
from rail_gis.inventory.linking.sighting_history import SightingHistory
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES, SIGHTING_TABLES
from rail_gis.inventory.storage.tables import Tables, build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.schema.layers import ASSETS, CHANGES, PAST_DECISIONS

LAYER_NAME = "fasteners"
_ASSET_TABLE, _COMPUTED_TABLE, _SIGHTING_TABLE = (
    ASSETS[LAYER_NAME],
    COMPUTED_TABLES[LAYER_NAME],
    SIGHTING_TABLES[LAYER_NAME],
)
_LOCATION_COLUMNS = ["geom", "measure_m", "km", "km_text"]  # what registration changes


def find_unchanged(history: SightingHistory) -> pd.DataFrame:
    """Return, by key, whether each new sighting is its asset's latest and agrees with all earlier ones."""
    rows, context, ranks = history.rows, history.context, history.ranks
    condition = np.where(is_informative(rows), pd.factorize(rows["condition"].to_numpy())[0], np.nan)
    condition[rows["suspected_fault"].notna()] = -1
    dates = np.array([*context.dates.values(), None], object)
    features = pd.DataFrame(
        {
            "condition": condition,
            "rank": ranks,
            "dated": np.where(pd.notna(dates)[ranks], ranks, len(dates) - 1),
            "has_presence_change": rows["new_since"].notna() | rows["missed_by"].notna(),
        }
    )
    chains, incoming = features.groupby(rows["chain"].to_numpy(), sort=False), rows["key"].notna().to_numpy()
    features, chain = features[incoming], rows["chain"].to_numpy()[incoming]
    minima, maxima = (
        chains.min().loc[chain].set_axis(features.index),
        chains.max().loc[chain].set_axis(features.index),
    )
    agrees = (features["condition"] == minima["condition"]) & (features["condition"] == maxima["condition"])
    columns = {
        "is_unchanged": agrees & (features["rank"] == maxima["rank"]) & ~maxima["has_presence_change"],
        "first_seen": pd.Series(dates[minima["dated"]], features.index, object),
    }
    return pd.DataFrame(columns).set_axis(rows["key"][incoming].astype(int))


def write_unchanged_fasteners(
    context: UpdateContext, survey_id: str, sightings: pd.DataFrame, fids: Array
) -> Array:
    """Write the assets of the new or unchanged `sightings`, stored as `fids`. Return their mask."""
    tables, date = context.tables, context.dates[survey_id]
    history = {"presence": "present", "last_seen": date, "origin": "survey"}
    is_first = sightings["is_first"].to_numpy(bool)
    if is_first.any():
        for table in (_ASSET_TABLE, _COMPUTED_TABLE):
            tables.copy_rows(
                table,
                _SIGHTING_TABLE,
                fids[is_first],
                np.asarray(sightings["geom"])[is_first],
                history | {"first_seen": date},
            )

    unedited = _find_unedited_fids(tables, fids[sightings["is_unchanged"].to_numpy(bool) & ~is_first])
    indices = fids.searchsorted(unedited[:, 0])
    if len(indices):
        state = apply_registration(
            sightings.iloc[indices].reindex(
                columns=[*_LOCATION_COLUMNS, "route", "offset_m", "shift_m", "first_seen"]
            ),
            context,
        )
        for table, targets in zip((_ASSET_TABLE, _COMPUTED_TABLE), unedited.T[1:], strict=True):
            rows = state[[*_LOCATION_COLUMNS, "first_seen"]].set_axis(targets)
            tables.update_rows_from(table, _SIGHTING_TABLE, fids[indices], rows, history)
    is_written: Array = is_first.copy()
    is_written[indices] = True
    return is_written


def _find_unedited_fids(tables: Tables, fids: Array) -> Array:
    """Return (N, 3) `fid`s (sighting, asset, computed) of the assets without edits or changes."""
    where, parameters = build_in_clause("seen.fid", fids.tolist())
    names = [
        name for name in ("geom", *_COMPUTED_TABLE.field_names) if name in ("geom", *_ASSET_TABLE.field_names)
    ]
    cursor = tables.db.execute(
        f"SELECT seen.fid, shown.fid, machine.fid FROM {_SIGHTING_TABLE.name} AS seen "
        f"CROSS JOIN {_ASSET_TABLE.name} AS shown USING (asset_id) "
        f"CROSS JOIN {_COMPUTED_TABLE.name} AS machine USING (asset_id) WHERE {where} "
        "AND coalesce(shown.edited, shown.reviewed_by, shown.reviewed_at) IS NULL "
        + "".join(f"AND shown.{name} IS machine.{name} " for name in names)
        + "".join(
            f"AND NOT EXISTS (SELECT 1 FROM {layer.name} WHERE asset_id = seen.asset_id) "
            for layer in (CHANGES, PAST_DECISIONS)
        ),
        parameters,
    )
    return np.fromiter(cursor, np.dtype((int, 3)))
