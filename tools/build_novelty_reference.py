"""Write `NAME.npz` beside a model's weights: the features that out-of-distribution detection compares with.

    python -m tools.build_novelty_reference NAME --data DATA [--models DIR]

Run it whenever the weights change, with the public sets that they were trained on.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator

from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.model_configs import MODEL_CONFIGS
from rail_gis.vision.images import encode_crop
from rail_gis.vision.model import load_model
from rail_gis.vision.novelty import NoveltyReference

_TRAINING_COUNT, _RENDER_COUNT, _HELD_OUT_COUNT = 1200, 900, 600
_MIN_SIDE_RATIO = 0.4  # of the nominal object size; a smaller box is mostly a truncated one


def sample_crops(
    sample_image: Callable[[Generator], Sample], count: int, min_side_px: float, seed: int
) -> list[bytes]:
    """Return the thumbnails of `count` labelled objects."""
    rng, crops = np.random.default_rng(seed), list[bytes]()
    while len(crops) < count:
        sample = sample_image(rng)
        is_usable = (sample.xyxy[:, 2:] - sample.xyxy[:, :2] > min_side_px).all(axis=1)
        crops += [
            encode_crop(sample.pixels, box) for box in sample.xyxy[is_usable & (sample.class_id != IGNORED)]
        ]
    return crops[:count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "name", choices=[name for name, config in MODEL_CONFIGS.items() if not config.is_mask]
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", type=Path, help="Default: the bundled models.")
    options = parser.parse_args()
    config, model = MODEL_CONFIGS[options.name], load_model(options.name, options.models)
    source, min_side_px = config.source(options.data), _MIN_SIDE_RATIO * (config.nominal_object_px or 0)
    crops = sample_crops(source.sample_training, _TRAINING_COUNT, min_side_px, 0)
    crops += sample_crops(source.sample_held_out, _RENDER_COUNT, min_side_px, 1)
    # A new source shares no cached render with the first.
    held_out = sample_crops(config.source(options.data).sample_training, _HELD_OUT_COUNT, min_side_px, 2)
    NoveltyReference.fit_crops(model, crops, held_out).save_beside(model.weights)


if __name__ == "__main__":
    main()
