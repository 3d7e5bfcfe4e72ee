"""Edits made in QGIS persist through reprocessing, later surveys and removal while the file is open."""

import sys
from pathlib import Path

import pyogrio

from rail_gis.inventory.repository import read_layer
from tests.support.survey_factories import execute_sql, read_rows

UPDATE_SCRIPT = """
import sys
import rail_gis
from rail_gis.inventory.repository import store_survey
from tests.support.survey_factories import NEW_MARK, OLD_MARK, make_flight, make_run
path = sys.argv[1]
faults = {20: "normal", 30: "missing_clip"}
store_survey(path, make_flight("flight", 2026, [10.2, 70.2], height_m=7.0))
store_survey(path, make_run("left", 2026, fasteners=faults, pieces=[(0, 50, OLD_MARK | {"year": 1993})]))
faults[20] = "missing_nut"
store_survey(path, make_run("later", 2027, fasteners=faults, pieces=[(10, 16, NEW_MARK)]))
store_survey(path, make_flight("later flight", 2027, [10, 70, 130], bias=(1.2, 0.9, 0), height_m=7.0))
rail_gis.remove_survey(path, "right")
rail_gis.restore(path)
"""


def test_edits_persist_when_engine_writes_during_edit_session(run_in_qgis, inventory):
    def run_scenario(session, path, command, directory):
        import subprocess

        from qgis.core import QgsFeature, QgsField, QgsGeometry, QgsProject, QgsVectorFileWriter
        from qgis.PyQt.QtCore import QMetaType
        from railgis.engine.process_runner import build_child_environment

        layers = [
            session.open_layer(path, name) for name in ("poles", "fasteners", "rail_segments", "photos")
        ]
        poles, fasteners, rails, photos = layers

        def set_attributes(layer, fid, **values):
            for name, value in values.items():
                assert layer.changeAttributeValue(fid, layer.fields().indexOf(name), value)

        for layer in layers:
            layer.startEditing()
            layer.addAttribute(QgsField("Prüfer's note", QMetaType.Type.QString))
            set_attributes(layer, 1, **{"Prüfer's note": "seen"})
        set_attributes(poles, 1, status="confirmed", height_m=8.5)
        poles.translateFeature(1, 0, -1)
        poles.deleteFeature(2)
        added = QgsFeature(poles.fields())
        added.setGeometry(QgsGeometry.fromWkt("Point Z (600200 5599996 100)"))
        poles.addFeature(added)
        set_attributes(fasteners, 1, status="confirmed")
        set_attributes(rails, 1, steel_grade="R260Mn", laid_year=1999)
        for layer in layers:
            assert layer.commitChanges(stopEditing=False)
        poles.setOpacity(0.5)
        poles.saveStyleToDatabase("Mine", "", True, "")
        save_options = QgsVectorFileWriter.SaveVectorOptions()
        save_options.layerName = "my sites"
        save_options.actionOnExistingFile = QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
        QgsVectorFileWriter.writeAsVectorFormatV3(
            photos, path, QgsProject.instance().transformContext(), save_options
        )

        set_attributes(fasteners, 2, site_visit=True)  # not yet saved
        subprocess.run(command, check=True, env=build_child_environment(), cwd=directory)
        assert fasteners.commitChanges(stopEditing=False)
        poles.reload()
        return [
            sorted(round(pole["km"], 3) for pole in poles.getFeatures()),
            session.open_layer(path, "poles").opacity(),
        ]

    displayed = run_in_qgis(
        run_scenario, inventory, [sys.executable, "-c", UPDATE_SCRIPT, inventory], Path(__file__).parents[2]
    )
    note_field = "Prüfer's note"
    assert displayed == [[12.01, 12.13, 12.2], 0.5]
    assert read_rows(inventory, "poles", "offset_m", "status", "height_m", note_field) == [
        (5, "confirmed", 8.5, "seen"),
        (4, "detected", 7, None),
        (4, "confirmed", None, None),
    ]
    assert read_rows(inventory, "fasteners", "condition", "status", "site_visit", note_field) == [
        ("missing_nut", "detected", None, "seen"),
        ("missing_clip", "detected", True, None),
    ]
    segments = read_rows(
        inventory, "rail_segments", "rail", "length_m", "steel_grade", "year", "laid_year", note_field
    )
    assert [segment[1:] for segment in segments if segment[0] == "left"] == [
        (10, "R260Mn", 1993, 1999, "seen"),
        (6, "R350HT", 2024, None, None),
        (34, "R260Mn", 1993, 1999, "seen"),
    ]
    assert read_layer(inventory, "photos")[note_field].dropna().tolist() == ["seen"]
    assert pyogrio.read_info(inventory, layer="my sites")["features"] == 1
    assert execute_sql(inventory, "PRAGMA integrity_check") == [("ok",)]
