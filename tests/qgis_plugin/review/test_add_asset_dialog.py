from rail_gis import process_flight
from rail_gis.resources import get_resource_directory
from tests.support.survey_factories import execute_sql


def test_add_asset_dialog_inserts_pole_and_undo_deletes_it(run_in_qgis, tmp_path):
    def run_scenario(session, path, boxes):
        from qgis.PyQt.QtCore import QPointF, Qt
        from qgis.PyQt.QtGui import QMouseEvent
        from qgis.PyQt.QtTest import QTest
        from qgis.PyQt.QtWidgets import QApplication
        from railgis.review.tab import ReviewTab

        context = session.create_context(path)
        tab = ReviewTab(context)
        tab.add_asset_button.click()
        dialog, left_button, no_modifier = (
            tab.add_asset_dialog,
            Qt.MouseButton.LeftButton,
            Qt.KeyboardModifier.NoModifier,
        )
        view, messages = dialog.view, []

        def add_pole():
            for name, *edges in boxes:
                while dialog.images.currentData()[1] != name:
                    dialog.next_button.click()
                start, end = view.mapFromScene(*edges[:2]), view.mapFromScene(*edges[2:])
                QTest.mousePress(view.viewport(), left_button, pos=start)
                move = QMouseEvent(
                    QMouseEvent.Type.MouseMove,
                    QPointF(end),
                    Qt.MouseButton.NoButton,
                    left_button,
                    no_modifier,
                )
                QApplication.sendEvent(view.viewport(), move)
                QTest.mouseRelease(view.viewport(), left_button, pos=end)
            session.click_and_wait(dialog.add_button, context)
            messages.append(dialog.status_label.text())

        add_pole()
        dialog.undo_button.click()
        messages.append(dialog.status_label.text())
        add_pole()
        poles = session.open_layer(path, "poles")
        first, *_, added_pole = poles.getFeatures()
        return (
            messages,
            poles.featureCount(),
            added_pole.geometry().distance(first.geometry()),
            added_pole["accuracy_m"],
        )

    path = tmp_path / "flight.gpkg"
    process_flight(get_resource_directory("sample_data") / "flight", path)
    ((detected_count,),) = execute_sql(path, "SELECT count(*) FROM poles")
    first = "asset_id = (SELECT asset_id FROM poles WHERE fid = 1)"
    boxes_sql = f"SELECT image, x_min, y_min, x_max, y_max FROM observations WHERE {first}"
    messages, count, distance_m, accuracy_m = run_in_qgis(
        run_scenario, path, execute_sql(path, f"{boxes_sql} ORDER BY score DESC LIMIT 3")
    )
    assert [text.split(",")[0] for text in messages] == [
        "Added to poles",
        "Deleted from poles.",
        "Added to poles",
    ]
    assert count == detected_count + 1
    assert distance_m < accuracy_m < 2.5
    added = "SELECT status, reviewed_by NOT NULL, height_m > 5 FROM poles WHERE survey_id IS NULL"
    assert execute_sql(path, added) == [("confirmed", 1, 1)]
