"""Matching a register's km ranges with rail segments, many to many.

A frame of pairs has the entry's index in `a` and the segment's `fid` in `b`. A sliver is an interval shorter
than the km tolerance, which rounded chainage and odometry error leave at every joint.
"""

import numpy as np
import pandas as pd

from rail_gis.comparison.differences import (
    MatchResult,
    MatchTolerances,
    align_pairs,
    build_asset_differences,
    build_entry_differences,
    build_pair_differences,
    find_conflicts,
)
from rail_gis.comparison.register.records import RAIL_TEXT_FIELDS
from rail_gis.geo.linear_referencing.interval_join import (
    expand_to_both_rails,
    join_overlapping_intervals,
    subtract_interval_rows,
)

_MARK_FIELDS = [*RAIL_TEXT_FIELDS, "year"]
_RENEWED_REMARK = "renewed since the register's entry, so it takes nothing from it"


def compare_ranges(
    entries: pd.DataFrame, assets: pd.DataFrame, coverage: pd.DataFrame, tolerances: MatchTolerances
) -> MatchResult:
    """Intersect `entries` with the present rail segments, rail by rail, and return the differences."""
    padding_m = np.where(entries["to_m"] > entries["from_m"], 0, 0.5)  # a single km is one metre of rail
    entries = expand_to_both_rails(
        entries.assign(from_m=entries["from_m"] - padding_m, to_m=entries["to_m"] + padding_m)
    )
    segments = assets[assets["is_present"] & assets["from_m"].notna()]
    pairs = _find_overlap_pairs(entries, segments, tolerances)
    entry, segment = align_pairs(entries, segments, pairs)
    renewed = _is_renewed(entry, segment, assets, pairs["conflict"])
    pairs["remark"] = _build_remarks(entry, segment, pairs["conflict"]).mask(renewed, _RENEWED_REMARK)

    unmatched = _find_unpaired_intervals(entries, segments, pairs["a"], tolerances.by_km_m).reset_index(
        drop=True
    )
    covered_rails = expand_to_both_rails(coverage)
    uncovered = subtract_interval_rows(unmatched, covered_rails)
    covered = subtract_interval_rows(unmatched, uncovered)
    unlisted = _find_unpaired_intervals(
        segments[segments["in_scope"]], entries, pairs["b"], tolerances.by_km_m
    )
    differences = [
        build_pair_differences(entries, segments, pairs),
        build_entry_differences(_drop_slivers(covered, unmatched, tolerances.by_km_m), "only_in_register"),
        build_entry_differences(_drop_slivers(uncovered, unmatched, tolerances.by_km_m), "not_surveyed"),
        build_asset_differences(unlisted, "only_in_survey"),
    ]
    best = pairs.assign(renewed=renewed).sort_values(
        ["renewed", "conflict", "length_m"], ascending=[True, True, False]
    )
    best = best.drop_duplicates("b")
    register_rows = entry.loc[best.index].mask(best["renewed"], axis=0).set_axis(best["b"])
    return MatchResult(pd.concat(differences).assign(geom=None), register_rows)


def _find_overlap_pairs(
    entries: pd.DataFrame, segments: pd.DataFrame, tolerances: MatchTolerances
) -> pd.DataFrame:
    """Return the overlaps of entries and segments, without slivers."""
    pairs = join_overlapping_intervals(entries, segments)
    entry, segment = align_pairs(entries, segments, pairs)
    pairs["length_m"] = _compute_length_m(pairs)
    pairs["conflict"] = find_conflicts(entry, segment).any(axis=1)
    shorter_m = np.minimum(_compute_length_m(entry), _compute_length_m(segment))
    is_significant = (pairs["length_m"] > tolerances.by_km_m) | (pairs["length_m"] >= shorter_m / 2)

    # If the entry and the segment of a conflict each agree with a neighbour, only their joint is displaced.
    agreeing = pairs[
        ~pairs["conflict"] & (entry[_MARK_FIELDS].notna() & segment[_MARK_FIELDS].notna()).any(axis=1)
    ]
    shifted = pairs["conflict"] & (pairs["length_m"] <= tolerances.search_radius_m)
    for name in "ab":
        shifted &= pairs.index.isin(_join_adjacent_pairs(pairs[shifted], agreeing, name)["index"])
    shifted_neighbors = _join_adjacent_pairs(pairs[shifted], agreeing, "b")
    pairs["distance_m"] = shifted_neighbors.groupby("index_agreeing")["length_m"].max()
    pairs["displaced"] = pairs["distance_m"] > tolerances.by_km_m
    return pairs[(is_significant | pairs["distance_m"].notna()) & ~shifted].copy()


