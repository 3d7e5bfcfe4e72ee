from datetime import date

import pytest

from rail_gis.errors import InputError
from rail_gis.importing.completion_request import Completion
from rail_gis.importing.crew_sheet import read_crew_sheet


def test_read_crew_sheet_returns_done_rows_and_lists_invalid_ones(tmp_path):
    path = tmp_path / "crew.csv"
    rows = [
        "Order;State;Done on;Done from;Done to;New year",
        "WO-1;DONE;;;;2026",
        "WO-2;open;3.11.2026;12,1;12,2;",
        "WO-3;;13/11/2026;;;",
        "WO-4;open;;;;",
        "WO-5;dismissed;2026-11-03;;;",
        "WO-6;done;03/11/2026;;;",
        "WO-7;half;;;;",
        "WO-8;partial;;;;",
        "WO-9;done;;;;26",
    ]
    path.write_text("\r\n".join(rows), "utf-8-sig")
    completions, skipped = read_crew_sheet(path)
    assert completions == [
        Completion("WO-1", year=2026),
        Completion("WO-2", date(2026, 11, 3), "12,1", "12,2"),
        Completion("WO-3", date(2026, 11, 13)),
    ]
    assert [skip.item for skip in skipped] == [f"line {line}" for line in range(7, 11)]


def test_read_crew_sheet_raises_when_no_row_is_done(tmp_path):
    path = tmp_path / "crew.csv"
    path.write_text("order_id,state\nWO-1,open\n")
    with pytest.raises(InputError, match="marks no order as done"):
        read_crew_sheet(path)
