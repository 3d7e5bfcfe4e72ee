from tests.support.map_fixtures import add_later_rail, build_subprocess_command
from tests.support.survey_factories import execute_sql


def test_set_view_applies_style_and_visibility_and_keeps_forms(run_in_qgis, inventory):
    def run_scenario(session, path):
        from qgis.core import QgsProject
        from railgis.map.tab import MapTab

        tab = MapTab(session.create_context(path))
        root, loaded = QgsProject.instance().layerTreeRoot(), tab.inventory_map.get_layers()
        rails, views = loaded["rail_segments"], {}
        for name, button in tab.views.items():
            button.click()
            visible_tables = [
                table
                for table in ("fasteners", "changes", "work_orders")
                if root.findLayer(loaded[table]).isVisible()
            ]
            checked = [name for name, button in tab.views.items() if button.isChecked()]
            tabs = [form_tab.name() for form_tab in rails.editFormConfig().tabs()]
            assert (checked, tabs) == ([name], ["Details", "Place", "Record", "Changes"])
            views[name] = [[labels[0] for labels in session.get_legend_labels(rails, 1000)], visible_tables]
        relations = QgsProject.instance().relationManager().referencedRelations(loaded["poles"])
        return {
            "groups": [group.name() for group in root.findGroups(True)],
            "views": views,
            "labelled": loaded["km_posts"].labelsEnabled(),
            "related": {
                relation.name(): len(list(relation.getRelatedFeatures(loaded["poles"].getFeature(1))))
                for relation in relations
            },
        }

    execute_sql(inventory, "UPDATE rail_segments SET year = 1950 WHERE year = 1998")
    actual = run_in_qgis(run_scenario, inventory)
    assert actual["groups"][:2] == ["Rail GIS: Strecke Süd", "Plan and changes"]
    assert actual["views"].pop("Rail age")[0][:2] == ["40 years or more", "Age unknown"]
    assert actual["views"] == {
        "Steel grade": [["R260", "Grade unknown", "R350HT"], ["fasteners"]],
        "Mill and year": [["Other", "Unknown", "DO 2024"], []],  # the classes predate the edit to 1950
        "Distinct marks": [["Other", "Unknown", "DO R350HT 2024 60E2"], []],
        "Fastener condition": [["Rail"] * 3, ["fasteners"]],
        "Changes": [["Rail"] * 3, ["changes"]],
        "Work priority": [["Rail"] * 3, ["work_orders"]],
    }
    assert actual["labelled"]
    assert actual["related"] == {"Changes": 0, "Equipment": 1, "Evidence": 1, "Insulators": 2}


def test_style_update_adds_classes_and_keeps_user_changes(run_in_qgis, inventory):
    def run_scenario(session, path, store_command):
        import subprocess
        from pathlib import Path

        from qgis.core import QgsProject
        from qgis.PyQt.QtGui import QColor
        from railgis.engine.process_runner import build_child_environment
        from railgis.map.tab import MapTab

        context = session.create_context(path)
        tab = MapTab(context)
        tab.views["Mill and year"].click()
        rails = tab.inventory_map.get_layers()["rail_segments"]
        rails.renderer().rootRule().children()[0].symbol().setColor(QColor("#123456"))
        QgsProject.instance().removeMapLayer(tab.inventory_map.get_layers()["photos"])
        subprocess.run(store_command, check=True, env=build_child_environment())
        context.notify_inventory_written(Path(path))
        color = rails.renderer().rootRule().children()[0].symbol().color().name()
        return (
            [labels[0] for labels in session.get_legend_labels(rails, 1000)],
            color,
            "photos" in tab.inventory_map.get_layers(),
        )

    classes, color, has_photos = run_in_qgis(
        run_scenario, inventory, build_subprocess_command(add_later_rail, inventory)
    )
    assert classes == ["THYSSEN 1998", "Unknown", "O'Neil \\ Söhne 2011", "DO 2024", "DO 2024"]
    assert (color, has_photos) == ("#123456", False)


