"""The inventory's tracks: their names, their lateral offsets, and which one a geometry lies on."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.interval_join import join_overlapping_intervals
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.linking.matching import add_intervals
from rail_gis.inventory.repository import read_routes_by_id
from rail_gis.inventory.storage.tables import Tables
from rail_gis.schema.layers import ASSETS

_ON_TRACK_M, _ON_RAIL_M = 1.3, 0.35  # distances from a rail; the nearest rail of the next track is 2 m away
_EXTRAPOLATION_M = 50.0


@dataclass(frozen=True)
class TrackIndex:
    """The tracks that are known from the routes' track lines and from surveyed rail segments.

    Offsets are metres right of the route's centreline.
    """

    routes: Mapping[str, Route]
    rails: pd.DataFrame  # route, track, rail, from_m, to_m and geom
    names: Mapping[str, set[str]]  # by route, of all rail segments, imported ones included

    @classmethod
    def from_tables(cls, tables: Tables) -> TrackIndex:
        where_clause = (
            "geom NOT NULL AND rail NOT NULL AND measure_from_m NOT NULL AND origin IS NOT 'register'"
        )
        segments = add_intervals(tables.read_rows(ASSETS["rail_segments"], where_clause))
        names = defaultdict(set)
        query = "SELECT DISTINCT route, track FROM rail_segments WHERE track NOT NULL AND rail NOT NULL"
        for route, track in tables.db.execute(query):
            names[route].add(track)
        return cls(read_routes_by_id(tables), segments, names)

    def list_names(self, route: str) -> list[str]:
        route_tracks = {track.name for track in self.routes[route].tracks} if route in self.routes else set()
        return sorted(route_tracks | self.names.get(route, set()))

    def sample_track_offset(self, route: str, name: str, measure_m: Array) -> Array:
        """Return the offset of track `name` at (N,) measures, from its line or surveyed rail; else NaN."""
        offset_m = self.routes[route].get_track_offset(name, measure_m)
        if np.isnan(offset_m).any() and (self.rails["route"].to_numpy() == route).any():
            surveyed_m = self._compute_surveyed_offset_m(
                pd.DataFrame({"route": route, "from_m": measure_m}), name
            )
            return np.asarray(pd.Series(offset_m).fillna(surveyed_m))
        return offset_m

    def compute_offsets(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return a column for each track, with its offset at each row's `route` and `from_m`."""
        offsets: dict[str, pd.Series] = {}
        for route_id, group in rows[rows["route"].isin(list(self.routes))].groupby("route"):
            for name in self.list_names(route_id):
                offset_m = pd.Series(
                    self.sample_track_offset(route_id, name, group["from_m"].to_numpy()), group.index
                )
                offsets[name] = offset_m.reindex(rows.index).fillna(offsets.get(name, np.nan))
        return pd.DataFrame(offsets, rows.index, dtype=float)

    def compute_track_offset_m(self, rows: pd.DataFrame) -> pd.Series:
        """Return the offset of each row's `track`; NaN where it is unknown."""
        track_offset_m = pd.Series(np.nan, rows.index)
        for name, offset_m in self.compute_offsets(rows).items():
            track_offset_m = track_offset_m.mask(rows["track"] == name, offset_m)
        return track_offset_m

    def compute_rail_offset_m(self, rows: pd.DataFrame) -> pd.Series:
        """Return the offset of each row's `rail`, for rows of one `route`. An unknown track has offset 0."""
        return self.compute_track_offset_m(rows).fillna(0) + self._get_gauge_offset_m(rows).fillna(0)

    def assign_tracks(self, entries: pd.DataFrame) -> pd.DataFrame:
        """Return the `track` and `rail` on which most of each entry's geometry lies, or null."""
        padding_m = np.where(entries["to_m"] > entries["from_m"], 0, 0.5)
        overlaps = join_overlapping_intervals(
            entries.assign(to_m=entries["to_m"] + padding_m), self.rails, ["route"]
        )
        rail = self.rails.loc[overlaps["b"]].set_axis(overlaps.index)
        midpoints = self._interpolate_on_rails(rail, (overlaps["from_m"] + overlaps["to_m"]) / 2)
        overlaps = overlaps.assign(
            track=rail["track"], rail=rail["rail"], length_m=overlaps["to_m"] - overlaps["from_m"]
        )
        overlaps["distance_m"] = shapely.distance(midpoints, entries["geom"][overlaps["a"]].to_numpy())
        assigned = pd.DataFrame(index=entries.index)
        for name, max_distance_m in (("track", _ON_TRACK_M), ("rail", _ON_RAIL_M)):
            lengths_m = (
                overlaps[overlaps["distance_m"] <= max_distance_m]
                .groupby(["a", name])["length_m"]
                .sum()
                .sort_values()
            )
            assigned[name] = pd.Series(dict(lengths_m.index.tolist()), dtype=object)
        return assigned

    def _get_gauge_offset_m(self, rows: pd.DataFrame) -> pd.Series:
        """Return the offset of each row's `rail` from its track's centre. All rows are on one `route`."""
        offsets_m = self.routes[rows["route"].iloc[0]].rail_offsets_m if len(rows) else {}
        return rows["rail"].map(offsets_m).astype(float)

    def _compute_surveyed_offset_m(self, rows: pd.DataFrame, track: str) -> pd.Series:
        """Return the offset of `track` from a rail segment within `_EXTRAPOLATION_M` of each row."""
        widened = rows.assign(
            from_m=rows["from_m"] - _EXTRAPOLATION_M, to_m=rows["from_m"] + _EXTRAPOLATION_M
        )
        overlaps = join_overlapping_intervals(
            widened, self.rails[self.rails["track"] == track], ["route"]
        ).drop_duplicates("a")
        rail = self.rails.loc[overlaps["b"]].set_axis(overlaps.index)
        xy = shapely.get_coordinates(
            self._interpolate_on_rails(rail, (overlaps["from_m"] + overlaps["to_m"]) / 2)
        )
        offset_m = self.routes[rows["route"].iloc[0]].project_points(xy)[1]
        return pd.Series(offset_m - self._get_gauge_offset_m(rail).to_numpy(), overlaps["a"])

    def _interpolate_on_rails(self, rails: pd.DataFrame, measure_m: pd.Series) -> Array:
        """Return the point of each rail segment that is nearest to the centreline at `measure_m`."""
        xy = np.zeros((len(rails), 2))
        for route_id, indices in rails.groupby("route").indices.items():
            xy[indices] = self.routes[route_id].measure_to_point(measure_m.iloc[indices])
        return np.asarray(
            shapely.get_point(shapely.shortest_line(rails["geom"].to_numpy(), shapely.points(xy)), 0)
        )
