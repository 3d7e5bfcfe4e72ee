# ruff: noqa: RUF001
import json
from dataclasses import replace
from datetime import date

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from rail_gis import RailGisError, parse_mark
from rail_gis.cli import app
from rail_gis.rolling_marks.catalogue import load_catalogue
from rail_gis.rolling_marks.parser import MarkParser
from rail_gis.rolling_marks.transcription import Reading

SURVEY_DATE = date(2026, 5, 12)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DO [SL+S] 12 54E2", ("DO", "R350HT", 2012, None, "54E2", "ok")),
        ("DO[SL][S]1254E2", ("DO", "R350HT", 2012, None, "54E2", "ok")),
        ("thyssen 95 ix uic 60 [sl]", ("THYSSEN", "R260", 1995, 9, "60E1", "ok")),
        ("KRUPP 78 X UIC 54E [L]", ("KRUPP", "R220", 1978, 10, "54E2", "ok")),
        ("<K> 27 S 49 T []", ("<K>", "R200", 1927, None, "49E2", "ok")),
        ("LUCCHINI 11 II 50 UNI [SL]", ("LUCCHINI", "R260", 2011, 2, "50E5", "ok")),
        ("HY [LL] 26 60E2", ("HY", "R260Mn", 2026, None, "60E2", "ok")),
        # Four-digit years, and grades as words
        ("DO [SL] 2012 60E1", ("DO", "R260", 2012, None, "60E1", "ok")),
        ("KRUPP 1988 III UIC 60", ("KRUPP", None, 1988, 3, "60E1", "partial")),
        ("KRUPP 1911 II S 49 []", ("KRUPP", "R200", 1911, 2, "49E1", "ok")),
        ("DO R350HT 12 60E1", ("DO", "R350HT", 2012, None, "60E1", "ok")),
        ("DO r260mn 2012 60E1", ("DO", "R260Mn", 2012, None, "60E1", "ok")),
        ("THYSSEN 95 UIC 60 900A", ("THYSSEN", "R260", 1995, None, "60E1", "ok")),
        # Other railways
        ("WORKINGTON 113A 1985", ("WORKINGTON", None, 1985, None, "56E1", "partial")),
        ("132 RE VT PST 2002 IIIIIIIII", ("PST", None, 2002, 9, "132RE", "partial")),
        ("115 RE HH VT NIPPON 1999 IIIIIII", ("NIPPON", "HH", 1999, 7, "115RE", "ok")),
        ("136-10 CC CF&I 1981 IIIIIIIIIIII", ("CF&I", None, 1981, 12, "136-10", "partial")),
        ("1360 CC BETH STEELTON 1974 II", ("BETH STEELTON", None, 1974, 2, "1360", "partial")),
        ("90 ARA-A TENNESSEE 1924 IIII", ("TENNESSEE", None, 1924, 4, "90ARA-A", "partial")),
        ("I32 RE VT PST 2OO2 III", ("PST", None, 2002, 3, "132RE", "partial")),
        ("132 RE VT PST 2002 []", ("PST", None, 2002, None, "132RE", "partial")),
        ("50N LD NKK 1978 IIIIII", ("NKK", None, 1978, 6, "50N", "partial")),
        ("← 60 E NKK 1991 11", ("NKK", None, 1991, 11, "60", "partial")),
        ("А IX 85 Р65", ("A", None, 1985, 9, "R65", "partial")),
        ("[LL] К ХII 04 р65 Т1 →", ("K", None, 2004, 12, "R65", "partial")),
        ("[LL] 85 Р50", (None, None, 1985, None, "R50", "partial")),
        ("60 U75VG 09 III", (None, "U75VG", 2009, 3, "60", "partial")),
        ("PZH 60 U71MnG 15 07", ("PZH", "U71MnG", 2015, 7, "60", "ok")),
        # Corrected
        ("D0 [SL] I2 6OE1", ("DO", "R260", 2012, None, "60E1", "corrected")),
        ("THYSEN 95 IC 60 [SL]", ("THYSSEN", "R260", 1995, None, "60E1", "corrected")),
        ("THYSSEM 95 UIC 60 [SL] X", ("THYSSEN", "R260", 1995, None, "60E1", "corrected")),
        ("THYSSEN 9S ULC 60 [SL]", ("THYSSEN", "R260", 1995, None, "60E1", "corrected")),
        ("Třinec, [sl + s], 09, 49E1", ("TRINEC", "R350HT", 2009, None, "49E1", "ok")),
        # Outside the catalogue
        ("DX [SL] 12 60E3", ("DX", "R260", 2012, None, "60E3", "ok")),
        ("V0EST [SL] 12 6OE3", ("VOEST", "R260", 2012, None, "60E3", "corrected")),
        ("BRITISH STEEL 78 I BS 95 [SL]", ("BRITISH STEEL", "R260", 1978, 1, "BS 95", "ok")),
        ("DO [SL+L] 12 60E1", ("DO", None, 2012, None, "60E1", "partial")),
        # Occluded
        ("VII UIC 54 E [SL+S]", (None, "R350HT", None, 7, "54E2", "partial")),
        ("THYSSEN 95 UIC 60", ("THYSSEN", None, 1995, None, "60E1", "partial")),
        ("DO [SL] 1 60E1", ("DO", "R260", None, None, "60E1", "partial")),
        ("DO [SL] ?? 60E1", ("DO", "R260", None, None, "60E1", "partial")),
        ("DO [SL] 201 60E1", ("DO", "R260", None, None, "60E1", "partial")),
        ("DO [SL] 2031 60E1", ("DO", "R260", None, None, "60E1", "partial")),
        ("132 RE VT PST 200 III", ("PST", None, None, 3, "132RE", "partial")),
        ("DO [SL] 12 60E", ("DO", "R260", 2012, None, None, "partial")),
        ("DO [SL] 12 49", ("DO", "R260", 2012, None, None, "partial")),
        ("THY 95 UIC 60 [SL]", (None, "R260", 1995, None, "60E1", "partial")),
        ("KRUPP II S 49 [SL]", ("KRUPP", "R260", None, None, "49E1", "partial")),
        ("KRUPP 7 I S 49 [SL]", ("KRUPP", "R260", None, None, "49E1", "partial")),
    ],
)
def test_parse_mark_extracts_fields(text, expected):
    mark = parse_mark(text, surveyed_on=SURVEY_DATE)
    assert (mark.mill, mark.steel_grade, mark.year, mark.month, mark.profile, mark.status) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "HELLO WORLD",
        "PLATFORM 12",
        "DO NOT CROSS",
        "STOP 12 KM 45",
        "BH 7 2011",
        "BUILT 1985",
        "KM 45 BRIDGE 1999 5",
        "80 PS 2011",
        "1200 MAIN STREET 1999",
        "50 KMH SINCE 2004",
        "HEI 07-08",
        "12345678",
        "A123456 B 02",
        "ü'; [",
        "X" * 999,
    ],
)
def test_parse_mark_reports_other_text_as_unreadable(text):
    mark = parse_mark(text)
    assert mark.status == "unreadable"
    assert {mark.mill, mark.steel_grade, mark.sign, mark.year, mark.month, mark.profile} == {None}


