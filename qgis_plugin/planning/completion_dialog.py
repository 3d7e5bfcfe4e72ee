"""The dialog that records finished work."""

from __future__ import annotations

from qgis.PyQt.QtCore import QDate, Qt
from qgis.PyQt.QtWidgets import QDateEdit, QDialog, QDialogButtonBox, QWidget

from ..context import PluginContext
from ..engine.arguments import format_options
from ..engine.result_text import format_completion_result
from ..engine.results import CompletionResult
from ..widgets.inputs import PathInput, create_label, create_text_input
from ..widgets.layouts import add_form_layout, create_hbox

_RAIL_LABELS = {"steel_grade": "Steel grade", "profile": "Profile", "mill": "Mill", "year": "Year of rolling"}


class CompletionDialog(QDialog):  # type: ignore[misc]
    """Completes `order_ids` or, if there are none, the orders that a crew's spreadsheet marks as done."""

    def __init__(
        self, context: PluginContext, order_ids: list[str], has_renewal: bool, parent: QWidget
    ) -> None:
        super().__init__(parent, windowTitle="Complete work")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(self.fontMetrics().averageCharWidth() * 60)
        self._context, self._order_ids = context, order_ids
        self.sheet = PathInput(None, "GetFile", "The returned export", "Spreadsheets (*.xlsx *.csv)")
        self.date = QDateEdit(QDate.currentDate(), calendarPopup=True, displayFormat="yyyy-MM-dd")
        self.date.setMaximumDate(QDate.currentDate())
        self.rail_inputs = {name: create_text_input(None, "Of the new rail") for name in _RAIL_LABELS}
        self.km_from, self.km_to = create_text_input(None, "From km"), create_text_input(None, "To km")
        buttons = QDialogButtonBox.StandardButton
        self.buttons = QDialogButtonBox(buttons.Ok | buttons.Cancel)
        self.buttons.accepted.connect(self._start_completion)
        self.buttons.rejected.connect(self.reject)

        rows = [("Orders", create_label(", ".join(order_ids))) if order_ids else ("Crew's sheet", self.sheet)]
        rows.append(("Done on", self.date))
        if has_renewal or not order_ids:
            rows += [(label, self.rail_inputs[name]) for name, label in _RAIL_LABELS.items()]
        if has_renewal and len(order_ids) == 1:
            rows.append(("Only the part", create_hbox(self.km_from, self.km_to)))
        add_form_layout(self, [*rows, ("", self.buttons)]).layout().setContentsMargins(9, 9, 9, 9)

    def _start_completion(self) -> None:
        context, orders = self._context, self._order_ids or [str(self.sheet.get_path() or "")]
        if not all(orders):
            self.sheet.setFocus()
            return

        def show_result(result: CompletionResult) -> None:
            context.show_summary(format_completion_result(result), result["warnings"])

        values = {name: edit.text() for name, edit in self.rail_inputs.items()}
        values |= {"from": self.km_from.text(), "to": self.km_to.text()}
        options = format_options(date=self.date.date().toString(Qt.DateFormat.ISODate), **values)
        context.start_command(
            "Completing the work",
            ["complete", *options, "--", context.inventory, *orders],
            show_result,
            output_inventory=context.inventory,
        )
        self.accept()
