"""Fine-tune `structures` on a new mast type: `python benchmarks/finetune_poles.py WORK MINUTES`.

One flight gives labels, from 20 reviewed poles or from a register alone, and another is scored. The review
is simulated from the ground truth. Completed steps are cached in WORK.
"""

import shutil
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from score_flight import match_assets, read_assets

import rail_gis
from rail_gis.inventory.repository import read_layer
from rail_gis.inventory.transaction import open_transaction
from rail_gis.schema.layers import ASSETS
from rail_gis.simulation.aerial.catenary import UNTRAINED_MAST

FLIGHTS = {"training": (301, 510), "scored": (302, 760)}  # seed and length
REVIEWED = 20
CLICK_M, REGISTER_M = 0.3, 0.5  # the deviation of a point drawn on the map, and of one in the register


def ensure_inventory(work_directory, flight, inventory, models=None):
    if not (work_directory / flight / "truth.gpkg").exists():
        shutil.rmtree(work_directory / flight, ignore_errors=True)
        seed, length_m = FLIGHTS[flight]
        rail_gis.simulate_flight(
            work_directory / flight, seed, length_m=length_m, megapixels=6, mast=UNTRAINED_MAST
        )
    if not (work_directory / inventory).exists():
        rail_gis.process_flight(
            work_directory / flight, work_directory / inventory, models=models, crs="EPSG:25832"
        )
    return work_directory / inventory


def compute_f1(inventory, truth):
    detected, true = read_assets(inventory), read_assets(truth)
    scores = {}
    for kind in ("pole", "insulator"):
        predicted, expected = (
            detected.query("kind == @kind and status == 'detected'"),
            true.query("kind == @kind"),
        )
        scores[kind] = round(
            2 * len(match_assets(predicted, expected, kind)) / (len(predicted) + len(expected)), 3
        )
    return scores


def perturb_positions(poles, deviation_m):
    xy = poles.get_coordinates().to_numpy()
    return xy + np.random.default_rng(0).normal(0, deviation_m, xy.shape)


def apply_review(inventory, poles):
    """Confirm the poles that were found, and draw the others on the map."""
    detected, layer = read_layer(inventory, "poles"), ASSETS["poles"]
    true_rows, rows = detected.sindex.nearest(poles.geometry, max_distance=1, return_all=False)
    missed = perturb_positions(poles.drop(poles.index[true_rows]), CLICK_M)
    added = pd.DataFrame({"geom": shapely.force_3d(shapely.points(missed)), "status": "confirmed"})
    with open_transaction(inventory, write=True) as tables:
        tables.update_rows(layer, pd.DataFrame({"status": "confirmed"}, index=detected.index[rows]))
        tables.insert_rows(layer, added.reindex(columns=["geom", *layer.field_names]))
    print(f"  {len(rows)} poles confirmed, {len(added)} drawn")


def apply_register(inventory, poles):
    listed = gpd.GeoSeries(shapely.points(perturb_positions(poles, REGISTER_M)), crs=poles.crs)
    listed.to_file(inventory.with_name("poles.geojson"))
    rail_gis.compare(inventory, inventory.with_name("poles.geojson"), layer="poles")


def main(work_directory, minutes):
    training_inventory, truth = (
        ensure_inventory(work_directory, "training", "training.gpkg"),
        work_directory / "scored/truth.gpkg",
    )
    print(
        "F1 before:", compute_f1(ensure_inventory(work_directory, "scored", "before.gpkg"), truth), flush=True
    )
    poles = gpd.read_file(work_directory / "training/truth.gpkg", layer="poles")[:REVIEWED]
    for add_decisions in (apply_review, apply_register):
        name = add_decisions.__name__.removeprefix("apply_")
        if not (work_directory / f"{name}-labels").exists():
            inventory = shutil.copyfile(training_inventory, work_directory / f"{name}.gpkg")
            add_decisions(inventory, poles)
            print(
                " ",
                rail_gis.labels(
                    inventory, work_directory / f"{name}-labels", register=add_decisions is apply_register
                ),
            )
        if not (work_directory / name / "structures.onnx").exists():
            trained = rail_gis.train(
                "structures",
                work_directory / name,
                labels=[work_directory / f"{name}-labels"],
                minutes=minutes,
            )
            print(" ", trained.verdict)
        after = ensure_inventory(work_directory, "scored", f"after-{name}.gpkg", work_directory / name)
        print(f"F1 after the {name}:", compute_f1(after, truth), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
