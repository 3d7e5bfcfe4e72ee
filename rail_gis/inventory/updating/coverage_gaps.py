"""Deriving `not_covered` changes: what overlapping earlier surveys covered and a survey did not."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import shapely

from rail_gis.inventory.assets.point_state import apply_registration, sort_by_precedence
from rail_gis.inventory.linking.correspondences import MAX_SHIFT_M
from rail_gis.inventory.linking.matching import INTERVAL_COLUMNS
from rail_gis.inventory.storage.ddl import SIGHTING_TABLES
from rail_gis.inventory.storage.tables import build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.inventory.updating.change_detection import locate_intervals, store_changes
from rail_gis.schema.asset_classes import ASSET_CLASSES
from rail_gis.schema.layers import COVERAGE, SURVEYS

_MIN_GAP_M = 5.0
_GAP_LAYERS = tuple(name for name, asset_class in ASSET_CLASSES.items() if asset_class.reports_coverage_gaps)
_RUN_COVERAGE_WHERE = f"layer IN {_GAP_LAYERS}"
_LOADED_ROUTE_WHERE = "route IN (SELECT route FROM routes)"


def store_coverage_gaps(context: UpdateContext, survey_ids: Iterable[str]) -> None:
    for survey_id in survey_ids:
        frames = (
            [*_find_run_gaps(context, survey_id), *_find_flight_gaps(context, survey_id)]
            if context.dates.get(survey_id)
            else []
        )
        rows = pd.concat(frames or [pd.DataFrame()]).assign(change="not_covered", survey_id=survey_id)
        store_changes(context, rows, "field IS NULL AND survey_id = ?", [survey_id])


def _select_earlier_coverage(context: UpdateContext, coverage: pd.DataFrame, survey_id: str) -> pd.DataFrame:
    return coverage[context.get_days(coverage["survey_id"].to_numpy()) < context.get_day(survey_id)]


def _find_run_gaps(context: UpdateContext, survey_id: str) -> Iterator[pd.DataFrame]:
    query = f"SELECT DISTINCT route, track FROM coverage WHERE survey_id = ? AND {_RUN_COVERAGE_WHERE}"
    tracks = context.tables.db.execute(f"{query} AND {_LOADED_ROUTE_WHERE}", [survey_id]).fetchall()
    overlaps_m = {} if tracks else _compute_outline_overlaps_m(context, survey_id)
    for route, track in tracks or overlaps_m:
        coverage = context.tables.read_rows(
            COVERAGE, f"route IS ? AND track IS ? AND {_RUN_COVERAGE_WHERE}", [route, track]
        )
        for covering_survey_id, rows in coverage.groupby("survey_id"):
            coverage.loc[rows.index, INTERVAL_COLUMNS] += _estimate_shifts_m(
                context, covering_survey_id, route, track, rows[INTERVAL_COLUMNS].to_numpy()
            )
        survey_rows, earlier = (
            coverage[coverage["survey_id"] == survey_id],
            _select_earlier_coverage(context, coverage, survey_id),
        )
        from_m, to_m = (
            (survey_rows[INTERVAL_COLUMNS[0]].min(), survey_rows[INTERVAL_COLUMNS[1]].max())
            if tracks
            else overlaps_m[route, track]
        )
        shared_m = earlier[INTERVAL_COLUMNS[1]].clip(from_m, to_m) - earlier[INTERVAL_COLUMNS[0]].clip(
            from_m, to_m
        )
        # A run that only continues an earlier one has no gaps.
        shared_m = shared_m.groupby(
            [earlier[name] for name in ("survey_id", "layer", "rail", "side")], dropna=False
        ).sum()
        repeated = shared_m[shared_m > min(MAX_SHIFT_M, (to_m - from_m) / 2)].index.get_level_values(0)
        gaps = []
        for (layer, rail), rows in earlier[earlier["survey_id"].isin(repeated)].groupby(["layer", "rail"]):
            uncovered = _union_intervals(rows).difference(
                _union_intervals(survey_rows[(survey_rows["layer"] == layer) & (survey_rows["rail"] == rail)])
            )
            for start_m, _, end_m, _ in shapely.bounds(shapely.get_parts(uncovered)):
                covering_survey_ids = rows["survey_id"][
                    (rows[INTERVAL_COLUMNS[0]] < end_m) & (rows[INTERVAL_COLUMNS[1]] > start_m)
                ].to_numpy()
                if end_m - start_m > _MIN_GAP_M:
                    latest = covering_survey_ids[context.get_ranks(covering_survey_ids).argmax()]
                    sample_point = rows["geom"][rows["survey_id"] == latest].iloc[0].representative_point()
                    offset_m = (
                        context.routes[route].project_points([sample_point.x, sample_point.y])[1][0].round(2)
                    )
                    gaps.append((layer, rail, start_m, end_m, latest, offset_m))
        if gaps:
            rows = pd.DataFrame(
                gaps, columns=["layer", "rail", *INTERVAL_COLUMNS, "earlier_survey_id", "offset_m"]
            )
            yield locate_intervals(rows.assign(route=route, track=track), context)


def _compute_outline_overlaps_m(
    context: UpdateContext, survey_id: str
) -> dict[tuple[str, str], tuple[float, float]]:
    """For a run without coverage, return the interval of each route and track that its outline overlaps."""
    runs = context.tables.read_rows(SURVEYS, "survey_id = ? AND kind = 'run' AND geom NOT NULL", [survey_id])
    if runs.empty:
        return {}
    outline, overlaps_m = runs["geom"].iloc[0], {}
    coverage = _select_earlier_coverage(
        context,
        context.tables.read_rows(COVERAGE, f"{_RUN_COVERAGE_WHERE} AND {_LOADED_ROUTE_WHERE}"),
        survey_id,
    )
    coverage = coverage[shapely.intersects(coverage["geom"].to_numpy(), outline)]
    for (route, track), rows in coverage.groupby(["route", "track"]):
        shared = outline.intersection(shapely.union_all(rows["geom"].to_numpy()))
        measure_m = context.routes[route].project_points(shapely.get_coordinates(shared))[0]
        # A track that the run only crosses or adjoins shares a few metres.
        if np.ptp(measure_m) > MAX_SHIFT_M or shared.area > outline.area / 4:
            overlaps_m[route, track] = measure_m.min(), measure_m.max()
    return overlaps_m


def _estimate_shifts_m(context: UpdateContext, survey_id: str, route: str, track: str, measure_m: Any) -> Any:
    """Interpolate a run's shift at `measure_m` between its first and last sightings."""
    ends = [
        end
        for name in _GAP_LAYERS
        for order in ("ASC", "DESC")
        for end in context.tables.db.execute(
            f"SELECT measure_m, coalesce(shift_m, 0) FROM {SIGHTING_TABLES[name].name} "
            f"WHERE survey_id = ? AND route IS ? AND track IS ? ORDER BY measure_m {order} LIMIT 1",
            [survey_id, route, track],
        )
    ]
    return np.interp(measure_m, *np.array(sorted(ends) or [(0, 0)], float).T).round(2)


