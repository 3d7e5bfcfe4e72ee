import sqlite3
from contextlib import closing

from rail_gis.inventory.repository import read_layer

INFINITE_LOOP = "for done in itertools.count(): progress('Detecting', done, 10**6); time.sleep(0.02)"
# The small cache makes SQLite modify the database file before the process is killed.
KILLED_WHILE_WRITING = (
    "db = sqlite3.connect(arguments[0]); db.execute('PRAGMA cache_size = 1'); "
    "db.execute('DELETE FROM surveys'); "
    "db.execute('CREATE TABLE junk AS SELECT zeroblob(1000000)'); os.kill(os.getpid(), 9)"
)


def read_tables(inventory):
    with closing(sqlite3.connect(f"{inventory.as_uri()}?mode=ro", uri=True)) as db:
        return [db.execute(f"SELECT * FROM {table}").fetchall() for table in ("surveys", "work_orders")]


def test_panel_plans_reports_exports_compares_and_removes(run_in_qgis, inventory):
    def run_scenario(session, inventory):

        from pathlib import Path

        from qgis.PyQt.QtWidgets import QDialogButtonBox
        from railgis.data.layers import find_project_layer

        panel = session.start_plugin(run_map_queries=False).panel
        plan, export, context = panel.plan, panel.export, panel.context
        panel.inventory_selector.open_inventory(Path(inventory))
        for index in range(panel.tabs.count()):
            panel.tabs.setCurrentIndex(index)
            session.wait_until_idle(context)
        panel.tabs.setCurrentWidget(plan)
        session.stub_dialogs()
        plan.budget.setValue(250_000)
        session.click_and_wait(plan.plan_button, context)
        plan.orders.setCurrentItem(plan.orders.topLevelItem(0).child(0))
        orders = find_project_layer(Path(inventory), "work_orders")
        actual = {
            "selected": [order["order_id"] for order in orders.selectedFeatures()],
            "reason": plan.reason.text(),
        }
        plan.edit_button.click()
        rules = session.find_open_dialog(plan)
        rules.editor.appendPlainText("# Preise für 2027")
        rules.buttons.button(QDialogButtonBox.StandardButton.Save).click()
        actual["report"] = session.click_and_wait(plan.report_button, context)
        export.format.setCurrentIndex(export.format.findData(".csv"))
        export.layers.setCheckedItems(["Poles"])
        actual["export"] = session.click_and_wait(export.export_button, context)
        export.register.setFilePath(inventory.replace(".gpkg", " export.csv"))
        export.kind.setCurrentIndex(export.kind.findData("poles"))
        actual["compare"] = session.click_and_wait(export.compare_button, context)
        actual["surveys"] = [panel.survey.surveys.count()]
        session.click_and_wait(panel.survey.remove_button, context)
        actual["surveys"].append(panel.survey.surveys.count())
        return actual

    actual = run_in_qgis(run_scenario, inventory)
    assert read_layer(inventory, "plans")["budget"].tolist() == [250_000]
    assert actual["selected"] == [actual["reason"].partition(".")[0]]
    assert inventory.with_suffix(".rules.toml").read_text("utf-8").endswith("# Preise für 2027")
    assert actual["report"] == f"opened {inventory.with_name('Strecke Süd report.html')}"
    assert "poles 2" in actual["export"]
    assert actual["compare"].startswith("2 rows of the register compared.")
    assert actual["surveys"] == [3, 2]


def test_panel_reports_engine_errors_and_leaves_inventory_unchanged(
    run_in_qgis, inventory, create_stub_engine, tmp_path
):
    def run_scenario(session, inventory, engines, other_file):
        import sqlite3
        from pathlib import Path

        from railgis.data.queries import open_table

        panel = session.start_plugin(inventory, run_map_queries=False).panel
        messages = []
        for engine in engines:
            session.set_engine_program(engine)
            lock = sqlite3.connect(inventory, isolation_level=None)
            if engine == engines[-1]:
                lock.execute("BEGIN EXCLUSIVE")
                panel.context.inventory_written.connect(lambda: messages.append("read while locked"))
            panel.plan.plan_button.click()
            assert panel.context.is_busy  # the click does not block
            session.wait_until(lambda: not panel.context.is_busy)
            messages.append(session.messages[-1])
            lock.close()
            assert open_table(Path(inventory), "surveys").featureCount() == 3
            session.wait_until_idle(panel.context)
        panel.inventory_selector.open_inventory(Path(other_file))
        return [*messages, session.messages[-1]]

    short_timeout_setup = (
        "import rail_gis.inventory.storage.connection as connection; connection.LOCK_TIMEOUT_S = 0.1"
    )
    engines = {
        "cannot be started": tmp_path / "nowhere",
        "MemoryError: <b>no room": create_stub_engine("plan", "raise MemoryError('<b>no room')"),
        "stopped unexpectedly": create_stub_engine("plan", KILLED_WHILE_WRITING),
        "is locked by another program": create_stub_engine("unused", "pass", short_timeout_setup),
    }
    (tmp_path / "notes.gpkg").write_text("not a GeoPackage")
    before = read_tables(inventory)
    messages = run_in_qgis(run_scenario, inventory, list(engines.values()), tmp_path / "notes.gpkg")
    for message, expected in zip(
        messages, [*engines, "Cannot open the file as an inventory. notes.gpkg: "], strict=True
    ):
        assert expected in message
    assert read_tables(inventory) == before


