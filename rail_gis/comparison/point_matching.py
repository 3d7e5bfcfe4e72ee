"""Matching register entries with point assets, such as poles and joints.

A frame of pairs has the entry's index in `a` and the asset's `fid` in `b`.
"""

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.comparison.differences import (
    MatchResult,
    MatchTolerances,
    align_pairs,
    build_asset_differences,
    build_entry_differences,
    build_pair_differences,
)
from rail_gis.comparison.register.track_assignment import TrackIndex
from rail_gis.geo.linear_referencing.interval_join import expand_to_both_rails, join_overlapping_intervals
from rail_gis.inventory.linking.matching import select_one_to_one

_LINESIDE_M = 5.0  # poles closer than this have no track between them; none is further from its track
_OVER_TRACK_M = 2.0  # half the spacing of two tracks
_BETWEEN_TRACKS_M = 1.0
_JOINT_MARGIN_M = 1.0
_TIER_COST_M = 1e7
_MIN_SIGMA_M = 0.02
_MIN_LIKELIHOOD_RATIO = 100  # of the matched asset to any other, under Gaussian position errors
_AMBIGUOUS_REMARKS = {  # by whether the entry is located by km
    True: "its km does not tell which asset it is: give coordinates or the side, or type the owner_id",
    False: "its coordinates fit several assets that are close together in plan: type the owner_id",
}


def compare_points(
    entries: pd.DataFrame,
    assets: pd.DataFrame,
    coverage: pd.DataFrame,
    tracks: TrackIndex,
    tolerances: MatchTolerances,
) -> MatchResult:
    """Match `entries` one to one with the `assets` that are present, and return the differences.

    A pair within the tolerance is preferred, then one with the same ID, then the nearest.
    """
    candidates = _find_candidate_pairs(entries, assets, tracks, tolerances)
    is_present = assets["is_present"][candidates["b"]].to_numpy()
    eligible = candidates[is_present & ~candidates["is_uncertain"]]
    tier = np.where(eligible["displaced"], 2, 0) + ~eligible["same_id"]
    cost = tier * _TIER_COST_M + eligible["distance_m"]
    pairs = eligible.iloc[
        select_one_to_one(eligible["a"].to_numpy(), eligible["b"].to_numpy(), cost.to_numpy())
    ]
    is_contested = _is_contested(pairs, eligible, _JOINT_MARGIN_M if "rail" in assets else tolerances.by_km_m)
    is_contested |= _is_contested_by_coordinates(pairs, eligible, tolerances.by_coordinates_m)
    pairs, contested = pairs[~is_contested], pairs[is_contested]
    undecided = candidates[
        is_present
        & (candidates["by_km"] | (candidates["a"].isin(contested["a"]) & ~candidates["displaced"]))
        & ~candidates["a"].isin(pairs["a"])
        & ~candidates["b"].isin(pairs["b"])
    ]

    unmatched = entries.drop([*pairs["a"], *undecided["a"]])
    absent_fids = (
        candidates[~is_present & ~candidates["displaced"]]
        .drop_duplicates("a")
        .set_index("a")["b"]
        .reindex(unmatched.index)
    )
    absent = assets[["asset_id", "status", "last_seen"]].reindex(absent_fids).set_axis(unmatched.index)
    remark = ("missing; last seen on " + absent["last_seen"]).mask(
        absent["status"] == "rejected", "a user rejected it"
    )
    result = np.where(
        absent_fids.notna() | _is_covered(unmatched, coverage), "only_in_register", "not_surveyed"
    )
    unlisted = assets[assets["is_present"] & assets["in_scope"]].drop(
        [*pairs["b"], *undecided["b"]], errors="ignore"
    )
    ambiguous = entries.loc[undecided["a"].unique()]
    ambiguous_remark = ambiguous["by_km"].map(_AMBIGUOUS_REMARKS)
    differences = [
        build_pair_differences(entries, assets, pairs),
        build_entry_differences(ambiguous, "ambiguous", ambiguous_remark),
        build_entry_differences(unmatched, result, remark).assign(asset_id=absent["asset_id"]),
        build_asset_differences(unlisted, "only_in_survey"),
    ]
    return MatchResult(pd.concat(differences), entries.loc[pairs["a"]].set_axis(pairs["b"]))


