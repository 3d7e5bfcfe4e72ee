import numpy as np
import pandas as pd
import pytest

from rail_gis.schema.asset_classes import FAULTS
from rail_gis.vehicle.fasteners.passes import PassAligner, compute_pass_numbers

SLEEPERS_M = 0.6 * np.arange(100)


def make_boxes(camera, error_m=0.0, faulty_sleepers=(), sleepers=slice(None)):
    noise_m = np.random.default_rng(camera).normal(0, 0.01, len(SLEEPERS_M))
    boxes = pd.DataFrame({"measure_m": SLEEPERS_M + error_m + noise_m, "pass": 0})
    boxes = boxes.assign(
        camera=camera, rail="left", side="field", is_complete=True, **dict.fromkeys(FAULTS, -5.0)
    )
    boxes.loc[list(faulty_sleepers), "missing_clip"] = 6.0
    return boxes[sleepers]


@pytest.mark.parametrize(
    ("error_m", "faulty_sleepers"),
    [(0.18, []), (-0.27, []), (0.3, [40]), (-0.45, [40]), (0.6, [7, 40]), (np.linspace(-0.4, 0.5, 100), [])],
)
def test_pass_aligner_shifts_second_camera_onto_same_sleepers(error_m, faulty_sleepers):
    aligner = PassAligner()
    boxes = aligner.append_aligned(None, make_boxes(0, 0, faulty_sleepers))
    boxes = aligner.append_aligned(boxes, make_boxes(1, error_m, faulty_sleepers))
    assert boxes["measure_m"].to_numpy() == pytest.approx(np.tile(SLEEPERS_M, 2), abs=0.06)
    assert aligner.max_shift_m == pytest.approx(np.abs(error_m).max(), abs=0.04)


def test_pass_aligner_keeps_shift_beyond_shared_sleepers():
    aligner, boxes = PassAligner(), None
    for camera, error_m, sleepers in [(0, 0, slice(20)), (1, 0.25, slice(50)), (1, 0.25, slice(50, None))]:
        boxes = aligner.append_aligned(boxes, make_boxes(camera, error_m, sleepers=sleepers))
    assert boxes.query("camera == 1")["measure_m"].to_numpy() == pytest.approx(SLEEPERS_M, abs=0.06)


def test_compute_pass_numbers_counts_reversals_but_not_standstill_noise():
    measure_m = np.array([0, 1, 2, 1.99, 2.01, 3, 2, 1, 1, 2])
    assert compute_pass_numbers(measure_m).tolist() == [0, 0, 0, 0, 0, 0, 1, 1, 1, 2]
