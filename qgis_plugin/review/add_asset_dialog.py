"""Dialog for adding an undetected asset from its bounding boxes in two or more photos."""

from __future__ import annotations

from pathlib import Path
from uuid import uuid4

from qgis.core import QgsGeometry, QgsPoint
from qgis.PyQt.QtCore import QRect, QRectF
from qgis.PyQt.QtWidgets import QGraphicsView, QWidget

from ..context import PluginContext
from ..data import layers, sql_writer
from ..data.engine_constants import NEW_ASSET_VALUES
from ..data.map_definition import InventoryMap
from ..data.queries import (
    DatabaseError,
    Row,
    build_equality_filter,
    convert_feature_to_row,
    format_value,
    open_table,
    read_layer_rows,
    read_rows,
    require_table,
)
from ..engine.arguments import format_options
from ..engine.results import LocalizationResult
from ..widgets.inputs import create_button, create_choice_input, create_label
from ..widgets.layouts import create_hbox
from ..widgets.photo_viewer import ACTIVE_BOX_COLOR, PhotoDialog
from .base_page import get_reviewer_and_timestamp

_HINT = (
    "Draw a box around one asset in two or more photos from different positions. Blue boxes are detections."
)
_MIN_BOX_PX = 2


class AddAssetDialog(PhotoDialog):
    def __init__(self, context: PluginContext, inventory_map: InventoryMap, parent: QWidget) -> None:
        super().__init__(context, parent)
        self.setWindowTitle("Add an asset from photos")
        self._inventory = inventory_map.inventory
        self._boxes: dict[tuple[str, str], QRectF] = {}  # by (survey ID, photo name)
        self._drag_rect = QRectF()
        self._added_rows: list[tuple[str, Row]] = []
        kinds = [
            "pole",
            "insulator",
            *inventory_map.layer_definitions["equipment"]["fields"]["kind"]["values"],
        ]
        self.kind = create_choice_input(None, {kind: kind.replace("_", " ").capitalize() for kind in kinds})
        self.status_label = create_label(_HINT)
        self.back_button = create_button("Previous", "/mActionArrowLeft.svg", lambda: self._step_photo(-1))
        self.next_button = create_button("Next", "/mActionArrowRight.svg", lambda: self._step_photo(1))
        self.back_button.setShortcut("PgUp")
        self.next_button.setShortcut("PgDown")
        self.clear_button = create_button("Clear boxes", "", lambda: self._reset_boxes(_HINT))
        self.add_button = create_button("Add", "/symbologyAdd.svg", self._request_localization)
        self.undo_button = create_button("Undo", "/mActionUndo.svg", self._undo_addition)
        self.layout().addWidget(self.status_label)
        self.layout().addWidget(
            create_hbox(
                self.back_button,
                self.next_button,
                self.clear_button,
                self.kind,
                self.add_button,
                self.undo_button,
            )
        )
        self.view.setDragMode(QGraphicsView.DragMode.RubberBandDrag)
        self.view.rubberBandChanged.connect(self._on_rubber_band_changed)
        self._show_photos()
        self._update_buttons()

    def show_image(self, file: Path, image_key: list[str]) -> None:
        super().show_image(file, image_key)
        self._show_user_box()

    def _show_photos(self) -> None:
        """List the photos of all flights, and show the one taken nearest to the map's center."""
        layer, canvas = open_table(self._inventory, "photos"), self.context.iface.mapCanvas()
        map_center = QgsGeometry.fromPointXY(
            canvas.mapSettings().mapToLayerCoordinates(layer, canvas.center())
        )
        flights = {survey["survey_id"]: survey for survey in read_rows(self._inventory, "surveys")}
        photos = [
            convert_feature_to_row(row) | {"distance_m": row.geometry().distance(map_center)}
            for row in layer.getFeatures()
        ]
        photos.sort(
            key=lambda photo: (photo["survey_id"] or "", photo["taken_at"] or "", photo["name"] or "")
        )
        observations = [
            {
                "survey_id": flight["survey_id"],
                "image": photo["name"],
                "surveyed_on": flight["surveyed_on"] or "",
                "asset_id": None,
            }
            for photo in photos
            if (flight := flights.get(photo["survey_id"]))
        ]
        self.show_observations(observations, min(photos, key=lambda photo: photo["distance_m"])["name"])

    def _step_photo(self, step: int) -> None:
        self.images.setCurrentIndex((self.images.currentIndex() + step) % self.images.count())
        self.load_selected_image()

    def _on_rubber_band_changed(self, rubber_band: QRect) -> None:
        if not rubber_band.isNull():
            corners = (
                self.view.mapToScene(rubber_band.topLeft()),
                self.view.mapToScene(rubber_band.bottomRight()),
            )
            self._drag_rect = QRectF(*corners).intersected(self.view.sceneRect())
            return
        box, self._drag_rect = self._drag_rect, QRectF()  # the mouse button was released
        if min(box.width(), box.height()) >= _MIN_BOX_PX:
            survey_id, name = self.images.currentData()
            self._boxes = {key: other_box for key, other_box in self._boxes.items() if key[0] == survey_id}
            self._boxes[survey_id, name] = box
            self.status_label.setText(f"Drawn in {', '.join(name for _, name in self._boxes)}.")
            self._show_user_box()

    def _show_user_box(self) -> None:
        self.view.remove_boxes(ACTIVE_BOX_COLOR)
        if box := self._boxes.get(tuple(self.images.currentData())):
            self.view.add_box(
                dict(zip(("x_min", "y_min", "x_max", "y_max"), box.getCoords())), ACTIVE_BOX_COLOR
            )
        self._update_buttons()

    def _reset_boxes(self, message: str) -> None:
        self._boxes = {}
        self.status_label.setText(message)
        self._show_user_box()

    def _update_buttons(self) -> None:
        self.add_button.setEnabled(len(self._boxes) > 1)
        self.clear_button.setEnabled(bool(self._boxes))
        self.undo_button.setEnabled(bool(self._added_rows))

    def _request_localization(self) -> None:
        boxes = [
            "--box=" + ",".join([name, *(f"{edge:.1f}" for edge in box.getCoords())])
            for (_, name), box in self._boxes.items()
        ]
        arguments = format_options(kind=self.kind.currentData(), survey=next(iter(self._boxes))[0])
        self.status_label.setText("Triangulating…")
        self.context.start_query(
            ["place", self._inventory, *boxes, *arguments], self._insert_asset, self.status_label.setText
        )

    def _insert_asset(self, location: LocalizationResult) -> None:
        table, (reviewer, timestamp) = location["layer"], get_reviewer_and_timestamp()
        values: Row = {name: location.get(name) for name in ("kind", "height_m", "accuracy_m")}
        values = {name: value for name, value in values.items() if value is not None}
        values |= NEW_ASSET_VALUES | {"asset_id": str(uuid4())}
        values |= {"reviewed_by": reviewer, "reviewed_at": timestamp}
        point = QgsPoint(location["x"], location["y"], location["z"])
        try:
            sql_writer.insert_point(self._inventory, table, point, values)
        except DatabaseError as error:
            self.status_label.setText(f"Not added to {table}. {error}")
            return
        warnings = sql_writer.checkpoint_wal(self._inventory)
        rows = read_rows(self._inventory, table, build_equality_filter(asset_id=values["asset_id"]))
        self._added_rows += [(table, row) for row in rows]
        layers.reload_layers(self._inventory, [table])
        height = f", {format_value(location['height_m'])} m high" if location["height_m"] else ""
        message = f"Added to {table}, accurate to {format_value(location['accuracy_m'])} m{height}."
        self._reset_boxes("\n".join([message, *warnings]))

    def _undo_addition(self) -> None:
        table, row = self._added_rows[-1]
        asset_filter = build_equality_filter(asset_id=row["asset_id"])
        try:
            if read_layer_rows(require_table(self._inventory, table), asset_filter) == [row]:
                sql_writer.delete_row(self._inventory, table, row["fid"])
                lines = [f"Deleted from {table}.", *sql_writer.checkpoint_wal(self._inventory)]
            else:
                lines = ["The asset has been edited since it was added, so it is not deleted."]
        except DatabaseError as error:
            self.status_label.setText(f"Not deleted from {table}. {error}")
            return
        self._added_rows.pop()
        layers.reload_layers(self._inventory, [table])
        self.status_label.setText("\n".join(lines))
        self._update_buttons()
