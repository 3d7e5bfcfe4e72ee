from pathlib import Path

import geopandas

from rail_gis.inventory.repository import read_layer
from rail_gis.resources import get_resource_directory

SAMPLE = get_resource_directory("sample_data")


def test_survey_tab_processes_run_with_route_from_project_layer(run_in_qgis, tmp_path):
    def run_scenario(session, sample, inventory):
        from qgis.core import QgsFeatureRequest, QgsProject, QgsVectorLayer

        plugin = session.start_plugin(run_map_queries=False)
        panel = plugin.panel
        survey, context = panel.survey, panel.context
        actual = {"enabled_tabs": [panel.tabs.isTabEnabled(index) for index in range(6)]}
        line = QgsVectorLayer(f"{sample}/route.geojson").materialize(QgsFeatureRequest())  # a memory layer
        QgsProject.instance().addMapLayer(line)
        survey.route.lines.setLayer(line)
        survey.run_radio.click()
        actual["prompts"] = [session.click_and_wait(survey.process_button, context)]
        survey.run_directory.setFilePath(f'"{sample}/run" ')
        actual["prompts"].append(session.click_and_wait(survey.process_button, context))
        survey.inventory.setFilePath(inventory)
        actual["message"] = session.click_and_wait(survey.process_button, context)
        actual["tab"] = panel.tabs.tabText(panel.tabs.currentIndex())
        actual["route"] = survey.route.summary_label.text(), survey.route.lines.currentLayer()
        actual["sources"] = [layer.source() for layer in QgsProject.instance().mapLayers().values()]
        plugin.unload()
        restarted_panel = session.start_plugin(run_map_queries=False).panel
        actual["restored_inputs"] = (
            restarted_panel.survey.run_radio.isChecked(),
            str(restarted_panel.survey.run_directory.get_path()),
        )
        actual["restored_inventory"] = str(restarted_panel.context.inventory)
        return actual

    inventory = tmp_path / "Strecke Süd & Co.gpkg"
    actual = run_in_qgis(run_scenario, SAMPLE, inventory.with_suffix(""))
    assert actual["enabled_tabs"] == [True, True, False, False, False, False]
    assert ["run's directory" in actual["prompts"][0], "GeoPackage" in actual["prompts"][1]] == [True, True]
    assert f"fasteners {len(read_layer(inventory, 'fasteners'))}" in actual["message"]
    assert "Route SIM1 loaded" in actual["message"]
    assert (actual["tab"], actual["route"][0][:22], actual["route"][1]) == (
        "Map",
        "In the inventory: SIM1",
        None,
    )
    assert any(source.startswith(f"{inventory}|layername=rail_segments") for source in actual["sources"])
    assert actual["restored_inputs"] == [True, str(SAMPLE / "run")]
    assert actual["restored_inventory"] == str(inventory)


def test_sample_opens_without_becoming_survey_target(run_in_qgis, tmp_path):
    def run_scenario(session):
        panel = session.start_plugin().panel
        message = session.click_and_wait(panel.survey.onboarding.sample_button, panel.context)
        visible_layers = [
            layer.name() for layer in panel.context.iface.mapCanvas().layers() if layer.featureCount()
        ]
        return message, visible_layers, str(panel.context.inventory), panel.survey.inventory.filePath()

    message, visible_layers, inventory, next_target = run_in_qgis(run_scenario)
    assert inventory == str(tmp_path / "home" / "Rail GIS sample" / "inventory.gpkg")
    assert f"poles {len(read_layer(Path(inventory), 'poles'))}" in message
    assert {"Poles", "Rails", "Fasteners"} <= set(visible_layers)
    assert next_target == ""


def test_dropped_paths_fill_matching_inputs(run_in_qgis, inventory, tmp_path):
    def run_scenario(session, directory, names, inventory):
        from pathlib import Path

        from qgis.PyQt.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
        from qgis.PyQt.QtGui import QDragEnterEvent, QDropEvent
        from qgis.PyQt.QtWidgets import QApplication

        panel = session.start_plugin(run_map_queries=False).panel
        survey = panel.survey
        sources = {
            survey.flight_radio: survey.photos,
            survey.run_radio: survey.run_directory,
            survey.handheld_radio: survey.mark_photos,
        }

        def drop_path(path):
            data = QMimeData()
            data.setUrls([QUrl.fromLocalFile(str(path))])
            details = (
                Qt.DropAction.CopyAction,
                data,
                Qt.MouseButton.LeftButton,
                Qt.KeyboardModifier.NoModifier,
            )
            QApplication.sendEvent(panel.widget(), QDragEnterEvent(QPoint(9, 9), *details))
            QApplication.sendEvent(panel.widget(), QDropEvent(QPointF(9, 9), *details))

        actual = {}
        for name in names:
            drop_path(Path(directory, name))
            (radio,) = (radio for radio in sources if radio.isChecked())
            actual[name] = radio.text(), sources[radio].get_path().relative_to(directory).as_posix()
        survey.inventory.setFilePath(str(Path(directory, "new.gpkg")))
        for name in ("line.osm", "posts.geojson"):
            drop_path(Path(directory, name))
            actual[name] = session.click_and_wait(survey.route.load_button, panel.context)
        drop_path(inventory)
        return actual, str(panel.context.inventory)

    files = ["card/a.MP4", "card/a.SRT", "trolley/GX010001.MP4", "walk/b.mp4", "walk/t.gpx", "phone/1/a.jpg"]
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(b"Exif samsung\0")
    (tmp_path / "line.osm").write_text(
        '<osm version="0.6"><node id="1" lon="9" lat="48"/><node id="2" lon="9" lat="48.01"/>'
        '<way id="3"><nd ref="1"/><nd ref="2"/><tag k="railway" v="rail"/><tag k="ref" v="4700"/></way></osm>'
    )
    posts = {"route": "P1", "km": [1.0, 1.5, 2.0]}
    geopandas.GeoDataFrame(
        posts, geometry=geopandas.points_from_xy([9] * 3, [48, 48.0045, 48.009]), crs=4326
    ).to_file(tmp_path / "posts.geojson")
    expected = {
        "card/a.SRT": ["Drone flight", "card/a.MP4"],
        "trolley/GX010001.MP4": ["Vehicle run", "trolley"],
        "walk/t.gpx": ["Vehicle run", "walk"],  # a drone or a trolley: the selection stays
        "phone": ["Phone photos", "phone"],
        "card": ["Drone flight", "card"],
        "walk/b.mp4": ["Drone flight", "walk/b.mp4"],
    }
    actual, opened = run_in_qgis(run_scenario, tmp_path, list(expected), inventory)
    assert "Route 4700 loaded" in actual.pop("line.osm")
    assert "Route P1 loaded" in actual.pop("posts.geojson")
    assert (actual, opened) == (expected, str(inventory))