def _join_adjacent_pairs(intervals: pd.DataFrame, agreeing: pd.DataFrame, key: str) -> pd.DataFrame:
    """Join each of `intervals` with the `agreeing` pairs that share its `key` and touch it."""
    joined = intervals.reset_index().merge(agreeing.reset_index(), on=key, suffixes=("", "_agreeing"))
    gap_m = np.maximum(joined["from_m_agreeing"] - joined["to_m"], joined["from_m"] - joined["to_m_agreeing"])
    return joined[gap_m.abs() < 1]


def _is_renewed(
    entry: pd.DataFrame, segment: pd.DataFrame, assets: pd.DataFrame, conflict: pd.Series
) -> pd.Series:
    """Return whether each entry describes the rail that its segment replaced."""
    # A single year later is more often a project that ran over than new rail.
    rolled_later = segment["year"] > entry["laid_year"].fillna(entry["year"]) + 1
    predecessor = assets.drop_duplicates("asset_id").set_index("asset_id").reindex(segment["predecessor_id"])
    predecessor = predecessor.set_axis(segment.index)
    records_renewal = (
        (entry["laid_year"] >= pd.to_datetime(predecessor["first_seen"], errors="coerce").dt.year)
        | (entry["year"].eq(segment["year"]) & ~conflict)
        | (
            entry["owner_id"].notna()
            & predecessor["owner_id"].notna()
            & (entry["owner_id"] != predecessor["owner_id"])
            & ~conflict
        )
    )
    is_unknown_plug = conflict & (segment["is_repair"] == 1)
    return rolled_later | is_unknown_plug | (segment["predecessor_id"].notna() & ~records_renewal)


def _build_remarks(entry: pd.DataFrame, segment: pd.DataFrame, conflict: pd.Series) -> pd.Series:
    unread = entry[_MARK_FIELDS].notna() & segment[_MARK_FIELDS].isna()
    names = [", ".join(np.array(_MARK_FIELDS)[row]) for row in unread.to_numpy(bool)]
    remarks = pd.Series([f"the survey read no {n}" if n else None for n in names], entry.index, object)
    other_grade = find_conflicts(entry, segment)["steel_grade"]
    remarks[other_grade & (segment["grade_basis"] == "unverified")] = (
        "the grade comes from an unconfirmed sign"
    )
    remarks[conflict & (segment["status"] == "review")] = "the survey's reading needs review"
    return remarks


def _find_unpaired_intervals(
    rows: pd.DataFrame, others: pd.DataFrame, paired: pd.Series, sliver_m: float
) -> pd.DataFrame:
    """Return the rows that are not in `paired`, and the intervals of the rest that `others` do not cover."""
    has_partner = rows.index.isin(paired)
    intervals = subtract_interval_rows(rows[has_partner], others)
    return pd.concat([rows[~has_partner], intervals[_compute_length_m(intervals) > sliver_m]])


def _drop_slivers(intervals: pd.DataFrame, originals: pd.DataFrame, sliver_m: float) -> pd.DataFrame:
    original_m = _compute_length_m(originals)[intervals.index].to_numpy()
    return intervals[_compute_length_m(intervals).to_numpy() >= np.minimum(sliver_m, original_m / 2)]


def _compute_length_m(intervals: pd.DataFrame) -> pd.Series:
    return intervals["to_m"] - intervals["from_m"]
