def test_route_form_preserves_m_values_and_selection(run_in_qgis, tmp_path):
    def run_scenario(session, inventory):
        from qgis.core import QgsFeature, QgsGeometry, QgsProject, QgsVectorLayer

        panel = session.start_plugin(run_map_queries=False).panel
        route = panel.survey.route
        layer = QgsVectorLayer("CompoundCurveM?crs=EPSG:25832&field=fid:string", "Gleise 1/2", "memory")
        for north in (5_600_000, 5_700_000):
            line = QgsFeature(layer.fields())
            line.setAttributes(["A 1"])
            line.setGeometry(QgsGeometry.fromWkt(f"CompoundCurveM((600000 {north} 7, 601000 {north} 8))"))
            layer.dataProvider().addFeature(line)
        route.lines.setLayer(QgsProject.instance().addMapLayer(layer))
        panel.survey.inventory.setFilePath(inventory)
        route.fields["id"].setField("fid")
        route.selected_only.click()
        warning = session.click_and_wait(route.load_button, panel.context)
        layer.select(1)
        return (
            warning,
            session.click_and_wait(route.load_button, panel.context),
            route.load_button.isVisible(),
        )

    warning, loaded, is_button_visible = run_in_qgis(run_scenario, tmp_path / "new.gpkg")
    assert warning == "No line of Gleise 1/2 is selected."
    assert loaded == "Route A 1 loaded, km 7.000 to 8.000."
    assert not is_button_visible
