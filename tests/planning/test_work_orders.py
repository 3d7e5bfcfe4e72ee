from datetime import date

import pytest

from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import store_routes, store_survey
from tests.support.planning_fixtures import (
    PATCHED_RAIL,
    PATCHED_RAIL_SEGMENTS,
    close_orders,
    make_rail,
    make_segments,
    query_orders,
    run_plan,
)
from tests.support.survey_factories import EAST, NORTH, UTM, execute_sql, make_flight, make_run

PENDING = "rank IS NOT NULL AND rule IS NOT 'grade_sign'"
LOOSE = {10.0: "missing_clip", 10.6: "missing_clip"}
OLD = make_segments([0, 100], make_rail(1970))


def test_plan_keeps_user_edits(inventory):
    segments = make_segments([0, 100, 200, 300], make_rail(1970, "R350HT"), make_rail(1971), make_rail(1972))
    store_survey(inventory, make_run("a", 2025, pieces=segments, fasteners={5.0: "missing_nut"}))
    run_plan(inventory)
    execute_sql(inventory, "ALTER TABLE work_orders ADD COLUMN gang TEXT")
    execute_sql(
        inventory,
        "UPDATE work_orders SET notes = 'Süd', gang = 'B', state = 'scheduled' WHERE measure_to_m < 250",
    )
    before = query_orders(inventory, "*")
    run_plan(inventory)
    assert query_orders(inventory, "*") == before

    ids = dict(query_orders(inventory, "round(measure_from_m), order_id"))
    execute_sql(inventory, "UPDATE rail_segments SET grade_basis = 'confirmed'")
    execute_sql(inventory, "UPDATE rail_segments SET year = 2020 WHERE year > 1970")
    store_survey(
        inventory,
        make_run("b", 2026, fasteners={5.0: "missing_nut", 5.6: "missing_clip", 80.0: "missing_nut"}),
    )
    run_plan(inventory)
    assert query_orders(inventory, "order_id, kind, needed, state, notes, gang") == [
        (ids[5], "inspect_now", 1, "scheduled", "Süd", "B"),
        (ids[100], "renewal", 0, "scheduled", "Süd", "B"),
        (ids[0], "renewal", 1, "scheduled", "Süd", "B"),
        ("WO-0006", "repair", 1, "open", None, None),
    ]


@pytest.mark.parametrize(
    ("first", "state", "later", "expected_kinds"),
    [
        ({"fasteners": LOOSE}, "done", {"fasteners": LOOSE}, ["inspect_now"]),
        ({"fasteners": LOOSE}, "dismissed", {"fasteners": LOOSE}, ["inspect_now"]),
        ({"fasteners": LOOSE}, "done", {"fasteners": dict.fromkeys(LOOSE, "normal")}, []),
        ({"fasteners": {10.0: "missing_clip"}}, "dismissed", {"fasteners": LOOSE}, ["inspect_now"]),
        ({"pieces": OLD}, "done", {"pieces": OLD}, ["renewal"]),
        ({"pieces": OLD}, "Done ", {"pieces": make_segments([0, 100], make_rail(2026))}, []),
        ({"pieces": OLD}, "dismissed", {"pieces": OLD}, []),
        ({"pieces": PATCHED_RAIL_SEGMENTS}, "dismissed", {"pieces": PATCHED_RAIL_SEGMENTS}, []),
        (
            {"pieces": PATCHED_RAIL_SEGMENTS},
            "dismissed",
            {
                "pieces": PATCHED_RAIL_SEGMENTS[:-2]
                + make_segments([171, 190, 196, 220], PATCHED_RAIL, make_rail(2026), PATCHED_RAIL)
                + PATCHED_RAIL_SEGMENTS[-1:]
            },
            ["renewal"],
        ),
    ],
)
def test_closed_order_does_not_suppress_later_fault(inventory, first, state, later, expected_kinds):
    store_survey(inventory, make_run("a", 2025, **first))
    run_plan(inventory)
    close_orders(inventory, state)
    closed = query_orders(inventory, "order_id, reason")
    run_plan(inventory)
    assert query_orders(inventory, "kind", PENDING) == []
    store_survey(inventory, make_run("b", 2026, **later))
    run_plan(inventory)
    assert query_orders(inventory, "kind", PENDING) == expected_kinds
    assert query_orders(inventory, "order_id, reason", "state != 'open'") == closed