def _find_candidate_pairs(
    entries: pd.DataFrame, assets: pd.DataFrame, tracks: TrackIndex, tolerances: MatchTolerances
) -> pd.DataFrame:
    """Return the pairs within the search radius or with the same ID, and with no track between them."""
    by_km, by_coordinates = entries[entries["by_km"]], entries[~entries["by_km"]]
    widened = by_km.assign(
        from_m=by_km["from_m"] - tolerances.search_radius_m, to_m=by_km["to_m"] + tolerances.search_radius_m
    )
    km_pairs = join_overlapping_intervals(widened, assets.assign(to_m=assets["from_m"] + 1e-6), ["route"])
    entry_indices, asset_indices = shapely.STRtree(assets["geom"].to_numpy()).query(
        by_coordinates["geom"].to_numpy(), "dwithin", tolerances.search_radius_m
    )
    ids = (
        rows["owner_id"].dropna().astype(object).rename_axis(key).reset_index()
        for rows, key in ((entries, "a"), (assets, "b"))
    )
    sources = [
        km_pairs,
        pd.DataFrame({"a": by_coordinates.index[entry_indices], "b": assets.index[asset_indices]}),
        pd.merge(*ids),
    ]
    pairs = pd.concat(sources)[["a", "b"]].astype(int).drop_duplicates(ignore_index=True)

    entry, asset = align_pairs(entries, assets, pairs)
    distance_m = shapely.distance(entry["geom"].to_numpy(), asset["geom"].to_numpy())
    pairs["by_km"], pairs["same_id"] = entry["by_km"], entry["owner_id"].eq(asset["owner_id"])
    pairs["distance_m"] = (entry["from_m"] - asset["from_m"]).abs().where(entry["by_km"], distance_m)
    pairs["displaced"] = pairs["distance_m"] > np.where(
        entry["by_km"], tolerances.by_km_m, tolerances.by_coordinates_m
    )
    other_track, pairs["is_uncertain"] = _is_across_track_by_km(entry, asset, tracks)
    other_track = other_track.where(entry["by_km"], _is_across_track_by_coordinates(entry, asset, pairs))
    for name in asset.columns.intersection(["kind", "rail"]):
        other_track |= entry[name].notna() & asset[name].notna() & (entry[name] != asset[name])
    return pairs[~other_track & pairs["distance_m"].notna()].assign(remark=None)


def _is_across_track_by_coordinates(
    entry: pd.DataFrame, asset: pd.DataFrame, pairs: pd.DataFrame
) -> pd.Series:
    """Return whether a track may lie between each pair.

    Away from routes the whole distance counts as lateral, unless the IDs are equal.
    """
    is_identified = pairs["same_id"] & entry["route"].isna() & asset["route"].isna()
    lateral_m = (entry["offset_m"] - asset["offset_m"]).abs()
    lateral_m = lateral_m.where(entry["route"].eq(asset["route"]), pairs["distance_m"].mask(is_identified))
    return (lateral_m >= _get_lateral_tolerance_m(asset)) | _has_other_track_name(entry, asset)


def _is_across_track_by_km(
    entry: pd.DataFrame, asset: pd.DataFrame, tracks: TrackIndex
) -> tuple[pd.Series, pd.Series]:
    """Return two masks: the asset is not at the entry's track and side; and this cannot be determined."""
    offsets = tracks.compute_offsets(asset)
    track_offset_m = tracks.compute_track_offset_m(asset.assign(track=entry["track"]))
    distance_m = (asset["offset_m"] - track_offset_m).abs()
    nearest_m = offsets.sub(asset["offset_m"], axis=0).abs().min(axis=1).astype(float)
    is_across = (distance_m > _get_lateral_tolerance_m(asset)) | (distance_m > nearest_m + _BETWEEN_TRACKS_M)
    if "rail" not in asset:
        lateral_m = asset["offset_m"] - track_offset_m.fillna(0)
        is_across |= ((entry["side"] == "left") & (lateral_m > 1)) | (
            (entry["side"] == "right") & (lateral_m < -1)
        )
    is_uncertain = (
        entry["by_km"]
        & entry["track"].notna()
        & track_offset_m.isna()
        & (nearest_m <= _get_lateral_tolerance_m(asset))
    )
    is_across |= _has_other_track_name(entry, asset) | ~entry["route"].eq(asset["route"])
    return is_across, is_uncertain & ~entry["track"].eq(asset["track"]) & ~entry["owner_id"].eq(
        asset["owner_id"]
    )


