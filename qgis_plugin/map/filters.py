"""Filter for rail segments and rolling marks by mill, year, grade and profile."""

from __future__ import annotations

import json
import re
from typing import Any

from qgis.core import QgsLayerTreeLayer, QgsProject, QgsSqliteUtils, QgsVectorLayer
from qgis.gui import QgsCheckableComboBox, QgsCollapsibleGroupBoxBasic, QgsSpinBox
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QLabel

from ..context import PluginContext, Severity
from ..data.map_definition import InventoryMap
from ..data.queries import open_table, read_distinct_values
from ..widgets.inputs import create_button, limit_combo_width
from ..widgets.layouts import add_form_layout, create_hbox

_TABLES = ("rail_segments", "rolling_marks")
_FIELD_TITLES = {"mill": "Mill", "steel_grade": "Grade", "profile": "Profile"}
_UNKNOWN = "(unknown)"
_NO_YEAR = 1799
# A property of the layer tree node, so that it is saved with the project and survives style changes.
_CRITERIA_PROPERTY = "rail_gis/filter"


class RailFilters(QgsCollapsibleGroupBoxBasic):  # type: ignore[misc]
    changed = pyqtSignal()

    def __init__(self, context: PluginContext) -> None:
        super().__init__("Filter rails")
        self._context = context
        self._inventory_map: InventoryMap | None = None
        self._is_populating = False
        self.value_inputs = {field: limit_combo_width(QgsCheckableComboBox()) for field in _FIELD_TITLES}
        self.year_from, self.year_to = _create_year_input(), _create_year_input()
        self.clear_button = create_button(
            "Show all", "/mActionDeselectAll.svg", lambda: self._apply_criteria({})
        )
        years = create_hbox(self.year_from, QLabel("to"), self.year_to, self.clear_button)
        add_form_layout(
            self,
            [*((title, self.value_inputs[field]) for field, title in _FIELD_TITLES.items()), ("Year", years)],
        )
        self.setCollapsed(True)
        for combo in self.value_inputs.values():
            combo.setDefaultText("All")
            combo.checkedItemsChanged.connect(self._on_input_changed)
        for spin in (self.year_from, self.year_to):
            spin.valueChanged.connect(self._on_input_changed)

    def set_inventory_map(self, inventory_map: InventoryMap | None) -> None:
        """Populate the inputs with the inventory's values and the layers' current criteria."""
        self._inventory_map = inventory_map
        layers = self._get_layers()
        criteria = _read_criteria(layers[0]) if layers else {}
        rails = open_table(inventory_map.inventory, _TABLES[0]) if inventory_map else None
        self._is_populating = True
        for field, combo in self.value_inputs.items():
            combo.clear()
            checked_values = criteria.get(field, [])
            for value in dict.fromkeys(
                [*(read_distinct_values(rails, field) if rails else []), *checked_values, None]
            ):
                state = Qt.CheckState.Checked if value in checked_values else Qt.CheckState.Unchecked
                combo.addItemWithCheckState(_UNKNOWN if value is None else value, state, value or "")
        self.year_from.setValue(criteria.get("from", _NO_YEAR))
        self.year_to.setValue(criteria.get("to", _NO_YEAR))
        self._is_populating = False
        self._show_count(criteria)

    def _get_layers(self) -> list[QgsVectorLayer]:
        loaded = self._inventory_map.get_layers() if self._inventory_map else {}
        return [loaded[table] for table in _TABLES if table in loaded and _find_tree_node(loaded[table])]

    def _on_input_changed(self) -> None:
        if self._is_populating:
            return
        criteria: dict[str, Any] = {
            field: [value or None for value in combo.checkedItemsData()]
            for field, combo in self.value_inputs.items()
        }
        years = {"from": self.year_from.value(), "to": self.year_to.value()}
        criteria |= {bound: year for bound, year in years.items() if year != _NO_YEAR}
        self._apply_criteria({name: value for name, value in criteria.items() if value}, repopulate=False)

    def _apply_criteria(self, criteria: dict[str, Any], repopulate: bool = True) -> None:
        if editable_names := [layer.name() for layer in self._get_layers() if layer.isEditable()]:
            self._context.show_message(
                f"Stop editing {' and '.join(editable_names)} to filter them.", Severity.WARNING
            )
            self.set_inventory_map(self._inventory_map)
            return
        for layer in self._get_layers():
            terms = [term for term in (_get_user_filter(layer), _build_criteria_sql(criteria)) if term]
            _find_tree_node(layer).setCustomProperty(_CRITERIA_PROPERTY, json.dumps(criteria))
            layer.setSubsetString(f"({terms[0]}) AND {terms[1]}" if len(terms) > 1 else "".join(terms))
        if repopulate:
            self.set_inventory_map(self._inventory_map)
        self._show_count(criteria)
        self.changed.emit()

    def _show_count(self, criteria: dict[str, Any]) -> None:
        title = "Filter rails"
        if criteria and self._inventory_map and (layers := self._get_layers()):
            total = open_table(self._inventory_map.inventory, _TABLES[0]).featureCount()
            title += f": {len(layers[0].allFeatureIds()):,} of {total:,} shown"
        self.setTitle(title)
        self.clear_button.setEnabled(bool(criteria))


def _create_year_input() -> QgsSpinBox:
    spin = QgsSpinBox(minimum=_NO_YEAR, maximum=2100, value=_NO_YEAR, keyboardTracking=False)
    spin.setClearValue(_NO_YEAR, "Any")
    spin.setButtonSymbols(QgsSpinBox.ButtonSymbols.NoButtons)
    return spin


def _find_tree_node(layer: QgsVectorLayer) -> QgsLayerTreeLayer:
    return QgsProject.instance().layerTreeRoot().findLayer(layer)


def _read_criteria(layer: QgsVectorLayer) -> dict[str, Any]:
    """Return the stored criteria, or none if the user has since replaced the layer's subset string."""
    criteria: dict[str, Any] = json.loads(_find_tree_node(layer).customProperty(_CRITERIA_PROPERTY) or "{}")
    return criteria if layer.subsetString().endswith(_build_criteria_sql(criteria)) else {}


def _get_user_filter(layer: QgsVectorLayer) -> str:
    """Return the part of the subset string that the user set in the query builder."""
    subset, criteria_sql = layer.subsetString(), _build_criteria_sql(_read_criteria(layer))
    return str(
        re.sub(r"(?s)^\((.*)\) AND $", r"\1", subset.removesuffix(criteria_sql)) if criteria_sql else subset
    )


def _build_criteria_sql(criteria: dict[str, Any]) -> str:
    terms = []
    for field in (field for field in _FIELD_TITLES if field in criteria):
        values = (
            "NULL" if value is None else QgsSqliteUtils.quotedString(value) for value in criteria[field]
        )
        terms.append("(" + " OR ".join(f"{field} IS {value}" for value in values) + ")")
    terms += [
        f"year {operator} {criteria[bound]:d}"
        for bound, operator in (("from", ">="), ("to", "<="))
        if bound in criteria
    ]
    return " AND ".join(terms)
