"""Stitching a mark's frames into one image, for its thumbnail and to test it for occlusion."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.rolling_marks.transcription import STROKE_SYMBOLS
from rail_gis.vision.images import encode_crop

_LEFT_MARGIN_M, _RIGHT_MARGIN_M, _VERTICAL_MARGIN_M = (
    0.03,
    0.13,
    0.015,
)  # an older mark has its grade mark after the last word
_HALO_M = 0.006  # the light and shadow round a character
_CROP_PX = 480
_MIN_CHARACTER_CONTRAST, _MAX_WEB_CONTRAST = 0.4, 0.55  # of the characters' contrast
_STROKE_RUN_M = 0.008
_MIN_EDGE_RATIO = 0.5  # reached where the lamps shine at about 40° to the rail
_STROKE_HALF_WIDTH_M, _BOX_TOLERANCE_PX = 0.0035, 1.5
_MIN_UNREAD_STROKE_RATIO = 0.55  # of the edge of a character's stem
_MIN_COUNTED_EDGE_RATIO = 0.3
_MAX_STROKE_GAP, _MAX_NARROW_PITCH = 0.7, 0.6  # of the characters' height
_NOISE_LEVEL = 2  # grey levels
_MAX_BRIGHTNESS_RATIO = 2.5  # times darker or brighter than the rest of the web


@dataclass(frozen=True)
class MarkStrip:
    pixels: Array  # black where no frame shows the web
    boxes: Array  # (N, 4): the characters, in pixels
    metres_per_px: float
    is_complete: bool  # whether the frames show all of it

    @classmethod
    def from_frames(
        cls, frames: Sequence[tuple[float, Array]], boxes_m: Array, metres_per_px: float
    ) -> MarkStrip:
        """Stitch the area around the characters `boxes_m` from `frames`, each a left edge and its pixels."""
        origin_m = np.array(
            [boxes_m[:, 0].min() - _LEFT_MARGIN_M, max(boxes_m[:, 1].min() - _VERTICAL_MARGIN_M, 0)]
        )
        width = round((boxes_m[:, 2].max() + _RIGHT_MARGIN_M - origin_m[0]) / metres_per_px)
        rows = slice(
            round(origin_m[1] / metres_per_px),
            round((boxes_m[:, 3].max() + _VERTICAL_MARGIN_M) / metres_per_px),
        )
        pixels = np.zeros((len(frames[0][1][rows]), width, 3), np.uint8)
        is_covered = np.zeros(width, bool)
        for left_m, frame in frames:
            left = round((left_m - origin_m[0]) / metres_per_px)
            start, end = max(left, 0), min(left + frame.shape[1], width)
            if start < end:
                pixels[:, start:end] = frame[rows, start - left : end - left]
                is_covered[start:end] = True
        return cls(
            pixels, (boxes_m - np.tile(origin_m, 2)) / metres_per_px, metres_per_px, bool(is_covered.all())
        )

    def encode_thumbnail(self) -> bytes:
        return encode_crop(self.pixels, (0, 0, *self.pixels.shape[1::-1]), _CROP_PX)

    def is_raised(self) -> Array:
        """Return a mask of the characters with edges as strong as the others'. The rest are rust."""
        contrast = self._column_profiles[0]
        peaks = np.where(self._get_column_mask(0), contrast[:, None], 0).max(axis=0) - np.percentile(
            contrast, 20
        )
        return np.asarray(peaks > _MIN_CHARACTER_CONTRAST * np.median(peaks))

    def is_unobstructed(self, characters: Array | slice = slice(None)) -> bool:
        """Return whether the web before, between and after `characters` is smooth and evenly lit."""
        if not self.is_complete:
            return False
        contrast, brightness = self._column_profiles
        text_columns = self._get_column_mask(0)[:, characters].any(axis=1)
        web = ~self._get_column_mask(_HALO_M / self.metres_per_px)[:, characters].any(axis=1)
        median_brightness = np.median(brightness[web])
        web_contrast, text_contrast = np.median(contrast[web]), np.median(contrast[text_columns])
        return bool(
            np.percentile(contrast[web], 97) < _MAX_WEB_CONTRAST * text_contrast
            # Light along the rail shows only the two ends of a line.
            and contrast[web].max() - web_contrast < _MAX_WEB_CONTRAST * (text_contrast - web_contrast)
            and median_brightness / _MAX_BRIGHTNESS_RATIO < brightness[web].min()
            and brightness[web].max() < median_brightness * _MAX_BRIGHTNESS_RATIO
        )

    def find_open_gaps(self, is_character: Array, symbols: Sequence[str]) -> frozenset[int]:
        """Return the positions in `symbols` beside a month's stroke where the strip shows an unread one.

        Narrowly spaced strokes are easily detected one short, in every mark of a rail alike.

        Args:
            is_character: The mask of the `boxes` that `symbols` stand for.
            symbols: The class of each of these boxes.
        """
        boxes = self.boxes[is_character]
        is_stroke = np.array([symbol in STROKE_SYMBOLS for symbol in symbols])
        if not is_stroke.any():
            return frozenset()
        top, bottom = np.median(boxes[:, 1::2], axis=0)
        height = bottom - top
        # Only an upright stroke survives the mean over the rows. Serifs and rust do not.
        rows = self.pixels[max(round(top + height / 6), 0) : round(bottom - height / 6) + 1]
        slopes = np.diff(rows.mean(axis=0), axis=0)
        edges = np.abs(slopes).max(axis=1)
        columns = np.arange(len(edges))[:, None] + 1.0
        centres, half_widths = boxes[:, ::2].mean(axis=1), (boxes[:, 2] - boxes[:, 0]) / 2
        half_widths[np.equal(symbols, "I")] = _STROKE_HALF_WIDTH_M / self.metres_per_px
        distances = np.abs(columns - centres) - half_widths
        is_read = distances < _BOX_TOLERANCE_PX
        stroke_edge = np.percentile(np.where(is_read, edges[:, None], 0).max(axis=0), 75)
        is_unread = (
            (edges > _MIN_UNREAD_STROKE_RATIO * stroke_edge)
            & ~is_read.any(axis=1)
            & (distances[:, is_stroke].min(axis=1) < _MAX_STROKE_GAP * height)
        )
        open_gaps = set(np.searchsorted(centres, columns[is_unread, 0]).tolist())
        # The boxes of a run of strokes may also be spread over more or fewer strokes than their number.
        for run in re.finditer("II+", "".join(symbol[0] for symbol in symbols)):
            run_slopes = slopes[is_read[:, run.start() : run.end()].any(axis=1)]
            is_narrow = np.diff(centres[run.start() : run.end()]).min() < _MAX_NARROW_PITCH * height
            count = _count_strokes(run_slopes)
            if is_narrow and count != len(run[0]) and count < 2 * len(run[0]):
                open_gaps.add(run.start() + 1)
        return frozenset(open_gaps)

    def shows_horizontal_edges(self, characters: Array) -> bool:
        """Return whether the lighting shows the horizontal strokes of `characters`, and thus grade lines."""
        pixels = cv2.GaussianBlur(self.pixels.astype(np.float32), (3, 3), 0)
        text_columns = pixels[:, self._get_column_mask(0)[:, characters].any(axis=1)]
        # Averaging along an edge suppresses the diagonal strokes, which any light shows.
        run_px = max(round(_STROKE_RUN_M / self.metres_per_px), 1)
        horizontal, vertical = (
            np.percentile(np.abs(np.diff(cv2.blur(text_columns, size), axis=axis)).max(axis=2), 99)
            for axis, size in ((0, (run_px, 1)), (1, (1, run_px)))
        )
        return bool(horizontal > _MIN_EDGE_RATIO * vertical)

    @cached_property
    def _column_profiles(self) -> tuple[Array, Array]:
        """The contrast and the brightness of each column, at the characters' height."""
        top, bottom = np.median(self.boxes[:, 1::2], axis=0).round().astype(int)
        text_rows = cv2.GaussianBlur(self.pixels[max(top - 2, 0) : bottom + 2].astype(np.float32), (3, 3), 0)
        # Rust has soft gradients. Grade lines, and objects that cover them, have edges.
        edges = cv2.morphologyEx(text_rows, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        return edges.max(axis=0).max(axis=1), text_rows.mean(axis=0).mean(axis=1) + _NOISE_LEVEL

    def _get_column_mask(self, halo_px: float) -> Array:
        """Return a (column, character) mask of the columns within `halo_px` of each character."""
        columns = np.arange(self.pixels.shape[1])[:, None] + 0.5
        return np.asarray((columns > self.boxes[:, 0] - halo_px) & (columns < self.boxes[:, 2] + halo_px))


def _count_strokes(slopes: Array) -> int:
    """Count the strongest edges of one direction in (columns, channels) brightness `slopes`."""
    signed = np.hstack([slopes, -slopes])
    profile = signed[:, signed.max(axis=0).argmax()]
    is_edge = np.r_[False, profile > _MIN_COUNTED_EDGE_RATIO * profile.max()]
    return int((is_edge[1:] & ~is_edge[:-1]).sum())
