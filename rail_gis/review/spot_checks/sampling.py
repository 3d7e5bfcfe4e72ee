"""Sampling of the models' original results for a spot check, regardless of later edits."""

from collections.abc import Mapping
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
import shapely

from rail_gis.geo.linear_referencing.route import Route, compute_addresses
from rail_gis.inventory.storage.ddl import SIGHTING_TABLES
from rail_gis.inventory.storage.tables import Tables, coerce_column_types
from rail_gis.progress import Progress
from rail_gis.review.descriptions import describe_asset, describe_track_position
from rail_gis.review.spot_checks.crops import select_best_photo
from rail_gis.review.spot_checks.strata import STRATA, Stratum, group_surveys_by_weights
from rail_gis.schema.audit_layers import SPOT_CHECKS
from rail_gis.schema.layers import COVERAGE, OBSERVATIONS

Row = dict[str, Any]
_RAIL_KEY = ["route", "track", "rail", "side"]
_OBSERVATION_FIELDS = ["image", "x_min", "y_min", "x_max", "y_max", "crop"]
_WEB_LAYERS = ("rolling_marks", "rail_joints")  # detected by the same cameras


def draw_sample(
    tables: Tables, routes: Mapping[str, Route], size: int, seed: int, progress: Progress
) -> pd.DataFrame:
    """Return rows for `spot_checks`: the `size` candidates with the lowest seeded random keys per stratum."""
    rows: list[Row] = []
    for done, stratum in enumerate(STRATA, 1):
        for weights, surveys in group_surveys_by_weights(tables, stratum).items():
            shortlists = [
                _sample_survey(tables, routes, stratum, survey_id, size, seed) for survey_id in surveys
            ]
            common = {"topic": stratum.name, "model": stratum.model, "kind": stratum.kind, "weights": weights}
            for candidate in pd.concat(shortlists).nsmallest(size, "sort_key").to_dict("records"):
                rows.append(_build_row(tables, routes, stratum, candidate) | common | {"seed": seed})
        progress("Sampling", done, len(STRATA))
    return coerce_column_types(SPOT_CHECKS, pd.DataFrame(rows))


def _sample_survey(
    tables: Tables, routes: Mapping[str, Route], stratum: Stratum, survey_id: str, size: int, seed: int
) -> pd.DataFrame:
    candidates = _list_candidates(tables, routes, stratum, survey_id)
    rng = np.random.default_rng([seed, crc32(f"{stratum.name} {survey_id}".encode())])
    return candidates.assign(sort_key=rng.random(len(candidates)), survey_id=survey_id).nsmallest(
        size, "sort_key"
    )


def _list_candidates(
    tables: Tables, routes: Mapping[str, Route], stratum: Stratum, survey_id: str
) -> pd.DataFrame:
    if stratum.kind != "empty":
        queries = (
            f"SELECT '{layer}' AS layer, fid FROM {SIGHTING_TABLES[layer].name} "
            f"WHERE survey_id = ?1 AND {condition}"
            for layer, condition in stratum.filters.items()
        )
        return pd.read_sql(f"{' UNION ALL '.join(queries)} ORDER BY 1, 2", tables.db, params=[survey_id])
    coverage = tables.read_rows(COVERAGE, "survey_id = ? AND layer = ?", [survey_id, stratum.layer])
    if "rail" not in SIGHTING_TABLES[stratum.layer].field_names:
        return _find_empty_points(tables, routes, coverage, stratum, survey_id)
    rails = coverage[coverage["route"].isin(list(routes))].groupby(_RAIL_KEY, dropna=False)
    return pd.concat([pd.DataFrame(), *(_find_empty_intervals(tables, rows, stratum) for _, rows in rails)])


def _find_empty_intervals(tables: Tables, coverage: pd.DataFrame, stratum: Stratum) -> pd.DataFrame:
    """Split one rail's coverage into intervals, and return those without a sighting.

    Each has the nearest sightings before and after it, whose frames bracket it.
    """
    layers = _WEB_LAYERS if stratum.layer in _WEB_LAYERS else [stratum.layer]
    sightings = pd.concat([_read_rail_sightings(tables, layer, coverage.iloc[0]) for layer in layers])
    sightings, length_m = sightings.sort_values("measure_m"), stratum.length_m
    detected_m = sightings["measure_m"][sightings["layer"] == stratum.layer].to_numpy()
    starts = [
        np.arange(from_m, to_m - length_m + 1e-6, length_m)
        for from_m, to_m in coverage[["measure_from_m", "measure_to_m"]].to_numpy()
    ]
    start_m, fids = np.concatenate(starts), coverage.index.repeat(list(map(len, starts)))
    is_empty = detected_m.searchsorted(start_m) == detected_m.searchsorted(start_m + length_m, "right")
    intervals = coverage.loc[fids[is_empty], [*_RAIL_KEY, "geom"]].assign(measure_m=start_m[is_empty])
    if count := len(sightings):
        measure_m, asset_ids = sightings["measure_m"].to_numpy(), sightings["asset_id"].to_numpy()
        before = (measure_m.searchsorted(start_m[is_empty]) - 1).clip(0, max(count - 2, 0))
        after = measure_m.searchsorted(start_m[is_empty] + length_m).clip(before + 1).clip(max=count - 1)
        for name, indices in (("before", before), ("after", after)):
            intervals[f"{name}_id"], intervals[f"{name}_m"] = asset_ids[indices], measure_m[indices]
    return intervals


