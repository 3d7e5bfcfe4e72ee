"""Flights of rendered photos. Most tests import the true boxes, to test the geometry without the models."""

import json
import re
import shutil

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.transform import from_origin
from scipy.spatial import KDTree

import rail_gis
from rail_gis import RailGisError
from rail_gis.drone.flight_warnings import warn_low_detection_count
from rail_gis.inventory.repository import read_layer
from rail_gis.simulation.aerial.flight import GROUND_M


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    directory = tmp_path_factory.mktemp("drone") / "flight"
    rail_gis.simulate_flight(directory, 2, length_m=75, megapixels=3)
    return directory


@pytest.fixture
def flight(rendered, tmp_path):
    return shutil.copytree(rendered, tmp_path / "flight")


def run_survey(flight, **options):
    inventory = flight.with_name("inventory.gpkg")
    options = {"detections": flight / "labels.json", "crs": "EPSG:25832"} | options
    return rail_gis.process_flight(flight, inventory, **options), inventory


def get_xyz(frame):
    return frame.get_coordinates(include_z=True).to_numpy()


def compute_errors_m(flight, inventory, layer, statuses=("detected", "review")):
    """Return each asset's horizontal error, after asserting a one-to-one match with the ground truth."""
    true, assets = gpd.read_file(flight / "truth.gpkg", layer=layer), read_layer(inventory, layer)
    assets = assets[assets["status"].isin(statuses)]
    _, nearest = KDTree(get_xyz(true)).query(
        get_xyz(assets) - np.median(get_xyz(assets), 0) + np.median(get_xyz(true), 0)
    )
    assert sorted(nearest) == list(range(len(true)))
    return np.linalg.norm((get_xyz(assets) - get_xyz(true)[nearest])[:, :2], axis=1)


def keep_boxes(flight, keep):
    labels = json.loads((flight / "labels.json").read_text())
    labels["annotations"] = [box for box in labels["annotations"] if keep(box)]
    (flight / "labels.json").write_text(json.dumps(labels))


def rewrite_xmp_number(path, name, change):
    """Rewrite an XMP number without changing the file's length."""
    pattern = rf'(?<={name}=")[^"]+'.encode()
    path.write_bytes(
        re.sub(
            pattern, lambda old: f"{change(float(old[0])):+.6f}".encode()[: len(old[0])], path.read_bytes()
        )
    )


def blank_photo(path, orientation=1):
    with Image.open(path) as photo:
        exif, xmp, size = photo.getexif(), photo.info["xmp"], photo.size
    exif[274] = orientation
    Image.new("RGB", size, "white").save(path, exif=exif, xmp=xmp)


def test_process_flight_locates_each_asset_once_with_its_pole(flight):
    result, inventory = run_survey(flight)
    for layer in ("poles", "insulators", "equipment"):
        assert (compute_errors_m(flight, inventory, layer) < read_layer(inventory, layer)["accuracy_m"]).all()
    assert compute_errors_m(flight, inventory, "poles").max() < 0.6
    poles, insulators = (
        read_layer(inventory, "poles").set_index("asset_id"),
        read_layer(inventory, "insulators"),
    )
    assert (
        np.linalg.norm((get_xyz(insulators) - get_xyz(poles.loc[insulators["pole_id"]]))[:, :2], axis=1).max()
        < 1.5
    )
    true_heights_m = gpd.read_file(flight / "truth.gpkg", layer="poles")["height_m"]
    assert sorted(poles["height_m"]) == pytest.approx(sorted(true_heights_m), abs=0.3)
    assert get_xyz(poles)[:, 2] == pytest.approx(GROUND_M, abs=0.6)
    assert result.warnings == []


def test_place_boxes_includes_gnss_error_in_accuracy(flight):
    for path in flight.glob("*.JPG"):
        path.write_bytes(path.read_bytes().replace(b'RtkFlag="50"', b'RtkFlag="16"'))
    _, inventory = run_survey(flight)
    pole = read_layer(inventory, "poles").sort_values("views").iloc[-1]
    observations = read_layer(inventory, "observations").query("asset_id == @pole.asset_id")
    boxes = [(row.image, (row.x_min, row.y_min, row.x_max, row.y_max)) for row in observations.itertuples()]
    assert pole["accuracy_m"] > 3
    assert rail_gis.place_boxes(inventory, boxes).accuracy_m == pytest.approx(pole["accuracy_m"], rel=0.1)


