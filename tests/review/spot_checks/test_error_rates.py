from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from rail_gis import spot_check
from rail_gis.inventory.repository import read_layer, store_survey
from rail_gis.review.spot_checks.error_rates import compute_wilson_interval
from tests.support.survey_factories import execute_sql, make_flight, make_run

# A sleeper every 0.6 m, but no detection from 30 to 33 m.
FASTENERS = {
    measure / 10: "normal" if measure % 60 else "missing_clip"
    for measure in range(3 * 6, 600, 6)
    if not 300 <= measure <= 330
}


def create_fastener_run(weights="w1", **overrides):
    survey = make_run("run", 2025, fasteners=FASTENERS, covers=(1.5, 59))
    return replace(survey, models={"fasteners": weights}, **overrides)


@pytest.fixture(scope="module")
def inventory_bytes(tmp_path_factory, inventory_with_route):
    inventory = tmp_path_factory.mktemp("spot_check") / "inventory.gpkg"
    inventory.write_bytes(inventory_with_route)
    store_survey(inventory, create_fastener_run())
    store_survey(
        inventory,
        replace(
            make_flight("flight", 2025, [50, 110], covers=(0, 140)),
            models={"structures": "s1", "components": "c1"},
        ),
    )
    return inventory.read_bytes()


@pytest.fixture
def surveyed_inventory(inventory, inventory_bytes):
    inventory.write_bytes(inventory_bytes)
    return inventory


def read_sample(path, topic):
    return read_layer(path, "spot_checks").query("topic == @topic")


def find_rate(result, topic, weights):
    return next(rate for rate in result.rates if (rate.topic, rate.weights) == (topic, weights))


def test_spot_check_samples_detections_and_empty_intervals_per_model(surveyed_inventory):
    execute_sql(
        surveyed_inventory, "UPDATE poles SET status = 'rejected'"
    )  # a model's mistakes must stay in the sample
    result = spot_check(surveyed_inventory, size=6)
    assert result.unchecked == ["components", "fasteners", "structures"]
    assert {rate.topic: rate.drawn for rate in result.rates} == {
        "structures": 4,
        "no_structure": 5,
        "components": 4,
        "no_component": 5,
        "faults": 6,
        "sound_fasteners": 6,
        "no_fastener": 4,
    }
    assert sorted(read_sample(surveyed_inventory, "no_structure")["measure_m"].round()) == [
        10,
        30,
        70,
        90,
        130,
    ]
    assert sorted(read_sample(surveyed_inventory, "no_fastener")["measure_m"]) == [29.5, 30.5, 31.5, 32.5]
    assert set(read_sample(surveyed_inventory, "sound_fasteners")["machine_said"]) == {
        "Normal fastener, left rail, field side"
    }
    assert (
        read_layer(surveyed_inventory, "spot_checks")[["image", "km_text", "geometry", "weights"]]
        .notna()
        .all(axis=None)
    )


def test_spot_check_sample_depends_on_seed_and_grows_with_size(surveyed_inventory):
    before, samples = surveyed_inventory.read_bytes(), []
    for seed, size in ((1, 4), (1, 8), (2, 4)):
        surveyed_inventory.write_bytes(before)
        spot_check(surveyed_inventory, seed=seed, size=size)
        samples.append(set(read_sample(surveyed_inventory, "sound_fasteners")["asset_id"]))
    assert samples[0] < samples[1]
    assert samples[0] != samples[2]


def test_spot_check_computes_rates_and_keeps_answers_on_resampling(surveyed_inventory):
    spot_check(surveyed_inventory, size=6)
    answers = ["right", " Ja", "WRONG", "right", "unsure", "perhaps"]
    for fid, answer in zip(read_sample(surveyed_inventory, "faults").index, answers, strict=True):
        execute_sql(surveyed_inventory, "UPDATE spot_checks SET answer = ? WHERE fid = ?", answer, fid)
    assert spot_check(surveyed_inventory, size=6).drawn == 0
    result = spot_check(surveyed_inventory, size=2, seed=7)
    rate = find_rate(result, "faults", "w1")
    assert (rate.wrong, rate.answered, rate.unsure, rate.rate) == (1, 4, 1, 0.25)
    assert "1 of 4 checked, 25% (95% interval 5% to 70%)" in rate.text
    assert "perhaps" in result.warnings[0]
    assert "fasteners" not in result.unchecked


def test_spot_check_reports_new_weights_as_unchecked(surveyed_inventory):
    spot_check(surveyed_inventory, size=3)
    execute_sql(surveyed_inventory, "UPDATE spot_checks SET answer = 'wrong' WHERE topic = 'faults'")
    store_survey(surveyed_inventory, create_fastener_run("w2"))
    result = spot_check(surveyed_inventory, size=3)
    old, new = (find_rate(result, "faults", weights) for weights in ("w1", "w2"))
    assert (old.in_use, old.wrong, new.in_use, new.drawn, new.rate) == (False, 3, True, 3, None)
    assert "fasteners" in result.unchecked
    assert set(read_sample(surveyed_inventory, "sound_fasteners")["weights"]) == {"w2"}


def test_spot_check_crops_thumbnails_from_frames(inventory, tmp_path):
    for number in range(61):  # one frame per metre, whose brightness encodes its measure
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.full((40, 60, 3), 4 * number, np.uint8))
    box = {"x_min": 5, "y_min": 5, "x_max": 30, "y_max": 30}
    observations = [
        {"layer": "fasteners", "key": key, "image": f"{measure:.0f}.png", **box}
        for key, measure in enumerate(FASTENERS)
    ]
    store_survey(
        inventory, create_fastener_run(source=str(tmp_path), observations=pd.DataFrame(observations))
    )
    spot_check(inventory, size=3)
    rows = read_layer(inventory, "spot_checks")
    decoded_m = [np.median(cv2.imdecode(np.frombuffer(crop, np.uint8), 0)) / 4 for crop in rows["crop"]]
    assert decoded_m == pytest.approx(rows["measure_m"].tolist(), abs=1.6)


def test_spot_check_samples_nothing_from_empty_inventory(inventory):
    assert vars(spot_check(inventory)).items() >= {"drawn": 0, "rates": [], "unchecked": []}.items()


@pytest.mark.parametrize(("wrong", "answered"), [(0, 30), (3, 30), (1, 1)])
def test_compute_wilson_interval_matches_scipy(wrong, answered):
    expected = binomtest(wrong, answered).proportion_ci(method="wilson")
    assert compute_wilson_interval(wrong, answered) == pytest.approx(expected, abs=1e-5)
