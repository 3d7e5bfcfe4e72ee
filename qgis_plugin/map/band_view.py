"""Widget that renders the result of the `band` command."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple, TypeVar

from qgis.PyQt.QtCore import QEvent, QPointF, QRectF, QSize, Qt, pyqtSignal
from qgis.PyQt.QtGui import QBrush, QColor, QMouseEvent, QPainter, QPalette, QPen, QPolygonF, QWheelEvent
from qgis.PyQt.QtWidgets import QToolTip, QWidget

from ..engine.results import BandLane, BandOrder, BandPoint, BandPosition, BandResult, BandSegment

_MARGIN_PX, _AXIS_PX, _ROW_PX, _FAULT_PX = 12, 24, 18, 11
_MIN_TICK_SPACING_PX, _CLICK_TOLERANCE_PX = 80, 4
_ALIGN_CENTER = Qt.AlignmentFlag.AlignCenter
_Position = TypeVar("_Position", bound=BandPosition)


class _HitRegion(NamedTuple):
    area: QRectF
    table: str
    fid: int
    text: str


class BandView(QWidget):  # type: ignore[misc]
    feature_clicked = pyqtSignal(str, int)  # table and fid; the table is empty for a click on the background
    interval_changed = pyqtSignal(float, float)  # new center measure in metres, and the map's scale factor

    def __init__(self) -> None:
        super().__init__(autoFillBackground=True, minimumHeight=90)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.band: BandResult | None = None
        self.interval_m = (0.0, 1.0)
        self.hit_regions: list[_HitRegion] = []  # from the last repaint, in painting order
        self._message = ""
        self._label_width_px = 0
        self._segment_colors: dict[int, QColor | None] | None = None
        self._selected_fids: dict[str, set[int]] = {}
        self._drag_start: tuple[float, tuple[float, float]] | None = None

    def sizeHint(self) -> QSize:
        return QSize(600, 130)

    def show_message(self, text: str) -> None:
        self.band, self._message = None, text
        self.update()

    def show_band(self, band: BandResult) -> None:
        self.band = band
        names = ["Chainage", *(lane["name"] for lane in band["lanes"])]
        self._label_width_px = min(max(map(self.fontMetrics().horizontalAdvance, names)) + 12, 240)
        self.setMinimumHeight(min(_AXIS_PX + 2 * _ROW_PX + 28 * len(band["lanes"]), 260))
        self.update()

    def set_interval(self, from_m: float, to_m: float) -> None:
        self.interval_m = (from_m, max(to_m, from_m + 1))
        self.update()

    def set_segment_colors(self, colors: dict[int, QColor | None] | None) -> None:
        """Set the segment colors by fid. With None, segments are colored by steel grade."""
        self._segment_colors = colors
        self.update()

    def show_selection(self, selected: dict[str, set[int]]) -> None:
        self._selected_fids = selected
        self.update()

    def paintEvent(self, _: object) -> None:
        painter = QPainter(self)
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * 0.9)
        painter.setFont(font)
        self.hit_regions = []
        if self.band:
            self._draw_band(painter, self.band)
        else:
            painter.drawText(self.rect(), _ALIGN_CENTER | Qt.TextFlag.TextWordWrap, self._message)
        painter.end()

    def event(self, event: QEvent) -> bool:
        if event.type() != QEvent.Type.ToolTip:
            return bool(super().event(event))
        region = self._find_hit_region(QPointF(event.pos()))
        QToolTip.showText(event.globalPos(), f"<p>{escape(region.text)}</p>" if region else "", self)
        return True

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._drag_start = (event.pos().x(), self.interval_m)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag_start and abs(self._drag_start[0] - event.pos().x()) > _CLICK_TOLERANCE_PX:
            start_x, (from_m, to_m) = self._drag_start
            shift_m = (start_x - event.pos().x()) / self._compute_px_per_m()
            self.set_interval(from_m + shift_m, to_m + shift_m)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag_start, self._drag_start = self._drag_start, None
        if drag_start and abs(drag_start[0] - event.pos().x()) > _CLICK_TOLERANCE_PX:
            self.interval_changed.emit(sum(self.interval_m) / 2, 1.0)
        elif self.band:
            region = self._find_hit_region(QPointF(event.pos()))
            self.feature_clicked.emit(*((region.table, region.fid) if region else ("", 0)))

    def wheelEvent(self, event: QWheelEvent) -> None:
        scale_factor = 0.5 ** (event.angleDelta().y() / 240)
        cursor_m = (
            self.interval_m[0] + (event.position().x() - self._label_width_px) / self._compute_px_per_m()
        )
        self.set_interval(*(cursor_m + (end_m - cursor_m) * scale_factor for end_m in self.interval_m))
        self.interval_changed.emit(sum(self.interval_m) / 2, scale_factor)

    def _compute_px_per_m(self) -> float:
        return float(
            max(self.width() - self._label_width_px - _MARGIN_PX, 1)
            / (self.interval_m[1] - self.interval_m[0])
        )

    def _measure_to_x(self, measure_m: float) -> float:
        return self._label_width_px + (measure_m - self.interval_m[0]) * self._compute_px_per_m()

    def _find_hit_region(self, position: QPointF) -> _HitRegion | None:
        return next(
            (
                region
                for region in reversed(self.hit_regions)
                if region.area.adjusted(-2, -1, 2, 1).contains(position)
            ),
            None,
        )

    def _iter_visible_points(self, points: list[_Position]) -> Iterator[tuple[_Position, float]]:
        from_m, to_m = self.interval_m
        return (
            (point, self._measure_to_x(point["measure_m"]))
            for point in points
            if from_m <= point["measure_m"] <= to_m
        )

    def _compute_bar_rect(self, from_m: float, to_m: float, top: float, height: float) -> QRectF | None:
        """Return the rectangle of an interval's visible part, at least 1 px wide, or None."""
        if to_m < self.interval_m[0] or from_m > self.interval_m[1]:
            return None
        left, right = (
            self._measure_to_x(max(from_m, self.interval_m[0])),
            self._measure_to_x(min(to_m, self.interval_m[1])),
        )
        return QRectF(left, top, max(right - left, 1), height)

    def _draw_band(self, painter: QPainter, band: BandResult) -> None:
        self._draw_axis(painter, band)
        extra_row_count = bool(band["poles"]) + bool(band["orders"])
        available_px = self.height() - _AXIS_PX - _ROW_PX * extra_row_count
        lane_px = min(available_px / max(len(band["lanes"]), 1), 48)
        top = 2.0
        for lane in band["lanes"]:
            self._draw_row_label(painter, lane["name"], top + _FAULT_PX, lane_px - _FAULT_PX - 3)
            self._draw_lane(painter, lane, top, lane_px)
            top += lane_px
        if band["poles"]:
            self._draw_row_label(painter, "Poles", top, _ROW_PX)
            self._draw_poles(painter, band["poles"], top)
            top += _ROW_PX
        if band["orders"]:
            self._draw_row_label(painter, "Work", top, _ROW_PX)
            self._draw_orders(painter, band["orders"], top)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for pen in (QPen(QColor("#222222"), 4), QPen(QColor("#ffff00"), 2)):
            painter.setPen(pen)
            for region in self.hit_regions:
                if region.fid in self._selected_fids.get(region.table, ()):
                    painter.drawRect(region.area.adjusted(-1, -1, 1, 1))

    def _draw_row_label(self, painter: QPainter, name: str, top: float, height: float) -> None:
        painter.setPen(self.palette().text().color())
        text = painter.fontMetrics().elidedText(
            name[:1].upper() + name[1:], Qt.TextElideMode.ElideLeft, self._label_width_px - 10
        )
        right = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextDontClip
        painter.drawText(QRectF(0, top, self._label_width_px - 8, height), right, text)

    def _draw_axis(self, painter: QPainter, band: BandResult) -> None:
        bottom = self.height() - _AXIS_PX + 4
        self._draw_row_label(painter, "Chainage", bottom, _AXIS_PX - 4)
        ticks = [
            tick
            for tick in band["ticks"]
            if tick["every_m"] * self._compute_px_per_m() >= _MIN_TICK_SPACING_PX
        ]
        for tick, x in self._iter_visible_points(ticks):
            painter.setPen(QColor(128, 128, 128, 70))
            painter.drawLine(QPointF(x, 0), QPointF(x, bottom + 2))
            painter.setPen(self.palette().text().color())
            if self._label_width_px + 20 < x < self.width() - 20:
                painter.drawText(QRectF(x - 50, bottom, 100, _AXIS_PX - 4), _ALIGN_CENTER, tick["text"])
        painter.setPen(QPen(QColor("#cc3311"), 1.5, Qt.PenStyle.DashLine))
        for chainage_break, x in self._iter_visible_points(band["jumps"]):
            painter.drawLine(QPointF(x, 0), QPointF(x, bottom))
            self.hit_regions.append(
                _HitRegion(QRectF(x - 1, 0, 2, self.height()), "", 0, chainage_break["text"])
            )

    def _draw_lane(self, painter: QPainter, lane: BandLane, top: float, height: float) -> None:
        for from_m, to_m in lane["fasteners_seen_m"]:
            if bar := self._compute_bar_rect(from_m, to_m, top + 1, _FAULT_PX - 1):
                painter.fillRect(bar, QColor(68, 170, 153, 50))
                self.hit_regions.append(_HitRegion(bar, "", 0, "Fasteners were assessed here"))
        for segment in lane["pieces"]:
            if bar := self._compute_bar_rect(
                segment["from_m"], segment["to_m"], top + _FAULT_PX, height - _FAULT_PX - 3
            ):
                self._draw_segment(painter, segment, bar)
        self._draw_faults(painter, list(self._iter_visible_points(lane["faults"])), top)

    def _draw_faults(self, painter: QPainter, faults: list[tuple[BandPoint, float]], top: float) -> None:
        """Draw triangles or, where they would overlap, translucent strokes."""
        is_dense = len(faults) * 8 > self.width()
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, not is_dense)
        painter.setOpacity(0.4 if is_dense else 1)
        painter.setPen(Qt.PenStyle.NoPen)
        for fault, x in faults:
            area = QRectF(x - 4, top + 2, 8, _FAULT_PX - 2)
            painter.setBrush(QColor(fault["colour"]))
            if is_dense:
                painter.drawRect(area.adjusted(3.5, 0, -3.5, -1))
            else:
                painter.drawPolygon(QPolygonF([area.topLeft(), area.topRight(), QPointF(x, area.bottom())]))
            self._add_hit_region(area, "fasteners", fault)
        painter.restore()

    def _draw_segment(self, painter: QPainter, segment: BandSegment, bar: QRectF) -> None:
        colors: dict[int, Any] = (
            {segment["fid"]: QColor(segment["grade_colour"])}
            if self._segment_colors is None
            else self._segment_colors
        )
        color = colors.get(segment["fid"], QColor(128, 128, 128, 25))
        painter.setPen(
            QPen(QColor(34, 34, 34, 200 if segment["fid"] in colors else 40), 0.7)
            if bar.width() > 4
            else Qt.PenStyle.NoPen
        )
        painter.setBrush(QBrush(QColor("#aaaaaa"), Qt.BrushStyle.BDiagPattern) if color is None else color)
        painter.drawRect(bar)
        self._add_hit_region(bar, "rail_segments", segment)
        if segment["fid"] in colors and bar.width() > 25 and bar.height() > 10:
            grade = segment["steel_grade"] and segment["steel_grade"] + (
                "" if segment["grade_is_sure"] else "?"
            )
            texts = [
                " ".join(str(value) for value in (grade, segment["year"] or segment["laid_year"]) if value)
                or "unknown",
                grade or "",
            ]
            fitting_texts = [
                text for text in texts if painter.fontMetrics().horizontalAdvance(text) < bar.width() - 4
            ]
            is_dark = color is not None and 0.3 * color.red() + 0.6 * color.green() + 0.1 * color.blue() < 125
            painter.setPen(
                self.palette().text().color() if color is None else QColor("white" if is_dark else "black")
            )
            painter.drawText(bar, _ALIGN_CENTER, "".join(fitting_texts[:1]))

    def _draw_poles(self, painter: QPainter, poles: list[BandPoint], top: float) -> None:
        for pole, x in self._iter_visible_points(poles):
            area = QRectF(x - 3, top + (2 if pole["offset_m"] < 0 else 10), 6, 6)  # left side on top
            color = QColor(pole["colour"])
            painter.fillRect(area, self.palette().text().color() if color.value() < 60 else color)
            self._add_hit_region(area, "poles", pole)

    def _draw_orders(self, painter: QPainter, orders: list[BandOrder], top: float) -> None:
        for order in sorted(orders, key=lambda order: -(order["priority"] or 9)):
            offset_px, height = {"left": (1, 5), "right": (13, 5)}.get(order["rail"] or "", (7, 5))
            if bar := self._compute_bar_rect(order["from_m"], order["to_m"], top + offset_px, height):
                bar.setWidth(max(bar.width(), 3))
                painter.fillRect(bar, QColor(order["colour"]))
                self._add_hit_region(bar, "work_orders", order)

    def _add_hit_region(self, area: QRectF, table: str, item: BandSegment | BandPoint | BandOrder) -> None:
        text = ", ".join(str(value) for key in ("order_id", "text", "km_text") if (value := item.get(key)))
        self.hit_regions.append(_HitRegion(area, table, item["fid"], text))
