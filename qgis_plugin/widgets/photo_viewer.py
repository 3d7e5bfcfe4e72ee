"""Viewer for a source photo or video frame with its bounding boxes."""

from __future__ import annotations

from html import escape
from pathlib import Path

from qgis.PyQt.QtCore import QRectF, Qt, QTemporaryDir
from qgis.PyQt.QtGui import QColor, QImageReader, QPainter, QPen, QPixmap, QResizeEvent, QWheelEvent
from qgis.PyQt.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QFileDialog,
    QGraphicsItem,
    QGraphicsRectItem,
    QGraphicsScene,
    QGraphicsSimpleTextItem,
    QGraphicsView,
    QVBoxLayout,
    QWidget,
)

from ..context import PluginContext
from ..data.queries import Row, build_equality_filter, read_rows
from ..settings import read_setting, write_setting
from .inputs import create_button, create_label, limit_combo_width
from .layouts import create_hbox

ACTIVE_BOX_COLOR = QColor("#ffdd00")
_OTHER_BOX_COLOR = QColor("#56b4e9")
_MAX_PIXEL_COUNT = 160e6
_BOX_FIELDS = ("x_min", "y_min", "x_max", "y_max")


class PhotoView(QGraphicsView):  # type: ignore[misc]
    """Fits the image to the widget until the user zooms with the wheel."""

    def __init__(self) -> None:
        super().__init__()
        self.setScene(QGraphicsScene(self))
        self.setBackgroundBrush(QColor("#303030"))
        self.setDragMode(QGraphicsView.DragMode.ScrollHandDrag)
        self.setTransformationAnchor(QGraphicsView.ViewportAnchor.AnchorUnderMouse)
        self.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        self.boxes: list[QGraphicsRectItem] = []
        self._is_zoomed = False

    def show_pixmap(self, pixmap: QPixmap) -> None:
        self.boxes = []
        self.scene().clear()
        self.scene().addPixmap(pixmap).setTransformationMode(Qt.TransformationMode.SmoothTransformation)
        self.setSceneRect(QRectF(pixmap.rect()))
        self.fit_to_window()

    def add_box(self, observation: Row, color: QColor) -> None:
        if any(observation.get(edge) is None for edge in _BOX_FIELDS):
            return
        left, top, right, bottom = (observation[edge] for edge in _BOX_FIELDS)
        pen = QPen(color, 2.5 if color == ACTIVE_BOX_COLOR else 1.5)
        pen.setCosmetic(True)
        box = self.scene().addRect(left, top, right - left, bottom - top, pen)
        box.setZValue(2 if color == ACTIVE_BOX_COLOR else 1)
        box.setToolTip(f"<p>{escape(observation.get('label') or '')}</p>")
        if observation.get("label") and color == ACTIVE_BOX_COLOR:
            caption = QGraphicsRectItem(box)
            text = QGraphicsSimpleTextItem(observation["label"].replace("_", " "), caption)
            text.setY(-text.boundingRect().height())
            caption.setRect(text.mapRectToParent(text.boundingRect()))
            caption.setPen(QPen(color))
            caption.setBrush(color)
            caption.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIgnoresTransformations)
            caption.setPos(left, top)
        self.boxes.append(box)

    def remove_boxes(self, color: QColor) -> None:
        for box in [box for box in self.boxes if box.pen().color() == color]:
            self.boxes.remove(box)
            self.scene().removeItem(box)

    def fit_to_window(self) -> None:
        self._is_zoomed = False
        self.fitInView(self.sceneRect(), Qt.AspectRatioMode.KeepAspectRatio)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._is_zoomed = True
        factor = 1.002 ** event.angleDelta().y()
        self.scale(factor, factor)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if not self._is_zoomed:
            self.fit_to_window()


