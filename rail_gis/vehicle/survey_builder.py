"""Accumulation of a run's sightings, observations and coverage into `SurveyChunk`s."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.survey import INTERVAL_COVERAGE_COLUMNS, OBSERVATION_COLUMNS, SurveyChunk

_PARALLEL_TOLERANCE_M = 0.02  # a track whose offset varies less than this is parallel to the route's axis
_VERTEX_STEP_M = 5.0


@dataclass(frozen=True)
class TrackSamples:
    """The track that the vehicle ran on, sampled in order of measure."""

    route: Route
    name: str
    measure_m: Array
    offset_m: Array
    accuracy_m: Array

    def build_address_fields(self, measure_m: Array, lateral_m: Array) -> dict[str, Any]:
        """Return the address fields at `measure_m`, `lateral_m` to the right of the track's axis."""
        return {
            "route": self.route.route_id,
            "track": self.name,
            "km": self.measure_to_km(measure_m),
            "km_text": self.route.measure_to_km_text(measure_m),
            "measure_m": measure_m,
            "offset_m": self._interpolate_offset_m(measure_m) + lateral_m,
            "accuracy_m": self.route.add_centreline_error(
                np.interp(measure_m, self.measure_m, self.accuracy_m)
            ).round(2),
        }

    def measure_to_km(self, measure_m: Array) -> Array:
        # Half of the first or last frame may lie past the route's end.
        return self.route.measure_to_km(np.clip(measure_m, 0, self.route.length_m))

    def extract_rail_line(self, from_m: float, to_m: float, rail: str) -> Any:
        measure_m = np.linspace(from_m, to_m, 2 + int((to_m - from_m) / _VERTEX_STEP_M))
        offset_m = self._interpolate_offset_m(measure_m) + self.route.rail_offsets_m[rail]
        if np.ptp(offset_m) < _PARALLEL_TOLERANCE_M:
            return self.route.extract_line(from_m, to_m, float(offset_m.mean()))
        return shapely.linestrings(self.route.measure_to_point(measure_m, offset_m))

    def describe_interval(self, from_m: float, to_m: float) -> str:
        first, last = self.measure_to_km(np.array([from_m, to_m]))
        return f"km {first:.3f} to {last:.3f}"

    def _interpolate_offset_m(self, measure_m: Array) -> Array:
        return np.asarray(np.interp(measure_m, self.measure_m, self.offset_m))


@dataclass
class SurveyBuilder:
    """Collects rows until `pop_chunk` returns them, and warnings for the whole run."""

    route: Route
    warnings: list[str] = field(default_factory=list)
    _sightings: dict[str, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    _observations: list[pd.DataFrame] = field(default_factory=list)
    _coverage: list[tuple[Any, ...]] = field(default_factory=list)

    def add_sightings(
        self, layer: str, track: TrackSamples, table: pd.DataFrame, observations: Iterable[pd.DataFrame] = ()
    ) -> None:
        """Add sightings and their observations.

        Args:
            layer: The asset layer's name.
            track: The track that they are on.
            table: Has `rail`, `measure_m`, `review_reason` and other fields of the layer. The optional
                `offset_from_rail_m` is to the right of the rail's centre. `geometry` defaults to points.
            observations: Tables whose `key` is a row position in `table`.
        """
        if table.empty:
            return
        lateral_m = table["rail"].map(self.route.rail_offsets_m) + table.get("offset_from_rail_m", 0.0)
        address = track.build_address_fields(table["measure_m"].to_numpy(float), lateral_m.to_numpy(float))
        status = np.where(table["review_reason"].isna(), "detected", "review")
        table = table.drop(columns="offset_from_rail_m", errors="ignore").assign(**address, status=status)
        if "geometry" not in table:
            table["geometry"] = shapely.points(
                self.route.measure_to_point(address["measure_m"], address["offset_m"])
            )
        first_key = sum(map(len, self._sightings[layer]))
        self._sightings[layer].append(table)
        self._observations += [
            rows.assign(layer=layer, key=rows["key"] + first_key) for rows in observations if len(rows)
        ]

    def add_coverage(
        self, layer: str, track: TrackSamples, rail: str, side: str | None, intervals_m: Array
    ) -> None:
        self._coverage += [
            (
                layer,
                self.route.route_id,
                track.name,
                rail,
                side,
                from_m,
                to_m,
                track.extract_rail_line(from_m, to_m, rail),
            )
            for from_m, to_m in intervals_m.tolist()
        ]

    def pop_chunk(self) -> SurveyChunk:
        """Return and remove the rows that were added since the last call."""
        crs = self.route.crs
        sightings = {
            layer: gpd.GeoDataFrame(pd.concat(tables, ignore_index=True), crs=crs)
            for layer, tables in self._sightings.items()
        }
        observation_tables = self._observations or [pd.DataFrame(columns=OBSERVATION_COLUMNS)]
        observations = pd.concat(observation_tables, ignore_index=True)[OBSERVATION_COLUMNS]
        coverage = gpd.GeoDataFrame(pd.DataFrame(self._coverage, columns=INTERVAL_COVERAGE_COLUMNS), crs=crs)
        for collection in (self._sightings, self._observations, self._coverage):
            collection.clear()
        return SurveyChunk(sightings, observations, coverage)
