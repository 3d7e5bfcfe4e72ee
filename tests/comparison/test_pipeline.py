import geopandas as gpd
import openpyxl
import pandas as pd
import pytest
import shapely
from typer.testing import CliRunner

from rail_gis import InputError, compare, export
from rail_gis.cli import app
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import read_layer, store_routes, store_survey
from tests.support.comparison_fixtures import (
    LEFT_SEGMENTS,
    get_pole_lonlat,
    read_differences,
    read_values,
    write_register,
)
from tests.support.survey_factories import (
    EAST,
    NEW_MARK,
    NORTH,
    ROUTE,
    UTM,
    execute_sql,
    make_flight,
    make_point_blob,
    make_run,
)

# ID -> measure: two as surveyed, one displaced, one absent, and one outside the coverage.
POLES = {"007": 50.5, "10000": 100, "A-3": 158, "gone": 300, "far": 700}
POLE_DIFFERENCES = [
    ("matched", "007"),
    ("matched", "10000"),
    ("displaced", "A-3"),
    ("only_in_survey", None),
    ("only_in_register", "gone"),
    ("not_surveyed", "far"),
]
RAIL_HEADER = "id,track,rail,from,to,grade,profile,rolled,laid,tonnage\n"
TRACK_1_LEFT = "track == '1' and rail == 'left'"


def format_pole_table(header, format_row):
    return header + "\n" + "\n".join(format_row(name, measure_m) for name, measure_m in POLES.items())


def read_owner_values(inventory):
    fields = ("measure_from_m", "owner_id", "laid_year", "tonnage_mgt")
    return read_values(inventory, "rail_segments", *fields, where=f"{TRACK_1_LEFT} and presence == 'present'")


def format_dms(value, letter):
    return f"{int(value)}°{int(value * 60 % 60)}'{value * 3600 % 60:.3f}{letter}"


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("Pole ID,Longitude,Latitude", lambda n, m: "{},{},{}".format(n, *get_pole_lonlat(m)), {}),
        (
            "Mastverzeichnis\nStand 2024\n\nMast-Nr.;Länge;Breite",
            lambda n, m: "{};{};{}".format(n, *get_pole_lonlat(m)).replace(".", ","),
            {},
        ),
        (
            "id;lon;lat",
            lambda n, m: ";".join([n, *map(format_dms, get_pole_lonlat(m), "EN", strict=True)]),
            {},
        ),
        ("Nr;Rechtswert;Hochwert", lambda n, m: f"{n};{EAST + m};{NORTH - 4}", {"crs": "EPSG:25832"}),
        ("id,km", lambda n, m: f"{n},{12 + m / 1000}", {}),
        ("Mastnummer;Strecke;Kilometer", lambda n, m: f"{n};r1;12,{m // 100:.0f} + {m % 100:.0f}", {}),
        ("Nr;km;m", lambda n, m: f"{n};12;{m}", {}),
        ("id,chainage", lambda n, m: f"{n},12+{m:03.0f}", {"layer": "poles"}),
        ("id,mileage", lambda n, m: f"{n},7m {(12000 + m) / 0.9144 - 7 * 1760:.0f}yd", {}),
        ("id,km_i", lambda n, m: f"{n},{101200000 + m // 100 * 10000 + m % 100:.0f}", {}),
        ("id,Station (m)", lambda n, m: f"{n},{12000 + m}", {}),
        ("Pole ID, Station (m), Mast height", lambda n, m: f"{n}, 12\N{NO-BREAK SPACE}{m:05.1f} m,", {}),
        ("id,km", lambda n, m: f"{n},{12000 + m}", {"unit": "m"}),
        (
            "id,Paal,Plaats",
            lambda n, m: f"x,{n},{12 + m / 1000}",
            {"columns": {"owner_id": "paal", "km": "Plaats"}},
        ),
    ],
)
def test_compare_gives_same_differences_for_each_table_layout(inventory, header, row, options):
    compare(inventory, write_register(inventory, format_pole_table(header, row)), **options)
    assert read_differences(inventory, "owner_id") == POLE_DIFFERENCES
    assert read_values(inventory, "poles", "owner_id") == [("007",), ("10000",), ("A-3",), (None,)]