def test_filters_extend_user_filter_and_km_search_centers_map(run_in_qgis, inventory):
    def run_scenario(session, path):
        from railgis.map.tab import MapTab

        context = session.create_context(path)
        tab = MapTab(context)
        tab.band.hide()
        filters, rails = tab.filters, tab.inventory_map.get_layers()["rail_segments"]
        rails.setSubsetString("rail = 'left' OR mill = 'none'")
        actual = []

        def record_visible_km():
            actual.append([segment["km_from"] for segment in rails.getFeatures()])

        filters.value_inputs["mill"].setCheckedItems(["O'Neil \\ Söhne", "DO", "(unknown)"])
        record_visible_km()
        filters.year_from.setValue(2000)
        filters.year_to.setValue(2020)
        record_visible_km()
        tab.views["Rail age"].click()
        title = filters.title()
        rails.startEditing()
        filters.year_to.setValue(2005)
        rails.rollBack()
        record_visible_km()
        filters.clear_button.click()

        for km in ("12,3 + 45", "99"):
            tab.km_search.km.setText(km)
            session.click_and_wait(tab.km_search.go_button, context)
        return (
            actual,
            title,
            rails.subsetString(),
            round(context.iface.mapCanvas().center().x()),
            session.messages,
        )

    add_later_rail(inventory)
    actual, title, subset, east, messages = run_in_qgis(run_scenario, inventory)
    assert actual == [[12.05, 12.1, 12.15], [12.1], [12.1]]
    assert title == "Filter rails: 1 of 5 shown"
    assert subset == "rail = 'left' OR mill = 'none'"
    assert east == 600_345
    assert messages[0].startswith("Stop editing Rails")
    assert "km 99 is not on route R1" in messages[1]


def test_select_tool_shows_crops_details_history_and_photo(run_in_qgis, inventory_with_photo, tmp_path):
    def run_scenario(session, path, directory):
        from pathlib import Path

        from qgis.core import QgsPointXY
        from qgis.PyQt.QtCore import QPoint, Qt
        from qgis.PyQt.QtTest import QTest
        from qgis.PyQt.QtWidgets import QFileDialog
        from railgis.map.tab import MapTab

        context = session.create_context(path)
        tab, canvas = MapTab(context), context.iface.mapCanvas()
        tab.band.hide()
        tab.show()
        session.wait_until_idle(context)
        tab.select_button.click()

        def click_map(east, north, scale, down_mm=0):
            canvas.setCenter(QgsPointXY(east, north))
            canvas.zoomScale(scale)
            position = canvas.viewport().rect().center() + QPoint(
                0, round(down_mm * canvas.logicalDpiY() / 25.4)
            )
            QTest.mouseClick(canvas.viewport(), Qt.MouseButton.LeftButton, pos=position)
            session.wait_until_idle(context)
            return tab.asset_details.title.text()

        # At a small scale, both rails map to one pixel and are rendered with an offset.
        titles = [click_map(600_090, 5_600_000, 8000, mm) for mm in (-1, 1, 20)]
        titles.append(click_map(600_010, 5_599_996, 100))
        asset_details = tab.asset_details
        actual = [
            asset_details.gallery.count(),
            asset_details.details.toPlainText(),
            asset_details.history.toPlainText(),
        ]
        asset_details.photo_button.click()
        photo = asset_details.gallery.photo
        boxes = [len(photo.view.boxes), photo.view.boxes[0].rect().getRect(), photo.view.sceneRect().width()]

        Path(directory).rename(f"{directory} moved")
        asset_details.photo_button.click()
        missing_message = photo.message.text()
        QFileDialog.getExistingDirectory = lambda *_: f"{directory} moved"
        photo.locate_button.click()
        return titles, actual, boxes, missing_message, len(photo.view.boxes)

    execute_sql(inventory_with_photo, "UPDATE poles SET owner_id = '<b>M 1</b>'")
    titles, (crops, details, history), boxes, missing_message, box_count = run_in_qgis(
        run_scenario, inventory_with_photo, tmp_path / "Flug Süd"
    )
    assert titles == ["Left rail", "Right rail R350HT 2024", "", "Pole 12.010"]
    assert crops == 1
    assert "Height (m)\n8\n" in details
    assert "<b>M 1</b>" in details
    assert history.strip().split("\n") == [
        "2027-05-12",
        "Seen by second flight",
        "2026-05-12",
        "Seen by flight",
    ]
    assert boxes == [8, [100, 50, 20, 60], 400]
    assert missing_message.startswith("DJI 7.JPG is no longer in")
    assert box_count == 8
