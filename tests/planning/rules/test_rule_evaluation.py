from dataclasses import replace

import numpy as np
import pytest

from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import store_routes, store_survey
from tests.support.planning_fixtures import (
    PATCHED_RAIL,
    PATCHED_RAIL_SEGMENTS,
    make_rail,
    make_segments,
    query_orders,
    run_plan,
)
from tests.support.survey_factories import UTM, execute_sql, make_flight, make_run

INTERVAL = "round(measure_from_m), round(measure_to_m)"


def test_repeated_plugs_rank_first_among_renewals(inventory):
    overdue = make_segments([300, 600, 700], make_rail(1960), PATCHED_RAIL)
    store_survey(inventory, make_run("a", 2026, pieces=PATCHED_RAIL_SEGMENTS + overdue, covers=(0, 700)))
    result = run_plan(inventory)
    assert query_orders(inventory, f"kind, rule, priority, due_year, {INTERVAL}, quantity, cost") == [
        ("renewal", "repeated_plugs", 2, 2027, 100, 220, 120, 120 * 150 + 11_200),
        ("renewal", "service_life", 3, 2027, 300, 600, 300, 300 * 150 + 11_200),
        ("verify", "same_batch", 3, 2027, 600, 700, 100, None),
    ]
    assert query_orders(inventory, "reason")[0] == (
        "Repeated repairs: the THYSSEN 1998 rail has 3 later repair plugs (rolled 2010, 2014 and 2019) "
        "within 51 m. It lies between rails of 2011 and 2015."
    )
    assert [(site.km_text, len(site.order_ids)) for site in result.sites] == [("12.100 to 12.600", 2)]


def test_service_life_sets_kind_priority_and_due_year(inventory):
    cases = [  # a segment's attributes, and its order's kind, priority and due year
        (make_rail(1980), ("renewal", 3, 2027)),
        (make_rail(1990), ("renewal", 4, 2035)),
        (make_rail(1990, profile="49E1"), ("renewal", 3, 2027)),
        (make_rail(1990, profile="54E1"), ("renewal", 4, 2030)),
        (make_rail(1992), None),
        (make_rail(1970, "R350HT"), ("verify", 3, 2027)),
        (make_rail(1971, status="review"), ("verify", 3, 2027)),
        (make_rail(1950, None), ("renewal", 3, 2027)),
        (make_rail(1985, None), ("verify", 3, 2027)),
        (make_rail(None), None),
        (make_rail(1981, mill="LAID LATER"), ("renewal", 4, 2031)),
        (make_rail(2007, mill="WORN"), ("renewal", 3, 2027)),
        (make_rail(2007, mill="WEARING"), ("renewal", 4, 2035)),
        (make_rail(2020, mill="RENEWED"), None),
        (make_rail(1951, mill="REJECTED"), None),
        (make_rail(1972, "R350HT", mill="TYPED"), ("renewal", 3, 2027)),
    ]
    ends_m = np.arange(len(cases) + 1) * 50
    store_survey(inventory, make_run("a", 2026, pieces=make_segments(ends_m, *(marks for marks, _ in cases))))
    for mill, change in {
        "LAID LATER": "laid_year = 1986",
        "WORN": "tonnage_mgt = 800",
        "WEARING": "tonnage_mgt = 500",
        "RENEWED": "laid_year = 1970, tonnage_mgt = 900",  # the register still has the earlier rail
        "REJECTED": "status = 'rejected'",
        "TYPED": "steel_grade = 'R260'",
    }.items():
        execute_sql(inventory, f"UPDATE rail_segments SET {change} WHERE mill = ?", mill)
    run_plan(inventory)
    orders_by_start = {
        row[0]: row[1:] for row in query_orders(inventory, "round(measure_from_m), kind, priority, due_year")
    }
    assert [orders_by_start.get(from_m) for from_m in ends_m[:-1]] == [expected for _, expected in cases]
    assert query_orders(inventory, "DISTINCT cost", "kind = 'verify'") == [None]


@pytest.mark.parametrize(
    ("years", "lengths_m", "expected"),
    [
        ([2000, 2010, 2000, 2014, 2000], [50, 6, 50, 6, 50], []),
        ([2000, 2014, 2010, 2019, 2000], [50, 6, 6, 6, 50], [("renewal", 0, 118)]),
        ([2000, 2010] * 3 + [2000], [12, 6] * 3 + [12], [("renewal", 0, 66)]),
        ([2000, 2010] * 3 + [2000], [20, 6, 300, 6, 300, 6, 20], []),
        ([2000, 2010] * 3 + [2000], [300, 6, 20, 6, 20, 6, 300], [("renewal", 180, 478)]),
        ([2000, 2010, 2001, 2010, 2002, 2010, 2003], [30, 6] * 3 + [30], [("verify", 30, 108)]),
        (
            [2000, 2010] * 2 + [2000, 2025, 2000, 2010, 2000],
            [30, 6] * 2 + [30, 200, 30, 6, 30],
            [("verify", 30, 338)],
        ),
        ([2000, 2010] * 3 + [2000], [50, 30] * 3 + [50], []),
    ],
    ids=[
        "two",
        "side by side",
        "short remnants",
        "far apart",
        "long rail",
        "different rails",
        "apart",
        "no plugs",
    ],
)
def test_repeated_plugs_select_interval_to_renew(inventory, years, lengths_m, expected):
    store_survey(
        inventory,
        make_run("a", 2026, pieces=make_segments(np.cumsum([0, *lengths_m]), *map(make_rail, years))),
    )
    run_plan(inventory)
    assert query_orders(inventory, f"kind, {INTERVAL}", "rule = 'repeated_plugs'") == expected


