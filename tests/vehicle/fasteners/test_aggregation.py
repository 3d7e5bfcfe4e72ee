"""Fastener aggregation through the whole pipeline, with coloured squares for fasteners."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pandas as pd
import pytest
from pyproj import CRS

from rail_gis import RailGisError, process_run
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import read_layer, store_routes, store_survey
from rail_gis.simulation.vehicle.trackbed_renderer import Trackbed, render_trackbed
from rail_gis.vehicle import pipeline, recording
from rail_gis.vehicle.fasteners import localization
from rail_gis.vehicle.fasteners.illumination import equalize_illumination
from rail_gis.vehicle.fasteners.localization import CONDITIONS
from rail_gis.vehicle.fasteners.refinement import refine_classification
from rail_gis.vision.detections import Detections
from rail_gis.vision.model import load_model
from rail_gis.vision.model_card import ModelCard

ROUTE = Route.from_line("A", CRS(25832), [(500_000, 5_600_000), (500_000, 5_601_000)], km_from=7.0)
SEATS = {
    ("left", "field"): -0.87,
    ("left", "gauge"): -0.63,
    ("right", "gauge"): 0.63,
    ("right", "field"): 0.87,
}
SLEEPERS_M = 100.3 + 0.6 * np.arange(30)
CENTRES_M = 101 + 1.5 * np.arange(12)  # of frames 2 m long
FAULTS = {(4, "left", "field"): 1, (5, "left", "gauge"): 2, (6, "left", "field"): 1, (5, "right", "field"): 3}
BURIED = {(12, "right", "gauge"), *((sleeper, *seat) for sleeper in (0, 20, 21, 22) for seat in SEATS)}


@dataclass
class SquareModel:
    """Finds bright squares. Their blue level is the class."""

    card = ModelCard(
        name="fasteners", classes=CONDITIONS, metres_per_px=0.01, plain_image_px=640, threshold=0.5
    )
    key, weights = "squares", Path("squares.onnx")
    frame_count: int = 0

    def detect_objects(self, pixels):
        self.frame_count += len(pixels) == 200  # a full frame, or its search regions
        _, _, stats, centres = cv2.connectedComponentsWithStats(pixels[..., 2] // 200)
        corner, size = stats[1:, :2], stats[1:, 2:4]
        classes = [pixels[int(y), int(x), 0] // 60 for x, y in centres[1:]]
        return Detections(
            np.hstack([corner, corner + size]) * 1.0, np.full(len(size), 0.9), np.eye(4)[classes]
        )


@pytest.fixture
def model(monkeypatch):
    square_model = SquareModel()
    monkeypatch.setattr(recording, "load_model", lambda *_: square_model)
    return square_model


@pytest.fixture
def inventory(tmp_path):
    store_routes(tmp_path / "inventory.gpkg", [ROUTE])
    return tmp_path / "inventory.gpkg"


def get_seat_offset_m(seat, rail_offset_m):
    return SEATS[seat] + np.sign(SEATS[seat]) * (rail_offset_m - 0.75)


def write_run(
    directory,
    centres_m=CENTRES_M,
    facing="rising",
    forward="up",
    off_centre_m=0.0,
    cameras=("both",),
    rail_offset_m=0.75,
):
    ahead = 1 if facing == "rising" else -1
    settings = f'route = "A"\ntrack = "1"\ntrack_offset_m = 2\ndate = 2026-05-12\nfacing = "{facing}"\n'
    for name in cameras:
        (directory / name).mkdir(parents=True)
        camera_offset_m = ahead * rail_offset_m * {"both": 0, "left": -1, "right": 1}[name] + off_centre_m
        settings += f'[[camera]]\nname = "{name}"\nframes = "{name}"\nsees = "fasteners"\nrail = "{name}"\n'
        settings += f'frame_length_m = 2\nforward = "{forward}"\n'
        for number, centre_m in enumerate(centres_m):
            pixels = np.repeat(np.linspace(70, 130, 200 * 240, dtype=np.uint8), 3).reshape(200, 240, 3)
            for sleeper, sleeper_m in enumerate(SLEEPERS_M):
                for seat in SEATS:
                    if (sleeper, *seat) not in BURIED:
                        x, y = (
                            round(120 + 100 * (get_seat_offset_m(seat, rail_offset_m) - camera_offset_m)),
                            round(100 - 100 * (sleeper_m - centre_m)),
                        )
                        blue = 30 + 60 * FAULTS.get((sleeper, *seat), 0)
                        cv2.rectangle(pixels, (x - 5, y - 6), (x + 4, y + 5), (blue, 0, 255), -1)
            quarter_turns = {"up": 0, "left": 1, "down": 2, "right": 3}[forward] + 2 * (ahead < 0)
            cv2.imwrite(str(directory / name / f"{number}.png"), np.rot90(pixels, quarter_turns))
    (directory / "run.toml").write_text(settings)
    rows = [f"{number},{7 + centre_m / 1000:.6f}" for number, centre_m in enumerate(centres_m)]
    (directory / "odometry.csv").write_text("\n".join(["frame,km", *rows]))
    return directory


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"facing": "falling", "centres_m": CENTRES_M[::-1]},
        {"forward": "left", "off_centre_m": 0.15},
        {"forward": "right", "facing": "falling", "cameras": ("both", "left", "right")},
        {"forward": "down", "centres_m": CENTRES_M[[0, 1, 2, 3, 3, 3, 2, 1, *range(2, 12)]]},
    ],
    ids=["default", "against the km", "off centre", "three cameras", "stopping and reversing"],
)
def test_process_run_counts_every_fastener_once(tmp_path, inventory, model, options):
    result = process_run(write_run(tmp_path / "run", **options), inventory)

    fasteners = (
        read_layer(inventory, "fasteners").query("sleeper <= 30").set_index(["sleeper", "rail", "side"])
    )
    assert len(fasteners) == 120
    assert not result.warnings
    for (sleeper, rail, side), row in fasteners.iterrows():
        seat_key = (sleeper - 1, rail, side)
        assert row["condition"] == (
            "not_assessable" if seat_key in BURIED else CONDITIONS[FAULTS.get(seat_key, 0)]
        )
        assert row["km"] == pytest.approx(7 + SLEEPERS_M[sleeper - 1] / 1000, abs=2e-5)
        assert row.geometry.x == pytest.approx(500_002 + SEATS[rail, side], abs=0.02)
        assert seat_key in BURIED or row["lateral_m"] == pytest.approx(SEATS[rail, side], abs=0.02)
    faults = fasteners.query("consecutive_faults > 0")
    assert faults["consecutive_faults"].droplevel("side").to_dict() == {
        **{(sleeper, "left"): 3 for sleeper in (5, 6, 7)},
        (6, "right"): 1,
    }
    assert "one of 3 in a row, km 7.112 to 7.11" in fasteners.loc[(22, "left", "field"), "review_reason"]
    assert set(read_layer(inventory, "observations").dropna(subset="crop")["asset_id"]) == set(
        faults["asset_id"]
    )


@pytest.mark.parametrize(
    ("gauge_mm", "rail_offset_m", "cameras"),
    [(1000, 0.5325, ("both",)), (1000, 0.5325, ("left", "right")), (1676, 0.8705, ("both",))],
)
def test_process_run_locates_fasteners_by_route_gauge(tmp_path, model, gauge_mm, rail_offset_m, cameras):
    inventory = tmp_path / "inventory.gpkg"
    store_routes(inventory, [replace(ROUTE, gauge_mm=gauge_mm)])
    run = write_run(tmp_path / "run", CENTRES_M[:5], cameras=cameras, rail_offset_m=rail_offset_m)

    assert not process_run(run, inventory).warnings

    fasteners = read_layer(inventory, "fasteners").query("views > 0")
    expected_m = [
        get_seat_offset_m(seat, rail_offset_m)
        for seat in zip(fasteners["rail"], fasteners["side"], strict=True)
    ]
    assert len(fasteners) == 47
    assert fasteners["lateral_m"].tolist() == pytest.approx(expected_m, abs=0.02)
    assert (fasteners.geometry.x - 500_002).tolist() == pytest.approx(expected_m, abs=0.02)


def test_process_run_raises_when_rail_spacing_contradicts_route_gauge(tmp_path, model):
    inventory = tmp_path / "inventory.gpkg"
    store_routes(inventory, [replace(ROUTE, gauge_mm=1000)])
    with pytest.raises(RailGisError, match=r"1\.50 m apart, not 1\.06 m.*--gauge-mm"):
        process_run(write_run(tmp_path / "run", CENTRES_M[:3]), inventory)


def test_process_run_finishes_inference_before_storing(tmp_path, inventory, model, monkeypatch):
    def store_without_model(path, survey):
        monkeypatch.delattr(type(model), "detect_objects")
        assert survey.images == 3
        return store_survey(path, survey)

    monkeypatch.setattr(pipeline, "store_survey", store_without_model)
    assert process_run(write_run(tmp_path / "run", CENTRES_M[:3]), inventory).assets["fasteners"] > 20


@pytest.mark.parametrize("interval_m", [2.0, 3.7])
def test_process_run_is_invariant_to_interval_length(tmp_path, inventory, model, monkeypatch, interval_m):
    run, reference = write_run(tmp_path / "run"), shutil.copy(inventory, tmp_path / "whole.gpkg")
    process_run(run, reference)
    monkeypatch.setattr("rail_gis.vehicle.spill_buffer.INTERVAL_M", interval_m)
    monkeypatch.setattr("rail_gis.vehicle.fasteners.aggregation._CONTEXT_M", 5.0)
    process_run(run, inventory)

    fields = ["sleeper", "rail", "side", "condition", "consecutive_faults", "views", "measure_m"]
    expected, fasteners = (
        read_layer(path, "fasteners")[fields].sort_values(fields, ignore_index=True)
        for path in (reference, inventory)
    )
    pd.testing.assert_frame_equal(fasteners, expected, atol=0.01)
    covered = [
        read_layer(path, "coverage").eval("measure_to_m - measure_from_m").sum()
        for path in (reference, inventory)
    ]
    assert covered[0] == pytest.approx(covered[1], abs=0.05)


def test_process_run_skips_only_unusable_frames(tmp_path, inventory, model):
    run = write_run(tmp_path / "run", [*CENTRES_M, 5000])
    (run / "both/5.png").write_bytes((run / "both/5.png").read_bytes()[:300])
    cv2.imwrite(str(run / "both/10.png"), np.full((200, 240, 3), 3, np.uint8))

    result = process_run(run, inventory)

    reasons = dict(read_layer(inventory, "skipped")[["item", "reason"]].to_numpy())
    assert reasons.keys() == {"both/5.png", "both/10.png", "both/12.png"}
    assert "truncated" in reasons["both/5.png"]
    assert "dark" in reasons["both/10.png"]
    assert result.images == 10
    assert "3 of 13 images could not be used" in result.warnings[-1]
    assert set(read_layer(inventory, "fasteners").query("115.6 < measure_m < 116.4")["condition"]) == {
        "not_assessable"
    }
    assert read_layer(inventory, "coverage").query("measure_from_m < 116 < measure_to_m").empty


def test_process_run_warns_when_no_fastener_detected(tmp_path, inventory, model):
    result = process_run(write_run(tmp_path / "run", CENTRES_M + 500), inventory)
    assert "No fastener was found" in result.warnings[0]
    assert read_layer(inventory, "coverage").empty


def test_process_run_resumes_from_cache_after_interrupt(tmp_path, inventory, model):
    def interrupt_storing(stage, done, total):
        if stage == "Storing":
            raise KeyboardInterrupt

    run = write_run(tmp_path / "run")
    with pytest.raises(KeyboardInterrupt):
        process_run(run, inventory, progress=interrupt_storing)
    detected_count = model.frame_count
    assert detected_count >= process_run(run, inventory).images == 12
    assert model.frame_count == detected_count
    assert not list(tmp_path.glob(".*.work"))


def test_process_run_raises_when_route_not_loaded(tmp_path, model):
    with pytest.raises(RailGisError, match="rail-gis route"):
        process_run(write_run(tmp_path / "run", CENTRES_M[:1]), tmp_path / "new.gpkg")
    assert not (tmp_path / "new.gpkg").exists()


def test_equalize_illumination_brightens_only_shadows():
    bright = np.random.default_rng(0).integers(80, 140, (400, 400, 3), np.uint8)
    shaded = bright.copy()
    shaded[:, :200] //= 4
    assert equalize_illumination(bright) is bright
    assert equalize_illumination(shaded)[:, 170:190].mean() == pytest.approx(110, abs=10)
    assert equalize_illumination(shaded, otsu=False)[:, 170:190].mean() < 70


def test_refine_classification_corrects_wrong_class():
    model, bed = load_model("fasteners"), Trackbed.sample_random(np.random.default_rng(3))
    pixels, xyxy, _ = render_trackbed(bed, 0, lambda *_: "normal", (400, 250), (200, 150), 3.5)
    wrong = Detections(xyxy, np.ones(len(xyxy)), np.tile([0.1, 0.7, 0.1, 0.1], (len(xyxy), 1)))
    assert refine_classification(model, pixels, wrong, np.array([1])).class_id.tolist() == [1, 0]


@pytest.mark.parametrize("cameras", [("both", "left"), ("left", "right")])
def test_process_run_counts_fasteners_once_when_camera_offset_wrong(tmp_path, inventory, model, cameras):
    run = write_run(tmp_path / "run", cameras=cameras)
    (run / "run.toml").write_text((run / "run.toml").read_text() + "offset_m = 0.25\n")
    result = process_run(run, inventory)
    fasteners = read_layer(inventory, "fasteners").query("sleeper <= 30")
    assert (len(fasteners), fasteners["measure_m"].max()) == (120, pytest.approx(SLEEPERS_M[-1], abs=0.03))
    assert fasteners["condition"].str.startswith("missing").sum() == len(FAULTS)
    assert any("`offset_m`" in warning for warning in result.warnings)


@pytest.mark.parametrize("order", [1, -1], ids=["in date order", "later run first"])
@pytest.mark.parametrize("first_frame", [0, 4], ids=["whole run", "last part"])
def test_process_run_reports_not_covered_when_frames_show_no_track(
    tmp_path, inventory, model, first_frame, order
):
    earlier, later = write_run(tmp_path / "earlier"), write_run(tmp_path / "later")
    (later / "run.toml").write_text((later / "run.toml").read_text().replace("2026", "2027"))
    rng = np.random.default_rng(0)
    for number in range(first_frame, len(CENTRES_M)):
        pixels = cv2.resize(rng.integers(40, 160, (20, 24, 3), np.uint8), (240, 200))
        if number in (1, 3, 8, 10):  # a false missing clip beside the left rail
            pixels[94:106, 28:38] = (90, 0, 255)
        cv2.imwrite(str(later / "both" / f"{number}.png"), pixels)
    for run in (earlier, later)[::order]:
        process_run(run, inventory)

    fasteners, changes = read_layer(inventory, "fasteners"), read_layer(inventory, "changes")
    assert set(fasteners["presence"]) == {"present"}
    assert fasteners["condition"].str.startswith("missing").sum() == len(FAULTS)
    assert set(changes["change"]) == {"not_covered"}
    assert set(changes["rail"]) == {"left", "right"}


def test_process_run_accepts_nothing_and_warns_once_when_images_novel(
    tmp_path, inventory, model, monkeypatch
):
    reference = SimpleNamespace(compute_novelty=lambda crops: np.full(len(crops), 2.0))
    monkeypatch.setattr(localization, "load_novelty_reference", lambda _: reference)
    (warning,) = process_run(write_run(tmp_path / "run"), inventory).warnings
    assert "unlike those that the model was trained on" in warning
    fasteners = read_layer(inventory, "fasteners")
    assert set(fasteners["status"]) == {"review"}
    assert set(fasteners["condition"]) == {
        "not_assessable",
        *(CONDITIONS[index] for index in FAULTS.values()),
    }