@pytest.mark.parametrize(("done_on", "is_raised_again"), [("2026-06-01", False), ("2062-06-01", True)])
def test_done_order_is_not_reopened_by_earlier_survey(inventory, done_on, is_raised_again):
    store_survey(inventory, make_run("a", 2025, fasteners=LOOSE))
    run_plan(inventory)
    execute_sql(inventory, "UPDATE work_orders SET state = 'done', done_on = ?", done_on)
    store_survey(inventory, make_run("b", 2026, fasteners=LOOSE))
    run_plan(inventory)
    reasons = query_orders(inventory, "reason", PENDING)
    assert [reason.endswith("Raised again after WO-0001 was done.") for reason in reasons] == [
        True
    ] * is_raised_again


def test_closed_verify_order_does_not_suppress_confirmed_renewal(inventory):
    store_survey(
        inventory, make_run("a", 2025, pieces=make_segments([0, 100], make_rail(1970, status="review")))
    )
    run_plan(inventory)
    close_orders(inventory, "done")
    execute_sql(inventory, "UPDATE rail_segments SET status = 'confirmed'")
    run_plan(inventory)
    assert query_orders(inventory, "kind", PENDING) == ["renewal"]


def test_missing_pole_stays_dismissed_until_observed_again(inventory):
    counts = []
    for year, poles in enumerate(([0, 50, 100], [0, 100], [0, 100], [0, 50, 100], [0, 100]), 2020):
        store_survey(inventory, make_flight(str(year), year, poles))
        run_plan(inventory)
        counts.append(len(query_orders(inventory, "kind", PENDING)))
        close_orders(inventory, "dismissed")
    assert counts == [0, 1, 0, 0, 1]


def test_plan_updates_km_after_route_replacement(inventory):
    store_survey(
        inventory, make_run("a", 2025, pieces=make_segments([0, 100, 200], make_rail(1970), make_rail(1971)))
    )
    run_plan(inventory)
    close_orders(inventory, "dismissed", "order_id = 'WO-0001'")
    store_routes(inventory, [Route.from_line("R1", UTM, [(EAST - 500, NORTH), (EAST + 1000, NORTH)], 20.0)])
    run_plan(inventory)
    assert query_orders(inventory, "order_id, state, km_text") == [
        ("WO-0001", "dismissed", "20.500 to 20.600"),
        ("WO-0002", "open", "20.600 to 20.700"),
    ]


def test_plan_numbers_and_schedules_manual_order(inventory):
    store_survey(inventory, make_run("a", 2025, pieces=OLD))
    run_plan(inventory)
    execute_sql(
        inventory,
        "INSERT INTO work_orders (action, cost, rule, geom) "
        "SELECT 'Clear the ditch', 900, 'site_visit', geom FROM work_orders",
    )
    result = run_plan(inventory)
    assert query_orders(inventory, "order_id, km_text, planned_year", "action LIKE 'Clear%'") == [
        ("WO-0002", "12.000 to 12.100", 2027)
    ]
    assert result.years[0].cost == 26_200 + 900


def test_plan_schedules_orders_within_budget(inventory):
    segments = [
        (0, 92, make_rail(1960)),
        (150, 242, make_rail(1984)),
        (500, 592, make_rail(1970)),
        (900, 992, make_rail(1975)),
    ]
    store_survey(inventory, make_run("a", 2025, pieces=segments))  # each costs 15,000
    inventory.with_suffix(".rules.toml").write_text("[prices]\nweld = 600")  # without setup prices

    def plan_yearly_costs(**options):
        result = run_plan(inventory, **options)
        assert sum(year.cost for year in result.years) == result.lists[1].cost
        return {year.year: year.cost for year in result.years}

    assert plan_yearly_costs() == {2027: 60_000}  # the rail due in 2029 joins its neighbour
    assert query_orders(inventory, "site") == [1, 2, 3, 1]
    assert plan_yearly_costs(rules="[sites]\nbring_forward_years = 1") == {2027: 45_000, 2029: 15_000}
    assert plan_yearly_costs(budget=35_000) == {2027: 30_000, 2028: 30_000}
    assert plan_yearly_costs(budget=12_000) == dict.fromkeys(range(2027, 2032), 12_000)
    assert query_orders(inventory, "cost_by_year")[0] == '{"2027": 12000, "2028": 3000.0}'

    execute_sql(
        inventory, "UPDATE work_orders SET state = 'scheduled', planned_year = 2027 WHERE measure_to_m > 900"
    )
    assert plan_yearly_costs(budget=15_000) == dict.fromkeys(range(2027, 2031), 15_000)
    assert query_orders(inventory, "planned_year") == [2028, 2030, 2027, 2029]
    close_orders(inventory, "done", "state = 'scheduled'")
    assert plan_yearly_costs(budget=15_000) == dict.fromkeys(range(2028, 2031), 15_000)
    assert plan_yearly_costs(budget=15_000, today=date(2029, 1, 1)) == dict.fromkeys(
        range(2029, 2032), 15_000
    )
