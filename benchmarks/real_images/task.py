"""The input of every scorer, and their common steps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import rail_gis
from rail_gis.vision.datasets.coco_boxes import read_coco
from rail_gis.vision.model import load_model


@dataclass(frozen=True)
class Task:
    """One set to score. `models` is None for the bundled weights."""

    set_directory: Path
    output_directory: Path
    models: Path | None
    day_models: Path | None

    def detect_objects(self, model_name, image_directory):
        """Run `rail-gis detect` with its defaults, and return the detections by image path."""
        output = self.output_directory / "detections.json"
        rail_gis.detect(model_name, image_directory, output, models=self.models)
        images = read_coco(output, load_model(model_name, self.models).card.classes)
        return {image_directory / name: image.detections for name, image in images.items()}


def match_pairs(costs, max_cost):
    """Return the row and column indices of the cheapest one-to-one matches that cost less than `max_cost`."""
    rows, columns = linear_sum_assignment(np.fmin(costs, max_cost))
    is_match = costs[rows, columns] < max_cost
    return rows[is_match], columns[is_match]
