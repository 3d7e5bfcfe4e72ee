"""Score calibration and matching on real stereo pairs: `python benchmarks/stereo.py DATA`."""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from rail_gis import calibrate
from rail_gis.vehicle.stereo.matching import triangulate_boxes
from rail_gis.vehicle.stereo.rig import Rig, StereoIntrinsics

FOCAL_PX, CENTRE_PX, CENTRES_APART_PX, BASELINE_M = 994.978, (311.193, 254.877), 31.086, 0.193001
POINTS, HALF_PX, RANGE_M = 1000, 5.5, (1.5, 6.0)


def compute_depth_errors(directory):
    """Return the relative error at each corner point whose true depth is known; NaN where unmatched."""
    left, right = (
        cv2.imread(directory / f"motorcycle_{side}.png", cv2.IMREAD_GRAYSCALE) for side in ("left", "right")
    )
    true_m = FOCAL_PX * BASELINE_M / (np.load(directory / "motorcycle_disp.npz")["arr_0"] + CENTRES_APART_PX)
    lenses = {
        side: StereoIntrinsics(
            size_px=left.shape[::-1], focal_px=(FOCAL_PX,) * 2, centre_px=np.add(CENTRE_PX, (x, 0)).tolist()
        )
        for side, x in (("left", 0), ("right", CENTRES_APART_PX))
    }
    points = (
        cv2.goodFeaturesToTrack(left, POINTS, 0.01, 7, mask=np.uint8(true_m > 0)).reshape(-1, 2).astype(int)
    )
    boxes = np.hstack([points - HALF_PX, points + HALF_PX]) + 0.5
    points_m = triangulate_boxes(
        Rig(**lenses, translation_m=(-BASELINE_M, 0, 0)), left, right, boxes, RANGE_M
    )
    return np.abs(points_m[:, 2] / true_m[points[:, 1], points[:, 0]] - 1)


def main(data):
    with tempfile.TemporaryDirectory() as scratch:
        print(calibrate(data / "stereo/chessboard", Path(scratch) / "rig.json", corners=(9, 6), square_mm=25))
    errors = compute_depth_errors(data / "stereo/motorcycle")
    matched = errors[~np.isnan(errors)]
    print(
        f"Motorcycle: {len(matched)} of {len(errors)} points matched, depth off by {np.median(matched):.2%} "
        f"at the median, {np.median(np.nan_to_num(errors, nan=1)):.2%} with the unmatched counted as wrong; "
        f"{np.mean(matched > 0.05):.1%} are over 5 % off"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
