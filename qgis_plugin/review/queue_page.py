"""The review queue, in the order of the `review` command."""

from __future__ import annotations

from functools import partial

from qgis.PyQt.QtGui import QFont
from qgis.PyQt.QtWidgets import QComboBox, QTreeWidgetItem

from ..context import PluginContext, Severity
from ..data.engine_constants import REVIEW_ACTIONS
from ..data.map_definition import InventoryMap
from ..data.queries import Row, build_in_filter, read_rows
from ..engine.results import AdaptationResult, QueueEntry, QueueInterval, ReviewAction, ReviewResult
from ..widgets.inputs import create_button, create_tool_button, limit_combo_width
from ..widgets.layouts import create_hbox
from .base_page import get_reviewer_and_timestamp
from .edit_dialog import EditDialog
from .list_page import ListPage, ReviewItem

_CONSEQUENCE_TITLES = {"safety": "Safety", "fault": "Fault", "planning": "Planning", "record": "Record"}
_REVIEW_FIELDS = ("status", "site_visit", "reviewed_by", "reviewed_at", "review_note")
_ADAPTATION_DECISION_COUNT = 20
_SHORTCUT_KEYS = {"confirm": "C", "no_fault": "N", "reject": "R", "edit": "E", "site_visit": "V"}


class QueuePage(ListPage):
    def __init__(self, context: PluginContext) -> None:
        super().__init__(context, "Select one or more items, or a heading.")
        self._counts: dict[str, int] = {}
        self._consequences: dict[int, str] = {}  # by top-level item index
        self._entries: dict[str, QueueEntry] = {}  # by asset ID
        self._initial_rows: dict[str, Row] = {}  # by asset ID, at the time of the query
        self.consequence_filter = limit_combo_width(QComboBox())
        self.consequence_filter.addItem("", "")
        for consequence in _CONSEQUENCE_TITLES:
            self.consequence_filter.addItem("", consequence)
        self.consequence_filter.activated.connect(self._apply_filter)
        self.refresh_button = create_tool_button("Reload the queue", "/mActionRefresh.svg", self.reload_page)
        self.adapt_button = create_button("Learn", "/processingAlgorithm.svg", self._adapt_models)
        self.adapt_button.setToolTip("Learn from your decisions, and score the undecided assets again")
        actions = [
            (
                key,
                REVIEW_ACTIONS[name]["label"],
                REVIEW_ACTIONS[name]["description"],
                partial(self._apply_action, name),
            )
            for name, key in _SHORTCUT_KEYS.items()
        ]
        header = create_hbox(self.consequence_filter, self.adapt_button, self.refresh_button)
        self.build_layout(header, actions, column_count=2)
        self.on_decisions_saved()

    def load_page(self, inventory_map: InventoryMap) -> None:
        self.clear_items()
        self.asset_details.show_placeholder("Reading the queue…")
        self.context.start_query(
            ["review", inventory_map.inventory], self._show_queue, self.asset_details.show_placeholder
        )

    def describe_decision(self, row: Row) -> str:
        initial_row = self._initial_rows[row["asset_id"]]
        if row["reviewed_at"] == initial_row["reviewed_at"] and row["status"] == initial_row["status"]:
            return ""
        if row["site_visit"] and row["status"] == initial_row["status"]:
            return "site visit"
        is_unchanged = all(row[name] == initial_row[name] for name in row if name not in _REVIEW_FIELDS)
        return str(row["status"]) if is_unchanged else "edited"

    def show_item(self, inventory_map: InventoryMap, item: ReviewItem) -> None:
        for row in read_rows(
            inventory_map.inventory, item.table, build_in_filter("asset_id", [item.row["asset_id"]])
        ):
            item.row = row
            self.update_item(item)
        self.asset_details.show_row(inventory_map, item.table, item.row, item.title, item.subtitle)

    def on_decisions_saved(self) -> None:
        remaining_counts = dict(self._counts)
        decided_items = [item for item in self.items if item.is_decided]
        self._offer_adaptation(len(decided_items) >= _ADAPTATION_DECISION_COUNT)
        for item in decided_items:
            remaining_counts[self._consequences[self.tree.indexOfTopLevelItem(item.parent())]] -= 1
        self.consequence_filter.setItemText(0, f"All: {sum(remaining_counts.values()):,} to review")
        for index, (consequence, title) in enumerate(_CONSEQUENCE_TITLES.items(), 1):
            self.consequence_filter.setItemText(index, f"{title}: {remaining_counts.get(consequence, 0):,}")

    def _offer_adaptation(self, is_offered: bool) -> None:
        if is_offered and self.adapt_button.isHidden():
            self.context.show_message("Click Learn to score the remaining assets again from your decisions.")
        self.adapt_button.setVisible(is_offered)

    def _adapt_models(self) -> None:
        if self.inventory_map:
            inventory = self.inventory_map.inventory
            self.context.start_command(
                "Learning from decisions",
                ["adapt", inventory],
                self._show_adaptation,
                output_inventory=inventory,
            )

    def _show_adaptation(self, result: AdaptationResult) -> None:
        lines = [
            f"{layer['layer'].capitalize()}. {layer['explanation']}"
            + f" {layer['changed']:,} of {layer['rescored']:,} changed." * layer["adopted"]
            for layer in result["layers"]
        ]
        self.context.show_summary(lines or ["No fastener, pole or insulator has a decision."], [])

    def _show_queue(self, queue: ReviewResult) -> None:
        if not self.inventory_map:
            return
        self.is_loaded = True
        self.clear_items()
        entries = [entry for interval in queue["stretches"] for entry in interval["items"]]
        rows: dict[str, Row] = {}
        for table in {entry["layer"] for entry in entries}:
            asset_ids = [entry["asset_id"] for entry in entries if entry["layer"] == table]
            rows |= {
                row["asset_id"]: row
                for row in read_rows(
                    self.inventory_map.inventory, table, build_in_filter("asset_id", asset_ids)
                )
            }
        self._initial_rows, self._counts = rows, queue["counts"]
        self._entries = {entry["asset_id"]: entry for entry in entries}
        self._consequences = {
            index: interval["consequence"] for index, interval in enumerate(queue["stretches"])
        }
        for interval in queue["stretches"]:
            self._add_interval(interval, rows)
        self.on_decisions_saved()
        self._apply_filter()
        if not entries:
            self.asset_details.show_placeholder("Nothing is waiting for review.")
        elif queue["listed"] < queue["total"]:
            self.context.show_message(
                f"The first {queue['listed']:,} are listed. Reload the queue for the next ones."
            )

    def _add_interval(self, interval: QueueInterval, rows: dict[str, Row]) -> None:
        heading = QTreeWidgetItem(
            self.tree, [f"{_CONSEQUENCE_TITLES[interval['consequence']]}: {interval['title']}"]
        )
        bold = QFont(self.tree.font())
        bold.setBold(True)
        heading.setFont(0, bold)
        heading.setFirstColumnSpanned(True)
        for entry in (entry for entry in interval["items"] if entry["asset_id"] in rows):
            reason = entry["why"][:1].upper() + entry["why"][1:]
            self.items.append(ReviewItem(entry["layer"], rows[entry["asset_id"]], entry["title"], reason))
            heading.addChild(self.items[-1])
        heading.setExpanded(True)

    def _apply_filter(self) -> None:
        for index, consequence in self._consequences.items():
            if heading := self.tree.topLevelItem(index):
                heading.setHidden(self.consequence_filter.currentData() not in ("", consequence))
        self.select_next_item()
        self.focus_list()

    def update_buttons(self) -> None:
        """Enable the actions that apply to all selected items, with the labels that the engine gave them."""
        super().update_buttons()
        items = self.get_selected_items()
        for name, key in _SHORTCUT_KEYS.items():
            actions = [action for item in items if (action := self._get_actions(item).get(name))]
            variants = {
                action["label"]: action["description"] for action in actions or [REVIEW_ACTIONS[name]]
            }
            button = self.tree.buttons[key]
            button.setEnabled(0 < len(actions) == len(items))
            button.setText(f"{next(iter(variants)) if len(variants) == 1 else name.capitalize()} ({key})")
            button.setToolTip("\n".join(variants.values()))

    def _get_actions(self, item: ReviewItem) -> dict[str, ReviewAction]:
        return {action["name"]: action for action in self._entries[item.row["asset_id"]]["actions"]}

    def _apply_action(self, name: str) -> None:
        values = self._prompt_edited_values() if name == "edit" else {}
        if name == "edit" and not values:
            return
        reviewer, timestamp = get_reviewer_and_timestamp()
        values |= {"reviewed_by": reviewer, "reviewed_at": timestamp}
        self.save_decisions(lambda item: self._get_actions(item)[name]["updates"] | values)

    def _prompt_edited_values(self) -> Row:
        """Return the values that the user changes in a dialog; empty if it is cancelled."""
        items = self.get_selected_items()
        field_lists = [self._entries[item.row["asset_id"]]["fields"] for item in items]
        fields = [name for name in field_lists[0] if all(name in names for names in field_lists)]
        if not (self.inventory_map and fields) or len({item.table for item in items}) > 1:
            self.context.show_message(
                "The selected items have no editable field in common. Select items of one kind.",
                Severity.WARNING,
            )
            return {}
        dialog = EditDialog(self.inventory_map, items[0].table, fields, [item.row for item in items], self)
        values = dialog.get_edited_values() if dialog.exec() else {}
        dialog.deleteLater()
        return values
