import json

import pytest

from rail_gis import InputError, compare, info, remove_survey
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import store_routes, store_survey
from tests.support.register_fixtures import (
    RAIL_HEADER,
    draw_rail,
    import_rows,
    query_contradictions,
    query_rail,
)
from tests.support.survey_factories import (
    EAST,
    NEW_MARK,
    NORTH,
    OLD_MARK,
    UTM,
    execute_sql,
    make_flight,
    make_run,
    read_rows,
)

RAIL = "A1,1,left,12.000,12.300,900A,1998,1999"


def test_import_register_keeps_other_columns_and_lists_bad_rows(inventory):
    result = import_rows(
        inventory,
        "rails.csv",
        f"{RAIL_HEADER},Sleeper,Höhenverschleiß [mm]",
        f"{RAIL},B70,4.5",
        "A2,1,left,12.300,abc,R260,1998,1999,,",
        "A3,1,both,12.400,12.500,HP335,,,,",
    )
    assert [skip.item for skip in result.skipped] == ["line 3"]
    assert (result.imported, result.length_m) == ({"rail_segments": 3}, 500)
    assert query_rail(
        inventory, "origin", "owner_id", "steel_grade", "vertical_wear_mm", "owner_attributes"
    ) == [
        (0, 300, "register", "A1", "R260", 4.5, json.dumps({"Sleeper": "B70"})),
        *[(400, 500, "register", "A3", "HP335", None, None)] * 2,
    ]
    compared = compare(inventory, inventory.with_name("rails.csv"))
    assert compared.layers[0].counts["matched"] == 0


def test_import_register_preview_returns_headings_of_unusable_file(inventory):
    content = inventory.read_bytes()
    assert import_rows(inventory, "rails.csv", RAIL_HEADER, RAIL, preview=True).imported == {
        "rail_segments": 1
    }
    result = import_rows(inventory, "a.csv", "Grade,Here", "R260,12.1", preview=True)
    assert "no position column" in result.error
    assert result.examples == {"Grade": ["R260"], "Here": ["12.1"]}
    assert inventory.read_bytes() == content


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"date": "2999-01-01"}, "future"), ({"date": "1/2/2020"}, "YYYY-MM-DD"), ({"layer": "x"}, "defects")],
)
def test_import_register_raises_for_invalid_option(inventory, options, expected):
    with pytest.raises(InputError, match=expected):
        import_rows(inventory, "rails.csv", RAIL_HEADER, RAIL, **options)


def test_run_overrides_register_where_it_read_marks(inventory):
    import_rows(inventory, "rails.csv", RAIL_HEADER, RAIL)
    execute_sql(inventory, "UPDATE rail_segments SET laid_year = 2000")
    segments = [(0, 40, OLD_MARK), (40, 70, NEW_MARK), (70, 100, {})]
    store_survey(inventory, make_run("run", 2025, pieces=segments))
    assert query_rail(inventory, "origin", "owner_id", "laid_year", "predecessor_id NOT NULL") == [
        (0, 40, "survey", "A1", 1999, 0),
        (40, 70, "survey", None, None, 1),
        (70, 300, "register", "A1", 2000, 0),
    ]
    assert query_contradictions(inventory) == [
        ("steel_grade", "R260", "R350HT", "run"),
        ("year", "1998", "2024", "run"),
    ]

    execute_sql(inventory, "ALTER TABLE changes ADD note TEXT")
    execute_sql(inventory, "UPDATE changes SET note = 'ask the depot' WHERE field = 'year'")
    remove_survey(inventory, "rails.csv")
    assert query_rail(inventory, "origin", "owner_id")[:2] == [
        (0, 40, "survey", None),
        (40, 70, "survey", None),
    ]
    assert execute_sql(inventory, "SELECT change, note FROM changes") == [(None, "ask the depot")]


def test_newer_register_replaces_older_and_keeps_asset_ids(inventory):
    import_rows(inventory, "2020.csv", RAIL_HEADER, RAIL, "A2,1,left,12.3,12.4,R260,,", date="2020-01-01")
    before = query_rail(inventory, "steel_grade", "asset_id")
    import_rows(inventory, "2021.csv", RAIL_HEADER, RAIL.replace("900A", "700"), date="2021-01-01")
    assert query_rail(inventory, "steel_grade", "asset_id") == [(0, 300, "R200", before[0][3])]
    remove_survey(inventory, "2021.csv")
    assert query_rail(inventory, "steel_grade") == [(0, 300, "R260"), (300, 400, "R260")]


def test_run_overrides_drawn_rail(inventory):
    draw_rail(inventory, 0, 300, steel_grade="R200")
    store_survey(inventory, make_run("run", 2025, pieces=[(0, 100, OLD_MARK)]))
    assert query_rail(inventory, "origin", "steel_grade") == [
        (0, 100, "survey", "R260"),
        (100, 300, "user", "R200"),
    ]
    assert query_contradictions(inventory) == [("steel_grade", "R200", "R260", "run")]


def test_flight_takes_over_registered_poles(inventory):
    rows = ["P1,12.055,right,9.5", "P2,12.100,right,", "P3,12.150,right,", "P4,12.900,right,"]
    import_rows(inventory, "poles.csv", "ID,km,side,height", *rows)
    asset_ids = read_rows(inventory, "poles", "asset_id")
    store_survey(inventory, make_flight("flight", 2025, [50, 100]))
    assert read_rows(inventory, "poles", "asset_id") == asset_ids
    assert read_rows(inventory, "poles", "owner_id", "origin", "presence", "measure_m") == [
        ("P1", "survey", "present", 50),
        ("P2", "survey", "present", 100),
        ("P3", "register", "missing", 150),
        ("P4", "register", "present", 900),
    ]
    assert set(read_rows(inventory, "insulators", "pole_id")) == set(asset_ids[:2])
    assert query_contradictions(inventory) == [
        ("height_m", "9.5", "8.0", "flight"),
        ("presence", "present", "missing", "flight"),
    ]
    remove_survey(inventory, "poles.csv")
    assert read_rows(inventory, "poles", "owner_id", "measure_m") == [(None, 50), (None, 100)]


def test_import_register_assigns_measurements_and_defects_to_rail(inventory):
    import_rows(inventory, "rails.csv", RAIL_HEADER, RAIL)
    wear = ["km from,km to,Side wear mm,EMGTPA", "12.0,12.1,3,8.2", "12.1,12.2,7,8.2", "12.2,12.3,900,"]
    result = import_rows(inventory, "a.csv", *wear, date="2025-03-01")
    assert (result.imported, len(result.skipped)) == ({"measurements": 4}, 1)
    import_rows(inventory, "b.csv", "Track,Rail,Km,Type,Depth mm", "1.0,left,12.120,Squat,6 mm")
    store_routes(inventory, [Route.from_line("R1", UTM, [(EAST - 100, NORTH), (EAST + 1000, NORTH)], 11.9)])
    ((*values, asset_id),) = query_rail(
        inventory, "side_wear_mm", "annual_tonnage_mgt", "wear_measured_on", "asset_id"
    )
    assert values == [100, 400, 7, 8.2, "2025-03-01"]
    assert read_rows(inventory, "defects", "kind", "depth_mm", "km", "measure_m", "presence", "asset_id") == [
        ("Squat", 6, 12.12, 220, "present", asset_id)
    ]
    execute_sql(inventory, "DELETE FROM surveys WHERE name = 'b.csv'")
    assert info(inventory).layers["defects"] == 0