def test_process_flight_is_idempotent_and_skips_copies(flight):
    _, inventory = run_survey(flight)
    before = read_layer(inventory, "poles")
    shutil.copy(flight / "SIM_0002.JPG", flight / "SIM_0002 (1).JPG")
    result, _ = run_survey(flight)
    assert read_layer(inventory, "poles").equals(before)
    assert [(skip.item, "copy of SIM_0002.JPG" in skip.reason) for skip in result.skipped] == [
        ("SIM_0002 (1).JPG", True)
    ]


def test_process_flight_skips_and_lists_invalid_photos(flight):
    last = sorted(flight.glob("*.JPG"))[-1]
    last.write_bytes(last.read_bytes()[:60_000])
    Image.new("RGB", (64, 48)).save(flight / "holiday.jpg")
    (flight / "empty.jpg").touch()
    result, inventory = run_survey(flight)
    reasons = read_layer(inventory, "skipped").set_index("item")["reason"]
    assert "truncated" in reasons[last.name]
    assert "no position" in reasons["holiday.jpg"]
    assert "damaged" in reasons["empty.jpg"]
    assert result.assets["poles"] == 4
    assert f"3 of {result.images + 3} images could not be used" in result.warnings[-1]


@pytest.mark.parametrize(
    ("poles", "insulators", "warnings"),
    [(20, 50, []), (20, None, []), (2, 5, ["Few poles were found"]), (20, 3, ["Few insulators were found"])],
)
def test_warn_low_detection_count_flags_sparse_assets(poles, insulators, warnings):
    assert [
        text.split(":")[0] for text in warn_low_detection_count(poles, insulators, 1000, False)
    ] == warnings


@pytest.mark.parametrize("turn_deg", [30, 180])
def test_process_flight_corrects_and_reports_wrong_yaw(flight, turn_deg):
    for path in sorted(flight.glob("*.JPG"))[2:6]:
        rewrite_xmp_number(path, "GimbalYawDegree", lambda yaw: (yaw + turn_deg + 180) % 360 - 180)
    result, inventory = run_survey(flight)
    assert "yaw of 4 photos" in result.warnings[0]
    assert compute_errors_m(flight, inventory, "poles").max() < 0.8


@pytest.mark.parametrize("orientation", [1, 6])
def test_process_flight_adjusts_unmatched_photos_on_boxes(flight, orientation):
    for path in flight.glob("*.JPG"):
        blank_photo(path, orientation)
    _, inventory = run_survey(flight)
    assert compute_errors_m(flight, inventory, "insulators").max() < 0.8


def test_process_flight_sends_single_view_to_review(flight):
    keep_boxes(flight, lambda box: box["image_id"] == 3 and not box["iscrowd"])
    _, inventory = run_survey(flight)
    poles, true = read_layer(inventory, "poles"), gpd.read_file(flight / "truth.gpkg", layer="poles")
    assert poles["review_reason"].tolist() == ["seen in one photo only"] * 2
    assert (KDTree(get_xyz(true)[:, :2]).query(get_xyz(poles)[:, :2])[0] < poles["accuracy_m"]).all()


def test_process_flight_keeps_insulator_without_pole(flight):
    keep_boxes(flight, lambda box: box["category_id"] == 6)
    result, inventory = run_survey(flight)
    assert "No pole was found" in result.warnings[-1]
    assert compute_errors_m(flight, inventory, "insulators").max() < 0.6
    assert read_layer(inventory, "insulators")["pole_id"].isna().all()


def write_raster(path, bands, west, north, cell_m):
    count, height, width = bands.shape
    grid = {"crs": "EPSG:25832", "transform": from_origin(west, north, cell_m, cell_m)}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **grid) as raster:
        raster.write(bands)


