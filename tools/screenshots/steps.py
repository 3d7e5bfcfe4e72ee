"""The GUI actions and screenshots of the user guide."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

from qgis.core import Qgis
from qgis.PyQt.QtWidgets import QApplication, QDialog, QFileDialog
from qgis.utils import iface

from tools.screenshots.gui_driver import Steps, create_idle_condition, save_screenshot


def iter_steps(panel: Any) -> Steps:
    for capture_section in (
        _capture_installation,
        _capture_sample,
        _capture_review,
        _capture_plan,
        _capture_export,
        _capture_run,
        _capture_processing,
    ):
        yield from capture_section(panel)


def _capture_installation(panel: Any) -> Steps:
    onboarding = panel.survey.onboarding
    save_screenshot("plugin-first-start", panel)
    panel.menu.actions()[0].trigger()
    yield from _capture_dialog("plugin-engine", panel)
    if onboarding.install_button.isVisible():
        onboarding.install_button.click()
        yield lambda: "Installing" in panel.status_bar.stage.text() or not panel.context.is_busy
        save_screenshot("plugin-setting-up", panel)
        yield from _wait_for_message(panel, "ready")


def _capture_sample(panel: Any) -> Steps:
    panel.survey.onboarding.sample_button.click()
    yield from _wait_for_message(panel, "simulated")
    save_screenshot("plugin-sample")
    panel.status_bar.message.hide()
    panel.map.views["Rail age"].click()
    marks = panel.map.inventory_map.get_layers()["rolling_marks"]
    marks.selectByIds([min(marks.allFeatureIds())])
    yield create_idle_condition(panel)
    save_screenshot("plugin-age")
    marks.removeSelection()


def _capture_review(panel: Any) -> Steps:
    panel.tabs.setCurrentWidget(panel.review)
    panel.review.reviewer.setText("Track office")
    yield create_idle_condition(panel)
    panel.review.queue.tree.buttons["C"].click()
    yield create_idle_condition(panel)
    save_screenshot("plugin-review")


def _capture_plan(panel: Any) -> Steps:
    panel.tabs.setCurrentWidget(panel.plan)
    panel.plan.budget.setValue(50_000)
    panel.plan.plan_button.click()
    yield from _wait_for_message(panel, "")
    panel.plan.orders.setCurrentItem(panel.plan.orders.topLevelItem(0).child(0))
    yield create_idle_condition(panel)
    save_screenshot("plugin-plan")
    panel.plan.layout_button.click()
    yield None
    designer = next(
        widget for widget in QApplication.topLevelWidgets() if widget.inherits("QgsLayoutDesignerDialog")
    )
    designer.close()


def _capture_export(panel: Any) -> Steps:
    panel.tabs.setCurrentWidget(panel.export)
    with patch.object(QFileDialog, "getSaveFileName", lambda _parent, _title, name, _filter: (name, "")):
        panel.export.export_button.click()
    yield from _wait_for_message(panel, "Exported")
    save_screenshot("plugin-export", panel)


def _capture_run(panel: Any) -> Steps:
    panel.status_bar.message.hide()
    survey, surveys = panel.survey, Path.home() / "Surveys"
    iface.newProject()
    yield None
    survey.route.add_file(surveys / "route.geojson", Qgis.GeometryType.Line)
    survey.run_radio.click()
    survey.run_directory.set_path(surveys / "run")
    survey.inventory.set_path(surveys / "inventory.gpkg")
    yield None
    save_screenshot("plugin-survey", panel)
    survey.describe_button.click()
    yield from _wait_for_message(panel, "loaded")
    _find_open_dialog(panel).save_button.click()
    yield create_idle_condition(panel)
    yield from _capture_dialog("plugin-run-form", panel)
    survey.process_button.click()
    yield lambda: "left" in panel.status_bar.stage.text() or not panel.context.is_busy
    save_screenshot("plugin-working", panel)
    yield from _wait_for_message(panel, "images processed")


def _capture_processing(panel: Any) -> Steps:
    from processing import createAlgorithmDialog

    dialog = createAlgorithmDialog("railgis:drone")
    dialog.resize(900, 560)
    dialog.show()
    yield None
    save_screenshot("plugin-algorithm", dialog)


def _find_open_dialog(panel: Any) -> QDialog:
    return next(widget for widget in panel.findChildren(QDialog) if widget.isVisible())


def _capture_dialog(name: str, panel: Any) -> Steps:
    yield None
    dialog = _find_open_dialog(panel)
    save_screenshot(name, dialog)
    dialog.close()


def _wait_for_message(panel: Any, expected: str) -> Steps:
    yield create_idle_condition(panel)
    yield create_idle_condition(panel)
    message = panel.status_bar.message.label.text()
    if expected not in message:
        raise RuntimeError(f"Expected a message containing {expected!r}, got {message!r}")
