"""Status bar with the task's progress, a Cancel button and the last message."""

from __future__ import annotations

import time

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QFrame, QHBoxLayout, QProgressBar, QScrollArea, QVBoxLayout, QWidget

from ..context import PluginContext, Severity
from .inputs import create_button, create_label, create_tool_button
from .layouts import create_hbox, create_vbox

_MIN_ELAPSED_S = 2.0  # rate estimates over less time are unreliable
_MAX_MESSAGE_LINES = 9  # a longer message scrolls


def format_remaining_time(elapsed_s: float, done: int, remaining: int) -> str:
    if done <= 0 or remaining <= 0 or elapsed_s < _MIN_ELAPSED_S:
        return ""
    seconds = elapsed_s * remaining / done
    if seconds < 55:
        return f"about {max(5 * round(seconds / 5), 5)} s left"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"about {hours} h {minutes} min left" if hours else f"about {minutes} min left"


class MessageBanner(QFrame):  # type: ignore[misc]
    """Plain text with a border in the color of its severity."""

    def __init__(self) -> None:
        super().__init__(objectName="message", visible=False)
        self.label = create_label()
        self.label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._scroll_area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self._scroll_area.setWidget(self.label)
        self._scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for widget in (self._scroll_area.viewport(), self.label):
            widget.setAutoFillBackground(False)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(9, 6, 2, 6)
        layout.addWidget(self._scroll_area)
        layout.addWidget(
            create_tool_button("Dismiss", "/mIconClose.svg", self.hide), 0, Qt.AlignmentFlag.AlignTop
        )

    def show_message(self, text: str, severity: Severity) -> None:
        rgb = severity.value
        self.setStyleSheet(
            f"#message {{ background: rgba({rgb}, 30); border-left: 3px solid rgb({rgb}) }}"
            "QScrollArea, QScrollArea > QWidget#qt_scrollarea_viewport, QLabel { background: transparent }"
        )
        self.label.setText(text)
        self.setVisible(bool(text))
        self._fit_height()

    def resizeEvent(self, event: object) -> None:
        super().resizeEvent(event)
        self._fit_height()

    def _fit_height(self) -> None:
        self.layout().activate()
        max_height = _MAX_MESSAGE_LINES * self.fontMetrics().lineSpacing()
        self._scroll_area.setFixedHeight(
            max(min(self.label.heightForWidth(self._scroll_area.width()), max_height), 0)
        )


class StatusBar(QWidget):  # type: ignore[misc]
    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._context = context
        self._stage_starts: dict[str, tuple[float, int]] = {}  # time and count of each stage's first report
        self.stage, self.progress_bar, self.message = create_label(), QProgressBar(), MessageBanner()
        self.cancel_button = create_button("Cancel", "/mTaskCancel.svg", self._cancel_task)
        self._progress_panel = create_vbox(self.stage, create_hbox(self.progress_bar, self.cancel_button))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._progress_panel)
        layout.addWidget(self.message)
        self._set_busy(False)
        context.busy_changed.connect(self._set_busy)
        context.progress_reported.connect(self._show_progress)
        context.message_posted.connect(self.message.show_message)

    def _set_busy(self, is_busy: bool) -> None:
        self._stage_starts.clear()
        self._progress_panel.setVisible(is_busy)
        self.cancel_button.setEnabled(is_busy)

    def _cancel_task(self) -> None:
        self.cancel_button.setEnabled(False)
        self.stage.setText("Cancelling…")
        self.progress_bar.setRange(0, 0)
        self._context.cancel_task()

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        if not self.cancel_button.isEnabled():
            return
        if total <= 1:
            self.progress_bar.setRange(0, 0)
            self.stage.setText(f"{stage}…")
            return
        now = time.monotonic()
        if done < self._stage_starts.get(stage, (now, done + 1))[1]:
            self._stage_starts[stage] = now, done
        start_time, start_count = self._stage_starts[stage]
        remaining_text = format_remaining_time(now - start_time, done - start_count, total - done)
        self.progress_bar.setRange(0, 1000)
        self.progress_bar.setValue(1000 * done // total)
        self.stage.setText(
            f"{stage}: {done:,} of {total:,}" + (f", {remaining_text}" if remaining_text else "")
        )