def _has_other_track_name(entry: pd.DataFrame, asset: pd.DataFrame) -> pd.Series:
    """Return whether the track names differ. Coordinates overrule a name that the inventory lacks."""
    comparable = entry["track"].notna() & asset["track"].notna() & (entry["by_km"] | entry["track_is_known"])
    return comparable & (entry["track"] != asset["track"])


def _get_lateral_tolerance_m(assets: pd.DataFrame) -> Array:
    """Return the lateral distance within which each asset still belongs to the same track."""
    kinds = assets["kind"] if "kind" in assets else pd.Series(None, assets.index, object)
    is_over_track = kinds.isin(["cantilever", "switch"]) | ("rail" in assets)
    return np.where(is_over_track, _OVER_TRACK_M, _LINESIDE_M)


def _is_contested(pairs: pd.DataFrame, eligible: pd.DataFrame, margin_m: float) -> pd.Series:
    """Return whether each pair matched by km alone has an alternative less than `margin_m` further away."""
    certain = pairs[pairs["same_id"] | ~pairs["by_km"]]
    remaining = eligible[~eligible["a"].isin(certain["a"]) & ~eligible["b"].isin(certain["b"])]
    alternatives = remaining.drop(pairs.index, errors="ignore")
    alternative_m = np.fmin(
        *(pairs[name].map(alternatives.groupby(name)["distance_m"].min()).astype(float) for name in "ab")
    )
    return (alternative_m < pairs["distance_m"] + margin_m) & ~pairs.index.isin(certain.index)


def _is_contested_by_coordinates(
    pairs: pd.DataFrame, eligible: pd.DataFrame, tolerance_m: float
) -> pd.Series:
    """Return whether each pair matched by coordinates alone has another asset that fits about as well.

    The register's position error is estimated from the distances of the pairs within `tolerance_m`.
    """
    is_checked = ~(pairs["by_km"] | pairs["same_id"] | pairs["displaced"])
    if not is_checked.any():
        return is_checked
    sigma_m = max(pairs["distance_m"][is_checked].median() / np.sqrt(2 * np.log(2)), _MIN_SIGMA_M)
    alternatives = eligible[~eligible["b"].isin(pairs["b"][pairs["same_id"]])].drop(
        pairs.index, errors="ignore"
    )
    alternative_m = pairs["a"].map(alternatives.groupby("a")["distance_m"].min()).astype(float)
    log_ratio = (alternative_m**2 - pairs["distance_m"] ** 2) / (2 * sigma_m**2)
    return is_checked & (alternative_m <= tolerance_m) & (log_ratio < np.log(_MIN_LIKELIHOOD_RATIO))


def _is_covered(entries: pd.DataFrame, coverage: pd.DataFrame) -> Array:
    """Return whether `coverage` contains each entry, with a lateral margin for one located by km."""
    intervals = coverage[coverage["from_m"].notna()]
    if len(intervals):
        rails = expand_to_both_rails(entries.assign(entry=entries.index, to_m=entries["from_m"] + 1e-6))
        rails["is_covered"] = rails.index.isin(
            join_overlapping_intervals(rails, expand_to_both_rails(intervals))["a"]
        )
        return np.asarray(rails.groupby("entry")["is_covered"].all().reindex(entries.index).to_numpy(bool))
    area = shapely.union_all(coverage["geom"].to_numpy())
    shapely.prepare(area)
    margin_m = np.where(entries["by_km"], _LINESIDE_M, 0.5)
    return np.asarray(
        shapely.contains(area, shapely.buffer(entries["geom"].to_numpy(), margin_m, quad_segs=2))
    )
