"""The inventory in plain QGIS and GDAL."""

import shutil
import subprocess
import sys
from datetime import date
from uuid import UUID

from rail_gis import info
from rail_gis.inventory.qgis_project.styles import read_map_definition, read_styles
from rail_gis.resources import get_resource_directory
from rail_gis.schema.layers import LAYERS
from tests.support.map_fixtures import add_flight_with_photo, add_later_rail
from tests.support.survey_factories import execute_sql, read_column, read_rows


def test_inventory_passes_gdal_validator(qgis_command, inventory):
    validator = ["-m", "osgeo_utils.samples.validate_gpkg", "--extra", "--warning-as-error"]
    process = subprocess.run([*qgis_command, *validator, str(inventory)], capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (0, ""), process.stderr


def test_layers_open_with_style_index_and_value_maps(run_in_qgis, inventory):
    def run_scenario(session, path):
        from qgis.core import QgsProviderRegistry

        tables = [sublayer.name() for sublayer in QgsProviderRegistry.instance().querySublayers(path)]
        layers = [session.open_layer(path, table) for table in tables]
        fasteners = session.open_layer(path, "fasteners")
        return {
            "tables": tables,
            "styled": [
                layer.name()
                for layer in layers
                if layer.isSpatial()
                and layer.renderer().type() == "RuleRenderer"
                and layer.hasSpatialIndex() == layer.SpatialIndexPresent
            ],
            "widget": fasteners.editorWidgetSetup(fasteners.fields().indexOf("condition")).type(),
        }

    actual = run_in_qgis(run_scenario, inventory)
    assert set(actual["tables"]) - {"layer_styles", "qgis_projects"} == set(LAYERS)
    assert set(actual["styled"]) == {name for name, layer in LAYERS.items() if layer.geometry}
    assert actual["widget"] == "ValueMap"


def test_styles_classify_features(run_in_qgis, inventory):
    def run_scenario(session, path):
        from qgis.core import QgsMapLayerStyle

        fasteners, rails = session.open_layer(path, "fasteners"), session.open_layer(path, "rail_segments")
        actual = [session.get_legend_labels(fasteners, 100), session.get_legend_labels(fasteners, 100_000)]
        actual.append(session.get_legend_labels(rails, 10_000))
        _, ids, names, _, _ = rails.listStylesInDatabase()
        qml, _ = rails.getStyleFromDatabase(ids[names.index("Rail age")])
        rails.styleManager().addStyle("age", QgsMapLayerStyle(qml))
        rails.styleManager().setCurrentStyle("age")
        return [*actual, session.get_legend_labels(rails, 10_000)]

    this_year = date.today().year
    execute_sql(
        inventory, "UPDATE rail_segments SET year = ? - iif(year < 2000, 40, 9) WHERE year", this_year
    )
    assert run_in_qgis(run_scenario, inventory) == [
        [["Sound"], ["Missing clip"]],
        [[], ["Missing clip"]],
        [["R260"], ["Grade unknown", "To review"], ["R350HT", "Dotted: grade unverified"]],
        [["40 years or more"], ["Age unknown", "To review"], ["Under 10 years"]],
    ]


def test_rail_style_separates_rails_at_every_scale(run_in_qgis, inventory):
    def render_cross_sections(session, path, scales):
        from qgis.core import (
            QgsExpressionContextUtils,
            QgsMapRendererSequentialJob,
            QgsMapSettings,
            QgsRectangle,
        )
        from qgis.PyQt.QtCore import QSize

        rails = session.open_layer(path, "rail_segments")
        x, y = rails.extent().xMinimum() + 25, rails.extent().center().y()
        cross_sections = []
        for scale in scales:
            settings = QgsMapSettings()
            settings.setLayers([rails])
            settings.setDestinationCrs(rails.crs())
            settings.setOutputSize(QSize(400, 400))
            settings.setOutputDpi(254)
            half_m = 0.02 * scale
            settings.setExtent(QgsRectangle(x - half_m, y - half_m, x + half_m, y + half_m))
            context = settings.expressionContext()
            context.appendScope(QgsExpressionContextUtils.mapSettingsScope(settings))
            settings.setExpressionContext(context)
            job = QgsMapRendererSequentialJob(settings)
            job.start()
            job.waitForFinished()
            image = job.renderedImage()
            cross_sections.append([image.pixelColor(200, row).name() for row in range(400)])
        return cross_sections

    execute_sql(inventory, "UPDATE rail_segments SET grade_basis = 'confirmed'")
    for colors in run_in_qgis(render_cross_sections, inventory, [100, 1000, 10_000, 100_000]):
        left, right = "#56b4e9", "#332288"
        assert min(colors.count(left), colors.count(right)) >= 4
        assert colors.index(left) < colors.index(right)


def test_edits_persist_when_survey_is_stored_while_file_is_open(run_in_qgis, inventory):
    def run_scenario(session, path, store_command):
        import subprocess

        from qgis.core import QgsFeature, QgsGeometry
        from railgis.engine.process_runner import build_child_environment

        poles = session.open_layer(path, "poles")
        poles.startEditing()
        poles.changeAttributeValue(1, poles.fields().indexOf("status"), "confirmed")
        poles.translateFeature(2, 5, 0)
        added = QgsFeature(poles.fields())
        added.setGeometry(QgsGeometry.fromWkt("Point Z (600200 5599996 0)"))
        poles.addFeature(added)
        assert poles.commitChanges(stopEditing=False)
        subprocess.run(store_command, check=True, env=build_child_environment())
        poles.reload()
        return [pole["km"] for pole in poles.getFeatures()]

    code = (
        "import sys; from pathlib import Path; from rail_gis.inventory.repository import store_survey\n"
        "from tests.support.survey_factories import make_flight\n"
        "store_survey(Path(sys.argv[1]), make_flight('later', 2027, [10, 70, 130]))"
    )
    displayed_km = run_in_qgis(run_scenario, inventory, [sys.executable, "-c", code, inventory])
    assert sorted(round(km, 3) for km in displayed_km) == [12.01, 12.075, 12.13, 12.2]
    assert read_rows(inventory, "poles", "status", "edited") == [
        ("confirmed", "status"),
        ("detected", "geom"),
        ("detected", None),
        ("confirmed", "geom, status"),
    ]
    assert all(UUID(asset_id) for asset_id in read_column(inventory, "poles", "asset_id"))


def test_qml_files_load_with_valid_expressions(run_in_qgis):
    def run_scenario(_session, files):
        from qgis.core import QgsExpression, QgsVectorLayer

        actual = []
        for file, geometry in files:
            layer = QgsVectorLayer(geometry.replace(" ", ""), "", "memory")
            assert layer.loadNamedStyle(file)[1], file
            rules = layer.renderer().rootRule().children()
            labels = layer.labeling().rootRule().children() if layer.labeling() else []
            texts = [rule.filterExpression() for rule in rules + labels] + [
                label_rule.settings().fieldName for label_rule in labels
            ]
            assert not [text for text in texts if text and QgsExpression(text).hasParserError()], file
            actual.append([[rule.label(), rule.symbol().symbolLayers()[-1].color().name()] for rule in rules])
        return actual

    files = [
        (str(path), LAYERS[path.name.split(".")[0]].geometry)
        for path in sorted(get_resource_directory("styles").glob("*.qml"))
    ]
    assert run_in_qgis(run_scenario, files) == [
        [
            [rule.label, rule.options.get("line_color", rule.options.get("color"))[:7]]
            for rule in style.list_rules()
        ]
        for style in read_styles()
    ]


def test_embedded_project_is_complete_after_moving_file(run_in_qgis, inventory, tmp_path):
    def run_scenario(session, path):
        from qgis.core import QgsExpression, QgsExpressionContext, QgsLayerTreeModel, QgsProject
        from qgis.core import QgsExpressionContextUtils as Scopes

        iface, project = session.create_interface(), QgsProject.instance()
        canvas = iface.mapCanvas()
        canvas.setObjectName("theMapCanvas")
        assert project.read(f"geopackage:{path}?projectName=Rail GIS")
        root, themes = project.layerTreeRoot(), project.mapThemeCollection()
        layers = {node.name(): node.layer() for node in root.findLayers()}
        poles, rails = layers["Poles"], layers["Rails"]
        themes.applyTheme("Mill and year", root, QgsLayerTreeModel(root))
        context = QgsExpressionContext(Scopes.globalProjectLayerScopes(poles))
        context.setFeature(poles.getFeature(1))
        poles.startEditing()
        poles.changeAttributeValue(1, poles.fields().indexOf("status"), "confirmed")
        poles.changeAttributeValue(2, poles.fields().indexOf("owner_id"), "M 2")
        assert poles.commitChanges()
        return {
            "valid": [layer.isValid() and layer.source().startswith(path) for layer in layers.values()],
            "crs": [project.crs().authid(), poles.crs().authid()],
            "in view": canvas.extent().contains(poles.extent()) and canvas.extent().width() < 300,
            "themes": themes.mapThemes(),
            "rails": [rails.labelsEnabled(), *session.get_legend_labels(rails, 1000)[0]],
            "tabs": [[tab.name() for tab in layer.editFormConfig().tabs()] for layer in (poles, rails)],
            "relations": {relation.isValid() for relation in project.relationManager().relations().values()}
            == {True},
            "tip": QgsExpression.replaceExpressionText(poles.mapTipTemplate(), context)[:37],
            "read only": [layers["Observations"].readOnly(), poles.readOnly()],
        }

    add_flight_with_photo(inventory, tmp_path / "photos")
    (tmp_path / "Büro 2").mkdir()
    moved = inventory.rename(tmp_path / "Büro 2" / inventory.name)
    assert run_in_qgis(run_scenario, moved) == {
        "valid": [True] * len(read_map_definition()["layers"]),
        "crs": ["EPSG:25832"] * 2,
        "in view": True,
        "themes": sorted(view["name"] for view in read_map_definition()["views"]),
        "rails": [True, "THYSSEN 1998"],
        "tabs": [
            ["Details", "Place", "Record", "Evidence", "Changes", "Insulators", "Equipment"],
            ["Details", "Place", "Record", "Changes"],
        ],
        "relations": True,
        "tip": '<img src="data:image/jpeg;base64,/9j/',
        "read only": [True, False],
    }
    stamp_sql = "SELECT reviewed_by NOT NULL, reviewed_at NOT NULL FROM poles WHERE fid <= 2"
    assert execute_sql(moved, stamp_sql) == [(1, 1), (0, 0)]


def test_user_project_and_style_persist_after_update_and_renaming(run_in_qgis, inventory):
    def edit_project(_session, path):
        from qgis.core import QgsProject

        project = QgsProject.instance()
        project.read(f"geopackage:{path}?projectName=Rail GIS")
        (rails,) = project.mapLayersByName("Rails")
        rails.setName("Schienen")
        rails.styleManager().setCurrentStyle("Mill and year")
        rails.renderer().rootRule().children()[0].setLabel("Mine")
        rails.deleteStyleFromDatabase(
            dict(zip(*rails.listStylesInDatabase()[2:0:-1], strict=True))["Mill and year"]
        )
        rails.saveStyleToDatabase("Mill and year", "", True, "")
        return project.write()

    def read_project(session, path):
        from qgis.core import QgsProject

        QgsProject.instance().read(f"geopackage:{path}?projectName=Rail GIS")
        (rails,) = QgsProject.instance().mapLayersByName("Schienen")
        standalone_layer = session.open_layer(path, "rail_segments")
        return (
            rails.source().split("|")[0],
            rails.featureCount(),
            standalone_layer.renderer().rootRule().children()[0].label(),
        )

    info(inventory)  # the fixture is a renamed copy
    assert run_in_qgis(edit_project, inventory)
    add_later_rail(inventory)
    renamed = shutil.copy(inventory, inventory.with_name("R&D <2>.gpkg"))
    info(renamed)
    assert run_in_qgis(read_project, renamed) == [str(renamed), 5, "Mine"]
