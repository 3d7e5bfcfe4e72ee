"""Receiving files and directories that are dropped on a widget."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from qgis.PyQt.QtCore import QEvent, QObject, Qt
from qgis.PyQt.QtWidgets import QWidget

_DRAG_EVENTS = (QEvent.Type.DragEnter, QEvent.Type.DragMove, QEvent.Type.Drop)


class DropTarget(QObject):  # type: ignore[misc]
    """Calls `on_drop` with the local paths that are dropped on `widget`, which owns this object."""

    def __init__(self, widget: QWidget, on_drop: Callable[[list[Path]], None]) -> None:
        super().__init__(widget)
        self._on_drop = on_drop
        widget.setAcceptDrops(True)
        widget.installEventFilter(self)

    def eventFilter(self, _watched: QObject, event: QEvent) -> bool:
        if event.type() not in _DRAG_EVENTS:
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if not paths:
            return False
        event.setDropAction(Qt.DropAction.CopyAction)  # after a move, the file manager would delete them
        event.accept()
        if event.type() == QEvent.Type.Drop:
            self._on_drop(paths)
        return True
