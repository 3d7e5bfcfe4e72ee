"""Input widgets, buttons and standard dialogs."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from qgis.core import Qgis, QgsApplication
from qgis.gui import QgsFileWidget, QgsMapLayerComboBox
from qgis.PyQt.QtCore import Qt, QUrl
from qgis.PyQt.QtGui import QDesktopServices, QIcon
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QFileDialog,
    QLabel,
    QLineEdit,
    QMessageBox,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from ..settings import read_setting, write_setting

INVENTORY_FILE_FILTER = "GeoPackage (*.gpkg)"


def load_plugin_icon() -> QIcon:
    return QIcon(str(Path(__file__).parents[1] / "icon.svg"))


class PathInput(QgsFileWidget):  # type: ignore[misc]
    def __init__(self, setting_key: str | None, mode: str, placeholder: str, file_filter: str = "") -> None:
        """`mode` is GetFile, GetDirectory or SaveFile. With `setting_key`, the path is persisted."""
        super().__init__()
        self.setStorageMode(getattr(QgsFileWidget.StorageMode, mode))
        self.setFilter(file_filter)
        self.lineEdit().setPlaceholderText(placeholder)
        if setting_key:
            self.setFilePath(read_setting(setting_key))
            self.fileChanged.connect(lambda path: write_setting(setting_key, path))

    def get_path(self, suffix: str = "") -> Path | None:
        text = self.filePath().strip().strip('"')  # Windows quotes copied paths
        return _ensure_suffix(Path.home() / os.path.expanduser(text), suffix) if text else None  # noqa: PTH111

    def set_path(self, path: Path | None) -> None:
        self.setFilePath(str(path or ""))


class LayerInput(QgsMapLayerComboBox):  # type: ignore[misc]
    """Selects one of the project's layers, or none."""

    def __init__(self, layer_filter: Qgis.LayerFilter, placeholder: str) -> None:
        super().__init__()
        limit_combo_width(self).setFilters(layer_filter)
        self.setAllowEmptyLayer(True, placeholder)
        self.clear_selection()
        self.model().rowsAboutToBeRemoved.connect(self._clear_if_removed)

    def clear_selection(self) -> None:
        self.setCurrentIndex(0)  # setLayer(None) would not show the empty entry's text
        self.layerChanged.emit(None)

    def _clear_if_removed(self, _parent: object, first: int, last: int) -> None:
        """Clear the selection if its layer is being removed. By default, Qt selects an adjacent layer."""
        if first <= self.currentIndex() <= last:
            self.clear_selection()


def create_text_input(setting_key: str | None, placeholder: str) -> QLineEdit:
    edit = QLineEdit(read_setting(setting_key) if setting_key else "")
    edit.setPlaceholderText(placeholder)
    if setting_key:
        edit.textChanged.connect(lambda text: write_setting(setting_key, text))
    return edit


def create_choice_input(setting_key: str | None, titles: dict[str, str]) -> QComboBox:
    """Create a combo box whose `currentData()` is a key of `titles`, persisted under `setting_key`."""
    combo = limit_combo_width(QComboBox())
    for value, title in titles.items():
        combo.addItem(title, value)
    if setting_key:
        combo.setCurrentIndex(max(combo.findData(read_setting(setting_key)), 0))
        combo.currentIndexChanged.connect(lambda: write_setting(setting_key, combo.currentData()))
    return combo


def limit_combo_width(combo: QComboBox) -> QComboBox:
    """Prevent long entries from widening the panel."""
    combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo.setMinimumContentsLength(8)
    combo.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return combo


def create_button(text: str, icon_name: str, on_click: Callable[[], object]) -> QPushButton:
    button = QPushButton(QgsApplication.getThemeIcon(icon_name) if icon_name else QIcon(), text)
    button.setAutoDefault(False)
    button.clicked.connect(lambda: on_click())
    return button


def create_tool_button(tooltip: str, icon_name: str, on_click: Callable[[], object]) -> QToolButton:
    button = QToolButton(
        icon=QgsApplication.getThemeIcon(icon_name), text=tooltip, toolTip=tooltip, autoRaise=True
    )
    button.clicked.connect(lambda: on_click())
    return button


def create_label(text: str = "") -> QLabel:
    """Create a wrapping plain-text label that never widens the panel."""
    label = QLabel(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
    policy = label.sizePolicy()
    policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
    label.setSizePolicy(policy)
    return label


def confirm_action(parent: QWidget, question: str) -> bool:
    buttons = QMessageBox.StandardButton
    dialog = QMessageBox(
        QMessageBox.Icon.Question, "Rail GIS", question, buttons.Yes | buttons.Cancel, parent
    )
    dialog.setTextFormat(Qt.TextFormat.PlainText)
    dialog.setDefaultButton(buttons.Cancel)
    return bool(dialog.exec() == buttons.Yes)


def prompt_save_path(parent: QWidget, default_path: Path, format_name: str) -> Path | None:
    suffix = default_path.suffix
    text = QFileDialog.getSaveFileName(parent, "Save as", str(default_path), f"{format_name} (*{suffix})")[0]
    if not text:
        return None
    path = _ensure_suffix(Path(text), suffix)
    if path != Path(text) and path.exists():  # the dialog checked the name without its suffix
        return path if confirm_action(parent, f"{path.name} exists. Replace it?") else None
    return path


def _ensure_suffix(path: Path, suffix: str) -> Path:
    return path if path.name.lower().endswith(suffix) else Path(f"{path}{suffix}")


def open_in_default_application(path: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))
