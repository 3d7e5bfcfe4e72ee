import openpyxl
import pytest

from rail_gis import band, complete_work_orders, export, report
from tests.support.planning_fixtures import import_table, query_orders, run_plan

HEADER = "owner_id,rail,km_from,km_to,steel_grade,laid_year"
SETUP_PRICES = "[prices]\nrenewal = 4_000\npossession = 6_000"


def import_rails(inventory, *rows, extra_columns=""):
    """Import `rows` of rail, from m, to m, year of laying and further cells. R260 lasts 40 years."""
    lines = [
        ",".join(map(str, [f"A{index}", rail, 12 + from_m / 1000, 12 + to_m / 1000, "R260", *cells]))
        for index, (rail, from_m, to_m, *cells) in enumerate(rows, 1)
    ]
    import_table(inventory, "\n".join([HEADER + extra_columns, *lines]))


def test_plan_projects_annual_tonnage_and_wear(inventory):
    cases = [  # year of laying, MGT, MGT a year, vertical and side wear; rule, priority and due year
        ((2017, "", 40, "", ""), ("service_life", 4, 2030)),
        ((2017, 450, 10, "", ""), ("service_life", 4, 2032)),
        ((2017, "", 5, 3, 3), None),
        ((2006, "", "", 10, ""), ("rail_wear", 4, 2034)),
        ((2006, "", "", 10, 12.5), ("rail_wear", 2, 2027)),
        (("", "", "", 15, ""), ("rail_wear", 2, 2027)),
        (("", "", 40, 10, ""), None),
    ]
    rows = [("left", 100 * index, 100 * index + 50, *cells) for index, (cells, _) in enumerate(cases)]
    columns = ",tonnage_mgt,annual_tonnage_mgt,vertical_wear_mm,side_wear_mm"
    import_rails(inventory, *rows, extra_columns=columns)
    run_plan(inventory)
    orders = {row[0]: row[1:] for row in query_orders(inventory, "owner_ids, rule, priority, due_year")}
    assert [orders.get(f"A{index + 1}") for index in range(len(cases))] == [case[1] for case in cases]
    assert query_orders(inventory, "action, reason, register_only", "owner_ids = 'A5'") == [
        (
            "Renew: 50 m of track 1, left rail (12.5 mm of side wear)",
            "Worn out: the R260 rail had 12.5 mm of side wear in 2026, and the limit is 12 mm. "
            "Asset number A5, from the register, not surveyed.",
            1,
        )
    ]


def test_plan_repairs_each_defect_and_renews_rail_with_many(inventory):
    import_rails(inventory, ("left", 0, 1000, 2020), ("right", 0, 1000, 2020))
    rows = [*(f"left,12.{index}00,Squat,2" for index in range(1, 5)), "right,12.500,Head check,6"]
    import_table(inventory, "\n".join(["rail,km,type,depth_mm", *rows]), "defects.csv")
    run_plan(inventory)
    assert query_orders(inventory, "kind, rule, rail, round(measure_from_m), round(measure_to_m)") == [
        ("inspect_now", "rail_defect", "right", 500, 500),
        ("renewal", "defect_density", "left", 95, 405),
        *(("repair", "rail_defect", "left", at_m, at_m) for at_m in (100, 200, 300, 400)),
    ]
    complete_work_orders(
        inventory, query_orders(inventory, "order_id", "kind != 'repair'"), date="2027-01-05"
    )
    assert sum(work_list.orders for work_list in run_plan(inventory).lists) == 0


