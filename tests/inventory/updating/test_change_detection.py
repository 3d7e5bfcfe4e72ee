import pytest

from rail_gis.inventory.repository import remove_survey, store_survey
from tests.support.survey_factories import (
    NEW_MARK,
    OLD_MARK,
    execute_sql,
    make_flight,
    make_run,
    read_column,
    read_rows,
)
from tests.support.synthetic_track import SyntheticTrack

ORDERS = pytest.mark.parametrize("order", [1, -1], ids=["by date", "newest first"])


def _read_changes(path, layer, *fields):
    return [row[1:] for row in read_rows(path, "changes", "layer", "change", *fields) if row[0] == layer]


@ORDERS
def test_changes_between_two_flights(inventory, order):
    first = make_flight("a", 2025, [10, 60, 110, 160, 210, 260, 310, 360])
    second = make_flight("b", 2026, [10, 85, 110, 163, 210, 260, 450], covers=(0, 290), bias=(1.2, 0.9, 0))
    for survey in (first, second)[::order]:
        store_survey(inventory, survey)
    assert _read_changes(
        inventory, "poles", "measure_m", "distance_m", "km_to", "survey_id", "earlier_on"
    ) == [
        ("missing", 60, None, None, "b", "2025-05-12"),
        ("new", 85, None, None, "b", "2025-05-12"),
        ("moved", 163, 3, None, "b", "2025-05-12"),
        ("not_covered", 360, None, 12.36, "b", "2025-05-12"),
    ]
    assert _read_changes(inventory, "insulators") == [("missing",)] * 2 + [("new",)] * 2 + [("moved",)] * 2


@ORDERS
def test_changes_between_two_runs(inventory, order):
    railway = SyntheticTrack.generate(3, 200)
    later = railway.with_wear(4, 0.01, 0.5).with_renewal("left", 40, 46, 2026)
    runs = railway.make_run("a", 2025), later.make_run("b", 2026, [(0, 120), (160, 200)], offset_m=2.0)
    for survey in runs[::order]:
        store_survey(inventory, survey)

    true = railway.fasteners.assign(now=later.fasteners["condition"]).query(
        "condition != now and not 120 < measure_m < 160"
    )
    actual = _read_changes(inventory, "fasteners", "measure_m", "old_value", "new_value", "doubt")
    expected = [
        ("changed", round(row.measure_m, 1), row.condition, row.now, None) for row in true.itertuples()
    ]
    assert sorted(
        (kind, round(at, 1), *rest) for kind, at, *rest in actual if kind != "not_covered"
    ) == sorted(expected)
    assert [round(at) for _, at in _read_changes(inventory, "rail_joints", "measure_m")] == [40, 46]
    segments = _read_changes(
        inventory, "rail_segments", "rail", "measure_from_m", "measure_to_m", "new_value"
    )
    assert sorted(
        (kind, rail, round(start), round(end), new) for kind, rail, start, end, new in segments
    ) == [
        ("changed", "left", 40, 46, "2026"),
        ("not_covered", "left", 120, 160, None),
        ("not_covered", "right", 120, 160, None),
    ]


def test_changes_ignore_adjacent_track(inventory):
    store_survey(inventory, SyntheticTrack.generate(1, 60).make_run("a", 2025))
    assert (
        store_survey(inventory, SyntheticTrack.generate(2, 60).make_run("b", 2026, track="2")).changes == {}
    )


@pytest.mark.parametrize(
    ("later", "text", "reason"),
    [
        (NEW_MARK, "DO R350HT 2024 60E2", None),
        (
            OLD_MARK | {"steel_grade": "R220"},
            "THYSSEN R220 1998 60E1",
            "only its steel grade reads differently",
        ),
        (OLD_MARK | {"year": 1993}, "THYSSEN R260 1993 60E1", "it reads as older"),
    ],
)
def test_changes_describe_renewed_rail(inventory, later, text, reason):
    store_survey(inventory, make_run("a", 2025, pieces=[(0, 60, OLD_MARK)]))
    store_survey(inventory, make_run("b", 2026, pieces=[(0, 60, later)]))
    ((_, old, new, why),) = _read_changes(inventory, "rail_segments", "old_value", "new_value", "doubt")
    assert (old, new, why and why[: len(reason)]) == ("THYSSEN R260 1998 60E1", text, reason)


def test_changes_respect_user_corrections(inventory):
    store_survey(inventory, make_run("a", 2025, fasteners={10: "missing_clip"}))
    store_survey(inventory, make_flight("f", 2025, [50, 80]))
    execute_sql(inventory, "UPDATE fasteners SET condition = 'normal'")
    execute_sql(inventory, "UPDATE poles SET status = 'rejected' WHERE measure_m = 80")
    store_survey(inventory, make_run("b", 2026, fasteners={10: "normal"}))
    store_survey(inventory, make_flight("g", 2026, [50]))
    assert set(read_column(inventory, "changes", "layer")) == {"insulators", "equipment"}


def test_changes_omit_uncertain_assets_except_poles(inventory):
    store_survey(inventory, make_flight("a", 2025, [50]))
    later = make_flight("b", 2026, [50, 110])
    for actual in later.sightings.values():
        actual["status"], actual["review_reason"] = "review", "weakly detected"
    store_survey(inventory, later)
    assert read_rows(inventory, "changes", "change", "layer", "doubt") == [
        ("new", "poles", "weakly detected")
    ]


def test_changes_keep_user_columns(inventory):
    store_survey(inventory, make_flight("a", 2024, [50, 110]))
    store_survey(inventory, make_flight("b", 2025, [50]))
    execute_sql(inventory, "ALTER TABLE changes ADD COLUMN note TEXT")
    execute_sql(inventory, "UPDATE changes SET note = 'storm'")
    store_survey(inventory, make_flight("b", 2025, [50], height_m=7.0))
    store_survey(inventory, make_flight("c", 2026, [50]))
    assert set(read_rows(inventory, "changes", "survey_id", "note")) == {("b", "storm")}
    remove_survey(inventory, "b")
    assert set(read_rows(inventory, "changes", "survey_id", "change", "note")) == {
        ("b", None, "storm"),
        ("c", "missing", None),
    }
