"""The Register tab: loads a route, previews a register's column mapping and imports the register."""

from __future__ import annotations

from ..algorithms.specs import get_option_choices
from ..context import PluginContext, Severity
from ..engine import paths
from ..engine.arguments import format_options
from ..engine.client import Command
from ..engine.result_text import format_import_result, format_route_result, format_title
from ..engine.results import ImportResult, InventoryInfo, RouteResult
from ..survey.onboarding import get_sample_inventory
from ..survey.route_form import RouteForm
from ..widgets.inputs import (
    INVENTORY_FILE_FILTER,
    PathInput,
    create_button,
    create_choice_input,
    create_label,
    create_text_input,
)
from ..widgets.layouts import ScrollPage, create_collapsed_group, create_group
from .mapping_table import MappingTable

_OPTIONS = {  # of `import`: label and placeholder
    "date": ("Valid on", "Today, or like 2026-12-31"),
    "sheet": ("Sheet", "If the file has several"),
    "route": ("Route", "For rows without one"),
    "track": ("Track", "For rows without one"),
    "crs": ("CRS", "Of x and y, like EPSG:25832"),
    "unit": ("Unit", "Of plain chainage numbers: km"),
}


class RegisterTab(ScrollPage):
    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._context = context
        self._routes: list[str] = []
        self._is_importable = False
        self.inventory = PathInput(None, "SaveFile", "A new or existing GeoPackage", INVENTORY_FILE_FILTER)
        self.inventory.setConfirmOverwrite(False)  # an existing inventory is updated, not replaced
        self.route = RouteForm(context, self._load_route, "A register's km need a route.")
        self.register = PathInput(None, "GetFile", "A spreadsheet or a GIS file")
        layer_titles = {name: format_title(name) for name in get_option_choices("import", "layer")}
        self.layer = create_choice_input(None, {"": "Detect from the file"} | layer_titles)
        self.options = {name: create_text_input(None, hint) for name, (_, hint) in _OPTIONS.items()}
        self.mapping, self.preview_label = MappingTable(), create_label()
        self.import_button = create_button("Import", "/mActionStart.svg", self._start_import)

        option_rows = [(label, self.options[name]) for name, (label, _) in _OPTIONS.items()]
        register_rows = [
            ("File", self.register),
            ("", create_collapsed_group("Options", [("Content", self.layer), *option_rows])),
        ]
        self.set_widgets(
            create_group("Into the inventory", [("File", self.inventory)]),
            self.route,
            create_group("Register, defects, wear or tonnage", register_rows),
            self.mapping,
            self.preview_label,
            self.import_button,
            expanding=self.mapping,
        )
        self.register.fileChanged.connect(self._reset_mapping)
        for signal in (
            self.inventory.fileChanged,
            self.layer.activated,
            self.mapping.overrides_changed,
            *(edit.editingFinished for edit in self.options.values()),
        ):
            signal.connect(self._request_preview)
        context.inventory_selected.connect(self._sync_inventory_input)
        context.busy_changed.connect(self._update_controls)
        context.engine_changed.connect(self._update_controls)
        self._request_preview()

    def show_inventory_info(self, info: InventoryInfo | None) -> None:
        """Show the routes of the current inventory. `info` is None while they are unknown."""
        self._routes = info["routes"] if info else []
        self._update_controls()

    def _sync_inventory_input(self) -> None:
        # The simulated sample must not become the target of a real register.
        if self._context.inventory not in (None, get_sample_inventory()):
            self.inventory.set_path(self._context.inventory)
            self._request_preview()  # selecting an inventory cancels queries

    def _update_controls(self) -> None:
        is_ready = not self._context.is_busy and paths.find_engine_program() is not None
        self.route.load_button.setEnabled(is_ready)
        self.import_button.setEnabled(is_ready and self._is_importable)
        is_current = self.inventory.get_path(".gpkg") == self._context.inventory
        self.route.show_routes(self._routes if is_current else [])

    def _load_route(self) -> None:
        def show_result(route: RouteResult) -> None:
            self._context.show_summary(format_route_result(route), route["warnings"])
            self._request_preview()

        if inventory := self.inventory.get_path(".gpkg"):
            self.route.start_loading(inventory, show_result)
        else:
            self._context.show_message(
                "Choose the inventory's file: a new or an existing GeoPackage.", Severity.WARNING
            )

    def _build_command(self) -> Command | None:
        """Return the `import` command, or None until the inventory exists and a register is chosen."""
        inventory, register = self.inventory.get_path(".gpkg"), self.register.get_path()
        if not (inventory and inventory.is_file() and register):
            return None
        options = {name: edit.text() for name, edit in self.options.items()}
        columns = [f"--column={field}={heading}" for field, heading in self.mapping.overrides.items()]
        return [
            "import",
            inventory,
            register,
            *format_options(layer=self.layer.currentData(), **options),
            *columns,
        ]

    def _reset_mapping(self) -> None:
        self.mapping.overrides.clear()
        self.mapping.show_preview(None)
        self._request_preview()

    def _request_preview(self) -> None:
        if command := self._build_command():
            self._show_status("Reading the file…")
            self._context.start_query([*command, "--preview"], self._show_preview, self._show_status)
        else:
            self._show_status("Load a route and choose a file, to see how its columns are read.")

    def _show_preview(self, preview: ImportResult) -> None:
        self.mapping.show_preview(preview)
        warnings = [f"Warning: {warning}" for warning in preview["warnings"]]
        text = preview["error"] or "\n".join([*format_import_result(preview), *warnings])
        self._show_status(text, is_importable=not preview["error"])

    def _show_status(self, text: str, *, is_importable: bool = False) -> None:
        for name, (label, _) in _OPTIONS.items():
            text = text.replace(f"--{name}", f"“{label}” under Options")
        self.preview_label.setText(text)
        self._is_importable = is_importable
        self._update_controls()

    def _start_import(self) -> None:
        def show_result(result: ImportResult) -> None:
            self._context.show_summary(format_import_result(result), result["warnings"])
            self._context.survey_finished.emit()

        if command := self._build_command():
            self._context.start_command(
                "Importing", command, show_result, output_inventory=self.inventory.get_path(".gpkg")
            )
