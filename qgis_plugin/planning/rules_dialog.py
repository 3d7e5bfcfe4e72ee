"""Text editor for a rules file. Most systems have no application registered for .toml files."""

from __future__ import annotations

from pathlib import Path

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QFontDatabase
from qgis.PyQt.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QPlainTextEdit,
    QVBoxLayout,
    QWidget,
)

from ..context import PluginContext, Severity
from ..engine.input_files import write_text_atomically
from ..engine.process_runner import TaskError
from ..widgets.inputs import (
    confirm_action,
)
from ..widgets.status_bar import MessageBanner


class RulesDialog(QDialog):  # type: ignore[misc]
    def __init__(self, path: Path, context: PluginContext, parent: QWidget) -> None:
        text = path.read_text("utf-8-sig")
        super().__init__(parent, windowTitle=path.name)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._path, self._context, self._initial_text = path, context, text
        self.editor = QPlainTextEdit(text, font=QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.message = MessageBanner()
        standard_buttons = QDialogButtonBox.StandardButton
        self.buttons = QDialogButtonBox(
            standard_buttons.Save | standard_buttons.Cancel, accepted=self._save_rules, rejected=self.close
        )
        layout = QVBoxLayout(self)
        layout.addWidget(self.editor, 1)
        layout.addWidget(self.message)
        layout.addWidget(self.buttons)
        self.resize(self.editor.fontMetrics().averageCharWidth() * 118, 40 * self.fontMetrics().height())

    def _save_rules(self) -> None:
        question = f"{self._path.name} has changed since it was opened. Overwrite those changes?"
        try:
            if self._is_modified_externally() and not confirm_action(self, question):
                return
            write_text_atomically(self._path, self.editor.toPlainText())
        except (TaskError, OSError) as error:
            self.message.show_message(str(error), Severity.ERROR)
            return
        self._context.show_message("The rules are saved. Plan the work again to apply them.")
        self.close()

    def _is_modified_externally(self) -> bool:
        return self._path.exists() and self._path.read_text("utf-8-sig", "replace") != self._initial_text
