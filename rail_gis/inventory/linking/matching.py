"""Matching registered sightings to existing assets."""

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.schema.asset_classes import ASSET_CLASSES, RUN_LAYERS
from rail_gis.schema.layers import Layer

SAME_SLEEPER_M = 0.18
NEXT_SLEEPER_M = 0.95  # sleepers lie 0.5 to 0.8 m apart
POSITION_COLUMNS = ("route", "track", "rail", "side")
MARK_IDENTITY_COLUMNS = ("mill", "steel_grade", "sign", "year", "profile")
INTERVAL_COLUMNS = ["measure_from_m", "measure_to_m"]
XYZ = ["x", "y", "z"]
_LATERAL_TOLERANCE_M = 0.25  # for an asset added by hand without its track, rail or side

Pairs = tuple[Array, Array, Array]
"""Row indices into two frames, and each pair's distance in metres."""


def is_on_rail(layer: Layer) -> bool:
    """Return whether `layer`'s assets are linked by measure along a rail."""
    return layer.name in RUN_LAYERS


def add_xyz_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Replace `geom` by the columns `x`, `y` and `z`. A missing height becomes 0."""
    points = rows["geom"].to_numpy()
    xyz = {"x": shapely.get_x(points), "y": shapely.get_y(points), "z": np.nan_to_num(shapely.get_z(points))}
    return rows.drop(columns="geom").assign(**xyz)


def match_assets(
    layer: Layer, sightings: pd.DataFrame, existing: pd.DataFrame, tolerance_m: float | None = None
) -> Pairs:
    """Match `sightings` one to one with the values of `existing["chain"]`, nearest first.

    An asset may have two rows in `existing`: its computed position and its pinned one. `tolerance_m`
    defaults to the asset class's `match_tolerance_m`.
    """
    pairs = find_pairs_along_rail if is_on_rail(layer) else find_pairs_in_space
    new, old, gap_m = pairs(sightings, existing, tolerance_m or ASSET_CLASSES[layer.name].match_tolerance_m)
    if "sign" in sightings:
        # A conflicting reading means another rail, unless the same survey was reprocessed.
        read_again = sightings["survey_id"].to_numpy()[new] == existing["survey_id"].to_numpy()[old]
        keep = read_again | ~have_conflicting_marks(sightings, existing, new, old)
        new, old, gap_m = new[keep], old[keep], gap_m[keep]
    selected = select_one_to_one(new, existing["chain"].to_numpy()[old], gap_m)
    return new[selected], old[selected], gap_m[selected]


def find_pairs_within(a_m: Array, b_m: Array, limit_m: float) -> tuple[Array, Array]:
    """Return the indices into `a_m` and `b_m` of all pairs of measures at most `limit_m` apart."""
    order = np.argsort(b_m, kind="stable")
    first, last = (b_m[order].searchsorted(a_m + step_m) for step_m in (-limit_m, limit_m))
    counts = last - first
    i = np.repeat(np.arange(len(a_m)), counts)
    return i, order[np.arange(len(i)) + (first - np.cumsum(counts) + counts)[i]]


def find_pairs_along_rail(a: pd.DataFrame, b: pd.DataFrame, tolerance_m: float) -> Pairs:
    """Find all pairs of rows on the same route, track, rail and side. A negative gap is an overlap."""
    (a_from, a_to), (b_from, b_to) = get_intervals_m(a), get_intervals_m(b)
    if "measure_from_m" in a:
        a_route, b_route = np.split(pd.factorize(pd.concat([a["route"], b["route"]]))[0], [len(a)])
        tree = shapely.STRtree(shapely.box(b_from, b_route, b_to, b_route))
        i, j = tree.query(shapely.box(a_from - tolerance_m, a_route, a_to + tolerance_m, a_route))
    else:
        i, j = find_pairs_within(a_from, b_from, tolerance_m)
    differ, unknown = compare_fields(a, b, i, j, POSITION_COLUMNS)
    i, j, unknown = i[~differ], j[~differ], unknown[~differ]
    is_laterally_close = (
        np.abs(a["offset_m"].to_numpy()[i] - b["offset_m"].to_numpy()[j]) <= _LATERAL_TOLERANCE_M
    )
    gap_m = np.maximum(a_from[i], b_from[j]) - np.minimum(a_to[i], b_to[j])
    keep = (is_laterally_close | ~unknown) & (gap_m < tolerance_m)
    return i[keep], j[keep], gap_m[keep]


def find_pairs_in_space(a: pd.DataFrame, b: pd.DataFrame, tolerance_m: float) -> Pairs:
    """Find all pairs of one `kind` within `tolerance_m` in plan.

    Height enters only the returned distance, because two flights may use different height datums.
    """
    a_values, b_values = a[XYZ].to_numpy(float), b[XYZ].to_numpy(float)
    tree = shapely.STRtree(shapely.points(b_values[:, :2]))
    i, j = tree.query(shapely.points(a_values[:, :2]), "dwithin", tolerance_m)
    keep = ~compare_fields(a, b, i, j, ("kind",))[0]
    i, j = i[keep], j[keep]
    return i, j, np.linalg.norm(a_values[i] - b_values[j], axis=1)


def have_conflicting_marks(a: pd.DataFrame, b: pd.DataFrame, i: Array, j: Array) -> Array:
    """Return whether the rolling marks of rows `i` of `a` and rows `j` of `b` conflict.

    `sign` is preferred to `steel_grade`, which depends on the catalogue's version.
    """
    signless = compare_fields(a, b, i, j, ("sign",))[1]
    other_grade = signless & compare_fields(a, b, i, j, ("steel_grade",))[0]
    return np.asarray(other_grade | compare_fields(a, b, i, j, ("mill", "sign", "year", "profile"))[0])


def select_one_to_one(left: Array, right: Array, cost: Array) -> Array:
    """Return the indices of a one-to-one subset of the pairs (`left`, `right`), lowest `cost` first."""
    remaining = np.argsort(cost, kind="stable")
    selected = [remaining[:0]]
    while len(remaining):
        a_values, b_values = pd.Index(left[remaining]), pd.Index(right[remaining])
        best = ~(a_values.duplicated() | b_values.duplicated())
        selected.append(remaining[best])
        remaining = remaining[~(a_values.isin(a_values[best]) | b_values.isin(b_values[best]))]
    return np.concatenate(selected)


def is_covered(points: pd.DataFrame, coverage: pd.DataFrame, margin_m: float) -> Array:
    """Return whether each point lies at least `margin_m` inside an area or interval of `coverage`."""
    covered = np.zeros(len(points), bool)
    if points.empty or coverage.empty:
        return covered
    if "x" in points:
        area = shapely.union_all(coverage["geom"].to_numpy()).buffer(-margin_m)
        return np.asarray(shapely.contains_xy(area, points["x"].to_numpy(), points["y"].to_numpy()))
    measure_m = points["measure_m"].to_numpy()
    for seat, intervals in coverage.groupby(["rail", "side"], dropna=False):
        on_seat = np.ones(len(points), bool)
        for name, value in zip(("rail", "side"), seat, strict=True):
            if pd.notna(value) and name in points:
                on_seat &= points[name].to_numpy() == value
        from_m, to_m = get_intervals_m(intervals.sort_values("measure_from_m"))
        limit_m = np.r_[-np.inf, np.maximum.accumulate(to_m)][from_m.searchsorted(measure_m - margin_m)]
        covered |= on_seat & (measure_m + margin_m < limit_m)
    return covered


def get_intervals_m(rows: pd.DataFrame) -> tuple[Array, Array]:
    """Return the start and end measure of each row. They are equal for a point."""
    names = INTERVAL_COLUMNS if INTERVAL_COLUMNS[0] in rows else ["measure_m"] * 2
    return rows[names[0]].to_numpy(float), rows[names[1]].to_numpy(float)


def add_intervals(rows: pd.DataFrame) -> pd.DataFrame:
    """Return inventory rows with `from_m` and `to_m`, the measures of their start and end."""
    from_m, to_m = get_intervals_m(rows)
    return rows.assign(from_m=from_m, to_m=to_m)


def compare_fields(
    a: pd.DataFrame, b: pd.DataFrame, i: Array, j: Array, names: tuple[str, ...]
) -> tuple[Array, Array]:
    """Return, per pair, whether any field of `names` differs, and whether any is NULL in either row."""
    differ, unknown = np.zeros((2, len(i)), bool)
    for name in set(names) & set(a):
        codes, _ = pd.factorize(np.concatenate([a[name].to_numpy(), b[name].to_numpy()]))
        codes = codes.astype(np.int32)
        a_values, b_values = codes[: len(a)][i], codes[len(a) :][j]
        missing = (a_values < 0) | (b_values < 0)
        differ |= ~missing & (a_values != b_values)
        unknown |= missing
    return differ, unknown