def _union_intervals(rows: pd.DataFrame) -> Any:
    return shapely.union_all(
        shapely.box(rows[INTERVAL_COLUMNS[0]].to_numpy(), 0, rows[INTERVAL_COLUMNS[1]].to_numpy(), 1)
    )


def _find_flight_gaps(context: UpdateContext, survey_id: str) -> Iterator[pd.DataFrame]:
    """Yield one row for each series of poles that the flight neither detected nor covered."""
    survey_rows = context.tables.read_rows(COVERAGE, "layer = 'poles' AND survey_id = ?", [survey_id])
    if survey_rows.empty:
        return
    earlier = _select_earlier_coverage(
        context, context.tables.read_rows(COVERAGE, "layer = 'poles'"), survey_id
    )
    repeated = earlier["survey_id"][
        shapely.intersects(earlier["geom"].to_numpy(), shapely.union_all(survey_rows["geom"].to_numpy()))
    ]
    if repeated.empty:
        return
    sightings = context.tables.read_rows(
        SIGHTING_TABLES["poles"], *build_in_clause("survey_id", [survey_id, *repeated])
    )
    poles = apply_registration(
        sort_by_precedence("poles", sightings, context).drop_duplicates("asset_id", keep="last"), context
    )
    poles = poles.sort_values(["route", "measure_m"])
    was_reported_missing = context.get_days(poles["missed_by"].to_numpy()) <= context.get_day(survey_id)
    uncovered = (poles["survey_id"] != survey_id) & ~was_reported_missing
    series = (~uncovered | (poles["route"].fillna("") != poles["route"].fillna("").shift())).cumsum()
    for _, rows in poles[uncovered & (poles["status"] != "review")].groupby(series):
        median_row = rows.iloc[[len(rows) // 2]]
        yield median_row[["geom", "route", "km", "km_text", "measure_m", "offset_m"]].assign(
            layer="poles",
            old_value=f"{len(rows)} pole{'s' * (len(rows) > 1)}",
            earlier_survey_id=median_row["survey_id"],
            **{f"km_{end}": rows["km"].iloc[index] for end, index in (("from", 0), ("to", -1))},
            **dict(zip(INTERVAL_COLUMNS, rows["measure_m"].iloc[[0, -1]], strict=True)),
        )
