import pytest

from rail_gis import load_routes, process_run
from rail_gis.resources import get_resource_directory
from tests.support.survey_factories import execute_sql


@pytest.fixture
def sample_run(tmp_path):
    path = tmp_path / "sample.gpkg"
    load_routes(get_resource_directory("sample_data") / "route.geojson", path)
    process_run(get_resource_directory("sample_data") / "run", path)
    return path


def test_spot_check_shows_rates_and_grade_sign_is_confirmed(run_in_qgis, sample_run):
    def run_scenario(session, path):
        from qgis.PyQt.QtTest import QTest
        from railgis.review.tab import ReviewTab

        context = session.create_context(path)
        tab = ReviewTab(context)
        spot_check, signs = tab.spot_check, tab.signs
        tab.pages.setCurrentWidget(spot_check)
        tab.show()
        spot_check.sample_size_input.setValue(3)
        session.click_and_wait(spot_check.sample_button, context)
        for key in "ynsuy":
            QTest.keyClick(spot_check.tree, key)
        session.wait_until(spot_check.rates.toPlainText)

        spot_check.tree.setCurrentItem(next(item for item in spot_check.items if item.row["kind"] == "sound"))
        QTest.keyClick(spot_check.tree, "p")
        session.wait_until_idle(context)
        frame_has_boxes = bool(spot_check.asset_details.gallery.photo.view.boxes)

        tab.pages.setCurrentWidget(signs)
        session.wait_until_idle(context)
        sign, crops = signs.tree.currentItem().text(0), signs.asset_details.gallery.count()
        signs.grade.setCurrentText("R320Cr")
        message = session.click_and_wait(signs.confirm_button, context)
        session.wait_until_idle(context)
        last = signs.tree.topLevelItem(signs.tree.topLevelItemCount() - 1)
        return (
            spot_check.rates.toPlainText(),
            frame_has_boxes,
            sign,
            crops,
            message,
            [last.text(0), last.text(3)],
        )

    rates, frame_has_boxes, sign, crops, message, last = run_in_qgis(run_scenario, sample_run)
    answers = execute_sql(sample_run, "SELECT answer FROM spot_checks WHERE checked_by NOT NULL ORDER BY fid")
    assert answers == [("right",), ("wrong",), ("right",)]
    assert "1 of 3" in rates
    assert frame_has_boxes
    assert crops > 0
    assert (message, last) == (f"The grade mark {sign} now means R320Cr.", [sign, "confirmed"])
    assert execute_sql(sample_run, "SELECT DISTINCT steel_grade FROM rail_segments WHERE sign = ?", sign) == [
        ("R320Cr",)
    ]
