from dataclasses import replace

import cv2
import numpy as np
import pytest

from rail_gis import adapt_models, record_decisions, review_queue
from rail_gis.inventory.repository import store_survey
from rail_gis.vision.images import encode_crop
from tests.support.survey_factories import execute_sql, make_flight, make_run, read_column, read_rows

CLIP, NUT = "missing_clip", "missing_nut"
DECIDED = ["ring"] * 8 + ["block"] * 8


def draw_crop(shape, seed):
    rng = np.random.default_rng(seed)
    pixels = rng.normal(130, 6, (64, 64, 3)).astype(np.uint8)
    x, y = rng.integers(30, 35, 2).tolist()
    if shape == "ring":
        cv2.circle(pixels, (x, y), 15, (40, 40, 40), 5)
    elif shape == "block":
        cv2.rectangle(pixels, (x - 8, y - 8), (x + 8, y + 8), (40, 40, 40), -1)
    else:
        pixels[:, ::6] = (255, 0, 0)
    return encode_crop(pixels, (0, 0, 64, 64))


def with_crops(survey, layer, shapes, labels):
    observations = survey.observations.query("layer == @layer").assign(
        crop=[draw_crop(shape, seed) for seed, shape in enumerate(shapes)], label=labels
    )
    return replace(survey, observations=observations)


def store_run(path, shapes, conditions):
    """Store fasteners on consecutive sleepers, all for review, and return their IDs."""
    survey = make_run("run", 2025, fasteners={1 + 0.6 * index: name for index, name in enumerate(conditions)})
    rows = survey.sightings["fasteners"].assign(status="review", sleeper=range(len(shapes)))
    survey = replace(survey, sightings={"fasteners": rows})
    store_survey(path, with_crops(survey, "fasteners", shapes, conditions))
    return read_column(path, "fasteners", "asset_id")


def test_adapt_models_rescores_only_undecided_fasteners_that_resemble_decisions(inventory):
    undecided = ["ring", "block", "block", "stripes", "ring", "ring"]
    ids = store_run(inventory, DECIDED + undecided, [CLIP] * 17 + ["normal", CLIP, CLIP, NUT, CLIP])
    record_decisions(inventory, ids[:8], "no_fault")
    record_decisions(inventory, ids[8:16], "confirm")
    record_decisions(inventory, ids[-1], "site_visit")

    (result,) = adapt_models(inventory).layers

    assert (result.adopted, result.accuracy, result.accuracy_before, result.rescored) == (True, 1, 0.5, 3)
    expected = [("normal", "confirmed")] * 8 + [(CLIP, "confirmed")] * 8
    expected += [("normal", "detected"), (CLIP, "detected"), (CLIP, "detected")]
    expected += [(CLIP, "review"), (NUT, "review"), (CLIP, "review")]
    assert read_rows(inventory, "fasteners", "condition", "status") == expected
    assert read_column(inventory, "fasteners", "consecutive_faults")[16:18] == [0, 5]
    assert adapt_models(inventory).layers[0].changed == 0
    store_survey(inventory, make_run("earlier", 2024, fasteners={1 + 0.6 * 17: "normal"}))
    assert read_rows(inventory, "fasteners", "condition", "status") == expected


@pytest.mark.parametrize(
    ("conditions", "normal_rows", "explanation"),
    [
        ([CLIP] * 17, slice(0, 4), "Too few decisions"),
        ([CLIP] * 17, slice(0, 16, 2), "must reach 75 %"),
        (["normal"] * 8 + [CLIP] * 9, slice(0, 0), "100 %, against the model's 100 %"),
    ],
)
def test_adapt_models_changes_nothing_unless_classifier_is_better(
    inventory, conditions, normal_rows, explanation
):
    ids = store_run(inventory, [*DECIDED, "ring"], conditions)
    record_decisions(inventory, ids[:16], "confirm")
    for asset_id in ids[normal_rows]:
        execute_sql(inventory, "UPDATE fasteners SET condition = 'normal' WHERE asset_id = ?", asset_id)
    result = adapt_models(inventory)
    assert explanation in result.layers[0].explanation
    assert (result.layers[0].adopted, result.snapshot) == (False, None)
    assert read_rows(inventory, "fasteners", "condition", "status")[-1] == (CLIP, "review")


def test_adapt_models_queues_poles_that_resemble_rejected_ones(inventory):
    shapes = [*DECIDED, "ring", "block"]
    survey = make_flight("flight", 2025, [20 * index for index in range(len(shapes))])
    store_survey(inventory, with_crops(survey, "poles", shapes, "pole"))
    ids = read_column(inventory, "poles", "asset_id")
    record_decisions(inventory, ids[:8], "confirm")
    record_decisions(inventory, ids[8:16], "reject")
    adapt_models(inventory)
    assert read_column(inventory, "poles", "status")[16:] == ["detected", "review"]


def test_review_queue_lists_fasteners_with_thumbnail_first(inventory):
    ids = store_run(inventory, ["ring"] * 3, ["not_assessable"] * 3)
    execute_sql(inventory, "UPDATE observations SET crop = NULL WHERE asset_id = ?", ids[0])
    (interval,) = review_queue(inventory).stretches
    assert [item.asset_id for item in interval.items] == [*ids[1:], ids[0]]