def test_cancel_stops_responsive_and_unresponsive_engine(run_in_qgis, tmp_path, create_stub_engine):
    def run_scenario(session, engines, directory):
        panel = session.start_plugin(run_map_queries=False).panel
        panel.survey.photos.setFilePath(directory)
        panel.survey.inventory.setFilePath(f"{directory}/new.gpkg")
        messages = []
        for engine, progress in zip(engines, ["left", "0 of 9"]):  # noqa: B905
            session.set_engine_program(engine)
            panel.survey.process_button.click()
            session.wait_until(lambda expected=progress: expected in panel.status_bar.stage.text())
            assert not panel.survey.process_button.isEnabled()
            messages.append(session.click_and_wait(panel.status_bar.cancel_button, panel.context))
        return messages, panel.survey.process_button.isEnabled()

    engines = [
        create_stub_engine("process_flight", body)
        for body in (INFINITE_LOOP, "progress('A', 0, 9); time.sleep(999)")
    ]
    assert run_in_qgis(run_scenario, engines, tmp_path) == [
        ["Cancelled. No partial result was saved."] * 2,
        True,
    ]


def test_unload_cancels_tasks_and_removes_widgets(run_in_qgis, inventory, create_stub_engine):
    def run_scenario(session, engine, inventory):
        from qgis.core import QgsApplication, QgsProject
        from qgis.PyQt import sip
        from qgis.PyQt.QtCore import QEvent
        from qgis.PyQt.QtWidgets import QDockWidget

        session.set_engine_program(engine)
        plugin = session.start_plugin(inventory, run_map_queries=False)
        panel, iface = plugin.panel, plugin.panel.context.iface
        panel.plan.plan_button.click()
        session.wait_until(lambda: panel.status_bar.stage.text().startswith("Detecting"))
        plugin.unload()
        session.wait_until(lambda: QgsApplication.taskManager().countActiveTasks() == 0)
        QgsApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        QgsProject.instance().clear()  # a slot that is still connected would fail here
        return {
            "panel": not sip.isdeleted(panel),
            "docks": len(iface.mainWindow().findChildren(QDockWidget)),
            "actions": len(iface.pluginMenu().actions()),
            "provider": bool(QgsApplication.processingRegistry().providerById("railgis")),
        }

    leftovers = run_in_qgis(run_scenario, create_stub_engine("plan", INFINITE_LOOP), inventory)
    assert not any(leftovers.values()), leftovers


def test_panel_clears_removed_route_blocks_on_edits_and_rounds_remaining_time(run_in_qgis, inventory):
    def run_scenario(session, inventory):

        from pathlib import Path

        from qgis.core import QgsProject, QgsVectorLayer
        from railgis.widgets.status_bar import format_remaining_time

        panel = session.start_plugin(run_map_queries=False).panel
        project, lines = QgsProject.instance(), panel.survey.route.lines
        layers = project.addMapLayers([QgsVectorLayer("LineString", name, "memory") for name in "abc"])
        selected = [lines.currentLayer()]
        lines.setLayer(layers[1])
        project.removeMapLayer(layers[1])
        selected.append(lines.currentLayer())
        poles = project.addMapLayer(session.open_layer(inventory, "poles"))
        poles.startEditing()
        poles.translateFeature(1, 5, 0)
        panel.context.start_command("Planning", ["plan", inventory], print, output_inventory=Path(inventory))
        remaining_texts = [
            format_remaining_time(*progress)
            for progress in [(1, 1, 9), (10, 10, 12), (10, 1, 18), (60, 1, 130), (9, 0, 5)]
        ]
        return [layer and layer.name() for layer in selected], session.messages, remaining_texts

    selected, messages, remaining_texts = run_in_qgis(run_scenario, inventory)
    assert selected == [None, None]
    assert messages == ["Save or discard your edits to poles first."]
    assert remaining_texts == ["", "about 10 s left", "about 3 min left", "about 2 h 10 min left", ""]
