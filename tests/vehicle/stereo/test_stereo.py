import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from rail_gis import RailGisError, calibrate, load_routes, process_run
from rail_gis.cli import app
from rail_gis.inventory.repository import read_layer
from rail_gis.simulation.textures import generate_noise_tile
from rail_gis.simulation.vehicle.fastener_run import Mount, simulate_fastener_run
from rail_gis.simulation.vehicle.trackbed_renderer import Trackbed
from rail_gis.vehicle.fasteners.camera_mount import CameraMount
from rail_gis.vehicle.frame_sources import FrameTransform
from rail_gis.vehicle.run_config import CameraConfig
from rail_gis.vehicle.stereo.matching import triangulate_boxes
from rail_gis.vehicle.stereo.rig import Rig, StereoIntrinsics, read_rig

LENS = StereoIntrinsics(size_px=(320, 240), focal_px=(400, 400), centre_px=(159.5, 119.5))
TEXTURE = np.clip(128 + 40 * generate_noise_tile(1.0), 0, 255).astype(np.uint8)
BOARD = {"corners": (8, 6), "square_mm": 20}  # it looks the same upside down
CHESS = np.pad(np.kron(np.indices((7, 9)).sum(axis=0) % 2, np.ones((20, 20))), 20, constant_values=1) * 255


def render_pair(rig, image, rotation_deg=(0, 0, 0), depth_m=1.0, metres_per_px=0.002):
    """Render both cameras' photos of a planar image in front of the left one."""
    axes = Rotation.from_euler("xyz", rotation_deg, degrees=True).as_matrix()[:, :2] * metres_per_px
    plane = np.column_stack([axes, (0, 0, depth_m) - axes @ image.shape[::-1] / 2])
    moved = Rotation.from_rotvec(rig.rotation_rad).as_matrix() @ plane + np.outer(
        rig.translation_m, (0, 0, 1)
    )
    return [
        cv2.warpPerspective(image, LENS.matrix @ projection, LENS.size_px, borderValue=128)
        for projection in (plane, moved)
    ]


def make_rig(translation_m, rotation_rad=(0, 0, 0)):
    return Rig(left=LENS, right=LENS, translation_m=translation_m, rotation_rad=rotation_rad)


@pytest.mark.parametrize(
    "rig",
    [
        make_rig((-0.1, 0, 0)),
        make_rig((0.1, 0, 0)),
        make_rig((0, -0.1, 0)),
        make_rig((-0.1, 0.01, 0.01), (0.02, 0.1, 0.1)),
    ],
    ids=["parallel", "swapped", "one above the other", "converging"],
)
def test_triangulate_boxes_supports_any_rig_orientation(rig):
    boxes = np.array([[150, 110, 170, 130], [100, 70, 130, 110.0]])
    located = triangulate_boxes(rig, *render_pair(rig, TEXTURE, depth_m=0.93), boxes, (0.7, 1.3))
    assert located == pytest.approx(0.93 * np.array([[0, 0, 1], [-45 / 400, -30 / 400, 1]]), abs=0.004)


@pytest.mark.parametrize(
    ("image", "range_m"),
    [(TEXTURE * 0 + 90, (0.7, 1.3)), (np.tile(TEXTURE[:, :8], 96), (0.7, 1.3)), (TEXTURE, (1.5, 3))],
    ids=["blank", "repeating", "out of range"],
)
def test_triangulate_boxes_returns_nan_when_match_uncertain(image, range_m):
    rig = make_rig((-0.1, 0, 0))
    assert np.isnan(
        triangulate_boxes(rig, *render_pair(rig, image), np.array([[140, 100, 180, 140.0]]), range_m)
    ).all()


@pytest.fixture(scope="module")
def boards(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("boards"), np.random.default_rng(0)
    for number in range(8):
        rotation_deg = (*rng.uniform(-30, 30, 2), rng.uniform(-10, 10))
        pair = render_pair(
            make_rig((-0.04, 0, 0)), cv2.blur(np.uint8(CHESS), (3, 3)), rotation_deg, 0.45, 0.001
        )
        for side, pixels in zip(("Left", "Right"), pair, strict=True):
            cv2.imwrite(directory / f"{side}_{number}.png", pixels)
    return directory


def test_calibrate_skips_unpaired_and_inconsistent_photos(boards, tmp_path):
    for side in ("Left", "Right"):
        (tmp_path / side).mkdir()
        for number in range(8):
            shutil.copy(boards / f"{side}_{number}.png", tmp_path / side / f"IMG_{number}.png")
    shutil.copy(tmp_path / "Right/IMG_1.png", tmp_path / "Right/IMG_0.png")
    shutil.copy(tmp_path / "Left/IMG_1.png", tmp_path / "Left/IMG_9.png")

    result = calibrate(tmp_path / "Left", tmp_path / "rig.json", right=tmp_path / "Right", **BOARD)

    assert [skip.item for skip in result.skipped] == ["IMG_9.png", "IMG_0.png"]
    assert read_rig(tmp_path / "rig.json").translation_m == pytest.approx((-0.04, 0, 0), abs=0.002)
    assert result.square_error_mm < 0.3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"corners": (9, 7)}, "try 8x6"),
        ({"corners": (2, 6)}, "at least 3"),
        ({"square_mm": 0.02}, "millimetres"),
    ],
)
def test_calibrate_raises_when_board_parameters_wrong(boards, tmp_path, change, cause):
    with pytest.raises(RailGisError, match=cause):
        calibrate(boards, tmp_path / "rig.json", **BOARD | change)
    assert not (tmp_path / "rig.json").exists()


