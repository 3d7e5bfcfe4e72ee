"""Distances measured in the images, and their fusion with a GNSS log."""

from datetime import UTC, datetime, timedelta

import cv2
import geopandas as gpd
import numpy as np
import pytest
from pyproj import CRS
from scipy.signal import find_peaks

from rail_gis import RailGisError, load_routes, process_run
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import read_layer
from rail_gis.simulation.alignment import Alignment
from rail_gis.simulation.vehicle.trolley_run import sample_walk, simulate_trolley_run, write_gpx
from rail_gis.vehicle.ground_tracking import track_ground
from rail_gis.vehicle.odometry.frame_positions import locate_frames
from rail_gis.vehicle.odometry.image_fusion import ImageMotion
from rail_gis.vehicle.odometry.log_reader import read_log, select_camera_log
from rail_gis.vehicle.recording import open_recordings
from rail_gis.vehicle.run_config import RunConfig
from rail_gis.vision.video import VideoReader

FRAME_RATE = 5
CAMERA = {"name": "top", "frames": "top", "sees": "fasteners", "rail": "both", "forward": "up"}


def make_config(directory, odometry, *cameras):
    settings = {"route": "R", "track": "1", "track_offset_m": 0, "facing": "rising", "odometry": odometry}
    cameras = [CAMERA | {"frame_length_m": 1.3} | camera for camera in cameras]
    return RunConfig.model_validate(settings | {"folder": directory, "camera": cameras})


def locate_walk(directory, *clock_errors_s, image_scale=1.0):
    """Return the true measures of a walk of 200 m, and each camera's positions from a GPX track."""
    rng, alignment = np.random.default_rng(1), Alignment(1, 200)
    along_m = sample_walk(rng, 200, FRAME_RATE)
    write_gpx(directory / "a.gpx", rng, alignment, along_m, FRAME_RATE, 3)
    route = Route.from_line("R", CRS(25832), alignment.to_grid(np.arange(-100, 400, 5)), km_from=0)
    start = datetime(2026, 5, 12, 9, 30, tzinfo=UTC)
    cameras = [
        {"name": str(error_s), "fps": FRAME_RATE, "start_time": start + timedelta(seconds=error_s)}
        for error_s in clock_errors_s
    ]
    numbers = [np.arange(len(along_m))] * len(cameras)
    motions = [ImageMotion(image_scale * np.diff(along_m, prepend=np.nan), FRAME_RATE)] * len(cameras)
    return 100 + along_m, list(
        locate_frames(make_config(directory, "a.gpx", *cameras), numbers, route, motions)
    )


@pytest.mark.parametrize("image_scale", [1, 0.5, -1])
def test_locate_frames_solves_clock_offset_and_image_scale(tmp_path, image_scale):
    true_m, (positions,) = locate_walk(tmp_path, 12, image_scale=image_scale)
    assert (np.abs(positions.measure_m - true_m) < positions.accuracy_m).all()
    assert positions.accuracy_m.max() < 12
    assert np.diff(positions.measure_m) == pytest.approx(np.diff(true_m), abs=0.03)
    assert "their times need -1" in positions.warnings[0]


def test_locate_frames_aligns_second_camera_to_first(tmp_path):
    _, (first, second) = locate_walk(tmp_path, 2, -3)
    assert second.measure_m == pytest.approx(first.measure_m, abs=0.1)


def test_locate_frames_raises_when_clock_offset_exceeds_search_range(tmp_path):
    with pytest.raises(RailGisError, match=r"does not match.*`start_time`"):
        locate_walk(tmp_path, 100)


def test_offset_error_covers_misaligned_fastener_cameras(tmp_path):
    run = make_config(tmp_path, "a.gpx", {}, {"name": "second", "offset_accuracy_m": 0.01})
    assert [run.get_offset_error_m(camera) for camera in run.cameras] == [1.9, 0.01]


def test_track_ground_follows_stop_and_reversing_past_static_part():
    rng = np.random.default_rng(0)
    ground = cv2.GaussianBlur(rng.integers(0, 256, (400, 224), np.uint8), (0, 0), 1.5)
    tops = np.cumsum([200, -5, -9, -30, -30, -6, 0, 0, 0, 1, 4, 8, 8])
    images = [np.vstack([ground[top : top + 100], ground[-26:]]) for top in tops]
    images[4] = None
    steps_px = np.array(list(track_ground(images)))
    assert np.isnan(steps_px[0]).all()
    assert np.cumsum(steps_px[1:, 1])[4:] == pytest.approx(200 - tops[5:], abs=1)


def test_track_ground_passes_each_sleeper_once_in_real_video(real_data):
    reader = VideoReader(real_data / "sleeper-video/03012016.mp4")
    frames = reader.read_frames(range(reader.frame_count))
    images = [cv2.resize(frame[..., 1], (224, 126), interpolation=cv2.INTER_AREA) for frame in frames]
    steps_px = np.array(list(track_ground(images)))[:, 1]
    assert np.isfinite(steps_px[1:]).all()
    # A sleeper is a band without the ballast's texture. Each frame adds its rows at its tracked position.
    tops = (np.nansum(steps_px) - np.nancumsum(steps_px)).round().astype(int)
    rows = (tops - tops.min())[:, None] + np.arange(126)
    texture = np.abs(np.diff(np.array(images, float)[:, :, 50:174])).mean(axis=2)
    profile = np.bincount(rows.ravel(), texture.ravel()) / np.bincount(rows.ravel())
    sleepers_px, _ = find_peaks(-cv2.GaussianBlur(profile, (0, 0), 4).ravel(), prominence=profile.std())
    assert len(sleepers_px) == 6, sleepers_px
    assert np.diff(sleepers_px) == pytest.approx(np.median(np.diff(sleepers_px)), rel=0.3)


def test_open_recordings_times_gopro_video_by_its_own_log(real_data):
    run = make_config(real_data / "telemetry", "gopro-max.mp4", {"frames": "gopro-max.mp4"})
    (recording,) = open_recordings(run)
    assert (recording.camera.start_time, recording.camera.fps) == pytest.approx((0, 29.97), abs=0.01)
    assert select_camera_log(recording.camera, read_log(run)).ticks[-1] == pytest.approx(10.5, abs=0.1)


def test_read_log_recognizes_nmea_by_content(real_data):
    run = make_config(real_data / "telemetry", "nmea4.log", {})
    assert read_log(run).cells["time"].tolist() == ["2021-03-06 10:36:07.000000Z"]


def test_process_run_counts_each_fastener_of_trolley_video_once(tmp_path):
    run, inventory = tmp_path / "run", tmp_path / "inventory.gpkg"
    simulate_trolley_run(run, 1, length_m=8, frame_rate=10)
    truth = gpd.read_file(run / "truth.gpkg")
    load_routes(run / "route.geojson", inventory)
    process_run(run, inventory)
    fasteners = read_layer(inventory, "fasteners")
    assert len(fasteners) == pytest.approx(len(truth), abs=4)  # a sleeper may be cut by the last frame
    assert fasteners["condition"].eq("normal").all()
    assert 1000 * abs(fasteners["km"].mean() - truth["km"].mean()) < fasteners["accuracy_m"].min()