@pytest.mark.parametrize(("name", "crs"), [("a.gpkg", 31467), ("a.shp", 3857), ("a.geojson", 4326)])
def test_compare_reads_vector_file_in_any_crs(inventory, name, crs):
    points = shapely.points(ROUTE.measure_to_point(list(POLES.values()), 4))
    gpd.GeoDataFrame({"MAST_NR": list(POLES)}, geometry=points, crs=UTM).to_crs(crs).to_file(
        inventory.with_name(name)
    )
    compare(inventory, inventory.with_name(name))
    assert read_differences(inventory, "owner_id") == POLE_DIFFERENCES


def test_compare_reads_workbook_with_titles_merged_cells_and_totals(inventory):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the Strecke"])
    sheet = book.create_sheet("Oberbau")
    for row in (
        ["Schienenverzeichnis"],
        [],
        ["Nr.", "Gleis", "Schiene", "von km", "bis km", "Stahlgüte", "Einbaudatum", "Belastung [Mio t]"],
        [7, "Gleis 1", "links", 12.0, "12,1 + 20", "900 A", pd.Timestamp("1999-04-01"), 412.0],
        [10000.0, None, "li", "12,126", 12.2, "R 260", "05/2000", "380,0"],
        ["geplant", None, None, None, None, None, None, None],
        ["Summe", None, None, None, 24.3, None, None, 792],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    sheet.merge_cells("B4:B5")
    book.save(inventory.with_name("a.xlsx"))
    result = compare(inventory, inventory.with_name("a.xlsx"))
    assert read_owner_values(inventory)[:3] == [
        (0, "007", 1999, 412),
        (120, None, None, None),
        (126, "10000", 2000, 380),
    ]
    assert (result.layers[0].counts["conflict"], result.warnings) == (
        0,
        ["Line 6: it has neither km nor coordinates."],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            format_pole_table("id,lat,lon", lambda n, m: "{},{},{}".format(n, *get_pole_lonlat(m))),
            "line 2: longitude and latitude are swapped",
        ),
        (format_pole_table("id,x,y", lambda n, m: f"{n},{EAST + m},{NORTH}"), "add --crs EPSG:25832"),
        (
            format_pole_table("id,x,y,epsg", lambda n, m: f"{n},{EAST + m},{NORTH},25833"),
            "no row lies within",
        ),
        (format_pole_table("id,km", lambda n, m: f"{n},{12000 + m}"), "looks like metres"),
        ("id;Station [m]\n1;12.050\n2;12.100", "ambiguous"),
        ("id,km\n1,99.5", "no row can be located.*runs from 12.000 to 13.000"),
        ("id,route,km\n1,R9,12.05", "route R9 is not loaded"),
        ("id,km\n1,12.27\n2,12.33", "does not say what it lists"),
        ("id,colour\n1,red", "no position column"),
        ("id,km\n", "no rows below"),
        ("id,rail,from,to\n1,left,12,12.1", "names no track, and route R1 has 1, 2"),
        ("track,rail,from,to\n1,UIC 60,12,12.1", "'UIC 60' is not a rail"),
        ("track,from,to,tonnage\n1,12,12.1,350000000", "too much for million gross tonnes"),
    ],
)
def test_compare_rejects_ambiguous_register_and_stores_nothing(inventory, text, message):
    before = inventory.read_bytes()
    with pytest.raises(InputError, match=message):
        compare(inventory, write_register(inventory, text))
    assert inventory.read_bytes() == before


def test_compare_warns_of_unreadable_offset(inventory):
    result = compare(inventory, write_register(inventory, "Pole ID,km,offset\n1,12.05,4.5-"))
    assert result.warnings == ["Line 2: offset '4.5-' cannot be read, and counts as unknown."]


