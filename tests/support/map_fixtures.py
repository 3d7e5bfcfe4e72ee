"""Surveys that the map and review tests add to the template inventory."""

import sys
from dataclasses import replace
from io import BytesIO

import pandas as pd
from PIL import Image

from rail_gis.inventory.repository import store_survey
from tests.support.survey_factories import NEW_MARK, OLD_MARK, make_flight, make_run


def add_flight_with_photo(inventory, directory):
    """Add a flight of a year later, with a photo file, in which the pole at 70 m is missing."""
    directory.mkdir()
    Image.new("RGB", (400, 300), "green").save(directory / "DJI 7.JPG")
    crop = BytesIO()
    Image.new("RGB", (20, 60), "gray").save(crop, "JPEG")
    survey = make_flight("second flight", 2027, [10, 130])
    box = {"x_min": 100.0, "y_min": 50.0, "x_max": 120.0, "y_max": 110.0}
    observations = pd.DataFrame(survey.observations).assign(image="DJI 7.JPG", crop=crop.getvalue(), **box)
    store_survey(inventory, replace(survey, source=str(directory), observations=observations))


def add_fastener_faults(inventory):
    """Add to the right rail three missing nuts in one interval, and a missing clip in the next."""
    faults = {20: "missing_nut", 40: "missing_nut", 60: "missing_nut", 150: "missing_clip"}
    store_survey(inventory, make_run("faults", 2026, fasteners=faults, covers=(0, 200), rail="right"))


def add_later_rail(inventory):
    segments = [(100, 150, OLD_MARK | {"mill": "O'Neil \\ Söhne", "year": 2011}), (150, 200, NEW_MARK)]
    store_survey(inventory, make_run("further on", 2027, pieces=segments, covers=(100, 200)))


def build_subprocess_command(function, inventory):
    """Return a command that calls `function(inventory)` in the engine's interpreter."""
    code = f"import sys, pathlib, {__name__} as m; m.{function.__name__}(pathlib.Path(sys.argv[1]))"
    return [sys.executable, "-c", code, inventory]