@pytest.mark.parametrize("geoid_m", [0, 47])
def test_process_flight_shifts_terrain_model_in_another_datum(flight, geoid_m):
    east, north, _ = get_xyz(gpd.read_file(flight / "truth.gpkg", layer="poles"))[0]
    dem = flight.with_name("dem.tif")
    write_raster(dem, np.full((1, 60, 60), GROUND_M - geoid_m, np.float32), east - 300, north + 300, 10)
    result, inventory = run_survey(flight, dem=dem)
    assert any("another vertical datum" in warning for warning in result.warnings) == bool(geoid_m)
    assert get_xyz(read_layer(inventory, "poles"))[:, 2] == pytest.approx(GROUND_M, abs=0.6)


def test_process_flight_uses_pose_file_for_untagged_photos(flight):
    true = gpd.read_file(flight / "truth.gpkg", layer="photos")
    table = true.drop(columns="geometry").join(true.get_coordinates(include_z=True)).assign(accuracy_m=0.02)
    table.to_csv(flight / "poses.csv", sep=";", decimal=",", index=False)
    for path in flight.glob("*.JPG"):
        with Image.open(path) as photo:
            Image.fromarray(np.asarray(photo)).save(path, quality=92)
    result, inventory = run_survey(flight, poses=flight / "poses.csv")
    assert "FocalLengthIn35mmFilm" in result.warnings[0]
    assert compute_errors_m(flight, inventory, "poles").max() < 0.4


def test_process_flight_georeferences_orthophoto_boxes(tmp_path):
    write_raster(tmp_path / "ortho.tif", np.full((3, 1000, 3000), 128, np.uint8), 680_000, 5_400_000, 0.05)
    images, categories = [{"id": 1, "file_name": "ortho.tif"}], [{"id": 1, "name": "pole"}]
    boxes = [{"image_id": 1, "category_id": 1, "bbox": [x - 5, 395, 10, 10]} for x in (200, 1100, 2800)]
    (tmp_path / "boxes.json").write_text(
        json.dumps({"images": images, "categories": categories, "annotations": boxes})
    )
    _, inventory = run_survey(tmp_path / "ortho.tif", detections=tmp_path / "boxes.json")
    poles = read_layer(inventory, "poles")
    expected = [[680_000 + x, 5_399_980] for x in (10, 55, 140)]
    assert np.sort(get_xyz(poles)[:, :2], axis=0) == pytest.approx(np.array(expected), abs=0.1)
    assert set(poles["status"]) == {"review"}
    assert poles["height_m"].isna().all()


@pytest.mark.parametrize(
    "methods",
    [
        {},
        {"masking": True, "flip": True},
        {"regions": False, "track_threshold": False},
        {"foreground_only": True},
    ],
)
def test_process_flight_detects_poles_with_each_method(flight, methods):
    result, inventory = run_survey(flight, detections=None, methods=rail_gis.Methods(**methods))
    assert compute_errors_m(flight, inventory, "poles", ["detected"]).max() < 1
    assert result.assets["insulators"] >= 4


def test_evaluate_flight_returns_ablation_table(flight, tmp_path):
    for suffix in (".onnx", ".json"):
        shutil.copy(
            rail_gis.resources.PACKAGE_DIRECTORY / f"models/structures{suffix}",
            tmp_path / f"structures.2{suffix}",
        )
    for path in sorted(flight.glob("*.JPG"))[4:]:
        path.unlink()
    result = rail_gis.evaluate_flight(flight, flight / "labels.json", models=tmp_path, ablation=True)
    assert [method.name for method in result.methods][::3] == ["2", "3+D", "3+M+D, ensemble"]
    assert min(method.classes["pole"].recall for method in result.methods) > 0.6
    assert result.track_limits[0] < 0.3


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("dem", "not a raster"),
        ("poses", "no such file"),
        ("detections", "no such file"),
        ("models", "holds no"),
    ],
)
def test_process_flight_raises_for_missing_input_before_writing(flight, option, cause):
    with pytest.raises(RailGisError, match=cause):
        run_survey(flight, **{"detections": None, option: flight / "absent"})
    assert [path.name for path in flight.parent.iterdir()] == ["flight"]
