"""Joins of data frames of intervals, with the columns `route`, `track`, `rail`, `from_m` and `to_m`."""

import numpy as np
import pandas as pd
import shapely

RAIL_KEY_COLUMNS = ["route", "track", "rail"]


def expand_to_both_rails(rows: pd.DataFrame) -> pd.DataFrame:
    """Replace each row whose `rail` is null by one row for each rail. The index is reset."""
    both = rows[rows["rail"].isna()]
    rails = [rows[rows["rail"].notna()], both.assign(rail="left"), both.assign(rail="right")]
    return pd.concat(rails).sort_index(kind="stable").reset_index(drop=True)


def join_overlapping_intervals(
    a: pd.DataFrame, b: pd.DataFrame, keys: list[str] = RAIL_KEY_COLUMNS
) -> pd.DataFrame:
    """Return the overlaps between rows of `a` and `b` that have equal values in the columns `keys`.

    Returns:
        A frame with both rows' index labels in `a` and `b`, and the overlap in `from_m` and `to_m`.
    """
    level = pd.concat([a[keys], b[keys]]).astype(object).groupby(keys, dropna=False).ngroup().to_numpy()
    (a_from, a_to), (b_from, b_to) = (rows[["from_m", "to_m"]].to_numpy(float).T for rows in (a, b))
    tree = shapely.STRtree(shapely.box(b_from, level[len(a) :], b_to, level[len(a) :]))
    i, j = tree.query(shapely.box(a_from, level[: len(a)], a_to, level[: len(a)]))
    from_m, to_m = np.maximum(a_from[i], b_from[j]), np.minimum(a_to[i], b_to[j])
    shared = pd.DataFrame({"a": a.index[i], "b": b.index[j], "from_m": from_m, "to_m": to_m})
    return shared[to_m > from_m].reset_index(drop=True)


def subtract_interval_rows(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    """Return copies of the rows of `a`, trimmed or split to the intervals that no row of `b` covers."""
    ends = pd.DataFrame({"a": a.index, "from_m": a["to_m"].to_numpy(), "to_m": a["to_m"].to_numpy()})
    covered = pd.concat([join_overlapping_intervals(a, b), ends], ignore_index=True).sort_values(
        ["a", "from_m"]
    )
    covered_to_m = covered.groupby("a")["to_m"].cummax().groupby(covered["a"]).shift()
    covered_to_m = np.fmax(covered_to_m.to_numpy(float), a["from_m"][covered["a"]].to_numpy(float))
    gap = covered["from_m"].to_numpy(float) > covered_to_m
    return a.loc[covered["a"][gap]].assign(
        from_m=covered_to_m[gap], to_m=covered["from_m"].to_numpy(float)[gap]
    )
