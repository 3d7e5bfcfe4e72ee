import pytest

from rail_gis import InputError, complete_work_orders, info, remove_survey
from rail_gis.inventory.repository import store_survey
from tests.support.register_fixtures import (
    RAIL_HEADER,
    import_rows,
    insert_renewal_order,
    insert_row,
    query_contradictions,
    query_rail,
)
from tests.support.survey_factories import NEW_MARK, OLD_MARK, execute_sql, make_run, read_rows


@pytest.fixture
def planned_inventory(inventory):
    row = "A1,1,left,12.000,12.300,R260,1998,1999,5,8"
    import_rows(inventory, "rails.csv", f"{RAIL_HEADER},Wear,MGTPA", row, date="2020-01-01")
    insert_renewal_order(inventory, "WO-0001", 0, 200)
    return inventory


def query_states(inventory):
    return execute_sql(inventory, "SELECT state, done_on FROM work_orders")


def test_complete_work_orders_renews_rail_in_parts_and_undoes_it(planned_inventory):
    inventory, fields = (
        planned_inventory,
        ("steel_grade", "laid_year", "vertical_wear_mm", "annual_tonnage_mgt"),
    )
    before = query_rail(inventory, "asset_id", *fields)
    result = complete_work_orders(inventory, ["wo 1"], date="2023-06-01", steel_grade="350HT", km_to="12.050")
    assert (result.partial, result.renewed_m, query_states(inventory)) == (["WO-0001"], 50, [("open", None)])

    sheet = inventory.with_name("crew.csv")
    sheet.write_text("order_id,done_on\nWO-0001,2024-06-01\nWO-0099,2024-06-01\n")
    result = complete_work_orders(inventory, sheet)
    assert (result.completed, [skip.item for skip in result.skipped]) == (["WO-0001"], ["WO-0099"])
    assert query_states(inventory) == [("done", "2024-06-01")]
    assert query_rail(inventory, "predecessor_id", *fields) == [
        (0, 50, before[0][2], "R350HT", 2023, None, 8),
        (50, 200, before[0][2], None, 2024, None, 8),
        (200, 300, None, "R260", 1999, 5, 8),
    ]
    complete_work_orders(inventory, ["WO-0001"], undo=True)
    assert (query_rail(inventory, "asset_id", *fields), query_states(inventory)) == (before, [("open", None)])


@pytest.mark.parametrize(
    ("order_id", "options", "expected"),
    [
        ("WO-7", {}, "no such work order"),
        ("1", {"km_from": "12.5"}, "nothing of it"),
        ("1", {"year": 98}, "year 98"),
    ],
)
def test_complete_work_orders_raises_for_invalid_request(planned_inventory, order_id, options, expected):
    with pytest.raises(InputError, match=expected):
        complete_work_orders(planned_inventory, [order_id], **options)


def test_run_confirms_or_contradicts_renewal(planned_inventory):
    complete_work_orders(planned_inventory, ["WO-0001"], date="2024-06-01")
    segments = [(0, 100, NEW_MARK), (100, 200, OLD_MARK)]
    store_survey(planned_inventory, make_run("run", 2025, pieces=segments, covers=(0, 200)))
    assert query_rail(planned_inventory, "origin", "year", "laid_year", "owner_id") == [
        (0, 100, "survey", 2024, 2024, None),
        (100, 200, "survey", 1998, 1999, "A1"),
        (200, 300, "register", 1998, 1999, "A1"),
    ]
    assert [row[2:] for row in query_contradictions(planned_inventory)] == [("THYSSEN R260 1998 60E1", "run")]


def test_order_state_edited_in_qgis_renews_and_restores_rail(planned_inventory):
    for assignment, expected in (
        ("state = 'Done', done_on = '2024-06-01'", [(0, 200, 2024), (200, 300, 1999)]),
        ("done_on = '2023-06-01'", [(0, 200, 2023), (200, 300, 1999)]),
        ("state = 'open'", [(0, 300, 1999)]),
    ):
        execute_sql(planned_inventory, f"UPDATE work_orders SET {assignment}")
        info(planned_inventory)
        assert query_rail(planned_inventory, "laid_year") == expected


def test_refitted_fastener_is_normal_until_later_run(inventory):
    fasteners = {10: "missing_clip", 10.6: "normal"}
    store_survey(inventory, make_run("first", 2023, fasteners=fasteners))
    (asset_id,), _ = read_rows(inventory, "fasteners", "asset_id")
    insert_row(
        inventory, "work_orders", order_id="WO-0001", kind="repair", layer="fasteners", asset_ids=asset_id
    )
    assert complete_work_orders(inventory, ["WO-0001"], date="2024-06-01").repaired == 1
    assert read_rows(inventory, "fasteners", "condition", "origin") == [
        ("normal", "work"),
        ("normal", "survey"),
    ]

    store_survey(inventory, make_run("second", 2025, fasteners=fasteners))
    assert read_rows(inventory, "fasteners", "condition", "origin")[0] == ("missing_clip", "survey")
    assert query_contradictions(inventory) == [("condition", "normal", "missing_clip", "second")]
    remove_survey(inventory, "WO-0001")
    assert (query_contradictions(inventory), query_states(inventory)) == ([], [("open", None)])


def test_complete_work_orders_repairs_defect(planned_inventory):
    rows = ["left,12.100,Squat", "left,12.250,Squat", "left,12.280,Squat"]
    import_rows(planned_inventory, "defects.csv", "Rail,Km,Type", *rows)
    (defect_id,) = read_rows(planned_inventory, "defects", "defect_id")[1]
    insert_row(
        planned_inventory,
        "work_orders",
        order_id="WO-0002",
        kind="repair",
        layer="defects",
        asset_ids=defect_id,
    )
    complete_work_orders(planned_inventory, ["1", "2"])
    assert read_rows(planned_inventory, "defects", "presence") == [("repaired",), ("repaired",), ("present",)]
