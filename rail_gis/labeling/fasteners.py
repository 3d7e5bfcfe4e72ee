"""Fastener labels: a user's decision labels every frame that shows the fastener."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.errors import RailGisError, UnusableImageError
from rail_gis.geo.linear_referencing import intervals
from rail_gis.inventory.repository import read_layer
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES, SIGHTING_TABLES
from rail_gis.inventory.transaction import open_transaction
from rail_gis.labeling.examples import Example, ModelDataset, mask_boxes, select_held_out
from rail_gis.labeling.run_cameras import open_cameras
from rail_gis.progress import Progress
from rail_gis.schema.audit_layers import SPOT_CHECKS
from rail_gis.schema.layers import LAYERS, OBSERVATIONS
from rail_gis.simulation.vehicle.fastener_renderer import CENTRE_MM, SIZE_MM
from rail_gis.vehicle.fasteners.camera_mount import CameraMount
from rail_gis.vehicle.fasteners.illumination import equalize_illumination
from rail_gis.vehicle.fasteners.localization import CONDITIONS
from rail_gis.vehicle.frame_detection import get_relative_name
from rail_gis.vehicle.frame_sources import FrameTransform
from rail_gis.vehicle.odometry.frame_positions import FramePositions
from rail_gis.vehicle.recording import Recording
from rail_gis.vehicle.run_config import read_run_config
from rail_gis.vision.detections import compute_areas
from rail_gis.vision.images import resize_image
from rail_gis.vision.model import load_model

_REJECTED = "rejected"
_WINDOW_M = np.array([0.67, 0.45])  # the fastener, its rail and the one across it
_SITE_GAP_M = 0.5
_MIN_VISIBLE = 0.8
_CORNERS = ["x_min", "y_min", "x_max", "y_max"]


def build_fastener_datasets(
    inventory: Path, models: Path | None, progress: Progress
) -> Iterator[ModelDataset]:
    decided = _read_decisions(inventory)
    if len(decided):
        card, notes = load_model("fasteners", models).card, list[str]()
        examples = _generate_examples(inventory, decided, models, notes, progress)
        yield ModelDataset("fasteners", CONDITIONS, card.metres_per_px, len(decided), examples, notes)


def _read_decisions(inventory: Path) -> pd.DataFrame:
    """Return `label`, `survey_id`, `site` and `held_out` of each decided fastener, indexed by asset ID."""
    layer, computed = LAYERS["fasteners"], COMPUTED_TABLES["fasteners"]
    checked = f"SELECT asset_id, survey_id FROM {SPOT_CHECKS.name} WHERE answer = 'right'"
    computed_condition = f"SELECT condition FROM {computed.name} WHERE asset_id = fasteners.asset_id"
    decided = (
        "status IN ('confirmed', 'rejected') OR edited LIKE '%condition%' "
        f"OR condition <> ({computed_condition}) OR (asset_id, survey_id) IN ({checked})"
    )
    with open_transaction(inventory, write=False) as tables:
        assets = tables.read_rows(layer, f"survey_id IS NOT NULL AND ({decided})").set_index("asset_id")
    # A decision that predates the last run may not describe its frames.
    stale = assets["reviewed_at"].astype("string").str[:10] < assets["last_seen"].astype("string")
    assets = assets.assign(
        label=assets["condition"].astype(object).mask(assets["status"] == _REJECTED, _REJECTED)
    )
    assets = assets[assets["label"].isin([*CONDITIONS, _REJECTED]) & ~stale.fillna(False)]
    site = intervals.group_by_gap(assets["measure_m"].to_numpy(float), _SITE_GAP_M)
    return assets[["label", "survey_id"]].assign(site=site, held_out=select_held_out(site))


def _generate_examples(
    inventory: Path, decided: pd.DataFrame, models: Path | None, notes: list[str], progress: Progress
) -> Iterator[Example]:
    sources = read_layer(inventory, "surveys").set_index("survey_id")["source"]
    for survey_id, group in decided.groupby("survey_id"):
        with open_transaction(inventory, write=False) as tables:
            sightings = tables.scan_rows(SIGHTING_TABLES["fasteners"], "survey_id = ?", [survey_id])
        sightings = sightings.join(group.drop(columns="survey_id"), "asset_id")
        try:
            cameras = open_cameras(inventory, read_run_config(Path(sources[survey_id])), "fasteners", models)
            for number, (recording, placement) in enumerate(cameras):
                yield from _CameraLabeler(inventory, recording, placement, number).generate_examples(
                    sightings, progress
                )
        except RailGisError as error:
            notes.append(
                f"A run gives no labels for fasteners. Process it again from its current location. {error}"
            )


@dataclass(frozen=True)
class _CameraLabeler:
    """Crops the labelled examples from one camera of a run."""

    inventory: Path
    recording: Recording
    placement: FramePositions
    number: int

    def generate_examples(self, sightings: pd.DataFrame, progress: Progress) -> Iterator[Example]:
        framing, frame_length_m = self.recording.framing, self.recording.framing.extent_m[1]
        sightings_by_frame: dict[int, pd.DataFrame] = {}
        for track, group in sightings.sort_values("measure_m").groupby("track", observed=True):
            rows, measure_m = (
                self.recording.select_rows_on_track(track, self.placement),
                group["measure_m"].to_numpy(float),
            )
            near_m = intervals.merge_intervals(
                measure_m[group["label"].notna(), None] + [-frame_length_m / 2, frame_length_m / 2]
            )
            for row in rows[intervals.is_in_intervals(near_m, self.placement.measure_m[rows])].tolist():
                first, last = np.searchsorted(
                    measure_m, self.placement.measure_m[row] + np.array([-frame_length_m, frame_length_m])
                )
                sightings_by_frame[row] = group.iloc[first:last]
        chunks = self.recording.source.iter_batches(
            (np.array([row]) for row in sorted(sightings_by_frame)), framing
        )
        for done, (row, chunk) in enumerate(zip(sorted(sightings_by_frame), chunks, strict=True), 1):
            progress("Writing labels", done, len(sightings_by_frame))
            try:
                pixels = equalize_illumination(resize_image(chunk.read_upright(0), *framing.size))
            except UnusableImageError:
                continue
            fasteners, boxes = sightings_by_frame[row], self._read_boxes(sightings_by_frame[row], row)
            for index in np.flatnonzero(fasteners["label"].notna()).tolist():
                site, asset_id = fasteners[["site", "asset_id"]].iloc[index]
                name = f"{int(site):05d}_{asset_id[:8]}_{self.number}_{row:07d}"
                yield from _crop_example(
                    name, pixels, fasteners, boxes, index, _WINDOW_M * framing.size / framing.extent_m
                )

    def _read_boxes(self, fasteners: pd.DataFrame, row: int) -> Array:
        """Return the detected boxes in frame `row`, and a nominal box for each undetected fastener."""
        run, framing = self.recording.run, self.recording.framing
        image = get_relative_name(self.recording.source.get_frame_name(row), run.folder)
        where = f"asset_id IN ({', '.join('?' * len(fasteners))}) AND survey_id = ? AND image = ?"
        with open_transaction(self.inventory, write=False) as tables:
            observations = tables.read_rows(
                OBSERVATIONS, where, [*fasteners["asset_id"], fasteners["survey_id"].iloc[0], image]
            )
        stored = (
            observations.drop_duplicates("asset_id")
            .set_index("asset_id")[_CORNERS]
            .reindex(fasteners["asset_id"])
        )
        boxes = _to_upright_boxes(framing, stored.to_numpy(float))
        centres, detected = self._project_centres(fasteners, row), ~np.isnan(boxes[:, 0])
        if detected.any():  # their offset measures the vehicle's sway
            centres += np.median(((boxes[:, :2] + boxes[:, 2:]) / 2 - centres)[detected], axis=0)
        half = np.divide(SIZE_MM, 2000) * framing.size / framing.extent_m
        return np.where(detected[:, None], boxes, np.hstack([centres - half, centres + half]))

    def _project_centres(self, fasteners: pd.DataFrame, row: int) -> Array:
        run, camera, framing = self.recording.run, self.recording.camera, self.recording.framing
        offsets_m = {"left": -self.placement.rail_offset_m, "right": self.placement.rail_offset_m}
        rail_m = fasteners["rail"].astype(object).map(offsets_m).to_numpy(float)
        across_m = rail_m + np.sign(rail_m) * np.where(fasteners["side"] == "field", 1, -1) * CENTRE_MM / 1000
        behind_m = self.placement.measure_m[row] - fasteners["measure_m"].to_numpy(float)
        positions_m = run.ahead * np.column_stack([across_m, behind_m]) - (offsets_m.get(camera.rail, 0), 0)
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * framing.size
        corners_m = CameraMount(camera, framing).compute_positions_m(
            np.tile(corners, 2), np.full((4, 3), np.nan)
        )[:, :2]
        warp = cv2.getPerspectiveTransform(np.float32(corners_m), np.float32(corners))
        return np.asarray(cv2.perspectiveTransform(positions_m[None], warp)[0])


def _to_upright_boxes(framing: FrameTransform, xyxy: Array) -> Array:
    """Convert boxes from stored pixels to the upright frame. This inverts `FrameTransform.to_stored`."""
    first, last = framing.rows
    left, top, right, bottom = ((xyxy - (0, first) * 2) / ((framing.stored[0], last - first) * 2)).T
    for _ in range(framing.quarter_turns):
        left, top, right, bottom = top, 1 - right, bottom, 1 - left
    return np.asarray(np.column_stack([left, top, right, bottom]) * np.tile(framing.size, 2))


def _crop_example(
    name: str, pixels: Array, fasteners: pd.DataFrame, boxes: Array, index: int, size_px: Array
) -> Iterator[Example]:
    centre, limit = (boxes[index, :2] + boxes[index, 2:]) / 2, np.tile(pixels.shape[1::-1], 2)
    left, top, right, bottom = np.clip(np.r_[centre - size_px / 2, centre + size_px / 2], 0, limit).astype(
        int
    )
    boxes = boxes - (left, top, left, top)
    inside = np.clip(boxes, 0, [right - left, bottom - top] * 2)
    # Stored boxes are clipped to the frame, so the area is also compared with the median area.
    is_visible = compute_areas(inside) >= _MIN_VISIBLE * np.maximum(
        compute_areas(boxes), _MIN_VISIBLE * np.median(compute_areas(boxes))
    )
    if is_visible[index]:
        is_labelled = is_visible & fasteners["label"].isin(CONDITIONS).to_numpy()
        crop = pixels[top:bottom, left:right].copy()
        mask_boxes(crop, inside[~is_labelled & (fasteners["label"] != _REJECTED).to_numpy()])
        held_out = bool(fasteners["held_out"].iloc[index])
        yield Example(name, held_out, crop, inside[is_labelled], fasteners["label"][is_labelled].tolist())