@pytest.mark.parametrize(
    ("text", "open_gap", "field"),
    [("KRUPP 78 VII S 49", 10, "month"), ("KRUPP 78 S 49", 10, "profile"), ("DO [SL] 20", 5, "year")],
)
def test_parse_reading_omits_field_beside_unread_character(text, open_gap, field):
    parser, reading = MarkParser(load_catalogue(), 2026), Reading.from_text(text)
    votes = parser.parse_reading(reading)[1]
    open_votes = parser.parse_reading(replace(reading, open_gaps=frozenset([open_gap])))[1]
    assert votes.keys() - open_votes.keys() == {field}


def test_parse_mark_uses_user_slots_and_grades(tmp_path):
    path = tmp_path / "marks.toml"
    path.write_text(
        'structures = ["section grade mill process full_year"]\n[grades]\n880 = []\n[slots]\n'
        "section = { field = 'profile', pattern = 'IRS ?\\d\\d' }\nprocess = { entries = ['OB'] }\n"
    )
    mark = parse_mark("IRS 52 880 SAIL OB 1998", catalogue=path)
    assert (mark.profile, mark.steel_grade, mark.mill, mark.year) == ("IRS52", "880", "SAIL", 1998)


def test_parse_mark_reports_corrections_and_cost():
    mark = parse_mark("D0 [SS] 12 60E1")
    assert (mark.raw_text, mark.text, mark.sign) == ("D0 [SS] 12 60E1", "DO [SS] 12 60E1", "[SS]")
    assert mark.corrections == "exchange 0 with O"
    assert mark.cost == pytest.approx(0.15 / 9, abs=1e-4)
    assert mark.margin > 0


