"""Compare the tight curves of DB's line 6340 with those of OpenStreetMap's drawing of the same line.

python benchmarks/curves.py ../shared/data/routes
"""

import sys
from pathlib import Path

import numpy as np

from rail_gis.geo.linear_referencing.route_builder import build_routes
from rail_gis.geo.linear_referencing.route_sources import RouteSources
from rail_gis.planning.rules.curves import find_tight_curves

MAX_RADIUS_M, MAX_MATCH_RADIUS_M = 600.0, 900.0


def main(directory: Path) -> None:
    (db,) = build_routes(RouteSources(directory / "db/line_6340_halle_erfurt_guntershausen.geojson")).routes
    osm_files = directory / "osm-erfurt-halle"
    result = build_routes(
        RouteSources(osm_files / "tracks.geojson", osm_files / "milestones.geojson"), db.crs
    )
    (osm,) = (route for route in result.routes if route.route_id == "6340")
    for name, route, other in (("DB", db, osm), ("OSM", osm, db)):
        print(f"{name}: a vertex every {np.median(np.diff(route.centreline.measure_m)):.0f} m at the median")
        other_curves, relative_errors, unmatched = find_tight_curves(other, MAX_MATCH_RADIUS_M), [], 0
        for curve in find_tight_curves(route, MAX_RADIUS_M):
            (from_m, to_m), offset_m = other.project_points(
                route.measure_to_point([curve.from_m, curve.to_m])
            )
            if np.abs(offset_m).max() > 50 or np.isnan(other.measure_to_km([from_m, to_m])).any():
                continue
            matching_radii_m = [c.radius_m for c in other_curves if c.from_m < to_m and c.to_m > from_m]
            km = route.measure_to_km(curve.from_m)[0]
            print(f"  km {km:.1f}: {curve}, there {np.round(matching_radii_m)}")
            relative_errors += [abs(min(matching_radii_m) / curve.radius_m - 1)] if matching_radii_m else []
            unmatched += not matching_radii_m
        print(
            f"  {len(relative_errors) + unmatched} curves under {MAX_RADIUS_M:.0f} m; {unmatched} are over "
            f"{MAX_MATCH_RADIUS_M:.0f} m in the other; "
            f"radii differ by {np.median(relative_errors):.0%} at the median, "
            f"{max(relative_errors):.0%} at most"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
