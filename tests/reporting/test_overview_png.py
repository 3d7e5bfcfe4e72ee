import numpy as np
import pytest
from PIL import Image

from rail_gis.inventory.repository import store_survey
from rail_gis.reporting.overview_png import draw_overview_png
from tests.support.survey_factories import NEW_MARK, OLD_MARK, execute_sql, make_flight, make_run

R260, R350HT, MISSING_CLIP, POLE = (86, 180, 233), (51, 34, 136), (204, 51, 17), (34, 34, 34)


def render_colours(inventory):
    draw_overview_png(inventory, inventory.with_suffix(".png"))
    with Image.open(inventory.with_suffix(".png")) as image:
        counts = image.convert("RGB").getcolors(np.prod(image.size))
    return {colour for count, colour in counts if count > 25}


def test_overview_uses_style_colours_and_omits_rejected_assets(inventory):
    segments = [(0, 50, OLD_MARK), (50, 80, NEW_MARK), (80, 100, {})]
    store_survey(
        inventory, make_run("r", 2026, pieces=segments, fasteners={20: "missing_clip"}, track="$1_$")
    )
    assert {R260, R350HT, MISSING_CLIP} <= render_colours(inventory)
    execute_sql(inventory, "UPDATE rail_segments SET status = 'rejected' WHERE steel_grade = 'R350HT'")
    assert render_colours(inventory) & {R260, R350HT} == {R260}


@pytest.mark.parametrize("poles", [[], [50], [50, 110]])
def test_overview_draws_flight_without_route(tmp_path, poles):
    store_survey(tmp_path / "flight.gpkg", make_flight("f", 2026, poles))
    assert (POLE in render_colours(tmp_path / "flight.gpkg")) == bool(poles)


def test_overview_marks_rail_under_review(inventory):
    store_survey(inventory, make_run("r", 2026, pieces=[(0, 100, OLD_MARK | {"status": "review"})]))
    assert (0xF9, 0xB7, 0xCF) in render_colours(inventory)