def test_parse_mark_uses_user_catalogue(tmp_path):
    path = tmp_path / "marks.toml"
    path.write_text(
        'structures = ["profile sign? mill year"]\n[Mills]\nnkmk = "Новокузнецк"\n'
        '[signs]\n"[SL+S]" = "R350HT"\n[profiles]\nR65 = ["P 65"]\n',
        encoding="utf-8-sig",
    )
    mark = parse_mark("P65 [SL+S] NKMK 09", catalogue=path)
    assert (mark.mill_name, mark.profile, mark.year, mark.status) == ("Новокузнецк", "R65", 2009, "ok")
    assert mark.grade_basis == "confirmed"
    assert parse_mark("DO [SL+S] 12 54E2").grade_basis == "unverified"


@pytest.mark.parametrize(
    "text", ["[mills", "[mils]\nX = ''", "structures = ['mill colour']", "[signs]\nSL = 'R260'", "signs = 3"]
)
def test_parse_mark_raises_on_invalid_catalogue(tmp_path, text):
    (tmp_path / "marks.toml").write_text(text)
    with pytest.raises(RailGisError, match=r"marks\.toml"):
        parse_mark("DO [SL] 12 60E1", catalogue=tmp_path / "marks.toml")


def test_mark_command_prints_json_and_text():
    result = CliRunner().invoke(app, ["mark", "DO [SL] 12 UIC 60", "--date", "2011-01-01", "--json"])
    answer = json.loads(result.stdout)
    assert (answer["year"], answer["profile"], answer["status"]) == (1912, "60E1", "ok")
    assert "R260 (sign [SL], sourced)" in CliRunner().invoke(app, ["mark", "DO", "[SL]", "12", "60E1"]).stdout


seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
CATALOGUE = load_catalogue()


@seeded
@given(
    st.sampled_from(sorted(CATALOGUE.mills)),
    st.sampled_from(sorted(CATALOGUE.entries["sign"])),
    st.integers(1927, 2026),
    st.sampled_from(sorted(CATALOGUE.entries["profile"])),
    st.sampled_from(["{0} {1} {2} {3}", "{0} {2} {3} {1}"]),
    st.sampled_from([str.upper, str.lower]),
)
def test_parse_mark_round_trips_catalogue_entries(mill, sign, year, profile, order, case):
    mark = parse_mark(case(order.format(mill, sign, f"{year % 100:02}", profile)), surveyed_on=SURVEY_DATE)
    assert (mark.mill, mark.sign, mark.year, mark.status) == (mill, sign, year, "ok")
    assert mark.profile == CATALOGUE.entries["profile"][profile]


@seeded
@given(
    st.lists(st.sampled_from([*"[]<>+SL01E é²\0", "DO ", "[SL]", " 12 ", "60E1"]), max_size=20).map("".join)
)
@example("<1e999> 27 S S T []")
def test_parse_mark_never_returns_future_year(text):
    mark = parse_mark(text, surveyed_on=SURVEY_DATE)
    assert mark.year is None or 1927 <= mark.year <= 2026
    assert (mark.status == "unreadable") == (mark.text is None)