def test_overlapping_renewals_are_priced_once(tmp_path):
    inventory = tmp_path / "curve.gpkg"
    heading = np.clip(np.arange(1000) - 400, 0, 300) / 300
    xy = np.c_[np.cos(heading).cumsum() + 600_000, np.sin(heading).cumsum() + 5_600_000][::20]
    route = Route.from_line("R1", UTM, xy)
    store_routes(inventory, [route])
    survey = make_run(
        "a",
        2026,
        pieces=make_segments([0, 500, 600, 900], make_rail(1990), make_rail(2020), make_rail(2000, "R350HT")),
    )
    survey.sightings["rail_segments"].geometry = [
        route.extract_line(*ends, -0.75) for ends in ((0, 500), (500, 600), (600, 900))
    ]
    store_survey(inventory, survey)
    run_plan(inventory)
    first, rest, young = query_orders(
        inventory, "rule, other_rules, due_year, measure_from_m, measure_to_m, reason"
    )
    assert first[:3] == ("soft_in_curve", "service_life", 2027)
    assert first[3:5] == pytest.approx((410, 500), abs=20)
    assert "R260 in a radius of about 300 m" in first[5]
    assert rest[:5] == ("service_life", None, 2035, pytest.approx(0, abs=0.1), first[3])
    assert young[:5] == ("soft_in_curve", None, 2035, first[4], pytest.approx(600, abs=0.1))


def test_fastener_faults_are_grouped_into_orders(inventory):
    clip, unassessed = "missing_clip", "not_assessable"
    faults = {
        10.0: clip,
        10.6: clip,
        11.2: "missing_nut",
        20.0: clip,
        21.2: clip,
        30.0: clip,
        30.6: unassessed,
    }
    faults |= {31.2: clip, 40.0: clip, 40.6: clip, 50.0: clip, 60.0: clip, 60.05: clip, 70.0: "normal"}
    store_survey(inventory, make_run("a", 2026, fasteners=faults))
    for change, where in (
        ("status = 'review'", "round(measure_m) IN (10, 11, 50)"),
        ("status = 'rejected'", "round(measure_m) = 41"),
        ("side = 'gauge'", "round(measure_m, 2) = 60.05"),
        ("site_visit = 1", "round(measure_m) = 70"),
    ):
        execute_sql(inventory, f"UPDATE fasteners SET {change} WHERE {where}")
    result = run_plan(inventory, budget=1)
    assert query_orders(inventory, f"kind, rule, {INTERVAL}, quantity, cost, planned_year") == [
        ("inspect_now", "loose_rail", 10, 11, 3, 75, 2027),
        ("inspect_now", "loose_rail", 30, 31, 2, 50, 2027),
        ("inspect_now", "loose_rail", 60, 60, 2, 50, 2027),
        ("repair", "fastener_fault", 20, 40, 3, 75, None),
        ("verify", "fastener_fault", 50, 50, 1, None, 2027),
        ("verify", "site_visit", 70, 70, 1, None, 2027),
    ]
    assert result.warnings == ["The budget does not reach 1 order in 50 years."]


def test_missing_poles_and_insulators_raise_orders(inventory):
    store_survey(inventory, make_flight("a", 2025, [0, 50, 100, 150, 200, 250, 300, 600], covers=(-20, 700)))
    later = make_flight("b", 2026, [0, 106, 200, 250, 300])
    later.sightings["insulators"] = later.sightings["insulators"][:-1]
    store_survey(inventory, replace(later, observations=later.observations.query("layer != 'insulators'")))
    execute_sql(inventory, "UPDATE poles SET status = 'rejected' WHERE round(measure_m) = 150")
    run_plan(inventory)
    assert query_orders(inventory, "kind, rule, round(measure_from_m), cost, found_on") == [
        ("inspect_now", "missing_pole", 50, 15_000, "2026-05-12"),
        ("repair", "missing_insulator", 300, 800, "2026-05-12"),
        ("verify", "missing_pole", 100, None, "2026-05-12"),
    ]


def test_plan_reports_unassessed_km(inventory):
    segments = make_segments([0, 100, 150, 400], make_rail(2010), make_rail(None), make_rail(2012))
    store_survey(inventory, make_run("a", 2026, pieces=segments, covers=(0, 400)))
    store_survey(
        inventory,
        make_run("b", 2026, pieces=make_segments([0, 300], make_rail(2010)), covers=(0, 300), rail="right"),
    )
    store_survey(inventory, make_flight("c", 2026, [0, 50], covers=(-20, 200)))
    result = run_plan(inventory)
    assert [(part.subject, part.km, part.of_km, part.not_surveyed_km) for part in result.unassessed] == [
        ("rail", 0.75, 1.0, 0.6),
        ("fasteners", 0.7, 1.0, 0.6),
        ("overhead", 0.8, 1.0, 0.8),
    ]
    assert "Renew: 0 orders. Not assessed: rail 0.75 of 1.00 km." in result.summary
