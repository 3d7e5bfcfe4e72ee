"""Finding the entries of older registers that a newer register supersedes.

A register is a new edition of an older one if it has the same file name, or lists more than half of the older
one's content. That is decided for each route, and for rail for each track. It then supersedes all of it.
"""

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.interval_join import join_overlapping_intervals
from rail_gis.inventory.linking.matching import add_intervals, compare_fields
from rail_gis.inventory.storage.update_context import UpdateContext

_SAME_ID_M, _SAME_POSITION_M = 50.0, 1.0  # owners' numbers may restart along a route


def find_superseded(entries: pd.DataFrame, context: UpdateContext) -> pd.Series:
    """Return whether each of one layer's register `entries` is superseded.

    Outside a new edition, a point is superseded by a newer entry of the same asset. Rail is not: the newer
    entry overlays it.
    """
    is_superseded = pd.Series(False, entries.index)
    ranks, is_line = context.get_ranks(entries["survey_id"].to_numpy()), "length_m" in entries
    if len(set(ranks)) < 2:
        return is_superseded
    names = entries["survey_id"].map(dict(context.tables.db.execute("SELECT survey_id, name FROM surveys")))
    scopes = entries.groupby(["route", "track"] if is_line else ["route"], dropna=False).ngroup()
    for rank in np.unique(ranks)[1:]:
        newer = entries[ranks == rank]
        older = entries[(ranks < rank) & ~is_superseded & scopes.isin(scopes[newer.index])]
        listed = _compute_listed_m(older, newer) if is_line else _find_listed_points(older, newer)
        totals = (
            pd.DataFrame({"listed": listed, "size": older["length_m"] if is_line else 1}, older.index)
            .groupby([older["survey_id"], scopes[older.index]])
            .transform("sum")
        )
        is_new_version = (names[older.index] == names[newer.index[0]]) | (
            2 * totals["listed"] > totals["size"]
        )
        is_superseded[older.index] = is_new_version if is_line else is_new_version | listed
    return is_superseded


def _compute_listed_m(older: pd.DataFrame, newer: pd.DataFrame) -> Array:
    pairs = join_overlapping_intervals(add_intervals(older).reset_index(), add_intervals(newer))
    return np.bincount(pairs["a"], pairs["to_m"] - pairs["from_m"], len(older))


def _find_listed_points(older: pd.DataFrame, newer: pd.DataFrame) -> Array:
    old_points, new_points = older["geom"].to_numpy(), newer["geom"].to_numpy()
    i, j = shapely.STRtree(new_points).query(old_points, "dwithin", _SAME_ID_M)
    has_other_id, lacks_id = compare_fields(older, newer, i, j, ("owner_id",))
    is_coincident = shapely.distance(old_points[i], new_points[j]) < _SAME_POSITION_M
    is_same = (is_coincident | ~(has_other_id | lacks_id)) & ~compare_fields(
        older, newer, i, j, ("kind", "code", "track", "rail")
    )[0]
    return np.isin(np.arange(len(older)), i[is_same])
