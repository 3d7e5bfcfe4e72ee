"""Container widgets and form layouts."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.gui import QgsCollapsibleGroupBoxBasic, QgsScrollArea
from qgis.PyQt.QtWidgets import (
    QBoxLayout,
    QFormLayout,
    QFrame,
    QGroupBox,
    QHBoxLayout,
    QVBoxLayout,
    QWidget,
)

FormRows = Sequence[tuple[str, QWidget]]  # (label, widget); an empty label spans both columns


def create_hbox(*widgets: QWidget) -> QWidget:
    return _create_box(QHBoxLayout(), widgets)


def create_vbox(*widgets: QWidget) -> QWidget:
    """Stack `widgets` vertically. Unlike a form layout, this leaves no gap for hidden widgets."""
    return _create_box(QVBoxLayout(), widgets)


def _create_box(layout: QBoxLayout, widgets: Sequence[QWidget]) -> QWidget:
    container = QWidget()
    container.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return container


def add_form_layout(container: QWidget, rows: FormRows) -> QWidget:
    layout = QFormLayout(container)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    if not isinstance(container, QGroupBox):
        layout.setContentsMargins(0, 0, 0, 0)
    for label, widget in rows:
        if label:
            layout.addRow(label, widget)
        else:
            layout.addRow(widget)
    return container


def set_form_row_visible(field: QWidget, visible: bool) -> None:
    """Show or hide a field of a form layout together with its label."""
    for widget in (field, field.parentWidget().layout().labelForField(field)):
        widget.setVisible(visible)


def create_group(title: str, rows: FormRows) -> QGroupBox:
    return add_form_layout(QGroupBox(title), rows)


def create_collapsed_group(title: str, rows: FormRows) -> QGroupBox:
    group = add_form_layout(QgsCollapsibleGroupBoxBasic(title), rows)
    group.setCollapsed(True)
    group.setMaximumHeight(2 * group.fontMetrics().height())  # the group collapses only when first shown
    return group


class ScrollPage(QgsScrollArea):  # type: ignore[misc]
    """A page that scrolls vertically."""

    def __init__(self) -> None:
        super().__init__(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)

    def set_widgets(self, *widgets: QWidget, expanding: QWidget | None = None) -> None:
        content = QWidget()
        layout = QVBoxLayout(content)
        for widget in widgets:
            layout.addWidget(widget, 100 if widget is expanding else 0)
        layout.addStretch(1)
        self.setWidget(content)
        self.setVerticalOnly(True)
