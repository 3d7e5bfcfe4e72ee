"""Fastener faults from several surveys, from their sightings to the review queue and the work orders."""

import pytest

from rail_gis import remove_survey, review_queue
from rail_gis.inventory.repository import store_survey
from tests.support.planning_fixtures import query_orders, run_plan
from tests.support.survey_factories import execute_sql, make_run, read_column, read_rows

CLIP, NUT, UNASSESSED = "missing_clip", "missing_nut", "not_assessable"


def make_suspecting_run(name, year):
    survey = make_run(name, year, fasteners={10.0: UNASSESSED})
    fasteners = survey.sightings["fasteners"]
    survey.sightings["fasteners"] = fasteners.assign(suspected_fault=CLIP, status="review")
    return survey


def list_queue(inventory):
    return [
        (item.consequence, item.why)
        for interval in review_queue(inventory).stretches
        for item in interval.items
    ]


@pytest.mark.parametrize("is_confirmed", [False, True])
def test_older_normal_does_not_hide_suspected_fault(inventory, is_confirmed):
    store_survey(inventory, make_run("a", 2025, fasteners={10.0: "normal"}))
    if is_confirmed:
        execute_sql(inventory, "UPDATE fasteners SET status = 'confirmed'")
    store_survey(inventory, make_suspecting_run("b", 2026))

    assert read_rows(inventory, "fasteners", "condition", "status") == [(UNASSESSED, "review")]
    assert list_queue(inventory) == [("fault", "it may have a missing clip")]
    run_plan(inventory)
    assert query_orders(inventory, "kind, reason") == [
        ("verify", "The survey of 2026-05-12 may show 1 missing clip (12.010 left field).")
    ]
    remove_survey(inventory, "b")
    assert read_column(inventory, "fasteners", "condition") == ["normal"]


@pytest.mark.parametrize(
    ("year", "condition", "expected"),
    [(2025, NUT, NUT), (2026, "normal", UNASSESSED), (2027, "normal", "normal")],
)
def test_suspected_fault_yields_to_known_fault_and_later_normal(inventory, year, condition, expected):
    store_survey(inventory, make_suspecting_run("a", 2026))
    store_survey(inventory, make_run("b", year, fasteners={10.0: condition}))
    assert read_column(inventory, "fasteners", "condition") == [expected]


def test_dated_normal_does_not_hide_undated_fault(inventory):
    store_survey(inventory, make_run("a", 2025, fasteners={10.0: "normal"}))
    store_survey(inventory, make_run("b", None, fasteners={10.0: CLIP}))
    assert read_rows(inventory, "fasteners", "condition", "status") == [(CLIP, "review")]


def test_work_orders_cite_source_of_each_fault(inventory):
    earlier = {10.0: CLIP, 10.6: "normal", 20.0: "normal", 30.0: NUT, 40.0: "normal"}
    store_survey(inventory, make_run("a", 2025, fasteners=earlier))
    store_survey(
        inventory, make_run("b", 2026, fasteners={10.0: UNASSESSED, 10.6: CLIP, 20.0: CLIP}, covers=(0, 25))
    )
    assert list_queue(inventory)[:2] == [("safety", "faults on 2 sleepers in a row")] * 2
    execute_sql(inventory, "UPDATE fasteners SET condition = 'missing_nut' WHERE measure_m > 39")
    run_plan(inventory)
    assert query_orders(inventory, "reason") == [
        "The rail may be loose: 2 missing clips on 2 sleepers in a row. "
        "The survey of 2026-05-12 shows 1 missing clip. The survey of 2025-05-12 shows 1 missing clip.",
        "The survey of 2026-05-12 shows 1 missing clip (12.020 left field). "
        "The survey of 2025-05-12 shows 1 missing nut (12.030 left field). "
        "An entry by hand shows 1 missing nut (12.040 left field).",
    ]
