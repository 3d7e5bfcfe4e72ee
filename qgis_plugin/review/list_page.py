"""Base class of the queue and the spot check: a list with keyboard shortcuts for decisions, and undo."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from qgis.core import QgsFeatureRequest
from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtGui import QColor, QKeyEvent, QKeySequence
from qgis.PyQt.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QApplication,
    QComboBox,
    QGridLayout,
    QHeaderView,
    QPushButton,
    QSizePolicy,
    QSplitter,
    QTabBar,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from ..context import PluginContext, Severity
from ..data import layers
from ..data.decision_store import Decision, DecisionStore, SaveResult
from ..data.layers import select_exclusively
from ..data.map_definition import InventoryMap
from ..data.queries import Row
from ..widgets.asset_details import AssetDetails
from ..widgets.inputs import create_button
from .base_page import ReviewPage

_MAX_SCALE = 500


class ReviewItem(QTreeWidgetItem):  # type: ignore[misc]
    """An item to review. `row` holds the values that were last displayed."""

    def __init__(self, table: str, row: Row, title: str, subtitle: str) -> None:
        super().__init__([title, row["km_text"] or ""])
        self.table, self.row, self.title, self.subtitle = table, row, title, subtitle
        self.is_decided = False

    @property
    def is_visible(self) -> bool:
        return not (self.parent() and self.parent().isHidden())

    def show_decision(self, description: str) -> None:
        self.is_decided = bool(description)
        self.setText(1, description or self.row["km_text"] or "")
        self.setData(0, Qt.ItemDataRole.ForegroundRole, QColor("gray") if description else None)


class ShortcutList(QTreeWidget):  # type: ignore[misc]
    """A list whose shortcuts override those of QGIS while it has the focus."""

    def __init__(self) -> None:
        super().__init__(
            columnCount=2, headerHidden=True, uniformRowHeights=True, indentation=12, minimumHeight=80
        )
        self.buttons: dict[str, QPushButton] = {}
        self.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and self._find_button(event):
            event.accept()
            return True
        return bool(super().event(event))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not (button := self._find_button(event)):
            super().keyPressEvent(event)
        elif not event.isAutoRepeat():  # holding a key must not decide on successive items
            button.click()

    def keyboardSearch(self, _: str) -> None:
        """Disable type-ahead search, so that a mistyped key does not change the selection."""

    def _find_button(self, event: QKeyEvent) -> QPushButton | None:
        if event.matches(QKeySequence.StandardKey.Undo):
            return self.buttons["U"]
        is_unmodified = event.modifiers() in (
            Qt.KeyboardModifier.NoModifier,
            Qt.KeyboardModifier.ShiftModifier,
        )
        return self.buttons.get(QKeySequence(event.key()).toString()) if is_unmodified else None


class ListPage(ReviewPage):
    def __init__(self, context: PluginContext, hint: str) -> None:
        super().__init__(context)
        self._decision_store: DecisionStore | None = None
        self.items: list[ReviewItem] = []
        self.tree, self.asset_details = ShortcutList(), AssetDetails(context, hint)
        self.tree.buttons["P"] = self.asset_details.photo_button
        self.asset_details.photo_button.setText("Photo (P)")
        self.tree.itemSelectionChanged.connect(self._show_selected_items)

    def build_layout(
        self,
        header: QWidget,
        actions: Sequence[tuple[str, str, str, Callable[[], object]]],
        column_count: int,
    ) -> None:
        """Lay out the page. Each of `actions` is (shortcut key, name, tooltip, callback)."""
        button_panel = QWidget()
        grid = QGridLayout(button_panel, spacing=3)
        grid.setContentsMargins(0, 0, 0, 0)
        undo_action = ("U", "Undo", "Undo the last decision (Ctrl+Z)", self._undo_decision)
        for index, (key, name, tooltip, action) in enumerate([*actions, undo_action]):
            button = self.tree.buttons[key] = create_button(f"{name} ({key})", "", action)
            button.setToolTip(tooltip)
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            grid.addWidget(button, *divmod(index, column_count))
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        splitter.addWidget(self.tree)
        splitter.addWidget(self.asset_details)
        splitter.setSizes([200, 320])
        # The splitter shrinks, so that the buttons stay visible.
        splitter.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.set_widgets(header, splitter, button_panel, expanding=splitter)
        self.update_buttons()

    def set_inventory_map(self, inventory_map: InventoryMap | None) -> None:
        if not (
            inventory_map
            and self._decision_store
            and self._decision_store.inventory == inventory_map.inventory
        ):
            self._decision_store = DecisionStore(inventory_map.inventory) if inventory_map else None
        self.clear_items()
        super().set_inventory_map(inventory_map)

    def clear_items(self) -> None:
        self.tree.clearSelection()
        self.items = []
        self.tree.clear()
        self._show_selected_items()

    def describe_decision(self, row: Row) -> str:
        """Return a label for the decision on `row`, or an empty string if there is none."""
        raise NotImplementedError

    def show_item(self, inventory_map: InventoryMap, item: ReviewItem) -> None:
        raise NotImplementedError

    def on_decisions_saved(self) -> None:
        """Hook for subclasses that display decision counts."""

    def update_item(self, item: ReviewItem) -> None:
        item.show_decision(self.describe_decision(item.row))

    def get_selected_items(self) -> list[ReviewItem]:
        """Return the selected visible items. A selected heading selects its undecided children."""
        return [
            item
            for item in self.items
            if item.is_visible
            and (item.isSelected() or (item.parent() and item.parent().isSelected() and not item.is_decided))
        ]

    def save_decisions(self, get_values: Callable[[ReviewItem], Row]) -> None:
        items, decision_store = self.get_selected_items(), self._decision_store
        if decision_store and items:
            decisions = [Decision(item.table, item.row, get_values(item)) for item in items]
            result = decision_store.save_decisions(decisions)
            self._show_save_result(result)
            if len(result.saved) == len(decisions):
                self.select_next_item(self.items.index(items[-1]) + 1)

    def focus_list(self) -> None:
        """Focus the list unless another input has the focus, whose keystrokes would become decisions."""
        focus = QApplication.focusWidget()
        is_page_control = isinstance(focus, (QComboBox, QAbstractButton)) and self.isAncestorOf(focus)
        if focus is None or is_page_control or isinstance(focus, QTabBar):
            self.tree.setFocus()

    def select_next_item(self, start: int = 0) -> None:
        """Select the first visible undecided item from index `start`, wrapping around."""
        search_order = self.items[start:] + self.items[:start]
        item = next((item for item in search_order if item.is_visible and not item.is_decided), None)
        self.tree.clearSelection()
        if item:
            self.tree.setCurrentItem(item)
        else:
            self.asset_details.show_placeholder("All items in this list are decided." if self.items else None)

    def _undo_decision(self) -> None:
        if not self._decision_store:
            return
        result = self._decision_store.undo_last_step()
        self._show_save_result(result)
        restored_items = [item for item in self.items if (item.table, item.row["fid"]) in result.rows]
        if restored_items:
            self.tree.blockSignals(True)
            self.tree.setCurrentItem(restored_items[0])
            for item in restored_items:
                item.setSelected(True)
            self.tree.blockSignals(False)
            self._show_selected_items()
        elif not result.errors:
            self.reload_page()

    def _show_save_result(self, result: SaveResult) -> None:
        self.tree.setFocus()
        for item in self.items:
            row = result.rows.get((item.table, item.row["fid"]))
            if row and row["asset_id"] == item.row["asset_id"]:
                item.row = row
                self.update_item(item)
        lines = result.errors + result.warnings
        if result.stale:
            count = f"{len(result.stale)} of {len(result.stale) + len(result.saved)}"
            lines.append(f"Not saved for {count}: changed or deleted since being displayed. Review again.")
            self._show_selected_items()
        self.context.show_message("\n".join(lines), Severity.ERROR if result.errors else Severity.WARNING)
        self.update_buttons()
        self.on_decisions_saved()

    def _show_selected_items(self) -> None:
        items = self.get_selected_items()
        self.update_buttons()
        if not (self.inventory_map and items):
            self.asset_details.show_placeholder()
            return
        if len(items) == 1:
            self.show_item(self.inventory_map, items[0])
        else:
            self.asset_details.show_assets(
                self.inventory_map, [(item.table, item.row) for item in items], f"{len(items)} selected"
            )
        self._show_on_map(self.inventory_map, items)

    def _show_on_map(self, inventory_map: InventoryMap, items: list[ReviewItem]) -> None:
        loaded, canvas = inventory_map.get_layers(), self.context.iface.mapCanvas()
        if not (layer := loaded.get(items[0].table)):
            return
        fids = [item.row["fid"] for item in items if item.table == items[0].table]
        select_exclusively(list(inventory_map.get_asset_layers().values()), layer, fids)
        features = layer.getFeatures(QgsFeatureRequest().setFilterFids(fids).setNoAttributes())
        if boxes := [feature.geometry().boundingBox() for feature in features if feature.hasGeometry()]:
            map_extent = canvas.mapSettings().layerExtentToOutputExtent(layer, layers.combine_extents(boxes))
            if canvas.scale() > _MAX_SCALE or not canvas.extent().contains(map_extent):
                canvas.setCenter(map_extent.center())
                canvas.zoomScale(min(canvas.scale(), _MAX_SCALE))

    def update_buttons(self) -> None:
        count = len(self.get_selected_items())
        for key, button in self.tree.buttons.items():
            if key != "P":
                button.setEnabled(
                    bool(self._decision_store and self._decision_store.can_undo) if key == "U" else count > 0
                )
