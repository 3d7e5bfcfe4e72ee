"""Test harness for the QGIS interpreter: starts QGIS, calls one test function and provides GUI helpers."""

import json
import os
import sys
import time
import traceback
from pathlib import Path
from unittest.mock import Mock

from qgis.core import QgsApplication, QgsProject, QgsRenderContext, QgsSettings, QgsVectorLayer
from qgis.core import QgsExpressionContextUtils as Scopes
from qgis.gui import QgisInterface, QgsLayerTreeMapCanvasBridge, QgsMapCanvas, QgsMessageBar
from qgis.PyQt.QtCore import QSettings
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QDialog, QFileDialog, QMainWindow, QMessageBox

messages = []  # the messages that the plugin has posted


def open_layer(path, table):
    """Open `table` without using the plugin."""
    return QgsVectorLayer(f"{path}|layername={table}", table, "ogr")


def get_legend_labels(layer, scale):
    """Return, for each feature in rail and km order, the labels of the rules that render it at `scale`."""
    render_context = QgsRenderContext()
    render_context.setRendererScale(scale)
    render_context.expressionContext().appendScopes(Scopes.globalProjectLayerScopes(layer))
    renderer = layer.renderer().clone()
    renderer.startRender(render_context, layer.fields())
    entries = []
    for feature in sorted(layer.getFeatures(), key=lambda feature: (feature["rail"], feature["km"])):
        render_context.expressionContext().setFeature(feature)
        entries.append(
            [rule.label() for rule in renderer.rootRule().rulesForFeature(feature, render_context)]
        )
    renderer.stopRender(render_context)
    return entries


def create_interface():
    """Create a mock QgisInterface with a real window, canvas, layer tree and message bar."""
    iface, main_window = Mock(spec=QgisInterface), QMainWindow()
    canvas = QgsMapCanvas(main_window)
    canvas.setProject(QgsProject.instance())
    main_window.setCentralWidget(canvas)
    main_window.resize(1200, 800)
    main_window.show()
    iface.bridge = QgsLayerTreeMapCanvasBridge(QgsProject.instance().layerTreeRoot(), canvas)
    iface.mainWindow.return_value = main_window
    iface.mapCanvas.return_value = canvas
    iface.messageBar.return_value = QgsMessageBar(main_window)
    iface.pluginMenu.return_value = main_window.menuBar().addMenu("Plugins")
    iface.addDockWidget.side_effect = main_window.addDockWidget
    iface.addTabifiedDockWidget.side_effect = lambda area, dock, **_: main_window.addDockWidget(area, dock)
    iface.removeDockWidget.side_effect = main_window.removeDockWidget
    return iface


def create_context(inventory=None):
    """Create a PluginContext without the panel, for testing one tab."""
    from railgis.context import PluginContext

    plugin_context = _record_messages(PluginContext(create_interface()))
    plugin_context.set_inventory(inventory and Path(inventory))
    return plugin_context


def start_plugin(inventory=None, *, run_map_queries=True):
    """Start the plugin. `run_map_queries=False` skips the slow `band` and `review` queries."""
    import railgis
    from railgis.context import PluginContext

    if not run_map_queries:
        PluginContext.start_query = lambda self, command, *callbacks, start_query=PluginContext.start_query: (
            command[0] in ("band", "review") or start_query(self, command, *callbacks)
        )

    plugin = railgis.classFactory(create_interface())
    plugin.initGui()
    _record_messages(plugin.panel.context)
    if inventory:
        select_inventory(plugin.panel.context, inventory)
    return plugin


def select_inventory(context, inventory):
    context.set_inventory(Path(inventory))
    wait_until_idle(context)


def set_engine_program(program):
    QgsSettings().setValue("rail_gis/program", program)


def _record_messages(context):
    context.message_posted.connect(lambda text, _severity: text and messages.append(text))
    return context


def wait_until(condition, timeout_s=480):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"timed out; messages: {messages}"
        QTest.qWait(20)


def wait_until_idle(context):
    """Wait until no task or query is running."""
    QTest.qWait(20)
    wait_until(context.is_idle)
    QTest.qWait(20)


def click_and_wait(button, context):
    """Click `button`, wait for the tasks that it starts, and return the last message."""
    assert button.isEnabled(), f"{button.text()} is disabled; messages: {messages}"
    button.click()
    wait_until_idle(context)
    return messages[-1] if messages else ""


def find_open_dialog(parent):
    """Return the visible dialog among the descendants of `parent`."""
    return next(dialog for dialog in parent.findChildren(QDialog) if dialog.isVisible())


def stub_dialogs(path=None):
    """Accept every confirmation, and answer save dialogs with `path` or the suggested name."""
    QMessageBox.exec = lambda _: QMessageBox.StandardButton.Yes
    QFileDialog.getSaveFileName = lambda _parent, _title, suggested, _filter: (path or suggested, "")
    QDesktopServices.openUrl = lambda url: messages.append(f"opened {url.toLocalFile()}")


def _exit_with_traceback(*error):
    # Also handles exceptions in Qt slots, which would otherwise only be printed.
    traceback.print_exception(*error)
    os._exit(1)


if __name__ == "__main__":
    directory, request = Path(sys.argv[1]), json.load(sys.stdin)
    sys.path.insert(0, request["plugins"])
    QSettings.setDefaultFormat(QSettings.Format.IniFormat)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(directory))
    app = QgsApplication([], True)
    app.setOrganizationName("tests")
    app.initQgis()
    set_engine_program(request["engine"])
    sys.excepthook = _exit_with_traceback
    namespace = {}
    exec(request["source"], namespace)
    result = namespace[request["name"]](sys.modules[__name__], *request["arguments"])
    (directory / "result.json").write_text(json.dumps(result))
    os._exit(0)  # QGIS may crash during interpreter shutdown
