import shutil

from rail_gis import info


def test_datasource_repair_handles_renamed_file_until_unloaded(run_in_qgis, inventory):
    def run_scenario(session, original, copy):
        from pathlib import Path

        from qgis.core import QgsProject
        from qgis.PyQt.QtWidgets import QDockWidget
        from railgis.map.tab import MapTab

        def read_project_files():
            assert project.read(f"geopackage:{copy}?projectName=Rail GIS")
            return sorted({Path(layer.source().split("|")[0]).name for layer in project.mapLayers().values()})

        project, context = QgsProject.instance(), session.create_context()
        tab = MapTab(context)
        Path(original).rename(f"{original}.away")
        read_project_files()
        (poles,) = project.mapLayersByName("Poles")
        relations = project.relationManager().referencedRelations(poles)
        assert (poles.featureCount(), poles.renderer().type()) == (2, "RuleRenderer")
        assert [relation.isValid() for relation in relations] == [True] * 4
        Path(f"{original}.away").rename(original)
        with_plugin, count = read_project_files(), project.count()
        context.set_inventory(Path(copy))
        tab.views["Rail age"].click()
        added = project.count() - count
        context.set_inventory(Path(original))
        ratios = (
            project.count() / count,
            len(project.relationManager().relations()) / len(tab.inventory_map.definition["relations"]),
        )
        tab.select_button.click()
        context.unload()
        tab.unload()
        leftovers = [
            context.iface.mainWindow().findChildren(QDockWidget),
            context.iface.mapCanvas().mapTool(),
        ]
        return with_plugin, added, ratios, leftovers, read_project_files()

    info(inventory)  # the fixture is a renamed copy
    copy = shutil.copy(inventory, inventory.with_name("Kopie.gpkg"))
    assert run_in_qgis(run_scenario, inventory, copy) == [
        ["Kopie.gpkg"],
        0,
        [2, 2],
        [[], None],
        [inventory.name],
    ]
