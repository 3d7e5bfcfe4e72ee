"""Driver that runs in QGIS Desktop: installs the plugin's ZIP, then runs the steps.

The steps are a generator `iter_steps(panel)`, which yields a condition to wait for, or None for a pause.
"""

import faulthandler
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyplugin_installer  # type: ignore[import-not-found]
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QDockWidget, QToolBar, QWidget
from qgis.utils import iface, plugins

Steps = Iterator[Callable[[], object] | None]
_TOOLBARS = ("mFileToolBar", "mMapNavToolBar", "mAttributesToolBar", "mPluginToolBar")
_PAUSE_MS = 400


def start_driver() -> None:
    faulthandler.enable(2)
    sys.excepthook = _exit_with_traceback
    QTimer.singleShot(1500, lambda: _run_next_step(_iter_steps()))


def save_screenshot(name: str, widget: QWidget | None = None) -> None:
    """Save a screenshot of `widget`, by default the main window, in the home directory."""
    iface.mapCanvas().waitWhileRendering()
    (widget or iface.mainWindow()).grab().save(str(Path.home() / f"{name}.png"))


def create_idle_condition(panel: Any) -> Callable[[], bool]:
    return lambda: panel.context.is_idle() and not iface.mapCanvas().isDrawing()


def _iter_steps() -> Steps:
    iface.newProject()
    pyplugin_installer.instance().installFromZipFile(os.environ["SCREENSHOT_ZIP"])
    panel = plugins["railgis"].panel
    _arrange_window(panel)
    yield None
    yield from runpy.run_path(os.environ["SCREENSHOT_STEPS"])["iter_steps"](panel)
    os._exit(0)


def _arrange_window(panel: QDockWidget) -> None:
    window = iface.mainWindow()
    iface.messageBar().clearWidgets()
    window.findChild(QDockWidget, "Browser").hide()
    for toolbar in window.findChildren(QToolBar, options=Qt.FindChildOption.FindDirectChildrenOnly):
        toolbar.setVisible(toolbar.objectName() in _TOOLBARS)
        window.removeToolBarBreak(toolbar)
    plugin_toolbar = window.findChild(QToolBar, "mPluginToolBar")
    window.insertToolBar(window.findChild(QToolBar, "mAttributesToolBar"), plugin_toolbar)
    window.setGeometry(0, 0, 1440, 900)
    window.resizeDocks(
        [window.findChild(QDockWidget, "Layers"), panel], [260, 400], Qt.Orientation.Horizontal
    )


def _run_next_step(steps: Steps, condition: Callable[[], object] | None = None) -> None:
    if condition is None:
        condition = next(steps)
    elif condition():
        condition = None
    QTimer.singleShot(100 if condition else _PAUSE_MS, lambda: _run_next_step(steps, condition))


def _exit_with_traceback(*error: Any) -> None:
    traceback.print_exception(*error, file=sys.__stderr__)
    iface.mainWindow().grab().save(str(Path.home() / "failure.png"))
    os._exit(1)
