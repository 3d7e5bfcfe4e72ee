"""Assigning imported wear and annual tonnage to rail segments, without splitting them."""

import numpy as np
import pandas as pd

from rail_gis.geo.linear_referencing.interval_join import join_overlapping_intervals
from rail_gis.inventory.assets.register_overlay import CHAINAGE_TOLERANCE_M
from rail_gis.inventory.linking.matching import add_intervals
from rail_gis.inventory.storage.update_context import UpdateContext

WEAR_COLUMNS = ["vertical_wear_mm", "side_wear_mm"]
MEASUREMENT_COLUMNS = ["annual_tonnage_mgt", *WEAR_COLUMNS]


def compute_measurements(
    segments: pd.DataFrame, entries: pd.DataFrame, context: UpdateContext
) -> pd.DataFrame:
    """Return, for each segment and field, the highest value of the latest import that overlaps it.

    Annual tonnage belongs to the track, so renewed rail keeps it. Wear belongs to the measured rail.

    Args:
        segments: Rows of `rail_segments`, with `entry_fid`, the index of the entry that describes each one,
            and `work_rank`, the rank of the work that laid it.
        entries: The current register entries, with `rank`.
        context: The update.
    """
    values = pd.DataFrame(np.nan, segments.index, MEASUREMENT_COLUMNS)
    ranks = values.copy()
    entries = entries.dropna(subset=MEASUREMENT_COLUMNS, how="all")
    if len(entries) and len(segments):
        pairs = join_overlapping_intervals(add_intervals(segments), add_intervals(entries))
        segment, entry = segments.loc[pairs["a"]].set_axis(pairs.index), entries.loc[pairs["b"]]
        entry = entry.set_axis(pairs.index)
        shorter_m = np.minimum(segment["length_m"], entry["length_m"])
        overlaps = pairs["to_m"] - pairs["from_m"] >= np.minimum(CHAINAGE_TOLERANCE_M, shorter_m / 2)
        is_renewed = (segment["work_rank"] > entry["rank"]) | (
            np.fmax(segment["year"], segment["laid_year"]) > context.get_years(entry["survey_id"].to_numpy())
        )
        is_same_rail = np.where(entry["is_measurement"] == 1, ~is_renewed, segment["entry_fid"] == pairs["b"])
        for name in MEASUREMENT_COLUMNS:
            applies = overlaps & entry[name].notna() & (is_same_rail | (name not in WEAR_COLUMNS))
            rows = entry.loc[applies, ["rank", name]].assign(segment=pairs["a"])
            latest = rows.sort_values(["rank", name]).drop_duplicates("segment", keep="last")
            latest = latest.set_index("segment")
            values[name], ranks[name] = latest[name], latest["rank"]
    dates = pd.Series(list(context.dates.values()), dtype=object)
    return values.assign(
        annual_tonnage_on=ranks["annual_tonnage_mgt"].map(dates),
        wear_measured_on=ranks[WEAR_COLUMNS].max(axis=1).map(dates),
    )
