"""`adapt` on the hand-held photos of clips, with the labels as a reviewer's decisions."""

import tempfile
import time
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

import rail_gis
from benchmarks.real_images.clips import pair_fasteners
from rail_gis.inventory.repository import read_layer, read_routes, store_survey
from rail_gis.schema.asset_classes import FAULTS
from rail_gis.simulation.alignment import Alignment
from rail_gis.survey import Survey
from rail_gis.vehicle.survey_builder import SurveyBuilder, TrackSamples
from rail_gis.vision.images import encode_crop, read_image

DECISION_COUNT, TRIAL_COUNT, SPACING_M = 40, 5, 1.3


def score_adaptation(task):
    """Return the error rates on the fasteners without a decision, pooled over random orders of the photos."""
    rows = []
    for path, detections in task.detect_objects("fasteners", task.set_directory / "images").items():
        pixels = read_image(path)[0]
        rows += [
            {"image": path.name, "expected": expected, "label": actual, "score": score}
            | dict(zip(["x_min", "y_min", "x_max", "y_max"], xyxy, strict=True))
            | {"crop": encode_crop(pixels, xyxy)}
            for expected, actual, xyxy, score in pair_fasteners(task.set_directory, path, detections)
        ]
    trials = [_run_trial(pd.DataFrame(rows), task.models, seed) for seed in range(TRIAL_COUNT)]
    remaining = pd.concat([rest for rest, _, _ in trials])
    missing, normal = (remaining[remaining["expected"] == name] for name in ("missing_clip", "normal"))
    return {
        "trials that adopt a classifier": sum(is_adopted for _, is_adopted, _ in trials),
        "CPU seconds": max(seconds for _, _, seconds in trials),
        "missing clips found, before": (missing["label"] == "missing_clip").mean(),
        "missing clips found": (missing["condition"] == "missing_clip").mean(),
        "missing clips not detected": (missing["label"] == "none").mean(),
        "missing clips accepted as normal": _is_accepted(missing, ["normal"]).mean(),
        "sound clips called faulty, before": normal["label"].isin(FAULTS).mean(),
        "sound clips called faulty": normal["condition"].isin(FAULTS).mean(),
        "sound clips accepted as faulty": _is_accepted(normal, FAULTS).mean(),
        "still for review": (remaining["status"].dropna() == "review").mean(),
    }


def _is_accepted(rows, conditions):
    return rows["condition"].isin(conditions) & (rows["status"] == "detected")


def _run_trial(rows, models, seed):
    """Return the undecided `rows` with their new values, whether a classifier was adopted, and its time."""
    order = np.random.default_rng(seed).permutation(rows["image"].unique())
    rows = rows.set_index("image").loc[order].reset_index()
    detected = rows[rows["label"] != "none"].reset_index(drop=True)
    with tempfile.TemporaryDirectory() as directory:
        inventory = _create_inventory(Path(directory), detected)
        detected.index = read_layer(inventory, "fasteners").sort_values("measure_m")["asset_id"]
        queue = rail_gis.review_queue(inventory, limit=0)
        expected = detected["expected"][[item.asset_id for part in queue.stretches for item in part.items]]
        decided = expected[expected != "unclear"].head(DECISION_COUNT)
        for name, group in decided.groupby(decided):
            action, values = ("reject", None) if name == "none" else ("edit", {"condition": name})
            rail_gis.record_decisions(inventory, group.index, action, values=values)
        start_s = time.process_time()
        (result,) = rail_gis.adapt_models(inventory, models=models).layers
        seconds = time.process_time() - start_s
        assets = read_layer(inventory, "fasteners").set_index("asset_id")[["condition", "status"]]
    rest = pd.concat([detected.drop(decided.index).join(assets), rows[rows["label"] == "none"]])
    return rest, result.adopted, seconds


def _create_inventory(directory, detected):
    """Store the detections along one rail, as a run on an unfamiliar railway does: all for review."""
    inventory, measure_m = directory / "inventory.gpkg", SPACING_M * (1 + np.arange(len(detected)))
    Alignment(0, measure_m[-1]).write_route(directory / "route.geojson")
    rail_gis.load_routes(directory / "route.geojson", inventory)
    (route,), is_fault = read_routes(inventory), detected["label"].isin(FAULTS)
    table = pd.DataFrame(
        {
            "measure_m": measure_m,
            "condition": detected["label"].where(is_fault, "not_assessable"),
            "confidence": detected["score"].where(is_fault),
        }
    ).assign(rail="left", side="field", review_reason="its images are unfamiliar")
    builder = SurveyBuilder(route)
    track = TrackSamples(route, "1", measure_m, 0 * measure_m, np.full(len(table), 0.05))
    builder.add_sightings("fasteners", track, table, [detected.assign(key=detected.index)])
    builder.add_coverage("fasteners", track, "left", "field", measure_m[None, [0, -1]])
    survey = Survey(
        survey_id="clips",
        kind="run",
        name="clips",
        source=str(directory),
        surveyed_on=date(2022, 5, 22),
        crs=route.crs,
        models={},
        images=detected["image"].nunique(),
        **vars(builder.pop_chunk()),
    )
    store_survey(inventory, survey)
    return inventory