def _read_rail_sightings(tables: Tables, layer: str, location: pd.Series) -> pd.DataFrame:
    table = SIGHTING_TABLES[layer]
    names = [name for name in location[["survey_id", *_RAIL_KEY]].dropna().index if name in table.field_names]
    where = " AND ".join(f"{name} = ?" for name in names)
    query = f"SELECT measure_m, asset_id FROM {table.name} WHERE {where} AND measure_m IS NOT NULL"
    sightings = pd.read_sql(query, tables.db, params=location[names].tolist(), dtype={"measure_m": float})
    return sightings.assign(layer=layer)


def _find_empty_points(
    tables: Tables, routes: Mapping[str, Route], coverage: pd.DataFrame, stratum: Stratum, survey_id: str
) -> pd.DataFrame:
    """Return covered points with no sighting nearby: along the routes or, without routes, on a grid."""
    if (area := shapely.union_all(coverage["geom"].to_numpy())).is_empty:
        return pd.DataFrame()
    step_m, (west, south, east, north) = stratum.length_m, area.bounds
    route_xy = [
        route.measure_to_point(np.arange(step_m / 2, route.length_m, step_m)) for route in routes.values()
    ]
    xy = np.concatenate([np.empty((0, 2)), *route_xy])
    if not shapely.contains_xy(area, *xy.T).any():
        xy = np.mgrid[west:east:step_m, south:north:step_m].reshape(2, -1).T
    points = shapely.points(xy[shapely.contains_xy(area, *xy.T)])
    sightings = [
        tables.read_rows(SIGHTING_TABLES[layer], f"survey_id = ? AND {condition}", [survey_id])["geom"]
        for layer, condition in stratum.filters.items()
    ]
    occupied_indices, _ = shapely.STRtree(np.concatenate(sightings)).query(points, "dwithin", step_m / 2)
    return pd.DataFrame({"geom": np.delete(points, occupied_indices)})


def _build_row(tables: Tables, routes: Mapping[str, Route], stratum: Stratum, candidate: Row) -> Row:
    if stratum.kind != "empty":
        layer = candidate["layer"]
        (sighting,) = tables.read_rows(SIGHTING_TABLES[layer], "fid = ?", [int(candidate["fid"])]).to_dict(
            "records"
        )
        return {
            **sighting,
            **_read_best_observation(tables, sighting["asset_id"], sighting["survey_id"]),
            "machine_said": describe_asset(layer, sighting),
            "layer": layer,
            "geom": shapely.force_2d(sighting["geom"]),
            "item": sighting["asset_id"],
        }
    if "measure_m" in candidate:
        return _build_interval_row(tables, routes[candidate["route"]], stratum, candidate)
    point = candidate["geom"]
    return {
        **candidate,
        **compute_addresses(list(routes.values()), [[point.x, point.y]]).iloc[0],
        **select_best_photo(tables, candidate["survey_id"], point, stratum.length_m / 2),
        "machine_said": f"No {stratum.absent_label} within {stratum.length_m / 2:g} m of this point",
        "length_m": stratum.length_m,
        "item": f"{point.x:.0f} {point.y:.0f}",
    }


def _build_interval_row(tables: Tables, route: Route, stratum: Stratum, candidate: Row) -> Row:
    ends_m = candidate["measure_m"] + np.array([0, stratum.length_m])
    (km, km_to), (start, end) = route.measure_to_km(ends_m), route.measure_to_km_text(ends_m)
    centerline_point = shapely.points(route.measure_to_point(ends_m.mean()))[0]
    before, after = (
        _read_best_observation(tables, candidate.get(name), candidate["survey_id"])
        for name in ("before_id", "after_id")
    )
    return candidate | {
        "machine_said": f"No {stratum.absent_label} from km {start} to {end}, "
        + describe_track_position(candidate),
        "km": km,
        "km_text": start,
        "km_to": km_to,
        "length_m": stratum.length_m,
        "geom": shapely.get_point(shapely.shortest_line(candidate["geom"], centerline_point), 0),
        "item": " ".join(str(candidate[name]) for name in _RAIL_KEY) + f" {candidate['measure_m']:.1f}",
        "image": before.get("image"),
        "last_image": after.get("image"),
    }


def _read_best_observation(tables: Tables, asset_id: str | None, survey_id: str) -> Row:
    query = f"""SELECT {", ".join(_OBSERVATION_FIELDS)} FROM {OBSERVATIONS.name}
        WHERE asset_id = ? AND +survey_id = ? ORDER BY crop IS NULL, score DESC, fid"""
    values = tables.db.execute(query, [asset_id, survey_id]).fetchone() or ()
    return dict(zip(_OBSERVATION_FIELDS, values, strict=False))
