import numpy as np
import pytest

from rail_gis.inventory.repository import read_layer, store_survey
from tests.support.survey_factories import execute_sql, make_flight, read_column, read_rows
from tests.support.synthetic_track import SyntheticTrack, compute_link_accuracy

POLES = [10, 62, 110, 163, 211, 260]


@pytest.mark.parametrize(
    ("built", "wear", "second"),
    [
        ({}, {}, {"offset_m": -14.0, "drift": 0.008, "covers": [(0, 60), (100, 160)]}),
        ({"faulty": 0}, {}, {"offset_m": 1.8}),
        ({}, {"faulty": 0.01, "refitted": 0.5}, {"offset_m": 2.0, "drift": -0.004, "web": False}),
        ({"faulty": 0, "uneven_m": 0.012}, {}, {"offset_m": 3.1, "web": False}),
        ({"faulty": 0}, {}, {"offset_m": 0.04, "accuracy_m": 0.05, "web": False}),
    ],
    ids=["drift and a gap", "whole sleepers", "lasting faults", "uneven sleepers", "exact logs"],
)
def test_run_registration_matches_sleepers(inventory, built, wear, second):
    railway = SyntheticTrack.generate(1, 160, **built)
    first = {name: second[name] for name in second.keys() & {"web", "accuracy_m"}}
    store_survey(inventory, railway.make_run("a", 2025, **first))
    before = {
        layer: read_layer(inventory, layer)
        for layer in ("fasteners", "rail_joints", "rolling_marks", "rail_segments")
    }
    result = store_survey(inventory, railway.with_wear(2, **wear).make_run("b", 2026, **second))

    assert (compute_link_accuracy(inventory), result.warnings) == (1, [])
    assert set(result.changes) <= ({"changed"} if wear else {"not_covered"})
    for layer, old in before.items():
        new = read_layer(inventory, layer)
        assert new["asset_id"].equals(old["asset_id"])
        assert new["measure_m"].tolist() == pytest.approx(old["measure_m"].tolist(), abs=0.25)


def test_run_registration_finds_gross_shift(inventory):
    railway = SyntheticTrack.generate(1, 160)
    store_survey(inventory, railway.make_run("a", 2025))
    result = store_survey(inventory, railway.make_run("b", 2026, offset_m=100.4))
    assert (compute_link_accuracy(inventory), result.changes) == (1, {})
    assert "differ by 100 m" in result.warnings[0]


def test_run_registration_does_not_shift_adjacent_run(inventory):
    railway = SyntheticTrack.generate(1, 200)
    store_survey(inventory, railway.make_run("a", 2025, [(0, 100)]))
    assert store_survey(inventory, railway.make_run("b", 2026, [(100, 200)])).changes == {}
    measures_m = np.array(read_column(inventory, "fasteners", "measure_m"))
    assert measures_m == pytest.approx(railway.fasteners["measure_m"].to_numpy(), abs=0.03)


def test_run_registration_follows_two_offset_runs(inventory):
    railway = SyntheticTrack.generate(1, 400)
    store_survey(inventory, railway.make_run("a", 2024, [(0, 195)]))
    store_survey(inventory, railway.make_run("b", 2025, [(225, 400)], offset_m=3.0))
    store_survey(inventory, railway.make_run("c", 2026, offset_m=-1.0))
    observations = read_layer(inventory, "observations")
    shared = observations[observations["score"].duplicated(keep=False)]
    assert shared.groupby("score")["asset_id"].nunique().max() == 1


def test_ambiguous_registration_keeps_decisions(inventory):
    """A fault a few sleepers away may be the same one, or a new one beside a repaired one."""
    railway = SyntheticTrack.generate(1, 100, faulty=0)
    railway.fasteners.loc[200, "condition"] = "missing_clip"
    store_survey(inventory, railway.make_run("a", 2025, web=False))
    execute_sql(inventory, "UPDATE fasteners SET status = 'confirmed' WHERE condition = 'missing_clip'")
    later = railway.with_wear(2, refitted=1)
    later.fasteners.loc[213, "condition"] = "missing_clip"
    (warning,) = store_survey(inventory, later.make_run("b", 2026, web=False, offset_m=2.0)).warnings

    assert "nothing ties two runs to the same sleepers" in warning
    decided, new = read_layer(inventory, "fasteners").query("condition == 'missing_clip'").itertuples()
    assert (decided.status, round(decided.measure_m, 1), new.status) == ("confirmed", 30.3, "detected")
    assert "neighbour" in decided.review_reason
    assert all("neighbour" in reason for reason in read_column(inventory, "changes", "doubt"))