def test_compare_requires_crs_for_shapefile_without_prj(inventory):
    path = inventory.with_name("poles.shp")
    gpd.GeoDataFrame(
        {"id": [10000.0]}, geometry=shapely.points(ROUTE.measure_to_point([50], 4)), crs=UTM
    ).to_file(path)
    path.with_suffix(".prj").unlink()
    with pytest.raises(InputError, match="does not state its coordinate system"):
        compare(inventory, path)
    compare(inventory, path, crs="25832")
    assert read_differences(inventory, "owner_id")[0] == ("matched", "10000")


def test_compare_rejects_cp1252_values_but_not_headings(inventory):
    text = "Nr;Gleis;von;bis;Stahlgüte\n{};2;12,0;12,1;R260"
    compare(inventory, write_register(inventory, text.format("S1"), encoding="cp1252"))
    assert read_differences(inventory, "field", where="result == 'conflict'") == [("conflict", "steel_grade")]
    with pytest.raises(InputError, match="not UTF-8"):
        compare(inventory, write_register(inventory, text.format("Süd"), encoding="cp1252"))


def test_compare_splits_range_over_rail_segments(inventory):
    result = compare(
        inventory,
        write_register(inventory, RAIL_HEADER + "S1,1,left,12.000,12.500,900A,UIC 60,1998,1999,410"),
    )
    fields = ("measure_m", "length_m", "field", "register_value", "survey_value")
    assert read_differences(inventory, *fields, where=TRACK_1_LEFT) == [
        ("matched", 0, 120, None, None, None),
        ("conflict", 120, 6, "year", "1998", "2016"),
        ("matched", 126, 74, None, None, None),
        ("conflict", 200, 100, "steel_grade", "900A", "R350HT"),
        ("conflict", 200, 100, "profile", "UIC 60", "60E2"),
        ("conflict", 200, 100, "year", "1998", "2024"),
        ("not_surveyed", 300, 200, None, None, None),
    ]
    lengths_m = {"matched": 194, "conflict": 106, "not_surveyed": 200, "only_in_survey": 400}
    assert result.layers[0].lengths_m == lengths_m
    newer = [(120, None, None, None), (200, None, None, None)]
    assert read_owner_values(inventory) == [(0, "S1", 1999, 410), newer[0], (126, "S1", 1999, 410), newer[1]]


@pytest.mark.parametrize(
    ("joint_km", "result"), [(12.203, "matched"), (12.212, "displaced"), (12.26, "conflict")]
)
def test_compare_classifies_shifted_joint_by_distance(inventory, joint_km, result):
    rows = f"A,1,left,12.126,{joint_km},R260,,1998,,\nB,1,left,{joint_km},12.3,R350HT,,2024,,"
    compare(inventory, write_register(inventory, RAIL_HEADER + rows))
    assert read_differences(inventory, where=f"{TRACK_1_LEFT} and measure_m > 199")[0] == (result,)
    assert [row[1] for row in read_owner_values(inventory)] == [None, None, "A", "B"]


def test_compare_never_matches_rail_across_tracks(inventory):
    execute_sql(inventory, "UPDATE rail_segments SET status = 'rejected' WHERE track = '2'")
    result = compare(
        inventory, write_register(inventory, RAIL_HEADER + "A,2,,12.0,12.1,,,,,\nB,3,left,12.0,12.1,,,,,")
    )
    assert read_differences(inventory, "track", "rail", where="result != 'only_in_survey'") == [
        ("only_in_register", "2", "left"),
        ("not_surveyed", "2", "right"),
        ("not_surveyed", "3", "left"),
    ]
    assert read_layer(inventory, "rail_segments")["owner_id"].isna().all()
    assert "Track 3 of route R1" in result.warnings[0]