class PhotoDialog(QDialog):  # type: ignore[misc]
    def __init__(self, context: PluginContext, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="Rail GIS photo")
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)  # the queue keeps the keyboard focus
        self.context = context
        self._observations: list[Row] = []
        self._frame_directory = QTemporaryDir()
        self.images, self.view, self.message = limit_combo_width(QComboBox()), PhotoView(), create_label()
        self.boxes_checkbox = QCheckBox("Boxes", checked=True)
        self.locate_button = create_button(
            "Find the survey's directory…", "/mActionFileOpen.svg", self._prompt_survey_directory
        )
        fit_button = create_button("Fit to window", "/mActionZoomFullExtent.svg", self.view.fit_to_window)
        layout = QVBoxLayout(self)
        for widget in (
            create_hbox(self.images, self.boxes_checkbox, fit_button),
            self.message,
            self.locate_button,
            self.view,
        ):
            layout.addWidget(widget)
        self.resize(960, 720)
        self.images.activated.connect(self.load_selected_image)
        self.boxes_checkbox.toggled.connect(self._update_box_visibility)

    def show_observations(self, observations: list[Row], image: str | None) -> None:
        self._observations = observations
        self.images.clear()
        for survey_id, name, date in dict.fromkeys(
            (observation["survey_id"], observation["image"], observation.get("surveyed_on", ""))
            for observation in observations
        ):
            self.images.addItem(f"{name}    {date}", [survey_id, name])
            if name == image:
                self.images.setCurrentIndex(self.images.count() - 1)
        self.load_selected_image()

    def load_selected_image(self) -> None:
        self._show_message("")
        inventory, image_key = self.context.inventory, self.images.currentData()
        surveys = (
            read_rows(inventory, "surveys", build_equality_filter(survey_id=image_key[0]))
            if inventory and image_key
            else []
        )
        if not surveys:
            self._show_message("This item has no image.")
            return
        survey_id, name = image_key
        directories = [
            Path(text) for text in (surveys[0]["source"], read_setting(f"folders/{survey_id}")) if text
        ]
        file_names = [name, name.rpartition("#")[0] or name]  # a video frame is named `FILE#NUMBER`
        matches = (path for path in directories if any((path / file).is_file() for file in file_names))
        directory = next(matches, None)
        if directory is None:
            self._show_message(f"{name} is no longer in {surveys[0]['source']}.", offer_search=True)
        elif (directory / name).is_file():
            self.show_image(directory / name, image_key)
        else:
            self._show_message("Reading the frame…")
            frame_path = Path(self._frame_directory.filePath("frame.png"))
            frame_path.unlink(missing_ok=True)  # the engine replaces no file below the video's directory
            command = ["frame", "-o", frame_path, "--", directory, name]
            self.context.start_query(
                command, lambda _: self.show_image(frame_path, image_key), self._show_message
            )

    def show_image(self, file: Path, image_key: list[str]) -> None:
        if image_key != self.images.currentData() or not self.context.inventory:
            return
        reader = QImageReader(str(file))  # ignores the EXIF orientation, as the box coordinates do
        if reader.size().width() * reader.size().height() > _MAX_PIXEL_COUNT:
            self._show_message(f"{file} is too large to show here. Add it to the map as a raster layer.")
            return
        pixmap = QPixmap.fromImageReader(reader)
        self._show_message(f"{file} cannot be shown: {reader.errorString()}." if pixmap.isNull() else "")
        self.view.show_pixmap(pixmap)
        active_observations = [
            observation
            for observation in self._observations
            if [observation["survey_id"], observation["image"]] == image_key
        ]
        active_asset_ids = {observation["asset_id"] for observation in active_observations}
        image_observations = read_rows(
            self.context.inventory,
            "observations",
            build_equality_filter(image=image_key[1], survey_id=image_key[0]),
        )
        for observation in active_observations:
            self.view.add_box(observation, ACTIVE_BOX_COLOR)
        for observation in image_observations:
            if observation["asset_id"] not in active_asset_ids:
                self.view.add_box(observation, _OTHER_BOX_COLOR)
        self._update_box_visibility()

    def _update_box_visibility(self) -> None:
        for box in self.view.boxes:
            box.setVisible(self.boxes_checkbox.isChecked())

    def _show_message(self, text: str, offer_search: bool = False) -> None:
        self.view.show_pixmap(QPixmap())
        self.message.setText(text)
        self.message.setVisible(bool(text))
        self.locate_button.setVisible(offer_search)

    def _prompt_survey_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "The survey's directory"):
            write_setting(f"folders/{self.images.currentData()[0]}", directory)
            self.load_selected_image()
