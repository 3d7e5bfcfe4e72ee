"""Page for assessing a random sample of the models' results."""

from __future__ import annotations

from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QPlainTextEdit, QSpinBox, QVBoxLayout, QWidget

from ..context import PluginContext
from ..data.asset_history import read_asset_observations
from ..data.map_definition import InventoryMap
from ..data.queries import Row, read_rows
from ..engine.arguments import format_options
from ..engine.results import SpotCheckResult
from ..widgets.inputs import create_button
from ..widgets.layouts import create_hbox
from .base_page import get_reviewer_and_timestamp
from .list_page import ListPage, ReviewItem

_TABLE = "spot_checks"
_HINT = "Draw a random sample of the models' results, and mark each as right or wrong."
_RATES_DELAY_MS = 1500  # debounces answers


class SpotCheckPage(ListPage):
    def __init__(self, context: PluginContext) -> None:
        super().__init__(context, _HINT)
        self.sample_size_input = QSpinBox(minimum=1, maximum=1000, value=30, suffix=" of each kind")
        self.sample_button = create_button("Draw a sample", "/mActionSelectAll.svg", self._start_sampling)
        self.rates = QPlainTextEdit(readOnly=True, maximumHeight=90, visible=False)
        self.rates_timer = QTimer(
            self, singleShot=True, interval=_RATES_DELAY_MS, timeout=self._request_rates
        )
        header = QWidget()
        layout = QVBoxLayout(header)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_hbox(self.sample_size_input, self.sample_button))
        layout.addWidget(self.rates)
        actions = [
            ("Y", "Right", "The result is right", lambda: self._save_answer("right")),
            ("N", "Wrong", "The result is wrong", lambda: self._save_answer("wrong")),
            ("S", "Unsure", "The images are inconclusive", lambda: self._save_answer("unsure")),
        ]
        self.build_layout(header, actions, column_count=2)

    def load_page(self, inventory_map: InventoryMap) -> None:
        self.clear_items()
        for row in read_rows(inventory_map.inventory, _TABLE):
            self.items.append(ReviewItem(_TABLE, row, row["machine_said"] or "", ""))
            self.update_item(self.items[-1])
        self.tree.addTopLevelItems(self.items)
        self.select_next_item()
        self.focus_list()
        self.is_loaded = True
        self.rates.clear()
        self.rates.hide()
        if any(item.is_decided for item in self.items):
            self._request_rates()

    def describe_decision(self, row: Row) -> str:
        return str(row["answer"] or "")

    def show_item(self, inventory_map: InventoryMap, item: ReviewItem) -> None:
        row = item.row
        observations = [row]
        if row["last_image"]:
            observations.append(row | {"image": row["last_image"], "crop": None})
        if row["asset_id"]:
            asset_observations = read_asset_observations(inventory_map.inventory, _TABLE, [row])
            observations += [
                observation
                for observation in asset_observations
                if observation["survey_id"] == row["survey_id"] and observation["image"] != row["image"]
            ]
        has_crop = any(observation["crop"] for observation in observations)
        self.asset_details.show_observations(
            item.title, "Is this right?" + ("" if has_crop else " Look at the photo."), observations
        )

    def on_decisions_saved(self) -> None:
        self.rates_timer.start()

    def _save_answer(self, answer: str) -> None:
        reviewer, timestamp = get_reviewer_and_timestamp()
        self.save_decisions(lambda _: {"answer": answer, "checked_by": reviewer, "checked_at": timestamp})

    def _start_sampling(self) -> None:
        if self.inventory_map:
            command = [
                "spot-check",
                self.inventory_map.inventory,
                *format_options(size=self.sample_size_input.value()),
            ]
            self.context.start_command(
                "Drawing a sample",
                command,
                self._show_sampling_result,
                output_inventory=self.inventory_map.inventory,
            )

    def _show_sampling_result(self, result: SpotCheckResult) -> None:
        self.context.show_summary(
            [f"Drawn: {result['drawn']}. To answer: {result['open']}."], result["warnings"]
        )

    def _request_rates(self) -> None:
        if self.inventory_map:
            self.context.start_query(
                ["spot-check", self.inventory_map.inventory, "--no-draw"], self._show_rates
            )

    def _show_rates(self, result: SpotCheckResult) -> None:
        self.rates.setPlainText(
            "\n\n".join(rate["text"] for rate in result["rates"] if rate["in_use"] and rate["answered"])
        )
        self.rates.setVisible(bool(self.rates.toPlainText()))
