def test_band_dock_syncs_extent_and_selection_with_map(run_in_qgis, inventory):
    def run_scenario(session, path):
        from qgis.core import QgsRectangle
        from qgis.PyQt.QtCore import QPoint, Qt
        from qgis.PyQt.QtTest import QTest
        from railgis.map.tab import MapTab

        context = session.create_context(path)
        tab, canvas = MapTab(context), context.iface.mapCanvas()
        view, loaded, left_button = tab.band.view, tab.inventory_map.get_layers(), Qt.MouseButton.LeftButton
        session.wait_until(lambda: view.band)

        def zoom_to_interval(west, east):
            canvas.setExtent(QgsRectangle(600_000 + west, 5_599_999, 600_000 + east, 5_600_001))
            session.wait_until(lambda: abs(view.interval_m[0] - west) < 0.1)
            view.grab()
            return [round(end) for end in view.interval_m], sorted(
                {region.table for region in view.hit_regions if region.table}
            )

        actual = [zoom_to_interval(200, 300), zoom_to_interval(5, 105)]
        (fault,) = (region for region in view.hit_regions if region.table == "fasteners")
        QTest.mouseClick(view, left_button, pos=fault.area.center().toPoint())
        selected = [row["condition"] for row in loaded["fasteners"].selectedFeatures()]

        segment = next(
            region
            for region in view.hit_regions
            if region.table == "rail_segments" and "THYSSEN" in region.text
        )
        position, colors = segment.area.topLeft().toPoint() + QPoint(4, 4), []
        for change in (
            lambda: None,
            tab.views["Changes"].click,
            lambda: tab.filters.year_from.setValue(2020),
        ):
            change()
            colors.append(view.grab().toImage().pixelColor(position).name())

        QTest.mousePress(view, left_button, pos=QPoint(600, 50))
        view.set_interval(405, 505)  # the interval at the end of the drag
        QTest.mouseRelease(view, left_button, pos=QPoint(200, 50))
        return actual, selected, colors, round(canvas.center().x())

    actual, selected, colors, east = run_in_qgis(run_scenario, inventory)
    assert actual == [[[200, 300], []], [[5, 105], ["fasteners", "poles", "rail_segments"]]]
    assert selected == ["missing_clip"]
    assert colors[:2] == ["#56b4e9", "#b4b4b4"]
    assert colors[2] > "#e0"  # filtered out, so nearly white
    assert east == 600_455