@pytest.mark.parametrize("faulty", [0, 0.04], ids=["even sleepers", "other faults"])
def test_long_run_without_correspondences_stays_ambiguous(inventory, faulty):
    railway = SyntheticTrack.generate(1, 1000, faulty=faulty, pitch_m=0.613)
    store_survey(inventory, railway.make_run("a", 2025, web=False))
    result = store_survey(
        inventory, railway.with_wear(2, faulty, 1).make_run("b", 2026, web=False, offset_m=2.0)
    )
    assert result.warnings[0].startswith("On 99")


def test_corrected_log_keeps_asset_ids(inventory):
    railway = SyntheticTrack.generate(1, 60, faulty=0)
    store_survey(inventory, railway.make_run("a", 2025, web=False, offset_m=36.0))
    ids = read_layer(inventory, "fasteners").set_index("confidence")["asset_id"]
    store_survey(inventory, railway.make_run("a", 2025, web=False))
    after = read_layer(inventory, "fasteners").set_index("confidence")
    assert after["asset_id"].equals(ids)
    assert after["measure_m"].min() == pytest.approx(0.3, abs=0.02)


def _set_pole_accuracy(survey, accuracy_m):
    survey.sightings["poles"]["accuracy_m"] = accuracy_m
    return survey


@pytest.mark.parametrize(
    ("bias", "accuracies_m", "first_pole_m", "warned"),
    [
        ((1.2, 0.9, 47), (0.3, 0.3), 10, True),
        ((-6, 7, -20), (0.3, 10), 10, False),
        ((4, -2, 3), (5, 0.3), 14, False),
    ],
    ids=["another base", "without RTK", "the first with RTK"],
)
def test_flight_registration_removes_constant_bias(inventory, bias, accuracies_m, first_pole_m, warned):
    store_survey(inventory, _set_pole_accuracy(make_flight("a", 2025, POLES), accuracies_m[0]))
    before = {
        layer: read_layer(inventory, layer)["asset_id"] for layer in ("poles", "insulators", "equipment")
    }
    result = store_survey(
        inventory, _set_pole_accuracy(make_flight("b", 2026, POLES[::-1], bias=bias), accuracies_m[1])
    )
    assert set(read_layer(inventory, "poles")["status"]) == {"review" if warned else "detected"}
    assert all(read_layer(inventory, layer)["asset_id"].equals(ids) for layer, ids in before.items())
    assert (result.changes, bool(result.warnings)) == ({}, warned)
    assert read_rows(inventory, "poles", "measure_m", "first_seen", "last_seen")[0] == (
        first_pole_m,
        "2025-05-12",
        "2026-05-12",
    )


@pytest.mark.parametrize(("poles", "bias_m", "accuracy_m"), [(POLES, 20, 1.0), ([50], 6, 5.0)])
def test_unregistered_flight_reports_nothing_missing(inventory, poles, bias_m, accuracy_m):
    for name, year, north_m in (("a", 2025, 0), ("b", 2026, bias_m)):
        flight = make_flight(name, year, poles, bias=(0, north_m, 0))
        result = store_survey(inventory, _set_pole_accuracy(flight, accuracy_m))
    assert not result.changes.keys() & {"missing", "new"}
    assert "cannot be registered" in result.warnings[0]
    assert set(read_layer(inventory, "poles")["presence"]) == {"present"}


def test_flight_registration_follows_drifting_bias(inventory):
    poles = np.arange(10, 2500, 50)
    store_survey(inventory, make_flight("a", 2025, poles, covers=(0, 2500)))
    result = store_survey(
        inventory, make_flight("b", 2026, poles * 1.0012 - 0.3, covers=(0, 2500), bias=(0, 3, 0))
    )
    assert (result.changes, len(read_layer(inventory, "insulators"))) == ({}, 100)
