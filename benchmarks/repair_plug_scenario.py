"""Render the rolling-mark paper's patched rail beside a random one, process the run, and plan.

python benchmarks/repair_plug_scenario.py EMPTY_DIRECTORY [SEED]
"""

import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import rail_gis
from rail_gis.simulation.vehicle import rail_segments

ENDS_M = [0, 20, 34, 40, 52, 58, 72, 78, 95, 115]
RECENT = {"mill": "DO", "sign": "[SL]", "steel_grade": "R260", "month": None, "profile": "60E1"}
OLD = {"mill": "THYSSEN", "sign": "[SL+S]", "steel_grade": "R350HT", "month": None, "profile": "60E1"}
YEARS = [2011, 1998, 2010, 1998, 2014, 1998, 2019, 1998, 2015]


def main(directory, seed="0"):
    generate_random_rail, rails = rail_segments.generate_rail, []

    def generate_patched_rail_first(*arguments):
        rails.append(generate_random_rail(*arguments))
        return rails[-1] if len(rails) > 1 else list(generate_patched_rail(rails[0][0]))

    run, inventory = Path(directory) / "run", Path(directory) / "inventory.gpkg"
    with patch("rail_gis.simulation.vehicle.run.generate_rail", generate_patched_rail_first):
        rail_gis.simulate_run(run, seed=int(seed), length_m=ENDS_M[-1], both_sides=False)
    rail_gis.load_routes(run / "route.geojson", inventory)
    rail_gis.process_run(run, inventory)
    print("\n".join(rail_gis.plan(inventory).summary))


def generate_patched_rail(template):
    for (from_m, to_m), year in zip(pairwise(ENDS_M), YEARS, strict=True):
        marks = OLD if year == 1998 else RECENT
        text = "THYSSEN 98 UIC 60 [SL+S]" if year == 1998 else f"DO [SL] {year % 100} 60E1"
        yield replace(
            template, from_m=from_m, to_m=to_m, year=year, text=text, is_repair=to_m - from_m < 7, **marks
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