def test_calibrate_raises_when_photos_or_output_invalid(boards, tmp_path):
    with pytest.raises(RailGisError, match="is not a calibration"):
        calibrate(boards, boards / "Left_0.png", **BOARD)
    for number in range(5):
        for side in ("Left", "Right"):
            shutil.copy(boards / f"{side}_0.png", tmp_path / f"{side}{number}.png")
    with pytest.raises(RailGisError, match="faces the same way"):
        calibrate(tmp_path, tmp_path / "rig.json", **BOARD)
    for path in tmp_path.glob("Right*"):
        path.unlink()
    with pytest.raises(RailGisError, match="which camera"):
        calibrate(tmp_path, tmp_path / "rig.json", **BOARD)


def test_calibrate_matches_reference_on_real_photos(real_data, tmp_path):
    options = ["-o", str(tmp_path / "rig.json"), "--corners", "9 X 6", "--square-mm", "25", "--json"]
    printed = CliRunner().invoke(app, ["calibrate", str(real_data / "stereo/chessboard"), *options]).stdout
    result = json.loads(printed.splitlines()[-1])
    assert result["pairs"] == 13
    assert result["square_error_mm"] < 0.5
    assert result["focal_px"][0] == pytest.approx(535.9, rel=0.01)


@pytest.mark.parametrize(
    ("forward", "ahead_px"),
    [("up", (160, 20)), ("down", (160, 220)), ("left", (60, 120)), ("right", (260, 120))],
)
def test_camera_mount_rotates_calibrated_rays_with_frames(forward, ahead_px):
    camera = CameraConfig(
        name="a", frames="a", sees="fasteners", rail="left", forward=forward, frame_length_m=1, height_m=0.86
    )
    framing = FrameTransform.from_camera(camera, LENS.size_px, 0.01)
    along_px = LENS.size_px[forward in ("up", "down")]
    box = np.tile(np.multiply(framing.size, (0.5, 0.5 - 100 / along_px)), (1, 2))
    point_m = 0.9 * LENS.pixel_to_ray(np.array([ahead_px]) - 0.5)
    mount = CameraMount(camera, framing, LENS)
    assert mount.compute_positions_m(box, point_m)[0] == pytest.approx([0, -0.225, -0.04])
    assert mount.compute_positions_m(box, point_m * np.nan)[0] == pytest.approx(
        [0, -0.25, np.nan], nan_ok=True
    )


def simulate_stereo_run(directory, mount):
    bed = replace(Trackbed.sample_random(np.random.default_rng(3)), spacing_mm=600)
    simulate_fastener_run(directory / "run", 1, bed, mount, 3, fault_fraction=0)
    load_routes(directory / "run/route.geojson", directory / "a.gpkg")
    return directory / "run", directory / "a.gpkg"


@pytest.mark.parametrize(
    ("mount", "added", "height_m"),
    [
        (Mount(400, 1.0, 0.8, baseline_m=0.12), "", -0.145),
        (Mount(400, 0.8, 0.8, tilt_deg=20, baseline_m=0.12), "", -0.145),
        (Mount(300, 0.8, 0.8, tilt_deg=20), "", np.nan),
        (Mount(300, 1.0, 0.8), "fastener_height_m = -0.145", -0.145),
    ],
    ids=["stereo", "stereo at a slant", "one camera at a slant", "one camera and a stated height"],
)
def test_process_run_computes_fastener_track_coordinates(tmp_path, mount, added, height_m):
    run, inventory = simulate_stereo_run(tmp_path, mount)
    (run / "run.toml").write_text((run / "run.toml").read_text() + added)
    (run / "right/000001.jpg").unlink(missing_ok=True)

    assert not process_run(run, inventory).warnings

    located = read_layer(inventory, "fasteners").query("views > 0")
    assert len(located) >= 8
    assert located["lateral_m"].tolist() == pytest.approx(
        np.where(located["side"] == "field", 0.862, 0.638), abs=0.015
    )
    assert located["height_m"].astype(float).median() == pytest.approx(height_m, abs=0.015, nan_ok=True)
    assert np.abs((located["measure_m"] + 0.3) % 0.6 - 0.3).max() < 0.03


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("run.toml", "height_m = 0.8", "", "add height_m"),
        ("run.toml", "rig.json", "other.json", "rail-gis calibrate"),
        ("run.toml", '"right", cal', '"left", cal', "its own stereo partner"),
        ("run.toml", "calibration =", "calibraton =", "did you mean calibration"),
        ("rig.json", "[100, 100]", "[200, 200]", "Calibrate at the size"),
        ("rig.json", "-0.12", "0", "side by side"),
    ],
)
def test_process_run_raises_when_stereo_config_invalid(tmp_path, file, old, new, cause):
    run, inventory = simulate_stereo_run(tmp_path, Mount(100, 1.0, 0.8, baseline_m=0.12))
    (run / file).write_text((run / file).read_text().replace(old, new))
    with pytest.raises(RailGisError, match=cause):
        process_run(run, inventory)
