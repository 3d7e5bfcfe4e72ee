"""The Plan tab: rules, budget and the resulting work orders."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsFeature, QgsFeatureRequest
from qgis.gui import QgsDoubleSpinBox
from qgis.PyQt.QtCore import QLocale, Qt, pyqtSignal
from qgis.PyQt.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QTreeWidget,
    QTreeWidgetItem,
)

from ..context import PluginContext, Severity
from ..data import layers
from ..data.queries import open_table
from ..engine.arguments import format_options
from ..engine.result_text import format_plan_result
from ..engine.results import PlanResult, ReportResult
from ..settings import read_setting, write_setting
from ..widgets.inputs import (
    PathInput,
    create_button,
    create_label,
    create_tool_button,
    open_in_default_application,
    prompt_save_path,
)
from ..widgets.layouts import ScrollPage, create_group, create_hbox
from .completion_dialog import CompletionDialog
from .print_layout import open_plan_layout
from .rules_dialog import RulesDialog

_KIND_TITLES = {"inspect_now": "Inspect now", "renewal": "Renew", "repair": "Repair", "verify": "Verify"}
_MAX_ORDERS_PER_KIND = 300  # the layer contains all orders
_DATA_ROLE = Qt.ItemDataRole.UserRole


class PlanTab(ScrollPage):
    plan_finished = pyqtSignal()

    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._context = context
        self.budget = QgsDoubleSpinBox(maximum=1e12, decimals=0, singleStep=10_000)
        self.budget.setGroupSeparatorShown(True)
        self.budget.setClearValue(0, "As in the rules, or no limit")
        self.budget.setValue(float(read_setting("budget", "0")))
        self.budget.valueChanged.connect(lambda budget: write_setting("budget", str(budget)))
        self.rules = PathInput("rules", "GetFile", "The inventory's own", "Rules (*.toml)")
        self.edit_button = create_tool_button(
            "Edit the limits and prices", "/mActionToggleEditing.svg", self._edit_rules
        )
        self.plan_button = create_button("Plan the work", "/mActionStart.svg", self._start_planning)
        self.orders = QTreeWidget(uniformRowHeights=True, indentation=12)
        self.orders.setHeaderLabels(["Work", "Chainage", "Year", "Cost"])
        self.orders.header().setStretchLastSection(False)
        self.orders.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.orders.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.orders.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.orders.currentItemChanged.connect(self._show_order)
        self.reason = create_label()
        self.complete_button = create_button("Complete…", "/mIconSuccess.svg", self._complete_orders)
        self.complete_button.setToolTip("Record the selected orders as done, or read the crew's spreadsheet")
        self.layout_button = create_button(
            "A3 layout", "/mActionNewLayout.svg", lambda: open_plan_layout(context)
        )
        self.report_button = create_button("Report…", "/mActionNewReport.svg", self._start_report)

        settings = [
            ("Yearly budget", self.budget),
            ("Rules", create_hbox(self.rules, self.edit_button)),
            ("", self.plan_button),
        ]
        buttons = create_hbox(self.complete_button, self.layout_button, self.report_button)
        self.set_widgets(
            create_group("Rules and budget", settings),
            self.orders,
            self.reason,
            buttons,
            expanding=self.orders,
        )
        for signal in (context.inventory_selected, context.inventory_written):
            signal.connect(self._list_orders)
        context.busy_changed.connect(self._update_buttons)
        self._list_orders()

    def showEvent(self, event: object) -> None:
        super().showEvent(event)
        self._list_orders()  # the list is not updated while the tab is hidden

    def _update_buttons(self) -> None:
        for button in (self.plan_button, self.complete_button, self.report_button):
            button.setEnabled(not self._context.is_busy)
        self.layout_button.setEnabled(self.orders.topLevelItemCount() > 0)

    def _start_planning(self) -> None:
        def show_result(result: PlanResult) -> None:
            self._context.show_summary(format_plan_result(result), result["warnings"])
            self.plan_finished.emit()

        inventory = self._context.inventory
        command = [
            "plan",
            inventory,
            *format_options(rules=self.rules.get_path(), budget=self.budget.value() or None),
        ]
        self._context.start_command("Planning", command, show_result, output_inventory=inventory)

    def _complete_orders(self) -> None:
        orders = [item.data(2, _DATA_ROLE) for item in self.orders.selectedItems() if item.parent()]
        has_renewal = any(order["kind"] == "renewal" for order in orders)
        CompletionDialog(self._context, [order["order_id"] for order in orders], has_renewal, self).open()

    def _start_report(self) -> None:
        def show_result(result: ReportResult) -> None:
            self._context.show_summary([f"The report is {result['report']}."], result["warnings"])
            open_in_default_application(Path(result["report"]))

        inventory = self._context.inventory
        if inventory and (
            path := prompt_save_path(self, inventory.with_name(f"{inventory.stem} report.html"), "HTML")
        ):
            self._context.start_command(
                "Writing the report", ["report", inventory, *format_options(output=path)], show_result
            )

    def _edit_rules(self) -> None:
        inventory = self._context.inventory
        path = self.rules.get_path() or (inventory and inventory.with_suffix(".rules.toml"))
        if not (path and path.is_file()):
            self._context.show_message(
                "There is no rules file yet. Plan once with Rules empty: that writes one to edit."
            )
            return
        try:
            RulesDialog(path, self._context, self).open()
        except (OSError, UnicodeError) as error:
            self._context.show_message(f"{path} cannot be read as UTF-8 text: {error}", Severity.ERROR)

    def _list_orders(self) -> None:
        self.orders.clear()
        if self._context.inventory and self.isVisible():
            table = open_table(self._context.inventory, "work_orders")
            for kind, title in _KIND_TITLES.items():
                where = f"kind = '{kind}' AND rank IS NOT NULL AND state IS NOT 'done'"
                request = QgsFeatureRequest().setFilterExpression(where)
                request.setFlags(QgsFeatureRequest.Flag.NoGeometry).addOrderBy("rank")
                if orders := list(table.getFeatures(request)):
                    self._add_order_group(title, orders)
        is_empty = self.orders.topLevelItemCount() == 0
        self.reason.setText(
            "No work is planned." if is_empty else "Select an order to see its location and reason."
        )
        self._update_buttons()

    def _add_order_group(self, title: str, orders: list[QgsFeature]) -> None:
        truncation_note = (
            f", the first {_MAX_ORDERS_PER_KIND} shown" if len(orders) > _MAX_ORDERS_PER_KIND else ""
        )
        heading = QTreeWidgetItem(self.orders, [f"{title} ({len(orders):,}{truncation_note})"])
        font = heading.font(0)
        font.setBold(True)
        heading.setFont(0, font)
        heading.setFirstColumnSpanned(True)
        for order in orders[:_MAX_ORDERS_PER_KIND]:
            cost = QLocale().toString(round(order["cost"])) if order["cost"] else ""
            item = QTreeWidgetItem(
                heading,
                [order["action"] or "", order["km_text"] or "", str(order["planned_year"] or ""), cost],
            )
            item.setTextAlignment(3, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            item.setData(0, _DATA_ROLE, order.id())
            item.setData(2, _DATA_ROLE, {name: order[name] or "" for name in ("order_id", "kind")})
            explanation = (order[name] for name in ("order_id", "action", "reason"))
            item.setData(1, _DATA_ROLE, ". ".join(filter(None, explanation)))
        heading.setExpanded(True)

    def _show_order(self, item: QTreeWidgetItem | None) -> None:
        if not (item and item.parent() and self._context.inventory):
            return
        self.reason.setText(item.data(1, _DATA_ROLE))
        if layer := layers.find_project_layer(self._context.inventory, "work_orders"):
            layers.select_and_zoom(self._context.iface.mapCanvas(), layer, [item.data(0, _DATA_ROLE)])