@pytest.mark.parametrize(
    ("offset_m", "rails"),
    [(0.1, {("1", "left"), ("1", "right")}), (0.7, {("1", "right")}), (-4.5, {("2", "left")}), (9, set())],
)
def test_compare_assigns_track_and_rail_from_line_geometry(inventory, offset_m, rails):
    line = shapely.multilinestrings([ROUTE.extract_line(90, 10, offset_m)])
    gpd.GeoDataFrame({"id": ["L"]}, geometry=[line], crs=UTM).to_crs(4326).to_file(
        inventory.with_name("a.gpkg")
    )
    compare(inventory, inventory.with_name("a.gpkg"))
    assert set(read_values(inventory, "rail_segments", "track", "rail", where="owner_id == 'L'")) == rails


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,km\nA,12.05", [None, None]),
        ("id,km,side\nA,12.05,links", ["A", None]),
        ("id,km,offset\nA,12.05,-7.9\nB,12.05,4", ["A", "B"]),
        ("id,km,track\nA,12.05,1\nB,12.051,2", ["B", "A"]),
        ("id,km,track\nA,12.05,Up", [None, None]),
    ],
)
def test_compare_resolves_opposite_poles_or_reports_ambiguous(inventory, text, expected):
    execute_sql(inventory, "DELETE FROM poles WHERE measure_m > 60")
    store_survey(inventory, make_flight("other side", 2025, [50], bias=(0, 12, 0), covers=(40, 60)))
    result = compare(inventory, write_register(inventory, text, "poles.csv"))
    assert (
        read_layer(inventory, "poles")
        .sort_values("offset_m")["owner_id"]
        .astype(object)
        .replace({float("nan"): None})
        .tolist()
        == expected
    )
    assert result.layers[0].counts["ambiguous"] == (expected == [None, None])


def test_compare_reports_stacked_insulators_as_ambiguous(inventory):
    text = f"id,x,y\nA,{EAST + 50.2},{NORTH - 3.5}\nB,{EAST + 50},{NORTH - 3.2}"
    result = compare(inventory, write_register(inventory, text, "insulators.csv"), crs="25832")
    assert result.layers[0].counts["ambiguous"] == 2
    assert read_layer(inventory, "insulators")["owner_id"].isna().all()


def test_compare_never_matches_coordinates_across_track(inventory):
    compare(
        inventory, write_register(inventory, f"id,x,y\nA,{EAST + 50},{NORTH + 4}", "poles.csv"), crs="25832"
    )
    assert read_differences(inventory, where="owner_id == 'A'") == [("only_in_register",)]


def test_compare_splits_mixed_register_by_type_column(inventory):
    text = (
        "Nr;Art;km;Höhe\n1;Betonmast;12,05;11\n2;Ausleger;12,05;\n3;Signalmast;12,06;\n4;Bahnübergang;12,05;"
    )
    result = compare(inventory, write_register(inventory, text))
    assert read_differences(
        inventory, "owner_id", "field", "survey_value", where="result != 'only_in_survey'"
    ) == [
        ("matched", "2", None, None),
        ("conflict", "1", "height_m", "8"),
        ("only_in_register", "3", None, None),
    ]
    assert "Bahnübergang" in result.warnings[0]


def test_compare_replaces_earlier_differences_and_values(inventory):
    compare(inventory, write_register(inventory, RAIL_HEADER + "S1,1,left,12.0,12.12,,,,1999,410"))
    compare(inventory, write_register(inventory, "id,km\nA,12.05\nB,12.1", "poles.csv"))
    for _ in range(2):
        compare(inventory, write_register(inventory, "id,km\nA,12.1\nB,12.15", "poles 2.csv"))
        assert read_values(inventory, "poles", "owner_id") == [(None,), ("A",), ("B",), (None,)]
        assert len(read_differences(inventory, where="layer == 'poles'")) == 4
    assert read_differences(inventory, where="owner_id == 'S1'") == [("matched",)]


