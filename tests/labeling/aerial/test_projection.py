import json
import shutil

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import rail_gis
from rail_gis import RailGisError
from rail_gis.cli import app
from rail_gis.inventory.repository import read_layer
from rail_gis.inventory.transaction import open_transaction
from rail_gis.labeling.examples import select_held_out
from rail_gis.schema.layers import ASSETS
from rail_gis.vision.datasets.coco_boxes import read_coco


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    """One inventory with the exact boxes, and one in which the models found nothing."""
    directory = tmp_path_factory.mktemp("labels") / "flight"
    rail_gis.simulate_flight(directory, 2, length_m=75, megapixels=3)
    boxes = json.loads((directory / "labels.json").read_text())
    (directory / "none.json").write_text(json.dumps(boxes | {"annotations": []}))
    for name, file in (("found", "labels.json"), ("cold", "none.json")):
        rail_gis.process_flight(
            directory, directory / f"{name}.gpkg", detections=directory / file, crs="EPSG:25832"
        )
    return directory


def copy_inventory(flight, name, tmp_path):
    return shutil.copyfile(flight / f"{name}.gpkg", tmp_path / f"{name}.gpkg")


def set_status(inventory, layer, fids, status):
    with open_transaction(inventory, write=True) as tables:
        tables.update_rows(ASSETS[layer], pd.DataFrame({"status": status}, index=list(fids)))


def read_box_sizes_m(directory):
    """The width and height of every label, by split."""
    return {
        split: np.vstack(
            [image.detections.size for image in read_coco(directory / f"{split}.json", ["pole"]).values()]
        )
        * json.loads((directory / "train.json").read_text())["info"]["metres_per_px"]
        for split in ("train", "val")
    }


def test_labels_boxes_confirmed_pole_in_every_photo(flight, tmp_path):
    inventory = copy_inventory(flight, "found", tmp_path)
    set_status(inventory, "poles", read_layer(inventory, "poles").index, "confirmed")
    (model,) = rail_gis.labels(inventory, tmp_path / "set", format="coco").models
    assert (model.model, model.classes, model.decisions) == ("structures", ["pole"], 4)
    assert sum(model.labels.values()) >= 3 * model.decisions
    sites = [
        {path.name[:5] for path in (tmp_path / "set/structures/images" / s).iterdir()} for s in model.images
    ]
    assert sites == [{"00000"}, {"00001"}]


def test_labels_keeps_rejected_assets_as_background_and_masks_unreviewed(flight, tmp_path):
    inventory = copy_inventory(flight, "found", tmp_path)
    insulators = read_layer(inventory, "insulators")
    unreviewed, *rejected = insulators.index[insulators["pole_id"] == insulators["pole_id"].iloc[0]]
    set_status(inventory, "insulators", rejected, "rejected")
    (model,) = rail_gis.labels(inventory, tmp_path / "set").models
    assert (model.model, model.labels) == ("components", {"train": 0, "val": 0})
    images = list((tmp_path / "set/components/images/train").iterdir())
    assert [path.read_text() for path in (tmp_path / "set/components/labels/train").iterdir()] == [""] * len(
        images
    )

    def count_grey_px(directory):
        flat = (
            np.abs(cv2.imread(path).astype(int) - 114).max(axis=2) < 3 for path in directory.rglob("*.jpg")
        )
        return sum(cv2.erode(mask.astype(np.uint8), np.ones((7, 7))).sum() for mask in flat)

    set_status(inventory, "insulators", [unreviewed], "rejected")
    rail_gis.labels(inventory, tmp_path / "all")
    assert count_grey_px(tmp_path / "set") > 100 > count_grey_px(tmp_path / "all")


def test_labels_estimates_pole_boxes_from_register(flight, tmp_path):
    inventory, truth = (
        copy_inventory(flight, "cold", tmp_path),
        gpd.read_file(flight / "truth.gpkg", layer="poles"),
    )
    with pytest.raises(RailGisError, match="compare"):
        rail_gis.labels(inventory, tmp_path / "set", register=True)
    truth.geometry.force_2d().translate(0.7, -0.6).to_file(tmp_path / "poles.geojson")
    rail_gis.compare(inventory, tmp_path / "poles.geojson", layer="poles")
    (model,) = rail_gis.labels(inventory, tmp_path / "set", format="coco", register=True).models
    assert model.decisions >= 3

    exact = copy_inventory(flight, "found", tmp_path)
    set_status(exact, "poles", read_layer(exact, "poles").index, "confirmed")
    rail_gis.labels(exact, tmp_path / "exact", format="coco")
    from_register, from_review = (
        np.vstack([*read_box_sizes_m(tmp_path / name / "structures").values()]) for name in ("set", "exact")
    )
    assert np.median(from_register, axis=0) == pytest.approx(np.median(from_review, axis=0), abs=0.7)


def test_place_command_triangulates_pole_from_two_boxes(flight):
    truth = gpd.read_file(flight / "truth.gpkg", layer="poles")
    observations = read_layer(flight / "found.gpkg", "observations").query("label == 'pole'")
    pole_boxes = observations[observations["asset_id"] == observations["asset_id"].iloc[0]].sort_values(
        "image"
    )
    boxes = [
        f"--box={r.image},{r.x_min},{r.y_min},{r.x_max},{r.y_max}"
        for r in pole_boxes.iloc[[-4, -2]].itertuples()
    ]
    result = CliRunner().invoke(app, ["place", str(flight / "cold.gpkg"), *boxes, "--json"])
    position = json.loads(result.stdout.splitlines()[-1])
    nearest = truth.distance(gpd.points_from_xy([position["x"]], [position["y"]])[0]).sort_values()
    assert nearest.iloc[0] < position["accuracy_m"] < 3
    assert position["height_m"] == pytest.approx(truth["height_m"][nearest.index[0]], abs=0.7)

    unrelated = f"{boxes[1].split(',')[0]},40,40,60,200"
    at_the_edge = f"{boxes[1].split(',')[0]},500,0,520,90"
    invalid = {
        "do not meet": [boxes[0], unrelated],
        "edge": [boxes[0], at_the_edge],
        "two or more": boxes[:1],
    }
    for cause, wrong in invalid.items():
        result = CliRunner().invoke(app, ["place", str(flight / "cold.gpkg"), *wrong])
        assert (result.exit_code, cause in result.stderr) == (2, True)


def test_labels_writes_nothing_without_decisions_or_empty_directory(flight, tmp_path):
    inventory = copy_inventory(flight, "found", tmp_path)
    with pytest.raises(RailGisError, match="yields no labels"):
        rail_gis.labels(inventory, tmp_path / "set")
    with pytest.raises(RailGisError, match="not empty"):
        rail_gis.labels(inventory, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["found.gpkg"]


@pytest.mark.parametrize(("sites", "held_out"), [(1, 0), (2, 1), (5, 1), (10, 3)])
def test_select_held_out_selects_last_quarter_of_sites(sites, held_out):
    assert (
        select_held_out(np.arange(sites).repeat(2)).tolist()
        == [False] * 2 * (sites - held_out) + [True] * 2 * held_out
    )
