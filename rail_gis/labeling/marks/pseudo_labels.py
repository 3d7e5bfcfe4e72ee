"""Rolling-mark pseudo-labels, by the rolling-mark paper's semi-supervised loop.

The vote between joints gives a rail segment's text. The alignment of each reading with that text
substitutes, deletes and inserts labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import RailGisError, UnusableImageError
from rail_gis.inventory.repository import read_layer
from rail_gis.inventory.transaction import open_transaction
from rail_gis.labeling.examples import Example, ModelDataset, mask_boxes, select_held_out
from rail_gis.labeling.marks.alignment import align_characters
from rail_gis.labeling.marks.character_boxes import RecordedMark, label_characters
from rail_gis.labeling.marks.segment_attributes import LabelledSegment, read_labelled_segments
from rail_gis.labeling.run_cameras import open_cameras
from rail_gis.progress import Progress
from rail_gis.rolling_marks.catalogue import Catalogue
from rail_gis.rolling_marks.edit_distance import CharacterErrorRates
from rail_gis.rolling_marks.parser import MAX_READING_LENGTH
from rail_gis.schema.layers import OBSERVATIONS
from rail_gis.vehicle.frame_detection import get_relative_name
from rail_gis.vehicle.frame_sources import FrameBatch
from rail_gis.vehicle.marks.character_merging import merge_characters, split_marks, to_reading
from rail_gis.vehicle.marks.refinement import refine_characters
from rail_gis.vehicle.marks.web_detection import get_image_direction
from rail_gis.vehicle.recording import Recording, load_run_catalogue
from rail_gis.vehicle.run_config import read_run_config
from rail_gis.vision.detections import compute_areas
from rail_gis.vision.images import resize_image
from rail_gis.vision.model import load_model

_BAND_PX = 160
_MIN_VISIBLE = 0.85


@dataclass(frozen=True)
class _MarkFrames:
    """The frames of one camera that show one mark."""

    rows: Array
    mark_id: str
    segment: LabelledSegment
    held_out: bool


def build_mark_datasets(inventory: Path, models: Path | None, progress: Progress) -> Iterator[ModelDataset]:
    segments = read_labelled_segments(inventory)
    if segments:
        card, notes = load_model("marks", models).card, list[str]()
        # The inventory has no verified labels for the joints near a mark.
        classes = [name for name in card.classes if name != "joint"]
        examples = _generate_examples(inventory, segments, models, notes, progress)
        yield ModelDataset(
            "marks", classes, card.metres_per_px, sum(p.decisions for p in segments), examples, notes
        )


def _generate_examples(
    inventory: Path,
    segments: Sequence[LabelledSegment],
    models: Path | None,
    notes: list[str],
    progress: Progress,
) -> Iterator[Example]:
    held_out = select_held_out(np.array([segment.position for segment in segments]))
    sources = read_layer(inventory, "surveys").set_index("survey_id")["source"]
    done = 0
    for survey_id in dict.fromkeys(segment.survey_id for segment in segments):
        run_segments = [
            pair for pair in zip(segments, held_out, strict=True) if pair[0].survey_id == survey_id
        ]
        try:
            for examples in _label_run(inventory, Path(sources[survey_id]), run_segments, models):
                yield from examples
                progress("Writing labels", done := min(done + 1, len(segments)), len(segments))
        except RailGisError as error:
            notes.append(
                f"A run gives no labels for marks. Process it again from its current location. {error}"
            )


def _label_run(
    inventory: Path, directory: Path, segments: Sequence[tuple[LabelledSegment, bool]], models: Path | None
) -> Iterator[list[Example]]:
    """Yield the examples of each rail segment. Frames are read in order, as a video requires."""
    run = read_run_config(directory)
    catalogue = load_run_catalogue(run, inventory)
    images = _read_mark_images(inventory, [segment for segment, _ in segments])
    for recording, placement in open_cameras(inventory, run, "web", models):
        selected = _select_mark_frames(recording, placement.measure_m, images, segments)
        chunks = recording.source.iter_batches((mark.rows for mark in selected), recording.framing)
        reader, recorded = _MarkReader(recording, placement.measure_m, catalogue), list[RecordedMark]()
        for mark, following, chunk in zip(selected, [*selected[1:], None], chunks, strict=False):
            recorded += filter(None, [reader.read_mark(mark, chunk)])
            if following is None or following.segment is not mark.segment:
                yield list(_label_segment(recorded, mark.held_out))
                recorded = []


def _read_mark_images(inventory: Path, segments: Sequence[LabelledSegment]) -> dict[str, list[str]]:
    """Return the names of the frames in which each mark was observed."""
    where = "asset_id = ? AND survey_id = ?"
    with open_transaction(inventory, write=False) as tables:
        return {
            mark_id: tables.query_column(
                f"SELECT DISTINCT image FROM {OBSERVATIONS.name} WHERE {where}", [mark_id, segment.survey_id]
            )
            for segment in segments
            for mark_id in segment.marks
        }


def _select_mark_frames(
    recording: Recording,
    measure_m: Array,
    images: dict[str, list[str]],
    segments: Sequence[tuple[LabelledSegment, bool]],
) -> list[_MarkFrames]:
    observed_names, source = {image for names in images.values() for image in names}, recording.source
    names = (
        get_relative_name(source.get_frame_name(row), recording.run.folder)
        for row in range(len(source.numbers))
    )
    row_of = {name: row for row, name in enumerate(names) if name in observed_names}
    marks = [
        _MarkFrames(np.array(mark_rows), mark_id, segment, bool(held_out))
        for segment, held_out in segments
        for mark_id in segment.marks
        if (mark_rows := sorted(row_of[image] for image in images[mark_id] if image in row_of))
    ]
    selected, next_row = [], 0
    for mark in sorted(marks, key=lambda mark: mark.rows[0]):
        # The frames beside them may show characters that the model missed.
        rows = np.union1d(mark.rows, [mark.rows[0] - 1, mark.rows[-1] + 1])
        rows = rows[(rows >= next_row) & (rows < len(measure_m))]
        if len(rows := rows[np.isfinite(measure_m[rows])]):
            selected.append(replace(mark, rows=rows))
            next_row = rows[-1] + 1
    return selected


class _MarkReader:
    def __init__(self, recording: Recording, measure_m: Array, catalogue: Catalogue) -> None:
        self.model, self.catalogue = recording.model, catalogue
        self.size, self.along_m = (
            recording.framing.size,
            get_image_direction(recording.run, recording.camera) * measure_m,
        )
        self.metres_per_px = recording.camera.frame_length_m / self.size[0]
        self.rates = CharacterErrorRates(self.model.card.classes, self.model.card.confusion)

    def read_mark(self, mark: _MarkFrames, chunk: FrameBatch) -> RecordedMark | None:
        """Detect a mark's characters again, and align them with its rail segment's text."""
        try:
            frames = [resize_image(chunk.read_upright(index), *self.size) for index in range(len(mark.rows))]
        except UnusableImageError:
            return None
        classes = self.model.card.classes
        detections = [
            refine_characters(self.model, frame, self.model.detect_objects(frame)) for frame in frames
        ]
        detections = [
            boxes_in_frame[boxes_in_frame.class_id != classes.index("joint")] for boxes_in_frame in detections
        ]
        left_m = (self.along_m[mark.rows] - self.along_m[mark.rows].min()).tolist()
        characters, left_m = merge_characters(detections, left_m, self.size[0], self.metres_per_px)
        line = max(split_marks(characters, []), key=len, default=[])
        if not 0 < len(line) <= MAX_READING_LENGTH:
            return None
        known_fields = mark.segment.spell_known_fields(self.catalogue, classes)
        alignments = align_characters(
            to_reading(line, classes), known_fields, self.catalogue.field_orders, self.rates
        )
        if not alignments:
            return None
        lefts_px = np.array(left_m) / self.metres_per_px
        boxes = np.array([character.box_m for character in line]) / self.metres_per_px
        name = f"{mark.segment.position:05d}_{mark.mark_id[:8]}_{mark.rows[0]:07d}"
        return RecordedMark(name, list(zip(lefts_px.tolist(), frames, strict=True)), boxes, alignments)


def _label_segment(recorded: Sequence[RecordedMark], held_out: bool) -> Iterator[Example]:
    # A segment has one text, so readings that align with another one are dropped.
    texts = [tuple((alignment.field, alignment.symbol) for alignment in mark.alignments) for mark in recorded]
    consistent = [
        mark for mark, text in zip(recorded, texts, strict=True) if text == max(texts, key=texts.count)
    ]
    for mark, boxes, symbols, hidden in label_characters(consistent) if consistent else ():
        top = max(round(float(boxes[:, 1::2].mean())) - _BAND_PX // 2, 0)
        for number, (left, frame) in enumerate(mark.frames):
            pixels, corner = frame[top : top + _BAND_PX].copy(), np.array([left, top] * 2)
            inside = np.clip(boxes - corner, 0, np.tile(pixels.shape[1::-1], 2))
            is_labelled = compute_areas(inside) >= _MIN_VISIBLE * compute_areas(boxes)
            if is_labelled.any():
                mask_boxes(pixels, np.vstack([hidden - corner, inside[~is_labelled]]))
                yield Example(
                    f"{mark.name}_{number}",
                    held_out,
                    pixels,
                    inside[is_labelled],
                    list(compress(symbols, is_labelled)),
                )