def test_compare_keeps_user_edits_and_updates_register_values(inventory):
    compare(inventory, write_register(inventory, RAIL_HEADER + "S1,1,left,12.0,12.12,,,,1999,410"))
    execute_sql(inventory, "UPDATE rail_segments SET laid_year = 2001 WHERE owner_id = 'S1'")
    compare(inventory, write_register(inventory, "track,rail,from,to,tonnage\n1,left,12.0,12.12,430"))
    compare(inventory, write_register(inventory, "id,track,rail,km,laid,grade\nS9,1,left,12.0 - 12.12,1999,"))
    assert read_owner_values(inventory)[0] == (0, "S9", 2001, 430)
    conflict = read_differences(inventory, "register_value", "survey_value", where="field == 'laid_year'")
    assert conflict == [("conflict", "1999", "2001")]


def test_register_values_survive_surveys_but_not_rail_renewal(inventory):
    register = write_register(inventory, RAIL_HEADER + "S1,1,left,12.0,12.2,,,,,410")
    compare(inventory, register)
    compare(inventory, write_register(inventory, "id,km\n007,12.05", "poles.csv"))
    store_survey(inventory, make_flight("later", 2026, [50, 100, 150, 200], bias=(0.4, 0, 0)))
    store_survey(
        inventory, make_run("renewal", 2026, pieces=[(0, 120, NEW_MARK), *LEFT_SEGMENTS[1:]], covers=(0, 300))
    )
    assert read_values(inventory, "poles", "owner_id")[0] == ("007",)
    for _ in range(2):  # the second time, against the same register, which is now out of date
        assert [read_owner_values(inventory)[index] for index in (0, 2)] == [
            (0, None, None, None),
            (126, "S1", None, 410),
        ]
        compare(inventory, register)
    compare(inventory, write_register(inventory, RAIL_HEADER + "S1,1,left,12.0,12.12,,,,2026,3"))
    assert read_owner_values(inventory)[0] == (0, "S1", 2026, 3)


def test_compare_matches_manually_added_pole_by_km(inventory):
    execute_sql(inventory, "INSERT INTO poles (geom) VALUES (?)", make_point_blob(300, 4, 100))
    compare(inventory, write_register(inventory, "id,km\nA,12.3", "poles.csv"))
    assert read_differences(inventory, where="owner_id == 'A'") == [("matched",)]


def test_compare_matches_joints_by_rail_within_coverage(inventory):
    for measure_m in (120, 126):
        sql = "INSERT INTO rail_joints (geom, track, rail) VALUES (?, '1', 'left')"
        execute_sql(inventory, sql, make_point_blob(measure_m, -0.75))
    text = "id,track,rail,km\nA,1,l,12.121\nB,1,l,12.127\nC,1,r,12.12\nD,2,l,12.12"
    compare(inventory, write_register(inventory, text, "welds.csv"))
    expected = {("matched", "A"), ("matched", "B"), ("not_surveyed", "C"), ("not_surveyed", "D")}
    assert set(read_differences(inventory, "owner_id")) == expected


def test_compare_matches_id_beyond_search_radius_on_same_route_only(inventory):
    store_routes(inventory, [Route.from_line("R2", UTM, [(EAST, NORTH + 900), (EAST + 500, NORTH + 900)])])
    execute_sql(inventory, "UPDATE poles SET owner_id = fid")
    text = f"id,x,y\n1,{EAST + 330},{NORTH - 4}\n2,{EAST + 100},{NORTH + 896}"
    compare(inventory, write_register(inventory, text, "poles.csv"), crs="25832")
    differences = read_differences(inventory, "owner_id", "distance_m", where="result != 'only_in_survey'")
    assert differences == [("displaced", "1", 280), ("not_surveyed", "2", None)]


def test_compare_reports_missing_pole_as_only_in_register(inventory):
    store_survey(inventory, make_flight("later", 2026, [100, 150, 200]))
    compare(inventory, write_register(inventory, "id,km\nA,12.05", "poles.csv"))
    assert read_differences(inventory, "remark")[0] == (
        "only_in_register",
        "missing; last seen on 2025-05-12",
    )


