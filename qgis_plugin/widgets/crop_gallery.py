"""Gallery of crops, which opens the source photo on a double click."""

from __future__ import annotations

from html import escape

from qgis.PyQt.QtCore import QSize, Qt
from qgis.PyQt.QtGui import QIcon, QPixmap, QResizeEvent
from qgis.PyQt.QtWidgets import QListView, QListWidget, QListWidgetItem

from ..context import PluginContext
from ..data.queries import Row
from .photo_viewer import PhotoDialog

_MIN_CROP_PX, _MAX_CROP_HEIGHT_PX, _MARGIN_PX = 112, 280, 10
_MAX_ENLARGED_COUNT = 3  # up to this count, crops are enlarged to the widget's height
_MAX_CROP_COUNT = 40
_IMAGE_NAME_ROLE = Qt.ItemDataRole.UserRole


class CropGallery(QListWidget):  # type: ignore[misc]
    def __init__(self, context: PluginContext) -> None:
        super().__init__(spacing=2)
        self._context = context
        self._observations: list[Row] = []
        self._crops: list[tuple[QPixmap, Row]] = []
        self.photo: PhotoDialog | None = None
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMinimumHeight(_MIN_CROP_PX + _MARGIN_PX + 2)
        self.itemDoubleClicked.connect(self.open_photo)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    @property
    def has_photo(self) -> bool:
        return bool(self._observations)

    def show_observations(self, observations: list[Row]) -> None:
        """Show `observations`, each with `survey_id`, `image`, `crop` and a box, and update an open photo."""
        self._observations = [observation for observation in observations if observation["image"]]
        self._crops = []
        with_crop = [observation for observation in observations if observation["crop"]]
        for observation in with_crop[:_MAX_CROP_COUNT]:
            pixmap = QPixmap()
            if pixmap.loadFromData(observation["crop"], "JPEG"):
                self._crops.append((pixmap, observation))
        self.setHidden(not self._crops)
        self._populate_items()
        if self.photo and self.photo.isVisible():
            self.photo.show_observations(self._observations, None)

    def open_photo(self) -> None:
        if self._observations:
            self.photo = self.photo or PhotoDialog(self._context, self)
            self.photo.show()
            self.photo.show_observations(
                self._observations, self.currentItem() and self.currentItem().data(_IMAGE_NAME_ROLE)
            )

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._compute_icon_size() != self.iconSize():
            self._populate_items()

    def _compute_icon_size(self) -> QSize:
        height = self.height() - _MARGIN_PX - 2 if len(self._crops) <= _MAX_ENLARGED_COUNT else 0
        width = self.width() - self.verticalScrollBar().sizeHint().width() - 2 * _MARGIN_PX
        return QSize(max(width, _MIN_CROP_PX), min(max(height, _MIN_CROP_PX), _MAX_CROP_HEIGHT_PX))

    def _populate_items(self) -> None:
        self.clear()
        self.setIconSize(self._compute_icon_size())
        for pixmap, observation in self._crops:
            smooth = Qt.TransformationMode.SmoothTransformation
            self.addItem(
                _create_item(
                    pixmap.scaled(self.iconSize(), Qt.AspectRatioMode.KeepAspectRatio, smooth), observation
                )
            )


def _create_item(pixmap: QPixmap, observation: Row) -> QListWidgetItem:
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)  # prevents the selection tint
    item = QListWidgetItem(icon, "")
    item.setSizeHint(pixmap.size() + QSize(4, 4))
    item.setData(_IMAGE_NAME_ROLE, observation["image"])
    item.setToolTip(
        f"<p>{escape(observation['image'] or '')} {observation.get('surveyed_on', '')}<br>"
        "Double-click for the photo</p>"
    )
    return item
