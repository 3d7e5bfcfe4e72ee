from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from rail_gis.rolling_marks.catalogue import load_catalogue
from rail_gis.rolling_marks.parser import MarkParser
from rail_gis.rolling_marks.transcription import Reading
from rail_gis.vehicle.marks.rail_segments import (
    DetectedRailSegment,
    LocatedMark,
    clear_standard_rails,
    find_rail_segments,
)
from rail_gis.vehicle.marks.voting import vote_on_fields

PARSER = MarkParser(load_catalogue(), 2026)
OLD, NEW = "THYSSEN 95 IX UIC 60 [SL]", "DO [SL+S] 12 60E1"


def parse_votes(text):
    return PARSER.parse_reading(Reading.from_text(text))[1]


def make_marks(text, *measures_m, side="field"):
    return [
        LocatedMark(measure_m - 0.2, measure_m + 0.2, side, parse_votes(text)) for measure_m in measures_m
    ]


def make_periodic_marks(text, from_m, to_m, side="field"):
    return make_marks(text, *np.arange(from_m, to_m, 2.5), side=side)


def summarize_segments(marks, joints, observed_m=((0, 60),)):
    segments = find_rail_segments(marks, joints, np.array(observed_m, float), PARSER.catalogue)
    return [
        (
            round(segment.from_m, 1),
            round(segment.to_m, 1),
            segment.vote_result.values.get("year"),
            segment.is_repair,
        )
        for segment in segments
    ]


@pytest.mark.parametrize(
    ("texts", "field", "value", "needs_review"),
    [
        ([OLD, OLD.replace("IX", "I"), OLD], "month", "IX", False),
        ([OLD, OLD.replace("IX", "I")], "month", "IX", False),
        ([NEW, NEW, NEW.replace("+S", ""), NEW.replace("+S", "")], "sign", "[SL+S]", False),
        ([NEW, *[NEW.replace("+S", "")] * 9], "sign", "[SL]", False),
        ([NEW, NEW, "DO [] 12 60E1"], "sign", "[SL+S]", False),
        (["DO [] 12 60E1"] * 2, "sign", "[]", False),
        (["DO 12 60E1"] * 9, "sign", None, True),
        ([NEW.replace("+S", "")], "sign", "[SL]", True),
        ([NEW, NEW.replace("12", "13")], "year", None, True),
        (["DO [SL] 1 60E1", "[SL] 12 60E1", "DO [SL] 12"], "year", "12", False),
        (["TH [SL] 12 60E1"] * 3, "mill", "TH", False),
        (["TH [SL] 12 60E1", *["THYSSEN [SL] 12 60E1"] * 2], "mill", "THYSSEN", False),
    ],
)
def test_vote_on_fields_selects_value_or_requests_review(texts, field, value, needs_review):
    result = vote_on_fields([parse_votes(text) for text in texts], PARSER.catalogue)
    assert (result.values.get(field), bool(result.review_reasons)) == (value, needs_review)


MARKS_WITH_PLUG = (
    make_periodic_marks(OLD, 1, 30) + make_marks(NEW, 31.4, 34.2) + make_periodic_marks(OLD, 37.2, 60)
)


def test_vote_on_fields_accepts_single_unobstructed_mark():
    reading = replace(Reading.from_text("DO [SL] 12 60E1"), is_unobstructed=True)
    result = vote_on_fields([PARSER.parse_reading(reading)[1]], PARSER.catalogue)
    assert (result.values["sign"], result.review_reasons) == ("[SL]", [])


def test_vote_on_fields_ignores_low_confidence_characters():
    typed = Reading.from_text("THYSSEN [SL] 12 60E1")
    faint = replace(typed, confidence=tuple(0.55 if symbol in "Y1" else 1.0 for symbol in typed.symbols))
    result = vote_on_fields([PARSER.parse_reading(faint)[1]] * 5, PARSER.catalogue)
    assert result.values == {"mill": "THYSSEN", "sign": "[SL]"}
    assert "the year is hard to read: perhaps 12" in result.review_reasons


def test_find_rail_segments_flags_plug_as_repair():
    assert summarize_segments(MARKS_WITH_PLUG, [30, 36]) == [
        (0, 30, "95", False),
        (30, 36, "12", True),
        (36, 60, "95", False),
    ]


def test_find_rail_segments_leaves_gap_unknown_at_missed_joint():
    assert summarize_segments(MARKS_WITH_PLUG, []) == [
        (0, 28.7, "95", False),
        (28.7, 31.2, None, None),
        (31.2, 34.4, "12", True),
        (34.4, 37.0, None, None),
        (37.0, 60, "95", False),
    ]


def test_find_rail_segments_does_not_split_at_misread_mark():
    for misread_m in (1, 28.5):
        marks = [
            make_marks(OLD.replace("95", "96") if measure_m == misread_m else OLD, measure_m)[0]
            for measure_m in np.arange(1, 60, 2.5)
        ]
        assert summarize_segments(marks, []) == [(0, 60, "95", False)]


def test_find_rail_segments_leaves_unmarked_rail_unknown():
    marks = make_periodic_marks(OLD, 1, 30) + make_periodic_marks(OLD, 37.2, 60)
    assert summarize_segments(marks, [30, 36])[1] == (30, 36, None, True)
    assert summarize_segments(marks, [36])[:2] == [(0, 28.7, "95", False), (28.7, 36, None, None)]
    assert summarize_segments(marks, [])[1] == (28.7, 37, None, None)


def test_find_rail_segments_splits_where_mark_side_changes():
    marks = make_periodic_marks(OLD, 1, 30) + make_periodic_marks(OLD, 31.7, 60, side="gauge")
    assert [segment[2] for segment in summarize_segments(marks, [])] == ["95", None, "95"]


def test_find_rail_segments_omits_unobserved_intervals():
    marks = make_periodic_marks(OLD, 1, 20) + make_periodic_marks(OLD, 55, 60)
    assert summarize_segments(marks, [], [(0, 20), (54, 60)]) == [(0, 20, "95", False), (54, 60, "95", None)]


def test_find_rail_segments_drops_differing_mark_when_no_rail_fits():
    misread = make_marks("TSTG [L] 60 54E2", 30.1, side="gauge")
    assert summarize_segments(
        make_periodic_marks(OLD, 2.5, 28) + misread + make_periodic_marks(OLD, 32.5, 60), []
    ) == [(0, 60, "95", False)]
    assert summarize_segments(make_periodic_marks(OLD, 2.5, 28) + misread, [32], [(0, 32)]) == [
        (0, 32, "95", False)
    ]


@pytest.mark.parametrize(
    ("lengths_m", "expected_repairs"),
    [
        ([9.0] * 8, []),
        ([9.1, 9.0, 9.1, 6.0, 9.1, 9.1, 18.2, 9.1], [3]),
        ([60, 6, 12, 6, 12, 6, 60], [1, 3, 5]),
        ([60, 6, 6, 6, 60], [1, 2, 3]),
    ],
)
@pytest.mark.parametrize("context_count", [0, -1])
def test_clear_standard_rails_keeps_only_true_plugs(lengths_m, expected_repairs, context_count):
    ends_m = np.cumsum([0, *lengths_m])
    segments = [
        DetectedRailSegment(start, end, [], None, 2, bool(end - start < 9.5))
        for start, end in pairwise(ends_m)
    ]
    result = clear_standard_rails(segments[context_count:], segments[:context_count])
    expected = [index in expected_repairs for index in range(len(segments))]
    assert [segment.is_repair for segment in result] == expected[context_count:]
