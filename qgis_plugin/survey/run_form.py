"""Form for editing run.toml. The build generates its keys as run_keys.json."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, TypedDict

from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QLineEdit,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from ..context import PluginContext, Severity
from ..engine.arguments import format_options
from ..engine.process_runner import TaskError
from ..engine.result_text import format_run_check_result
from ..engine.results import RunCheckResult
from ..widgets.inputs import create_button, create_choice_input, create_text_input, limit_combo_width
from ..widgets.layouts import (
    ScrollPage,
    add_form_layout,
    create_collapsed_group,
    create_group,
    create_hbox,
    set_form_row_visible,
)
from ..widgets.status_bar import MessageBanner
from . import run_config_io
from .run_config_io import TomlTable


class _OptionalKeySpec(TypedDict, total=False):
    hint: str
    titles: dict[str, str]  # by choice
    only: str  # the value of `sees` for which the key applies


class KeySpec(_OptionalKeySpec):
    name: str
    label: str
    kind: str
    choices: list[str] | None
    default: Any
    advanced: bool


_KEY_SPECS: dict[str, list[KeySpec]] = json.loads(
    Path(__file__).with_name("run_keys.json").read_text("utf-8")
)


class KeyInput(QWidget):  # type: ignore[misc]
    """Input for one key. Text that does not parse as the key's type is written as a string."""

    def __init__(self, key: KeySpec, value: Any, suggestions: list[str]) -> None:
        super().__init__()
        self.key, self._initial_value = key, value
        self._initial_text = _format_input_value(value)
        self.field: QComboBox | QLineEdit
        if key["kind"] in ("choice", "boolean"):
            choices = key["choices"] or ["true", "false"]
            titles = {"true": "Yes", "false": "No"} | key.get("titles", {})
            self._initial_text = self._initial_text.strip().lower()
            choice_values = ["", *choices, self._initial_text]
            self.field = create_choice_input(
                None, {choice: titles.get(choice, choice.capitalize()) for choice in choice_values}
            )
        else:
            self.field = edit = create_text_input(
                None, key.get("hint") or _format_input_value(key["default"])
            )
            if suggestions:
                self.field = limit_combo_width(QComboBox(editable=True))
                self.field.setLineEdit(edit)
                self.field.addItems(suggestions)
        self.set_text(self._initial_text)
        add_form_layout(self, [("", self.field)])

    def get_text(self) -> str:
        if isinstance(self.field, QComboBox):
            return str(
                self.field.currentText().strip() if self.field.isEditable() else self.field.currentData()
            )
        return str(self.field.text().strip())

    def set_text(self, text: str) -> None:
        if not isinstance(self.field, QComboBox):
            self.field.setText(text)
        elif self.field.isEditable():
            self.field.setCurrentText(text)
        else:
            self.field.setCurrentIndex(self.field.findData(text))

    def get_value(self) -> Any:
        text, kind = self.get_text(), self.key["kind"]
        if text == self._initial_text:
            return self._initial_value
        with suppress(ValueError):
            if kind == "array" and text:
                return [_parse_number(part) for part in re.split(r"[\s,;]+", text.strip("[] "))]
            if kind == "integer":  # `1.000` must not become 1
                return int(text)
            if kind == "number":
                return _parse_number(text)
            if kind == "date":
                return date.fromisoformat(text)
        return text == "true" if text and kind == "boolean" else text or None


class TableForm(QWidget):  # type: ignore[misc]
    """Form for one TOML table. Unknown keys are preserved."""

    def __init__(self, table: str, values: TomlTable, suggestions: dict[str, list[str]]) -> None:
        super().__init__()
        self._values = values = _flatten_table(values)
        self.inputs = {
            key["name"]: KeyInput(
                key, values.get(key["name"]), suggestions.get(key["kind"], suggestions.get(key["name"], []))
            )
            for key in _KEY_SPECS[table]
        }
        rows = [(key_input.key["label"], key_input) for key_input in self.inputs.values()]
        advanced_rows = [row for row in rows if row[1].key["advanced"]]
        add_form_layout(
            self,
            [row for row in rows if row not in advanced_rows]
            + ([("", create_collapsed_group("More", advanced_rows))] if advanced_rows else []),
        )
        if "sees" in self.inputs:
            self.inputs["sees"].field.currentIndexChanged.connect(self._update_row_visibility)
            self._update_row_visibility()

    def get_values(self) -> TomlTable:
        entered = {
            name: key_input.get_value() if self._is_applicable(key_input) else None
            for name, key_input in self.inputs.items()
        }
        values: TomlTable = {}
        for name, value in (self._values | entered).items():
            if value is not None:
                table, _, key = name.rpartition(".")
                (values.setdefault(table, {}) if table else values)[key] = value
        return values

    def _is_applicable(self, key_input: KeyInput) -> bool:
        return "only" not in key_input.key or self.inputs["sees"].get_text() in ("", key_input.key["only"])

    def _update_row_visibility(self) -> None:
        for key_input in self.inputs.values():
            set_form_row_visible(key_input, self._is_applicable(key_input))


