"""First-run actions: install the engine and process the sample."""

from __future__ import annotations

from pathlib import Path

from qgis.PyQt.QtCore import QStandardPaths
from qgis.PyQt.QtWidgets import QGroupBox

from ..context import PluginContext, Severity
from ..engine import paths
from ..engine.result_text import format_counts
from ..engine.results import DemoResult
from ..install.dialog import EngineDialog, install_engine
from ..widgets.inputs import create_button, create_label
from ..widgets.layouts import add_form_layout, create_hbox, create_vbox

_INSTALL_TEXT = (
    "Rail GIS reads images with an engine of its own. Set it up once: it downloads about 300 MB, needs no "
    "admin rights, and leaves QGIS as it is."
)
_REINSTALL_TEXT = "The engine does not match this version of the plugin or of QGIS. Set it up again."


def get_sample_inventory() -> Path:
    documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
    return Path(documents) / "Rail GIS sample" / "inventory.gpkg"


def process_sample(context: PluginContext) -> None:
    def show_result(result: DemoResult) -> None:
        counts = format_counts(result["flight"]["assets"] | result["run"]["assets"])
        context.show_message(f"The sample is a simulated flight and run. Found: {counts}.", Severity.SUCCESS)
        context.survey_finished.emit()

    inventory = get_sample_inventory()
    context.start_command(
        "Processing the sample", ["demo", inventory.parent], show_result, output_inventory=inventory
    )


class OnboardingBox(QGroupBox):  # type: ignore[misc]
    """Visible until an engine is installed and an inventory is open."""

    def __init__(self, context: PluginContext) -> None:
        super().__init__("Get started")
        self._context = context
        self._install_label = create_label()
        self.install_button = create_button(
            "Set up the engine", "/downloading_svg.svg", lambda: install_engine(context)
        )
        self.options_button = create_button("Other ways…", "", lambda: EngineDialog(context, self).open())
        self.sample_button = create_button(
            "Try the sample", "/mActionStart.svg", lambda: process_sample(context)
        )
        buttons = create_hbox(self.install_button, self.options_button)
        self._install_panel = create_vbox(self._install_label, buttons)
        sample_label = create_label("New here? Start with a simulated flight and run.")
        self._sample_panel = create_vbox(sample_label, self.sample_button)
        add_form_layout(self, [("", create_vbox(self._install_panel, self._sample_panel))])
        for signal in (context.engine_changed, context.inventory_selected, context.busy_changed):
            signal.connect(self.update_visibility)

    def update_visibility(self) -> None:
        is_ready = paths.find_engine_program() is not None
        self._install_label.setText(
            _REINSTALL_TEXT if paths.get_install_marker().is_file() else _INSTALL_TEXT
        )
        self._install_panel.setVisible(not is_ready)
        self._sample_panel.setVisible(is_ready)
        self.setVisible(not (is_ready and self._context.inventory))
        self.setEnabled(not self._context.is_busy)