def test_compare_handles_chainage_jump_and_over_length(inventory_with_jumps):
    compare(
        inventory_with_jumps,
        write_register(
            inventory_with_jumps, "id;km\nA;12,0 + 150\nB;12,1 + 50\nC;12,15\nD;12,7", "poles.csv"
        ),
    )
    expected = [("matched", "A"), ("matched", "B"), ("not_placed", "C"), ("not_placed", "D")]
    assert read_differences(inventory_with_jumps, "owner_id", where="result != 'only_in_survey'") == expected
    compare(inventory_with_jumps, write_register(inventory_with_jumps, "id,rail,from,to\nS,left,12.7,14"))
    expected = [("matched", 600, 300), ("not_surveyed", 900, 100)]
    assert (
        read_differences(inventory_with_jumps, "measure_m", "length_m", where="owner_id == 'S'") == expected
    )


def test_compare_and_export_commands_print_summary(inventory):
    register, output = (
        write_register(inventory, "Paal,km,Colour\n007,12.05,red"),
        inventory.with_name("a.shp"),
    )
    stdout = (
        CliRunner()
        .invoke(app, ["compare", str(inventory), str(register), "--column", "owner_id=Paal"])
        .stdout
    )
    for expected_text in ("Paal as owner_id", "Not read: Colour", "matched 1 only in survey 3"):
        assert expected_text in " ".join(stdout.split())
    stdout = (
        CliRunner().invoke(app, ["export", str(inventory), "-o", str(output), "--layer", "comparison"]).stdout
    )
    assert stdout.splitlines()[1].split() == ["comparison", "4"]
    assert f"Wrote {output}\n" in stdout


@pytest.mark.parametrize(
    ("layer", "suffix"),
    [("poles", "csv"), ("poles", "geojson"), ("rail_segments", "xlsx"), ("rail_segments", "shp")],
)
def test_compare_matches_every_row_of_an_export(inventory, layer, suffix):
    execute_sql(inventory, f"UPDATE {layer} SET owner_id = '=' || fid")
    export(inventory, inventory.with_name(f"a.{suffix}"), layers=layer)
    (totals,) = compare(inventory, inventory.with_name(f"a.{suffix}")).layers
    assert {name: n for name, n in totals.counts.items() if n} == {
        "matched": len(read_layer(inventory, layer))
    }


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "displaced"),
        (["--tolerance", "9"], "matched"),
        (["--reach", "7"], "only_in_register"),
        (["--reach", "7", "--tolerance", "9"], "matched"),
    ],
)
def test_compare_command_applies_tolerance_and_reach(inventory, options, expected):
    register = write_register(inventory, "Pole ID,km\nA,12.058")  # 8 m from its pole
    assert CliRunner().invoke(app, ["compare", str(inventory), str(register), *options]).exit_code == 0
    assert read_differences(inventory, where="owner_id == 'A'") == [(expected,)]


@pytest.mark.parametrize("options", [{"tolerance_m": 0}, {"reach_m": 1001}, {"reach_m": float("nan")}])
def test_compare_rejects_distance_out_of_range(options):
    with pytest.raises(InputError, match="is out of range"):
        compare("inventory.gpkg", "register.csv", **options)


def test_compare_command_selects_sheet(inventory):
    workbook = openpyxl.Workbook()
    for title, km in (("North", 12.05), ("South", 12.1)):
        sheet = workbook.create_sheet(title)
        sheet.append(["Pole ID", "km"])
        sheet.append([title, km])
    workbook.save(register := inventory.with_name("a.xlsx"))
    command = ["compare", str(inventory), str(register)]
    assert "several tables: North, South" in CliRunner().invoke(app, command).stderr
    assert "no sheet or layer East" in CliRunner().invoke(app, [*command, "--sheet", "East"]).stderr
    assert CliRunner().invoke(app, [*command, "--sheet", "south"]).exit_code == 0
    assert read_values(inventory, "poles", "owner_id") == [(None,), ("South",), (None,), (None,)]