@pytest.mark.parametrize(
    ("rules", "right_laid_year", "expected"),
    [
        (SETUP_PRICES, 1980, [(69_200 - 3000, 2027, 1)] * 2),
        (SETUP_PRICES, 1993, [(69_200 - 3000, 2027, 1)] * 2),  # gives up 6 / 40 of 61,200 to save 10,000
        (SETUP_PRICES, 1994, [(71_200, 2027, None), (71_200, 2034, None)]),
        ("[prices]\nweld = 600", 1993, [(61_200, 2027, None), (61_200, 2033, None)]),
    ],
    ids=["both due", "cheaper together", "cheaper apart", "setup prices omitted"],
)
def test_plan_renews_both_rails_together_where_cheaper(inventory, rules, right_laid_year, expected):
    import_rails(inventory, ("left", 0, 400, 1980), ("right", 0, 400, right_laid_year))
    run_plan(inventory, rules)
    assert query_orders(inventory, "cost, planned_year, job") == expected


def test_plan_compares_backlog_and_mean_age_by_budget(inventory):
    import_rails(inventory, ("left", 0, 400, 1977), ("right", 0, 400, 1977), ("left", 400, 600, 2017))
    result = run_plan(inventory, compare_budgets=[66_200])
    states = {
        scenario.budget: [(s.renewed_m, s.backlog_cost, s.mean_rail_age_years) for s in scenario.years[:3]]
        for scenario in result.scenarios
    }
    assert states == {
        66_200: [(400, 66_200, 22.0), (400, 0, 2.6), (0, 0, 3.6)],
        None: [(800, 0, 2.0), (0, 0, 3.0), (0, 0, 4.0)],
    }
    assert "2027 66,200 22.0 0 2.0" in [" ".join(line.split()) for line in result.summary]
    assert query_orders(inventory, "planned_year") == [2027, 2027]

    (stretch,) = result.survey_priorities
    assert (stretch.km_text, stretch.register_only_m, stretch.unknown_m) == ("12.000 to 13.000", 800, 1000)
    assert stretch.cost_at_stake == 132_400 + 1000 * 150 * 0.8
    assert result.rail_m_by_origin == {"register": 1000}

    page_path = inventory.with_suffix(".html")
    assert report(inventory, page_path).warnings == []
    page = page_path.read_text("utf-8")
    for expected in (
        "66,200 EUR</th>",
        "252,400 EUR",
        "1.00 km only in the register",
        'fill="url(#register)"',
    ):
        assert expected in page
    assert "not yet checked" not in page
    segment = band(inventory).lanes[0].pieces[0]
    assert (segment.origin, segment.format_label("age")) == ("register", "1977")


def test_exported_orders_return_as_crew_sheet(inventory):
    rows = [
        ("left", 0, 100, 1970, "B70", "=1+1"),
        ("left", 500, 600, 1971, "", ""),
        ("left", 800, 900, 1972, "", ""),
    ]
    import_rails(inventory, *rows, extra_columns=",Sleeper's type,Confidence")
    import_table(inventory, "rail,km,type\nright,12.5,Squat", "defects.csv")
    run_plan(inventory)
    path = inventory.with_suffix(".xlsx")
    export(inventory, path)
    workbook = openpyxl.load_workbook(path)
    rail = dict(zip(*list(workbook["rail_segments"].values)[:2], strict=True))
    assert (rail["owner_id"], rail["Sleeper's type"], rail["owner_Confidence"]) == ("A1", "B70", "=1+1")
    assert workbook["defects"].max_row == 2

    sheet = workbook["work_orders"]
    columns = {cell.value: cell.column for cell in sheet[1]}
    entries = {"A1": {"state": "Done", "new_steel_grade": "R350HT"}, "A2": {"state": "done", "km_to": 12.54}}
    for row in range(2, sheet.max_row + 1):
        for name, value in entries.get(sheet.cell(row, columns["owner_ids"]).value, {}).items():
            sheet.cell(row, columns[name], value)
    workbook.save(path)
    result = complete_work_orders(inventory, path, date="2027-01-05")
    assert (len(result.completed), result.renewed_m) == (1, 140)
    run_plan(inventory)
    assert query_orders(inventory, "order_id, km_text", "kind = 'renewal' AND state = 'open'") == [
        (result.partial[0], "12.540 to 12.600"),
        ("WO-0004", "12.800 to 12.900"),
    ]
