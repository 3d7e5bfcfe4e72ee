"""Compare preprocessing methods under uneven light: `python benchmarks/fastener_illumination.py`."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from score_fasteners import relit

from rail_gis.simulation.textures import choose_item
from rail_gis.simulation.vehicle.trackbed_renderer import Trackbed, render_trackbed
from rail_gis.training.data.augmentation import crop_sample
from rail_gis.training.data.sample import Sample
from rail_gis.training.evaluation.threshold_tuning import compute_confusion
from rail_gis.vehicle.fasteners.illumination import equalize_illumination
from rail_gis.vision.model import load_model

FRAMES, SIZE_PX, MM_PER_PX = 150, (640, 384), 3.5


def binarise_image(pixels):
    grey = cv2.threshold(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), 0, 255, cv2.THRESH_OTSU)[1]
    return cv2.merge([grey] * 3)


METHODS = {
    "None": np.asarray,
    "The paper's black and white": binarise_image,
    "Evened": partial(equalize_illumination, otsu=False),
    "Evened within Otsu's two parts": equalize_illumination,
}


def render_frame(seed):
    rng = np.random.default_rng([10, seed])
    bed = Trackbed.sample_random(rng)
    choices, corner_mm = ["normal"] * 6 + bed.fastening.faults, (-SIZE_PX[0] * MM_PER_PX / 2, 1e5)
    render = render_trackbed(bed, seed, lambda *_: choose_item(rng, choices), corner_mm, SIZE_PX, MM_PER_PX)
    return crop_sample(Sample(*render), SIZE_PX, np.divide(SIZE_PX, 2), min_visible=0.9)


def main():
    model, frames = load_model("fasteners"), [render_frame(seed) for seed in range(FRAMES)]
    print(f"Errors among {sum((sample.class_id >= 0).sum() for sample in frames)} fasteners")
    for lighting in ("even", "lamp", "shadow"):
        rng = np.random.default_rng(0)
        relit_frames = [
            sample if lighting == "even" else replace(sample, pixels=relit(sample.pixels, lighting, rng))
            for sample in frames
        ]
        for name, method in METHODS.items():
            counts = compute_confusion(
                model, (replace(sample, pixels=method(sample.pixels)) for sample in relit_frames)
            )
            print(
                lighting,
                name,
                sum(n for true, row in counts.items() for predicted, n in row.items() if predicted != true),
            )


if __name__ == "__main__":
    main()
