"""The inventory data that planning reads. Rejected assets and replaced rail are excluded."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.assets.addressing import compute_address_fields
from rail_gis.inventory.repository import read_routes_by_id
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES
from rail_gis.inventory.storage.tables import Tables, build_in_clause
from rail_gis.schema.layers import ASSETS, COVERAGE, FAULTS, SURVEYS
from rail_gis.schema.register_layers import DEFECTS

PRESENT_WHERE_CLAUSE = "status IS NOT 'rejected' AND presence IS NOT 'replaced' AND geom IS NOT NULL"
INTERVAL_COLUMNS = ["measure_from_m", "measure_to_m"]
_FAULTY = f"(condition IN {FAULTS} OR presence = 'missing' AND condition IS NOT 'not_assessable')"
_SUSPECTED = "condition = 'not_assessable' AND suspected_fault NOT NULL AND status = 'review'"
# The insulators of a missing pole are part of the pole's order.
_MISSING_WITHOUT_POLE = (
    "presence = 'missing' AND NOT EXISTS "
    "(SELECT 1 FROM poles WHERE asset_id = insulators.pole_id AND presence = 'missing')"
)
_MOVE_THRESHOLD_M = 1.0
# A change to any other field leaves a plan up to date.
_DIGEST_FIELDS = (
    *("asset_id", "status", "presence", "survey_id", "route", "track", "rail", "side", "km_text"),
    *("mill", "steel_grade", "grade_basis", "year", "profile", "laid_year", "tonnage_mgt", "is_repair"),
    *("condition", *INTERVAL_COLUMNS),
)
# These count only where they have a value.
_REGISTER_DIGEST_FIELDS = ("defect_id", "depth_mm", "annual_tonnage_mgt", "vertical_wear_mm", "side_wear_mm")


class RailKey(NamedTuple):
    """One rail of one track. None means unknown, or more than one."""

    route: str | None
    track: str | None = None
    rail: str | None = None


@dataclass(frozen=True)
class PlanningInputs:
    """The rows that the rules read, by default with their layer's fields and indexed by `fid`.

    Attributes:
        crs: The inventory's CRS.
        routes: The routes by ID.
        surveys: Indexed by `survey_id`.
        coverage: The coverage of rail segments, fasteners, poles and insulators.
        rail_segments: The current rail in order of measure, with the additional columns `grade_is_sure`,
            `repair_is_typed` (the user set `is_repair`), `start_year` (of laying, else of rolling) and
            `wear_year`.
        defects: The defects that are not repaired, in order of measure.
        faults: Faulty or missing fasteners in order of measure, with `is_entered` (the user set `condition`).
        suspected: Unassessed fasteners under review, with their `suspected_fault` as `condition`.
        unassessed_fasteners: Only `route`, `track`, `rail` and `measure_m` of `not_assessable` fasteners.
        poles: All poles, missing ones included.
        missing_insulators: Those whose pole is not missing too.
        site_visits: The assets with `site_visit` set, by layer.
        off_route_count: The number of segments and faults that are excluded because they have no route.
    """

    crs: CRS
    routes: Mapping[str, Route]
    surveys: pd.DataFrame
    coverage: pd.DataFrame
    rail_segments: pd.DataFrame
    defects: pd.DataFrame
    faults: pd.DataFrame
    suspected: pd.DataFrame
    unassessed_fasteners: pd.DataFrame
    poles: pd.DataFrame
    missing_insulators: pd.DataFrame
    site_visits: dict[str, pd.DataFrame]
    off_route_count: int

    @cached_property
    def dates(self) -> dict[str, str]:
        """Each survey's ISO date; empty if it has none."""
        return {survey_id: day or "" for survey_id, day in self.surveys["surveyed_on"].items()}

    @cached_property
    def coverage_areas(self) -> dict[str, Array]:
        """The geometries of `coverage`, by layer."""
        return {layer: areas.to_numpy() for layer, areas in self.coverage.groupby("layer")["geom"]}

    @cached_property
    def segments_by_rail(self) -> dict[RailKey, list[Any]]:
        return group_by_rail(self.rail_segments)

    @property
    def asset_frames(self) -> tuple[pd.DataFrame, ...]:
        """The rows of all assets that can have an order."""
        return (
            self.rail_segments,
            self.faults,
            self.suspected,
            self.poles,
            self.missing_insulators,
            *self.site_visits.values(),
        )

    @property
    def image_surveys(self) -> pd.DataFrame:
        """The rows of `surveys` without registers and completed work."""
        return self.surveys[~self.surveys["kind"].isin(["register", "work"])]

    def compute_digest(self) -> str:
        """Return a hash of the data that the rules depend on, to detect a stale plan."""
        digest = sha256()
        for frame in (*self.asset_frames, *[self.defects] * (not self.defects.empty)):
            names = [*frame.columns.intersection(_DIGEST_FIELDS)]
            names += [name for name in _REGISTER_DIGEST_FIELDS if name in frame and frame[name].notna().any()]
            digest.update(frame[names].to_csv(index=False).encode())
        for route_id in sorted(set(self.rail_segments["route"])):
            digest.update(self.routes[route_id].centreline.xy.round(2).tobytes())
        return digest.hexdigest()

    def find_last_covering_surveys(self, layer: str, assets: pd.DataFrame) -> list[str | None]:
        """Return the latest survey whose coverage of `layer` contains each of `assets`, or None."""
        coverage = self.coverage[self.coverage["layer"] == layer]
        coverage = coverage.sort_values("survey_id", key=lambda ids: ids.map(self.dates))
        tree = shapely.STRtree(coverage["geom"].to_numpy())
        asset_index, coverage_index = tree.query(assets["geom"].to_numpy(), predicate="intersects")
        if "side" in assets:  # a covered strip is wide enough to touch both sides of the rail
            sides = coverage["side"].to_numpy()[coverage_index]
            on_side = pd.isna(sides) | (sides == assets["side"].to_numpy()[asset_index])
            asset_index, coverage_index = asset_index[on_side], coverage_index[on_side]
        latest = np.full(len(assets), -1)
        np.maximum.at(latest, asset_index, coverage_index)
        return list(np.append(coverage["survey_id"].to_numpy(), [None])[latest])


