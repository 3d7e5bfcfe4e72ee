"""Finding the pixel rows of the rail for a camera without `rows`, so that inference can skip the rest."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import UnusableImageError
from rail_gis.execution.result_cache import compute_fingerprint
from rail_gis.rolling_marks.parser import MarkParser
from rail_gis.rolling_marks.transcription import Reading
from rail_gis.vehicle.frame_detection import FrameSequence
from rail_gis.vehicle.frame_sources import FrameBatch
from rail_gis.vehicle.marks.character_merging import merge_characters, split_marks, to_reading
from rail_gis.vision.model import SIZE_STEP_PX, Model

_RAIL_HEIGHT_M = 0.16  # the context that the model needs around a mark
_MIN_MARK_COUNT = 3
_BATCH_FRAMES = 24  # about two marks' worth
_MAX_BATCH_COUNT, _MAX_FRAME_FRACTION = 40, 0.25
_MAX_FRAME_COUNT = 4000  # a video must be decoded up to the last frame that is tried


def find_search_rows(sequence: FrameSequence, parser: MarkParser) -> tuple[int, int] | None:
    """Return the stored pixel rows around the first few marks; None if none is found or nothing is saved.

    Only text that parses as a mark counts, so a timestamp overlay is ignored.
    """
    framing = sequence.framing
    (width_px, height_px), metres_per_px = framing.size, sequence.model.card.metres_per_px
    if sequence.camera.rows or height_px < _RAIL_HEIGHT_M / metres_per_px + 2 * SIZE_STEP_PX:
        return None
    heights_m: list[float] = []
    for batch_heights_m in _sample_mark_heights_m(sequence, parser):
        heights_m += batch_heights_m
        if len(heights_m) >= _MIN_MARK_COUNT:
            break
    else:
        return None
    metres_per_px = framing.extent_m[0] / width_px
    region_px = SIZE_STEP_PX * np.ceil((np.ptp(heights_m) + _RAIL_HEIGHT_M) / metres_per_px / SIZE_STEP_PX)
    if region_px >= height_px:
        return None
    top_px = np.clip(
        (min(heights_m) + max(heights_m)) / 2 / metres_per_px - region_px / 2, 0, height_px - region_px
    )
    stored_per_px = framing.stored[1] / height_px
    top = int(top_px * stored_per_px)
    return top, top + int((region_px - 0.5) * stored_per_px)


def _sample_mark_heights_m(sequence: FrameSequence, parser: MarkParser) -> Iterator[list[float]]:
    """Yield the heights of marks in batches spread over the run, since some rails' marks face away."""
    rows = sequence.rows[:_MAX_FRAME_COUNT]
    count = min(int(_MAX_FRAME_FRACTION * len(rows)) // _BATCH_FRAMES, _MAX_BATCH_COUNT)
    starts = np.linspace(0, len(rows), count, endpoint=False, dtype=int)
    batches = [rows[start : start + _BATCH_FRAMES] for start in starts]
    for batch in sequence.source.iter_batches(batches, sequence.framing):
        key = compute_fingerprint("band", batch.key, sequence.model.key)
        yield sequence.pool.run_cached(
            partial(_measure_mark_heights_m, sequence, parser, batch), key
        ).tolist()


def _measure_mark_heights_m(sequence: FrameSequence, parser: MarkParser, batch: FrameBatch) -> Array:
    frames = sequence.pool.executor.map(
        partial(_detect_text_lines, sequence.model, batch), range(len(batch.frames))
    )
    return np.array(
        [height_m for lines in frames for height_m, reading in lines if parser.parse_reading(reading)[1]]
    )


def _detect_text_lines(model: Model, batch: FrameBatch, index: int) -> list[tuple[float, Reading]]:
    """Return each line of text in one frame, with the distance of its centre from the frame's top."""
    try:
        detections = model.detect_objects(batch.read_model_input(index))
    except UnusableImageError:
        return []  # it is listed as skipped when it is processed
    width_px = batch.framing.size[0]
    characters, _ = merge_characters([detections], [0.0], width_px, batch.framing.extent_m[0] / width_px)
    return [
        (
            float(np.median([character.box_m[1::2] for character in line])),
            to_reading(line, model.card.classes),
        )
        for line in split_marks(characters, [])
    ]
