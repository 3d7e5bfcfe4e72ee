"""Page for confirming the steel grade that a grade mark denotes."""

from __future__ import annotations

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QComboBox, QHeaderView, QLabel, QTreeWidget, QTreeWidgetItem

from ..context import PluginContext, Severity
from ..data.asset_history import read_asset_observations
from ..data.map_definition import InventoryMap
from ..data.queries import build_equality_filter, open_table, read_distinct_values, read_rows
from ..engine.arguments import format_options
from ..engine.results import ReviewResult, SignResult
from ..widgets.asset_details import AssetDetails
from ..widgets.inputs import create_button, create_label, limit_combo_width
from ..widgets.layouts import create_hbox
from .base_page import ReviewPage

_INSTRUCTIONS = (
    "Lines rolled into the web give the steel grade: S is a short one and L a long one, from top to bottom. "
    "Check each grade mark against your railway's standard. The grade applies to all rail with that mark, "
    "in later runs too."
)
_GRADE_ROLE = Qt.ItemDataRole.UserRole


class GradeSignsPage(ReviewPage):
    def __init__(self, context: PluginContext) -> None:
        super().__init__(context)
        self.tree = QTreeWidget(rootIsDecorated=False, minimumHeight=90, maximumHeight=150)
        self.tree.setHeaderLabels(["Mark", "Grade", "Rail", "State"])
        self.tree.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.tree.currentItemChanged.connect(self._show_selected_sign)
        self.asset_details = AssetDetails(context, "")
        self.grade = limit_combo_width(QComboBox(editable=True))
        self.confirm_button = create_button("Confirm grade", "/mIconSuccess.svg", self._confirm_sign)
        grade_row = create_hbox(QLabel("Steel grade"), self.grade, self.confirm_button)
        self.set_widgets(
            create_label(_INSTRUCTIONS),
            self.tree,
            self.asset_details,
            grade_row,
            expanding=self.asset_details,
        )
        self._show_selected_sign()

    def load_page(self, inventory_map: InventoryMap) -> None:
        self.tree.clear()
        self.asset_details.show_placeholder("Reading the grade marks…")
        self.context.start_query(
            ["review", inventory_map.inventory, "--limit=1"],
            self._show_signs,
            self.asset_details.show_placeholder,
        )

    def _show_signs(self, queue: ReviewResult) -> None:
        if not self.inventory_map:
            return
        self.is_loaded = True
        self.tree.clear()
        self.grade.clear()
        self.grade.addItems(
            read_distinct_values(open_table(self.inventory_map.inventory, "rail_segments"), "steel_grade")
        )
        for sign in queue["signs"]:
            self._add_sign(sign["sign"], sign["steel_grade"], f"{sign['length_m']:,.0f} m", "to confirm")
        for row in read_rows(self.inventory_map.inventory, "confirmed_signs"):
            self._add_sign(row["sign"], row["steel_grade"], "", "confirmed")
        self.tree.setCurrentItem(self.tree.topLevelItem(0))
        self._show_selected_sign()

    def _add_sign(self, sign: str, grade: str | None, length: str, state: str) -> None:
        item = QTreeWidgetItem(self.tree, [sign, grade or "unknown", length, state])
        item.setData(0, _GRADE_ROLE, grade or "")

    def _show_selected_sign(self) -> None:
        item = self.tree.currentItem()
        for widget in (self.grade, self.confirm_button):
            widget.setEnabled(item is not None)
        if not (self.inventory_map and item):
            self.asset_details.show_placeholder("No grade mark needs confirmation.")
            return
        self.grade.setCurrentText(item.data(0, _GRADE_ROLE))
        marks = read_rows(
            self.inventory_map.inventory, "rolling_marks", build_equality_filter(sign=item.text(0)), limit=200
        )
        best_marks = sorted(marks, key=lambda mark: -(mark["confidence"] or 0))[:8]
        observations = read_asset_observations(self.inventory_map.inventory, "rolling_marks", best_marks)
        self.asset_details.show_observations(f"Rolling marks with {item.text(0)}", "", observations)

    def _confirm_sign(self) -> None:
        sign, grade = self.tree.currentItem().text(0), self.grade.currentText().strip()
        if not grade:
            self.context.show_message("Enter a steel grade, such as R260.", Severity.WARNING)
        elif self.inventory_map:
            command = ["confirm-sign", *format_options(grade=grade), "--", self.inventory_map.inventory, sign]
            self.context.start_command(
                "Confirming the grade mark",
                command,
                self._show_confirmation,
                output_inventory=self.inventory_map.inventory,
            )

    def _show_confirmation(self, result: SignResult) -> None:
        self.context.show_message(
            f"The grade mark {result['sign']} now means {result['steel_grade']}.", Severity.SUCCESS
        )