def read_planning_inputs(tables: Tables) -> PlanningInputs:
    """Read the inputs from `tables`, an open inventory."""
    routes = read_routes_by_id(tables)

    def read_assets(layer: str, where: str) -> pd.DataFrame:
        return _refresh_addresses(
            tables.read_rows(ASSETS[layer], f"{where} AND {PRESENT_WHERE_CLAUSE}"), routes
        )

    segments, faults = (
        read_assets("rail_segments", "presence IS NOT 'missing'"),
        read_assets("fasteners", _FAULTY),
    )
    is_verified = (segments["grade_basis"] != "unverified") | _is_user_edited(
        tables, "rail_segments", segments, "steel_grade"
    )
    segments["grade_is_sure"] = segments["steel_grade"].notna() & is_verified
    segments["repair_is_typed"] = segments["is_repair"].notna() & _is_user_edited(
        tables, "rail_segments", segments, "is_repair"
    )
    # A register that has the rail laid before it was rolled describes the rail that lay here earlier.
    is_laid_year_valid = (segments["laid_year"] > 0) & ~(segments["laid_year"] < segments["year"])
    segments["start_year"] = segments["laid_year"].where(is_laid_year_valid, segments["year"])
    segments["wear_year"] = pd.to_numeric(segments["wear_measured_on"].astype(str).str[:4], errors="coerce")
    defects = tables.read_rows(DEFECTS, "presence IS NOT 'repaired' AND measure_from_m <= measure_to_m")
    faults["is_entered"] = _is_user_edited(tables, "fasteners", faults, "condition")
    suspected = read_assets("fasteners", _SUSPECTED)
    suspected = suspected.assign(condition=suspected["suspected_fault"], is_entered=False)
    route_masks = [
        rows["route"].isin(list(routes)) & rows["measure_m"].notna() for rows in (segments, faults, suspected)
    ]
    unassessed = tables.db.execute(
        "SELECT route, track, rail, measure_m FROM fasteners "
        f"WHERE condition = 'not_assessable' AND {PRESENT_WHERE_CLAUSE}"
    )
    return PlanningInputs(
        tables.crs,
        routes,
        tables.read_rows(SURVEYS).set_index("survey_id"),
        tables.read_rows(COVERAGE, "layer IN ('rail_segments', 'fasteners', 'poles', 'insulators')"),
        segments[route_masks[0]].sort_values("measure_from_m"),
        defects[defects["route"].isin(list(routes))].sort_values("measure_from_m"),
        faults[route_masks[1]].sort_values("measure_m"),
        suspected[route_masks[2]].sort_values("measure_m"),
        pd.DataFrame(unassessed.fetchall(), columns=[*RailKey._fields, "measure_m"], dtype=object),
        read_assets("poles", "1"),
        read_assets("insulators", _MISSING_WITHOUT_POLE),
        {layer: read_assets(layer, "site_visit") for layer in ASSETS},
        sum(int((~is_on_route).sum()) for is_on_route in route_masks),
    )


def group_by_rail(rows: pd.DataFrame) -> dict[RailKey, list[Any]]:
    """Return the rows as named tuples for each `route`, `track` and `rail`, sorted with nulls last."""
    groups = defaultdict(list)
    for row in rows.itertuples():
        groups[row.route, row.track, row.rail].append(row)
    keys = sorted(groups, key=lambda key: [(part is None, str(part)) for part in key])
    return {RailKey(*key): groups[key] for key in keys}


def iter_route_indices(rows: pd.DataFrame, routes: Mapping[str, Route]) -> Iterator[tuple[Route, Array]]:
    """Yield each of `routes` that has `rows`, with their positional indices."""
    for route_id, indices in rows.groupby("route").indices.items():
        if route := routes.get(route_id):
            yield route, indices


def nan_to_none(value: Any) -> Any:
    return None if pd.isna(value) else value


def _refresh_addresses(rows: pd.DataFrame, routes: Mapping[str, Route]) -> pd.DataFrame:
    """Recompute the addresses of assets that the user added or moved since the last survey."""
    if len(rows):
        current = compute_address_fields(rows, routes)
        measures = current.columns.intersection(
            INTERVAL_COLUMNS if "km_from" in rows else ["measure_m", "offset_m"]
        )
        moved = current[~((current[measures] - rows[measures]).abs() < _MOVE_THRESHOLD_M).all(axis=1)]
        rows.loc[moved.index, moved.columns] = moved
    return rows


def _is_user_edited(tables: Tables, layer: str, rows: pd.DataFrame, field: str) -> Array:
    """Return whether the user has overridden `field`, for each of `rows`."""
    where, parameters = build_in_clause("asset.fid", rows.index.tolist())
    fids = tables.db.execute(
        f"SELECT asset.fid FROM {layer} AS asset "
        f"JOIN {COMPUTED_TABLES[layer].name} AS computed USING (asset_id) "
        f"WHERE {where} AND (asset.{field} IS NOT computed.{field} OR instr(asset.edited, '{field}'))",
        parameters,
    )
    return np.asarray(rows.index.isin([fid for (fid,) in fids]))
