"""The editable preview of a register's column mapping."""

from __future__ import annotations

import html

from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QHeaderView, QTreeWidget, QTreeWidgetItem

from ..engine.results import ImportResult
from ..widgets.inputs import create_choice_input

_ATTRIBUTE_TITLE = "(your attribute)"
_MIN_HEIGHT_LINES = 14


class MappingTable(QTreeWidget):  # type: ignore[misc]
    """One row for each column of the file, with example values and the field that it is read as."""

    overrides_changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__(rootIsDecorated=False, uniformRowHeights=True)
        self.setHeaderLabels(["Column", "Examples", "Read as"])
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.setMinimumHeight(_MIN_HEIGHT_LINES * self.fontMetrics().height())
        self.overrides: dict[str, str] = {}  # field -> heading; an empty heading ignores the field
        self.combos: dict[str, QComboBox] = {}  # by heading
        self._columns: dict[str, str] = {}

    def show_preview(self, preview: ImportResult | None) -> None:
        """Show the mapping of `preview`, or no rows if it is None."""
        self.clear()
        self.combos.clear()
        if preview is None:
            return
        self._columns = dict(preview["columns"])
        fields_by_heading = {heading: field for field, heading in self._columns.items()}
        titles = {"": _ATTRIBUTE_TITLE} | {field: field for field in [*preview["fields"], *self._columns]}
        for heading in dict.fromkeys([*preview["examples"], *fields_by_heading, *preview["unread"]]):
            item = QTreeWidgetItem(self, [heading, "; ".join(preview["examples"].get(heading, []))])
            for column in (0, 1):
                item.setToolTip(column, f"<p>{html.escape(item.text(column))}</p>")
            combo = self.combos[heading] = create_choice_input(None, titles)
            combo.setCurrentIndex(combo.findData(fields_by_heading.get(heading, "")))
            combo.activated.connect(lambda _index, heading=heading: self._override_column(heading))
            self.setItemWidget(item, 2, combo)

    def _override_column(self, heading: str) -> None:
        changes = {field: "" for field, mapped in self._columns.items() if mapped == heading}
        if field := self.combos[heading].currentData():
            changes[field] = heading
        self.overrides |= changes
        self._columns |= changes
        self.overrides_changed.emit()
