"""The Export tab: export of the inventory, and comparison with an asset register."""

from __future__ import annotations

import glob
from pathlib import Path

from qgis.gui import QgsCheckableComboBox, QgsProjectionSelectionWidget
from qgis.PyQt.QtCore import Qt

from ..algorithms.provider import open_algorithm_dialog
from ..algorithms.specs import get_option_choices
from ..context import PluginContext, Severity
from ..data.engine_constants import EXPORT_FORMAT_LABELS
from ..engine.arguments import format_crs, format_options
from ..engine.result_text import format_counts, format_title
from ..engine.results import ComparisonResult, ExportResult, InventoryInfo
from ..widgets.inputs import (
    PathInput,
    confirm_action,
    create_button,
    create_choice_input,
    create_label,
    create_text_input,
    limit_combo_width,
    prompt_save_path,
)
from ..widgets.layouts import ScrollPage, create_group, create_hbox

_PER_LAYER_FORMATS = (".csv", ".geojson")  # written as one file for each layer


class ExportTab(ScrollPage):
    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._context = context
        self.format = create_choice_input("export/format", EXPORT_FORMAT_LABELS)
        self.layers = _create_checklist(
            get_option_choices("export", "layer"), "Assets, defects, changes and work orders"
        )
        self.statuses = _create_checklist(get_option_choices("export", "status"), "All but rejected")
        self.route = create_choice_input(None, {})
        self.km_from, self.km_to = create_text_input(None, "From"), create_text_input(None, "To")
        self.crs = QgsProjectionSelectionWidget()
        self.crs.setOptionVisible(QgsProjectionSelectionWidget.CrsOption.CrsNotSet, True)
        self.crs.setNotSetText("The inventory's")
        self.export_button = create_button("Export…", "/mActionSharingExport.svg", self._start_export)
        self.register = PathInput("register", "GetFile", "A spreadsheet or a GIS file")
        self.kind = create_choice_input(
            None, {"": "Detect from the file"} | _map_to_titles(get_option_choices("compare", "layer"))
        )
        self.compare_button = create_button("Compare", "/mActionStart.svg", self._start_comparison)
        self.options_button = create_button(
            "All options…", "/processingAlgorithm.svg", self._open_all_options
        )

        export_rows = [
            ("Format", self.format),
            ("Layers", self.layers),
            ("Status", self.statuses),
            ("Route", self.route),
            ("Km", create_hbox(self.km_from, self.km_to)),
            ("CRS", self.crs),
            ("", self.export_button),
        ]
        compare_rows = [
            ("", create_label("List the differences, and import the register's IDs and laying years.")),
            ("Register", self.register),
            ("Asset type", self.kind),
            ("", create_hbox(self.compare_button, self.options_button)),
        ]
        self.set_widgets(
            create_group("Export", export_rows), create_group("Compare with your register", compare_rows)
        )
        context.busy_changed.connect(self._set_busy)
        self.show_inventory_info(None)

    def show_inventory_info(self, info: InventoryInfo | None) -> None:
        selected_route = self.route.currentData()
        self.route.clear()
        for route in ["", *(info["routes"] if info else ())]:
            self.route.addItem(route or "All routes", route)
        self.route.setCurrentIndex(max(self.route.findData(selected_route), 0))

    def _set_busy(self, is_busy: bool) -> None:
        for button in (self.export_button, self.compare_button):
            button.setEnabled(not is_busy)

    def _start_export(self) -> None:
        inventory, suffix = self._context.inventory, self.format.currentData()
        path = inventory and prompt_save_path(
            self, inventory.with_name(f"{inventory.stem} export{suffix}"), EXPORT_FORMAT_LABELS[suffix]
        )
        if not path or (path.exists() and not self._confirm_sibling_files(path)):
            return
        arguments = format_options(
            output=path,
            layer=",".join(self.layers.checkedItemsData()),
            status=",".join(self.statuses.checkedItemsData()),
            route=self.route.currentData(),
            km_from=self.km_from.text(),
            km_to=self.km_to.text(),
            crs=format_crs(self.crs.crs()),
        )
        overwrite_flag = ["--overwrite"] if path.exists() else []  # confirmed above
        self._context.start_command(
            "Exporting", ["export", inventory, *arguments, *overwrite_flag], self._show_export_result
        )

    def _confirm_sibling_files(self, path: Path) -> bool:
        """Confirm the per-layer files that `--overwrite` covers. The file dialog checks only `path`."""
        if path.suffix.lower() not in _PER_LAYER_FORMATS:
            return True
        siblings = path.parent.glob(f"{glob.escape(path.stem)}_*")
        names = sorted(sibling.name for sibling in siblings if sibling.suffix.lower() in _PER_LAYER_FORMATS)
        question = f"The export may also replace {', '.join(names)}. Continue?"
        return not names or confirm_action(self, question)

    def _show_export_result(self, result: ExportResult) -> None:
        output = Path(result["output"])
        destination = output if str(output) in result["files"] else f"one file per layer, in {output.parent}"
        self._context.show_summary(
            [f"Exported to {destination}: {format_counts(result['layers'])}."], result["warnings"]
        )

    def _start_comparison(self) -> None:
        inventory, register = self._context.inventory, self.register.get_path()
        if register is None:
            self._context.show_message("Choose your register's file.", Severity.WARNING)
            return
        command = ["compare", inventory, register, *format_options(layer=self.kind.currentData())]
        self._context.start_command(
            "Comparing", command, self._show_comparison_result, output_inventory=inventory
        )

    def _show_comparison_result(self, result: ComparisonResult) -> None:
        lines = [
            f"{format_title(layer['layer'])}: {format_counts(layer['counts'])}." for layer in result["layers"]
        ]
        if result["unread"]:
            lines.append(f"Columns not read: {', '.join(result['unread'])}. Name them under All options.")
        self._context.show_summary(
            [f"{result['rows']:,} rows of the register compared.", *lines], result["warnings"]
        )

    def _open_all_options(self) -> None:
        open_algorithm_dialog("compare", inventory=self._context.inventory, register=self.register.get_path())


def _map_to_titles(names: list[str]) -> dict[str, str]:
    return {name: format_title(name) for name in names}


def _create_checklist(names: list[str], placeholder: str) -> QgsCheckableComboBox:
    combo = limit_combo_width(QgsCheckableComboBox())
    combo.setDefaultText(placeholder)
    for name in names:
        combo.addItemWithCheckState(format_title(name), Qt.CheckState.Unchecked, name)
    return combo