class TableList(QWidget):  # type: ignore[misc]
    """Editor for an array of tables, cameras or track ranges, with one tab for each."""

    def __init__(
        self, table: str, noun: str, entries: list[TomlTable], suggestions: dict[str, list[str]]
    ) -> None:
        super().__init__()
        self._table, self._noun, self._suggestions = table, noun, suggestions
        self.tabs = QTabWidget()
        self.add_button = create_button(f"Add a {noun}", "/symbologyAdd.svg", lambda: self._add_form({}))
        self.remove_button = create_button(f"Remove this {noun}", "/symbologyRemove.svg", self._remove_form)
        add_form_layout(self, [("", create_hbox(self.add_button, self.remove_button)), ("", self.tabs)])
        for entry in entries:
            self._add_form(entry)
        self.tabs.setCurrentIndex(0)
        self._update_tabs()

    def get_forms(self) -> list[TableForm]:
        return [self.tabs.widget(index) for index in range(self.tabs.count())]

    def _add_form(self, entry: TomlTable) -> None:
        page = TableForm(self._table, entry, self._suggestions)
        page.layout().setContentsMargins(9, 9, 9, 9)
        page.inputs["name"].field.textChanged.connect(self._update_tabs)
        self.tabs.setCurrentIndex(self.tabs.addTab(page, ""))
        self._update_tabs()

    def _remove_form(self) -> None:
        self.tabs.currentWidget().deleteLater()
        self.tabs.removeTab(self.tabs.currentIndex())
        self._update_tabs()

    def _update_tabs(self) -> None:
        for index, page in enumerate(self.get_forms()):  # numbered as in the engine's messages
            name = page.inputs["name"].get_text() or f"New {self._noun}"
            self.tabs.setTabText(index, f"{index + 1}  {name.replace('&', '&&')}")
        self.tabs.setVisible(self.tabs.count() > 0)
        self.remove_button.setEnabled(self.tabs.count() > 0)


class RunDialog(QDialog):  # type: ignore[misc]
    def __init__(self, context: PluginContext, directory: Path, routes: list[str], parent: QWidget) -> None:
        """Raise `TaskError` if the run.toml in `directory` cannot be read."""
        config = run_config_io.read_run_config(directory)
        super().__init__(parent, windowTitle=f"Describe the run: {directory.name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._context, self._directory, self._routes, self._backup_note = context, directory, routes, ""
        self._base_config = dict(config)
        files = sorted(
            entry.name for entry in directory.iterdir() if not entry.name.startswith((".", "run.toml"))
        )
        suggestions = {"file": files[:100], "route": routes}
        self.cameras = TableList("camera", "camera", config.pop("camera", []), suggestions)
        self.tracks = TableList("tracks", "range", config.pop("tracks", []), suggestions)
        self.run_form = TableForm("run", config, suggestions)
        if len(routes) == 1 and "route" not in config:
            self.run_form.inputs["route"].set_text(routes[0])
        ranges = create_collapsed_group("The run changes track", [("", self.tracks)])
        ranges.setCollapsed(not self.tracks.get_forms())
        left, right = ScrollPage(), ScrollPage()
        left.set_widgets(create_group("Run", [("", self.run_form)]), ranges)
        right.set_widgets(create_group("Cameras", [("", self.cameras)]))

        self.message = MessageBanner()
        self.save_button = create_button("Save and check", "/mActionFileSave.svg", self._save_and_check)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close, rejected=self.close)
        buttons.addButton(self.save_button, QDialogButtonBox.ButtonRole.AcceptRole)
        layout = QVBoxLayout(self)
        layout.addWidget(create_hbox(left, right), 1)
        layout.addWidget(self.message)
        layout.addWidget(buttons)
        self.save_button.setDefault(True)
        self.resize(64 * self.fontMetrics().height(), 35 * self.fontMetrics().height())

    def _save_and_check(self) -> None:
        forms_by_table = {"tracks": self.tracks.get_forms(), "camera": self.cameras.get_forms()}
        tables = {
            name: [table_form.get_values() for table_form in forms]
            for name, forms in forms_by_table.items()
            if forms
        }
        config = self.run_form.get_values() | tables
        try:
            backup = run_config_io.write_run_config(self._directory, config, self._base_config)
        except TaskError as error:
            self.message.show_message(str(error), Severity.ERROR)
            return
        self._base_config = config
        self._backup_note = f"\nThe previous file is backed up as {backup.name}." if backup else ""
        self.message.show_message("Saved. Checking the log and the frames…", Severity.INFO)
        inventory = format_options(inventory=self._context.inventory if self._routes else None)
        self._context.start_query(
            ["check-run", self._directory, *inventory], self._show_check_result, self._show_check_error
        )

    def _show_check_result(self, result: RunCheckResult) -> None:
        lines = ["Saved. The run can be processed." if result["placed"] else "Saved. The files are valid."]
        lines += format_run_check_result(result) + [f"Warning: {warning}" for warning in result["warnings"]]
        self._show_message(
            "\n".join(lines),
            Severity.WARNING if result["warnings"] or result["skipped"] else Severity.SUCCESS,
        )

    def _show_check_error(self, reason: str) -> None:
        self._show_message(f"Saved, but it cannot be processed yet.\n{reason}", Severity.ERROR)

    def _show_message(self, text: str, severity: Severity) -> None:
        if not sip.isdeleted(self):  # the dialog may have been closed during the query
            self.message.show_message(text + self._backup_note, severity)


def _flatten_table(values: TomlTable) -> TomlTable:
    nested = {
        f"{name}.{key}": nested_value
        for name, table in values.items()
        if isinstance(table, dict)
        for key, nested_value in table.items()
    }
    return {name: value for name, value in values.items() if not isinstance(value, dict)} | nested


def _format_input_value(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)


def _parse_number(text: str) -> float:
    return int(text) if re.fullmatch(r"[+-]?\d+", text) else float(text.replace(",", "."))
