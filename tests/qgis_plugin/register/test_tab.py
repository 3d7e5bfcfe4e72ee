from tests.support.survey_factories import execute_sql

REGISTER = "Tag;Track;Rail;Km from;Km to;Grade;Built\n007;1;left;7,000;7,400;R260;1970\n"


def test_register_tab_leads_from_route_to_completed_order(run_in_qgis, tmp_path):
    def run_scenario(session, inventory, register):
        from qgis.core import QgsFeature, QgsGeometry, QgsProject, QgsVectorLayer

        panel = session.start_plugin(run_map_queries=False).panel
        tab, context = panel.register, panel.context
        panel.show()
        panel.tabs.setCurrentWidget(tab)
        layer = QgsVectorLayer("LineStringM?crs=EPSG:25832", "R1", "memory")
        line = QgsFeature()
        line.setGeometry(QgsGeometry.fromWkt("LineStringM(600000 5600000 7, 601000 5600000 8)"))
        layer.dataProvider().addFeature(line)
        tab.inventory.setFilePath(inventory)
        tab.route.lines.setLayer(QgsProject.instance().addMapLayer(layer))
        session.click_and_wait(tab.route.load_button, context)
        tab.register.setFilePath(register)
        session.wait_until_idle(context)
        actual = {"fields": [tab.mapping.combos[heading].currentData() for heading in ("Grade", "Built")]}
        combo = tab.mapping.combos["Built"]
        combo.setCurrentIndex(combo.findData("laid_year"))
        combo.activated.emit(combo.currentIndex())
        session.wait_until_idle(context)
        actual["preview"] = tab.preview_label.text()
        session.click_and_wait(tab.import_button, context)
        actual["tab"] = panel.tabs.tabText(panel.tabs.currentIndex())

        panel.tabs.setCurrentWidget(panel.plan)
        session.click_and_wait(panel.plan.plan_button, context)
        panel.plan.orders.setCurrentItem(panel.plan.orders.topLevelItem(0).child(0))
        panel.plan.complete_button.click()
        dialog = session.find_open_dialog(panel.plan)
        dialog.rail_inputs["steel_grade"].setText("R350HT")
        actual["message"] = session.click_and_wait(dialog.buttons.buttons()[0], context)
        return actual | {"group_count": panel.plan.orders.topLevelItemCount()}

    inventory, register = tmp_path / "new.gpkg", tmp_path / "rails.csv"
    register.write_text(REGISTER)
    actual = run_in_qgis(run_scenario, inventory, register)
    assert "Rail renewed: 400 m." in actual.pop("message")
    assert actual.pop("preview").startswith("1 row. To import: rail segments 1.")
    assert actual == {"fields": ["steel_grade", ""], "tab": "Map", "group_count": 0}
    present = "SELECT steel_grade, origin FROM rail_segments WHERE presence = 'present'"
    assert execute_sql(inventory, present) == [("R350HT", "work")]
