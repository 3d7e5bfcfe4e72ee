"""Number formats, the ID column, malformed rows and user-added columns in `compare`."""

import openpyxl
import pytest

from rail_gis import RailGisError, compare
from rail_gis.comparison.register.loading import ENTRY_COLUMNS, load_register
from rail_gis.comparison.register.options import RegisterOptions
from rail_gis.comparison.register.reader import read_register_file
from rail_gis.comparison.register.records import parse_entries
from rail_gis.inventory.repository import store_survey
from rail_gis.inventory.transaction import open_transaction
from tests.support.comparison_fixtures import get_pole_lonlat, read_differences, read_values, write_register
from tests.support.survey_factories import execute_sql, make_flight


def read_csv_register(tmp_path, text, **columns):
    (tmp_path / "register.csv").write_text(text)
    return read_register_file(tmp_path / "register.csv", columns, None, None)


@pytest.mark.parametrize(
    ("text", "expected_mgt"),
    [
        ("km von;Belastung\n12,045;480\n12,100;1.200", [480, 1200]),
        ("from;tonnage\n12.045;480\n12.100;1,200", [480, 1200]),
        ('from,tonnage\n"12,0 + 45",480\n"12,1 + 0",1.125', [480, 1.125]),
        ("id;from;tonnage\n1.1;12,045;480\n1.2;12,100;1.200", [480, 1200]),
        ("from;tonnage\n12;480\n13;1.200", [480]),
        ("from;tonnage\n12;480\n13;350000000", [480]),
    ],
)
def test_entries_tonnage_is_exact_or_unknown_with_warning(tmp_path, text, expected_mgt):
    register = read_csv_register(tmp_path, text)
    assert parse_entries(register)["tonnage_mgt"].dropna().tolist() == expected_mgt
    assert [warning[:7] for warning in register.warnings] == ["Line 3:"] * (2 - len(expected_mgt))


def test_entries_distinguish_stored_numbers_from_typed_text(tmp_path):
    book = openpyxl.Workbook()
    for row in (["km von", "Belastung"], [12.125, 1.125], [12.2, "380,5"], [12.3, "1.200"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    register = read_register_file(tmp_path / "a.xlsx", {}, None, None)
    assert parse_entries(register)["tonnage_mgt"].tolist() == [1.125, 380.5, 1200]


@pytest.mark.parametrize(
    ("header", "row", "columns", "expected"),
    [
        ("Equipment;Technischer Platz;km", "100{0};OB-1;{0}", {}, "Equipment"),
        ("Technischer Platz;Nr;km", "OB-1;{0};{0}", {}, "Nr"),
        ("Equipment;Nr;km", "Signal;{0};{0}", {}, "Nr"),
        ("Anlagennummer;Nr;km", ";{0};{0}", {}, "Nr"),
        ("Mastnummer;Nr;Strecke;km", "7;{0};{0};1", {}, "Mastnummer"),
        ("Technischer Platz;km", "OB-1;{0}", {}, None),
        ("Technischer Platz;Nr;km", "OB-1;{0};{0}", {"owner_id": "Technischer Platz"}, "Technischer Platz"),
    ],
)
def test_read_register_chooses_unique_id_column(tmp_path, header, row, columns, expected):
    register = read_csv_register(tmp_path, "\n".join([header, *map(row.format, range(4))]), **columns)
    assert register.headings.get("owner_id") == expected
    assert len(register.warnings) == (expected is None)


def test_compare_takes_side_from_positive_offset(inventory):
    store_survey(inventory, make_flight("other side", 2025, [50], bias=(0, 12, 0), covers=(40, 60)))
    compare(inventory, write_register(inventory, "Pole ID,km,Offset\nA,12.05,5"))
    assert read_values(inventory, "poles", "offset_m", where="owner_id == 'A'") == [(4,)]


RAIL_ROW = "id,route,track,rail,from,length\nA,R1,1,left,12,120\nC,R2,1,left,1,5\n"
POLE_ROW = "id,lon,lat\nA,{},{}\n".format(*get_pole_lonlat(50))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (RAIL_ROW + "B,R1,1,Cess,12,120", "'Cess' is not a rail"),
        (RAIL_ROW + "B,R1,1,right,12,long", "'long' is not a number"),
        (RAIL_ROW + "B,,1,right,12,120", "route is empty"),
        (RAIL_ROW + "B,R1,1,right,12,n/a", "length is empty"),
        (RAIL_ROW + "B,R1,1,right,12,05,120,5", "more cells than the header"),
        (RAIL_ROW + "B" * 1001 + ",R1,1,right,12,120", "over 1000 characters"),
        (POLE_ROW + "B,{1},{0}".format(*get_pole_lonlat(100)), "swapped"),
        (POLE_ROW + "B,east,50", "'east' is not a number"),
    ],
    ids=lambda text: text[-20:],
)
def test_compare_lists_malformed_row_and_keeps_others(inventory, text, cause):
    result = compare(inventory, write_register(inventory, text))
    assert read_differences(inventory, where="owner_id == 'A'") == [("matched",)]
    ((_, line, remark),) = read_differences(
        inventory, "register_row", "remark", where="result == 'not_placed'"
    )
    assert line == len(text.splitlines())
    assert cause in remark
    assert any(cause in warning for warning in result.warnings)


def test_compare_keeps_user_added_columns(inventory):
    compare(inventory, write_register(inventory, "Pole ID,km\nA,12.05\nB,12.11\nC,12.3\nD,12.35"))
    execute_sql(inventory, "ALTER TABLE comparison ADD COLUMN note TEXT")
    execute_sql(inventory, "UPDATE comparison SET note = 'on ' || owner_id")
    for _ in range(2):
        compare(inventory, write_register(inventory, "Pole ID,km\nC,12.31\nB,12.1\nA,12.05"))
        assert read_differences(inventory, "owner_id", "note", where="note.notna()") == [
            ("matched", "A", "on A"),
            ("matched", "B", "on B"),
            ("only_in_register", "C", "on C"),
            (None, "D", "on D"),
        ]
        assert len(read_differences(inventory)) == 6


def test_compare_never_reads_miles_as_km(inventory):
    register = write_register(inventory, "Pole ID,Station (mi)\nA,7.0858\nB,12.05")
    with pytest.raises(RailGisError, match=r"--unit miles\.chains"):
        compare(inventory, register)
    compare(inventory, register, unit="miles.yards")
    assert read_differences(inventory, where="owner_id == 'A'") == [("matched",)]


def test_compare_keeps_user_value_of_unlocated_row_without_id(inventory):
    register = write_register(inventory, "type,km\npole,12.05\npole,east")
    compare(inventory, register)
    execute_sql(inventory, "ALTER TABLE comparison ADD COLUMN note TEXT")
    execute_sql(
        inventory, "UPDATE comparison SET note = 'ask', remark = 'reworded' WHERE result = 'not_placed'"
    )
    compare(inventory, register)
    assert read_differences(inventory, "note", where="note.notna()") == [("not_placed", "ask")]


def test_load_register_returns_declared_columns_in_read_transaction(inventory):
    path = write_register(inventory, RAIL_ROW + "B,R1,Gleis 02,right,12,long")
    with open_transaction(inventory, write=False) as tables:
        entries = load_register(path, tables, RegisterOptions(inventory)).entries
    assert list(entries) == list(ENTRY_COLUMNS)
    assert entries["error"].fillna("").tolist() == ["", "off_route", "invalid"]
    assert entries.loc[0, ["layer", "track", "from_m", "to_m"]].tolist() == ["rail_segments", "1", 0, 120]
