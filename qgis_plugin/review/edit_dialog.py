"""Dialog for editing the attributes of one or more assets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qgis.gui import QgsDoubleSpinBox
from qgis.PyQt.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QWidget

from ..data.map_definition import InventoryMap
from ..data.map_types import FieldDefinition
from ..data.queries import Row, open_table, read_distinct_values

_NULL_PLACEHOLDER = "unknown"
_MIXED_PLACEHOLDER = "multiple values"
_DEFAULT_RANGE = (0, 1_000_000)


class EditDialog(QDialog):  # type: ignore[misc]
    def __init__(
        self,
        inventory_map: InventoryMap,
        table: str,
        field_names: Sequence[str],
        rows: list[Row],
        parent: QWidget,
    ) -> None:
        super().__init__(parent, windowTitle="Edit" if len(rows) == 1 else f"Edit {len(rows)} items")
        self._fields: dict[str, FieldDefinition] = inventory_map.layer_definitions[table]["fields"]
        self.inputs: dict[str, QWidget] = {}
        layout, layer = QFormLayout(self), open_table(inventory_map.inventory, table)
        for name in field_names:
            field, values = self._fields[name], {row[name] for row in rows}
            value, placeholder = (
                (values.pop(), _NULL_PLACEHOLDER) if len(values) == 1 else (None, _MIXED_PLACEHOLDER)
            )
            if field["type"] == "TEXT":
                self.inputs[name] = _create_text_input(
                    field["values"] or read_distinct_values(layer, name),
                    bool(field["values"]),
                    value,
                    placeholder,
                )
            else:
                self.inputs[name] = _create_number_input(field, value, placeholder)
            layout.addRow(field["label"], self.inputs[name])
        self._initial_values = self._read_values()
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        layout.addRow(buttons)
        self.setMinimumWidth(320)

    def get_edited_values(self) -> Row:
        """Return the changed values, and the values of the fields that depend on them."""
        changed = {
            name: value for name, value in self._read_values().items() if value != self._initial_values[name]
        }
        for name in list(changed):
            changed |= {
                dependent_name: None if changed[name] is None else value
                for dependent_name, value in self._fields[name]["sets"].items()
            }
        return changed

    def _read_values(self) -> Row:
        return {name: _read_input_value(widget) for name, widget in self.inputs.items()}


def _create_text_input(
    choices: Sequence[str], is_enum: bool, value: str | None, placeholder: str
) -> QComboBox:
    combo = QComboBox(editable=not is_enum)
    if not is_enum:
        combo.lineEdit().setPlaceholderText(placeholder)
    elif value not in choices:
        combo.addItem(placeholder, None)
    for choice in choices:
        combo.addItem(choice.replace("_", " ") if is_enum else choice, choice)
    combo.setCurrentIndex(combo.findData(value) if value in choices else 0 if is_enum else -1)
    return combo


def _create_number_input(field: FieldDefinition, value: float | None, placeholder: str) -> QgsDoubleSpinBox:
    minimum, maximum = field["range"] or _DEFAULT_RANGE
    spin = QgsDoubleSpinBox(
        decimals=0 if field["type"] == "INTEGER" else 2, minimum=minimum - 1, maximum=maximum
    )
    spin.setClearValue(minimum - 1, placeholder)
    spin.setValue(minimum - 1 if value is None else value)
    return spin


def _read_input_value(widget: QWidget) -> Any:
    if isinstance(widget, QgsDoubleSpinBox):
        if widget.value() == widget.minimum():  # the placeholder
            return None
        return widget.value() if widget.decimals() else int(widget.value())
    if not widget.isEditable():
        return widget.currentData()
    text = widget.currentText().strip()
    choices_by_casefold = {
        widget.itemText(index).casefold(): widget.itemText(index) for index in reversed(range(widget.count()))
    }
    return choices_by_casefold.get(text.casefold(), text) or None  # `r260` matches an existing `R260`
