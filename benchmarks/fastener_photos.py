"""Score the fastener model on real frames: `python benchmarks/fastener_photos.py DATA [SPLIT [MODELS]]`.

The frames of `fasteners-topdown` show only normal fasteners. Faults are synthesized by inpainting every
fourth unclipped fastener, in four passes, so that each is inpainted once among normal neighbours.
"""

import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rail_gis.training.data.public_sets import read_yolo_samples
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.evaluation.threshold_tuning import BACKGROUND, compute_confusion
from rail_gis.training.synthetic.inpainting import inpaint_clip, inpaint_fastener
from rail_gis.vehicle.fasteners.illumination import equalize_illumination
from rail_gis.vision.images import resize_image
from rail_gis.vision.model import load_model

METRES_PER_PX = np.array([0.005, 0.0031])  # from the gauge and the sleeper spacing in the frames
PASSES = 4


def preprocess_frame(model, frame):
    size = np.round(frame.pixels.shape[1::-1] * METRES_PER_PX / model.card.metres_per_px).astype(int)
    xyxy = frame.xyxy * np.tile(size / frame.pixels.shape[1::-1], 2)
    return Sample(equalize_illumination(resize_image(frame.pixels, *size)), xyxy, frame.class_id)


def generate_faults(frames, paint):
    for frame in frames:
        is_complete = (frame.xyxy[:, 1] > 2) & (frame.xyxy[:, 3] < len(frame.pixels) - 2)
        for first in range(PASSES):
            rows = np.flatnonzero(is_complete)[first::PASSES]
            pixels, class_id = frame.pixels.copy(), np.full(len(is_complete), IGNORED)
            class_id[rows] = 1
            for xyxy in frame.xyxy[rows]:
                paint(pixels, xyxy)
            yield replace(frame, pixels=pixels, class_id=class_id)


def main(data, split="val", models=None):
    model = load_model("fasteners", models and Path(models))
    frames = read_yolo_samples(Path(data) / "fasteners-topdown", f"images/{split}", {0: 0})
    for title, preprocess in {
        "As stored, like `detect`": replace,
        "As in a run": partial(preprocess_frame, model),
    }.items():
        counts = compute_confusion(model, map(preprocess, frames))
        normal, false = Counter(counts["normal"]), Counter(counts.get(BACKGROUND, {}))
        missed = normal.pop(BACKGROUND, 0)
        f1 = 2 * normal.total() / (2 * normal.total() + missed + false.total())
        print(f"{title}: F1 {f1:.3f}, {normal.total()} found, {missed} missed, false {dict(false)}")
        print(f"  normal ones classified as faulty: {normal.total() - normal['normal']}")
        for paint in (inpaint_clip, inpaint_fastener):
            predicted = Counter(
                compute_confusion(model, map(preprocess, generate_faults(frames, paint)))["missing_clip"]
            )
            print(
                f"  {paint.__name__}: {predicted['missing_clip']} of {predicted.total()}; {dict(predicted)}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
